"""The correction against exact enumeration, and what a tolerance costs."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statquery as sq
from statquery.expressions import Encoding, Literals
from statquery.oracles import Oracle, Sample
from statquery.queries import Count, Events, Gram, Histogram, Moments, split_parts
from statquery.sources.exact import ExactSource
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from tests.tables import case_b

CUBE = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
NAMES = ("x0", "x1", "x2", "x3")
FLIPS = np.array([[0.8, 0.2], [0.2, 0.8]])


@st.composite
def worlds(draw):
    """An oracle on flipped labels, and the true Pr[point, label]."""
    rng, k = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(2, 4))
    y, mass = rng.integers(k, size=16), rng.dirichlet(np.ones(16))
    flips = 0.55 * np.eye(k) + 0.45 * rng.dirichlet(np.ones(k), k)
    return Oracle(Sample(ExactSource(CUBE, y, mass, flips)), flips), mass[:, None] * np.eye(k)[y]


@given(worlds())
def test_expectations(world):
    oracle, joint = world
    expression = ((sq.col(0) > 0) & (sq.label == 1)) - 0.5 * sq.col(2)
    found = oracle.ask([expression, lambda X, y: np.cos(X[:, 1] + y)])
    labels = np.arange(joint.shape[1])
    assert found[0].value == pytest.approx(
        CUBE[:, 0] @ joint[:, 1] - (CUBE[:, 2] @ joint).sum() / 2
    )
    assert found[1].value == pytest.approx((np.cos(CUBE[:, 1:2] + labels) * joint).sum())
    assert found[1].low == found[1].high


@given(worlds())
def test_histograms_events_and_moments(world):
    oracle, joint = world
    histogram = oracle.measure(Histogram(oracle.grid(), sq.col(3), 2))
    assert np.allclose(histogram[1, 2], (CUBE[:, 3] * CUBE[:, 0]) @ joint)
    events = oracle.measure(Events(Literals(NAMES, np.ones(4)), np.array([[0, 3]]), sq.col(2) > 0))
    assert np.allclose(events[0], (CUBE[:, 0] * (1 - CUBE[:, 1]) * CUBE[:, 2]) @ joint)
    moments = oracle.measure(Moments(Encoding.plain(NAMES), sq.label + sq.col(0)))
    values = np.arange(joint.shape[1]) + CUBE[:, :1]
    assert np.allclose(moments[:4], CUBE.T @ (values * joint), atol=1e-5)
    gram = oracle.measure(Gram(Encoding.plain(NAMES)))
    assert np.allclose(gram[:4, :4], CUBE.T * joint.sum(axis=1) @ CUBE, atol=1e-5)


@given(worlds())
def test_one_class_against_the_rest(world):
    oracle, joint = world
    found = oracle.versus_rest(0).stat((sq.col(1) > 0) & (sq.label == 0))
    assert found.value == pytest.approx(CUBE[:, 1] @ joint[:, 1:].sum(axis=1))


def test_the_matrix_has_the_true_class_in_rows():
    flips = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.3, 0, 0.7]])
    oracle = Oracle(Sample(ExactSource(CUBE[:3], [0, 1, 2], [0.44, 0.34, 0.22])), flips)
    assert np.allclose(oracle.measure(Count())[0], [0.5, 0.3, 0.2])
    assert oracle.inflation == pytest.approx(7 / 3)


def oracle_on(table, **roles):
    return Oracle(Sample(MemorySource(table, Roles("y", **roles))), FLIPS)


def test_intervals_cover_and_are_no_wider_than_needed():
    query, weights = (sq.col("x2") < 0.5) & (sq.label == 1), np.random.default_rng(0).random(500)
    found = [oracle_on(case_b(500, s)[0], weight=weights).stat(query) for s in range(200)]
    assert np.mean([e.low <= 0.2 <= e.high for e in found]) >= 0.92
    assert np.mean([e.high - e.value for e in found]) < 2.4 * np.std([e.value for e in found])


def test_tolerance_decides_how_many_rows_of_a_sorted_table_are_read():
    oracle = oracle_on(case_b(300_000)[0].sort_values(["y", "x1"]))
    before = oracle.ledger.rows_read
    assert oracle.stat(sq.label == 1, tolerance=0.03).value == pytest.approx(0.4, abs=0.03)
    assert oracle.ledger.rows_read - before < 100_000
    assert oracle.ledger.tolerance == 0.03
    with pytest.raises(sq.SampleTooSmallError, match="300,000"):
        oracle.stat(sq.label == 1, tolerance=0.0005)


def test_a_function_never_meets_a_real_label():
    seen = []
    oracle_on(case_b(100)[0]).stat(lambda X, y: seen.append(set(y)) or X["x1"])
    assert seen == [{0}, {1}]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (sq.col("x11") > 0, "Did you mean 'x1'"),
        (sq.label == "yes", "no class 'yes'"),
        (lambda X, y: 3 * y, r"\[-1, 1\]"),
        (lambda X, y: [1, 0], "one number per row"),
        (sq.col("region") + 1, "text"),
        ("x1 > 0", "expression"),
    ],
)
def test_bad_queries(query, words):
    with pytest.raises(sq.StatqueryError, match=words):
        oracle_on(case_b(100)[0]).stat(query)


def test_parts_split_the_rows():
    oracle = oracle_on(case_b()[0])
    sizes = [oracle.within(parts).n_rows for parts in split_parts(oracle.parts, 4)]
    assert sum(sizes) == 4000 and min(sizes) > 900
