"""The covering method (Kearns 1998, section 6.1), and the formulas that it learns."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from statquery.expressions import Expr, all_of, any_of
from statquery.learners.textbook.limits import check_accuracy, negligible, note
from statquery.learners.textbook.literals import TERMS, TableLiterals, literals_of, terms_of
from statquery.learners.textbook.rates import cell_masses
from statquery.oracles import Oracle
from statquery.queries import Events

Ask = Callable[[Expr, np.ndarray, float], np.ndarray]
SAMPLE_CLAUSES = 25  # on a sample, a normal form grows only as fast as one of this size would


def cover(
    oracle: Oracle,
    ask: Ask,
    candidate: Callable[[int], Expr],
    n: int,
    k: int,
    epsilon: float,
    delta: float,
    side: int = 1,
) -> list[int]:
    """Candidates whose union is class `side` up to `epsilon`, if some `k` of the `n` are exactly.

    `ask(region, among, tolerance)` gives Pr[candidate, region, label] for the candidates numbered
    in `among`. It is called at most r + 1 times, where r = min(n, 2 k ln(4 / epsilon)), at
    tolerance epsilon / max(4 r, 32 k).

    Probabilities are joint, where the paper's are conditional. The greedy step counts what a
    candidate wrongly covers against it, which keeps the guarantee and helps at coarse tolerances.
    """
    rounds = max(1, min(n, math.ceil(2 * k * math.log(4 / epsilon))))
    tolerance = epsilon / (4 * rounds)
    whole = ask(all_of([]), np.arange(n), tolerance)
    mass = whole.sum(axis=1)
    safe = np.flatnonzero(whole[:, 1 - side] <= negligible(oracle, tolerance, mass, n, delta))
    chosen: list[int] = []
    while len(chosen) < rounds and len(safe):
        uncovered = all_of(~candidate(c) for c in chosen)
        left = cell_masses(oracle, uncovered, 2, epsilon / 16)[1, side]
        if left <= 3 * epsilon / 8:
            break
        fresh = ask(uncovered, safe, epsilon / (32 * k))
        mass, gains = fresh.sum(axis=1), fresh[:, side] - fresh[:, 1 - side]
        best = int(gains.argmax())
        chance = 2 * negligible(oracle, 0, mass[best], len(safe), delta)
        if gains[best] < max(left / (2 * k), chance):  # never, if k candidates do cover the class
            break
        chosen.append(int(safe[best]))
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

    def ask(region: Expr, among: np.ndarray, tolerance: float) -> np.ndarray:
        return oracle.measure(Events(literals, terms[among], region), tolerance)

    chosen = cover(
        oracle, ask, lambda c: literals.term(terms[c]), len(terms), k, epsilon, delta, side
    )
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
    survivor; the second phase keeps those that matter, in at most N rounds of N queries. On a
    sample it stops once no clause removes a fiftieth of the negatives that are left.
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
    size = SAMPLE_CLAUSES if math.isfinite(oracle.n_rows) else max(len(terms), 1)
    return literals, cover_by_terms(oracle, literals, terms, size, epsilon, delta, side)


def learn_monotone_dnf(
    oracle: Oracle,
    *,
    n_terms: int = 8,
    k: int | None = None,
    epsilon: float = 0.01,
    delta: float = 0.05,
) -> Expr:
    """An OR of `n_terms` terms without negations, under the uniform distribution.

    Terms wider than log2(8 n_terms / epsilon) hardly ever hold, so it covers with the narrower
    ones: quasi-polynomial, where Hancock and Mansour are polynomial if each variable is read few
    times. The width `k` is by default that bound, or the most that gives a workable list of terms.
    """
    check_accuracy(epsilon, delta, n_terms=n_terms, k=1 if k is None else k)
    literals = literals_of(oracle, k or 3)
    if k is None:
        n = len(literals) // 2
        enough = min(n, math.ceil(math.log2(8 * n_terms / epsilon)))
        counts = np.cumsum([float(math.comb(n, j)) for j in range(1, enough + 1)])
        k = max(1, int((counts <= 4 * TERMS).sum()))
        if k < enough:
            note("width", f"The guarantee needs terms of {enough} conditions; k={k} was used.")
    terms = terms_of(literals, k, negations=False)
    chosen = cover_by_terms(oracle, literals, terms, 2 * n_terms, epsilon, delta)
    return any_of(map(literals.term, chosen))
