import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import statquery as sq
from tests.tables import case_b

COPIES = {
    "the same": lambda y: y,
    "negated": lambda y: y == 0,
    "other numbers": lambda y: 3.5 - 70 * y,
    "words": lambda y: y.map({0: "open", 1: "closed"}),
    "with gaps": lambda y: y.mask(y.index % 3 == 0),
    "filled in for one class": lambda y: pd.to_datetime(y.index.to_series(), unit="D").where(
        y == 1
    ),
}


def fit(data, label, **options):
    """The model, and the warnings about copies."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = sq.fit(data, label, **{"model": "tree", "noise": 0} | options)
    return model, [w for w in caught if "is copied" in str(w.message)]


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_named(copy):
    frame = case_b(500)[0]
    frame["status"] = COPIES[copy](frame.y)
    model, [warning] = fit(frame, "y")
    assert warning.category is sq.StatqueryWarning and warning.filename == __file__
    assert str(warning.message) in model.notes and "in 'status'," in str(warning.message)
    assert not fit(frame, "y", exclude=["status"])[1]


def test_a_good_predictor_is_no_copy():
    frame, truth = case_b(500, flip=0)
    frame["nearly"] = frame.y ^ (frame.index == 77)
    frame["grade"] = (frame.x1 * 5).astype(int).astype(str)
    frame["rare"] = np.where(frame.index == 0, 1, np.nan)
    assert not fit(frame, "y")[1]
    assert not fit(case_b(500)[0].assign(truth=truth), "y", noise=0.2)[1]


def test_a_copy_tells_all_classes_apart():
    y = np.arange(600) % 5
    frame = pd.DataFrame({"merged": np.minimum(y, 3), "code": np.array(list("abcde"))[y]})
    [warning] = fit(frame, y)[1]
    assert "in 'code'," in str(warning.message)


def test_a_copy_of_a_rare_label_in_a_large_table():
    rng = np.random.default_rng(0)
    X = rng.random((100_000, 3)) < 0.002
    [warning] = fit(X, X[:, 1].copy())[1]
    assert "in 'x1'," in str(warning.message)


def test_a_copy_among_many_sparse_columns():
    X = sparse.random_array((300, 20_000), density=0.01, format="lil", rng=0)
    X[:, [12_345]] = (y := np.arange(300) % 2)[:, None]
    [warning] = fit(X.tocsr(), y, model="sparse")[1]
    assert "in 'x12345'," in str(warning.message)
