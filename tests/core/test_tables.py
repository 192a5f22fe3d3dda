"""Every kind of table goes in as it is; columns that would mislead stay out."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import statquery as sq
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from tests.tables import case_b


def fit(data, label="y", **options):
    return sq.fit(data, label, **{"model": "boosted", "noise": 0.2} | options)


def test_frames_and_files_give_one_model(tmp_path):
    table = case_b(1500)[0]
    table.loc[::9, "x2"], table.loc[::7, "region"] = np.nan, None
    table.to_parquet(tmp_path / "b.parquet")
    table.to_csv(tmp_path / "b.csv", index=False)
    expected = fit(table).predict_proba(table)
    others = [pl.from_pandas(table), pa.table(table), table.astype({"region": "category"})]
    for data in [*others, tmp_path / "b.parquet", str(tmp_path / "b.csv")]:
        assert np.array_equal(fit(data).predict_proba(data), expected)


@pytest.mark.parametrize(
    "kind", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist]
)
def test_arrays(kind):
    table, truth = case_b()
    X = kind(table[["x2", "x1"]].to_numpy())
    assert (fit(X, table.y.to_numpy()).predict(X) == truth).mean() > 0.97


def test_the_order_of_a_small_table_leaves_no_trace():
    table = case_b(1000)[0]
    models = fit(table), fit(table.sample(frac=1, random_state=0))
    assert np.array_equal(*(model.predict_proba(table) for model in models))


def test_misleading_columns_are_left_out_and_named():
    table = case_b(500)[0].sort_values("y", ignore_index=True)
    table = table.assign(
        customer_id=np.arange(500) * 7,
        n=np.arange(500),
        same=3,
        note=[f"a {i}" for i in range(500)],
    )
    model = fit(table, exclude=["x2"])
    assert set(model.features) <= {"x1", "region"}
    assert all(repr(name) in " ".join(model.notes) for name in ["customer_id", "n", "same", "note"])


def test_dates_become_features():
    rng = np.random.default_rng(0)
    when = pd.Series(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=4000), "s")
    )
    truth = (when.dt.day_of_week >= 5) | (when > "2022-06-01")
    table = pd.DataFrame({"when": when, "y": truth ^ (rng.random(4000) < 0.2)})
    model = fit(table)
    assert model.features == ["when"]
    assert (model.predict(table) == truth).mean() > 0.97


def parts(table, **roles):
    return MemorySource(table, Roles("y", **roles)).part


def test_copies_and_groups_share_a_part():
    table = case_b(300)[0]
    copies = parts(pd.concat([table, table.assign(y=1 - table.y)])).reshape(2, -1)
    assert np.array_equal(*copies) and len(set(copies[0])) == 20
    groups = np.arange(300) % 50
    assert (pd.Series(parts(table, group=groups)).groupby(groups).nunique() == 1).all()


def test_tables_of_few_distinct_rows_still_learn():
    rng = np.random.default_rng(0)
    bits, flips = rng.random((2000, 3)) < 0.5, rng.random(2000) < 0.2
    majority = bits.sum(axis=1) >= 2
    assert np.array_equal(fit(bits, majority ^ flips).predict(bits), majority)
    code = rng.integers(20, size=2000)
    table = pd.DataFrame({"city": [f"c{c}" for c in code], "y": (code % 3 == 0) ^ flips})
    assert np.array_equal(fit(table).predict(table), code % 3 == 0)


B = case_b(200)[0]


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ("absent.csv", {}, "absent.csv"),
        (B, {"label": "regoin"}, "Did you mean 'region'"),
        (B.assign(y=1), {}, "one class only"),
        (B[:0], {}, "no rows"),
        (B, {"label": "x1"}, "continuous"),
        (B.assign(y=[f"n{i}" for i in range(200)]), {}, "limit"),
        (B, {"label": [0, 1]}, "200 rows"),
        (B[["y"]], {}, "no column"),
        (B[["x1", "x1", "y"]], {}, "Two columns"),
        (B, {"noise": 0.5}, "0.5"),
        (B, {"weight": np.zeros(200)}, "zero"),
        (B, {"model": "boosed"}, "Did you mean 'boosted'"),
        (B, {"max_tree": 3}, "Did you mean 'max_trees'"),
        (B, {"max_leaves": 1000}, "255"),
        (B, {"threads": 0}, "threads"),
        (B.x1.to_numpy(), {"label": B.y}, "shape"),
    ],
)
def test_faults_get_one_clear_line(data, options, words):
    with pytest.raises(sq.StatqueryError, match=words) as caught:
        fit(data, **options)
    assert "\n" not in str(caught.value)
