"""How wrong the labels are."""

import numpy as np

from statquery.node import Node


class Noise(Node):
    """`matrix[i, j]` is the chance that a row of true class i is labelled j."""

    matrix: np.ndarray
    intervals: np.ndarray  # (classes, 2): 95% intervals of the rates
    source: str  # "given", "gold" or "estimated"

    @property
    def rates(self) -> np.ndarray:
        return 1 - np.diag(self.matrix)
