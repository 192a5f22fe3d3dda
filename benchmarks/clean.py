"""The default on right labels, beside CatBoost's.

python -m benchmarks.clean TABLES
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import statquery as sq
from benchmarks.common import Task, clean_tables, load_task, markdown, publish
from benchmarks.peers import catboost_model
from benchmarks.suites import for_each


def ours(task: Task):
    model = sq.fit(task.X, task.given, threads=1)
    return lambda X: (model.predict_proba(X), model.classes)


def measure(path: Path) -> pd.DataFrame:
    task, figures = load_task(path, "clean"), {}
    ours(task)  # loads the kernels
    for name, fit in ("statquery", ours), ("CatBoost", catboost_model):
        start = time.process_time()
        predict = fit(task)
        seconds = time.process_time() - start
        p, classes = predict(task.X_test)
        error = 100 * task.error(classes[p.argmax(axis=1)])
        figures[name] = {"error": error, "loss": task.log_loss(p, classes), "seconds": seconds}
    return pd.DataFrame(figures)


def main(folder: Path) -> None:
    rows = []
    for name, own in ("Flips", folder), ("Everyday", folder / "everyday"):
        results = pd.concat(dict(enumerate(for_each(measure, clean_tables(own), 2))))
        error, loss, seconds = (results.xs(key, level=1) for key in ("error", "loss", "seconds"))
        lead, ratios = error.CatBoost - error.statquery, seconds.CatBoost / seconds.statquery
        mean = np.exp(np.log(ratios).mean())
        rows.append(
            [
                f"{name}, {len(lead)} tables",
                "{:.2f}, {:.2f}".format(*error.mean()),
                "{:.3f}, {:.3f}".format(*loss.mean()),
                f"{(lead > 0).sum()}, {(lead < 0).sum()}",
                f"{-lead.min():.1f}",
                f"{mean:.0f}x ({ratios.min():.0f}x to {ratios.max():.0f}x)",
            ]
        )
    header = ["Ours, CatBoost's", "Error, %", "Log loss", "Tables won", "Our worst loss, points"]
    publish("clean", markdown([*header, "Our speed"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
