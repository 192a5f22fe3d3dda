"""Where a textbook meets a real table: tolerances it cannot support, and sizes that blow up."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from statistics import NormalDist
from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.learners.registry import check_option
from statquery.oracles import Oracle

MAX_CANDIDATES = 2_000_000
_notes: ContextVar[dict[str, str] | None] = ContextVar("notes", default=None)


@contextmanager
def noting() -> Iterator[dict[str, str]]:
    """Collect, by topic, what learners `note` inside the block."""
    notes: dict[str, str] = {}
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def note(topic: str, text: str) -> None:
    """Tell the user of a departure from the textbook. The first note on a topic stands."""
    if (notes := _notes.get()) is not None:
        notes.setdefault(topic, text)


def check_accuracy(epsilon: float, delta: float, **counts: Any) -> None:
    """Check the options that every textbook learner takes, and any that count from 1."""
    for name, value in {"epsilon": epsilon, "delta": delta}.items():
        check_option(name, "None" if value is None else value, 1e-9, 0.5, whole=False)
    for name, value in counts.items():
        check_option(name, "None" if value is None else value, 1, 1_000_000)


def check_count(count: int, what: str, way_out: str, limit: int = MAX_CANDIDATES) -> None:
    """Refuse a blow-up before any of it is built."""
    if count > limit:
        shown = f"{count:,}" if count < 10**15 else f"over 10^{int(math.log10(count))}"
        raise StatqueryError(f"That makes {shown} {what}; the limit is {limit:,}. {way_out}.")


def standard_errors(n_queries: int, delta: float) -> float:
    """How many standard errors bound all of `n_queries` answers, with probability 1 - delta."""
    return -NormalDist().inv_cdf(delta / (2 * max(n_queries, 1)))


def supported(oracle: Oracle, tolerance: float, n_queries: int = 1, delta: float = 0.05) -> float:
    """`tolerance`, or else the least that the rows support for `n_queries` probabilities.

    A mean in [-1, 1] needs twice as much. Ask the oracle at the textbook's tolerance, so that it
    reads all it should, and compare the answers with this one.
    """
    reachable = standard_errors(n_queries, delta) * oracle.tolerance / 2
    if reachable > tolerance:
        note(
            "tolerance",
            f"The guarantee needs tolerance {tolerance:.2g}, but the {oracle.n_rows:,.0f} rows "
            f"learned from support {reachable:.2g}, which was used instead.",
        )
    return max(tolerance, reachable)


def negligible(
    oracle: Oracle, tolerance: float, mass: np.ndarray, n_queries: int, delta: float
) -> np.ndarray:
    """The largest answers that Pr[event, label] = 0 explains, for events of probability `mass`.

    This is `supported`, made finer: only the flips inside an event blur such an answer.
    """
    if tolerance:
        supported(oracle, tolerance, n_queries, delta)
    z, rows = standard_errors(n_queries, delta), max(oracle.n_rows, 1)
    variance = max(oracle.inflation**2 - 1, 0) / 4  # eta (1 - eta) / (1 - 2 eta)^2
    skew = z * z / 6 * min(variance * 50, 1) / rows  # few flips are not yet normal
    return np.maximum(tolerance, z * np.sqrt(variance * np.maximum(mass, 0) / rows) + skew)
