"""A source that turns each query into SQL, so that only aggregates leave the database."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from statquery import errors
from statquery.errors import StatqueryError
from statquery.features.describe import identifies
from statquery.features.frame import Frame
from statquery.features.grid import Grid
from statquery.features.labels import MAX_CLASSES
from statquery.features.table import Table
from statquery.queries import Count, Query
from statquery.sources.dataset import Dataset
from statquery.sources.folds import key_note
from statquery.sources.postgres.address import Postgres, needs_rows
from statquery.sources.postgres.aggregates import aggregate, fill, listed, quoted, sketch
from statquery.sources.postgres.folds import SqlSplitter, by_group, hashed
from statquery.sources.postgres.rows import Rows
from statquery.sources.postgres.snapshot import Snapshot
from statquery.sources.postgres.translation import answer
from statquery.sources.roles import Roles
from statquery.sources.sampling import label_names
from statquery.sources.source import GRID_ROWS, Source
from statquery.sql import Renderer
from statquery.sql.syntax import Sql, case

N_SAMPLES = 12  # that tolerant queries take in turn


class PushedDown(Dataset):
    """It gives up no row, so its sample is the whole table, left where it is."""

    def __init__(self, address: Postgres) -> None:
        self.snapshot = Snapshot(address)
        self.names, self.close = self.snapshot.names, self.snapshot.close

    def sample[Result](
        self, job: Callable[[Any], Result], roles: Roles, seed: int = 0, threads: int | None = None
    ) -> Result:
        names = self.to_read(roles)
        if getattr(roles, "scores", ()):
            raise needs_rows("Judging a score, which differs from row to row,")
        others = [name for name in self.names if name not in names]
        keep = "useful" if roles.keep == "prose" else roles.keep  # words would have to leave
        how = others, keep, roles.positive_unlabeled
        plain = Roles(roles.label, roles.gold, roles.weight, roles.group, *how)
        return job(PushdownSource(self, names, plain, seed))


class PushdownSource(Source):
    """A tolerant query reads a `TABLESAMPLE` of a table. A view is always read whole."""

    aggregates_only = True

    def __init__(self, dataset: PushedDown, names: Sequence[str], roles: Roles, seed: int) -> None:
        self.snapshot, self._names, self._roles, self._seed = dataset.snapshot, names, roles, seed
        self.snapshot.execute("SET LOCAL enable_sort = off")  # group by hashing
        self._own = "sq_"  # starts the names of the columns that are added
        while any(name.startswith(self._own) for name in names):
            self._own += "_"
        self._count_labels()
        self._split(dataset)
        self._counts: dict[tuple[float, int], int] = {(1, 0): self.n_rows}
        self._only_checked = False

    def _typed(self, share: float = 1, turn: int = 0) -> Sql:
        """The columns as they are read, and in a table each row's place."""
        table = self.snapshot.table.copy()
        if share < 1:
            seed = exp.convert(self._seed * N_SAMPLES + turn)
            size = exp.convert(100 * share)
            table.set(
                "sample", exp.TableSample(method=exp.var("BERNOULLI"), percent=size, seed=seed)
            )
        columns = [exp.alias_(self.snapshot.reading(n), n, quoted=True) for n in self._names]
        if self.snapshot.is_stored:
            place = fill("hashtextextended(CAST(ctid AS text), CAST(tableoid AS int8))")
            columns.append(exp.Alias(this=place, alias=f"{self._own}place"))
        return fill("(SELECT :columns FROM :t) AS typed", columns=listed(columns), t=table)

    def _share(self, rows: int | None) -> float:
        return 1 if rows is None or not self.snapshot.is_stored else min(1, rows / self.n_rows)

    def _count_labels(self) -> None:
        """Settle the classes, and the SQL for a row's label, gold label and weight."""
        roles, typed = self._roles, self._typed()
        names = label_names(roles)
        self._weight = fill(
            "CAST(:w AS float8)", w=1 if roles.weight is None else quoted(str(roles.weight))
        )
        valid = ":w >= 0 AND :w < 'Infinity'"
        sizes = ["count(*)", f"count(*) FILTER (WHERE ({valid}) IS NOT TRUE)", "max(:w)"]
        found = aggregate(self.snapshot, [fill(each, w=self._weight) for each in sizes], typed)
        n, n_bad, largest = (v[0].as_py() for v in found)
        if not n:
            raise StatqueryError("The table has no rows.")
        if n_bad:
            raise StatqueryError(f"Weights must be finite and not negative, but {n_bad:,} are not.")
        self._weight = fill(":w / CAST(:most AS float8)", w=self._weight, most=repr(largest or 1))
        values = listed(map(quoted, names))
        texts = [fill("CAST(:x AS text)", x=quoted(name)) for name in names]
        query = "SELECT count(*), :values, :texts FROM :rows GROUP BY :values LIMIT :most"
        most = (MAX_CLASSES + 1) ** len(names)
        pairs = self.snapshot.fetch(
            fill(query, values=values, texts=listed(texts), rows=typed, most=most).this
        )
        labels = Table(pairs.select(range(1, 1 + len(names))).rename_columns(names))
        counts, spelt = pairs.column(0).to_numpy(), pairs.columns[1 + len(names) :]
        self.classes = roles.classes(labels, counts=counts)
        self.notes = roles.label_notes(labels, self.classes, counts)
        self._y = _lookup(texts[0], spelt[0], roles.labels(labels, self.classes))
        self._gold = _lookup(texts[-1], spelt[-1], roles.checked(labels, self.classes))
        self._used = fill(":y >= 0 AND :w > 0", y=self._y, w=self._weight)
        sums = ["count(*) FILTER (WHERE :y < 0)", "count(*) FILTER (WHERE :used AND :gold >= 0)"]
        sums += [f"{f} FILTER (WHERE :used)" for f in ("count(*)", "avg(:w)", "max(:w)")]
        known = {"y": self._y, "gold": self._gold, "w": self._weight, "used": self._used}
        found = aggregate(self.snapshot, [fill(each, **known) for each in sums], typed)
        self.n_unlabeled, self.n_gold, self.n_rows, mean, largest = (v[0].as_py() for v in found)
        if not self.n_rows:
            raise StatqueryError("Every row with a label has weight zero.")
        self._weight = fill(":w / CAST(:mean AS float8)", w=self._weight, mean=repr(mean))
        self.max_weight = largest / mean

    def _split(self, dataset: Dataset) -> None:
        """Settle the features, and the SQL for a row's part."""
        roles, cluster = self._roles, None
        splitter = SqlSplitter(self.snapshot, self._typed(), self._used, self._y, self.n_rows)
        features = [name for name in self._names if name not in map(str, roles.names)]
        if roles.group is not None:
            cluster = by_group(str(roles.group))
        elif roles.keep != "all" and (found := splitter.by_key(features)):
            key, cluster = found
            features.remove(key)
            self.notes = [*self.notes, key_note(key)]
        distinct, grouped = self._describe(dataset, features), cluster is not None
        cluster = cluster or splitter.by_values(self._sketch, self._renderer, distinct)
        clustering = splitter.clustering(cluster)
        if grouped:
            clustering.check()
        place: Sql = exp.column(f"{self._own}place")
        if not self.snapshot.is_stored:
            place = fill(
                "ROW_NUMBER() OVER (ORDER BY :h)", h=hashed(list(map(quoted, self._names)))
            )
        self._part = splitter.part(cluster, place, self._seed, grouped)
        self.design_effect = clustering.design_effect

    def _describe(self, dataset: Dataset, features: Sequence[str]) -> Mapping[str, float]:
        """Gives the share of each column's values that are distinct."""
        roles, share = self._roles, self._share(GRID_ROWS)
        rows, n = self._typed(share), self.n_rows + self.n_unlabeled
        query = fill("SELECT :x FROM :rows LIMIT 0", x=listed(map(quoted, features)), rows=rows)
        types = self.snapshot.tagged(self.snapshot.fetch(query.this).schema)
        table, distinct = sketch(self.snapshot, types, rows)
        tagged = {field.name for field in types if field.metadata}
        whole = [f.name for f in types if pa.types.is_integer(f.type) and distinct[f.name]]
        keys = [
            name
            for name in (whole if roles.keep != "all" and len(types) > 1 else ())
            if identifies(name, n, round(n * distinct[name]), *_ends(table[name]))
        ]
        kept = {*features, *map(str, roles.names)} - set(keys)
        roles = replace(roles, exclude=[name for name in dataset.names if name not in kept])
        made_up = Table(dataset.with_blanks(table.cast(types)))
        self.schema, notes = roles.schema(made_up)
        if keys:
            notes.append(f"Left out as an identifier: {errors.listed(list(map(repr, keys)))}.")
        self.notes = [*self.snapshot.notes, *self.notes, *notes]
        # Money and times are plain numbers by the time that queries see them.
        texts = {name: form for name, form in self.schema.formats.items() if name not in tagged}
        self._renderer = Renderer("postgres", replace(self.schema, formats=texts))
        self._sketch = made_up.frame(self.schema)
        return distinct

    def total(self, query: Query, rows: int | None = None, turn: int = 0) -> tuple[np.ndarray, int]:
        share = self._share(rows)
        sample = share, turn % N_SAMPLES if share < 1 else 0
        if sample not in self._counts:
            self._counts[sample] = int(answer(Count(), self._rows(*sample))[2].sum())
        return answer(query, self._rows(*sample)), self._counts[sample]

    def _rows(self, share: float, turn: int) -> Rows:
        values = {"y": self._y, "gold": self._gold, "w": self._weight, "part": self._part}
        added = listed(exp.Alias(this=v, alias=self._own + name) for name, v in values.items())
        table = fill(
            "(SELECT *, :added FROM :typed WHERE :used OFFSET 0) AS labelled",
            added=added,
            typed=self._typed(share, turn),
            used=self._used,
        )
        if self._only_checked:
            gold = exp.column(f"{self._own}gold")
            table = fill("(SELECT * FROM :t WHERE :gold >= 0) AS checked", t=table, gold=gold)
        own = (exp.column(self._own + name) for name in values)
        return Rows(self.snapshot, self._renderer, len(self.classes), table, *own)

    def grid(self, bins: int, columns: Sequence[int] | None = None) -> Grid:
        return Grid.of(self._sketch, bins, columns)

    def draw(self, n: int) -> Frame:
        raise needs_rows("A learner that draws unlabeled rows")

    def checked(self) -> Source:
        checked = copy(self)
        checked.n_rows, checked._counts, checked._only_checked = self.n_gold, {}, True
        return checked


def _ends(quantiles: pa.ChunkedArray) -> tuple[int, int]:
    values = quantiles.drop_null().to_numpy()
    return values.min(), values.max()


def _lookup(text: Sql, texts: pa.ChunkedArray, numbers: np.ndarray | None) -> Sql:
    """SQL for the number that goes with each of `texts`, which may include NULL."""
    known = {} if numbers is None else dict(zip(texts.to_pylist(), numbers.tolist(), strict=True))
    default = exp.convert(known.pop(None, -1))
    return case(((exp.convert(t), exp.convert(k)) for t, k in known.items()), default, text)
