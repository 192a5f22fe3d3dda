"""What learning returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from statquery.expressions import Hypothesis, Score, Softmax
from statquery.queries.likelihood import Folds
from statquery.queries.predictions import OutOfFold


@dataclass(frozen=True)
class Fitted:
    """A hypothesis, and for each fold a model that never saw the fold's rows."""

    hypothesis: Hypothesis
    folds: Folds
    fold_models: tuple[Hypothesis, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of_scores(cls, folds: Folds, scores: Sequence[Score]) -> Fitted:
        """From each fold's score, and then the final one."""
        return cls(Softmax(scores[-1]), folds, tuple(map(Softmax, scores[:-1])))

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """The same object each time, so that a source predicts each row once."""
        return OutOfFold(self.folds.held_out, self.fold_models)

    @property
    def scores(self) -> list[Score]:
        return [cast(Softmax, each).score for each in (*self.fold_models, self.hypothesis)]
