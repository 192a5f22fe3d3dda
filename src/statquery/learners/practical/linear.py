"""A regularised halfspace, on the likelihood of the given label."""

from functools import partial

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from statquery.expressions import Features, Linear
from statquery.learners.fitted import Fitted
from statquery.learners.practical.descent import Map, Surface
from statquery.learners.practical.encoding import encode, second_moments
from statquery.learners.practical.scoring import (
    Scored,
    class_shares,
    information,
    prior_scores,
    rows_read,
    tolerance_for,
)
from statquery.oracles import Oracle
from statquery.progress import advance
from statquery.queries.likelihood import Folds
from statquery.queries.linear import Slopes

PATH_RATIO = 4.0
PATH_LENGTH = 9
STEPS = 12


def learn(oracle: Oracle, folds: Folds) -> Fitted:
    """The penalty on the squared weights is chosen on held-out rows."""
    return fit_linear(oracle, folds, encode(oracle), rows=100_000).fitted(folds)


def fit_linear(
    oracle: Oracle, folds: Folds, features: Features, rows: int, metric: np.ndarray | None = None
) -> Scored:
    """Weaken the penalty `w' metric w` step by step, until the held-out rows stop gaining."""
    tolerance = tolerance_for(oracle, rows, per_class=rows / 50)
    curvature = rows_read(oracle, tolerance) * information(oracle) / 2
    moments, start = second_moments(oracle, features), no_weights(oracle, folds, features)
    surface = Surface(oracle, Slopes(folds, start, features), tolerance)
    best = point = surface.at(start)
    enough = len(folds) * (0.05 + 1e-3 * curvature * start.shape[1])
    # Begin where the penalty is about as stiff as the data is along a typical feature.
    penalty = curvature / (100 if metric is not None or getattr(features, "sparse", False) else 4)
    for step in range(PATH_LENGTH):
        advance("Fitting weights", step / PATH_LENGTH)
        pull, previous = partial(_pull, penalty, metric), point
        precondition = _preconditioner(curvature * moments, penalty, metric)
        point = surface.climb(point, pull, precondition, STEPS, enough)
        best = max(best, point, key=lambda point: point.held_out)
        if point.held_out < previous.held_out + (enough if step > 1 else -enough):
            break
        penalty /= PATH_RATIO

    def linear(weights: np.ndarray) -> Linear:
        return Linear(features, weights[:, :-1].T.copy(), weights[:, -1].copy())

    return Scored(linear(best.weights.mean(axis=0)), [linear(own) for own in best.weights])


def no_weights(oracle: Oracle, folds: Folds, features: Features) -> np.ndarray:
    """The weights of `Slopes` for a model that knows only the classes' shares."""
    prior = prior_scores(class_shares(oracle))
    weights = np.zeros((len(folds), len(prior), len(features) + 1))
    weights[:, :, -1] = prior
    return weights


def _pull(penalty: float, metric: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    force, own = np.zeros_like(weights), weights[..., :-1]
    force[..., :-1] = penalty * (own if metric is None else np.tensordot(own, metric, 1))
    return force


def _preconditioner(guess: np.ndarray, penalty: float, metric: np.ndarray | None) -> Map:
    """The inverse of the penalty plus `guess`, a label-free stand-in for the Hessian."""
    if guess.ndim == 1:
        return partial(np.multiply, 1 / (guess + penalty))
    d, hessian = len(guess) - 1, guess.copy()
    hessian[:d, :d] += penalty * (np.eye(d) if metric is None else metric)
    factor = cholesky(hessian, lower=True, check_finite=False)
    root = dtrtri(factor, lower=True)[0]
    return lambda slope: (slope.reshape(-1, d + 1) @ root.T @ root).reshape(slope.shape)
