"""Scores as SQL: sums of trees, of weighted features, and of other scores."""

import math
from collections import defaultdict
from copy import copy

import numpy as np
from sqlglot import exp

from statquery.errors import StatqueryError
from statquery.expressions import Blend, Forest, Linear, RadialBasis, Score
from statquery.expressions.grouped import Grouped
from statquery.sql.features import render, weighted
from statquery.sql.scalar import Renderer
from statquery.sql.syntax import Sql, binary, call, case, chain

TINY = 1e-100  # added before squaring, since PostgreSQL raises on underflow


class Scope:
    """Values that are computed once for each row, and used by name."""

    def __init__(self, renderer: Renderer, letter: str) -> None:
        self.dialect, self.name = renderer.dialect, f"_{letter}"
        taken = [name.casefold() for name in renderer.schema.inputs()]
        while any(name.startswith(self.name) for name in taken):
            self.name += "_"
        self.values: dict[str, Sql] = {}

    def bind(self, value: Sql) -> Sql:
        if len(self.values) >= self.dialect.max_names:
            raise StatqueryError(
                f"The model has more than {self.dialect.max_names:,} columns and features, the "
                f"limit in {self.dialect.name}. Fit a smaller one, such as model='sparse'."
            )
        name = f"v{len(self.values)}"
        self.values[name] = value
        return self.dialect.reference(self.name, name)

    def around(self, body: Sql) -> Sql:
        return self.dialect.let(self.name, self.values, body) if self.values else body


class Scores:
    """Renders scores. What they share gathers in scopes, which `around` then puts in place."""

    def __init__(self, renderer: Renderer) -> None:
        self.plain, self.dialect = renderer, renderer.dialect
        self.inputs, self.kernels = Scope(renderer, "x"), Scope(renderer, "k")
        self.norms, self.groups = Scope(renderer, "n"), Scope(renderer, "g")
        self.named, self.bound = renderer, set[str]()

    def around(self, body: Sql) -> Sql:
        return self.groups.around(self.inputs.around(self.norms.around(self.kernels.around(body))))

    def of(self, score: Score) -> list[Sql]:
        """One expression for each output."""
        if isinstance(score, Forest):
            return self._forest(score)
        if isinstance(score, Linear):
            return self._linear(score)
        if isinstance(score, Grouped):
            return self._grouped(score)
        if not isinstance(score, Blend):
            raise StatqueryError(f"SQL cannot express a {type(score).__name__}.")
        used = np.flatnonzero(score.weights)
        parts = [self.of(score.parts[i]) for i in used]
        return [
            weighted(self.dialect, bias, score.weights[used], [part[k] for part in parts])
            for k, bias in enumerate(score.bias)
        ]

    def _grouped(self, grouped: Grouped) -> list[Sql]:
        branches: dict[str, list[tuple[Sql, Sql]]] = defaultdict(list)
        for i, test in enumerate(grouped.groups):
            branches[test.column.name] += [(self.plain.condition(test), self.dialect.text(str(i)))]
        columns = {name: self.groups.bind(case(own, None)) for name, own in branches.items()}
        inner = copy(self)
        inner.plain = inner.named = self.plain.replacing(columns)
        inner.bound = set(columns)
        return inner.of(grouped.score)

    def _forest(self, forest: Forest) -> list[Sql]:
        fresh = [name for name in forest.grid.names if name not in self.bound]
        self.named = self.named.binding(fresh, self.inputs.bind)
        self.bound.update(fresh)
        terms = [[self.dialect.double(bias)] for bias in forest.bias]
        for t, output in enumerate(forest.trees.outputs):
            terms[output].append(self.dialect.frozen(self.named.number(forest.tree(t))))
        return [chain(exp.Add, own) for own in terms]

    def _linear(self, linear: Linear) -> list[Sql]:
        used, features = np.flatnonzero(linear.weights.any(axis=1)), linear.features
        if isinstance(features, RadialBasis):
            terms, scope = self._radial(features, used), self.kernels
        else:
            terms, scope = render(self.plain, features, used), self.inputs
        if len(linear.bias) > 1:
            terms = list(map(scope.bind, terms))
        return [
            weighted(self.dialect, b, w, terms)
            for b, w in zip(linear.bias, linear.weights[used].T, strict=True)
        ]

    def _radial(self, basis: RadialBasis, used: np.ndarray) -> list[Sql]:
        encoded = render(self.plain, basis.encoding, np.arange(len(basis.encoding)))
        z, gamma = list(map(self.inputs.bind, encoded)), basis.gamma
        tiny, two = self.dialect.number(TINY), exp.convert(2)
        squares = [call("POWER", binary(exp.Add, x, tiny), two) for x in z]
        norm = self.norms.bind(chain(exp.Add, [self.dialect.double(0), *squares]))
        exponents = (
            weighted(
                self.dialect,
                -gamma * math.fsum(centre**2),  # the last bit of `@` depends on the processor
                [*(2 * gamma * centre), -gamma],
                [*z, norm],
            )
            for centre in basis.centres[used].astype(float)
        )
        return [call("EXP", self.dialect.clip(exponent, -40, 0)) for exponent in exponents]
