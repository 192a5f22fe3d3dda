"""Every job through every interface, on a table that grows tenfold twice.

python -m benchmarks.jobs [ROWS ...]
"""

import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import statquery as sq
from benchmarks.common import markdown, publish, timed
from benchmarks.generated import generate
from tests.engines.servers import postgres_cluster, spark_session, upload

SIZES, SEED, CHECKS = (5_000, 50_000, 500_000), 2027, 200
VOTERS = ["ann", "bo", "cy"]
ROLES = ["label", "note", "day", "gold", "old", "new", *VOTERS]


def table(n: int) -> pd.DataFrame:
    """Ten columns, a text, a date, three votes, two models' predictions, and `CHECKS` checks. The
    label is that of a rule, which is wrong where c9 is high."""
    task, rng = generate(n, 10, setting="clean", seed=SEED, test_rows=0), np.random.default_rng(0)
    spelled = np.array(
        ["".join(word) for word in rng.choice([*"aeioukmnprst"], (40_000, 6))], object
    )
    words = rng.zipf(1.3, (n, 12)) % 20_000 * 2 + task.true[:, None] * (rng.random((n, 12)) < 0.2)
    guesses = {name: task.true ^ (rng.random(n) < 0.2) for name in ("old", "new", *VOTERS)}
    return task.X.assign(
        label=task.true ^ (task.X["c9"] > 1),
        note=[" ".join(row) for row in spelled[words]],
        day=np.datetime64("2024-01-01") + rng.integers(700, size=n),
        gold=np.where(rng.permutation(n) < CHECKS, task.true, np.nan),
        **guesses,
    )


def others(*used: str) -> list[str]:
    return [name for name in ROLES if name not in used]


def jobs(model: sq.Model, folder: Path) -> dict:
    """For each job: the call, and the command's arguments after its name and the data."""
    model.save(saved := folder / "model.sq")
    votes, fit, out = sq.Votes(VOTERS), "fit {} --label label", f"--out {folder}/out.parquet"

    def job(call, command, *used, **options):
        flags = "".join(f" --exclude {name}" for name in others(*used))
        return partial(call, exclude=others(*used), **options), command + flags

    def review(data, **options):
        return sq.Review(data, "label", **options).next(50)

    return {
        "`fit`": job(sq.fit, fit, "label", label="label"),
        "with text": job(sq.fit, fit, "label", "note", label="label"),
        "with votes": job(sq.fit, "fit {} --votes " + ",".join(VOTERS), *VOTERS, label=votes),
        "with checks": job(
            sq.fit, f"{fit} --gold gold", "label", "gold", label="label", gold="gold"
        ),
        "with `time`": job(sq.fit, f"{fit} --time day", "label", "day", label="label", time="day"),
        "`suspects`": job(
            sq.suspects, f"suspects {{}} --label label {out}", "label", label="label"
        ),
        "`consensus`": job(
            partial(sq.consensus, votes),
            f"consensus {{}} --votes {','.join(VOTERS)} {out}",
            *VOTERS,
        ),
        "A review's first batch": job(
            review,
            f"suspects {{}} --label label --checks {folder}/checks.csv --choose --sample 50 {out}",
            "label",
        ),
        "`compare`": (
            partial(sq.compare, label="label", first="old", second="new", gold="gold"),
            "compare {} --label label --first old --second new --gold gold",
        ),
        "`predict`": (model.predict, f"predict {saved} {{}} {out}"),
        "`explain`": (model.explain, f"predict {saved} {{}} --explain 3 {out}"),
    }


def run(call, data) -> None:
    """Spark is lazy, so its result is written, to nowhere."""
    result = call(data)
    if hasattr(rows := getattr(result, "labels", result), "sparkSession"):
        rows.write.format("noop").mode("overwrite").save()


def command(arguments: str, path: Path) -> None:
    path.with_name("checks.csv").unlink(missing_ok=True)
    words = [path if word == "{}" else word for word in arguments.split()]
    subprocess.run([sys.executable, "-m", "statquery", *words], check=True, capture_output=True)


def main(sizes: tuple[int, ...]) -> None:
    warnings.simplefilter("ignore")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, spark = map(stack.enter_context, (postgres_cluster(), spark_session("local[*]", "4g")))
        every = jobs(sq.fit(table(sizes[0]), "label", exclude=others("label")), folder)
        seconds: dict[str, dict[str, list[float]]] = {name: {} for name in every}
        for n in (1000, *sizes):  # the first warms up
            frame, parquet, csv = table(n), folder / f"{n}.parquet", folder / f"{n}.csv"
            frame.to_parquet(parquet, row_group_size=100_000)
            frame.to_csv(csv, index=False)
            upload(url, "t", pa.table(frame))
            sources = {"Frame": frame, "Parquet": parquet, "CSV": csv}
            sources |= {
                "PostgreSQL": sq.postgres(url, "t"),
                "Spark": spark.read.parquet(str(parquet)),
            }
            for name, (call, arguments) in every.items():
                runs = {way: partial(run, call, data) for way, data in sources.items()}
                runs["The command"] = partial(command, arguments, parquet)
                for way, job in runs.items():
                    seconds[name].setdefault(way, []).append(timed(job, 1)[0])
                print(n, name, *(f"{own[-1]:.2f}" for own in seconds[name].values()), flush=True)
    rows = [
        [
            name,
            *(
                ", ".join(f"{s:.2g}" if s < 10 else f"{s:.0f}" for s in own[1:])
                for own in by_way.values()
            ),
        ]
        for name, by_way in seconds.items()
    ]
    publish("jobs", markdown(["Seconds", *seconds["`fit`"]], rows))


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or SIZES)
