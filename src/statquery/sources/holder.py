"""The rows of one stream, on the machine that read them. Only sums and a sample come out."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa

from statquery.parallel import count_threads, thread_map
from statquery.progress import advance
from statquery.queries import N_PARTS, Block, Query
from statquery.sources.layout import Census, Layout, placed_parts
from statquery.sources.memory import BLOCK_ROWS
from statquery.sources.roles import Roles
from statquery.sources.shelves import Shelves
from statquery.sources.spool import N_PILES, Piece, Scratch, Spool

RUN_BYTES = 48 << 20
MAX_WRITERS = 4
BLOCK_CELLS = 1 << 21
POSITION = "\0position"  # a stream may number its rows itself, in a column of this name
_PART = "\0part"


class Holder:
    """Call `fill`, `sample`, `arrange` and then `total`. `number` tells it from its fellows."""

    def __init__(self, roles: Roles, seed: int, threads: int | None, number: int = 0) -> None:
        self._roles, self._seed, self._threads, self._number = roles, seed, threads, number
        self._scratch = Scratch()
        self._spool = Spool(self._scratch)

    def fill(self, batches: Iterable[pa.RecordBatch]) -> list[Census]:
        """Take in the stream, storing some runs while the next is read. Gives a census, if any."""
        n_writers, n_read = min(count_threads(self._threads), MAX_WRITERS), 0
        storing: deque[Future[tuple[Census, list[Piece]]]] = deque()
        counted: list[Census] = []

        def finish(most: int) -> None:
            while len(storing) > most:
                census, pieces = storing.popleft().result()
                counted[:] = [Census.join([*counted, census], self._roles)]
                self._spool.add(pieces)

        with ThreadPoolExecutor(n_writers) as writers:
            for run in _runs(batches):
                finish(n_writers - 1)
                storing.append(writers.submit(self._store, run, n_read))
                n_read += len(run)
                advance(f"Reading: {n_read:,} rows")
            finish(0)
        return counted

    def _store(self, run: pa.Table, first_row: int) -> tuple[Census, list[Piece]]:
        census, rows = Census.of(run, self._roles, first_row)
        positions = np.arange(first_row, first_row + len(run))
        if POSITION in run.column_names:
            run, positions = run.drop_columns(POSITION), run[POSITION].to_numpy()
        parts = placed_parts(run, self._roles, positions, self._seed)
        rng = np.random.default_rng((self._seed, self._number, first_row))
        return census, self._spool.write(run.append_column(_PART, pa.array(parts)), rows, rng)

    def sample(self, n: int) -> pa.Table:
        """`n` random rows, which it must have, without the columns that have a role."""
        enough = int(np.searchsorted(np.cumsum(self._spool.sizes), n)) + 1
        rows = self._spool.read(slice(enough)).drop_columns(
            [_PART, *set(map(str, self._roles.names))]
        )
        return rows.take(np.random.default_rng(self._seed).permutation(len(rows))[:n])

    def arrange(self, layout: Layout) -> tuple[list[int], np.ndarray]:
        """Cut the rows into blocks. Gives their sizes, and for each part the answer to `Count`."""
        sizes = self._spool.sizes
        most = min(BLOCK_ROWS, max(256, BLOCK_CELLS // len(layout.schema)))
        n_shelves = min(N_PILES, 2 ** max(0, math.ceil(math.log2(sizes.sum() / most))))
        piles = [slice(s, None, n_shelves) for s in range(n_shelves) if sizes[s::n_shelves].any()]
        lengths = [int(sizes[own].sum()) for own in piles]
        per_shelf = -(-max(lengths) // most)
        load = partial(self._load, layout, piles, per_shelf)
        self._shelves = Shelves(load, per_shelf, self._scratch, self._threads)
        tallies = thread_map(partial(self._tally, layout.without_features()), piles, self._threads)
        blocks = [len(range(b, n, per_shelf)) for n in lengths for b in range(per_shelf)]
        return blocks, np.sum(tallies, axis=0)

    def total(self, query: Query, blocks: Sequence[int]) -> np.ndarray:
        return self._shelves.total(query, blocks)

    def close(self) -> None:
        vars(self).pop("_shelves", None)
        self._scratch.close()

    def _tally(self, layout: Layout, piles: slice) -> np.ndarray:
        rows = self._spool.read(piles)
        block = layout.block(rows, rows[_PART].to_numpy())
        cells = np.bitwise_count(block.part - 1).astype(np.intp) * block.n_classes + block.y
        powers = (None,) if block.weight is None else (block.weight, block.weight**2, None)
        sums = [np.bincount(cells, w, N_PARTS * block.n_classes) for w in powers]
        return np.broadcast_to(sums, (3, len(sums[0]))).reshape(3, N_PARTS, -1).astype(float)

    def _load(
        self, layout: Layout, piles: Sequence[slice], count: int, shelf: int
    ) -> tuple[list[Block], int]:
        """A shelf's rows come run after run, so they are dealt to its blocks in turn."""
        rows = self._spool.read(piles[shelf]).select([*layout.columns, _PART])
        hands = [np.arange(b, len(rows), count) for b in range(count)]
        rows = rows.take(np.concatenate(hands))
        whole, ends = layout.block(rows, rows[_PART].to_numpy()), np.cumsum(list(map(len, hands)))
        first = (self._number << 20) + shelf * count
        blocks = [
            _cut(whole, slice(int(end) - len(hand), int(end)), first + b)
            for b, (hand, end) in enumerate(zip(hands, ends, strict=True))
        ]
        return blocks, len(rows) * 16 + rows.nbytes


def _cut(whole: Block, rows: slice, number: int) -> Block:
    weight, gold = (None if v is None else v[rows] for v in (whole.weight, whole.gold))
    frame = whole.frame.take(rows).remembering()
    return Block(
        frame, whole.y[rows], whole.part[rows].copy(), whole.n_classes, weight, gold, number
    )


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        held.append(batch.cast(pa.schema(map(_plain, batch.schema))))
        size += held[-1].nbytes
        if size >= RUN_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _plain(field: pa.Field) -> pa.Field:
    """A piece on disk must stand alone, with no dictionary or buffer shared with others."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return pa.field(field.name, pa.large_string() if pa.types.is_string_view(kind) else kind)
