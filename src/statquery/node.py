"""Frozen values that a model file may hold."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self, dataclass_transform

NODES: dict[str, type[Node]] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
class Node:
    """Subclasses are frozen dataclasses, compared by identity and registered by name.

    Fields hold nodes, NumPy arrays, JSON scalars and tuples of those. A saved model names its
    nodes' classes and fields, so renaming one changes the file format.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)
        if NODES.setdefault(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"A node is named {cls.__name__} already, and files go by the name.")

    def items(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.items() | changes)

    def children(self) -> Iterator[Node]:
        for value in self.items().values():
            members = value if isinstance(value, tuple) else (value,)
            if members and isinstance(members[0], Node):
                yield from members

    def find[Kind](self, kind: type[Kind]) -> Iterator[Kind]:
        """The nodes of this kind, among itself and all below it."""
        if isinstance(self, kind):
            yield self
        for child in self.children():
            yield from child.find(kind)

    def columns(self) -> list[str]:
        """The names of the columns it reads, each once."""
        return list(dict.fromkeys(name for child in self.children() for name in child.columns()))
