"""Checked rows: what they say of the noise, and whether they can be trusted to say it."""

from dataclasses import dataclass

import numpy as np

from statquery.noise.held_out import held_out_sum
from statquery.oracles import Oracle
from statquery.queries.predictions import Predictions, Predictor, crosstab

ENOUGH = 30  # checked rows from which they set the rates and metrics on their own
NOT_RANDOM_Z = 3.4  # a fair sample fails one of the four tests about once in 400 times
DEPENDENT_Z = 2.6
SCORE_BINS = 256


@dataclass(frozen=True)
class Gold:
    counts: np.ndarray  # (classes, classes): checked label against given label
    random: bool  # whether they look like a random sample of the rows
    dependent: bool  # whether their errors depend on the features
    n_checked: int = 0
    n_wrong: int = 0

    @classmethod
    def of(cls, oracle: Oracle, predictor: Predictor) -> Gold:
        n_classes = len(oracle.classes)
        sums = held_out_sum(oracle, predictor, _tally)
        ends = np.cumsum([n_classes**2, 2 * n_classes, 2 * SCORE_BINS])
        counts, labels, scores, moments = np.split(sums[:-2], ends)
        n_wrong, by_design = sums[-2:]
        counts = counts.reshape(n_classes, n_classes)
        random = _look_random(labels.reshape(2, -1), scores.reshape(2, -1))
        # Corrections alone, with no confirmed label, are no sample whatever their scores.
        random &= bool(np.trace(counts) > 0 or counts.sum() < 5)
        random = bool(counts.any()) if by_design else random
        dependent = random and _depend(counts, *moments.reshape(3, -1))
        return cls(counts, random, dependent, round(labels[n_classes:].sum()), round(n_wrong))

    @property
    def decisive(self) -> bool:
        return self.random and round(self.counts.sum()) >= ENOUGH

    @property
    def notes(self) -> tuple[str, ...]:
        n = f"{self.n_checked:,}"
        if not self.random:
            return (
                f"The {n} checked rows are not a random sample: they differ from the rest in label "
                "or score. Their labels are used, but they set no rate or metric.",
            )
        if self.dependent:
            return (
                f"The {n} checked rows show that errors depend on the features, not on the class "
                "alone. Rates are averages, and only figures from checked rows can be trusted.",
            )
        return ()

    def effective(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each true class, wrong and all labels in a plain sample worth as much as this one.

        All rows tell how common each label is, so the checked ones are weighted to match, within
        two strata per class: labelled so, or not.
        """
        counts, n = self.counts, self.counts.sum()
        right, labelled = np.diag(counts), counts.sum(axis=0)
        wrong, share = counts.sum(axis=1) - right, given / given.sum()
        kept, lost = right * share / labelled.clip(1), wrong * (1 - share) / (n - labelled).clip(1)
        rates = lost / (lost + kept).clip(1e-12)
        known = (1 - rates) * wrong / (n - labelled).clip(1) + rates * right / labelled.clip(1)
        # Half of the gain in theory: a likelihood this simple is too sure in small samples.
        size = (right + wrong) / (1 - 0.5 * known * (1 - n / given.sum()))
        return rates * size, size


def _tally(rows: Predictions) -> np.ndarray:
    k, checked, every = rows.n_classes, rows.gold >= 0, np.arange(len(rows))
    true, given = rows.gold[checked], rows.given[checked]
    score, ranks = rows.p[checked, true], rows.bins(SCORE_BINS)[every, rows.given]
    audit = rows.audit[checked]
    parts = [
        crosstab((k, k), true, given, weights=audit),
        crosstab((2, k), checked, rows.given, weights=rows.multiplicity),
        crosstab((2, SCORE_BINS), checked, ranks, weights=rows.multiplicity),
        *(
            crosstab((k,), true, weights=audit * v)
            for v in (score, score**2, score * (true != given))
        ),
        np.array([np.sum(true != given), rows.block.audit is not None]),
    ]
    return np.concatenate([part.ravel() for part in parts])


def _look_random(labels: np.ndarray, scores: np.ndarray) -> bool:
    """Compare checked rows with all rows: by label, and by the rank of that label's score."""
    n, total = labels[1].sum(), labels.sum()
    if not 0 < n < total:
        return True
    unchecked = 1 - n / total
    mass = scores.sum(axis=0) / total
    rank = mass.cumsum() - mass / 2
    zs = [g_test(labels[1], labels.sum(axis=0), unchecked)]
    for values in (rank, np.abs(rank - 0.5)):
        centred = values - mass @ values
        zs.append(abs(scores[1] @ centred) / np.sqrt(n * unchecked * (mass @ centred**2) + 1e-12))
    bands = np.searchsorted([0.01, 0.03, 0.1, 0.25], rank)
    seen, every = (np.bincount(bands, counts) for counts in (scores[1], mass))
    return bool(max(*zs, g_test(seen, every, unchecked)) < NOT_RANDOM_Z)


def g_test(seen: np.ndarray, population: np.ndarray, unchecked: float) -> float:
    """The likelihood-ratio statistic as a normal deviate (Wilson and Hilferty)."""
    expected, dof = population * seen.sum() / population.sum(), np.count_nonzero(population) - 1
    if dof < 1:
        return 0.0
    some = seen > 0
    g = 2 * seen[some] @ np.log(seen[some] / expected[some]) / unchecked
    return float((np.cbrt(g / dof) - 1 + 2 / (9 * dof)) / np.sqrt(2 / (9 * dof)))


def _depend(counts: np.ndarray, total: np.ndarray, squares: np.ndarray, wrong: np.ndarray) -> bool:
    """Within a true class, do the mislabelled rows score differently from the others?"""
    n = counts.sum(axis=1).clip(1)
    n_wrong = counts.sum(axis=1) - np.diag(counts)
    variance = n_wrong * (n - n_wrong) / n * (squares - total**2 / n) / (n - 1).clip(1)
    excess = (wrong - n_wrong * total / n).sum()
    return bool(abs(excess) > DEPENDENT_Z * np.sqrt(max(variance.sum(), 0) + 1e-9))
