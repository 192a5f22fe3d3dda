"""The cache on disk: its formats, its allowance of memory, and what a failure leaves behind."""

import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from itertools import pairwise

import numpy as np
import psutil
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statquery as sq
from statquery.queries import Count, Histogram
from statquery.sources import holder, shelves
from statquery.sources.held import DiskSource
from statquery.sources.opening import open_source
from statquery.sources.roles import Roles
from tests.tables import case_b

pytestmark = pytest.mark.usefixtures("on_disk")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def open_in(folder):
    process = psutil.Process()
    descriptors = [f"/proc/self/fd/{fd}" for fd in range(process.num_fds() + 64)]
    return [fd for fd in descriptors if os.path.realpath(fd).startswith(str(folder))]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_folder_of_parts_sorted_by_label(tmp_path, form):
    frame, truth = case_b(9000)
    for label, part in frame.groupby("y"):
        path = tmp_path / f"part{label}.{form}"
        if form == "jsonl":
            part.to_json(path, orient="records", lines=True)
        else:
            getattr(part, f"to_{form}")(path, index=False)
    with open_source(tmp_path, Roles("y")) as source:
        assert isinstance(source, DiskSource)
    model = sq.fit(tmp_path, "y", model="tree", noise=0.2)
    assert model.n_rows == 9000
    assert (model.predict(frame) == truth).mean() > 0.98


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 700), min_size=1, max_size=6), st.sampled_from([1, 1 << 12]))
def test_every_row_is_in_one_block(lengths, run_bytes):
    x = np.arange(2 + sum(lengths)) + 0.5
    table = pa.table({"x": x, "y": np.arange(len(x)) % 2})
    ends = np.cumsum([0, 2, *lengths])
    batches = [table.to_batches()[0][a:b] for a, b in pairwise(ends)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(holder, "RUN_BYTES", run_bytes)
        patch.setattr(holder, "BLOCK_ROWS", 3)
        with DiskSource(batches, ["x", "y"], Roles("y")) as source:
            seen = []
            query = type("Peek", (Count,), {"on": lambda _, b: seen.extend(b.frame.column(0)) or 0})
            assert source.total(query())[1] == len(x)
    assert sorted(seen) == x.tolist()


def test_the_model_is_the_same_however_little_stays_in_memory(tmp_path, monkeypatch):
    frame = case_b(6000)[0]
    frame.to_parquet(path := tmp_path / "b.parquet")
    monkeypatch.setattr(holder, "BLOCK_ROWS", 1000)
    for model, options in ("boosted", {"max_trees": 8}), ("tree", {}):
        chances = []
        for allowance, threads in (1 << 30, 1), (100_000, 2):
            monkeypatch.setattr(shelves, "RESIDENT_BYTES", allowance)
            fitted = sq.fit(path, "y", model=model, noise=0.2, threads=threads, **options)
            chances.append(fitted.predict_proba(frame))
        np.testing.assert_array_equal(*chances)


def test_bins_outlive_their_shelf(tmp_path, monkeypatch):
    case_b(6000)[0].to_parquet(path := tmp_path / "b.parquet")
    monkeypatch.setattr(shelves, "RESIDENT_BYTES", 0)
    with open_source(path, Roles("y")) as source:
        query = Histogram(source.grid(16))
        first = source.total(query)[0]
        assert not source._holder._shelves._resident
        monkeypatch.delattr(type(query.grid), "_assign")
        np.testing.assert_array_equal(source.total(query)[0], first)


def test_the_cache_is_private_nameless_and_released(tmp_path, scratch):
    case_b()[0].to_parquet(path := tmp_path / "b.parquet")
    with open_source(path, Roles("y")):
        (cache,) = open_in(scratch)
        assert os.stat(cache).st_mode & 0o077 == 0
        assert not list(scratch.iterdir())
    assert not open_in(scratch)
    with pytest.raises(sq.StatqueryError, match="continuous"):
        open_source(path, Roles("x1"))
    assert not open_in(scratch)


def run(script, path):
    start = "import statquery as sq, statquery.sources.streams as s; s.MEMORY_BYTES = 0\n"
    command = [sys.executable, "-c", start + textwrap.dedent(script), str(path)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_full_disk_is_one_clear_error(tmp_path, scratch):
    case_b(20_000)[0].to_parquet(path := tmp_path / "b.parquet")
    script = """
        import resource, sys
        sq.fit
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        try:
            sq.fit(sys.argv[1], "y", model="tree", noise=0.2)
        except sq.StatqueryError as error:
            print(error)
    """
    (line,) = run(script, path).stdout.splitlines()
    assert line.startswith("Cannot cache the rows") and "Set TMPDIR" in line
    assert not list(scratch.iterdir())


def test_a_kill_leaves_nothing(tmp_path, scratch):
    case_b()[0].to_parquet(path := tmp_path / "b.parquet")
    script = """
        import os, signal, sys
        sq.fit(sys.argv[1], "y", noise=0, model=lambda _: os.kill(os.getpid(), signal.SIGKILL))
    """
    assert run(script, path).returncode == -signal.SIGKILL
    assert not list(scratch.iterdir())
