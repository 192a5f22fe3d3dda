"""The best condition on one column, by the likelihood of the given label.

`counts` are weights by evidence: the given classes, then the checked ones if there are any.
`model` is the flip matrix stacked on its inverse, the inverse scaled by what a row is worth.
"""

import numpy as np

from statquery.kernels.jit import kernel

COARSE_CUTS = 12
PRIOR_ROWS = 0.5
CHOICE_COST = 0.5  # nats charged for each nat of freedom in choosing a cut


@kernel
def _fit(counts: np.ndarray, r: int, model: np.ndarray, work: np.ndarray) -> float:
    """The log-likelihood of `counts[r]` under the true shares that they suggest."""
    n_classes, checked = model.shape[1], counts.shape[1] > model.shape[1]
    total = fit = 0.0
    for k in range(n_classes):
        work[0, k] = work[1, k] = 0.0
    for e in range(n_classes):
        if counts[r, e] > 0:
            for k in range(n_classes):
                work[0, k] += counts[r, e] * model[n_classes + e, k]
    for k in range(n_classes):
        mass = max(work[0, k], 0.0) + PRIOR_ROWS / n_classes
        if checked and counts[r, n_classes + k] > 0:
            mass += counts[r, n_classes + k]
            fit += counts[r, n_classes + k] * np.log(mass)
        total += mass
        for e in range(n_classes):
            work[1, e] += mass * model[k, e]
    for e in range(n_classes):
        if counts[r, e] > 0:
            fit += counts[r, e] * np.log(work[1, e] / total)
        if checked:
            fit -= counts[r, n_classes + e] * np.log(total)
    return fit


@kernel
def fits(counts: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The log-likelihood of each row of `counts`."""
    out, work = np.empty(len(counts)), np.empty((2, model.shape[1]))
    for r in range(len(counts)):
        out[r] = _fit(counts, r, model, work)
    return out


@kernel
def _arrange(
    tally: np.ndarray, start: int, end: int, ranked: int, order: np.ndarray, keys: np.ndarray
) -> int:
    """List a column's occupied bins but the missing one: as they come, or by a class's share."""
    size, prior = 0, 0.0
    if ranked >= 0:
        prior = tally[-2, ranked] / tally[-2].sum()
    for b in range(start + 1, end):
        weight = 0.0
        for e in range(tally.shape[1]):
            weight += tally[b, e]
        if weight > 1e-9:
            key, at = (tally[b, ranked] + 4 * prior) / (weight + 4) if ranked >= 0 else 0.0, size
            while at > 0 and keys[at - 1] > key:
                order[at], keys[at] = order[at - 1], keys[at - 1]
                at -= 1
            order[at], keys[at] = b, key
            size += 1
    return size


@kernel
def best_cut(
    tally: np.ndarray,
    offsets: np.ndarray,
    categorical: np.ndarray,
    columns: np.ndarray,
    model: np.ndarray,
) -> tuple[float, float, int, np.ndarray]:
    """For one region of a `Tally`: the best cut's gain, its cost, its column, and a side's bins.

    The gain is net of the cost, which grows with the number of cuts on offer in the column. The
    side is without the missing bin. Every column is tried at a few cuts, and the winner at all.
    """
    width = tally.shape[1]
    order, keys = np.empty(256, np.int64), np.empty(256)
    work, sides, below = np.empty((2, model.shape[1])), np.empty((2, width)), np.empty(width)
    whole, commonest = _fit(tally, len(tally) - 2, model, work), np.argmax(tally[-2])
    best, best_cost, winner, n_chosen, chosen = -np.inf, 0.0, -1, 0, np.empty(256, np.int64)
    for c in range(len(columns) + 1):
        j = columns[c] if c < len(columns) else winner
        if j < 0:
            break
        start, is_set = offsets[j], categorical[j]
        size = _arrange(tally, start, offsets[j + 1], commonest if is_set else -1, order, keys)
        stride = 1 if is_set or c == len(columns) else 1 + size // COARSE_CUTS
        gaps, freedom = 0.0, np.log(max(size - 1, 1))
        for e in range(width):
            gaps, below[e] = gaps + tally[start, e], 0.0
        choices, wait = 0.0, stride // 2
        for at in range(size):
            for e in range(width):
                below[e] += tally[order[at], e]
            if is_set and at < size - 1:
                choices += np.log((size - at) / (at + 1))
            wait = wait - 1 if wait else stride - 1
            # The bins up to here; those after, if missing values make that differ; this one alone.
            for kind in range(3 if wait == stride - 1 or at == size - 1 else 0):
                low, high = (
                    (0, at + 1) if kind == 0 else (at + 1, size) if kind == 1 else (at, at + 1)
                )
                if kind == 0 and at == size - 1 and gaps <= 1e-9:
                    continue
                if kind == 1 and (gaps <= 1e-9 or at == size - 1):
                    continue
                if kind == 2 and not (is_set and 0 < at < size - 1):
                    continue
                for e in range(width):
                    above = tally[-2, e] - tally[start, e] - below[e]
                    side = below[e] if kind == 0 else above if kind == 1 else tally[order[at], e]
                    sides[0, e], sides[1, e] = side, tally[-2, e] - side
                cost = CHOICE_COST * (choices if is_set and kind < 2 and size > 2 else freedom)
                gain = _fit(sides, 0, model, work) + _fit(sides, 1, model, work) - whole - cost
                if gain > best:
                    best, best_cost, winner, n_chosen = gain, cost, j, high - low
                    for i in range(low, high):
                        chosen[i - low] = order[i] - start
    return best, best_cost, winner, chosen[:n_chosen]
