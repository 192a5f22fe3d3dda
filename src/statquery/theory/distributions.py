"""Searching for the distribution under which a class has the largest SQ dimension."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np

from statquery.theory.classes import ConceptClass, cube
from statquery.theory.cliques import large_clique
from statquery.theory.dimension import as_gamma, as_signs, distinct, uncorrelated

POOL = 1500  # functions that one clique search looks at
SLACK = 3e-4  # the descent aims this far below γ, and its result is tried up to this far above
MAX_PROGRAMME = 400_000  # pairs times points, in a linear programme inside the search


@dataclass(frozen=True, eq=False)
class Witness:
    """Rows of a class that correlate at `gamma` or less under the whole-number `weights`.

    So SQ-DIM over all distributions is at least `len(witness)`.
    """

    gamma: Fraction
    rows: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def moved(self, old: ConceptClass, new: ConceptClass) -> Witness:
        """The same witness in a class that holds the old one. Further variables are fair coins."""
        copies, row_of = 2 ** (new.n - old.n), {f.tobytes(): i for i, f in enumerate(new.table)}
        rows = [row_of[np.tile(f, copies).tobytes()] for f in old.table[self.rows]]
        return Witness(self.gamma, np.array(rows), np.tile(self.weights, copies))

    def certificate(self, concepts: ConceptClass) -> dict[str, Any]:
        """The claim in the form that `statquery.theory.checker.check` verifies."""
        masses = zip(cube(concepts.n), self.weights, strict=True)
        return {
            "class": concepts.name,
            "n": concepts.n,
            "r": concepts.r,
            "gamma": str(self.gamma),
            "distribution": {"".join(map(str, x)): int(mass) for x, mass in masses if mass},
            "functions": [concepts.describe(row) for row in self.rows],
        }


def least_gamma(functions: Any) -> tuple[float, np.ndarray]:
    """The least γ at which some distribution admits all of `functions`, and that distribution.

    A linear programme: minimise γ subject to |Σ D(x)·f(x)·g(x)| <= γ for every pair.
    """
    from scipy.optimize import linprog

    table = as_signs(functions)
    first, second = np.triu_indices(len(table), 1)
    products, n_points = table[first] * table[second], table.shape[1]
    sides = np.c_[np.r_[products, -products], -np.ones(2 * len(products))]
    cost = np.r_[np.zeros(n_points), 1]
    solved = linprog(cost, sides, np.zeros(len(sides)), [1 - cost], [1])
    return float(solved.fun), solved.x[:-1].clip(0)


def search_distributions(
    functions: Any,
    gamma: float | Fraction,
    *,
    rounds: int = 200,
    seed: int = 0,
    starts: Sequence[Witness] = (),
) -> Witness:
    """A certified lower bound on SQ-DIM over all distributions, no less than any of `starts`.

    It takes the best clique under a few symmetric distributions. Then it keeps a family one
    larger than the record, and in turn moves the distribution to suit the family and replaces the
    member that fits worst. A family that fits is given whole-number weights and checked exactly.
    """
    table, bound, rng = as_signs(functions), as_gamma(gamma), np.random.default_rng(seed)
    seeds = [Witness(bound, np.arange(min(1, len(table))), w) for w in _symmetric(table.shape[1])]
    seeds += [replace(w, gamma=bound) for w in starts if _fits(table[w.rows], bound, w.weights)]
    if not len(table):
        return seeds[0]
    everyone = distinct(table)
    best = max((_grown(table, everyone, each, rng) for each in seeds), key=len)
    family, masses = best.rows, best.weights / best.weights.sum()
    for _ in range(rounds):
        others = np.setdiff1d(everyone, family)
        if not len(others):
            break
        if len(family) > len(best):
            blame = _excess(table[family], table[family], bound, masses) - (1 - float(bound)) ** 2
            family = np.delete(family, (blame * rng.exponential(size=len(family))).argmax())
        others = rng.permutation(others)[: 2 * POOL]
        family = np.r_[
            family, others[_excess(table[others], table[family], bound, masses).argmin()]
        ]
        masses, worst = _settle(table[family], bound, masses)
        if worst > bound + SLACK:
            continue
        if (weights := _whole_weights(table[family], bound, masses)) is not None:
            best = _grown(table, everyone, Witness(bound, family, weights), rng)
            family = best.rows
    return best


def _symmetric(n_points: int) -> Iterator[np.ndarray]:
    """The uniform distribution; on a cube, also some that depend only on the number of ones."""
    yield np.ones(n_points)
    if n_points > 2 and n_points.bit_count() == 1:
        ones = np.bitwise_count(np.arange(n_points)).astype(int)
        middle = ones.max() // 2
        for support in (ones % 2 == 0, ones == middle, np.isin(ones, (middle, middle + 1))):
            yield support.astype(float)


def _grown(table: np.ndarray, rows: np.ndarray, old: Witness, rng: np.random.Generator) -> Witness:
    """Enlarge a witness under its own distribution, by clique search among the closest fits."""
    family, masses = old.rows, old.weights / old.weights.sum()
    for _ in range(1 if len(rows) <= POOL else 4):
        others = rng.permutation(np.setdiff1d(rows, family))[: 8 * POOL]
        misfit = _excess(table[others], table[family], old.gamma, masses)
        pool = np.r_[family, others[misfit.argsort(kind="stable")[:POOL]]]
        joined = uncorrelated(table[pool], old.gamma, old.weights)
        family = pool[large_clique(joined, np.arange(len(family)), 10 * len(pool), rng)]
    return Witness(old.gamma, family, old.weights)


def _excess(some: np.ndarray, family: np.ndarray, gamma: Fraction, mass: np.ndarray) -> np.ndarray:
    """For each of `some`, the summed squares of its correlations with the family beyond γ."""
    correlations = some.astype(np.float32) @ (family * mass).T.astype(np.float32)
    return ((np.abs(correlations) - float(gamma)).clip(0) ** 2).sum(axis=1)


def _settle(family: np.ndarray, gamma: Fraction, masses: np.ndarray) -> tuple[np.ndarray, float]:
    """Move the masses to shrink the squared excess: a quick substitute for the linear programme.

    Gives the new masses, and the largest correlation under them.
    """
    from scipy.optimize import Bounds, minimize

    signs, limit = family.astype(float), max(gamma - SLACK, 0.0)

    def misfit(mass: np.ndarray) -> tuple[float, np.ndarray]:
        gram = (signs * mass) @ signs.T
        over = gram - gram.clip(-limit, limit)
        np.fill_diagonal(over, mass.sum() - 1)
        return (over**2).sum(), 2 * ((over @ signs) * signs).sum(axis=0)

    found = minimize(
        misfit, masses, jac=True, bounds=Bounds(0), options={"maxiter": 25, "ftol": 1e-12}
    )
    masses = found.x / found.x.sum()
    return masses, np.abs(np.triu((signs * masses) @ signs.T, 1)).max()


def _whole_weights(family: np.ndarray, gamma: Fraction, masses: np.ndarray) -> np.ndarray | None:
    """Whole-number weights under which the family fits exactly, if any are found."""

    def attempts() -> Iterator[np.ndarray]:
        yield np.rint(masses * 10**5)
        if len(family) * family.size > 2 * MAX_PROGRAMME:
            return
        vertex = least_gamma(family)[1]
        denominator = lcm(*(Fraction(p).limit_denominator(10**4).denominator for p in vertex))
        yield np.rint(vertex * min(denominator, 10**8))

    return next((w for w in attempts() if w.any() and _fits(family, gamma, w)), None)


def _fits(family: np.ndarray, gamma: Fraction, weights: np.ndarray) -> bool:
    return uncorrelated(family, gamma, weights).sum() == len(family) * (len(family) - 1)
