"""Data that is read in batches: files, and tables in PostgreSQL."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from statquery.features.table import Table, is_name
from statquery.sources import sampling
from statquery.sources.dataset import Dataset
from statquery.sources.memory import MemorySource
from statquery.sources.postgres import Postgres, needs_rows
from statquery.sources.roles import Roles

MEMORY_BYTES = 256 << 20  # files up to this size are read at once
PACKING = 16  # by how much compression may have shrunk a file


class Streamed(Dataset):
    """An open `FileTable` or `Snapshot`, which gives the same rows in the same order each time."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.names = stream, stream.names
        self.place = getattr(stream, "place", None)

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return self._stream.notes

    def sample[Result](
        self, job: Callable[[Any], Result], roles: Roles, seed: int = 0, threads: int | None = None
    ) -> Result:
        with closing(self._stream.cells(self.to_read(roles))) as batches:
            rows, draw = sampling.sample(batches, roles, seed, sampling.budget(roles))
        source = MemorySource(self.with_blanks(rows), roles, seed, threads, draw)
        source.notes = [*self.notes, *source.notes]
        return job(source)

    def batches(self, columns: Sequence[str] | None) -> Iterator[tuple[Table, np.ndarray]]:
        start, columns = 0, None if columns is None else list(columns) or self.names[:1]
        with closing(self._stream.cells(columns)) as batches:
            for batch in batches:
                yield Table(batch), np.arange(start, start := start + len(batch))


def is_stream(data: Any) -> bool:
    """A path, a table in PostgreSQL, or either of them opened."""
    return isinstance(data, str | os.PathLike | Postgres) or hasattr(type(data), "cells")


@contextmanager
def open_stream(
    data: Any, labels: Sequence[Any] = (), wanted: Sequence[str] = (), ordered: bool = True
) -> Iterator[Any]:
    """A path or a table in PostgreSQL opened, and anything else as it is.

    `labels` and `wanted` are as for `files.open_table`, and `ordered` as for `Snapshot`.
    """
    if isinstance(data, Postgres):
        from statquery.sources.postgres.snapshot import Snapshot

        if data.pushdown:
            raise needs_rows("A result for each row")
        with closing(Snapshot(data, ordered)) as snapshot:
            yield snapshot
    elif isinstance(data, str | os.PathLike):
        from statquery.files import open_table

        yield open_table(data, labels=[str(n) for n in labels if is_name(n)], wanted=wanted)
    else:
        yield data


def is_small(stream: Any) -> bool:
    """Whether these are files that surely fit in memory."""
    from statquery.files.paths import FORMATS, compression_of, suffix_of

    def size(path: Path) -> int:
        packed = compression_of(path) or FORMATS.get(suffix_of(path)) in ("parquet", "xlsx")
        return path.stat().st_size * (PACKING if packed else 1)

    return hasattr(stream, "paths") and sum(map(size, stream.paths)) <= MEMORY_BYTES
