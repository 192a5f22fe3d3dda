"""Flip rates and suspects on real tables, beside cleanlab over LightGBM.

    python -m benchmarks.noise TABLES [--part rates|crowd|misfit|speed] [--keep FOLDER]

`--keep` stores cleanlab's results, which are slow to get, for the next run.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import statquery as sq
from benchmarks.common import SETTINGS, Task, clean_tables, load_task, markdown, publish, timed

GOLD_SHARE, GOLD_DRAWS = 0.1, 3


def lightgbm(threads: int = 1) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=threads, verbose=-1, random_state=0)


def out_of_fold(X: pd.DataFrame, y: np.ndarray, n_classes: int, threads: int = 1) -> np.ndarray:
    """LightGBM's probabilities from five folds, as cleanlab computes them."""
    from sklearn.model_selection import StratifiedKFold

    p = np.zeros((len(y), n_classes))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model = lightgbm(threads).fit(X.iloc[train], y[train])
        p[np.ix_(test, model.classes_)] = model.predict_proba(X.iloc[test])
    return p


def false_alarms(suspicion: np.ndarray, task: Task) -> float:
    """The share of right labels among the top k suspects, for k flipped labels."""
    wrong = task.given != task.true
    top = np.argsort(-suspicion, kind="stable")[: wrong.sum()]
    return float(1 - wrong[top].mean()) if wrong.any() else 0.0


def run_cleanlab(tasks: dict[str, Task]) -> dict[str, dict[str, Any]]:
    """Its rates and false alarms, and the floor: LightGBM on clean labels, told the matrix."""
    from cleanlab.count import estimate_py_and_noise_matrices_from_probabilities as estimate
    from cleanlab.rank import get_label_quality_scores

    first, results = tasks["clean"], {}
    clean = out_of_fold(first.X, first.true, len(first.matrix))
    for setting, task in tasks.items():
        seen, given = np.unique(task.given, return_inverse=True)
        p = clean[:, seen] if setting == "clean" else out_of_fold(task.X, given, len(seen))
        joint = clean * task.matrix[:, task.given].T
        kept = joint[np.arange(len(given)), task.given]
        results[setting] = {
            "rates": (1 - np.diag(estimate(given, p)[1])).tolist(),
            "alarms": false_alarms(-get_label_quality_scores(given, p), task),
            "floor": false_alarms(-kept / joint.sum(axis=1).clip(1e-300), task),
        }
    return results


def peer_results(path: Path, keep: Path | None) -> dict[str, dict[str, Any]]:
    stored = keep / f"{path.stem}.json" if keep else None
    if stored and stored.exists():
        return json.loads(stored.read_text())
    results = run_cleanlab({setting: load_task(path, setting) for setting in SETTINGS})
    if stored:
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_text(json.dumps(results))
    return results


def measure(path: Path, setting: str) -> dict[str, Any]:
    task = load_task(path, setting)
    model = sq.fit(task.X, task.given)
    noise, true = model.noise, 1 - np.diag(task.matrix)[model.classes]
    low, high = noise.intervals.T
    accuracy, real = model.metrics["accuracy"], 1 - task.error(model.predict(task.X_test))
    row = {"table": path.stem, "setting": setting, "true": true}
    row |= {"ours": np.abs(noise.rates - true).mean()}
    row |= {"covered": ((low <= true + 1e-9) & (true <= high + 1e-9)).mean()}
    row |= {"width": (high - low).mean(), "noise": noise}
    row |= {"claimed": abs(accuracy.value - real), "raw": abs(accuracy.observed - real)}
    if setting != "clean":
        p_wrong = sq.suspects(task.X, task.given)["p_wrong"].to_numpy()
        row["alarms"] = false_alarms(p_wrong, task)
    print(path.stem, setting, noise.rates[:4].round(3), round(row.get("alarms", 0), 3), flush=True)
    return row


def rates(folder: Path, keep: Path | None) -> None:
    paths = {path.stem: path for path in clean_tables(folder)}
    rows = [measure(path, setting) for path in paths.values() for setting in SETTINGS]
    peers = {name: peer_results(path, keep) for name, path in paths.items()}
    for row in rows:
        peer = peers[row["table"]][row["setting"]]
        row["peer"] = np.abs(peer["rates"] - row["true"]).mean()
        row |= {"peer_alarms": peer["alarms"], "floor": peer["floor"]}
    found = pd.DataFrame(rows)
    noisy = found[found["setting"] != "clean"]

    def means(name: str, frame: pd.DataFrame, by: str, columns: dict[str, str], total: str) -> None:
        table = frame.groupby(by, sort=False)[list(columns)].mean()
        table.loc[total] = noisy[list(columns)].mean()
        publish(name, markdown([by, *columns.values()], table.map("{:.3f}".format).itertuples()))

    errors = {"ours": "error", "peer": "cleanlab's error"}
    more = {"covered": "intervals that cover", "width": "their width"}
    claims = {"claimed": "error of reported accuracy", "raw": "same, uncorrected"}
    alarms = {"alarms": "false alarms", "peer_alarms": "cleanlab's", "floor": "floor"}
    means("noise-rates", found, "setting", errors | more | claims, "all three with flips")
    means("noise-suspects", noisy, "setting", alarms, "all three")
    means("noise-tables", noisy, "table", errors | alarms, "mean")
    bank = [
        [row.setting, *(f"{r:.3f} ({a:.3f} to {b:.3f})" for r, a, b in _bounds(row.noise))]
        for row in found[found["table"] == "bank_marketing"].itertuples()
    ]
    publish("noise-overlap", markdown(["setting", "larger class", "smaller class"], bank))


def _bounds(noise: Any) -> np.ndarray:
    return np.c_[noise.rates, noise.intervals]


def crowd(folder: Path, keep: Path | None) -> None:
    rows = []
    for path in sorted(folder.glob("noisy_*.parquet")):
        X, test = pd.read_parquet(path), pd.read_parquet(str(path).replace("noisy_", "heldout_"))
        given, true, answers = X.pop("label"), X.pop("gold"), test.pop("label").to_numpy()

        def error(model: Any, test: pd.DataFrame = test, answers: np.ndarray = answers) -> float:
            return float(np.mean(model.predict(test) != answers))

        draws = []
        for seed in range(GOLD_DRAWS):
            checked = np.random.default_rng(seed).permutation(len(X)) < GOLD_SHARE * len(X)
            with_gold = sq.fit(X, given, gold=true.where(checked))
            draws.append([error(with_gold), error(sq.fit(X[checked], true[checked], noise=0))])
        errors = [error(sq.fit(X, given, noise=0)), error(sq.fit(X, given)), *np.mean(draws, 0)]
        rows.append([path.stem, *(f"{each:.3f}" for each in errors)])
        print(rows[-1], flush=True)
    header = ["table", "`noise=0`", "default", "10% `gold`", "those 10% alone"]
    publish("noise-crowd", markdown(header, rows))


def misfit(folder: Path, keep: Path | None) -> None:
    task, rows = load_task(folder / "adult.parquet", "clean"), []
    flipped = task.true ^ (np.random.default_rng(0).random(len(task.true)) < 0.3)
    for name, flips in ("conjunction", 0), ("rules", 0), ("auto", 0), ("auto", 30):
        model = sq.fit(task.X, flipped if flips else task.true, model=name)
        shown = ", ".join(f"{rate:.3f}" for rate in model.noise.rates)
        figures = model.metrics["accuracy"], f"{1 - task.error(model.predict(task.X_test)):.3f}"
        rows.append([f"`{name}`", f"{flips}%", shown, *figures])
    header = ["model", "flipped", "estimated rates", "reported accuracy", "test accuracy"]
    publish("noise-misfit", markdown(header, rows))


def speed(folder: Path, keep: Path | None) -> None:
    from cleanlab.filter import find_label_issues

    def peer(task: Task) -> np.ndarray:
        seen, given = np.unique(task.given, return_inverse=True)
        return find_label_issues(given, out_of_fold(task.X, given, len(seen), 2), n_jobs=1)

    tasks = {path.stem: load_task(path, "uniform20") for path in clean_tables(folder)}
    for warm in tasks["banknote"], tasks["car"]:
        peer(warm), sq.suspects(warm.X, warm.given)
    seconds = {
        name: [
            timed(lambda task=task: peer(task), 1)[0],
            timed(lambda task=task: sq.suspects(task.X, task.given, threads=2), 1)[0],
        ]
        for name, task in tasks.items()
    }
    seconds["geometric mean"] = np.exp(np.log(list(seconds.values())).mean(axis=0))
    rows = [[name, f"{a:.2f}", f"{b:.2f}", f"{a / b:.1f}x"] for name, (a, b) in seconds.items()]
    publish("noise-speed", markdown(["table", "cleanlab, s", "`suspects`, s", "ratio"], rows))


def main() -> None:
    parts = {part.__name__: part for part in (rates, crowd, misfit, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.part or parts:
        parts[name](arguments.tables, arguments.keep)


if __name__ == "__main__":
    main()
