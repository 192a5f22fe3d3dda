"""One column's values, of whatever type they are stored in, as numbers or as text."""

import json
from typing import Any

import numpy as np

from statquery.errors import StatqueryError

Values = Any  # a NumPy array of numbers or booleans, or else an Arrow array

NOUNS = {"number": "numbers", "date": "dates", "boolean": "true or false", "category": "text"}
MAX_DAYS = 1e8  # what microseconds in 64 bits can count; engines put infinity past it
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_KINDS = {
    "bool": "boolean",
    **dict.fromkeys(["int", "uint", "decimal", "duration", "time", "null"], "number"),
    **dict.fromkeys(["halffloat", "float", "double"], "number"),
    **dict.fromkeys(["timestamp", "date"], "date"),
    **dict.fromkeys(["dictionary", "string", "large_string", "string_view"], "category"),
}
_SPELLED_OUT = ("arrow.json", "arrow.uuid", "pandas.interval", "pandas.period")


def to_values(column: Any) -> Values:
    """Plain numbers as a NumPy view; everything else through Arrow."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        array = np.asarray(column)
        return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    import pyarrow as pa

    if getattr(column, "ndim", 1) == 2:
        column = np.asarray(column)
        return to_values(column[:, 0]) if column.shape[1] == 1 else column
    if hasattr(column, "to_arrow"):
        column = column.to_list() if is_only_in_polars(dtype) else column.to_arrow()
    elif hasattr(getattr(column, "array", None), "to_dense"):
        return to_values(column.array.to_dense())
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(column, from_pandas=True)
        except pa.ArrowException, OverflowError:  # mixed types: each value is its text
            import pandas as pd

            column = pa.array(pd.Series(list(column), dtype=object).map(str, na_action="ignore"))
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return _simplified(column)


def is_only_in_polars(dtype: Any) -> bool:
    return str(dtype) in ("Int128", "UInt128", "Object")


def _simplified(column: Any) -> Values:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        if getattr(column.type.value_type, "extension_name", "") in _SPELLED_OUT:
            return pa.DictionaryArray.from_arrays(column.indices, as_text(column.dictionary))
        if not (
            column.type.value_type == pa.bool_() or pa.types.is_temporal(column.type.value_type)
        ):
            return column
        column = column.dictionary_decode()
    plain = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    if pa.types.is_floating(column.type) or (plain and not column.null_count):
        return column.to_numpy(zero_copy_only=False)
    if getattr(column.type, "extension_name", "") in _SPELLED_OUT:
        return as_text(column)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def kind_of(values: Values) -> str | None:
    """By its type alone: number, boolean, date or category; None for lists, bytes and the like."""
    if isinstance(values, np.ndarray):
        return "boolean" if values.dtype == bool else "number"
    name = str(values.type)
    return _KINDS.get(name[: len(name) - len(name.lstrip("abcdefghijklmnopqrstuvwxyz_"))])


def some_text(values: Values, n: int) -> Any:
    """The cells of about `n` evenly spaced rows that have a value, as an Arrow array of text."""
    if (filled := len(values) - values.null_count) > n:
        rows = np.arange(0, filled, 1 + filled // n)
        values = values.take(np.flatnonzero(values.is_valid())[rows] if values.null_count else rows)
    return as_text(to_values(values.drop_null() if values.null_count else values))


def is_text(values: Values) -> bool:
    """Whether the values are stored as text, as they are or in a dictionary."""
    return kind_of(getattr(values, "dictionary", values)) == "category"


def spell(value: Any) -> str | None:
    """A Python value as a cell of text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=spell)
    return value.hex() if isinstance(value, bytes) else str(value)


def as_text(values: Values) -> Any:
    """An Arrow array of strings, from values of any type."""
    import pyarrow as pa

    values = pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values
    if values.type in (pa.string(), pa.large_string()):
        return values
    if pa.types.is_timestamp(values.type):
        import pyarrow.compute as pc

        return pc.replace_substring_regex(values.cast(pa.string()), r"\.0+(\D|$)", r"\1")
    if pa.types.is_dictionary(values.type):
        return as_text(values.cast(values.type.value_type))
    if kind_of(values) and not pa.types.is_temporal(values.type):
        return values.cast(pa.string())
    if getattr(values.type, "extension_name", "").startswith("pandas."):
        return pa.array(values.to_pandas().map(str, na_action="ignore"), pa.string())
    return pa.array(map(spell, to_objects(values)), pa.string())


def to_objects(values: Any) -> list[Any]:
    """An Arrow array as Python values. Cells of JSON are parsed."""
    cells = values.to_pylist()
    is_json = getattr(values.type, "extension_name", "") == "arrow.json"
    return [cell and json.loads(cell) for cell in cells] if is_json else cells


def unreadable(values: Values, name: str, kind: str) -> StatqueryError:
    held = NOUNS.get(kind_of(values) or "") or f"values of type {values.type}"
    return StatqueryError(f"Column {name!r} must hold {NOUNS[kind]}, but holds {held}. Convert it.")


def _is_empty(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return bool((values != values).all())
    return kind_of(values) is not None and values.null_count == len(values)


def to_numbers(values: Values, name: str) -> np.ndarray:
    """Numbers, with NaN for missing. Booleans are 0 and 1; durations and times are seconds."""
    if isinstance(values, np.ndarray):
        return values
    import pyarrow as pa

    if _is_empty(values):
        return np.full(len(values), np.nan)
    if kind_of(values) in (None, "date"):
        raise unreadable(values, name, "number")
    if pa.types.is_dictionary(values.type):
        return to_numbers(values.dictionary_decode(), name)
    if pa.types.is_temporal(values.type):
        ticks = values.view(f"int{values.type.bit_width}")
        return to_numbers(ticks, name) / _TICKS_PER_SECOND[values.type.unit]
    if pa.types.is_decimal(values.type):  # Arrow's own cast can miss the nearest double
        values = values.cast(pa.string())
    try:
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid as error:
        raise StatqueryError(f"Column {name!r} must hold numbers: {error}.") from error


def to_days(values: Values, name: str) -> np.ndarray:
    """Days from 1970: whole microseconds, divided by 1e6 and then by 86,400."""
    if _is_empty(values):
        return np.full(len(values), np.nan)
    if kind_of(values) != "date":
        raise unreadable(values, name, "date")
    if values.type.bit_width == 32:
        days = to_numbers(values.view("int32"), name)
    else:
        microseconds = values.cast("timestamp[us]", safe=False).view("int64")
        days = to_numbers(microseconds, name) / 1e6 / 86_400
    return np.where(np.abs(days) < MAX_DAYS, days, np.nan)


def date_part(days: np.ndarray, part: str | None) -> np.ndarray:
    if part == "month":
        months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        return np.where(np.isnan(days), np.nan, months % 12 + 1)
    if part == "weekday":
        return (np.floor(days) + 3) % 7 + 1
    return np.floor(np.round(days * 86_400, 3) / 3600) % 24 if part == "hour" else days


def to_categories(values: Values, name: str) -> tuple[np.ndarray, list[Any]]:
    """Each value's place among the distinct texts (NaN for missing), and those texts."""
    if kind_of(values) is None:
        raise unreadable(values, name, "category")
    if not hasattr(values, "dictionary"):
        values = as_text(values).dictionary_encode()
    texts = as_text(_simplified(values.dictionary)).to_pylist()
    codes = values.indices.to_numpy(zero_copy_only=False)
    if codes.dtype.kind == "f" and len(texts) < 1 << 24:
        codes = codes.astype(np.float32)
    return merge_categories(codes, texts) if None in texts else (codes, texts)


def merge_categories(codes: np.ndarray, texts: list[Any]) -> tuple[np.ndarray, list[str]]:
    """The same column with each text once. Rows whose text is None become missing."""
    places = {text: k for k, text in enumerate(dict.fromkeys(t for t in texts if t is not None))}
    new = np.array([*(places.get(text, np.nan) for text in texts), np.nan])
    return new[np.fmin(codes, len(texts), dtype=float).astype(np.intp)], list(places)


def count_categories(codes: np.ndarray, n_levels: int) -> np.ndarray:
    present = codes[codes == codes] if codes.dtype.kind == "f" else codes
    return np.bincount(present.astype(np.intp), minlength=n_levels)
