"""The perceptron from statistical queries: each update is the average mistake."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from statquery.expressions import Features, Linear, label
from statquery.expressions.scored import Scored
from statquery.oracles import Oracle
from statquery.queries import Moments


def halfspace(features: Features, w: np.ndarray, bias: float = 0.0) -> Linear:
    return Linear(features, w[:, None], np.array([bias]))


def mistakes(oracle: Oracle, score: Linear, tolerance: float) -> tuple[float, np.ndarray]:
    """Pr[B] and E[y x, on B], where B is the event that `score > 0` is wrong and y is -1 or 1.

    One pass; each number is within `tolerance`.
    """
    wrong = (Scored(score) > 0) ^ (label == 1)
    by_label = oracle.measure(Moments(score.features, wrong), tolerance / 2)
    return float(by_label[-1].sum()), by_label[:-1, 1] - by_label[:-1, 0]


def iterates(
    oracle: Oracle, features: Features, w: np.ndarray, tolerance: float
) -> Iterator[tuple[float, np.ndarray]]:
    """The perceptron's weights from `w` on, each with its error as the oracle tells it."""
    while True:
        error, pull = mistakes(oracle, halfspace(features, w), tolerance)
        yield error, w
        # Sampling error can make the ratio longer than any mean of unit vectors.
        w = w + pull / max(error, float(np.linalg.norm(pull)), tolerance)


def perceptron(oracle: Oracle, features: Features, epsilon: float, margin: float) -> Linear:
    """A halfspace through the origin, for `features` of length at most 1 with this `margin`.

    At most 6 / margin^2 rounds, each of n + 1 queries at tolerance epsilon margin / (16 sqrt n),
    give error at most `epsilon`. After Blum, Frieze, Kannan and Vempala.
    """
    tolerance = epsilon * margin / (16 * math.sqrt(len(features)))
    rounds = iterates(oracle, features, np.zeros(len(features)), tolerance)
    return halfspace(features, best_of(islice(rounds, math.ceil(6 / margin**2)), epsilon)[1])


def best_of(rounds: Iterator[tuple[float, np.ndarray]], epsilon: float) -> tuple[float, np.ndarray]:
    """The first iterate that is accurate enough, or else the best."""
    best = next(rounds)
    while best[0] > 0.75 * epsilon and (this := next(rounds, None)):
        best = min(best, this, key=lambda pair: pair[0])
    return best
