"""Growing one round's trees, level by level, all folds and outputs in each query."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from statquery.expressions import Trees
from statquery.learners.boosted.queries import Gradients, GrowingTrees, Round
from statquery.learners.boosted.settings import FEW_COLUMNS, LARGEST_STEP, PRIOR_GAIN, Shape

N_PHASES = 61  # random starts for a level's cuts; a prime, so that leaves and columns mix them


def grow(
    ask: Callable[[Gradients], np.ndarray],
    this: Round,
    shape: Shape,
    sampler: ColumnSampler,
    rng: np.random.Generator,
) -> Trees:
    """A tree for each fold and output."""
    growing, priority = GrowingTrees(this, shape), sampler.priority()
    by_level = sampler.draw(shape.depth, rng)
    for columns, phases in zip(by_level, rng.random((shape.depth, N_PHASES)), strict=True):
        growing.split(ask(Gradients(growing, columns)), columns, priority, phases)
        if not growing.n_open:
            break
    trees = growing.finished()
    return replace(
        trees, values=shape.learning_rate * trees.values.clip(-LARGEST_STEP, LARGEST_STEP)
    )


class ColumnSampler:
    """The grid's columns that each fold may use, and the gain that each has earned there.

    The more columns there are, the likelier a newcomer's gain is chance. So the more those that
    have earned are favoured, both in being tried and in the comparison of gains.
    """

    def __init__(self, allowed: np.ndarray, n_columns: int, n_outputs: int, size: float) -> None:
        n_folds, d = allowed.shape
        self.allowed, self._n_outputs = np.repeat(allowed, n_outputs, axis=0), n_outputs
        self._earned = np.full((n_folds, n_columns), PRIOR_GAIN)
        power = np.clip(0.2 * math.log(d / FEW_COLUMNS), 0, 0.6)
        # On a large table a split must be significant, and a newcomer needs no handicap too.
        self._power, self._chance_power = power * (1 - size), min(power * (1 + 3 * size), 0.6)
        self._tried = math.ceil(min(d / 2, max(d / 3, (9 - 7 * size) * math.sqrt(d))))

    def credit(self, trees: Trees) -> None:
        fold = np.arange(len(trees.gains)) * len(self._earned) // len(trees.gains)
        np.add.at(self._earned, (fold, trees.splits[:, 1]), trees.gains)

    def priority(self) -> np.ndarray:
        """Shape (trees, the grid's columns)."""
        return np.repeat(self._earned**self._power, self._n_outputs, axis=0)

    def draw(self, depth: int, rng: np.random.Generator) -> np.ndarray:
        """Shape (levels, trees, columns): half of the columns, or fewer of many."""
        trees = np.arange(len(self.allowed))[:, None]
        chances = self._earned[trees // self._n_outputs, self.allowed] ** self._chance_power
        waits = rng.standard_exponential((depth, *self.allowed.shape)) / chances
        return np.ascontiguousarray(self.allowed[trees, waits.argsort()[:, :, : self._tried]])
