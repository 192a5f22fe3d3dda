"""Predictions for rows that are not in memory: files, PostgreSQL and Spark."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from statquery.errors import StatqueryWarning
from statquery.sources.streams import open_stream, tables
from statquery.tables.table import Table

if TYPE_CHECKING:
    from statquery.api.model import Model


def map_stream(model: "Model", function: Callable[[Any], np.ndarray], data: Any) -> np.ndarray:
    """`function` of each batch. Only the columns that the model reads are fetched."""
    with open_stream(data, **model.reading) as stream:
        results = list(map(function, tables(stream, _inputs(model, stream.names))))
        if stream.notes:
            warnings.warn(" ".join(stream.notes), StatqueryWarning, stacklevel=4)
    return np.concatenate(results)


def predict_on_spark(model: "Model", frame: Any, proba: bool) -> Any:
    """`frame` with a column `prediction`, or else a column `p_CLASS` for each class."""
    import pyarrow as pa

    from statquery.sources.spark.frames import with_columns

    hypothesis, schema, classes = model.hypothesis, model.schema, pa.array(model.classes)
    reads = _inputs(model, frame.columns) or frame.columns[:1]
    names = [f"p_{name}" for name in model.classes.tolist()] if proba else ["prediction"]

    def compute(rows: pa.Table, positions: np.ndarray) -> list[Any]:
        features = Table(rows).frame(schema)
        if proba:
            return list(hypothesis.probabilities(features).T)
        return [classes.take(hypothesis.predict(features))]

    added = pa.schema((name, pa.float64() if proba else classes.type) for name in names)
    return with_columns(frame, reads, compute, added)


def _inputs(model: "Model", names: list[str]) -> list[str]:
    """A model of an array finds its columns by place, so it gets them all."""
    return model.features if model.schema.named else names
