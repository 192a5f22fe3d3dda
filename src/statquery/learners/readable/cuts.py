"""The best condition on one column, by the likelihood of what was observed.

`counts` are weights by outcome. `model[0]` and `model[1]`, of shape (outcomes, classes), hold each
outcome's likelihood and its weights for the true classes; see `CellLikelihood`.
"""

import numpy as np

from statquery.kernels.jit import kernel

COARSE_CUTS = 12  # tried in every column: enough to rank the columns
PRIOR_ROWS = 0.5  # keeps the logarithm finite in a pure cell
EMPTY = 1e-9  # a weight this small is left over from rounding
CHOICE_COST = 0.5  # nats charged for each nat of freedom in choosing a cut


@kernel
def _fit(counts: np.ndarray, r: int, model: np.ndarray, work: np.ndarray) -> float:
    """The log-likelihood of `counts[r]` under the true shares that they suggest."""
    _, n_outcomes, n_classes = model.shape
    total = fit = 0.0
    for k in range(n_classes):
        work[k] = 0.0
    for e in range(n_outcomes):
        if counts[r, e] > 0:
            for k in range(n_classes):
                work[k] += counts[r, e] * model[1, e, k]
    for k in range(n_classes):
        work[k] = max(work[k], 0.0) + PRIOR_ROWS / n_classes
        total += work[k]
    for e in range(n_outcomes):
        if counts[r, e] > 0:
            chance = 0.0
            for k in range(n_classes):
                chance += work[k] * model[0, e, k]
            fit += counts[r, e] * np.log(chance / total)
    return fit


@kernel
def fits(counts: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The log-likelihood of each row of `counts`."""
    out, work = np.empty(len(counts)), np.empty(model.shape[2])
    for r in range(len(counts)):
        out[r] = _fit(counts, r, model, work)
    return out


@kernel
def _arrange(
    bins: np.ndarray, ranked: int, prior: float, order: np.ndarray, keys: np.ndarray
) -> int:
    """List the occupied bins but the missing one, in order; or by the share of class `ranked`."""
    size = 0
    for b in range(1, len(bins)):
        weight = 0.0
        for e in range(bins.shape[1]):
            weight += bins[b, e]
        if weight > EMPTY:
            key, at = (bins[b, ranked] + 4 * prior) / (weight + 4) if ranked >= 0 else 0.0, size
            while at > 0 and keys[at - 1] > key:
                order[at], keys[at] = order[at - 1], keys[at - 1]
                at -= 1
            order[at], keys[at] = b, key
            size += 1
    return size


@kernel
def _best_run(
    bins: np.ndarray,
    total: np.ndarray,
    order: np.ndarray,
    is_set: bool,
    stride: int,
    model: np.ndarray,
    work: np.ndarray,
    sides: np.ndarray,
) -> tuple[float, float, int, int]:
    """The run `order[low:high]` to set apart: its net log-likelihood, its cost, low and high."""
    size, gaps, subsets, best = len(order), 0.0, 0.0, (-np.inf, 0.0, 0, 0)
    for e in range(len(total)):
        gaps, sides[2, e] = gaps + bins[0, e], 0.0
    freedom, due = np.log(max(size - 1, 1)), 1 + stride // 2
    for end in range(1, size + 1):
        for e in range(len(total)):
            sides[2, e] += bins[order[end - 1], e]
        if end < due and end < size:
            continue
        due += stride
        subsets += np.log((size - end + 1) / end) if is_set and end < size else 0.0
        # The bins so far; those after, if missing values make that differ; one category alone.
        wanted = end < size or gaps > EMPTY, end < size and gaps > EMPTY, is_set and 1 < end < size
        for kind in range(3):
            if not wanted[kind]:
                continue
            for e in range(len(total)):
                below, alone = sides[2, e], bins[order[end - 1], e]
                side = below if kind == 0 else total[e] - bins[0, e] - below if kind == 1 else alone
                sides[0, e], sides[1, e] = side, total[e] - side
            choice = subsets if is_set and kind < 2 and size > 2 else freedom if end < size else 0.0
            fit = _fit(sides, 0, model, work) + _fit(sides, 1, model, work) - CHOICE_COST * choice
            if fit > best[0]:
                low, high = (0, end) if kind == 0 else (end, size) if kind == 1 else (end - 1, end)
                best = fit, CHOICE_COST * choice, low, high
    return best


@kernel
def best_cut(
    histogram: np.ndarray,
    offsets: np.ndarray,
    categorical: np.ndarray,
    columns: np.ndarray,
    model: np.ndarray,
) -> tuple[float, float, int, np.ndarray]:
    """For one region: the best cut's gain, its cost, its column, and a side's bins.

    The gain is net of the cost, which grows with the number of cuts on offer in the column. The
    side is without the missing bin. Every column is tried at a few cuts, and the winner at all.
    """
    order, keys, total = np.empty(256, np.int64), np.empty(256), histogram[-2]
    work, sides = np.empty(model.shape[2]), np.empty((3, len(total)))
    commonest, weight = 0, 0.0
    for e in range(len(total)):
        commonest, weight = e if total[e] > total[commonest] else commonest, weight + total[e]
    best, winner = -np.inf, columns[0]
    for c in range(len(columns) + 1):
        j = columns[c] if c < len(columns) else winner
        bins, is_set = histogram[offsets[j] : offsets[j + 1]], categorical[j]
        size = _arrange(bins, commonest if is_set else -1, total[commonest] / weight, order, keys)
        stride = 1 if is_set or c == len(columns) else 1 + size // COARSE_CUTS
        fit, cost, low, high = _best_run(
            bins, total, order[:size], is_set, stride, model, work, sides
        )
        if fit > best:
            best, winner = fit, j
    return fit - _fit(histogram, len(histogram) - 2, model, work), cost, j, order[low:high]


@kernel
def best_side(
    stakes: np.ndarray, offsets: np.ndarray, categorical: np.ndarray, columns: np.ndarray
) -> tuple[float, int, np.ndarray]:
    """The side of a cut with the most gains over losses, given both for each bin: that excess, its
    column, and which bins are on it. A category's excess is shrunk by what chance would give it."""
    best, winner, cut, is_low = -np.inf, columns[0], 0, False
    for j in columns:
        bins, rest, below = stakes[offsets[j] : offsets[j + 1]], 0.0, 0.0
        for b in range(0 if categorical[j] else 1, len(bins)):
            net = bins[b, 0] - bins[b, 1]
            if not categorical[j]:
                rest += net
            elif net > EMPTY:
                below += max(net - (bins[b, 0] + bins[b, 1]) / net, 0.0)
        missing = 0.0 if categorical[j] else max(bins[0, 0] - bins[0, 1], 0.0)
        for b in range(1 if categorical[j] else len(bins)):
            below += bins[b, 0] - bins[b, 1] if b else 0.0
            if missing + max(below, rest - below) > best:
                best, winner, cut, is_low = (
                    missing + max(below, rest - below),
                    j,
                    b,
                    2 * below > rest,
                )
    wanted = np.empty(offsets[winner + 1] - offsets[winner], np.bool_)
    for b, (gain, loss) in enumerate(stakes[offsets[winner] : offsets[winner + 1]]):
        wanted[b] = gain > loss if categorical[winner] or b == 0 else (b <= cut) == is_low
    return best, winner, wanted
