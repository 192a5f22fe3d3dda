"""Passing a DataFrame's columns to Python and back, whatever their names."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from statquery.errors import StatqueryError, unknown
from statquery.parallel import serial_blas

Compute = Callable[[pa.Table, np.ndarray], Sequence[Any]]
PADDING = 40
_READABLE = (
    types.NumericType, types.BooleanType, types.StringType, types.CharType, types.VarcharType,
    types.DateType, types.TimestampType, types.TimestampNTZType, types.DayTimeIntervalType,
)  # fmt: skip


def _numbered(frame: DataFrame) -> DataFrame:
    """Columns c0, c1 and so on: `mapInArrow` fails on a name with a dot or a backtick."""
    return frame.toDF(*(f"c{j}" for j in range(len(frame.columns))))


def _places(frame: DataFrame, names: Sequence[str]) -> list[int]:
    place, uses = {name: j for j, name in enumerate(frame.columns)}, Counter(frame.columns)
    for name in names:
        if name not in place:
            raise unknown("column", name, place)
        if uses[name] > 1:
            raise StatqueryError(f"Two columns are named {name!r}. Rename or drop one.")
    return [place[name] for name in names]


def positioned(frame: DataFrame, names: Sequence[str]) -> DataFrame:
    """These columns, numbered, and then `position`. One of a type that is no feature is empty."""
    fields = frame.schema.fields
    columns = [
        F.col(f"c{j}")
        if isinstance(fields[j].dataType, _READABLE)
        else F.lit(None).cast("binary").alias(f"c{j}")
        for j in _places(frame, names)
    ]
    return _numbered(frame).select(*columns, F.monotonically_increasing_id().alias("position"))


def shuffled(rows: DataFrame, n_tasks: int, seed: int) -> DataFrame:
    """`positioned` rows, dealt at random into partitions, and in a repeatable order.

    Python is not called on an empty partition, so each also gets rows of position -1 or less.
    """
    padding = rows.sparkSession.range(0, PADDING * n_tasks, 1, 1)
    rows = rows.unionByName(padding.select((-1 - F.col("id")).alias("position")), True)
    dealt = rows.repartition(n_tasks, F.xxhash64("position", F.lit(seed)))
    return dealt.sortWithinPartitions("position")


def with_columns(
    frame: DataFrame,
    reads: Sequence[str],
    compute: Compute,
    added: pa.Schema,
) -> DataFrame:
    """`frame` and the columns `added`, which `compute` makes from `reads` and the positions.

    A new column whose name is taken gets a number, as in `prediction_2`.
    """
    reads = list(dict.fromkeys(reads))
    places, width = _places(frame, reads), len(frame.columns)
    source = _numbered(frame).withColumn("position", F.monotonically_increasing_id())
    fields = source.schema.fields[:width]
    fields += [
        types.StructField(f"c{j}", from_arrow_type(f.type)) for j, f in enumerate(added, width)
    ]
    extend = partial(_extend, dict(zip(reads, places, strict=True)), compute, added)
    names, taken = list(frame.columns), {name.casefold() for name in frame.columns}
    for wanted in added.names:
        spellings = (wanted, *(f"{wanted}_{number}" for number in range(2, width + 3)))
        names.append(next(name for name in spellings if name.casefold() not in taken))
    return source.mapInArrow(extend, types.StructType(fields)).toDF(*names)


def _extend(
    places: Mapping[str, int], compute: Compute, added: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    with serial_blas():
        for batch in batches:
            *own, positions = batch.columns
            found = compute(
                pa.table({name: own[j] for name, j in places.items()}), positions.to_numpy()
            )
            new = [
                pa.array(v, kind, from_pandas=True)
                for v, kind in zip(found, added.types, strict=True)
            ]
            yield pa.record_batch([*own, *new], [f"c{j}" for j in range(len(own) + len(new))])
