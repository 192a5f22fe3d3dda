"""Radial-basis features (Nyström) under a linear model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from statquery.expressions import Encoding, RadialBasis
from statquery.learners.fitted import Fitted
from statquery.learners.practical.encoding import encode
from statquery.learners.practical.linear import fit_linear
from statquery.learners.practical.scoring import Scored
from statquery.learners.registry import check_option
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds

ROWS_PER_CENTRE = 3  # at least, so that no centre is a training row
SAMPLE_PER_CENTRE = 10
WIDTH = 1.0


def learn(oracle: Oracle, folds: Folds, *, n_components: int | None = None) -> Fitted:
    check_option("n_components", n_components, 1, 5000)
    return fit_kernel(oracle, folds, encode(oracle, tame=True), n_components).fitted(folds)


def fit_kernel(
    oracle: Oracle, folds: Folds, encoding: Encoding, n_components: int | None = None
) -> Scored:
    wanted = n_components or int(np.clip(3 * oracle.given_counts().sum() ** 0.5, 100, 400))
    sample = encoding.matrix(oracle.draw(SAMPLE_PER_CENTRE * wanted))
    centres = _averages(sample, wanted)
    n = sample.shape[0]
    variance = (sample * sample).sum() / n - ((sample.sum(axis=0) / n) ** 2).sum()
    gamma = WIDTH / max(variance, 1e-12)
    products = centres @ centres.T
    metric = np.exp(gamma * (2 * products - np.diag(products) - np.diag(products)[:, None]))
    metric += 1e-3 * np.eye(len(centres))
    return fit_linear(oracle, folds, RadialBasis(encoding, centres, gamma), 30_000, metric)


def _averages(sample: Any, wanted: int) -> np.ndarray:
    """Centres by k-means, each the mean of several rows."""
    from scipy import sparse

    n = sample.shape[0]
    centres = sample[: max(1, min(wanted, n // (ROWS_PER_CENTRE + 1)))]
    centres = centres.toarray() if sparse.issparse(centres) else centres
    for _ in range(2):
        nearest = (sample @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        counts = np.bincount(nearest, minlength=len(centres))
        members = sparse.csr_array(
            (1 / counts[nearest], (nearest, np.arange(n))), (len(centres), n)
        )
        centres = (members @ sample)[counts >= min(ROWS_PER_CENTRE, counts.max())]
        centres = centres.toarray() if sparse.issparse(centres) else centres
    return centres
