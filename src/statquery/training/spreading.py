"""Spreading each check to the rows that are like it.

A Gaussian process learns the residual, a checked row's true class less what was believed of it.
Its kernel is a weighted sum over the respects of `Likeness`, and the weights maximise the marginal
likelihood (Rasmussen and Williams 2006, sections 2.2 and 5.4). Where the checks show no pattern,
the weights shrink and the beliefs stay what they were.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from statquery.evidence import Beliefs, Evidence
from statquery.expressions import Blend, Linear, Score, Softmax
from statquery.expressions.hypotheses import softmax
from statquery.features.frame import Frame
from statquery.learners import registry
from statquery.learners.fitted import Fitted
from statquery.noise.estimation import estimator
from statquery.noise.forms import interpret
from statquery.noise.gold import Gold
from statquery.noise.held_out import held_out_sum
from statquery.noise.model import Noise
from statquery.oracles import Oracle, Sample
from statquery.oracles.checked import only_checked
from statquery.progress import advance
from statquery.queries import Block
from statquery.queries.predictions import TINY, Predictions
from statquery.sources.layout import take
from statquery.sources.memory import MemorySource
from statquery.sources.source import by_chunk
from statquery.training.likeness import Described, Likeness
from statquery.training.pipeline import (
    Learn,
    calibrated,
    learn_under_noise,
    pilot_of,
    settle,
)

NOISE = 0.3  # the expected variance of a check about the process, in the units of the weights
FIRMNESS = 1.0  # how many degrees of freedom the expected weights count for
TUNED_CHECKS, MOST_CHECKS = 300, 2000  # the cost grows with their cubes; all others still count
FEWEST_CHECKS = 5
TRUSTED_CHECKS = 80  # fewer cannot tell a pattern from luck, and are spread only in proportion
# Rows x checks that are compared at once: to stay in the cache, and for texts, where each step
# also pays for the whole vocabulary.
CELLS, TEXT_CELLS = 150_000, 2_000_000
# Beliefs are no finer than the checks, so a large table is thinned: to so many rows for each check,
# to the second figure at least, and for the models that are only judged to the third.
ROWS_PER_CHECK, BELIEVED_ROWS, JUDGED_ROWS = 1000, 200_000, 60_000
DOUBT = 1e-4
OWN_CHECKS = 30  # from which they train a model of their own too
OWN_SHARE = 0.5  # expected, in the beliefs
OWN_FIRMNESS = 2.0  # the summed squared difference between the two that this expectation is worth
OVERRULING_Z = 1.64  # by which the checks must favour spreading over flips that the labels showed
FACTORS = np.geomspace(0.03, 1.5, 30)  # on the scores, of which the best is taken
NOTE = "The checks show that errors depend on the row, so each was spread to the rows like it."


@dataclass(frozen=True)
class Spread:
    """The process, given `checked` rows with these `residuals` and `kernels` between them."""

    likeness: Likeness
    checked: Described
    residuals: np.ndarray
    kernels: np.ndarray
    own: Any = None  # a model of the checked rows alone, and its share in the beliefs
    share: float = 0.0

    @classmethod
    def of(cls, likeness: Likeness, whole: Block, rows: np.ndarray) -> Spread:
        assert whole.gold is not None
        checked = likeness.describe(take(whole, rows))
        residuals = np.eye(whole.n_classes)[whole.gold[rows]] - checked.prior
        return cls(likeness, checked, residuals, likeness.between(checked, checked))

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each kernel and then the noise, by fixed-point steps with the scale profiled out."""
        weights = expected = np.r_[self.likeness.expected, NOISE]
        some = slice(TUNED_CHECKS)
        residuals = self.residuals[some]
        if (n := len(residuals)) < 2 * FEWEST_CHECKS or np.abs(residuals).max() < 0.5:
            return weights
        kernels = np.concatenate([self.kernels[:, some, some], np.eye(n)[None]])
        n_outputs = min(residuals.shape[1] - 1, 2)  # a row is rarely in doubt between more classes
        for _ in range(10):
            inverse = np.linalg.inv(np.tensordot(weights, kernels, 1))
            duals = inverse @ residuals
            explained = np.tensordot(kernels, duals @ duals.T) * n / np.vdot(duals, residuals)
            up = n_outputs * weights * explained.clip(0) + FIRMNESS * expected / weights
            down = (
                n_outputs * weights * np.tensordot(kernels, inverse) + FIRMNESS * weights / expected
            )
            weights = weights * (up / down) ** 0.7
        return weights

    @cached_property
    def inverse(self) -> np.ndarray:
        covariance = self.weighed(self.kernels) + self.weights[-1] * np.eye(len(self.checked))
        return np.linalg.inv(covariance)

    @cached_property
    def duals(self) -> np.ndarray:
        return self.inverse @ self.residuals

    def weighed(self, kernels: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights[:-1].astype(np.float32), kernels, 1)

    def chances(self, rows: Described, kernels: np.ndarray, caution: float = 1) -> np.ndarray:
        """For unchecked rows, with these `kernels` to the checked ones."""
        return _nearest_chances(rows.prior + self.weighed(kernels) @ self.duals * caution)

    def beliefs(self, rows: Block) -> np.ndarray:
        """Shape (rows, classes). A pure function of its rows, of which a checked one is certain."""
        return self.on(rows.frame, self.likeness.describe(rows), rows.gold)

    def on(self, frame: Frame, rows: Described, gold: Any) -> np.ndarray:
        cells = CELLS if all(right is None for _, right in rows.matrices) else TEXT_CELLS
        step, beliefs = cells // (len(self.checked) + 1), np.empty(rows.prior.shape)
        caution = min(len(self.checked) / TRUSTED_CHECKS, 1)
        for start in range(0, len(rows), step):
            some = rows.take(chunk := slice(start, start + step))
            beliefs[chunk] = self.chances(some, self.likeness.between(some, self.checked), caution)
        if self.share:
            beliefs += self.share * (self.own.probabilities(frame) - beliefs)
        if gold is not None:
            beliefs[gold >= 0] = np.eye(rows.prior.shape[-1])[gold[gold >= 0]]
        return beliefs

    def left_out(self) -> np.ndarray:
        """Each check's chances, by all the others."""
        missed = self.duals / self.inverse.diagonal()[:, None]
        return _nearest_chances(self.checked.prior + self.residuals - missed)

    def with_own_model(self, oracle: Oracle, checked: Block) -> Spread:
        """Stacked with the default learner on the `checked` rows alone. A kernel weighs all columns
        alike, where trees find the few that matter. On text alone the two would be the same."""
        if np.sum(checked.y >= 0) < OWN_CHECKS or len(oracle.schema) == len(oracle.schema.prose):
            return self
        alone = only_checked(oracle).within(oracle.parts)
        own, chances = registry.find("auto", {})(alone, alone.folds(True)), self.left_out()
        lead = own.out_of_fold.predict(checked.frame, checked.part)[0] - chances
        pull = np.vdot(lead, self.checked.prior + self.residuals - chances)
        share = (pull + OWN_FIRMNESS * OWN_SHARE) / (np.vdot(lead, lead) + OWN_FIRMNESS)
        return replace(self, own=own.hypothesis, share=float(np.clip(share, 0, 1)))


def _nearest_chances(values: np.ndarray) -> np.ndarray:
    """Each row's projection on the simplex, kept away from certainty."""
    ordered = -np.sort(-values, axis=1)
    shift = ((ordered.cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)).max(axis=1)
    return (1 - DOUBT) * (values - shift[:, None]).clip(0) + DOUBT / values.shape[1]


def unchecked_likeness(source: MemorySource, oracle: Oracle) -> Likeness:
    """By the default model as it is without any check, or on a large table by the pilot."""

    def compute() -> Likeness:
        learn, blind = registry.find("auto", {}, "quick"), oracle.blind()
        if source.n_rows > JUDGED_ROWS:
            settled = settle(blind, "auto", predictor := pilot_of(blind))[0]
        else:
            fitted, settled, _ = learn_under_noise(
                blind, lambda own, _: learn(own, own.folds()), "auto", True
            )
            predictor = fitted.out_of_fold
        return Likeness.of(source, blind, calibrated(blind, predictor, "auto", settled))

    return oracle.once("likeness", compute)


def checked_rows(source: MemorySource) -> np.ndarray:
    """Those that are spread, in random order."""
    gold, weight = source.whole.gold, source.whole.weight
    assert gold is not None
    rows = np.flatnonzero((gold >= 0) & (weight is None or weight > 0))
    return np.random.default_rng(0).permutation(rows)[:MOST_CHECKS]


def spread_checks(source: MemorySource, oracle: Oracle, hidden: int = 0) -> Spread:
    """All but those in the parts `hidden`."""
    rows = checked_rows(source)
    rows = rows[source.part[rows] & hidden == 0]
    spread = Spread.of(unchecked_likeness(source, oracle), source.whole, rows)
    return spread.with_own_model(oracle.within(~hidden), take(source.whole, rows))


def depends_on_row(source: MemorySource, oracle: Oracle, noise: Any) -> bool:
    """Whether spreading predicts the checks better than the flip matrix or the votes do.

    Never for stated noise, nor for a column of checks that were picked by some unknown rule.
    """
    if not isinstance(noise, str) or noise != "auto":
        return False
    if len(rows := checked_rows(source)) < FEWEST_CHECKS:
        return False
    pilot = pilot_of(blind := oracle.blind())
    settled, gold = settle(oracle, noise, pilot)
    if source.checks is None and not (gold and gold.random):
        return False
    if not oracle.given_counts().all():  # only checks know the class
        return True
    advance("Looking for patterns in the errors")
    alone = settle(blind, noise, pilot)[0]
    likeness = Likeness.of(source, blind, calibrated(blind, pilot, noise, alone))
    block = take(source.whole, rows)
    assert block.gold is not None
    rival = calibrated(blind, pilot, noise, settled).beliefs(block)
    truth, chances = (
        np.eye(block.n_classes)[block.gold],
        Spread.of(likeness, source.whole, rows).left_out(),
    )
    lead = ((rival - truth) ** 2 - (chances - truth) ** 2).sum(axis=1)  # in Brier score
    flipped = alone.source == "estimated" and alone.verdict == "found"
    return bool(lead.sum() > DOUBT * len(rows) + flipped * OVERRULING_Z * np.linalg.norm(lead))


def learn_from_checks(
    source: MemorySource, oracle: Oracle, learn: Learn, judged: bool = True
) -> tuple[Fitted, Noise, Gold | None]:
    """Learn from every row's belief, with or without a label.

    A check reaches far beyond its own fold. So to be `judged`, each fold's model is learned anew,
    from beliefs that none of the fold's checks went into.
    """
    settled, gold = settle(oracle, "auto", pilot_of(oracle))
    if gold is not None and gold.decisive:  # the labels' own hints of flips no longer count
        settled = estimator(oracle, interpret("auto", oracle.classes), gold).noise()  # type: ignore[arg-type]
    folds, taught = oracle.blind().folds(), partial(_taught, source, oracle, learn, settled)
    hidden = folds.held_out if judged else ()
    if len(source.whole) <= JUDGED_ROWS:
        fitted, *others = taught(source, [0, *hidden])
    else:
        rows = max(BELIEVED_ROWS, ROWS_PER_CHECK * source.n_gold)
        [fitted] = taught(source.thinned(rows), [0])
        others = taught(source.thinned(JUDGED_ROWS), hidden) if judged else []
    if judged:
        fitted = replace(fitted, folds=folds, fold_models=tuple(f.fold_models[0] for f in others))
    return replace(fitted, notes=(NOTE, *fitted.notes)), settled, gold


def _taught(
    source: MemorySource,
    oracle: Oracle,
    learn: Learn,
    settled: Noise,
    rows: MemorySource,
    hidden: Sequence[int],
) -> list[Fitted]:
    """A fit to the beliefs on `rows` for each of `hidden`: parts whose checks it may not use."""
    likeness, whole = unchecked_likeness(source, oracle), rows.whole
    spreads = [spread_checks(source, oracle, own) for own in hidden]

    def believe(chunk: slice) -> np.ndarray:
        block = take(whole, chunk)
        seen = likeness.describe(block)
        golds = [np.where(block.within(own), -1, block.gold) for own in hidden]  # type: ignore[arg-type]
        beliefs = [
            spread.on(block.frame, seen, own) for spread, own in zip(spreads, golds, strict=True)
        ]
        return np.stack([seen.prior, *beliefs], axis=1, dtype=np.float32)

    advance("Spreading the checks")
    prior, *beliefs = by_chunk(believe, whole, source.threads).clip(DOUBT**2).swapaxes(0, 1)
    sample = Sample(rows.filled(prior.argmax(axis=1)), oracle.seed)
    sample.ledger = oracle.ledger
    oracles = (
        Oracle(sample, Beliefs(b)).holding_out(p) for b, p in zip(beliefs, hidden, strict=True)
    )
    return [_tempered(own, learn(own, settled)) for own in oracles]


def _tempered(oracle: Oracle, fitted: Fitted) -> Fitted:
    """With scores scaled until the held-out probabilities match the beliefs. No decision moves."""
    if not all(isinstance(own, Softmax) for own in (fitted.hypothesis, *fitted.fold_models)):
        return fitted
    fits = held_out_sum(oracle, fitted.out_of_fold, partial(_fits, oracle.evidence))
    scores = [
        _scaled(score, FACTORS[fits.argmax()], len(oracle.classes)) for score in fitted.scores
    ]
    return replace(Fitted.of_scores(fitted.folds, scores), notes=fitted.notes)


def _fits(evidence: Evidence, rows: Predictions) -> np.ndarray:
    beliefs = rows.weight[:, None] * rows.unbiased(evidence)
    return np.array([np.vdot(beliefs, np.log(softmax(f * rows.log_p.T) + TINY)) for f in FACTORS])


def _scaled(score: Score, factor: float, n_classes: int) -> Score:
    if isinstance(score, Blend | Linear):
        return score.replace(weights=float(factor) * score.weights, bias=float(factor) * score.bias)
    return Blend((score,), np.array([factor]), np.zeros(n_classes if n_classes > 2 else 1))
