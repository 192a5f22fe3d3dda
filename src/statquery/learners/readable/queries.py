"""What a rule list decides, and what would change if one of its conditions did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statquery.expressions import Expr
from statquery.kernels.counts import add_label_counts
from statquery.learners.readable.cuts import EMPTY
from statquery.queries import Block
from statquery.queries.likelihood import Likelihood
from statquery.queries.regions import Bins


class Rule(NamedTuple):
    """The last rule of a list always holds."""

    conditions: tuple[Expr, ...]
    label: int


@dataclass(frozen=True, eq=False)
class Outcomes(Likelihood):
    """Shape (rules, outcomes): the weight of the rows that each rule decides."""

    bins: Bins
    rules: Sequence[Rule]

    def on(self, block: Block) -> np.ndarray:
        width = block.n_classes * len(self.evidence.strata)
        cells = (self._failures(block)[1] == 0).argmax(axis=0) * width
        cells += block.outcomes(self.evidence)
        sums = np.bincount(cells, block.weights(self.parts), len(self.rules) * width)
        return sums.reshape(-1, width)

    def _failures(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Whether each condition fails on each row, and how many of each rule's do."""
        words = self.bins.inside([c for rule in self.rules for c in rule.conditions], block.frame)
        failed = np.unpackbits(~words.view(np.uint8), axis=1, count=len(block), bitorder="little")
        ends = np.cumsum([len(rule.conditions) for rule in self.rules])
        return failed, np.array([own.sum(0, np.uint8) for own in np.split(failed, ends[:-1])])


@dataclass(frozen=True, eq=False)
class Stakes(Outcomes):
    """Shape (conditions, bins, 2): of the rows that hang on each condition, those that gain and
    those that lose if it holds. `worth[class, outcome]` is a right answer's unbiased weight."""

    worth: np.ndarray

    def on(self, block: Block) -> np.ndarray:
        (failed, n_failed), grid = self._failures(block), self.bins.grid
        holds, everyone = n_failed == 0, np.arange(len(block))
        first = holds.argmax(axis=0)
        holds[first, everyone], holds[-1] = False, True
        second, labels = holds.argmax(axis=0), np.array([rule.label for rule in self.rules])
        owner = np.repeat(np.arange(len(self.rules)), [len(r.conditions) for r in self.rules])
        reach = np.where(block.within(self.parts), first, -1).astype(np.int16)
        hanging = (n_failed[owner] == failed) & (owner[:, None].astype(np.int16) <= reach)
        conditions, rows = np.divmod(np.flatnonzero(hanging), len(block))
        rule, outcomes = owner[conditions], block.outcomes(self.evidence)[rows]
        otherwise = np.where(rule == first[rows], second[rows], first[rows])
        stakes = self.worth[labels[rule], outcomes] - self.worth[labels[otherwise], outcomes]
        stakes *= block.weights()[rows]
        out, some = (
            np.zeros((len(failed), grid.offsets[-1], 2)),
            np.flatnonzero(abs(stakes) > EMPTY),
        )
        counted = (
            rows[some],
            conditions[some],
            (stakes[some] < 0).astype(np.int32),
            abs(stakes[some]),
        )
        add_label_counts(grid.codes(block.frame), grid.offsets[:-1], *counted, out)
        return out
