"""Rows of feature values. Every column reads as float64, with NaN for missing."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from statquery.errors import StatqueryError
from statquery.features.schema import Schema
from statquery.kernels.columns import gather, scramble
from statquery.parallel import thread_map

Indices = Sequence[int] | np.ndarray
CHUNK_CELLS = 1 << 17


class Frame(ABC):
    """A view of some rows of a table; `take` copies no values.

    A category's number is its place in `levels[j]`, which belongs to this frame alone: frames
    of one schema may number their categories differently. A column of free text reads as a hash
    of each cell; `texts` gives the cells.
    """

    schema: Schema
    rows: range | np.ndarray
    levels: Mapping[int, Sequence[str]] = {}
    prose: Mapping[int, Any] = {}  # Arrow arrays, which `rows` index
    mostly_zero = False
    threads: int | None = None  # that an encoder and `map_chunks` may use
    memory: WeakKeyDictionary[Any, Any] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @abstractmethod
    def matrix(self, columns: Indices) -> np.ndarray:
        """A new float64 array of shape (columns, rows)."""

    def column(self, j: int) -> np.ndarray:
        return self.matrix([j])[0]

    def chunks(self, columns: Indices) -> Iterator[tuple[slice, np.ndarray]]:
        """`matrix(columns)` a few columns at a time, each with its slice of `columns`."""
        for span in self._spans(len(columns)):
            yield span, self.matrix(columns[span])

    def map_chunks[Value](
        self, function: Callable[[slice, np.ndarray], Value], columns: Indices
    ) -> list[Value]:
        """`function` of each of the `chunks`, on threads."""
        spans, threads = self._spans(len(columns)), self.threads or 1
        return thread_map(lambda span: function(span, self.matrix(columns[span])), spans, threads)

    def _spans(self, n_columns: int) -> list[slice]:
        step = max(8, CHUNK_CELLS // max(len(self), 1))
        return [slice(start, start + step) for start in range(0, n_columns, step)]

    def take(self, rows: slice | np.ndarray) -> Self:
        view = copy(self)
        view.rows = self.rows[rows] if isinstance(rows, slice) else _pick(self.rows, rows)
        view.memory = None
        return view

    def remembering(self) -> Self:
        """Make this frame keep what `cached` computes."""
        self.memory = WeakKeyDictionary()
        return self

    def cached[Value](self, key: Any, compute: Callable[[], Value]) -> Value:
        """`compute()`, kept for as long as `key` lives if this frame remembers."""
        if self.memory is None:
            return compute()
        if (value := self.memory.get(key)) is None:
            value = self.memory[key] = compute()
        return value

    def recode(self, j: int, values: Sequence[Any], missing: Any) -> np.ndarray:
        """For each row, the entry of `values` at its category's place in `levels[j]`."""
        codes = self.column(j)
        return np.array([*values, missing])[np.fmin(codes, len(values)).astype(np.intp)]

    def strings(self, j: int) -> np.ndarray:
        """A category column as objects, None where missing."""
        return self.recode(j, self.levels[j], None)

    def texts(self, name: str) -> Any:
        """A column of free text, as an Arrow array."""
        if (texts := self.prose.get(self.schema.index(name))) is None:
            raise StatqueryError(f"Column {name!r} holds no free text.")
        rows = _as_index(self.rows)
        return texts[rows] if isinstance(rows, slice) else texts.take(rows)

    def native(self) -> Any:
        """What a user's function expects: a pandas frame, or an array if no column is named."""
        if not self.schema.named:
            return self.matrix(range(len(self.schema))).T
        import pandas as pd

        return pd.DataFrame({name: self._natural(j) for j, name in enumerate(self.schema.names)})

    def _natural(self, j: int) -> np.ndarray:
        if j in self.levels:
            return self.strings(j)
        values, kind = self.column(j), self.schema.kinds[j]
        if kind == "date":
            return np.rint(values * 86_400_000).astype("datetime64[ms]")
        return values == 1 if kind == "boolean" and not np.isnan(values).any() else values


def hash_texts(texts: Sequence[str]) -> list[float]:
    """A whole number below 2**48 for each text, the same in every process."""
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=6) for text in texts)
    return [float(int.from_bytes(digest.digest())) for digest in digests]


def _pick(rows: range | np.ndarray, chosen: np.ndarray) -> np.ndarray:
    chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
    return rows[chosen] if isinstance(rows, np.ndarray) else chosen * rows.step + rows.start


def _as_index(rows: range | np.ndarray) -> slice | np.ndarray:
    return slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


class ColumnFrame(Frame):
    """One numeric array per column, of any dtype."""

    def __init__(
        self,
        schema: Schema,
        arrays: Sequence[np.ndarray],
        levels: Mapping[int, Sequence[str]],
        n: int,
    ) -> None:
        self.schema, self.arrays, self.levels, self.rows = schema, arrays, levels, range(n)

    def matrix(self, columns: Indices) -> np.ndarray:
        out, rows = np.empty((len(columns), len(self))), _as_index(self.rows)
        for target, j in zip(out, columns, strict=True):
            target[:] = (
                self.arrays[j][rows] if isinstance(rows, slice) else self.arrays[j].take(rows)
            )
        return out


class ArrayFrame(Frame):
    """A two-dimensional array, whose column `positions[j]` is the schema's column j."""

    def __init__(self, schema: Schema, array: np.ndarray, positions: Indices) -> None:
        self.schema, self.array, self.rows = schema, array, range(len(array))
        self.positions = np.asarray(positions, np.intp)

    def matrix(self, columns: Indices) -> np.ndarray:
        rows = self.rows
        if isinstance(rows, range):
            rows = np.arange(rows.start, rows.stop, rows.step)
        return gather(self.array, rows, self.positions.take(columns))


class SparseFrame(Frame):
    """A SciPy CSR array with the schema's columns. Only columns asked for are made dense."""

    mostly_zero = True

    def __init__(self, schema: Schema, array: Any) -> None:
        self.schema, self.array, self.rows = schema, array, range(array.shape[0])

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.schema, self.array[_as_index(super().take(rows).rows)])

    @cached_property
    def by_column(self) -> Any:
        return self.array.tocsc()

    def matrix(self, columns: Indices) -> np.ndarray:
        chosen = self.by_column[:, np.asarray(columns, np.intp)]
        return np.ascontiguousarray(chosen.toarray().T, dtype=float)

    def hashes(self, n_columns: int) -> np.ndarray:
        first = self.array[:, :n_columns]
        cells = first.data.astype(float).view(np.uint64)
        cells ^= scramble(first.indices.astype(np.uint64), 0)
        totals = np.append(np.uint64(0), np.cumsum(scramble(cells, 0) * (first.data != 0)))
        return np.diff(totals[first.indptr])

    def native(self) -> Any:
        return self.array
