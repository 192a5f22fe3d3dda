"""Conjunctions of literals as ±1 features, which are never written out as a matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from statquery.expressions.features import Features
from statquery.expressions.literals import Literals
from statquery.expressions.scalar import Expr, all_of
from statquery.features.frame import Frame
from statquery.kernels.jit import kernel

# Products take a byte of rows at a time, and this many words, so that the tables of all 256 bytes
# stay in the cache. A power of two would map the tables' rows to the same cache sets.
SPAN = 7


class Terms(Features):
    """Feature t is +1 where all the literals in `terms[t]` hold, else -1. Padding is -1."""

    literals: Literals
    terms: np.ndarray

    @classmethod
    def of(cls, conditions: Iterable[Expr]) -> Terms:
        """A feature for each of any conditions."""
        literals = Literals((), np.empty(0), tuple(conditions))
        return cls(literals, np.arange(0, len(literals), 2)[:, None])

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, t: int) -> Expr:
        return all_of(self.literals[literal] for literal in self.terms[t] if literal >= 0)

    def compute(self, frame: Frame, dtype: type) -> Any:
        """A linear operator: it and its transpose multiply, from the packed bits."""
        from scipy.sparse.linalg import LinearOperator

        bits, terms, n = self.literals.bits(frame), np.asarray(self.terms, np.int64), len(frame)

        def by_row(weights: np.ndarray) -> np.ndarray:
            return 2 * sum_by_row(bits, terms, weights.ravel())[:n] - weights.sum()

        def by_term(values: np.ndarray) -> np.ndarray:
            values = values.reshape(n, -1)
            width = values.shape[1]
            padded = np.zeros((64 * bits.shape[1], width + width % 2))
            padded[:n, :width] = values
            pairs = padded.view(complex).T.copy()  # two columns for the price of one
            sums = np.stack([sum_by_term(bits, terms, pair) for pair in pairs], axis=1)
            return 2 * sums.view(float)[:, :width] - values.sum(axis=0)

        return LinearOperator((n, len(terms)), by_row, by_term, rmatmat=by_term, dtype=float)


@kernel
def sum_by_term(bits: np.ndarray, terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each term, the sum of `values` (complex, 64 per word) over the rows where it holds."""
    out = np.zeros(len(terms), np.complex128)
    table = np.zeros((256, 8 * SPAN), np.complex128)
    own = np.zeros(8 * SPAN, np.complex128)
    for start in range(0, bits.shape[1], SPAN):
        words = min(SPAN, bits.shape[1] - start)
        for bit in range(8):
            for place in range(8 * words):
                own[place] = values[64 * start + 8 * place + bit]
            for lower in range(1 << bit):
                unset, with_bit = table[lower], table[(1 << bit) + lower]
                for place in range(8 * words):
                    with_bit[place] = unset[place] + own[place]
        for t in range(len(terms)):
            total = 0j
            for w in range(words):
                word, part = _word(bits, terms, t, start + w), 0j
                for byte in range(8):
                    part += table[_byte(word, byte), np.uint64(8 * w + byte)]
                total += part
            out[t] += total
    return out


@kernel
def sum_by_row(bits: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row (64 per word), the sum of the `weights` of the terms that hold."""
    out = np.zeros(64 * bits.shape[1])
    for start in range(0, bits.shape[1], SPAN):
        words = min(SPAN, bits.shape[1] - start)
        table = np.zeros((256, 8 * words))
        for t in range(len(terms)):
            for w in range(words):
                word = _word(bits, terms, t, start + w)
                for byte in range(8):
                    table[_byte(word, byte), np.uint64(8 * w + byte)] += weights[t]
        for bit in range(7, -1, -1):
            own = np.zeros(8 * words)
            for lower in range(1 << bit):
                unset, with_bit = table[lower], table[(1 << bit) + lower]
                for place in range(8 * words):
                    own[place] += with_bit[place]
                    unset[place] += with_bit[place]
            for place in range(8 * words):
                out[64 * start + 8 * place + bit] = own[place]
    return out


@kernel
def _word(bits: np.ndarray, terms: np.ndarray, t: int, w: int) -> np.uint64:
    word = ~np.uint64(0)
    for i in range(terms.shape[1]):
        literal = terms[t, i]
        if literal >= 0:
            word &= bits[literal >> 1, w] ^ np.uint64(-(literal & 1))
    return word


@kernel
def _byte(word: np.uint64, place: int) -> np.uint64:
    return (word >> np.uint64(8 * place)) & np.uint64(255)
