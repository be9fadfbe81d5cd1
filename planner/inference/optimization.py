"""Constrained optimisation by variable elimination on XADDs.

A constraint is a term that is minus infinity where it fails, so none needs a big M.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from heapq import heappop, heappush
from typing import NamedTuple, cast

from planner._kernel import Budget
from planner.compiler.hybrid.compiler import Compiler, TieRule
from planner.compiler.hybrid.faults import Fault, refuse, suspects, within
from planner.compiler.hybrid.ties import Ties
from planner.diagrams.xadd.manager import (
    Extent,
    Xadd,
    XaddManager,
    closed,
    epsilon_for,
    equal,
    extent,
)
from planner.diagrams.xadd.piecewise import PiecewiseSum, Readings, agree
from planner.diagrams.xadd_algebra import rounded
from planner.inference.elimination import eliminate
from planner.model.parts import operands
from planner.model.program import Program
from planner.model.variables import Number, Variable
from planner.runtime.errors import BeyondCalculus
from planner.solution.interfaces import NO_ACTION
from planner.solution.stages import Stage


class Optimized(NamedTuple):
    """The optimal value and choices, as functions of the free variables."""

    stage: Stage  # as for one step to go, with one action whose parameters are the choices
    extent: Extent  # the range of the optimal value
    is_attained: bool
    loss: float  # how far the choices may fall short of an optimum that is not attained


class _Term(NamedTuple):
    diagram: Xadd
    scope: tuple[Variable, ...]
    age: int = 0  # the number of the step that made it, or 0 for a term of the program


def optimize(program: Program, budget: Budget) -> Optimized:
    """Solve a program. If it tests irrational numbers, both readings of a tie must agree."""
    ties = Ties()
    found = _optimum(program, budget, ties, TieRule.FIRST)
    if not ties.tests:
        return found
    ties.check_constants()
    first = cast(PiecewiseSum, found.stage.value)
    second = cast(PiecewiseSum, _optimum(program, budget, ties, TieRule.SECOND).stage.value)
    if not program.free and not agree(first.value_at([]), second.value_at([])):
        raise ties.error()
    readings = Readings(first, second, 0.0, f"{ties.tests[0]}: {ties.cause}")
    return found._replace(stage=found.stage._replace(value=replace(first, readings=readings)))


def _optimum(program: Program, budget: Budget, ties: Ties, reading: TieRule) -> Optimized:
    """Eliminate in the cheapest order or, if that makes nonlinear tests, the real choices first."""

    def run(reals_first: bool) -> Optimized:
        compiler = Compiler(XaddManager(program.free, budget), ties, reading)
        return _Elimination(program, compiler, reals_first).run()

    try:
        return run(reals_first=False)
    except BeyondCalculus:
        return run(reals_first=True)


class _Elimination:
    def __init__(self, program: Program, compiler: Compiler, reals_first: bool) -> None:
        self._program, self._compiler = program, compiler
        self._reals_first = reals_first
        self._sign = 1 if program.maximises else -1
        self._manager = compiler.manager
        self._steepness: Number = Fraction(0)
        self._unsolved = self._manager.zero
        self._rules: list[tuple[Variable, Xadd]] = []  # the best value of each eliminated choice
        for choice in program.choices:
            self._manager.number(choice)

    def run(self) -> Optimized:
        manager, program = self._manager, self._program
        terms = list(self._terms())
        flagged = eliminate(self, terms, list(self._order(terms))).diagram
        value = flagged.without_annotations()
        is_attained = flagged.same_as(value)
        epsilon = epsilon_for(self._steepness)
        has_optimum = value.exceeds(-math.inf).choose(value.at_least(math.inf).choose(0, 1), 0)
        nothing = manager.zero.annotated(NO_ACTION)
        choices = self._back_substituted(epsilon, has_optimum)
        parts = [
            manager.export(has_optimum.choose(choices[v].as_annotation().annotated(0), nothing))
            for v in program.choices
        ]
        signed = value * self._sign
        unsolved = manager.export(self._unsolved)
        policy = PiecewiseSum(parts, [[slot] for slot in range(len(parts))])
        values = PiecewiseSum([manager.export(signed)]).unsolved_where([unsolved])
        stage = Stage(policy.unsolved_where([unsolved] * len(parts)), values, 0.0)
        loss = 0.0 if is_attained else rounded(epsilon * self._steepness, math.inf)
        return Optimized(stage, extent(signed), is_attained, loss)

    def combine(
        self, factors: Sequence[_Term], variable: Variable | None, maximises: bool = True
    ) -> _Term:
        """Add up the terms, and maximise the variable out of their sum."""
        terms = sorted(factors, key=lambda term: -term.age) if variable else factors
        total = sum((term.diagram for term in terms), self._manager.zero)
        scope = tuple({v for term in terms for v in term.scope} - {variable})
        if variable is None:
            return _Term(total, scope)
        best = self._max_out(total, variable)
        self._rules.append((variable, best.first_annotation()))
        return _Term(best.without_annotations(keeps_limits=True), scope, len(self._rules))

    def _terms(self) -> Iterator[_Term]:
        """Constraints come first, so that sums are never formed where they fail. The objective
        needs a value only where they hold."""
        manager, program, compiler = self._manager, self._program, self._compiler
        conditions: list[_Term] = []
        for located in program.constraints:
            for each in operands(located.expression, "and"):
                holds, faults = compiler.compile(each)
                self._check(faults, conditions)
                conditions.append(_Term(holds, tuple(manager.support(holds))))
                yield conditions[-1]._replace(diagram=holds.choose(0, -math.inf))
        for each in operands(program.objective.expression, "+"):
            diagram, faults = compiler.compile(each)
            self._check(faults, conditions)
            yield _Term(diagram * self._sign, tuple(manager.support(diagram)))

    def _check(self, faults: Sequence[Fault], conditions: list[_Term]) -> None:
        for condition in conditions if faults else ():
            faults = within(condition.diagram, faults)
        manager, found = self._manager, suspects(self._manager, faults)
        # A query decides a fault that depends only on the free parameters.
        free = set(self._program.free)
        regions = [(s, manager.support(s.fault.region)) for s in found]
        refuse(manager, [s for s, read in regions if s.point is not None or not read <= free])
        for suspect in found:
            self._unsolved = self._unsolved.maximum(suspect.fault.region)

    def _order(self, terms: list[_Term]) -> Iterator[Variable]:
        """A min-degree order: next is the variable whose neighbours have the fewest bits."""
        neighbours: dict[Variable, set[Variable]] = defaultdict(set)
        for term in terms:
            for variable in term.scope:
                neighbours[variable] |= set(term.scope) - {variable}

        def cost(variable: Variable) -> tuple[bool, float]:
            bits = [3 if v.is_real else math.log2(len(v.domain)) for v in neighbours[variable]]
            return self._reals_first and not variable.is_real, math.fsum(bits)

        choices = self._program.choices[::-1]
        places = {variable: place for place, variable in enumerate(choices)}
        costs = {variable: cost(variable) for variable in choices}
        waiting = sorted((costs[variable], place) for variable, place in places.items())
        while costs:
            least, place = heappop(waiting)
            if costs.get(chosen := choices[place]) != least:  # it has changed since, or is gone
                continue
            del costs[chosen]
            yield chosen
            for other in (other for other in neighbours[chosen] if other in costs):
                neighbours[other] = (neighbours[other] | neighbours[chosen]) - {other, chosen}
                costs[other] = cost(other)
                heappush(waiting, (costs[other], places[other]))

    def _max_out(self, f: Xadd, variable: Variable) -> Xadd:
        manager = self._manager
        if variable.is_real:
            with closed(f"optimise over {variable.name}", self._program.objective.at):
                best, steepness = manager.arg_max(f, variable)
            self._steepness += steepness
            return best
        cases = (manager.given(f, variable, i).annotated(i) for i in range(len(variable.domain)))
        return reduce(Xadd.maximum, cases)

    def _back_substituted(self, epsilon: Fraction, has_optimum: Xadd) -> dict[Variable, Xadd]:
        """Each choice as a function of the free variables. A finite one is given by position."""
        manager, found = self._manager, dict[Variable, Xadd]()
        for variable, rule in reversed(self._rules):
            read = manager.support(rule) & found.keys()
            values = {v: found[v] for v in read if v.is_real}
            chances = {
                v: [equal(found[v], i) for i in range(len(v.domain))] for v in read if not v.is_real
            }
            rule = manager.substitute_epsilon(rule, epsilon)
            found[variable] = has_optimum * manager.substitute(rule, values, chances)
        return found
