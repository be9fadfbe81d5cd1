"""What value iteration asks of XADDs, besides the backup itself."""

import math
import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import repeat

from planner._kernel import NotClosed
from planner.diagrams.algebra import ValueBounds, Values
from planner.diagrams.xadd.manager import Box, Extent, Xadd, XaddManager, extent
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum, Point, Readings
from planner.model.irrational import to_double
from planner.model.variables import Number, Variable
from planner.runtime.errors import ModelWarning

_SAMPLE, _HUGE = 40, 1e300


class XaddSum:
    """An exact sum of XADDs that share no variable. Its bounds are rounded outwards."""

    def __init__(self, parts: Iterable[Xadd]) -> None:
        self.parts = list(parts)

    def __add__(self, other: "XaddSum | float") -> "XaddSum":
        if isinstance(other, XaddSum):
            return XaddSum(map(Xadd.__add__, self.parts, other.parts))
        return XaddSum([self.parts[0] + other, *self.parts[1:]]) if other else self

    def __sub__(self, other: "XaddSum") -> "XaddSum":
        return XaddSum(map(Xadd.__sub__, self.parts, other.parts))

    def __mul__(self, factor: Number) -> "XaddSum":
        return XaddSum(part * factor for part in self.parts)

    def only_within(self, masks: Sequence[Xadd]) -> "XaddSum":
        """Each part where its mask is 1, and minus infinity elsewhere."""
        return XaddSum(map(Xadd.choose, masks, self.parts, repeat(-math.inf)))

    @cached_property
    def extent(self) -> Extent:
        each = list(map(extent, self.parts))
        low, high = sum(part.low for part in each), sum(part.high for part in each)
        if any(part.low > part.high for part in each):
            low, high = math.inf, -math.inf
        _, _, minus_infinities, plus_infinities, are_exact = zip(*each, strict=True)
        return Extent(low, high, any(minus_infinities), any(plus_infinities), all(are_exact))

    def bounds(self) -> tuple[float, float]:
        low, high, has_minus_infinity, has_plus_infinity, _ = self.extent
        least = -math.inf if has_minus_infinity else rounded(low, -math.inf)
        return least, math.inf if has_plus_infinity else rounded(high, math.inf)


class XaddAlgebra(Values[XaddSum]):
    """Measures, simplifies and exports sums of XADDs."""

    name = "xadd"
    is_dense = False

    def __init__(self, manager: XaddManager, solved: Box) -> None:
        self.manager = manager
        self._solved = solved
        self.unsolved: Sequence[Piecewise] = ()  # by part: where an exported value gives no number
        self.invariants: Sequence[Xadd] = ()  # by part, if any: 1 at states that no step leaves
        self.readings: Readings | None = None  # which an exported value carries along

    def uncertainty(self, f: XaddSum) -> float:
        return 0.0

    def bounds(self, f: XaddSum) -> tuple[float, float]:
        return f.bounds()

    def difference(self, f: XaddSum, g: XaddSum) -> tuple[float, float]:
        change = f - g
        if not self.invariants:
            return change.bounds()
        negated, plain = (each.only_within(self.invariants) for each in (change * -1, change))
        return -negated.bounds()[1], plain.bounds()[1]

    def finite_range(self, f: XaddSum) -> tuple[float, float]:
        """The range over the solved states. Where only loose bounds are known, it is that of a
        sample, so that no error budget is scaled by a value that does not occur."""
        is_wider = not self.manager.box.items() >= self._solved.items()
        with self.manager.within(self._solved):
            f = XaddSum(f.parts) if is_wider else f
            low, high, *_ = f.extent
        if not self._is_exact(f):
            values = map(self.flat(f).value_at, self._sample)
            finite = [x for x in values if -math.inf < x < math.inf]
            low, high = min(finite, default=math.inf), max(finite, default=-math.inf)
        ends = to_double(max(low, -_HUGE)), to_double(min(high, _HUGE))
        return ends if low <= high else (0.0, 0.0)

    def ends(self, f: XaddSum) -> tuple[float | None, float | None]:
        return (None, None) if any(map(self.manager.atoms_of, f.parts)) else f.extent.ends()

    def _is_exact(self, f: XaddSum) -> bool:
        return self.ends(f)[0] is not None and f.extent.high - f.extent.low < math.inf

    @cached_property
    def _sample(self) -> list[Point]:
        rng = random.Random(0)

        def value(variable: Variable) -> Number:
            if not variable.is_real:
                return rng.randrange(len(variable.domain))
            low, high = self._solved[variable]
            low = min(Fraction(-1), high - 1) if low == -math.inf else low
            high = max(Fraction(1), low + 1) if high == math.inf else high
            return low + (high - low) * Fraction(rng.choice([0, 16, rng.randrange(17)]), 16)

        return [list(map(value, self.manager.stored)) for _ in range(_SAMPLE)]

    def merge_within(self, known: ValueBounds[XaddSum], error: float) -> ValueBounds[XaddSum]:
        return self.merge_by(known, error - known.error())

    def merge_by(self, known: ValueBounds[XaddSum], error: float) -> ValueBounds[XaddSum]:
        return self._merged(known, error, Xadd.merge_leaves)

    def simplified(self, known: ValueBounds[XaddSum], error: float) -> ValueBounds[XaddSum]:
        """Like `merge_by`, but a function of one real variable becomes chords, which add no jumps."""

        def simplify(f: Xadd, allowed: float) -> tuple[Xadd, Fraction, int]:
            if len(f.support()[1]) == 1 and not self.manager.atoms_of(f):
                with suppress(NotClosed):
                    return *f.linearised(allowed, f.size()), 0
            return f.merge_leaves(allowed)

        return self._merged(known, error, simplify)

    def _merged(
        self,
        known: ValueBounds[XaddSum],
        error: float,
        merge: Callable[[Xadd, float], tuple[Xadd, Fraction, int]],
    ) -> ValueBounds[XaddSum]:
        if not 0 < error < math.inf:
            return known
        parts = known.lower.parts
        results = [merge(part, error / len(parts)) for part in parts]
        merged, errors, skipped = zip(*results, strict=True)
        if any(skipped):
            text = "leaves over curved or unbounded regions are kept exact"
            warnings.warn(text, ModelWarning, stacklevel=1)
        result = XaddSum(merged)
        return ValueBounds(self, result, result, known.slack + rounded(sum(errors), math.inf))

    def size(self, f: XaddSum) -> int:
        return sum(part.size() for part in f.parts)

    def export(self, f: XaddSum) -> PiecewiseSum:
        return replace(self.flat(f), readings=self.readings).unsolved_where(self.unsolved)

    def flat(self, f: XaddSum) -> PiecewiseSum:
        return PiecewiseSum([self.manager.export(part) for part in f.parts])


def rounded(number: Number, towards: float) -> float:
    """The nearest double on the side of the number that `towards` lies on."""
    nearest = to_double(number)
    is_past = nearest < number if towards > 0 else nearest > number
    return math.nextafter(nearest, towards) if is_past else nearest
