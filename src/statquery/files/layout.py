"""Where the table lies in a sheet that also has titles, units, blank rows and totals."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from statquery.errors import StatqueryError
from statquery.files.cells import Cells, as_text, fold, shown, tidy
from statquery.files.part import Part

HEAD_ROWS = 60
Row = Sequence[str]

_FIGURE = re.compile(r"[-+−($€£ ]*\d[\d\s.,:/%)eTZ+-]*")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal|итого|合计|合計):?")


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell.strip()]


def find_header(rows: Sequence[Row], wanted: frozenset[str]) -> int:
    """The first row to span most of the table, unless a better row of names follows it."""
    widths = [len(filled(row)) for row in rows]
    body = sorted(width for width in widths if width)
    wide = [i for i, width in enumerate(widths) if 2 * width > body[len(body) * 3 // 4]]
    names = [wanted.intersection(map(fold, rows[i])) for i in wide]
    uses = Counter(name for found in names for name in found)
    hits = [sum(uses[name] <= 2 for name in found) for found in names]  # a value comes often
    if any(hits):
        return wide[hits.index(max(hits))]
    first, *rest = wide
    for at, i in enumerate(rest):
        if any(map(_FIGURE.fullmatch, rows[i])):
            return max([first, *rest[:at]], key=widths.__getitem__)
    return first


def is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` has words over the columns of figures, and no values over the others."""
    if not below or any(map(_FIGURE.fullmatch, row)):
        return False
    words = [(j, cell.strip()) for j, cell in enumerate(row) if cell.strip()]
    for j, word in words:
        column = filled([other[j] for other in below if j < len(other)])
        figures = bool(column) and all(map(_FIGURE.fullmatch, column))
        if fold(word) in ("na", "n/a", "nan", "null", "?") or word in column:
            return False
        if not figures and word[0] not in "([-":
            return False
    return bool(words)


class Sheet(Part):
    """A grid of cells, in which the table has yet to be found."""

    unit = "line"

    def lay_out(self, head: Sequence[tuple[int, Row]], width: int | None = None) -> None:
        """From the first rows and their numbers, set `schema` and `start`: the last row to skip."""
        rows = [row for _, row in head]
        if not any(map(filled, rows)):
            raise StatqueryError(f"{self.name} is empty. It needs a header and rows below it.")
        at = find_header(rows, self.wanted)
        self.start, header = head[at]
        below = [row for row in rows[at + 1 :] if filled(row)]
        if above := [row for row in rows[:at] if filled(row)]:
            self.note(
                f"The header of {self.name} is on {self.unit} {self.start}. "
                f"What is above it was skipped: {shown(' '.join(filled(above[0])))}."
            )
        if below and below[0] is rows[at + 1] and is_units(below[0], below[1:]):
            self.start = head[at + 1][0]
            self.note(f"Skipped {self.unit} {self.start} of {self.name}, which holds units.")
        names = list(header)
        while width and len(names) > width and not names[-1].strip():
            names.pop()
        if width and not any(filled(row[len(names) :]) for row in below):
            names += [""] * (width - len(names))
        self.refuse_if_wide(len(names))
        self.schema = pa.schema((name, pa.string()) for name in self._distinct(names, below))

    def _distinct(self, header: Row, below: Sequence[Row]) -> list[str]:
        names: dict[str, None] = {}
        taken = set(map(tidy, header))
        for j, name in enumerate(header):
            original = name = tidy(name)
            while name in names or (name != original and name in taken):
                name = f"{name}_{j + 1}"
            names[name] = None
            if not original:
                self.unnamed.append(name)
                if any(filled(row[j : j + 1]) for row in below):
                    self.note(f"Column {j + 1} of {self.name} has no name, and is not used.")
            elif name != original:
                self.note(f"{self.name} repeats the name {original!r}: column {j + 1} is {name!r}.")
        return list(names)

    @abstractmethod
    def numbers(self) -> Iterable[int]:
        """The line or row number of each data row."""

    def place(self, row: int) -> str:
        if row < 1_000_000:
            for index, number in enumerate(self.numbers()):
                if index == row:
                    return f"{self.unit} {number:,} of {self.name}"
        return super().place(row)

    def body(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The tables without blank rows and repeats of the header, and the last without footer."""
        skipped: Counter[str] = Counter()

        def cleaned(table: pa.Table) -> pa.Table:
            for what, test in [("blank row", _is_blank), ("repeated header", _is_name)]:
                before, table = len(table), _without_rows(table, test)
                skipped[what] += before - len(table)
            return table

        held = None
        for table in filter(len, tables):
            if held is not None and len(table) < HEAD_ROWS:
                table = pa.concat_tables([held, table])
            elif held is not None:
                yield cleaned(held)
            held = table
        if held is not None:
            yield cleaned(self._without_footer(held))
        for what, count in (+skipped).items():
            self.note(f"Skipped {count:,} {what}{'s' * (count > 1)} of {self.name}.")

    def _without_footer(self, table: pa.Table) -> pa.Table:
        if table.num_columns == 1:  # here a blank row is a missing value, except at the end
            ends = pc.indices_nonzero(table.column(0).is_valid())
            return table.slice(0, ends[-1].as_py() + 1 if len(ends) else 0)
        tail = table.slice(max(0, len(table) - 8))
        columns = [[cell or "" for cell in as_text(cells).to_pylist()] for cells in tail.columns]
        rows = list(zip(*columns, strict=True))
        end = len(rows)
        for i in reversed(range(1, len(rows))):
            if any(filled(rows[i][1:])) or (filled(rows[i]) and " " not in rows[i][0].strip()):
                break
            if not filled(rows[i]) and any(map(filled, rows[i:])):
                end = i
        last = max((i for i in range(end) if filled(rows[i])), default=0)
        if last and _is_total(rows[last], table):
            end = last
        for row in filter(filled, rows[end:]):
            self.note(f"Skipped the footer {shown(' '.join(filled(row)))} of {self.name}.")
        return table.slice(0, len(table) - len(rows) + end)


def _is_total(row: Row, table: pa.Table) -> bool:
    """Whether the row is called a total, as no other is, and holds nothing else but figures."""
    words = [(j, cell) for j, cell in enumerate(row) if cell and not _FIGURE.fullmatch(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(fold(words[0][1])):
        return False
    j, word = words[0]
    return pc.sum(pc.equal(as_text(table.column(j)), word)).as_py() == 1


def _is_blank(cells: Cells, name: str) -> Cells:
    empty = cells.is_null()
    return pc.or_kleene(empty, pc.utf8_is_space(cells)) if cells.type == pa.string() else empty


def _is_name(cells: Cells, name: str) -> Cells:
    """Files that were pasted together repeat their header, perhaps with its byte order mark."""
    if cells.type != pa.string():
        return pa.repeat(False, len(cells))
    return pc.equal(pc.utf8_trim(cells, " \ufeff").fill_null(""), name)


def _without_rows(table: pa.Table, test: Callable[[Cells, str], Cells]) -> pa.Table:
    """Drop the rows whose cells all pass `test`. The first column mostly shows there are none."""
    if table.num_columns == 1:
        return table
    doomed = None
    for name, cells in zip(table.column_names, table.columns, strict=True):
        doomed = test(cells, name) if doomed is None else pc.and_(doomed, test(cells, name))
        if not pc.any(doomed).as_py():
            return table
    return table.filter(pc.invert(doomed))
