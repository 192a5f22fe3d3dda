"""What the queries of the practical learners share: the likelihood, and folds.

Gradients of the likelihood, `p(x) . evidence.likelihood(row)`, are statistical queries of far lower
variance than those corrected by unbiased weights. Answers are sums, not means.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from statquery.evidence import Evidence
from statquery.kernels.likelihood import likelihood
from statquery.node import Node
from statquery.queries.block import Block, split_parts
from statquery.queries.kinds import Query


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Query):
    """A query that reads `evidence`, which the oracle fills in."""

    raw: ClassVar[bool] = True
    evidence: Evidence = field(default=None)  # type: ignore[assignment]


def log_likelihood(scores: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For float32 scores (folds, outputs, rows): each log-likelihood, and its gradient."""
    p, g, q = np.empty_like(scores[0]), np.empty_like(scores), np.empty_like(scores[:, 0])
    for fold, own in enumerate(scores):
        likelihood(own, observed, p, g[fold], q[fold])
    return np.log(q, out=q), g


class Folds(Node):
    """Models trained side by side: fold f holds out the parts `held_out[f]`."""

    held_out: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.held_out)

    @property
    def parts(self) -> int:
        """Those that some fold holds out."""
        return sum(self.held_out)

    def with_final(self) -> Folds:
        """These, and then a model that holds out nothing."""
        return Folds((*self.held_out, 0))

    @classmethod
    def join(cls, many: Iterable[Folds]) -> Folds:
        return cls(tuple(parts for folds in many for parts in folds.held_out))

    def apart(self) -> list[Folds]:
        return [Folds((parts,)) for parts in self.held_out]

    def halved(self) -> Folds:
        return Folds(tuple(half for parts in self.held_out for half in split_parts(parts, 2)))

    def training(self, parts: int) -> list[int]:
        """Of `parts`, those that each fold learns from."""
        return [parts & ~held for held in self.held_out]

    def testing(self, parts: int) -> list[int]:
        return [parts & held for held in self.held_out]

    def weights(self, block: Block, parts: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows' weights for training and for testing, each (folds, rows) in float32."""

        def compute() -> np.ndarray:
            sides = self.training(parts), self.testing(parts)
            return np.array([list(map(block.weights, side)) for side in sides], np.float32)

        known = block.frame.cached(self, dict)
        if parts not in known:
            known[parts] = compute()
        return known[parts][0], known[parts][1]
