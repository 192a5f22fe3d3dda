"""Reviews beside other ways to spend checks: `python -m benchmarks.review DATA [SUITE ...]`.

DATA holds the clean tables, and the folders `real` and `everyday`. The true labels answer. Every
method ends in the default learner, so they differ only in the rows checked and their use.
"""

import argparse
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import statquery as sq
from benchmarks.common import DOCS, clean_tables, load_task, markdown, publish
from statquery.training import proof, spreading

ROWS, TEST_ROWS = 4000, 2000
BUDGETS = 20, 50, 200, 1000
ROUNDS = 20, 50, 100, 150, 200, 400, 600, 800, 1000
OURS, NONE, ALL = "Review", "No checks", "All labels true"
RIVALS = "Random fixes", "Fixed suspects", "Uncertainty sampling", "Checked rows alone"
CLEANLAB = "cleanlab's top 200"
# The model is the same without the further fits that only judge it.
unjudged = partial(
    mock.patch.object,
    spreading,
    "learn_from_checks",
    partial(spreading.learn_from_checks, judged=False),
)


@dataclass
class Case:
    data: pd.DataFrame
    label: Any
    truth: np.ndarray
    test: pd.DataFrame
    answers: np.ndarray
    options: dict[str, Any] = field(default_factory=dict)

    def fit(self, label: Any, rows: Any = slice(None)) -> sq.Model:
        return sq.fit(self.data.iloc[rows], label, threads=1, **self.options)

    def error(self, model: sq.Model) -> float:
        return 100 * np.mean(model.predict(self.test) != self.answers)

    def campaign(self, budgets: tuple[int, ...]) -> Any:
        """The review, each time that it reaches one of the budgets."""
        review = sq.Review(self.data, self.label, threads=1, **self.options)
        for total in (n for n in ROUNDS if n <= max(budgets)):
            batch = review.next(total - len(review.checks))
            review.record(batch, self.truth[batch.index])
            if total in budgets:
                yield total, review


def real(path: Path, seed: int, embed: bool = False) -> Case:
    rows = pd.read_parquet(path).sample(frac=1, random_state=seed)
    train = rows[rows.split == "train"][:ROWS].reset_index(drop=True)
    test, label = rows[rows.split == "test"][:TEST_ROWS], train.get("label")
    if label is None:
        votes = pd.read_parquet(str(path).replace("_items", "_votes"))
        label = sq.Votes(
            votes[votes.item.isin(train.item)], item="item", annotator="annotator", label="label"
        )
    options = {"seed": seed, "exclude": ["item"], "embed": (embed and "text" in rows) or None}
    data = train.drop(columns=["gold", "split", "label"], errors="ignore")
    return Case(data, label, train.gold.to_numpy(), test, test.gold.to_numpy(), options)


def table(path: Path, seed: int, setting: str) -> Case:
    """With "rules" it is model-labelled, by a tree of depth 3 on 60 rows and half the columns.
    With "region", rows in the top 30% of a random column all get the commonest label."""
    task = load_task(path, "clean" if setting in ("rules", "region") else setting, seed)
    data, truth, given = task.X[:ROWS], task.true[:ROWS], task.given[:ROWS]
    if setting == "rules":
        codes = numbers(data).sample(frac=0.5, axis=1, random_state=seed)
        tree = DecisionTreeClassifier(max_depth=3, random_state=seed)
        given = tree.fit(codes[:60], truth[:60]).predict(codes)
    elif setting == "region":
        above = (codes := numbers(data)) > codes.quantile(0.7)
        column = above.loc[:, above.mean() > 0.1].sample(axis=1, random_state=seed).squeeze()
        given = np.where(column, pd.Series(truth).mode()[0], truth)
    return Case(
        data, given, truth, task.X_test[:TEST_ROWS], task.true_test[:TEST_ROWS], {"seed": seed}
    )


ruled = partial(table, setting="rules")


def numbers(data: pd.DataFrame) -> pd.DataFrame:
    return data.apply(lambda c: c.cat.codes if c.dtype == "category" else c).astype(float).fillna(0)


def cleanlab_order(case: Case, given: pd.Series) -> np.ndarray:
    from cleanlab.rank import get_label_quality_scores

    rows = np.flatnonzero(given.notna())
    data, y = case.data.iloc[rows], np.unique(given[rows].to_numpy(), return_inverse=True)[1]
    if "text" in data:
        X = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(data.text)
    else:
        X = scale(numbers(data.drop(columns="item", errors="ignore")))
    learner = LogisticRegression(alpha=0.1 if "text" in data else 1)
    p = cross_val_predict(learner, X, y, cv=4, method="predict_proba")
    return rows[np.argsort(get_label_quality_scores(y, p))]


def measure(case: Case, budgets: tuple[int, ...], rivals: bool) -> dict[tuple[str, int], float]:
    """Test errors in %, by method and number of checks."""
    model = case.fit(case.label)
    found = {(NONE, 0): case.error(model), (ALL, 0): case.error(case.fit(case.truth))}
    with unjudged():
        found |= {(OURS, n): case.error(review.fit()) for n, review in case.campaign(budgets)}
    if not rivals:
        return found
    suspects = sq.suspects(case.data, case.label, threads=1, **case.options)
    given = suspects["given"].astype(object)

    def fixed(rows: np.ndarray) -> sq.Model:
        return case.fit(given.mask(given.index.isin(rows), case.truth).infer_objects())

    random = np.random.default_rng([case.options["seed"], 1]).permutation(len(given))
    likeliest, unsure = np.argsort(-suspects["p_wrong"].to_numpy()), random[:0]
    for n in budgets:
        margins = np.ptp(np.sort(model.predict_proba(case.data))[:, -2:], axis=1)
        margins[unsure] = -1
        model = fixed(unsure := np.argsort(margins)[:n])
        errors = [case.error(each) for each in (fixed(random[:n]), fixed(likeliest[:n]), model)]
        try:
            errors.append(case.error(case.fit(case.truth[random[:n]], random[:n])))
        except sq.StatqueryError:  # too few rows to learn from
            errors.append(
                100 * np.mean(pd.Series(case.truth[random[:n]]).mode()[0] != case.answers)
            )
        found |= {(name, n): error for name, error in zip(RIVALS, errors, strict=True)}
    return found | {(CLEANLAB, 200): case.error(fixed(cleanlab_order(case, given)[:200]))}


def measured(load: Any, paths: list[Path], seeds: int, *how: Any) -> pd.DataFrame:
    """A row for each table, averaged over the seeds."""
    rows = {}
    for path in paths:
        runs = pd.DataFrame([measure(load(path, seed), *how) for seed in range(seeds)])
        rows[path.stem.removesuffix("_items")] = runs.mean()
    results = pd.DataFrame(rows).T
    return results.set_axis(pd.MultiIndex.from_tuples(results.columns), axis=1)


def by_table(results: pd.DataFrame) -> str:
    rows = pd.concat([results, results.mean().to_frame("Mean").T])
    columns = [(NONE, 0), (OURS, 50), (OURS, 200), (ALL, 0)]
    header = [f"{n} checks" if n else name for name, n in columns]
    cells = [[name, *(f"{row[key]:.1f}" for key in columns)] for name, row in rows.iterrows()]
    none, ours, least = (results[key].mean() for key in ((NONE, 0), (OURS, 200), (ALL, 0)))
    undone = f"\n\n200 checks undo {(none - ours) / (none - least):.0%} of the gap."
    return markdown(["Test error, %", *header], cells) + undone


def by_budget(results: pd.DataFrame) -> str:
    means = results.mean()
    budgets = means[OURS].index
    cells = [[name, *(f"{means[name, n]:.1f}" for n in budgets)] for name in (OURS, *RIVALS)]
    rest = ". ".join(f"{name}: {means[name].iloc[0]:.1f}" for name in (NONE, CLEANLAB, ALL))
    return (
        markdown(["Mean test error, %", *(f"{n:,} checks" for n in budgets)], cells)
        + f"\n\n{rest}."
    )


def plot(means: pd.Series) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 4.4), layout="constrained").subplots()
    for name in OURS, *RIVALS:
        style = {"color": "black", "linewidth": 2.5} if name == OURS else {}
        axes.plot(means[name], marker="o", label="sq.Review" if name == OURS else name, **style)
    axes.plot(means[CLEANLAB], "k*", markersize=12, fillstyle="none", label=f"Fixing {CLEANLAB}")
    for name in NONE, ALL:
        axes.axhline(means[name, 0], color="grey", linestyle=":")
        axes.annotate(name, (BUDGETS[-1], means[name, 0] + 0.15), color="grey", ha="right")
    axes.set(xscale="log", xlabel="Rows checked", ylabel="Mean test error, %")
    axes.set(title="Ten sets with real label errors", ylim=(means[ALL, 0] - 1, means[NONE, 0] + 4))
    axes.set_xticks(BUDGETS, [f"{n:,}" for n in BUDGETS])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside right center", frameon=False)
    axes.figure.savefig(DOCS / "images" / "checks.png", dpi=110)


def coverage(cases: Iterable[Case]) -> str:
    """After 200 checks in five rounds: of the judged models on their table, and of the final model
    on the test rows, which are a sample too and in some sets differ from the training rows."""
    runs = []
    for case in cases:
        if isinstance(case.label, np.ndarray) and len(set(case.label)) == 1:
            continue  # a rule that always says the same is refused
        _, review = next(case.campaign((200,)))
        with mock.patch.object(proof, "prove", wraps=proof.prove) as spy:
            found = review.proof()
        source, *said = spy.call_args.args
        right, before, given = (source.classes[k] == case.truth for k in (*said, source.whole.y))
        own = 1 - given[source.whole.y >= 0].mean(), right.mean(), right.mean() - before.mean()
        with unjudged():
            error, earlier = case.error(review.fit()), case.error(case.fit(case.label))
        tested = own[0], 1 - error / 100, (earlier - error) / 100
        each = zip((found.wrong, found.accuracy, found.gain), own, tested, strict=True)
        runs.append(
            [
                [e.low <= x <= e.high, e.value - x, (e.high - e.low) / 2, e.low <= t <= e.high]
                for e, x, t in each
            ]
        )
    names, means = ("Share of wrong labels", "Accuracy", "Gain"), 100 * np.mean(runs, axis=0)
    cells = [[name, *(f"{x:.1f}" for x in row)] for name, row in zip(names, means, strict=True)]
    header = "Covered, %", "Bias, points", "Half width, points", "Covers the test figure, %"
    return markdown([f"{len(runs)} campaigns", *header], cells)


def speed(folder: Path) -> str:
    """On 10,000 rows. The texts are labelled by whether they have an 'and', the table at random."""
    rows = pd.read_parquet(folder / "real" / "sentiment_polarity_items.parquet")[:10_000]
    task = load_task(folder / "adult.parquet", "uniform20", 0)
    jobs = {
        "Short texts": (rows[["text"]], rows.text.str.contains(" and ") * 1, rows.gold.to_numpy()),
        "adult": (task.X[:10_000], task.given[:10_000], task.true),
    }
    cells = []
    for name, (data, label, truth) in jobs.items():
        sq.Review(data[:500], label[:500]).next()  # loads the kernels
        review, seconds = sq.Review(data.reset_index(drop=True), label, threads=1), []
        for _ in range(10):
            start = time.process_time()
            batch = review.next(50)
            seconds.append(time.process_time() - start)
            review.record(batch, truth[batch.index])
        cells.append([name, *(f"{seconds[i]:.2f}" for i in (0, 1, 4, 9))])
    return markdown(["Seconds", "First call", "After 50 checks", "After 200", "After 450"], cells)


def main() -> None:
    seeds = {"words": 3, "embed": 2, "rules": 2, "harm": 2, "coverage": 4, "speed": 1}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("suites", nargs="*", default=list(seeds), help=", ".join(seeds))
    parser.add_argument("--seeds", type=int, help=f"in place of {seeds}")
    parser.add_argument("--every", type=int, default=4, help="use one in so many of the tables")
    arguments = parser.parse_args()
    sets = sorted((arguments.folder / "real").glob("*_items.parquet"))
    tables = [*clean_tables(arguments.folder), *clean_tables(arguments.folder / "everyday")]
    tables = tables[:: arguments.every]
    warnings.simplefilter("ignore")
    for suite in arguments.suites:
        n = arguments.seeds or seeds[suite]
        if suite == "embed":
            text = by_table(measured(partial(real, embed=True), sets, n, (50, 200), False))
        elif suite in ("words", "rules"):
            load, paths = (real, sets) if suite == "words" else (ruled, tables)
            results = measured(load, paths, n, BUDGETS, True)
            text = f"{by_budget(results)}\n\n{by_table(results)}"
            if suite == "words":
                plot(results.mean())
        elif suite == "harm":
            rows = []
            for setting in "clean", "uniform20", "skewed", "region":
                errors = measured(partial(table, setting=setting), tables, n, (200,), False)
                harm = errors[OURS, 200] - errors[NONE, 0]
                figures = errors[NONE, 0].mean(), errors[OURS, 200].mean(), harm.max()
                rows.append([setting, *(f"{x:.1f}" for x in figures)])
            text = markdown(["Mean test error, %", NONE, "200 checks", "Worst rise, points"], rows)
        elif suite == "coverage":
            cases = [(real, sets), (ruled, tables)]
            text = coverage(load(p, s) for load, paths in cases for p in paths for s in range(n))
        else:
            text = speed(arguments.folder)
        publish(f"review-{suite}", text if suite == "speed" else f"{text}\n\nSeeds: {n}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
