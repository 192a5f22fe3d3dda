"""What the feature columns are, and how their cells are read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from statquery.errors import unknown
from statquery.features.encoder import Encoder
from statquery.features.words import MISSING, Vocabulary, key
from statquery.node import Node

KINDS = ("number", "boolean", "category", "date", "text", "prose")
DATE_PARTS = ("month", "weekday", "hour")
POINT, COMMA = "decimal point", "decimal comma"
DAY_FIRST, MONTH_FIRST = "day first", "month first"
COMMON_ROWS = 3  # a category of fewer rows could identify them, so a model does not list it
COMMON_CATEGORIES = 1000  # enough to tell whether a new table's values are the old ones


@dataclass(frozen=True)
class Format:
    """How the numbers or dates of a column were written. What is not known is empty.

    `spelling` decides a text that can be read in two ways, such as `1,234` or `01/02/2024`.
    `zone` says which time zone the dates carried, and `stored` what SQL must be ready to find.
    """

    spelling: str = ""
    zone: Literal["", "none", "UTC", "local"] = ""
    stored: Literal["", "text", "duration", "money"] = ""


@dataclass(frozen=True)
class Column:
    """A feature. Dates count days from 1970 (UTC); `categories` are sorted.

    A part of a date is a number named like `weekday(signup)`, with `origin="signup"` and `part`
    one of month (1 to 12), weekday (1 is Monday) and hour. Those of a vector are `v[0]`, `v[1]` and
    so on, with that number as `part`. "prose" is free text, and "text" is compared as a whole.
    """

    name: str
    kind: str
    categories: tuple[str, ...]
    origin: str
    part: str | None

    @property
    def input_kind(self) -> str:
        """That of its origin."""
        return self.kind if self.part is None else "date" if self.part in DATE_PARTS else "vector"


@dataclass(frozen=True, eq=False)
class Schema:
    """A sequence of `Column`, also indexed by name. Stored by field, to hold a million.

    `positions` place each column among the `width` features that went in, for unnamed input.
    In training, `counts` has the rows of each of the `categories`. A model lists only some, and
    `coverage` is the share of the training cells that those made up. With `exact`, as in models
    of file format 1, categories outside files match only as they are spelled.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    positions: Sequence[int] | np.ndarray
    width: int
    named: bool = True
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    parts: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # name: (origin, part)
    formats: Mapping[str, Format] = field(default_factory=dict)  # by origin
    counts: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    coverage: Mapping[str, float] = field(default_factory=dict)
    exact: bool = False
    lengths: Mapping[str, int] = field(default_factory=dict)  # of vectors, by origin
    encoder: Encoder | None = None  # in training, for the free text

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Column]:
        return (self[j] for j in range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._indices

    def __getitem__(self, key: int | str) -> Column:
        j = self.index(key) if isinstance(key, str) else key
        name = self.names[j]
        origin, part = self.parts.get(name, (name, None))
        return Column(name, self.kinds[j], self.categories.get(name, ()), origin, part)

    def __repr__(self) -> str:
        shown = [f"{name}: {kind}" for name, kind in zip(self.names[:20], self.kinds, strict=False)]
        return f"Schema({', '.join(shown)}{', ...' if len(self) > 20 else ''})"

    @cached_property
    def _indices(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self)), strict=True))

    def index(self, name: str) -> int:
        if name not in self._indices:
            raise unknown("column", name, self.names)
        return self._indices[name]

    def indices(self, names: tuple[str, ...]) -> np.ndarray:
        if names == self.names:
            return np.arange(len(names))
        return np.array([self.index(name) for name in names], np.intp)

    def inputs(self) -> dict[str, str]:
        """The kind of each column that must be passed in; a date or vector stands for its parts."""
        return dict(self._inputs)

    @cached_property
    def _inputs(self) -> dict[str, str]:
        return {c.origin: c.input_kind for c in self}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether an array of numbers holds its columns as they are."""
        return not self.parts and set(self.kinds) <= {"number", "boolean"}

    @cached_property
    def places(self) -> np.ndarray:
        """`positions`, as an array."""
        return np.asarray(self.positions, np.intp)

    @cached_property
    def prose(self) -> tuple[str, ...]:
        """The names of the columns of free text."""
        return tuple(n for n, kind in zip(self.names, self.kinds, strict=True) if kind == "prose")

    def format(self, name: str) -> Format:
        return self.formats.get(name) or Format()

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        names = (n for n, kind in zip(self.names, self.kinds, strict=True) if kind == "category")
        return {name: Vocabulary(self.categories.get(name, ())) for name in names}

    def select(self, names: Sequence[str]) -> Schema:
        """These columns alone."""
        indices = sorted(map(self.index, names))
        wanted = {*names, *(self.parts[name][0] for name in names if name in self.parts)}
        by_name: dict[str, Any] = {
            what: {name: value for name, value in getattr(self, what).items() if name in wanted}
            for what in ("categories", "parts", "formats", "counts", "coverage", "lengths")
        }
        return Schema(
            names=tuple(self.names[j] for j in indices),
            kinds=tuple(self.kinds[j] for j in indices),
            positions=tuple(int(self.positions[j]) for j in indices),
            width=self.width,
            named=self.named,
            exact=self.exact,
            **by_name,
        )

    def for_model(self, hypothesis: Node) -> Schema:
        """What prediction needs: the columns that `hypothesis` reads, and some categories.

        They are those it names, the common ones, and any that could be mistaken for one of these.
        """
        schema = self.select(hypothesis.columns())
        named = set(_texts(hypothesis)) if schema.counts else set()
        categories, coverage = dict(schema.categories), dict(schema.coverage)
        for name, counts in schema.counts.items():
            rows = dict(zip(categories[name], counts, strict=True))
            commonest = sorted(rows, key=rows.__getitem__, reverse=True)[:COMMON_CATEGORIES]
            wanted = {word for word in commonest if rows[word] >= COMMON_ROWS}
            keys = {*MISSING, *map(key, wanted | (named & rows.keys()))}
            categories[name] = tuple(word for word in rows if key(word) in keys)
            coverage[name] = sum(rows[word] for word in categories[name]) / max(sum(counts), 1)
        return replace(schema, categories=categories, counts={}, coverage=coverage)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Node | tuple):
        for member in value.items().values() if isinstance(value, Node) else value:
            yield from _texts(member)
