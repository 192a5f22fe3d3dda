"""What crosses between the driver and its tasks, and how a fit on Spark ends."""

import gc
import json
import subprocess
import sys
import time
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import statquery as sq
from statquery.sources import held
from tests.tables import case_b

pytestmark = pytest.mark.spark


def active_jobs(spark):
    tracker = spark.sparkContext.statusTracker()
    for _ in range(200):
        if not (jobs := tracker.getActiveJobsIds()):
            break
        time.sleep(0.05)
    return list(jobs)


def test_a_node_crosses_once_and_dies_with_the_drivers():
    from statquery.sources.spark.link import Receiver, Sender

    ours, theirs = Pipe()
    sender, nodes = Sender(ours), {}

    def carry(message):
        sender.send(message)
        return Receiver(theirs.recv_bytes(), nodes).load()

    shared = sq.col("x" * 5000) > 1
    first, second = carry(~shared), carry((shared, shared))
    assert first.term is second[0] is second[1] and str(second[0]) == str(shared)
    assert sender.bytes_moved < 7000
    del shared
    gc.collect()
    assert carry("nothing") == "nothing" and not nodes


def test_the_driver_gets_sums_and_a_bounded_unlabeled_sample(spark, monkeypatch):
    from statquery.sources.spark.link import Sender

    received, receive = [], Sender.receive
    monkeypatch.setattr(Sender, "receive", lambda s: received.append(receive(s)) or received[-1])
    monkeypatch.setattr(held, "SAMPLE_ROWS", 1000)
    frame, truth = case_b(30_000)
    data = spark.createDataFrame(pa.table(frame.assign(w=1.0, private="secret")))
    jobs = spark.sparkContext._jsc.sc().dagScheduler().numTotalJobs
    before = jobs()
    model = sq.fit(data, "y", model="boosted", weight="w", exclude=["private"])
    assert (model.predict(frame) == truth).mean() > 0.97
    assert jobs() - before <= 3 and model.ledger.passes > 50
    samples = [each for each in received if isinstance(each, pa.Table)]
    assert 1000 <= sum(map(len, samples)) <= 1002
    assert {tuple(each.column_names) for each in samples} == {("x1", "x2", "region")}
    assert max(max(each.shape) for each in received if isinstance(each, np.ndarray)) < 5000
    assert not active_jobs(spark)


def test_fewer_rows_than_tasks_and_columns_of_other_types(spark):
    data = spark.sql("SELECT id AS x, array(id) AS list, id = 1 AS y FROM range(2)")
    oracle = sq.oracle(data, "y", noise=0)
    assert oracle.schema.names == ("x",)
    assert oracle.stat(sq.col("x") * (sq.label == True)).value == 0.5  # noqa: E712
    del oracle
    gc.collect()
    assert not active_jobs(spark)


def test_an_interrupt_or_a_fault_ends_the_job(spark):
    def interrupted(oracle):
        raise KeyboardInterrupt

    data = spark.createDataFrame(pa.table(case_b(500)[0]))
    with pytest.raises(KeyboardInterrupt):
        sq.fit(data, "y", noise=0, model=interrupted)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        sq.fit(data, "y", noise=0, model=lambda oracle: oracle.stat(lambda X, y: 1 / 0))
    with pytest.raises(sq.StatqueryError, match=r"Spark job.*no such row"):
        sq.fit(data.where("assert_true(x1 < 0.9, 'no such row') IS NULL"), "y")
    assert not active_jobs(spark)


def test_more_tasks_than_can_run_at_once(spark, monkeypatch):
    from statquery.sources.spark import source

    monkeypatch.setattr(source, "GATHER_SECONDS", 1)
    spark.conf.set(source.TASKS_SETTING, "3")
    try:
        with pytest.raises(sq.StatqueryError, match="of 3 Spark tasks could run at once"):
            sq.fit(spark.createDataFrame(pa.table(case_b(500)[0])), "y")
    finally:
        spark.conf.unset(source.TASKS_SETTING)
    assert not active_jobs(spark)


def test_real_executors_and_the_loss_of_one():
    command, root = [sys.executable, "-m", "tests.engines.cluster"], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["accuracy"] > 0.98
    assert "Spark executor was lost" in found["error"] and "\n" not in found["error"]
    assert not found["jobs"]
