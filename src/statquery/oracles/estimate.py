"""A figure with its uncertainty."""

from dataclasses import dataclass

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """`value` against the true labels, its 95% interval, and `observed` against the given ones."""

    value: float
    low: float
    high: float
    observed: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"
