"""How large a halfspace's weights must be, which sets the cost of Winnow and of boosting."""

from typing import Any

import numpy as np

from statquery.errors import StatqueryError
from statquery.theory.dimension import as_signs


def margin(points: Any, labels: Any) -> float:
    """The ℓ∞,1 margin γ_W of ±1 `labels` on ±1 `points` (a row each); 0 if no halfspace fits.

    It is the largest min y·(w·x + b) over ‖w‖₁ + |b| = 1, found by linear programming.
    """
    weights = _lightest(points, labels, whole=False)
    return 0.0 if weights is None else float(1 / np.abs(weights).sum())


def integer_weights(points: Any, labels: Any, *, time_limit: float = 30.0) -> np.ndarray:
    """The whole numbers (w, b) of least total size with y·(w·x + b) >= 1 at every point.

    That total is at least 1/γ_W, and can be more. Found by integer programming.
    """
    weights = _lightest(points, labels, whole=True, time_limit=time_limit)
    if weights is None:
        raise StatqueryError("No halfspace gives these labels, so it has no weights.")
    return np.rint(weights).astype(int)


def _lightest(
    points: Any, labels: Any, *, whole: bool, time_limit: float = np.inf
) -> np.ndarray | None:
    from scipy.optimize import LinearConstraint, milp

    X, y = as_signs(points, "points"), as_signs([labels], "labels")[0]
    if len(X) != len(y):
        raise StatqueryError(f"There are {len(X)} points but {len(y)} labels. Give one per point.")
    signed = y[:, None] * np.c_[X, np.ones(len(X))]
    solved = milp(
        np.ones(2 * signed.shape[1]),
        constraints=LinearConstraint(np.c_[signed, -signed], lb=1),
        integrality=int(whole),
        options={"time_limit": time_limit, "mip_rel_gap": 0},
    )
    if solved.status == 2:
        return None
    if not solved.success:
        raise StatqueryError(f"No least weight was found ({solved.message}). Raise time_limit.")
    return np.subtract(*np.split(solved.x, 2))
