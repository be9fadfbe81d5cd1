"""Work out an exact expression in doubles, with a bound on the error of each entry.

That settles nearly all entries. The bound is infinite where rounding might change a test, a
rounding to an integer, or whether an operator is defined; those are left to exact arithmetic.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from planner.model.expressions import Call, Cases, Const, Expr, Read, Switch
from planner.model.irrational import interval_of, to_double
from planner.model.operators import COMPARISONS, OPERATORS, unrounded
from planner.model.variables import Kind, Value, Variable

_SLACK = 2.0**-48  # relative; more than the error of any operation or function of the C library
_TINY = 1e-300  # more than the error of an operation that underflows


class Estimate(NamedTuple):
    value: Any
    error: Any  # NaN counts as infinite


_UNKNOWN = Estimate(np.float64(0), np.float64(np.inf))


def estimate(e: Expr, inputs: Mapping[Expr | Variable, Any]) -> Estimate:
    """The inputs are arrays that broadcast. Floating-point warnings must be off."""
    done: dict[Expr, Estimate] = {}

    def of(x: Expr) -> Estimate:
        if x not in done:
            done[x] = worked_out(x)
        return done[x]

    def worked_out(x: Expr) -> Estimate:
        match x:
            case _ if x in inputs:
                return Estimate(inputs[x], inputs[x] * 0 if x.may_fail else np.float64(0))
            case Const(value):
                return _constant(value)
            case Read(variable):
                return _listed(variable.domain.values, inputs[variable])
            case Switch(variable) if variable in inputs:
                values = [case.value for case in x.branches() if isinstance(case, Const)]
                if len(values) == len(variable.domain):
                    return _listed(values, inputs[variable])
            case Cases(pairs, otherwise):
                result = of(otherwise)
                for test, case in reversed(pairs):
                    holds, doubt = of(test)
                    value, error = (
                        np.where(holds, *ends) for ends in zip(of(case), result, strict=True)
                    )
                    result = Estimate(value, error + doubt)
                return result
            case Call(name, operands):
                first, *others = map(of, operands)
                if not others:
                    return _unary(name, first)
                return reduce(lambda a, b: _binary(name, a, b, x.kind), others, first)
        return _UNKNOWN

    return of(e)


def _constant(value: Value) -> Estimate:
    near = np.float64(to_double(exact := unrounded(value)))  # type: ignore[arg-type]
    low, high = interval_of(exact)  # type: ignore[arg-type]
    return Estimate(near, np.float64(0 if exact == near and np.isfinite(near) else high - low))


def _listed(values: Sequence[Value], places: Any) -> Estimate:
    listed = np.array(list(map(_constant, values))).T
    value, error = listed.take(places.astype(np.intp), axis=1, mode="clip")
    return Estimate(value, error + places * 0)


def _rounded(value: Any, error: Any) -> Estimate:
    return Estimate(value, error * (1 + _SLACK) + (_SLACK * abs(value) + _TINY))


def _settled(value: Any, is_sure: Any) -> Estimate:
    return Estimate(value * 1.0, np.where(is_sure, 0.0, np.inf))


def _unary(name: str, operand: Estimate) -> Estimate:
    x, error = operand
    match name:
        case "neg" | "abs":
            return Estimate(-x if name == "neg" else abs(x), error)
        case "floor" | "ceil" | "round" | "round_even":
            shifted, margin = _rounded(x + 0.5 if "round" in name else x, error)
            is_sure = np.floor(shifted - margin) == np.floor(shifted + margin)
            return _settled(np.floor(shifted) + (name == "ceil"), is_sure)
        case "sqrt" | "log":
            value, slope = (
                (np.sqrt(x), 1 / np.sqrt(x - error))
                if name == "sqrt"
                else (np.log(x), 1 / (x - error))
            )
            return _of_positive(x, error, _rounded(value, error * slope))
        case "exp":
            return _rounded(value := np.exp(x), value * np.expm1(error))
        case "sin" | "cos" | "tanh" | "atan":
            return _rounded(getattr(np, name.replace("atan", "arctan"))(x), error)
    return _UNKNOWN


def _of_positive(x: Any, error: Any, result: Estimate) -> Estimate:
    """A function that has no value below 0. There the result is NaN, with no doubt."""
    return Estimate(
        result.value, np.where(x > 2 * error, result.error, np.where(x < -error, 0, np.inf))
    )


def _binary(name: str, first: Estimate, second: Estimate, kind: Kind) -> Estimate:
    (x, error), (y, other) = first, second
    match name:
        case "+" | "*":
            value = x + y if name == "+" else x * y
            spread = error + other if name == "+" else error * abs(y) + other * (abs(x) + error)
            result = _rounded(value, spread)
            is_exact = kind is Kind.INT and (spread == 0) & (abs(value) < 2**53)
            return (
                result
                if kind is not Kind.INT
                else Estimate(value, np.where(is_exact, 0, result.error))
            )
        case "min" | "max":
            return Estimate((np.minimum if name == "min" else np.maximum)(x, y), error + other)
        case "/":
            value = x / y
            spread = (error + abs(value) * other) / (abs(y) - other)
            return _rounded(value, np.where(abs(y) > 2 * other, spread, np.inf))
        case "//":
            return _unary("floor", _binary("/", first, second, Kind.REAL))
        case "^":
            value = np.power(x, y)
            growth = (abs(y) + other) * error / (x - error) + other * abs(np.log(x))
            result = _rounded(value, np.where(x > 2 * error, value * np.expm1(growth), np.inf))
            is_undefined = (x < -error) & (abs(y - np.round(y)) > other)
            return Estimate(value, np.where(is_undefined, 0, result.error))
        case _ if name in COMPARISONS:
            is_sure = (abs(x - y) > 2 * (error + other)) | (error + other == 0) & (x == y)
            return _settled(OPERATORS[name].function(x, y), is_sure)
    return _UNKNOWN
