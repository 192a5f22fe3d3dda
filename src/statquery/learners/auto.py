"""A blend of boosted, linear and kernel scores, weighted on held-out rows (stacking)."""

from functools import partial

from statquery.expressions import Encoding
from statquery.learners.boosted import boosting
from statquery.learners.categories import with_groups
from statquery.learners.fitted import Fitted
from statquery.learners.information import prior_scores
from statquery.learners.linear import kernel
from statquery.learners.linear.encoding import encode
from statquery.learners.linear.ridge import fit_linear
from statquery.learners.stacking import likelihoods, stack
from statquery.learners.text import with_scores
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds

KERNEL_FEATURES = 1000  # beyond this, distances say little
# The weights that small tables lean on, in the order trees, linear, kernels. They add up to more
# than 1, since each part is shrunken.
WITH_KERNELS, WITHOUT_KERNELS = (0.75, 0.2, 0.25, 0.25), (0.5, 0.7)
WITHOUT_TREES = 0.5, 0.7, 0.25
SHALLOW_SHARE = 1 / 3  # of the trees' weight, where shallow ones are fitted too
# A kernel's first centres, or three a number if that is more; and what they must gain on the linear
# model, as a share of their gain or of the loss left, for more centres to be worth their time.
FEW_CENTRES, CURVED_GAIN = 80, 0.03
# Dense columns, and rows x columns x outputs, from which trees are most of a fit's time.
WIDE, COSTLY = 128, 2_000_000
# What a few trees must add, as a share of the smooth models' gain or of the loss left. In a pilot
# they gain some by the flips alone, which flatten the tails.
TREES_GAIN, PILOT_GAIN = 0.02, 0.1
LEAST_GAIN = 30.0  # in held-out nats; with less, the signal may be one that trees find only late


def learn(oracle: Oracle, folds: Folds, *, effort: str = "normal") -> Fitted:
    smooth = _smooth(oracle, folds, effort == "thorough")
    if effort != "thorough" and _is_costly(oracle):
        blend = stack(oracle, smooth, WITHOUT_TREES[: len(smooth)] if smooth[1:] else [1.0])[0]
        if _is_enough(oracle, blend, TREES_GAIN):
            return blend
    parts = [boosting.learn(oracle, folds, effort=effort), *smooth]
    weights = [*WITH_KERNELS[: len(parts)]] if smooth[1:] else [*WITHOUT_KERNELS]
    if effort == "thorough":
        parts.append(boosting.shallow(oracle, folds))
        weights.append(SHALLOW_SHARE * weights[0])
        weights[0] -= weights[-1]
    return stack(oracle, parts, weights)[0]


def _smooth(oracle: Oracle, folds: Folds, thorough: bool) -> list[Fitted]:
    linear, encoding = _linear(oracle, folds), encode(oracle, compress=True)
    if encoding.sparse or len(encoding) > KERNEL_FEATURES:
        return [linear]
    views = encoding, kernel.related_features(oracle, encoding)
    return [linear, *(_kernel(oracle, view, linear, thorough) for view in views if view)]


def _kernel(oracle: Oracle, encoding: Encoding, linear: Fitted, thorough: bool) -> Fitted:
    """With few centres, unless those show a curved boundary."""
    fit = partial(kernel.fit_kernel, oracle, linear.folds, encoding)
    few, many = max(FEW_CENTRES, 3 * len(encoding.names)), kernel.default_centres(oracle)
    if not thorough and 2 * few <= many:
        plain, flat, curved = likelihoods(oracle, [linear, small := fit(few)])
        if curved - flat < CURVED_GAIN * min(curved - plain, -curved):
            return small
    return fit(many)


def pilot(oracle: Oracle, folds: Folds) -> Fitted:
    """A quick, rough fit, good enough to rank rows whatever noise the oracle has left in."""
    return with_scores(partial(with_groups, _rough), oracle, folds)


def _rough(oracle: Oracle, folds: Folds) -> Fitted:
    if _is_costly(oracle) and _is_enough(oracle, linear := _linear(oracle, folds), PILOT_GAIN):
        return linear
    return boosting.rough(oracle, folds)


def _linear(oracle: Oracle, folds: Folds) -> Fitted:
    return fit_linear(oracle, folds, encode(oracle, compress=True), rows=50_000)


def _is_costly(oracle: Oracle) -> bool:
    cells = oracle.given_counts().sum() * len(oracle.schema) * len(prior_scores(oracle))
    return len(oracle.schema) >= WIDE and cells >= COSTLY and not encode(oracle, True).sparse


def _is_enough(oracle: Oracle, smooth: Fitted, share: float) -> bool:
    """Whether trees find next to nothing that `smooth` missed, as is usual with embeddings."""
    plain, fit, further = boosting.on_top_of(oracle, smooth)
    return fit > plain + LEAST_GAIN and further - fit < share * min(fit - plain, -fit)
