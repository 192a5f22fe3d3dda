"""Products of a matrix of bit-packed conjunctions with real numbers, a byte of rows at a time.

A term lists literals: 2i is `bits[i]`, 2i + 1 its negation, and -1 is padding. Rows are taken
`SPAN` words at a time, so that the tables of all 256 bytes stay in the cache.
"""

import numpy as np

from statquery.kernels.jit import kernel

SPAN = 7  # a power of two would map the tables' rows to the same cache sets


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
