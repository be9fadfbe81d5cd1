"""Evaluate expressions, and make draws, for many episodes at once."""

import operator
from collections.abc import Callable, MutableMapping
from fractions import Fraction
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from planner.errors import InputError
from planner.model.build import exact_value
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Density,
    Expr,
    Read,
    Switch,
)
from planner.model.operators import OPERATORS
from planner.model.variables import Kind, Value, Variable, exact

Column: TypeAlias = Any
"""An array with one value for each episode. Numbers are doubles or, where boundaries must hold, Fractions."""

_ON_COLUMNS: dict[str, Callable[[Any, Any], Any]] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "min": np.minimum,
    "max": np.maximum,
    "+": operator.add,
    **{name: OPERATORS[name].function for name in ("==", "!=", "<", "<=", ">", ">=")},
}
_GRID = 64  # points at which the height of a density is measured
_ROWS_AT_A_TIME = 1000


class Episodes:
    """All branches are computed, so what is undefined counts as 0. A solved model never takes it."""

    def __init__(
        self,
        count: int,
        rng: np.random.Generator,
        is_exact: bool,
        columns: MutableMapping[Variable, Column],
    ) -> None:
        self.columns = columns
        self._count = count
        self._rng = rng
        self._is_exact = is_exact
        self._known: dict[Expr, Column] = {}

    def column(self, variable: Variable, positions: Any) -> Column:
        """The values at these positions of a finite domain."""
        values = [self._plain(value) for value in variable.domain.values]
        return np.array(values, self._type(variable.domain.kind))[positions]

    def of(self, e: Expr) -> Column:
        if e not in self._known:
            self._known[e] = np.broadcast_to(self._of(e), self._count)
        return self._known[e]

    def draw(self, e: Expr) -> Column:
        """Each call makes new draws."""
        match e:
            case Certain(value):
                return self.of(value)
            case Cases() | Switch():
                return self._branch(e, self.draw)
            case Bernoulli(probability):
                return np.less(self._rng.random(self._count), self.of(probability).astype(float))
            case Categorical(outcomes, weights):
                ends = np.cumsum([self.of(weight).astype(float) for weight in weights], axis=0)
                picks = (ends[:-1] <= self._rng.random(self._count) * ends[-1]).sum(axis=0)
                picked: Column = np.array([self.draw(outcome) for outcome in outcomes])[
                    picks, np.arange(self._count)
                ]
                return picked
            case Density():
                return self._from_density(e)
        return self.of(e)

    def likelihood(self, e: Expr, drawn: Variable) -> Column:
        """The probability, or the density, with which the draw gives the variable's column."""
        match e:
            case Cases() | Switch():
                return self._branch(e, partial(self.likelihood, drawn=drawn))
            case Bernoulli(probability):
                return np.where(self.columns[drawn], self.of(probability), 1 - self.of(probability))
            case Categorical(outcomes, weights):
                shares = np.array([self.of(weight) for weight in weights], float)
                chances = [self.likelihood(outcome, drawn) for outcome in outcomes]
                return (shares * chances).sum(axis=0) / shares.sum(axis=0)
            case Density(outcome, density):
                columns = {**self.columns, outcome: self.columns[drawn]}
                return Episodes(self._count, self._rng, False, columns).of(density).astype(float)
            case Certain() if drawn.is_real:
                raise InputError(
                    f"{drawn.name} has no density here; observe it as an interval", e.at
                )
            case Certain(value):
                return (self.of(value) == self.columns[drawn]).astype(float)
        return np.zeros(self._count)

    def _of(self, e: Expr) -> Any:
        match e:
            case Const(value):
                is_fraction = self._is_exact and e.kind is Kind.REAL
                return np.array(
                    exact_value(e) if is_fraction else self._plain(value), self._type(e.kind)
                )
            case Read(variable):
                return self.columns[variable]
            case Cases() | Switch():
                return self._branch(e, self.of)
            case Call(name, operands):
                return self._call(name, list(map(self.of, operands)), e.kind)
        return np.zeros((), self._type(e.kind))

    def _branch(self, e: Cases | Switch, result_of: Callable[[Expr], Column]) -> Column:
        if isinstance(e, Cases):
            pairs = [(self.of(test), branch) for test, branch in e.cases]
        else:
            pairs = [
                (self.columns[e.variable] == self.column(e.variable, i), b)
                for i, b in e.cases.items()
            ]
        result = result_of(e.otherwise)
        for holds, branch in reversed(pairs):
            result = np.where(holds, result_of(branch), result) if holds.any() else result
        return result

    def _call(self, name: str, operands: list[Column], kind: Kind) -> Any:
        if kind is not Kind.BOOL:
            operands = [
                x.astype(int).astype(self._type(kind)) if x.dtype == bool else x for x in operands
            ]
        with np.errstate(all="ignore"):
            if name in _ON_COLUMNS:
                return reduce(_ON_COLUMNS[name], operands)
            if name in ("not", "neg"):
                return ~operands[0] if name == "not" else -operands[0]
            if name == "/" and not self._is_exact:
                return np.where(operands[1] == 0, 0.0, np.divide(*operands))
            if name == "*":
                return reduce(lambda x, y: np.where((x == 0) | (y == 0), 0, x * y), operands)
            return np.frompyfunc(partial(self._one, name), len(operands), 1)(*operands).astype(
                self._type(kind)
            )

    def _one(self, name: str, *operands: Any) -> Any:
        try:
            if name == "^" and self._is_exact and operands[1] == int(operands[1]):
                return Fraction(operands[0]) ** int(operands[1])
            first, *others = operands
            return self._plain(
                OPERATORS[name].function(Fraction(first) if self._is_exact else first, *others)
            )
        except (ArithmeticError, ValueError):
            return 0

    def _from_density(self, e: Density) -> Column:
        """By rejection, under a ceiling that a grid finds."""
        low, high = (self.of(end).astype(float) for end in (e.low, e.high))
        if not np.isfinite(high - low).all():
            raise InputError("to be simulated, this density needs a bounded range", e.at)
        rough = {
            v: c.astype(float) if c.dtype == object and v.domain.kind is not Kind.NAMED else c
            for v, c in self.columns.items()
            if v in e.reads
        }

        def at(rows: Column, shares: Column) -> tuple[Column, Column]:
            """The points that lie this far through their ranges, and the density there."""
            points = low[rows] + (high - low)[rows] * shares
            columns = {v: c[rows] for v, c in rough.items()} | {e.outcome: points}
            return points, Episodes(len(rows), self._rng, False, columns).of(e.density)

        ceiling, grid = np.empty(self._count), (np.arange(_GRID) + 0.5) / _GRID
        for rows in np.array_split(np.arange(self._count), 1 + self._count // _ROWS_AT_A_TIME):
            heights = at(np.repeat(rows, _GRID), np.tile(grid, len(rows)))[1]
            ceiling[rows] = 1.5 * heights.reshape(len(rows), _GRID).max(axis=1)
        result, rows = low.copy(), np.flatnonzero((ceiling > 0) & (low < high))
        while len(rows):
            result[rows], heights = at(rows, self._rng.random(len(rows)))
            rows = rows[self._rng.random(len(rows)) * ceiling[rows] >= heights]
        return np.array(list(map(Fraction, result)), object)

    def _plain(self, value: Value) -> Any:
        return exact(value) if self._is_exact and isinstance(value, float) else value

    def _type(self, kind: Kind) -> type:
        return (
            bool if kind is Kind.BOOL else object if self._is_exact or kind is Kind.NAMED else float
        )
