"""What held-out scores say about the flip rates.

Among the rows that score highest for a class, the share with another label is its flip rate plus
the tail's impurity. So it is an upper bound, and a tight one if the classes are well separated.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from statquery.noise.model import wilson
from statquery.noise.posterior import RATES, binomial
from statquery.oracles import Oracle
from statquery.queries.judged import Judged, Predictor, Tally, crosstab

N_GROUPS = 5


@dataclass(frozen=True)
class Tails:
    """For each class: its purest tail, and how far the scores fall short of separating it."""

    cuts: np.ndarray  # (groups, classes): the last bin in the tail, the highest being 0
    n_bins: int
    size: np.ndarray
    wrong: np.ndarray  # the tail's rows with another label
    share: np.ndarray  # of its label among all rows
    overlap: np.ndarray

    @classmethod
    def of(cls, oracle: Oracle, predictor: Predictor) -> "Tails":
        n_bins = int(np.clip(2**14 // len(oracle.classes), 128, 1024))
        return cls.among(oracle.measure(Tally(predictor, partial(_ranks, n_bins))))

    @classmethod
    def among(cls, ranks: np.ndarray) -> "Tails":
        """Each group's rows are counted in a tail that the other groups chose."""
        own = ranks.cumsum(axis=2)
        total = own.sum(axis=0)
        misses, hits = np.moveaxis(total - own, -1, 0)
        cuts = wilson(hits / (hits + misses).clip(1), hits + misses, 2.5)[0].argmax(axis=2)
        wrong, right = np.take_along_axis(own, cuts[:, :, None, None], 2).sum(axis=(0, 2)).T
        share = total[:, -1, 1] / max(total[0, -1].sum(), 1)
        return cls(cuts, ranks.shape[2], wrong + right, wrong, share, np.full(len(share), 0.1))

    def likelihoods(self) -> np.ndarray:
        return binomial(self.wrong, self.size, RATES)

    def labels(self, oracle: Oracle, predictor: Predictor) -> np.ndarray:
        """Shape (classes, classes): the given labels in each class's tail."""
        return oracle.measure(Tally(predictor, partial(_labels, self.n_bins, self.cuts)))


def _ranks(n_bins: int, rows: Judged) -> np.ndarray:
    """Rows by group, class, that class's score from the top down, and whether labelled so."""
    classes, places = np.arange(rows.n_classes), n_bins - 1 - rows.bins(n_bins)
    groups, hits = rows.groups(N_GROUPS)[:, None], rows.given[:, None] == classes
    return crosstab((N_GROUPS, rows.n_classes, n_bins, 2), groups, classes, places, hits)


def _labels(n_bins: int, cuts: np.ndarray, rows: Judged) -> np.ndarray:
    row, k = np.nonzero(n_bins - 1 - rows.bins(n_bins) <= cuts[rows.groups(N_GROUPS)])
    return crosstab((rows.n_classes,) * 2, k, rows.given[row])
