"""How wrong the labels are."""

import math
from typing import Any

import numpy as np

from statquery.node import Node
from statquery.oracles import Estimate
from statquery.oracles.estimate import Z95

WIDE = 0.15  # an interval any wider leaves the rate unsettled
SETTLED_WITHIN = 0.05
SHOWN_CLASSES = 12
ASSUMPTIONS = {
    "given": "The flip rates were given, and are assumed to depend on the true class alone.",
    "gold": "The flip rates come from the checked rows, assumed to be a random sample.",
    "estimated": (
        "The flip rates are estimated, assuming that they depend on the true class alone and that "
        "each class has some rows where it is certain; disagreement elsewhere counts as overlap."
    ),
}


class Noise(Node):
    """`matrix[i, j]` is the chance that a row of true class i is labelled j."""

    matrix: np.ndarray
    intervals: np.ndarray  # (classes, 2): 95% intervals of the rates
    source: str  # "given", "gold" or "estimated"
    classes: tuple[Any, ...] = ()
    counts: tuple[float, ...] = ()  # the rows with each given label
    pooled: bool = False  # whether the rates are one number, and so err together
    notes: tuple[str, ...] = ()

    @property
    def rates(self) -> np.ndarray:
        """For each true class, the share of its rows that carry another label."""
        return self.matrix.sum(axis=1, where=~np.eye(len(self.matrix), dtype=bool))

    @property
    def shares(self) -> np.ndarray:
        """The shares of the true classes."""
        counts = np.array(self.counts or np.ones(len(self.matrix)))
        true = np.linalg.solve(self.matrix.T, counts).clip(0)
        return true / true.sum()

    @property
    def overall(self) -> Estimate:
        """The share of all labels that are wrong."""
        shares, rates = self.shares, self.rates
        below, above = shares * np.abs(self.intervals.T - rates)
        # Sampling errors, which reach both ways, partly cancel between classes. Overlap adds up.
        both = np.minimum(below, above) * (not self.pooled)
        cancelled, value = both.sum() - np.linalg.norm(both), shares @ rates
        low, high = value - below.sum() + cancelled, value + above.sum() - cancelled
        return Estimate(float(value), max(float(low), 0.0), float(high), 0.0)

    @property
    def assumption(self) -> str:
        return ASSUMPTIONS[self.source]

    @property
    def unsettled(self) -> np.ndarray:
        """The numbers of the classes whose rate the data leave open."""
        return np.flatnonzero(np.ptp(self.intervals, axis=1) > WIDE)

    @property
    def rows_to_settle(self) -> int:
        """How many random checked rows would put the unsettled rates within 5 points."""
        open_ = self.unsettled
        rates, shares = self.intervals[open_].mean(axis=1), self.shares[open_].clip(1e-9)
        rows = (rates * (1 - rates) / shares).max(initial=0) * (Z95 / SETTLED_WITHIN) ** 2
        return int(min(50 * math.ceil(rows / 50), sum(self.counts)))

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        """The same in plain words."""
        overall, rates, exact = self.overall, self.rates, self.source == "given"
        if exact and not rates.any():
            return ["The labels are taken to be right (noise=0).", *self.notes]
        if rates.any():
            head = f"About {percent(overall.value)} of the labels are wrong"
            head += "" if exact else f" ({percent(overall.low)} to {percent(overall.high)})"
            head += f": some {overall.value * sum(self.counts):,.0f} rows."
        else:
            head = f"No sign of wrong labels (at most {percent(overall.high)})."
        shown = np.sort(np.argsort(-rates, kind="stable")[:SHOWN_CLASSES])
        lines = [head, *map(self._line, shown)]
        if len(rates) > len(shown):
            lines.append(f"  and {len(rates) - len(shown)} classes with rates no higher")
        return [*lines, self.assumption, *self.caveats]

    @property
    def caveats(self) -> list[str]:
        return [*self._doubt(), *self.notes]

    def _line(self, k: int) -> str:
        line = f"  true {self._name(k)}: {percent(self.rates[k])} mislabelled"
        if self.source != "given":
            line += f" ({percent(self.intervals[k, 0])} to {percent(self.intervals[k, 1])})"
        wrong = np.where(np.arange(len(self.matrix)) == k, 0, self.matrix[k])
        if len(wrong) > 2 and wrong.max() > 0.6 * wrong.sum():
            line += f", mostly as {self._name(int(wrong.argmax()))}"
        return line

    def _doubt(self) -> list[str]:
        if not len(open_ := self.unsettled):
            return []
        names = ", ".join(map(self._name, open_[:4]))
        names += f" and {len(open_) - 4} more" if len(open_) > 4 else ""
        cause = (
            "The checked rows are too few to settle the rate"
            if self.source == "gold"
            else "These data cannot tell wrong labels from overlap"
        )
        return [
            f"{cause} for {names}. About {self.rows_to_settle:,} rows, drawn at random, checked "
            "and passed as gold, would settle it to 5 points."
        ]

    def _name(self, k: int) -> str:
        return repr(self.classes[k] if self.classes else int(k))


def percent(share: float) -> str:
    return "0%" if share < 5e-5 else f"{share:.2%}" if share < 0.00995 else f"{share:.1%}"


def wilson(share: Any, n: Any, z: float = Z95) -> tuple[Any, Any]:
    """Wilson's score interval for a share seen in `n` rows; 0 to 1 without rows."""
    pull = z * z / np.maximum(n, 1e-12)
    radius = np.sqrt(pull * share * (1 - share) + pull * pull / 4)
    return (share + pull / 2 - radius) / (1 + pull), (share + pull / 2 + radius) / (1 + pull)
