"""For each row, the chance that its label is wrong: Bayes's rule on a held-out prediction."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from statquery.evidence import Checked, Evidence, FlipMatrix
from statquery.expressions.hypotheses import softmax
from statquery.noise.model import Noise
from statquery.oracles import Oracle
from statquery.queries import Block
from statquery.queries.predictions import TINY, Predictions, PredictionSum, Predictor

DOUBT = 1e-4  # no prediction is surer than this
TRACE = 1e-7  # a flip rate that flags nothing, but ranks the rows where no noise was found
MAX_STEPS = 12
TOLERANCE = 0.01  # calibration has few parameters, and needs no more rows than this asks for


@dataclass(frozen=True)
class Calibration:
    """Calibrated probabilities of the true class, `softmax(sharpness * log p + bias)`."""

    predictor: Predictor
    evidence: Evidence
    sharpness: float
    bias: np.ndarray

    @classmethod
    def of(cls, oracle: Oracle, predictor: Predictor, noise: Noise | Evidence) -> Calibration:
        """Calibrated to make the given labels likeliest, by damped Gauss-Newton steps.

        So it does not matter whether `predictor` speaks of the true or of the given label.
        """
        if isinstance(noise, Noise):
            trace = TRACE * (noise.intervals[:, 1:] > 0) * (noise.source != "given")
            noise = FlipMatrix(noise.matrix + trace)
        evidence, highest = Checked(noise) if oracle.n_gold else noise, -np.inf
        best, step = np.zeros((2, len(oracle.classes) + 1))
        for _ in range(MAX_STEPS):
            trial = best + step
            sums = oracle.measure(
                PredictionSum(predictor, partial(_fit, evidence, trial)), TOLERANCE
            )
            if (fit := sums[-1, 0] - trial @ trial / 2) < highest:
                step /= 3
                continue
            best, highest, gradient = trial, fit, sums[-2] - trial
            step = np.linalg.solve(sums[:-2] + np.eye(len(trial)), gradient)
            if step @ gradient < 0.5:
                break
            step /= max(1, np.abs(step).max())
        return cls(predictor, evidence, float(np.exp(best[0])), best[1:])

    def beliefs(self, rows: Block, p: np.ndarray | None = None) -> np.ndarray:
        """Shape (rows, classes): the chance of each true class, by the features and the evidence.

        A pure function of its rows, so it can be streamed. A checked row is certain.
        `p` is what the predictor says of them, if that is known.
        """
        p = self.predictor.predict(rows.frame, rows.part)[0] if p is None else p
        log_p = np.log(p.clip(TINY))
        return self.evidence.posterior(
            rows, softmax((self.sharpness * log_p + self.bias).T) + DOUBT
        )


def _fit(evidence: Evidence, parameters: np.ndarray, rows: Predictions) -> np.ndarray:
    """The gradients' outer product, then their sum, then a row that starts with the likelihood."""
    sharpness = np.exp(parameters[0])
    p = softmax((sharpness * rows.log_p + parameters[1:]).T)
    joint = p * rows.likelihood(evidence)
    q = joint.sum(axis=1, keepdims=True) + TINY
    pull = joint / q - p
    gradients = np.c_[sharpness * np.einsum("nk,nk->n", pull, rows.log_p), pull]
    fit = np.eye(1, len(parameters)) * np.log(q).sum()
    return np.vstack([gradients.T @ gradients, gradients.sum(axis=0), fit])
