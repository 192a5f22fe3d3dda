"""What held-out scores say about the flip rates.

Among the rows that score highest for a class, the share with another label is its flip rate plus
the tail's impurity. The steeper the curve that leads up to the tail, the purer it is taken to be.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from statquery.noise.curves import Curve, fit_curve
from statquery.noise.held_out import held_out_sum
from statquery.noise.prior import HEIGHTS, RATES, Prior
from statquery.oracles import Oracle
from statquery.queries.predictions import Predictions, Predictor, crosstab

FEW_ROWS = 10  # a label seen less often tells nothing of its class's rate


@dataclass(frozen=True)
class Tails:
    """One model's view of the classes."""

    curves: Mapping[int, Curve]  # of the classes with enough rows
    labels: np.ndarray  # (classes, classes): those in each tail, where there are over two classes

    @classmethod
    def of(cls, oracle: Oracle, predictor: Predictor) -> Tails:
        n_classes = len(oracle.classes)
        n_bins = 2 * int(np.clip(2**15 // n_classes, 128, 1024))
        counts = held_out_sum(oracle, predictor, partial(_by_margin, n_bins))
        worth = counts[0].sum() / counts[1].sum().clip(1) / oracle.design_effect
        hits, rows = worth * counts[1, ..., 1], worth * counts[1].sum(axis=-1)
        leading = rows[:, : n_bins // 2]
        if n_classes > 2:
            # Far below a class lie others, each at its own level, which would look like a slope.
            n_leading = leading.sum(axis=1, keepdims=True)
            near = rows.cumsum(axis=1) - rows < n_leading + n_leading.clip(n_leading.mean())
            hits, rows = hits * near, rows * near
        enough = np.flatnonzero(hits.sum(axis=1) >= FEW_ROWS).tolist()
        curves = {k: fit_curve(hits[k], rows[k]) for k in enough}
        if n_classes == 2:
            return cls(curves, np.zeros((2, 2)))
        # A class's tail is the upper half of the rows on which it leads.
        sizes = (2 * leading.cumsum(axis=1) - leading < leading.sum(axis=1)[:, None]).sum(axis=1)
        return cls(curves, worth * held_out_sum(oracle, predictor, partial(_labels, n_bins, sizes)))

    def log_likelihoods(self, prior: Prior) -> np.ndarray:
        """Shape (classes, rates), each with a peak of 0."""
        logs = np.zeros((len(self.labels), len(RATES)))
        for k, curve in self.curves.items():
            logs[k] = np.log(rate_likelihood(curve, prior))
        return logs


def rate_likelihood(curve: Curve, prior: Prior) -> np.ndarray:
    """Over `RATES`, with a peak of 1. A pure tail has the height `1 - rate / (1 - share)`."""
    likelihood = np.tensordot(prior.heights, curve.by_height) + curve.if_useless
    pure_height = 1 - RATES / (1 - curve.share)
    return np.interp(pure_height, HEIGHTS, likelihood / likelihood.max(), left=0) + 1e-12


def _rivals(n_bins: int, rows: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Each row's two likeliest classes, and for each the bin of its margin over the other.

    Only those rows rank for a class, which makes many classes look like two. Bin 0 is the top.
    """
    first = rows.log_p.argmax(axis=1)
    second = np.where(first[:, None] == np.arange(rows.n_classes), -np.inf, rows.log_p).argmax(1)
    classes = np.c_[first, second]
    margin = -np.diff(np.take_along_axis(rows.log_p, classes, axis=1))
    steps = (n_bins // 2 * margin / (margin + 4)).astype(np.intp)  # finest near a tie
    return classes, n_bins // 2 + np.c_[-1 - steps, steps]


def _by_margin(n_bins: int, rows: Predictions) -> np.ndarray:
    """Shape (2, classes, bins, labelled so or not): the rows read, and those they stand for."""
    classes, bins = _rivals(n_bins, rows)
    cells = (rows.n_classes, n_bins, 2), classes, bins, rows.given[:, None] == classes
    return np.array([crosstab(*cells), crosstab(*cells, weights=rows.multiplicity[:, None])])


def _labels(n_bins: int, sizes: np.ndarray, rows: Predictions) -> np.ndarray:
    leader, place = (values[:, 0] for values in _rivals(n_bins, rows))
    inside = rows.multiplicity * (place < sizes[leader])
    return crosstab((rows.n_classes,) * 2, leader, rows.given, weights=inside)
