"""Where the rounding of irrational numbers can decide a test.

Diagrams hold fractions, so sqrt(2) is rounded. That moves a value only in its last digits, unless a
test lies at a tie. A model with such tests is therefore compiled twice: with its constants as
doubles, and with many more digits and each near-tie taken as a tie. The first reading is right away
from ties and the second at them, so a result stands only where both give it.
"""

from collections.abc import Iterable
from decimal import Context
from fractions import Fraction
from typing import cast

from planner.diagrams.xadd.atoms import DIGITS, LONGEST
from planner.model.expressions import Call, Const, Expr, Read, parts_of
from planner.model.irrational import Irrational
from planner.model.operators import UndecidedError, apply, unrounded
from planner.model.variables import Kind, Number, Real, Value, Variable, exact
from planner.runtime.errors import InputError, Position, listing

COARSE = Fraction(1, 10**13)  # a margin that the rounding of doubles can account for
NEGLIGIBLE = Fraction(1, 10**10)  # as the probability of so small a margin
_FINE = Fraction(1, 10**50)


class Ties:
    """Tracks which expressions are rounded, and which tests read them."""

    def __init__(self, cpds: Iterable[tuple[Variable, Expr]] = ()) -> None:
        """A variable may have several CPDs, any of which can make it irrational."""
        self.tests: list[Position] = []  # those compiled so far that read a rounded number
        self.tolerance = _FINE
        self._constants: list[Const] = []
        self._variables: set[Variable] = set()
        self._known: dict[Expr, bool] = {}
        waiting = [(variable, e) for variable, e in cpds if variable.domain.kind is Kind.REAL]
        while found := {variable for variable, e in waiting if self.is_rounded(e)}:
            self._variables |= found
            self._known.clear()
            waiting = [pair for pair in waiting if pair[0] not in found]

    @property
    def has_constants(self) -> bool:
        return any(_is_irrational(constant.value) for constant in self._constants)

    @property
    def cause(self) -> str:
        lines = [str(line) for line in sorted({at.line for at in self.tests})]
        where = f"line{'s' * (len(lines) > 1)} {listing(lines)}"
        return (
            f"the result depends on a test of irrational numbers ({where}) that is too close to a "
            "tie to be decided; move its threshold a little, or write it with fractions"
        )

    def error(self) -> InputError:
        return InputError(self.cause, self.tests[0])

    def is_rounded(self, e: Expr) -> bool:
        if e not in self._known:
            self._known[e] = e.kind is Kind.REAL and self._is_rounded(e)
        return self._known[e]

    def check_constants(self) -> None:
        """Refuse a number that both readings would take for another."""
        if any(map(_is_too_fine, self._constants)):
            raise self.error()

    def _is_rounded(self, e: Expr) -> bool:
        match e:
            case Const(value):
                self._constants.append(e)
                return _is_irrational(value)
            case Read(variable) if isinstance(domain := variable.domain, Real):
                if _has_rounded_end(domain):
                    self.tolerance = COARSE
                return variable in self._variables or _has_rounded_end(domain)
            case Read(variable):
                return any(map(_is_irrational, variable.domain.values))
        parts = list(map(self.is_rounded, parts_of(e)))
        match e:
            case Call("sqrt" | "exp" | "log"):
                return True
            case Call("^", (_, exponent)) if exponent.kind is Kind.REAL:
                is_whole = isinstance(exponent, Const) and float(exponent.value) % 1 == 0
                return not is_whole or any(parts)
        return any(parts)


def precise(value: Value) -> Number:
    """The value as a fraction with many more digits, which the second reading uses."""
    x = unrounded(value)
    if not isinstance(x, Irrational) or x.precise is None:
        return exact(cast(float, value))
    return Fraction(Context(prec=DIGITS).divide(*x.precise.as_integer_ratio()))


def _is_too_fine(constant: Const) -> bool:
    x, near = unrounded(constant.value), exact(cast(float, constant.value))
    if not isinstance(x, Irrational):
        is_literal = isinstance(x, Fraction) and not constant.origin
        return is_literal and min(map(abs, near.as_integer_ratio())) > LONGEST
    if x.precise is None:
        return True
    try:
        return abs(x.precise - Fraction(near)) * LONGEST < abs(x.precise) and apply("!=", [x, near])
    except (UndecidedError, OverflowError):
        return True


def _is_irrational(value: Value) -> bool:
    return isinstance(unrounded(value), Irrational)


def _has_rounded_end(domain: Real) -> bool:
    """Whether an end of the range has so many digits that it must be a rounded irrational."""
    ends = [end for end in (domain.low, domain.high) if isinstance(end, Fraction)]
    return any(min(abs(end.numerator), end.denominator) > 10**11 for end in ends)
