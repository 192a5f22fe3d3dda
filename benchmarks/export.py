"""The time of `save`, `load`, `to_sql` and `report`, and the overhead of the estimator classes.

python -m benchmarks.export FOLDER
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import statquery as sq
from benchmarks.common import load_task, markdown, publish, timed
from statquery.sklearn import NoisyClassifier
from statquery.sql import DIALECTS
from statquery.sql.hypotheses import count_terms

MODELS = [("phoneme", "rules"), ("phoneme", "boosted"), ("phoneme", "auto"), ("letter", "auto")]


def milliseconds(job, repeats=3):
    return f"{1000 * timed(job, repeats)[0]:,.1f}"


def file_row(title, model, scratch):
    path = scratch / "model.sq"
    times = [milliseconds(partial(job, path)) for job in (model.save, sq.load)]
    report = milliseconds(partial(model.report, scratch / "model.html"))
    return [title, f"{model.size:,}", f"{path.stat().st_size / 1000:,.0f}", *times, report]


def peer_row(task, scratch):
    booster, path = (
        lightgbm.LGBMClassifier(verbose=-1).fit(task.X, task.given).booster_,
        scratch / "peer",
    )
    leaves = sum(tree["num_leaves"] for tree in booster.dump_model()["tree_info"])
    jobs = partial(booster.save_model, path), partial(lightgbm.Booster, model_file=path)
    times = list(map(milliseconds, jobs))
    return ["LightGBM on `letter`", f"{leaves:,}", f"{path.stat().st_size / 1000:,.0f}", *times, ""]


def sql_row(title, model):
    size, cells = count_terms(model.hypothesis), []
    for dialect in DIALECTS:
        try:
            seconds, sql = timed(partial(model.to_sql, dialect), 3 if size < 20_000 else 1)
            cells.append(f"{1000 * seconds:,.0f} ms, {len(sql) / 1000:,.1f} kB")
        except sq.StatqueryError:
            cells.append("refused")
    return [title, f"{size:,}", *cells]


def ratio(wrapped, plain, repeats):
    """The two take turns, so that a slow spell falls on both."""
    return statistics.median(timed(wrapped, 1)[0] / timed(plain, 1)[0] for _ in range(repeats))


def overhead_row(n, name, as_frame):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 20))
    y = (X[:, 0] * X[:, 1] + X[:, 2] > 0) ^ (rng.random(n) < 0.2)
    X = pd.DataFrame(X).add_prefix("c") if as_frame else X
    estimator = NoisyClassifier(name, noise=0.2).fit(X, y)
    repeats, model = 15 if n < 10_000 else 3, estimator.model_
    ratios = [
        ratio(partial(estimator.fit, X, y), partial(sq.fit, X, y, model=name, noise=0.2), repeats),
        ratio(partial(estimator.predict, X), partial(model.predict, X), 5 * repeats),
    ]
    title = f"{n:,} x 20 {'frame' if as_frame else 'array'}"
    return [title, f"`{name}`", *(f"{r - 1:+.0%}" for r in ratios)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds phoneme.parquet and letter.parquet")
    folder, files, sql = parser.parse_args().folder, [], []
    with tempfile.TemporaryDirectory() as scratch:
        for table, name in MODELS:
            task, title = (
                load_task(folder / f"{table}.parquet", "uniform20"),
                f"`{name}` on `{table}`",
            )
            model = sq.fit(task.X, task.given, model=name, noise=0.2)
            files.append(file_row(title, model, Path(scratch)))
            sql.append(sql_row(title, model))
        files.append(peer_row(task, Path(scratch)))
    header = ["Model", "Size", "File, kB", "`save`, ms", "`load`, ms", "`report`, ms"]
    publish("model-files", markdown(header, files))
    publish("sql", markdown(["Model", "Terms", *DIALECTS], sql))
    shapes = [
        (n, name, frame)
        for n in (1000, 100_000)
        for name in ("linear", "boosted")
        for frame in (0, 1)
    ]
    rows = [overhead_row(*shape) for shape in shapes]
    publish("estimators", markdown(["Data", "Model", "`fit`", "`predict`"], rows))


if __name__ == "__main__":
    main()
