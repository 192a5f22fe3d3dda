"""Free text against logistic regression: `python -m benchmarks.text FOLDER [--million]`.

FOLDER has NAME_items.parquet (`item`, `text`, `gold`, `split`), with the training labels in its
column `label` or as votes in NAME_votes.parquet. The peers and statquery run on one thread, and
all is timed by the processor's clock. Set STATQUERY_CACHE to keep the embeddings between runs.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.classification import CleanLearning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import statquery as sq
from benchmarks.common import flip, flip_matrix, markdown, publish
from statquery.features.encoder import find_encoder

COMMANDS = (
    "fit t.csv --label label --out t.sq",
    "predict t.sq t.csv --out p.parquet",
    "suspects t.csv --label label --out s.parquet",
)
PEAK = """import sys, statquery.cli
assert statquery.cli.run(sys.argv[1:]) == 0
print(*(line for line in open("/proc/self/status") if line.startswith("VmHWM")))"""


def load(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows, with classes as numbers. `label` is -1 where nobody voted."""
    rows = pd.read_parquet(path)
    if "label" not in rows:
        votes = pd.read_parquet(str(path).replace("_items", "_votes"))
        counts = pd.crosstab(votes.item, votes.label)
        ties = np.random.default_rng(0).random(counts.shape) / 2
        rows["label"] = rows.item.map((counts + ties).idxmax(axis=1))
    classes = pd.Index(np.unique(rows.gold))
    rows = rows.assign(gold=classes.get_indexer(rows.gold), label=classes.get_indexer(rows.label))
    rows = rows.sample(frac=1, random_state=0)
    return rows[rows.split == "train"], rows[rows.split == "test"]


def regression() -> LogisticRegressionCV:
    """Four folds, like statquery, and a grid that spans the penalties that these sets choose."""
    return LogisticRegressionCV(alphas=[10, 1, 0.1, 0.01, 0.001], cv=4, scoring="neg_log_loss")


def tfidf(texts: pd.Series, y: np.ndarray, new: pd.Series) -> np.ndarray:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    return make_pipeline(words, regression()).fit(texts, y).predict(new)


def ours(texts: pd.Series, y: np.ndarray, new: pd.Series, **options: object) -> np.ndarray:
    return sq.fit(texts.to_frame(), y, threads=1, **options).predict(new.to_frame())


def measure(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """Test errors in %, and the seconds to fit and predict."""
    found, given = {}, train[train.label >= 0]
    y, truth = given.label.to_numpy(), train.gold.to_numpy()

    def record(name: str, predicted: np.ndarray) -> None:
        found[name] = 100 * np.mean(predicted != test.gold)

    for name, learn in ("TF-IDF", tfidf), ("statquery", ours):
        start = time.process_time()
        record(name, learn(given.text, y, test.text))
        found[f"{name}, s"] = time.process_time() - start
        record(f"{name}, true labels", learn(train.text, truth, test.text))
        for setting in "uniform20", "skewed":
            flipped = flip(truth, flip_matrix(setting, truth), np.random.default_rng(0))
            record(f"{name}, {setting}", learn(train.text, flipped, test.text))
    old, new = (find_encoder(True).embed(rows.text.tolist(), 1) for rows in (given, test))
    tuned = regression().fit(old, y)
    record("Embeddings", tuned.predict(new))
    cleaner = CleanLearning(
        LogisticRegression(alpha=np.ravel(tuned.alpha_)[0]),
        seed=0,
        find_label_issues_kwargs={"n_jobs": 1},
    )
    record("cleanlab", cleaner.fit(old, y).predict(new))
    found["Best of the three"] = min(found[name] for name in ("TF-IDF", "Embeddings", "cleanlab"))
    record("`embed=True`", ours(given.text, y, test.text, embed=True))
    return found


def million(paths: list[Path]) -> str:
    """The command on a million texts, each two short ones of the same class joined."""
    rows, rng = pd.concat(load(paths[0])), np.random.default_rng(0)
    parts = [
        pd.DataFrame({"text": a + " " + b, "label": label})
        for label, own in rows.text.groupby(rows.gold)
        for a, b in [rng.choice(own.to_numpy(object), (2, 10**6 * len(own) // len(rows) + 1))]
    ]
    lines, spent = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(parts).sample(10**6, random_state=0).to_csv(f"{folder}/t.csv", index=False)
        size = Path(folder, "t.csv").stat().st_size
        for line in COMMANDS:
            command = [sys.executable, "-c", PEAK, *line.split()]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            before, spent = spent, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            peak = int(done.stdout.split()[-2]) / 1e6
            lines.append([f"`{line.split()[0]}`", f"{spent - before:.0f}", f"{peak:.1f}"])
    return markdown([f"A CSV file of {size / 1e6:.0f} MB", "Seconds", "Peak memory, GB"], lines)


def table(results: pd.DataFrame, columns: list[str]) -> str:
    rows = pd.concat([results, results.mean().to_frame("Mean").T])
    rows = rows.assign(Ratio=rows["TF-IDF, s"] / rows["statquery, s"])[columns]
    cells = [
        [name, *(f"{x:.{2 if c.endswith(', s') else 1}f}" for c, x in row.items())]
        for name, row in rows.iterrows()
    ]
    return markdown(["Set", *columns], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--million", action="store_true", help="only the large table")
    arguments = parser.parse_args()
    paths = [
        p for p in sorted(arguments.folder.glob("*_items.parquet")) if "text" in pd.read_parquet(p)
    ]
    if arguments.million:
        return publish("text-million", million(paths))
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        train, test = load(paths[0])
        for warm in tfidf, ours:
            warm(train.text[:500], train.gold[:500].to_numpy(), test.text[:10])
        found = {path.stem.removesuffix("_items"): measure(*load(path)) for path in paths}
    results = pd.DataFrame(found).T
    both, peers = ["TF-IDF", "statquery"], ["TF-IDF", "Embeddings", "cleanlab", "Best of the three"]
    publish("text-errors", table(results, [*peers, "statquery", "`embed=True`"]))
    settings = ["true labels", "uniform20", "skewed"]
    publish("text-flips", table(results, [f"{a}, {b}" for b in settings for a in both]))
    publish("text-speed", table(results, ["TF-IDF, s", "statquery, s", "Ratio"]))


if __name__ == "__main__":
    main()
