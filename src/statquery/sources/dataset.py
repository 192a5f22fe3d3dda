"""Wherever a table lives, three things can be done with it: `sample`, `total` and `map`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from statquery.errors import StatqueryError
from statquery.features.frame import ColumnFrame, Frame
from statquery.features.table import Table, is_name
from statquery.queries import Query
from statquery.sources.layout import Layout, in_use, take
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from statquery.sources.source import BLOCK_ROWS, GRID_ROWS, Source, execute

OfRows = Callable[[Table, np.ndarray], np.ndarray]  # of some rows' cells, and their positions

DRAWN_ROWS, DRAWN_CELLS = 100_000, 4_000_000  # without labels, for an oracle's `draw`


class Dataset(ABC):
    """A table's cells. The functions that it is given run where the rows are."""

    names: Sequence[str]
    notes: Sequence[str] = ()  # on the reading, complete after a pass
    place: Callable[[int], str] | None = None  # a row's place, in words
    keeps_sample = True  # whether labelled rows may come to this process

    @abstractmethod
    def sample[Result](
        self, job: Callable[[Any], Result], roles: Roles, seed: int = 0, threads: int | None = None
    ) -> Result:
        """What `job` makes of a source of the rows, or of a weighted sample if they are many."""

    def total(self, function: OfRows, columns: Sequence[str]) -> np.ndarray:
        """The sum of `function` over all rows, of which it reads `columns`."""
        return reduce(np.add, (function(*batch) for batch in self.batches(columns)))

    def map(
        self,
        function: OfRows,
        columns: Sequence[str] | None,
        named: Callable[[np.ndarray], dict[str, Any]],
        peek: bool = False,
    ) -> Any:
        """`function` of every row, in order. Spark adds the columns `named(values)` instead.

        It reads `columns`, or all if None. With `peek`, it may see some rows in this process too.
        """
        found = [function(*batch) for batch in self.batches(columns)]
        return found[0] if len(found) == 1 else np.concatenate(found)

    def batches(self, columns: Sequence[str] | None) -> Iterator[tuple[Table, np.ndarray]]:
        """At least one, each with its rows' positions."""
        raise NotImplementedError

    def whole(
        self,
        roles: Roles,
        seed: int = 0,
        threads: int | None = None,
        job: Callable[[Source], Any] = bool,
    ) -> tuple[Source, Any]:
        """A source whose totals are exact, and what `job` makes of the sample."""
        source, found = self.sample(partial(_exact, self.keeps_sample, job), roles, seed, threads)
        if isinstance(source, ScanSource):
            source.dataset = self
        return source, found

    def to_read(self, roles: Roles) -> list[str]:
        """All columns but the excluded. Refuses roles that name none."""
        header = Table(self.with_blanks(pa.table({})))
        for what in ("label", "gold", "weight", "group", "time")[
            bool(roles.votes and roles.votes.names) :
        ]:
            if is_name(role := getattr(roles, what)):
                header.position(role, f"{what} column")
            elif what == "label" or (role is not None and role is not roles.checks):
                raise StatqueryError(f"For data that is not in memory, {what} must name a column.")
        needed = set(map(header.position, roles.needed))
        excluded = {header.position(name, "column to exclude") for name in roles.excluded} - needed
        read = set(range(header.width)) - excluded if roles.has_features else needed
        return [self.names[j] for j in sorted(read)]

    def with_blanks(self, table: pa.Table) -> pa.Table:
        """`table` with every column in its place, those that it lacks being empty."""
        own = {field.name: (field, c) for field, c in zip(table.schema, table, strict=True)}
        blank = pa.nulls(len(table))
        pairs = [own.get(name, (pa.field(name, pa.null()), blank)) for name in self.names]
        schema = pa.schema([field for field, _ in pairs], table.schema.metadata)
        return pa.table([column for _, column in pairs], schema=schema)


class InMemory(Dataset):
    def __init__(self, data: Any, notes: Sequence[str] = ()) -> None:
        self.table, self.notes = Table(data), notes

    @property
    def names(self) -> Sequence[str]:  # type: ignore[override]
        return self.table.names

    def sample[Result](
        self, job: Callable[[Any], Result], roles: Roles, seed: int = 0, threads: int | None = None
    ) -> Result:
        source = MemorySource(self.table, roles, seed, threads)
        source.notes = [*self.notes, *source.notes]
        return job(source)

    def batches(self, columns: Sequence[str] | None) -> Iterator[tuple[Table, np.ndarray]]:
        yield self.table, np.arange(len(self.table))


class ScanSource(Source):
    """Answers with a pass over `dataset`, unless a sample that it keeps is large enough."""

    dataset: Dataset

    def __init__(self, sample: MemorySource, keep: bool) -> None:
        self.schema, self.classes, self.notes = sample.schema, sample.classes, sample.notes
        assert sample.drawn is not None
        self.n_rows, self.n_gold = sample.population, sample.drawn.n_gold
        self.votes = sample.votes
        self.n_unlabeled, self.max_weight = sample.n_unlabeled, sample.max_weight
        self.design_effect, self._sample = sample.design_effect, sample if keep else None
        self._sum = partial(_sum, sample.layout, sample.threads)
        self._columns, self._only_checked = sample.layout.columns, False
        drawn = sample.draw(min(DRAWN_ROWS, max(GRID_ROWS, DRAWN_CELLS // len(self.schema))))
        values = list(drawn.matrix(range(len(self.schema))))
        self._drawn = ColumnFrame(self.schema, values, drawn.levels, len(drawn))

    def total(self, query: Query, rows: int | None = None, turn: int = 0) -> tuple[np.ndarray, int]:
        if self._sample and rows and rows <= self._sample.n_rows:
            return self._sample.total(query, rows, turn)
        function = partial(self._sum, query, self._only_checked)
        return self.dataset.total(function, self._columns), self.n_rows

    def draw(self, n: int) -> Frame:
        return self._drawn.take(slice(n))

    def checked(self) -> Source:
        if self._sample and self._sample.n_gold == self.n_gold:
            return self._sample.checked()
        checked = copy(self)
        checked.n_rows, checked._sample, checked._only_checked = self.n_gold, None, True
        return checked


def _exact(keep: bool, job: Callable[[Source], Any], sample: Any) -> tuple[Source, Any]:
    is_whole = keep and sample.n_rows >= sample.population
    return sample if is_whole else ScanSource(sample, keep), job(sample)


def _sum(
    layout: Layout,
    threads: int | None,
    query: Query,
    only_checked: bool,
    table: Table,
    positions: np.ndarray,
) -> Any:
    whole = replace(layout.block(table, positions, threads), weight=layout.weights(table))
    used = in_use(whole.y, whole.weight)
    if only_checked and whole.gold is not None:
        used = used[whole.gold[used] >= 0]
    members = (used[start : start + BLOCK_ROWS] for start in range(0, len(used), BLOCK_ROWS))
    blocks = [take(whole, rows, int(positions[rows[0]] % 2**31)) for rows in members]
    return execute(query, blocks, threads) if blocks else 0
