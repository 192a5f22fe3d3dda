"""Gradient-boosted trees on the likelihood of what was observed, by Fisher scoring."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from statquery.expressions import Forest, Score, Trees
from statquery.features.grid import Grid
from statquery.learners.boosted import settings
from statquery.learners.boosted.growing import ColumnSampler, grow
from statquery.learners.boosted.queries import (
    Booster,
    HeldOutLikelihood,
    History,
    Round,
    fixed_point_unit,
)
from statquery.learners.fitted import Fitted
from statquery.learners.information import prior_scores
from statquery.learners.linear.screening import best_columns
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.oracles.binning import sharp_grid
from statquery.progress import advance
from statquery.queries.likelihood import Folds


def learn(
    oracle: Oracle,
    folds: Folds,
    *,
    max_trees: int | None = None,
    max_leaves: int | None = None,
    learning_rate: float | None = None,
    effort: str = "normal",
) -> Fitted:
    """Boost until the held-out likelihood stops rising, and average the folds.

    `max_trees` counts rounds: each adds a tree to every fold and, of many classes, every class.
    """
    check_option("max_trees", max_trees, 1, 100_000)
    check_option("max_leaves", max_leaves, 2, 255)
    check_option("learning_rate", learning_rate, 1e-4, 1, whole=False)
    shape = settings.default_shape(oracle, own := settings.EFFORTS[effort])
    if max_leaves is not None:
        depth = max(shape.depth, max_leaves.bit_length() + 2)
        shape = replace(shape, max_leaves=max_leaves, depth=depth)
    shape = replace(shape, learning_rate=learning_rate or shape.learning_rate)
    return boost(oracle, folds, shape, max_trees or own.max_trees, own.halvings)


def rough(oracle: Oracle, folds: Folds) -> Fitted:
    return boost(oracle, folds, settings.pilot_shape(oracle), settings.PILOT_TREES)


def shallow(oracle: Oracle, folds: Folds) -> Fitted:
    return boost(oracle, folds, settings.shallow_shape(oracle), settings.EFFORTS["quick"].max_trees)


def on_top_of(oracle: Oracle, fitted: Fitted) -> tuple[float, float, float]:
    """The held-out log-likelihood of no model, of `fitted`, and of that with a few small trees."""
    shape = settings.probe_shape(oracle)
    plain = Run(oracle, fitted.folds, shape).held_out()
    run = Run(oracle, fitted.folds, shape, fitted.scores[:-1])
    before = run.held_out()
    for _ in range(settings.CHECK_EVERY):
        run.add_round()
    return plain, before, run.held_out()


def boost(
    oracle: Oracle, folds: Folds, shape: settings.Shape, max_trees: int, halvings: int = 0
) -> Fitted:
    """When the gain slows, the tolerance is halved: up to `halvings` times, while that helps."""
    run = Run(oracle, folds, shape)
    patience = max(settings.PATIENCE / shape.learning_rate, settings.CHECK_EVERY)
    first, best, kept, was_fast = run.held_out(), -math.inf, 0, False
    while len(run.history) < min(max_trees, kept + patience):
        advance("Boosting", len(run.history) / max_trees)
        run.add_round()
        if (n := len(run.history)) % settings.CHECK_EVERY and n < max_trees:
            continue
        fit = run.held_out()
        gain, stake = fit - best, min(fit - first, -fit)
        if gain > max(0.1, settings.ENOUGH * stake):
            best, kept = fit, n
        if gain > max(0.1, settings.FAST * stake):
            was_fast = True
        elif was_fast and halvings and oracle.rows_for(run.tolerance) is not None:
            run.tolerance, halvings, was_fast = run.tolerance / 2, halvings - 1, False
            best, kept = run.held_out(), n
            first *= best / fit if fit else 1  # these are sums, and now over more rows
    return _forests(run.booster, Trees.join(run.history.rounds[:kept]))


class Run:
    """Rounds of boosting, from the class shares or from each fold's score in `start`."""

    def __init__(
        self, oracle: Oracle, folds: Folds, shape: settings.Shape, start: Sequence[Score] = ()
    ) -> None:
        self._oracle, self._shape, self._rng = oracle, shape, np.random.default_rng(oracle.seed)
        grid, allowed = _columns(oracle, folds)
        self.booster = Booster(grid, folds, prior_scores(oracle), tuple(start))
        self.history, self.tolerance = History(), settings.round_tolerance(oracle)
        self._sampler = ColumnSampler(allowed, len(grid.names), len(self.booster.bias), shape.size)

    def add_round(self) -> None:
        unit, seed = fixed_point_unit(self._oracle, self.tolerance), int(self._rng.integers(2**32))
        this = Round(
            self.booster, self.history, self._shape.floor, unit, seed, self._oracle.threads
        )
        ask = partial(self._oracle.measure, tolerance=self.tolerance, turn=len(self.history))
        trees = grow(ask, this, self._shape, self._sampler, self._rng)
        self._sampler.credit(trees)
        self.history = History((*self.history.rounds, trees))

    def held_out(self) -> float:
        query = HeldOutLikelihood(self.booster, self.history)
        return self._oracle.measure(query, self.tolerance / 2).sum()


def _columns(oracle: Oracle, folds: Folds) -> tuple[Grid, np.ndarray]:
    """The bins, and the columns of them that each fold may use."""
    bins = settings.n_bins(oracle)
    if len(oracle.schema) <= settings.WIDE:
        return sharp_grid(oracle, bins), np.tile(np.arange(len(oracle.schema)), (len(folds), 1))
    chosen = best_columns(oracle, folds, settings.SCREENED)
    columns, places = np.unique(chosen, return_inverse=True)
    return sharp_grid(oracle, bins, columns.tolist()), places.reshape(chosen.shape)


def _forests(booster: Booster, trees: Trees) -> Fitted:
    fold, outputs = np.divmod(trees.outputs, len(booster.bias))
    trees, n_folds = trees.replace(outputs=outputs), len(booster.folds)
    by_fold = [Forest(booster.grid, trees.select(fold == f), booster.bias) for f in range(n_folds)]
    mean = trees.replace(values=trees.values / n_folds).select(slice(None))
    return Fitted.of_scores(
        booster.folds, [*by_fold, Forest(booster.grid, mean, booster.bias).trimmed()]
    )
