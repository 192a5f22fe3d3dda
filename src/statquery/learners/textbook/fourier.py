"""The low-degree algorithm of Linial, Mansour and Nisan, on product distributions."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from statquery.expressions import Encoding, Linear, Literals
from statquery.learners.textbook.limits import check_accuracy, check_count, note, supported
from statquery.learners.textbook.literals import kept, literals_of, products_of
from statquery.learners.textbook.perceptron import halfspace
from statquery.oracles import Oracle
from statquery.queries import Events, Gram

MAX_COEFFICIENTS = 200  # the largest are kept, if more are significant on a sample
MAX_CHANGE_OF_BASIS = 20_000_000


@dataclass(frozen=True)
class Spectrum:
    """Coefficients in the basis psi_S, the product over S of (x_i - p_i) / sqrt(p_i (1 - p_i)).

    `sets` are rows of literals, the empty set first. Row S of `basis` writes psi_S in the
    monomials of `sets`, and `moments` is E[y monomial], for y of -1 or 1.
    """

    sets: np.ndarray
    basis: Any
    moments: np.ndarray
    label: np.ndarray  # E[y psi_S]
    constant: np.ndarray  # E[psi_S]: 0 for non-empty S, if the variables are independent


def means_of(oracle: Oracle, literals: Literals, tolerance: float) -> np.ndarray:
    """Each condition's probability; 0 for those that are all but constant."""
    conditions = np.arange(0, len(literals), 2)[:, None]
    p = oracle.measure(Events(literals, conditions), tolerance / 2).sum(axis=1)
    return np.where(np.minimum(p, 1 - p) > max(2 * tolerance, 10 / max(oracle.n_rows, 40)), p, 0)


def spectrum(
    oracle: Oracle, literals: Literals, p: np.ndarray, degree: int, tolerance: float
) -> Spectrum:
    """All coefficients up to `degree`, each within `tolerance`, on the conditions with p > 0."""
    from scipy import sparse

    variables = np.flatnonzero(p)
    sets = np.pad(products_of(2 * variables, degree), [(1, 0), (0, 0)], constant_values=-1)
    mean = np.append(p, 0)[sets // 2]  # padding has mean 0 and spread 1
    spread = np.where(sets < 0, 1, np.sqrt(mean * (1 - mean)))
    keys = _keys(sets)
    order, entries = np.argsort(keys), []
    for chosen in map(np.array, product([False, True], repeat=sets.shape[1])):
        rows = np.flatnonzero((sets[:, ~chosen] >= 0).all(axis=1))
        factors = np.where(chosen, 1, -mean[rows]) / spread[rows]
        subsets = order[np.searchsorted(keys[order], _keys(np.where(chosen, sets[rows], -1)))]
        entries.append((factors.prod(axis=1), rows, subsets))
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    basis = sparse.csr_array((values, tuple(places)), (len(sets), len(sets)))
    table = oracle.measure(Events(literals, sets), tolerance / 2 / abs(basis).sum(axis=1).max())
    moments = table[:, 1] - table[:, 0]
    return Spectrum(sets, basis, moments, basis @ moments, basis @ table.sum(axis=1))


def learn(oracle: Oracle, *, degree: int = 2, epsilon: float = 0.01, delta: float = 0.05) -> Linear:
    """The sign of the Fourier expansion up to `degree`, under a product distribution.

    Two batches ask for the means, then for all N coefficients at tolerance sqrt(epsilon / 8N).
    The error is at most epsilon / 2 plus the weight of the higher coefficients, which is small
    for shallow circuits. Coefficients within the tolerance of zero are left out. A number becomes
    one variable, split at its median.
    """
    check_accuracy(epsilon, delta, degree=degree)
    literals = literals_of(oracle, bins=2)
    degree = min(degree, max(1, len(literals) // 2))
    n = 1 + len(products_of(np.arange(0, len(literals), 2), degree))
    check_count(n * 2**degree, "steps", "Lower degree, or exclude columns", MAX_CHANGE_OF_BASIS)
    tolerance = math.sqrt(epsilon / (8 * n))
    p = means_of(oracle, literals, tolerance / n)
    found = spectrum(oracle, literals, p, degree, tolerance)
    tolerance = 2 * supported(oracle, tolerance / 2, n, delta)
    large = np.abs(found.label) > tolerance
    if math.isfinite(oracle.n_rows) and large.sum() > MAX_COEFFICIENTS:
        note("coefficients", f"Only the {MAX_COEFFICIENTS} largest coefficients were kept.")
        large[np.argsort(-np.abs(found.label))[MAX_COEFFICIENTS:]] = False
    weights = found.basis.T @ (found.label * large)
    used = np.flatnonzero(weights[1:]) + 1
    terms = (literals.term(row) for row in found.sets[used])
    features = kept(oracle, found.sets[used].tobytes(), lambda: Encoding.plain((), tuple(terms)))
    if len(used) and np.abs(found.constant[1:]).max() > max(2 * tolerance, 0.1):
        note("product", "The columns are not independent, so least squares set the weights.")
        gram = oracle.measure(Gram(features), tolerance / n)
        fitted = np.linalg.lstsq(gram, found.moments[np.append(used, 0)], rcond=1e-5)[0]
        return halfspace(features, fitted[:-1], fitted[-1])
    return halfspace(features, weights[used], weights[0])


def _keys(sets: np.ndarray) -> np.ndarray:
    """A value for each row that sorts, and that is equal for equal sets."""
    ordered = np.ascontiguousarray(np.sort(sets, axis=1), np.int32)
    return ordered.view(f"S{4 * sets.shape[1]}").ravel()
