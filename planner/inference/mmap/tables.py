"""Tables of logarithms, and what can be done to a product of them without changing its sums."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.manager import Budget
from planner.diagrams.table.dense import Reals
from planner.inference.elimination import Columns
from planner.inference.tables import axes_without, reduced_tables
from planner.model.variables import Finite, Variable, size_of
from planner.runtime.bounds import CALL

Assignment: TypeAlias = dict[Variable, int]

_SMALL = 64  # entries
_FLAT = 1e-15  # a row of probabilities sums to 1 only within rounding


class LogTable(NamedTuple):
    scope: tuple[Variable, ...]
    logs: Reals

    def at(self, columns: Columns) -> Reals:
        return np.asarray(self.logs[tuple([columns[variable] for variable in self.scope])])

    def given(self, fixed: Mapping[Variable, int]) -> "LogTable":
        if fixed.keys().isdisjoint(self.scope):
            return self
        logs = self.logs[tuple([fixed.get(v, slice(None)) for v in self.scope])]
        scope = tuple([v for v in self.scope if v not in fixed])
        return LogTable(scope, np.array(logs, order="C"))


def constant(log: float) -> LogTable:
    return LogTable((), np.array(log))


def conditioned(tables: Iterable[LogTable], fixed: Mapping[Variable, int]) -> list[LogTable]:
    return [table.given(fixed) for table in tables]


def product(
    tables: Sequence[LogTable],
    budget: Budget,
    variable: Variable | None = None,
    weight: float = 1,
    axes: tuple[Variable, ...] | None = None,
) -> LogTable:
    """Multiply the tables, and sum the variable out, or maximise it out if the weight is 0."""
    scopes, logs = zip(*tables, strict=True)
    axes = axes_without(scopes, variable) if axes is None else axes
    result = reduced_tables(scopes, logs, axes, variable, True, weight, 1, budget)
    budget.tick(CALL + result.size * (1 + len(tables) // 2))
    return LogTable(axes, result)


def tables_by_variable(tables: Iterable[LogTable]) -> dict[Variable, list[int]]:
    places = defaultdict(list)
    for place, table in enumerate(tables):
        for variable in table.scope:
            places[variable].append(place)
    return dict(places)


class PrunedDomains:
    """The same product after arc consistency: without the values that make it 0, and without the
    variables that have only one value left."""

    def __init__(self, tables: Sequence[LogTable], budget: Budget) -> None:
        self.fixed: Assignment = {}
        self.origins: dict[Variable, Variable] = {}  # a new one's values are positions in the old
        possible = _possible_values(tables, budget)
        if not all(mask.any() for mask in possible.values()):
            self.fixed, self.tables = dict.fromkeys(possible, 0), [constant(-math.inf)]
            return
        names = {}
        for variable, mask in possible.items():
            if len(positions := np.flatnonzero(mask).tolist()) == 1:
                self.fixed[variable] = positions[0]
            else:
                names[variable] = Variable(variable.name, Finite(tuple(positions)))
                self.origins[names[variable]] = variable
        self.tables = []
        for scope, logs in conditioned(tables, self.fixed):
            for axis, variable in enumerate(scope):
                if len(names[variable].domain) < len(variable.domain):
                    logs = logs.compress(possible[variable], axis)
            table = LogTable(tuple(map(names.__getitem__, scope)), logs)
            self.tables.append(_without_flat_axes(table))
        budget.tick(CALL * len(tables))
        self.tables += flat_tables(self.origins, self.tables)

    def restored(self, assignment: Mapping[Variable, int]) -> Assignment:
        own = {self.origins[v]: int(v.domain.values[place]) for v, place in assignment.items()}
        return self.fixed | own


def flat_tables(variables: Iterable[Variable], tables: Iterable[LogTable]) -> list[LogTable]:
    """Tables of ones for the variables that no table reads, whose values still count in a sum."""
    read = {variable for table in tables for variable in table.scope}
    return [LogTable((v,), np.zeros(len(v.domain))) for v in variables if v not in read]


def with_small_sums_done(
    tables: Sequence[LogTable], kept: Set[Variable], budget: Budget
) -> list[LogTable]:
    """Sum out each variable that leaves no larger table, such as a Bayesian network's leaves."""
    live = dict(enumerate(tables))
    places = {variable: set(own) for variable, own in tables_by_variable(tables).items()}
    waiting, new_places = dict.fromkeys(places), itertools.count(len(tables))
    while waiting:
        if (variable := waiting.popitem()[0]) in kept:
            continue
        own = [live[place] for place in sorted(places[variable])]
        others = dict.fromkeys(v for table in own for v in table.scope if v is not variable)
        if size_of(others) > max([_SMALL, *[table.logs.size for table in own]]):
            continue
        own = own or flat_tables([variable], [])
        gone, new = places.pop(variable), next(new_places)
        for place in gone:
            del live[place]
        live[new] = _without_flat_axes(product(own, budget, variable))
        for other in others:
            places[other] = places[other] - gone | ({new} if other in live[new].scope else set())
        waiting |= others
    total = constant(math.fsum([float(t.logs) for t in live.values() if not t.scope]))
    left = [total, *[table for table in live.values() if table.scope]]
    return left + flat_tables(places, left)


def _without_flat_axes(table: LogTable) -> LogTable:
    for variable in table.scope:
        axis = table.scope.index(variable)
        if (table.logs.max(axis) <= table.logs.min(axis) + _FLAT).all():
            table = table.given({variable: 0})
    return table


def _possible_values(
    tables: Sequence[LogTable], budget: Budget
) -> dict[Variable, NDArray[np.bool_]]:
    """Arc consistency: a value is impossible if some table has no positive entry left for it."""
    places = tables_by_variable(tables)
    possible = {variable: np.ones(len(variable.domain), bool) for variable in places}
    positive = {p: t.logs > -math.inf for p, t in enumerate(tables) if t.logs.min() == -math.inf}
    waiting = dict.fromkeys(positive)
    while waiting:
        place = waiting.popitem()[0]
        scope, entries = tables[place].scope, np.argwhere(positive[place])
        budget.tick(CALL + entries.size)
        for axis, variable in enumerate(scope):
            entries = entries[possible[variable][entries[:, axis]]]
        for axis, variable in enumerate(scope):
            left = np.bincount(entries[:, axis], minlength=len(variable.domain)) > 0
            if (left != possible[variable]).any():
                possible[variable] = left
                waiting |= {p: None for p in places[variable] if p in positive and p != place}
    return possible
