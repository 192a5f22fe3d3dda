"""Gradient-boosted trees on the likelihood of the given label."""

import math
from collections.abc import Iterator

import numpy as np

from statquery.expressions import Forest, Softmax, Trees
from statquery.kernels.splits import split_level
from statquery.learners.fitted import Fitted
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.progress import advance
from statquery.queries import Count
from statquery.queries.likelihood import Booster, Folds, Gradients, HeldOutLikelihood, Round

CHECK_EVERY = 4


def learn(
    oracle: Oracle,
    folds: Folds,
    *,
    max_trees: int = 400,
    max_leaves: int = 24,
    learning_rate: float = 0.15,
) -> Fitted:
    check_option("max_trees", max_trees, 1, 100_000)
    check_option("max_leaves", max_leaves, 2, 255)
    check_option("learning_rate", learning_rate, 1e-4, 1, whole=False)
    booster = Booster(oracle.grid(64), folds, prior_scores(oracle))
    history: tuple[Trees, ...] = ()
    best, best_rounds = -math.inf, 0
    for history in _boost(oracle, booster, max_leaves, learning_rate):
        advance("Boosting", len(history) / max_trees)
        if len(history) % CHECK_EVERY == 0 or len(history) == max_trees:
            fit = oracle.measure(HeldOutLikelihood(booster, history))[0]
            if fit > best + 0.1:
                best, best_rounds = fit, len(history)
            if len(history) >= min(max_trees, best_rounds + 12):
                break
    trees, n_outputs = Trees.join(history[:best_rounds]), len(booster.bias)
    fold, outputs = np.divmod(trees.outputs, n_outputs)
    trees = Trees(**trees.items() | {"outputs": outputs})
    stand_ins = [
        Forest(booster.grid, trees.select(fold == f), booster.bias) for f in range(len(folds))
    ]
    mean = Trees(**trees.items() | {"values": trees.values / len(folds)})
    final = Forest(booster.grid, mean, booster.bias).trimmed()
    return Fitted(Softmax(final), folds, tuple(map(Softmax, stand_ins)))


def pilot(oracle: Oracle, folds: Folds) -> Fitted:
    """A quick, rough fit, good enough to rank rows."""
    return learn(oracle, folds, max_trees=60, learning_rate=0.35)


def prior_scores(oracle: Oracle) -> np.ndarray:
    """The log-odds of the true classes."""
    shares = oracle.measure(Count())[0].clip(0) + oracle.inflation / max(oracle.n_rows, 1)
    scores = np.log(shares / shares.sum())
    return scores[1:] - scores[0] if len(scores) == 2 else scores


def _boost(oracle: Oracle, booster: Booster, most: int, rate: float) -> Iterator[tuple[Trees, ...]]:
    rng, grid = np.random.default_rng(oracle.seed), booster.grid
    n_trees, d = len(booster.folds) * len(booster.bias), len(grid.names)
    scale = min(2.0**16, 2.0**29 / oracle.given_counts().sum())
    rules = np.array([1.0 * scale, 0.1 * scale, 4, 1.0 * scale, 0.01, scale])
    history: tuple[Trees, ...] = ()
    while True:
        this = Round(booster, history, 0.05, scale, int(rng.integers(2**32)))
        splits, members = (
            np.zeros((n_trees * most, 4), np.int32),
            np.zeros((n_trees * most, 8), np.uint32),
        )
        sums, gains = np.zeros(n_trees * most, np.int64), np.zeros(n_trees * most)
        counts, nodes = np.ones(n_trees, np.int64), np.full((n_trees, most), -1, np.int32)
        nodes[:, 0], n_open = np.arange(n_trees), n_trees
        for _ in range(6):
            columns = rng.random((n_trees, d)).argsort(axis=1)[:, : (d + 1) // 2].copy()
            shape = n_open, int(grid.sizes[columns].sum(axis=1).max())
            histogram = oracle.measure(
                Gradients(this, splits, members, counts, nodes, columns, shape)
            )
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
        values = rate * ((sums >> 32) / ((sums & 0xFFFFFFFF) + rules[0])).clip(-4, 4)
        trees = Trees(
            np.arange(n_trees) * most, counts, np.arange(n_trees), splits, members, values, gains
        )
        history = (*history, trees.select(slice(None)))
        yield history
