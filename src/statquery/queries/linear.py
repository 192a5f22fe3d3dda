"""The likelihood of linear models, for all folds in one pass."""

from dataclasses import dataclass

import numpy as np

from statquery.expressions import Features, Score
from statquery.node import Node
from statquery.queries.block import Block
from statquery.queries.likelihood import Folds, Likelihood


@dataclass(frozen=True, eq=False)
class Smooth(Likelihood):
    """A model with some `weights` for each fold.

    The answer has a row per fold: the log-likelihood of its training rows, that of its held-out
    rows, and then the gradient of the first, flattened.
    """

    folds: Folds
    weights: np.ndarray

    def scores(self, block: Block) -> np.ndarray:
        """Float32, of shape (folds, outputs, rows)."""
        raise NotImplementedError

    def gradient(self, block: Block, slopes: np.ndarray) -> np.ndarray:
        """The chain rule: from slopes by score to slopes by weight."""
        raise NotImplementedError

    def on(self, block: Block) -> np.ndarray:
        fit, slopes = self.judge(self.scores(block), block.evidence)
        training, testing = self.folds.weights(block, self.parts)
        slopes *= training[:, None]
        fits = [(fit * weight).sum(axis=1, dtype=float) for weight in (training, testing)]
        return np.column_stack([*fits, self.gradient(block, slopes).reshape(len(fit), -1)])


@dataclass(frozen=True, eq=False)
class Slopes(Smooth):
    """Linear in `features`: weights have shape (folds, outputs, features + 1), the bias last."""

    features: Features

    def scores(self, block: Block) -> np.ndarray:
        flat = self.weights.reshape(-1, self.weights.shape[2]).astype(np.float32)
        scores = np.add(flat[:, :-1] @ self.features.matrix(block.frame).T, flat[:, -1:], order="C")
        return scores.reshape(*self.weights.shape[:2], len(block))

    def gradient(self, block: Block, slopes: np.ndarray) -> np.ndarray:
        flat = slopes.reshape(-1, len(block))
        return np.column_stack([flat @ self.features.matrix(block.frame), flat.sum(axis=1)])


class Panel(Node):
    """Several models' verdicts on rows that they never saw: `members[model][fold]`."""

    folds: Folds
    members: tuple[tuple[Score, ...], ...]
    n_outputs: int

    def scores(self, block: Block) -> np.ndarray:
        """Shape (models, outputs, rows); zero for rows that no fold holds out."""

        def compute() -> np.ndarray:
            out = np.zeros((len(self.members), self.n_outputs, len(block)), np.float32)
            for fold, parts in enumerate(self.folds.held_out):
                rows = np.flatnonzero(block.within(parts))
                for own, member in zip(out, self.members, strict=True):
                    own[:, rows] = member[fold].scores(block.frame, rows)
            return out

        return block.frame.cached(self, compute)


@dataclass(frozen=True, eq=False)
class Mixture(Smooth):
    """A weighted sum of a panel's scores: weights have shape (folds, models + outputs)."""

    panel: Panel

    def scores(self, block: Block) -> np.ndarray:
        scores, weights = self.panel.scores(block), self.weights.astype(np.float32)
        mixed = weights[:, : len(scores)] @ scores.reshape(len(scores), -1)
        return mixed.reshape(-1, *scores.shape[1:]) + weights[:, len(scores) :, None]

    def gradient(self, block: Block, slopes: np.ndarray) -> np.ndarray:
        scores = self.panel.scores(block)
        by_model = slopes.reshape(len(slopes), -1) @ scores.reshape(len(scores), -1).T
        return np.column_stack([by_model, slopes.sum(axis=2)])
