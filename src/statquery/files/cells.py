"""Cells of any type as text, and tables of different schemas as one."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def spell(value: Any) -> str | None:
    """A Python value as a cell of text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=spell)
    return value.hex() if isinstance(value, bytes) else str(value)


def as_text(cells: Cells) -> Cells:
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+(\D|$)", r"\1")
    if is_text(cells.type) or is_number(cells.type) or cells.type in (pa.bool_(), pa.null()):
        return cells.cast(pa.string())
    return pa.array(map(spell, cells.to_pylist()), pa.string())


def column_of(values: Sequence[Any]) -> pa.Array:
    """Python values as one array: of their own type if they share one, or else of text."""
    types = set(map(type, values)) - {type(None)}
    if types == {date, datetime}:
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    if len(types) <= 1 or types in ({int, float}, {date, datetime}):
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array(map(spell, values), pa.string())


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column of any schema, in a type that holds all of its values."""
    types: dict[str, set[pa.DataType]] = {}
    for schema in schemas:
        for field in schema:
            types.setdefault(field.name, set()).add(field.type)
    return pa.schema({name: _common_type(found) for name, found in types.items()})


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    types = types - {pa.null()}
    if len(types) == 1:
        return types.pop()
    for belongs, widest in [
        (pa.types.is_integer, pa.int64()),
        (is_number, pa.float64()),
        (lambda kind: pa.types.is_timestamp(kind) or pa.types.is_date(kind), pa.timestamp("us")),
    ]:
        if types and all(map(belongs, types)):
            return widest
    return pa.string()


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` with exactly the columns and types of a common schema."""
    if table.schema == schema:
        return table
    have = dict(zip(table.column_names, table.columns, strict=True))

    def column(field: pa.Field) -> Cells:
        if field.name not in have:
            return pa.nulls(len(table), field.type)
        cells = have[field.name]
        return as_text(cells) if field.type == pa.string() else cells.cast(field.type, safe=False)

    return pa.table(list(map(column, schema)), schema=schema)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\0\ufeff\u200b")


def fold(text: str) -> str:
    """What is left of a name or label when case and spacing do not count."""
    return " ".join(tidy(text).casefold().split())


def shown(value: object) -> str:
    """A cell, short and escaped, for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
