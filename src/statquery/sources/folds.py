"""Which of the `N_PARTS` parts each row falls in. Folds are unions of parts.

Rows that would give each other away form a cluster, which lies in one part: a group, or the
copies and near copies of a row. Given the clusters, a part depends on neither label nor weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.features.describe import is_named_as_key
from statquery.features.frame import Frame, SparseFrame, hash_texts
from statquery.features.labels import factorise
from statquery.features.table import Table
from statquery.features.values import Values, kind_of
from statquery.kernels.columns import add_hashes, scramble
from statquery.queries import N_PARTS
from statquery.sources.source import by_chunk

PROBE_ROWS = 4096  # enough to see repeats, and sorted in no time
PROBE_COLUMNS = 256  # a wider table has too many possible rows for any to recur by chance
RESOLUTIONS = 2.0 ** -np.array([8, 12, 16, 20])  # of a column's range, within which rows are alike
OFFSET = 1 / np.pi  # keeps rounding's boundaries off round numbers, where jitter would cross them
CHANCE_TWINS = 0.05  # the unrelated rows that rounding may join to a row, on average
MIN_GROUPS = 4  # one for each fold
DEALT_SHARE = 0.001  # a group this large is dealt by its size; hashing evens out the smaller ones


@dataclass(frozen=True)
class Splitter:
    """A pure function from rows to parts, so any later reading of the table finds the same.

    A row's cluster goes by `group`; else by its first `len(steps)` values, each rounded to its
    step; else, or if that cluster is among the `common`, by its position.
    """

    seed: int
    group: Any = None
    steps: np.ndarray = field(default_factory=lambda: np.empty(0))
    common: Sequence[int] = ()
    dealt: dict[int, int] = field(default_factory=dict)  # the parts of the large groups

    def by_values(self, frame: Frame, n_rows: int) -> Splitter:
        """For a table of `n_rows` rows, of which `frame` is a sample or the whole.

        Repeats that new data would have too are no copies, and holding them out together would
        hide them from the learner. Those are the very common rows, and all rows where the columns
        take so few values that chance alone repeats them.
        """
        probe, width = (
            frame.take(slice(None, None, 1 + len(frame) // PROBE_ROWS)),
            len(frame.schema),
        )
        scale = n_rows / len(probe)
        for n_columns in sorted({min(4, width), min(64, width), width}):
            steps = _steps(probe, n_columns, scale)
            hashes = _hashes(probe, steps)
            distinct, counts = np.unique(hashes, return_counts=True)
            if len(distinct) == len(probe):
                return replace(self, steps=steps)
        common = distinct[counts > most_copies(len(probe))]
        rest = probe.take(~np.isin(hashes, common))
        if repeats_by_chance(rest, steps, scale * len(rest)):
            return self
        return replace(self, steps=steps, common=common.tolist())

    def by_key(
        self, table: Table, names: Sequence[str], y: np.ndarray, rows: np.ndarray
    ) -> Splitter:
        """By the column of `names` that is a repeating key, if any. `y` labels the `rows` in use.

        Of several, it is the one whose rows tell most about each other.
        """
        best, highest = self, 0.0
        for name in likely_keys(names):
            if not kind_of(values := table.role("group", name)):
                continue
            hashes, known = (each[rows] for each in _group_hashes(values))
            distinct, counts = np.unique(hashes[known], return_counts=True)
            common = distinct[counts > most_per_key(len(rows))]
            known &= ~np.isin(hashes, common)
            if (merit := Clustering.of(hashes[known], y[known]).merit_as_key) > highest:
                best, highest = replace(self, group=name, common=common.tolist()), merit
        return best

    def clusters(
        self, table: Table, frame: Frame, positions: np.ndarray, threads: int | None = 1
    ) -> np.ndarray:
        """A random uint64 for each row, the same throughout a cluster."""
        hashes, known = positions.astype(np.uint64), np.ones(len(positions), bool)
        if self.group is not None:
            hashes, known = _group_hashes(table.role("group", self.group))
        elif len(self.steps):
            hashes = by_chunk(lambda rows: _hashes(frame.take(rows), self.steps), frame, threads)
        alone = np.flatnonzero(~known | np.isin(hashes, np.array(self.common, np.uint64)))
        hashes[alone] = ~positions[alone].astype(np.uint64)
        return scramble(hashes, self.seed)

    def dealing(self, clusters: np.ndarray, y: np.ndarray) -> Splitter:
        """With the groups of these rows dealt evenly, if there are groups."""
        if self.group is None:
            return self
        Clustering.of(clusters, y).check()
        keys, sizes = np.unique(clusters, return_counts=True)
        large = sizes > DEALT_SHARE * len(y)
        loads = np.bincount(_hashed_parts(keys[~large]), sizes[~large], N_PARTS)
        return replace(self, dealt=deal(keys[large], sizes[large], loads))

    def parts(self, clusters: np.ndarray) -> np.ndarray:
        """`Block.part` for rows of these clusters."""
        parts = _hashed_parts(clusters)
        if self.dealt:
            keys, own = np.array(sorted(self.dealt.items()), np.uint64).T
            places = np.searchsorted(keys, clusters).clip(max=len(keys) - 1)
            parts = np.where(keys[places] == clusters, own[places], parts).astype(np.uint32)
        return np.uint32(1) << parts


@dataclass(frozen=True)
class Clustering:
    """`rows[i]` rows have label `y[i]`, as have `alike[i]` in their cluster of `size[i]`."""

    y: np.ndarray
    rows: np.ndarray
    alike: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, clusters: np.ndarray, y: np.ndarray) -> Clustering:
        _, places, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        n_classes = y.max(initial=0) + 1
        cells, alike = np.unique(places * n_classes + y, return_counts=True)
        return cls(cells % n_classes, alike, alike, sizes[cells // n_classes])

    @property
    def n_clusters(self) -> int:
        return round((self.rows / self.size).sum())

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent label.

        It is Kish's 1 + (size - 1) x intraclass correlation, but at most what the unanimous
        clusters account for: labels that differ in a cluster were not copied from each other.
        """
        shares, others = self.rows / max(self.rows.sum(), 1), self.alike - 1
        chance = (np.bincount(self.y, shares) ** 2).sum()
        kish = shares @ (others - chance * (self.size - 1)) / max(1 - chance, 1e-9)
        return 1 + float(np.clip(kish, 0, shares @ (others * (self.alike == self.size))))

    @property
    def merit_as_key(self) -> float:
        """The design effect, if the clusters are those of a key that repeats, and else 0.

        A few values with many rows each are a code, like `country_id`, unless they share labels.
        """
        n, n_rows, effect = self.n_clusters, self.rows.sum(), self.design_effect
        return effect if N_PARTS <= n <= 0.9 * n_rows and (n**2 >= n_rows or effect >= 2) else 0

    def check(self) -> None:
        """Refuse groups that cannot make folds."""
        if (n := self.n_clusters) < MIN_GROUPS:
            raise StatqueryError(
                f"group has {n} different value{'s' * (n > 1)}, but each of the {MIN_GROUPS} "
                "folds needs one of its own. Pass a finer group, or none."
            )
        confined = np.bincount(self.y, self.rows / self.alike)[self.y] == 1
        if self.rows @ confined > self.rows.sum() / 2:
            raise StatqueryError(
                "group follows the label: a class that lies in one group cannot be both learned "
                "and held out. Pass a group that cuts across the classes, or none."
            )


def most_copies(n_rows: int) -> float:
    """A row that recurs more often is very common: alone it would fill a quarter of a part.

    In a small table it must fill a fold, or recur more often than copies commonly do.
    """
    return max(n_rows / (4 * N_PARTS), min(20, n_rows / MIN_GROUPS), 1)


def most_per_key(n_rows: int) -> float:
    """A key that recurs more often stands for nobody in particular, like customer 0 for guests."""
    return 2 * n_rows / N_PARTS


def likely_keys(names: Sequence[str]) -> list[str]:
    """Never the only feature; and an `index` that repeats is a measurement, like `uv_index`."""
    keys = [name for name in names if is_named_as_key(name) and not name.lower().endswith("index")]
    return keys if len(names) > 1 else []


def key_note(name: str) -> str:
    return (
        f"Rows with the same {name!r} share a fold, so the figures are those for new values of it, "
        "and it is no feature. To learn from it, give it a name that is not a key's."
    )


def deal(keys: np.ndarray, sizes: np.ndarray, loads: np.ndarray) -> dict[int, int]:
    """A part for each group: largest first, to the lightest part of the lightest fold."""
    loads, dealt = loads.astype(float), {}
    for g in np.lexsort((keys, -sizes)):
        folds = loads.reshape(-1, MIN_GROUPS)
        fold = folds.sum(axis=0).argmin()
        dealt[int(keys[g])] = part = int(folds[:, fold].argmin() * MIN_GROUPS + fold)
        loads[part] += sizes[g]
    return dealt


def ranges_of(probe: Frame, n_columns: int) -> np.ndarray:
    """Each column's range as a power of two, so that samples of one table agree.

    Categories and whole numbers are never rounded, and get 0.
    """
    halves = np.zeros(n_columns)
    for span, x in () if isinstance(probe, SparseFrame) else probe.chunks(range(n_columns)):
        finite = np.isfinite(x)
        high, low = (np.max(v / 2, axis=1, where=finite, initial=-np.inf) for v in (x, -x))
        halves[span] = np.where((finite & (x != np.floor(x))).any(axis=1), high + low, 0)
    return np.ldexp(1.0 * (halves > 0), np.frexp(halves)[1])


def _steps(probe: Frame, n_columns: int, scale: float) -> np.ndarray:
    """The coarsest rounding that joins few unrelated rows in a table `scale` times as long."""
    if not (ranges := ranges_of(probe, n_columns)).any():
        return ranges
    for resolution in RESOLUTIONS:
        steps = ranges * resolution
        distinct = probe.take(np.unique(_hashes(probe, steps), return_index=True)[1])
        if scale * len(distinct) * _chance_of_twins(distinct, steps) <= CHANCE_TWINS:
            break
    return steps


def repeats_by_chance(probe: Frame, steps: np.ndarray, n_rows: float) -> bool:
    """Whether a row of `n_rows` would be as likely as not to have a twin."""
    if probe.schema.prose:  # free text does not
        return False
    return len(steps) <= PROBE_COLUMNS and n_rows * _chance_of_twins(probe, steps) >= 0.5


def _chance_of_twins(probe: Frame, steps: np.ndarray) -> float:
    """That two rows agree in every rounded value, if the columns were independent."""
    chance, pairs = 1.0, max(len(probe) * (len(probe) - 1), 1)
    for j, step in enumerate(steps[:PROBE_COLUMNS]):
        counts = np.unique(_rounded(probe.matrix([j]), step[None]), return_counts=True)[1]
        if (chance := chance * int(counts @ (counts - 1)) / pairs) < 1e-15:
            break
    return chance


def _rounded(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    for j in np.flatnonzero(steps):
        values[j] = np.floor(values[j] / steps[j] + OFFSET)
    return values


def _hashes(frame: Frame, steps: np.ndarray) -> np.ndarray:
    """A uint64 for each row, from its first `len(steps)` values."""
    if isinstance(frame, SparseFrame):
        return frame.hashes(len(steps))
    out = np.zeros(len(frame), np.uint64)
    salts = scramble(np.arange(len(steps), dtype=np.uint64), 0)
    for span, values in frame.chunks(range(len(steps))):
        for j in frame.levels.keys() & range(span.start, span.start + len(values)):
            values[j - span.start] = frame.recode(j, hash_texts(frame.levels[j]), np.nan)
        add_hashes(_rounded(values, steps[span]), salts[span], out)
    return out


def _group_hashes(groups: Values) -> tuple[np.ndarray, np.ndarray]:
    """A uint64 for each row, and whether it has a group."""
    distinct, places = factorise(groups)
    numbers = distinct if distinct.dtype.kind in "biuf" else hash_texts(list(map(str, distinct)))
    return np.append(numbers, 0.0).astype(float).view(np.uint64)[places], places >= 0


def _hashed_parts(clusters: np.ndarray) -> np.ndarray:
    return (clusters >> np.uint64(32)).astype(np.uint32) % np.uint32(N_PARTS)
