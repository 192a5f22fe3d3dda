"""The boosted, linear, kernel and blended learners on planted concepts."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import statquery as sq
from benchmarks.common import flip
from benchmarks.generated import generate
from statquery.expressions import Encoding, Linear
from statquery.learners import auto
from statquery.learners.fitted import Fitted
from statquery.learners.stacking import stack
from statquery.oracles import Oracle, Sample
from statquery.queries import ALL_PARTS, split_parts
from statquery.queries.likelihood import Folds
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles

SCORES = ["boosted", "linear", "kernel", "auto"]
# Most rows of the last class carry another label, so a learner that ignores the noise loses it.
SWAMPING = {
    2: np.array([[0.95, 0.05], [0.6, 0.4]]),
    3: np.array([[0.9, 0.1, 0], [0.1, 0.9, 0], [0.6, 0, 0.4]]),
}


def wedges(n, k, seed):
    X = np.random.default_rng(seed).standard_normal((n, 4))
    angles = 2 * np.pi * np.arange(k) / k + 0.3
    return X, (X[:, :2] @ [np.cos(angles), np.sin(angles)]).argmax(axis=1)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", SCORES)
def test_the_correction_recovers_a_swamped_class(name, k):
    (X, true), (fresh, truth) = wedges(5000, k, 0), wedges(5000, k, 1)
    given = flip(true, SWAMPING[k], np.random.default_rng(2))
    corrected, plain = (sq.fit(X, given, model=name, noise=noise) for noise in (SWAMPING[k], 0))
    assert (corrected.predict(fresh) != truth).mean() < 0.06
    assert (plain.predict(fresh) != truth).mean() > 0.15
    assert np.allclose(corrected.predict_proba(fresh).sum(axis=1), 1)


def test_linear_agrees_with_logistic_regression_on_clean_labels():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 5)) * [1, 10, 0.1, 1, 1] + 3
    y = (X - 3) @ [1, -0.1, 5, 0, 0] + rng.logistic(size=len(X)) > 0.5
    expected = LogisticRegression(alpha=1e-6, max_iter=500).fit(X, y).predict_proba(X)
    assert np.abs(sq.fit(X, y, model="linear", noise=0).predict_proba(X) - expected).max() < 0.03


@pytest.mark.parametrize("name", ["boosted", "kernel", "auto"])
def test_a_ring(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 2))
    truth = np.abs(np.hypot(*X.T) - 1.2) < 0.45
    model = sq.fit(X[:4000], truth[:4000] ^ (rng.random(4000) < 0.2), model=name, noise=0.2)
    assert (model.predict(X[4000:]) != truth[4000:]).mean() < 0.08


def test_no_kernel_centre_is_a_row():
    X, y = wedges(400, 2, 0)
    basis = sq.fit(X, y, model="kernel", noise=0, n_components=300).hypothesis.score.features
    rows = (X - basis.encoding.centre) * basis.encoding.scale
    assert np.linalg.norm(rows[:, None] - basis.centres, axis=2).min() > 0.01


def test_auto_leaves_out_parts_that_cannot_help():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 6))
    y = ((X[:, 0] > 0.5) ^ (X[:, 1] * 8 % 2 > 1) ^ (rng.random(len(X)) < 0.1)) & (X[:, 0] > 0.2)
    assert len(sq.fit(X, y, noise=0).hypothesis.score.parts) < 3


@pytest.mark.parametrize("n_folds", [1, 4])
def test_held_out_labels_do_not_choose_their_own_blend(n_folds):
    """The labels of one fold are reversed. Its own model must not hear of that, and others do."""
    X, y = wedges(4000, 2, 0)
    source = MemorySource(X, Roles(y))
    folds = Folds(split_parts(ALL_PARTS, 4)[:n_folds])
    honest = auto.learn(Oracle(Sample(source)), folds)
    reversed_rows = (source.part & honest.folds.held_out[0]) != 0
    plain = Encoding.plain(source.schema.names)
    right = Linear(plain, np.array([[-3.8], [-1.2], [0], [0]]), np.zeros(1))
    part = Fitted.of_scores(folds, [right] * (n_folds + 1))

    def weights(labels):
        oracle = Oracle(Sample(MemorySource(X, Roles(labels))))
        blended = stack(oracle, [part], [1.0])[0]
        return np.array([score.weights[0] for score in blended.scores[:-1]])

    noisy = y ^ (np.random.default_rng(1).random(len(y)) < 0.1)
    change = weights(noisy ^ reversed_rows) / weights(noisy)
    assert len(change) > 1 and sum(honest.folds.held_out) == sum(folds.held_out)
    assert change[0] == pytest.approx(1, abs=0.05) and (change[1:] < 0.5).all()


@pytest.mark.parametrize("name", SCORES)
def test_wide_sparse_input(name):
    rng = np.random.default_rng(0)
    common = rng.random((4000, 5)) < 0.5
    X = sparse.hstack([sparse.random_array((4000, 50_000), density=1e-4, rng=rng), common], "csr")
    truth = common.sum(axis=1) >= 3
    model = sq.fit(X[:3000], truth[:3000] ^ (rng.random(3000) < 0.15), model=name, noise=0.15)
    assert (model.predict(X[3000:]) != truth[3000:]).mean() < 0.1


def test_options_bound_the_trees():
    X, y = wedges(2000, 2, 0)
    trees = sq.fit(X, y, model="boosted", noise=0, max_trees=5, max_leaves=3).hypothesis.score.trees
    assert len(trees.counts) == 5 * 4 and trees.counts.max() == 3


def test_the_trees_as_expressions_give_the_same_scores():
    from statquery.features.table import Table

    task = generate(3000, 6, categorical=True)
    X = task.X.assign(x=np.where(np.arange(3000) % 5, task.true + np.arange(3000) % 3, np.nan))
    model = sq.fit(X, task.given, model="boosted", noise=0.2, max_trees=8)
    forest, frame = model.hypothesis.score, Table(X).frame(model.schema)
    by_tree = sum(forest.tree(t).evaluate(frame) for t in range(len(forest.trees.counts)))
    assert np.allclose(forest.scores(frame)[0], forest.bias[0] + by_tree)


def test_a_round_reads_a_sample_of_a_large_table():
    X, y = wedges(600_000, 2, 0)
    order = np.argsort(y)
    model = sq.fit(X[order], y[order], model="boosted", noise=0, max_trees=20)
    assert model.ledger.rows_read / model.ledger.passes < 150_000
    assert (model.predict(X) != y).mean() < 0.02


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("n", [2, 3, 8])
def test_tiny_and_odd_tables(name, n):
    X = np.c_[np.arange(n), np.resize([np.inf, np.nan, -1e300, 0], n)]
    probabilities = sq.fit(X, np.arange(n) % 2, model=name, noise=0.1).predict_proba(X)
    assert probabilities.shape == (n, 2) and np.isfinite(probabilities).all()


@pytest.mark.parametrize("name", ["boosted", "rules", "tree"])
def test_a_sharp_threshold_is_not_rounded_to_a_bin(name):
    rng, errors = np.random.default_rng(0), []
    for threshold in rng.uniform(0.3, 0.7, 6):
        X = rng.random((10_000, 2))
        truth = X[:, 0] > threshold
        model = sq.fit(X, truth ^ (rng.random(len(X)) < 0.1), model=name, noise=0.1)
        errors.append((model.predict(X) != truth).mean())
    assert np.mean(errors) < 0.001


def test_only_queries_name_a_labelled_block():
    files = Path(auto.__file__).parent.rglob("*.py")
    naming = {path.name for path in files if re.search(r"\bBlock\b", path.read_text("utf-8"))}
    assert naming == {"queries.py"}


@pytest.mark.parametrize("name", ["linear", "sparse"])
def test_useless_columns_earn_no_credit_for_the_held_out_class_shares(name):
    def reported(seed):
        rng = np.random.default_rng(seed)
        model = sq.fit(rng.normal(size=(100, 20)), rng.random(100) < 0.5, model=name, noise=0)
        return model.metrics["accuracy"].observed

    assert np.mean([reported(seed) for seed in range(40)]) < 0.52


def test_linear_learns_from_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(3000, 3000))
    truth = X[:, :6].sum(axis=1) > 0
    given = truth ^ (np.random.default_rng(1).random(3000) < 0.1)
    model = sq.fit(X[:2000], given[:2000], model="linear", noise=0.1)
    assert (model.predict(X[2000:]) == truth[2000:]).mean() > 0.6
    last = model.rules().splitlines()[-1]
    assert re.fullmatch(
        r"  and 2,980 more columns, with \d+% in all; only the first 20 are listed", last
    )
