"""What `noise=` may be, and the flip matrix that each form stands for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.evidence import inflation
from statquery.features.labels import class_number
from statquery.noise.matrices import spread_evenly
from statquery.noise.model import Noise

MAX_INFLATION = 1000.0
ROUNDING = 0.002  # how far from 1 a typed row's sum may be
FORMS = (
    "'auto', 'uniform', a rate, a matrix, {class: rate}, PositiveUnlabeled or RandomizedResponse"
)


@dataclass(frozen=True)
class PositiveUnlabeled:
    """Rows labelled `positive` are right; every other row, blank ones too, may be either class.

    `rate` is the share of true positives that lack the label. Left out, it is estimated.
    """

    positive: Any
    rate: float | None = None


@dataclass(frozen=True)
class RandomizedResponse:
    """Labels made `epsilon`-differentially private by K-ary randomised response.

    The true class is reported exp(epsilon) times as often as each other class.
    """

    epsilon: float


@dataclass(frozen=True)
class Unknown:
    """Rates to be estimated: one `shared` by all classes, that of class `only`, or else any."""

    shared: bool = False
    only: int | None = None


def interpret(noise: Any, classes: tuple[Any, ...]) -> np.ndarray | Noise | Unknown:
    """The flip matrix that `noise` states, or which rates it leaves open."""
    n_classes = len(classes)
    if isinstance(noise, Noise):
        if list(map(str, noise.classes)) != list(map(str, classes)) and noise.classes != classes:
            raise StatqueryError(
                f"noise= is about the classes {noise.classes[:6]}, but these are {classes[:6]}."
            )
        return noise
    if isinstance(noise, str):
        if noise not in ("auto", "uniform"):
            raise StatqueryError(f"noise={noise!r} must be {FORMS}.")
        return Unknown(shared=noise == "uniform")
    if isinstance(noise, PositiveUnlabeled):
        if n_classes != 2:
            raise StatqueryError(f"PositiveUnlabeled needs two classes, not {n_classes}.")
        if noise.rate is None:
            return Unknown(only=class_number(noise.positive, classes))
        noise = {noise.positive: noise.rate}
    if isinstance(noise, RandomizedResponse):
        if not (_is_number(noise.epsilon) and noise.epsilon > 0):
            raise StatqueryError(f"RandomizedResponse needs epsilon > 0, not {noise.epsilon!r}.")
        others = (n_classes - 1) * math.exp(-noise.epsilon)
        return _invertible(spread_evenly(np.full(n_classes, others / (1 + others))), str(noise))
    if isinstance(noise, Mapping):
        return _per_class(noise, classes)
    if _is_number(noise):
        if not 0 <= noise < 1 - 1 / n_classes:
            raise StatqueryError(
                f"noise={noise:g} must be at least 0 and below {1 - 1 / n_classes:.3g}: at that "
                f"rate, labels of {n_classes} classes say nothing about the true class."
            )
        return _invertible(spread_evenly(np.full(n_classes, float(noise))), f"noise={noise:g}")
    return _invertible(_matrix(noise, classes), "This noise matrix")


def unlabeled_positive(noise: Any) -> Any:
    """The positive class, if `noise` says that rows without a label are data too."""
    return noise.positive if isinstance(noise, PositiveUnlabeled) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _per_class(noise: Mapping[Any, Any], classes: tuple[Any, ...]) -> np.ndarray:
    rates = np.zeros(len(classes))
    for name, rate in noise.items():
        if not (_is_number(rate) and 0 <= rate < 1):
            raise StatqueryError(
                f"The flip rate of class {name!r} must be at least 0 and below 1, not {rate!r}."
            )
        rates[class_number(name, classes)] = rate
    if len(rates) == 2 and rates.sum() >= 1:
        raise StatqueryError(
            f"The flip rates {rates[0]:g} and {rates[1]:g} must add up to less than 1: at 1, the "
            "labels say nothing about the true class."
        )
    return _invertible(spread_evenly(rates), f"noise={dict(noise)}")


def _matrix(noise: Any, classes: tuple[Any, ...]) -> np.ndarray:
    try:
        matrix = np.array(noise, float)
    except TypeError, ValueError:
        matrix = np.empty(())
    if not matrix.ndim:
        raise StatqueryError(f"noise= must be {FORMS}, not {' '.join(repr(noise).split())[:60]}.")
    if matrix.shape != (len(classes),) * 2:
        raise StatqueryError(
            f"A noise matrix for {len(classes)} classes must be {len(classes)} x {len(classes)}, "
            f"not of shape {matrix.shape}. For a rate per class, pass {{class: rate}}."
        )
    if (bad := matrix[~((matrix >= 0) & (matrix <= 1))]).size:
        raise StatqueryError(f"A noise matrix holds chances from 0 to 1, not {bad[0]:g}.")
    sums = matrix.sum(axis=1)
    if abs(sums[worst := np.abs(sums - 1).argmax()] - 1) > ROUNDING:
        transposed = np.abs(matrix.sum(axis=0) - 1).max() <= ROUNDING
        raise StatqueryError(
            "A noise matrix has the true class in rows and the given label in columns, so each "
            f"row must sum to 1, but that of {classes[worst]!r} sums to {sums[worst]:g}."
            + (" Its columns do sum to 1: transpose it." if transposed else "")
        )
    return matrix if np.abs(sums - 1).max() < 1e-12 else matrix / sums[:, None]


def _invertible(matrix: np.ndarray, name: str) -> np.ndarray:
    if not inflation(matrix) <= MAX_INFLATION:
        raise StatqueryError(
            f"{name} cannot be inverted: under it, different true classes get (almost) the same "
            "labels. Check the rates, or merge those classes."
        )
    return matrix
