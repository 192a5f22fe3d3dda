"""The unit of work: some labelled rows. Only queries and sources ever hold one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statquery.evidence import Evidence
from statquery.features.frame import Frame

MAX_BLOCK_ROWS = 1 << 16
N_PARTS = 20
ALL_PARTS = (1 << N_PARTS) - 1


def split_parts(parts: int, n_folds: int) -> tuple[int, ...]:
    """Deal a set of parts into folds. A set of parts is a bit mask."""
    members = [1 << part for part in range(N_PARTS) if parts >> part & 1]
    return tuple(sum(members[fold::n_folds]) for fold in range(n_folds))


@dataclass(frozen=True, eq=False)
class Block:
    """At most `MAX_BLOCK_ROWS` rows, a fair sample of the table.

    A seeded hash puts each row in one of `N_PARTS` parts, and folds are unions of parts.
    """

    frame: Frame  # one that remembers
    y: np.ndarray  # int32: the number of the given label
    part: np.ndarray  # uint32: 1 << the row's part
    n_classes: int
    weight: np.ndarray | None = None  # float64, of mean 1 over the table
    gold: np.ndarray | None = None  # int32: the checked label, or -1
    number: int = 0  # its place in the table, which seeds its random rounding
    multiplicity: np.ndarray | None = None  # the table's rows that each stands for; in `weight` too
    ballots: Any = (
        None  # the rows' votes, as in `evidence.votes`; `y` is then their likeliest class
    )
    # Of a review's checks: the rows that each speaks for, relative to a typical random one.
    audit: np.ndarray | None = None
    place: np.ndarray | None = None  # among the source's rows, for evidence that goes by row
    origin: Block | None = None  # if columns were recoded, the block that evidence reads

    def __len__(self) -> int:
        return len(self.y)

    def within(self, parts: int) -> np.ndarray:
        """Which rows are in `parts`."""
        return (self.part & parts) != 0

    def weights(self, parts: int = ALL_PARTS) -> np.ndarray:
        """Each row's weight, and 0 outside `parts`."""
        return self.within(parts) * (1.0 if self.weight is None else self.weight)

    def by_label(self, parts: int) -> np.ndarray:
        """Shape (rows, classes): each row's weight, in the column of its given label."""
        out = np.zeros((len(self), self.n_classes))
        out[np.arange(len(self)), self.y] = self.weights(parts)
        return out

    def likelihood(self, evidence: Evidence) -> np.ndarray:
        """`evidence.likelihood` as the kernels take it: float32, of shape (classes, rows)."""
        return self._kept(evidence)[0]

    def outcomes(self, evidence: Evidence) -> np.ndarray:
        return self._kept(evidence)[1]

    def unbiased(self, evidence: Evidence) -> np.ndarray:
        return evidence.unbiased(self.origin or self)

    def _kept(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        def compute() -> tuple[np.ndarray, np.ndarray]:
            likelihood = np.ascontiguousarray(evidence.likelihood(rows).T, np.float32)
            return likelihood, evidence.outcomes(rows)

        rows = self.origin or self
        return rows.frame.cached(evidence, compute)
