"""The fitted model."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from statquery.atomic import replacing
from statquery.errors import warn
from statquery.features.frame import Frame
from statquery.features.labels import class_number
from statquery.features.reader import Reader, ready_frame
from statquery.metrics import thresholds
from statquery.model import storage
from statquery.model.frames import like
from statquery.model.summary import summary
from statquery.parallel import serial_blas
from statquery.sources.opening import is_spark, open_dataset
from statquery.sources.source import BLOCK_ROWS, by_chunk
from statquery.training.trained import Trained


@dataclass(frozen=True, eq=False, repr=False)
class Model(Trained):
    """A model of the true labels, with an account of the noise and of its own quality."""

    threads: int | None = None

    def __repr__(self) -> str:
        return summary(self)

    def predict(self, data: Any) -> Any:
        """The likeliest true label of each row, or the one that its threshold gives, in order.

        A dict of single values is one row.
        """
        found = self._map(self.hypothesis.predict, data, lambda k: {"prediction": self.classes[k]})
        return found if is_spark(data) else self.classes[found]

    def predict_proba(self, data: Any) -> Any:
        """The probabilities of the true classes, a column for each of `classes`."""

        def named(p: np.ndarray) -> dict[str, Any]:
            return {f"p_{name}": p[:, k] for k, name in enumerate(self.classes.tolist())}

        return self._map(self.hypothesis.probabilities, data, named)

    def explain(self, data: Any, *, words: int = 0) -> Any:
        """A frame of `base` and each column's Shapley value, which add up to the row's score.

        That is the log-odds of `positive`; of more than two classes, the predicted one's
        log-probability less the mean of them all. `words` adds so many of each text's most telling.
        """
        from statquery.model.explain.explainer import Explainer, checked_count

        explainer, words = Explainer(self), checked_count("words", words, 0)
        explainer.check_size(getattr(data, "shape", [0])[0] if not is_spark(data) else 0)
        titles = explainer.titles(words, "share_" * is_spark(data))
        return self._frame(partial(explainer.table, words), data, titles, 1 + len(self.features))

    def reasons(self, data: Any, n: int = 3) -> Any:
        """A frame of the `n` columns that speak most for each row's prediction, as text."""
        from statquery.model.explain.explainer import Explainer, checked_count

        titles = [f"reason_{rank + 1}" for rank in range(checked_count("n", n, 1))]
        return self._frame(partial(Explainer(self).reasons, n), data, titles, 0)

    def with_threshold(
        self,
        *,
        costs: Mapping[Any, float] | None = None,
        precision: float | None = None,
        recall: float | None = None,
        probability: float | None = None,
    ) -> Model:
        """The same model, but predicting `positive` above a probability that suits one goal.

        Parameters
        ----------
        costs : what missing a row of each class costs; 1 for a class that is not named.
        precision, recall : the least that is wanted, against the true labels.
        probability : the threshold itself.
        """
        goal = thresholds.checked_goal(
            costs=costs, precision=precision, recall=recall, probability=probability
        )
        threshold, metrics = thresholds.choose(self.metrics, self.classes, *goal)
        k = class_number(self.positive, self.classes)
        hypothesis = self.hypothesis.deciding(k, threshold.probability)
        return replace(self, hypothesis=hypothesis, metrics=metrics, threshold=threshold)

    def to_sql(self, dialect: str, proba: Any = None) -> str:
        """One SQL expression over the bare column names: the label, or class `proba`'s chance.

        `dialect` is "duckdb", "postgres", "sqlite" or "spark".
        """
        from statquery.sql import to_sql

        k = None if proba is None else class_number(proba, self.classes)
        return to_sql(self.hypothesis, self.schema, self.classes.tolist(), dialect, k)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned data file for `load`. A kill leaves the old file or the new one."""
        storage.save(self, path)

    def report(self, path: str | os.PathLike[str], rows: Any = None) -> None:
        """Write one offline HTML page. It shows no data but `rows`, a small table of any kind."""
        from statquery.model.report.page import page

        with replacing(path) as scratch:
            scratch.write_bytes(page(self, rows).encode())

    def _repr_html_(self) -> str:
        from statquery.model.report.page import framed, page

        return framed(page(self))

    def _frame(
        self, function: Callable[[Frame], np.ndarray], data: Any, titles: list[str], n_numbers: int
    ) -> Any:
        """`_map` as a frame of the caller's kind. Numbers come first, and then text."""

        def named(found: np.ndarray) -> dict[str, Any]:
            import pyarrow as pa

            numbers = found[:, :n_numbers].T.astype(float, copy=False)
            texts = [pa.array(own, pa.string()) for own in found[:, n_numbers:].T]
            return dict(zip(titles, [*numbers, *texts], strict=True))

        found = self._map(function, data, named)
        return found if is_spark(data) else like(data, named(found))

    def _map(
        self,
        function: Callable[[Frame], np.ndarray],
        data: Any,
        named: Callable[[np.ndarray], dict[str, Any]],
    ) -> Any:
        """`function` of the features of every row. Only the columns that it needs are read."""
        if (ready := ready_frame(self.schema, data)) is not None and len(ready) <= BLOCK_ROWS:
            return function(ready)  # opening a dataset takes longer than predicting a row
        threads = 1 if is_spark(data) else self.threads

        def of_frame(frame: Frame) -> np.ndarray:
            if len(frame) <= BLOCK_ROWS:
                return function(frame)
            with serial_blas():
                return by_chunk(lambda rows: function(frame.take(rows)), frame, threads)

        if isinstance(data, Frame):
            return of_frame(data)
        data = [data] if self._is_one_row(data) else data
        only = self.features if self.schema.named else None  # else they are found by place
        with open_dataset(data, wanted=self.features, by_row=True) as dataset:
            reader = Reader(self.schema, dataset.place, threads)
            found = dataset.map(lambda rows, _: of_frame(reader.frame(rows)), only, named, True)
            if notes := [*dataset.notes, *reader.notes()]:
                warn(" ".join(notes))
        return found

    def _is_one_row(self, data: Any) -> bool:
        """Whether it is a dict of single values, and not of columns. A vector is a single value."""
        if not (isinstance(data, Mapping) and data):
            return False
        kinds = self.schema.inputs()
        read = [(kinds[str(name)], cell) for name, cell in data.items() if str(name) in kinds]
        return all(
            not _is_list(cell) or (kind == "vector" and isinstance(next(iter(cell), None), Real))
            for kind, cell in read or [("", cell) for cell in data.values()]
        )


def _is_list(cell: Any) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str | bytes)


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `Model.save` wrote. The file is checked in full, and runs no code."""
    return storage.load(path, Model)
