"""The peers of the accuracy and speed benchmarks. Each takes a task and predicts its test rows."""

import numpy as np
from cleanlab.classification import CleanLearning
from lightgbm import LGBMClassifier, early_stopping
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common import Task


def lightgbm_model(threads: int = 1, **options):
    return LGBMClassifier(verbose=-1, n_jobs=threads, random_state=0, **options)


def cleanlab_model(threads: int = 1):
    return CleanLearning(lightgbm_model(threads), seed=0, find_label_issues_kwargs={"n_jobs": 1})


def catboost_model(task: Task):
    """Fitted with its defaults. It gives probabilities, and the class of each."""
    from catboost import CatBoostClassifier

    categories = list(task.X.select_dtypes("category"))

    def coded(X):  # it refuses a missing category
        return X.assign(**{name: X[name].cat.codes for name in categories})

    model = CatBoostClassifier(verbose=0, thread_count=1, allow_writing_files=False)
    model.fit(coded(task.X), task.given, cat_features=categories)
    return lambda X: (model.predict_proba(coded(X)), model.classes_)


def encoder():
    """Numbers filled and standardised, categories one-hot."""
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_exclude="category")),
        (categories, make_column_selector(dtype_include="category")),
    )


def lightgbm(task: Task):
    return lightgbm_model().fit(task.X, task.given).predict(task.X_test)


def _stopped(task: Task):
    cut = int(0.8 * len(task.X))
    seen = np.isin(task.given[cut:], task.given[:cut])
    held_out = [(task.X[cut:][seen], task.given[cut:][seen])]
    model, stop = lightgbm_model(n_estimators=500), early_stopping(20, verbose=False)
    return model.fit(task.X[:cut], task.given[:cut], eval_set=held_out, callbacks=[stop])


def lightgbm_stopped(task: Task):
    return _stopped(task).predict(task.X_test)


def lightgbm_shifted(task: Task):
    """Early-stopped, then told the true flip matrix to move its thresholds."""
    model = _stopped(task)
    given = np.zeros((len(task.X_test), len(task.matrix)))
    given[:, model.classes_] = model.predict_proba(task.X_test)
    return (given @ np.linalg.inv(task.matrix)).argmax(axis=1)


def cleanlab(task: Task):
    """It needs five rows of every class, so rarer classes are left out of its training."""
    common = np.bincount(task.given)[task.given] >= 5
    classes, given = np.unique(task.given[common], return_inverse=True)
    model = cleanlab_model().fit(task.X[common].reset_index(drop=True), given)
    return classes[model.predict(task.X_test)]


def forest(task: Task):
    """The size of its leaves is tuned on out-of-bag accuracy."""
    encode = encoder().fit(task.X)
    X = encode.transform(task.X)
    forests = (
        RandomForestClassifier(min_samples_leaf=size, oob_score=True, random_state=0)
        for size in (1, 4, 16, 48)
    )
    best = max((f.fit(X, task.given) for f in forests), key=lambda f: f.oob_score_)
    return best.predict(encode.transform(task.X_test))


def logistic(task: Task):
    model = make_pipeline(encoder(), LogisticRegression(max_iter=500))
    return model.fit(task.X, task.given).predict(task.X_test)


def stack(task: Task):
    trees = RandomForestClassifier(min_samples_leaf=5, random_state=0)
    kernel = Nystroem(n_components=300, random_state=0), LogisticRegression(max_iter=200)
    parts = [
        ("lightgbm", lightgbm_model()),
        ("forest", make_pipeline(encoder(), trees)),
        ("kernel", make_pipeline(encoder(), *kernel)),
    ]
    model = StackingClassifier(parts, LogisticRegression(max_iter=200), cv=KFold(3))
    return model.fit(task.X, task.given).predict(task.X_test)


PEERS = {
    "LightGBM": lightgbm,
    "LightGBM, early-stopped": lightgbm_stopped,
    "LightGBM, told the noise": lightgbm_shifted,
    "cleanlab": cleanlab,
    "tuned forest": forest,
    "stack": stack,
}
