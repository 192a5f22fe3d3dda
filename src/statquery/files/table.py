"""One or many files as one table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from statquery.errors import StatqueryError, listed, unknown
from statquery.features.table import FILE, SEPARATOR, Table
from statquery.features.words import fold
from statquery.files.merging import common_schema, conform
from statquery.files.part import Part, block_rows
from statquery.files.paths import FORMATS, PathLike, find_files, partition_of, suffix_of
from statquery.files.typed import Typing

MAX_NOTES = 50
_READERS = {
    "csv": "delimited.Delimited",
    "tsv": "delimited.Delimited",
    "parquet": "parquet.Parquet",
    "jsonl": "jsonl.JsonLines",
    "xlsx": "workbook.Workbook",
}


def open_table(
    path: PathLike, *, labels: Iterable[str] = (), wanted: Iterable[str] = ()
) -> FileTable:
    """Open a file, glob or folder of CSV, TSV, Parquet, JSON Lines or xlsx.

    Parameters
    ----------
    labels
        The columns that hold classes. `Yes`, `yes ` and `YES` become one class in all of them.
    wanted
        Other columns that are expected. Like `labels`, they show which sheet and row has the
        header, and are found in any letter case.
    """
    return FileTable(path, list(labels), list(wanted))


class FileTable:
    """A table in files. `notes` is complete once it has been read.

    `cells`, `table` and `rows` give the cells as they are stored; `read` and `batches` type them.
    """

    def __init__(self, where: PathLike, labels: Sequence[str], wanted: Sequence[str]) -> None:
        self.paths, self._labels, self._wanted = find_files(where), labels, {*labels, *wanted}
        self._notes: dict[str, None] = {}
        self._parts = [part for part in map(self._open, self.paths) if len(part.schema)]
        if not self._parts:
            raise StatqueryError(f"{str(where)!r} is empty. Save or export the table again.")
        self._folders = {part: partition_of(part.path, where) for part in self._parts}
        schemas = [
            pa.schema(
                [*part.schema, *((key, pa.string()) for key in own if key not in part.schema.names)]
            )
            for part, own in self._folders.items()
        ]
        self._schema = common_schema(schemas)
        self._stored = self._match()
        self.names = list(self._stored)
        self._check(labels)
        self._lengths: dict[Part, int] = {}
        for part, schema in zip(self._parts, schemas, strict=True):
            if absent := sorted(set(self._stored.values()) - set(schema.names)):
                part.note(f"{part.name} lacks {listed(list(map(repr, absent)))}: taken as missing.")

    @property
    def notes(self) -> list[str]:
        """A sentence for everything that was skipped or retyped."""
        notes, more = list(self._notes)[:MAX_NOTES], len(self._notes) - MAX_NOTES
        return notes + [f"There are {more:,} more such notes."] * (more > 0)

    def cells(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """One pass over the rows in bounded memory, in at least one block."""
        names = self._check(columns)
        for block in self._blocks([self._stored[name] for name in names]):
            yield self._named(block, names)

    def table(self, columns: Sequence[str] | None = None) -> Table:
        """All rows at once."""
        names = self._check(columns)
        blocks = self._read([self._stored[name] for name in names], whole=True)
        return Table(self._named(pa.concat_tables(blocks), names), self.place)

    def rows(
        self, columns: Sequence[str], numbers: bool = False
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Blocks of all cells, under their own names, each with the same rows of `columns`.

        With `numbers`, a column of CSV that is nothing but plain numbers comes as numbers.
        """
        names, stored = self._check(columns), self._schema.names
        typed = numbers and self._parts[0].separator
        typing = Typing(map(Table, self._blocks(stored)) if typed else ())
        for block in self._blocks(stored):
            yield typing.with_numbers(block), self._named(block, names)

    def read(self) -> pa.Table:
        """All rows, typed. Missing values are null."""
        table = self.table()
        return self._typing([table]).apply(table)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows of `read`, in bounded memory. It takes a first pass to find the types."""
        names = self._check(columns)
        typing = self._typing(map(Table, self.cells()))
        for block in self.cells(names):
            yield from typing.apply(Table(block)).combine_chunks().to_batches()

    def place(self, row: int) -> str:
        """Where a user finds the row with this index, once the rows before it have been read."""
        for part in self._parts[:-1]:
            if row < self._lengths.get(part, row + 1):
                return part.place(row)
            row -= self._lengths[part]
        return self._parts[-1].place(row)

    def _typing(self, tables: Iterable[Table]) -> Typing:
        typing = Typing(tables, self._labels, self.place)
        self._notes.update(dict.fromkeys(typing.notes))
        return typing

    def _open(self, path: Path) -> Part:
        module, name = _READERS[FORMATS.get(suffix_of(path), "csv")].split(".")
        reader = getattr(import_module(f"statquery.files.{module}"), name)
        return reader(path, frozenset(map(fold, self._wanted)), self._notes)

    def _match(self) -> dict[str, str]:
        """Each column's name for the caller, and in the files. Case counts only to break a tie."""
        unnamed = {name for part in self._parts for name in part.unnamed} - self._wanted
        stored = [name for name in self._schema.names if name not in unnamed]
        absent = {fold(name): name for name in self._wanted - set(stored)}
        uses = Counter(map(fold, stored)) if absent else Counter()
        return {
            absent.get(fold(n), n) if uses[fold(n)] == 1 and n not in self._wanted else n: n
            for n in stored
        }

    def _check(self, columns: Sequence[str] | None) -> list[str]:
        for name in (name for name in columns or () if name not in self._stored):
            if name in self._wanted and name not in self._labels:
                raise StatqueryError(
                    f"Column {name!r} is needed, but {self._parts[0].name} lacks it. "
                    "Add it, or rename the column that holds it."
                )
            raise unknown("column", name, self.names)
        return list(dict.fromkeys(self.names if columns is None else columns))

    def _named(self, block: pa.Table, names: Sequence[str]) -> pa.Table:
        """These columns under the caller's names, with what their typing must know of the file."""
        separator = self._parts[0].separator
        known = {FILE: ""} if separator is None else {FILE: "", SEPARATOR: separator}
        chosen = block.select([self._stored[name] for name in names]).rename_columns(names)
        return chosen.replace_schema_metadata(known)

    def _read(self, stored: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        schema = pa.schema(map(self._schema.field, stored))
        for part in self._parts:
            length, own = 0, set(part.schema.names)
            with part.reading():
                for table in filter(len, part.tables([n for n in stored if n in own], whole)):
                    length += len(table)
                    for key in self._folders[part].keys() - own:
                        cell = pa.scalar(self._folders[part][key], pa.string())
                        table = table.append_column(key, pa.repeat(cell, len(table)))
                    yield conform(table, schema)
            self._lengths[part] = length
        if not any(self._lengths.values()):
            yield schema.empty_table()

    def _blocks(self, stored: Sequence[str]) -> Iterator[pa.Table]:
        """The rows in blocks of about one size, whatever the blocks that they came in."""
        held, rows = [], block_rows(len(stored))
        for table in self._read(stored, whole=False):
            for start in range(0, len(table) or 1, rows):
                held.append(table.slice(start, rows))
                if 2 * sum(map(len, held)) > rows:
                    yield pa.concat_tables(held)
                    held = []
        if held:
            yield pa.concat_tables(held)
