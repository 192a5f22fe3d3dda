"""Conjunctions (Kearns 1998, section 5)."""

import numpy as np

from statquery.expressions import Expr, Literals, all_of
from statquery.oracles import Oracle
from statquery.queries import Events


def learn(oracle: Oracle, *, epsilon: float = 0.05, delta: float = 0.05) -> Expr:
    literals = Literals(oracle.schema.names, np.ones(len(oracle.schema)))
    tolerance = max(epsilon / (2 * len(literals)), oracle.tolerance)
    failing = np.arange(len(literals))[:, None] ^ 1
    false_on_positives = oracle.measure(Events(literals, failing), tolerance)[:, 1]
    return all_of(literals[z] for z in np.flatnonzero(false_on_positives <= tolerance))
