"""Planted tables that many tests share."""

import numpy as np
import pandas as pd


def case_b(n=4000, seed=0, flip=0.2):
    """Columns x1, x2, region and y, and the truth `x1 > 0.6` that y is a noisy copy of."""
    rng = np.random.default_rng(seed)
    x1, x2, region = rng.random(n), rng.random(n), rng.choice(["north", "south", "east"], n)
    truth = x1 > 0.6
    y = (truth ^ (rng.random(n) < flip)).astype(int)
    return pd.DataFrame({"x1": x1, "x2": x2, "region": region, "y": y}), truth
