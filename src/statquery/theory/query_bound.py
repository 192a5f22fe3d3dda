"""The lower bound of Feldman 2014, Theorem 2, repaired: a large SQ dimension costs queries."""

from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.oracles.adversarial import ClassAdversary
from statquery.theory.dimension import as_signs


def queries_needed(d: int, gamma: float, tolerance: float) -> float:
    """The fewest queries with which a deterministic learner can reach accuracy (1 + τ) / 2.

    The class has `d` members that correlate at `gamma` or less. By Cauchy-Schwarz one query, or
    the hypothesis, correlates at τ with at most (1 - γ) / (τ² - γ) of them. For τ² >= 2γ this is
    at least dτ²/2 - 1. The paper claims that from τ² >= γ/2, which is false.
    """
    if not 0 <= gamma < tolerance**2 <= 1:
        raise StatqueryError(
            f"gamma={gamma!r}, tolerance={tolerance!r}: the bound needs gamma < tolerance² <= 1."
        )
    return d * (tolerance**2 - gamma) / (1 - gamma) - 1


def silent_adversary(
    points: Any, functions: Any, weights: Any = None, *, tolerance: float
) -> ClassAdversary:
    """The proof's oracle: it answers u(x) + y·g(x) with E[u], while any target allows that.

    E[u] is the mean over the ±1 `functions` and their negations, though only the functions are
    possible targets. They are the first half of `.alive`.
    """
    table = as_signs(functions)
    adversary = ClassAdversary(points, np.vstack([table, -table]), weights, tolerance)
    adversary.alive[len(table) :] = False
    return adversary
