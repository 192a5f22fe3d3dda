"""A blend of boosted, linear and kernel scores, weighted on held-out rows."""

import numpy as np

from statquery.expressions import Blend
from statquery.learners.fitted import Fitted
from statquery.learners.practical.boosted import boost, default_shape
from statquery.learners.practical.descent import Surface
from statquery.learners.practical.encoding import encode
from statquery.learners.practical.kernel import fit_kernel
from statquery.learners.practical.linear import fit_linear
from statquery.learners.practical.scoring import (
    Scored,
    class_shares,
    information,
    prior_scores,
    rows_read,
    tolerance_for,
)
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds
from statquery.queries.linear import Mixture, Panel

KERNEL_FEATURES = 1000  # beyond this, distances say little
STIFFNESS = 2.5  # of the pull towards the expected weights, which small tables lean on
LEAST_WEIGHT = 0.05


def learn(oracle: Oracle, folds: Folds) -> Fitted:
    encoding = encode(oracle, tame=True)
    parts = [boost(oracle, folds, default_shape(oracle))]
    parts += [fit_linear(oracle, folds, encoding, rows=50_000)]
    if encoding.sparse or len(encoding) > KERNEL_FEATURES:
        return blend(oracle, folds, parts, np.array([0.5, 0.7])).fitted(folds)
    parts += [fit_kernel(oracle, folds)]
    return blend(oracle, folds, parts, np.array([0.75, 0.2, 0.25])).fitted(folds)


def blend(oracle: Oracle, folds: Folds, parts: list[Scored], expected: np.ndarray) -> Scored:
    """The weighted sum of the parts that best explains the held-out labels, without the parts
    that earn next to no weight."""
    prior, tolerance = prior_scores(class_shares(oracle)), tolerance_for(oracle, 300_000, 5000)
    panel = Panel(folds, tuple(tuple(part.by_fold) for part in parts), len(prior))
    centre = np.r_[expected, (1 - expected.sum()) * prior][None]
    surface = Surface(
        oracle, Mixture(Folds((0,)), centre, panel, parts=sum(folds.held_out)), tolerance
    )
    step = 1 / (STIFFNESS + rows_read(oracle, tolerance) * information(oracle))
    weights, free = centre, np.ones(centre.shape, bool)
    kept = free[0, : len(parts)]
    while True:
        start = surface.at(weights * free)
        weights = surface.climb(
            start,
            lambda offset: STIFFNESS * offset,
            lambda slope: step * free * slope,
            20,
            0.02,
            centre,
        ).weights
        weakest = np.where(kept, weights[0, : len(parts)], np.inf).argmin()
        if weights[0, weakest] >= LEAST_WEIGHT or kept.sum() == 1:
            break
        kept[weakest] = False
    chosen, (shares, bias) = np.flatnonzero(kept), np.split(weights[0], [len(parts)])
    scores = zip(*([parts[i].score, *parts[i].by_fold] for i in chosen), strict=True)
    final, *by_fold = (Blend(own, shares[chosen].clip(0), bias) for own in scores)
    return Scored(final, by_fold)
