"""Signs that show in the form of an expression, as that of a sum of squares does.

Bisection cannot prove these where a range is unbounded, or where the expression touches 0.
"""

from enum import IntEnum
from functools import lru_cache

from planner.model.expressions import Call, Cases, Const, Expr, Read
from planner.model.variables import Kind


class Sign(IntEnum):
    UNKNOWN = 0
    NOT_NEGATIVE = 1
    POSITIVE = 2


@lru_cache(maxsize=4096)
def sign_of(e: Expr) -> Sign:
    """The sign that the expression surely has, wherever it is defined."""
    match e:
        case Const(int(value) | float(value)):
            return Sign((value > 0) + (value >= 0))
        case _ if e.kind is Kind.BOOL:
            return Sign.NOT_NEGATIVE
        case Cases(pairs, otherwise):
            return min(sign_of(otherwise), *[sign_of(result) for _, result in pairs])
        case Call("*", (Read(first), Read(second))) if first is second:
            return Sign.NOT_NEGATIVE
        case Call(operator, operands):
            signs, last = list(map(sign_of, operands)), operands[-1]
            is_even = isinstance(last, Const) and float(last.value) % 2 == 0
            if operator == "exp":
                return Sign.POSITIVE
            if operator in ("abs", "sqrt") or (operator == "^" and is_even):
                return max(Sign.NOT_NEGATIVE, signs[0])
            if operator == "^":
                return signs[0]
            if operator == "max" or (operator == "+" and min(signs)):
                return max(signs)
            if operator in ("*", "/", "min"):
                return min(signs)
    return Sign.UNKNOWN
