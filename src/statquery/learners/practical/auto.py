"""A blend of boosted, kernel and linear scores, weighted on held-out rows."""

import numpy as np

from statquery.expressions import Blend
from statquery.learners.fitted import Fitted
from statquery.learners.practical.boosted import boost, default_shape
from statquery.learners.practical.descent import Surface
from statquery.learners.practical.encoding import encode
from statquery.learners.practical.kernel import fit_kernel
from statquery.learners.practical.linear import fit_linear
from statquery.learners.practical.scoring import Scored, class_shares, prior_scores, tolerance_for
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds
from statquery.queries.linear import Mixture, Panel

SHRINK = 10.0


def learn(oracle: Oracle, folds: Folds) -> Fitted:
    encoding = encode(oracle, tame=True)
    parts = [
        boost(oracle, folds, default_shape(oracle)),
        fit_linear(oracle, folds, encoding, 50_000),
    ]
    if not encoding.sparse:
        parts.append(fit_kernel(oracle, folds))
    return blend(oracle, folds, parts).fitted(folds)


def blend(oracle: Oracle, folds: Folds, parts: list[Scored]) -> Scored:
    m, n_outputs = len(parts), len(prior_scores(class_shares(oracle)))
    panel = Panel(folds, tuple(tuple(part.by_fold) for part in parts), n_outputs)
    start = np.tile(np.r_[np.full(m, 1 / m), np.zeros(n_outputs)], (1, 1))
    query = Mixture(Folds((0,)), start, panel, parts=sum(folds.held_out))
    surface = Surface(oracle, query, tolerance_for(oracle, 200_000, 2000))
    point = surface.climb(
        surface.at(start), lambda w: SHRINK * w, lambda g: g / 100, 25, 0.01, start
    )
    weights, bias = point.weights[0, :m], point.weights[0, m:]
    by_fold = [Blend(tuple(p.by_fold[f] for p in parts), weights, bias) for f in range(len(folds))]
    return Scored(Blend(tuple(part.score for part in parts), weights, bias), by_fold)
