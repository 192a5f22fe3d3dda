"""Metrics against the true labels, from sums over held-out rows.

Each metric is computed as usual, with a stand-in from `truth` in place of the one-hot true class.
Its sampling error comes from a jackknife over groups of rows, and the interval is widened to the
extremes of the flip rates.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from statquery.noise.gold import ENOUGH, Gold
from statquery.noise.metrics import NAMES, Metrics
from statquery.noise.model import Noise, wilson
from statquery.noise.truth import Checked, Unflipped, extremes
from statquery.oracles import Estimate, Oracle
from statquery.oracles.estimate import Z95
from statquery.queries import N_PARTS
from statquery.queries.judged import Judged, Predictor, Tally, crosstab

Truth = Callable[[Judged], np.ndarray]
HITS, PREDICTED, LOSS, BRIER, ROWS, N_SUMS = range(6)  # then two histograms of the scores
UNSEEN = np.array([3, 3, 3, 3, 3, 3, 12, 3])  # what three rows of a kind never seen could add
SHARES = 6  # the first names, whose figures lie between 0 and 1


def score(
    oracle: Oracle,
    predictor: Predictor,
    noise: Noise,
    gold: Gold | None,
    positive: int | None,
    names: Sequence[str] = NAMES,
) -> Metrics:
    """`positive` is the class that precision and recall speak of; None for macro averages."""
    n_classes, truth = len(oracle.classes), _truth(oracle, predictor, noise, gold)
    checked = truth if isinstance(truth, Checked) else None
    n_groups = 60 if n_classes <= 10 and (checked or not predictor.clustered) else N_PARTS
    others = [Unflipped(np.eye(n_classes)), *([] if checked else extremes(noise))]
    n_bins = int(np.clip(2**11 // n_classes, 64, 512)) if "auc" in names else 1
    sums = oracle.measure(Tally(predictor, partial(_sums, truth, others, n_groups, n_bins)))
    confusion = oracle.measure(Tally(predictor, partial(_confusions, (truth, others[0]))))
    n_rows = round(sums[:n_groups, 0, ROWS].sum())
    estimates = {}
    if n_rows:
        inflation = None if checked else oracle.assuming(noise.matrix).inflation
        worth = oracle.within(predictor.parts).n_rows if checked is None else checked.n_checked
        table = _intervals(sums[:n_groups], sums[n_groups:], positive, worth, inflation, checked)
        estimates = {name: Estimate(*table[NAMES.index(name)].tolist()) for name in names}
    return Metrics(
        estimates=estimates,
        confusion=_without_negatives(confusion[0]),
        observed_confusion=confusion[1],
        classes=oracle.classes,
        positive=None if positive is None else oracle.classes[positive],
        n_rows=n_rows,
        assumption=_assumption(noise, checked),
    )


def _truth(oracle: Oracle, predictor: Predictor, noise: Noise, gold: Gold | None) -> Truth:
    if gold is not None and gold.random:
        checked = Checked.of(oracle, predictor)
        if checked.n_checked >= (1 if noise.source == "gold" else ENOUGH):
            return checked
    return Unflipped(np.linalg.inv(noise.matrix))


def _assumption(noise: Noise, checked: Checked | None) -> str:
    if checked:
        return (
            f"These figures rest on {checked.n_checked:,.0f} checked rows being a random sample, "
            "and hold however the errors arose."
        )
    if noise.source == "given" and not noise.rates.any():
        return "These figures take the given labels to be true."
    return "These figures assume that errors depend on the true class alone, at the " + (
        "given rates." if noise.source == "given" else "estimated rates."
    )


def _sums(
    truth: Truth, others: Sequence[Truth], n_groups: int, n_bins: int, rows: Judged
) -> np.ndarray:
    """Shape (groups + others, classes, sums): by group under `truth`, then under each other."""
    classes, weight = np.arange(rows.n_classes), rows.weight[:, None]
    said, bins = rows.predicted[:, None] == classes, rows.bins(n_bins)
    groups, shape = rows.groups(n_groups)[:, None], (n_groups, rows.n_classes)
    out = np.zeros((n_groups + len(others), rows.n_classes, N_SUMS + 2 * n_bins))
    for place, values in (PREDICTED, weight * said), (BRIER, weight * rows.p**2), (ROWS, None):
        out[:n_groups, :, place] = crosstab(shape, groups, classes, weights=values)
    out[:n_groups, :, -n_bins:] = crosstab((*shape, n_bins), groups, classes, bins, weights=weight)
    out[n_groups:] = out[:n_groups].sum(axis=0)
    targets = [out[:n_groups], *out[n_groups:, None]]
    for target, stand_in in zip(targets, (truth, *others), strict=True):
        true, cells = weight * stand_in(rows), (groups % len(target), classes)
        shape = target.shape[:2]
        for place, values in (HITS, said), (LOSS, -rows.log_p), (BRIER, -2 * rows.p):
            target[..., place] += crosstab(shape, *cells, weights=true * values)
        target[..., N_SUMS:-n_bins] = crosstab((*shape, n_bins), *cells, bins, weights=true)
    return out


def _confusions(truths: Sequence[Truth], rows: Judged) -> np.ndarray:
    classes, weight = np.arange(rows.n_classes), rows.weight * (rows.predicted >= 0)
    count = partial(crosstab, (rows.n_classes,) * 2, classes, rows.predicted.clip(0)[:, None])
    return np.array([count(weights=weight[:, None] * truth(rows)) for truth in truths])


def _without_negatives(confusion: np.ndarray) -> np.ndarray:
    kept = confusion.clip(0)
    return kept * confusion.sum(axis=0) / kept.sum(axis=0).clip(1e-12)


def _histograms(sums: np.ndarray) -> list[np.ndarray]:
    """Of each class's score: among its true rows, and among all rows."""
    return np.split(sums[..., N_SUMS:], 2, axis=-1)


def _figures(sums: np.ndarray, counted: np.ndarray, positive: int | None) -> np.ndarray:
    """Shape (variants, names), not yet held to their ranges. Averages are over `counted`."""
    hits, predicted = sums[..., HITS], sums[..., PREDICTED]
    inside, every = _histograms(sums)
    outside, actual, n = every - inside, inside.sum(axis=-1), every[:, 0].sum(axis=-1).clip(1e-12)
    beaten = (inside * (outside.cumsum(axis=-1) - outside / 2)).sum(axis=-1)
    pairs = actual * (n[:, None] - actual)
    recall = _ratio(hits, actual)
    by_class = [_ratio(hits, predicted), recall, _ratio(2 * hits, predicted + actual)]
    by_class.append(np.where(pairs > 1e-9, _ratio(beaten, pairs), 0.5))
    chosen = counted if positive is None else [positive]
    brier = (sums[..., BRIER].sum(axis=-1) / n + 1) / (2 if len(counted) == 2 else 1)
    return np.column_stack(
        [
            hits.sum(axis=-1) / n,
            recall[:, counted].mean(axis=-1),
            *(figure[:, chosen].mean(axis=-1) for figure in by_class),
            sums[..., LOSS].sum(axis=-1) / n,
            brier,
        ]
    )


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 1e-9, part / whole.clip(1e-9), 0).clip(-1, 2)


def _jackknife(left_out: np.ndarray) -> np.ndarray:
    return left_out.var(axis=0) * (len(left_out) - 1)


def _intervals(
    groups: np.ndarray,
    others: np.ndarray,
    positive: int | None,
    worth: float,
    inflation: float | None,
    checked: Checked | None,
) -> np.ndarray:
    """Shape (names, 4): value, low, high and observed. The labels are worth `worth` rows."""
    total = groups.sum(axis=0)
    variants = np.concatenate([total[None], total - groups, others[1:]])
    actual = _histograms(variants)[0].sum(axis=-1)
    mass, left_out = actual[0].sum(), slice(1, len(groups) + 1)
    blur = mass**2 * _jackknife(actual[left_out] / actual[left_out].sum(axis=1)[:, None].clip(1e-9))
    # A class is lost where its own size cannot be told from zero.
    found = (actual[0] > 1e-9) & ((inflation == 1) | (actual[0] ** 2 > 4 * (blur - actual[0])))
    figures = _figures(variants, found if found.any() else ~found, positive)
    labelled = _histograms(others[0])[0].sum(axis=-1) > 0
    observed = _figures(others[:1], labelled, positive)[0]
    top = np.r_[np.ones(SHARES), np.inf, 1 if len(found) == 2 else 2]
    value, variance = figures[0].clip(0, top), _jackknife(figures[left_out])
    sizes = _sizes(actual[0] * worth / mass, total[:, PREDICTED] * worth / mass, found, positive)
    if checked:
        low, high = _checked_bounds(value, variance, sizes, checked)
    else:
        z = Z95 * (1 + (Z95**2 + 1) / (4 * len(groups) - 4))  # Student's t, to first order
        radius = np.hypot(z * np.sqrt(variance), UNSEEN * (inflation or 1) / sizes.clip(1e-9))
        reach = np.vstack([figures[:1], figures[left_out.stop :]]).clip(0, top)
        low, high = reach.min(axis=0) - radius, reach.max(axis=0) + radius
    lost = _lost(~found & (labelled | (inflation != 1)), positive)
    low, high = low.clip(0) * (1 - lost), np.where(lost > 0, high * (1 - lost) + lost, high)
    return np.c_[value, np.minimum(low, value), high.clip(value, top), observed]


def _sizes(
    actual: np.ndarray, predicted: np.ndarray, found: np.ndarray, positive: int | None
) -> np.ndarray:
    """For each metric, the number of rows that it is, roughly, an average of."""
    n, chosen = actual.sum(), found if positive is None else [positive]

    def pooled(sizes: np.ndarray) -> float:
        return len(sizes) ** 2 / max((1 / sizes.clip(1)).sum(), 1e-12)

    recall, precision = pooled(actual[chosen]), pooled(predicted[chosen])
    balanced, both = pooled(actual[found]), pooled((actual + predicted)[chosen])
    return np.array([n, balanced, precision, recall, both, balanced, n, n])


def _checked_bounds(
    value: np.ndarray, variance: np.ndarray, sizes: np.ndarray, checked: Checked
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson intervals, for the number of plain checked rows that would be as precise."""
    n = checked.n_checked
    # The guesses were fitted to the same rows, and an error that was never seen may yet exist.
    variance = variance * (n + checked.n_fitted) / max(n - checked.n_fitted, 1)
    variance += 2 / sizes.clip(1e-9) ** 2
    share = value[:SHARES]
    at_least = sizes[:SHARES] * [1, 0.5, 1, 1, 0.5, 0.25]
    low, high = wilson(share, np.maximum(share * (1 - share) / variance[:SHARES], at_least))
    # Losses are skewed to the right, so their intervals are even on a square-root scale.
    root = np.sqrt(value[SHARES:])
    radius = Z95 * np.sqrt(variance[SHARES:] / (4 * value[SHARES:] + 1 / n))
    return np.r_[low, (root - radius).clip(0) ** 2], np.r_[high, (root + radius) ** 2]


def _lost(lost: np.ndarray, positive: int | None) -> np.ndarray:
    """For each metric, the share of it that belongs to lost classes, and so may be anything."""
    if positive is None:
        return lost.mean() * np.array([0, 1, 1, 1, 1, 1, 0, 0])
    own, either = lost[positive], lost.any() if len(lost) == 2 else lost[positive]
    return np.array([0, lost.mean(), 0, own, 0, either, 0, 0], float)
