"""Conditional queries, as a ratio of two plain ones (Kearns 1998, Remark 2)."""

from statquery.errors import StatqueryError
from statquery.expressions import Expr, where
from statquery.oracles.oracle import Oracle


def conditional(
    oracle: Oracle, query: Expr, given: Expr, accuracy: float, at_least: float
) -> float | None:
    """E[query | given] for a query in [-1, 1], within `accuracy` if Pr[given] >= `at_least`.

    Two queries at tolerance `accuracy * at_least / 2`. None means that the event is rarer.
    """
    if not (accuracy > 0 and 0 < at_least <= 1):
        raise StatqueryError(f"{accuracy=} must be above 0, and {at_least=} inside (0, 1].")
    tolerance = accuracy * at_least / 2
    joint, mass = map(float, oracle.ask([where(given, query, 0), given], tolerance))
    if mass <= 0 or mass + tolerance < at_least:
        return None
    return max(-1.0, min(1.0, joint / mass))
