"""CSV and TSV. Arrow reads as long as the rows are regular, and Python's reader goes on."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from statquery.errors import StatqueryError
from statquery.files.cells import shown
from statquery.files.layout import HEAD_ROWS, Row, Sheet, filled
from statquery.files.part import BLOCK_BYTES, BLOCK_CELLS, TextPart
from statquery.files.paths import FORMATS, suffix_of

MAX_CELL_CHARACTERS = 1 << 24
_DECIMALS = re.compile(r"[-+.\deE ]*", re.ASCII)
_SURE = re.compile(r"\.(\d\d?|\d{4,})\b|\b0\.")  # a point that cannot mark thousands


class Delimited(TextPart, Sheet):
    def __init__(self, path: Path, wanted: frozenset[str], notes: dict[str, None]) -> None:
        super().__init__(path, wanted, notes)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        self._find_dialect()
        self.head = head = list(islice(self._records(), HEAD_ROWS))
        lengths = Counter(len(row) for _, row in head if len(row) > 1)
        self.lay_out(head, max(lengths, key=lambda n: (lengths[n], n), default=None))

    def _find_dialect(self) -> None:
        from clevercsv import Detector

        with self.text() as text:
            lines = text.read(1 << 14).replace("\0", "").splitlines(keepends=True)
        sample = "".join(lines[: min(HEAD_ROWS, len(lines) - 1)] if len(lines) > 3 else lines)
        found = Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
        by_name = "\t" if FORMATS.get(suffix_of(self.path)) == "tsv" else ","
        self.separator = (found and found.delimiter) or by_name
        self.quote = "'" if found and found.quotechar == "'" else '"'
        self.escape = "\\" if found and found.escapechar == "\\" else None
        # Arrow would take the quote in `1, "a, b"` for a part of the value.
        spaced = 2 * sample.count(f"{self.separator} ") > sample.count(self.separator)
        self.padded = spaced and f"{self.separator} {self.quote}" in sample

    def _records(self) -> Iterator[tuple[int, Row]]:
        """Each record, with the number of the line on which it ends."""
        with self.text() as text:
            reader = csv.reader(
                text,
                delimiter=self.separator,
                quotechar=self.quote,
                escapechar=self.escape,
                skipinitialspace=self.padded,
            )
            try:
                for row in reader:
                    yield reader.line_num, row
            except csv.Error as error:
                raise StatqueryError(
                    f"Cannot read line {reader.line_num:,} of {self.name}: {error}. "
                    "Look for a quote that is never closed."
                ) from error

    def _rows(self, skip: int = 0) -> Iterator[tuple[int, Row]]:
        """The records below the header, each as wide as the header."""
        width = len(self.schema)
        records = ((line, row) for line, row in self._records() if line > self.start)
        records = (record for record in records if record[1] or width == 1)
        for line, row in islice(records, skip, None):
            if len(row) == width:
                yield line, row
            elif not filled(row) or (len(row) > width and not filled(row[width:])):
                yield line, [*row, *[""] * width][:width]
            elif _is_remark(row):
                remark = shown(self.separator.join(row))
                self.note(f"Skipped line {line:,} of {self.name}, which is no row: {remark}.")
            else:
                first = line - sum(cell.rstrip("\n").count("\n") for cell in row)
                raise StatqueryError(
                    f"Line {first:,} of {self.name} has {len(row):,} fields, but the header has "
                    f"{width:,}: {shown(self.separator.join(row))}. Give it as many, close every "
                    f"quote, and put quotes around a value that contains {self.separator!r}."
                )

    def numbers(self) -> Iterator[int]:
        names = self.schema.names
        return (n for n, row in self._rows() if len(row) == 1 or (filled(row) and row != names))

    def tables(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        return self._closed(self.body(self._blocks(whole)))

    def _closed(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """An open quote in the last column takes in the rest of the file, yet looks like a row."""
        table, rows = None, 0
        for table in tables:
            rows += len(table)
            yield table
        last = str(table.columns[-1][-1].as_py()) if table else ""
        if last.endswith(("\n", "\r")) and last.count(self.separator) >= len(self.schema) - 1:
            raise StatqueryError(
                f"A quote before {shown(last)} in row {rows:,} of {self.name} is never closed. "
                "Close or remove it."
            )

    def at_once(self, numeric: Collection[str]) -> pa.Table | None:
        rows = [
            row for line, row in self.head if line > self.start and len(row) == len(self.schema)
        ]
        decimals = {
            name: pa.float64()
            for name, cells in zip(self.schema.names, zip(*rows, strict=True), strict=False)
            if name in numeric
            and _DECIMALS.fullmatch(text := " ".join(cells))
            and _SURE.search(text)
        }
        if self.padded or not decimals:
            return None
        types = dict.fromkeys(self.schema.names, pa.string()) | decimals
        try:
            blocks = list(self._closed(self.body(self._regular_blocks(True, pa.schema(types)))))
        except pa.ArrowInvalid:
            return None
        return pa.concat_tables(blocks)

    def _blocks(self, whole: bool) -> Iterator[pa.Table]:
        done = 0
        if not self.padded:
            try:
                for table in self._regular_blocks(whole, self.schema):
                    done += len(table)
                    yield table
                return
            except pa.ArrowInvalid:
                pass
        rows = (row for _, row in self._rows(done))
        while block := list(islice(rows, BLOCK_CELLS // 16 // len(self.schema))):
            cells = [[cell or None for cell in column] for column in zip(*block, strict=True)]
            yield pa.table(cells, schema=self.schema)

    def _regular_blocks(self, whole: bool, types: pa.Schema) -> Iterator[pa.Table]:
        options = (
            pa.csv.ReadOptions(
                skip_rows=self.start,
                column_names=self.schema.names,
                encoding=self.encoding,
                block_size=max(BLOCK_BYTES, 2000 * len(self.schema)),
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.quote,
                escape_char=self.escape,
                newlines_in_values=True,
                ignore_empty_lines=len(types) > 1,
            ),
            pa.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )
        if whole:
            yield pa.csv.read_csv(self.bytes(), *options)
            return
        with pa.csv.open_csv(self.bytes(), *options) as reader:
            for batch in reader:
                yield pa.table(batch)


def _is_remark(row: Row) -> bool:
    """Whether a record of the wrong width is a comment, a code fence or a line of prose."""
    if any("\n" in cell for cell in row):
        return False
    prose = len(row) == 1 and re.search(r"\w\W* +\W*\w", row[0]) is not None
    return prose or row[0].startswith(("# ", "```", "\x1a"))
