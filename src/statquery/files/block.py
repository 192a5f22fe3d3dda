"""What a block of one column could be read as. The evidence adds up over blocks and files."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statquery.files.cells import Cells, as_text, is_number
from statquery.files.dates import TIMESTAMP, parse_dates
from statquery.files.numbers import LEADING_ZERO, POINT, parse_numbers

_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
# Missing in any column, and missing only where a number, a date or a truth value belongs.
MISSING = ("", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "#na", *_ERRORS)
NO_VALUE = (*MISSING, "none", "nil", "missing", "unknown", "?", ".", "-", "--", "–", "—")
TRUE = ("true", "wahr", "vrai", "verdadero", "yes", "y", "t", "1", "1.0")
FALSE = ("false", "falsch", "faux", "falso", "no", "n", "f", "0", "0.0")
_PLAIN = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"
# A quick sieve, which spares identifiers and prose the parsers.
_FIGURES = r"^([a-z]+[-/,. ]+){0,2}[-+−–($€£¥₹., ]*\d|^[-+−]?(inf|infinity|∞)$"
_GAPS = ("NA", "N/A", "NULL", "null", "?", "\\N")
_PROBE = 200


@dataclass
class Evidence:
    """How many cells have each trait, and the first of them: its row and its text."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, tuple[int, str]] = field(default_factory=dict)

    @property
    def is_plain(self) -> bool:
        """Whether the cells are numbers as a program writes them, and none is too long for one."""
        return self.counts["filled"] > 0 and not self.counts["not plain"]

    def add(self, later: "Evidence") -> None:
        for trait, (row, text) in later.first.items():
            self.first.setdefault(trait, (self.counts["rows"] + row, text))
        self.counts.update(later.counts)


def _remembered(compute: Callable[[Any], Any]) -> Any:
    """Like `cached_property`, whose one lock would make threads take turns before Python 3.12."""

    def get(self: Any) -> Any:
        if compute.__name__ not in vars(self):
            vars(self)[compute.__name__] = compute(self)
        return vars(self)[compute.__name__]

    return property(get, doc=compute.__doc__)


class Block:
    """Some cells of one column. Whatever is not plain is parsed once per distinct text."""

    def __init__(self, cells: Cells, may_be_plain: bool = True) -> None:
        self.cells = cells
        self.gaps: Cells | None = None  # where plain cells say NA
        self.plain = self._plain() if may_be_plain else None

    def _plain(self) -> Cells | None:
        """The cells as numbers, dates or truth values, if a program wrote them all as such."""
        cells, kind = self.cells, self.cells.type
        if is_number(kind) or kind == pa.bool_():
            return cells
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return cells.cast(TIMESTAMP, safe=False)
        if kind != pa.string() or cells.null_count == len(cells):
            return None
        head = cells.slice(0, _PROBE).drop_null()
        head = head if len(head) else cells.drop_null().slice(0, _PROBE)
        if not any(text[-1:].isdigit() for text in head.slice(0, 8).to_pylist()):
            return None
        if pc.any(gaps := pc.is_in(head, _array(_GAPS))).as_py():
            self.gaps = pc.is_in(cells, _array(_GAPS))
            cells, head = pc.if_else(self.gaps, None, cells), head.filter(pc.invert(gaps))
        for target in (pa.int64(), pa.float64(), TIMESTAMP):
            # A cast that fails is slow, so the head goes first.
            if _cast(head, target) is not None and (values := _cast(cells, target)) is not None:
                return None if _is_in_doubt(cells, head, target) else values
        return None

    @_remembered
    def _encoded(self) -> pa.DictionaryArray:
        encoded = as_text(self.cells).dictionary_encode()
        return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded

    @_remembered
    def distinct(self) -> pa.Array:
        return self._encoded.dictionary

    @_remembered
    def weights(self) -> np.ndarray:
        """How many cells hold each distinct text."""
        codes = self._encoded.indices.drop_null().to_numpy()
        return np.bincount(codes, minlength=len(self.distinct))

    def spread(self, values: pa.Array) -> pa.Array:
        """From a value per distinct text to a value per cell."""
        return values.take(self._encoded.indices)

    @_remembered
    def folded(self) -> pa.Array:
        text = self.distinct
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = pc.utf8_normalize(text, "NFKC")
        return pc.utf8_lower(pc.utf8_trim(text, " \t\r\n\0\ufeff\u200b"))

    @_remembered
    def parsed(self) -> dict[str, dict[str, pa.Array]]:
        """For each kind, and each spelling of it, the value of every distinct text."""
        text = self.folded
        short = pc.if_else(pc.match_substring_regex(text, _FIGURES), text, None)
        truth = pc.if_else(self.among(TRUE), True, pc.if_else(self.among(FALSE), False, None))
        return {"number": parse_numbers(short), "date": parse_dates(short), "boolean": {"": truth}}

    def among(self, words: tuple[str, ...]) -> pa.Array:
        return pc.is_in(self.folded, _array(words))

    def evidence(self) -> Evidence:
        found = Evidence(Counter(rows=len(self.cells)))
        if self.plain is None:
            codes = self._encoded.indices.fill_null(-1).to_numpy()
            # Texts are numbered as they first appear, so the running maximum finds each one's row.
            newest = np.maximum.accumulate(codes)
            for trait, flags in self._traits().items():
                if flags.true_count:
                    mask = flags.to_numpy(zero_copy_only=False)
                    row = int(newest.searchsorted(codes.dtype.type(mask.argmax())))
                    self._record(found, [trait], int(self.weights[mask].sum()), row)
        elif filled := len(self.plain) - self.plain.null_count:
            row = pc.index(self.plain.is_valid(), True).as_py() if self.plain.null_count else 0
            self._record(found, self._plain_traits(self.plain.type), filled, row)
            if self.gaps is not None:
                count, row = pc.sum(self.gaps).as_py(), pc.index(self.gaps, True).as_py()
                self._record(found, ["no value", "missing"], count, row)
        return found

    def _record(self, found: Evidence, traits: list[str], count: int, row: int) -> None:
        found.counts.update(dict.fromkeys(traits, count))
        found.first.update(dict.fromkeys(traits, (row, str(self.cells[row].as_py()))))

    def _plain_traits(self, plain: pa.DataType) -> list[str]:
        kind = kind_of(plain)
        traits = ["filled", *(f"not {k}" for k in ("number", "date", "boolean") if k != kind)]
        if kind == "number" and not pa.types.is_integer(plain):
            traits += ["fraction", POINT if self.cells.type == pa.string() else "stored fraction"]
        return traits + ["true or false"] * (kind == "boolean")

    def _traits(self) -> dict[str, pa.Array]:
        empty = self.among(NO_VALUE)
        filled = pc.invert(empty)
        traits = {
            "filled": filled,
            "no value": pc.and_(empty, pc.not_equal(self.folded, "")),
            "missing": self.among(MISSING[1:]),
            "true or false": self.among(TRUE[:4] + FALSE[:4]),
            "leading zero": pc.match_substring_regex(self.folded, LEADING_ZERO),
            "percent": pc.ends_with(self.folded, "%"),
            "fraction": pc.and_not(filled, pc.match_substring_regex(self.folded, r"^-?\d{1,15}$")),
            "not a code": pc.and_not(
                filled, pc.match_substring_regex(self.distinct, "^[A-Z]{2,4}$")
            ),
            "not plain": pc.invert(pc.match_substring_regex(self.distinct, _PLAIN)),
            "two letters": pc.and_(filled, pc.equal(pc.binary_length(self.folded), 2)),
        }
        for kind, spellings in self.parsed.items():
            traits[f"not {kind}"] = pc.and_(filled, pc.coalesce(*spellings.values()).is_null())
            if len(spellings) == 2:
                (one, a), (other, b) = spellings.items()
                traits[one] = pc.and_(a.is_valid(), b.is_null())
                traits[other] = pc.and_(b.is_valid(), a.is_null())
                traits[f"either {kind}"] = pc.not_equal(a, b).fill_null(False)
        return traits


@cache
def _array(words: tuple[str, ...]) -> pa.Array:
    return pa.array(words, pa.string())


def kind_of(plain: pa.DataType) -> str:
    return {pa.bool_(): "boolean", TIMESTAMP: "date"}.get(plain, "number")


def _cast(cells: Cells, target: pa.DataType) -> Cells | None:
    try:
        return cells.cast(target)
    except pa.ArrowInvalid:
        return None


def _is_in_doubt(cells: Cells, head: Cells, target: pa.DataType) -> bool:
    """Whether text that Arrow can cast may mean something else: a code, or points for thousands."""
    if target == pa.int64():
        padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
        return pc.any(padded).as_py()
    if target == pa.float64():
        doubtful = pc.match_substring_regex(head, r"(?i)^-?(\d+|[1-9]\d{0,2}\.\d{3}|nan)$")
        return pc.all(doubtful).as_py()
    return False
