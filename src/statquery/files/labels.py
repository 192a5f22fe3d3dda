"""One spelling for each class, shared by all the columns that hold labels."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from statquery.errors import StatqueryError
from statquery.files.block import MISSING, Block
from statquery.files.cells import Cells, fold, shown, tidy

MAX_DISTINCT = 100_000
_WHOLE = re.compile(r"\+?(-?)(0*)(\d{1,18})(?:[.,]0{1,2})?", re.ASCII)
_FRACTION = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?", re.ASCII)


def key(text: str, zeros: bool = True) -> str:
    """What `Yes` and `yes `, or `1` and `1.0`, have in common. Leading zeros count if `zeros`."""
    folded = fold(text)
    whole = _WHOLE.fullmatch(folded)
    return whole[1] + whole[2] * zeros + whole[3] if whole else folded


@dataclass(frozen=True)
class Labels:
    """The class that each text stands for."""

    classes: dict[str, Any]
    type: pa.DataType

    def __call__(self, block: Block) -> Cells:
        return block.spread(pa.array(map(self.classes.get, block.distinct.to_pylist()), self.type))


def count_labels(name: str, block: Block, seen: Counter[str]) -> None:
    if len(block.distinct) <= MAX_DISTINCT:
        seen.update(dict(zip(block.distinct.to_pylist(), block.weights.tolist(), strict=True)))
    if max(len(seen), len(block.distinct)) > MAX_DISTINCT:
        raise StatqueryError(
            f"Column {name!r} has over {MAX_DISTINCT:,} different values, so it is continuous or "
            "an identifier, and not a label. Name a column of classes."
        )


def unify(
    seen: Counter[str], stored: Iterable[pa.DataType], typed: bool
) -> tuple[Labels, list[str]]:
    """Each class in its commonest spelling, and notes on the others.

    Text that spells numbers becomes numbers, unless the file is `typed` and declares it text.
    """
    groups = _group(seen)
    kept = {text for texts in groups.values() for text in texts}
    notes = []
    if absent := [text for text in seen if text not in kept and tidy(text)]:
        count = sum(seen[text] for text in absent)
        notes.append(f"Took {count:,} of the labels as missing: {_listed(absent)}.")
    kind: pa.DataType = pa.string()
    names: dict[str, Any] = {k: tidy(texts[0]) for k, texts in groups.items()}
    whole = [(m := _WHOLE.fullmatch(k)) is not None and not m[2] for k in groups]
    if pa.bool_() in stored and groups.keys() <= {"true", "false"}:
        kind, names = pa.bool_(), {k: k == "true" for k in groups}
    elif groups and not typed and all(whole):
        kind, names = pa.int64(), {k: int(k) for k in groups}
    elif (
        groups
        and not typed
        and all(w or _FRACTION.fullmatch(k) for k, w in zip(groups, whole, strict=True))
    ):
        kind, names = pa.float64(), {k: float(k) for k in groups}
    else:
        for k, texts in groups.items():
            if others := [text for text in texts if tidy(text) != names[k]]:
                notes.append(f"Took the label {_listed(others)} to be {shown(names[k])}.")
    return Labels({text: names[k] for k, texts in groups.items() for text in texts}, kind), notes


def _group(seen: Counter[str]) -> dict[str, list[str]]:
    """The spellings of each class, commonest first."""
    texts = sorted(seen, key=lambda text: (-seen[text], text))
    present = [text for text in texts if fold(text) not in (*MISSING, "?")]
    if sum(bool(re.fullmatch("[A-Z]{2}", text)) for text in present) >= 2 and "NA" in seen:
        present.append("NA")
    # Among three or more single letters, case is meant: think of handwriting.
    letters = len({key(text) for text in present if re.fullmatch(r"[^\W\d]", tidy(text))}) > 2
    groups: dict[str, list[str]] = {}
    for text in present:
        cased = letters and len(tidy(text)) == 1
        groups.setdefault(tidy(text) if cased else key(text), []).append(text)
    return groups


def _listed(texts: list[str]) -> str:
    return ", ".join(map(shown, texts[:5])) + ", ..." * (len(texts) > 5)
