"""Running a `learn(oracle)` function, a textbook's or a user's, as a model."""

from collections.abc import Callable

import numpy as np

from statquery.expressions import Expr, Partition
from statquery.learners.fitted import Fitted
from statquery.noise.model import Noise
from statquery.oracles import Oracle
from statquery.queries import split_parts
from statquery.queries.likelihood import Folds


def run(learn: Callable[[Oracle], Expr], oracle: Oracle, noise: Noise, own: bool) -> Fitted:
    """`own` marks a user's function, which sees the classes as the user wrote them."""
    held_out = split_parts(oracle.parts, 5)[0]
    training = oracle.within(~held_out)
    condition = learn(training if own else training.versus_rest(1))
    hypothesis = Partition(condition, np.arange(2), np.eye(2))
    return Fitted(hypothesis, Folds((held_out,)), (hypothesis,))
