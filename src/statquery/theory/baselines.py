"""Two classic learners that read single examples, and so break under noise."""

from typing import Any

import numpy as np


def gaussian_elimination(X: Any, y: Any) -> np.ndarray | None:
    """The columns of Boolean `X` whose parity is `y`, or None if no parity fits every row.

    n + log2(1 / delta) clean uniform examples determine it, where statistical queries need 2^n.
    """
    rows = np.c_[np.asarray(X, bool), np.asarray(y, bool)]
    pivots: list[int] = []
    for j in range(rows.shape[1]):
        top = len(pivots)
        if rows[top:, j].any():
            first = top + rows[top:, j].argmax()
            rows[[top, first]] = rows[[first, top]]
            rows[rows[:, j] & (np.arange(len(rows)) != top)] ^= rows[top]
            pivots.append(j)
    if rows.shape[1] - 1 in pivots:  # some sum of equations says 0 = 1
        return None
    return np.array(pivots, int)[rows[: len(pivots), -1]]


def tightest_box(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the smallest box around the positive rows (Blumer and others)."""
    positives = np.asarray(X, float)[np.asarray(y, bool)]
    return positives.min(axis=0, initial=np.inf), positives.max(axis=0, initial=-np.inf)
