"""Blocks that are loaded as queries reach them, within a fixed allowance of memory."""

import pickle
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass
from itertools import groupby
from numbers import Number
from typing import Any

import numpy as np

from statquery.node import Node
from statquery.parallel import thread_map
from statquery.queries import Block, Query
from statquery.sources.source import execute
from statquery.sources.spool import Place, Scratch

RESIDENT_BYTES = 500 << 20
BLOCKS_AT_ONCE = 8
KEPT_BYTES_PER_ROW = 64  # beside a byte per column: room for bins and scores, not for features


class Shelves:
    """`load(s)` gives shelf s: its `per_shelf` blocks, and the bytes that their values take.

    Tolerant queries read the first blocks only, so the last shelves are the first to go. Their
    bins and scores go to disk, since those cost more to compute than to read.
    """

    def __init__(
        self,
        load: Callable[[int], tuple[list[Block], int]],
        per_shelf: int,
        scratch: Scratch,
        threads: int | None,
    ) -> None:
        self._load, self._per_shelf = load, per_shelf
        self._scratch, self._threads = scratch, threads
        self._resident: dict[int, tuple[list[Block], int]] = {}
        self._bytes: dict[int, int] = {}
        self._stored: dict[int, tuple[list[weakref.ref[Any]], Place]] = {}

    def total(self, query: Query, numbers: Sequence[int]) -> np.ndarray:
        """The query's sum over the blocks with these numbers."""
        sums: Any = 0
        for group in self._groups(numbers):
            shelves = list(dict.fromkeys(b // self._per_shelf for b in group))
            absent = [s for s in shelves if s not in self._resident]
            loaded = thread_map(self._fetch, absent, self._threads)
            self._resident.update(zip(absent, loaded, strict=True))
            del loaded
            sums = sums + execute(query, [self._block(b) for b in group], self._threads)
            self._trim(shelves)
        return sums

    def _groups(self, numbers: Sequence[int]) -> Iterator[list[int]]:
        group: list[int] = []
        for _, members in groupby(numbers, lambda b: b // self._per_shelf):
            if len(group) >= BLOCKS_AT_ONCE:
                yield group
                group = []
            group += members
        yield group

    def _block(self, number: int) -> Block:
        shelf, place = divmod(number, self._per_shelf)
        return self._resident[shelf][0][place]

    def _trim(self, changed: Sequence[int]) -> None:
        self._bytes |= {s: self._weigh(s) for s in changed}
        if sum(self._bytes.values()) > RESIDENT_BYTES:
            self._bytes = {s: self._weigh(s) for s in self._resident}
        while sum(self._bytes.values()) > RESIDENT_BYTES:
            last = max(self._bytes)
            del self._bytes[last]
            for block in self._resident.pop(last)[0]:
                self._store(block)

    def _weigh(self, shelf: int) -> int:
        blocks, values = self._resident[shelf]
        return values + sum(_size(list(_memory(block).values())) for block in blocks)

    def _store(self, block: Block) -> None:
        most = len(block) * (len(block.frame.schema) + KEPT_BYTES_PER_ROW)
        entries = _memory(block).items()
        kept = [(key, value) for key, value in entries if _size(value) <= most and _is_plain(value)]
        data = pickle.dumps([value for _, value in kept], pickle.HIGHEST_PROTOCOL)
        _, place = self._stored.get(block.number, ([], (0, 0)))
        if len(data) > place[1]:
            data += bytes(len(data) // 4)  # room to grow in place
        keys = [weakref.ref(key) for key, _ in kept]
        self._stored[block.number] = keys, self._scratch.write(data, place)

    def _fetch(self, shelf: int) -> tuple[list[Block], int]:
        blocks, size = self._load(shelf)
        for block in blocks:
            references, place = self._stored.get(block.number, ([], (0, 0)))
            keys = [reference() for reference in references]
            if any(key is not None for key in keys):
                pairs = zip(keys, pickle.loads(self._scratch.read(place)), strict=True)
                _memory(block).update((key, value) for key, value in pairs if key is not None)
        return blocks, size


def _memory(block: Block) -> Any:
    return block.frame.memory


def _leaves(value: Any) -> Iterator[Any]:
    if is_dataclass(value) and not isinstance(value, Node):
        value = vars(value)
    if isinstance(value, list | tuple | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _leaves(member)
    else:
        yield value


def _is_plain(value: Any) -> bool:
    """Whether a copy will do for it: not so for a node, which is known by its identity."""
    return all(isinstance(leaf, np.ndarray | Number) for leaf in _leaves(value))


def _size(value: Any) -> int:
    """The bytes in its arrays, sparse matrices and frames."""
    total = 0
    for leaf in _leaves(value):
        if isinstance(leaf, np.ndarray):
            total += leaf.nbytes
        elif hasattr(leaf, "indices"):
            total += leaf.data.nbytes + leaf.indices.nbytes
        elif hasattr(leaf, "memory_usage"):
            total += 8 * leaf.size
    return total
