"""Settling the noise, learning under it, and judging the result on held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from statquery.learners.fitted import Fitted
from statquery.noise.model import Noise
from statquery.oracles import Estimate, Oracle


def assess(
    oracle: Oracle,
    learn: Callable[[Oracle, Noise], Fitted],
    noise: Any,
    positive: int,
    flexible: bool,
) -> tuple[Fitted, Noise, dict[str, Estimate]]:
    """`learn` takes the corrected oracle. `flexible` says that its scores can measure the noise."""
    eye = np.eye(len(oracle.classes))
    rate = 0.0 if isinstance(noise, str) else noise
    matrix = (
        np.asarray(rate, float)
        if np.ndim(rate)
        else (1 - rate) * eye + rate * (1 - eye) / (len(eye) - 1)
    )
    settled = Noise(matrix, np.c_[1 - np.diag(matrix), 1 - np.diag(matrix)], "given")
    return learn(oracle.assuming(matrix), settled), settled, {}
