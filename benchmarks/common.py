"""What the benchmarks share: tables, noise settings, timing, and writing results to the docs."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

DOCS = Path(__file__).parent.parent / "docs"
SETTINGS = ("clean", "uniform20", "uniform40", "skewed")


@dataclass
class Task:
    """One table under one noise setting. Labels are class numbers; text columns are categories."""

    X: pd.DataFrame
    given: np.ndarray
    true: np.ndarray
    matrix: np.ndarray
    X_test: pd.DataFrame
    true_test: np.ndarray

    def error(self, predicted: Any) -> float:
        return float(np.mean(np.asarray(predicted) != self.true_test))

    def log_loss(self, p: np.ndarray, classes: Any) -> float:
        right = (p * (self.true_test[:, None] == classes)).sum(axis=1)
        return float(-np.log(right.clip(1e-6)).mean())


def clean_tables(folder: Path) -> list[Path]:
    paths = sorted(folder.glob("*.parquet"))
    return [path for path in paths if not path.stem.startswith(("noisy_", "heldout_"))]


def flip_matrix(setting: str, true: np.ndarray) -> np.ndarray:
    counts = np.bincount(true)
    eye = np.eye(len(counts))
    if setting != "skewed":
        rate = {"clean": 0.0, "uniform20": 0.2, "uniform40": 0.4}[setting]
        return (1 - rate) * eye + rate * (1 - eye) / (len(counts) - 1)
    rates = np.where(counts == counts.max(), 0.1, 0.4)[:, None] if len(counts) == 2 else 0.3
    return (1 - rates) * eye + rates * np.roll(eye, 1, axis=1)


def flip(true: np.ndarray, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(true))[:, None] > matrix.cumsum(axis=1)[true, :-1]).sum(axis=1)


def load_task(path: Path, setting: str, seed: int = 0) -> Task:
    """Shuffle, split 70/30, and flip the training labels. The split ignores the setting."""
    rng = np.random.default_rng(seed)
    X = pd.read_parquet(path)
    X = X.iloc[rng.permutation(len(X))].reset_index(drop=True)
    true = np.unique(X.pop("label").to_numpy(), return_inverse=True)[1]
    X = X.astype({c: "category" for c in X if not pd.api.types.is_numeric_dtype(X[c])})
    X.columns = [f"c{j}" for j in range(X.shape[1])]  # LightGBM refuses some characters
    cut = int(0.7 * len(X))
    matrix = flip_matrix(setting, true)
    return Task(X[:cut], flip(true[:cut], matrix, rng), true[:cut], matrix, X[cut:], true[cut:])


def shrunken(task: Task, setting: str, shape: str, seed: int) -> Task:
    """A harder task: the first 100 or 500 rows, or with "rare" about 2,000 rows of the two
    commonest classes, 2% to 4% of them in the second."""
    rng = np.random.default_rng([seed, len(task.X)])
    if shape != "rare":
        rows = slice(int(shape))
        return replace(task, X=task.X[rows], given=task.given[rows], true=task.true[rows])
    first, second = np.argsort(-np.bincount(task.true), kind="stable")[:2]
    share = rng.uniform(0.02, 0.04)

    def thinned(X: pd.DataFrame, true: np.ndarray, n: int) -> tuple[pd.DataFrame, np.ndarray]:
        common, rare = np.flatnonzero(true == first)[:n], np.flatnonzero(true == second)
        rows = np.sort(np.r_[common, rare[: max(2, int(share * len(common)))]])
        return X.iloc[rows], (true[rows] == second) * 1

    X, true = thinned(task.X, task.true, 2000)
    matrix = flip_matrix(setting, true)
    return Task(
        X, flip(true, matrix, rng), true, matrix, *thinned(task.X_test, task.true_test, 5000)
    )


def timed(job: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The median seconds of `repeats` runs, and the last run's result. Warm `job` up first."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name: str, text: str) -> None:
    """Print `text`, and put it between `<!-- results: NAME -->` and `<!-- end -->` in the docs."""
    print(f"\n{name}\n{text}", flush=True)
    slot = re.compile(rf"(<!-- results: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in DOCS.rglob("*.md"):
        new, found = slot.subn(lambda m: f"{m[1]}{text}\n{m[2]}", page.read_text("utf-8"))
        if found:
            page.write_text(new, "utf-8")
