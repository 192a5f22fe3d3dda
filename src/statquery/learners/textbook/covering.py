"""The covering method (Kearns 1998, section 6.1), and the formulas that it learns."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from statquery.expressions import And, Expr, all_of, any_of
from statquery.features.frame import Frame
from statquery.learners.textbook.limits import check_accuracy, negligible, simulating
from statquery.learners.textbook.literals import TableLiterals, literals_of, terms_of
from statquery.learners.textbook.rates import cell_masses
from statquery.node import Node
from statquery.oracles import Oracle
from statquery.queries import Events

Ask = Callable[[Expr, np.ndarray, float], np.ndarray]


class Remainder(And):
    """The rows outside some conditions. Sources keep it, so that each round tests only one more."""

    def without(self, condition: Expr) -> Remainder:
        smaller = Remainder((*self.terms, ~condition))
        vars(smaller)["_earlier"] = self._key
        return smaller

    def value(self, frame: Frame, label: Any) -> Any:
        def compute() -> np.ndarray:
            if frame.memory and (earlier := vars(self).get("_earlier")) in frame.memory:
                return frame.memory[earlier] & self.terms[-1].holds(frame)
            return And.value(self, frame, label)

        return frame.cached(self._key, compute)

    @cached_property
    def _key(self) -> Node:
        return Node()


def cover_rounds(n: int, k: int, epsilon: float) -> int:
    return max(1, min(n, math.ceil(2 * k * math.log(4 / epsilon))))


def cover(
    oracle: Oracle,
    ask: Ask,
    candidate: Callable[[int], Expr],
    n: int,
    k: int,
    epsilon: float,
    side: int = 1,
) -> list[int]:
    """Candidates whose union is class `side` up to `epsilon`, if some `k` of the `n` are exactly.

    `ask(region, among, tolerance)` gives Pr[candidate, region, label] for the candidates numbered
    in `among`. It is called at most r + 1 times, where r = min(n, 2 k ln(4 / epsilon)), at
    tolerance epsilon / max(4 r, 32 k).

    Probabilities are joint, where the paper's are conditional. The greedy step counts what a
    candidate wrongly covers against it, which keeps the guarantee and helps at coarse tolerances.
    """
    rounds = cover_rounds(n, k, epsilon)
    tolerance = epsilon / (4 * rounds)
    whole = ask(all_of([]), np.arange(n), tolerance)
    mass = whole.sum(axis=1)
    safe = np.flatnonzero(whole[:, 1 - side] <= negligible(oracle, tolerance, mass, n))
    chosen: list[int] = []
    uncovered = Remainder((all_of([]),))
    while len(chosen) < rounds and len(safe):
        left = cell_masses(oracle, uncovered, 2, epsilon / 16)[1, side]
        if left <= 3 * epsilon / 8:
            break
        fresh = ask(uncovered, safe, epsilon / (32 * k))
        mass, gains = fresh.sum(axis=1), fresh[:, side] - fresh[:, 1 - side]
        best = int(gains.argmax())
        chance = 2 * negligible(oracle, epsilon / (32 * k), mass[best], len(safe))
        if gains[best] < max(left / (2 * k), chance):  # never, if k candidates do cover the class
            break
        chosen.append(int(safe[best]))
        uncovered = uncovered.without(candidate(chosen[-1]))
        safe = safe[(mass >= epsilon / (16 * k)) & (safe != safe[best])]
    return chosen


def cover_by_terms(
    oracle: Oracle,
    literals: TableLiterals,
    terms: np.ndarray,
    k: int,
    epsilon: float,
    delta: float,
    side: int = 1,
) -> Sequence[np.ndarray]:
    """The rows of `terms` that `cover` chooses."""
    rounds = cover_rounds(len(terms), k, epsilon)
    # A query names the terms chosen so far, one more, and a label.
    oracle = simulating(oracle, delta, (rounds + 1) * terms.shape[1] * literals.log_count + 1)

    def ask(region: Expr, among: np.ndarray, tolerance: float) -> np.ndarray:
        return oracle.measure(Events(literals, terms[among], region), tolerance)

    chosen = cover(oracle, ask, lambda c: literals.term(terms[c]), len(terms), k, epsilon, side)
    return [terms[c] for c in chosen]


def learn(oracle: Oracle, *, k: int = 10, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """Haussler's algorithm for a conjunction of at most `k` literals among very many.

    It covers the negatives with negated literals, to error `epsilon` under every distribution.
    The tolerance does not depend on the number of columns, so the rows grow with its logarithm.
    """
    check_accuracy(epsilon, delta, k=k)
    literals = literals_of(oracle)
    chosen = cover_by_terms(oracle, literals, terms_of(literals, 1), k, epsilon, delta, side=0)
    return literals.term(int(term[0]) ^ 1 for term in chosen)


def learn_cnf(oracle: Oracle, *, k: int = 2, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """An AND of clauses of at most `k` literals, to error `epsilon` under every distribution.

    The first phase of `cover` is Valiant's elimination on all N clauses. Valiant keeps every
    survivor; the second phase keeps those that matter, in at most N rounds of N queries.
    """
    literals, chosen = _normal_form(oracle, k, epsilon, delta, side=0)
    return all_of(map(literals.clause, chosen))


def learn_dnf(oracle: Oracle, *, k: int = 2, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """An OR of terms of at most `k` literals: the dual of `learn_cnf`, at the same cost."""
    literals, chosen = _normal_form(oracle, k, epsilon, delta, side=1)
    return any_of(map(literals.term, chosen))


def _normal_form(
    oracle: Oracle, k: int, epsilon: float, delta: float, side: int
) -> tuple[TableLiterals, Sequence[np.ndarray]]:
    check_accuracy(epsilon, delta, k=k)
    literals = literals_of(oracle, k)
    terms = terms_of(literals, k)
    return literals, cover_by_terms(oracle, literals, terms, len(terms) or 1, epsilon, delta, side)
