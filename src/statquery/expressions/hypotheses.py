"""What a fitted model is: a class and its probabilities for each row."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from statquery.expressions.features import Encoding
from statquery.expressions.scalar import Cases, Const, Expr
from statquery.expressions.scores import EVERY_ROW, Linear, Rows, Score, shares
from statquery.expressions.text import NGrams
from statquery.features.frame import Frame
from statquery.node import Node

SHOWN_COLUMNS, SHOWN_WORDS = 20, 10
SCORECARD_WEIGHTS = 200
TINY = 1e-15


class Hypothesis(Node):
    def probabilities(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        """Of the true classes: shape (rows, classes)."""
        raise NotImplementedError

    def predict(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        """Class numbers."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        raise NotImplementedError

    def describe(self, classes: Sequence[Any]) -> str:
        """Text that a person can apply by hand, or else the columns by importance."""
        raise NotImplementedError

    def deciding(self, k: int, probability: float) -> Hypothesis:
        """With class k wherever it has more than this probability, else the likeliest other."""
        raise NotImplementedError


def logit(p: Any) -> Any:
    return np.log(np.maximum(p, TINY)) - np.log(np.maximum(1 - p, TINY))


def logistic(odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -odds))


def _favouring(p: np.ndarray, k: int, probability: float) -> np.ndarray:
    rival = np.where(np.arange(p.shape[1]) == k, -1, p).argmax(axis=1)
    return np.where(p[:, k] > probability, k, rival)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities (rows, classes) from scores (outputs, rows)."""
    if len(scores) == 1:
        scores = np.concatenate([np.zeros_like(scores), scores])
    odds = np.exp(scores - scores.max(axis=0), dtype=float)
    return (odds / odds.sum(axis=0)).T


class Softmax(Hypothesis):
    """The class of the highest score, the first on a tie; of two, the second if its score > 0.

    With a `threshold`, it is as `deciding` says.
    """

    score: Score
    threshold: tuple[int, float] | None = None

    def probabilities(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        return softmax(self.score.scores(frame, rows))

    def predict(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        if self.threshold is not None:
            return _favouring(self.probabilities(frame, rows), *self.threshold)
        scores = self.score.scores(frame, rows)
        return (scores[0] > 0).astype(np.intp) if len(scores) == 1 else scores.argmax(axis=0)

    def deciding(self, k: int, probability: float) -> Hypothesis:
        return self.replace(threshold=(k, probability))

    @property
    def size(self) -> int:
        return self.score.size

    @property
    def has_scorecard(self) -> bool:
        score = self.score
        if not (isinstance(score, Linear) and isinstance(encoding := score.features, Encoding)):
            return False
        return not encoding.root.any() and encoding.limit >= 1e6 and score.size <= SCORECARD_WEIGHTS

    def scorecard(self, classes: Sequence[Any]) -> str | None:
        """Points for each column, if the score is that simple."""
        if not self.has_scorecard:
            return None
        return "\n".join([self._rule(classes), *_scorecard(self.score, classes)])

    def _rule(self, classes: Sequence[Any]) -> str:
        k, probability = self.threshold or (1, 0.5)
        if len(self.score.bias) == 1:  # type: ignore[attr-defined]
            bound = (
                f"more than {logit(probability):.12g}"
                if k
                else f"less than {-logit(probability):.12g}"
            )
            return (
                f"Predict {classes[k]!r} if the points add up to {bound}, else {classes[1 - k]!r}:"
            )
        if self.threshold is None:
            return "Predict the class with the most points:"
        return (
            f"Predict {classes[k]!r} if exp(its points) is more than {probability:.12g} of that "
            "summed over the classes, else the other class with the most points:"
        )

    def describe(self, classes: Sequence[Any]) -> str:
        if scorecard := self.scorecard(classes):
            return scorecard
        ranked = sorted(self.importances().items(), key=lambda pair: -pair[1])
        if not ranked:
            return "No column helps: every row gets the same class."
        lines = [f"  {share:6.1%}  {name}" for name, share in ranked[:SHOWN_COLUMNS]]
        if rest := [share for _, share in ranked[SHOWN_COLUMNS:]]:
            limit = f"only the first {SHOWN_COLUMNS} are listed"
            lines.append(f"  and {len(rest):,} more columns, with {sum(rest):.0%} in all; {limit}")
        for name, by_class in self.words().items():
            lines.append(f"Words in {name} that speak for each class:")
            lines += [
                f"  {k!r}: {', '.join(own)}" for k, own in zip(classes, by_class, strict=True)
            ]
        return "\n".join(["Columns by importance:", *lines])

    def importances(self) -> dict[str, float]:
        """The score's, with one share for all the numbers of a vector."""
        found = self.score.importances()
        names = [re.sub(r"\[\d+\]$", "", name) for name in found]
        return shares(names, np.array(list(found.values())))

    def words(self) -> dict[str, list[list[str]]]:
        """For each column of free text and each class, the words that speak most for the class."""
        return {
            part.features.column.name: part.features.telling(part.weights, SHOWN_WORDS)
            for part in reversed(list(self.find(Linear)))
            if isinstance(part.features, NGrams)
        }


def _scorecard(score: Any, classes: Sequence[Any]) -> Iterator[str]:
    """Points in the columns' own units."""
    encoding, d = score.features, len(score.features.names)
    points = score.weights * np.append(encoding.scale, np.ones(len(encoding.extras)))[:, None]
    base = score.bias - encoding.centre @ points[:d]
    for k in range(len(base)):
        if len(base) > 1:
            yield f"{classes[k]!r}:"
        yield f"  {base[k]:+.12g}"
        for i in np.argsort(-np.abs(score.weights[:, k]), kind="stable"):
            if points[i, k] and i < d:
                blank = f"  (if missing: {encoding.centre[i]:.12g})" if encoding.centre[i] else ""
                yield f"  {points[i, k]:+.12g} x {encoding.names[i]}{blank}{_bounds(encoding, i)}"
            elif points[i, k]:
                yield f"  {points[i, k]:+.12g} if {encoding.name(i)}"


def _bounds(encoding: Encoding, j: int) -> str:
    ends = () if encoding.bounds is None else encoding.bounds[:, j]
    pairs = zip(("least", "most"), ends, strict=False)
    return "".join(f"  (taken as at {word} {end:.12g})" for word, end in pairs if np.isfinite(end))


class Partition(Hypothesis):
    """`cell` sends each row to a numbered cell, which has a class and probabilities.

    A rule list is `Cases` with cell numbers as results, and a tree is nested `Cases`. A condition
    has two cells: 0 where it fails, 1 where it holds. `notes` are printed beside the cells.
    """

    cell: Expr
    labels: np.ndarray  # (cells,) class numbers
    table: np.ndarray  # (cells, classes)
    notes: tuple[str, ...] = ()
    counts_leaves: bool = False  # whether `size` counts cells, not conditions

    def cells(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        chosen = frame if rows is EVERY_ROW else frame.take(rows)
        found = (
            self.cell.evaluate(chosen) if isinstance(self.cell, Cases) else self.cell.holds(chosen)
        )
        return found.astype(np.intp)

    def probabilities(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        return self.table[self.cells(frame, rows)]

    def predict(self, frame: Frame, rows: Rows = EVERY_ROW) -> np.ndarray:
        return self.labels[self.cells(frame, rows)]

    def deciding(self, k: int, probability: float) -> Hypothesis:
        """A note is cut to the coverage where the rest speaks of another class."""
        labels = _favouring(self.table, k, probability)
        pairs = zip(self.notes, labels == self.labels, strict=False)
        notes = tuple(note if same else note.partition(",")[0] for note, same in pairs)
        return self.replace(labels=labels, notes=notes)

    @property
    def size(self) -> int:
        return len(self.labels) if self.counts_leaves else self.cell.size

    def describe(self, classes: Sequence[Any]) -> str:
        def outcome(cell: Any) -> str:
            note = f"    [{self.notes[int(cell)]}]" if self.notes else ""
            return f"{classes[self.labels[int(cell)]]!r}{note}"

        def lines(cases: Cases, indent: str) -> Iterator[str]:
            heads = [f"{'else if' if i else 'if'} {c}" for i, c in enumerate(cases.conditions)]
            for head, result in zip([*heads, "else"], [*cases.results, cases.default], strict=True):
                if isinstance(result, Cases):
                    yield f"{indent}{head}:"
                    yield from lines(result, indent + "    ")
                else:
                    yield f"{indent}{head}: {outcome(result.constant)}"  # type: ignore[attr-defined]

        cell = self.cell
        if isinstance(cell, Cases) and not cell.conditions:
            cell = cell.default
        if isinstance(cell, Const):
            return f"always: {outcome(cell.constant)}"
        cases = cell if isinstance(cell, Cases) else Cases((cell,), (Const(1),), Const(0))
        return "\n".join(lines(cases, ""))
