"""Split a draw with many parents into a chain of small ones, through hidden variables.

A sum, an `and`, an `or`, a `min` or a `max` of many terms becomes a chain of running results. A
coin whose chance is a product of chances, as in a noisy-or, becomes one coin for each of them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from planner.model import build
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
)
from planner.model.intervals import Intervals, declared
from planner.model.mdp import LocatedExpr
from planner.model.network import Network
from planner.model.variables import BOOL, Domain, Finite, Kind, Variable, size_of
from planner.runtime.errors import Position

_WIDE = 2**12  # joint values of the variables that an expression reads
_MOST_VALUES = 500  # of a running result
_CHAINS = ("+", "and", "or", "min", "max")


def decomposed(network: Network) -> Network:
    """A network of smaller draws, in which the given variables have the same joint distribution."""
    splitter = _Splitter()
    draws = dict(network.draws)
    for variable, draw in network.draws.items():
        if isinstance(draw, LocatedExpr):
            draws[variable] = LocatedExpr(splitter.draw(draw.expression), draw.at)
    factors = [
        LocatedExpr(splitter.value(f.expression), f.at) if isinstance(f, LocatedExpr) else f
        for f in network.factors
    ]
    if not splitter.hidden:
        return network
    variables, draws = (*network.variables, *splitter.hidden), {**draws, **splitter.hidden}
    return replace(network, variables=variables, draws=draws, factors=tuple(factors))


class _Splitter:
    def __init__(self) -> None:
        self.hidden: dict[Variable, LocatedExpr] = {}
        self._bounds = Intervals(declared)
        self._values: dict[Expr, Expr] = {}

    def draw(self, e: Expr) -> Expr:
        if not _is_wide(e):
            return e
        match e:
            case Bernoulli(chance, at) if self._is_chance(chance):
                return Certain(self.value(self._coin(chance, at)), at)
            case Bernoulli(chance, at):
                return Bernoulli(self.value(chance), at)
            case Certain(inner, at):
                return Certain(self.value(inner), at)
            case Cases(pairs, otherwise):
                cases = [(self.value(test), self.draw(branch)) for test, branch in pairs]
                return build.cases(cases, self.draw(otherwise))
            case Categorical(outcomes, weights, normalise, at):
                draws = tuple(map(self.draw, outcomes))
                return Categorical(draws, tuple(map(self.value, weights)), normalise, at)
        return e

    def value(self, e: Expr) -> Expr:
        if _is_wide(e) and e not in self._values:
            self._values[e] = self._narrowed(e)
        return self._values.get(e, e)

    def _narrowed(self, e: Expr) -> Expr:
        if isinstance(e, Cases):
            cases = [(self.value(test), self.value(branch)) for test, branch in e.cases]
            return build.cases(cases, self.value(e.otherwise))
        if not isinstance(e, Call):
            return e
        parts = list(map(self.value, e.operands))
        whole = build.call(e.operator, parts, e.at)
        if e.operator in _CHAINS and _is_wide(whole) and not whole.may_fail and self._domain(whole):
            return self._chain(e.operator, parts, e.at)
        return whole

    def _chain(self, operator: str, parts: Sequence[Expr], at: Position) -> Expr:
        result = parts[0]
        for part in parts[1:]:
            result = build.call(operator, [result, part], at)
            if result.reads and (domain := self._domain(result)):
                result = self._hide(Certain(result, at), domain, at)
        return result

    def _coin(self, chance: Expr, at: Position) -> Expr:
        """A condition that holds with this chance, which lies in [0, 1]."""
        match chance:
            case Call("+", (Const(1), Call("neg", (rest,)))) if _is_wide(chance):
                return build.call("not", [self._coin(rest, at)], at)
            case Call("*", parts) if _is_wide(chance) and all(map(self._is_chance, parts)):
                return build.call("and", [self._coin(part, at) for part in parts], at)
        return self._hide(Bernoulli(self.value(chance), at), BOOL, at)

    def _is_chance(self, e: Expr) -> bool:
        low, high = self._bounds.of(e)
        return 0 <= low <= high <= 1 and not e.may_fail

    def _domain(self, e: Expr) -> Domain | None:
        low, high = self._bounds.of(e)
        if e.kind is Kind.INT and high - low < _MOST_VALUES:
            return Finite(tuple(range(math.ceil(low), math.floor(high) + 1)))
        return BOOL if e.kind is Kind.BOOL else None

    def _hide(self, draw: Expr, domain: Domain, at: Position) -> Expr:
        variable = Variable(f"part {len(self.hidden) + 1}", domain)
        self.hidden[variable] = LocatedExpr(draw, at)
        return Read(variable)


def _is_wide(e: Expr) -> bool:
    return len(e.reads) > 2 and size_of(v for v in e.reads if not v.is_real) > _WIDE
