"""Error on true test labels after training on flipped ones, beside the peers."""

import argparse
import json
import warnings
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

import statquery as sq
from benchmarks.common import DOCS, SETTINGS, Task, clean_tables, load_task, markdown, publish
from benchmarks.peers import PEERS

NOISY = list(SETTINGS[1:])


def ours(told: bool, **options):
    def run(task: Task):
        seen = sorted(set(task.given))
        matrix = task.matrix[seen][:, seen]
        noise = matrix / matrix.sum(axis=1, keepdims=True) if told else "auto"
        return sq.fit(task.X, task.given, noise=noise, threads=1, **options).predict(task.X_test)

    return run


OURS = {
    "statquery": ours(told=False),
    "statquery, thorough": ours(told=False, effort="thorough"),
    "statquery, told the noise": ours(told=True),
}


def measure(folder: Path, methods: dict, kept: Path | None) -> pd.DataFrame:
    """Errors in points, by table and setting. The peers' are seeded, so `kept` may hold them."""
    known = json.loads(kept.read_text()) if kept and kept.exists() else {}
    errors = {}
    for path in sorted(clean_tables(folder), key=lambda path: path.stat().st_size):
        for setting in SETTINGS:
            task = load_task(path, setting)
            for name, method in methods.items():
                key = f"{path.stem}|{setting}|{name}"
                if name in OURS or key not in known:
                    known[key] = 100 * task.error(method(task))
                errors.setdefault(name, {})[path.stem, setting] = known[key]
            if kept:
                kept.write_text(json.dumps(known))
        print(path.stem, flush=True)
    return pd.DataFrame(errors).sort_index()


def report(errors: pd.DataFrame) -> None:
    excess = errors.sub(errors["LightGBM"].xs("clean", level=1), axis=0, level=0)
    excess["best peer of each setting"] = pd.concat(
        own[own.mean().idxmin()] for _, own in excess[list(PEERS)].groupby(level=1)
    )
    means = excess.groupby(level=1).mean().loc[list(SETTINGS)].T
    means["excess error"] = means[NOISY].mean(axis=1)
    rows = [[name, *(f"{value:.2f}" for value in row)] for name, row in means.iterrows()]
    publish("accuracy", markdown(["Method", *means.columns], rows))
    by_table = errors.drop("clean", level=1).groupby(level=0).mean()
    by_table.insert(0, "LightGBM, clean labels", errors["LightGBM"].xs("clean", level=1))
    rows = [[name, *(f"{value:.1f}" for value in row)] for name, row in by_table.iterrows()]
    publish("accuracy by table", markdown(["Table", *by_table.columns], rows))
    plot(means.loc[[*OURS, *PEERS], "excess error"].sort_values(ascending=False))


def plot(excess: pd.Series) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    colours = ["#1f6f8b" if name in OURS else "#a0a8ad" for name in excess.index]
    axes.bar_label(axes.barh(excess.index, excess, color=colours), fmt="%.1f", padding=3)
    axes.set_xlabel("Points of error above LightGBM on clean labels")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "accuracy.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Parquet tables with a column `label`")
    parser.add_argument("--keep", type=Path, help="a file that keeps the peers' errors for reruns")
    parser.add_argument("--peers-only", action="store_true", help="only fill that file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        methods = PEERS if arguments.peers_only else OURS | PEERS
        errors = measure(arguments.folder, methods, arguments.keep)
    if not arguments.peers_only:
        report(errors)


if __name__ == "__main__":
    main()
