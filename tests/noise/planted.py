"""Tables with a planted flip matrix."""

import numpy as np


def blobs(matrix, n=6000, seed=0, apart=8.0):
    """Features, given and true labels, for classes around the corners of a simplex."""
    rng, matrix = np.random.default_rng(seed), np.asarray(matrix)
    true = rng.integers(len(matrix), size=n)
    X = rng.normal(size=(n, len(matrix))) + apart / np.sqrt(2) * np.eye(len(matrix))[true]
    given = (rng.random((n, 1)) > matrix.cumsum(axis=1)[true, :-1]).sum(axis=1)
    return X, given, true


def only(rows, values):
    """`values` on `rows`, and missing elsewhere."""
    gold = np.full(len(values), np.nan)
    gold[rows] = np.asarray(values)[rows]
    return gold
