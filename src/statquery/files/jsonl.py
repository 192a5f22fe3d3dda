"""JSON Lines, or one JSON array of objects. Arrow reads the blocks that are regular."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from statquery.errors import StatqueryError
from statquery.files.cells import column_of, common_schema, shown
from statquery.files.part import BLOCK_BYTES, TextPart

KEEP_BYTES = 1 << 28
MAX_NESTING = 100


class JsonLines(TextPart):
    def __init__(self, path: Path, wanted: frozenset[str], notes: dict[str, None]) -> None:
        super().__init__(path, wanted, notes)
        # A key may first appear on the last line, so the names cost a pass. Keep it if it is small.
        kept: list[pa.Table] = []
        schemas, size = [], 0
        for table in self._blocks():
            schemas.append(table.schema)
            size += table.nbytes
            kept = [*kept, table] if size <= KEEP_BYTES else []
        self.kept, self.schema = kept, common_schema(schemas)
        if not self.schema.names:
            raise StatqueryError(f"{self.name} is empty. It needs one JSON object on each line.")

    def tables(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        return iter(self.kept) if self.kept else self._blocks()

    def place(self, row: int) -> str:
        return f"record {row + 1:,} of {self.name}"

    def _blocks(self) -> Iterator[pa.Table]:
        with self.text() as text:
            line = 1
            while block := text.read(4 * BLOCK_BYTES) + text.readline():
                data = block.encode()
                if line == 1 and block.lstrip().startswith("["):
                    yield self._table(self._parse(block + text.read(), 1, list))
                elif (table := _regular(data)) is not None:
                    yield table
                else:
                    yield self._table(list(self._records(block, line)))
                line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

    def _records(self, block: str, first: int) -> Iterator[dict[str, Any]]:
        lines = block.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        for number, line in enumerate(map(str.strip, lines), first):
            if line.startswith(("//", "#", "```")):
                self.note(f"Skipped line {number:,} of {self.name}, a comment: {shown(line)}.")
            elif line:
                yield self._parse(line.removesuffix(","), number, dict)

    def _parse(self, text: str, line: int, kind: type) -> Any:
        try:
            value = json.loads(text)
        except json.JSONDecodeError as error:
            raise StatqueryError(
                f"Line {line + error.lineno - 1:,} of {self.name} is not JSON, at character "
                f"{error.colno:,}: {error.msg}. Write one object on each line."
            ) from error
        except (RecursionError, ValueError) as error:
            raise StatqueryError(
                f"Line {line:,} of {self.name} nests too deeply, or has an endless number."
            ) from error
        records = value if kind is list else [value]
        if not all(isinstance(record, dict) for record in records):
            raise StatqueryError(
                f"Line {line:,} of {self.name} holds {shown(text)}. Write one object on each line."
            )
        if text.count("{") + text.count("[") > MAX_NESTING and _depth(value) > MAX_NESTING:
            raise StatqueryError(
                f"Line {line:,} of {self.name} nests deeper than the limit of {MAX_NESTING} levels."
            )
        return value

    def _table(self, records: Sequence[dict[str, Any]]) -> pa.Table:
        names = dict.fromkeys(name for record in records for name in record)
        self.refuse_if_wide(len(names))
        return pa.table({name: column_of([r.get(name) for r in records]) for name in names})


def _regular(data: bytes) -> pa.Table | None:
    """The block as Arrow reads it, unless Arrow would refuse it or change a value."""
    if _may_be_deep(data):
        return None
    try:
        first = json.loads(data[: data.find(b"\n")])
        texts = pa.schema((k, pa.string()) for k, v in first.items() if isinstance(v, str))
        options = pa.json.ParseOptions(explicit_schema=texts)
        table = pa.json.read_json(pa.py_buffer(data), parse_options=options)
        table = table.select(list(dict.fromkeys([*first, *table.column_names])))
    except (ValueError, AttributeError, pa.ArrowException):
        return None
    return None if "timestamp[" in str(table.schema.types) else table


def _may_be_deep(data: bytes) -> bool:
    """Whether some line opens enough brackets for deep nesting, which crashes Arrow's parser."""
    codes = np.frombuffer(data, np.uint8)
    openings = np.flatnonzero((codes | 0x20) == ord("{"))  # "[" too
    lines = np.searchsorted(np.flatnonzero(codes == ord("\n")), openings)
    return bool(np.bincount(lines).max(initial=0) > MAX_NESTING)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [v for v in level if isinstance(v, dict | list)]:
        level = [child for v in level for child in (v.values() if isinstance(v, dict) else v)]
        depth += 1
    return depth
