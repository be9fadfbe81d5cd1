"""Numbers that no short fraction holds, such as sqrt(2), kept as the formulas that give them.

Each carries an interval of doubles that contains it, which settles nearly every test. sympy is
imported only for a test that the interval leaves open.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from typing import Any, TypeAlias

Interval: TypeAlias = tuple[float, float]

_ANY = (-math.inf, math.inf)
_LARGEST_EXPONENT = 100_000  # beyond which sympy would take too long to spell out a power
_MOST_DIGITS = 1500  # with which sympy tries to tell a number from 0
_MONOTONE_ON = {
    **dict.fromkeys(["exp", "atan", "sinh", "tanh"], _ANY),
    **dict.fromkeys(["sqrt", "log"], (0.0, math.inf)),
    **dict.fromkeys(["asin", "acos"], (-1.0, 1.0)),
}


@dataclass(frozen=True, eq=False)
class Irrational:
    """An operator applied to exact numbers for which it is defined. It may yet be rational."""

    operator: str
    operands: tuple["Irrational | Fraction | int", ...]
    estimate: float  # what arithmetic in doubles gives
    interval: Interval

    def __float__(self) -> float:
        return self.estimate

    @cached_property
    def formula(self) -> Any:
        """The number as a sympy expression."""
        import sympy

        parts = [
            x.formula if isinstance(x, Irrational) else sympy.Rational(x) for x in self.operands
        ]
        if self.operator == "^" and abs(to_double(self.operands[1])) > _LARGEST_EXPONENT:
            raise OverflowError
        arithmetic: dict[str, Callable[..., Any]] = {
            "+": sympy.Add,
            "*": sympy.Mul,
            "^": sympy.Pow,
            "/": lambda x, y: x / y,
            "neg": lambda x: -x,
        }
        return (arithmetic.get(self.operator) or getattr(sympy, self.operator))(*parts)

    @cached_property
    def precise(self) -> Fraction | None:
        """The number to 40 digits, or None if sympy cannot decide whether it is 0."""
        try:
            return _precise(self.formula)
        except (OverflowError, RecursionError):
            return None


@lru_cache(maxsize=4096)
def irrational(operator: str, operands: tuple[Any, ...], estimate: float) -> Irrational:
    """Make an `Irrational`. Equal formulas are usually one object, so sympy sees each once."""
    try:
        low, high = _bounds(operator, list(map(interval_of, operands)), operands[-1])
    except (ArithmeticError, ValueError):
        low, high = _ANY
    return Irrational(operator, operands, estimate, _widened(low, high) if low <= high else _ANY)


def to_double(x: Irrational | Fraction | float) -> float:
    """The nearest double, which is infinite beyond their range."""
    try:
        return float(x)
    except OverflowError:
        return math.inf if x > 0 else -math.inf  # type: ignore[operator]


def nearest_double(x: Irrational | Fraction | float) -> float:
    """The nearest double, which is the same for equal numbers, whatever their formulas."""
    return to_double(x.precise if isinstance(x, Irrational) and x.precise is not None else x)


def interval_of(x: Irrational | Fraction | float) -> Interval:
    return x.interval if isinstance(x, Irrational) else _widened(near := to_double(x), near)


def _widened(low: float, high: float) -> Interval:
    """Widen the interval by more than the rounding error of any function of the C library."""
    low, high = min(low, 1e308), max(high, -1e308)
    return low - 16 * math.ulp(low), high + 16 * math.ulp(high)


def _bounds(operator: str, intervals: Sequence[Interval], last: object) -> Interval:
    (low, high), (other_low, other_high) = intervals[0], intervals[-1]
    sizes = max(0.0, low, -high), max(-low, high)
    match operator:
        case "+":
            return math.fsum(x for x, _ in intervals), math.fsum(x for _, x in intervals)
        case "neg":
            return -high, -low
        case "*":
            return reduce(lambda a, b: _widened(*_corners(float.__mul__, a, b)), intervals)
        case "/" if other_low > 0 or other_high < 0:
            return _corners(float.__truediv__, *intervals)
        case "^" if low > 0:
            return _corners(math.pow, *intervals)
        case "^" if isinstance(last, int | Fraction) and last > 0 and last % 2 == 0:
            return _corners(math.pow, sizes, intervals[1])
        case "sin" | "cos":  # their slopes are at most 1
            centre = getattr(math, operator)(low)
            return centre - 2 * (high - low), centre + 2 * (high - low)
        case "tan":
            parts = [_widened(*_bounds(name, intervals, last)) for name in ("sin", "cos")]
            return _bounds("/", parts, None)
        case "cosh":
            return math.cosh(sizes[0]), math.cosh(sizes[1])
        case _ if operator in _MONOTONE_ON:
            first, final = _MONOTONE_ON[operator]
            ends = [getattr(math, operator)(x) for x in (max(low, first), min(high, final))]
            return min(ends), max(ends)
    return _ANY


def _corners(function: Callable[[float, float], float], a: Interval, b: Interval) -> Interval:
    ends = [function(x, y) for x in a for y in b]
    return _ANY if any(map(math.isnan, ends)) else (min(ends), max(ends))


def _precise(formula: Any) -> Fraction | None:
    import sympy

    try:
        # A 0 that is hidden inside a function gives noise, which changes with the precision.
        rough, fine = (formula.evalf(n, strict=True, maxn=_MOST_DIGITS) for n in (40, 120))
        if fine.is_Float and abs(rough - fine) < abs(fine) / 10**35:
            if not -10_000 < sympy.log(abs(fine)) < 10_000:
                raise OverflowError
            return Fraction(str(fine))
    except sympy.PrecisionExhausted:
        pass
    if formula == 0 or sympy.simplify(sympy.expand_log(formula, factor=True)) == 0:
        return Fraction(0)
    x = sympy.Dummy()
    try:
        return Fraction(0) if sympy.minimal_polynomial(formula, x) == x else None
    except (sympy.polys.polyerrors.NotAlgebraic, NotImplementedError):
        return None
