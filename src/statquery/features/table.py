"""One face for pandas, Polars and Arrow tables, NumPy arrays and SciPy sparse matrices."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from statquery.errors import StatqueryError, unknown
from statquery.features.frame import ArrayFrame, ColumnFrame, Frame, SparseFrame
from statquery.features.schema import Schema
from statquery.features.values import (
    Values,
    as_text,
    date_part,
    is_only_in_polars,
    is_text,
    merge_categories,
    to_categories,
    to_days,
    to_numbers,
    to_values,
)
from statquery.features.vectors import to_vectors
from statquery.parallel import thread_map

if TYPE_CHECKING:
    from statquery.features.cells import Cells

SMALL_CELLS = 1 << 16
THREAD_ROWS = 20_000  # from here on, columns of text are read side by side
# In the metadata of an Arrow table from a file. The second is for formats that declare no types.
FILE, SEPARATOR = b"statquery.file", b"statquery.separator"

Place = Callable[[int], str]  # where a user finds the row with this index


def _is(data: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller does not use."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


class Table:
    """The caller's data, uncopied. Arrays have no names of their own, and get x0, x1, ..."""

    def __init__(self, data: Any, place: Place | None = None, threads: int | None = None) -> None:
        self.place: Place | None = place
        self.threads: int | None = threads
        if isinstance(data, Table):
            self.place, self.threads, data = place or data.place, threads or data.threads, data.data
        self.sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)
        self.data: Any = _standardise(data, self.sparse)
        self.named = not (self.sparse or isinstance(self.data, np.ndarray))
        if len(self.data.shape) != 2:
            raise StatqueryError(
                f"The data must be a table of rows and columns, but its shape is {self.data.shape}."
            )
        self.width: int = self.data.shape[1]
        self.is_arrow = _is(self.data, "pyarrow", "Table")
        self.metadata = (self.is_arrow and self.data.schema.metadata) or {}
        self._columns: dict[int, Values] = {}
        self._cells: dict[int, Cells] = {}
        self.fingerprints: dict[tuple[str, ...], np.ndarray] = {}  # by the columns behind them
        self._numbers: dict[tuple[int, str, str], np.ndarray] = {}

    def __len__(self) -> int:
        return int(self.data.shape[0])

    @cached_property
    def names(self) -> tuple[str, ...]:
        if not self.named:
            return tuple([f"x{j}" for j in range(self.width)])
        given = self.data.column_names if self.is_arrow else self.data.columns.tolist()
        names = tuple(map(str, given))
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise StatqueryError(f"Two columns are named {name!r}. Rename or drop one.")
        return names

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(self.width), strict=True))

    def position(self, name: Any, what: str = "column") -> int:
        if str(name) not in self._positions:
            raise unknown(what, name, self.names)
        return self._positions[str(name)]

    def column(self, position: int) -> Values:
        if position not in self._columns:
            self._columns[position] = self._convert(position)
        return self._columns[position]

    def _convert(self, position: int) -> Values:
        if self.sparse:
            return self.data[:, [position]].toarray().ravel()
        if not self.named:
            return to_values(self.data[:, position])
        if self.is_arrow:
            return to_values(self.data.column(int(position)))
        return to_values(self.data[self.data.columns[position]])

    def cells(self, position: int) -> Cells:
        """A column as text that is yet to be understood."""
        from statquery.features.cells import Cells

        if position not in self._cells:
            stored = self.data.column(int(position)) if self.is_arrow else self.column(position)
            self._cells[position] = Cells(as_text(stored))
        return self._cells[position]

    def holds_text(self, position: int, categorical: bool = True) -> bool:
        """Whether the column is stored as text; as a categorical of text too, if `categorical`."""
        if self.is_arrow and str(self.data.field(int(position)).type) == "string":
            return True
        values = self.column(position)
        return is_text(values) and (categorical or not hasattr(values, "dictionary"))

    def each(self, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Arrow lets go of the interpreter, so jobs on long columns run on threads."""
        worth_it = self.is_arrow and len(self) > THREAD_ROWS
        return thread_map(job, items, self.threads if worth_it else 1)

    def role(self, what: str, given: Any) -> Values:
        """The values of `label`, `gold` and the like: a column's name, or one value per row."""
        if is_name(given):
            return self.column(self.position(given, f"{what} column"))
        self._check_order(what, given)
        values = to_values(given)
        if getattr(values, "ndim", 1) != 1 or len(values) != len(self):
            shape = getattr(values, "shape", (len(values),))
            raise StatqueryError(
                f"{what} needs one value for each of {len(self):,} rows, but has shape {shape}."
            )
        return values

    def _check_order(self, what: str, given: Any) -> None:
        paired = _is(given, "pandas", "Series") or _is(given, "pandas", "DataFrame")
        if paired and _is(self.data, "pandas", "DataFrame") and len(given) == len(self):
            own, other = self.data.index, given.index
            if not own.equals(other) and other.isin(own).all() and own.isin(other).all():
                raise StatqueryError(
                    f"{what} has the index of the data, but in another order. Pass "
                    f"{what}.loc[data.index] to match by index, or {what}.to_numpy() by position."
                )

    @property
    def is_numeric_array(self) -> bool:
        return not self.named and self.data.dtype.kind in "biuf"

    def frame(self, schema: Schema) -> Frame:
        """The schema's columns, read as its kinds: by name if both have names, else by place."""
        positions = self.find(schema)
        if self.sparse:
            everything = len(positions) == self.width
            return SparseFrame(schema, self.data if everything else self.data[:, positions])
        if self.is_plain(schema):
            return ArrayFrame(schema, self._array, positions)
        arrays, levels, prose = [], {}, {}
        vectors = cache(lambda at, name: to_vectors(self.column(at), name, schema.lengths[name]))
        for j, (column, position) in enumerate(zip(schema, positions, strict=True)):
            if column.kind in ("category", "text"):
                numbers, levels[j] = self._categories(position, column.name, schema)
            elif column.kind == "prose":
                from statquery.features.prose import fingerprints

                prose[j] = as_text(self.column(position)).cast("large_string")
                numbers = fingerprints(prose[j])
            elif column.input_kind == "vector":
                numbers = vectors(position, column.origin)[int(column.part or 0)]
            else:
                kind, form = column.input_kind, schema.format(column.origin)
                numbers = date_part(self.numbers(position, kind, form.spelling), column.part)
            arrays.append(numbers)
        frame = ColumnFrame(schema, arrays, levels, len(self))
        frame.prose, frame.threads = prose, self.threads
        return frame

    def numbers(self, position: int, kind: str, spelling: str) -> np.ndarray:
        """A column of numbers, dates or truth values, with NaN for text that spells none."""
        if (key := (position, kind, spelling)) not in self._numbers:
            if self.holds_text(position):
                values = to_values(self.cells(position).read(kind, spelling))
            else:
                values = self.column(position)
            convert = to_days if kind == "date" else to_numbers
            self._numbers[key] = convert(values, self.names[position])
        return self._numbers[key]

    def categories(self, position: int) -> tuple[np.ndarray, list[str]]:
        """Each row's place among the column's distinct texts, and those texts."""
        known = self._cells.get(position)
        return to_categories(
            known.encoded if known else self.column(position), self.names[position]
        )

    def _categories(self, position: int, name: str, schema: Schema) -> tuple[np.ndarray, list[str]]:
        codes, texts = self.categories(position)
        vocabulary = schema.vocabularies.get(name)
        as_spelled = schema.exact and FILE not in self.metadata
        if vocabulary is None or as_spelled or vocabulary.words.issuperset(texts):
            return codes, texts
        words = list(map(vocabulary.read, texts))
        return (codes, texts) if words == texts else merge_categories(codes, words)

    def is_plain(self, schema: Schema) -> bool:
        """Whether the schema's columns can be taken from an array of numbers as they are."""
        return self.sparse or (schema.is_numeric and self._array is not None)

    @cached_property
    def _array(self) -> Any:
        """All columns as one numeric array, where that is free or cheap."""
        if not self.named:
            return self.data if self.is_numeric_array else None
        if _is(self.data, "pandas", "DataFrame") and len(self) * self.width <= SMALL_CELLS:
            array = self.data.to_numpy()
            return array if array.dtype.kind in "biuf" and array.dtype != np.float16 else None
        return None

    def find(self, schema: Schema) -> Sequence[int] | np.ndarray:
        """The position of each of the schema's columns."""
        if self.named and schema.named:
            parts = schema.parts
            return [
                self.position(parts[name][0] if name in parts else name) for name in schema.names
            ]
        if self.width == schema.width:
            return schema.positions
        if all(name in self._positions for name in schema.names) and self.named:
            return [self.position(name) for name in schema.names]
        raise StatqueryError(
            f"The data has {self.width:,} columns, but {schema.width:,} were used in fitting."
        )


def is_name(given: Any) -> bool:
    return isinstance(given, str | int | np.integer)


def _standardise(data: Any, sparse: bool) -> Any:
    """A CSR array, a NumPy array, a pandas frame or an Arrow table."""
    if sparse:
        array = sys.modules["scipy.sparse"].csr_array(data)
        if not array.has_canonical_format:
            array = array.copy()
            array.sum_duplicates()
        return array
    if _is(data, "pandas", "DataFrame") or _is(data, "pyarrow", "Table"):
        return data
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is(data, "polars", "DataFrame"):
        spelled = [
            sys.modules["polars"].Series(name, as_text(to_values(data[name])))
            for name, dtype in data.schema.items()
            if is_only_in_polars(dtype)
        ]
        return (data.with_columns(spelled) if spelled else data).to_arrow()
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import pyarrow as pa

        return pa.table(data)
    try:
        structured = isinstance(data, np.ndarray) and data.dtype.names
        records = isinstance(data, list) and data and isinstance(data[0], Mapping)
        if isinstance(data, Mapping) or records or structured:
            import pandas as pd

            return pd.DataFrame(data)
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
    except ValueError as error:
        raise StatqueryError(f"The data is not a table: {error}") from error
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        return np.array(data, dtype=object)
    if (array.dtype.kind == "f" and array.itemsize not in (4, 8)) or not array.dtype.isnative:
        return array.astype(float)
    return array
