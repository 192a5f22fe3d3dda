"""What users of other tools run into, over every practical model."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import statquery as sq
from statquery.learners.registry import PRACTICAL
from tests.tables import case_b

B, TRUTH = case_b()
FRESH, FRESH_TRUTH = case_b(10_000, seed=1)
every_model = pytest.mark.parametrize("name", PRACTICAL)


@every_model
@pytest.mark.parametrize("coding", [("keep", "churn"), (False, True), (-1, 1), (3, 70)])
def test_c1_labels_come_back_as_written(name, coding):
    model = sq.fit(B.assign(y=np.array(coding)[B.y]), "y", model=name)
    predicted = model.predict(FRESH)
    assert predicted.dtype == np.array(coding).dtype
    assert model.classes.tolist() == sorted(coding)
    assert (predicted == np.array(coding)[FRESH_TRUTH.astype(int)]).mean() >= 0.97
    assert all(str(value) in str(model) for value in coding)


@every_model
def test_c9_rows_of_no_weight_change_nothing(name):
    doubled = pd.concat([B, B.assign(y=1 - B.y)]).assign(w=np.repeat([1, 0], len(B)))
    plain = sq.fit(B, "y", model=name, noise=0.2)
    weighted = sq.fit(doubled, "y", model=name, noise=0.2, weight="w")
    assert np.allclose(weighted.predict_proba(FRESH), plain.predict_proba(FRESH), atol=0.01)


@every_model
def test_c9_weights_decide_between_rival_labels(name):
    doubled = pd.concat([B, B.assign(y=1 - B.y)]).assign(w=np.repeat([1, 20], len(B)))
    model = sq.fit(doubled, "y", model=name, noise=0.2, weight="w")
    assert (model.predict(FRESH) != FRESH_TRUTH).mean() >= 0.95


def test_c9_a_weight_is_as_good_as_copies():
    north = B.region == "north"
    weighted = sq.fit(B, "y", model="linear", noise=0.2, weight=np.where(north, 3, 1))
    copied = sq.fit(pd.concat([B, B[north], B[north]]), "y", model="linear", noise=0.2)
    assert np.allclose(weighted.predict_proba(FRESH), copied.predict_proba(FRESH), atol=0.01)


@pytest.mark.parametrize("bad", [-1, np.nan])
def test_c9_bad_weights(bad):
    with pytest.raises(ValueError, match="row 3"):
        sq.fit(B, "y", weight=np.where(B.index == 3, bad, 1))


def run(script, tmp_path, *arguments, **variables):
    (tmp_path / "script.py").write_text(script)
    B.to_parquet(tmp_path / "b.parquet")
    command, env = [sys.executable, "script.py", *arguments], os.environ | variables
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_c11_a_script_without_a_main_guard_runs_once(tmp_path):
    script = f"""
import multiprocessing, statquery as sq
multiprocessing.set_start_method("spawn")
print("started")
for name in {list(PRACTICAL)}:
    sq.fit("b.parquet", "y", model=name)
sq.suspects("b.parquet", "y")
print(multiprocessing.active_children())
"""
    assert run(script, tmp_path) == "started\n[]\n"


@every_model
def test_c12_columns_are_found_by_name(name):
    model = sq.fit(B, "y", model=name, noise=0.2)
    expected = model.predict_proba(B)
    assert np.array_equal(model.predict_proba(B[B.columns[::-1]]), expected)
    assert np.array_equal(model.predict_proba(B.assign(more="a")), expected)
    with pytest.raises(sq.StatqueryError, match="'x1'"):
        model.predict(B.drop(columns="x1"))


@every_model
def test_c13_a_new_category_counts_as_missing(name):
    table = B.assign(y=(TRUTH | (B.region == "east")) ^ (B.y != TRUTH))
    model = sq.fit(table, "y", model=name, noise=0.2)
    west, polar, blank, east = (
        model.predict_proba(B.assign(region=region)) for region in ("west", "polar", None, "east")
    )
    assert np.isfinite(west).all() and np.array_equal(west, polar) and np.array_equal(west, blank)
    assert east[:, 1].mean() > 0.8


@every_model
def test_c14_nullable_types(name):
    rng = np.random.default_rng(0)
    columns = {
        "Int64": (B.x1 * 20).round(),
        "Float64": B.x1 + B.x2,
        "boolean": (B.x1 > 0.5) * 1.0,
        "string": B.region,
        "double[pyarrow]": B.x1 * B.x2,
    }
    plain = B.assign(**{kind: v.mask(rng.random(len(B)) < 0.1) for kind, v in columns.items()})
    nullable = plain.astype({kind: kind for kind in columns} | {"y": "boolean"})
    found, expected = (sq.fit(t, "y", model=name).predict_proba(t) for t in (nullable, plain))
    assert np.allclose(found, expected, rtol=0, atol=1e-9)


def test_c19_the_same_seed_gives_the_same_model(tmp_path):
    script = f"""
import sys, numpy as np, pandas as pd, statquery as sq
small = pd.read_parquet("b.parquet")
large = pd.concat([small.assign(x2=small.x2 + shift) for shift in range(10)])
state = np.random.get_state()[1].copy()
for table in small, large:
    for name in {list(PRACTICAL)}:
        model = sq.fit(table, "y", model=name, threads=int(sys.argv[1]))
        print(model.rules(), model.noise.matrix.tolist(), model.predict_proba(small).tolist())
assert (np.random.get_state()[1] == state).all()
"""
    one, eight = (run(script, tmp_path, n, PYTHONHASHSEED=n) for n in "18")
    same = one == eight
    assert same
