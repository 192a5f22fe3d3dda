"""Growing one round's trees, level by level, all folds and outputs in each query."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from statquery.expressions import Trees
from statquery.kernels.splits import split_level
from statquery.queries.likelihood import Gradients, Round

LARGEST_STEP = 4.0
LEAST_SHARE = 0.02  # of the tree's best gain, that another split must reach


@dataclass(frozen=True)
class Shape:
    """How trees grow. Amounts of information are Fisher's, so a gain is chi-squared by chance."""

    max_leaves: int
    learning_rate: float
    depth: int
    cuts: float  # thresholds tried per column and leaf, from a random start
    ridge: float
    least_gain: float
    trust: float  # 0 to 1: how far the gains so far can say which columns are worth trying


def grow(
    ask: Callable[[Gradients], np.ndarray],
    this: Round,
    shape: Shape,
    choice: "Columns",
    rng: np.random.Generator,
) -> Trees:
    """A tree for each fold and output."""
    grid, n_trees, most = this.booster.grid, len(choice.allowed), shape.max_leaves
    splits = np.zeros((n_trees * most, 4), np.int32)
    members = np.zeros((n_trees * most, 8), np.uint32)
    sums, gains = np.zeros(n_trees * most, np.int64), np.zeros(n_trees * most)
    counts, nodes = np.ones(n_trees, np.int64), np.full((n_trees, most), -1, np.int32)
    nodes[:, 0], n_open = np.arange(n_trees), n_trees
    ridge, unit = shape.ridge * this.scale, this.scale
    rules = np.array([ridge, ridge / 40, shape.cuts, shape.least_gain * unit, LEAST_SHARE, unit])
    by_level, favour = choice.draw(shape.depth, rng), choice.favour()
    widths = grid.sizes[by_level].sum(axis=2).max(axis=1).tolist()
    for columns, width, phases in zip(by_level, widths, rng.random((shape.depth, 61)), strict=True):
        histogram = ask(Gradients(this, splits, members, counts, nodes, columns, (n_open, width)))
        layout = columns, grid.sizes, grid.categorical, favour
        n_open = split_level(
            histogram, *layout, phases, rules, nodes, counts, splits, members, sums, gains
        )
        if not n_open:
            break
    steps = (sums >> 32) / ((sums & 0xFFFFFFFF) + ridge)
    values = shape.learning_rate * np.minimum(np.maximum(steps, -LARGEST_STEP), LARGEST_STEP)
    slots = np.arange(n_trees)
    return Trees(slots * most, counts, slots, splits, members, values, gains / unit)


class Columns:
    """The grid's columns that each fold may use, and the gain that each has earned there.

    The more columns there are, the likelier a newcomer's gain is chance. So the more those that
    have earned are favoured, both in being tried and in the comparison of gains.
    """

    def __init__(self, allowed: np.ndarray, n_columns: int, n_outputs: int, trust: float) -> None:
        n_folds, d = allowed.shape
        self.allowed, self._n_outputs = np.repeat(allowed, n_outputs, axis=0), n_outputs
        self._earned = np.full((n_folds, n_columns), 5.0)
        power = np.clip(0.2 * math.log(d / 25), 0, 0.6)
        # With much evidence a split must be significant, and a newcomer needs no handicap too.
        self._power, self._chance_power = power * (1 - trust), min(power * (1 + 3 * trust), 0.6)
        self._tried = math.ceil(min(d / 2, max(d / 3, (9 - 7 * trust) * math.sqrt(d))))

    def credit(self, trees: Trees) -> None:
        fold = np.arange(len(trees.gains)) * len(self._earned) // len(trees.gains)
        np.add.at(self._earned, (fold, trees.splits[:, 1]), trees.gains)

    def favour(self) -> np.ndarray:
        """Shape (trees, the grid's columns)."""
        return np.repeat(self._earned**self._power, self._n_outputs, axis=0)

    def draw(self, depth: int, rng: np.random.Generator) -> np.ndarray:
        """Shape (levels, trees, columns): half of the columns, or fewer of many."""
        trees = np.arange(len(self.allowed))[:, None]
        chances = self._earned[trees // self._n_outputs, self.allowed] ** self._chance_power
        waits = rng.standard_exponential((depth, *self.allowed.shape)) / chances
        return np.ascontiguousarray(self.allowed[trees, waits.argsort()[:, :, : self._tried]])
