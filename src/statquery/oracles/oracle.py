"""The noise-corrected oracle: Kearns's Lemma 2, for any number of classes."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from statquery.errors import SampleTooSmallError, StatqueryError, unknown
from statquery.evidence import Checked, Evidence, FlipMatrix, inflation
from statquery.expressions import Compare, Const, Expr, Label
from statquery.features.frame import Frame
from statquery.features.grid import MAX_BINS, Grid
from statquery.oracles.estimate import Z95, Estimate
from statquery.oracles.ranges import check_range, width
from statquery.oracles.sample import Sample
from statquery.oracles.sizes import Confidence, sample_size
from statquery.oracles.sums import balanced
from statquery.queries import (
    ALL_PARTS,
    N_PARTS,
    ByLabel,
    Count,
    Expectation,
    Hypothetical,
    Query,
    split_parts,
)
from statquery.queries.kinds import Function
from statquery.queries.likelihood import Folds, Likelihood
from statquery.queries.unbiased import Unbiased, UnbiasedMoments

N_FOLDS = 4
# From here one hold-out judges well enough: in rows, and in rows if all classes were the rarest.
LARGE_TABLE, LARGE_IF_BALANCED = 50_000, 8_000


class Oracle:
    """Answers statistical queries about the true labels of a sample, under a noise model.

    `stat` and `ask` give estimates of single means. `measure` gives a whole array of them.
    """

    confidence: Confidence | None = None
    _excuse: Callable[[str], Any] | None = None

    def __init__(
        self,
        sample: Sample,
        noise: np.ndarray | Evidence | None = None,
        doubts: Sequence[np.ndarray] = (),
    ) -> None:
        self._sample, self.ledger, self.seed = sample, sample.ledger, sample.seed
        self.schema, self.parts = sample.source.schema, ALL_PARTS
        self.max_weight, self.n_gold = sample.source.max_weight, sample.source.n_gold
        self.aggregates_only, self.votes = sample.source.aggregates_only, sample.source.votes
        self.design_effect = sample.source.design_effect  # rows worth one independent label
        self.threads = sample.source.threads  # that a learner may use between queries
        self.classes: tuple[Any, ...] = tuple(sample.source.classes.tolist())
        self._labels = self.classes  # what `label` stands for in each of the source's classes
        self._merge: np.ndarray | None = None
        self._every_row, self._held_out = bool(self.n_gold), 0
        self._assume(np.eye(len(self.classes)) if noise is None else noise, doubts)

    def _assume(self, noise: np.ndarray | Evidence, doubts: Sequence[np.ndarray]) -> None:
        self.doubts = doubts  # inverses of other matrices that may be the true one
        if not isinstance(noise, Evidence) or noise is self.votes:
            noise = noise if isinstance(noise, Evidence) else FlipMatrix(noise)
            noise = Checked(noise) if self.n_gold else noise
        self.evidence, self.noise, self.inflation = noise, noise.noise, inflation(noise.noise)
        self._inverse = np.eye(len(self.noise)) if noise.by_label is None else noise.by_label

    def assuming(self, noise: np.ndarray | Evidence, doubts: Sequence[np.ndarray] = ()) -> Self:
        """The same rows under other evidence, or under a flip matrix or `votes` and any checks."""
        other = copy(self)
        other._assume(noise, doubts)
        return other

    def confident(self, delta: float, log_queries: float | None = None) -> Self:
        """The same rows, with all answers within their tolerances at once but for a chance `delta`.

        Queries must lie in [-1, 1]. If they are chosen by earlier answers, give the logarithm of
        the number that could be asked, as in Kearns's Theorem 1.
        """
        other = copy(self)
        other.confidence = Confidence(delta, log_queries)
        return other

    def lenient(self, excuse: Callable[[str], Any]) -> Self:
        """Where the rows are too few for a tolerance, it tells `excuse` and answers as it can."""
        other = copy(self)
        other._excuse = excuse
        return other

    def within(self, parts: int) -> Self:
        """The same oracle, confined to the rows in `parts`."""
        other = copy(self)
        other.parts = self.parts & parts
        return other

    def blind(self) -> Self:
        """As if no row were checked, but with every row held out in turn."""
        other = copy(self)
        other.n_gold, other._every_row = 0, True
        return other.assuming(np.eye(len(self.classes)))

    def holding_out(self, parts: int) -> Self:
        """With `parts` as its only fold, unless there are none."""
        other = copy(self)
        other._held_out = parts
        return other

    def setting_aside(self, n: int) -> tuple[Self, Self]:
        """Two oracles: for most of its rows, and for the other one in `n`."""
        aside = split_parts(self.parts, n)[-1]
        return self.within(~aside), self.within(aside)

    def folds(self, every_row: bool = False) -> Folds:
        """Four folds. A large table has one hold-out, unless `every_row` must be held out, as it
        must if checked rows are to judge the model."""
        if self._held_out:
            return Folds((self._held_out,))
        counts = self.given_counts()
        huge = counts.sum() > 10 * LARGE_TABLE
        if counts.sum() < LARGE_TABLE or counts.min() * len(counts) < LARGE_IF_BALANCED:
            return Folds(split_parts(self.parts, N_FOLDS))
        if every_row or self._every_row:
            return Folds(split_parts(self.parts, 2 if counts.sum() > 4 * LARGE_TABLE else N_FOLDS))
        return Folds(split_parts(self.parts, 10 if huge else 5)[:1])

    def versus_rest(self, k: int) -> Self:
        """An oracle of two classes: 1 is this one's class number k, and 0 is all the others."""
        other = copy(self)
        other._labels = tuple(int(label == self.classes[k]) for label in self._labels)
        other.classes, other._merge = (0, 1), np.eye(2)[list(other._labels)]
        return other

    @property
    def n_rows(self) -> float:
        """How many rows of equal weight its rows are worth."""
        return self._effective_rows(self._sample.counts(self.parts))

    @property
    def tolerance(self) -> float:
        """The tolerance that its rows support, at 95%, for a probability near one half."""
        return self.inflation / math.sqrt(max(self.n_rows, 1))

    def given_counts(self) -> np.ndarray:
        """The number of its rows with each given label."""
        return self._sample.counts(self.parts)[2]

    def table_counts(self) -> np.ndarray:
        """`given_counts` for the whole table, of which its rows may be a weighted sample."""
        counts = self._sample.source.table_counts
        return self._sample.counts(ALL_PARTS)[2] if counts is None else counts

    def class_shares(self) -> np.ndarray:
        """The share of each true class. Sampling error can take one below zero."""
        weights = self._sample.counts(self.parts)[0]
        if self.evidence.by_label is None:
            key, query = (self.evidence, self.parts), self._bind(Count())
            weights = self.once(key, lambda: self._sample.total(query)[0])
        return self._correct(weights / (weights.sum() or 1), hypothetical=False)

    def draw(self, n: int) -> Frame:
        """Up to `n` random rows without labels."""
        return self._sample.draw(n)

    def unlabeled(self, n: int) -> Any:
        """`draw(n)` as a pandas frame, or as an array if the data was one."""
        return self.draw(n).native()

    def grid(self, bins: int = MAX_BINS, columns: Sequence[int] | None = None) -> Grid:
        """Bins for the columns at these places in the schema, chosen without labels."""
        key = "grid", bins, None if columns is None else tuple(columns)
        return self.once(key, lambda: self._sample.grid(*key[1:]))

    def once[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, kept for every later fit to these rows, whatever noise that fit assumes.

        The source knows a grid or features by identity, so it then bins or encodes only once.
        """
        kept = self._sample.kept
        if key not in kept:
            kept[key] = compute()
        return kept[key]

    def rows_for(self, tolerance: float | None) -> int | None:
        """How many rows a query reads at this tolerance; None for all of them.

        Enough to put two standard errors of any mean in [-1, 1] within it.
        """
        if tolerance is None:
            return None
        if not tolerance > 0:
            raise StatqueryError(f"tolerance={tolerance!r} must be above 0.")
        rows = (self.tolerance_at(1) / tolerance) ** 2
        return None if rows >= self._sample.source.n_rows else math.ceil(rows)

    def tolerance_at(self, rows: float) -> float:
        """The tolerance at which a query reads this many of the table's rows."""
        share = self.parts.bit_count() / N_PARTS
        return 2 * self.inflation * math.sqrt(self.max_weight / share / rows)

    def measure(self, query: Query, tolerance: float | None = None, turn: int = 0) -> np.ndarray:
        """The query's means under the true labels, as close to `tolerance` as the rows allow.

        Large tables are read only as far as the tolerance needs; another `turn` reads other rows.
        """
        read = self._sample.total if query.raw else self._sample.mean
        rows = self.rows_for(tolerance)
        answer = read(self._bind(query), None if self.confidence else rows, turn)
        if isinstance(query, ByLabel):
            answer = self._correct(answer, isinstance(query, Hypothetical))
        if self.confidence and tolerance:
            needed = self._rows_needed(tolerance / width(query), answer.size)
            self._require(tolerance, tolerance * math.sqrt(needed / max(self.n_rows, 1)))
        self.ledger.asked(answer.size, tolerance)
        return answer

    def marginal(self, query: ByLabel) -> np.ndarray:
        """The query's means on all the rows, whatever their labels: what unlabeled inputs tell.

        A query that mentions the label is taken at the first class.
        """
        known: dict[str, Any] = {}
        if isinstance(query, Hypothetical):
            known["labels"] = self._labels[:1]
        means = self._sample.mean(replace(query, parts=query.parts & self.parts, **known))
        return means.sum(axis=(-2, -1) if known else -1)

    def _rows_needed(self, tolerance: float, n_answers: int) -> int:
        """Theorem 1's rows for a batch, where `tolerance` is a share of the queries' range."""
        assert self.confidence
        self.confidence.finest = min(self.confidence.finest, tolerance)
        size = sample_size(
            min(tolerance / self.inflation, 1),
            self.confidence.delta,
            log_queries=self.confidence.spend(n_answers),
        )
        return math.ceil(size * self.design_effect)

    def _require(self, tolerance: float, radius: float) -> None:
        if radius <= tolerance:
            return
        shortfall = (
            f"tolerance={tolerance:g} at this noise needs about "
            f"{self.n_rows * (radius / tolerance) ** 2:,.0f} rows, but there are "
            f"{self.n_rows:,.0f}."
        )
        if self._excuse is None:
            raise SampleTooSmallError(
                f"{shortfall} Add rows, or pass tolerance={radius * 1.05:.2g} or larger."
            )
        self._excuse(shortfall)

    def _bind(self, query: Query) -> Query:
        """Tell the query what only the oracle knows."""
        known: dict[str, Any] = {"labels": self._labels} if isinstance(query, Hypothetical) else {}
        if isinstance(query, Likelihood):
            known["evidence"] = self.evidence
        if query.parts & ~self.parts:
            known["parts"] = query.parts & self.parts
        query = replace(query, **known) if known else query
        if self.evidence.by_label is None and isinstance(query, ByLabel):
            return Unbiased(query, self.evidence, parts=query.parts)
        return query

    def _correct(self, means: np.ndarray, hypothetical: bool) -> np.ndarray:
        """From means by given label to means by true label."""
        means = means @ self._inverse
        if hypothetical:
            means = np.diagonal(means, axis1=-2, axis2=-1).copy()
        return means if self._merge is None else means @ self._merge

    def stat(self, query: Function, tolerance: float | None = None) -> Estimate:
        """The mean of an expression, or of a function `(X, y)`, under the true labels."""
        return self.ask([query], tolerance)[0]

    def ask(self, batch: Iterable[Function], tolerance: float | None = None) -> list[Estimate]:
        """`stat` for many queries, in one pass. Raises if the rows cannot support `tolerance`."""
        functions = tuple(map(self._checked, batch))
        if not functions:
            return []
        rows, reach = self.rows_for(tolerance), 0.0
        if self.confidence:
            check_range(self._sample, functions, self._labels)
            accuracy = tolerance or 0.01  # any will do, to find the radius on one row
            needed = self._rows_needed(accuracy / max(map(width, functions)), len(functions))
            reach = accuracy * math.sqrt(needed)
            in_part = tolerance and self.confidence.log_queries is None
            rows = self.rows_for(2 * self.inflation / math.sqrt(needed)) if in_part else None
        estimates = self._estimate(functions, rows, reach)
        if rows is not None and _radius(estimates) > (tolerance or 0):
            estimates = self._estimate(functions, None, reach)
        if tolerance is not None:
            self._require(tolerance, _radius(estimates))
        self.ledger.asked(len(functions), tolerance)
        return estimates

    def _estimate(
        self, functions: tuple[Function, ...], rows: int | None, reach: float
    ) -> list[Estimate]:
        """With 95% intervals; or, given Hoeffding's radius on one row as `reach`, with his."""
        query = Expectation(functions, spread=True, labels=self._labels, parts=self.parts)
        means = self._sample.mean(query, rows)
        counts = self._sample.counts(self.parts, rows)
        mass, n = counts[0].sum() or 1, self._effective_rows(counts)
        value, reweighted = self._correct(means[:, :2], hypothetical=True).sum(axis=-1).T
        square = np.einsum("gk,gl,fklg->f", self._inverse, self._inverse, means[:, 2:])
        if self.evidence.by_label is None:
            by_row = UnbiasedMoments(functions, self._labels, self.evidence, parts=self.parts)
            value, reweighted, square = self._sample.mean(by_row, rows).T
        variance = (square - 2 * value * reweighted + value**2 * counts[1].sum() / mass) / mass
        # The second term keeps an event that was never seen from claiming certainty.
        radius = np.hypot(Z95 * np.sqrt(variance.clip(0)), 3 * self.inflation / max(n, 1))
        radius *= math.isfinite(n) * math.sqrt(self.design_effect)
        if reach and self.evidence.by_label is None:  # its weights have no known range
            radius = np.maximum(radius / Z95 * 2 * reach / self.inflation, reach / max(n, 1) ** 0.5)
        elif reach:
            radius = np.full(len(value), reach / math.sqrt(max(n, 1)))
        others = [np.einsum("fkg,gk->f", means[:, 0], inverse) for inverse in self.doubts]
        radius += np.abs(np.array([value, *others]) - value).max(axis=0) if others else 0
        observed = np.trace(means[:, 0], axis1=1, axis2=2)
        return [
            Estimate(*row)
            for row in np.c_[value, value - radius, value + radius, observed].tolist()
        ]

    def _effective_rows(self, counts: np.ndarray) -> float:
        if self._sample.source.is_exact:
            return math.inf
        return float(counts[0].sum() ** 2 / (counts[1].sum() or 1))

    def _checked(self, query: Function) -> Function:
        if not isinstance(query, Expr) and not callable(query):
            raise StatqueryError(f"A query is an expression or a function (X, y), not {query!r}.")
        query = balanced(query) if isinstance(query, Expr) else query
        for node in query.walk() if isinstance(query, Expr) else ():
            match node:
                case Compare("==" | "!=", Label(), Const(name)) if name not in self.classes:
                    raise unknown("class", name, self.classes)
        return query


def _radius(estimates: list[Estimate]) -> float:
    return max(estimate.high - estimate.value for estimate in estimates)
