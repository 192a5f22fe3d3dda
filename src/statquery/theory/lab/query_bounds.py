"""Theorem 2 of Feldman 2014 from both sides."""

from itertools import product

import numpy as np

from statquery.expressions import col, label
from statquery.learners.registry import check_option
from statquery.learners.textbook.uncorrelated import maximal_set, weak_learn
from statquery.oracles.adversarial import Adversary
from statquery.theory.classes import halfspaces, parities
from statquery.theory.dimension import sq_dim
from statquery.theory.lab import Plot, Result, experiment
from statquery.theory.query_bound import queries_needed, silent_adversary


@experiment("query-bounds")
def query_bounds(
    seed: int = 0,
    n: tuple[int, ...] = (3, 4, 5, 6, 7),
    gamma: float = 0.125,
    tolerance: float = 0.75,
) -> Result:
    """Theorem 2: the queries that weak learning takes lie between dτ²/2 - 1 and d = SQ-DIM."""
    check_option("n", max(n), 2, 9)
    rng, rows = np.random.default_rng(seed), []
    for make, size in product((parities, lambda n: halfspaces(n, 2)), n):
        concepts = make(size)
        found = sq_dim(concepts, gamma, time_limit=2)
        needed = max(queries_needed(found.lower, gamma, tolerance), 0)
        members, accuracy = _weak_learning(concepts.table, gamma, rng)
        counts = {
            "lower bound": needed,
            "against the adversary": _until_conceded(concepts.table[found.witness], tolerance),
            "weak learner": members,
        }
        cell = {"class": concepts.name, "n": size, "d": found.lower, "least accuracy": accuracy}
        rows += [cell | {"count": name, "queries": count} for name, count in counts.items()]
    plots = [Plot("d", "queries", "count", where={"class": c}) for c in ("parities", "halfspaces")]
    findings = {"accuracy promised": 0.5 + 3 * gamma / 8}
    return Result(
        f"Queries against SQ dimension, γ={gamma:g}, τ={tolerance:g}", rows, plots, findings
    )


def _until_conceded(family: np.ndarray, tolerance: float) -> int:
    """Ask each member's correlation with the label, until one target is left."""
    adversary = silent_adversary(family.T > 0, family, tolerance=tolerance)
    for i in range(len(family)):
        if adversary.alive.sum() > 1:
            adversary.stat(2 * (col(i) == (label == 1)) - 1, tolerance)
    return adversary.ledger.queries


def _weak_learning(table: np.ndarray, gamma: float, rng: np.random.Generator) -> tuple[int, float]:
    """The weak learner's queries, and its least accuracy on some targets when answers shrink."""
    oracles = [Adversary(table.T > 0, f > 0, strategy="shrinking") for f in rng.choice(table, 5)]
    members = maximal_set(oracles[0], [col(i) for i in range(len(table))], gamma)
    return len(members), min(1 - each.error(weak_learn(each, members, gamma)) for each in oracles)
