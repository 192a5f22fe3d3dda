"""Long tables, wide ones and many classes, where a fit spends its time otherwise."""

from functools import partial

import numpy as np
import pytest

import statquery as sq
from statquery.expressions import Forest
from statquery.learners.boosted import settings
from statquery.learners.boosted.boosting import Run
from statquery.oracles import oracle as oracles
from statquery.sklearn import BoostedClassifier, NoisyClassifier
from statquery.sources import sampling
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from statquery.training import spreading
from tests.review.ruled import reviewed, ruled


def waves(n, seed):
    X = np.random.default_rng(seed).standard_normal((n, 4), np.float32)
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] > 0


@pytest.fixture
def tolerances(monkeypatch):
    """Those that rounds of boosting ask for. They start with a sixth of the usual rows."""
    seen, add_round = set(), Run.add_round
    monkeypatch.setattr(settings, "ROUND_ROWS", 10_000)
    monkeypatch.setattr(Run, "add_round", lambda run: seen.add(run.tolerance) or add_round(run))
    return seen


def test_more_effort_reads_more_rows_a_round_and_errs_less(tolerances):
    (X, y), (fresh, truth) = waves(200_000, 0), waves(50_000, 1)
    quick = sq.fit(X, y, model="boosted", noise=0, effort="quick")
    assert len(tolerances) == 1
    normal = sq.fit(X, y, model="boosted", noise=0)
    assert len(tolerances) == 3
    assert np.mean(normal.predict(fresh) != truth) < 0.9 * np.mean(quick.predict(fresh) != truth)


def test_a_tightened_fit_is_the_same_on_any_number_of_threads(monkeypatch, tolerances):
    monkeypatch.setattr(settings, "FAST", 0.3)
    X, y = waves(150_000, 0)
    one, three = (sq.fit(X, y, model="boosted", noise=0, max_trees=32, threads=t) for t in (1, 3))
    assert len(tolerances) > 1
    assert np.array_equal(one.predict_proba(X[:1000]), three.predict_proba(X[:1000]))


def test_splits_are_the_same_however_the_trees_are_shared_out(monkeypatch):
    X, _ = waves(1000, 0)
    fit = partial(sq.fit, X, X.argmax(axis=1), model="boosted", noise=0, max_trees=8, threads=3)
    whole = fit().predict_proba(X)
    monkeypatch.setattr("statquery.learners.boosted.queries.THREAD_BINS", 1000)
    assert np.array_equal(fit().predict_proba(X), whole)


def test_more_rows_are_tried_once_where_they_do_not_help(tolerances):
    X, _ = waves(200_000, 0)
    y = (X[:, 0] > 0) ^ (np.random.default_rng(1).random(len(X)) < 0.2)
    sq.fit(X, y, model="boosted", noise=0)
    assert len(tolerances) == 2


def test_effort_reaches_the_learner_from_every_estimator(monkeypatch):
    monkeypatch.setitem(settings.EFFORTS, "thorough", settings.Effort(0, max_trees=4))
    X, y = waves(600, 0)
    plain, thorough = (sq.fit(X, y, model="boosted", effort=e) for e in ("normal", "thorough"))
    assert thorough.size < plain.size
    for estimator in BoostedClassifier(), NoisyClassifier("boosted"):
        assert estimator.set_params(effort="thorough").fit(X, y).model_.size == thorough.size


@pytest.mark.parametrize("model", ["auto", "rules", "conjunction"])
def test_an_unknown_effort_is_refused(model):
    with pytest.raises(sq.StatqueryError, match=r"no effort 'thorogh'\. Did you mean 'thorough'"):
        sq.fit(*waves(100, 0), model=model, effort="thorogh")


def test_a_thorough_fit_samples_twice_the_rows_of_a_file(monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 100_000)
    monkeypatch.setattr("statquery.sources.streams.MEMORY_BYTES", 0)
    ruled(20_000)[0].to_parquet(path := tmp_path / "t.parquet")
    fits = (sq.fit(path, "y", model="tree", noise=0, effort=e) for e in ("normal", "thorough"))
    normal, thorough = (model.metrics.n_rows for model in fits)
    assert thorough == pytest.approx(2 * normal, rel=0.15)


def embedded(n, seed):
    hidden = np.random.default_rng(seed).standard_normal((n, 8))
    X = hidden @ np.random.default_rng(0).standard_normal((8, 200))
    return X + np.random.default_rng(seed + 1).standard_normal(X.shape), hidden[:, 0]


@pytest.mark.parametrize("wave", [0, 1])
def test_wide_dense_tables_get_trees_only_where_those_help(wave):
    X, score = embedded(15_000, 5)
    X[:, 7] = np.random.default_rng(9).standard_normal(len(X))
    truth = score + wave * np.sign(np.abs(X[:, 7]) - 0.7) > 0
    y = truth ^ (np.random.default_rng(2).random(len(X)) < 0.1)
    model = sq.fit(X[:10_000], y[:10_000])
    assert any(model.hypothesis.find(Forest)) == bool(wave)
    assert np.mean(model.predict(X[10_000:]) != truth[10_000:]) < 0.07
    assert model.noise.rates == pytest.approx([0.1, 0.1], abs=0.03)


def test_sixty_four_classes_are_learned_through_flips():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 4))
    truth = (8 * X[:, 0]).astype(int) * 8 + (8 * X[:, 1]).astype(int)
    y = np.where(rng.random(8000) < 0.2, rng.integers(64, size=8000), truth)
    model = sq.fit(X[:4000], y[:4000])
    assert np.mean(model.predict(X[4000:]) != truth[4000:]) < 0.12
    assert model.noise.rates.mean() == pytest.approx(0.2, abs=0.05)


def test_a_thinned_source_keeps_rare_labels_and_stands_for_all_rows():
    X, _ = waves(50_000, 0)
    y = np.searchsorted([0, 3], X[:, 0])
    whole = MemorySource(X, Roles(y)).thinned(5000).whole
    assert len(whole) < 5500 and (whole.y == 2).sum() == (y == 2).sum()
    assert np.bincount(whole.y, whole.multiplicity) == pytest.approx(np.bincount(y), rel=0.05)
    assert np.array_equal(np.searchsorted([0, 3], whole.frame.column(0)), whole.y)


def test_checks_are_spread_over_a_thinned_table(monkeypatch):
    for name, rows in ("ROWS_PER_CHECK", 10), ("BELIEVED_ROWS", 3000), ("JUDGED_ROWS", 1500):
        monkeypatch.setattr(spreading, name, rows)
    (data, truth), (fresh, answers) = ruled(12_000), ruled(5000, seed=1)
    model = reviewed(data, truth).fit()
    accuracy = np.mean(model.predict(fresh) == answers)
    assert accuracy > 0.95 and spreading.NOTE in model.notes
    assert model.metrics["accuracy"].low < accuracy < model.metrics["accuracy"].high + 0.02


@pytest.mark.parametrize("label", ["y", sq.Votes(["y", "other"])], ids=["labels", "votes"])
def test_a_table_large_enough_for_one_hold_out_is_reviewed(monkeypatch, label):
    monkeypatch.setattr(oracles, "LARGE_TABLE", 1000)
    monkeypatch.setattr(oracles, "LARGE_IF_BALANCED", 100)
    monkeypatch.setattr(spreading, "JUDGED_ROWS", 1500)
    (data, truth), (fresh, answers) = ruled(3000), ruled(3000, seed=1)
    data = data if label == "y" else data.assign(other=data.y.where(data.index % 3 == 0))
    review = reviewed(data, truth, label=label)
    assert np.mean(review.fit().predict(fresh) == answers) > 0.93
    assert len(sq.suspects(data, label)) == len(data)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_row_of_an_array_is_read_like_any_other(dtype):
    X, y = waves(500, 0)
    X = np.c_[np.ones(500), X].astype(dtype)  # the model skips the first column
    model = sq.fit(X, y, noise=0)
    by_row = np.vstack([model.predict_proba(X[i : i + 1]) for i in range(20)])
    assert by_row == pytest.approx(model.predict_proba(X[:20].tolist()), abs=1e-5)
    with pytest.raises(sq.StatqueryError, match="has 4 columns, but 5 were used"):
        model.predict(X[:1, 1:])
    with pytest.warns(sq.StatqueryWarning, match="Every value is missing in 'x2'"):
        model.predict(np.where(np.arange(5) == 2, np.nan, X[:1]))
