"""Packing comparisons into bits, straight from the caller's array."""

import numpy as np

from statquery.kernels.jit import kernel

TILE = 2048


@kernel
def pack_comparisons(
    array: np.ndarray, rows: np.ndarray, columns: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Bit i % 64 of `out[j, i // 64]` is `array[rows[i], columns[j]] >= thresholds[j]`.

    It reads along the rows, so it suits a wide array in C order.
    """
    out = np.empty((len(columns), (len(rows) + 63) // 64), np.uint64)
    words = np.empty(TILE, np.uint64)
    for start in range(0, len(columns), TILE):
        places, edges = columns[start : start + TILE], thresholds[start : start + TILE]
        for w in range(out.shape[1]):
            words[:] = 0
            for i in range(64 * w, min(64 * w + 64, len(rows))):
                row, shift = array[rows[i]], np.uint64(i % 64)
                for j in range(len(places)):
                    words[j] |= np.uint64(row[np.uint64(places[j])] >= edges[j]) << shift
            for j in range(len(places)):
                out[start + j, w] = words[j]
    return out
