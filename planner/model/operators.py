"""What each operator means: in doubles, and without rounding, where no test is ever guessed."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from planner.model.irrational import Irrational, interval_of, irrational, nearest_double, to_double
from planner.model.variables import Domain, Kind, Rounded, Value, exact, show


class UndefinedError(Exception):
    """An operation has no value, such as a division by zero. The text says why."""


class UndecidedError(UndefinedError):
    """A test on irrational numbers can be neither proved nor disproved."""

    def __init__(self) -> None:
        super().__init__(
            "this depends on whether two irrational numbers are equal, which cannot be decided; "
            "allow a margin, as in abs(a - b) < 1e-9"
        )


class Operator(NamedTuple):
    """An operator's function, its number of operands and the kind of its result."""

    function: Callable[..., Any]
    arity: int | None  # None for one or more
    result: Kind | None  # None for an integer if all operands are, and else a real


def _times(x: float, y: float) -> float:
    return 0 if x == 0 or y == 0 else x * y


COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
JUMPS = frozenset([*COMPARISONS, "floor", "ceil", "round", "round_even", "//", "%"])
"""The operators whose result can jump when an operand changes in its last digit."""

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


Exact: TypeAlias = bool | int | Fraction | Irrational | float | str
"""A value without rounding. Only an infinite one is a float."""

_MOST_BITS = 1020  # of a numerator or a denominator; a longer fraction is kept as a formula
_FEW_FACTORS = 4  # with more, a product of fractions is reduced only once
_INTEGERS = frozenset([bool, int, str])  # and named values, which are only compared
_HALF = Fraction(1, 2)
_LONG = ("+", "*", "/", "^")  # the operators that can make a fraction longer
_WHOLE = frozenset(["+", "*", "neg", "min", "max", "abs", "not", "and", "or", *JUMPS])


def in_doubles(name: str, operands: Sequence[Value], kind: Kind) -> Value:
    """The operator's rounded result, as a value of `kind`."""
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


def evaluate(name: str, operands: Sequence[Value], kind: Kind) -> Value:
    """The operator's result as a value of `kind`. A real one remembers its exact value."""
    if name in _WHOLE and _INTEGERS.issuperset(map(type, operands)):
        return in_doubles(name, operands, kind)  # Python's integers are exact
    return as_value(apply(name, list(map(unrounded, operands))), kind)


def unrounded(value: Value) -> Exact:
    if isinstance(value, Rounded):
        return value.exact
    return exact(value) if isinstance(value, float) else value


def as_value(x: Any, kind: Kind) -> Value:
    if kind is Kind.REAL:
        return near if exact(near := to_double(x)) == x else Rounded.of(near, x)
    if kind is Kind.INT and (isinstance(x, Irrational) or math.isinf(to_double(x))):
        raise UndefinedError("this integer is too large")
    return int(x) if kind is Kind.INT else bool(x)


def position(domain: Domain, x: Any) -> int | None:
    """Where a finite domain lists this number, if it does."""
    is_own_key = isinstance(x, str) or (isinstance(x, int | Fraction) and domain.kind is Kind.INT)
    place = domain.indices.get(x if is_own_key else nearest_double(x))
    is_listed = place is not None and apply("==", [unrounded(domain.values[place]), x])
    return place if is_listed else None


def apply(name: str, operands: Sequence[Any]) -> Any:
    """The operator's result on `Exact` numbers."""
    types = set(map(type, operands))
    is_rational = Irrational not in types
    x, y = operands[0], operands[-1]
    if name in COMPARISONS:
        return OPERATORS[name].function(*operands if is_rational else (_compare(x, y), 0))
    if name in ("min", "max"):
        for other in operands[1:]:
            x = other if apply("<" if name == "min" else ">", [other, x]) else x
        return x
    if any(issubclass(each, float) for each in types):
        return exact(_estimate(name, operands))
    if name in ("/", "//", "%") and _compare(y, 0) == 0:
        raise UndefinedError("division by zero")
    if is_rational and (result := _rational(name, operands)) is not None:
        if max(result.numerator.bit_length(), result.denominator.bit_length()) <= _MOST_BITS:
            return result
        if name == "*" and len(operands) > _FEW_FACTORS:
            return irrational("+", (result,), to_double(result))
        return irrational(name, tuple(operands), to_double(result)) if name in _LONG else result
    if name in JUMPS or name == "abs":
        return _stepwise(name, x, y)
    return _formula(name, operands)


def _rational(name: str, operands: Sequence[Any]) -> Any:
    """The result on fractions, or None if it may be irrational or very long."""
    x, y = operands[0], operands[-1]
    if name == "*" and len(operands) > _FEW_FACTORS:
        ratios = zip(*[each.as_integer_ratio() for each in operands], strict=True)
        return Fraction(*map(math.prod, ratios))
    if name in _WHOLE:
        return OPERATORS[name].function(*operands)
    if name == "/":
        return Fraction(x) / y
    if name == "^" and y.denominator == 1 and (x or y >= 0):
        bits = max(x.numerator.bit_length(), x.denominator.bit_length()) - 1
        return Fraction(x) ** int(y) if bits * abs(y) <= _MOST_BITS else None
    if name == "sqrt" and x >= 0:
        root = Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
        return root if root * root == x else None
    if x in (0, 1) and (result := _estimate(name, operands)) in (0, 1):  # such as exp(0) or log(1)
        return int(result)
    return None


def _formula(name: str, operands: Sequence[Any]) -> Any:
    """The result as an `Irrational`, with exact tests at the edge of the operator's domain."""
    x, y = operands[0], operands[-1]
    if name == "*" and 0 in operands:
        return 0
    if name in ("asin", "acos"):
        sides = [_compare(x, end) for end in (-1, 1)]
        if sides[0] == sides[1]:
            raise UndefinedError(f"{name}({to_double(x)}) is undefined")
        estimate = _estimate(name, [min(1.0, max(-1.0, to_double(x)))])
        return irrational(name, (sides.index(0) * 2 - 1 if 0 in sides else x,), estimate)
    if name == "tan" and _compare(apply("cos", [x]), 0) == 0:
        raise UndefinedError(f"tan({to_double(x)}) is undefined")
    is_natural_power = name == "^" and isinstance(y, int | Fraction) and y >= 0 and y % 1 == 0
    if name in ("sqrt", "log", "^") and not is_natural_power:
        if (sign := _compare(x, 0)) == 0:
            return exact(_estimate(name, [0, y if _compare(y, 0) else 0][: len(operands)]))
        if sign < 0 and name == "^" and _compare(y, whole := _floor(y)) == 0:
            operands = [x, whole]
        elif sign < 0:
            shown = f"{to_double(x)} ^ {to_double(y)}" if name == "^" else f"{name}({to_double(x)})"
            raise UndefinedError(f"{shown} is undefined")
        estimates = [_away_from_zero(x), *operands[1:]]
    else:
        estimates = [x, _away_from_zero(y)] if name == "/" else list(operands)
    return irrational(name, tuple(operands), _estimate(name, estimates))


def _away_from_zero(x: Any) -> float:
    """A double with the sign of a number that is not 0, even if rounding has hidden that sign."""
    low, high = interval_of(x)
    if low > 0 or high < 0:
        return to_double(x)
    return nearest_double(x) or _compare(x, 0) * math.ulp(0.0)


def _estimate(name: str, operands: Sequence[Any]) -> Any:
    shown = [x if isinstance(x, int) and abs(x) < 2**53 else to_double(x) for x in operands]
    return in_doubles(name, shown, Kind.REAL)


def _stepwise(name: str, x: Any, y: Any) -> Any:
    """Apply `abs`, a rounding or a remainder to irrational numbers, by exact comparisons."""
    match name:
        case "abs":
            return x if _compare(x, 0) >= 0 else apply("neg", [x])
        case "floor":
            return _floor(x)
        case "ceil":
            return -_floor(apply("neg", [x]))
        case "//":
            return _floor(apply("/", [x, y]))
        case "%":
            return apply("+", [x, apply("*", [y, -_stepwise("//", x, y)])])
    whole = _floor(shifted := apply("+", [x, _HALF]))
    return whole - (name == "round_even" and whole % 2 == 1 and _compare(shifted, whole) == 0)


def _floor(x: Any) -> int:
    if not isinstance(x, Irrational):
        return int(x // 1)
    low, high = x.interval
    if high - low < 1 and math.floor(low) == math.floor(high):
        return math.floor(low)
    if x.precise is None or abs(x.precise) > 10**30:
        raise UndecidedError
    return (nearest := round(x.precise)) - (_compare(x, nearest) < 0)


def _compare(x: Any, y: Any) -> int:
    """The sign of x - y."""
    if not (isinstance(x, Irrational) or isinstance(y, Irrational)):
        return int(x > y) - int(x < y)
    if isinstance(x, float) or isinstance(y, float):
        return _compare(*[each if isinstance(each, float) else 0 for each in (x, y)])
    (low, high), (other_low, other_high) = interval_of(x), interval_of(y)
    if x is y or low > other_high or high < other_low:
        return (low > other_high) - (high < other_low)
    difference = irrational("+", (x, irrational("neg", (y,), -to_double(y))), 0.0).precise
    if difference is None:
        raise UndecidedError
    return _compare(difference, 0)
