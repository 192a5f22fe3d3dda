"""Writing the input's rows again, with columns added."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from statquery.cli.terminal import answer, remark
from statquery.files.writing import output_format, write_table
from statquery.progress import advance


@dataclass
class Output:
    """Rows go to `path`, and a summary to standard output; or the rows go there themselves."""

    path: Path | None
    as_json: bool
    verbatim: bool
    n_rows: int = 0
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        default = "json" if self.as_json else "csv"
        self.form = default if self.path is None else output_format(self.path)
        self.has_types = self.form not in ("csv", "tsv")

    def bar(self, progress: bool | None) -> bool | None:
        """A bar would be drawn over rows that go to the terminal."""
        return False if self.path is None and sys.stdout.isatty() else progress

    def add(self, cells: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
        """`cells` and then `columns`, each under a name that takes no column's place."""
        for wanted, values in columns.items():
            name, number = wanted, 1
            while name in cells.column_names:
                name = f"{wanted}_{(number := number + 1)}"
            note = f"The data has a column {wanted!r} already, so the new one is {name!r}."
            if name != wanted and note not in self.notes:
                self.notes.append(note)
            cells = cells.append_column(name, [values])
        return cells

    def write(self, tables: Iterable[pa.Table]) -> None:
        def counted() -> Iterator[pa.Table]:
            for table in tables:
                yield table
                self.n_rows += len(table)
                if self.path is not None:
                    advance(f"Wrote {self.n_rows:,} rows")

        self.notes += write_table(counted(), self.path, form=self.form, verbatim=self.verbatim)

    def close(self, notes: Iterable[str], facts: Mapping[str, Any], text: str = "") -> None:
        notes = list(dict.fromkeys([*notes, *self.notes]))
        if self.path is None or not self.as_json:
            remark(*(f"Note: {note}" for note in notes))
        if self.path is not None:
            summary = {"out": self.path, "n_rows": self.n_rows, **facts, "notes": notes}
            answer(
                self.as_json, summary, f"Wrote {self.n_rows:,} rows to {self.path}\n{text}".strip()
            )
        elif text:
            remark(text)
