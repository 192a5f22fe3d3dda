"""The few columns of a wide table that are worth binning."""

import numpy as np

from statquery.learners.practical.descent import Surface
from statquery.learners.practical.encoding import encode, second_moments
from statquery.learners.practical.linear import no_weights
from statquery.learners.practical.scoring import tolerance_for
from statquery.oracles import Oracle
from statquery.queries.likelihood import Folds
from statquery.queries.linear import Slopes


def screen(oracle: Oracle, folds: Folds, n_columns: int) -> np.ndarray:
    """For each fold, the columns with the largest score test on its own training rows."""
    encoding = encode(oracle, tame=True)
    start, moments = no_weights(oracle, folds, encoding), second_moments(oracle, encoding)
    surface = Surface(oracle, Slopes(folds, start, encoding), tolerance_for(oracle, 50_000, 1000))
    squares = moments if moments.ndim == 1 else np.diag(moments)
    merit = (surface.at(start).gradient ** 2).sum(axis=1) / (squares + 3 / oracle.n_rows)
    by_column = np.zeros((len(oracle.schema), len(folds)))
    np.maximum.at(by_column, oracle.schema.indices(encoding.owners), merit[:, :-1].T)
    return np.argsort(-by_column, axis=0, kind="stable")[:n_columns].T
