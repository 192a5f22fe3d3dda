import math

import numpy as np
import pytest

import statquery as sq
from statquery.noise.forms import interpret
from tests.tables import case_b


@pytest.mark.parametrize(
    "noise, matrix",
    [
        (0, np.eye(3)),
        (0.3, [[0.7, 0.15, 0.15], [0.15, 0.7, 0.15], [0.15, 0.15, 0.7]]),
        ({"b": 0.2}, [[1, 0, 0], [0.1, 0.8, 0.1], [0, 0, 1]]),
        (sq.RandomizedResponse(math.log(3)), np.eye(3) * 0.4 + 0.2),
        (sq.RandomizedResponse(math.inf), np.eye(3)),
        (sq.PositiveUnlabeled("a", 0.7), [[0.3, 0.7], [0, 1]]),
        ([[0.667, 0.334], [0, 1]], [[667 / 1001, 334 / 1001], [0, 1]]),
    ],
)
def test_each_form_gives_its_matrix(noise, matrix):
    np.testing.assert_allclose(interpret(noise, tuple("abc")[: len(matrix)]), matrix, atol=1e-12)


@pytest.mark.parametrize(
    "noise, says",
    [
        (-0.1, "at least 0"),
        (0.7, r"below 0\.5"),
        (0.49999, "cannot be inverted"),
        (math.nan, "at least 0"),
        (True, "must be"),
        (None, "must be"),
        ("Auto", "'auto', 'uniform'"),
        ([0.1, 0.2], "class: rate"),
        ([[1, 0], [0]], "must be"),
        (np.eye(3), "2 x 2"),
        ([[0.6, 0.4], [0.6, 0.4]], "cannot be inverted"),
        ([[1.2, -0.2], [0, 1]], r"not 1\.2"),
        ([[math.nan, 1], [0, 1]], "not nan"),
        ([[0.9, 0.3], [0, 1]], "sum to 1"),
        ({0: 0.6, 1: 0.4}, "less than 1"),
        ({2: 0.1}, "no class 2"),
        ({1: "high"}, "not 'high'"),
        (sq.RandomizedResponse(0), "epsilon > 0"),
        (sq.RandomizedResponse(1e-9), "cannot be inverted"),
        (sq.PositiveUnlabeled(1, 1.0), "below 1"),
        (sq.PositiveUnlabeled("yes"), "no class 'yes'"),
    ],
)
def test_a_bad_form_is_refused_in_one_line(noise, says):
    with pytest.raises(sq.StatqueryError, match=says) as caught:
        sq.fit(case_b(100)[0], "y", noise=noise)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "real, rate, n", [(0.6, None, 4000), (0.6, 0.6, 4000), (0.96, None, 12000)]
)
def test_positive_unlabeled_treats_blanks_as_data(real, rate, n):
    data, truth = case_b(n)
    labelled = truth & (np.random.default_rng(1).random(len(data)) > real)
    data["y"] = np.where(labelled, "yes", None)
    model = sq.fit(data, "y", noise=sq.PositiveUnlabeled("yes", rate))
    assert model.n_rows == len(data) and model.positive == "yes"
    assert model.noise.matrix[0].tolist() == [1, 0] and not model.noise.intervals[0].any()
    assert model.noise.rates[1] == pytest.approx(real, abs=0.15 * (1 - real))
    assert np.mean((model.predict(data) == "yes") == truth) > 0.97


def test_an_earlier_estimate_is_a_form_too():
    data, truth = case_b()
    noise = sq.fit(data, "y", model="tree").noise
    carried = sq.evaluate(data, "y", data["x1"] > 0.4, noise=noise)["accuracy"]
    exact = sq.evaluate(data, "y", data["x1"] > 0.4, noise=noise.matrix)["accuracy"]
    assert carried.value == exact.value == pytest.approx(0.8, abs=0.04)
    assert carried.low < exact.low and exact.high < carried.high
    with pytest.raises(sq.StatqueryError, match="about the classes"):
        sq.fit(data.assign(y=np.where(truth, "a", "b")), "y", noise=noise)
