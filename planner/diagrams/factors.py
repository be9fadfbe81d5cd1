"""Functions of many finite variables as sums of small tables, and action values made of them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Scope: TypeAlias = tuple[int, ...]
"""The numbers of some variables, in ascending order."""

Table: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.int64]
"""One state in each row, as the position of each variable's value."""


class Factor(NamedTuple):
    """A function of a few variables. Its table has one axis for each."""

    scope: Scope
    table: Table

    @staticmethod
    def constant(value: float) -> "Factor":
        return Factor((), np.array(float(value)))

    def at(self, states: Rows) -> Table:
        found = self.table[tuple(states[:, v] for v in self.scope)]
        return found if self.scope else np.full(len(states), found)

    def on(self, scope: Scope) -> Table:
        """The table with an axis for each variable of a larger scope, ready to be broadcast."""
        if scope == self.scope:
            return self.table
        sizes = dict(zip(self.scope, self.table.shape, strict=True))
        return self.table.reshape([sizes.get(v, 1) for v in scope])

    def axes_outside(self, scope: Sequence[int]) -> tuple[int, ...]:
        return tuple(axis for axis, v in enumerate(self.scope) if v not in scope)

    def times(self, weight: float) -> "Factor":
        return Factor(self.scope, self.table * weight)


def scope_of(factors: Iterable[Factor]) -> Scope:
    return tuple(sorted({v for factor in factors for v in factor.scope}))


def entries(scope: Iterable[int], arities: Sequence[int]) -> int:
    """The size of a table over these variables."""
    return math.prod(arities[v] for v in scope)


def all_rows(arities: Sequence[int]) -> NDArray[np.unsignedinteger[Any]]:
    """Every state, in the smallest type that holds its values. The last variable changes fastest."""
    places = np.arange(math.prod(arities))
    rows = np.zeros((len(places), len(arities)), np.min_scalar_type(max(arities)), order="F")
    for variable in reversed(range(len(arities))):
        places, rows[:, variable] = np.divmod(places, arities[variable])
    return rows


def total(factors: Sequence[Factor]) -> Factor:
    """The sum as one table."""
    scope = scope_of(factors)
    return Factor(scope, np.asarray(sum((f.on(scope) for f in factors), np.zeros(()))))


def product(first: Factor, second: Factor) -> Factor:
    scope = scope_of([first, second])
    return Factor(scope, np.asarray(first.on(scope) * second.on(scope)))


def mean_under(factor: Factor, cpt: Factor, variable: int) -> Factor:
    """The factor with a variable averaged out, where `cpt` has its probabilities."""
    axes = {v: axis for axis, v in enumerate(scope_of([factor, cpt]))}
    scope = tuple(v for v in axes if v != variable)
    first, second, result = ([axes[v] for v in each] for each in (factor.scope, cpt.scope, scope))
    operands: list[Any] = [factor.table, first, cpt.table, second, result]
    return Factor(scope, np.asarray(np.einsum(*operands)))


def influences(factor: Factor) -> list[float]:
    """For each variable, the most by which it alone can change the factor."""
    with np.errstate(
        invalid="ignore"
    ):  # minus infinity differs from itself by NaN, which is skipped
        spans = (np.ptp(factor.table, axis) for axis in range(len(factor.scope)))
        return [float(np.fmax.reduce(span, None, initial=0.0)) for span in spans]


def total_at(factors: Iterable[Factor], states: Rows) -> Table:
    return sum((factor.at(states) for factor in factors), np.zeros(len(states)))


class ActionValues(NamedTuple):
    """The value of taking each action, as a sum that all actions share and a sum of its own.

    The value of a state is that of its best action, and 0 if the state is terminal.
    """

    shared: Sequence[Factor]
    own: Sequence[Sequence[Factor]]  # of each action; minus infinity where it is not legal
    terminal: Factor  # 1 at terminal states, and 0 elsewhere
    tie: float  # actions within this of the best one tie, and the first of them is taken

    def advantages(self, states: Rows) -> Table:
        """The sum of its own for each action (a row) and each state (a column)."""
        sums = np.zeros((len(self.own), len(states)))
        places: dict[Scope, Any] = {(): 0}  # of the states in a table, as many tables share a scope
        for row, factors in zip(sums, self.own, strict=True):
            for scope, table in factors:
                if scope not in places:
                    places[scope] = np.ravel_multi_index([states[:, v] for v in scope], table.shape)
                row += table.take(places[scope])
        return sums

    def values(self, states: Rows) -> Table:
        best = total_at(self.shared, states) + self.advantages(states).max(axis=0)
        return np.where(self.terminal.at(states) == 1, 0.0, best)
