"""Whether the default does harm: beside `noise=0` and logistic regression, clean and flipped.

With `--priors`, each table is fitted under a prior that was tuned without it.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import statquery as sq
from benchmarks.common import SETTINGS, Task, markdown, publish
from benchmarks.noise import false_alarms
from benchmarks.peers import logistic
from benchmarks.prior import fold_of
from benchmarks.suites import Case, arguments, cases, for_each
from statquery.noise import estimation
from statquery.noise.prior import Prior


def log_loss(model: sq.Model, task: Task) -> float:
    return task.log_loss(model.predict_proba(task.X_test), model.classes)


def measure(priors: list[dict] | None, case: Case) -> dict[str, Any] | None:
    task = case.task()
    if len(set(task.given)) < 2:
        return None
    if priors:
        estimation.PRIOR = Prior(**priors[fold_of(case.path.stem)])
    model, plain = (sq.fit(task.X, task.given, noise=noise, threads=1) for noise in ("auto", 0))
    error, plain_error = (100 * task.error(each.predict(task.X_test)) for each in (model, plain))
    noise, rates = model.noise, 1 - np.diag(task.matrix)[model.classes]
    low, high = noise.intervals.T
    row = case.columns() | {"error": error, "plain": plain_error, "verdict": noise.verdict}
    row |= {"noise": 100 * noise.overall.value, "sure": 100.0 * low.any()}
    row |= {"loss": log_loss(model, task), "plain_loss": log_loss(plain, task)}
    row |= {"flattery": 100 * model.metrics["accuracy"].value - (100 - error)}
    row |= {"off": np.abs(noise.rates - rates).mean(), "width": (high - low).mean()}
    row |= {"covered": 100 * ((low <= rates + 1e-9) & (rates <= high + 1e-9)).mean()}
    if case.shape == "whole" and case.suite != "flips":
        row["logistic"] = 100 * task.error(logistic(task))
    elif case.shape == "whole" and case.setting != "clean":
        p_wrong = sq.suspects(task.X, task.given, threads=1)["p_wrong"].to_numpy()
        row["alarms"] = false_alarms(p_wrong, task)
    return row


def report(rows: pd.DataFrame) -> None:
    rows = rows.assign(harm=rows.error - rows.plain, found=100.0 * (rows.verdict == "found"))
    whole = rows[rows["shape"] == "whole"]
    means = whole.groupby(["suite", "setting"], sort=False).mean(numeric_only=True)
    means["loss"] = 100 * (means.loss / means.plain_loss - 1)

    def table(name: str, frame: pd.DataFrame, columns: dict[str, str]) -> None:
        shown = frame[list(columns)].map("{:.2f}".format).replace("nan", "").reset_index()
        publish(name, markdown([*frame.index.names, *columns.values()], shown.to_numpy()))

    clean = {"noise": "reported noise, %", "found": "flips found, % of fits"}
    clean |= {"sure": "an interval excludes zero, %", "harm": "error above `noise=0`, points"}
    clean |= {"loss": "log loss above it, %", "flattery": "reported minus test accuracy, points"}
    table("default-clean", means.xs("clean", level="setting"), clean)
    flipped = {"error": "default", "plain": "`noise=0`", "logistic": "logistic regression"}
    flipped |= {"found": "flips found, % of fits", "covered": "intervals that cover, %"}
    table("default-flipped", means.loc[:, list(SETTINGS[1:]), :].sort_index(), flipped)
    worst = [
        [
            name,
            f"{len(own):,}",
            f"{own.harm.max():.1f}",
            (own.harm > 3).sum(),
            (own.harm < -3).sum(),
        ]
        for name, own in [*rows.groupby("shape"), ("all", rows)]
    ]
    header = ["rows", "fits", "worst, points", "over 3 points worse", "over 3 points better"]
    publish("default-worst", markdown(header, worst))
    flips = whole[(whole.suite == "flips") & (whole.setting != "clean")]
    print("\nThe flip tables:", flips[["error", "off", "alarms"]].mean().round(4).to_dict())


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--priors", type=Path, help="what benchmarks.prior wrote")
    parser.add_argument("--out", type=Path, help="a CSV file for every fit's figures")
    given = parser.parse_args()
    priors = json.loads(given.priors.read_text()) if given.priors else None
    every = list(cases(given.tables, given.outcomes))
    rows = pd.DataFrame(filter(None, for_each(partial(measure, priors), every, given.processes)))
    if given.out:
        rows.to_csv(given.out, index=False)
    report(rows)


if __name__ == "__main__":
    main()
