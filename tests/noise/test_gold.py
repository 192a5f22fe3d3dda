import numpy as np
import pytest
from scipy.stats import binomtest

import statquery as sq
from tests.noise.planted import blobs, only
from tests.tables import case_b


def systematic(n=4000, seed=0):
    """Half of the positives in the north and east are called negative; no other label is wrong."""
    data, truth = case_b(n, seed)
    data["y"] = (truth & ~((data["region"] != "south") & (data["x2"] > 0.5))) * 1
    return data, truth * 1


def test_checked_rows_settle_what_overlap_hides():
    X, labels, true = blobs([[0.9, 0.1], [0.3, 0.7]], apart=0.7)
    alone, checked = sq.fit(X, labels).noise, sq.fit(X, labels, gold=only(slice(800), true)).noise
    assert checked.source == "gold" and not checked.notes
    np.testing.assert_allclose(checked.rates, [0.1, 0.3], atol=0.05)
    assert np.ptp(checked.intervals, axis=1).max() < np.ptp(alone.intervals, axis=1).min() / 2


def test_errors_that_depend_on_the_features_are_noticed_and_measured():
    data, truth = systematic()
    blind, model = sq.fit(data, "y"), sq.fit(data, "y", gold=only(slice(400), truth))
    assert blind.metrics["accuracy"].low > np.mean(blind.predict(data) == truth)
    assert "depend on the features" in " ".join(str(model).split())
    assert model.noise.intervals[1, 0] < 1 / 3 < model.noise.intervals[1, 1]
    fresh, answers = systematic(20_000, seed=1)
    accuracy, real = model.metrics["accuracy"], np.mean(model.predict(fresh) == answers)
    assert accuracy.low <= real <= accuracy.high
    assert real > np.mean(blind.predict(fresh) == answers) + 0.05


def test_checked_suspects_set_no_rate_or_metric():
    data, truth = case_b()
    gold = only(sq.suspects(data, "y")["p_wrong"].nlargest(200).index, truth)
    model = sq.fit(data, "y", gold=gold)
    assert model.noise.source == "estimated" and "not a random sample" in model.noise.notes[0]
    np.testing.assert_allclose(model.noise.rates, 0.2, atol=0.03)
    assert "checked" not in model.metrics.assumption
    with pytest.raises(sq.StatqueryError, match="not a random sample"):
        sq.evaluate(data, "y", truth, gold=gold)


def test_rows_checked_by_label_are_no_random_sample():
    data, truth = case_b()
    gold = only(np.flatnonzero(data["y"])[:200], truth)
    assert sq.fit(data, "y", gold=gold, model="tree").noise.source == "estimated"


def test_given_rates_are_obeyed_beside_checked_rows():
    data, truth = case_b()
    model = sq.fit(data, "y", noise=0.1, gold=only(slice(300), truth), model="tree")
    assert model.noise.rates.tolist() == [0.1, 0.1] and model.metrics["accuracy"].value > 0.97


def test_intervals_cover_and_beat_the_checked_rows_alone():
    population, truth = systematic(100_000)
    predicted = (population["x1"] + population["x2"] / 3 > 0.7).to_numpy() * 1
    real, rng, covered, ratios = np.mean(predicted == truth), np.random.default_rng(0), [], []
    for _ in range(100):
        rows = rng.choice(len(truth), 2000)
        labels, gold = population["y"].to_numpy()[rows], only(slice(200), truth[rows])
        found = sq.evaluate(None, labels, predicted[rows], gold=gold)["accuracy"]
        alone = binomtest(int(np.sum(predicted[rows] == gold)), 200).proportion_ci(method="wilson")
        covered.append(found.low <= real <= found.high)
        ratios.append((found.high - found.low) / (alone.high - alone.low))
    assert np.mean(covered) >= 0.92 and np.mean(ratios) < 1
