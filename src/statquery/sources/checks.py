"""A campaign's checks: which rows were drawn and how, the answers, and the file that keeps them."""

import csv
import io
import json
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from statquery.atomic import replacing
from statquery.errors import StatqueryError, listed, refuse_address, shown, warn
from statquery.features.labels import NO_CLASS, find_classes, label_key, match_classes
from statquery.features.table import Table
from statquery.features.values import to_values
from statquery.sources.fingerprints import fingerprints

FORMAT = 1
LOCK_SECONDS = 60  # a writer holds the lock for milliseconds
_FORMULA = re.compile(r"['=@\s]|[-+](?![\d.]+$)")


class LostRowsError(StatqueryError):
    """The data lacks rows that were checked."""


@dataclass(frozen=True)
class Check:
    """One row that was drawn. Its number is its place among the `Checks`, from 1."""

    key: str  # "k" and the row's fingerprint, in hexadecimal
    row: int  # its number at the time, from 1; 0 if unknown. It only tells equal rows apart
    given: str  # its label at the time
    chance: float = 0.0  # of a random draw, relative to other rows; 0 if it was chosen
    status: str = "open"  # or "answered", or "passed"
    answer: str = ""
    replaced: str = ""  # an earlier answer
    turn: int = 0  # the order of the answers

    def __post_init__(self) -> None:
        known = self.status in ("open", "answered", "passed") and 0 <= self.chance < np.inf
        answered = bool(self.answer) == (self.status == "answered")
        if not (known and answered and re.fullmatch("k[0-9a-f]{16}", self.key)):
            raise ValueError("its key, chance, status or answer is not valid")


@dataclass(frozen=True)
class Checks:
    """`columns` are those behind the keys. It goes wherever `gold` does."""

    columns: tuple[str, ...] = ()
    items: tuple[Check, ...] = ()

    @classmethod
    def of(cls, gold: Any) -> Any:
        """The checks of a `Review` or in its file, and any other `gold` as it is."""
        if is_file(gold):
            return read(Path(gold).expanduser())
        return gold.checks if hasattr(type(gold), "checks") else gold

    def __len__(self) -> int:
        return len(self.items)

    def field(self, name: str) -> np.ndarray:
        return np.array([getattr(check, name) for check in self.items], _TYPES[name])

    def numbers(self, name: str, classes: np.ndarray) -> np.ndarray:
        """The class number of each `answer` or `given` label; negative without one."""
        texts = self.field(name).tolist()
        return match_classes(to_values(texts), classes) if texts else np.zeros(0, np.int32)

    def widened(self, classes: np.ndarray) -> np.ndarray:
        """`classes`, and those that only answers have."""
        if not len(new := self.field("answer")[self.numbers("answer", classes) == NO_CLASS]):
            return classes
        new = find_classes(to_values(new.tolist()), untyped=classes.dtype.kind != "U")[0]
        if classes.dtype.kind == "b" or (new.dtype.kind == "U") != (classes.dtype.kind == "U"):
            raise StatqueryError(
                f"The answer {shown(new[-1])} is not of the same kind as the classes "
                f"{listed(list(map(repr, classes.tolist())))}. Correct it."
            )
        return np.union1d(classes, new)

    def concern(self, table: Table) -> np.ndarray:
        """Which rows have a check's key."""
        return np.isin(fingerprints(table, self.columns), self._keys()) & bool(self.items)

    def locate(self, table: Table, positions: Any, y: Any, classes: np.ndarray) -> np.ndarray:
        """Each check's place in `table`, or -1. Of rows with equal cells it takes the one at its
        old position, else one with its old label in `y`, else any."""
        places, copies = np.full(len(self), -1), defaultdict(list)
        if not self.items:
            return places
        keys, given = fingerprints(table, self.columns), self.numbers("given", classes)
        for place in np.flatnonzero(self.concern(table)).tolist():
            copies[int(keys[place])].append(place)
        arrays, taken = (
            {key: np.array(own) for key, own in copies.items()},
            np.zeros(len(keys), bool),
        )
        for strictness in 2, 1, 0:
            for i in np.flatnonzero(places < 0):
                rows = arrays.get(int(self.items[i].key[1:], 16), places[:0])
                rows = rows[~taken[rows]]
                if strictness and y is not None:
                    rows = rows[y[rows] == max(given[i], -1)]
                if strictness == 2:
                    rows = rows[
                        (rows if positions is None else positions[rows]) + 1 == self.items[i].row
                    ]
                if len(rows):
                    places[i], taken[rows[0]] = rows[0], True
        return places

    def require(self, places: np.ndarray) -> None:
        """Refuse, unless every answered check has found its row."""
        answered = self.field("status") == "answered"
        if (lost := answered & (places < 0)).any():
            raise LostRowsError(
                f"The data lacks {lost.sum():,} of the {answered.sum():,} checked rows, such as "
                f"what was row {self.field('row')[lost][0]:,}. Rows may be sorted or added, but "
                "checked ones not changed or dropped. Use the data and the excluded columns that "
                "they were drawn with."
            )

    def gold(self, places: np.ndarray, n_rows: int, classes: np.ndarray) -> np.ndarray:
        gold = np.full(n_rows, -1, np.int32)
        gold[places[places >= 0]] = self.numbers("answer", classes)[places >= 0]
        return gold

    def stands_for(self, n_rows: float) -> np.ndarray:
        """How many of the table's rows each check speaks for: a chosen one for itself, and the
        random ones, passed or not, for all others in inverse proportion to their chances."""
        chance, done = self.field("chance"), self.field("status") != "open"
        chosen, drawn = done & (chance == 0), done & (chance > 0)
        inverse = np.divide(1, chance, out=np.zeros(len(self)), where=drawn)
        return chosen + inverse * (n_rows - chosen.sum()) / (inverse.sum() or 1)

    def answering(self, answers: Iterable[tuple[int, str | None]]) -> Checks:
        """With these answers, by the checks' places. A pass erases no answer."""
        items, turn, changed = list(self.items), self.field("turn").max(initial=0), []
        for i, answer in answers:
            old = items[i]
            if label_key(answer or old.answer) == label_key(old.answer) and old.status != "open":
                continue
            changed += [f"{shown(old.answer)} by {shown(answer)}"] * bool(old.answer)
            status, turn = "answered" if answer else "passed", int(turn) + 1
            items[i] = replace(
                old, status=status, answer=answer or "", replaced=old.answer, turn=turn
            )
        if changed:
            warn(f"Replaced earlier answers, which undo brings back: {listed(changed, 3)}.")
        return replace(self, items=tuple(items))

    def answered_as(self, earlier: Checks) -> Checks:
        """With the answers of `earlier`, which has the first of these checks."""
        pairs = zip(earlier.items, self.items, strict=False)
        known = [replace(theirs, chance=min(theirs.chance, own.chance)) for theirs, own in pairs]
        return replace(self, items=(*known, *self.items[len(known) :]))

    def undoing(self, n: int) -> Checks:
        items, turns = list(self.items), self.field("turn")
        for i in np.argsort(-turns, kind="stable")[: min(n, np.count_nonzero(turns))]:
            earlier = items[i].replaced
            status, turn = ("answered", 1) if earlier else ("open", 0)
            items[i] = replace(items[i], status=status, answer=earlier, replaced="", turn=turn)
        return replace(self, items=tuple(items))

    def _keys(self) -> np.ndarray:
        return np.array([int(check.key[1:], 16) for check in self.items], np.uint64)


_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Check)}
_HEADER = ["format", "check", *_TYPES, "columns"]


class Store:
    """The checks as they stand: in a file that several processes may write, or else in memory."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path, self._checks, self._lock = None, Checks(), threading.Lock()
        self._written: tuple[bytes, Checks] | None = None  # spares parsing the file again
        if path is not None:
            refuse_address(path)
            self.path = Path(path).expanduser().resolve()
            if self.path.suffix.lower() != ".csv" or not self.path.parent.is_dir():
                raise StatqueryError(
                    f"Cannot keep checks in {str(path)!r}. Name a .csv file in an existing folder."
                )

    def read(self) -> Checks:
        if not (self.path and self.path.exists()):
            return self._checks
        with suppress(OSError):  # `read` names the cause
            if (written := self._written) and written[0] == self.path.read_bytes():
                return written[1]
        return read(self.path)

    @contextmanager
    def locked(self) -> Iterator[Checks]:
        """The latest checks, which nobody else can change until the block ends."""
        from filelock import FileLock

        with self._lock:
            if self.path is None:
                yield self._checks
                return
            try:
                with FileLock(self.path.with_name(f".{self.path.name}.lock"), LOCK_SECONDS):
                    yield self.read()
            except OSError as error:
                raise StatqueryError(f"Cannot lock {str(self.path)!r}: {error}") from error

    def write(self, checks: Checks) -> None:
        if self.path is not None:
            csv.writer(text := io.StringIO()).writerows([_HEADER, *_lines(checks)])
            self._written = text.getvalue().encode(), checks
            with replacing(self.path) as scratch:
                scratch.write_bytes(self._written[0])
        self._checks = checks


def is_file(gold: Any) -> bool:
    return isinstance(gold, os.PathLike) or (
        isinstance(gold, str) and gold.lower().endswith(".csv")
    )


def _lines(checks: Checks) -> Iterator[Sequence[Any]]:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    for number, check in enumerate(checks.items, 1):
        own = vars(check).values()
        cells = ("'" + c if isinstance(c, str) and _FORMULA.match(c) else c for c in own)
        yield FORMAT, number, *cells, json.dumps(checks.columns) if number == 1 else ""


def read(path: Path) -> Checks:
    """Its lines may be in any order."""
    numbered: dict[int, Check] = {}
    problem, columns = "", []
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))  # for the names of many columns
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = csv.DictReader(file, restval="")
            for line in lines:
                if line.get("format", "").isdecimal() and int(line["format"]) > FORMAT:
                    raise ValueError(f"format {line['format']} needs a newer statquery")
                if absent := [name for name in _HEADER if name not in line]:
                    raise ValueError(
                        f"it has no column {absent[0]!r}, so `Review` did not write it"
                    )
                problem = f"line {lines.line_num}: "
                cells = (kind(line[name].removeprefix("'")) for name, kind in _TYPES.items())
                if numbered.setdefault(int(line["check"]), check := Check(*cells)) != check:
                    raise ValueError("its number is used twice")
                columns += [json.loads(line["columns"])] if line["columns"] else []
            if not numbered and lines.fieldnames not in (None, _HEADER):
                raise ValueError("`Review` did not write it")
        problem = ""
        if sorted(numbered) != list(range(1, len(numbered) + 1)) or bool(columns) != bool(numbered):
            raise ValueError("some of its lines were deleted")
    except (OSError, ValueError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StatqueryError(
            f"Cannot read the checks in {str(path)!r}: {problem}{cause}."
        ) from None
    items = tuple(numbered[number] for number in sorted(numbered))
    return Checks(tuple(map(str, columns[0])) if columns else (), items)
