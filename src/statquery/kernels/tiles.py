"""Reading a wide array in pieces that stay in the cache."""

import numpy as np

from statquery.kernels.jit import kernel


@kernel
def standardise_tile(
    array: np.ndarray,
    rows: np.ndarray,
    first: int,
    centre: np.ndarray,
    scale: np.ndarray,
    limit: float,
) -> np.ndarray:
    """As `Encoding` does, in float32, for `rows` and the run of columns that starts at `first`."""
    out, most = np.empty((len(rows), len(centre)), np.float32), np.float32(limit)
    for i in range(len(rows)):
        source, target = array[rows[i]][first:], out[i]
        for j in range(len(centre)):
            z = np.float32((source[j] - centre[j]) * scale[j])
            z = z if z == z else np.float32(0)
            z = z if z < most else most
            target[j] = z if z > -most else -most
    return out
