"""Bins: each value of each column as one byte."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from statquery.features.frame import CHUNK_CELLS, Frame
from statquery.features.schema import COMMON_ROWS
from statquery.features.values import count_categories
from statquery.kernels.columns import assign_bins, find_edges
from statquery.node import Node

MAX_BINS = 255


class Grid(Node):
    """Bin 0 of every column is "missing".

    For numbers, bin b holds `edges_of(j)[b - 2] <= x < edges_of(j)[b - 1]`. For categories it
    holds `levels[j][b - 1]`; rare and unseen categories count as missing.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    edges: np.ndarray
    starts: np.ndarray  # column j's edges are edges[starts[j]:starts[j + 1]]
    levels: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, sample: Frame, bins: int = MAX_BINS, columns: Sequence[int] | None = None) -> Grid:
        """At most `bins` bins for each number, from an unlabeled sample."""
        chosen = list(range(len(sample.schema)) if columns is None else columns)

        def edges_of(_: slice, values: np.ndarray) -> list[np.ndarray]:
            values.sort(axis=1)
            found, counts = find_edges(values, bins - 1)
            return [row[:count] for row, count in zip(found, counts, strict=True)]

        edges = [own for chunk in sample.map_chunks(edges_of, chosen) for own in chunk]
        edges = [e[:0] if j in sample.levels else e for j, e in zip(chosen, edges, strict=True)]
        return cls(
            tuple(sample.schema.names[j] for j in chosen),
            tuple(sample.schema.kinds[j] for j in chosen),
            np.concatenate([np.empty(0), *edges]),
            np.cumsum([0, *map(len, edges)]),
            tuple(
                commonest(sample, j, MAX_BINS, COMMON_ROWS) if j in sample.levels else ()
                for j in chosen
            ),
        )

    def columns(self) -> list[str]:
        return list(self.names)

    def edges_of(self, j: int) -> np.ndarray:
        return self.edges[self.starts[j] : self.starts[j + 1]]

    @cached_property
    def categorical(self) -> np.ndarray:
        return np.array([kind in ("category", "text") for kind in self.kinds], bool)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of bins of each column, the missing bin included."""
        n_levels = np.array([len(levels) for levels in self.levels], np.int64)
        return np.where(self.categorical, n_levels + 1, np.diff(self.starts) + 2)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each column starts in a histogram of all columns, and then its end."""
        return np.append(0, np.cumsum(self.sizes))

    def select(self, chosen: Sequence[int] | np.ndarray) -> Grid:
        edges = [self.edges_of(j) for j in chosen]
        return Grid(
            tuple(self.names[j] for j in chosen),
            tuple(self.kinds[j] for j in chosen),
            np.concatenate([np.empty(0), *edges]),
            np.cumsum([0, *map(len, edges)]),
            tuple(self.levels[j] for j in chosen),
        )

    def codes(self, frame: Frame) -> np.ndarray:
        """The bins of `frame`, as uint8 of shape (columns, rows)."""
        return frame.cached(self, lambda: self._assign(frame))

    def _assign(self, frame: Frame) -> np.ndarray:
        out, numeric = np.empty((len(self.names), len(frame.rows)), np.uint8), self._numeric
        if out.size <= CHUNK_CELLS and self.names == frame.schema.names and not frame.levels:
            assign_bins(frame.matrix(numeric), self.edges, self.starts, numeric, out)
            return out
        columns = frame.schema.indices(self.names)
        for span, values in frame.chunks(columns[numeric]):
            assign_bins(values, self.edges, self.starts, numeric[span], out)
        for j, bins in self._bins_of_levels.items():
            own = [bins.get(level, 0) for level in frame.levels[columns[j]]]
            out[j] = frame.recode(columns[j], own, 0)
        return out

    @cached_property
    def _numeric(self) -> np.ndarray:
        return np.flatnonzero(~self.categorical)

    @cached_property
    def _bins_of_levels(self) -> dict[int, dict[str, int]]:
        columns = np.flatnonzero(self.categorical).tolist()
        return {j: {level: b for b, level in enumerate(self.levels[j], 1)} for j in columns}


def commonest(sample: Frame, j: int, most: int, least_rows: int = 1) -> tuple[str, ...]:
    """The `most` commonest categories of column j among those seen `least_rows` times, sorted."""
    codes, levels = sample.column(j), sample.levels[j]
    counts = count_categories(codes, len(levels))
    seen = np.flatnonzero(counts >= least_rows).tolist()
    ranked = sorted(seen, key=lambda c: (-counts[c], levels[c]))
    return tuple(sorted(levels[code] for code in ranked[:most]))
