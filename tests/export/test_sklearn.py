from functools import partial

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import statquery as sq
from statquery import sklearn as estimators
from statquery.learners.registry import PRACTICAL
from statquery.sklearn import LinearClassifier, NoisyClassifier, TreeClassifier, make_scorer
from tests.tables import case_b

CLASSES = [getattr(estimators, name) for name in estimators.__all__ if name.endswith("Classifier")]
pytestmark = pytest.mark.filterwarnings("ignore::statquery.StatqueryWarning")


def split(n=1500):
    frame, truth = case_b(n)
    return frame.drop(columns="y"), frame.y, truth


def test_every_practical_learner_has_a_class():
    assert {kind.learner for kind in CLASSES} == set(PRACTICAL)


@pytest.mark.parametrize("kind", CLASSES)
def test_the_conventions_of_scikit_learn(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed and len(results) > 50


@pytest.mark.parametrize("kind", CLASSES)
def test_grid_search_over_the_noise_in_a_pipeline(kind):
    X, y, truth = split(600)
    pipeline = make_pipeline(FunctionTransformer(), kind())
    grid = {f"{kind.__name__.lower()}__noise": [0.1, 0.2, "auto"]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.score(X, truth) > 0.88


@pytest.mark.parametrize("kind", CLASSES)
def test_parameters_survive_and_a_second_fit_starts_afresh(kind):
    X, y, _ = split(600)
    matrix = [[0.8, 0.2], [0.25, 0.75]]
    used = kind(noise=matrix).fit(X[["x2"]], 1 - y).fit(X, y)
    assert used.noise is matrix and clone(used).get_params() == used.get_params()
    assert used.noise_.matrix.tolist() == matrix
    np.testing.assert_array_equal(used.predict_proba(X), clone(used).fit(X, y).predict_proba(X))


def test_it_is_the_model_that_fit_gives():
    X, y, _ = split()
    weight, options = np.linspace(0.5, 2, len(y)), {"max_trees": 5}
    estimator = NoisyClassifier("boosted", noise=0.2, options=options, random_state=3)
    model = sq.fit(X, y, model="boosted", noise=0.2, seed=3, weight=weight, **options)
    found = estimator.fit(X, y, weight).predict_proba(X)
    np.testing.assert_array_equal(found, model.predict_proba(X))


def test_cross_validated_probabilities_are_of_the_true_class():
    X, y, truth = split()
    pipeline = make_pipeline(StandardScaler(), TreeClassifier(noise=0.2))
    chances = cross_val_predict(pipeline, X[["x1", "x2"]], y, cv=3, method="predict_proba")
    assert np.abs(chances[:, 1] - truth).mean() < 0.08  # 0.2 without the correction


def test_gold_and_groups_follow_their_rows_when_weights_repeat_them():
    X, y, truth = split(300)
    gold, groups = np.where(np.arange(300) % 2, truth, np.nan), np.arange(300) // 3
    rows = np.repeat(np.arange(300), weight := np.arange(300) % 3)
    weighted = LinearClassifier().fit(X, y, weight, gold=gold, groups=groups)
    repeated = LinearClassifier().fit(X.iloc[rows], y[rows], gold=gold[rows], groups=groups[rows])
    np.testing.assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(bad):
    X, y, _ = split(100)
    with pytest.raises(ValueError, match="Weights must be finite"):
        LinearClassifier().fit(X, y, [bad] + [1] * 99)


@pytest.mark.parametrize(
    "metric, theirs",
    [("f1", "f1"), ("auc", "roc_auc"), ("log_loss", "neg_log_loss"), ("brier", "neg_brier_score")],
)
def test_the_scorer_takes_routed_weights_as_scikit_learns_own(metric, theirs):
    X, y, _ = split(600)
    X, weights = X[["x1", "x2"]], np.where(X["x2"] > 0.8, 30.0, 1) * (1 + 3 * y)
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=False)
        scores = partial(cross_val_score, model, X, y, params={"sample_weight": weights})
        ours, own = (
            scores(scoring=each.set_score_request(sample_weight=True))
            for each in (make_scorer(metric, noise=0), get_scorer(theirs))
        )
        np.testing.assert_array_equal(scores(scoring=make_scorer(metric, noise=0)), ours)
        with config_context(enable_metadata_auto_requests=False):
            for unasked in get_scorer(theirs), make_scorer(metric, noise=0):
                with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
                    scores(scoring=unasked)
    np.testing.assert_allclose(ours, own, atol=0.01 if metric == "auc" else 1e-9)  # AUC is binned
    assert np.abs(own - cross_val_score(model, X, y, scoring=theirs)).max() > 0.05


def test_the_scorer_tunes_a_threshold_for_the_true_labels():
    X, _, truth = split(6000)
    y = truth & (np.random.default_rng(1).random(len(X)) > 0.6)
    scoring = make_scorer("accuracy", noise={True: 0.6})
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, cv=2)
    assert tuned.fit(X[["x1"]], y).score(X[["x1"]], truth) > 0.95  # 0.6 by plain accuracy


def test_one_weight_for_all_rows_changes_nothing():
    X, y, _ = split()
    weighted, plain = (LinearClassifier().fit(X, y, weight) for weight in (2.5, None))
    np.testing.assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), atol=1e-6)
