"""A weighted sum of several models' scores, with weights from held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from statquery.expressions import Blend
from statquery.learners.fitted import Fitted
from statquery.learners.information import (
    crowding,
    information,
    prior_scores,
    rows_read,
    tolerance_for,
)
from statquery.learners.linear.descent import Objective
from statquery.learners.linear.queries import HeldOutScores, Stacking
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds

RIDGE = 2.5  # on the distance from the expected weights
HELD_OUT_ROWS = 60_000  # more hardly move a few weights
LEAST_WEIGHT = 0.05  # a lighter part is not worth its time in prediction


def stack(
    oracle: Oracle, parts: Sequence[Fitted], expected: Sequence[float]
) -> tuple[Fitted, float]:
    """The weighted sum of the parts that best explains the held-out labels, without the parts
    that earn next to no weight, and its held-out log-likelihood. A fold's own sum is fitted on the
    other folds' rows."""
    # Each half of a single hold-out gives the other its weights. A part may be halved already.
    n_folds = max(2, *(len(part.folds) for part in parts))
    parts = [part if len(part.folds) == n_folds else _halved(part) for part in parts]
    folds, n = parts[0].folds, len(parts)
    prior, (held_out, tolerance) = prior_scores(oracle), _held_out(oracle, parts)
    centre = np.tile(np.r_[expected, (1 - sum(expected)) * prior], (len(folds) + 1, 1))
    query = Stacking(folds.with_final(), centre, held_out, parts=folds.parts)
    objective = Objective(oracle, query, tolerance)
    # A part's weight moves the scores of all classes, and a bias those of one.
    reach = np.r_[np.full(n, len(prior) if crowding(oracle) > 1 else 1), np.ones(len(prior))]
    step = 1 / (RIDGE + reach * rows_read(oracle, tolerance) * information(oracle))
    weights, free = centre, np.ones(centre.shape, bool)
    kept = free[:, :n]
    while True:
        best = objective.maximise(
            objective.at(weights * free),
            lambda offset: RIDGE * offset,
            lambda slope: step * free * slope,
            steps=20,
            enough=0.02 * len(centre) * crowding(oracle) ** 2,
            centre=centre,
        )
        weights = best.weights
        shares = np.where(kept, weights[:, :n], np.inf)
        weak = (shares.min(axis=1) < LEAST_WEIGHT) & (kept.sum(axis=1) > 1)
        if not weak.any():
            break
        kept[weak, shares.argmin(axis=1)[weak]] = False
    by_model = zip(zip(*(part.scores for part in parts), strict=True), kept, weights, strict=True)
    sums = [Blend((*compress(own, used),), w[:n][used].clip(0), w[n:]) for own, used, w in by_model]
    return Fitted.of_scores(folds, sums), best.held_out


def likelihoods(oracle: Oracle, parts: Sequence[Fitted]) -> np.ndarray:
    """The held-out log-likelihood of no model, and then of each of `parts`."""
    n, (held_out, tolerance) = len(parts), _held_out(oracle, parts)
    weights = np.c_[np.eye(n + 1, n, -1), np.outer(np.arange(n + 1) == 0, prior_scores(oracle))]
    judges = Folds((parts[0].folds.parts,) * (n + 1))
    return oracle.measure(Stacking(judges, weights, held_out), tolerance)[:, 1]


def _held_out(oracle: Oracle, parts: Sequence[Fitted]) -> tuple[HeldOutScores, float]:
    """The parts' scores, and the tolerance to judge them at."""
    folds, members = parts[0].folds, tuple(tuple(part.scores[:-1]) for part in parts)
    rows = HELD_OUT_ROWS * (1 if folds.parts == oracle.parts else 5)  # or a fifth is held out
    scores = HeldOutScores(folds, members, len(prior_scores(oracle)))
    return scores, tolerance_for(oracle, rows, rows / 60)


def _halved(part: Fitted) -> Fitted:
    twice = tuple(model for model in part.fold_models for _ in range(2))
    return replace(part, folds=part.folds.halved(), fold_models=twice)
