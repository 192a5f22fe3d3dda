"""Whole jobs beside their peers, with the error reached. Name the parts to run; by default all."""

import argparse
import gc
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import statquery as sq
from benchmarks.common import clean_tables, load_task, markdown, publish, timed
from benchmarks.generated import embeddings as embedded
from benchmarks.generated import generate, with_checks
from benchmarks.peers import cleanlab_model, lightgbm_model
from statquery.kernels.counts import count_events
from statquery.kernels.trees import add_gradients
from statquery.learners.boosted.queries import Sampled
from statquery.sklearn import NoisyClassifier
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from statquery.sources.source import BlockSource

SEED = 2027  # none of the tables that the defaults were chosen on
LARGE, THREADED = 2_000_000, ("adult", "letter")
LIBRARIES = "numba, pandas, pyarrow.compute, pyarrow.parquet, pydantic, scipy.optimize, typer"
LONG = 1.5  # seconds; a longer job is run once, a shorter one three times


def clock(job):
    seconds, result = timed(job, 1)
    if seconds < LONG:
        seconds = statistics.median([seconds, timed(job, 1)[0], timed(job, 1)[0]])
    return seconds, result


def race(task, fit):
    """Seconds and points of error."""
    seconds, model = clock(lambda: fit(task.X, task.given))
    return seconds, 100 * task.error(model.predict(task.X_test))


def shown(result):
    return f"{result[0]:.2f} s, {result[1]:.1f}%"


def ours(model="auto", noise="auto", threads=2, **options):
    return partial(sq.fit, model=model, noise=noise, threads=threads, **options)


def ratio(peer, mine):
    return f"{peer[0] / mine[0]:.1f}x"


def xgboost_model(threads):
    return XGBClassifier(n_jobs=threads, enable_categorical=True)


def default(folder):
    rows, ratios, errors = [], [], []
    for path in clean_tables(folder):
        task = load_task(path, "uniform20")
        mine, peer = race(task, ours()), race(task, cleanlab_model(2).fit)
        rows.append([path.stem, shown(mine), shown(peer), ratio(peer, mine)])
        ratios.append(peer[0] / mine[0])
        errors.append([mine[1], peer[1]])
    means = [f"{error:.1f}%" for error in np.mean(errors, axis=0)]
    rows.append(["**mean**", *means, f"**{statistics.geometric_mean(ratios):.1f}x**"])
    task = generate(1_000_000, seed=SEED)
    peer = race(task, cleanlab_model(2).fit)
    for name, effort in ("", "normal"), (', `"quick"`', "quick"):
        mine = race(task, ours(effort=effort))
        rows.append([f"1,000,000 x 50{name}", shown(mine), shown(peer), f"**{ratio(peer, mine)}**"])
    publish("default speed", markdown(["Table", "`sq.fit`", "cleanlab", "Ratio"], rows))


def boosted(folder):
    shapes = {
        "100,000 x 50": {"rows": 100_000},
        "100,000 x 500": {"rows": 100_000, "columns": 500},
        "100,000 x 50, 10 classes": {"rows": 100_000, "classes": 10},
        "300,000 x 30, categories": {"rows": 300_000, "columns": 30, "categorical": True},
        "1,000,000 x 50": {"rows": 1_000_000},
    }
    rows = []
    for name, shape in shapes.items():
        task = generate(**shape, seed=SEED)
        mine = [race(task, ours("boosted", 0.2, effort=each)) for each in ("normal", "quick")]
        peers = [race(task, make(2).fit) for make in (lightgbm_model, xgboost_model)]
        ratios = " and ".join(ratio(min(peers), own) for own in mine)
        rows.append([name, *map(shown, [*mine, *peers]), ratios])
    header = ["Table", '`"boosted"`', 'With `"quick"`', "LightGBM", "XGBoost"]
    publish("boosted speed", markdown([*header, "Ratios to the faster"], rows))


def watched(make_task, fit):
    """One fit's seconds, points of error, and megabytes added at its peak."""
    warnings.simplefilter("ignore")
    task, process = make_task(), psutil.Process()
    fit(task.X[:2000], task.given[:2000])
    gc.collect()
    sizes, done = [process.memory_info().rss], threading.Event()

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds, model = timed(lambda: fit(task.X, task.given), 1)
    done.set()
    return seconds, 100 * task.error(model.predict(task.X_test)), (max(sizes) - sizes[0]) / 1e6


def alone(make_task, fit):
    """`watched` in a new process, where no freed memory can be used again."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(watched, make_task, fit).result()


def large(folder):
    task = partial(generate, LARGE, 40, setting="clean", seed=SEED)
    peer = alone(task, lightgbm_model(2, n_estimators=400, num_leaves=127).fit)
    results = {"LightGBM, 400 trees of 127 leaves": peer}
    for effort in "quick", "normal", "thorough":
        results[f'`effort="{effort}"`'] = alone(task, ours(effort=effort))
    rows = [
        [name, f"{own[0]:.1f} s", f"{own[1]:.2f}%", f"{own[2]:,.0f} MB", ratio(peer, own)]
        for name, own in results.items()
    ]
    publish("large", markdown(["Fit", "Time", "Error", "Memory added", "Ratio"], rows))


def checks(folder):
    rows = []
    for name, ruled in ("Right", False), ("Wrong on a fifth of the rows, by a rule", True):
        task = partial(with_checks, LARGE, ruled, SEED)
        both = alone(task, ours(exclude=["gold"])), alone(task, ours(gold="gold"))
        ratios = (f"{both[1][j] / both[0][j]:.1f}x" for j in (0, 2))
        rows.append([name, *(f"{shown(own)}, {own[2]:,.0f} MB" for own in both), *ratios])
    publish("large checks", markdown(["Labels", "No checks", "300 checks", "Time", "Memory"], rows))


def classes(folder):
    rows = []
    for k in 150, 500:
        task = generate(10_000, classes=k, seed=SEED, test_rows=5000)
        mine, peer = race(task, ours()), race(task, lightgbm_model(2).fit)
        rows.append([f"10,000 x 50, {k} classes", shown(mine), shown(peer), ratio(peer, mine)])
    publish("many classes", markdown(["Table", "`sq.fit`", "LightGBM", "Ratio"], rows))


def embeddings(folder):
    rows = []
    for k in 2, 10:
        task = embedded(10_000, 384, k, SEED)
        mine, peer = race(task, ours()), race(task, LogisticRegressionCV().fit)
        rows.append([f"10,000 x 384, {k} classes", shown(mine), shown(peer), ratio(peer, mine)])
    header = ["Table", "`sq.fit`", "`LogisticRegressionCV`", "Ratio"]
    publish("embeddings speed", markdown(header, rows))


def threads(folder):
    tasks = {name: load_task(folder / f"{name}.parquet", "uniform20") for name in THREADED}
    tasks["1,000,000 x 50"], total, rows = generate(1_000_000, seed=SEED), BlockSource.total, []
    for name, task in tasks.items():
        passes = []

        def timed_total(*arguments, passes=passes):
            seconds, sums = timed(lambda: total(*arguments), 1)
            passes.append(seconds)
            return sums

        with patch.object(BlockSource, "total", timed_total):
            watched_seconds = timed(partial(ours(threads=1), task.X, task.given), 1)[0]
        one = (watched_seconds,) if watched_seconds > LONG else race(task, ours(threads=1))
        two, outside = race(task, ours()), 1 - sum(passes) / watched_seconds
        serial = 2 * two[0] / one[0] - 1  # Amdahl's law, solved for it
        times = f"{one[0]:.2f} s", f"{two[0]:.2f} s", ratio(one, two)
        rows.append([name, *times, f"{outside:.0%}", f"{serial:.0%}"])
    header = ["Table", "One thread", "Two", "Gain", "Between passes", "Serial share"]
    publish("threads", markdown(header, rows))


FITS = {
    "statquery": ours("boosted", 0.2),
    "LightGBM": lightgbm_model(2).fit,
    "XGBoost": xgboost_model(2).fit,
}


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def memory(folder):
    task = partial(generate, 1_000_000, seed=SEED)
    sizes = [f"{alone(task, fit)[2]:.0f} MB" for fit in FITS.values()]
    publish("memory", markdown(list(FITS), [sizes]))


def scaling(folder):
    rows = []
    for n, d, k in [
        (10**6, 20, 2),
        (10**7, 20, 2),
        (10**5, 20, 3),
        (10**5, 200, 3),
        (10**5, 20, 30),
    ]:
        task = generate(n, d, k, seed=SEED)
        reading = clock(lambda task=task: MemorySource(task.X, Roles(task.given), threads=2))[0]
        seconds, error = race(task, ours("boosted", 0.2))
        rows.append(
            [f"{n:,}", d, k, f"{reading:.2f} s", f"{seconds - reading:.2f} s", f"{error:.1f}%"]
        )
    publish(
        "scaling", markdown(["Rows", "Columns", "Classes", "Reading", "The rest", "Error"], rows)
    )


def predict(folder):
    task = generate(1_000_000, seed=SEED)
    X = np.ascontiguousarray(task.X)
    model = sq.fit(X[:100_000], task.given[:100_000], model="boosted", noise=0.2)
    peer = lightgbm_model(2, n_estimators=round(model.size / 31)).fit(
        X[:100_000], task.given[:100_000]
    )
    rows = []
    for batch, repeats in (X[:1], 2001), (X, 3):
        calls = model.predict, peer.predict, peer.booster_.predict
        seconds = [timed(lambda call=call, batch=batch: call(batch), repeats)[0] for call in calls]
        times = (f"{1000 * s:,.3f} ms" for s in seconds)
        rows.append([f"{len(batch):,}", *times, f"{min(seconds[1:]) / seconds[0]:.1f}x"])
    header = ["Rows", '`"boosted"`', "`LGBMClassifier`", "Its `Booster`", "Ratio to the faster"]
    publish("predict speed", markdown(header, rows))


def smooth(folder):
    rows = []
    for n in 3000, 100_000:
        task = generate(n, 16, seed=SEED)
        for name, steps in ("linear", []), ("kernel", [Nystroem(n_components=300, random_state=0)]):
            peer = make_pipeline(StandardScaler(), *steps, LogisticRegressionCV())
            mine, theirs = race(task, ours(name, 0.2)), race(task, peer.fit)
            rows.append(
                [name, f"{n:,} x 16", shown(mine), shown(theirs), f"{theirs[0] / mine[0]:.1f}x"]
            )
    publish(
        "smooth speed", markdown(["Model", "Table", "statquery", "scikit-learn", "Ratio"], rows)
    )


def interfaces(folder):
    task, fit = generate(200_000, 30, seed=SEED), ours("boosted", 0.2, effort="quick")
    X, table = np.ascontiguousarray(task.X), pa.table(task.X.assign(y=task.given))
    base, rows = clock(lambda: fit(X, task.given))[0], []
    with tempfile.TemporaryDirectory() as scratch:
        parquet, csv = f"{scratch}/t.parquet", f"{scratch}/t.csv"
        pa.parquet.write_table(table, parquet)
        pa.csv.write_csv(table, csv)
        command = ["fit", parquet, "--label", "y", "--model", "boosted", "--noise", "0.2"]
        statquery(*(command := [*command, "--effort", "quick"]))  # kernels are compiled, if need be
        jobs = {
            "pandas": (lambda: fit(task.X, task.given), None),
            "Polars": (lambda: fit(pl.from_arrow(table), "y"), lambda: pl.from_arrow(table)),
            "Arrow": (lambda: fit(table, "y"), None),
            "Parquet": (lambda: fit(parquet, "y"), lambda: pa.parquet.read_table(parquet)),
            "CSV": (lambda: fit(csv, "y"), lambda: pa.csv.read_csv(csv)),
            "`NoisyClassifier`": (
                lambda: NoisyClassifier("boosted", noise=0.2, effort="quick").fit(X, task.given),
                None,
            ),
            "The command, on Parquet": (
                lambda: statquery(*command),
                lambda: pa.parquet.read_table(parquet),
            ),
        }
        for name, (job, reading) in jobs.items():
            seconds, plain = clock(job)[0], base + (clock(reading)[0] if reading else 0)
            rows.append([name, f"{seconds:.2f} s", f"{plain:.2f} s", f"{seconds - plain:+.2f} s"])
    publish("interfaces", markdown(["Through", "Time", "NumPy call plus reading", "Extra"], rows))


def statquery(*arguments, env=None):
    command = [Path(sys.executable).with_name("statquery"), *arguments]
    subprocess.run(command, check=True, capture_output=True, env=env)


def start(folder):
    statquery("demo")
    with tempfile.TemporaryDirectory() as empty:
        cold = psutil.Process().environ() | {"NUMBA_CACHE_DIR": empty}
        jobs = {
            "`import statquery`": lambda: python("import statquery"),
            "`statquery --help`": lambda: statquery("--help"),
            "Importing its libraries": lambda: python(f"import {LIBRARIES}"),
            "`statquery demo`": lambda: statquery("demo"),
            "The very first `statquery demo`": lambda: statquery("demo", env=cold),
        }
        publish(
            "start", markdown(list(jobs), [[f"{clock(job)[0]:.2f} s" for job in jobs.values()]])
        )


def kernels(folder):
    rng, n = np.random.default_rng(0), 1 << 14
    words = rng.integers(2**63, size=(1000, 16_384), dtype=np.uint64)
    blocks = rng.integers(255, size=(64, 48, n), dtype=np.uint8)
    sample = np.arange(n, dtype=np.uint32), np.ones(n, np.int64), np.array([0, n])
    root = (
        np.zeros((1, 4), np.int32),
        np.zeros((1, 8), np.uint32),
        np.array([1]),
        np.zeros((1, 1), np.int32),
    )
    layout = np.arange(48)[None], np.full(48, 256), np.zeros((1, 48 * 256), np.int64)
    terms = 2 * np.arange(1000)[:, None]
    jobs = {
        "Reading memory (NumPy's `max`)": (words.nbytes, words.max),
        "Popcount": (
            words.nbytes,
            lambda: count_events(words, terms, False, words[:1], np.empty(0)),
        ),
        "Histogram": (
            blocks.nbytes,
            lambda: [add_gradients(*Sampled.of(b, *sample), *root, *layout) for b in blocks],
        ),
    }
    speeds = [f"{size / timed(job, 9)[0] / 1e9:.1f} GB/s" for size, job in jobs.values()]
    publish("kernels", markdown(list(jobs), [speeds]))


PARTS = [default, large, checks, classes, embeddings, threads, boosted, memory, scaling]
PARTS += [predict, smooth, interfaces, start, kernels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Parquet tables with a column `label`")
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for warm in generate(2000), generate(2000, classes=3, categorical=True):
        for fit in ours(), ours("boosted", 0.2), xgboost_model(2).fit, cleanlab_model(2).fit:
            fit(warm.X, warm.given).predict(warm.X)
    for part in PARTS:
        if part.__name__ in arguments.parts or not arguments.parts:
            began = time.monotonic()
            part(arguments.folder)
            print(f"({time.monotonic() - began:.0f} s)")


if __name__ == "__main__":
    main()
