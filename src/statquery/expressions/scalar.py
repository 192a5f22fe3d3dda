"""Expressions with one value per row. A comparison with a missing value is false."""

import datetime
import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from statquery.errors import StatqueryError
from statquery.features.frame import Frame
from statquery.features.grid import Grid
from statquery.features.schema import Column
from statquery.node import Node

COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


def _binary(kind: str, op: str, swap: bool = False) -> Any:
    def method(self: Expr, other: Any) -> Expr:
        left, right = (lift(other), self) if swap else (self, lift(other))
        if kind == "logic":
            return {"&": And, "|": Or, "^": Xor}[op].of([left, right])
        return Compare(op, left, right) if kind == "compare" else Arithmetic(op, left, right)

    return method


class Expr(Node):
    """Built with Python's operators: `(col("age") > 30) & (label == "yes")`."""

    binding: ClassVar[int] = 9  # how tightly its printed form holds together
    __array_ufunc__: ClassVar[None] = None

    def value(self, frame: Frame, label: Any) -> Any:
        """An array with a value per row, or one value for all, if the label were `label`."""
        raise NotImplementedError

    def evaluate(self, frame: Frame, label: Any = None) -> np.ndarray:
        return np.broadcast_to(self.value(frame, label), len(frame))

    def holds(self, frame: Frame, label: Any = None) -> np.ndarray:
        """Where it is true: neither zero nor missing."""
        values = self.evaluate(frame, label)
        return values if values.dtype == bool else (values != 0) & (values == values)

    def walk(self) -> Iterable[Expr]:
        yield self
        for child in self.children():
            if isinstance(child, Expr):
                yield from child.walk()

    @property
    def size(self) -> int:
        """Its count of conditions on columns."""
        return sum(child.size for child in self.children())  # type: ignore[attr-defined]

    def within(self, binding: int) -> str:
        return f"({self})" if self.binding <= binding else str(self)

    def is_in(self, values: Iterable[Any]) -> Expr:
        values = list(values)
        if isinstance(self, Col) and values and all(isinstance(value, str) for value in values):
            return IsIn(self, tuple(map(str, values)))
        return any_of(self == value for value in values)

    def __repr__(self) -> str:
        return str(self)

    def __bool__(self) -> bool:
        raise StatqueryError("Join conditions with &, | and ~, each in brackets; not and, or, not.")

    def __invert__(self) -> Expr:
        return self.term if isinstance(self, Not) else Not(self)

    def __neg__(self) -> Expr:
        return Arithmetic("*", Const(-1), self)

    def __eq__(self, other: Any) -> Expr:  # type: ignore[override]
        return Compare("==", self, lift(other))

    def __ne__(self, other: Any) -> Expr:  # type: ignore[override]
        return Compare("!=", self, lift(other))

    __hash__ = object.__hash__
    __lt__, __le__ = _binary("compare", "<"), _binary("compare", "<=")
    __gt__, __ge__ = _binary("compare", ">"), _binary("compare", ">=")
    __and__, __rand__ = _binary("logic", "&"), _binary("logic", "&", swap=True)
    __or__, __ror__ = _binary("logic", "|"), _binary("logic", "|", swap=True)
    __xor__, __rxor__ = _binary("logic", "^"), _binary("logic", "^", swap=True)
    __add__, __radd__ = _binary("number", "+"), _binary("number", "+", swap=True)
    __sub__, __rsub__ = _binary("number", "-"), _binary("number", "-", swap=True)
    __mul__, __rmul__ = _binary("number", "*"), _binary("number", "*", swap=True)
    __truediv__, __rtruediv__ = _binary("number", "/"), _binary("number", "/", swap=True)


class Const(Expr):
    constant: bool | int | float | str

    def value(self, frame: Frame, label: Any) -> Any:
        return self.constant

    def __str__(self) -> str:
        return repr(self.constant).removesuffix(".0")


class Date(Expr):
    days: float

    def value(self, frame: Frame, label: Any) -> Any:
        return self.days

    def __str__(self) -> str:
        moment = np.datetime64(round(self.days * 86_400_000_000), "us")
        return str(np.datetime_as_string(moment, "auto")).replace("T", " ")


class Label(Expr):
    """The true label. A query is evaluated once for each class, and never meets a real one."""

    def value(self, frame: Frame, label: Any) -> Any:
        if label is None:
            raise StatqueryError("A hypothesis cannot use the label.")
        return label

    def __str__(self) -> str:
        return "label"


class Col(Expr):
    name: str

    def value(self, frame: Frame, label: Any) -> Any:
        j = frame.schema.index(self.name)
        return frame.strings(j) if j in frame.levels else frame.column(j)

    def is_missing(self) -> Expr:
        return IsMissing(self)

    def columns(self) -> list[str]:
        return [self.name]

    @property
    def size(self) -> int:
        return 1

    def __str__(self) -> str:
        return self.name


class IsMissing(Expr):
    binding = 5
    column: Col

    def value(self, frame: Frame, label: Any) -> Any:
        return np.isnan(frame.column(frame.schema.index(self.column.name)))

    def __str__(self) -> str:
        return f"{self.column} is missing"


class IsIn(Expr):
    """A category is one of `levels`; false for a missing or unseen one."""

    binding = 5
    column: Col
    levels: tuple[str, ...]

    def value(self, frame: Frame, label: Any) -> Any:
        j, wanted = frame.schema.index(self.column.name), set(self.levels)
        if j not in frame.levels:
            raise StatqueryError(f"Column {self.column.name!r} holds no text to compare with.")
        return frame.recode(j, [level in wanted for level in frame.levels[j]], False)

    def __str__(self) -> str:
        listed = ", ".join(map(repr, self.levels))
        return f"{self.column} " + (f"== {listed}" if len(self.levels) == 1 else f"in ({listed})")


class Compare(Expr):
    binding = 5
    op: str
    left: Expr
    right: Expr

    def value(self, frame: Frame, label: Any) -> Any:
        left, right, compare = self.left, self.right, COMPARISONS[self.op]
        if isinstance(left, Col) and isinstance(right, Const):
            j, constant = frame.schema.index(left.name), right.constant
            if j in frame.levels:
                outcomes = [compare(level, str(constant)) for level in frame.levels[j]]
                return frame.recode(j, outcomes, False)
            if isinstance(constant, str):
                if frame.schema.kinds[j] != "date":
                    raise StatqueryError(f"In {self}, column {left.name!r} holds numbers.")
                right = lift(np.datetime64(constant))
        a, b = left.value(frame, label), right.value(frame, label)
        return compare(a, b) & (a == a) & (b == b) if self.op == "!=" else compare(a, b)

    def __str__(self) -> str:
        return f"{self.left.within(5)} {self.op} {self.right.within(5)}"


class Arithmetic(Expr):
    """Conditions count as 0 and 1. A missing operand gives a missing result."""

    binding = 6
    op: str
    left: Expr
    right: Expr

    def value(self, frame: Frame, label: Any) -> Any:
        operands = self.left.value(frame, label), self.right.value(frame, label)
        try:
            with np.errstate(all="ignore"):
                return OPERATIONS[self.op](*operands, dtype=float)
        except TypeError as error:
            raise StatqueryError(f"{self} does arithmetic on text.") from error

    def __str__(self) -> str:
        def side(term: Expr, first: bool) -> str:
            plain = self.op in "+-" and isinstance(term, Arithmetic) and (first or term.op in "*/")
            return str(term) if plain else term.within(6)

        return f"{side(self.left, True)} {self.op} {side(self.right, False)}"


class Not(Expr):
    """True wherever `term` is not, so also where its column is missing."""

    binding = 4
    term: Expr

    def value(self, frame: Frame, label: Any) -> Any:
        return ~self.term.holds(frame, label)

    def __str__(self) -> str:
        return f"not {self.term.within(5)}"


class Junction(Expr):
    binding = 3
    word: ClassVar[str]
    combine: ClassVar[np.ufunc]
    terms: tuple[Expr, ...]

    @classmethod
    def of(cls, terms: Iterable[Any]) -> Expr:
        """The terms joined, flattened, and without the constants that change nothing."""
        nested = (t.terms if isinstance(t, cls) else [t] for t in map(lift, terms))
        neutral = bool(cls.combine.identity)
        flat = [
            t for ts in nested for t in ts if not (isinstance(t, Const) and t.constant is neutral)
        ]
        return cls(tuple(flat)) if len(flat) > 1 else flat[0] if flat else Const(neutral)

    def value(self, frame: Frame, label: Any) -> Any:
        return reduce(self.combine, (term.holds(frame, label) for term in self.terms))

    def __str__(self) -> str:
        return f" {self.word} ".join(term.within(3) for term in self.terms)


class And(Junction):
    word = "and"
    combine = np.logical_and


class Or(Junction):
    word = "or"
    combine = np.logical_or


class Xor(Junction):
    word = "xor"
    combine = np.logical_xor


class Cases(Expr):
    """The result of the first condition that holds, else `default`: a decision list."""

    binding = 1
    conditions: tuple[Expr, ...]
    results: tuple[Expr, ...]
    default: Expr

    def value(self, frame: Frame, label: Any) -> Any:
        values = self.default.value(frame, label)
        for condition, result in zip(self.conditions[::-1], self.results[::-1], strict=True):
            values = np.where(condition.holds(frame, label), result.value(frame, label), values)
        return values

    def __str__(self) -> str:
        rules = zip(self.conditions, self.results, strict=True)
        return "".join(f"if {c} then {r.within(1)} else " for c, r in rules) + str(self.default)


label = Label()
all_of = And.of
any_of = Or.of


def col(column: str | int | Column) -> Col:
    """A feature column. The columns of an array are x0, x1, ..., or just their numbers."""
    if isinstance(column, int | np.integer):
        return Col(f"x{column}")
    return Col(column.name if isinstance(column, Column) else str(column))


def where(condition: Expr, then: Any, otherwise: Any) -> Cases:
    rest = lift(otherwise)
    if isinstance(rest, Cases):
        return Cases((condition, *rest.conditions), (lift(then), *rest.results), rest.default)
    return Cases((condition,), (lift(then),), rest)


def lift(value: Any) -> Expr:
    """`value` as an expression."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, datetime.date | np.datetime64):
        return Date(np.array(value, "datetime64[us]").astype(np.int64).item() / 1e6 / 86_400)
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, bool | int | float | str):
        raise StatqueryError(f"{value!r} is no expression, number, text or date.")
    return Const(value)


def in_bins(grid: Grid, j: int, bins: Iterable[int]) -> Expr:
    """The condition that column j of `grid` is in `bins`: without bin 0, and for numbers a run."""
    column, chosen, edges = Col(grid.names[j]), sorted(bins), grid.edges_of(j).tolist()
    if grid.categorical[j]:
        return IsIn(column, tuple(grid.levels[j][b - 1] for b in chosen))
    edge = Date if grid.kinds[j] == "date" else Const
    bounds = [column >= edge(edges[chosen[0] - 2])] if chosen[0] > 1 else []
    bounds += [column < edge(edges[chosen[-1] - 1])] if chosen[-1] <= len(edges) else []
    if len(bounds) == 1 and grid.kinds[j] == "boolean":
        return column if chosen[0] > 1 else column == Const(False)
    return all_of(bounds) if bounds else Not(IsMissing(column))
