"""A box in many dimensions, and a union of rectangles in the plane (Kearns 1998, section 6.3)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from statquery.expressions import Col, Const, Date, Expr, Literals, all_of, any_of
from statquery.learners.textbook.covering import Remainder
from statquery.learners.textbook.limits import (
    LOG_FLOATS,
    OutOfReach,
    check_accuracy,
    check_count,
    negligible,
    simulating,
)
from statquery.learners.textbook.literals import kept, literals_of
from statquery.learners.textbook.queries import Quadrants
from statquery.oracles import Oracle
from statquery.queries import Events

MAX_DRAWN_CELLS = 40_000_000
MAX_RECTANGLES = 10  # a round compares about (10 k)^4 / 4 candidates


@dataclass(frozen=True, eq=False)
class Axis:
    """A column's ascending `cuts`: at and just above each value drawn, so that ties do no harm."""

    name: str
    kind: str
    cuts: np.ndarray

    def at_least(self, i: int) -> Expr:
        x, (sharp, edge) = Col(self.name), self._edge(i)
        return x >= edge if sharp else x > edge

    def below(self, i: int) -> Expr:
        x, (sharp, edge) = Col(self.name), self._edge(i)
        return x < edge if sharp else x <= edge

    def _edge(self, i: int) -> tuple[bool, Expr]:
        return i % 2 == 0, (Date if self.kind == "date" else Const)(float(self.cuts[i - i % 2]))


def axes_of(oracle: Oracle, n_faces: int, slab: float, delta: float) -> list[Axis]:
    """The ordered columns, cut by unlabeled draws so that no face is `slab` of mass from a cut."""
    schema = oracle.schema
    columns = [j for j, kind in enumerate(schema.kinds) if kind in ("number", "date", "boolean")]
    m = math.ceil(math.log(n_faces / delta) / slab)
    if oracle.aggregates_only:
        raise OutOfReach("It needs unlabeled rows, which stay in the database.")
    check_count(m * len(columns), "values to draw", "Raise epsilon", MAX_DRAWN_CELLS)

    def build() -> Iterator[Axis]:
        frame = oracle.draw(m)
        for j in columns:
            values = np.unique(frame.column(j))
            values = values[np.isfinite(values)].astype(float)
            cuts = np.c_[values, np.nextafter(values, np.inf)].ravel()
            yield Axis(schema.names[j], schema.kinds[j], cuts)

    return kept(oracle, ("axes", m), lambda: list(build()))


def learn_box(oracle: Oracle, *, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """An axis-aligned box in n dimensions, to error `epsilon` under every distribution.

    Unlabeled draws cut each axis into slabs of mass epsilon / 4n. Each face goes to the innermost
    cut with no positive mass beyond it, asked at tolerance epsilon / 8n, and so costs at most
    epsilon / 2n. The paper walks in slab by slab; this bisects, in O(log(n / epsilon)) batches.
    """
    check_accuracy(epsilon, delta)
    extras = literals_of(oracle, bins=2).extras  # a test of a category is an axis of one cut
    n = max(len(oracle.schema) + len(extras), 1)
    axes = axes_of(oracle, 2 * n, epsilon / (4 * n), delta / 2)
    oracle = simulating(oracle, delta / 2, math.log(4 * n) + LOG_FLOATS)
    sizes = np.repeat([*(len(axis.cuts) for axis in axes), *[1] * len(extras)], 2)

    def face(f: int, step: int) -> Expr:
        """Lower faces have even numbers, and upper ones odd. Steps count inward from 0."""
        if f >= 2 * len(axes):
            return ~extras[f // 2 - len(axes)] if f % 2 else extras[f // 2 - len(axes)]
        return axes[f // 2].below(sizes[f] - 1 - step) if f % 2 else axes[f // 2].at_least(step)

    safe, unsafe, tolerance = np.full(len(sizes), -1), sizes.copy(), epsilon / (8 * n)
    cut_off = np.zeros(len(sizes))
    while len(open_faces := np.flatnonzero(unsafe - safe > 1)):
        steps = (safe + unsafe)[open_faces] // 2
        faces = Literals(
            (), np.empty(0), tuple(map(face, open_faces.tolist(), steps.tolist(), strict=True))
        )
        beyond = oracle.measure(Events(faces, np.arange(1, len(faces), 2)[:, None]), tolerance)
        empty = beyond[:, 1] <= negligible(oracle, tolerance, beyond.sum(axis=1), len(sizes))
        safe[open_faces[empty]], unsafe[open_faces[~empty]] = steps[empty], steps[~empty]
        cut_off[open_faces[empty]] = beyond[empty, 0]
    # A face that cuts off no negatives is not needed.
    return all_of(face(f, safe[f]) for f in np.flatnonzero(cut_off > tolerance / 2).tolist())


def learn(oracle: Oracle, *, k: int = 4, epsilon: float = 0.01, delta: float = 0.05) -> Expr:
    """A union of `k` rectangles in the plane, to error `epsilon` under every distribution.

    Each round cuts both axes into 10 k slabs with equal shares of the uncovered positives. Some
    target rectangle holds 1 / k of those, and rounded inward to this grid still 1 / 4k. So adding
    the best rectangle with no negatives ends within 8 k ln(4 / epsilon) rounds.
    """
    check_accuracy(epsilon, delta, k=k)
    check_count(k, "rectangles", "Lower k", MAX_RECTANGLES)
    if len(oracle.schema) != 2 or not set(oracle.schema.kinds) <= {"number", "date"}:
        raise OutOfReach("It needs a table of two columns, both numbers or dates.")
    x, y = axes = axes_of(oracle, 4 * k, epsilon / (32 * k), delta / 2)
    rounds = math.ceil(8 * k * math.log(4 / epsilon))
    oracle = simulating(oracle, delta / 2, 4 * (rounds + 1) * LOG_FLOATS)
    tolerance = epsilon / (8 * rounds)  # of a rectangle, which takes four answers
    chosen: list[Expr] = []
    uncovered = Remainder((all_of([]),))
    while len(chosen) < rounds and len(x.cuts) and len(y.cuts):
        (left, across), (_, down) = (_slabs(oracle, axes, j, uncovered, k, epsilon) for j in (0, 1))
        if left <= 3 * epsilon / 8:
            break
        query = Quadrants((x.name, y.name), (x.cuts[across], y.cuts[down]), uncovered)
        gain, (a, b, c, d) = _best(oracle, oracle.measure(query, tolerance / 4), tolerance)
        if gain < left / (16 * k):  # never, if the target is such a union
            break
        sides = x.at_least(across[a]), x.below(across[b]), y.at_least(down[c]), y.below(down[d])
        chosen.append(all_of(sides))
        uncovered = uncovered.without(chosen[-1])
    return any_of(chosen)


def _slabs(
    oracle: Oracle, axes: list[Axis], j: int, region: Expr, k: int, epsilon: float
) -> tuple[float, np.ndarray]:
    """The positive mass in `region`, and the places of the cuts on axis j that share it out."""
    names, cuts = (axes[j].name, axes[1 - j].name), axes[j].cuts
    query = Quadrants(names, (cuts, np.array([np.inf])), region)
    below = oracle.measure(query, epsilon / (1000 * k))[:, 0, 1]
    left, rising = float(below[-1]), np.maximum.accumulate(below)
    after = np.searchsorted(rising, left * np.arange(0.01, 10 * k) / (10 * k)).clip(
        0, len(cuts) - 1
    )
    heavy = after[(after > 0) & (rising[after] - rising[after - 1] > left / (40 * k))]
    last = np.searchsorted(rising, left * (1 - 0.001 / k)).clip(0, len(cuts) - 1)
    return left, np.unique(np.r_[after, heavy - 1, last, 0, len(cuts) - 1])


def _best(oracle: Oracle, quadrants: np.ndarray, tolerance: float) -> tuple[float, tuple[int, ...]]:
    """The grid's rectangle with no negatives that gains the most, as the places of four cuts."""
    c, d = np.triu_indices(quadrants.shape[1], 1)
    negative, positive = np.moveaxis(quadrants[:, d] - quadrants[:, c], -1, 0).copy()
    best, count = (0.0, (0, 0, 0, 0)), len(c) * len(quadrants) ** 2 // 2
    for a in range(len(quadrants) - 1):
        wrong, right = negative[a + 1 :] - negative[a], positive[a + 1 :] - positive[a]
        none = negligible(oracle, tolerance, wrong + right, count)
        gains = np.where(wrong <= none, right - wrong.clip(0) - none, 0)
        b, side = divmod(int(gains.argmax()), len(c))
        best = max(best, (float(gains[b, side]), (a, a + 1 + b, int(c[side]), int(d[side]))))
    return best
