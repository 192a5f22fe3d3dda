"""Rivest's decision lists, from statistical queries."""

import numpy as np

from statquery.expressions import Cases, Const, Expr, all_of
from statquery.learners.textbook.limits import check_accuracy, negligible
from statquery.learners.textbook.literals import literals_of, terms_of
from statquery.oracles import Oracle
from statquery.queries import Events


def learn(oracle: Oracle, *, k: int = 1, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """A list of rules on terms of at most `k` literals, for any number of classes.

    Each round asks about all N terms on the rows that no rule has captured, at tolerance about
    theta = epsilon / 4 N^2, and appends the largest rule that is all but pure. The target's first
    rule of any mass is one, so N rounds give error `epsilon` under every distribution. If no list
    fits the table, it appends the least impure rule.
    """
    check_accuracy(epsilon, delta, k=k)
    literals = literals_of(oracle, k)
    terms = np.pad(terms_of(literals, k), [(1, 0), (0, 0)], constant_values=-1)  # TRUE comes first
    n = len(terms)
    theta = epsilon / (4 * n * n)
    conditions: list[Expr] = []
    labels: list[int] = []
    while True:
        uncaptured = all_of(~condition for condition in conditions)
        table = oracle.measure(Events(literals, terms, uncaptured), theta / 2 / len(oracle.classes))
        mass = table.sum(axis=1)
        wrong = mass - table.max(axis=1)
        none = negligible(oracle, (1.5 * n + 0.5) * theta, mass, n, delta)
        live = mass >= max(theta, oracle.tolerance)
        if (pure := live & (wrong <= none) & (wrong < mass / 4 + 2 * n * theta)).any():
            best = int(np.where(pure, mass, 0).argmax())
        else:
            best = int(np.where(live, (wrong + none) / mass.clip(theta), np.inf).argmin())
        if best == 0 or len(conditions) == n:
            break
        conditions.append(literals.term(terms[best]))
        labels.append(int(table[best].argmax()))
    default = int(table[0].argmax())
    while labels and labels[-1] == default:
        del conditions[-1], labels[-1]
    results = tuple(Const(oracle.classes[label]) for label in labels)
    return Cases(tuple(conditions), results, Const(oracle.classes[default]))
