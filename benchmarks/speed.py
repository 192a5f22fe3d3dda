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
from pathlib import Path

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
from benchmarks.generated import generate
from benchmarks.peers import cleanlab_model, lightgbm_model
from statquery.kernels.counts import count_events
from statquery.kernels.trees import add_gradients
from statquery.sklearn import NoisyClassifier
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles

SEED = 2027  # none of the tables that the defaults were chosen on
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


def ours(model="auto", noise="auto", threads=2):
    return lambda X, y: sq.fit(X, y, model=model, noise=noise, threads=threads)


def xgboost_model(threads):
    return XGBClassifier(n_jobs=threads, enable_categorical=True)


def default(folder):
    rows, ratios, errors = [], [], []
    for path in clean_tables(folder):
        task = load_task(path, "uniform20")
        mine, peer = race(task, ours()), race(task, cleanlab_model(2).fit)
        rows.append([path.stem, shown(mine), shown(peer), f"{peer[0] / mine[0]:.1f}x"])
        ratios.append(peer[0] / mine[0])
        errors.append([mine[1], peer[1]])
    means = [f"{error:.1f}%" for error in np.mean(errors, axis=0)]
    rows.append(["**mean**", *means, f"**{statistics.geometric_mean(ratios):.1f}x**"])
    task = generate(1_000_000, seed=SEED)
    mine, peer = race(task, ours()), race(task, cleanlab_model(2).fit)
    rows.append(["1,000,000 x 50", shown(mine), shown(peer), f"**{peer[0] / mine[0]:.1f}x**"])
    publish("default speed", markdown(["Table", "`sq.fit`", "cleanlab", "Ratio"], rows))


def boosted(folder):
    shapes = [
        ("100,000 x 50", 1, {"rows": 100_000}),
        ("100,000 x 50", 2, {"rows": 100_000}),
        ("100,000 x 500", 2, {"rows": 100_000, "columns": 500}),
        ("100,000 x 50, 10 classes", 2, {"rows": 100_000, "classes": 10}),
        ("300,000 x 30, categories", 2, {"rows": 300_000, "columns": 30, "categorical": True}),
        ("1,000,000 x 50", 1, {"rows": 1_000_000}),
        ("1,000,000 x 50", 2, {"rows": 1_000_000}),
        ("10,000,000 x 20", 2, {"rows": 10_000_000, "columns": 20}),
    ]
    rows = []
    for name, threads, shape in shapes:
        task = generate(**shape, seed=SEED)
        mine = race(task, ours("boosted", 0.2, threads))
        peers = [race(task, make(threads).fit) for make in (lightgbm_model, xgboost_model)]
        rows.append([name, threads, *map(shown, [mine, *peers]), f"{min(peers)[0] / mine[0]:.1f}x"])
    header = ["Table", "Threads", '`"boosted"`', "LightGBM", "XGBoost", "Ratio to the faster"]
    publish("boosted speed", markdown(header, rows))


FITS = {
    "statquery": ours("boosted", 0.2),
    "LightGBM": lambda X, y: lightgbm_model(2).fit(X, y),
    "XGBoost": lambda X, y: xgboost_model(2).fit(X, y),
}


def added_memory(name):
    """Megabytes that one fit adds at its peak. It needs a process of its own."""
    task, process = generate(1_000_000, seed=SEED), psutil.Process()
    FITS[name](task.X[:2000], task.given[:2000])
    gc.collect()
    sizes, done = [process.memory_info().rss], threading.Event()

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    FITS[name](task.X, task.given)
    done.set()
    return round((max(sizes) - sizes[0]) / 1e6)


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def memory(folder):
    call = "from benchmarks.speed import added_memory; print(added_memory({!r}))"
    sizes = [f"{python(call.format(name)).stdout.strip()} MB" for name in FITS]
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
        ratio = f"{min(seconds[1:]) / seconds[0]:.1f}x"
        rows.append([f"{len(batch):,}", *(f"{1000 * s:,.3f} ms" for s in seconds), ratio])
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
    task, fit = generate(200_000, 30, seed=SEED), ours("boosted", 0.2)
    X, table = np.ascontiguousarray(task.X), pa.table(task.X.assign(y=task.given))
    base, rows = clock(lambda: fit(X, task.given))[0], []
    with tempfile.TemporaryDirectory() as scratch:
        parquet, csv = f"{scratch}/t.parquet", f"{scratch}/t.csv"
        pa.parquet.write_table(table, parquet)
        pa.csv.write_csv(table, csv)
        command = ["fit", parquet, "--label", "y", "--model", "boosted", "--noise", "0.2"]
        jobs = {
            "pandas": (lambda: fit(task.X, task.given), None),
            "Polars": (lambda: fit(pl.from_arrow(table), "y"), lambda: pl.from_arrow(table)),
            "Arrow": (lambda: fit(table, "y"), None),
            "Parquet": (lambda: fit(parquet, "y"), lambda: pa.parquet.read_table(parquet)),
            "CSV": (lambda: fit(csv, "y"), lambda: pa.csv.read_csv(csv)),
            "`NoisyClassifier`": (
                lambda: NoisyClassifier("boosted", noise=0.2).fit(X, task.given),
                None,
            ),
            "The command, on Parquet": (
                lambda: statquery(*command),
                lambda: pa.parquet.read_table(parquet),
            ),
        }
        for name, (job, reading) in jobs.items():
            seconds, plain = clock(job)[0], base + (clock(reading)[0] if reading else 0)
            rows.append([name, f"{seconds:.2f} s", f"{plain:.2f} s", f"{seconds / plain - 1:+.0%}"])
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
    sample = np.arange(n, dtype=np.uint16), np.ones(n, np.int64), np.array([0, n])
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
            lambda: [add_gradients(b, *sample, *root, *layout) for b in blocks],
        ),
    }
    speeds = [f"{size / timed(job, 9)[0] / 1e9:.1f} GB/s" for size, job in jobs.values()]
    publish("kernels", markdown(list(jobs), [speeds]))


PARTS = [default, boosted, memory, scaling, predict, smooth, interfaces, start, kernels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Parquet tables with a column `label`")
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for warm in generate(2000), generate(2000, classes=3, categorical=True):
        for fit in ours(), *FITS.values(), cleanlab_model(2).fit:
            fit(warm.X, warm.given).predict(warm.X)
    for part in PARTS:
        if part.__name__ in arguments.parts or not arguments.parts:
            began = time.monotonic()
            part(arguments.folder)
            print(f"({time.monotonic() - began:.0f} s)")


if __name__ == "__main__":
    main()
