"""The `statquery predict` command."""

from collections import Counter
from typing import Annotated, Any

from typer import Option

import statquery as sq
from statquery.cli import options as o
from statquery.cli.terminal import working


def predict(
    model: o.Saved,
    data: o.Data,
    out: o.Rows = None,
    proba: Annotated[
        bool, Option("--proba", help="Also add p_CLASS, the probability of each true class.")
    ] = False,
    table: o.Table = None,
    verbatim: o.Verbatim = False,
    progress: o.Progress = None,
    as_json: o.Json = False,
) -> None:
    """Add a column `prediction` to a table of any size.

    The other columns come out as they went in. With --json and no --out, rows are a JSON array.

    \b
    statquery predict loans.sq new.csv --out scored.csv
    """
    import pyarrow as pa

    from statquery.cli.rows import Output, open_rows

    o.check_out(out, data, model)
    output = Output(out, as_json, verbatim)
    counts: Counter[Any] = Counter()

    def scored(cells: pa.Table, features: pa.Table) -> pa.Table:
        features = features if fitted.features else cells
        columns = {"prediction": pa.array(fitted.predict(features))}
        counts.update(
            dict(
                zip(
                    *(c.to_pylist() for c in columns["prediction"].value_counts().flatten()),
                    strict=True,
                )
            )
        )
        if proba:
            chances = fitted.predict_proba(features).T
            columns |= {f"p_{c}": p for c, p in zip(fitted.classes.tolist(), chances, strict=True)}
        return output.add(cells, columns)

    with working(progress):
        fitted = sq.load(model)
        rows = open_rows(o.source(data, table), **fitted.reading)
        output.write(scored(*block) for block in rows.rows(fitted.features, output.has_types))
    output.close(rows.notes, {"counts": dict(sorted(counts.items()))})
