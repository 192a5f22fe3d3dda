"""A column of text: what its cells could be read as, and reading them as that."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statquery.features.dates import TIMESTAMP, parse_dates
from statquery.features.numbers import CLOCK, parse_numbers
from statquery.features.schema import POINT
from statquery.features.values import kind_of
from statquery.features.words import FALSE, NO_VALUE, SPACES, TRUE

# A quick sieve, which spares identifiers and prose the parsers.
_FIGURES = r"^([a-z]+[-/,. ]+){0,2}[-+−–($€£¥₹., ]*\d|^[-+−]?(inf|infinity|∞)$"
_TRAITS = {
    "leading zero": r"^0\d+$",
    "percent": "%$",
    "whole": r"^-?\d{1,15}$",
    "plain": r"^-?(0|[1-9]\d{0,14})(\.\d+)?$",
    "clock": CLOCK,
    "dotted date": r"^\d\d?\.\d\d?\.\d{4}",
    "zone": r":\d\d(\.\d+)? ?([ap]m)? ?(z|utc|gmt|[-+]\d)",
    "offset": r":\d\d.*[-+](\d?[1-9]|[1-9]0|00:?[1-9])",
}
_GAPS = ("NA", "N/A", "NULL", "null", "?", "\\N")
_PROBE = 200


@dataclass
class Profile:
    """How many cells have each trait, and the first of them. It adds up over batches."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, tuple[int, str]] = field(default_factory=dict)  # its row and its text

    def add(self, later: Profile, first_row: int) -> None:
        for trait, (row, text) in later.first.items():
            self.first.setdefault(trait, (first_row + row, text))
        self.counts.update(later.counts)


class Cells:
    """What a program wrote is cast as a whole. All else is parsed once per distinct text."""

    def __init__(self, text: pa.Array | pa.ChunkedArray) -> None:
        self.text = text
        self._gaps: Any = None  # where plain cells say NA

    def read(self, kind: str, spelling: str = "") -> pa.Array | pa.ChunkedArray:
        """Numbers, dates or truth values. `spelling` decides a cell that has two readings."""
        if self._plain is not None and kind_of(self._plain) == kind:
            return self._plain
        values = self._parsed[kind]
        first = [values[spelling]] if spelling in values else []
        return pc.coalesce(*first, *values.values()).take(self.encoded.indices)

    def expect_words(self) -> None:
        """Parse each distinct text even if all are plain, as the 0 and 1 of truth values are."""
        vars(self)["_plain"] = None

    def profile(self) -> Profile:
        found = Profile()

        def record(traits: list[str], count: int, row: int) -> None:
            found.counts.update(dict.fromkeys(traits, count))
            found.first.update(dict.fromkeys(traits, (row, self.text[row].as_py())))

        if (plain := self._plain) is None:
            codes = self.encoded.indices.drop_null().to_numpy()
            weights = np.bincount(codes, minlength=len(self.encoded.dictionary))
            for trait, flags in self._traits().items():
                if flags.true_count:
                    mask = flags.to_numpy(zero_copy_only=False)
                    row = pc.index(self.encoded.indices, int(mask.argmax())).as_py()
                    record([trait], int(weights[mask].sum()), row)
            return found
        kind = kind_of(plain)
        traits = [
            "filled",
            "plain",
            *(f"not {k}" for k in ("number", "date", "boolean") if k != kind),
        ]
        traits += {pa.int64(): ["whole"], pa.float64(): [POINT]}.get(plain.type, [])
        row = pc.index(plain.is_valid(), True).as_py() if plain.null_count else 0
        record(traits, len(plain) - plain.null_count, row)
        if self._gaps is not None:
            record(["no value"], pc.sum(self._gaps).as_py(), pc.index(self._gaps, True).as_py())
        return found

    @cached_property
    def encoded(self) -> pa.DictionaryArray:
        encoded = self.text.dictionary_encode()
        return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded

    @cached_property
    def _plain(self) -> Any:
        """The cells as numbers or dates, if Arrow can cast them all and there is no doubt."""
        text = self.text
        head = text.slice(0, _PROBE).drop_null()
        head = head if len(head) else text.drop_null().slice(0, _PROBE)
        if not any(cell[-1:].isdigit() for cell in head.slice(0, 8).to_pylist()):
            return None
        if pc.any(gaps := pc.is_in(head, _array(_GAPS))).as_py():
            self._gaps = pc.is_in(text, _array(_GAPS))
            text, head = pc.if_else(self._gaps, None, text), head.filter(pc.invert(gaps))
        for target in (pa.int64(), pa.float64(), TIMESTAMP):
            # A cast that fails is slow, so the head goes first.
            if _cast(head, target) is not None and (values := _cast(text, target)) is not None:
                return None if _is_in_doubt(text, head, target) else values
        return None

    @cached_property
    def _folded(self) -> pa.Array:
        text = self.encoded.dictionary
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = pc.utf8_normalize(text, "NFKC")
        return pc.utf8_lower(pc.utf8_trim(text, SPACES + "\0"))

    @cached_property
    def _figures(self) -> pa.Array:
        return pc.if_else(pc.match_substring_regex(self._folded, _FIGURES), self._folded, None)

    @cached_property
    def _parsed(self) -> dict[str, dict[str, pa.Array]]:
        """For each kind, and each spelling of it, the value of every distinct text."""
        truth = pc.if_else(self._among(TRUE), True, pc.if_else(self._among(FALSE), False, None))
        figures = self._figures
        return {
            "number": parse_numbers(figures),
            "date": parse_dates(figures),
            "boolean": {"": truth},
        }

    def _among(self, words: tuple[str, ...]) -> pa.Array:
        return pc.is_in(self._folded, _array(words))

    def _traits(self) -> dict[str, pa.Array]:
        empty = self._among(NO_VALUE)
        filled = pc.invert(empty)
        traits = {
            "filled": filled,
            "no value": pc.and_(empty, pc.not_equal(self._folded, "")),
            "true or false": self._among(TRUE[:4] + FALSE[:4]),
        }
        for trait, pattern in _TRAITS.items() if self._figures.null_count < len(filled) else ():
            traits[trait] = pc.match_substring_regex(self._figures, pattern).fill_null(False)
        for kind, spellings in self._parsed.items():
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


def _cast(text: Any, target: pa.DataType) -> Any:
    try:
        return text.cast(target)
    except pa.ArrowInvalid:
        return None


def _is_in_doubt(text: Any, head: Any, target: pa.DataType) -> bool:
    """Whether text that Arrow can cast may mean something else: a code, or points for thousands."""
    if target == pa.int64():
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        return pc.any(padded).as_py()
    if target == pa.float64():
        doubtful = pc.match_substring_regex(head, r"(?i)^-?(\d+|[1-9]\d{0,2}\.\d{3}|nan)$")
        return pc.all(doubtful).as_py()
    return False
