"""A workbench for Problem 3 of Feldman 2014. It gives lower bounds, and cannot settle it."""

import json
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import product
from math import log
from typing import Any

from statquery.errors import StatqueryError
from statquery.theory.checker import check
from statquery.theory.classes import ConceptClass, decision_lists, halfspaces, is_prime
from statquery.theory.dimension import as_gamma, sq_dim
from statquery.theory.distributions import Witness, search_distributions
from statquery.theory.lab import Plot, Result, experiment

CLASSES = {"decision-lists": decision_lists, "halfspaces": halfspaces}  # each holds those before
EXPONENT = "log d / log n"
MAX_GAMMA = Fraction(1, 2)
LARGE_N = 10_000


@experiment("sq-dimension")
def uniform(
    seed: int = 0,
    n: int = 4,
    r: int = 3,
    gamma: tuple[float, ...] = (0.0, 0.125, 0.25, 0.375, 0.5, 0.75),
    time_limit: float = 10.0,
) -> Result:
    """Lower and upper bounds on SQ-DIM against γ, under the uniform distribution."""
    rows = []
    for concepts, bound in product([make(n, r) for make in CLASSES.values()], gamma):
        found = sq_dim(concepts, bound, time_limit=time_limit)
        rows.append(
            {"class": concepts.name, "γ": bound, "lower": found.lower, "upper": found.upper}
        )
    plots = [Plot("γ", side, series="class", log="y") for side in ("lower", "upper")]
    return Result(f"SQ-DIM under the uniform distribution, n={n}, r={r}", rows, plots)


@experiment("open-problem")
def explore(
    seed: int = 0,
    n: tuple[int, ...] = (4, 6),
    r: tuple[int, ...] = (1, 2, 3, 4),
    gamma: tuple[str, ...] = ("0", "1/8", "1/4", "1/3"),
    rounds: int = 20,
) -> Result:
    """Certified lower bounds on SQ-DIM over all distributions, against γ, r and n."""
    gammas = sorted({_fraction(text) for text in gamma})
    if min(n) < 2 or min(r) > max(n):
        raise StatqueryError(f"n={n}, r={r}: every n must be 2 or more, and some r at most n.")
    rows, lines = [], []
    for concepts, witness, new in _search(sorted(set(n)), sorted(set(r)), gammas, rounds, seed):
        certificate = witness.certificate(concepts)
        rows.append(_row(concepts.name, concepts.n, concepts.r, witness.gamma, check(certificate)))
        if new:
            lines.append(json.dumps(certificate, separators=(",", ":")) + "\n")
    for bound in gammas:
        row = _row("halfspaces", max(n), max(r), bound, baseline(max(n), max(r), bound))
        rows.append(row | {"line": "Reed-Solomon"})
    for size, t in product((5, 9, 15), (1, 2, 3, 4)):
        bound = Fraction(t, size)
        rows.append(_row("Reed-Solomon", LARGE_N, size, bound, baseline(LARGE_N, size, bound)))
    by_gamma = [{"class": name, "n": max(n)} for name in CLASSES]
    plots = [Plot("1/γ", EXPONENT, "line", where=where) for where in by_gamma]
    plots.append(Plot("n", "d", "line", "y", {"class": "halfspaces", "γ": str(gammas[-1])}))
    plots.append(Plot("1/γ", EXPONENT, "line", where={"class": "Reed-Solomon", "n": LARGE_N}))
    title = "Lower bounds d on SQ-DIM over all distributions"
    return Result(title, rows, plots, files={"witnesses.jsonl": "".join(lines)})


def baseline(n: int, r: int, gamma: Fraction) -> int:
    """The most majorities of an odd number of variables, r or fewer, that `reed_solomon` gives."""
    best = n
    for size in range(3, r + 1, 2):
        q = next(filter(is_prime, range(n // size, size - 1, -1)), 0)
        best = max(best, q ** (int(gamma * size) + 1))
    return best


def _search(
    ns: list[int], rs: list[int], gammas: list[Fraction], rounds: int, seed: int
) -> Iterator[tuple[ConceptClass, Witness, bool]]:
    """Each cell's witness, and whether it beats those of the smaller cells that it starts from."""
    listed = cache(lambda kind, n, r: list(CLASSES.values())[kind](n, r))
    listed(1, ns[-1], min(rs[-1], ns[-1]))  # a class that is too large is refused before any work
    axes: list[list[Any]] = [[0, 1], ns, rs, gammas]
    found: dict[tuple[Any, ...], Witness] = {}
    for cell in product(*axes):
        if cell[2] > cell[1]:
            continue
        concepts, starts = listed(*cell[:3]), []
        for i, axis in enumerate(axes):
            smaller = (*cell[:i], axis[axis.index(cell[i]) - 1], *cell[i + 1 :])
            if smaller in found:
                starts.append(found[smaller].moved(listed(*smaller[:3]), concepts))
        best = search_distributions(concepts, cell[3], rounds=rounds, seed=seed, starts=starts)
        found[cell] = best
        yield concepts, best, len(best) > max(map(len, starts), default=0)


def _row(name: str, n: int, r: int, gamma: Fraction, d: int) -> dict[str, Any]:
    inverse = float(1 / gamma) if gamma else None
    cell = {"class": name, "n": n, "r": r, "line": f"r={r}", "γ": str(gamma), "1/γ": inverse}
    return cell | {"d": d, EXPONENT: log(d) / log(n)}


def _fraction(text: str | float) -> Fraction:
    try:
        gamma = as_gamma(Fraction(text) if isinstance(text, str) else text)
        if gamma <= MAX_GAMMA:
            return gamma
    except ValueError, ZeroDivisionError:
        pass
    raise StatqueryError(f"gamma={text!r} must be from 0 to {MAX_GAMMA}, such as 1/4 or 0.25.")
