"""Theorem 2 both ways, and the places where the paper's text does not hold."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statquery import StatqueryError, col, label
from statquery.expressions.scored import Scored
from statquery.learners.textbook import uncorrelated
from statquery.learners.textbook.uncorrelated import maximal_set, weak_learn
from statquery.oracles.adversarial import STRATEGIES, Adversary, ClassAdversary
from statquery.theory import cube, halfspaces, integer_weights, majorities, margin, parities, sq_dim
from statquery.theory.lab import run
from statquery.theory.query_bound import queries_needed, silent_adversary


def as_columns(table):
    """A table whose column i is concept i, and those concepts."""
    return table.T > 0, [col(i) for i in range(len(table))]


@pytest.mark.parametrize(
    ("concepts", "gamma", "tolerance"), [(parities(7), 0, 0.25), (halfspaces(5, 3), 0.25, 0.6)]
)
def test_a_greedy_learner_cannot_beat_the_lower_bound(concepts, gamma, tolerance):
    """It asks about the majority of a few remaining targets, whichever few rule out the most."""
    family, rng = concepts.table[sq_dim(concepts, gamma).witness], np.random.default_rng(0)
    oracle = silent_adversary(cube(concepts.n), family, tolerance=tolerance)

    def best_guess():
        left = family[oracle.alive[: len(family)]]
        guesses = [np.sign(rng.permutation(left)[:k].sum(0) + 0.5) for k in [1, 3, 5, 7, 9] * 10]
        return max(guesses, key=lambda g: (np.abs((left * g).mean(1)) > tolerance).sum())

    while (family[oracle.alive[: len(family)]] * (g := best_guess())).mean(1).min() < tolerance:
        oracle.stat(lambda X, y, g=g: (2 * y - 1) * g, tolerance)
    assert oracle.ledger.queries >= queries_needed(len(family), gamma, tolerance) > 1


def test_the_adversary_answers_with_the_label_free_part():
    oracle = silent_adversary(cube(4), parities(4), tolerance=0.2)
    answer = oracle.stat(col(0) / 2 + (2 * label - 1) * (2 * col(1) - 1) / 2, 0.2)
    assert answer.value == pytest.approx(0.25)
    assert oracle.alive.sum() == 15


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([0.2, 0.4, 0.7]), st.sampled_from([*STRATEGIES]))
def test_the_weak_learner_asks_d_queries_and_keeps_its_edge(seed, gamma, strategy):
    rng = np.random.default_rng(seed)
    table, mass = rng.choice([-1, 1], (25, 12)), rng.dirichlet(np.ones(12))
    points, concepts = as_columns(table)
    oracle = Adversary(points, table[-1] > 0, mass, strategy)
    members = maximal_set(oracle, concepts, gamma)
    before = oracle.ledger.queries
    assert 1 - 2 * oracle.error(weak_learn(oracle, members, gamma)) >= 3 * gamma / 4
    assert oracle.ledger.queries - before == len(members) <= sq_dim(table, gamma, mass).lower


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_boosted_form_learns_a_concept_outside_its_first_set(strategy):
    table, rng = majorities(6, 3, signed=True).table, np.random.default_rng(1)
    points, concepts = as_columns(table)
    oracle = Adversary(points, table[-1] > 0, rng.dirichlet(np.ones(64)), strategy)
    assert oracle.error(weak_learn(oracle, maximal_set(oracle, concepts, 0.4), 0.4)) > 0.1
    assert oracle.error(Scored(uncorrelated.learn(oracle, concepts, 0.4, epsilon=0.1)) > 0) <= 0.1


def test_the_experiment_lies_between_the_bounds():
    for row in (result := run("query-bounds", n="3,5")).rows:
        assert queries_needed(row["d"], 0.125, 0.75) <= row["queries"] <= row["d"]
        assert row["least accuracy"] >= result.findings["accuracy promised"]


def test_erratum_the_printed_tolerance_makes_the_lower_bound_false():
    """d functions, each +1 three times in four independently; the constant needs no query."""
    bits = cube(d := 18).T
    weights = 3 ** bits.sum(axis=0)
    assert sq_dim(2 * bits - 1, 0.25, weights).lower == d
    tolerance = math.sqrt(0.25 / 2)
    assert d * tolerance**2 / 2 - 1 > 0.1  # so the paper demands a query
    assert (bits @ weights / weights.sum()).min() == 0.75 > 0.5 + tolerance / 2
    with pytest.raises(StatqueryError, match="gamma < tolerance"):
        queries_needed(d, 0.25, tolerance)


def test_erratum_the_largest_correlation_means_in_size():
    table = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [-1, -1, -1, -1]])
    points, concepts = as_columns(table)
    oracle = Adversary(points, table[2] > 0)
    members = maximal_set(oracle, concepts, 0.5)
    assert min(oracle.error(member) for member in members) == 0.5
    assert oracle.error(weak_learn(oracle, members, 0.5)) == 0


@pytest.mark.parametrize(("p", "d"), [(3, 12), (5, 30), (7, 7), (11, 1)])
def test_erratum_boosting_does_not_give_log_many_queries(p, d):
    """Lines over F_p. SQ-DIM(C, 1/2) is bounded, but a query at τ = c/(2p) rules out 16p/c²."""
    x, y = np.indices((p, p)).reshape(2, -1)
    lines = np.array([y == (a * x + b) % p for a, b in zip(x, y, strict=True)])
    lines = np.vstack([lines, x == np.arange(p)[:, None]])
    assert sq_dim(2 * lines - 1, 0.5).upper == d
    differ = (lines[:, None] != lines).mean(axis=2) + np.eye(len(lines))
    assert differ.min() > 1 / p  # so no hypothesis is within ε = 1/(2p) of two lines
    # Over all queries g in [-1, 1], the squared deviations from the mean answer add up to at most:
    deviations = 2 * (lines - lines.mean(axis=0)) / p**2
    assert np.linalg.norm(deviations, 2) ** 2 * p**2 == pytest.approx(4 / p)
    oracle, g = ClassAdversary(np.c_[x, y], lines), np.where(lines[:p].any(axis=0) ^ (x < 1), 1, -1)
    oracle.stat(lambda X, label: (2 * label - 1) * g, 1 / p)
    assert 0 < (~oracle.alive).sum() <= 4 * p


def test_erratum_the_margin_is_not_the_least_integer_weight():
    points, labels = [[-1, 1, -1, 1], [1, 1, 1, -1], [1, -1, 1, 1], [1, -1, -1, -1]], [1, 1, -1, 1]
    assert 1 / margin(points, labels) == pytest.approx(2)
    assert np.abs(integer_weights(points, labels)).sum() == 3


def test_margins_of_known_functions():
    points = 2 * cube(5) - 1
    assert margin(points, np.sign(points.sum(axis=1))) == pytest.approx(1 / 5)
    assert integer_weights(points, np.sign(points.sum(axis=1))).tolist() == [1, 1, 1, 1, 1, 0]
    assert margin(points, points.prod(axis=1)) == 0
    with pytest.raises(StatqueryError, match="No halfspace"):
        integer_weights(points, points.prod(axis=1))
