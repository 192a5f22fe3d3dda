"""Spreadsheets. A workbook is read whole, since its format bounds it to a million rows."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from statquery.errors import StatqueryError
from statquery.files.cells import column_of, fold, spell
from statquery.files.layout import HEAD_ROWS, Sheet

MAX_UNPACKED_BYTES = 1 << 31


class Workbook(Sheet):
    unit = "row"

    def __init__(self, path: Path, wanted: frozenset[str], notes: dict[str, None]) -> None:
        super().__init__(path, wanted, notes)
        top, grid = self._load()
        self.lay_out([(top + i, _spelled(row)) for i, row in enumerate(grid[:HEAD_ROWS], 1)])
        self.names, self.rows = self.schema.names, grid[self.start - top :]
        self.table = self._table(self.rows)
        # Blank rows and a footer are gone now, and no longer make text of a column of numbers.
        kept = sum(map(len, self.body([self.table])))
        rows = [row for row in self.rows if self._is_data(row) or len(row) == 1][:kept]
        self.table = self.table if len(rows) == len(self.rows) else self._table(rows)
        self.schema = self.table.schema

    def _load(self) -> tuple[int, list[list[Any]]]:
        """The count of empty rows at the top, and the cells, of the sheet that holds the table."""
        self._refuse_if_huge()
        try:
            with self.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                names = [
                    s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
                ]
                sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        except CalamineError as error:
            raise StatqueryError(
                f"Cannot read {self.name} as a workbook ({error}). Save it again, unprotected."
            ) from error
        if not (sheets := [sheet for sheet in sheets if sheet.height]):
            return 0, []
        sheet = max(sheets, key=self._promise)
        if len(sheets) > 1:
            self.note(f"Read the sheet {sheet.name!r}, one of {len(sheets)} in {self.name}.")
        return (sheet.start or (0, 0))[0], sheet.to_python()

    def _promise(self, sheet: Any) -> tuple[int, int]:
        cells = {fold(cell) for row in sheet.to_python(nrows=HEAD_ROWS) for cell in _spelled(row)}
        return len(cells & self.wanted), sheet.height * sheet.width

    def _refuse_if_huge(self) -> None:
        if zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size > MAX_UNPACKED_BYTES:
                raise StatqueryError(
                    f"{self.name} unpacks to {size:,} bytes, and the limit for a workbook is "
                    f"{MAX_UNPACKED_BYTES:,}. Save it as CSV."
                )

    def _table(self, rows: Sequence[Sequence[Any]]) -> pa.Table:
        names = self.names
        return pa.table({n: column_of([_value(r[j]) for r in rows]) for j, n in enumerate(names)})

    def _is_data(self, row: Sequence[Any]) -> bool:
        if isinstance(row[0], str) and [str(cell).strip() for cell in row] == self.names:
            return False
        return any(not isinstance(cell, str) or cell.strip() for cell in row)

    def numbers(self) -> Iterator[int]:
        return (n for n, row in enumerate(self.rows, self.start + 1) if self._is_data(row))

    def tables(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        yield self.table


def _value(cell: Any) -> Any:
    """A workbook stores every number as a float, and an empty cell as empty text."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def _spelled(row: Sequence[Any]) -> list[str]:
    return [spell(_value(cell)) or "" for cell in row]
