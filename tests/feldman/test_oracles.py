"""Correlational queries, VSTAT and reweighted distributions, against direct sums."""

import numpy as np
import pytest

from statquery import SampleTooSmallError, StatqueryError, col, label, where
from statquery.expressions import Encoding, Literals
from statquery.oracles import Oracle, Sample
from statquery.oracles.adversarial import STRATEGIES, Adversary
from statquery.oracles.correlational import correlation, split, vstat
from statquery.oracles.examples import simulated
from statquery.oracles.reweighted import Reweighted
from statquery.queries import Events, Gram, Moments
from statquery.sources.exact import ExactSource

RNG = np.random.default_rng(0)
X, Y, MASS = RNG.random((40, 2)), RNG.integers(2, size=40), RNG.dirichlet(np.ones(40))
FLIPS = np.array([[0.9, 0.1], [0.35, 0.65]])


def noisy():
    return Oracle(Sample(ExactSource(X, Y, MASS, FLIPS)), FLIPS)


@pytest.mark.parametrize(
    "query",
    [where(label == 1, col(0), -col(1)), lambda X, y: np.where(y == 1, X[:, 0], -X[:, 1])],
)
def test_a_query_is_a_label_free_part_plus_a_correlation(query):
    free, g = split(query, (0, 1))
    assert noisy().stat(free).observed == pytest.approx(MASS @ (X[:, 0] - X[:, 1]) / 2)
    total = noisy().stat(free).value + correlation(noisy(), g).value
    assert total == pytest.approx(MASS @ np.where(Y, X[:, 0], -X[:, 1]))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("p", [0, 1e-4, 0.003, 0.1, 0.5, 0.99, 1])
def test_vstat_is_as_accurate_as_t_clean_rows(strategy, p):
    oracle, allowed = (
        Adversary([[0], [1]], [0, 1], [1 - p, p], strategy),
        (p * (1 - p) / 1000) ** 0.5,
    )
    assert abs(vstat(oracle, label == 1, 1000).value - p) <= max(allowed, 1 / 1000)
    assert oracle.ledger.tolerance > max(allowed, 1 / 1000) / 3


def test_noise_takes_away_vstat_s_accuracy_on_rare_events():
    rng = np.random.default_rng(0)
    x = rng.random((20_000, 1))
    rare = x[:, 0] < 0.001
    assert vstat(simulated(x, rare * 1, 0), label == 1, 1000).value == pytest.approx(1e-3, abs=1e-3)
    with pytest.raises(SampleTooSmallError):
        vstat(simulated(x, (rare ^ (rng.random(len(x)) < 0.2)) * 1, 0.2), label == 1, 1000)


@pytest.mark.parametrize("strategy", [None, *STRATEGIES])
def test_every_kind_of_query_can_be_reweighted(strategy):
    original = noisy() if strategy is None else Adversary(X, Y, MASS, strategy)
    mass = MASS * np.where(Y, X[:, 0], 0.2)
    oracle = Reweighted(original, where(label == 1, col(0), 0.2), least_mass=0.9 * mass.sum())
    mass /= mass.sum()
    by_label, features = mass[:, None] * np.eye(2)[Y], Encoding.plain(("x0", "x1"))
    ones, tolerance = np.c_[X, np.ones(40)], 1e-6 if strategy is None else 0.01
    expected = {
        Moments(features, 2 * label - 1): ones.T @ (by_label * [-1, 1]),
        Gram(features): ones.T @ (ones * mass[:, None]),
        Events(Literals(("x1",), np.array([0.5])), np.array([[0]])): [(X[:, 1] >= 0.5) @ by_label],
    }
    for query, truth in expected.items():
        assert np.abs(oracle.measure(query, tolerance) - truth).max() <= tolerance
    assert abs(oracle.stat(col(1) * label, tolerance).value - mass @ (X[:, 1] * Y)) <= tolerance


def test_refusals():
    with pytest.raises(StatqueryError, match="no unlabeled draws"):
        Reweighted(noisy(), label == 1, 0.1).unlabeled(5)
    with pytest.raises(StatqueryError, match="two classes"):
        split(label == 1, (0, 1, 2))
    with pytest.raises(StatqueryError, match=r"values in \[0, 1\]"):
        vstat(noisy(), -col(0), 1000)
