"""Sparse halfspaces, on planted concepts."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import statquery as sq
from tests.tables import case_b

RELEVANT = [5, 40, 41, 170, 299]
NAMES = [f"x{j}" for j in RELEVANT]
WEIGHTS = np.array([1.0, -1.2, 0.8, 1.0, -0.7])


def planted(n, seed, correlation=0.0, flip=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 300))
    for j in range(1, 300):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    truth = X[:, RELEVANT] @ WEIGHTS > 0.3
    return X, truth ^ (rng.random(n) < flip), truth


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_it_finds_the_columns_and_their_number(correlation):
    (X, given, _), (fresh, _, truth) = planted(3000, 0, correlation), planted(3000, 1, correlation)
    model = sq.fit(X, given, model="sparse", noise=0.2)
    assert model.features == NAMES
    assert (model.predict(fresh) == truth).mean() > 0.98


def test_a_column_that_only_stands_in_for_others_is_dropped():
    X, given, _ = planted(3000, 0)
    X[:, 0] = X[:, RELEVANT] @ WEIGHTS + np.random.default_rng(5).normal(size=len(X))
    assert sq.fit(X, given, model="sparse", noise=0.2, k=1).features == ["x0"]
    assert sq.fit(X, given, model="sparse", noise=0.2).features == NAMES
    assert sq.fit(X, given, model="sparse", noise=0.2, k=5).features == NAMES


def test_a_class_that_is_mostly_mislabelled_needs_the_correction():
    X, _, truth = planted(3000, 0)
    given = truth & (np.random.default_rng(1).random(len(X)) > 0.6)
    corrected = sq.fit(X, given, model="sparse", noise=[[1, 0], [0.6, 0.4]])
    assert (corrected.predict(X) == truth).mean() > 0.97
    assert (sq.fit(X, given, model="sparse", noise=0).predict(X) == truth).mean() < 0.85


def test_k_is_obeyed_and_checked():
    X, given, _ = planted(1000, 0)
    assert sq.fit(X, given, model="sparse", noise=0.2, k=9).size == 9
    assert sq.fit(X[:, :3], given, model="sparse", noise=0.2, k=9).size == 3
    with pytest.raises(sq.StatqueryError, match="k=0"):
        sq.fit(X, given, model="sparse", k=0)


def test_labels_that_are_pure_chance_get_no_columns_and_no_credit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 3000)), rng.random(1000) < 0.5
    assert sq.fit(X, y, model="sparse", noise=0).features == []
    assert sq.fit(X, y, model="sparse", noise=0, k=20).metrics["accuracy"].value < 0.55


@pytest.mark.parametrize("change", [lambda x: x * 1e-9, lambda x: x + 1.7e9, lambda x: x * 1e12])
@pytest.mark.parametrize("columns", [slice(None), RELEVANT])
def test_the_units_of_a_column_do_not_matter(change, columns):
    X, given, truth = planted(2000, 0, flip=0.1)
    X[:, 40] = change(X[:, 40])
    model = sq.fit(X[:, columns], given, model="sparse", noise=0.1)
    assert model.size == 5
    assert (model.predict(X[:, columns]) == truth).mean() > 0.98


def test_the_scorecard_by_hand_reproduces_predict():
    frame, _ = case_b()
    frame["y"] = frame.x1 + 0.5 * (frame.region == "east") - frame.x2 > 0.2
    frame["x1"] = (1000 * frame.x1).mask(frame.index < 200)
    model = sq.fit(frame, "y", model="sparse", noise=0)
    _, base, *lines = model.rules().splitlines()
    total = float(base)
    for line in lines:
        points, word, what, blank = re.fullmatch(
            r" +(\S+) (x|if) (.+?)(?:  \(if missing: (\S+)\))?", line
        ).groups()
        if what.endswith(" is missing"):
            total += float(points) * frame[what.split()[0]].isna()
        else:
            total += float(points) * (
                frame.eval(what) if word == "if" else frame[what].fillna(float(blank or 0))
            )
    assert "region == 'east'" in model.rules()
    assert ((total > 0) == model.predict(frame)).all()
    assert (model.predict(frame) == frame.y)[200:].mean() > 0.97


def test_many_classes_share_their_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 150))).add_prefix("c")
    truth = X[["c7", "c70", "c140"]].to_numpy().argmax(axis=1)
    given = (truth + (rng.random(3000) < 0.3) * rng.integers(1, 3, 3000)) % 3
    model = sq.fit(X, given, model="sparse", noise=0.3)
    assert model.features == ["c7", "c70", "c140"]
    assert (model.predict(X) == truth).mean() > 0.97


def peak_of_fit(X, given):
    sq.fit(X[:200, :500], given[:200], model="sparse", noise=0.1)  # compiles
    tracemalloc.start()
    model = sq.fit(X, given, model="sparse", noise=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return model, peak


def test_a_million_sparse_columns():
    rng, n, d = np.random.default_rng(0), 3000, 1_000_000
    words = rng.random((n, 5)) < 0.5
    X = sparse.hstack([sparse.random_array((n, d - 5), density=3e-5, rng=rng), words], "csr")
    truth = words.sum(axis=1) >= 3
    model = sq.fit(X, truth ^ (rng.random(n) < 0.1), model="sparse", noise=0.1)
    assert model.features == [f"x{j}" for j in range(d - 5, d)]
    assert (model.predict(X) == truth).all()


def test_a_boolean_array_is_not_copied():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 10_000), dtype=np.uint8).view(bool)
    model, peak = peak_of_fit(
        X, (X[:, [1, 5000, 9999]].sum(axis=1) >= 2) ^ (rng.random(3000) < 0.1)
    )
    assert model.features == ["x1", "x5000", "x9999"]
    assert peak < X.nbytes
