"""Where the rounding of doubles could change a result by more than its last digits.

Rewards and probabilities are worked out in doubles. A call for which `needs_exactness` holds is
not: it is rewritten `in_integers`, which doubles hold exactly, or else left to `operators.apply`.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.model import build
from planner.model.expressions import Call, Cases, Const, Expr, Read, Switch, Undefined, parts_of
from planner.model.irrational import interval_of, to_double
from planner.model.operators import COMPARISONS, JUMPS, TRIGONOMETRIC, unrounded
from planner.model.variables import Kind, Rounded
from planner.runtime.errors import Position

_EXACT_INTEGERS = 2.0**53  # doubles hold all integers below this
_SHORT = 2**25
_remembered = lru_cache(maxsize=2**16)


def is_rounded(e: Expr) -> bool:
    """Whether a double may fail to hold the expression's value."""
    return e.kind is Kind.REAL or (e.kind is Kind.INT and _magnitude(e) >= _EXACT_INTEGERS)


@_remembered
def needs_exactness(e: Call) -> bool:
    """Whether a rounded operand could make the result jump, or change where it is defined."""
    first, last = e.operands[0], e.operands[-1]
    match e.operator:
        case _ if e.kind is Kind.INT and is_rounded(e):
            return True
        case "/":
            return not _keeps_sign(last)
        case "^" if _is_natural(last):
            return False
        case "^":
            is_positive = isinstance(first, Const) and float(first.value) > 0
            return not _keeps_sign(first) or (is_rounded(last) and not is_positive)
        case "sqrt" | "log":
            return not _keeps_sign(first)
        case name if name in JUMPS or name in ("asin", "acos"):
            return is_rounded(first) or is_rounded(last)
    return False


def tests_short_fractions(e: Call) -> bool:
    """Whether the call compares or rounds quotients of small integers. Two such quotients have the
    same double only if they are equal."""

    def is_short(x: Expr) -> bool:
        match x:
            case Call("/", operands):
                return all(part.kind is not Kind.REAL and is_short(part) for part in operands)
            case Const(float() as value) if isinstance(exact := unrounded(value), Fraction):
                return max(abs(exact.numerator), exact.denominator) < _SHORT
        return x.kind is not Kind.REAL and _magnitude(x) < _SHORT

    return e.operator in (*COMPARISONS, "floor", "ceil") and all(map(is_short, e.operands))


def is_doubtful(e: Expr, chances: NDArray[np.float64]) -> bool:
    """Whether some of these values of a probability or a weight may really be 0 or 1."""
    if e.kind is not Kind.REAL:
        return False
    distances = abs(chances), abs(1 - chances)
    is_near_zero, is_near_one = (((x > 0) & (x < 1e-12)).any() for x in distances)
    return bool((is_near_zero and _may_cancel(e)) or (is_near_one and not may_be_irrational(e)))


@_remembered
def _may_cancel(e: Expr) -> bool:
    """Whether a tiny value may be left over from a subtraction. A tiny power is rightly so."""
    if isinstance(e, Call):
        is_power = e.operator in ("exp", "^")
        return e.operator in ("+", "%") or (not is_power and any(map(_may_cancel, e.operands)))
    return any(map(_may_cancel, build.results(e)))


@_remembered
def may_be_irrational(e: Expr) -> bool:
    match e:
        case Const(Rounded() as value):
            return not isinstance(value.exact, int | Fraction)
        case Call(name, operands) if name in ("sqrt", "exp", "log", *TRIGONOMETRIC) or (
            name == "^" and not _is_natural(operands[1])
        ):
            return True
    return any(map(may_be_irrational, parts_of(e)))


@_remembered
def in_integers(e: Call) -> Expr | None:
    """The call with its denominators multiplied out: 0.1 * n <= 0.35 becomes 2 * n <= 7."""
    at = e.at
    if Kind.REAL not in [x.kind for x in e.operands] or not (found := _aligned(e.operands, at)):
        return None
    numerators, scale = found[0], Const(found[1])
    match e.operator:
        case name if name in (*COMPARISONS, "/", "//"):
            return build.call(name, numerators, at)
        case "%":
            return build.call("/", [build.call("%", numerators, at), scale], at)
        case "floor":
            return build.call("//", [*numerators, scale], at)
        case "ceil" | "round":
            added = Const(found[1] - 1 if e.operator == "ceil" else found[1] // 2)
            return build.call("//", [build.call("+", [*numerators, added], at), scale], at)
    return None


def may_lose_digits(e: Expr) -> bool:
    """Whether rounded numbers are subtracted, so that a small result may be far off."""
    return not _keeps_sign(e)


def as_quotient(e: Expr) -> Expr | None:
    """The expression as one quotient of integers that doubles hold: 1 - n / m is (m - n) / m. That
    has the right sign and all its digits, and is undefined where the expression is."""
    if not isinstance(e, Call) or not (parts := _fraction(e, e.at)) or any(map(is_rounded, parts)):
        return None
    return build.call("/", parts, e.at)


def _fraction(e: Expr, at: Position) -> tuple[Expr, Expr] | None:
    """A numerator and a denominator. Unlike that of a `_Ratio`, the latter may read variables."""

    def times(*factors: Expr) -> Expr:
        return build.call("*", factors, at)

    if ratio := _ratio(e, at):
        return ratio.numerator, Const(ratio.denominator)
    if not (isinstance(e, Call) and e.operator in ("+", "neg", "*", "/")):
        return None
    if not (first := _fraction(e.operands[0], at)):
        return None
    top, bottom = first
    for operand in e.operands[1:]:
        if not (other := _fraction(operand, at)) or is_rounded(top) or is_rounded(bottom):
            return None
        if e.operator == "/" and other[1].reads:  # turning it over would hide a division by zero
            return None
        above, below = other[::-1] if e.operator == "/" else other
        terms = [(top, below), (above, bottom)] if e.operator == "+" else [(top, above)]
        top, bottom = build.call("+", [times(*term) for term in terms], at), times(bottom, below)
    return (build.call("neg", [top], at) if e.operator == "neg" else top), bottom


class _Ratio(NamedTuple):
    numerator: Expr  # an integer
    denominator: int


def _aligned(parts: Sequence[Expr], at: Position) -> tuple[list[Expr], int] | None:
    """The numerators of the parts over their least common denominator, and that denominator."""
    ratios = [ratio for part in parts if (ratio := _ratio(part, at))]
    scale = math.lcm(*[ratio.denominator for ratio in ratios])
    if len(ratios) < len(parts) or scale >= _EXACT_INTEGERS:
        return None
    return [build.call("*", [Const(scale // d), n], at) for n, d in ratios], scale


@_remembered
def _ratio(e: Expr, at: Position) -> _Ratio | None:
    match e:
        case _ if e.kind is not Kind.REAL:
            return _Ratio(e, 1)
        case Const(value) if isinstance(x := unrounded(value), int | Fraction):
            if abs(x.numerator) < _EXACT_INTEGERS:
                return _Ratio(Const(x.numerator), x.denominator)
        case Undefined():
            return _Ratio(Undefined(e.cause, Kind.INT, e.at), 1)
        case Read(variable) if not variable.is_real:
            if found := _aligned(list(map(Const, variable.domain.values)), at):
                return _Ratio(build.switch(variable, found[0]), found[1])
        case Switch(variable) if found := _aligned(e.branches(), at):
            return _Ratio(build.switch(variable, found[0]), found[1])
        case Cases(pairs) if found := _aligned(build.results(e), at):
            tests, (*results, last) = [test for test, _ in pairs], found[0]
            return _Ratio(build.cases(zip(tests, results, strict=True), last), found[1])
        case Call("+" | "neg" | "abs" | "min" | "max" | "%" as name, operands):
            if found := _aligned(operands, at):
                return _Ratio(build.call(name, found[0], e.at), found[1])
        case Call("/", (dividend, Const(value) as divisor)) if unrounded(value):
            inverse = build.call("/", [Const(1), divisor], at)
            return _ratio(build.call("*", [dividend, inverse], at), at)
        case Call("*", operands):
            ratios = [ratio for operand in operands if (ratio := _ratio(operand, at))]
            if len(ratios) == len(operands):
                numerators, denominators = zip(*ratios, strict=True)
                return _Ratio(build.call("*", numerators, e.at), math.prod(denominators))
    return None


def _is_natural(e: Expr) -> bool:
    if not isinstance(e, Const) or isinstance(e.value, Rounded):
        return False
    return float(e.value) >= 0 and float(e.value) % 1 == 0


@_remembered
def _magnitude(e: Expr) -> float:
    """A bound on the size of the expression's values, and of its partial sums and products."""
    match e:
        case _ if e.kind is Kind.BOOL:
            return 1.0
        case Const(value):
            return abs(float(value))
        case Read(variable):
            domain = variable.domain
            ends = (domain.values[0], domain.values[-1]) if domain.is_range else domain.values
            return max((abs(float(x)) for x in ends), default=math.inf)
        case Call(name, operands):
            return _magnitude_of_call(name, operands)
    return max(map(_magnitude, build.results(e)), default=0.0)


def _magnitude_of_call(name: str, operands: Sequence[Expr]) -> float:
    sizes, last = [max(1.0, _magnitude(x)) for x in operands], operands[-1]
    match name:
        case "+":
            return sum(sizes)
        case "*":
            return math.prod(sizes)
        case "^" if _is_natural(last):
            return math.exp2(min(1000, math.log2(sizes[0]) * sizes[1] + 1e-9))
        case "/" | "//" if last.kind is not Kind.REAL:
            return sizes[0]
        case "/" | "//" if isinstance(last, Const) and float(last.value):
            return sizes[0] / abs(float(last.value)) + 1
        case "%":
            return sizes[1]
        case "floor" | "ceil" | "round" | "round_even":
            return sizes[0] + 1
        case "neg" | "abs" | "min" | "max" | "sqrt" | "sin" | "cos" | "tanh":
            return max(sizes)
    return math.inf


@_remembered
def _keeps_sign(e: Expr) -> bool:
    """Whether doubles surely give the right sign, and 0 just where the value is 0."""
    match e:
        case _ if not is_rounded(e):
            return True
        case Const(Rounded() as value):
            low, high = interval_of(value.exact)
            return to_double(value) != 0 and (low > 0 or high < 0)
        case Call("exp" | "cosh"):
            return True
        case Call("^", operands):
            return _keeps_sign(operands[0])
        case Call("+", operands):
            return all(_keeps_sign(x) and _is_never_negative(x) for x in operands)
        case Call(name, operands):
            is_odd = name in ("*", "/", "neg", "abs", "min", "max", "sqrt")
            return is_odd and all(map(_keeps_sign, operands))
    return all(map(_keeps_sign, build.results(e)))


@_remembered
def _is_never_negative(e: Expr) -> bool:
    match e:
        case _ if e.kind is Kind.BOOL:
            return True
        case Const(value):
            return float(value) >= 0
        case Read(variable):
            values = variable.domain.values[: 1 if variable.domain.is_range else None]
            return min(map(float, values), default=-1) >= 0
        case Call("abs" | "sqrt" | "exp" | "cosh") | Call("^", (_, Const(2))):
            return True
        case Call(name, operands):
            is_closed = name in ("+", "*", "/", "^", "min", "max")
            return is_closed and all(map(_is_never_negative, operands))
    return all(map(_is_never_negative, build.results(e)))
