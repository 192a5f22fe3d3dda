"""A row as the page shows it: the telling columns first, and nothing that gives its label away."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from statquery.expressions import Softmax
from statquery.features.table import Table
from statquery.features.values import as_text
from statquery.model.fitted import Model

MAX_COLUMNS, MAX_CHARACTERS = 200, 50_000  # of a row and of a cell; more is slow to lay out
SHORT = 60  # characters; a longer cell gets the whole width


@dataclass(frozen=True)
class Cards:
    """`ranks` put columns in order. The `excluded` are folded away, as one may copy the label."""

    ranks: dict[str, int]
    prose: Collection[str]
    hidden: Collection[str]
    excluded: Collection[str]

    @classmethod
    def of(cls, model: Model, hidden: Collection[str], excluded: Collection[str]) -> Cards:
        hypothesis, parts = model.hypothesis, model.schema.parts
        shares = hypothesis.importances() if isinstance(hypothesis, Softmax) else {}
        telling = sorted(shares, key=lambda name: -shares[name])
        names = dict.fromkeys([*(parts.get(n, [n])[0] for n in telling), *model.features])
        return cls({n: rank for rank, n in enumerate(names)}, model.schema.prose, hidden, excluded)

    def make(self, rows: Table, positions: Sequence[int]) -> list[dict[str, Any]]:
        read = [field.name for field in rows.data.schema if field.type != "null"]
        names = [name for name in read if name not in self.hidden]
        names.sort(key=lambda name: self.ranks.get(name, len(self.ranks)))
        columns = {name: as_text(rows.data[name]).to_pylist() for name in names[:MAX_COLUMNS]}
        return [
            {
                "row": int(position) + 1,
                "cells": [self._cell(name, texts[i] or "") for name, texts in columns.items()],
                "more": len(names) - len(columns),
            }
            for i, position in enumerate(positions)
        ]

    def _cell(self, name: str, text: str) -> dict[str, Any]:
        return {
            "name": name,
            "text": text[:MAX_CHARACTERS],
            "more": max(len(text) - MAX_CHARACTERS, 0),
            "long": name in self.prose or len(text) > SHORT or "\n" in text,
            "excluded": name in self.excluded,
        }
