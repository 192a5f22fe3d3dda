"""A short rule list, by covering (Kearns 1998, Section 6.1) on the likelihood of the labels.

Kearns covers with given candidates that must be pure. Here each candidate is grown, a condition
at a time, for as long as the likelihood says that it is not pure yet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import cast

import numpy as np

from statquery.expressions import And, Cases, Const, Expr, Partition, all_of
from statquery.learners.fitted import Fitted
from statquery.learners.readable.cells import CellLikelihood
from statquery.learners.readable.precision import Cells
from statquery.learners.readable.pruning import PENALTIES, Grown, grow_and_prune
from statquery.learners.readable.search import TOTAL, Asking, Cut, CutSearch
from statquery.learners.readable.shortening import MAX_RULE_LENGTH, shorten
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.queries.kinds import ALWAYS
from statquery.queries.likelihood import Folds

CANDIDATES = 3  # classes that grow a candidate for each place in the list
OVERGROWTH = 2  # of many classes, covering spends its room on the first few
REVISIONS = 3  # of a rule, each a pass over the rows
LEAST_IDLE_GAIN = 12.0  # nats a condition, that a last rule needs if it changes no prediction
FAIR_SHARE = 0.15  # of its even share of what is left to explain, that a condition must earn
LEAST_SHARE = 0.02  # of what its rule has gained, that a condition must add


def learn(oracle: Oracle, folds: Folds, *, max_conditions: int = 32) -> Fitted:
    """Add the best rule for the rows not yet covered; keep as many as held-out rows support."""
    check_option("max_conditions", max_conditions, 1, 256)
    overgrown = len(oracle.classes) > 2 and not oracle.aggregates_only
    grow = partial(_cover, room=max_conditions * (OVERGROWTH if overgrown else 1))
    finish = partial(_shortened, room=max_conditions) if overgrown else None
    return grow_and_prune(oracle, folds, grow, max_conditions, finish)


@dataclass(frozen=True, eq=False)
class Step:
    """A condition, the cut it came from, and the counts of the rule up to and including it."""

    condition: Expr
    cut: Cut
    counts: np.ndarray


class Draft:
    """A rule for one class, in the making."""

    def __init__(
        self, search: CutSearch, columns: np.ndarray, k: int, shares: np.ndarray, fair_share: float
    ) -> None:
        self.search, self.columns = search, columns
        self.likelihood, self._merge = search.likelihood.versus_rest(k, shares)
        self.chance_gain = math.log(len(columns)) + 1  # what the best useless column gains
        self.penalty, self.share = max(self.chance_gain, fair_share), shares[k]
        self.steps: list[Step] = []
        self.next_gain = 0.0  # of the best condition that the rule goes without

    def merged(self, counts: np.ndarray) -> np.ndarray:
        """Counts of the other labels and of this one, in each stratum."""
        return (counts.reshape(-1, len(self._merge)) @ self._merge).reshape(*counts.shape[:-1], -1)

    def best_step(self, histogram: np.ndarray) -> Step | None:
        """The side of the region's best cut that is richer in the class."""
        cut = self.search.cut(self.merged(histogram), self.columns, self.likelihood)
        if cut.gain <= 0:
            return None
        sides = self.search.sides(histogram, cut)
        shares = self.likelihood.shares(self.merged(np.array([counts for _, counts in sides])))
        condition, counts = sides[shares[:, 1].argmax()]
        return Step(condition, cut, counts)

    @property
    def least_gain(self) -> float:
        return max(self.penalty, LEAST_SHARE * sum(step.cut.gain for step in self.steps))

    def extend(self, histogram: np.ndarray) -> bool:
        """Add a condition; one that does not pay is borne only if the last did, or as the first."""
        step = self.best_step(histogram)
        self.next_gain = step.cut.gain if step else 0.0
        if step is None or (
            len(self.steps) > 1 and max(step.cut.gain, self.steps[-1].cut.gain) < self.least_gain
        ):
            return False
        self.steps.append(step)
        self.next_gain = 0.0
        return step.cut.gain > self.least_gain / 2 or len(self.steps) < 2

    def cut_back(self) -> None:
        profits = np.cumsum([step.cut.gain - self.least_gain for step in self.steps])
        if surplus := self.steps[profits.argmax() + 1 :]:
            self.next_gain = surplus[0].cut.gain
            del self.steps[-len(surplus) :]

    def merit(self, left: np.ndarray) -> float:
        """Its gain, less its penalty and what it gives up for good. Ties go to the rarer class."""
        gain = self.search.likelihood.gain(left, self.steps[-1].counts)
        penalty = sum(self.penalty + step.cut.cost for step in self.steps)
        return gain - penalty - max(self.next_gain - self.chance_gain, 0) - self.share

    def rule(self) -> Expr:
        """Its conditions, in the order of the table's columns."""
        steps = sorted(self.steps, key=lambda step: (step.cut.column, step.cut.bins))
        return all_of(step.condition for step in steps)

    def region(self, left: Expr, without: Step | None = None) -> Expr:
        return And((left, *(step.condition for step in self.steps if step is not without)))

    def revise(self, histograms: np.ndarray) -> bool:
        """Given the rule's histograms without each condition, drop or replace the weakest."""
        counts, steps = self.steps[-1].counts, self.steps
        gains = [
            self.likelihood.gain(self.merged(histogram[TOTAL]), self.merged(counts)) - step.cut.cost
            for histogram, step in zip(histograms, steps, strict=True)
        ]
        if gains[i := int(np.argmin(gains))] < self.penalty / 2:
            del steps[i]
            steps[-1] = replace(steps[-1], counts=histograms[i, TOTAL])
            return True
        alternatives = [self.best_step(histogram) for histogram in histograms[:-1]]
        margins = [
            alternative.cut.gain - gain if alternative else 0
            for alternative, gain in zip(alternatives, gains, strict=False)
        ]
        if (alternative := alternatives[i := int(np.argmax(margins))]) and margins[i] > 1:
            del steps[i]
            steps.append(alternative)
            return True
        return False


def _cover(search: CutSearch, columns: np.ndarray, room: int) -> Asking[Grown]:
    likelihood = search.likelihood
    left: Expr = ALWAYS
    (histogram,) = yield [left]
    grown = RuleList(likelihood, [], [], [], [left], [histogram[TOTAL].copy()])
    insignificant = 0
    while room and insignificant < 2:
        draft = yield from _best_rule(search, columns, left, histogram, room)
        if draft is None:
            break
        rule, counts = draft.rule(), draft.steps[-1].counts
        gain = likelihood.gain(histogram[TOTAL], counts) - sum(
            step.cut.cost for step in draft.steps
        )
        left, room = all_of([left, ~rule]), room - len(draft.steps)
        grown.add(rule, counts, gain, left)
        insignificant = insignificant + 1 if gain < draft.chance_gain * len(draft.steps) else 0
        if room and insignificant < 2:
            (histogram,) = yield [left]
    return grown


def _best_rule(
    search: CutSearch, columns: np.ndarray, left: Expr, histogram: np.ndarray, room: int
) -> Asking[Draft | None]:
    """Grow a rule on the rows `left` for each promising class, and revise the best."""
    shares = search.likelihood.shares(histogram[TOTAL])
    fair_share, longest = (
        FAIR_SHARE * search.likelihood.unexplained(histogram[TOTAL]) / (room + 4),
        min(room, MAX_RULE_LENGTH),
    )
    drafts = [
        Draft(search, columns, k, shares, fair_share) for k in np.argsort(-shares)[: 2 * CANDIDATES]
    ]
    drafts = [draft for draft in drafts if draft.extend(histogram)]
    growing = drafts = sorted(drafts, key=lambda draft: -draft.steps[0].cut.gain)[:CANDIDATES]
    if not drafts:
        return None
    while growing := [draft for draft in growing if len(draft.steps) < longest]:
        histograms = yield [draft.region(left) for draft in growing]
        growing = [
            draft for draft, own in zip(growing, histograms, strict=True) if draft.extend(own)
        ]
    for draft in drafts:
        draft.cut_back()
    best = max(drafts, key=lambda draft: draft.merit(histogram[TOTAL]))
    for _ in range(REVISIONS):
        if len(best.steps) < 2:
            break
        if not best.revise((yield [best.region(left, step) for step in best.steps])):
            break
    return best


def _shortened(
    search: CutSearch, cells: Cells, columns: np.ndarray, parts: int, room: int
) -> Cells:
    if cells[0].size <= room:
        return cells
    rules = shorten(search, cast(Cases, cells[0].cell).conditions, columns, parts, room)
    left = [*accumulate([ALWAYS, *rules], lambda rest, rule: all_of([rest, ~rule]))]
    (counts,) = search.counts([left], [parts])
    covered = (counts[:-1] - counts[1:]).clip(0)
    return RuleList(search.likelihood, rules, [*covered], [], left, [*counts]).first(len(rules))


@dataclass
class RuleList(Grown):
    """`left[i]` is the region that the first i rules leave over."""

    likelihood: CellLikelihood
    rules: list[Expr]
    counts: list[np.ndarray]
    gains: list[float]
    left: list[Expr]
    left_counts: list[np.ndarray]

    def add(self, rule: Expr, counts: np.ndarray, gain: float, left: Expr) -> None:
        self.rules.append(rule)
        self.counts.append(counts.copy())
        self.gains.append(gain)
        self.left.append(left)
        self.left_counts.append((self.left_counts[-1] - counts).clip(0))

    @cached_property
    def _lengths(self) -> np.ndarray:
        """At each penalty, the number of rules that pays best."""
        sizes = np.cumsum([0, *(rule.size for rule in self.rules)])
        return (np.cumsum([0, *self.gains]) - PENALTIES[:, None] * sizes).argmax(axis=1)

    @cached_property
    def _shares(self) -> tuple[np.ndarray, np.ndarray]:
        """In each rule's cell, and in what is left before each rule and after the last."""
        left = self.likelihood.shares(np.array(self.left_counts))
        left = self.likelihood.shares(np.array(self.left_counts), np.vstack([left[:1], left[:-1]]))
        counts = np.reshape(self.counts, (len(self.rules), len(self.left_counts[0])))
        return self.likelihood.shares(counts, left[:-1]), left

    def regions(self) -> Sequence[Expr]:
        return self.left

    def judge(self, counts: np.ndarray) -> np.ndarray:
        covered = self.likelihood.log_likelihood(counts[:-1] - counts[1:], self._shares[0])
        fit = np.cumsum([0, *covered]) + self.likelihood.log_likelihood(counts, self._shares[1])
        return fit[self._lengths]

    def pruned(self, penalty: int) -> Cells:
        n = int(self._lengths[penalty])
        covered, left = (shares.argmax(axis=1) for shares in self._shares)
        while (
            n
            and covered[n - 1] == left[n]
            and self.gains[n - 1] < LEAST_IDLE_GAIN * self.rules[n - 1].size
        ):
            n -= 1
        return self.first(n)

    def first(self, n: int) -> Cells:
        cell = Cases(tuple(self.rules[:n]), tuple(map(Const, range(n))), Const(n))
        table = np.vstack([self._shares[0][:n], self._shares[1][n]])
        cells = [And(pair) for pair in zip(self.left[:n], self.rules, strict=False)]
        return Partition(cell, table.argmax(axis=1), table), [*cells, self.left[n]]
