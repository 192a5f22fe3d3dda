"""What trees and rule lists share: grow on every fold, prune on held-out rows, then report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from statquery.expressions import Expr
from statquery.learners.fitted import Fitted
from statquery.learners.linear.screening import best_columns
from statquery.learners.readable.precision import (
    CORRECTED,
    RESERVED,
    Cells,
    annotate,
    optimism,
    reserve,
)
from statquery.learners.readable.search import Asking, CutSearch
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds

PENALTIES = 2.0 ** np.arange(0, 8.5, 0.5)  # in log-likelihood, of one condition
WIDE, KEPT = 1000, 400  # of more columns than the first, the second are searched
NEAR_ENOUGH = 1.0  # a smaller model wins if its held-out log-likelihood is this close


class Grown(ABC):
    """A model grown too large, on its training rows."""

    @abstractmethod
    def regions(self) -> Sequence[Expr]:
        """The regions on whose held-out counts it is judged."""

    @abstractmethod
    def judge(self, counts: np.ndarray) -> np.ndarray:
        """For each of `PENALTIES`, the log-likelihood of `counts` once it is pruned so."""

    @abstractmethod
    def pruned(self, penalty: int) -> Cells:
        """The model at `PENALTIES[penalty]`, and each cell's region."""


Grow = Callable[[CutSearch, np.ndarray], Asking[Grown]]
Finish = Callable[[CutSearch, Cells, np.ndarray, int], Cells]  # by these columns and parts


def grow_and_prune(
    oracle: Oracle, folds: Folds, grow: Grow, size: int, finish: Finish | None = None
) -> Fitted:
    """Every fold grows a model beside the final one; their held-out rows set the penalty."""
    choosing, measuring = reserve(oracle)
    columns = _columns(choosing, folds.with_final())
    every = np.unique(columns)
    search = CutSearch(oracle, every.tolist(), size)
    allowed = np.searchsorted(every, columns)
    training, testing = folds.training(choosing.parts), folds.testing(choosing.parts)
    parts = [*training, choosing.parts]
    *grown, final = search.together([grow(search, own) for own in allowed], parts, "Growing")
    held_out = search.counts([g.regions() for g in grown], testing)
    fit = np.sum([g.judge(counts) for g, counts in zip(grown, held_out, strict=True)], axis=0)
    penalty = int(np.flatnonzero(fit >= fit.max() - NEAR_ENOUGH)[-1])
    models, reserved = [g.pruned(penalty) for g in (*grown, final)], measuring is not choosing
    *by_fold, cells = (
        map(partial(finish, search), models, allowed, parts, strict=True) if finish else models
    )
    bias = 0 if reserved else optimism(search, by_fold, training, testing)
    model = annotate(search, cells, measuring, bias)
    return Fitted(
        model, folds, tuple(m for m, _ in by_fold), (RESERVED if reserved else CORRECTED,)
    )


def _columns(oracle: Oracle, folds: Folds) -> np.ndarray:
    """The columns that each fold may use."""
    if len(oracle.schema) <= WIDE:
        return np.tile(np.arange(len(oracle.schema)), (len(folds), 1))
    return best_columns(oracle, folds, KEPT)
