"""A table in memory, or a sample of a larger one. Blocks are lists of its rows, and no copies."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.features.frame import Frame
from statquery.features.table import Table
from statquery.kernels.columns import scramble
from statquery.parallel import count_threads
from statquery.queries import Block
from statquery.sources.folds import Clustering, Splitter, key_note
from statquery.sources.layout import Layout, in_use, take
from statquery.sources.roles import Roles
from statquery.sources.sampling import Draw
from statquery.sources.source import BLOCK_ROWS, BlockSource

PROBED_ROWS = 1 << 16  # whole clusters of about so many rows give the design effect
TWO_BLOCK_CELLS = 250_000  # rows x columns x classes from which a second thread pays


class MemorySource(BlockSource):
    """`frame`, `part` and the block `whole` cover every row of `data`, in its order.

    If `data` was drawn from a larger table, `draw` says how.
    """

    def __init__(
        self,
        data: Any,
        roles: Roles,
        seed: int = 0,
        threads: int | None = None,
        draw: Draw | None = None,
    ) -> None:
        table = data if isinstance(data, Table) else Table(data)
        if not len(table):
            raise StatqueryError("The table has no rows.")
        self.seed, self.threads = seed, count_threads(threads)
        table.threads = self.threads
        multiplicity = None if draw is None else draw.multiplicity
        self.classes = roles.classes(table, counts=multiplicity)
        roles = roles.counted(table, self.classes)
        (y, ballots), weight = roles.observed(table, self.classes), roles.weights(table)
        positions = np.arange(len(table)) if draw is None else draw.positions
        self.checks, self.times = roles.checks, roles.times(table)
        if roles.gold is not None:  # for drawing more checks
            self.table, self.positions = table, positions
        gold, audit = self._checked_labels(
            roles, y, len(table) if draw is None else draw.n_table_rows
        )
        used = in_use(y, weight)
        if not len(used):
            raise StatqueryError("Every row with a label has weight zero.")
        if roles.poll is not None:
            self.votes = roles.poll.model if roles.poll.model.overlap else None
            draw = draw and draw.estimated(y, gold, used, len(self.classes))
        self.drawn, self.n_rows = draw, len(used)
        self.table_counts = None if draw is None else draw.counts
        self.n_unlabeled = int((y < 0).sum()) if draw is None else draw.n_unlabeled
        self.notes = roles.label_notes(table, self.classes, multiplicity)
        splitter = self._describe(table, roles, y[used], used)
        self.frame.threads = self.threads
        clusters = splitter.clusters(table, self.frame, positions, self.threads)
        splitter = splitter.dealing(clusters[used], y[used])
        self.part = splitter.parts(clusters)
        some = used[clusters[used] <= np.uint64((2**64 - 1) // (1 + len(used) // PROBED_ROWS))]
        self.design_effect = Clustering.of(clusters[some], y[some]).design_effect
        counts = None if multiplicity is None else multiplicity[used]
        mean = 1.0 if weight is None else _mean(weight[used], counts)
        self.layout = Layout(roles, self.schema, self.classes, splitter, mean)
        weight = None if weight is None else weight / mean
        self.whole = Block(
            self.frame,
            y,
            self.part,
            len(self.classes),
            weight,
            gold,
            0,
            multiplicity,
            ballots,
            audit,
        )
        self.n_gold = 0 if gold is None else int((gold[used] >= 0).sum())
        if draw is not None and self.checks is not None:
            self.drawn = replace(draw, n_gold=self.n_gold)
        self._hold(used, clusters)

    def thinned(self, n: int) -> MemorySource:
        """A weighted sample of about `n` rows, and of up to a quarter more for rare labels."""
        whole, other = self.whole, copy(self)
        if len(whole) <= n:
            return self
        counts = np.bincount(whole.y + 1).clip(1)
        rates = np.maximum(n / len(whole), n / 4 / len(counts) / counts).clip(max=1)[whole.y + 1]
        draws = scramble(np.arange(len(whole), dtype=np.uint64), self.seed + 3)
        kept = take(whole, rows := np.flatnonzero(draws < rates * 2.0**64))
        stands_for = (1 if kept.multiplicity is None else kept.multiplicity) / rates[rows]
        other.whole = replace(kept, frame=whole.frame.take(rows), multiplicity=stands_for)
        other.frame, other.part = other.whole.frame, kept.part
        other._hold(in_use(kept.y, kept.weight), kept.part)
        return other

    def filled(self, guesses: np.ndarray) -> MemorySource:
        """Without checks or votes, with `guesses` where a label is missing, and with `place`."""
        whole, other = self.whole, copy(self)
        y = np.where(whole.y < 0, guesses, whole.y).astype(np.int32)
        other.whole = replace(whole, y=y, gold=None, ballots=None, place=np.arange(len(y)))
        other.n_gold, other.votes = 0, None
        other._hold(in_use(y, whole.weight), self.part)
        return other

    def only(self, kept: np.ndarray) -> MemorySource:
        """As if all other rows had weight zero."""
        whole, other = self.whole, copy(self)
        vars(other).pop("_checked", None)
        other.whole = replace(whole, weight=kept * (1.0 if whole.weight is None else whole.weight))
        used = in_use(whole.y, other.whole.weight)
        other.n_gold = 0 if whole.gold is None else int((whole.gold[used] >= 0).sum())
        if whole.multiplicity is None:
            other.table_counts = None
        else:
            other.table_counts = np.bincount(
                whole.y[used], whole.multiplicity[used], whole.n_classes
            )
        other._hold(used, self.part)
        return other

    def _checked_labels(self, roles: Roles, y: np.ndarray, n_rows: int) -> tuple[Any, Any]:
        """`gold` and `audit`. In `y`, a label that was repaired after its check gets its old value
        back, or the check would seem to have confirmed it."""
        if (checks := self.checks) is None:
            return None if roles.gold is None else roles.checked(self.table, self.classes), None
        self.places = places = roles.located(self.table, self.classes, self.positions)
        checks.require(places)
        answered, given = (
            checks.field("status") == "answered",
            checks.numbers("given", self.classes),
        )
        if not roles.votes:
            y[places[answered & (given >= -1)]] = given[answered & (given >= -1)]
        audit, stands_for = np.zeros(len(y)), checks.stands_for(n_rows)
        if (random := answered & (checks.field("chance") > 0)).any():
            audit[places[answered]] = (
                stands_for[answered] * random.sum() / stands_for[answered].sum()
            )
        return checks.gold(places, len(y), self.classes), audit

    def draw(self, n: int) -> Frame:
        rng, multiplicity = np.random.default_rng(self.seed), self.whole.multiplicity
        wanted = n if multiplicity is None else 2 * n
        enough = np.searchsorted(np.cumsum([len(rows) for rows in self._rows]), wanted) + 1
        rows = rng.permutation(np.concatenate(self._rows[:enough]))
        if multiplicity is not None:  # the rare classes go back to their share
            rows = rows[rng.random(len(rows)) * multiplicity[rows].max() < multiplicity[rows]]
        return self.frame.take(rows[:n])

    def checked(self) -> MemorySource:
        return self._checked

    @cached_property
    def _checked(self) -> MemorySource:
        rows, gold, checked = np.sort(np.concatenate(self._rows)), self.whole.gold, copy(self)
        assert gold is not None
        checked.table_counts = None
        checked._hold(rows[gold[rows] >= 0], self.part)
        return checked

    def _describe(self, table: Table, roles: Roles, y: np.ndarray, used: np.ndarray) -> Splitter:
        """Settle the features, and what makes rows one cluster. `y` labels the rows `used`."""
        splitter = Splitter(self.seed, roles.group)
        if roles.group is None and roles.keep != "all" and table.named:
            taken = {*map(str, roles.names), *roles.excluded}
            splitter = splitter.by_key(table, [n for n in table.names if n not in taken], y, used)
            if splitter.group is not None:
                roles = replace(roles, exclude=[*roles.excluded, splitter.group])
                self.notes = [*self.notes, key_note(splitter.group)]
        n_rows = 0 if self.drawn is None else self.drawn.n_table_rows
        self.schema, notes = roles.schema(table, n_rows * (n_rows > len(table)))
        self.frame, self.notes = (
            roles.frame(table, self.schema, self.classes),
            [*self.notes, *notes],
        )
        if splitter.group is not None or not roles.has_features:
            return splitter
        rows = self.frame if len(used) == len(table) else self.frame.take(used)
        return splitter.by_values(rows, self.population)

    def _hold(self, rows: np.ndarray, keys: np.ndarray) -> None:
        """Make blocks of these rows."""
        whole, counts = self.whole, self.whole.multiplicity
        if counts is not None and np.ptp(counts[rows]):
            weight = counts / counts[rows].mean() * (1 if whole.weight is None else whole.weight)
            whole = replace(whole, weight=weight)
        self.n_rows, self._rows = len(rows), self._scatter(rows, keys)
        self.max_weight = 1.0 if whole.weight is None else whole.weight[rows].max()
        self.blocks = [take(whole, members, number) for number, members in enumerate(self._rows)]

    def _scatter(self, used: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
        """Deal the rows into blocks at random. A small table's own order leaves no trace."""
        n = len(used)
        if n <= BLOCK_ROWS:
            ordered = used[np.lexsort((self.whole.y[used], keys[used]))]
            busy = n >= 1000 and n * len(self.schema) * len(self.classes) >= TWO_BLOCK_CELLS
            return [ordered[::2], ordered[1::2]] if busy else [ordered]
        n_blocks = 2 * -(-n // (2 * BLOCK_ROWS))
        draws = scramble(np.arange(n, dtype=np.uint64), self.seed + 1).view(np.uint32)[::2]
        block = (draws % np.uint32(n_blocks)).astype(np.min_scalar_type(n_blocks))
        ends = np.cumsum(np.bincount(block, minlength=n_blocks))
        return np.split(used[np.argsort(block, kind="stable")], ends[:-1])


def _mean(weights: np.ndarray, counts: np.ndarray | None) -> float:
    """Also of weights whose sum would overflow."""
    return float(np.average(weights / weights.max(), weights=counts) * weights.max())
