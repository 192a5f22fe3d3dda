"""Writing a stream of tables: atomically, never over an input, and with text kept as text."""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from datetime import date, time
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from statquery.atomic import replacing
from statquery.errors import StatqueryError
from statquery.files.cells import Cells, as_text, is_number, spell
from statquery.files.paths import FORMATS, PathLike, compression_of, suffix_of

SHEET_ROWS, SHEET_COLUMNS, SHEET_CHARACTERS = 1_048_576, 16_384, 32_767

# What a spreadsheet would compute. A sign before a number, a name or a phone number is left alone.
_FORMULA = r"(?s)^\s*(=.|[-+@].*([\pL\d]\(|[|!=])|[-+][\d.]+[+*^&][\d.]+$)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def check_output(path: PathLike | None, inputs: Iterable[PathLike]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if path is None:
        return
    target = Path(path).expanduser()
    if os.path.isdir(target) or not os.path.isdir(target.parent):
        cause = "it is a folder" if os.path.isdir(target) else "its folder does not exist"
        raise StatqueryError(f"Cannot write {str(path)!r}: {cause}.")
    if not os.path.exists(target):
        return
    if not target.is_file():
        raise StatqueryError(f"Cannot write {str(path)!r}: it is a pipe or a device, not a file.")
    if any(os.path.exists(source) and target.samefile(source) for source in inputs):
        raise StatqueryError(f"{str(path)!r} is an input, and is not replaced. Choose a new name.")


def output_format(path: PathLike) -> str:
    suffix = suffix_of(Path(path))
    form = FORMATS.get(suffix or ".csv")
    packed = compression_of(Path(path)) and form in ("parquet", "xlsx")
    if form is None or packed or suffix in (".xls", ".xlsm", ".ods"):
        raise StatqueryError(
            f"Cannot tell how to write {str(path)!r}. "
            "End the name in .csv, .tsv, .parquet, .jsonl, .json or .xlsx."
        )
    return "json" if suffix == ".json" else form


def write_table(
    tables: Iterable[pa.Table],
    path: PathLike | None = None,
    *,
    inputs: Iterable[PathLike] = (),
    form: str | None = None,
    verbatim: bool = False,
) -> list[str]:
    """Write one or more tables of one schema to `path`, or to standard output. Return notes.

    The format is `form`, or else follows the name. In CSV and TSV, text that a spreadsheet would
    run as a formula gets an apostrophe before it, unless `verbatim`.
    """
    form = form or ("csv" if path is None else output_format(path))
    if path is None:
        sys.stdout.flush()
        return _write_text(tables, sys.stdout.buffer, form, verbatim, sys.stdout.isatty())
    check_output(path, inputs)
    with replacing(path) as scratch:
        if form == "xlsx":
            _write_workbook(iter(tables), scratch)
            return []
        with scratch.open("wb") as file:
            if form == "parquet":
                _write_parquet(iter(tables), file)
                return []
            with pa.output_stream(file, compression=compression_of(Path(path))) as sink:
                return _write_text(tables, sink, form, verbatim)


def _write_text(
    tables: Iterable[pa.Table], sink: BinaryIO, form: str, verbatim: bool, terminal: bool = False
) -> list[str]:
    if form.startswith("json"):
        _write_json(tables, sink, form == "json", terminal)
        return []
    separator, guarded = "\t" if form == "tsv" else ",", 0
    for index, table in enumerate(tables):
        header = [pa.array([name]) for name in table.column_names] if index == 0 else []
        for columns in filter(None, [header, table.columns if len(table) else []]):
            fields, counts = zip(*(_fields(c, separator, verbatim) for c in columns), strict=True)
            guarded += sum(counts)
            lines = pc.binary_join_element_wise(*fields, separator)
            if terminal:
                lines = pc.replace_substring_regex(lines, _CONTROL, "\ufffd")
            sink.write("\n".join([*lines.to_pylist(), ""]).encode())
    sink.flush()
    note = (
        f"Put an apostrophe before {guarded:,} cell{'s' * (guarded > 1)} that a spreadsheet would "
        "run as a formula. Pass --verbatim, or write another format, to keep them unchanged."
    )
    return [note] if guarded else []


def _fields(cells: Cells, separator: str, verbatim: bool) -> tuple[Cells, int]:
    """The cells as fields of a line, and how many were formulas."""
    text, formulas = as_text(cells).fill_null(""), 0
    special = rf'["\r\n{separator}]'
    if is_number(cells.type) or not _may_need_care(text, separator):
        return text, 0
    if not verbatim:
        risky = pc.match_substring_regex(text, _FORMULA)
        if formulas := pc.sum(risky).as_py():
            text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, special), quoted, text), formulas


def _may_need_care(text: Cells, separator: str) -> bool:
    """A quick look at the column's bytes, which clears most columns without a pattern."""
    for chunk in text.chunks if isinstance(text, pa.ChunkedArray) else [text]:
        if len(chunk):
            _, offsets, data = chunk.buffers()
            ends = memoryview(offsets).cast("B").cast("i")
            raw = bytes(
                memoryview(data or b"")[ends[chunk.offset] : ends[chunk.offset + len(chunk)]]
            )
            if any(mark in raw for mark in b'"\r\n=+@(|!*^&' + separator.encode()):
                return True
    return False


def _write_json(tables: Iterable[pa.Table], sink: BinaryIO, array: bool, terminal: bool) -> None:
    encode = json.JSONEncoder(ensure_ascii=terminal, default=spell).encode
    between, before = (",\n", "[\n") if array else ("\n", "")
    started = False
    for table in filter(len, tables):
        columns = [
            pc.if_else(pc.is_finite(c), c, None) if pa.types.is_floating(c.type) else c
            for c in table.columns
        ]
        records = pa.table(columns, names=table.column_names).to_pylist()
        sink.write(((between if started else before) + between.join(map(encode, records))).encode())
        started = True
    sink.write((b"\n]\n" if started else b"[]\n") if array else b"\n" * started)
    sink.flush()


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _write_workbook(tables: Iterator[pa.Table], path: Path) -> None:
    import tempfile

    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    first = next(tables)
    records = (
        zip(*(c.to_pylist() for c in t.columns), strict=True) for t in chain([first], tables)
    )
    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True}
        book = Workbook(path, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss"})
        sheet = book.add_worksheet()
        for i, record in enumerate(chain([first.column_names], chain.from_iterable(records))):
            for j, value in enumerate(record):
                if value is not None and _write_cell(sheet, i, j, value) < 0:
                    raise StatqueryError(
                        f"Row {i + 1:,}, column {j + 1:,} is past what a sheet holds: "
                        f"{SHEET_ROWS:,} rows, {SHEET_COLUMNS:,} columns, and "
                        f"{SHEET_CHARACTERS:,} characters in a cell. Write CSV or Parquet."
                    )
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _write_cell(sheet: Any, i: int, j: int, value: Any) -> int:
    """Text is written as text, so it is never a formula or a link."""
    if isinstance(value, float) and math.isnan(value):
        return 0
    if isinstance(value, float) and math.isfinite(value):
        return sheet.write_number(i, j, value)
    if isinstance(value, date | time) or (isinstance(value, int) and abs(value) < 10**15):
        return sheet.write(i, j, value)
    return sheet.write_string(i, j, spell(value))
