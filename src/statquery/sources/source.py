"""What every source offers, and the block executor that serves most of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from functools import reduce
from typing import Any

import numpy as np

from statquery.features.frame import Frame
from statquery.features.grid import Grid
from statquery.features.schema import Schema
from statquery.parallel import count_threads, thread_map
from statquery.queries import Block, Query

BLOCK_ROWS = 1 << 14
GRID_ROWS = 20_000
POOL_ROWS = 2_400_000


class Source(ABC):
    """Labelled rows that give up only sums and unlabeled draws."""

    schema: Schema
    classes: np.ndarray  # sorted
    n_rows: int  # with a label and a weight above 0
    n_gold: int = 0
    n_unlabeled: int = 0
    max_weight: float = 1.0
    design_effect: float = 1.0  # how many rows are worth one independent label
    is_exact: bool = False  # a distribution, not a sample from one
    aggregates_only: bool = False  # it answers only the queries of few-round learners
    notes: Sequence[str] = ()
    threads: int | None = 1  # that work on it may use; None for all cores
    votes: Any = None  # a `VoteModel`, if several voters meet on some rows
    table_counts: np.ndarray | None = None  # by given label, if the rows are a sample of more

    @property
    def population(self) -> int:
        """The table's rows in use."""
        return self.n_rows if self.table_counts is None else int(self.table_counts.sum())

    @abstractmethod
    def total(self, query: Query, rows: int | None = None, turn: int = 0) -> tuple[np.ndarray, int]:
        """The query's sum over a fair sample of about `rows` rows or more, and its size.

        The same `rows` and `turn` give the same sample, and other turns fresh ones, from a pool
        of at most `POOL_ROWS` rows or two samples.
        """

    @abstractmethod
    def draw(self, n: int) -> Frame:
        """Up to `n` random rows, without their labels; the same on every call."""

    def checked(self) -> Source:
        """The checked rows alone, with their given labels and parts, at a cost in proportion."""
        raise NotImplementedError

    def grid(self, bins: int, columns: Sequence[int] | None = None) -> Grid:
        return Grid.of(self.draw(GRID_ROWS), bins, columns)


class BlockSource(Source):
    """Runs queries over blocks on threads. Any run of the blocks must be a fair sample."""

    blocks: Sequence[Block]
    threads: int | None = None

    def total(self, query: Query, rows: int | None = None, turn: int = 0) -> tuple[np.ndarray, int]:
        chosen = [self.blocks[b] for b in window(len(self.blocks), self.n_rows, rows, turn)]
        return execute(query, chosen, self.threads), sum(map(len, chosen))


def window(n_blocks: int, n_rows: int, rows: int | None, turn: int) -> Sequence[int]:
    """The blocks to read for `rows` of `n_rows` rows: an even number, for two threads."""
    count = n_blocks if rows is None else 2 * -(-rows * n_blocks // (2 * n_rows))
    if count >= n_blocks:
        return range(n_blocks)
    pool = min(n_blocks, max(2 * count, POOL_ROWS * n_blocks // n_rows))
    return [(turn * count + b) % pool for b in range(count)]


def execute(query: Query, blocks: Sequence[Block], threads: int | None) -> np.ndarray:
    """The query's sum over `blocks`, the same at any number of threads."""
    if len(blocks) == 1:
        return query.total(blocks)
    threads = count_threads(threads)
    n_shares = min(len(blocks), threads if query.exact else 16)
    shares = [blocks[share::n_shares] for share in range(n_shares)]
    return reduce(np.add, thread_map(query.total, shares, threads))


def by_chunk(
    function: Callable[[slice], np.ndarray], rows: Sized, threads: int | None
) -> np.ndarray:
    """`function` of slices of the rows that stay in the cache, on threads, joined."""
    chunks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(rows) or 1, BLOCK_ROWS)]
    return np.concatenate(thread_map(function, chunks, threads))
