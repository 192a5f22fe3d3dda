"""Boosting's tuned constants, each with its reason. `benchmarks/accuracy.py` measures them.

Amounts of information are Fisher's, so that a split's gain is chi-squared by chance.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from statquery.features.grid import MAX_BINS
from statquery.learners.information import crowding, information, rows_read, signal, tolerance_for
from statquery.oracles import Oracle

PILOT_TREES = 48  # rounds; by then the tails are ranked
ROUND_ROWS = 60_000  # clean rows' worth that a round reads; up to twice that past a million
ROUND_ROWS_PER_CLASS = 2000  # so that a rare class still fills its leaves
CHECK_EVERY = 4  # rounds, since a check reads four times a round's rows
PATIENCE = 3.2  # rounds without gain, times the learning rate: short steps need more of them
ENOUGH = 0.001  # the least gain that counts, as a share of the gain so far or of the loss left
FAST = 0.01  # a smaller share than this, and more rows a round are worth their time
WIDE, SCREENED = 1000, 200  # of more columns than the first, binning all costs more than boosting
FLOOR = 0.3  # gradients below this share of a typical one are sampled; twice that on large tables
LARGEST_STEP = 4.0  # in log-odds: where a leaf has next to no information, Newton's step overshoots
LEAST_SHARE = 0.02  # of the tree's best gain, that another split must reach to be worth its time
LEAST_INFORMATION = 1 / 40  # of the ridge, in a leaf; one with less would hardly move
SMALL, LARGE = 1500, 5500  # a round's information, between which chance gains cease to matter
PRIOR_GAIN = 5.0  # that every column starts with, so that one chance gain does not rank it first
MAX_LEAVES, LEAF_ROWS = 48, 6  # of very many classes, fewer: one for so many rows of a class
FEW_COLUMNS = 25  # up to which the best chance gain among them is too small to guard against


@dataclass(frozen=True)
class Effort:
    halvings: int  # of the tolerance, at most; each makes a round read four times the rows
    max_trees: int  # rounds; it bounds the time where the gain never stalls
    pace: float = 1.0  # times the learning rate


EFFORTS = {"quick": Effort(0, 300), "normal": Effort(2, 300), "thorough": Effort(3, 1000, 0.5)}


@dataclass(frozen=True)
class Shape:
    """How trees grow."""

    max_leaves: int
    learning_rate: float
    depth: int
    cuts: float  # thresholds tried per column and leaf, from a random start
    ridge: float
    least_gain: float
    floor: float  # rows with smaller gradients are sampled
    size: float  # of the table: 0 if it is `SMALL`, 1 if it is `LARGE`


def default_shape(oracle: Oracle, effort: Effort = EFFORTS["normal"]) -> Shape:
    kept, known = signal(oracle), rows_read(oracle, round_tolerance(oracle)) * information(oracle)
    size = float(np.clip((known - SMALL) / (LARGE - SMALL), 0, 1))
    for_noise = 2.2 * (1 / math.sqrt(kept) - 1)  # a leaf's standard error grows in this proportion
    for_size = max(known - 1000, 0) / 1000  # keeps the ridge the same share of a large leaf
    # Of very many classes, each tree has few rows of its own, and the others' gradients are tiny.
    crowd, per_class = crowding(oracle), oracle.given_counts().mean()
    floor = FLOOR * (1 + size) * math.sqrt(information(oracle))
    return Shape(
        max_leaves=round(np.clip(max(MAX_LEAVES / crowd, per_class / LEAF_ROWS), 8, MAX_LEAVES)),
        learning_rate=effort.pace * (0.2 + 0.08 * size),  # surer steps may be longer
        depth=round(4 + 6 * kept),  # deep leaves would fit the flips
        cuts=float(np.clip(known / 300, 3, MAX_BINS)),  # few random cuts smooth a small table's fit
        ridge=0.3 + for_noise + for_size,
        least_gain=float(np.clip((known - SMALL) / 700, 0.05, 10)),  # up to a significant one
        floor=np.clip(FLOOR * math.sqrt(kept), floor, floor * crowd**1.5).item(),
        size=size,
    )


def pilot_shape(oracle: Oracle) -> Shape:
    """Long steps for speed, and a strong ridge, since the noise is not known yet."""
    shape = default_shape(oracle)
    return replace(shape, learning_rate=0.4, depth=5, ridge=max(shape.ridge, 8.0))


def shallow_shape(oracle: Oracle) -> Shape:
    """Effects of single columns and of pairs, which deep trees learn with more variance."""
    return replace(default_shape(oracle), learning_rate=0.25, depth=2)


def probe_shape(oracle: Oracle) -> Shape:
    """The least that shows a step, a wave or a product."""
    return replace(pilot_shape(oracle), depth=3, floor=2 * FLOOR)


def round_tolerance(oracle: Oracle) -> float:
    rows = ROUND_ROWS * np.clip(math.sqrt(oracle.table_counts().sum() / 1e6), 1, 2)
    return tolerance_for(oracle, rows, ROUND_ROWS_PER_CLASS)


def n_bins(oracle: Oracle) -> int:
    """About the root of the rows, the usual rule for a histogram."""
    bins = np.clip(0.9 * math.sqrt(oracle.given_counts().sum()), 48, MAX_BINS)
    return int(max(bins / math.sqrt(crowding(oracle)), 24))
