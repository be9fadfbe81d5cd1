"""Parts of an expression that are not polynomials. To the kernel, each is one more variable.

Where such a function is undefined, its value is 0. No solved state depends on that.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from planner.diagrams.xadd.polynomial import Polynomial
from planner.model.irrational import to_double
from planner.model.variables import Number, exact

DIGITS = 70  # to which an irrational result is worked out
LONGEST = 10**45  # a longer numerator or denominator cannot be compared with those digits
_LARGEST_EXPONENT = 10_000  # exp beyond this has too many digits to keep


class Atom(NamedTuple):
    """A function that is not a polynomial, applied to a polynomial."""

    function: str  # exp, log, power, floor, or "nudge", which is the stored name of epsilon
    argument: Polynomial
    exponent: Fraction = Fraction(1)

    def at(self, x: Fraction) -> Fraction:
        """The value at this argument: exact if it is rational, and else to `DIGITS` digits."""
        if not self._is_defined(x):
            return Fraction(0)
        if self.function == "floor":
            return Fraction(math.floor(x))
        if self.function in ("power", "nudge") and self.exponent.denominator == 1:
            return x**self.exponent.numerator
        import sympy

        argument = sympy.Rational(x)
        if self.function == "power":
            value = argument ** sympy.Rational(self.exponent)
        elif self.function == "log":
            value = sympy.log(argument)
        else:
            value = sympy.exp(max(-_LARGEST_EXPONENT, min(argument, _LARGEST_EXPONENT)))
        rational = value if value.is_Rational else sympy.Rational(value.evalf(DIGITS))
        if rational == 1 != value:  # so that exp(1e-80) > 1
            rational += sympy.Rational((value - 1).evalf(DIGITS, maxn=1000))
        return Fraction(int(rational.p), int(rational.q))

    def at_each(self, x: Any) -> Any:
        """The values at an array of arguments, in doubles."""
        values = self._in_doubles(x)
        return np.where(np.isfinite(values) | (self.function == "exp"), values, 0.0)

    def interval(self, low: Number, high: Number) -> tuple[Number, Number]:
        """Bounds on the value. Each function is monotone on both sides of 0."""
        has_gap = self.function in ("log", "power") and low <= 0
        if self.function == "floor":
            return low - 1, high
        points = [low, high, *[0.0, -0.0][: 1 + (low < 0)] * (has_gap and high >= 0)]
        values = self._in_doubles(np.array(list(map(to_double, points)))).tolist()
        ends: list[Number] = [Fraction(0)] * has_gap
        for x, value in zip(points, values, strict=True):
            if self._is_exact(x, value):
                ends.append(exact(value))
            elif not math.isnan(value):
                ends += [outwards(value, -1), outwards(value, 1)]
        is_signed = self.function == "log" or (self.function == "power" and low < 0)
        return min(ends) if is_signed else max(Fraction(0), min(ends)), max(ends)

    def _is_exact(self, x: Number, value: float) -> bool:
        """A bound such as exp(0) = 1 must not be widened, or a fault could not be ruled out."""
        if not (math.isfinite(value) and -math.inf < x < math.inf):
            return False
        if self.function != "power":
            return x == (self.function == "log")
        top, bottom = self.exponent.as_integer_ratio()
        is_small = max(abs(top), bottom) <= 16 and (x != 0 or top > 0)
        return is_small and exact(value) ** bottom == Fraction(x) ** top

    def _in_doubles(self, x: Any) -> Any:
        with np.errstate(all="ignore"):
            if self.function in ("exp", "log", "floor"):
                return getattr(np, self.function)(x)
            return x ** float(self.exponent)

    def _is_defined(self, x: Fraction) -> bool:
        if self.function == "power":
            return (x >= 0 or self.exponent.denominator == 1) and (x != 0 or self.exponent > 0)
        return self.function != "log" or x > 0


def outwards(bound: float, direction: int) -> Number:
    """A rounder bound, further out by more than any rounding that went into it."""
    if abs(bound) > 1e300:
        return direction * math.inf if direction * bound > 0 else Fraction(10**300) * -direction
    step = Fraction(10) ** (math.floor(math.log10(max(abs(bound), 1e-3))) - 9)
    return (round(Fraction(bound) / step) + direction) * step


def total(numbers: Sequence[Number]) -> Number:
    """The sum, in which minus infinity wins over plus infinity, as in the kernel."""
    return -math.inf if -math.inf in numbers else reduce(lambda x, y: x + y, numbers)
