"""Which parts the default blends, on planted concepts."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

import statquery as sq
from statquery.expressions import Forest, RadialBasis
from statquery.learners import auto
from statquery.learners.linear import kernel
from statquery.learners.linear.encoding import encode
from statquery.learners.stacking import likelihoods
from statquery.noise.estimation import estimator
from statquery.noise.forms import Unknown
from statquery.noise.tails import Tails
from statquery.oracles import Oracle, Sample
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles


def oracle_of(X, y):
    return Oracle(Sample(MemorySource(X, Roles(y))))


def hidden_parity(n, n_useless=90):
    """The sign of a product of three causes, which the first nine columns measure."""
    rng = np.random.default_rng(0)
    causes = rng.choice([-1, 1], (n, 3)) + 0.5 * rng.normal(size=(n, 3))
    X = np.c_[causes @ rng.normal(size=(3, 9)), rng.normal(size=(n, n_useless))]
    truth = causes.prod(axis=1) > 0
    return pd.DataFrame(X).add_prefix("x"), truth, truth ^ (rng.random(n) < 0.2)


def test_related_features_are_those_with_a_common_cause():
    def related(X):
        oracle = oracle_of(X, y)
        found = kernel.related_features(oracle, encode(oracle, compress=True))
        return found and found.names

    X, _, y = hidden_parity(1000)
    assert related(X) == tuple(X.columns[:9])
    assert related(X.iloc[:, 9:]) is None  # there are none
    assert related(X.iloc[:, :20]) is None  # a kernel on all columns sees them


def test_a_kernel_on_related_columns_finds_what_noise_columns_hide(monkeypatch, tmp_path):
    X, truth, y = hidden_parity(3000)
    model = sq.fit(X[:1000], y[:1000], noise=0.2)
    monkeypatch.setattr(kernel, "related_features", lambda *_: None)
    without = sq.fit(X[:1000], y[:1000], noise=0.2)
    error, plain = (np.mean(own.predict(X[1000:]) != truth[1000:]) for own in (model, without))
    assert error < 0.12 and error < plain - 0.03
    model.save(tmp_path / "model.sq")
    rows, p = X[:50], sq.load(tmp_path / "model.sq").predict_proba(X[:50])[:, 1]
    by_sql = duckdb.sql(f"SELECT {model.to_sql('duckdb', proba=True)} FROM rows").fetchall()
    assert np.ravel(by_sql) == pytest.approx(p, abs=1e-9)
    odds = model.explain(rows).sum(axis=1) * (1 if model.positive else -1)
    assert 1 / (1 + np.exp(-odds.to_numpy())) == pytest.approx(p, abs=1e-6)


def test_a_kernel_is_sharper_where_the_rows_lie_in_few_dimensions():
    rng = np.random.default_rng(0)
    full, flat = rng.normal(size=(2000, 20)), rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 20))
    models = (sq.fit(X, X[:, 0] > 0, model="kernel", noise=0) for X in (full, flat))
    broad, sharp = (next(model.hypothesis.find(RadialBasis)).gamma for model in models)
    assert sharp > 3 * broad


@pytest.mark.parametrize(("curved", "effort"), [(0, "normal"), (1, "normal"), (0, "thorough")])
def test_a_kernel_gets_all_its_centres_only_where_they_may_pay(curved, effort, monkeypatch):
    X, asked, fit = np.random.default_rng(0).normal(size=(6000, 4)), [], kernel.fit_kernel
    monkeypatch.setattr(kernel, "fit_kernel", lambda *given: asked.append(given[-1]) or fit(*given))
    y = (X**2).sum(axis=1) > 3.4 if curved else X.sum(axis=1) > 0
    sq.fit(X, y ^ (np.random.default_rng(1).random(len(X)) < 0.1), noise=0.1, effort=effort)
    assert (max(asked) > auto.FEW_CENTRES) == (curved or effort == "thorough")


def test_likelihoods_are_those_of_the_held_out_predictions():
    X, _, y = hidden_parity(900, 2)
    source = MemorySource(X, Roles(y))
    oracle = Oracle(Sample(source))
    parts = [learn(oracle, oracle.folds()) for learn in (kernel.learn, auto.pilot)]
    chances = [np.bincount(y)[y * 1] / len(y)]
    for part in parts:
        chances.append(part.out_of_fold.predict(source.frame, source.part)[0][range(900), y * 1])
    assert likelihoods(oracle, parts) == pytest.approx(np.log(chances).sum(axis=1), rel=1e-3)


def test_a_thorough_fit_adds_shallow_trees_which_suit_a_sum_of_steps():
    rng = np.random.default_rng(0)
    X = rng.random((12_000, 12))
    chance = 1 / (1 + np.exp(-np.sign(np.sin(9 * X)).sum(axis=1) * 0.7))
    y = rng.random(len(X)) < chance
    fits = [sq.fit(X[:2000], y[:2000], noise=0, effort=own) for own in ("normal", "thorough")]
    normal, thorough = (abs(own.predict_proba(X)[:, 1] - chance)[2000:].mean() for own in fits)
    assert thorough < 0.9 * normal
    assert min(own.trees.counts.max() for own in fits[1].hypothesis.find(Forest)) <= 4


def test_the_full_model_counts_for_more_than_the_pilot():
    oracle = oracle_of(*hidden_parity(1000)[::2])
    looks = [
        Tails.of(oracle, own(oracle, oracle.folds()).out_of_fold)
        for own in (auto.pilot, auto.learn)
    ]
    empty = estimator(oracle, Unknown(), None)
    rightly, reversed_ = (replace(empty, tails=own).bayes_factor for own in (looks, looks[::-1]))
    assert rightly > reversed_
