"""Settling the noise, learning under it, and judging the result on held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from statquery.errors import listed, warn
from statquery.learners import registry
from statquery.learners.auto import pilot
from statquery.learners.fitted import Fitted
from statquery.learners.information import crowding
from statquery.metrics.suspects import Calibration
from statquery.metrics.truth import extremes, mistakes_follow_features
from statquery.noise.estimation import Estimator, estimator, stated_noise, voted_noise
from statquery.noise.forms import Unknown, interpret
from statquery.noise.gold import Gold
from statquery.noise.model import Noise
from statquery.noise.tails import FEW_ROWS, Tails
from statquery.oracles import Oracle
from statquery.progress import advance
from statquery.queries.predictions import OutOfFold, Predictor

Learn = Callable[[Oracle, Noise], Fitted]
# The Bayes factor from which the pilot's word is enough. Below it, flips must also show in a model
# that assumed none: one that assumes flips stops ranking at their level, and so confirms itself.
DECISIVE = 100
NO_PILOT = 2  # times `MANY_CLASSES`, from which a pilot is seldom decisive, and as slow as the fit
WORTH_A_REFIT = 0.05  # the share of a class that a better estimate must move


def learn_under_noise(
    oracle: Oracle, learn: Learn, noise: Any, flexible: bool
) -> tuple[Fitted, Noise, Gold | None]:
    """`learn` takes the corrected oracle. `flexible` says that its scores can measure the noise."""

    def under(noise: Noise) -> Fitted:
        doubts = [] if flexible else [each.inverse for each in extremes(noise)]
        return learn(oracle.assuming(votes or noise.matrix, doubts), noise)

    form, votes = interpret(noise, oracle.classes), votes_to_weigh(oracle, noise)
    if not flexible or not isinstance(form, Unknown) or votes:
        settled, gold = settle(oracle, noise)
        fitted = under(settled)
    elif crowding(oracle) >= NO_PILOT and not oracle.n_gold and form.only is None:
        fitted, gold = under(stated_noise(oracle, np.eye(len(oracle.classes)))), None
        settled = _first_look(oracle, form, fitted.out_of_fold).noise()
        fitted = under(settled) if settled.rates.any() else fitted
    else:
        first = _first_look(oracle, form, pilot_of(oracle))
        settled, gold = _assumed(first), first.gold
        fitted = under(settled)
        if not first.measured:
            assumed, settled = settled, first.adding(Tails.of(oracle, fitted.out_of_fold)).noise()
            fitted = under(settled) if _moved(assumed, settled) else fitted
    return fitted, settled, gold


def settle(
    oracle: Oracle, noise: Any, predictor: Predictor | None = None
) -> tuple[Noise, Gold | None]:
    """The noise model, and the verdict on the checked rows, by `predictor` or else by a pilot."""
    form = interpret(noise, oracle.classes)
    if not isinstance(form, Unknown) or votes_to_weigh(oracle, noise):
        gold = Gold.of(oracle, predictor or pilot_of(oracle)) if oracle.n_gold else None
        if isinstance(form, Unknown):
            return voted_noise(oracle, form, gold), gold
        return stated_noise(oracle, form, gold), gold
    first = _first_look(oracle, form, predictor or pilot_of(oracle))
    noise = first.noise()
    if predictor is not None or noise.verdict != "found":
        return noise, first.gold
    if oracle.aggregates_only:  # no second opinion is to be had
        return _assumed(first), first.gold
    if not _is_decisive(first):
        second = registry.find("auto", {}, "quick")(oracle, oracle.folds()).out_of_fold
    elif len(oracle.classes) > 2 and noise.rows_to_settle:
        # The first pilot took flips between particular classes for a likeness between them.
        second = pilot_of(oracle.assuming(noise.matrix))
    else:
        return noise, first.gold
    return first.adding(Tails.of(oracle, second)).noise(), first.gold


def votes_to_weigh(oracle: Oracle, noise: Any) -> Any:
    """Any `noise` but "auto" speaks of the combined labels, and takes the votes' place."""
    return oracle.votes if isinstance(noise, str) and noise == "auto" else None


def calibrated(oracle: Oracle, predictor: Predictor, noise: Any, settled: Noise) -> Calibration:
    if (votes := votes_to_weigh(oracle, noise)) and mistakes_follow_features(oracle, predictor):
        votes = votes.as_rules()
    return Calibration.of(oracle, predictor, votes or settled)


def pilot_of(oracle: Oracle) -> OutOfFold:
    """A quick model that has seen no check."""
    advance("Measuring the noise")
    # Where boosting is out of reach, a tree's purest leaves must do.
    learn = registry.find("tree", {"max_leaves": 64}) if oracle.aggregates_only else pilot
    blind, folds = oracle.blind().assuming(oracle.noise), oracle.folds()
    key = "pilot", oracle.noise.tobytes(), folds.held_out
    return oracle.once(key, lambda: learn(blind, folds).out_of_fold)


def _first_look(oracle: Oracle, unknown: Unknown, predictor: Predictor) -> Estimator:
    counts = oracle.given_counts()
    if rare := [repr(oracle.classes[k]) for k in np.flatnonzero(counts * (counts < FEW_ROWS))]:
        warn(
            f"Fewer than {FEW_ROWS} rows are labelled {listed(rare)}, too few to estimate a flip "
            "rate. Add rows, merge rare classes, or state the rates with noise=."
        )
    gold = Gold.of(oracle, predictor) if oracle.n_gold else None
    return estimator(oracle, unknown, gold).adding(Tails.of(oracle, predictor))


def _is_decisive(first: Estimator) -> bool:
    return first.measured or first.unknown.only is not None or first.bayes_factor >= DECISIVE


def _assumed(first: Estimator) -> Noise:
    """The noise to train under after the first look: none, unless that look is decisive."""
    return first.noise(flips=_is_decisive(first))


def _moved(first: Noise, second: Noise) -> bool:
    """Whether flips came or went, or a decision between two classes moves far enough.

    A change that is alike for all classes moves no decision, and so counts for little.
    """
    if first.rates.any() != second.rates.any():
        return True
    change = second.rates - first.rates
    gap = 1 - second.rates.mean() * len(change) / (len(change) - 1)
    uneven = np.abs(change - change @ second.shares) @ second.shares
    return bool((uneven + abs(change @ second.shares) / 4) / max(gap, 0.05) > WORTH_A_REFIT)
