"""Radial-basis features (Nyström) under a linear model."""

from typing import Any

import numpy as np
from scipy import sparse

from statquery.expressions import Encoding, RadialBasis
from statquery.learners.fitted import Fitted
from statquery.learners.linear.encoding import GRAM_ROWS, encode
from statquery.learners.linear.ridge import fit_linear
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds

ROWS_PER_CENTRE = 3  # at least, so that no centre is a training row
SAMPLE_PER_CENTRE = 10  # rows for k-means: centres need only cover the data
CENTRE_CELLS = 20_000_000  # bounds the model's size on wide tables
# Gamma, times the geometric mean of two squared distances: to the mean row and to the nearest
# centre. The second is small where the rows lie in few dimensions, and a sharper kernel then pays.
SHARPNESS = 0.5
NEAREST = 0.02  # the least that the second counts for, of the first: repeated rows would make it 0
SIGNIFICANT = 6.0  # standard errors of a correlation, which none of a million pairs has by chance
FEW_RELATED = 0.25  # of the features; a kernel on all of them would see more than so few


def learn(oracle: Oracle, folds: Folds, *, n_components: int | None = None) -> Fitted:
    """By default the number of centres grows with the root of the rows, from 100 to 400."""
    check_option("n_components", n_components, 1, 5000)
    encoding = encode(oracle, compress=True)
    return fit_kernel(oracle, folds, encoding, n_components or default_centres(oracle))


def default_centres(oracle: Oracle) -> int:
    return int(np.clip(3 * oracle.given_counts().sum() ** 0.5, 100, 400))


def fit_kernel(oracle: Oracle, folds: Folds, encoding: Encoding, wanted: int) -> Fitted:
    basis = oracle.once(("basis", encoding, wanted), lambda: _basis(oracle, encoding, wanted))
    products = basis.centres @ basis.centres.T
    distances = np.diag(products) + np.diag(products)[:, None] - 2 * products
    norm = np.exp(-basis.gamma * distances) + 1e-3 * np.eye(len(basis))
    return fit_linear(oracle, folds, basis, rows=25_000, metric=norm)


def related_features(oracle: Oracle, encoding: Encoding) -> Encoding | None:
    """The features that correlate with another, if they are few. No label is needed to find them.

    Columns that measure the same hidden causes go together, and columns of noise go with nothing.
    Among many of those, distances are noise too.
    """

    def compute() -> Encoding | None:
        sample = encoding.matrix(oracle.draw(GRAM_ROWS))
        sample = sample - sample.mean(axis=0)
        sample /= np.linalg.norm(sample, axis=0).clip(1e-12)
        strongest = abs(sample.T @ sample - np.eye(len(encoding))).max(axis=0, initial=0)
        chosen = np.flatnonzero(sample.any(axis=0) & (strongest > SIGNIFICANT / len(sample) ** 0.5))
        return encoding.select(chosen) if 0 < len(chosen) <= FEW_RELATED * len(encoding) else None

    return oracle.once(("related", encoding), compute)


def _basis(oracle: Oracle, encoding: Encoding, wanted: int) -> RadialBasis:
    wanted = max(1, min(wanted, CENTRE_CELLS // max(len(encoding), 1)))
    sample = encoding.matrix(oracle.draw(SAMPLE_PER_CENTRE * wanted))
    (centres, sizes), n = _averages(sample, wanted), sample.shape[0]
    square = (sample * sample).sum() / n
    to_mean = max(square - ((sample.sum(axis=0) / n) ** 2).sum(), 1e-12)
    to_centre = (n * square - sizes @ (centres**2).sum(axis=1)) / max(n - len(sizes), 1)
    gamma = SHARPNESS / (to_mean * np.clip(to_centre, NEAREST * to_mean, to_mean)) ** 0.5
    return RadialBasis(encoding, centres[sizes >= min(ROWS_PER_CENTRE, sizes.max())], float(gamma))


def _averages(sample: Any, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """Centres by two rounds of k-means, and the number of rows that each is the mean of."""
    n = sample.shape[0]
    centres = _dense(sample[: max(1, min(wanted, n // (ROWS_PER_CENTRE + 1)))])
    sizes: np.ndarray = np.ones(len(centres))
    for _ in range(2):
        centres = centres[sizes >= min(ROWS_PER_CENTRE, sizes.max())]
        closeness = sample @ centres.T
        if sparse.issparse(sample):  # by angle: by distance, the shortest row takes all
            closeness /= np.linalg.norm(centres, axis=1).clip(1e-12)
        else:
            closeness -= (centres**2).sum(axis=1) / 2
        nearest = closeness.argmax(axis=1)
        sizes = np.bincount(nearest, minlength=len(centres))
        members = sparse.csr_array((1 / sizes[nearest], (nearest, range(n))), (len(centres), n))
        centres = _dense(members @ sample)
    return centres, sizes


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
