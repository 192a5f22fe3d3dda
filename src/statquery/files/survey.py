"""One pass over a table, which ends in a plan for reading each column."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from statquery.files.block import Block, Evidence
from statquery.files.cells import is_text
from statquery.files.labels import count_labels, unify
from statquery.files.readings import Judge, Reading, Training, Values, as_declared


@dataclass(frozen=True)
class Plan:
    readings: dict[str, Reading]
    notes: dict[str, list[str]]
    spellings: dict[str, str]
    plain: list[str]  # the columns of text that lose nothing as numbers


class Survey:
    """Gathers evidence on the columns in `names`. A `declared` type is trusted, if it will do."""

    def __init__(
        self,
        types: Mapping[str, pa.DataType],
        declared: bool,
        labels: Sequence[str],
        training: Training,
    ) -> None:
        self.types, self.declared, self.training = types, declared, training
        self.label_types = {types[name] for name in labels}
        exact = not any(is_text(t) or pa.types.is_floating(t) for t in self.label_types)
        self.labels = [] if exact and len(self.label_types) == 1 else labels
        self.evidence = {n: Evidence() for n in types if n not in labels and self._is_open(n)}
        self.names = [*self.evidence, *self.labels]
        self.seen: Counter[str] = Counter()

    def _is_open(self, name: str) -> bool:
        expected = self.training.kinds.get(name) in ("number", "date", "boolean")
        return not self.declared or (expected and is_text(self.types[name]))

    def add(self, blocks: Mapping[str, Block]) -> None:
        open_blocks = [blocks[name] for name in self.evidence]
        found = each(Block.evidence, open_blocks, len(open_blocks[0].cells) if open_blocks else 0)
        for total, more in zip(self.evidence.values(), found, strict=True):
            total.add(more)
        for name in self.labels:
            count_labels(name, blocks[name], self.seen)

    def plan(self, separator: str, place: Callable[[int], str]) -> Plan:
        judge = Judge(self.evidence, self.training, separator, place)
        judged = {name: judge.reading(name) for name in self.evidence}
        values = {name: how for name, how in judged.items() if isinstance(how, Values)}
        typed = self.declared and all(map(is_text, self.label_types))
        classes, notes = unify(self.seen, self.label_types, typed)
        readings: dict[str, Reading] = dict.fromkeys(self.types, as_declared)
        return Plan(
            readings=readings | judged | dict.fromkeys(self.labels, classes),
            notes=judge.notes | dict.fromkeys(self.labels, notes),
            spellings={name: how.spelling for name, how in values.items() if how.spelling},
            plain=[
                name
                for name, how in values.items()
                if separator and how.kind == "number" and self.evidence[name].is_plain
            ],
        )


def each(job: Callable[[Any], Any], items: Iterable[Any], rows: int) -> list[Any]:
    """Arrow lets go of the interpreter, so long columns convert side by side."""
    if rows < 20_000:
        return list(map(job, items))
    pool = ThreadPoolExecutor(pa.cpu_count())
    try:
        return list(pool.map(job, items))
    finally:
        pool.shutdown(cancel_futures=True)
