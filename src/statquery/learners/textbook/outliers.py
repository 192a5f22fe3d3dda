"""Outlier removal (Blum, Frieze, Kannan and Vempala), which gives most rows a margin.

After it no row z has |z|^2 above beta, while the mean of (w.z)^2 is 1 for every unit vector w. So
whatever w is, a share 3 / (4 beta) of the rows has a cosine of sigma = 1 / (2 sqrt(beta)) with it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from statquery.expressions import Col, Encoding, Expr, Features, Linear, all_of, label, where
from statquery.expressions.scored import Scored
from statquery.features.frame import Frame
from statquery.learners.textbook.limits import OutOfReach, check_count
from statquery.learners.textbook.literals import coordinates_of, kept
from statquery.learners.textbook.perceptron import halfspace
from statquery.oracles import Oracle
from statquery.oracles.sums import total
from statquery.queries import Moments

MAX_DIMENSION = 30  # a stage costs its square for each row, and so does each rule of a list
DRAWS, MAX_DRAWS = 40, 200_000  # per dimension and 1 / epsilon: the last region still has ten each
WHITENED = 200  # draws per dimension that set a stage's transform
FLAT = 1e-9  # a direction with this share of the largest spread is one in which the rows have none


def unit(v: np.ndarray) -> np.ndarray:
    return v / (np.linalg.norm(v) or 1)


def remove_outliers(points: np.ndarray) -> tuple[np.ndarray, float]:
    """A matrix A and a bound beta such that the points with |x A|^2 <= beta are isotropic under A.

    Whiten, drop what is too long, and repeat. Beta doubles until half of the points are left.
    """
    beta = 2.0 * points.shape[1]
    while True:
        left = points
        while 2 * len(left) >= len(points):
            _, spreads, directions = np.linalg.svd(np.linalg.qr(left, mode="r"))
            spreads = np.pad(spreads, (0, len(directions) - len(spreads))) / math.sqrt(len(left))
            transform = directions.T / spreads.clip(FLAT * spreads[0])
            if (short := ((left @ transform) ** 2).sum(axis=1) <= beta).all():
                return transform, beta
            left = left[short]
        beta *= 2


class Homogeneous(Features):
    """The encoded row with a 1 appended. It stays in float64, since stages magnify thin bands."""

    encoding: Encoding
    gaps: tuple[str, ...]  # the columns in which values were seen to be missing

    def __len__(self) -> int:
        return len(self.encoding) + 1

    def matrix(self, frame: Frame) -> Any:
        ones = np.ones(len(frame))
        return frame.cached(self, lambda: np.c_[self.encoding.compute(frame, np.float64), ones])


class Directions(Features):
    """z / |z| for z = x `transform`; but 0 for an outlier, and outside `region`."""

    inputs: Homogeneous
    transform: np.ndarray
    beta: float
    region: Expr

    def __len__(self) -> int:
        return len(self.transform)

    def of(self, points: np.ndarray) -> np.ndarray:
        z = points @ self.transform
        squares = np.einsum("ij,ij->i", z, z)
        z *= ((squares <= self.beta) / np.sqrt(squares))[:, None]
        return z

    def compute(self, frame: Frame, dtype: type) -> Any:
        out, inside = np.zeros((len(frame), len(self))), self.region.holds(frame)
        out[inside] = self.of(self.inputs.matrix(frame)[inside])
        return out


@dataclass(frozen=True, eq=False)
class Region:
    """The rows where `condition` holds. `points` are the unlabeled draws among them."""

    inputs: Homogeneous
    condition: Expr
    points: np.ndarray
    n_draws: int

    @classmethod
    def whole(cls, oracle: Oracle, epsilon: float) -> Region:
        def build() -> Region:
            encoding = coordinates_of(oracle).replace(bounds=None, limit=1e30)
            frame = oracle.draw(min(math.ceil(DRAWS * (len(encoding) + 1) / epsilon), MAX_DRAWS))
            gaps = (name for name in encoding.names if Col(name).is_missing().holds(frame).any())
            points = (inputs := Homogeneous(encoding, tuple(gaps))).matrix(frame)
            return cls(inputs, all_of([]), points, len(points))

        way_out = "Exclude columns, or try model='halfspace'"
        check_count(len(oracle.schema), "dimensions", way_out, MAX_DIMENSION)
        check_count(
            len(coordinates_of(oracle)), "dimensions, with categories", way_out, MAX_DIMENSION
        )
        if not len(coordinates_of(oracle)):
            raise OutOfReach("A halfspace needs a column of numbers, or of categories that recur.")
        return kept(oracle, ("region", epsilon), build)

    @property
    def mass(self) -> float:
        return len(self.points) / self.n_draws

    @cached_property
    def without_outliers(self) -> Stage:
        transform, beta = remove_outliers(self.points[: WHITENED * len(self.inputs)])
        return Stage(
            self.points, self.n_draws, Directions(self.inputs, transform, beta, self.condition)
        )

    def halfspace(self, w: np.ndarray) -> Linear:
        w = unit(w)
        return halfspace(self.inputs.encoding, w[:-1], w[-1])


class Stage:
    """A region in isotropic position. A direction decides the rows at a cosine of sigma or more."""

    def __init__(self, points: np.ndarray, n_draws: int, directions: Directions) -> None:
        self.transform, self.beta = directions.transform, directions.beta
        self.sigma = 1 / (2 * math.sqrt(self.beta))
        self._points, self._n_draws = points, n_draws
        self._directions, self._drawn = directions, directions.of(points)

    def mean_example(self, oracle: Oracle) -> np.ndarray:
        """The direction of E[y z / |z|]. Its cosine with the target is 1 / beta or more."""
        mass = len(self._points) / self._n_draws / 2
        tolerance = mass / (16 * self.beta * math.sqrt(len(self.transform)))
        by_label = oracle.measure(Moments(self._directions), tolerance)[:-1]
        return unit(by_label[:, 1] - by_label[:, 0])

    def mistakes(self, oracle: Oracle, w: np.ndarray, mass: float) -> tuple[float, np.ndarray]:
        """Pr[B] and E[y z / |z|, on B], for the event B that `w` decides wrongly.

        If Pr[B] is `mass` / 4 or more, the second is so accurate that all of the modified
        perceptron's rounds together lose under half of its product with the target.
        """
        cosine = self._cosine(w)
        wrong = where(label == 1, cosine <= -self.sigma, cosine >= self.sigma)
        rounds = 8 * self.beta * math.log(2 * self.beta)
        tolerance = mass * self.sigma / (32 * self.beta * rounds * math.sqrt(len(w)))
        by_label = oracle.measure(Moments(self._directions, wrong), tolerance)
        return float(by_label[-1].sum()), by_label[:-1, 1] - by_label[:-1, 0]

    def decided_mass(self, w: np.ndarray) -> float:
        return int(self._decided(w).sum()) / self._n_draws

    def undecided(self, w: np.ndarray) -> Region:
        """The rest of the region: the outliers, and the rows close to the plane of `w`."""
        cosine, own = self._cosine(w), self._directions
        condition = own.region & (cosine < self.sigma) & (cosine > -self.sigma)
        return Region(own.inputs, condition, self._points[~self._decided(w)], self._n_draws)

    def normal(self, v: np.ndarray) -> np.ndarray:
        """A vector of this stage's space, such as a mean of rows, in the table's coordinates."""
        return unit(np.linalg.solve(self.transform.T, v))

    def rule(self, w: np.ndarray) -> tuple[Expr, Expr]:
        """Where `w` decides, and where it would say yes, as arithmetic on the columns."""
        inputs = self._directions.inputs
        encoding, d = inputs.encoding, len(inputs.encoding.names)
        numbers = zip(map(Col, encoding.names), encoding.centre, strict=True)
        x = [where(c.is_missing(), mean, c) if c.name in inputs.gaps else c for c, mean in numbers]

        def product(v: np.ndarray) -> Expr:
            weights = np.r_[v[:d] * encoding.scale, v[d:-1]]
            pairs = zip([*x, *encoding.extras], weights.tolist(), strict=True)
            terms = [each * weight for each, weight in pairs if weight]
            return total(terms) + float(v[-1] - weights[:d] @ encoding.centre)

        triangle = np.linalg.qr(self.transform.T, mode="r")  # the same lengths, in half the terms
        square = total([z * z for z in map(product, triangle)])
        score = product(self.transform @ unit(w))
        return (square <= self.beta) & (score * score >= square * self.sigma**2), score > 0

    def _cosine(self, w: np.ndarray) -> Expr:
        return Scored(halfspace(self._directions, unit(w)))

    def _decided(self, w: np.ndarray) -> np.ndarray:
        """Among the draws. The farthest always counts, so that every stage makes progress."""
        cosines = np.abs(self._drawn @ unit(w))
        return cosines >= min(self.sigma, cosines.max())
