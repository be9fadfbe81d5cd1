"""The CPDs of one step, or of the initial state, and expectations over them.

What is certain is substituted wherever it is read. A random draw becomes a variable of the diagrams
only if something reads it or if it is real, and is then averaged out.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from copy import copy
from typing import NamedTuple

from planner.compiler.hybrid.compiler import Compiler
from planner.compiler.hybrid.cpds import OUTCOME, Cpd, CpdCompiler, are_certain
from planner.compiler.hybrid.faults import Fault, completed
from planner.diagrams.xadd.loading import cancelled
from planner.diagrams.xadd.manager import Xadd, closed, equal
from planner.model.graphs import ancestors
from planner.model.mdp import LocatedExpr
from planner.model.variables import Number, Real, Variable
from planner.runtime.errors import Position


class Transition(NamedTuple):
    """What stands for each variable of a function, until the network's draws are averaged out."""

    values: Mapping[Variable, Xadd]
    chances: Mapping[Variable, Sequence[Xadd]]

    def changed(self, change: Callable[[Xadd], Xadd]) -> "Transition":
        chances = {variable: list(map(change, each)) for variable, each in self.chances.items()}
        return Transition({variable: change(f) for variable, f in self.values.items()}, chances)


class _RandomVariable(NamedTuple):
    variable: Variable
    cpd: Cpd
    at: Position


class Network:
    """A Bayesian network over finite and real variables, whose CPDs are compiled on demand."""

    def __init__(self, compiler: Compiler, draws: Mapping[Variable, LocatedExpr]) -> None:
        self.compiler = compiler.given(draws.keys(), self.read)
        self.faults: list[Fault] = []  # of the CPDs that were needed so far
        self._manager = compiler.manager
        self._located = draws
        self._cpds: dict[Variable, Cpd] = {}
        self._values: dict[Variable, Xadd] = {}
        self._draws: dict[Variable, _RandomVariable] = {}  # parents first

    def transition(self, successors: Mapping[Variable, Variable]) -> Transition:
        """`successors` has, for each variable of a function, the draw that takes its place."""
        cpds = {variable: self._cpd(drawn) for variable, drawn in successors.items()}
        values = {v: self.read(drawn) for v, drawn in successors.items() if v.is_real}
        chances = {v: cpds[v].chances for v in successors if not v.is_real}
        for variable in chances:
            if draw := self._draws.get(successors[variable]):
                chances[variable] = self._manager.indicators(draw.variable)
        return Transition(values, chances)

    def diagrams(self) -> list[Xadd]:
        """All that the CPDs of the draws consist of."""
        cpds = [draw.cpd for draw in self._draws.values()]
        return [f for cpd in cpds for f in (*cpd.chances, *cpd.points, cpd.density)]

    def changed(self, change: Callable[[Xadd], Xadd]) -> "Network":
        """A network for expectations, in which each of those diagrams is changed."""
        other = copy(self)
        other._draws = {}
        for variable, draw in self._draws.items():
            chances, points, density = draw.cpd
            cpd = Cpd(list(map(change, chances)), list(map(change, points)), change(density))
            other._draws[variable] = draw._replace(cpd=cpd)
        return other

    def expectation(self, f: Xadd, transition: Transition | None = None) -> Xadd:
        return self.averaged(self._manager.substitute(f, *transition) if transition else f)

    def averaged(self, f: Xadd, kept: Set[Variable] = frozenset()) -> Xadd:
        """Average all random variables out of `f` but `kept`, which must hold its own ancestors."""
        manager = self._manager
        for variable, cpd, at in reversed(self._draws.values()):
            if variable in kept or variable not in manager.support(f):
                continue
            if not variable.is_real:
                f = manager.substitute(f, {}, {variable: cpd.chances})
                continue
            f = cancelled(manager, f)
            with closed(f"integrate over {variable.name}", at):
                total = manager.integrate(f * cpd.density, variable)
            for chance, point in zip(cpd.chances, cpd.points, strict=True):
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
        parts = {v: (*cpd.chances, *cpd.points, cpd.density) for v, cpd, _ in self._draws.values()}
        read = set[Variable]().union(*map(support, functions))
        return ancestors(read, lambda v: set().union(*map(support, parts.get(v, ()))))

    def possible(self, variables: Iterable[Variable]) -> Xadd:
        """1 where the draws among these variables, and those before them, can have their values."""
        manager, needed, mask = self._manager, set(variables), self._manager.one
        for variable, cpd, _ in reversed(self._draws.values()):
            if variable not in needed:
                continue
            if variable.is_real:
                cases = [equal(manager.real(variable), point) for point in cpd.points]
            else:
                cases = manager.indicators(variable)
            allowed = cpd.density.exceeds(0)
            for case, chance in zip(cases, cpd.chances, strict=True):
                allowed = allowed.maximum(case * chance.exceeds(0))
            mask *= allowed
            needed |= manager.support(allowed)
        return mask

    def _cpd(self, variable: Variable) -> Cpd:
        if variable not in self._cpds:
            expression = self._located[variable].expression
            self._cpds[variable], faults = CpdCompiler(self.compiler).compile(variable, expression)
            self.faults += faults
        return self._cpds[variable]

    def read(self, variable: Variable) -> Xadd:
        """The variable's value, in terms of the state and of the draws."""
        if variable not in self._values:
            cpd = self._cpd(variable)
            value = self._certain_value(variable, cpd)
            self._values[variable] = value or self._drawn(variable, cpd)
        return self._values[variable]

    def _certain_value(self, variable: Variable, cpd: Cpd) -> Xadd | None:
        manager = self._manager
        if not (are_certain(cpd.chances) and cpd.density.same_as(0)):
            return None
        if len(cpd.points) == 1:
            return cpd.points[0]
        code = self.compiler.code
        outcomes = cpd.points or [manager.constant(code(x)) for x in variable.domain.values]
        return sum((c * x for c, x in zip(cpd.chances, outcomes, strict=True)), manager.zero)

    def _drawn(self, variable: Variable, cpd: Cpd) -> Xadd:
        """Stand in for a random variable with a new one, whose interval fits what it can be."""
        manager = self._manager
        domain = Real(*cpd.interval(manager)) if variable.is_real else variable.domain
        if (own := Variable(variable.name, domain)).is_real:
            density = manager.substitute(cpd.density, {OUTCOME: manager.real(own)})
            cpd = cpd._replace(density=density)
        self._draws[variable] = _RandomVariable(own, cpd, self._located[variable].at)
        return self.compiler.read(own)
