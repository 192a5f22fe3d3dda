"""From each class's likelihood over a grid of flip rates, to rates and intervals."""

import math
from functools import cache

import numpy as np

from statquery.noise.forms import Unknown

# Even steps in arcsin(sqrt(rate)), where a share's sampling error is the same everywhere.
RATES = np.sin(np.linspace(0, 1.5, 430)) ** 2
STEPS = np.gradient(RATES)
CLEAN = np.eye(1, len(RATES))[0]
BENEFIT_OF_DOUBT = 0.3  # labels that are clean with this probability are treated as clean
ROWS_RESOLVED = 20_000  # more rows would make a likelihood narrower than a step


def binomial(wrong: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Shape (classes, rates): the likelihood of `wrong` labels among `n`, scaled to a peak of 1."""
    scale = ROWS_RESOLVED / np.maximum(n, ROWS_RESOLVED)
    logs = (wrong * scale)[:, None] * np.log(RATES.clip(1e-12))
    logs += ((n - wrong) * scale)[:, None] * np.log(1 - RATES)
    return np.exp(logs - logs.max(axis=1, keepdims=True))


def best_rates(likelihoods: np.ndarray, unknown: Unknown) -> np.ndarray:
    """Zeros if no noise is credible; else medians over one rate, like rates, and any rates."""
    if unknown.shared or unknown.only is not None:
        return _quantile(_restricted(likelihoods, unknown), 0.5)
    priors, weights = _hypotheses(len(likelihoods))
    likelihoods = likelihoods + 1e-100
    evidence = likelihoods @ priors.T
    logs = np.log(weights) + np.log(evidence).sum(axis=0)
    credence = _normalised(np.exp(logs - logs.max()))
    if credence[0] > BENEFIT_OF_DOUBT:
        return np.zeros(len(likelihoods))
    return _quantile(likelihoods * ((credence / evidence)[:, 1:] @ priors[1:]), 0.5)


def rate_intervals(likelihoods: np.ndarray, unknown: Unknown, counted: bool) -> np.ndarray:
    """95% intervals. Unless the rates are declared equal, no class borrows from another.

    Rates that were not `counted` on checked rows lean on a prior, and get a margin for it.
    """
    below, above = (0.025, 0.975) if counted else (0.005, 0.985)
    posterior = _restricted(likelihoods, unknown)
    low = _quantile(posterior + 0.1 * CLEAN * posterior[:, :1] / STEPS[0], below)
    high = _quantile(posterior, above)
    # The truth lies between two rates of the grid, which matters once rows are many.
    margin = np.interp([low, high], RATES, STEPS) / 4
    intervals = np.c_[(low - margin[0]).clip(0), high + margin[1]]
    if unknown.only is not None:
        intervals[1 - unknown.only] = 0
    return intervals


def destinations(counts: np.ndarray) -> np.ndarray:
    """Where each class's wrong labels go, from `counts` of true class against given label.

    Rows are shrunk toward an even spread, by the Dirichlet prior that best explains them all.
    """
    others = 1 - np.eye(n_classes := len(counts))
    wrong = counts * others

    def evidence(alpha: float) -> float:
        return _rising(wrong, alpha) - _rising(wrong.sum(axis=1), alpha * (n_classes - 1))

    # An even spread starts two units of evidence ahead.
    alpha = max([*np.logspace(-3, 2, 11), 1e6], key=lambda a: evidence(a) + 2 * (a == 1e6))
    smoothed = wrong + alpha * others
    return smoothed / smoothed.sum(axis=1, keepdims=True)


def _rising(counts: np.ndarray, alpha: float) -> float:
    values, times = np.unique(counts[counts > 0], return_counts=True)
    return float(times @ [math.lgamma(value + alpha) - math.lgamma(alpha) for value in values])


def _restricted(likelihoods: np.ndarray, unknown: Unknown) -> np.ndarray:
    """Each class's posterior under a flat prior, obeying what `unknown` declares."""
    n_classes = len(likelihoods)
    if unknown.shared:
        logs = np.log(likelihoods + 1e-100).sum(axis=0)[1 - 1 / n_classes > RATES]
        joint = np.pad(np.exp(logs - logs.max()), (0, len(RATES) - len(logs)))
        return np.tile(joint * STEPS, (n_classes, 1))
    posterior = likelihoods * STEPS + 1e-100
    if unknown.only is not None:
        posterior[1 - unknown.only] = CLEAN
    return posterior


def _quantile(posterior: np.ndarray, level: float) -> np.ndarray:
    totals = posterior.cumsum(axis=1)
    return RATES[(totals < level * totals[:, -1:]).sum(axis=1)]


@cache
def _hypotheses(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Priors (hypotheses, rates), from which the classes draw independently, and their weights."""
    room = (1 - RATES * n_classes / (n_classes - 1)).clip(0)
    common = _normalised(STEPS * room)
    shared = np.flatnonzero(common)
    centres = shared[::8]
    alike = _normalised(STEPS * np.exp(-0.5 * ((RATES - RATES[centres, None]) / 0.06) ** 2))
    free = 0.2 * CLEAN + 0.8 * _normalised(STEPS * (1 - RATES) ** 2)
    priors = np.vstack([CLEAN, np.eye(len(RATES))[shared], alike, free])
    weights = np.r_[0.35, 0.4 * common[shared], 0.05 * _normalised(common[centres]), 0.2]
    return priors, weights


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
