"""One or many files as one typed table."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from statquery.errors import StatqueryError, unknown
from statquery.files.block import Block
from statquery.files.cells import common_schema, conform, fold
from statquery.files.part import BLOCK_CELLS, Part, reading
from statquery.files.paths import FORMATS, PathLike, compression_of, find_files, suffix_of
from statquery.files.readings import Training
from statquery.files.survey import Plan, Survey, each
from statquery.progress import advance

SMALL_BYTES = 1 << 26
MAX_NOTES = 50
_READERS = {
    "csv": "delimited.Delimited",
    "tsv": "delimited.Delimited",
    "parquet": "parquet.Parquet",
    "jsonl": "jsonl.JsonLines",
    "xlsx": "workbook.Workbook",
}


def open_table(
    path: PathLike,
    *,
    labels: Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    spellings: Mapping[str, str] | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
) -> "FileTable":
    """Open a file, glob or folder of CSV, TSV, Parquet, JSON Lines or xlsx.

    Parameters
    ----------
    labels
        The columns that hold classes. `Yes`, `yes ` and `YES` become one class in all of them.
    kinds
        What training found in each column: "number", "boolean", "category", "date" or "text".
    spellings
        The training table's `.spellings`. They decide `01/02/2024` where this file does not.
    categories
        The categories of training, so that `501` is known again as `00501`.
    """
    training = Training(kinds or {}, spellings or {}, categories or {})
    return FileTable(find_files(path), list(labels), training)


class FileTable:
    """A table in files. `notes` is complete once it has been read."""

    def __init__(self, paths: Sequence[Path], labels: Sequence[str], training: Training) -> None:
        self.paths = list(paths)
        self.size = sum(path.stat().st_size for path in paths)
        self._labels, self._training = list(dict.fromkeys(labels)), training
        self._notes: dict[str, None] = {}
        wanted = [*labels, *training.kinds]
        self._parts = [self._open(path, frozenset(map(fold, wanted))) for path in paths]
        root = os.path.commonpath([path.absolute().parent for path in paths])
        for part in self._parts:
            part.lies_in(part.path.absolute().parent.relative_to(root))
        self._schema = common_schema(part.schema for part in self._parts)
        self._declared = all(part.declares_types for part in self._parts)
        self._stored = self._match(wanted)
        self.names = list(self._stored)
        self._check(labels)
        self._lengths: dict[Part, int] = {}
        self._plan: Plan | None = None
        for part in self._parts:
            if absent := sorted(set(self._stored.values()) - set(part.schema.names)):
                part.note(f"{part.name} lacks {', '.join(map(repr, absent))}: taken as missing.")

    @property
    def notes(self) -> list[str]:
        """A sentence for everything that was skipped or retyped."""
        notes, more = list(self._notes)[:MAX_NOTES], len(self._notes) - MAX_NOTES
        return notes + [f"There are {more:,} more such notes."] * (more > 0)

    @property
    def spellings(self) -> dict[str, str]:
        """Whether each date is day or month first, and each number has a decimal point or comma."""
        return self._settle().spellings

    def keep(self, columns: Sequence[str]) -> None:
        """Forget the other columns, before any reading, so that they cost no typing."""
        self.names = self._check(list(dict.fromkeys([*self._labels, *columns])))

    def read(self) -> pa.Table:
        """All rows, typed. Missing values are null."""
        cells = self._at_once() or (self._whole if self._is_small else self._read_whole())
        blocks = self._blocks(cells, self.names)
        self._settle(blocks)
        return self._typed(blocks)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows of `read`, in bounded memory. Large text files take a pass to find the types."""
        names = self._check(self.names if columns is None else columns)
        self._settle()
        for cells in self._stream([self._stored[name] for name in names]):
            yield from self._typed(self._blocks(cells, names)).combine_chunks().to_batches()

    def rows(
        self, columns: Sequence[str], numbers: bool = False
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Blocks of all cells as they went in, each with the same rows of `columns`, typed.

        With `numbers`, a column of text that is nothing but plain numbers comes as numbers.
        There is at least one block, even of no rows.
        """
        names = self._check(columns)
        self._settle()
        for cells in self._stream(self._schema.names):
            typed = self._typed(self._blocks(cells, names))
            for name in self._settle().plain if numbers else ():
                values = self._settle().readings[name](Block(cells[self._stored[name]]))
                at = self._schema.get_field_index(self._stored[name])
                cells = cells.set_column(at, self._stored[name], values)
            yield cells, typed

    def _open(self, path: Path, wanted: frozenset[str]) -> Part:
        module, name = _READERS[FORMATS.get(suffix_of(path), "csv")].split(".")
        reader = getattr(import_module(f"statquery.files.{module}"), name)
        with reading(path):
            if not path.stat().st_size:
                raise StatqueryError(f"{str(path)!r} is empty. Save or export the table again.")
            return reader(path, wanted, self._notes)

    def _match(self, wanted: Sequence[str]) -> dict[str, str]:
        """Each column's name for the caller, and in the files. Case counts only to break a tie."""
        unnamed = {name for part in self._parts for name in part.unnamed}
        stored = [name for name in self._schema.names if name not in unnamed or name in wanted]
        absent = {fold(name): name for name in set(wanted) - set(stored)}
        uses = Counter(map(fold, stored)) if absent else Counter()
        return {
            absent.get(fold(n), n) if uses[fold(n)] == 1 and n not in wanted else n: n
            for n in stored
        }

    def _check(self, columns: Sequence[str]) -> list[str]:
        for name in columns:
            if name not in self._stored and name in self._training.kinds:
                raise StatqueryError(
                    f"Column {name!r} is needed, but {self._parts[0].name} lacks it. "
                    "Add it, or rename the column that holds it."
                )
            if name not in self._stored:
                raise unknown("column", name, self.names)
        return list(columns)

    @cached_property
    def _is_small(self) -> bool:
        packed = any(compression_of(part.path) or part.declares_types for part in self._parts)
        return self.size * (20 if packed else 1) <= SMALL_BYTES

    @cached_property
    def _whole(self) -> pa.Table:
        return self._read_whole()

    def _at_once(self) -> pa.Table | None:
        if len(self._parts) > 1 or self._plan is not None:
            return None
        others = {name for name, kind in self._training.kinds.items() if kind != "number"}
        numeric = self._stored.keys() - others - set(self._labels)
        with reading(self.paths[0]):
            return self._parts[0].at_once({self._stored[name] for name in numeric})

    def _read_whole(self) -> pa.Table:
        return pa.concat_tables(self._cells(self._schema.names, whole=True))

    def _stream(self, stored: Sequence[str]) -> Iterator[pa.Table]:
        tables = [self._whole] if self._is_small else self._cells(stored, whole=False)
        return _in_blocks(tables, max(256, BLOCK_CELLS // max(len(stored), 8)))

    def _cells(self, stored: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        schema = pa.schema(map(self._schema.field, dict.fromkeys(stored)))
        for part in self._parts:
            length = 0
            with reading(part.path):
                for table in filter(len, part.tables(schema.names, whole)):
                    length += len(table)
                    yield conform(table, schema)
            self._lengths[part] = length
        if not any(self._lengths.values()):
            yield schema.empty_table()

    def _blocks(self, cells: pa.Table, names: Sequence[str]) -> dict[str, Block]:
        def block(name: str) -> Block:
            worded = name in self._labels or self._training.kinds.get(name) == "boolean"
            return Block(cells[self._stored[name]], not (worded or self._declared))

        return dict(zip(names, each(block, names, len(cells)), strict=True))

    def _typed(self, blocks: Mapping[str, Block]) -> pa.Table:
        plan, rows = self._settle(), max((len(b.cells) for b in blocks.values()), default=0)
        columns = each(lambda name: plan.readings[name](blocks[name]), blocks, rows)
        kinds = self._training.kinds  # if given, nothing is made of the other columns
        for name in (n for n in blocks if not kinds or n in kinds or n in self._labels):
            self._notes.update(dict.fromkeys(plan.notes.get(name, ())))
        return pa.table(columns, names=list(blocks))

    def _settle(self, blocks: Mapping[str, Block] | None = None) -> Plan:
        """How each column is read, from one pass over those whose type is not declared."""
        if self._plan is None:
            types = {name: self._schema.field(self._stored[name]).type for name in self.names}
            survey = Survey(types, self._declared, self._labels, self._training)
            if blocks is not None:
                survey.add(blocks)
            elif survey.names:
                rows = 0
                for cells in self._stream([self._stored[name] for name in survey.names]):
                    advance(f"Finding the types: {(rows := rows + len(cells)):,} rows")
                    survey.add(self._blocks(cells, survey.names))
            self._plan = survey.plan(self._parts[0].separator, self._place)
        return self._plan

    def _place(self, row: int) -> str:
        for part in self._parts[:-1]:
            if row < self._lengths[part]:
                return part.place(row)
            row -= self._lengths[part]
        return self._parts[-1].place(row)


def _in_blocks(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows, in blocks of about `rows`, whatever the blocks that they came in."""
    held: list[pa.Table] = []
    for table in tables:
        for start in range(0, len(table) or 1, rows):
            held.append(table.slice(start, rows))
            if 2 * sum(map(len, held)) > rows:
                yield pa.concat_tables(held)
                held = []
    if held:
        yield pa.concat_tables(held)
