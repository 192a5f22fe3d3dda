"""What a learner is given: answers about the true labels, and unlabeled draws."""

from statquery.oracles.estimate import Estimate
from statquery.oracles.oracle import Oracle
from statquery.oracles.sample import Ledger, Sample

__all__ = ["Estimate", "Ledger", "Oracle", "Sample"]
