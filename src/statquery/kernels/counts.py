"""Counting rows by given label: in bins, and in bit-packed events."""

import numpy as np

from statquery.kernels.jit import kernel


@kernel
def add_label_counts(
    codes: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add `weight[r]` to `out[groups[r], offsets[j] + codes[j, rows[r]], y[r]]` for all r and j."""
    _, n_bins, n_classes = out.shape
    bases = np.empty(len(rows), np.uint64)
    for r in range(len(rows)):
        bases[r] = groups[r] * n_bins * n_classes + y[r]
    for j in range(codes.shape[0]):
        code, target = codes[j], out.reshape(-1)[offsets[j] * n_classes :]
        for r in range(len(rows)):
            target[bases[r] + np.uint64(code[np.uint64(rows[r])] * n_classes)] += weight[r]


@kernel
def _popcount(x: np.uint64) -> np.uint64:
    """LLVM knows this idiom, and emits the processor's own instruction."""
    x = x - ((x >> np.uint64(1)) & np.uint64(0x5555555555555555))
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (x * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def count_events(
    bits: np.ndarray, terms: np.ndarray, parity: bool, masks: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """For each term and mask, the rows where both hold: their count, or weight if any is given.

    A term is the AND, or with `parity` the XOR, of its literals: 2i is `bits[i]`, 2i + 1 its
    negation, and -1 is padding.
    """
    n_words = masks.shape[1]
    out, event = np.zeros((len(terms), len(masks))), np.empty(n_words, np.uint64)
    for t in range(len(terms)):
        for w in range(n_words):
            event[w] = np.uint64(0) if parity else ~np.uint64(0)
        for literal in terms[t]:
            if literal >= 0:
                row, flip = bits[literal // 2], ~np.uint64(0) if literal % 2 else np.uint64(0)
                for w in range(n_words):
                    event[w] = event[w] ^ row[w] ^ flip if parity else event[w] & (row[w] ^ flip)
        for k in range(len(masks)):
            mask, count = masks[k], np.uint64(0)
            if len(weight) == 0:
                for w in range(n_words):
                    count += _popcount(event[w] & mask[w])
                out[t, k] = count
                continue
            for w in range(n_words):
                word = event[w] & mask[w]
                while word:
                    below = word - np.uint64(1)
                    out[t, k] += weight[64 * w + np.int64(_popcount(below & ~word))]
                    word &= below
    return out
