"""Rows dealt at random into a scratch file that has no name, so nothing can be left behind."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from statquery.errors import StatqueryError

N_PILES = 256
Place = tuple[int, int]  # offset and length, in bytes


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StatqueryError(
            f"Cannot cache the rows in {tempfile.gettempdir()!r}: {error.strerror or error}. "
            "Set TMPDIR to a folder with room for the uncompressed table."
        ) from error


class Scratch:
    """A file that only this process can reach. The system frees it however the process ends."""

    def __init__(self) -> None:
        with _on_disk():
            self._file = tempfile.TemporaryFile(prefix="statquery", buffering=0)  # noqa: SIM115
        self._lock, self._end = threading.Lock(), 0

    def write(self, data: Any, over: Place = (0, 0)) -> Place:
        """Store `data` at the end, or in the place `over` if that is large enough."""
        rest = memoryview(data)
        with self._lock, _on_disk():
            if len(rest) > over[1]:
                over = self._end, len(rest)
                self._end += len(rest)
            self._file.seek(over[0])
            while rest:
                rest = rest[self._file.write(rest) :]
        return over

    def read(self, place: Place) -> pa.Buffer:
        buffer = pa.allocate_buffer(place[1])
        with self._lock, _on_disk():
            self._file.seek(place[0])
            self._file.readinto(buffer)
        return buffer

    def close(self) -> None:
        with self._lock:
            self._file.close()


class Spool:
    """Each run of rows is shuffled and cut into a piece for every pile.

    So a pile is a fair sample of the stream, however that was sorted.
    """

    def __init__(self, scratch: Scratch, seed: Any) -> None:
        self._scratch, self._rng = scratch, np.random.default_rng(seed)
        self._piles: list[list[tuple[Place, pa.Schema]]] = [[] for _ in range(N_PILES)]
        self.sizes = np.zeros(N_PILES, np.int64)

    def add(self, run: pa.Table, rows: np.ndarray) -> None:
        """Deal out these `rows` of `run`."""
        shuffled = run.take(self._rng.permutation(rows)).combine_chunks()
        cuts = (np.arange(N_PILES + 1) * len(rows) + self._rng.integers(N_PILES)) // N_PILES
        self.sizes += np.diff(cuts)
        schema = shuffled.schema
        for pile, (start, stop) in zip(self._piles, pairwise(cuts.tolist()), strict=True):
            for piece in filter(len, shuffled.slice(start, stop - start).to_batches()):
                pile.append((self._scratch.write(piece.serialize()), schema))

    def read(self, piles: slice) -> pa.Table:
        """The rows of these piles, of which one at least must have some."""
        return pa.Table.from_batches(
            pa.ipc.read_record_batch(self._scratch.read(place), schema)
            for pile in self._piles[piles]
            for place, schema in pile
        )
