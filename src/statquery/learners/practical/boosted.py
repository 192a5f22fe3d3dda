"""Gradient-boosted trees on the likelihood of the given label.

Each round grows one tree per fold and output, level by level, with the Fisher information as the
Hessian. A split's gain is then chi-squared when there is nothing to find, so one threshold on it
gives smaller trees as the noise rises.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from statquery.expressions import Forest, Trees
from statquery.kernels.splits import split_level
from statquery.learners.fitted import Fitted
from statquery.learners.practical.scoring import (
    Scored,
    class_shares,
    prior_scores,
    signal,
    tolerance_for,
)
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.progress import advance
from statquery.queries.likelihood import Booster, Folds, Gradients, HeldOutLikelihood, Round

CHECK_EVERY = 4


@dataclass(frozen=True)
class Settings:
    max_trees: int = 400  # per fold and output
    max_leaves: int = 24
    learning_rate: float = 0.15
    depth: int = 6
    bins: int = 64
    cuts: float = 4  # thresholds tried per column and leaf, from a random start
    column_share: float = 0.5  # per level
    ridge: float = 1.0
    least_information: float = 0.1
    least_gain: float = 1.0
    least_share: float = 0.01
    floor: float = 0.05
    rows: int = 50_000
    patience: int = 12


DEFAULT = Settings()


def learn(
    oracle: Oracle,
    folds: Folds,
    *,
    max_trees: int | None = None,
    max_leaves: int | None = None,
    learning_rate: float | None = None,
) -> Fitted:
    """Boost until the held-out likelihood stops rising, and average the folds."""
    check_option("max_trees", max_trees, 1, 100_000)
    check_option("max_leaves", max_leaves, 2, 255)
    check_option("learning_rate", learning_rate, 1e-4, 1, whole=False)
    given = {"max_trees": max_trees, "max_leaves": max_leaves, "learning_rate": learning_rate}
    settings = replace(DEFAULT, **{name: v for name, v in given.items() if v is not None})
    return boost(oracle, folds, settings).fitted(folds)


def pilot(oracle: Oracle, folds: Folds) -> Fitted:
    """A quick, rough fit, good enough to rank rows."""
    return learn(oracle, folds, max_trees=60, learning_rate=0.35)


def boost(oracle: Oracle, folds: Folds, settings: Settings | None = None) -> Scored:
    settings = settings or DEFAULT
    booster = Booster(oracle.grid(settings.bins), folds, prior_scores(class_shares(oracle)))
    tolerance = tolerance_for(oracle, settings.rows, per_class=2000)
    best, kept = -math.inf, 0
    for history in _rounds(oracle, booster, settings, tolerance):
        advance("Boosting", len(history) / settings.max_trees)
        if len(history) % CHECK_EVERY == 0 or len(history) == settings.max_trees:
            fit = oracle.measure(HeldOutLikelihood(booster, history), tolerance / 2)[0]
            if fit > best + 0.1:
                best, kept = fit, len(history)
            if len(history) >= min(settings.max_trees, kept + settings.patience):
                break
    return _forests(booster, Trees.join(history[:kept]))


def _rounds(
    oracle: Oracle, booster: Booster, settings: Settings, tolerance: float
) -> Iterator[tuple[Trees, ...]]:
    """Yield the rounds so far, after each one."""
    rng, grid, most = np.random.default_rng(oracle.seed), booster.grid, settings.max_leaves
    n_trees, d = len(booster.folds) * len(booster.bias), len(grid.names)
    n = oracle.given_counts().sum()
    rows = min(n, 2 * (oracle.rows_for(tolerance) or n) + 2**17)
    unit = min(2.0**16, 2.0**29 / (rows + 2 * oracle.max_weight))
    ridge, strength = settings.ridge * unit, math.sqrt(signal(oracle))
    rules = np.array(
        [
            ridge,
            settings.least_information * unit,
            settings.cuts,
            settings.least_gain * unit,
            settings.least_share,
            unit,
        ]
    )
    history: tuple[Trees, ...] = ()
    while True:
        this = Round(booster, history, settings.floor * strength, unit, int(rng.integers(2**32)))
        splits = np.zeros((n_trees * most, 4), np.int32)
        members = np.zeros((n_trees * most, 8), np.uint32)
        sums, gains = np.zeros(n_trees * most, np.int64), np.zeros(n_trees * most)
        counts, nodes = np.ones(n_trees, np.int64), np.full((n_trees, most), -1, np.int32)
        nodes[:, 0], n_open = np.arange(n_trees), n_trees
        for _ in range(settings.depth):
            columns = (
                rng.random((n_trees, d))
                .argsort(axis=1)[:, : math.ceil(d * settings.column_share)]
                .copy()
            )
            shape = n_open, int(grid.sizes[columns].sum(axis=1).max())
            query = Gradients(this, splits, members, counts, nodes, columns, shape)
            histogram = oracle.measure(query, tolerance, turn=len(history))
            n_open = split_level(
                histogram,
                columns,
                grid.sizes,
                grid.categorical,
                rng.random(251),
                rules,
                nodes,
                counts,
                splits,
                members,
                sums,
                gains,
            )
            if not n_open:
                break
        values = settings.learning_rate * ((sums >> 32) / ((sums & 0xFFFFFFFF) + ridge)).clip(-4, 4)
        trees = Trees(
            np.arange(n_trees) * most, counts, np.arange(n_trees), splits, members, values, gains
        )
        history = (*history, trees.select(slice(None)))
        yield history


def _forests(booster: Booster, trees: Trees) -> Scored:
    fold, outputs = np.divmod(trees.outputs, len(booster.bias))
    trees, n_folds = Trees(**trees.items() | {"outputs": outputs}), len(booster.folds)
    mean = Trees(**trees.items() | {"values": trees.values / n_folds})
    by_fold = [Forest(booster.grid, trees.select(fold == f), booster.bias) for f in range(n_folds)]
    return Scored(Forest(booster.grid, mean, booster.bias).trimmed(), by_fold)
