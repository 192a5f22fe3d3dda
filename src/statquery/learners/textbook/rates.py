"""Theorem 3 of Kearns (1998): guess the noise rate, learn, and keep what agrees best."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from statquery.errors import StatqueryError
from statquery.expressions import Const, Expr, Hypothesis, Partition
from statquery.expressions.scored import Predicted
from statquery.features.grid import Grid
from statquery.learners.textbook.limits import Record, recording
from statquery.oracles import Oracle
from statquery.oracles.reuse import fingerprint, reusing
from statquery.progress import advance
from statquery.queries import Histogram

Learn = Callable[[Oracle], Iterable[Hypothesis]]
DOUBLINGS = 6  # labels that are pure noise never certify a bound
GUESSES_PER_DOUBLING = 4
MAX_GUESSES = 100_000


@dataclass(frozen=True)
class Trial:
    """A hypothesis learned at a guessed `rate`, and how it does on held-out rows.

    `disagreement` is with the given labels, and estimates the true rate from above.
    """

    hypothesis: Hypothesis
    rate: float
    error: float
    disagreement: float
    learn: Learn
    record: Record


def best_of(trials: Sequence[Trial]) -> Trial:
    """Of equally good trials, the smallest, then the one that guessed its own disagreement."""
    least = min(trial.error for trial in trials)
    tied = (trial for trial in trials if trial.error <= least + 1e-12)
    return min(tied, key=lambda t: (t.hypothesis.size, abs(t.rate - t.disagreement)))


def rate_grid(bound: float, tolerance: float) -> np.ndarray:
    """Rates from 0 to `bound`, one of which biases no probability by more than tolerance / 2."""
    if not (0 <= bound < 0.5 and tolerance > 0):
        raise StatqueryError(
            f"bound={bound!r} must be from 0 to below 0.5, and tolerance={tolerance!r} above 0."
        )
    steps = math.ceil(-math.log(1 - 2 * bound) / math.log1p(tolerance))
    if steps > MAX_GUESSES:
        raise StatqueryError(f"That makes {steps:,} rates; the limit is {MAX_GUESSES:,}.")
    return np.append((1 - (1 + tolerance) ** -np.arange(steps, dtype=float)) / 2, bound)


def cell_masses(
    oracle: Oracle, cell: Expr, n_cells: int, tolerance: float | None = None
) -> np.ndarray:
    """Shape (cells, classes): Pr[cell, label], each the sum of two answers."""
    schema = oracle.schema
    one_bin = Grid(schema.names[:1], schema.kinds[:1], np.empty(0), np.zeros(2, int), ((),))
    return oracle.measure(Histogram(one_bin, cell, n_cells), tolerance).sum(axis=1)


def confusion(oracle: Oracle, hypothesis: Hypothesis) -> np.ndarray:
    """Shape (classes, classes): Pr[prediction, label]."""
    eye = np.eye(len(oracle.classes))
    if not isinstance(hypothesis, Partition):
        return cell_masses(oracle, Predicted(hypothesis), len(eye))
    return eye[:, hypothesis.labels] @ cell_masses(oracle, hypothesis.cell, len(hypothesis.labels))


class Search:
    """Runs of `learn` on the `training` rows under guessed rates, judged on the `held_out` rows.

    Runs share their sums, so a query reads the rows once, however many guesses ask it. With one
    rate for all classes the least error is the least disagreement, whatever that rate is. If the
    oracles assume uneven rates, guesses keep their proportions and errors are corrected by them.
    `rivals` are further learners to run under each guess.
    """

    def __init__(
        self, learn: Learn, training: Oracle, held_out: Oracle, rivals: Sequence[Learn] = ()
    ) -> None:
        self.learners, self.training, self.held_out = [learn, *rivals], reusing(training), held_out
        self.trials: list[Trial] = []
        self._judged: dict[Hashable, tuple[float, float]] = {}
        self._tried: set[float] = set()
        k = len(training.classes)
        self._chance = 1 - 1 / k  # the rate at which labels say nothing
        flips = (training.noise + 0.01 / k) * (1 - np.eye(k))
        self._direction = (flips - np.diag(flips.sum(axis=1))) / flips.sum(axis=1).mean()

    @property
    def best(self) -> Trial:
        return best_of(self.trials)

    def run(self, oracle: Oracle | None = None, learners: Sequence[Learn] = ()) -> None:
        """Learn under one flip matrix: by default the one that `training` assumes."""
        oracle = oracle or self.training
        rate = float(1 - np.diag(oracle.noise).mean())
        for learn in learners or self.learners:
            with recording() as record:
                hypotheses = list(learn(oracle))
            for hypothesis in hypotheses:
                self.trials.append(Trial(hypothesis, rate, *self._judge(hypothesis), learn, record))

    def _judge(self, hypothesis: Hypothesis) -> tuple[float, float]:
        if (key := fingerprint(hypothesis)) not in self._judged:
            table = confusion(self.held_out, hypothesis)
            self._judged[key] = 1 - np.trace(table), 1 - np.trace(table @ self.held_out.noise)
        return self._judged[key]

    def assuming(self, rate: float) -> Oracle | None:
        """The training rows under a guessed rate, unless no flip matrix has it."""
        noise = np.eye(len(self._direction)) + rate * self._direction
        usable = noise.min() >= 0 and np.linalg.eigvals(noise).real.min() > 1e-3
        return self.training.assuming(noise) if usable else None

    def guess(self, rates: Iterable[float]) -> None:
        """Learn under each rate. A wrong guess may break a learner, and is then passed over."""
        for rate in rates:
            if round(rate, 9) not in self._tried and (guessed := self.assuming(rate)):
                self._tried.add(round(rate, 9))
                advance(f"Trying noise rate {rate:.3f}")
                try:
                    self.run(guessed)
                except ArithmeticError, LookupError, ValueError:
                    if not self.trials:
                        raise

    def bounded(self, bound: float, tolerance: float) -> Trial:
        """Theorem 3's search: every rate on the grid up to `bound`."""
        self.guess(rate_grid(bound, tolerance))
        return self.best

    def doubling(self, tolerance: float, delta: float = 0.05) -> tuple[Trial, float | None]:
        """Laird's doubling, for when no bound is known. Gives the bound too, if it proved one.

        Halve 1 - 2 bound until some hypothesis disagrees with fewer labels than the bound. Each
        halving tries a coarse grid, which is then refined to a step of `tolerance`.
        """
        for j in range(1, DOUBLINGS + 1):
            levels = np.linspace(j - 1, j, GUESSES_PER_DOUBLING + 1)
            self.guess(self._rate(level) for level in levels)
            chances = len(self.trials) * 2**j / delta  # Hoeffding's bound, for every trial at once
            doubt = math.sqrt(math.log(chances) / (2 * max(self.held_out.n_rows, 1)))
            proved = min(trial.disagreement for trial in self.trials) + doubt <= self._rate(j)
            if proved or self._chance - self._rate(j) < doubt:
                break
        self._refine(math.log2(1 + tolerance))
        return self.best, self._rate(j) if proved else None

    def _refine(self, finest: float) -> None:
        """Bisect around the winner, until its neighbours do as well or the step is `finest`."""
        step, margin = 1 / GUESSES_PER_DOUBLING, self.held_out.tolerance / 4
        trivial = 1 - cell_masses(self.held_out, Const(0), 1).max()
        if self.best.error > trivial - 3 * margin:
            # Only a narrow range of guesses finds a rare concept: just below the disagreement.
            top = self._level(self.best.disagreement)
            self.guess(map(self._rate, np.arange(top, max(0, top - 2 * step), -2 * finest)))
        while step > finest:
            best, level = self.best, self._level(self.best.rate)
            near = [t for t in self.trials if abs(self._level(t.rate) - level) <= 1.01 * step]
            if {t.rate for t in near} == {t.rate for t in near if t.error <= best.error + margin}:
                break
            step /= 2
            self.guess(self._rate(side) for side in (level - step, level + step) if side > 0)

    def _rate(self, level: float) -> float:
        """The rate at which the labels' signal has been halved `level` times."""
        return float(self._chance * (1 - 2.0**-level))

    def _level(self, rate: float) -> float:
        return -math.log2(max(1 - rate / self._chance, 2.0**-DOUBLINGS))
