"""Searching for conditions, for all folds side by side so that they share each pass."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.expressions import Expr, in_bins
from statquery.features.grid import MAX_BINS
from statquery.learners.readable.cells import CellLikelihood
from statquery.learners.readable.cuts import EMPTY, best_cut
from statquery.oracles import Oracle
from statquery.oracles.binning import sharp_grid
from statquery.progress import advance
from statquery.queries.regions import Bins, RegionCounts

# Yields regions, and is sent their histograms.
type Asking[Result] = Generator[Sequence[Expr], np.ndarray, Result]
TOTAL = -2  # where a histogram has its region's counts
MAX_CELLS = 1 << 24  # in the answer to one query
MAX_KEPT = 50_000_000  # bins x classes x the model's size


@dataclass(frozen=True, eq=False)
class Cut:
    """The rows of a region whose column is in `bins`, and the other rows."""

    gain: float  # in log-likelihood, net of `cost`
    cost: float
    column: int
    bins: tuple[int, ...]


class CutSearch:
    """Asks the oracle for the histograms of regions, and finds the best cut in a histogram."""

    def __init__(self, oracle: Oracle, columns: Sequence[int], size: int) -> None:
        self.oracle, self.likelihood = oracle, CellLikelihood(oracle.evidence.strata)
        counts = oracle.given_counts()
        fine = np.clip(2 * math.sqrt(counts.sum()), 32, MAX_BINS)
        affordable = MAX_KEPT / 10 / (len(columns) * len(counts) * size)
        self.grid = sharp_grid(oracle, int(np.clip(affordable, 8, fine)), columns)
        if self.grid.offsets[-1] * len(counts) * size > MAX_KEPT:
            raise StatqueryError(
                f"{self.grid.offsets[-1]:,} bins times {len(counts)} classes times a size of "
                f"{size} is over the limit of {MAX_KEPT:,}. Ask for a smaller model, or "
                "exclude columns."
            )
        self.bins = Bins(self.grid)
        # More cells and a rarer class need more rows.
        rarest = CellLikelihood(oracle.noise[None]).shares(counts).min()
        self.tolerance = 0.04 * math.sqrt(len(counts) * rarest / size)
        self._conditions: dict[tuple[int, tuple[int, ...]], Expr] = {}

    def together[Result](
        self, running: Sequence[Asking[Result]], parts: Sequence[int], stage: str
    ) -> list[Result]:
        """The result of each of `running`, on the rows in its `parts`."""
        answers: dict[int, Any] = dict.fromkeys(range(len(running)))
        results: dict[int, Result] = {}
        while True:
            advance(stage)
            wanted = {}
            for i, answer in answers.items():
                try:
                    wanted[i] = running[i].send(answer)
                except StopIteration as stop:
                    results[i] = stop.value
            if not wanted:
                return [results[i] for i in range(len(running))]
            histograms = self._ask(list(wanted.values()), [parts[i] for i in wanted])
            answers = dict(zip(wanted, histograms, strict=True))

    def counts(self, regions: Sequence[Sequence[Expr]], parts: Sequence[int]) -> list[np.ndarray]:
        """For each i, the counts in each of `regions[i]`, on the rows in `parts[i]`."""
        return [histogram[:, TOTAL] for histogram in self._ask(regions, parts, binned=False)]

    def sizes(self, regions: Sequence[Expr], parts: Sequence[int]) -> np.ndarray:
        """Shape (parts, regions, 2): the regions' weights, and their sums of squared weights."""
        return np.sum(self._ask([regions] * len(parts), parts, binned=False), axis=-1)

    def _ask(
        self, regions: Sequence[Sequence[Expr]], parts: Sequence[int], binned: bool = True
    ) -> list[np.ndarray]:
        flat = tuple(region for own in regions for region in own)
        within = tuple(mask for own, mask in zip(regions, parts, strict=True) for _ in own)
        step = 1 + MAX_CELLS // (
            (binned * self.grid.offsets[-1] + 2) * len(self.likelihood.weights)
        )
        histograms = [
            self.oracle.measure(
                RegionCounts(self.bins, flat[at : at + step], within[at : at + step], binned),
                self.tolerance,
            )
            for at in range(0, len(flat), step)
        ]
        whole = histograms[0] if len(histograms) == 1 else np.concatenate(histograms)
        ends = np.cumsum([len(own) for own in regions]).tolist()
        return [whole[end - len(own) : end] for own, end in zip(regions, ends, strict=True)]

    def cut(self, histogram: np.ndarray, columns: np.ndarray, likelihood: CellLikelihood) -> Cut:
        """The best cut in one of the grid's `columns`; its gain is -inf if there is none."""
        grid = self.grid
        gain, cost, j, bins = best_cut(
            histogram, grid.offsets, grid.categorical, columns, likelihood.model
        )
        return Cut(gain, cost, j, tuple(sorted(bins.tolist())))

    def sides(self, histogram: np.ndarray, cut: Cut) -> list[tuple[Expr, np.ndarray]]:
        """Each side's condition and counts."""
        own = histogram[self.grid.offsets[cut.column] : self.grid.offsets[cut.column + 1]]
        counts = own[list(cut.bins)].sum(axis=0)
        first, second = self.conditions(cut.column, cut.bins, own.sum(axis=1) > EMPTY)
        return [(first, counts), (second, (histogram[TOTAL] - counts).clip(0))]

    def conditions(self, j: int, bins: tuple[int, ...], occupied: np.ndarray) -> tuple[Expr, Expr]:
        """For these bins of column j, and for the other `occupied` ones. A condition is negated
        only where that reads best."""
        rest = tuple(b for b in np.flatnonzero(occupied).tolist() if b not in bins)
        if occupied[0]:
            first = self._condition(j, self._widened(j, bins, rest[1:]))
            return first, ~first
        first = self._condition(j, self._widened(j, bins, rest))
        second = self._condition(j, self._widened(j, rest, bins))
        if self.grid.categorical[j] and abs(len(rest) - len(bins)) > 2:
            return (first, ~first) if len(rest) > len(bins) else (~second, second)
        return first, second

    def _widened(self, j: int, bins: tuple[int, ...], rest: tuple[int, ...]) -> tuple[int, ...]:
        """A number's run of bins, out to its end and to the middle of the gap before `rest`."""
        if self.grid.categorical[j]:
            return bins
        low = (rest[-1] + bins[0]) // 2 + 1 if rest and rest[-1] < bins[0] else 1
        high = (bins[-1] + rest[0]) // 2 if rest and bins[-1] < rest[0] else self.grid.sizes[j] - 1
        return low, int(high)

    def _condition(self, j: int, bins: tuple[int, ...]) -> Expr:
        """The same object each time, so that the source evaluates it once."""
        if (j, bins) not in self._conditions:
            self._conditions[j, bins] = in_bins(self.grid, j, bins)
        return self._conditions[j, bins]
