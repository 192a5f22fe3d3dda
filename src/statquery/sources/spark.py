"""A Spark DataFrame. All work is ordinary jobs, and no labelled row comes to the driver."""

import pickle
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from statquery.errors import StatqueryError, warn
from statquery.features.labels import MAX_CLASSES
from statquery.features.table import Table
from statquery.parallel import serial_blas
from statquery.progress import advance
from statquery.sources import sampling
from statquery.sources.checks import Checks
from statquery.sources.dataset import Dataset, InMemory, OfRows
from statquery.sources.memory import MemorySource
from statquery.sources.roles import Roles
from statquery.version import __version__

MAX_STRATA = 4 * (MAX_CLASSES + 1) ** 2  # pairs of label and gold, with and without weight
PEEKED_ROWS = 2000
_TEXT = types.StringType, types.CharType, types.VarcharType
_READABLE = (
    types.NumericType, types.BooleanType, types.DateType, types.TimestampType,
    types.TimestampNTZType, types.DayTimeIntervalType, types.NullType, *_TEXT,
)  # fmt: skip
_NARROW = {"boolean": 1, "tinyint": 1, "smallint": 2, "int": 4, "float": 4, "date": 4}  # bytes


class SparkDataset(Dataset):
    """Inside, columns are named c0, c1 and so on: Arrow jobs fail on a dot or a backtick."""

    keeps_sample = False

    def __init__(self, frame: DataFrame) -> None:
        if frame.isStreaming:
            raise StatqueryError("This DataFrame is a stream. Pass each batch, by foreachBatch.")
        self.names, self._types = frame.columns, [field.dataType for field in frame.schema]
        self._header = Table(self.with_blanks(pa.table({})))
        numbered = frame.toDF(*(f"c{j}" for j in range(len(self.names))))
        self._rows = numbered.withColumn("position", F.monotonically_increasing_id())

    def sample[Result](
        self, job: Callable[[Any], Result], roles: Roles, seed: int = 0, threads: int | None = None
    ) -> Result:
        """One job counts the strata. The next draws the sample, and its last task runs `job`."""
        columns, session = self.to_read(roles), self._rows.sparkSession
        keys = [*map(self._cell, sampling.label_names(roles)), self._weighed(roles)]
        if roles.checks:
            self = self._marking(roles.checks)
            keys.insert(-1, F.col("drawn"))
        advance("Counting the labels")
        census, strata = self._census(roles, keys, columns)
        rates = census.rates(sampling.budget(roles))
        census.draw(np.empty(0), np.ones(0))  # its refusals, before the costly job
        rows = self._rows.withColumn("rate", F.lit(1.0))
        if rates.min() < 1:
            known = F.broadcast(session.createDataFrame(strata.append_column("rate", [rates])))
            same = [key.eqNullSafe(F.col(f"k{j}")) for j, key in enumerate(keys)]
            chance = F.pmod(F.xxhash64("position", F.lit(seed)), F.lit(1 << 40)) / (1 << 40)
            rows = self._rows.join(known, same).where(chance < F.col("rate"))
        drawn = rows.select(*map(self._cell, columns), "position", "rate").repartition(1)
        threads = threads or int(session.conf.get("spark.executor.cores", None) or 0) or None
        header = InMemory(self._header)
        work = partial(_learn, job, header, columns, census, seed, threads)
        advance("Learning on an executor")
        return _run(work, drawn.sortWithinPartitions("position"))[0]

    def total(self, function: OfRows, columns: Sequence[str]) -> np.ndarray:
        rows = self._rows.select(*map(self._cell, columns), "position")
        return reduce(np.add, _run(partial(_sum, function, columns), rows))

    def map(
        self,
        function: OfRows,
        columns: Sequence[str] | None,
        named: Callable[[np.ndarray], dict[str, Any]],
        peek: bool = False,
    ) -> DataFrame:
        """The other columns stay in Spark. A name that is taken gets a number: `prediction_2`."""
        columns = self.names if columns is None else list(columns) or self.names[:1]
        cells = [*map(self._cell, columns), F.col("position")]
        chosen = self._rows.select(*cells)
        example = _collect(chosen.limit(PEEKED_ROWS)) if peek else None
        if not example:
            blanks = [pa.nulls(1, kind) for kind in to_arrow_schema(chosen.schema).types[:-1]]
            example = pa.table([*blanks, [0]], names=chosen.columns)
        added = _added(function, columns, named, example)

        def compute(struct: pa.Array) -> pa.Array:
            found = _added(function, columns, named, pa.Table.from_struct_array(struct))
            return pa.StructArray.from_arrays(list(found.values()), fields.names)

        fields = pa.schema((f"a{j}", values.type) for j, values in enumerate(added.values()))
        udf = F.arrow_udf(compute, from_arrow_schema(fields))  # type: ignore[call-overload]
        rows = self._rows.withColumn("added", udf.asNondeterministic()(F.struct(*cells)))
        names, taken = list(self.names), {name.casefold() for name in self.names}
        for wanted in added:
            spellings = (wanted, *(f"{wanted}_{number}" for number in range(2, len(names) + 3)))
            names.append(next(name for name in spellings if name.casefold() not in taken))
        return rows.select("*", "added.*").drop("position", "added").toDF(*names)

    def _marking(self, checks: Checks) -> SparkDataset:
        """With the column `drawn`, so that the sample keeps the rows of these checks."""

        def concern(struct: pa.Array) -> pa.Array:
            cells = pa.Table.from_struct_array(struct).rename_columns(checks.columns)
            return pa.array(checks.concern(Table(cells)))

        udf = F.arrow_udf(concern, types.BooleanType())  # type: ignore[call-overload]
        drawn = udf(F.struct(*map(self._cell, checks.columns)))
        marked = copy(self)
        marked._rows = self._rows.withColumn("drawn", drawn)
        return marked

    def _cell(self, name: str) -> Column:
        """A column of a type that is no feature comes as empty bytes."""
        j = self._header.position(name)
        kind = self._types[j]
        readable = isinstance(kind, _READABLE) or _is_vector(kind)
        return F.col(f"c{j}") if readable else F.lit(b"").alias(f"c{j}")

    def _weighed(self, roles: Roles) -> Column:
        """Whether a row has weight, and null if that is no valid one."""
        if roles.weight is None:
            return F.lit(True)
        weight = self._cell(str(roles.weight)).try_cast("double")
        return F.when((weight >= 0) & (weight < float("inf")), weight > 0)

    def _census(
        self, roles: Roles, keys: Sequence[Column], columns: Sequence[str]
    ) -> tuple[sampling.Census, pa.Table]:
        """With it come the strata, in the columns k0, k1 and so on."""
        kinds = {name: self._types[self._header.position(name)] for name in columns}
        width = sum(_NARROW.get(kind.simpleString(), 8) for kind in kinds.values())
        texts = [name for name, kind in kinds.items() if isinstance(kind, _TEXT)]
        lengths = [F.sum(F.octet_length(self._cell(name))) for name in texts]
        lengths += [F.sum(8 * F.array_size(self._cell(n))) for n in kinds if _is_vector(kinds[n])]
        grouped = self._rows.groupBy(*(key.alias(f"k{j}") for j, key in enumerate(keys)))
        counted = _collect(grouped.agg(F.count("*"), *lengths).limit(MAX_STRATA))
        *labels, weighed = (strata := counted.select(range(len(keys)))).columns
        rows, *spelt = (column.fill_null(0).to_numpy() for column in counted.columns[len(keys) :])
        if n_bad := rows @ weighed.is_null().to_numpy():
            raise StatqueryError(f"Weights must be finite and not negative, but {n_bad:,} are not.")
        names = [*sampling.label_names(roles), sampling.DRAWN][: len(labels)]
        cells, sizes = pa.table(labels, names), sum(spelt, width * rows)
        return sampling.Census(roles, cells, weighed.to_numpy(), rows, sizes), strata


def _is_vector(kind: types.DataType) -> bool:
    return isinstance(kind, types.ArrayType) and isinstance(kind.elementType, types.NumericType)


def _collect(frame: DataFrame) -> pa.Table:
    """An interrupt cancels the job, and a failure is one line."""
    session, tag = frame.sparkSession, f"statquery-{uuid.uuid4().hex}"
    session.addTag(tag)
    try:
        return frame.toArrow()
    except (Exception, KeyboardInterrupt) as error:
        for cause in error, error.__context__:  # classic Spark raises its own on an interrupt
            if isinstance(cause, KeyboardInterrupt):
                session.interruptTag(tag)
                raise cause from None
        raise StatqueryError(f"The Spark job failed: {_cause(error)}.") from error
    finally:
        session.removeTag(tag)


def _cause(error: BaseException) -> str:
    """The telling line of a Python or Java trace."""
    text = "".join(traceback.format_exception(error))
    if "No module named 'statquery'" in text:
        return "statquery is not installed on the executors"
    lines = [
        line.strip() for line in text.splitlines() if "Error: " in line or "Exception: " in line
    ]
    return (lines or [repr(error)])[-1][:300].rstrip(".")


def _run[Result](work: Callable[[Iterator[pa.Table]], Result], rows: DataFrame) -> list[Result]:
    """`work` on each partition that has rows. Its warnings and errors are raised here."""
    outcomes = _collect(rows.mapInArrow(partial(_task, work, __version__), "outcome binary"))
    results = []
    for result, error, messages in map(pickle.loads, outcomes.column(0).to_pylist()):
        for message in messages:
            warn(message)
        if error is not None:
            raise error
        results.append(result)
    return results


def _task(
    work: Callable[[Iterator[pa.Table]], Any], version: str, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    result = fault = None
    with warnings.catch_warnings(record=True) as caught, serial_blas():
        try:
            if version != __version__:
                raise StatqueryError(
                    f"An executor has statquery {__version__}, but the driver has {version}."
                )
            result = work(map(pa.table, batches))
        except MemoryError, OSError:  # the machine's fault: Spark may do better on another
            raise
        except Exception as error:
            if not isinstance(fault := error, StatqueryError):
                error.add_note(f"On a Spark executor:\n{traceback.format_exc()}")
    outcome = result, fault, [str(warning.message) for warning in caught]
    yield pa.record_batch({"outcome": [cloudpickle.dumps(outcome)]})


def _split(rows: pa.Table, columns: Sequence[str]) -> tuple[Table, np.ndarray]:
    cells = rows.select(range(len(columns))).rename_columns(columns)
    return Table(cells), rows["position"].to_numpy()


def _learn[Result](
    job: Callable[[MemorySource], Result],
    header: Dataset,
    columns: Sequence[str],
    census: sampling.Census,
    seed: int,
    threads: int | None,
    batches: Iterator[pa.Table],
) -> Result:
    rows = pa.concat_tables(batches).combine_chunks()
    cells, positions = _split(rows, columns)
    draw = census.draw(positions, rows["rate"].to_numpy())
    return job(MemorySource(header.with_blanks(cells.data), census.roles, seed, threads, draw))


def _sum(function: OfRows, columns: Sequence[str], batches: Iterator[pa.Table]) -> np.ndarray:
    return sum(function(*_split(batch, columns)) for batch in batches)  # type: ignore[return-value]


def _added(
    function: OfRows,
    columns: Sequence[str],
    named: Callable[[np.ndarray], dict[str, Any]],
    rows: pa.Table,
) -> dict[str, pa.Array]:
    """Spark has no unsigned numbers."""
    with serial_blas():
        found = named(function(*_split(rows, columns)))
    arrays = {name: pa.array(values, from_pandas=True) for name, values in found.items()}
    unsigned = pa.types.is_unsigned_integer
    return {name: a.cast("int64") if unsigned(a.type) else a for name, a in arrays.items()}
