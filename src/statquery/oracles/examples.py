"""The example oracles of Kearns (1998): EX, EX with classification noise, and variable noise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.oracles.oracle import Oracle
from statquery.oracles.sample import Sample
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles


class Examples:
    """Inputs from `draw(rng, m)`, labelled by `concept(X)`, each label flipped with chance `noise`.

    `noise` is 0 for EX, a rate for classification noise, or for variable noise a sequence with
    the chance for each example in turn, fixed before any is drawn.
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator, int], Any],
        concept: Callable[[Any], Any],
        noise: float | Sequence[float] | np.ndarray = 0.0,
        seed: int = 0,
    ) -> None:
        self.draw, self.concept, self.noise = draw, concept, np.asarray(noise, float)
        self.seed, self.drawn, self._rng = seed, 0, np.random.default_rng(seed)
        chances = self.noise.ravel()
        if not (len(chances) and ((chances >= 0) & (chances <= 1)).all()):
            raise StatqueryError("noise must be a chance from 0 to 1, or a sequence of them.")
        self.rate = float((chances.cumsum() / np.arange(1, len(chances) + 1)).max())
        if self.rate >= 0.5:
            raise StatqueryError(f"The mean noise reaches {self.rate:g}; it must stay below 0.5.")

    def unlabeled(self, m: int) -> Any:
        return self.draw(self._rng, m)

    def sample(self, m: int) -> tuple[Any, np.ndarray]:
        """The next `m` inputs, and their labels as 0 and 1."""
        chances = self.noise[self.drawn : self.drawn + m] if self.noise.ndim else self.noise
        if chances.ndim and len(chances) < m:
            raise StatqueryError(f"noise has chances for {len(chances):,} more draws, not {m:,}.")
        X, self.drawn = self.unlabeled(m), self.drawn + m
        return X, (np.asarray(self.concept(X), bool) ^ (self._rng.random(m) < chances)).astype(int)

    def oracle(self, m: int, rate: float | None = None) -> Oracle:
        """STAT, simulated on `m` examples by Lemma 2 at `rate`: by default the true one."""
        return simulated(*self.sample(m), self.rate if rate is None else rate, self.seed)


def simulated(X: Any, y: np.ndarray, rate: float, seed: int = 0) -> Oracle:
    """STAT from examples with labels 0 and 1, corrected for one flip rate.

    A seeded hash deals the rows into blocks and parts. That is Theorem 7's shuffle: whatever the
    order of the flips, every hold-out meets the same rate.
    """
    if not 0 <= rate < 0.5:
        raise StatqueryError(f"rate={rate!r} must be from 0 to below 0.5.")
    sample = Sample(MemorySource(X, Roles(y, keep="all"), seed), seed)
    return Oracle(sample, np.array([[1 - rate, rate], [rate, 1 - rate]]))


def bursts(m: int, rate: float, length: int) -> np.ndarray:
    """Chances for `m` examples: runs of `length` sure flips, each as early as `rate` allows."""
    if not (0 < rate < 0.5 and length >= 1):
        raise StatqueryError(f"rate={rate!r} must be inside (0, 0.5), and {length=} at least 1.")
    period = int(np.ceil(length / rate))
    return (np.arange(m) % period >= period - length).astype(float)
