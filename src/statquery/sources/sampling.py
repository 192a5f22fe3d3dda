"""A weighted sample of a table that is too large for memory, drawn as the table goes by.

Rows with the same given and checked label form a stratum. A row is kept if a hash of its position
is below its stratum's rate. Rates only fall as more rows are seen, so no row is dropped too soon.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from statquery.errors import StatqueryError
from statquery.features.labels import MAX_CLASSES, find_classes, match_classes
from statquery.features.table import Table, is_name
from statquery.kernels.columns import scramble
from statquery.progress import advance
from statquery.sources.roles import Roles

SAMPLE_BYTES = 320 << 20  # 2.4 million rows of 20 float32 columns, as many as boosting reads
ROW_BYTES = 48  # beside its cells: position, label, part, weight and the like
RARE_SHARE = 0.25  # of SAMPLE_BYTES, on top, for small strata: rare classes and checked rows
DRAWN = "\0drawn"  # a stratum's cell: whether its rows may be those of a review's checks
SLACK = 1.25  # the sample is thinned again when it has outgrown its size by so much


@dataclass(frozen=True)
class Draw:
    """How some rows stand for their table."""

    positions: np.ndarray
    multiplicity: np.ndarray | None  # the table's rows that each stands for; None if all are kept
    n_table_rows: int
    counts: np.ndarray  # the table's rows in use, by given label
    n_unlabeled: int
    n_gold: int

    def estimated(self, y: np.ndarray, gold: Any, used: np.ndarray, n_classes: int) -> Draw:
        """With the counts that the kept rows suggest. A census cannot count combined votes."""
        stands_for = np.ones(len(y)) if self.multiplicity is None else self.multiplicity
        counts = np.bincount(y[used], stands_for[used], n_classes).round()
        n_gold = 0 if gold is None else round(float(stands_for[used] @ (gold[used] >= 0)))
        n_unlabeled = round(float(stands_for @ (y < 0)))
        return replace(self, counts=counts, n_unlabeled=n_unlabeled, n_gold=n_gold)


@dataclass(frozen=True)
class Census:
    """For each stratum: its label and gold cells, whether it has weight, its rows and bytes."""

    roles: Roles
    cells: pa.Table
    weighed: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray

    def __post_init__(self) -> None:
        if len(self.cells) > MAX_CLASSES and not self.roles.votes:
            self.roles.classes(Table(self.cells), counts=self.rows)  # a continuous label ends here

    def rates(self, budget: int) -> np.ndarray:
        """The share of each stratum to keep, for a sample of about `budget` bytes.

        Those in use have the same, but each keeps a least size: what `RARE_SHARE` pays for.
        """
        sizes = self.sizes + ROW_BYTES * self.rows
        if sizes.sum() <= budget:
            return np.ones(len(sizes))
        ordered = np.sort(sizes)
        left = RARE_SHARE * budget - (ordered.cumsum() - ordered)
        least = (left / np.arange(len(ordered), 0, -1)).max()
        used = self.weighed
        if self.roles.positive_unlabeled is None and not self.roles.votes:
            labels = Table(self.cells).role("label", self.roles.label)
            used = used & (match_classes(labels, find_classes(labels)[0]) >= 0)
        return np.maximum(used * budget / max(sizes @ used, 1), least / sizes).clip(max=1)

    def draw(self, positions: np.ndarray, rates: np.ndarray) -> Draw:
        """For the rows kept at these positions, each at its rate."""
        if not (n := int(self.rows.sum())):
            raise StatqueryError("The table has no rows.")
        cells, roles = Table(self.cells), self.roles
        multiplicity = None if len(positions) == n else 1 / rates
        if roles.votes:
            return Draw(positions, multiplicity, n, np.zeros(0), 0, 0)
        classes = roles.classes(cells, counts=self.rows)
        y = roles.labels(cells, classes)
        gold = roles.checked(cells, classes) if roles.checks is None else None
        used = (y >= 0) & self.weighed
        checked = used & (gold is not None and gold >= 0)
        counts = np.bincount(y[used], self.rows[used], len(classes))
        others = (int(self.rows @ each) for each in (y < 0, checked))
        return Draw(positions, multiplicity, n, counts, *others)


def budget(roles: Roles) -> int:
    """The sample's bytes."""
    return SAMPLE_BYTES * (2 if roles.effort == "thorough" else 1)


def label_names(roles: Roles) -> list[str]:
    return list(dict.fromkeys(str(name) for name in (roles.label, roles.gold) if is_name(name)))


def sample(
    batches: Iterable[pa.Table], roles: Roles, seed: int, budget: int
) -> tuple[pa.Table, Draw]:
    """Rows in the table's order, from one pass over at least one batch."""
    counter, rates = _Counter(roles), np.ones(0)
    release = pa.default_memory_pool().release_unused  # Arrow would keep what is freed
    held: list[tuple[Any, ...]] = []

    def thinned(rows: pa.Table, positions: np.ndarray, strata: np.ndarray) -> tuple[Any, ...]:
        kept = scramble(positions.view(np.uint64), seed + 2) < (rates * 2.0**64)[strata]
        if kept.all():
            return rows, positions, strata
        return _standing_alone(rows).filter(kept), positions[kept], strata[kept]

    def thin() -> None:
        for place, piece in enumerate(held):
            held[place] = thinned(*piece)
            release()

    for batch in batches:
        start = counter.rows.sum()
        strata, census = counter.add(batch)
        lowest = np.pad(rates, (0, len(census.rows) - len(rates)), constant_values=1)
        rates = np.minimum(lowest, census.rates(budget))
        held.append(thinned(batch, np.arange(start, start + len(batch)), strata))
        if sum(len(piece[0]) for piece in held) > SLACK * (rates @ census.rows):
            thin()
        advance(f"Reading: {start + len(batch):,} rows")
    thin()
    positions, strata = (np.concatenate([piece[j] for piece in held]) for j in (1, 2))
    draw = census.draw(positions, rates[strata])
    table = pa.concat_tables(_standing_alone(piece[0]) for piece in held)
    held.clear()
    for j, field in enumerate(table.schema):  # a column at a time, so no second copy of the table
        table = table.set_column(j, field, table.column(j).combine_chunks())
        release()
    return table, draw


class _Counter:
    """Numbers the strata as they appear, and counts them."""

    def __init__(self, roles: Roles) -> None:
        self._roles, self.rows, self._sizes = roles, np.zeros(0, np.int64), np.zeros(0)
        self._numbers: dict[tuple[Any, ...], int] = {}

    def add(self, batch: pa.Table) -> tuple[np.ndarray, Census]:
        """Each row's stratum, and the census so far."""
        labels = _standing_alone(batch.select(label_names(self._roles)))
        if checks := self._roles.checks:
            labels = pa.table(
                [*labels, checks.concern(Table(batch))], [*labels.column_names, DRAWN]
            ).replace_schema_metadata(batch.schema.metadata)
        weights = self._roles.weights(Table(batch), int(self.rows.sum()))
        weighed = pa.array(np.ones(len(batch), bool) if weights is None else weights > 0)
        places = np.zeros(len(batch), np.int64)
        for j, column in enumerate(labels.columns + ([] if weights is None else [weighed])):
            coded = pa.chunked_array(column).combine_chunks().dictionary_encode("encode")
            if j:
                pairs = places * len(coded.dictionary) + coded.indices.to_numpy()
                coded = pa.array(pairs).dictionary_encode()
            places = coded.indices.to_numpy().astype(np.int64)
        examples = np.zeros(places.max(initial=-1) + 1, np.int64)
        examples[places] = np.arange(len(places))
        found = zip(*(c.take(examples).to_pylist() for c in (*labels, weighed)), strict=True)
        keys = (tuple(cell if cell == cell else None for cell in cells) for cells in found)
        numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in keys]
        strata, n = np.array(numbers, np.int32)[places], len(self._numbers)
        rows, grown = np.bincount(strata, minlength=n), (0, n - len(self.rows))
        self._sizes = np.pad(self._sizes, grown) + rows * batch.nbytes / max(len(batch), 1)
        self.rows = np.pad(self.rows, grown) + rows
        *cells, weighs = ([key[j] for key in self._numbers] for j in range(len(labels.schema) + 1))
        known = pa.table(cells, schema=labels.schema)
        return strata, Census(self._roles, known, np.array(weighs, bool), self.rows, self._sizes)


def _standing_alone(table: pa.Table) -> pa.Table:
    """Without dictionaries or views, which would keep the dropped rows' values alive."""

    def plain(kind: pa.DataType) -> pa.DataType:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    schema = pa.schema([f.with_type(plain(f.type)) for f in table.schema], table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)
