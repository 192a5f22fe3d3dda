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

Ask = Callable[[Expr, float], np.ndarray]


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

    `ask(region, tolerance)` gives Pr[candidate, region, label], of shape (n, 2). It is called at
    most r + 1 times, r = min(n, 2 k ln(4 / epsilon)), at tolerance epsilon / max(4 r, 32 k).

    Probabilities are joint, where the paper's are conditional. The greedy step counts what a
    candidate wrongly covers against it, which keeps the guarantee and helps at coarse tolerances.
    """
    rounds = max(1, min(n, math.ceil(2 * k * math.log(4 / epsilon))))
    tolerance = epsilon / (4 * rounds)
    whole = ask(all_of([]), tolerance)
    safe = whole[:, 1 - side] <= negligible(oracle, tolerance, whole.sum(axis=1), n, delta)
    chosen: list[int] = []
    while len(chosen) < rounds and safe.any():
        uncovered = all_of(~candidate(c) for c in chosen)
        if cell_masses(oracle, uncovered, 2, epsilon / 16)[1, side] <= 3 * epsilon / 8:
            break
        fresh = ask(uncovered, epsilon / (32 * k))
        gains = np.where(safe, fresh[:, side] - fresh[:, 1 - side], -np.inf)
        best = int(gains.argmax())
        if gains[best] <= 2 * negligible(oracle, 0, fresh[best].sum(), int(safe.sum()), delta):
            break
        chosen.append(best)
        safe[best] = False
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

    def ask(region: Expr, tolerance: float) -> np.ndarray:
        return oracle.measure(Events(literals, terms, region), tolerance)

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
    survivor; the second phase keeps those that matter, in at most N rounds of N queries.
    """
    check_accuracy(epsilon, delta, k=k)
    literals = literals_of(oracle, k)
    terms = terms_of(literals, k)
    chosen = cover_by_terms(oracle, literals, terms, len(terms) or 1, epsilon, delta, side=0)
    return all_of(map(literals.clause, chosen))


def learn_dnf(oracle: Oracle, *, k: int = 2, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """An OR of terms of at most `k` literals: the dual of `learn_cnf`, at the same cost."""
    check_accuracy(epsilon, delta, k=k)
    literals = literals_of(oracle, k)
    terms = terms_of(literals, k)
    chosen = cover_by_terms(oracle, literals, terms, len(terms) or 1, epsilon, delta)
    return any_of(map(literals.term, chosen))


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
