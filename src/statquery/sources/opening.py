"""From whatever a user passes as `data` to a source."""

import os
from collections.abc import Sequence
from typing import Any

from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from statquery.sources.source import Source
from statquery.tables.table import is_name


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_file(path: Any, labels: Sequence[Any] = (), **training: Any) -> Any:
    from statquery.files import open_table

    return open_table(path, labels=[str(name) for name in labels if is_name(name)], **training)


def read(data: Any, labels: Sequence[Any] = (), **training: Any) -> tuple[Any, list[str]]:
    """`data` as a table in memory, with notes on how a file was read."""
    if not is_path(data):
        return data, []
    file = open_file(data, labels, **training)
    return file.read(), list(file.notes)


def open_source(data: Any, roles: Roles, seed: int = 0, threads: int | None = None) -> Source:
    if not is_path(data):
        return MemorySource(data, roles, seed, threads)
    file = open_file(data, (roles.label, roles.gold))
    source = MemorySource(file.read(), roles, seed, threads)
    source.notes, source.spellings = [*file.notes, *source.notes], file.spellings
    return source
