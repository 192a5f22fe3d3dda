"""Where the share of a label levels off, as the score of its class rises.

Rows are ranked by held-out score, and the chance of the class is taken to fall along a logistic
curve in the log-odds of the rank. Each curve of a family implies a level at the very top, and is
weighed by how well it fits. No tail is picked, so none is picked for being lucky.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from statquery.noise.posterior import RATES, STEPS

SLOPES = (0.35, 0.7, 1.1, 1.6, 2.3, 3.5, 6, 12, 40)
FLAT_WEIGHT = 2.0  # of useless scores, against 1 for each slope
BAND = 0.35  # the width of a band of ranks, in log-odds
MISFIT_WHERE_FALLING, MISFIT_BELOW = 0.15, 0.08  # how far real curves stray from the family
N_KEPT = 40
_LOGITS = np.linspace(-12, 12, 481)
_RANKS = np.r_[0, 1 / (1 + np.exp(-_LOGITS)), 1]


@dataclass(frozen=True)
class Plateau:
    """One class's evidence. `level` and `flat` are likelihoods on one scale."""

    level: np.ndarray  # over RATES: the share of other labels at the very top
    flat: float  # that the scores say nothing
    overlap: float  # 0 if the scores separate the class from the rest, 1 if they are useless
    size: float  # the rows that are surely of the class: most of those near the top level
    share: float  # of its label


def plateau(hits: np.ndarray, rows: np.ndarray, many: bool) -> Plateau:
    """From the count of the class's label, and of all rows, in bins from the top score down."""
    hits, rows = _bands(hits, rows)
    share, (_, prevalence, overlap, log_prior) = hits.sum() / rows.sum(), _family()
    chance = _chances(rows)
    # A band's share of the label is `share + height * shape`: least squares for each curve.
    shape, rise = (chance - prevalence) / (1 - prevalence), hits / rows - share
    falling = falling_fit(hits, rows)
    sampling = (_variances(falling, rows) + many * _terraces(falling, rows))[:, None]
    height = _height(shape, rise, sampling)[0].clip(0, 1 - share)
    misfit = MISFIT_WHERE_FALLING**2 * chance * (1 - chance)
    # A real curve's centre lies between two of the family's, which matters most for steep ones.
    steps = np.asarray(np.gradient(chance.reshape(len(rows), len(SLOPES), -1), axis=2))
    misfit += steps.reshape(chance.shape) ** 2
    misfit += (MISFIT_BELOW * np.minimum(1 - chance, 1 - prevalence)) ** 2
    variance = sampling + misfit * (height / (1 - prevalence)) ** 2
    height, precision = _height(shape, rise, variance)
    fit = log_prior + _without_curve(rise, variance) + height**2 * precision / 2
    allowed = fit - precision * (height - height.clip(0, 1 - share)) ** 2 / 2
    flat = _without_curve(rise, sampling)[0]
    peak, kept = max(allowed.max(), flat), np.argsort(-allowed)[:N_KEPT, None]
    heights, spread = 1 - RATES - share, 1 / precision[kept] + (STEPS / 2) ** 2
    levels = np.exp(fit[kept] - peak - (heights - height[kept]) ** 2 / spread / 2)
    levels = levels * (heights > 0) / np.sqrt(spread * precision[kept]) + 1e-200
    weights = levels @ STEPS / (levels @ STEPS).sum()
    near_top = falling - share >= 0.75 * weights @ height[kept[:, 0]]
    return Plateau(
        level=levels.sum(axis=0),
        flat=FLAT_WEIGHT * np.exp(flat - peak),
        overlap=weights @ overlap[kept[:, 0]],
        size=0.7 * rows[near_top].sum(),
        share=share,
    )


def _height(shape: np.ndarray, rise: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
    precision = (shape**2 / variance).sum(axis=0) + 1e-9
    return rise @ (shape / variance) / precision, precision


def _without_curve(rise: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -(rise[:, None] ** 2 / variance + np.log(variance)).sum(axis=0) / 2


def _bands(hits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge bins into bands that are narrow at both ends of the ranking, down to ten rows."""
    hits, rows = np.r_[0, hits.cumsum()], np.r_[0, rows.cumsum()]
    reach = np.log(max(rows[-1] / 10, 2))
    wanted = rows[-1] / (1 + np.exp(-np.arange(-reach, reach, BAND)))
    ends = np.r_[0, np.searchsorted(rows, wanted), -1]
    ends = ends[np.unique(rows[ends], return_index=True)[1]]
    return np.diff(hits[ends]), np.diff(rows[ends])


def falling_fit(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The isotonic regression of the bands' shares, as the least of the highest means of runs."""
    run_hits, run_rows = (v.cumsum() - (v.cumsum() - v)[:, None] for v in (hits, rows))
    means = np.where(run_rows > 0, run_hits / run_rows.clip(1), -1)
    highest = np.maximum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.where(run_rows > 0, highest, 2).min(axis=0)


def _terraces(falling: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Below one of many classes lie the others, each at its own level. No curve need fit that."""
    low = falling <= 0.55 * falling[0]
    weights = rows * low / max(rows @ low, 1)
    return low * (weights @ (falling - weights @ falling) ** 2)


def _variances(falling: np.ndarray, rows: np.ndarray) -> np.ndarray:
    pooled = (falling[:, None] == falling) @ rows
    share = (falling * pooled + 1.5) / (pooled + 3)
    return share * (1 - share) / rows


def _chances(rows: np.ndarray) -> np.ndarray:
    """Shape (bands, curves): the mean chance of the class in each band."""
    ends, integrals = np.r_[0, rows.cumsum()] / rows.sum(), _family()[0]
    place = np.interp(ends, _RANKS, np.arange(len(_RANKS)))
    below = place.astype(int).clip(max=len(_RANKS) - 2)
    at_ends = (
        integrals[below] + (integrals[below + 1] - integrals[below]) * (place - below)[:, None]
    )
    return (np.diff(at_ends, axis=0) / np.diff(ends)[:, None]).clip(0, 1)


@cache
def _family() -> tuple[np.ndarray, ...]:
    """For each curve: its integral up to each rank, its prevalence, its overlap, its log prior."""
    centres, widths = np.arange(-8, 8.01, 0.25), np.diff(_RANKS)
    logits = np.r_[_LOGITS[0], (_LOGITS[1:] + _LOGITS[:-1]) / 2, _LOGITS[-1]]
    distance = np.multiply.outer(SLOPES, centres[:, None] - logits).reshape(-1, len(logits))
    chance = 0.5 + 0.5 * np.tanh(distance / 2)
    prevalence = chance @ widths
    variety = prevalence * (1 - prevalence)
    prior = np.sqrt(variety).reshape(len(SLOPES), -1)
    return (
        np.vstack([np.zeros(len(chance)), (chance * widths).cumsum(axis=1).T]),
        prevalence,
        chance * (1 - chance) @ widths / variety,
        np.log(prior / prior.sum(axis=1, keepdims=True)).ravel(),
    )
