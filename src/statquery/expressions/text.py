"""What models read in free text: words, n-grams and embeddings."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from statquery.errors import StatqueryError
from statquery.expressions.features import Features
from statquery.expressions.scalar import Col, Expr
from statquery.features.encoder import Encoder
from statquery.features.frame import Frame, Indices
from statquery.features.schema import Schema
from statquery.features.scripts import LETTERS, is_unspaced, is_word


class Contains(Expr):
    """The text has `word`, in any letter case, and not as part of a longer word. In a script
    without spaces, any occurrence counts."""

    binding = 5
    column: Col
    word: str

    def pattern(self) -> str:
        """For the text with a space at each end. It is a regular expression, and a GLOB too."""
        if not is_word(self.word):
            raise StatqueryError(f"{self.word!r} is not one word of letters and digits.")
        cases = ({c, *(x for x in (c.lower(), c.upper()) if len(x) == 1)} for c in self.word)
        spelled = "".join(f"[{''.join(sorted(own))}]" for own in cases)
        edge = "" if is_unspaced(self.word) else f"[^{LETTERS}]"
        return edge + spelled + edge

    def value(self, frame: Frame, label: Any) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        texts = frame.texts(self.column.name).fill_null("")
        blank = pa.scalar(" ", texts.type)
        padded = pc.binary_join_element_wise(blank, texts, blank, blank)
        return np.asarray(pc.match_substring_regex(padded, self.pattern()))

    def __str__(self) -> str:
        return f"{self.column} contains {json.dumps(self.word, ensure_ascii=False)}"


class NGrams(Features):
    """TF-IDF of a column's `words` and pairs of words, and then of the `grams` inside its words.

    A term that occurs n times counts 1 + log(n), and a word passes its count on to its grams.
    Each of the two halves of a row has length 1 / sqrt(2), or is zero.
    """

    column: Col
    words: tuple[str, ...]
    grams: tuple[str, ...]
    idf: np.ndarray

    @classmethod
    def of(cls, sample: Frame, name: str, most: int) -> NGrams:
        """The `most` commonest terms, of those that several rows of `sample` contain."""
        from statquery.features.prose import Tokens, normalised

        found = Tokens(normalised(sample.texts(name))).common()
        rows = np.concatenate([own for _, _, own in found])
        kept = np.zeros(len(rows), bool)
        kept[np.argsort(-rows, kind="stable")[:most]] = True
        by_kind = np.split(kept, np.cumsum([len(own) for _, _, own in found[:2]]))
        words, pairs, grams = (
            terms.spelled(chosen[own])
            for (terms, chosen, _), own in zip(found, by_kind, strict=True)
        )
        idf = 1 + np.log((1 + len(sample)) / (1 + rows[kept]))
        return cls(Col(name), (*words, *pairs), tuple(grams), idf.astype(np.float32))

    def __len__(self) -> int:
        return len(self.idf)

    def moments(self) -> np.ndarray:
        """Roughly the mean square of each feature, and then of the constant 1."""
        squares = self.idf**2 * np.exp(-self.idf)
        halves = np.split(squares, [len(self.words)])
        return np.concatenate([*(own / (2 * own.sum()) for own in halves), [1]], dtype=np.float32)

    def compute(self, frame: Frame, dtype: type) -> Any:
        """A linear operator. Written out, the matrix would be several times its `factors`."""
        from scipy.sparse.linalg import aslinearoperator

        factors = self.factors(frame.texts(self.column.name))
        left, right = (aslinearoperator(m.astype(dtype, copy=False)) for m in factors)
        return left @ right

    def factors(self, texts: Any) -> tuple[Any, Any]:
        """Two CSR arrays whose product is the matrix of these texts, an Arrow array.

        The first has a column for each of `words`, and then for each word as a sum of its grams.
        """
        from scipy import sparse

        from statquery.features.prose import Tokens, normalised, pieces

        each = (self._piece(Tokens(piece)) for piece in pieces(normalised(texts)))
        whole, spelled, grams = zip(*each, strict=True)
        left = sparse.hstack([sparse.vstack(whole), _diagonal(spelled)], "csr")
        identity = sparse.eye_array(len(self.words), dtype=np.float32, format="csr")
        return left, _diagonal([identity, sparse.vstack(grams)])

    def credit(self, texts: Any, weights: np.ndarray, mix: np.ndarray) -> Iterator[Any]:
        """Rows, their words and pairs, and what each adds to `features @ weights @ mix[:, row]`.

        A word comes once for itself, and once for its grams.
        """
        from statquery.features.prose import Tokens, normalised, pieces

        first, (of_words, of_grams) = 0, np.split(weights, [len(self.words)])
        for piece in pieces(normalised(texts)):
            whole, spelled, grams = self._piece(tokens := Tokens(piece))
            seen = tokens.words.spelled(np.arange(spelled.shape[1]))
            halves = (whole, of_words, self.words), (spelled, grams @ of_grams, seen)
            for half, own, terms in halves:
                cells = half.tocoo()
                amounts = cells.data * (own[cells.col] * mix.T[first + cells.row]).sum(axis=1)
                names = map(terms.__getitem__, cells.col.tolist())
                yield from zip((first + cells.row).tolist(), names, amounts.tolist(), strict=True)
            first += len(piece)

    def _piece(self, tokens: Any) -> tuple[Any, Any, Any]:
        from statquery.features.prose import product_sizes

        known_words, known_grams = self._lexicons
        whole = tokens.words.among(known_words) + tokens.pairs.among(known_words)
        spelled, grams = tokens.words.matrix, tokens.grams.among(known_grams)
        whole.data = (1 + np.log(whole.data)) * self.idf[whole.indices]
        spelled.data = 1 + np.log(spelled.data)
        grams.data *= self.idf[len(self.words) :][grams.indices]
        lengths = np.sqrt(whole.power(2).sum(axis=1)), product_sizes(spelled, grams)[0]
        for half, length in zip((whole, spelled), lengths, strict=True):
            half.data /= np.repeat(np.sqrt(2) * np.where(length, length, 1), np.diff(half.indptr))
        return whole, spelled, grams

    @cached_property
    def _lexicons(self) -> tuple[Any, Any]:
        from statquery.features.prose import Lexicon

        return Lexicon(self.words), Lexicon(self.grams)

    def telling(self, weights: np.ndarray, n: int) -> list[list[str]]:
        """For each class, the `n` words that speak most for it when they stand alone."""
        import pyarrow as pa

        words = sorted({*filter(is_word, self.words), *filter(is_unspaced, self.grams)})
        left, right = self.factors(pa.array(words, pa.large_string()))
        scores = left @ (right @ weights)
        scores = scores * [-1, 1] if weights.shape[1] == 1 else scores - scores.mean(1)[:, None]
        return [[words[i] for i in np.argsort(-own)[:n] if own[i] > 0] for own in scores.T]


def _diagonal(blocks: Any) -> Any:
    """`sparse.block_diag` for CSR arrays, without its detour through coordinates."""
    from scipy import sparse

    *starts, width = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
    return sparse.vstack(
        [
            sparse.csr_array((b.data, b.indices + start, b.indptr), (b.shape[0], width))
            for b, start in zip(blocks, starts, strict=True)
        ]
    )


class Embedding(Features):
    """A pretrained encoder's vector for the column's text."""

    column: Col
    encoder: Encoder

    def __len__(self) -> int:
        return self.encoder.size

    def compute(self, frame: Frame, dtype: type) -> Any:
        from statquery.features.prose import normalised

        texts = normalised(frame.texts(self.column.name)).to_pylist()
        return self.encoder.embed(texts, frame.threads).astype(dtype, copy=False)


@dataclass(frozen=True, eq=False)
class WordTests:
    """A table's columns at `places`, then a boolean column for each of `conditions`."""

    schema: Schema
    places: np.ndarray
    conditions: Mapping[str, Contains]  # by the column's name
    lexicons: Mapping[str, Any]  # the words of each column of free text

    @classmethod
    def of(cls, schema: Schema, samples: Mapping[str, Any], most: int = 0) -> WordTests:
        """No free text, but tests for the `most` commonest words of each column in `samples`."""
        from statquery.features.prose import Lexicon, common_words

        words = {name: common_words(texts, most) for name, texts in samples.items()}
        tests = (Contains(Col(name), word) for name, own in words.items() for word in own)
        conditions = {f"\0{test}": test for test in tests}  # no real column is named so
        plain = schema.select([name for name in schema.names if name not in schema.prose])
        tested = replace(
            plain,
            names=(*plain.names, *conditions),
            kinds=plain.kinds + ("boolean",) * len(conditions),
            positions=(*plain.positions, *[0] * len(conditions)),
        )
        lexicons = {name: Lexicon(own) for name, own in words.items()}
        return cls(tested, schema.indices(plain.names), conditions, lexicons)

    def frame(self, frame: Frame, part: Any = None) -> Frame:
        return WordFrame(frame, self)


class WordFrame(Frame):
    """The rows of `base`, under the schema of `tests`. It finds all the words in one pass."""

    def __init__(self, base: Frame, tests: WordTests) -> None:
        self.base, self.rows, self.schema = base, base.rows, tests.schema
        self._places, self._lexicons = tests.places, tests.lexicons
        self.mostly_zero = bool(tests.conditions)
        kept = enumerate(self._places.tolist())
        self.levels = {j: base.levels[place] for j, place in kept if place in base.levels}

    @cached_property
    def _found(self) -> Any:
        from scipy import sparse

        from statquery.features.prose import find_words

        each = [find_words(self.base.texts(name), own) for name, own in self._lexicons.items()]
        return sparse.hstack(each, "csc")

    def matrix(self, columns: Indices) -> np.ndarray:
        columns, n = np.asarray(columns, np.intp), len(self._places)
        out = np.empty((len(columns), len(self)))
        out[columns < n] = self.base.matrix(self._places[columns[columns < n]].tolist())
        if (columns >= n).any():
            out[columns >= n] = self._found[:, columns[columns >= n] - n].T.toarray()
        return out

    def take(self, rows: slice | np.ndarray) -> Self:
        view = super().take(rows)
        view.base = self.base.take(rows)
        vars(view).pop("_found", None)
        return view
