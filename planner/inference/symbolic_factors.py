"""Factors as XADDs, for networks with real variables (Sanner and Abbasnejad 2012)."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from planner._kernel import Budget
from planner.compiler.hybrid.compiler import Compiler, TieRule
from planner.compiler.hybrid.cpds import OUTCOME, CpdCompiler
from planner.compiler.hybrid.faults import Fault, within
from planner.compiler.hybrid.ties import Ties
from planner.diagrams.table.dense import Reals
from planner.diagrams.xadd.loading import cancelled, detached
from planner.diagrams.xadd.manager import Xadd, XaddManager, closed, extent, negation
from planner.inference.elimination import Columns, Evidence, Factors
from planner.model.mdp import LocatedExpr
from planner.model.network import Network, Potential
from planner.model.tabulation import as_expression
from planner.model.variables import Number, Variable
from planner.runtime.errors import InputError

_MOST_EXACT_POINTS = 4096


class Symbolic(NamedTuple):
    """A function or, for the draw of a real variable, its density and then its point masses."""

    scope: tuple[Variable, ...]
    diagram: Xadd
    masses: tuple[tuple[Xadd, Xadd], ...] = ()  # each a chance and a point
    owner: Variable | None = None  # the variable that has the point masses


class SymbolicFactors(Factors[Symbolic]):
    """Factors as XADDs. Parents go first, as a variable's interval follows from theirs."""

    name = "xadd"

    def __init__(self, network: Network, budget: Budget) -> None:
        self.manager = XaddManager((), budget)
        self.faults: list[tuple[Fault, bool]] = []  # each with whether it is a factor's
        self._network = network
        draws = [(v, as_expression(d, v).expression) for v, d in network.draws.items() if v.is_real]
        self._compiler = Compiler(self.manager, Ties(draws), TieRule.ONLY)
        self._draws: dict[Variable, Symbolic] = {}
        for variable in network.parents_first:
            self.manager.number(variable)
            if draw := network.draws.get(variable):
                self._draws[variable] = self._draw(variable, as_expression(draw, variable))
        for located in map(as_expression, network.factors):
            weight, faults = self._compiler.compile(located.expression)
            negative = Fault(self.manager.one, "a factor is {}", located.at, weight)
            negatives = within(negation(weight.at_least(0)), [negative])
            self.faults += [(fault, True) for fault in [*faults, *negatives]]

    def has_masses(self, variable: Variable) -> bool:
        return variable in self._draws and bool(self._draws[variable].masses)

    def of(self, diagram: Xadd, *also: Variable) -> Symbolic:
        scope = sorted({*self.manager.support(diagram), *also}, key=self._place)
        return Symbolic(tuple(scope), diagram)

    def number(self, located: LocatedExpr) -> tuple[Xadd, Sequence[Fault]]:
        return self._compiler.compile(located.expression)

    def lift(self, potential: Potential, drawn: Variable | None, evidence: Evidence) -> Symbolic:
        if drawn:
            return self.given(self._draws[drawn], evidence)
        diagram = self.number(as_expression(potential))[0]
        return self.given(self.of(diagram, *self._network.scope(potential)), evidence)

    def given(self, f: Symbolic, evidence: Evidence) -> Symbolic:
        manager, seen = self.manager, {v: evidence[v] for v in f.scope if v in evidence}

        def fixed(diagram: Xadd) -> Xadd:
            return manager.fixed(diagram, seen) if seen else diagram

        reals = [(manager.box[v], x) for v, x in seen.items() if v.is_real]
        is_outside = any(not low <= x <= high for (low, high), x in reals)
        masses = tuple((fixed(chance), fixed(point)) for chance, point in f.masses)
        scope = tuple(variable for variable in f.scope if variable not in seen)
        return Symbolic(scope, manager.zero if is_outside else fixed(f.diagram), masses, f.owner)

    def combine(
        self, factors: Sequence[Symbolic], variable: Variable | None, maximises: bool = False
    ) -> Symbolic:
        manager = self.manager
        draw = next((factor for factor in factors if factor.masses), None)
        product = math.prod([f.diagram for f in factors if f is not draw], start=manager.one)
        scope = tuple({v: None for factor in factors for v in factor.scope if v is not variable})
        if variable is None:
            return Symbolic(scope, product)
        if not variable.is_real:
            cases = [manager.given(product, variable, i) for i in range(len(variable.domain))]
            return Symbolic(scope, reduce(Xadd.maximum if maximises else Xadd.__add__, cases))
        draws = self._network.draws
        at = draws[variable].at if variable in draws else self._network.source.at(0)
        with closed(f"integrate over {variable.name}", at):
            integrand = cancelled(manager, product * draw.diagram if draw else product)
            total = manager.integrate(integrand, variable)
        for chance, point in draw.masses if draw else ():
            total += chance * manager.substitute(product, {variable: point})
        if math.inf in total.leaves() or -math.inf in total.leaves():
            raise InputError(f"the weights of {variable.name} have no finite integral")
        return Symbolic(scope, cancelled(manager, total))

    def log_at(self, f: Symbolic, columns: Columns) -> Reals:
        """The factor's logarithm at these points. A few finite ones are evaluated exactly."""
        stored = detached(self.manager, f.diagram, f.scope)
        shaped = np.broadcast_arrays(0, *[columns[variable] for variable in f.scope])
        flat = [array.ravel() for array in shaped[1:]]
        if shaped[0].size > _MOST_EXACT_POINTS or any(variable.is_real for variable in f.scope):
            with np.errstate(divide="ignore"):
                logs = np.log(np.maximum(stored.sample(flat)[0], 0))
        else:
            points = zip(*[array.tolist() for array in flat], strict=True) if flat else [()]
            logs = np.array([log_of(stored.at(point)[0]) for point in points])
        result: Reals = logs.reshape(shaped[0].shape)
        return result

    def lowest(self, potential: Potential) -> float:
        least = extent(self.number(as_expression(potential))[0])
        is_unbounded = least.has_minus_infinity or least.low == -math.inf
        return -math.inf if is_unbounded else math.floor(least.low)

    def precedences(self, factors: Iterable[Symbolic]) -> list[tuple[Variable, Variable]]:
        """A variable with point masses has no density, so it is eliminated before its parents."""
        return [(f.owner, v) for f in factors if f.owner for v in f.scope if v is not f.owner]

    def _draw(self, variable: Variable, located: LocatedExpr) -> Symbolic:
        manager = self.manager
        table, faults = CpdCompiler(self._compiler).compile(variable, located.expression)
        self.faults += [(fault, False) for fault in faults]
        scope = (*self._network.parents[variable], variable)
        if not variable.is_real:
            pairs = zip(manager.indicators(variable), table.chances, strict=True)
            return Symbolic(scope, sum((case * chance for case, chance in pairs), manager.zero))
        points = zip(table.chances, table.points, strict=True)
        masses = tuple((chance, point) for chance, point in points if not chance.same_as(0))
        manager.set_box({variable: table._replace(points=[x for _, x in masses]).interval(manager)})
        density = manager.substitute(table.density, {OUTCOME: manager.real(variable)})
        return Symbolic(scope, density, masses, variable if masses else None)

    def _place(self, variable: Variable) -> tuple[bool, int]:
        return variable.is_real, self.manager.number(variable)


def log_of(number: Number) -> float:
    if number <= 0:
        return -math.inf
    exact = Fraction(number)
    shift = exact.numerator.bit_length() - exact.denominator.bit_length()
    if abs(shift) > 900:  # no double holds it
        return math.log(exact / Fraction(2) ** shift) + shift * math.log(2)
    return math.log(exact)
