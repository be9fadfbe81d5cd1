"""An expression as a weighted sum of its variables and its nonlinear parts, in exact arithmetic."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from planner.model.expressions import Call, Certain, Const, Expr, Read
from planner.model.intervals import Interval, around, code, quotient
from planner.model.variables import Kind, Number, Variable

Atom: TypeAlias = Variable | Expr
"""A variable, or an expression that is not taken apart."""


class Linear(NamedTuple):
    """A weighted sum of atoms, plus a constant."""

    weights: Mapping[Atom, Number]  # none is 0
    constant: Number  # always finite

    def times(self, factor: Number) -> "Linear":
        return Linear({}, 0).plus(self, factor)

    def plus(self, other: "Linear", factor: Number = 1) -> "Linear":
        weights = dict(self.weights)
        for atom, weight in other.weights.items():
            weights[atom] = weights.get(atom, 0) + factor * weight
            if not weights[atom]:
                del weights[atom]
        return Linear(weights, self.constant + factor * other.constant)

    def replacing(self, atom: Atom, other: "Linear") -> "Linear":
        weights = dict(self.weights)
        weight = weights.pop(atom)
        return Linear(weights, self.constant).plus(other, weight)

    def most(self, bounds: Callable[[Atom], Interval]) -> Number:
        ends = [weight * bounds(atom)[weight > 0] for atom, weight in self.weights.items()]
        return math.inf if math.inf in ends else sum(ends, self.constant)

    def least_of_others(self, bounds: Callable[[Atom], Interval]) -> dict[Atom, Number]:
        """For each atom, a lower bound on the rest of the sum."""
        ends = {atom: weight * bounds(atom)[weight < 0] for atom, weight in self.weights.items()}
        endless = [atom for atom, end in ends.items() if end == -math.inf]
        total = sum((end for end in ends.values() if end != -math.inf), self.constant)
        if endless:
            return {endless[0]: total} if len(endless) == 1 else {}
        return {atom: total - end for atom, end in ends.items()}

    def below_zero(self) -> "Linear":
        """A sum that is at most 0 wherever this one is less than 0."""
        is_whole = all(kind_of(a) is not Kind.REAL and w % 1 == 0 for a, w in self.weights.items())
        return Linear(self.weights, math.floor(self.constant) + 1) if is_whole else self


@lru_cache(maxsize=2**14)
def linear(e: Expr) -> Linear:
    match e:
        case Const(value) if _is_plain(e):
            return Linear({}, code(value))
        case Read(variable):
            return Linear({variable: 1}, 0)
        case Certain(value):
            return linear(value)
        case Call("+", operands):
            total = Linear({}, 0)
            for operand in operands:
                total = total.plus(linear(operand))
            return total
        case Call("neg", (x,)):
            return linear(x).times(-1)
        case Call("*", (Const() as c, x) | (x, Const() as c)) if _is_plain(c):
            return linear(x).times(code(c.value))
        case Call("/", (x, Const() as c)) if _is_plain(c) and code(c.value):
            return linear(x).times(quotient(1, code(c.value)))
    return Linear({e: 1}, 0)


def reads_of(atom: Atom) -> frozenset[Variable]:
    return frozenset([atom]) if isinstance(atom, Variable) else atom.reads


def kind_of(atom: Atom) -> Kind:
    return atom.domain.kind if isinstance(atom, Variable) else atom.kind


def is_number(atom: Atom) -> bool:
    return kind_of(atom) in (Kind.INT, Kind.REAL)


def _is_plain(constant: Const) -> bool:
    """Whether it is rational, and of a size at which sums and products cannot overflow."""
    low, high = around(constant.value)
    return -1e30 < low == high < 1e30
