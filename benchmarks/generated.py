"""Generated tables of any shape, with a known truth."""

import numpy as np
import pandas as pd

from benchmarks.common import Task, flip, flip_matrix

TEST_ROWS = 100_000
SHAPES = [
    lambda a, b: a,
    lambda a, b: 2.0 * (a > 0.5),
    lambda a, b: 1.5 * np.sin(2 * a),
    lambda a, b: a * b,
    lambda a, b: 2.0 * ((a > 0) & (b < 0.3)),
]


def generate(
    rows: int,
    columns: int = 50,
    classes: int = 2,
    categorical: bool = False,
    setting: str = "uniform20",
    seed: int = 0,
) -> Task:
    """Each class scores a slope, a step, a wave, a product and a corner of 12 columns.

    With `categorical` the columns are categories of 4 to 40 levels, each with a hidden number.
    """
    rng, n = np.random.default_rng(seed), rows + TEST_ROWS
    terms = [
        [(rng.choice([-1, 1]), *rng.choice(min(12, columns), 2, replace=False)) for _ in SHAPES]
        for _ in range(classes)
    ]
    table, hidden = {}, []
    for j in range(columns):
        if categorical:
            levels = rng.standard_normal(rng.integers(4, 41)).astype(np.float32)
            codes = rng.integers(len(levels), size=n, dtype=np.int8)
            names = [f"level {level}" for level in range(len(levels))]
            table[f"c{j}"], x = pd.Categorical.from_codes(codes, names), levels[codes]
        else:
            table[f"c{j}"] = x = rng.standard_normal(n, dtype=np.float32)
        hidden += [x] * (j < 12)
    scores = np.zeros((classes, n), np.float32)
    for score, own in zip(scores, terms, strict=True):
        for shape, (sign, a, b) in zip(SHAPES, own, strict=True):
            score += sign * shape(hidden[a], hidden[b])
        score -= score.mean()
    X, true = pd.DataFrame(table, copy=False), scores.argmax(axis=0)
    matrix = flip_matrix(setting, true)
    given = flip(true[:rows], matrix, rng)
    return Task(X[:rows], given, true[:rows], matrix, X[rows:], true[rows:])
