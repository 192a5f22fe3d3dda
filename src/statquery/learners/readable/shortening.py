"""Fitting a rule list into fewer conditions, by local search on its number of right answers.

The one move is to change a condition. To drop it is to make it always true, and to delete its rule
is to make it never true. Spare conditions and rules, which start as those two, let the list grow.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statquery.expressions import And, Const, Expr, all_of
from statquery.learners.readable.cuts import EMPTY, best_side
from statquery.learners.readable.queries import Outcomes, Rule, Stakes
from statquery.learners.readable.search import CutSearch
from statquery.progress import advance
from statquery.queries.kinds import ALWAYS

CYCLES = 6  # of growing past the limit and shrinking back; twice as many gained nothing
GROWTH = 4  # conditions added in a cycle, at most
REMOVED = 1 / 3  # of the excess in one pass, since each removal changes what the others cost
LEAST_GAIN = 2.0  # right answers, below which a change may be chance
MAX_RULE_LENGTH = 12  # nobody reads a longer one
NEVER = Const(False)


class Edit(NamedTuple):
    """The rule that would take a `place` in the list, and the conditions that it adds."""

    gain: float  # in right answers; for each condition, if it removes several
    growth: int
    place: int
    rule: Rule


def shorten(
    search: CutSearch, tests: Sequence[Expr], columns: np.ndarray, parts: int, room: int
) -> list[Expr]:
    """The rules' tests, with at most `room` conditions in all, by the rows in `parts`."""
    oracle, worth = search.oracle, search.likelihood.weights
    rules = [Rule(test.terms if isinstance(test, And) else (test,), 0) for test in [*tests, ALWAYS]]
    rng = np.random.default_rng(oracle.seed)
    fitting: list[tuple[float, list[Rule]]] = []
    while True:
        advance("Shortening")
        masses = oracle.measure(Outcomes(search.bins, rules, parts=parts), search.tolerance) @ worth
        rules = [rule._replace(label=k) for rule, k in zip(rules, masses.argmax(1), strict=True)]
        excess = sum(test.size for rule in rules for test in rule.conditions) - room
        if excess <= 0:
            fitting.append((masses.max(axis=1).sum() - excess * LEAST_GAIN / 2, rules))
            if len(fitting) > CYCLES:
                break
        rules = _with_spares(rules, masses if excess <= 0 else None, rng)
        query = Stakes(search.bins, rules, worth.T, parts=parts)
        edits = _edits(search, rules, oracle.measure(query, search.tolerance), columns)
        rules = _edited(rules, edits, -math.ceil(REMOVED * excess) if excess > 0 else GROWTH)
    order = {name: j for j, name in enumerate(search.grid.names)}
    return [
        all_of(sorted(rule.conditions, key=lambda test: (order[test.columns()[0]], str(test))))
        for rule in max(fitting, key=lambda pair: pair[0])[1][:-1]
    ]


def _with_spares(
    rules: list[Rule], masses: np.ndarray | None, rng: np.random.Generator
) -> list[Rule]:
    """Each rule ends in a spare condition. With `masses`, a spare rule goes before each, for a
    class that is often missed from there on."""
    padded = [*(Rule((*rule.conditions, ALWAYS), rule.label) for rule in rules[:-1]), rules[-1]]
    if masses is None:
        return padded
    missed = masses.clip(0) * (masses < masses.max(axis=1, keepdims=True))
    missed += missed[::-1].cumsum(axis=0)[::-1] / len(rules)
    labels = (missed * rng.random(missed.shape)).argmax(axis=1)
    pairs = zip(labels, padded, strict=True)
    return [own for label, rule in pairs for own in (Rule((NEVER,), label), rule)]


def _edits(
    search: CutSearch, rules: list[Rule], stakes: np.ndarray, columns: np.ndarray
) -> list[Edit]:
    """For each condition: the best one in its place, and doing without it or its rule."""
    grid, edits, first = search.grid, [], 0
    totals = stakes[:, : grid.sizes[0]].sum(axis=1) @ (1, -1)
    for place, (tests, label) in enumerate(rules[:-1]):
        size, last = len(tests) - 1, first + len(tests) - 1
        now = totals[last] if size else 0.0
        for i, own in enumerate(range(first, last + 1)):
            others = tests[:i] + tests[i + 1 :]
            gain, j, wanted = best_side(stakes[own], grid.offsets, grid.categorical, columns)
            if gain > max(now, totals[own], 0) + LEAST_GAIN and (
                i < size or size < MAX_RULE_LENGTH
            ):
                occupied = stakes[own, grid.offsets[j] : grid.offsets[j + 1]].sum(axis=1) > EMPTY
                negated = wanted[0]  # only a negation holds where the value is missing
                bins = np.flatnonzero(occupied & (wanted != negated)).tolist()
                test = search.conditions(j, tuple(bins), occupied)[int(negated)]
                edits.append(Edit(gain - now, int(i == size), place, Rule((*others, test), label)))
            if i < size > 1:
                edits.append(Edit(totals[own] - now, -1, place, Rule(others, label)))
        if size:
            edits.append(Edit(-now / size, -size, place, Rule((NEVER,), label)))
        first = last + 1
    return edits


def _edited(rules: list[Rule], edits: list[Edit], growth: int) -> list[Rule]:
    """With the best edits that change its size by about `growth`, then others that cost no room,
    and without spares. A class gets only one, since its rules may stand in for each other."""
    wanted: list[Edit] = []
    edits = sorted(edits, key=lambda edit: -edit.gain)
    for edit in edits:
        if edit.growth * growth > 0 and sum(abs(own.growth) for own in wanted) < abs(growth):
            wanted.append(edit)
    free, rules = [edit for edit in edits if edit.growth <= 0 <= edit.gain], list(rules)
    for edit in {edit.rule.label: edit for edit in reversed(wanted + free)}.values():
        rules[edit.place] = edit.rule
    real = [Rule(tuple(test for test in tests if test.size), k) for tests, k in rules[:-1]]
    return [*(rule for rule in real if rule.conditions), rules[-1]]
