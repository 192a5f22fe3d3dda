"""The local search that fits a rule list of many classes into its room."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

import statquery as sq
from statquery.expressions import Col
from statquery.learners.readable.cuts import best_side
from statquery.learners.readable.queries import Outcomes, Rule, Stakes
from statquery.learners.readable.search import CutSearch
from statquery.learners.readable.shortening import NEVER, shorten
from statquery.oracles import Oracle, Sample
from statquery.queries import ALL_PARTS
from statquery.queries.kinds import ALWAYS
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from tests.readable.test_rules_and_tree import by_hand

A, B, C = map(Col, "abc")


def searching(X, y, weight=None):
    source = MemorySource(X, Roles(y, weight=weight))
    return source, CutSearch(Oracle(Sample(source)), range(X.shape[1]), 8)


@pytest.mark.parametrize("seed", range(3))
def test_stakes_are_what_each_row_gains_if_a_condition_holds(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, 5, (300, 3)), columns=list("abc"), dtype=float)
    X[rng.random(X.shape) < 0.1] = np.nan
    y, worth = rng.integers(0, 3, len(X)), rng.normal(size=(3, 3))
    source, search = searching(X, y, rng.random(len(X)))
    rules = [Rule((A < 2, B >= 1), 0), Rule((NEVER,), 2), Rule((C < 3, ALWAYS), 1)]
    rules += [Rule((~(A < 4),), 0), Rule((ALWAYS,), 2)]
    parts = 0b111111111111
    weight = source.whole.weights(parts)

    def deciding(rules):
        holds = [np.all([c.holds(source.frame) for c in own], axis=0) for own, _ in rules]
        return np.argmax(holds, axis=0)

    def value(place, i, test):
        tests, label = rules[place]
        other = [*rules[:place], Rule((*tests[:i], test, *tests[i + 1 :]), label)]
        other += rules[place + 1 :]
        return weight * worth[np.array([k for _, k in other])[deciding(other)], y]

    counts = np.zeros((len(rules), 3))
    np.add.at(counts, (deciding(rules), y), weight)
    assert search.oracle.measure(Outcomes(search.bins, rules, parts=parts)) == pytest.approx(counts)
    found = search.oracle.measure(Stakes(search.bins, rules, worth, parts=parts))
    bins = search.grid.codes(source.frame) + search.grid.offsets[:-1, None]
    slots = [(place, i) for place, (tests, _) in enumerate(rules[:-1]) for i in range(len(tests))]
    for own, slot in zip(found, slots, strict=False):
        stakes = np.tile(value(*slot, ALWAYS) - value(*slot, NEVER), 3)
        for side, amounts in zip(own.T, (stakes.clip(0), (-stakes).clip(0)), strict=True):
            assert side == pytest.approx(np.bincount(bins.ravel(), amounts, len(side)))


@pytest.mark.parametrize("seed", range(20))
def test_the_best_side_of_numbers_is_that_of_brute_force(seed):
    stakes, offsets = np.random.default_rng(seed).random((15, 2)), np.array([0, 4, 10, 15])
    nets = np.split(stakes @ (1, -1), offsets[1:-1])
    gain, j, wanted = best_side(stakes, offsets, np.zeros(3, bool), np.array([0, 2]))
    every = [
        missing * net[0] + side.sum()
        for net, missing in product(nets[::2], (0, 1))
        for cut in range(1, len(net))
        for side in (net[1:cut], net[cut:])
    ]
    assert j in (0, 2) and gain == pytest.approx(max(every)) == pytest.approx(nets[j] @ wanted)


def test_a_wasteful_list_is_cut_down_to_the_planted_one():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (3000, 3)), columns=list("abc"))
    y = np.select([X.a < 3, (X.b >= 6) & (X.c < 5)], [0, 1], 2)
    wasteful = [(A < 3) & (B < 5), (A < 3) & (B >= 5), (A >= 3) & (B >= 7) & (C < 5), C >= 9]
    found = shorten(searching(X, y)[1], wasteful, np.arange(3), ALL_PARTS, room=3)
    assert list(map(str, found)) == ["a < 3", "b >= 6 and c < 5"]


def test_rules_for_ten_classes_beat_covering_alone_and_cart_of_the_same_size(monkeypatch):
    X, y = load_digits(return_X_y=True, as_frame=True)
    test = np.random.default_rng(0).random(len(y)) < 0.3
    model = sq.fit(X[~test], y[~test], model="rules", noise=0)
    assert model.size <= 32 and (by_hand(model, X) == model.predict(X)).all()
    monkeypatch.setattr("statquery.learners.readable.rules.OVERGROWTH", 1)
    covering = sq.fit(X[~test], y[~test], model="rules", noise=0)
    cart = DecisionTreeClassifier(max_leaf_nodes=33, random_state=0).fit(X[~test], y[~test])
    ours, *others = ((own.predict(X[test]) == y[test]).mean() for own in (model, covering, cart))
    assert ours > max(others)


@pytest.mark.parametrize("room", [1, 2, 5, 9])
def test_any_room_is_kept_to_with_categories_and_missing_values(room):
    rng = np.random.default_rng(room)
    X = pd.DataFrame({"a": rng.normal(size=2000), "b": rng.choice(list("pqrstu"), 2000)})
    y = (X.b.map(ord) + 2 * (X.a > 0.3)) % 5
    X.loc[rng.random(len(X)) < 0.1, "a"] = np.nan
    model = sq.fit(X, y, model="rules", noise=0, max_conditions=room)
    assert 0 < model.size <= room and (by_hand(model, X) == model.predict(X)).all()
    assert (model.predict(X) == y).mean() > y.value_counts(normalize=True).max() + 0.05


def test_the_search_counts_right_answers_by_the_true_labels():
    """Most of class 0 is labelled 1, so by the given labels it would earn no rule."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 10, (20_000, 3)), columns=list("abc"))
    truth = np.select([X.a < 3, (X.a >= 7) & (X.c < 5)], [0, 2], 1)
    y = np.where((truth == 0) & (rng.random(len(X)) < 0.6), 1, truth)
    oracle = Oracle(Sample(MemorySource(X, Roles(y))))
    noise = np.array([[0.4, 0.6, 0], [0, 1, 0], [0, 0, 1]])

    def shortened(oracle):
        wasteful = [(A < 3) & (B < 5), (A < 3) & (B >= 5), (A >= 7) & (C < 5)]
        found = shorten(CutSearch(oracle, range(3), 8), wasteful, np.arange(3), ALL_PARTS, room=3)
        return list(map(str, found))

    assert sorted(shortened(oracle.assuming(noise))) == ["a < 3", "a >= 7 and c < 5"]
    assert shortened(oracle) == ["a >= 7 and c < 5"]
