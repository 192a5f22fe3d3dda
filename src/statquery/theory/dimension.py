"""The statistical query dimension of a class under a distribution (Feldman 2014, Definition 1)."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.theory.cliques import maximum_clique

MAX_FUNCTIONS = 20_000  # distinct up to sign; the graph takes a few bytes a pair
MAX_GROUP_CELLS = 4_000_000
ROUNDING = 1e-12


@dataclass(frozen=True)
class Dimension:
    """`lower` <= SQ-DIM <= `upper`. `witness` holds the row numbers of `lower` functions."""

    lower: int
    upper: int
    witness: list[int]

    @property
    def exact(self) -> bool:
        return self.lower == self.upper


def sq_dim(
    functions: Any, gamma: float | Fraction, weights: Any = None, *, time_limit: float = 30.0
) -> Dimension:
    """The most functions whose pairwise correlations are all at most `gamma` in size.

    Parameters
    ----------
    functions : ±1 array of shape (n_functions, n_points), or a ready-made class
    gamma : from 0 up to but not including 1. The float `1/3` means one third.
    weights : each point's mass, at any scale; uniform by default. Whole numbers (to a total of
        2⁵³) are compared exactly, and other weights to within 1e-12.
    time_limit : seconds of search, after which `lower` and `upper` may differ

    Examples
    --------
    >>> sq_dim([[1, 1, 1, 1], [1, 1, -1, -1], [-1, -1, 1, 1]], gamma=0)
    Dimension(lower=2, upper=2, witness=[0, 1])
    """
    table, bound = as_signs(functions), as_gamma(gamma)
    masses = as_masses(weights, table.shape[1])
    if not (isinstance(time_limit, Real) and time_limit >= 0):
        raise StatqueryError(f"time_limit={time_limit!r} must be a number of seconds, 0 or more.")
    if not len(table):
        return Dimension(0, 0, [])
    rows = distinct(table[:, masses > 0])
    if len(rows) > MAX_FUNCTIONS:
        raise StatqueryError(
            f"{len(rows):,} distinct functions pass the limit of {MAX_FUNCTIONS:,}. "
            "Pass a sample of them, whose dimension is a lower bound."
        )
    table = table[rows]
    clique, upper = maximum_clique(
        uncorrelated(table, bound, masses),
        _welch_bound(np.count_nonzero(masses), bound) or len(table),
        lambda: _symmetries(table, masses),
        time_limit,
    )
    return Dimension(len(clique), upper, sorted(rows[clique].tolist()))


def uncorrelated(table: np.ndarray, gamma: Fraction, masses: np.ndarray) -> np.ndarray:
    """Which pairs of different rows correlate at `gamma` or less, in size."""
    total = masses.sum()
    whole = total <= 2**53 and (masses % 1 == 0).all()  # so every sum below is exact
    limit = int(gamma * int(total)) if whole else (float(gamma) + ROUNDING) * total
    joined, weighted = np.empty((len(table), len(table)), bool), (table * masses).T
    for start in range(0, len(table), 512):
        joined[start : start + 512] = np.abs(table[start : start + 512] @ weighted) <= limit
    joined &= joined.T  # rounding may differ between the two orders
    np.fill_diagonal(joined, False)
    return joined


def distinct(table: np.ndarray) -> np.ndarray:
    """The first row of each kind, counting a function and its negation as one."""
    first: dict[bytes, int] = {}
    for row, key in enumerate(_keys(table)):
        first.setdefault(key, row)
    return np.array(list(first.values()))


def as_signs(functions: Any, name: str = "functions") -> np.ndarray:
    table = _numbers(functions, name)
    if table.ndim != 2 or not table.shape[1]:
        raise StatqueryError(f"{name} has shape {table.shape}. Give a table with some columns.")
    if len(wrong := table[np.abs(table) != 1]):
        raise StatqueryError(f"{name} holds {wrong[0]}, not +1 or -1. For bits x, pass 2 * x - 1.")
    return table.astype(np.int8, copy=False)


def as_gamma(gamma: Any) -> Fraction:
    """The fraction that the caller means: a simple one, if `gamma` is the nearest float to it."""
    if not (isinstance(gamma, Real) and 0 <= float(gamma) < 1):
        raise StatqueryError(f"gamma={gamma!r} must be a number from 0 up to but not including 1.")
    if isinstance(gamma, Fraction):
        return gamma
    simple = Fraction(float(gamma)).limit_denominator(10**6)
    return simple if float(simple) == gamma else Fraction(float(gamma))


def as_masses(weights: Any, n_points: int) -> np.ndarray:
    masses = np.ones(n_points) if weights is None else _numbers(weights, "weights").astype(float)
    if masses.shape != (n_points,):
        raise StatqueryError(f"weights has shape {masses.shape}. Give one per point: {n_points}.")
    if not (masses.min() >= 0 and 0 < masses.sum() < np.inf):
        raise StatqueryError("weights must be finite and not negative, with a positive sum.")
    return masses


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "if" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise StatqueryError(f"{name} must be a rectangular array of numbers.") from error


def _welch_bound(rank: int, gamma: Fraction) -> int | None:
    """Few unit vectors fit in few dimensions: trace(G)² <= rank·‖G‖² for their Gram matrix G."""
    square = (gamma + Fraction(2 * ROUNDING)) ** 2
    return int(int(rank) * (1 - square) / (1 - int(rank) * square)) if rank * square < 1 else None


def _keys(table: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(table == table[:, :1], axis=1)]


def _symmetries(table: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """A group of permutations of the rows that keep every correlation's size.

    It is generated by those moves of the cube that are found to keep the class and the masses.
    """
    row_of = {key: row for row, key in enumerate(_keys(table[:, masses > 0]))}
    group = {(identity := np.arange(len(table), dtype=np.int16)).tobytes(): identity}
    generators: list[np.ndarray] = []
    for move in _cube_moves(len(masses)):
        image = [row_of.get(key, -1) for key in _keys(table[:, move[masses > 0]])]
        if -1 in image or (masses[move] != masses).any():
            continue
        if (generator := np.array(image, np.int16)).tobytes() not in group:
            generators.append(generator)
            if (larger := _closure(group, generators)) is None:
                break
            group = larger
    return np.array(list(group.values()))


def _cube_moves(n_points: int) -> Iterator[np.ndarray]:
    """Reading a point's number as bits: swaps of two variables, and negations of one."""
    if n_points.bit_count() == 1:
        points, variables = np.arange(n_points), range(n_points.bit_length() - 1)
        for i, j in combinations(variables, 2):
            yield points ^ ((points >> i ^ points >> j) & 1) * (1 << i | 1 << j)
        yield from (points ^ 1 << i for i in variables)


def _closure(
    group: dict[bytes, np.ndarray], generators: list[np.ndarray]
) -> dict[bytes, np.ndarray] | None:
    """The group that the generators make, coset by coset of `group`, or None if it is too large."""
    subgroup, larger = np.array(list(group.values())), dict(group)
    leaders = [subgroup[0]]
    for leader in leaders:
        for element in (leader[generator] for generator in generators):
            if element.tobytes() not in larger:
                leaders.append(element)
                larger.update({each.tobytes(): each for each in subgroup[:, element]})
                if len(larger) * len(element) > MAX_GROUP_CELLS:
                    return None
    return larger
