"""Each kind of query as SQL, and the database's aggregates as its answer."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
from sqlglot import exp

from statquery.errors import StatqueryError
from statquery.expressions import And, Cases, Col, Const, Expr, Partition, Xor
from statquery.queries import (
    ALL_PARTS,
    Block,
    Count,
    Events,
    Expectation,
    Histogram,
    Moments,
    Query,
    judged,
    tally,
)
from statquery.queries.block import MAX_BLOCK_ROWS
from statquery.queries.copies import Fingerprints
from statquery.sources.postgres.address import needs_rows
from statquery.sources.postgres.aggregates import aggregate, fill, listed
from statquery.sources.postgres.snapshot import Snapshot
from statquery.sql import Renderer
from statquery.sql.features import render
from statquery.sql.syntax import Sql, binary, case
from statquery.tables.frame import ColumnFrame
from statquery.tables.grid import Grid
from statquery.tables.schema import Schema

_FINGERPRINT = "count(*)", "count(:x)", "sum(:h)", "sum(power(:h, 2))"
MAX_VALUES = 20_000  # conditions or sums in one query


@dataclass(frozen=True)
class Rows:
    """The labelled rows as SQL: a subquery, and the columns that it adds to the features."""

    snapshot: Snapshot
    renderer: Renderer
    n_classes: int
    table: Sql
    y: Sql
    gold: Sql
    weight: Sql
    part: Sql

    def within(self, parts: int) -> Sql:
        if parts == ALL_PARTS:
            return exp.true()
        return fill("((:parts >> :part) & 1) = 1", parts=parts, part=self.part)

    def chosen(self, parts: int) -> Sql:
        return fill(
            "(SELECT * FROM :t WHERE :test) AS chosen", t=self.table, test=self.within(parts)
        )

    def supposing(self, label: Any) -> Renderer:
        renderer = copy(self.renderer)
        renderer.label = label
        return renderer

    def fetch(self, template: str, **values: Any) -> list[np.ndarray]:
        answer = self.snapshot.fetch(fill(template, **values).this)
        return [column.to_numpy() for column in answer.columns]

    def tally(
        self, regions: Sequence[Sql], parts: int, grid: Grid | None = None, checked: bool = False
    ) -> np.ndarray:
        """Shape (3, regions, bins + 1, evidence): sums of weights, of their squares, and of rows.

        The last bin is the whole region. Rows are first grouped by the set of their regions, so
        that overlapping regions do not multiply the work.
        """
        _check_size(len(regions))
        bins = [] if grid is None else [self._bin(grid, j) for j in range(len(grid.names))]
        n_bins = 0 if grid is None else int(grid.offsets[-1])
        evidence = "CASE WHEN :gold < 0 THEN :y ELSE :gold + :k END" if checked else ":y"
        region, cell, label, *sums = self.fetch(
            """SELECT r, bin, e, sum(w), sum(squares), CAST(sum(n) AS float8) FROM (
                SELECT UNNEST(inside) AS r, bin, e,
                    sum(w) AS w, sum(w * w) AS squares, count(*) AS n
                FROM (
                    SELECT inside, e, w, UNNEST(bins) AS bin FROM (
                        SELECT array_remove(ARRAY[:regions], NULL) AS inside, :e AS e, :w AS w,
                            ARRAY[:bins] AS bins
                        FROM :rows OFFSET 0
                    ) AS placed WHERE cardinality(inside) > 0
                ) AS cells GROUP BY inside, bin, e
            ) AS sets GROUP BY r, bin, e""",
            regions=listed(case([(test, exp.convert(r))], None) for r, test in enumerate(regions)),
            bins=listed([*bins, n_bins]),
            e=fill(evidence, gold=self.gold, y=self.y, k=self.n_classes),
            w=self.weight,
            rows=self.chosen(parts),
        )
        out = np.zeros((3, len(regions), n_bins + 1, self.n_classes * (1 + checked)))
        out[:, region, cell, label] = sums
        return out

    def sums(self, values: Sequence[Sql], parts: int) -> np.ndarray:
        """Shape (values, classes): the sum of each by given label; NaN if it is ever NULL."""
        _check_size(len(values))
        totals = [fill("sum(COALESCE(:x, CAST('NaN' AS float8)))", x=value) for value in values]
        y, *found = aggregate(self.snapshot, [self.y, *totals], self.chosen(parts), self.y)
        out = np.zeros((len(values), self.n_classes))
        out[:, y.to_numpy()] = found
        if not np.isfinite(out).all():
            raise StatqueryError("A query is missing or infinite on some rows.")
        return out

    def _bin(self, grid: Grid, j: int) -> Sql:
        x, dialect = self.renderer.column(grid.names[j]), self.renderer.dialect
        if grid.categorical[j]:
            place = "array_position(CAST(ARRAY[:marks] AS text[]), :x)"
            marks = listed(map(dialect.text, grid.levels[j]))
        else:
            place = "width_bucket(CAST(:x AS float8), CAST(ARRAY[:marks] AS float8[])) + 1"
            marks = listed(map(dialect.number, grid.edges_of(j).tolist()))
        return fill(f":start + COALESCE({place}, 0)", start=int(grid.offsets[j]), x=x, marks=marks)


def _check_size(n: int) -> None:
    if n > MAX_VALUES:
        raise needs_rows(f"A query of {n:,} sums (the limit is {MAX_VALUES:,})")


def _times(*factors: Sql) -> Sql:
    return factors[0] if len(factors) == 1 else binary(exp.Mul, factors[0], _times(*factors[1:]))


@singledispatch
def answer(query: Query, rows: Rows) -> np.ndarray:
    """What `query.total` would give on blocks of these rows."""
    raise needs_rows(f"A learner that asks for {type(query).__name__}")


@answer.register
def _count(query: Count, rows: Rows) -> np.ndarray:
    return rows.tally([exp.true()], query.parts)[:, 0, 0]


@answer.register
def _histogram(query: Histogram, rows: Rows) -> np.ndarray:
    group = rows.renderer.dialect.frozen(rows.renderer.number(query.group))
    regions = [fill("FLOOR(:group) = :g", group=group, g=g) for g in range(query.n_groups)]
    return rows.tally(regions, query.parts, query.grid)[0, :, :-1]


@answer.register
def _events(query: Events, rows: Rows) -> np.ndarray:
    _check_size(len(query.terms))
    join = Xor.of if query.parity else And.of
    terms = (join(query.literals[z] for z in term if z >= 0) for term in query.terms.tolist())
    regions = [rows.renderer.condition(query.region & term) for term in terms]
    return rows.tally(regions, query.parts)[0, :, 0] if regions else np.zeros((0, rows.n_classes))


@answer.register
def _regions(query: tally.Tally, rows: Rows) -> np.ndarray:
    regions = [
        binary(exp.And, rows.within(parts), rows.renderer.condition(region))
        for region, parts in zip(query.regions, query.within, strict=True)
    ]
    sums = rows.tally(
        regions, query.parts, query.bins.grid if query.binned else None, query.checked
    )
    return np.concatenate([sums[0], sums[1, :, -1:]], axis=1)


@answer.register
def _expectation(query: Expectation, rows: Rows) -> np.ndarray:
    values, w = [], rows.weight
    for function in query.functions:
        if not isinstance(function, Expr):
            raise needs_rows("A query that is a Python function, and no expression,")
        f = [rows.supposing(label).number(function) for label in query.labels]
        factors = [(w,), (w, w), *((w, w, other) for other in f)] if query.spread else [(w,)]
        values += [_times(each, *rest) for rest in factors for each in f]
    shape = len(query.functions), *[-1] * query.spread, len(query.labels), rows.n_classes
    return rows.sums(values, query.parts).reshape(shape)


@answer.register
def _moments(query: Moments, rows: Rows) -> np.ndarray:
    _check_size(len(query.features) * len(query.labels))
    features = [
        *render(rows.renderer, query.features, np.arange(len(query.features))),
        exp.convert(1),
    ]
    supposed = [rows.supposing(label).number(query.value) for label in query.labels]
    values = [_times(feature, value, rows.weight) for feature in features for value in supposed]
    return rows.sums(values, query.parts).reshape(len(features), len(supposed), -1)


@answer.register
def _fingerprints(query: Fingerprints, rows: Rows) -> np.ndarray:
    """By the database's own hash, which serves as well."""
    names, values = rows.renderer.schema.names, []
    for x in (rows.renderer.column(names[j]) for j in query.columns):
        h = fill("CASE WHEN :x IS NULL THEN 0 ELSE hash_array(ARRAY[:x]) & 65535 END", x=x)
        values += [fill(f"CAST({each} AS float8)", x=x, h=h) for each in _FINGERPRINT]
    some = "(SELECT * FROM :rows WHERE :y = :k LIMIT :most) AS few"
    known = {"rows": rows.chosen(query.parts), "y": rows.y, "most": query.most}
    found = [aggregate(rows.snapshot, values, fill(some, k=k, **known)) for k in query.classes]
    sums = np.array([[column[0].as_py() or 0 for column in own] for own in found], float)
    return sums.reshape(len(found), -1, len(_FINGERPRINT)).transpose(2, 0, 1)


@answer.register
def _judged(query: judged.Tally, rows: Rows) -> np.ndarray:
    """Rows that a predictor cannot tell apart come as one count, and are made up again here."""
    value, predictor = _what_is_read(query.predictor, rows)
    *keys, n, mass, squares = rows.fetch(
        "SELECT :value, :y, :gold, :part, count(*), sum(:w), sum(:w * :w) FROM :rows "
        "GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
        **{"value": value, "y": rows.y, "gold": rows.gold, "part": rows.part, "w": rows.weight},
        rows=rows.chosen(query.parts & query.predictor.parts),
    )
    query = replace(query, predictor=predictor)
    return sum(map(query.on, _made_up(*keys, n, mass, squares, rows.n_classes)))  # type: ignore[return-value]


def _what_is_read(predictor: judged.Predictor, rows: Rows) -> tuple[Sql, judged.Predictor]:
    """The one number that the predictor takes from a row, and a predictor that reads it as x."""
    if isinstance(predictor, judged.Recorded) and not predictor.scores:
        name, classes = str(predictor.predicted), predictor.classes.tolist()
        is_text = rows.renderer.schema[name].kind in ("category", "text")
        tests = tuple(Col(name) == (str(c) if is_text else c) for c in classes)
        cell = Cases(tests, tuple(map(Const, range(len(classes)))), Const(-1))
        return rows.renderer.number(cell), judged.Recorded(np.arange(len(classes)), "x", ())
    if not isinstance(predictor, judged.StandIns) or not all(
        isinstance(each, Partition) for each in predictor.hypotheses
    ):
        raise needs_rows("Judging a score, which differs from row to row,")
    branches, readers = [], []
    for parts, each in zip(predictor.held_out, predictor.hypotheses, strict=True):
        cell: Any = each.cell  # type: ignore[attr-defined]
        number = rows.renderer.number(
            cell if isinstance(cell, Cases) else Cases((cell,), (Const(1),), Const(0))
        )
        branches.append((rows.within(parts), number))
        readers.append(replace(each, cell=Cases((), (), Col("x"))))  # type: ignore[type-var]
    return case(branches, None), judged.StandIns(predictor.held_out, tuple(readers))


def _made_up(*columns: Any) -> Iterator[Block]:
    """Blocks with these counts of rows. The first of a kind takes up the weights' variance."""
    x, y, gold, part, n, mass, squares, n_classes = columns
    spread = np.sqrt((squares - mass**2 / n).clip(0) / np.maximum(n * (n - 1.0), 1))
    spread[spread < 1e-6 * mass / n] = 0
    ends, schema = np.cumsum(n), Schema(("x",), ("number",), (0,), 1)
    for number, start in enumerate(range(0, max(1, n.sum()), MAX_BLOCK_ROWS)):
        places = np.arange(start, min(start + MAX_BLOCK_ROWS, n.sum()))
        kind = np.searchsorted(ends, places, side="right")
        first = places == (ends - n)[kind]
        weight = (mass / n)[kind] + spread[kind] * np.where(first, n[kind] - 1, -1)
        frame = ColumnFrame(schema, [x[kind]], {}, len(kind))
        bits = np.uint32(1) << part[kind].astype(np.uint32)
        yield Block(frame, y[kind], bits, n_classes, weight, gold[kind], number)
