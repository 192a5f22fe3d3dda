"""Sums of trees over a grid's bins."""

from collections.abc import Sequence

import numpy as np

from statquery.expressions.scalar import Cases, Const, Expr, in_bins
from statquery.expressions.scores import EVERY_ROW, Rows, Score, narrowed, shares
from statquery.features.frame import Frame
from statquery.features.grid import Grid
from statquery.kernels.trees import add_trees
from statquery.node import Node


class Trees(Node):
    """Trees as runs of leaves: tree t has `counts[t]` of them from `starts[t]`.

    Every row starts in its tree's leaf 0. Each later leaf, with `splits` row
    (parent, column, low, high), takes from leaf `parent` the rows whose bin is in low..high, or
    if low > high, whose bit is set in its 256 `members` bits. Bin 0, missing, never moves.
    """

    starts: np.ndarray  # int64 (trees,)
    counts: np.ndarray  # int64 (trees,)
    outputs: np.ndarray  # int64 (trees,): the output that the tree adds to
    splits: np.ndarray  # int32 (leaves, 4)
    members: np.ndarray  # uint32 (leaves, 8)
    values: np.ndarray  # float64 (leaves,)
    gains: np.ndarray  # float64 (leaves,)

    @classmethod
    def join(cls, many: Sequence[Trees]) -> Trees:
        joined = {
            name: np.concatenate([getattr(t, name) for t in many]) for name in many[0].items()
        }
        shifts = np.cumsum([0] + [len(trees.values) for trees in many[:-1]])
        joined["starts"] += np.repeat(shifts, [len(trees.starts) for trees in many])
        return cls(**joined)

    def select(self, chosen: np.ndarray | slice) -> Trees:
        """These trees, with no unused leaves between them."""
        counts = self.counts[chosen].copy()
        starts = np.cumsum(counts) - counts
        leaves = np.arange(counts.sum()) + np.repeat(self.starts[chosen] - starts, counts)
        by_leaf = (a.take(leaves, 0) for a in (self.splits, self.members, self.values, self.gains))
        return Trees(starts, counts, self.outputs[chosen].copy(), *by_leaf)

    def add(self, codes: np.ndarray, scores: np.ndarray) -> None:
        add_trees(
            codes,
            self.starts,
            self.counts,
            self.outputs,
            self.splits,
            self.members,
            self.values,
            scores,
        )


class Forest(Score):
    """`bias` plus each tree's leaf value, added in order."""

    grid: Grid
    trees: Trees
    bias: np.ndarray

    def scores(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        frame, rows = narrowed(frame, rows, self.grid)
        codes = self.grid.codes(frame)
        codes = codes if rows is EVERY_ROW else np.ascontiguousarray(codes[:, rows])
        out = self.bias[:, None].repeat(codes.shape[1], 1)
        self.trees.add(codes, out)
        return out

    @property
    def size(self) -> int:
        return int(self.trees.counts.sum())

    def importances(self) -> dict[str, float]:
        gains = np.bincount(self.trees.splits[:, 1], self.trees.gains, len(self.grid.names))
        return shares(self.grid.names, gains[: len(self.grid.names)])

    def trimmed(self) -> Forest:
        """The same scores from a grid of only the columns that a tree splits on."""
        splits = self.trees.splits.copy()
        used = np.unique(np.delete(splits[:, 1], self.trees.starts))
        splits[:, 1] = np.searchsorted(used, splits[:, 1])
        splits[self.trees.starts] = 0
        return Forest(self.grid.select(used), self.trees.replace(splits=splits), self.bias)

    def tree(self, t: int, leaf: int = 0) -> Expr:
        """Tree t as nested cases, whose results are its leaf values."""
        start, count = self.trees.starts[t], self.trees.counts[t]
        taken = [s for s in range(leaf + 1, count) if self.trees.splits[start + s, 0] == leaf]
        value = Const(float(self.trees.values[start + leaf]))
        if not taken:
            return value
        conditions = tuple(self._condition(start + s) for s in taken)
        return Cases(conditions, tuple(self.tree(t, s) for s in taken), value)

    def _condition(self, leaf: int) -> Expr:
        _, column, low, high = self.trees.splits[leaf].tolist()
        bits = np.unpackbits(self.trees.members[leaf].view(np.uint8), bitorder="little")
        bins = range(low, high + 1) if low <= high else np.flatnonzero(bits).tolist()
        return in_bins(self.grid, column, bins)
