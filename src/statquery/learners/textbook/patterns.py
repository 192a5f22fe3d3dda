"""Pattern languages (Kearns 1998, section 6.1, after Kearns and Pitt)."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from statquery.errors import StatqueryError
from statquery.expressions import Col, Expr, Matches, any_of
from statquery.expressions.pattern import VARIABLES
from statquery.learners.registry import check_option
from statquery.learners.textbook.covering import cover_by_terms
from statquery.learners.textbook.limits import check_accuracy, check_count, note
from statquery.learners.textbook.literals import TableLiterals, kept, terms_of
from statquery.oracles import Oracle

Pieces = tuple[str | int, ...]
COVER_SIZE = 4
PROBE_ROWS = 400
MAX_GUESSES = 200_000
MAX_PATTERNS = 500


def learn(
    oracle: Oracle, *, k: int = 1, length: int = 4, epsilon: float = 0.05, delta: float = 0.05
) -> Expr:
    """A union of patterns with at most `k` variables, on the table's text columns.

    Each of ln(1 / delta) / epsilon unlabeled strings suggests patterns: choose substrings of up
    to `length` letters, and put a variable wherever one occurs. It covers with the suggestions
    that match other strings too, a query for each in each round. Unlike Kearns and Pitt it does
    not resolve accidental occurrences, so the error is `epsilon` only if a few of them suffice.
    """
    check_accuracy(epsilon, delta, k=k, length=length)
    check_option("k", k, 1, len(VARIABLES))
    draws = math.ceil(math.log(1 / delta) / epsilon)
    key = "patterns", k, length, draws
    literals = kept(oracle, key, lambda: _candidates(oracle, k, length, draws))
    if len(literals) == 2 * MAX_PATTERNS:
        note("patterns", f"Only the {MAX_PATTERNS} commonest patterns were tried.")
    terms = terms_of(literals, 1, negations=False)
    chosen = cover_by_terms(oracle, literals, terms, COVER_SIZE, epsilon, delta)
    return any_of(map(literals.term, chosen))


def _candidates(oracle: Oracle, k: int, length: int, draws: int) -> TableLiterals:
    frame = oracle.draw(draws + PROBE_ROWS)
    if not frame.levels:
        raise StatqueryError("Patterns need a column of text, but the table has none.")
    texts = {frame.schema.names[j]: list(filter(None, frame.strings(j))) for j in frame.levels}
    seeds = [(name, text) for name in texts for text in dict.fromkeys(texts[name][:draws])]
    count = sum(math.comb(len(text) * min(length, len(text)), k) for _, text in seeds)
    check_count(count, "patterns", "Lower k or length, or raise epsilon", MAX_GUESSES)
    matched = []
    for name, pieces in dict.fromkeys((n, p) for n, t in seeds for p in _suggested(t, k, length)):
        pattern = Matches(Col(name), pieces)
        if (rows := sum(map(bool, map(pattern.regex.fullmatch, texts[name])))) > 1:
            matched.append((rows, pattern))
    ranked = sorted(matched, key=lambda pair: -pair[0])[:MAX_PATTERNS]
    extras, none = tuple(pattern for _, pattern in ranked), np.empty(0, np.intp)
    return TableLiterals((), none, extras, column=none, kinds=(), gaps=none)


def _suggested(text: str, k: int, length: int) -> Iterator[Pieces]:
    spans = range(1, min(length, len(text)) + 1)
    substrings = dict.fromkeys(text[i : i + n] for n in spans[::-1] for i in range(len(text)))
    for size in range(k + 1):
        for values in combinations(substrings, size):
            yield _generalised(text, values)


def _generalised(text: str, values: tuple[str, ...]) -> Pieces:
    """`text` with a variable for each of `values`, numbered in order of appearance."""
    pieces: list[str | int] = [text]
    for variable, value in enumerate(values):
        pieces = [part for piece in pieces for part in _split(piece, value, variable)]
    order = list(dict.fromkeys(piece for piece in pieces if isinstance(piece, int)))
    return tuple(piece if isinstance(piece, str) else order.index(piece) for piece in pieces)


def _split(piece: str | int, value: str, variable: int) -> list[str | int]:
    if isinstance(piece, int):
        return [piece]
    parts: list[str | int] = [part for text in piece.split(value) for part in (variable, text)]
    return [part for part in parts[1:] if part != ""]
