"""The noise model that the evidence supports: what was given, checked rows, and tails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statquery.evidence import tamed
from statquery.noise import posterior
from statquery.noise.forms import Unknown
from statquery.noise.gold import Gold
from statquery.noise.matrices import MAX_INFLATION, with_rates
from statquery.noise.model import Noise
from statquery.noise.prior import PRIOR, RATES, TREE_PRIOR, Prior
from statquery.noise.tails import Tails
from statquery.oracles import Oracle

TAILS_FLOOR = 0.02  # of their likelihood beside checked rows, which may so overrule them
# Times the pilot's weight. The full model ranks better, but alone it finds more false flips.
SECOND_LOOK = 3
MAX_INFLATION_ONE_SIDED = 400  # beside a class known to be clean, a high rate can swap nothing


@dataclass(frozen=True)
class Estimator:
    """The flip rates by each model's `tails`, and by the checked rows.

    The models must be flexible: a simple one's misfit would pass for noise.
    """

    classes: tuple[object, ...]
    counts: np.ndarray  # of the given labels
    unknown: Unknown
    prior: Prior
    gold: Gold | None = None
    tails: Sequence[Tails] = ()

    def adding(self, tails: Tails) -> Estimator:
        return replace(self, tails=(*self.tails, tails))

    @property
    def measured(self) -> bool:
        """Whether the checked rows set the rates."""
        return self.gold is not None and (self.gold.decisive or not self.tails)

    @cached_property
    def bayes_factor(self) -> float:
        """For flips, against none. The classes of a table overlap together, so however many
        there are in effect (by Simpson's index), their tails count as two."""
        n_classes = max(2, self.counts.sum() ** 2 / (self.counts**2).sum())
        logs = self._checks + self._tails * 2 / n_classes
        return float(np.exp(min(posterior.log_bayes_factor(logs, self.unknown, self.prior), 700)))

    @property
    def found(self) -> bool:
        """Positive-unlabeled data has flips by definition."""
        return self.unknown.only is not None or self.bayes_factor >= self.prior.bayes_factor

    def noise(self, flips: bool = True) -> Noise:
        """The flips that were found, or without `flips` none."""
        matrix = self.matrix() if flips and self.found else np.eye(len(self.classes))
        rates, logs = 1 - np.diag(matrix), self._checks + (0 if self.measured else self._tails)
        low, high = posterior.rate_intervals(logs, self.unknown).T
        intervals = np.c_[np.minimum(low, rates), np.maximum(high, rates)]
        source, notes = "gold" if self.measured else "estimated", getattr(self.gold, "notes", ())
        counts = tuple(self.counts.tolist())
        return Noise(matrix, intervals, source, self.classes, counts, self.unknown.shared, notes)

    def matrix(self) -> np.ndarray:
        """The flips, given that there are some."""
        rates = posterior.best_rates(self._checks + self._tails, self.unknown, self.prior)
        flows = np.zeros((len(rates),) * 2) if self.measured else self.tails[-1].labels
        if self.gold is not None and self.gold.random:
            flows = flows + self.gold.counts
        matrix = with_rates(posterior.destinations(flows * (not self.unknown.shared)), rates)
        one_sided = self.unknown.only is not None
        return tamed(matrix, MAX_INFLATION_ONE_SIDED if one_sided else MAX_INFLATION)

    @cached_property
    def _checks(self) -> np.ndarray:
        if self.gold is None or not self.gold.random:
            return np.zeros((len(self.classes), len(RATES)))
        return posterior.binomial(*self.gold.effective(self.counts))

    @cached_property
    def _tails(self) -> np.ndarray:
        """A mean of the models' log-likelihoods, since all saw the same labels."""
        gold = self.gold
        if not self.tails or (gold is not None and gold.decisive and gold.dependent):
            return np.zeros_like(self._checks)
        each = [tails.log_likelihoods(self.prior) for tails in self.tails]
        logs = np.average(each, axis=0, weights=SECOND_LOOK ** np.arange(len(each)))
        return np.logaddexp(logs, np.log(TAILS_FLOOR)) if gold is not None and gold.random else logs


def estimator(oracle: Oracle, unknown: Unknown, gold: Gold | None) -> Estimator:
    prior = TREE_PRIOR if oracle.aggregates_only else PRIOR
    return Estimator(oracle.classes, oracle.table_counts(), unknown, prior, gold)


def voted_noise(oracle: Oracle, unknown: Unknown, gold: Gold | None) -> Noise:
    """How the combined labels err: by the checked rows if they can say, and else by the votes.

    The votes' intervals run from no random mistakes to twice the odds of one. They widen those
    of the metrics, and are no bounds.
    """
    if gold is not None and gold.decisive:
        return estimator(oracle, unknown, gold).noise()
    assert oracle.votes is not None
    noise = stated_noise(oracle, oracle.votes.noise, gold)
    rates, factors = noise.rates[:, None], np.array([0, 2])
    return noise.replace(source="votes", intervals=rates * factors / (1 + rates * (factors - 1)))


def stated_noise(oracle: Oracle, stated: np.ndarray | Noise, gold: Gold | None = None) -> Noise:
    """A matrix, obeyed exactly, or an earlier estimate with its intervals."""
    if not isinstance(stated, Noise):
        rates = Noise(stated, stated, "given").rates
        stated = Noise(stated, np.c_[rates, rates], "given", pooled=True)
    counts, notes = tuple(oracle.table_counts().tolist()), gold.notes if gold else ()
    return stated.replace(classes=oracle.classes, counts=counts, notes=notes)
