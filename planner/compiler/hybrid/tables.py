"""Compile distributions to XADDs: chances for a finite variable, and a mixture for a real one."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple, cast

from planner.compiler.hybrid.compiler import Compiler
from planner.compiler.hybrid.faults import Fault, within
from planner.diagrams.xadd.manager import Xadd, closed, equal, negation
from planner.model.expressions import Bernoulli, Cases, Categorical, Certain, Density, Expr, Switch
from planner.model.variables import Real, Variable
from planner.runtime.errors import Position

OUTCOME = Variable("the outcome", Real())
"""What a density reads for the value that is drawn."""

_SUM_TOLERANCE = Fraction(1, 10**9)
_RANGE_TOLERANCE = Fraction(1, 10**12)


class Table(NamedTuple):
    """For a finite variable, the chance of each value. For a real one, the chance of each of
    `points`, and a density for what is left."""

    chances: Sequence[Xadd]
    points: Sequence[Xadd]
    density: Xadd


class Tables:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._manager = compiler.manager

    def compile(self, target: Variable, e: Expr) -> tuple[Table, Sequence[Fault]]:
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
        value, faults = self._compiler.compile(e.value if isinstance(e, Certain) else e)
        if not isinstance(e, Certain):  # it is undefined
            return self._certain(target, value, faults[0].at)[0], faults
        table, outside = self._certain(target, value, e.at)
        return table, [*faults, *outside]

    def _certain(
        self, target: Variable, value: Xadd, at: Position
    ) -> tuple[Table, Sequence[Fault]]:
        zero, one = self._manager.zero, self._manager.one
        if target.is_real:
            return Table([one], [value], zero), self._outside(target, value, one, at)
        chances = [equal(value, self._compiler.code(each)) for each in target.domain.values]
        is_named = isinstance(target.domain.values[0], str)
        cause = f"{target.name} would be{'' if is_named else ' {},'} outside {target.domain}"
        return Table(chances, [], zero), within(
            one - sum(chances, zero), [Fault(one, cause, at, value)]
        )

    def _outside(self, target: Variable, value: Xadd, where: Xadd, at: Position) -> list[Fault]:
        domain = cast(Real, target.domain)
        outside = equal(value, math.inf).maximum(equal(value, -math.inf))
        if domain.binds:
            outside = outside.maximum(value.exceeds(domain.high)).maximum(
                negation(value.at_least(domain.low))
            )
        cause = f"{target.name} would be {{}}, outside {domain}"
        return within(where, [Fault(outside, cause, at, value, leaves_box=True)])

    def _choose(self, test: Xadd, then: Table, otherwise: Table) -> Table:
        pairs = itertools.zip_longest(then.chances, otherwise.chances, fillvalue=self._manager.zero)
        points = itertools.zip_longest(then.points, otherwise.points)
        return Table(
            [test.choose(a, b) for a, b in pairs],
            [test.choose(a or b, b or a) for a, b in points],
            test.choose(then.density, otherwise.density),
        )

    def _probability(self, e: Expr, target: Variable, at: Position) -> tuple[Xadd, Sequence[Fault]]:
        p, faults = self._compiler.compile(e)
        outside = p.exceeds(1 + _RANGE_TOLERANCE).maximum(negation(p.at_least(-_RANGE_TOLERANCE)))
        cause = f"a probability of {target.name} is {{}}, outside [0, 1]"
        return p, [*faults, *within(outside, [Fault(self._manager.one, cause, at, p)])]

    def _categorical(self, target: Variable, e: Categorical) -> tuple[Table, Sequence[Fault]]:
        weights, faults = [], list[Fault]()
        for weight in e.weights:
            w, own = (
                self._compiler.compile(weight)
                if e.normalise
                else self._probability(weight, target, e.at)
            )
            weights.append(w)
            faults += own
            if e.normalise:
                faults.append(
                    Fault(negation(w.at_least(0)), f"a weight of {target.name} is {{}}", e.at, w)
                )
        total = sum(weights, self._manager.zero)
        is_wrong = equal(total, 0) if e.normalise else _misses_one(total)
        faults.append(
            Fault(is_wrong, f"the probabilities of {target.name} sum to {{}}, not 1", e.at, total)
        )
        shares = [self._compiler.quotient(weight, total) for weight in weights]
        return self._mixed(
            shares, [self.compile(target, outcome) for outcome in e.outcomes], faults
        )

    def _mixed(
        self, shares: list[Xadd], parts: list[tuple[Table, Sequence[Fault]]], faults: list[Fault]
    ) -> tuple[Table, Sequence[Fault]]:
        zero = self._manager.zero
        rows, density = [], zero
        for share, (table, own) in zip(shares, parts, strict=True):
            rows.append([share * chance for chance in table.chances])
            density += share * table.density
            faults += own and within(share.exceeds(0), own)
        if points := [point for table, _ in parts for point in table.points]:
            return Table([chance for row in rows for chance in row], points, density), faults
        return Table([sum(column, zero) for column in zip(*rows, strict=True)], [], density), faults

    def _density(self, target: Variable, e: Density) -> tuple[Table, Sequence[Fault]]:
        self._compiler.aliases[e.outcome] = OUTCOME
        density, inner = self._compiler.compile(e.density)
        outcome = self._manager.real(OUTCOME)
        faults = [*inner, *self._outside(target, outcome, density.exceeds(0), e.at)]
        if e.needs_check:
            with closed(f"integrate over {target.name}", e.at):
                total = self._manager.integrate(density, OUTCOME)
            faults += [
                Fault(
                    negation(density.at_least(0)),
                    f"the density of {target.name} is {{}}",
                    e.at,
                    density,
                ),
                Fault(
                    _misses_one(total),
                    f"the density of {target.name} integrates to {{}}, not 1",
                    e.at,
                    total,
                ),
            ]
            density = self._compiler.quotient(density, total)
        return Table([], [], density), faults


def _misses_one(total: Xadd) -> Xadd:
    return total.exceeds(1 + _SUM_TOLERANCE).maximum(negation(total.at_least(1 - _SUM_TOLERANCE)))
