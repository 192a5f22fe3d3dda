"""Expressions as SQL that agrees with `Expr.evaluate` on ties, missing values and NaN."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from sqlglot import exp

from statquery.errors import StatqueryError, unknown
from statquery.expressions import scalar as e
from statquery.expressions.text import Contains
from statquery.features.schema import Schema
from statquery.features.words import MISSING, lower
from statquery.sql.columns import Stored, spelled
from statquery.sql.dialects import DIALECTS
from statquery.sql.syntax import Sql, binary, bracket, call, case, chain

COMPARISONS = {"<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE, "==": exp.EQ, "!=": exp.NEQ}
OPERATIONS = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
CONDITIONS = e.Compare, e.IsIn, e.IsMissing, e.Not, e.Junction, Contains


class Renderer:
    """Turns expressions over `schema` into SQLGlot trees; `sql` turns a tree into text.

    `label` is the class that `Label` stands for. With `new_rows`, categories are known again in
    other spellings; the rows of training have none that the schema does not list.
    """

    def __init__(
        self, dialect: str, schema: Schema, label: Any = None, new_rows: bool = False
    ) -> None:
        if not isinstance(dialect, str) or dialect not in DIALECTS:
            raise unknown("dialect", dialect, DIALECTS)
        self.dialect, self.schema, self.label = DIALECTS[dialect], schema, label
        self.columns: dict[str, Sql] = {}
        self.tokens: dict[str, Sql] = {}
        self.vocabularies = schema.vocabularies if new_rows and not schema.exact else {}

    def binding(self, names: Sequence[str], bind: Callable[[Sql], Sql]) -> Renderer:
        """A renderer that has each of these columns computed once, and named by `bind`."""
        named = copy(self)
        named.columns, named.tokens = dict(self.columns), dict(self.tokens)
        for name in names:
            if name in self.vocabularies:
                named.tokens[name] = bind(self._token(name))
            else:
                named.columns[name] = bind(self.column(name))
        return named

    def replacing(self, columns: dict[str, Sql]) -> Renderer:
        """A renderer for which these are the values of the columns."""
        other = copy(self)
        other.columns = self.columns | columns
        other.vocabularies = {n: v for n, v in self.vocabularies.items() if n not in columns}
        return other

    def sql(self, node: Sql) -> str:
        return self.dialect.sql(node)

    def column(self, name: str) -> Sql:
        """Text for a category, else a double. NULL where it is missing or NaN."""
        if name not in self.columns:
            self.columns[name] = self.dialect.frozen(bracket(self._read(name)))
        return self.columns[name]

    def condition(self, node: e.Expr) -> Sql:
        """True where `node` holds; elsewhere false or NULL."""
        match node:
            case e.Compare():
                return self._compare(node)
            case e.IsIn(column, levels) if levels:
                return self._is_in(column.name, levels)
            case e.IsIn():
                return exp.false()
            case e.IsMissing(column) if column.name in self.vocabularies:
                known = set(map(lower, self.vocabularies[column.name].words))
                stored = Stored(self.dialect, column.name)
                return call(
                    "COALESCE", stored.is_among(w for w in MISSING if w not in known), exp.true()
                )
            case e.IsMissing(column):
                return exp.Is(this=self.column(column.name), expression=exp.Null())
            case Contains(column):
                dialect = self.dialect
                padded = dialect.fill("(' ' || :x || ' ')", x=Stored(dialect, column.name).text)
                return dialect.fill(dialect.matches, x=padded, pattern=dialect.text(node.pattern()))
            case e.Not(term):
                return exp.Not(this=call("COALESCE", self.condition(term), exp.false()))
            case e.And(terms) | e.Or(terms):
                operator = exp.And if isinstance(node, e.And) else exp.Or
                return chain(operator, map(self.condition, terms))
            case e.Xor(terms):
                ones = (case([(self.condition(t), exp.convert(1))], exp.convert(0)) for t in terms)
                odd = binary(exp.Mod, chain(exp.Add, ones), exp.convert(2))
                return binary(exp.EQ, odd, exp.convert(1))
        return binary(exp.NEQ, self.number(node), self.dialect.number(0))

    def number(self, node: e.Expr) -> Sql:
        """A double, NULL where missing. A condition is 0 or 1."""
        double = self.dialect.double
        match node := self._resolved(node):
            case _ if self._is_text(node):
                raise StatqueryError(f"{node} is text, where a number is needed.")
            case e.Const(value) | e.Date(value):
                return double(float(value))
            case e.Col(name):
                return self.column(name)
            case e.Arithmetic():
                return self.dialect.fill(self.dialect.without_nan, x=self._arithmetic(node))
            case e.Cases():
                return self.cases(node, self.number)
            case _ if isinstance(node, CONDITIONS):
                return case([(self.condition(node), self.dialect.number(1))], double(0))
        raise StatqueryError(f"SQL cannot express a {type(node).__name__}. Fit another model.")

    def cases(self, node: e.Expr, result: Callable[[Any], Sql], depth: int = 0) -> Sql:
        """Nested `Cases`, with `result` applied at the ends. The deepest are written flat."""
        if not isinstance(node, e.Cases):
            return result(node)
        if depth + 1 < self.dialect.max_nesting:
            results = [self.cases(end, result, depth + 1) for end in node.results]
            default = self.cases(node.default, result, depth + 1)
            return case(zip(map(self.condition, node.conditions), results, strict=True), default)
        *paths, (_, last) = _paths(node, ())
        branches = [(chain(exp.And, map(self.condition, path)), result(end)) for path, end in paths]
        return case(branches, result(last))

    def _is_in(self, name: str, levels: Sequence[str]) -> Sql:
        vocabulary = self.vocabularies.get(name)
        if vocabulary is None or not vocabulary.words.issuperset(levels):
            return exp.In(this=self.column(name), expressions=list(map(self.dialect.text, levels)))
        tokens = (token for level in levels for token in vocabulary.tokens_of[level])
        return exp.In(
            this=self._token(name), expressions=[spelled(self.dialect, t) for t in tokens]
        )

    def _token(self, name: str) -> Sql:
        if name not in self.tokens:
            token = Stored(self.dialect, name).token(self.vocabularies[name])
            self.tokens[name] = self.dialect.frozen(token)
        return self.tokens[name]

    def _read(self, name: str) -> Sql:
        column = self.schema[name]
        if column.input_kind == "vector":
            raise StatqueryError(
                f"SQL cannot read the vectors in {column.origin!r}. Fit with a column for each of "
                f"their numbers, or pass exclude={list(self.schema.lengths)}."
            )
        stored, form = Stored(self.dialect, column.origin), self.schema.format(column.origin)
        if name in self.vocabularies:
            return stored.word(self.vocabularies[name])
        if column.kind in ("category", "text") and self.schema.exact:
            return exp.cast(stored.x, "text")
        if column.kind in ("category", "text"):
            return (
                call("TRIM", stored.text) if column.kind == "category" else exp.paren(stored.text)
            )
        if column.kind == "date" or column.part:
            return self._date_part(stored.seconds(form), column.part)
        return stored.boolean(form) if column.kind == "boolean" else stored.number(form)

    def _date_part(self, seconds: Sql, part: str | None) -> Sql:
        """`features.values.date_part`, by the same arithmetic."""
        number = self.dialect.number

        def floor(x: Sql, unit: int) -> Sql:
            return call("FLOOR", binary(exp.Div, x, number(unit)))

        def cycle(x: Sql, period: int) -> Sql:
            return binary(exp.Sub, x, binary(exp.Mul, number(period), floor(x, period)))

        if part == "month":
            return exp.cast(
                self.dialect.fill(self.dialect.month, x=floor(seconds, 86_400)), "double"
            )
        if part == "weekday":
            from_monday = binary(exp.Add, floor(seconds, 86_400), number(3))
            return binary(exp.Add, cycle(from_monday, 7), number(1))
        if part == "hour":
            return cycle(floor(binary(exp.Add, seconds, number(0.0005)), 3600), 24)
        return binary(exp.Div, seconds, number(86_400))

    def _resolved(self, node: e.Expr) -> e.Expr:
        if not isinstance(node, e.Label):
            return node
        if self.label is None:
            raise StatqueryError("A hypothesis cannot use the label.")
        return e.lift(self.label)

    def _is_text(self, node: e.Expr) -> bool:
        match self._resolved(node):
            case e.Const(value):
                return isinstance(value, str)
            case e.Col(name):
                return self.schema[name].kind in ("category", "text")
            case e.Cases(_, _, default):
                return self._is_text(default)
        return False

    def _text(self, node: e.Expr) -> Sql:
        match node := self._resolved(node):
            case e.Const(value):
                return self.dialect.text(str(value))
            case e.Col(name) if self._is_text(node):
                return self.column(name)
            case e.Cases():
                return self.cases(node, self._text)
        raise StatqueryError(f"{node} is a number, where text is needed.")

    def _compare(self, node: e.Compare) -> Sql:
        operator, left, right = COMPARISONS[node.op], node.left, node.right
        if self._is_text(left):
            ordered = ":x" if node.op in ("==", "!=") else self.dialect.by_code_point
            return operator(
                this=self.dialect.fill(ordered, x=self._text(left)), expression=self._text(right)
            )
        match left, right:
            case e.Col(name), e.Const(str(text)) if self.schema[name].kind == "date":
                right = e.lift(np.datetime64(text))
        return binary(operator, self.number(left), self._beside_double(right))

    def _beside_double(self, node: e.Expr) -> Sql:
        match node:
            case e.Const(int(value) | float(value)) | e.Date(value):
                return self.dialect.number(value)
        return self.number(node)

    def _arithmetic(self, node: e.Expr) -> Sql:
        """Like `number`, but it may be NaN."""
        if not isinstance(node, e.Arithmetic):
            return self.number(node)
        left, right = self._arithmetic(node.left), self._arithmetic(node.right)
        if node.op in "+-" and isinstance(left, exp.Add | exp.Sub):
            return OPERATIONS[node.op](this=left, expression=bracket(right))
        if node.op != "/":
            return binary(OPERATIONS[node.op], left, right)
        by_zero = binary(exp.Mul, left, self.dialect.number(np.inf))
        is_zero = binary(exp.EQ, right, self.dialect.number(0))
        return case([(is_zero, by_zero)], binary(exp.Div, left, right))


def _paths(node: e.Expr, path: tuple[e.Expr, ...]) -> Iterator[tuple[tuple[e.Expr, ...], e.Expr]]:
    """Each end of nested `Cases`, with the conditions that pick it from those still to come."""
    if not isinstance(node, e.Cases):
        yield path, node
        return
    for condition, result in zip(node.conditions, node.results, strict=True):
        yield from _paths(result, (*path, condition))
    yield from _paths(node.default, path)
