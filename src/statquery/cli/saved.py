"""The commands on a saved model: `export` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import statquery as sq
from statquery.atomic import replacing
from statquery.cli import options as o
from statquery.cli.terminal import answer, say_exactly


def export(
    model: o.Saved,
    dialect: Annotated[
        str, Option(metavar="NAME", help="duckdb, postgres, sqlite or spark.")
    ] = "duckdb",
    proba: Annotated[
        str | None, Option(metavar="CLASS", help="Give this class's probability, not the label.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="[standard output]")] = None,
    as_json: o.Json = False,
) -> None:
    """Write a model as one SQL expression.

    \b
    statquery export loans.sq --dialect postgres --out loans.sql
    """
    o.check_out(out, None, model)
    sql = sq.load(model).to_sql(dialect, proba)
    if out is not None:
        with replacing(out) as scratch:
            scratch.write_bytes(f"{sql}\n".encode())
    if as_json or out is not None:
        answer(
            as_json, {"dialect": dialect, "proba": proba, "sql": sql, "out": out}, f"Wrote {out}"
        )
    else:
        say_exactly(sql)


def report(
    model: o.Saved,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="[the model's name, ending in .html]")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Write one offline HTML page about a model.

    \b
    statquery report loans.sq --out loans.html
    """
    fitted = sq.load(model)
    out = out or model.with_suffix(".html")
    o.check_out(out, None, model)
    fitted.report(out)
    answer(as_json, {"out": out}, f"Wrote {out}")
