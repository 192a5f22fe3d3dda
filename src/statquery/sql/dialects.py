"""Where the engines differ: literals, names, dates, and naming a value to use it twice."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp

from statquery.errors import StatqueryError
from statquery.sql.syntax import Sql, bracket, call, grouped

_UNSPELLABLE = re.compile(r"[\x00\ud800-\udfff]")  # NUL, and half of a surrogate pair


class Dialect:
    """Templates are SQL of the dialect itself, in which `:x` stands for the argument."""

    name: ClassVar[str]
    max_size: ClassVar[int] = 100_000  # conditions, leaves and weights
    max_names: ClassVar[int] = 100_000  # columns and features, named at once
    max_bare_size: ClassVar[float] = math.inf  # of a model that is not inside a `let`
    max_nesting: ClassVar[int] = 50  # of CASE; what lies deeper is written flat
    least: ClassVar[str] = "LEAST"
    greatest: ClassVar[str] = "GREATEST"
    without_nan: ClassVar[str] = "NULLIF(:x, CAST('NaN' AS DOUBLE))"
    seconds: ClassVar[str]  # from 1970 in UTC to the date or time :x
    month: ClassVar[str] = "EXTRACT(MONTH FROM CAST('1970-01-01' AS DATE) + CAST(:x AS INT))"
    by_code_point: ClassVar[str] = ":x"

    def sql(self, node: Sql) -> str:
        return node.sql(self.name, copy=False)

    def frozen(self, node: Sql) -> Sql:
        """`node` generated once, to be used in many places."""
        return exp.Var(this=self.sql(node))

    def fill(self, template: str, x: Sql) -> Sql:
        return exp.replace_placeholders(_parse(template, self.name), x=x)

    def folded(self, name: str) -> str | bytes:
        """What is left of a quoted name when the engine compares it with another."""
        return name.encode(errors="replace").lower()

    def column(self, name: str) -> Sql:
        self._refuse(name, not name or bool(_UNSPELLABLE.search(name)), "column name")
        return exp.column(name, quoted=True)

    def text(self, value: str) -> Sql:
        self._refuse(value, bool(_UNSPELLABLE.search(value)), "text")
        return exp.Literal.string(value)

    def number(self, value: float) -> Sql:
        """A literal that acts as this very double beside another double."""
        if math.isfinite(value):
            return exp.Literal(this=self._digits(float(value)), is_string=False)
        return exp.cast(exp.Null(), "double") if math.isnan(value) else self._infinity(value)

    def double(self, value: float) -> Sql:
        """A literal that is a double wherever it stands."""
        return self.number(value)

    def largest(self, terms: Sequence[Sql]) -> Sql:
        return grouped(lambda few: call(self.greatest, *few) if few[1:] else few[0], terms)

    def clip(self, x: Sql, low: float, high: float) -> Sql:
        return call(self.least, self.largest([x, self.number(low)]), self.number(high))

    def reference(self, scope: str, name: str) -> Sql:
        return exp.Var(this=f"{scope}{name}")

    def let(self, scope: str, values: Mapping[str, Sql], body: Sql) -> Sql:
        """`body`, in which `reference(scope, name)` is that one of `values`, computed once."""
        row = exp.Select(
            expressions=[exp.Alias(this=v, alias=scope + name) for name, v in values.items()]
        )
        table = exp.Subquery(this=self._kept_apart(row), alias=exp.TableAlias(this=scope))
        return exp.Subquery(this=exp.Select(expressions=[body]).from_(table, copy=False))

    def _kept_apart(self, row: exp.Select) -> exp.Select:
        return row

    def _digits(self, value: float) -> str:
        return repr(value) if "e" in repr(value) else f"{value!r}".removesuffix(".0") + "e0"

    def _infinity(self, value: float) -> Sql:
        return exp.cast(exp.Literal.string("Infinity" if value > 0 else "-Infinity"), "double")

    def _refuse(self, value: str, impossible: bool, what: str) -> None:
        if impossible:
            raise StatqueryError(
                f"SQL for {self.name} cannot spell the {what} {value!r}. Change it and fit again."
            )


class DuckDB(Dialect):
    name = "duckdb"
    seconds = "CAST(EPOCH_US(:x) AS DOUBLE) / 1e6"


class Postgres(Dialect):
    name = "postgres"
    max_names = 1664
    seconds = "CAST(EXTRACT(EPOCH FROM :x) AS DOUBLE PRECISION)"
    by_code_point = ':x COLLATE "C"'

    def folded(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63]

    def double(self, value: float) -> Sql:
        return exp.Cast(this=self.number(value), to=exp.DataType(this=exp.DataType.Type.DOUBLE))

    def _digits(self, value: float) -> str:
        return repr(value)

    def _kept_apart(self, row: exp.Select) -> exp.Select:
        return row.offset(0, copy=False)  # or the planner pastes each value into each use


class SQLite(Dialect):
    name = "sqlite"
    max_names = 2000
    max_nesting = 7  # its parser overflows at 19, counting what surrounds them
    least, greatest = "MIN", "MAX"
    without_nan = ":x"  # it stores NaN as NULL
    seconds = "ROUND((JULIANDAY(:x) - 2440587.5) * 864e5) / 1e3"
    month = "CAST(SUBSTR(DATE(:x + 2440588), 6, 2) AS INTEGER)"

    def column(self, name: str) -> Sql:
        """In backticks, since SQLite takes an unknown name in double quotes for a string."""
        return exp.Var(this=super().column(name).sql("mysql"))

    def _digits(self, value: float) -> str:
        """SQLite can misread the shortest spelling by one bit."""
        return f"{value:.1f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.17e}"

    def _infinity(self, value: float) -> Sql:
        return exp.Literal(this="9e999" if value > 0 else "-9e999", is_string=False)


class Spark(Dialect):
    name = "spark"
    max_size = 20_000
    max_bare_size = 500  # compiling a large model to Java exhausts its memory
    seconds = (
        "UNIX_MICROS(IF(TYPEOF(:x) = 'timestamp', CAST(:x AS TIMESTAMP_LTZ), "
        "CAST(CAST(CAST(:x AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP_LTZ))) / 1e6"
    )
    month = "EXTRACT(MONTH FROM DATE_FROM_UNIX_DATE(CAST(:x AS INT)))"

    def folded(self, name: str) -> str:
        return name.lower()

    def column(self, name: str) -> Sql:
        self._refuse(name, "${" in name, "column name")
        return super().column(name)

    def text(self, value: str) -> Sql:
        """Spark replaces ${...} by a variable's value, even in a string, so that is cut in two."""
        first, *rest = value.split("${")
        if not rest:
            return super().text(value)
        pieces = [first, *(piece for after in rest for piece in ("$", "{" + after))]
        return call("CONCAT", *map(super().text, pieces))

    def reference(self, scope: str, name: str) -> Sql:
        return exp.Var(this=f"{scope}.{name}")

    def let(self, scope: str, values: Mapping[str, Sql], body: Sql) -> Sql:
        """A lambda under ZIP_WITH, which Spark interprets; it compiles one under TRANSFORM."""
        row = call("STRUCT", *(exp.Alias(this=v, alias=name) for name, v in values.items()))
        arguments = [exp.to_identifier(scope), exp.to_identifier(f"{scope}0")]
        function = exp.Lambda(this=bracket(body), expressions=arguments)
        results = call("ZIP_WITH", call("ARRAY", row), call("ARRAY", exp.convert(0)), function)
        return call("ELEMENT_AT", results, exp.convert(1))


@cache
def _parse(template: str, dialect: str) -> Any:
    return sqlglot.parse_one(template, dialect=dialect)


DIALECTS = {dialect.name: dialect for dialect in (DuckDB(), Postgres(), SQLite(), Spark())}
