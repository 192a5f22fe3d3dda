"""From whatever a user passes as `data` to a source."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from statquery.sources.source import Source
from statquery.tables.table import is_name


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read(
    data: Any, labels: Sequence[Any] = (), kinds: Mapping[str, str] | None = None
) -> tuple[Any, list[str]]:
    """`data` as a table in memory, with notes on how a file was read."""
    if not is_path(data):
        return data, []
    from statquery.files import open_table

    file = open_table(data, labels=[str(name) for name in labels if is_name(name)], kinds=kinds)
    return file.read(), list(file.notes)


def open_source(data: Any, roles: Roles, seed: int = 0, threads: int | None = None) -> Source:
    table, notes = read(data, labels=(roles.label, roles.gold))
    source = MemorySource(table, roles, seed, threads)
    source.notes = [*notes, *source.notes]
    return source
