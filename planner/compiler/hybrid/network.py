"""The draws of one step, or of the first state, and expectations over them.

What is certain is substituted wherever it is read. A random draw becomes a variable of the diagrams
only if something reads it or if it is real, and is then averaged out.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from planner.compiler.hybrid.compiler import Compiler
from planner.compiler.hybrid.faults import Fault, completed
from planner.compiler.hybrid.tables import OUTCOME, Table, Tables
from planner.diagrams.xadd.loading import cancelled
from planner.diagrams.xadd.manager import Xadd, closed, equal, extent
from planner.model.mdp import LocatedExpr
from planner.model.variables import Number, Real, Variable
from planner.runtime.errors import Position

_CERTAIN_LEAVES = {(), ((1, 1),)}


class Transition(NamedTuple):
    """What stands for each variable of a function, until the network's draws are averaged out."""

    values: Mapping[Variable, Xadd]
    chances: Mapping[Variable, Sequence[Xadd]]


class _Draw(NamedTuple):
    variable: Variable
    table: Table
    at: Position


class Network:
    def __init__(self, compiler: Compiler, draws: Mapping[Variable, LocatedExpr]) -> None:
        self.compiler = compiler.given(draws.keys(), self.read)
        self.faults: list[Fault] = []  # of the draws that were needed so far
        self._manager = compiler.manager
        self._located = draws
        self._tables: dict[Variable, Table] = {}
        self._values: dict[Variable, Xadd] = {}
        self._draws: dict[Variable, _Draw] = {}  # parents first

    def transition(self, successors: Mapping[Variable, Variable]) -> Transition:
        """`successors` has, for each variable of a function, the draw that takes its place."""
        tables = {variable: self._table(drawn) for variable, drawn in successors.items()}
        values = {v: self.read(drawn) for v, drawn in successors.items() if v.is_real}
        chances = {
            v: self._manager.indicators(self._draws[drawn].variable)
            if drawn in self._draws
            else tables[v].chances
            for v, drawn in successors.items()
            if not v.is_real
        }
        return Transition(values, chances)

    def expectation(self, f: Xadd, transition: Transition | None = None) -> Xadd:
        return self.averaged(self._manager.substitute(f, *transition) if transition else f)

    def averaged(self, f: Xadd, kept: Set[Variable] = frozenset()) -> Xadd:
        """Over all draws but the `kept` ones, which must include their own ancestors."""
        manager = self._manager
        for variable, table, at in reversed(self._draws.values()):
            if variable in kept or variable not in manager.support(f):
                continue
            if not variable.is_real:
                f = manager.substitute(f, {}, {variable: table.chances})
                continue
            f = cancelled(manager, f)
            with closed(f"integrate over {variable.name}", at):
                total = manager.integrate(f * table.density, variable)
            for chance, point in zip(table.chances, table.points, strict=True):
                total += chance * manager.substitute(f, {variable: point})
            f = cancelled(manager, total)
        return f

    def reaches(self, states: Xadd, transition: Transition) -> Xadd:
        """1 where the next state can be one of these. It still reads the draws."""
        chances = {v: [c.exceeds(0) for c in each] for v, each in transition.chances.items()}
        return self._manager.substitute(states, transition.values, chances).exceeds(0)

    def example(
        self, states: Xadd, transition: Transition, point: Mapping[Variable, Number]
    ) -> dict[Variable, Number]:
        """One of these states that can follow, at a point where `reaches` holds."""
        manager, (values, chances) = self._manager, transition
        read = [*values.values(), *[chance for each in chances.values() for chance in each]]
        point = completed(manager, point, read)
        found = {variable: manager.at(value, point) for variable, value in values.items()}
        for variable, each in chances.items():
            cases = {i: manager.given(states, variable, i) for i in range(len(each))}
            found[variable], states = max(
                ((i, case) for i, case in cases.items() if manager.at(each[i], point) > 0),
                key=lambda pair: manager.at(self.reaches(pair[1], transition), point),
                default=(0, states),
            )
        return found

    def ancestry(self, functions: Iterable[Xadd]) -> set[Variable]:
        """What the functions read, directly or through draws."""
        support = self._manager.support
        read = set[Variable]().union(*map(support, functions))
        for variable, table, _ in reversed(self._draws.values()):
            if variable in read:
                read = read.union(*map(support, (*table.chances, *table.points, table.density)))
        return read

    def possible(self, variables: Iterable[Variable]) -> Xadd:
        """1 where the draws among these variables, and those before them, can have their values."""
        manager, needed, mask = self._manager, set(variables), self._manager.one
        for variable, table, _ in reversed(self._draws.values()):
            if variable not in needed:
                continue
            if variable.is_real:
                cases = [equal(manager.real(variable), point) for point in table.points]
            else:
                cases = manager.indicators(variable)
            allowed = table.density.exceeds(0)
            for case, chance in zip(cases, table.chances, strict=True):
                allowed = allowed.maximum(case * chance.exceeds(0))
            mask *= allowed
            needed |= manager.support(allowed)
        return mask

    def _table(self, variable: Variable) -> Table:
        if variable not in self._tables:
            table, faults = Tables(self.compiler).compile(
                variable, self._located[variable].expression
            )
            self._tables[variable] = table
            self.faults += faults
        return self._tables[variable]

    def read(self, variable: Variable) -> Xadd:
        """The variable's value, in terms of the state and of the draws."""
        if variable not in self._values:
            table = self._table(variable)
            self._values[variable] = self._certain_value(variable, table) or self._drawn(
                variable, table
            )
        return self._values[variable]

    def _certain_value(self, variable: Variable, table: Table) -> Xadd | None:
        if not table.density.same_as(0) or any(
            {*c.leaves()} - _CERTAIN_LEAVES for c in table.chances
        ):
            return None
        if len(table.points) == 1:
            return table.points[0]
        outcomes = table.points or [
            self._manager.constant(self.compiler.code(x)) for x in variable.domain.values
        ]
        return sum(
            (c * x for c, x in zip(table.chances, outcomes, strict=True)), self._manager.zero
        )

    def _drawn(self, variable: Variable, table: Table) -> Xadd:
        """Each network has its own variables, whose intervals fit what it can draw."""
        manager = self._manager
        own = Variable(
            variable.name, Real(*self._reach(table)) if variable.is_real else variable.domain
        )
        if own.is_real:
            table = table._replace(
                density=manager.substitute(table.density, {OUTCOME: manager.real(own)})
            )
        self._draws[variable] = _Draw(own, table, self._located[variable].at)
        return self.compiler.read(own)

    def _reach(self, table: Table) -> tuple[Number, Number]:
        spread = table.density.exceeds(0).choose(self._manager.real(OUTCOME), -math.inf)
        extents = [extent(f) for f in (spread, *table.points)]
        low, high = min(each.low for each in extents), max(each.high for each in extents)
        return (low, high) if low <= high else (-math.inf, math.inf)
