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


def grow(
    ask: Callable[[Gradients], np.ndarray],
    this: Round,
    shape: Shape,
    allowed: np.ndarray,
    favour: np.ndarray,
    rng: np.random.Generator,
) -> Trees:
    """A tree for each row of `allowed`, which lists the grid's columns that the tree may use.

    `favour[tree, column]` multiplies a column's chance of being tried, and its gain when it is.
    """
    grid, n_trees, most = this.booster.grid, len(allowed), shape.max_leaves
    splits = np.zeros((n_trees * most, 4), np.int32)
    members = np.zeros((n_trees * most, 8), np.uint32)
    sums, gains = np.zeros(n_trees * most, np.int64), np.zeros(n_trees * most)
    counts, nodes = np.ones(n_trees, np.int64), np.full((n_trees, most), -1, np.int32)
    nodes[:, 0], n_open = np.arange(n_trees), n_trees
    ridge, unit = shape.ridge * this.scale, this.scale
    rules = np.array([ridge, ridge / 40, shape.cuts, shape.least_gain * unit, LEAST_SHARE, unit])
    by_level = _draw_columns(allowed, favour, shape.depth, rng)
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


def _draw_columns(
    allowed: np.ndarray, favour: np.ndarray, depth: int, rng: np.random.Generator
) -> np.ndarray:
    """Shape (levels, trees, columns): half of the allowed columns, or fewer of very many."""
    n_trees, d = allowed.shape
    trees, tried = np.arange(n_trees)[:, None], math.ceil(min(d / 2, 9 * math.sqrt(d)))
    waits = rng.standard_exponential((depth, n_trees, d)) / favour[trees, allowed]
    return np.ascontiguousarray(allowed[trees, waits.argsort()[:, :, :tried]])
