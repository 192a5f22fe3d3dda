"""Small SQLGlot trees, built without copying and with the brackets that SQLGlot leaves to us."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from sqlglot import exp

Sql = Any  # a SQLGlot tree
GROUP = 30  # engines recurse along a chain of operators, so long ones are cut into groups


def bracket(node: Sql) -> Sql:
    return exp.Paren(this=node) if isinstance(node, exp.Binary | exp.Predicate | exp.Not) else node


def call(function: str, *arguments: Sql) -> Sql:
    """A call exactly as written, which SQLGlot does not translate."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def binary(operator: type, left: Sql, right: Sql) -> Sql:
    exact = {"typed": True} if operator is exp.Div else {}
    return operator(this=bracket(left), expression=bracket(right), **exact)


def grouped(join: Callable[[Sequence[Sql]], Sql], terms: Sequence[Sql]) -> Sql:
    while len(terms) > GROUP:
        terms = [join(terms[i : i + GROUP]) for i in range(0, len(terms), GROUP)]
    return join(terms)


def chain(operator: type, terms: Iterable[Sql]) -> Sql:
    """One or more terms under +, AND or OR."""

    def operand(term: Sql) -> Sql:
        return bracket(term) if isinstance(term, exp.Add | exp.Sub | exp.Connector) else term

    def join(few: Sequence[Sql]) -> Sql:
        return reduce(lambda a, b: operator(this=a, expression=b), map(operand, few))

    return grouped(join, list(terms))


def case(branches: Iterable[tuple[Sql, Sql]], default: Sql, subject: Sql = None) -> Sql:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=subject, ifs=ifs, default=default) if ifs else default
