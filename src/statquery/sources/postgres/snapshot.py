"""One read-only view of a table, which later writes do not change."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from sqlglot import exp, parse_one

from statquery.errors import StatqueryError, unknown
from statquery.sources.postgres.address import Postgres

_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL jit = off;
    SET LOCAL TIME ZONE 'UTC';
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL client_encoding = 'UTF8';
    SET LOCAL extra_float_digits = 3;
    SET LOCAL synchronize_seqscans = off;
    SET LOCAL idle_in_transaction_session_timeout = 0
"""
_TABLES = """
    SELECT c.oid::int8 AS id, nspname::text AS schema, relname::text AS name, relkind::text AS kind,
        pg_table_is_visible(c.oid) AS visible
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'm', 'v', 'f')
        AND nspname NOT IN ('pg_catalog', 'information_schema')
"""
_COLUMNS = """
    SELECT attname::text AS name, t.typcategory::text AS category, base.typname::text AS type,
        (SELECT array_position(conkey, attnum) FROM pg_constraint
            WHERE conrelid = attrelid AND contype = 'p') AS key
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        JOIN pg_type base ON base.oid = CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END
    WHERE attrelid::int8 = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_EPOCH = "CAST(EXTRACT(EPOCH FROM x) AS float8)"
# How a column x is read: by the name of its type, else by the type's category.
_READINGS = {
    **dict.fromkeys(["int2", "int4", "int8"], "CAST(x AS int8)"),
    **{
        t: f"CASE WHEN isfinite(x) THEN CAST(x AS {t}) END"
        for t in ("date", "timestamp", "timestamptz")
    },
    **dict.fromkeys(["float4", "float8", "numeric"], "CAST(x AS float8)"),
    **dict.fromkeys(["time", "timetz", "T"], _EPOCH),
    **dict.fromkeys(["uuid", "S", "E", "I"], "CAST(x AS text)"),
    "money": "CAST(CAST(x AS numeric) AS float8)",
    "B": "CAST(x AS boolean)",
}
_EXACT = {"int2", "int4", "int8", "float4", "float8", "bool", "date", "timestamp", "timestamptz"}


class Snapshot:
    """An open transaction. It reads like a `FileTable`, and gives the same rows every time.

    If `ordered`, they come in the order of the primary key, where there is one.
    """

    def __init__(self, address: Postgres, ordered: bool = False) -> None:
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise StatqueryError("PostgreSQL needs statquery's extra 'postgres'.") from None
        self.address, self._faults = address, (dbapi.Error, OSError, pa.ArrowException)
        self.spellings: dict[str, str] = {}
        self.notes: list[str] = []
        self.bytes_moved = 0
        with self._talking():
            self._connection = dbapi.connect(address.with_timeouts(), autocommit=True)
        try:
            for statement in _BEGIN.split(";"):
                self.execute(statement)
            self._describe(ordered)
        except BaseException:
            self.close()
            raise

    def _describe(self, ordered: bool) -> None:
        known = {}
        for table in self.fetch(_TABLES).to_pylist():
            known[f"{table['schema']}.{table['name']}"] = table
            known[f'{table["schema"]}."{table["name"]}"'] = table
            known[f'"{table["schema"]}"."{table["name"]}"'] = table
            if table["visible"]:
                known[table["name"]] = known[f'"{table["name"]}"'] = table
        wanted = self.address.table
        if (found := known.get(wanted) or known.get(wanted.lower())) is None:
            raise unknown("table or view", wanted, sorted(n for n in known if '"' not in n))
        self.table = exp.table_(*(exp.to_identifier(found[k], True) for k in ("name", "schema")))
        self.execute(
            exp.select("1").from_(self.table).limit(0).sql("postgres")
        )  # locks out TRUNCATE
        self.is_stored = found["kind"] in "rpm"
        self._columns = {c["name"]: c for c in self.fetch(_COLUMNS, [found["id"]]).to_pylist()}
        self.names = list(self._columns)
        places = {name: c["key"] for name, c in self._columns.items() if c["key"] is not None}
        self._order = sorted(places, key=places.__getitem__) if ordered else []

    def reading(self, name: str) -> exp.Expression:
        """The column as a number, boolean, date or text; of other types, as an empty one."""
        if name not in self._columns:
            raise unknown("column", name, self.names)
        column = self._columns[name]
        template = _READINGS.get(column["type"]) or _READINGS.get(column["category"])
        tree = parse_one(template or "CAST(NULL AS bytea)", dialect="postgres")
        return tree.transform(lambda node: _column(name) if isinstance(node, exp.Column) else node)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else columns
        return self._stream([self.reading(name) for name in names], names)

    def rows(
        self, columns: Sequence[str], numbers: bool = False
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Blocks of all cells, as text where a number would lose digits, each with `columns`."""
        cells = [
            self.reading(name) if column["type"] in _EXACT else exp.cast(_column(name), "text")
            for name, column in self._columns.items()
        ]
        width = len(cells)
        for batch in self._stream([*cells, *map(self.reading, columns)], [*self.names, *columns]):
            table = pa.Table.from_batches([batch])
            yield table.select(range(width)), table.select(range(width, table.num_columns))

    def _stream(
        self, values: Sequence[exp.Expression], names: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        """At least one batch. With no parallel workers, the order of the rows is fixed."""
        self.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        aliased = [exp.alias_(value, f"c{j}") for j, value in enumerate(values)]
        query = exp.select(*aliased).from_(self.table.as_("t"))
        if self._order:
            query = query.order_by(
                *(exp.column(name, "t", quoted=True) for name in self._order), dialect="postgres"
            )
        with self._talking(), self._connection.cursor() as cursor:
            _interruptible(cursor, cursor.execute, query.sql("postgres"))
            reader = cursor.fetch_record_batch()
            empty = [pa.RecordBatch.from_pylist([], reader.schema).rename_columns(names)]
            while (batch := _interruptible(cursor, next, reader, None)) is not None:
                self.bytes_moved += batch.nbytes
                empty.clear()
                yield batch.rename_columns(names)
            yield from empty

    def fetch(self, sql: str, parameters: Sequence[Any] | None = None) -> pa.Table:
        with self._talking(), self._connection.cursor() as cursor:
            _interruptible(cursor, cursor.execute, sql, parameters)
            answer = _interruptible(cursor, cursor.fetch_arrow_table)
        self.bytes_moved += answer.nbytes
        return answer

    def execute(self, sql: str) -> None:
        with self._talking(), self._connection.cursor() as cursor:
            _interruptible(cursor, cursor.execute, sql)

    def close(self) -> None:
        with suppress(*self._faults):
            self._connection.close()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """The driver's error is not chained, since it may quote the address."""
        try:
            yield
        except self._faults as error:
            cause = " ".join(str(error).partition("Query was:")[0].split())
            cause = cause.rpartition("ERROR: ")[2].rpartition("[libpq] ")[2].rstrip(".")
            raise StatqueryError(
                f"Cannot read {self.address.table!r} from PostgreSQL: {self.address.hide(cause)}."
            ) from None


def _interruptible(cursor: Any, call: Callable[..., Any], *arguments: Any) -> Any:
    """On a thread of its own, since on the main one the driver swallows Ctrl-C."""
    with ThreadPoolExecutor(1) as worker:
        result = worker.submit(call, *arguments)
        try:
            return result.result()
        finally:
            while not result.done():
                cursor.adbc_cancel()
                wait([result], 0.1)


def _column(name: str) -> exp.Column:
    return exp.column(exp.to_identifier(name, quoted=True))
