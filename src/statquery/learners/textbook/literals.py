"""A real table as the textbook's variables: literals, terms of them, and real coordinates."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from statquery.expressions import Col, Const, Date, Encoding, Expr, IsIn, Literals, all_of, any_of
from statquery.features.grid import Grid
from statquery.features.schema import Schema
from statquery.learners.linear.encoding import bounded, outlier_bounds
from statquery.learners.textbook.limits import LOG_FLOATS, check_count, note
from statquery.oracles import Oracle
from statquery.queries import Histogram

BINS = 64
CONDITIONS = 4_000  # thresholds are thinned to about this many, on wide tables
TERMS = 60_000  # and further, to give about this many terms
WIDE = 256  # from this many columns, thresholds come from a draw of PROBE_CELLS values
PROBE_CELLS = 1 << 20
_kept: WeakKeyDictionary[Schema, dict[Hashable, Any]] = WeakKeyDictionary()


class TableLiterals(Literals):
    """Literals that print as their columns' kinds suggest. A column's thresholds ascend."""

    _: KW_ONLY
    column: np.ndarray  # the place in the schema of each threshold's column
    kinds: tuple[str, ...]  # of the schema's columns
    gaps: np.ndarray  # whether each of them has missing values

    def __getitem__(self, literal: int) -> Expr:
        i, negated = divmod(int(literal), 2)
        if i >= len(self.names):
            return super().__getitem__(literal)
        x, j = Col(self.names[i]), self.column[i]
        edge = (Date if self.kinds[j] == "date" else Const)(float(self.thresholds[i]))
        if self.kinds[j] == "boolean":
            return ~x if negated else x
        return x >= edge if not negated else ~(x >= edge) if self.gaps[j] else x < edge

    @property
    def log_count(self) -> float:
        """The logarithm of how many there could have been, since the rows choose thresholds."""
        return math.log(len(self) + 2) + LOG_FLOATS * bool((self.thresholds != 1).any())

    def term(self, literals: Iterable[int]) -> Expr:
        """The AND of these literals; -1 is padding."""
        kept = self._strongest(np.fromiter(literals, np.int64))
        return Const(False) if kept is None else all_of(self[z] for z in kept)

    def clause(self, literals: Iterable[int]) -> Expr:
        """The negation of `term(literals)`, as an OR."""
        kept = self._strongest(np.fromiter(literals, np.int64))
        return Const(True) if kept is None else any_of(self[z ^ 1] for z in kept)

    def owners(self, literals: np.ndarray) -> np.ndarray:
        """A number for each literal, which the thresholds of one column share."""
        return np.append(self.column, len(self.kinds) + np.arange(len(self.extras)))[literals // 2]

    def _strongest(self, literals: np.ndarray) -> np.ndarray | None:
        """The literals without the thresholds that others imply; None if they contradict."""
        z = np.unique(literals[literals >= 0])
        own = self.owners(z)
        same, lower = own[1:] == own[:-1], z % 2 == 0
        if (same & ~lower[:-1] & lower[1:]).any() or (np.diff(z // 2) == 0).any():
            return None
        implied = np.zeros(len(z), bool)
        implied[:-1] |= same & lower[1:]
        implied[1:] |= same & ~lower[:-1]
        return z[~implied]


def kept[Value](oracle: Oracle, key: Hashable, build: Callable[[], Value]) -> Value:
    """`build()`, once for each table: sources keep their work on it for every later run.

    It must not depend on the labels.
    """
    store = _kept.setdefault(oracle.schema, {})
    if key not in store:
        store[key] = build()
    return store[key]


def literals_of(oracle: Oracle, width: int = 1, bins: int | None = None) -> TableLiterals:
    """Booleans, thresholds on numbers and dates, categories, and tests for missing values.

    A number gets `bins - 1` thresholds: by default fewer as the table or the terms' `width` grows.
    """
    if bins is None:
        width = min(width, 8)
        room = min(CONDITIONS, (TERMS * math.factorial(width)) ** (1 / width) / 2)
        bins = int(np.clip(room / max(len(oracle.schema), 1), 4, BINS))
    return kept(oracle, ("literals", bins), lambda: _literals(oracle, bins))


def terms_of(literals: Literals, width: int, *, negations: bool = True) -> np.ndarray:
    """Every term of 1 to `width` literals, shortest first: shape (terms, width), padded with -1."""
    return products_of(np.arange(0, len(literals), 1 if negations else 2), width, 1 + negations)


def products_of(single: np.ndarray, width: int, signs: int = 1) -> np.ndarray:
    """`terms_of` for the literals in `single`, where each condition has `signs` in a row."""
    n = len(single) // signs
    width = max(1, min(width, n))
    count = sum(math.comb(n, j) * signs**j for j in range(1, min(width, 64) + 1))
    if width > 1:
        what = f"terms of up to {width} of the table's {n:,} conditions"
        check_count(count, what, "Lower k or degree, or exclude columns")
    out, level, start = np.full((count, width), -1), np.arange(len(single))[:, None], 0
    for j in range(1, width + 1):
        if j > 1:
            first = (level[:, -1] // signs + 1) * signs
            more = len(single) - first
            places = np.arange(more.sum()) + np.repeat(first - more.cumsum() + more, more)
            level = np.c_[np.repeat(level, more, axis=0), places]
        out[start : start + len(level), :j] = single[level]
        start += len(level)
    return out


def strongest_of_columns(
    literals: TableLiterals, conditions: np.ndarray, strength: np.ndarray, most: int
) -> np.ndarray:
    """Places in `conditions`: the strongest on each of at most `most` columns, strongest first."""
    places: dict[str, int] = {}
    for i in sorted(np.flatnonzero(strength > 0), key=lambda i: -strength[i]):
        places.setdefault(literals[2 * conditions[i]].columns()[0], int(i))
    if len(places) > most:
        note("variables", f"Only the {most} most influential columns were used.")
    return np.array(list(places.values())[:most], np.intp)


def coordinates_of(oracle: Oracle) -> Encoding:
    """Standardised numbers, and an indicator for each category."""

    def build() -> Encoding:
        schema = oracle.schema
        numeric = [j for j, kind in enumerate(schema.kinds) if kind not in ("category", "text")]
        others = sorted(set(range(len(schema))) - set(numeric))
        values = _probe(oracle, len(numeric)).matrix(numeric)
        bounds = outlier_bounds(values)
        values = np.ma.masked_invalid(values.clip(*bounds[..., None]))
        centre, spread = values.mean(axis=1).filled(0), values.std(axis=1).filled(0)
        encoding = Encoding(
            tuple(schema.names[j] for j in numeric),
            centre,
            1 / np.where(spread > 0, spread, 1),
            np.zeros(len(numeric), bool),
            _categories(oracle.grid(2, others)) if others else (),
        )
        return bounded(encoding, bounds)

    return kept(oracle, "coordinates", build)


def _probe(oracle: Oracle, n_columns: int) -> Any:
    return oracle.draw(int(np.clip(PROBE_CELLS // max(n_columns, 1), 128, 20_000)))


def _literals(oracle: Oracle, bins: int) -> TableLiterals:
    schema = oracle.schema
    others = np.flatnonzero(np.array(schema.kinds, object) != "boolean")
    counts, gaps = np.ones(len(schema), np.intp), np.zeros(len(schema), bool)
    cut, edges, extras = np.zeros(len(schema), bool), np.empty(0), ()
    if len(others):
        grid, gaps[others] = _survey(oracle, bins, others.tolist())
        edges, cut[others] = grid.edges, np.diff(grid.starts) > 0
        # A wide table's small draw misses rare flags, so a constant there is tested against 1.
        counts[others] = np.maximum(np.diff(grid.starts), len(others) >= WIDE) * ~grid.categorical
        blanks = (Col(schema.names[j]).is_missing() for j in np.flatnonzero(gaps))
        extras = (*_categories(grid), *blanks)  # type: ignore[assignment]
    column = np.repeat(np.arange(len(schema)), counts)
    thresholds = np.ones(len(column))
    thresholds[cut[column]] = edges
    names = tuple(np.array(schema.names, object)[column])
    return TableLiterals(names, thresholds, extras, column=column, kinds=schema.kinds, gaps=gaps)


def _survey(oracle: Oracle, bins: int, columns: list[int]) -> tuple[Grid, np.ndarray]:
    """Bins for these columns, and whether each has missing values."""
    if len(columns) >= WIDE:
        probe = _probe(oracle, len(columns))
        gaps = [np.isnan(values).any(axis=1) for _, values in probe.chunks(columns)]
        return Grid.of(probe, bins, columns), np.concatenate(gaps)
    grid = oracle.grid(bins, columns)
    return grid, oracle.marginal(Histogram(grid))[0, grid.offsets[:-1]] > 1e-12


def _categories(grid: Grid) -> tuple[Expr, ...]:
    pairs = zip(grid.names, grid.levels, strict=True)
    return tuple(IsIn(Col(name), (level,)) for name, levels in pairs for level in levels)
