"""Frozen, batched requests. Each is a sum over rows, so the answers of blocks add up."""

from statquery.queries.block import ALL_PARTS, N_PARTS, Block, split_parts
from statquery.queries.kinds import (
    ByLabel,
    Count,
    Events,
    Expectation,
    Gram,
    Histogram,
    Hypothetical,
    Moments,
    Query,
)

__all__ = [
    "ALL_PARTS", "N_PARTS", "Block", "ByLabel", "Count", "Events", "Expectation", "Gram",
    "Histogram", "Hypothetical", "Moments", "Query", "split_parts",
]  # fmt: skip
