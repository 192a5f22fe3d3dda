"""Sparse halfspaces against abess and L1 logistic regression.

python -m benchmarks.sparse accuracy FOLDER [--peers FILE]
python -m benchmarks.sparse speed
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import statquery as sq
from benchmarks.common import Task, flip, flip_matrix, load_task, markdown, publish, timed

RELEVANT = 10
WORD_SIZES = 50
TEST_ROWS = 20_000
# rows, columns, the correlation of neighbouring columns, flip rate
PLANTED = [
    (2_000, 1_000, 0.0, 0.1),
    (2_000, 1_000, 0.8, 0.1),
    (4_000, 1_000, 0.0, 0.2),
    (4_000, 1_000, 0.8, 0.2),
    (8_000, 1_000, 0.8, 0.3),
    (20_000, 1_000, 0.0, 0.4),
    (2_000, 10_000, 0.0, 0.1),
    (3_000, 10_000, 0.8, 0.2),
    (1_200, 100_000, 0.0, 0.1),
]
TIMED = [PLANTED[i] for i in (0, 4, 6, 8)]
MANY_CELLS = 10_000_000
WORD_COUNTS = ("basehock", "pcmac", "relathe", "sms_spam")
Halfspace = tuple[Callable[[Any], np.ndarray], np.ndarray]  # predict, and the columns it uses


def ours(told: bool, X: Any, given: np.ndarray, matrix: np.ndarray) -> Halfspace:
    model = sq.fit(X, given, model="sparse", noise=matrix if told else "auto", threads=1)
    used = np.array(model.schema.positions, int)
    names = [f"x{j}" for j in used]
    return lambda Z: model.predict(
        dict(zip(names, Z.T, strict=True)) or {"": np.zeros(len(Z))}
    ), used


def linear(model: Any) -> Halfspace:
    used = np.flatnonzero(weights := model.coef_.ravel())
    return lambda Z: Z @ weights[used] + model.intercept_ > 0, used


def abess(X: Any, given: np.ndarray, matrix: np.ndarray, capped: bool = True) -> Halfspace:
    """Its default criterion chooses the size. The default range of sizes is long, and slow."""
    from abess import LogisticRegression

    sizes = range(WORD_SIZES if sparse.issparse(X) else 2 * RELEVANT + 1) if capped else None
    model = LogisticRegression(support_size=sizes, thread=1)
    if not sparse.issparse(X):
        return linear(model.fit(X, given))
    seen = np.flatnonzero(X.sum(axis=0))  # it refuses a constant column
    predict, used = linear(model.fit(X[:, seen].toarray(), given))
    return predict, seen[used]


def lasso(X: Any, given: np.ndarray, matrix: np.ndarray) -> Halfspace:
    """The penalty is weakened while held-out rows gain: three folds, or one on large tables."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import ShuffleSplit, cross_val_score

    strength = 1 / np.abs(X.T @ (given - given.mean()).astype(X.dtype)).max()
    folds, tried = 3 if X.size < MANY_CELLS else ShuffleSplit(1, test_size=0.25, random_state=0), []
    while len(tried) < 3 or (max(tried)[1] >= tried[-2][1] and len(tried) < 24):
        strength *= 1.5
        model = LogisticRegression(
            C=strength, l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=0
        )
        tried.append(
            (cross_val_score(model, X, given, cv=folds, scoring="neg_log_loss").mean(), strength)
        )
    return linear(model.set_params(C=max(tried)[1]).fit(X, given))


OURS = {"sparse, told the noise": partial(ours, True), "sparse, estimated": partial(ours, False)}
PEERS = {"abess": abess, "L1 logistic": lasso}
Problem = tuple[str, Any, np.ndarray, np.ndarray, Callable[[Halfspace], float]]


def planted(n: int, d: int, correlation: float, rate: float) -> Problem:
    """Normal columns in a chain; weights of 0.5 to 1.5 in size. Test rows are drawn afresh."""
    rng = np.random.default_rng([n, d, int(10 * correlation)])
    X = rng.standard_normal((n, d), np.float32)
    for j in range(1, d if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    relevant = np.sort(rng.choice(d, RELEVANT, replace=False))
    weights = rng.uniform(0.5, 1.5, RELEVANT) * rng.choice([-1, 1], RELEVANT)
    matrix = np.array([[1 - rate, rate], [rate, 1 - rate]])

    def error(halfspace: Halfspace) -> float:
        predict, used = halfspace
        needed = np.union1d(used, relevant)
        root = np.linalg.cholesky(correlation ** np.abs(needed - needed[:, None]))
        Z = np.random.default_rng(1).standard_normal((TEST_ROWS, len(needed))) @ root.T
        true = Z[:, needed.searchsorted(relevant)] @ weights > 0
        return float(np.mean(predict(Z[:, needed.searchsorted(used)]) != true))

    name = f"{n:,} x {d:,}, {rate:.0%} flips" + (
        f", correlation {correlation}" if correlation else ""
    )
    return name, X, flip((X[:, relevant] @ weights > 0).astype(int), matrix, rng), matrix, error


def real(folder: Path) -> Iterator[Problem]:
    for name in ("madelon", *WORD_COUNTS):
        for setting in ("clean", "uniform20"):
            task = _madelon(folder, setting) if name == "madelon" else _words(folder, name, setting)

            def error(halfspace: Halfspace, task: Task = task) -> float:
                Z = task.X_test[:, halfspace[1]]
                return task.error(halfspace[0](Z.toarray() if sparse.issparse(Z) else Z))

            yield f"{name}, {setting}", task.X, task.given, task.matrix, error


def _madelon(folder: Path, setting: str) -> Task:
    task = load_task(folder / "madelon.parquet", setting)
    mean, spread = task.X.mean(), task.X.std()
    task.X, task.X_test = (((X - mean) / spread).to_numpy() for X in (task.X, task.X_test))
    return task


def _words(folder: Path, name: str, setting: str) -> Task:
    rng, path = np.random.default_rng(0), folder / f"{name}.npz"
    true = np.unique(np.load(path)["label"], return_inverse=True)[1]
    order, cut = rng.permutation(len(true)), int(0.7 * len(true))
    X, true = sparse.csr_array(sparse.load_npz(path)).astype(float)[order], true[order]
    matrix = flip_matrix(setting, true)
    return Task(X[:cut], flip(true[:cut], matrix, rng), true[:cut], matrix, X[cut:], true[cut:])


def accuracy(folder: Path, kept: Path | None) -> None:
    known = json.loads(kept.read_text()) if kept and kept.exists() else {}
    suites = {"sparse-planted": (planted(*shape) for shape in PLANTED), "sparse-real": real(folder)}
    for suite, problems in suites.items():
        rows, errors = [], []
        for name, *data, error in problems:
            if name not in known:
                fits = [peer(*data) for peer in PEERS.values()]
                known[name] = [(error(fit), len(fit[1])) for fit in fits]
            if kept:
                kept.write_text(json.dumps(known))
            fits = [learn(*data) for learn in OURS.values()]
            results = [(error(fit), len(fit[1])) for fit in fits] + known[name]
            rows.append([name, *(f"{wrong:.1%} ({size})" for wrong, size in results)])
            errors.append([wrong for wrong, _ in results])
        rows.append(["Mean", *(f"{mean:.1%}" for mean in np.mean(errors, axis=0))])
        publish(suite, markdown(["Error (columns used)", *OURS, *PEERS], rows))


def speed() -> None:
    """abess runs once, after a warm-up; with its default sizes, only on the smallest table."""
    for learn in (abess, partial(ours, True)):
        learn(*planted(500, 200, 0.0, 0.1)[1:4])
    rows = []
    for shape in TIMED:
        name, *data, error = planted(*shape)
        own, fit = timed(partial(ours, True, *data))
        rows.append([name, f"{own:.2f} s, {error(fit):.1%}", "not run", "not run"])
        for capped in (True, False) if shape == TIMED[0] else (True,):
            took, fit = timed(partial(abess, *data, capped), repeats=1)
            rows[-1][2 + capped] = f"{took:.2f} s, {error(fit):.1%} ({took / own:.1f}x)"
    header = ["Table", "sparse", "abess, defaults", "abess, told to stop at 20 columns"]
    publish("sparse-speed", markdown(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["accuracy", "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--peers", type=Path, help="keep the peers' errors here between runs")
    arguments = parser.parse_args()
    if arguments.job == "accuracy" and arguments.folder is None:
        parser.error("accuracy needs the folder of tables")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if arguments.job == "speed":
            speed()
        else:
            accuracy(arguments.folder, arguments.peers)


if __name__ == "__main__":
    main()
