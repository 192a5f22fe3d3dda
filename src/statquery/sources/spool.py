"""Rows dealt at random into a scratch file that has no name, so nothing can be left behind."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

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


class Piece(NamedTuple):
    pile: int
    n_rows: int
    place: Place
    schema: pa.Schema


class Spool:
    """Each run of rows is shuffled and cut into a piece for every pile.

    So a pile is a fair sample of the stream, however that was sorted.
    """

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._piles: list[list[Piece]] = [[] for _ in range(N_PILES)]
        self.sizes = np.zeros(N_PILES, np.int64)

    def write(self, run: pa.Table, rows: np.ndarray, rng: np.random.Generator) -> list[Piece]:
        """Store these `rows` of `run`, as pieces for `add`. Threads may do so side by side."""
        cuts = (np.arange(N_PILES + 1) * len(rows) + rng.integers(N_PILES)) // N_PILES
        pieces = []
        for shuffled in run.take(rng.permutation(rows)).combine_chunks().to_batches():
            schema = shuffled.schema
            for pile, (start, stop) in enumerate(pairwise(cuts.tolist())):
                if piece := shuffled.slice(start, stop - start):
                    place = self._scratch.write(piece.serialize())
                    pieces.append(Piece(pile, len(piece), place, schema))
        return pieces

    def add(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self._piles[piece.pile].append(piece)
            self.sizes[piece.pile] += piece.n_rows

    def read(self, piles: slice) -> pa.Table:
        """The rows of these piles, of which one at least must have some."""
        return pa.Table.from_batches(
            pa.ipc.read_record_batch(self._scratch.read(piece.place), piece.schema)
            for pile in self._piles[piles]
            for piece in pile
        )
