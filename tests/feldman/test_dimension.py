"""SQ dimension against reference values, networkx and its own definition."""

from fractions import Fraction
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statquery.errors import StatqueryError
from statquery.theory import (
    cliques,
    conjunctions,
    cube,
    decision_lists,
    dimension,
    halfspaces,
    majorities,
    margin,
    parities,
    reed_solomon,
    sq_dim,
)

GAMMAS = (0, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4)


def signed(n, k):
    return majorities(n, k, signed=True)


# Size, the dimension at each of GAMMAS, and the largest d with d functions at correlation 1/d.
REFERENCE = [
    (parities, 3, 3, 8, [8] * 6, 8),
    (parities, 5, 5, 32, [32] * 6, 32),
    (parities, 6, 2, 22, [22] * 6, 22),
    (conjunctions, 3, 3, 8, [4, 4, 4, 4, 7, 8], 4),
    (conjunctions, 4, 4, 16, [5, 5, 5, 5, 11, 15], 5),
    (conjunctions, 6, 6, 64, [7, 7, 7, 7, 22, 42], 7),
    (majorities, 5, 3, 10, [1, 1, 2, 2, 10, 10], 2),
    (majorities, 6, 3, 20, [2, 2, 4, 4, 20, 20], 4),
    (majorities, 7, 3, 35, [2, 2, 7, 7, 35, 35], 4),
    (majorities, 9, 3, 84, [3, 3, 12, 12, 84, 84], 4),
    (majorities, 7, 5, 21, [1, 1, 1, 1, 3, 21], 2),
    (signed, 4, 3, 32, [4, 4, 4, 4, 16, 16], 4),
    (signed, 5, 3, 80, [4, 4, 8, 8, 40, 40], 4),
    (signed, 6, 3, 160, [8, 8, 16, 16, 80, 80], 8),
    (halfspaces, 4, 1, 10, [5] * 6, 5),
    (halfspaces, 2, 2, 14, [4, 4, 4, 4, 7, 7], 4),
    (halfspaces, 3, 2, 32, [5, 5, 5, 5, 16, 16], 5),
    (halfspaces, 4, 2, 58, [6, 6, 8, 8, 29, 29], 6),
    (halfspaces, 5, 2, 92, [7, 7, 9, 9, 46, 46], 7),
    (halfspaces, 3, 3, 104, [5, 5, 8, 8, 32, 52], 5),
    (halfspaces, 4, 3, 346, [6, 6, 10, 10, 57, 173], 6),
    (halfspaces, 5, 3, 812, [8, 8, 16, 17, None, 406], 8),
    (decision_lists, 3, 3, 96, [5, 5, 7, 7, 32, 48], 5),
    (decision_lists, 4, 3, 314, [6, 6, 9, 9, 45, 157], 6),
    (decision_lists, 4, 4, 1050, [6, 6, 14, 17, None, 368], 6),
]


def graph(table, gamma, weights):
    """The definition, in exact arithmetic."""
    gram = (table.astype(int) * weights) @ table.T
    found = nx.empty_graph(len(table))
    pairs = combinations(range(len(table)), 2)
    found.add_edges_from(p for p in pairs if abs(int(gram[p])) <= gamma * int(sum(weights)))
    return found


def assert_witness(table, found, gamma, weights=None):
    weights = np.ones(table.shape[1], int) if weights is None else weights
    edges = graph(table[found.witness], Fraction(gamma), weights).number_of_edges()
    assert len(found.witness) == found.lower
    assert edges == found.lower * (found.lower - 1) // 2


@pytest.mark.parametrize(("make", "n", "r", "size", "values", "diagonal"), REFERENCE)
def test_reference_values(make, n, r, size, values, diagonal):
    concepts = make(n, r)
    assert len(concepts) == size
    for gamma, value in zip(GAMMAS, values, strict=True):
        if value is not None:  # the two slow ones are solved by benchmarks/dimension.py
            found = sq_dim(concepts, gamma, time_limit=300)
            assert (found.lower, found.upper) == (value, value)
            assert_witness(concepts.table, found, gamma)
    assert sq_dim(concepts, 1 / diagonal).lower >= diagonal
    assert sq_dim(concepts, 1 / (diagonal + 1)).upper <= diagonal


@pytest.mark.parametrize(
    ("make", "n", "r", "value"), [(halfspaces, 5, 3, 98), (decision_lists, 4, 4, 45)]
)
def test_a_timeout_gives_an_interval_and_a_witness(make, n, r, value):
    found = sq_dim(make(n, r), 0.5, time_limit=0)
    assert 1 < found.lower <= value < found.upper < len(make(n, r)) / 4
    assert not found.exact
    assert_witness(make(n, r).table, found, 0.5)


@pytest.fixture
def proof_only(monkeypatch):
    """No tabu steps and one node a slice: the answer rests on branching, resuming and symmetry."""
    monkeypatch.setattr(cliques, "SLICE", 0)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(0, 10**6), st.integers(1, 70), st.integers(1, 20), st.integers(0, 6), st.booleans()
)
def test_agrees_with_networkx(seed, size, points, twelfths, tabu):
    rng = np.random.default_rng(seed)
    table, weights = rng.choice([-1, 1], (size, points)), rng.integers(0, 4, points)
    weights[0] += 1
    truth = nx.max_weight_clique(graph(table, Fraction(twelfths, 12), weights), None)[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cliques, "SLICE", cliques.SLICE * tabu)
        for scaled in (weights, weights / weights.sum()):
            found = sq_dim(table, twelfths / 12, scaled)
            assert (found.lower, found.upper) == (truth, truth)
            assert_witness(table, found, Fraction(twelfths, 12), weights)
        assert sq_dim(table, twelfths / 12, weights, time_limit=0).upper >= truth


@pytest.mark.parametrize("seed", range(12))
def test_partial_symmetry_is_used_soundly(proof_only, seed):
    rng = np.random.default_rng(seed)
    table, x = halfspaces(4, 3).table, cube(4)
    weights = rng.integers(seed % 2, 4, 5)[x[:, : 1 + seed % 4].sum(axis=1)] + x[:, 0] * (seed % 3)
    weights += not weights.any()
    table = table[table[:, 0] == 1]
    found = sq_dim(table, 0.2, weights)
    truth = nx.max_weight_clique(graph(table, Fraction(1, 5), weights), None)[1]
    assert (found.lower, found.upper) == (truth, truth)


@pytest.mark.parametrize(("cells", "order"), [(10**7, 384), (173 * 50, 24)])
def test_the_symmetries_are_a_group_that_keeps_correlations(monkeypatch, cells, order):
    monkeypatch.setattr(dimension, "MAX_GROUP_CELLS", cells)
    table = halfspaces(4, 3).table.astype(int)
    table = table[dimension.distinct(table)]
    group, gram = dimension._symmetries(table, np.ones(16)), np.abs(table @ table.T)
    assert len(group) == order
    assert all((gram[g][:, g] == gram).all() for g in group)
    assert {g[group[7]].tobytes() for g in group} == {g.tobytes() for g in group}


def test_ties_are_decided_exactly():
    pair = [[1, 1], [1, -1]]
    assert sq_dim(pair, 1 / 3, [2, 1]).lower == 2
    assert sq_dim(pair, 0, [10**15 + 1, 10**15]).upper == 1
    assert sq_dim(np.empty((0, 4)), 0).upper == 0


def test_classes_have_the_known_counts():
    assert [len(halfspaces(r, r)) for r in (1, 2, 3, 4)] == [4, 14, 104, 1882]
    every = 2 * cube(8) - 1
    separable = {tuple(f) for f in every if margin(2 * cube(3) - 1, f) > 0}
    assert separable == set(map(tuple, halfspaces(3, 3).table))


@pytest.mark.parametrize(("r", "q", "t"), [(3, 3, 1), (3, 5, 1), (3, 3, 2), (3, 3, 0)])
def test_reed_solomon_majorities_are_nearly_uncorrelated(r, q, t):
    sets = reed_solomon(r, q, t)
    table = np.sign((2 * cube(r * q) - 1)[:, sets].sum(axis=2)).T
    assert sq_dim(table, t / r).lower == q ** (t + 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sq_dim([[0, 1]], 0), "2 \\* x - 1"),
        (lambda: sq_dim([[np.nan, 1]], 0), "holds nan"),
        (lambda: sq_dim([1, -1], 0), "shape"),
        (lambda: sq_dim([[1], [1, 1]], 0), "rectangular"),
        (lambda: sq_dim([[1]], 1), "gamma=1"),
        (lambda: sq_dim([[1]], "0"), "gamma='0'"),
        (lambda: sq_dim([[1]], 0, [1, 1]), "one per point"),
        (lambda: sq_dim([[1, 1]], 0, [2, -1]), "not negative"),
        (lambda: sq_dim([[1]], 0, time_limit=-1), "time_limit"),
        (lambda: sq_dim(2 * cube(16) - 1, 0), "32,768 distinct"),
        (lambda: halfspaces(20, 4), "limit"),
        (lambda: halfspaces(3, 4), "Cannot list"),
        (lambda: parities(20), "limit"),
        (lambda: reed_solomon(3, 4, 1), "prime"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(StatqueryError, match=message):
        call()
