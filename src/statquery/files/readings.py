"""From the evidence on a column to the one way in which all of its cells are read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from statquery.errors import StatqueryError
from statquery.files.block import MISSING, Block, Evidence, kind_of
from statquery.files.cells import Cells, as_text, shown, tidy
from statquery.files.dates import DAY_FIRST, MONTH_FIRST, TIMESTAMP
from statquery.files.labels import key
from statquery.files.numbers import COMMA, POINT

STRAY_SHARE = 0.05
_SPELLINGS = {"number": (POINT, COMMA), "date": (DAY_FIRST, MONTH_FIRST)}
_NOUNS = {"number": "numbers", "date": "dates", "boolean": "true or false"}


Reading = Callable[[Block], Cells]


def as_declared(block: Block) -> Cells:
    cells, kind = block.cells, block.cells.type
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_date(kind):
        return cells.cast(TIMESTAMP)
    if pa.types.is_dictionary(kind):
        return cells.cast(kind.value_type)
    return as_text(cells) if pa.types.is_nested(kind) else cells


@dataclass(frozen=True)
class Values:
    """Numbers, dates or truth values. `spelling` decides a cell that can be read in two ways."""

    kind: str
    type: pa.DataType
    spelling: str = ""

    def __call__(self, block: Block) -> Cells:
        if block.plain is not None and kind_of(block.plain.type) == self.kind:
            return block.plain.cast(self.type, safe=False)
        values = block.parsed[self.kind]
        first = [values[self.spelling]] if self.spelling else []
        return block.spread(pc.coalesce(*first, *values.values()).cast(self.type, safe=False))


@dataclass(frozen=True)
class Words:
    """Categories or text. A cell that spells one of `known` in another way becomes that one."""

    missing: Sequence[str] = MISSING
    known: Sequence[str] = ()

    def __call__(self, block: Block) -> Cells:
        text = block.distinct
        if self.known or not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            words = pa.array(map(tidy, text.to_pylist()), pa.string())
        else:
            words = pc.utf8_trim(text, " \t\r\n\0")
        words = pc.if_else(block.among(tuple(self.missing)), None, words)
        if self.known:
            words = pc.coalesce(pa.array(map(self._match, text.to_pylist()), pa.string()), words)
        return as_text(block.cells) if words.equals(text) else block.spread(words)

    def _match(self, text: str) -> str | None:
        exact, loose = self._lookups
        return exact.get(text) or exact.get(tidy(text)) or loose.get(key(text, zeros=False))

    @cached_property
    def _lookups(self) -> tuple[dict[str, str], dict[str, str]]:
        keys = [key(word, zeros=False) for word in self.known]
        uses = Counter(keys)
        loose = {k: word for k, word in zip(keys, self.known, strict=True) if uses[k] == 1}
        return {word: word for word in self.known}, loose


@dataclass(frozen=True)
class Training:
    """What the training table was found to hold, by column. All empty for training itself."""

    kinds: Mapping[str, str]
    spellings: Mapping[str, str]
    categories: Mapping[str, Sequence[str]]


@dataclass
class Judge:
    """Settles each column, given the evidence on all of them and what training learned."""

    evidence: Mapping[str, Evidence]
    training: Training
    separator: str
    place: Callable[[int], str]
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def reading(self, name: str) -> Reading:
        counts = self.evidence[name].counts
        kind = self.training.kinds.get(name) or self._kind(name)
        if kind not in _NOUNS:
            return self._words(name)
        spelling = self._spelling(name, kind) if kind in _SPELLINGS else ""
        if spelling is None:
            return Words()
        self._account_for_strays(name, kind)
        if counts["no value"]:
            self._note(name, "no value", "taken as missing")
        if kind == "number" and counts["percent"]:
            self._note(name, "percent", "read as hundredths")
        number = pa.float64() if counts["fraction"] or not counts["filled"] else pa.int64()
        return Values(kind, {"date": TIMESTAMP, "boolean": pa.bool_()}.get(kind, number), spelling)

    def _kind(self, name: str) -> str:
        counts = self.evidence[name].counts
        filled = counts["filled"]
        if not filled:
            return "category" if counts["no value"] > counts["missing"] else "number"
        if _few(filled - counts["true or false"], filled):
            return "boolean"
        if counts["leading zero"] and not counts[POINT] + counts[COMMA]:
            if _few(counts["not number"], filled):
                self._note(name, "leading zero", "padded with zeros, so the column holds codes")
            return "category"
        for kind in _SPELLINGS:
            if _few(counts[f"not {kind}"], filled):
                return kind
            if 2 * counts[f"not {kind}"] < filled:
                self._note(name, f"not {kind}", f"too many to read the column as {_NOUNS[kind]}")
        return "category"

    def _words(self, name: str) -> Words:
        counts = self.evidence[name].counts
        if name in self.training.categories:
            return Words(known=self.training.categories[name])
        if counts["two letters"] and not counts["not a code"]:  # NA is Namibia, or North America
            return Words([word for word in MISSING if word != "na"])
        if counts["missing"]:
            self._note(name, "missing", "taken as missing")
        return Words()

    def _account_for_strays(self, name: str, kind: str) -> None:
        counts = self.evidence[name].counts
        if not counts[f"not {kind}"]:
            return
        if not _few(counts[f"not {kind}"], counts["filled"]):
            raise StatqueryError(
                f"Column {name!r} must hold {_NOUNS[kind]}, but has "
                f"{self._example(name, f'not {kind}')}. Write {_NOUNS[kind]} there, or nothing."
            )
        self._note(name, f"not {kind}", f"taken as missing, since the rest are {_NOUNS[kind]}")

    def _spelling(self, name: str, kind: str) -> str | None:
        """By the column itself, or else the other columns, training, and the separator."""
        counts, pair = self.evidence[name].counts, _SPELLINGS[kind]
        own = [spelling for spelling in pair if counts[spelling]]
        if len(own) == 1 or not counts[f"either {kind}"]:
            if own and own != [POINT]:
                self.notes[name].append(
                    f"Column {name!r} was read as {_NOUNS[kind]}, {' or '.join(own)}."
                )
            return own[0] if len(own) == 1 else ""
        example = self._example(name, f"either {kind}")
        others = self._spellings_elsewhere(kind)
        if own and _few(min(counts[s] for s in own), counts["filled"]) and kind == "number":
            choice, reason = max(own, key=counts.__getitem__), "as most of the column"
        elif len(others) == 1 and not own:
            choice, reason = others[0], "as in the other columns"
        elif self.training.spellings.get(name) in pair and not own:
            choice, reason = self.training.spellings[name], "as in training"
        elif kind == "number" and not own:
            comma = self.separator == ";" and "," in self.evidence[name].first["either number"][1]
            choice, reason = COMMA if comma else POINT, "as is usual in such a file"
        else:
            way_out = "2024-01-31" if kind == "date" else "1234.5"
            doubt = f"Column {name!r} has {example}, which may be {pair[0]} or {pair[1]}"
            if name in self.training.kinds:
                raise StatqueryError(f"{doubt}. Write it like {way_out}.")
            self.notes[name].append(f"{doubt}, so it is kept as text. Write it like {way_out}.")
            return None
        if (
            choice == COMMA
            or "," in self.evidence[name].first[f"either {kind}"][1]
            or kind == "date"
        ):
            self.notes[name].append(f"Column {name!r} has {example}: read with {choice}, {reason}.")
        return choice

    def _spellings_elsewhere(self, kind: str) -> list[str]:
        columns = [found.counts for found in self.evidence.values()]
        alike = [counts for counts in columns if _few(counts[f"not {kind}"], counts["filled"])]
        found = {trait for counts in alike for trait in +counts}
        found |= {POINT} if self.separator and "stored fraction" in found else set()
        return [spelling for spelling in _SPELLINGS[kind] if spelling in found]

    def _example(self, name: str, trait: str) -> str:
        row, text = self.evidence[name].first[trait]
        return f"{shown(text)} on {self.place(row)}"

    def _note(self, name: str, trait: str, fate: str) -> None:
        count = self.evidence[name].counts[trait]
        cells = f"{count:,} cells, such as" if count > 1 else "one cell,"
        self.notes[name].append(
            f"Column {name!r} has {cells} {self._example(name, trait)}: {fate}."
        )


def _few(strays: int, filled: int) -> bool:
    """Whether the odd cells are slips in a column of another kind."""
    return filled > 0 and (strays <= STRAY_SHARE * filled or (strays == 1 and filled >= 5))
