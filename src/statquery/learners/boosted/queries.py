"""Boosting's queries, and the fixed point that they sum in.

A row's gradient and Fisher information are rounded at random, and packed in the high and low halves
of an int64. Integer sums are the same in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from statquery.expressions import Score, Trees
from statquery.features.grid import Grid
from statquery.kernels.likelihood import sample_gradients
from statquery.kernels.trees import add_gradients, take_rows
from statquery.learners.boosted.settings import LEAST_INFORMATION, LEAST_SHARE, Shape
from statquery.learners.boosted.splits import LOW, split_level
from statquery.learners.information import rows_read
from statquery.node import Node
from statquery.oracles import Oracle
from statquery.parallel import thread_map
from statquery.queries import Block
from statquery.queries.block import MAX_BLOCK_ROWS
from statquery.queries.likelihood import Folds, Likelihood, log_likelihood

THREAD_BINS = 1 << 16  # of a histogram, which take longer to search than a thread to wake
GATHERED = 16  # blocks, whose sampled rows then stay in the cache


def fixed_point_unit(oracle: Oracle, tolerance: float) -> float:
    """The finest at which a round's sums fit in 31 bits: a gradient is at most its row's weight."""
    mass = min(oracle.given_counts().sum(), 2 * rows_read(oracle, tolerance) + 2 * MAX_BLOCK_ROWS)
    return min(2.0**16, 2.0**29 / (mass + oracle.max_weight))


class History:
    """The rounds so far. `since(n)` has the trees of all but the first n."""

    def __init__(self, rounds: tuple[Trees, ...] = ()) -> None:
        self.rounds, self.since = rounds, cache(lambda n: Trees.join(rounds[n:]))

    def __len__(self) -> int:
        return len(self.rounds)


class Booster(Node):
    """One run of boosting. A block keeps its rows' scores for as long as this lives."""

    grid: Grid
    folds: Folds
    bias: np.ndarray  # (outputs,)
    start: tuple[Score, ...] = ()  # if given, each fold's score takes the place of `bias`

    def scores(self, block: Block, history: History) -> np.ndarray:
        """Shape (folds, outputs, rows), after the rounds in `history`; only new ones cost."""
        shape = len(self.folds), len(self.bias), len(block)

        def first() -> list[Any]:
            scores = [own.scores(block.frame) for own in self.start] or self.bias[:, None]
            return [0, np.full(shape, scores, np.float32)]

        state = block.frame.cached(self, first)
        if state[0] < len(history):
            codes = self.grid.codes(block.frame)
            history.since(state[0]).add(codes, state[1].reshape(-1, len(block)))
        state[0] = len(history)
        return state[1]


class Round(Node):
    """A round of boosting, which grows a tree for each fold and output, in that order."""

    booster: Booster
    history: History
    floor: float  # rows with smaller gradients are sampled
    unit: float  # of the fixed point
    seed: int
    threads: int | None = 1


class GrowingTrees:
    """A round's trees, in the arrays of `kernels.trees.add_gradients`."""

    def __init__(self, this: Round, shape: Shape) -> None:
        n_trees, most = len(this.booster.folds) * len(this.booster.bias), shape.max_leaves
        self.round, self.grid, self.n_open = this, this.booster.grid, n_trees
        self.splits = np.zeros((n_trees * most, 4), np.int32)
        self.members = np.zeros((n_trees * most, 8), np.uint32)
        self.counts, self.nodes = np.ones(n_trees, np.int64), np.full((n_trees, most), -1, np.int32)
        self.nodes[:, 0] = np.arange(n_trees)
        self._sums, self._gains = np.zeros(n_trees * most, np.int64), np.zeros(n_trees * most)
        self._ridge = ridge = shape.ridge * this.unit
        least = ridge * LEAST_INFORMATION, shape.cuts, shape.least_gain * this.unit, LEAST_SHARE
        self._rules = np.array([ridge, *least, this.unit])

    def split(
        self, histogram: np.ndarray, columns: np.ndarray, priority: np.ndarray, phases: np.ndarray
    ) -> None:
        """Split the open leaves, given the answer to `Gradients(self, columns)`."""
        (n_trees, most), threads = self.nodes.shape, self.round.threads

        def split_some(own: slice) -> int:
            layout = columns[own], self.grid.sizes, self.grid.categorical, priority[own]
            leaves = slice(own.start * most, own.stop * most)
            by_leaf = (a[leaves] for a in (self.splits, self.members, self._sums, self._gains))
            trees = self.nodes[own], self.counts[own], *by_leaf
            return split_level(histogram, *layout, phases, self._rules, *trees)

        step = -(-n_trees // (1 + histogram.size // THREAD_BINS))
        shares = [slice(first, first + step) for first in range(0, n_trees, step)]
        self.n_open = sum(thread_map(split_some, shares, threads))
        if len(shares) > 1:  # each has numbered its own from 0
            self.nodes[self.nodes >= 0] = np.arange(self.n_open)

    def finished(self) -> Trees:
        """Each leaf's value is its Newton step: gradient / (information + ridge)."""
        steps = (self._sums >> 32) / ((self._sums & LOW) + self._ridge)
        slots, gains = np.arange(len(self.counts)), self._gains / self.round.unit
        starts = slots * self.nodes.shape[1]
        return Trees(starts, self.counts, slots, self.splits, self.members, steps, gains)


class Sampled(NamedTuple):
    """Some rows' bins and a round's sample of them: the first arguments of `add_gradients`."""

    codes: np.ndarray
    rows: np.ndarray
    gradients: np.ndarray
    bounds: np.ndarray
    leaves: np.ndarray
    routed: np.ndarray

    @classmethod
    def of(
        cls, codes: np.ndarray, rows: np.ndarray, gradients: np.ndarray, bounds: np.ndarray
    ) -> Sampled:
        n_trees, own = len(bounds) - 1, slice(bounds[-1])
        at_roots = np.zeros((n_trees, codes.shape[1]), np.uint8), np.ones(n_trees, np.int64)
        return cls(codes, rows[own], gradients[own], bounds, *at_roots)

    @classmethod
    def gathered(cls, samples: Sequence[Sampled], tree: int) -> Sampled:
        """One tree's rows of all `samples` side by side, and no others."""
        pairs = [(own, slice(*own.bounds[tree : tree + 2].tolist())) for own in samples]
        gradients = np.concatenate([own.gradients[span] for own, span in pairs])
        codes, n = np.empty((len(samples[0].codes), len(gradients)), np.uint8), 0
        for own, span in pairs:
            take_rows(own.codes, own.rows[span], codes, n)
            n += span.stop - span.start
        bounds = n * (np.arange(len(samples[0].bounds)) > tree)
        return cls.of(codes, np.arange(n, dtype=np.uint32), gradients, bounds)


@dataclass(frozen=True, eq=False)
class Gradients(Likelihood):
    """A histogram (open leaves, bins) of gradient and information, in each tree's `columns`."""

    exact: ClassVar[bool] = True
    trees: GrowingTrees
    columns: np.ndarray

    def total(self, blocks: Sequence[Block]) -> np.ndarray:
        trees, grid = self.trees, self.trees.grid
        out = np.zeros((trees.n_open, grid.sizes[self.columns].sum(axis=1).max()), np.int64)
        layout = trees.splits, trees.members, trees.counts, trees.nodes, self.columns, grid.sizes
        known = blocks[0].frame.cached(trees.round, dict)
        if (share := tuple(block.number for block in blocks)) not in known:
            runs = (blocks[b : b + GATHERED] for b in range(0, len(blocks), GATHERED))
            known[share] = [sample for run in runs for sample in self._samples(run)]
        for sample in known[share]:
            add_gradients(*sample, *layout, out)
        return out

    def _samples(self, blocks: Sequence[Block]) -> list[Sampled]:
        """Once most rows are settled, a tree's levels read a copy of the others."""
        samples, n_trees = list(map(self._sample, blocks)), len(self.columns)
        is_dense = 2 * sum(len(own.rows) for own in samples) > sum(map(len, blocks))
        if is_dense or n_trees > len(blocks):
            return samples
        return [Sampled.gathered(samples, tree) for tree in range(n_trees)]

    def _sample(self, block: Block) -> Sampled:
        this, evidence = self.trees.round, self.evidence
        drawn = sample_gradients(
            this.booster.scores(block, this.history),
            block.likelihood(evidence),
            block.outcomes(evidence),
            evidence.strata.astype(np.float32),
            this.booster.folds.weights(block, self.parts)[0],
            this.floor,
            this.unit,
            (this.seed + 0x632BE5AB * block.number) % 2**32,
        )
        return Sampled.of(this.booster.grid.codes(block.frame), *drawn)


@dataclass(frozen=True, eq=False)
class HeldOutLikelihood(Likelihood):
    """Shape (folds,): each boosted fold's log-likelihood on the rows that it held out."""

    booster: Booster
    history: History

    def on(self, block: Block) -> np.ndarray:
        weights = self.booster.folds.weights(block, self.parts)[1]
        sums, observed = np.zeros(len(weights)), block.likelihood(self.evidence)
        for fold, scores in enumerate(self.booster.scores(block, self.history)):
            rows = np.flatnonzero(weights[fold] > 0)
            fit, _ = log_likelihood(scores.take(rows, axis=1)[None], observed.take(rows, axis=1))
            sums[fold] = (fit * weights[fold, rows]).sum(dtype=float)
        return sums
