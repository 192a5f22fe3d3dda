"""What the counts in a cell say about the true classes there."""

import numpy as np

from statquery.evidence import FlipMatrix
from statquery.learners.readable.cuts import fits

PRIOR_ROWS = 2.0  # Laplace's rule, for two classes


class CellLikelihood:
    """The last axis of `counts` is `Evidence.outcomes`: the labels under each of `strata`."""

    def __init__(self, strata: np.ndarray) -> None:
        self.strata, self.n_classes = strata, strata.shape[1]
        self.chances = np.hstack(list(strata))  # (classes, outcomes)
        # Unbiased weights over their variance, so that they count in rows with clean labels.
        inverses = [FlipMatrix(flips).inverse for flips in strata]
        self.weights = np.vstack([u / np.abs(u).sum(axis=1).mean() ** 2 for u in inverses])
        self.model = np.array([self.chances.T, self.weights])

    def fits(self, counts: np.ndarray) -> np.ndarray:
        """The log-likelihood of each cell's counts, under shares fitted to them."""
        return fits(np.ascontiguousarray(counts), self.model)

    def gain(self, whole: np.ndarray, side: np.ndarray) -> float:
        """The log-likelihood won by giving `side` shares of its own."""
        return float(self.fits(np.array([side, whole - side, whole])) @ (1, 1, -1))

    def unexplained(self, counts: np.ndarray) -> float:
        """The log-likelihood that knowing each row's true class would win."""
        shares, rows = self.shares(counts), counts.reshape(-1, self.n_classes).sum(axis=1)
        at_best = rows @ (self.strata * np.log(self.strata + 1e-12)).sum(axis=2) @ shares
        return float(at_best - self.log_likelihood(counts, shares))

    def shares(self, counts: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
        """The probabilities of the true classes, shrunk toward `prior`."""
        masses = (counts @ self.weights).clip(0)
        masses += PRIOR_ROWS * (1 / self.n_classes if prior is None else prior)
        return masses / masses.sum(axis=-1, keepdims=True)

    def log_likelihood(self, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return (counts * np.log(shares @ self.chances + 1e-6)).sum(axis=-1)

    def versus_rest(self, k: int, shares: np.ndarray) -> tuple[CellLikelihood, np.ndarray]:
        """The likelihood of "is it class k?", and the matrix that merges classes to match."""
        merge = np.eye(2)[(np.arange(len(shares)) == k).astype(int)]
        joint = merge.T @ (shares[:, None] * self.strata) @ merge
        strata = joint / joint.sum(axis=2, keepdims=True)
        strata[strata.trace(axis1=1, axis2=2) < 1.02] = np.eye(2)  # label k says nothing of class k
        return CellLikelihood(strata), merge
