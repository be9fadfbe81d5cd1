"""Compile conditional probability distributions (CPDs) to XADDs."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, cast

from planner.compiler import causes
from planner.compiler.causes import RANGE_TOLERANCE, SUM_TOLERANCE, FaultKind
from planner.compiler.hybrid.compiler import Compiler
from planner.compiler.hybrid.faults import Fault, within
from planner.diagrams.xadd.manager import Xadd, XaddManager, beyond, closed, equal, extent, negation
from planner.model.expressions import (
    Bernoulli,
    Cases,
    Categorical,
    Certain,
    Density,
    Expr,
    Parametric,
    Switch,
)
from planner.model.variables import Number, Real, Variable, exact
from planner.runtime.errors import BeyondCalculus, Position

OUTCOME = Variable("the outcome", Real())
"""What a density reads for the value that is drawn."""

_SUM_TOLERANCE, _RANGE_TOLERANCE = exact(SUM_TOLERANCE), exact(RANGE_TOLERANCE)


class Cpd(NamedTuple):
    """For a finite variable, the chance of each value. For a real one, the chance of each of
    `points`, and a density for what is left."""

    chances: Sequence[Xadd]
    points: Sequence[Xadd]
    density: Xadd

    def interval(self, manager: XaddManager) -> tuple[Number, Number]:
        """Bounds on the outcomes of a real variable."""
        spread = self.density.exceeds(0).choose(manager.real(OUTCOME), -math.inf)
        extents = [extent(f) for f in (spread, *self.points)]
        low, high = min(each.low for each in extents), max(each.high for each in extents)
        return (low, high) if low <= high else (-math.inf, math.inf)


Checked: TypeAlias = tuple[Cpd, Sequence[Fault]]


def are_certain(chances: Sequence[Xadd]) -> bool:
    """Whether each of the chances is 0 or 1 everywhere."""
    return all({*chance.leaves()} <= {(), ((1, 1),)} for chance in chances)


class CpdCompiler:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._manager = compiler.manager

    def compile(self, target: Variable, e: Expr) -> Checked:
        match e:
            case Cases() | Switch():
                return self._compiler.branching(e, partial(self.compile, target), self._choose)
            case Bernoulli(probability, at):
                p, doubts = self._probability(probability, target, at)
                sides = [self._certain(target, self._manager.constant(side), at) for side in (0, 1)]
                return self._mixed([self._manager.one - p, p], sides, list(doubts))
            case Categorical():
                return self._categorical(target, e)
            case Density():
                return self._density(target, e)
            case Parametric(family, _, at):
                raise BeyondCalculus(f"a draw from {family} cannot be solved exactly", at)
        value, faults = self._compiler.compile(e.value if isinstance(e, Certain) else e)
        if not isinstance(e, Certain):  # it is undefined
            return self._certain(target, value, faults[0].at)[0], faults
        cpd, own = self._certain(target, value, e.at)
        return cpd, [*faults, *own]

    def _certain(self, target: Variable, value: Xadd, at: Position) -> Checked:
        zero, one = self._manager.zero, self._manager.one
        if target.is_real:
            return Cpd([one], [value], zero), self._outside(target, value, one, at)
        chances = [equal(value, self._compiler.code(each)) for each in target.domain.values]
        is_named = isinstance(target.domain.values[0], str)
        cause = (
            f"{target.name} would be outside {target.domain}"
            if is_named
            else causes.outside(target)
        )
        faults = within(one - sum(chances, zero), [Fault(one, cause, at, value)])
        return Cpd(chances, [], zero), faults

    def _outside(self, target: Variable, value: Xadd, where: Xadd, at: Position) -> list[Fault]:
        domain = cast(Real, target.domain)
        region = equal(value, math.inf).maximum(equal(value, -math.inf))
        if domain.binds:
            region = region.maximum(beyond(value, domain.low, domain.high))
        return within(
            where, [Fault(region, causes.outside(target), at, value, FaultKind.OUT_OF_RANGE)]
        )

    def _choose(self, test: Xadd, then: Cpd, otherwise: Cpd) -> Cpd:
        pairs = itertools.zip_longest(then.chances, otherwise.chances, fillvalue=self._manager.zero)
        points = itertools.zip_longest(then.points, otherwise.points)
        return Cpd(
            [test.choose(a, b) for a, b in pairs],
            [test.choose(a or b, b or a) for a, b in points],
            test.choose(then.density, otherwise.density),
        )

    def _probability(self, e: Expr, target: Variable, at: Position) -> tuple[Xadd, Sequence[Fault]]:
        p, faults = self._compiler.compile(e)
        region = beyond(p, -_RANGE_TOLERANCE, 1 + _RANGE_TOLERANCE)
        fault = Fault(self._manager.one, causes.bad_probability(target), at, p)
        return p, [*faults, *within(region, [fault])]

    def _categorical(self, target: Variable, e: Categorical) -> Checked:
        weights, faults = [], list[Fault]()
        for weight in e.weights:
            if e.normalise:
                w, own = self._compiler.compile(weight)
                own = [*own, Fault(negation(w.at_least(0)), causes.bad_weight(target), e.at, w)]
            else:
                w, own = self._probability(weight, target, e.at)
            weights.append(w)
            faults += own
        total = sum(weights, self._manager.zero)
        is_wrong = equal(total, 0) if e.normalise else _misses_one(total)
        faults.append(Fault(is_wrong, causes.bad_sum(target), e.at, total))
        shares = [self._compiler.quotient(weight, total) for weight in weights]
        return self._mixed(shares, [self.compile(target, x) for x in e.outcomes], faults)

    def _mixed(self, shares: list[Xadd], parts: list[Checked], faults: list[Fault]) -> Checked:
        zero = self._manager.zero
        rows, density = [], zero
        for share, (cpd, own) in zip(shares, parts, strict=True):
            rows.append([share * chance for chance in cpd.chances])
            density += share * cpd.density
            faults += own and within(share.exceeds(0), own)
        if points := [point for cpd, _ in parts for point in cpd.points]:
            return Cpd([chance for row in rows for chance in row], points, density), faults
        return Cpd([sum(column, zero) for column in zip(*rows, strict=True)], [], density), faults

    def _density(self, target: Variable, e: Density) -> Checked:
        self._compiler.aliases[e.outcome] = OUTCOME
        density, inner = self._compiler.compile(e.density)
        outcome = self._manager.real(OUTCOME)
        faults = [*inner, *self._outside(target, outcome, density.exceeds(0), e.at)]
        if e.needs_check:
            with closed(f"integrate over {target.name}", e.at):
                total = self._manager.integrate(density, OUTCOME)
            subject = f"the density of {target.name}"
            faults.append(Fault(negation(density.at_least(0)), subject + " is {}", e.at, density))
            cause = subject + " integrates to {}, not 1"
            faults.append(Fault(_misses_one(total), cause, e.at, total))
            density = self._compiler.quotient(density, total)
        return Cpd([], [], density), faults


def _misses_one(total: Xadd) -> Xadd:
    return beyond(total, 1 - _SUM_TOLERANCE, 1 + _SUM_TOLERANCE)
