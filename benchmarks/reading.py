"""Reading clean files: `open_table(...).read()` beside a plain read by pyarrow and by DuckDB."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from benchmarks.common import markdown, publish, timed
from statquery.files import open_table, write_table

READERS = {"csv": pa.csv.read_csv, "jsonl": pa.json.read_json, "parquet": pa.parquet.read_table}


def tables(rows: int) -> dict[str, pa.Table]:
    rng = np.random.default_rng(0)
    words = np.array([f"kind {letter}" for letter in "abcdefghijkl"])
    label = {"label": rng.choice(["yes", "no"], rows)}
    numeric = {f"x{j}": rng.normal(size=rows).round(6) for j in range(20)}
    mixed = {f"x{j}": numeric[f"x{j}"] for j in range(6)}
    mixed |= {f"n{j}": rng.integers(0, 1000, rows) for j in range(6)}
    mixed |= {f"c{j}": rng.choice(words, rows) for j in range(7)}
    mixed["day"] = np.datetime64("2024-01-01") + rng.integers(0, 700, rows)
    return {"20 numbers": pa.table(numeric | label), "20 mixed": pa.table(mixed | label)}


def ours(path: Path) -> pa.Table:
    return open_table(path, labels=["label"]).read()


def by_duckdb(path: Path) -> pa.Table:
    return pa.table(duckdb.sql(f"FROM '{path}'"))


def main(rows: int = 400_000) -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables(rows).items():
            for form, by_arrow in READERS.items():
                path = Path(folder, f"table.{form}")
                write_table([table], path)
                jobs = [partial(read, path) for read in (ours, by_arrow, by_duckdb)]
                for job in jobs:
                    assert job().shape == table.shape
                own, arrow, duck = (timed(job)[0] for job in jobs)
                seconds = [f"{s:.2f}" for s in (own, arrow, duck)]
                results.append([form, f"{rows:,}", name, *seconds, f"{own / min(arrow, duck):.2f}"])
    header = ["Format", "Rows", "Columns", "statquery, s", "pyarrow, s", "DuckDB, s"]
    publish("reading", markdown([*header, "Time against the faster"], results))


if __name__ == "__main__":
    main(*(int(word) for word in sys.argv[1:] if word.isdigit()))
