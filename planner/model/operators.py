"""What each operator means on plain values. Constant folding and diagrams both go by this."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from planner.model.variables import Kind, Value, show


class UndefinedError(Exception):
    """An operation has no value, such as a division by zero. The text says why."""


class Operator(NamedTuple):
    function: Callable[..., Any]
    arity: int | None  # None for one or more
    result: Kind | None  # None for an integer if all operands are, and else a real


def _times(x: float, y: float) -> float:
    return 0 if x == 0 or y == 0 else x * y


TRIGONOMETRIC = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")

OPERATORS = {
    "+": Operator(lambda *terms: reduce(operator.add, terms), None, None),
    "*": Operator(lambda *factors: reduce(_times, factors), None, None),
    "neg": Operator(operator.neg, 1, None),
    "/": Operator(operator.truediv, 2, Kind.REAL),
    "//": Operator(operator.floordiv, 2, Kind.INT),
    "%": Operator(operator.mod, 2, None),
    "^": Operator(math.pow, 2, None),
    "min": Operator(lambda *values: min(values), None, None),
    "max": Operator(lambda *values: max(values), None, None),
    "abs": Operator(abs, 1, None),
    "floor": Operator(math.floor, 1, Kind.INT),
    "ceil": Operator(math.ceil, 1, Kind.INT),
    "round": Operator(lambda x: math.floor(2 * x + 1) // 2, 1, Kind.INT),
    "round_even": Operator(round, 1, Kind.INT),
    **{name: Operator(getattr(math, name), 1, Kind.REAL) for name in TRIGONOMETRIC},
    "sqrt": Operator(math.sqrt, 1, Kind.REAL),
    "exp": Operator(math.exp, 1, Kind.REAL),
    "log": Operator(math.log, 1, Kind.REAL),
    "==": Operator(operator.eq, 2, Kind.BOOL),
    "!=": Operator(operator.ne, 2, Kind.BOOL),
    "<": Operator(operator.lt, 2, Kind.BOOL),
    "<=": Operator(operator.le, 2, Kind.BOOL),
    ">": Operator(operator.gt, 2, Kind.BOOL),
    ">=": Operator(operator.ge, 2, Kind.BOOL),
    "not": Operator(operator.not_, 1, Kind.BOOL),
    "and": Operator(lambda *values: all(values), None, Kind.BOOL),
    "or": Operator(lambda *values: any(values), None, Kind.BOOL),
}


def evaluate(name: str, operands: Sequence[Value], kind: Kind) -> Value:
    """The operator's result, as a value of `kind`."""
    try:
        result = OPERATORS[name].function(*operands)
        if kind is Kind.BOOL:
            return bool(result)
        if math.isnan(result):
            raise ValueError
        return float(result) if kind is Kind.REAL else int(result)
    except ZeroDivisionError:
        raise UndefinedError("division by zero") from None
    except OverflowError:
        raise UndefinedError(f"{_spelled(name, operands)} is too large") from None
    except ValueError:
        raise UndefinedError(f"{_spelled(name, operands)} is undefined") from None


def _spelled(name: str, operands: Sequence[Value]) -> str:
    shown = [show(operand) for operand in operands]
    return f"{name}({', '.join(shown)})" if name.isalpha() else f" {name} ".join(shown)
