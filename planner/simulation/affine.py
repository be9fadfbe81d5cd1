"""Bounds on an expression over many boxes at once, by affine arithmetic.

One variable may be tracked: each bound is then a line in it. That keeps the bounds of a polynomial
tight on a short range, even where its terms nearly cancel.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from planner.model.expressions import Call, Cases, Const, Expr, Read, Switch
from planner.model.variables import Kind, Variable

_INCREASING = {"sqrt": np.sqrt, "log": np.log, "exp": np.exp, "floor": np.floor, "ceil": np.ceil}
_INCREASING |= {"atan": np.arctan, "sinh": np.sinh, "tanh": np.tanh}


class Affine(NamedTuple):
    """slope * s + [low, high], where s runs from -1 to 1 across the tracked variable's range."""

    low: Any
    high: Any
    slope: Any = 0.0

    def ends(self) -> tuple[Any, Any]:
        reach = abs(self.slope) * (1 + 1e-12)  # so that rounding hides no sliver at an end
        return np.fmax(self.low - reach, -np.inf), np.fmin(self.high + reach, np.inf)  # no NaN


_ANY, _EITHER = Affine(-np.inf, np.inf), Affine(0.0, 1.0)


def bounds_of(
    e: Expr, ranges: Mapping[Variable, Affine], column_of: Callable[[Expr], Any]
) -> Affine:
    """The least and greatest value of `e`. `column_of` evaluates what reads none of the ranges."""
    with np.errstate(all="ignore"):
        return Affine(*_AffineEvaluator(ranges, column_of).of(e).ends())


@dataclass
class _AffineEvaluator:
    """Bounds each expression once. A boolean counts as 0 or 1."""

    ranges: Mapping[Variable, Affine]
    column_of: Callable[[Expr], Any]
    _known: dict[Expr, Affine] = field(default_factory=dict)

    def of(self, e: Expr) -> Affine:
        if e not in self._known:
            self._known[e] = self._of(e)
        return self._known[e]

    def _of(self, e: Expr) -> Affine:
        match e:
            case _ if e.kind is Kind.NAMED:
                return _ANY
            case _ if self.ranges.keys().isdisjoint(e.reads):
                column = np.asarray(e.value if isinstance(e, Const) else self.column_of(e), float)
                return Affine(column, column)
            case Read(variable):
                return self.ranges[variable]
            case Cases(pairs, otherwise):
                result = self.of(otherwise)
                for test, branch in reversed(pairs):
                    result = _if(self.of(test), self.of(branch), result)
                return result
            case Switch(variable, cases, otherwise):
                result, values = self.of(otherwise), variable.domain.values
                subject = None if variable in self.ranges else self.column_of(Read(variable))
                for index, branch in cases.items():
                    holds = None if subject is None else subject == values[index]
                    is_taken = _EITHER if holds is None else Affine(holds, holds)
                    result = _if(is_taken, self.of(branch), result)
                return result
            case Call(name, operands):
                return _call(name, list(map(self.of, operands)))
        raise AssertionError(e)


def _if(test: Affine, then: Affine, otherwise: Affine) -> Affine:
    (low, high), (other_low, other_high) = then.ends(), otherwise.ends()
    hull = (np.minimum(low, other_low), np.maximum(high, other_high), 0.0)
    surely, maybe = test.low > 0, test.high > 0
    parts = zip(then, otherwise, hull, strict=True)
    return Affine(*[np.where(surely, x, np.where(maybe, both, y)) for x, y, both in parts])


def _call(name: str, operands: list[Affine]) -> Affine:
    f, g = operands[0], operands[-1]
    match name:
        case "+":
            return Affine(*map(sum, zip(*operands, strict=True)))
        case "neg":
            return _negated(f)
        case "*":
            return reduce(_product, operands)
        case "/":
            return _product(f, _reciprocal(g))
        case "^":
            return _power(f, g)
        case "and" | "or":
            pick = np.minimum if name == "and" else np.maximum
            return Affine(*[reduce(pick, side) for side in zip(*operands, strict=True)])
        case "not":
            return Affine(1 - f.high, 1 - f.low)
        case "<" | "<=":
            return _call(name.replace("<", ">"), [g, f])
        case ">" | ">=" | "==":
            low, high = _call("+", [f, _negated(g)]).ends()
            if name == "==":
                return Affine(1.0 * ((low == 0) & (high == 0)), 1.0 * ((low <= 0) & (high >= 0)))
            return Affine(*[1.0 * (x > 0 if name == ">" else x >= 0) for x in (low, high)])
        case "!=":
            return _call("not", [_call("==", operands)])
        case "max":
            return reduce(_larger, operands)
        case "min":
            return _negated(reduce(_larger, map(_negated, operands)))
        case "abs":
            size = _larger(f, _negated(f))
            return size._replace(low=np.where(size.slope == 0, np.maximum(size.low, 0), size.low))
        case "//":
            return _call("floor", [_call("/", operands)])
        case "%":
            return _call("+", [f, _negated(_product(g, _call("//", operands)))])
        case "round" | "round_even":
            low, high = f.ends()
            return Affine(np.ceil(low - 0.5), np.floor(high + 0.5))
        case "sin" | "cos":  # their slopes are at most 1
            low, high = f.ends()
            centre, reach = getattr(np, name)((low + high) / 2), (high - low) / 2
            return Affine(np.fmax(centre - reach, -1), np.fmin(centre + reach, 1))
        case _ if name in _INCREASING:
            ends = np.maximum(f.ends(), 0) if name in ("sqrt", "log") else f.ends()
            return Affine(*map(_INCREASING[name], ends))
    return _ANY


def _negated(f: Affine) -> Affine:
    return Affine(-f.high, -f.low, -f.slope)


def _larger(f: Affine, g: Affine) -> Affine:
    either = Affine(*map(np.maximum, f.ends(), g.ends()))
    is_first, is_second = _call(">=", [f, g]).low > 0, _call(">=", [g, f]).low > 0
    parts = zip(f, g, either, strict=True)
    return Affine(*[np.where(is_first, x, np.where(is_second, y, both)) for x, y, both in parts])


def _times(x: Any, y: Any) -> Any:
    product = x * y
    return np.where(np.isnan(product), 0.0, product)  # 0 times infinity


def _product(f: Affine, g: Affine) -> Affine:
    f, g = (Affine(*x.ends()) if np.isnan(x.low + x.high).any() else x for x in (f, g))
    corners = [_times(x, y) for x in (f.low, f.high) for y in (g.low, g.high)]
    square = f.slope * g.slope  # times s * s, which lies in [0, 1]
    slope = _times(f.slope, (g.low + g.high) / 2) + _times(g.slope, (f.low + f.high) / 2)
    spread = (_times(abs(f.slope), g.high - g.low) + _times(abs(g.slope), f.high - f.low)) / 2
    low = reduce(np.minimum, corners) + np.minimum(square, 0) - spread
    high = reduce(np.maximum, corners) + np.maximum(square, 0) + spread
    return Affine(low, high, slope)


def _reciprocal(f: Affine) -> Affine:
    """As in `Evaluator`, a division by 0 gives 0."""
    low, high = f.ends()
    is_zero, has_pole = (low == 0) & (high == 0), (low <= 0) & (high >= 0)
    sides = [(-np.inf, high), (np.inf, low)]
    return Affine(*[np.where(is_zero, 0, np.where(has_pole, far, 1 / x)) for far, x in sides])


def _power(base: Affine, exponent: Affine) -> Affine:
    least, most = exponent.ends()
    if np.ndim(least) == 0 and least == most and least in range(1, 5):
        return reduce(_product, [base] * int(least))
    low, high = base.ends()
    is_whole = (least == most) & (least % 1 == 0)
    low, high = (np.where(is_whole | (low >= 0), x, np.maximum(x, 0)) for x in (low, high))
    nearest_zero = np.clip(0.0, low, high)
    corners = [np.power(x, y) for x in (low, nearest_zero, high) for y in (least, most)]
    is_wild = (base.ends()[0] < 0) & ((least < most) | ((least < 0) & (high >= 0)))
    lowest, highest = reduce(np.minimum, corners), reduce(np.maximum, corners)
    return Affine(np.where(is_wild, -np.inf, lowest), np.where(is_wild, np.inf, highest))
