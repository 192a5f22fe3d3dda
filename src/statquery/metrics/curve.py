"""Held-out rows by their score for the positive class: all that a threshold needs, and no row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from statquery.evidence import Evidence
from statquery.expressions.hypotheses import logistic, logit
from statquery.features.schema import COMMON_ROWS
from statquery.metrics.figures import HITS, N_SUMS, PREDICTED
from statquery.metrics.intervals import Basis
from statquery.noise.held_out import held_out_sum
from statquery.noise.model import wilson
from statquery.oracles import Oracle
from statquery.queries import N_PARTS
from statquery.queries.predictions import Predictions, Predictor, crosstab

N_BINS = 512
MAX_CLASSES = 10  # the sums grow with their square
CALIBRATION_EDGES = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
# The prior on how far the scores are from calibrated, as deviations in log-odds: of an offset, of
# the slope, and of a bump at each knot. See benchmarks/decisions.py.
OFFSET, SLOPE, BUMP = 0.5, 0.2, 0.3
KNOTS, KNOT_WIDTH = np.arange(-8, 9, 2), 1.5
MAX_ODDS = 12.0  # a score further out is as good as certain


@dataclass(frozen=True, eq=False)
class Curve:
    """`sums[group, bin, rival, true class]` weighs the rows whose likeliest other class is `rival`.

    The first `N_PARTS` groups share the rows out. Then come all rows by their given label, and
    under each extreme of the noise. `odds` are the bins' mean log-odds of class `positive`, rising.
    """

    positive: int
    odds: np.ndarray
    sums: np.ndarray
    basis: Basis

    @classmethod
    def of(
        cls,
        oracle: Oracle,
        predictor: Predictor,
        evidence: Sequence[Evidence],
        positive: int,
        basis: Basis,
    ) -> Curve:
        """`evidence` is that of the true classes, and then that of the further groups."""
        k = len(oracle.classes)
        flat = held_out_sum(oracle, predictor, partial(_sums, evidence, positive))
        counts, odds, sums = np.split(flat, [N_BINS, 2 * N_BINS])
        starts = _runs(counts)
        counts, odds = np.add.reduceat([counts, odds], starts, axis=1)
        sums = np.add.reduceat(sums.reshape(-1, N_BINS, k - 1, k), starts, axis=1)
        return cls(positive, odds / counts, sums.astype(np.float32), basis)

    @property
    def groups(self) -> np.ndarray:
        return self.sums[:N_PARTS].astype(float)

    def smoothed(self, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each bin's weight and its share of true positives, by some `groups` or by all.

        A corrected count is too noisy to read alone, and may be negative. So the shares are the
        scores' own probabilities, moved by a smooth function that is fitted to the counts.
        """
        groups = self.groups if groups is None else groups
        masses, positives = groups.sum(axis=(2, 3)), groups[..., self.positive].sum(axis=2)
        mass, z = masses.sum(axis=0).clip(0), self.odds.clip(-MAX_ODDS, MAX_ODDS)
        bumps = np.exp(-(((z[:, None] - KNOTS) / KNOT_WIDTH) ** 2) / 2)
        design = np.c_[np.full(len(z), OFFSET), SLOPE * z, BUMP * bumps]
        theta = np.zeros(design.shape[1])
        for _ in range(50):  # Fisher scoring on the quasi-likelihood
            p = logistic(z + design @ theta)
            residuals, slope = positives - masses * p, p * (1 - p)
            # What undoing the noise adds to a row's variance shows in how the groups differ.
            scatter = residuals - masses * residuals.sum(axis=0) / mass.clip(1e-9)
            added = max((scatter**2).sum() - mass @ slope, 0) / max(mass.sum(), 1e-9)
            trust = slope / (slope + added + 1e-12)
            information = design.T * (mass * slope * trust) @ design + np.eye(len(theta))
            step = np.linalg.solve(information, design.T @ (trust * residuals.sum(axis=0)) - theta)
            theta += step / max(moved := np.abs(design @ step).max(), 1)
            if moved < 1e-3:
                break
        return mass, logistic(z + design @ theta)

    def precision_recall(self, groups: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """Thresholds, falling, and the smoothed precision and recall above each."""
        mass, share = self.smoothed(groups)
        hits, flagged = np.cumsum([(mass * share)[::-1], mass[::-1]], axis=1)
        thresholds = logistic(self.edges[-2::-1])
        return thresholds, hits / flagged.clip(1e-12), hits / max(hits[-1], 1e-12)

    @property
    def edges(self) -> np.ndarray:
        """Log-odds below each bin, and then above the last."""
        padded = np.r_[self.odds[0] - 4, self.odds, self.odds[-1] + 4]
        return (padded[1:] + padded[:-1]) / 2

    def calibration(self) -> np.ndarray:
        """A row for each range of probabilities: their mean, the corrected share of positives with
        its interval, and the range's share of the rows. Nothing is smoothed."""
        p, groups = logistic(self.odds), self.groups
        ranges = np.searchsorted(CALIBRATION_EDGES, p)
        member = ranges[:, None] == np.unique(ranges)
        masses = groups.sum(axis=(2, 3)) @ member
        positives = self.sums[..., self.positive].sum(axis=2, dtype=float) @ member
        mass = masses.sum(axis=0).clip(1e-9)
        share = positives[:N_PARTS].sum(axis=0) / mass
        variance = N_PARTS * (positives[:N_PARTS] - masses * share).var(axis=0, ddof=1) / mass**2
        reach = np.vstack([share, positives[N_PARTS + 1 :] / mass]).clip(0, 1)
        low = wilson(reach.min(axis=0), n := self.basis.rows * mass / mass.sum())[0]
        high, radius = wilson(reach.max(axis=0), n)[1], 2 * np.sqrt(variance)
        low = np.minimum(low, reach.min(axis=0) - radius)
        high = np.maximum(high, reach.max(axis=0) + radius)
        mean = (groups.sum(axis=(0, 2, 3)) * p) @ member / mass
        return np.c_[mean, share, low, high, mass / mass.sum()].clip(0, 1)

    def confusions(self, cuts: np.ndarray) -> np.ndarray:
        """Shape (groups, true class, prediction), if group g is flagged from bin `cuts[g]` up."""
        flagged = np.arange(len(self.odds)) >= cuts[:, None]
        above = np.einsum("gb,gbrt->gt", flagged, self.sums, dtype=float)
        below = np.einsum("gb,gbrt->gtr", ~flagged, self.sums, dtype=float)
        return np.insert(below, self.positive, above, axis=2)


def as_sums(confusions: np.ndarray) -> np.ndarray:
    """Confusion matrices in the form of `metric_sums`, without the scores."""
    out = np.zeros((*confusions.shape[:2], N_SUMS + 2))
    out[..., HITS], out[..., PREDICTED] = confusions.diagonal(0, 1, 2), confusions.sum(axis=1)
    out[..., -2], out[..., -1] = confusions.sum(axis=2), confusions.sum(axis=(1, 2))[:, None]
    return out


def _sums(evidence: Sequence[Evidence], positive: int, rows: Predictions) -> np.ndarray:
    k, bins = rows.n_classes, rows.bins(N_BINS)[:, positive]
    cells = bins[:, None], np.delete(rows.p, positive, axis=1).argmax(axis=1)[:, None], np.arange(k)
    true, *others = (rows.weight[:, None] * rows.unbiased(each) for each in evidence)
    parts = [
        crosstab((N_BINS,), bins),
        crosstab((N_BINS,), bins, weights=logit(rows.p[:, positive])),
        crosstab((N_PARTS, N_BINS, k - 1, k), rows.groups(N_PARTS)[:, None], *cells, weights=true),
        *(crosstab((N_BINS, k - 1, k), *cells, weights=each) for each in others),
    ]
    return np.concatenate([part.ravel() for part in parts])


def _runs(counts: np.ndarray) -> list[int]:
    """Where runs of bins start, such that none holds so few rows as to give one away."""
    starts, held = [0], 0.0
    for b, count in enumerate(counts.tolist(), 1):
        if (held := held + count) >= COMMON_ROWS:
            starts, held = [*starts, b], 0.0
    return starts[:-1] or [0]
