"""A halfspace on few of very many columns: the problem of Feldman (2014), in practice.

Forward selection on the likelihood of the given label, past the best size, and then backward,
which swaps out a column that only stood in for others.
"""

import math

import numpy as np

from statquery.expressions import Encoding, Linear
from statquery.learners.fitted import Fitted
from statquery.learners.practical.readable.pruning import NEAR_ENOUGH
from statquery.learners.practical.readable.screening import Screen
from statquery.learners.practical.readable.stepwise import Stepwise, Visit
from statquery.learners.practical.scoring import Scored
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.progress import advance
from statquery.queries.likelihood import Folds

MOST_FOUND = 200
PRICES = 2.0 ** np.arange(-2, 8, 0.25)  # in log-likelihood, of one column
RIDGE_RATIO = 4.0
DIGITS = 4


def learn(oracle: Oracle, folds: Folds, *, k: int | None = None) -> Fitted:
    """Use `k` columns, or as many as held-out rows support. A category's test counts as one."""
    check_option("k", k, 1, 1000)
    screen = Screen(oracle, Folds((*folds.held_out, 0)))  # the last model sees every row
    models = Stepwise(screen)
    visits = _explore(models, k)
    *by_fold, final = _tuned(models, _picks(screen, visits, k))
    return Scored(final, by_fold).fitted(folds)


def _explore(models: Stepwise, k: int | None) -> list[Visit]:
    screen, visits = models.screen, [models.visit()]
    most = min(MOST_FOUND if k is None else 2 * k + 4, int(screen.varies.sum()))

    def wanted() -> list[int]:
        return [k] if k else [visit.size for visit in _picks(screen, visits, k)]

    while (size := visits[-1].size) < min(most, 1.3 * max(wanted()) + 4):
        advance("Choosing columns")
        stop = k if k and size < k < most else most
        visits.append(models.grow(min(max(3, size // 3), stop - size)))
    # Under too strong a ridge, a redundant column would pay by taking on part of the weight.
    visits.append(models.retune(visits[-1], 1 / RIDGE_RATIO))
    while (size := visits[-1].size) > (k or max(1, 0.9 * min(wanted()) - 1)):
        advance("Dropping columns")
        visits.append(models.shrink(min(max(1, size // 12), size - (k or 0))))
    return visits


def _picks(screen: Screen, visits: list[Visit], k: int | None) -> list[Visit]:
    """Each fold's most profitable visit, at the price per column that suits held-out rows.

    Among prices that do about equally well, the one that the luckiest useless column would miss.
    """
    sizes, training = np.array([v.size for v in visits]), np.array([v.training for v in visits])
    if k:
        training[sizes != min(k, sizes.max())] = -np.inf
        return [visits[i] for i in training.argmax(axis=0)]
    picks = (training - PRICES[:, None, None] * sizes[:, None]).argmax(axis=1)
    fit = np.take_along_axis(np.array([v.held_out for v in visits]), picks, axis=0).sum(axis=1)
    luck = math.log(len(screen.candidates) + 1) + visits[0].weights.shape[1] + 2
    distance = np.where(fit >= fit.max() - NEAR_ENOUGH, np.abs(np.log(PRICES / luck)), np.inf)
    return [visits[i] for i in picks[distance.argmin()]]


def _tuned(models: Stepwise, picks: list[Visit]) -> list[Linear]:
    """Refit each fold's pick, under the ridge that suits held-out rows."""
    sizes = [visit.size for visit in picks]
    chosen = np.full((len(picks), max(sizes)), -1)
    weights = np.zeros((*picks[0].weights.shape[:2], max(sizes) + 1))
    for f, visit in enumerate(picks):
        chosen[f, : visit.size] = visit.chosen[f]
        weights[f, :, np.r_[: visit.size, -1]] = visit.weights[f].T
    models.move_to(chosen, weights)
    first = models.refit()
    if (best := models.retune(first, 1 / RIDGE_RATIO)) is first:
        best = models.retune(first, RIDGE_RATIO)
    return [
        _scorecard(models.screen, best.chosen[f, :size], best.weights[f][:, np.r_[:size, -1]].T)
        for f, size in enumerate(sizes)
    ]


def _scorecard(screen: Screen, chosen: np.ndarray, weights: np.ndarray) -> Linear:
    """The model in the columns' own units, in numbers short enough to print exactly."""
    order = np.argsort(chosen)
    own = screen.encoding(chosen[order])
    d, scale = len(own.names), np.append(own.scale, np.ones(len(own.extras)))
    points = weights[order] * scale[:, None]
    points = np.reshape([float(f"{x:.{DIGITS}g}") for x in points.flat], points.shape)
    typical = screen.means(chosen[order][:d])
    centre = np.array(
        [
            round(c, math.ceil(math.log10(s) + 0.5))
            for c, s in zip(typical.tolist(), own.scale, strict=True)
        ]
    )
    base = (weights[-1] - own.centre @ points[:d]).round(DIGITS - 1)
    features = Encoding.plain(own.names, own.extras).replace(centre=centre)
    return Linear(features, points, base + centre @ points[:d])
