"""Bounds on an expression, from bounds on its variables. A boolean is 0 or 1."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Density,
    Expr,
    Read,
    Undefined,
    parts_of,
)
from planner.model.variables import Kind, Real, Variable

Interval: TypeAlias = tuple[float, float]

ANY: Interval = (-math.inf, math.inf)


class Intervals:
    """A named value is a number here, which `code` gives."""

    def __init__(self, of_variable: Callable[[Variable], Interval]) -> None:
        self._of_variable = of_variable
        self._known: dict[Expr, Interval] = {}

    def of(self, e: Expr) -> Interval:
        if (known := self._known.get(e)) is None:
            known = self._known[e] = self._of(e)
        return known

    def _of(self, e: Expr) -> Interval:
        match e:
            case Const(value):
                return code(value), code(value)
            case Read(variable):
                return self._of_variable(variable)
            case Call(operator, operands):
                return _call(operator, list(map(self.of, operands)), e.kind)
            case Cases(pairs, otherwise):
                possible = []
                for test, result in pairs:
                    surely, maybe = self.of(test)
                    possible += [self.of(result)] if maybe else []
                    if surely:
                        return hull(possible)
                return hull([*possible, self.of(otherwise)])
            case Bernoulli():
                return 0, 1
            case Certain(value):
                return self.of(value)
            case Categorical(outcomes):
                return hull(list(map(self.of, outcomes)))
            case Density(_, _, low, high):
                return self.of(low)[0], self.of(high)[1]
            case Undefined():
                return (0, 1) if e.kind is Kind.BOOL else (0, 0)
        return hull(list(map(self.of, parts_of(e))))


def code(value: object) -> float:
    """Distinct for distinct names."""
    return int.from_bytes(value.encode()) if isinstance(value, str) else float(value)  # type: ignore[arg-type]


def declared(variable: Variable) -> Interval:
    if isinstance(domain := variable.domain, Real):
        return float(domain.low), float(domain.high)
    codes = list(
        map(code, (domain.values[0], domain.values[-1]) if domain.is_range else domain.values)
    )
    return min(codes), max(codes)


def hull(intervals: Sequence[Interval]) -> Interval:
    return min((low for low, _ in intervals), default=math.inf), max(
        (high for _, high in intervals), default=-math.inf
    )


def _product(a: Interval, b: Interval) -> Interval:
    ends = [x * y if x and y else 0 for x in a for y in b]
    return min(ends), max(ends)


def _whole(interval: Interval) -> Interval:
    low, high = interval
    return (
        math.floor(low) if math.isfinite(low) else low,
        math.ceil(high) if math.isfinite(high) else high,
    )


def _call(operator: str, operands: list[Interval], kind: Kind) -> Interval:
    lows, highs = zip(*operands, strict=True)
    (low, high), (other_low, other_high) = operands[0], operands[-1]
    match operator:
        case "+":
            return sum(lows), sum(highs)
        case "*":
            return reduce(_product, operands)
        case "neg":
            return -high, -low
        case "not":
            return 1 - high, 1 - low
        case "min" | "and":
            return min(lows), min(highs)
        case "max" | "or":
            return max(lows), max(highs)
        case "abs":
            return max(0, low, -high), max(high, -low)
        case "<" | "<=":
            return _call(operator.replace("<", ">"), operands[::-1], kind)
        case ">":
            return low > other_high, high > other_low
        case ">=":
            return low >= other_high, high >= other_low
        case "==":
            return low == high == other_low == other_high, low <= other_high and other_low <= high
        case "!=":
            return _call("not", [_call("==", operands, kind)], kind)
        case "floor" | "ceil" | "round" | "round_even":
            return _whole(operands[0])
        case "/" | "//" if other_low > 0 or other_high < 0:
            ends = _product(operands[0], (1 / other_high, 1 / other_low))
            slack = 1e-12 * max(map(abs, ends))
            return _whole(ends) if operator == "//" else (ends[0] - slack, ends[1] + slack)
        case "//" if kind is Kind.INT:
            return -max(high, -low), max(high, -low)
        case "%":
            return min(0, other_low), max(0, other_high)
        case "sin" | "cos" | "tanh":
            return -1, 1
        case "sqrt":
            return 0, math.sqrt(max(0, high))
        case "^" if other_low == other_high and other_low in range(1, 65):
            return reduce(_product, [operands[0]] * int(other_low))
    return ANY
