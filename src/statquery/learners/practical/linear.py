"""A regularised halfspace, on the likelihood of the given label."""

from functools import partial

import numpy as np

from statquery.expressions import Features, Linear
from statquery.learners.fitted import Fitted
from statquery.learners.practical.descent import Map, Surface
from statquery.learners.practical.encoding import encode
from statquery.learners.practical.scoring import (
    Scored,
    class_shares,
    prior_scores,
    signal,
    tolerance_for,
)
from statquery.oracles import Oracle
from statquery.progress import advance
from statquery.queries.likelihood import Folds
from statquery.queries.linear import Slopes

GRAM_FEATURES = 600
GRAM_ROWS = 3000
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
    shares, tolerance = class_shares(oracle), tolerance_for(oracle, rows, per_class=1000)
    prior = prior_scores(shares)
    n = min(oracle.given_counts().sum(), oracle.rows_for(tolerance) or np.inf)
    information = 0.5 * n * signal(oracle) * (shares * (1 - shares)).mean()
    geometry = _Geometry(oracle, features, metric, information)
    start = np.zeros((len(folds), len(prior), len(features) + 1))
    start[:, :, -1] = prior
    surface = Surface(oracle, Slopes(folds, start, features), tolerance)
    best = point = surface.at(start)
    enough = len(folds) * (0.05 + 1e-4 * n * signal(oracle))
    for step in range(PATH_LENGTH):
        advance("Fitting weights", step / PATH_LENGTH)
        penalty = geometry.first_penalty / PATH_RATIO**step
        pull, previous = partial(geometry.pull, penalty), point
        point = surface.climb(point, pull, geometry.preconditioner(penalty), STEPS, enough)
        best = max(best, point, key=lambda point: point.held_out)
        if point.held_out < previous.held_out + (enough if step > 1 else -enough):
            break

    def linear(weights: np.ndarray) -> Linear:
        return Linear(features, weights[:, :-1].T.copy(), weights[:, -1].copy())

    return Scored(linear(best.weights.mean(axis=0)), [linear(own) for own in best.weights])


class _Geometry:
    """The penalty, and a label-free guess at the Hessian: the features' second moments."""

    def __init__(
        self, oracle: Oracle, features: Features, metric: np.ndarray | None, information: float
    ) -> None:
        d, self.information, self.metric = len(features), information, metric
        sample = features.matrix(oracle.draw(min(GRAM_ROWS, max(200, 3_000_000 // (d + 1)))))
        if d > GRAM_FEATURES and metric is None:
            self.moments = np.append((sample * sample).sum(axis=0) / sample.shape[0], 1)
        else:
            sample = np.c_[
                sample.toarray() if hasattr(sample, "nnz") else sample, np.ones(sample.shape[0])
            ]
            self.moments = sample.T @ sample / len(sample)
        self.first_penalty = (
            information / (4 if metric is None else 100) / (1 + 30 * (self.moments.ndim == 1))
        )

    def pull(self, penalty: float, weights: np.ndarray) -> np.ndarray:
        force = np.zeros_like(weights)
        own = weights[..., :-1]
        force[..., :-1] = penalty * (own if self.metric is None else own @ self.metric)
        return force

    def preconditioner(self, penalty: float) -> Map:
        d = len(self.moments) - 1
        if self.moments.ndim == 1:
            diagonal = 1 / (self.information * self.moments + penalty)
            return lambda slope: slope * diagonal
        hessian = self.information * (self.moments + 1e-9 * np.eye(d + 1))
        hessian[:d, :d] += penalty * (np.eye(d) if self.metric is None else self.metric)
        inverse = np.linalg.inv(hessian)
        return lambda slope: (slope.reshape(-1, d + 1) @ inverse).reshape(slope.shape)
