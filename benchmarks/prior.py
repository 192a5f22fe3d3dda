"""Tune the prior of the noise estimate: on all tables, and with each quarter left out in turn.

The candidates are judged without refitting, by undoing the matrix on the predictions of `noise=0`.
"""

import json
import pickle
import zlib
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Task, markdown, publish
from benchmarks.suites import Case, arguments, cases, for_each
from statquery.features.table import Table
from statquery.learners import auto
from statquery.learners.auto import pilot
from statquery.noise.estimation import Estimator, estimator
from statquery.noise.forms import Unknown
from statquery.noise.prior import Prior
from statquery.noise.tails import Tails
from statquery.oracles import Oracle, Sample
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles

GRID = {
    "impurity": (-3.2, -2.4, -1.6),
    "decay": (2.2, 2.8, 3.4),
    "spread": (1.15, 1.5, 1.9),
    "uneven": (0.25, 0.5),
}
BAYES_FACTORS = (10.0, 20.0)  # the usual bounds of strong evidence
N_FOLDS = 4


def look(task: Task) -> tuple[Estimator, np.ndarray]:
    """The estimator after both its looks, and the test probabilities of `noise=0`."""
    source = MemorySource(task.X, Roles(task.given), threads=1)
    oracle = Oracle(Sample(source))
    found = estimator(oracle, Unknown(), None)
    for learn in pilot, auto.learn:
        fitted = learn(oracle, oracle.folds())
        found = found.adding(Tails.of(oracle, fitted.out_of_fold))
    return found, fitted.hypothesis.probabilities(Table(task.X_test).frame(source.schema))


def rare_events(seed: int) -> Estimator:
    """One class in 200, a tenth of it unlabelled, and no other flip. A prior must find that."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((100_000, 2)), columns=["x1", "x2"])
    X["region"] = rng.choice(["north", "south", "east"], len(X))
    true = (X["x1"] > 0.995).to_numpy() * 1
    return look(Task(X, true * (rng.random(len(X)) > 0.1), true, np.eye(2), X[:1], true[:1]))[0]


def seen(case: Case) -> tuple | None:
    task = case.task()
    if len(set(task.given)) < 2:
        return None
    found, p = look(task)
    classes = list(found.classes)
    right = task.true_test[:, None] == classes
    return case, found, p, right, 1 - np.diag(task.matrix)[classes]


def outcomes_of(prior: Prior, looks: list[tuple]) -> pd.DataFrame:
    """For each case, the Bayes factor, and what acting on it would do."""
    rows = []
    for case, found, p, right, rates in looks:
        found = replace(found, prior=prior)
        matrix = found.matrix() if found.bayes_factor >= min(BAYES_FACTORS) else np.eye(len(rates))
        guesses = p.argmax(axis=1), (p @ np.linalg.inv(matrix)).argmax(axis=1)
        before, after = (100 * right[np.arange(len(p)), guess].mean() for guess in guesses)
        estimated = 1 - np.diag(matrix)
        row = {"factor": found.bayes_factor, "harm": before - after, "rate": 100 * rates.mean()}
        row |= {"noise": 100 * np.average(estimated, weights=found.counts)}
        rows.append(case.columns() | row | {"off": 100 * np.abs(estimated - rates).mean()})
    return pd.DataFrame(rows)


def cost(rows: pd.DataFrame, bayes_factor: float) -> float:
    """In points. Invented noise weighs most, then large harm, then errors of models and rates."""
    found, clean = rows.factor >= bayes_factor, rows.setting == "clean"
    harm, off = rows.harm * found, rows.off.where(found, rows.rate)
    whole, flips = rows["shape"] == "whole", rows.suite == "flips"
    invented = (1.2 * rows.noise * found + 8 * found)[clean & ~flips & whole].mean()
    errors = 3 * harm[whole].mean() + 0.4 * off[whole & flips & ~clean].mean()
    return invented + 25 * (harm - 2).clip(0, 15).mean() + errors


def fold_of(table: str) -> int:
    return zlib.crc32(table.encode()) % N_FOLDS


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="for each fold's prior, as JSON")
    parser.add_argument("--keep", type=Path, help="a file that keeps the curves for a rerun")
    given = parser.parse_args()
    every = list(cases(given.tables, given.outcomes))
    if given.keep and given.keep.exists():
        looks = pickle.loads(given.keep.read_bytes())
    else:
        looks = list(filter(None, for_each(seen, every, given.processes)))
    if given.keep:
        given.keep.write_bytes(pickle.dumps(looks))
    planted, candidates = for_each(rare_events, range(20), given.processes), []
    for values in product(*GRID.values()):
        prior = Prior(**dict(zip(GRID, values, strict=True)))
        least = min(replace(each, prior=prior).bayes_factor for each in planted)
        if factors := [factor for factor in BAYES_FACTORS if factor <= least]:
            rows = outcomes_of(prior, looks)
            rows["fold"] = rows.table.map(fold_of)
            candidates += [(replace(prior, bayes_factor=factor), rows) for factor in factors]

    def best(left_out: int | None) -> dict[str, float]:
        costs = [cost(rows[rows.fold != left_out], each.bayes_factor) for each, rows in candidates]
        return asdict(candidates[int(np.argmin(costs))][0])

    priors = [best(fold) for fold in range(N_FOLDS)]
    given.out.write_text(json.dumps(priors))
    named = {"all tables": best(None)} | {
        f"without quarter {k + 1}": p for k, p in enumerate(priors)
    }
    fields = [*GRID, "bayes_factor"]
    rows = [[name, *(f"{prior[field]:g}" for field in fields)] for name, prior in named.items()]
    publish("noise-prior", markdown(["tuned on", *(f"`{field}`" for field in fields)], rows))


if __name__ == "__main__":
    main()
