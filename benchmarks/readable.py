"""Rule lists and trees against CART, FIGS and RIPPER of the same size.

python -m benchmarks.readable accuracy FOLDER [--peers FILE]
python -m benchmarks.readable speed FOLDER
"""

import argparse
import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import statquery as sq
from benchmarks.common import (
    SETTINGS,
    Task,
    clean_tables,
    flip,
    flip_matrix,
    load_task,
    markdown,
    publish,
    timed,
)

SIZE = 32
MAX_ROWS, MAX_COLUMNS = 5_000, 100  # for every learner, since FIGS and RIPPER are slow
SPEED_TABLES = ("tic_tac_toe", "kr_vs_kp", "spambase", "phishing")
Predictor = Callable[[pd.DataFrame], Any]


def ours(model: str, told: bool, task: Task) -> Predictor:
    noise = task.matrix if told else "auto"
    return sq.fit(task.X, task.given, model=model, noise=noise, threads=1).predict


def on_numbers(estimator: Any, task: Task) -> Predictor:
    """For peers that need a column per category, and no missing values."""
    medians = task.X.median(numeric_only=True).fillna(0)

    def numbers(X: pd.DataFrame) -> np.ndarray:
        return pd.get_dummies(X.fillna(medians)).to_numpy(np.float32)

    estimator.fit(numbers(task.X), task.given)
    return lambda X: estimator.predict(numbers(X))


def cart(task: Task) -> Predictor:
    from sklearn.tree import DecisionTreeClassifier

    return on_numbers(DecisionTreeClassifier(max_leaf_nodes=SIZE, random_state=0), task)


def tuned_cart(task: Task) -> Predictor:
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    sizes = {"max_leaf_nodes": [4, 8, 16, SIZE]}
    return on_numbers(GridSearchCV(DecisionTreeClassifier(random_state=0), sizes, cv=4), task)


def figs(task: Task) -> Predictor:
    """imodels 3.0's `__init__` fails under scikit-learn 1.10, for another model, so is not run."""
    sys.modules.setdefault("imodels", module_from_spec(find_spec("imodels")))
    from imodels.tree.figs import FIGSClassifier

    return on_numbers(FIGSClassifier(max_rules=SIZE, random_state=0), task)


def ripper(task: Task) -> Predictor:
    from wittgenstein import RIPPER

    def plain(X: pd.DataFrame) -> pd.DataFrame:
        texts = X.select_dtypes("category").astype(object).fillna("?")
        return X.assign(**texts).fillna(task.X.median(numeric_only=True).fillna(0))

    rarer = int(np.bincount(task.given).argmin())
    model = RIPPER(max_total_conds=SIZE, random_state=0)
    model.fit(plain(task.X), task.given, pos_class=rarer)
    return lambda X: np.where(model.predict(plain(X)), rarer, 1 - rarer)


OURS = {
    "rules, told the noise": partial(ours, "rules", True),
    "tree, told the noise": partial(ours, "tree", True),
    "rules, noise estimated": partial(ours, "rules", False),
    "tree, noise estimated": partial(ours, "tree", False),
}
PEERS = {"CART": cart, "CART, size cross-validated": tuned_cart, "FIGS": figs, "RIPPER": ripper}


def capped(path: Path, setting: str) -> Task:
    task = load_task(path, setting)
    return replace(
        task, X=task.X[:MAX_ROWS], given=task.given[:MAX_ROWS], true=task.true[:MAX_ROWS]
    )


def errors(folder: Path, learners: dict[str, Any]) -> list[dict[str, Any]]:
    found = []
    for path in clean_tables(folder):
        for setting in SETTINGS:
            task = capped(path, setting)
            if task.X.shape[1] > MAX_COLUMNS:
                break
            binary = len(task.matrix) == 2
            seen = np.unique(task.given)
            matrix = task.matrix[np.ix_(seen, seen)]
            task = replace(task, matrix=matrix / matrix.sum(axis=1, keepdims=True))
            for name, learn in learners.items():
                if binary or learn is not ripper:
                    error = 100 * task.error(learn(task)(task.X_test))
                    keys = {"table": path.stem, "binary": binary, "setting": setting}
                    found.append(keys | {"learner": name, "error": error})
        print(path.stem, end=" ", flush=True)
    return found


def accuracy(folder: Path, kept: Path | None) -> None:
    peers = json.loads(kept.read_text()) if kept and kept.exists() else errors(folder, PEERS)
    if kept:
        kept.write_text(json.dumps(peers))
    results = pd.DataFrame(errors(folder, OURS) + peers)
    for name, binary in (("readable-two-classes", True), ("readable-many-classes", False)):
        own = results[results.binary == binary]
        means = own.pivot_table("error", "learner", "setting", sort=False)[list(SETTINGS)]
        means["mean under noise"] = means[list(SETTINGS[1:])].mean(axis=1)
        means["lost to noise"] = means["mean under noise"] - means["clean"]
        header = [f"Error, % ({own.table.nunique()} tables)", *means]
        publish(name, markdown(header, means.map("{:.1f}".format).itertuples()))


def planted(n: int, d: int) -> Task:
    """Three rules on normal columns, with a fifth of the labels flipped."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n + 20_000, d)).astype(np.float32)).add_prefix("x")
    rules = "(x0 > 0.5 and x1 < 0) or (x2 > 1 and x3 > -1) or (x4 < -0.3 and x5 > 0.2 and x6 > 0)"
    true = X.eval(rules).to_numpy().astype(int)
    matrix = flip_matrix("uniform20", true)
    return Task(X[:n], flip(true[:n], matrix, rng), true[:n], matrix, X[n:], true[n:])


def speed(folder: Path) -> None:
    """The peers take too long to repeat: each runs once, after a warm-up on a few rows."""
    jobs = [
        (name, load_task(folder / f"{name}.parquet", "uniform20"), (figs, ripper))
        for name in SPEED_TABLES
    ]
    jobs += [
        ("planted", planted(100_000, 10), (figs, tuned_cart)),
        ("planted", planted(1_000_000, 50), ()),
    ]
    for peer in PEERS.values():
        peer(planted(200, 10))
    rows = []
    for name, task, peers in jobs:
        seconds, cells = [], []
        for learn in (partial(ours, "rules", True), partial(ours, "tree", True)):
            learn(task)
            took, predict = timed(partial(learn, task))
            seconds.append(took)
            cells.append(f"{took:.3f} s, {task.error(predict(task.X_test)):.1%}")
        for peer in (figs, ripper, tuned_cart):
            cells.append("not run")
            if peer in peers:
                took, predict = timed(partial(peer, task), repeats=1)
                ratios = f"{took / seconds[0]:.1f}x, {took / seconds[1]:.1f}x"
                cells[-1] = f"{took:.2f} s, {task.error(predict(task.X_test)):.1%} ({ratios})"
        rows.append([f"{name}, {len(task.X):,} x {task.X.shape[1]}", *cells])
    header = ["Table", "rules", "tree", "FIGS", "RIPPER", "CART, size cross-validated"]
    publish("readable-speed", markdown(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["accuracy", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", type=Path, help="keep the peers' errors here between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if arguments.job == "speed":
            speed(arguments.folder)
        else:
            accuracy(arguments.folder, arguments.peers)


if __name__ == "__main__":
    main()
