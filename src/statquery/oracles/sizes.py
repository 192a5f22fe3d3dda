"""How many examples Theorems 1 and 3 of Kearns (1998) need, with the constants worked out."""

import math

from statquery.errors import StatqueryError


def sample_size(
    tolerance: float,
    delta: float = 0.05,
    *,
    n_queries: int | None = None,
    vc_dimension: int | None = None,
    noise: float = 0.0,
) -> int:
    """Examples that answer a whole space of Boolean queries, with probability 1 - `delta`.

    Give the space's size, or its VC dimension. Count every query that the learner could ask, not
    only those it does. `noise` is the rate, or a bound on it. A query in [-1, 1] takes four times
    as many. The bounds are Hoeffding's, and for dimension v, 8 (e m / v)^v exp(-m t^2 / 32).
    """
    signal = _signal(tolerance, delta, noise)
    size = vc_dimension if n_queries is None else n_queries
    if size is None or size < 1 or None not in (n_queries, vc_dimension):
        raise StatqueryError("Give either n_queries or vc_dimension, as a number from 1 up.")
    if vc_dimension is None:
        return math.ceil((math.log(2 * size) - math.log(delta)) / (2 * signal**2))
    spaces = 2 if noise else 1  # Lemma 2 also asks each query with the label reversed
    m, enough = 0, size
    while m < enough:
        m = enough
        growth = size * math.log(math.e * m / size)
        enough = math.ceil(32 * (growth + math.log(8 * spaces / delta)) / signal**2)
    return m


def selection_size(
    epsilon: float, delta: float = 0.05, *, n_hypotheses: int, noise: float = 0.0
) -> int:
    """Held-out examples on which the best agreement is within epsilon / 2 of the least error."""
    signal = _signal(epsilon, delta, noise)
    return math.ceil(8 * math.log(2 * max(n_hypotheses, 1) / delta) / signal**2)


def _signal(accuracy: float, delta: float, noise: float) -> float:
    if not (1e-12 <= accuracy <= 1 and 0 < delta < 1 and 0 <= noise < 0.5):
        raise StatqueryError(
            f"The accuracy ({accuracy!r}) and delta ({delta!r}) must lie between 0 and 1, and "
            f"noise ({noise!r}) from 0 to below 0.5."
        )
    return accuracy * (1 - 2 * noise)
