"""Concept classes on {0,1}ⁿ, listed as truth tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations, product
from math import comb, isqrt
from numbers import Integral
from typing import Any

import numpy as np

from statquery.errors import StatqueryError

MAX_CELLS = 2**28  # truth-table entries listed, before repeats are dropped
Form = dict[str, Any]


@dataclass(frozen=True, eq=False)
class ConceptClass:
    """Distinct ±1 functions. It converts to its `table`, so `sq_dim` takes it as it is.

    `table[i, j]` is function i at the point `cube(n)[j]`, and `describe(i)` says which it is.
    """

    name: str
    n: int
    r: int
    table: np.ndarray
    _origins: np.ndarray
    _subsets: Sequence[tuple[int, ...]]
    _forms: Sequence[Form]

    def describe(self, i: int) -> Form:
        subset, form = divmod(int(self._origins[i]), len(self._forms))
        return {"variables": list(self._subsets[subset]), **self._forms[form]}

    def __len__(self) -> int:
        return len(self.table)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.table, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<{len(self):,} {self.name}, n={self.n}, r={self.r}>"


def cube(n: int) -> np.ndarray:
    """The points of {0,1}ⁿ. Variable i of point j is bit i of j."""
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1


def parities(n: int, k: int | None = None) -> ConceptClass:
    """Parities of at most `k` variables, the empty one included."""
    return _of_sets("parities", n, n if k is None else k, lambda ones, size: ones % 2 == 1)


def conjunctions(n: int, k: int | None = None) -> ConceptClass:
    """Monotone conjunctions of at most `k` variables, the empty one included."""
    return _of_sets("conjunctions", n, n if k is None else k, lambda ones, size: ones == size)


def majorities(n: int, k: int, *, signed: bool = False) -> ConceptClass:
    """Majorities of exactly `k` variables, negated at will if `signed`. Ties are false."""
    _check(n, k, forms=2**k if signed and k in range(n + 1) else 1)
    negations = cube(k) if signed else np.zeros((1, k), int)
    truths = 2 * (negations[:, None] != cube(k)).sum(axis=2, dtype=np.int8) > k
    forms = [{"negated": row.tolist()} for row in negations]
    return _on_subsets("majorities", n, k, forms, truths)


def halfspaces(n: int, r: int) -> ConceptClass:
    """Halfspaces with at most `r` non-zero weights (up to 5), the constants included."""
    _check(n, r, most=5)
    return _on_subsets("halfspaces", n, r, *_distinct(_halfspaces, r))


def decision_lists(n: int, r: int) -> ConceptClass:
    """Lists of at most `r` rules (up to 5) that each test one literal, the constants included."""
    _check(n, r, most=5)
    return _on_subsets("decision-lists", n, r, *_distinct(_decision_lists, r))


def reed_solomon(r: int, q: int, t: int) -> np.ndarray:
    """qᵗ⁺¹ sets of `r` variables out of r·q, any two sharing at most `t`: a row per set.

    Each is the graph of a polynomial of degree at most t modulo the prime q. Under the uniform
    distribution the majorities of two of them (r odd) correlate at t/r or less.
    """
    if not 0 <= t < r <= q or not is_prime(q):
        raise StatqueryError(f"r={r}, q={q}, t={t}: q must be prime, with 0 <= t < r <= q.")
    if q ** (t + 1) * r > MAX_CELLS // 8:
        raise StatqueryError(f"q={q}, t={t} gives {q ** (t + 1):,} sets, too many. Lower t or q.")
    coefficients = np.indices((q,) * (t + 1)).reshape(t + 1, -1).T
    powers = np.array([[pow(x, degree, q) for x in range(r)] for degree in range(t + 1)])
    return coefficients @ powers % q + q * np.arange(r)


def is_prime(q: int) -> bool:
    return q > 1 and all(q % p for p in range(2, isqrt(q) + 1))


def _halfspaces(r: int) -> Iterator[tuple[Form, np.ndarray]]:
    """Up to five variables, weights of size at most (1, 1, 2, 3, 5) give every halfspace."""
    top, points = (0, 1, 1, 2, 3, 5)[r], cube(r)
    for weights in sorted(product(range(-top, top + 1), repeat=r), key=lambda w: sum(map(abs, w))):
        sums = points @ np.array(weights, int)
        for threshold in range(sums.min(), sums.max() + 2):
            yield {"weights": list(weights), "threshold": threshold}, sums >= threshold


def _decision_lists(r: int) -> Iterator[tuple[Form, np.ndarray]]:
    points = cube(r)
    for length in range(r + 1):
        tests = product(permutations(range(r), length), product((0, 1), repeat=length))
        for (places, bits), outputs in product(tests, product((0, 1), repeat=length + 1)):
            rules = [list(rule) for rule in zip(places, bits, outputs, strict=False)]
            truth = np.full(len(points), bool(outputs[-1]))
            for place, bit, output in reversed(rules):
                truth[points[:, place] == bit] = output
            yield {"rules": rules, "default": outputs[-1]}, truth


@cache
def _distinct(listing: Any, r: int) -> tuple[list[Form], np.ndarray]:
    """The first form of each function on r variables, and its truth table."""
    first: dict[bytes, Form] = {}
    for form, truth in listing(r):
        first.setdefault(truth.tobytes(), form)
    return list(first.values()), np.frombuffer(b"".join(first), bool).reshape(len(first), -1)


def _on_subsets(name: str, n: int, r: int, forms: list[Form], truths: np.ndarray) -> ConceptClass:
    """Apply functions of r variables to every r of the n."""
    _check(n, r, forms=len(forms))
    subsets, points = list(combinations(range(n), r)), cube(n)
    listed = np.vstack([truths[:, points[:, list(s)] @ 2 ** np.arange(r)] for s in subsets])
    origins = np.sort(np.unique(np.packbits(listed, axis=1), axis=0, return_index=True)[1])
    return ConceptClass(name, n, r, _signs(listed[origins]), origins, subsets, forms)


def _of_sets(name: str, n: int, k: int, truth: Any) -> ConceptClass:
    """A function per set of at most k variables, given by how many of them are 1."""
    _check(n, k)
    _check_size(n, sum(comb(n, size) for size in range(k + 1)))
    subsets, points = [s for size in range(k + 1) for s in combinations(range(n), size)], cube(n)
    table = np.array([truth(points[:, list(s)].sum(axis=1), len(s)) for s in subsets])
    return ConceptClass(name, n, k, _signs(table), np.arange(len(subsets)), subsets, [{}])


def _signs(truths: np.ndarray) -> np.ndarray:
    return np.where(truths, np.int8(1), np.int8(-1))


def _check(n: int, r: int, *, most: int = 20, forms: int = 1) -> None:
    whole = isinstance(n, Integral) and isinstance(r, Integral)
    if not (whole and 1 <= n <= 20 and 0 <= r <= min(n, most)):
        raise StatqueryError(
            f"Cannot list functions of {r!r} out of {n!r} variables. Choose n from 1 to 20, "
            f"and a size from 0 to min(n, {most})."
        )
    _check_size(n, comb(n, r) * forms)


def _check_size(n: int, count: int) -> None:
    if count * 2**n > MAX_CELLS:
        raise StatqueryError(
            f"{count:,} truth tables of {2**n:,} points pass the limit of {MAX_CELLS:,} entries. "
            "Use fewer variables."
        )
