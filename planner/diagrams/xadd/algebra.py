"""What value iteration asks of XADDs, besides the backup itself."""

import math
import warnings
from collections.abc import Iterable
from functools import cached_property

from planner.diagrams.algebra import Enclosure
from planner.diagrams.xadd.atoms import to_float
from planner.diagrams.xadd.calculus import Box, Calculus, Extent, Xadd, extent
from planner.diagrams.xadd.piecewise import Sum
from planner.errors import ModelWarning
from planner.model.variables import Number


class Symbolic:
    """A sum of diagrams that share no variable. Its arithmetic is exact, and its bounds are rounded
    outwards."""

    def __init__(self, parts: Iterable[Xadd]) -> None:
        self.parts = list(parts)

    def __add__(self, other: "Symbolic | float") -> "Symbolic":
        if isinstance(other, Symbolic):
            return Symbolic(map(Xadd.__add__, self.parts, other.parts))
        return Symbolic([self.parts[0] + other, *self.parts[1:]]) if other else self

    def __sub__(self, other: "Symbolic") -> "Symbolic":
        return Symbolic(map(Xadd.__sub__, self.parts, other.parts))

    def __mul__(self, factor: Number) -> "Symbolic":
        return Symbolic(part * factor for part in self.parts)

    @cached_property
    def extent(self) -> Extent:
        each = list(map(extent, self.parts))
        has_minus_infinity = any(part.has_minus_infinity for part in each)
        has_plus_infinity = any(part.has_plus_infinity for part in each)
        low, high = sum(part.low for part in each), sum(part.high for part in each)
        if any(part.low > part.high for part in each):
            low, high = math.inf, -math.inf
        return Extent(
            low, high, has_minus_infinity, has_plus_infinity, all(part.is_exact for part in each)
        )

    def bounds(self) -> tuple[float, float]:
        low, high, has_minus_infinity, has_plus_infinity, _ = self.extent
        return (
            -math.inf if has_minus_infinity else rounded(low, -math.inf),
            math.inf if has_plus_infinity else rounded(high, math.inf),
        )


class XaddAlgebra:
    name = "xadd"
    is_dense = False
    size_worth_merging = 50.0

    def __init__(self, calculus: Calculus, solved: Box) -> None:
        self.calculus = calculus
        self._solved = solved

    def uncertainty(self, f: Symbolic) -> float:
        return 0.0

    def finite_range(self, f: Symbolic) -> tuple[float, float]:
        """Over the solved states, though `f` may hold beyond them."""
        is_wider = not self.calculus.box.items() >= self._solved.items()
        with self.calculus.within(self._solved):
            low, high, *_ = (Symbolic(f.parts) if is_wider else f).extent
        return (to_float(low), to_float(high)) if low <= high else (0.0, 0.0)

    def merge_within(self, known: Enclosure[Symbolic], error: float) -> Enclosure[Symbolic]:
        return self.merge_by(known, error - known.error())

    def merge_by(self, known: Enclosure[Symbolic], error: float) -> Enclosure[Symbolic]:
        if not 0 < error < math.inf:
            return known
        parts = known.lower.parts
        merged, errors, skipped = zip(
            *[part.merge_leaves(error / len(parts)) for part in parts], strict=True
        )
        if any(skipped):
            warnings.warn(
                "leaves over curved or unbounded regions are kept exact", ModelWarning, stacklevel=1
            )
        result = Symbolic(merged)
        return Enclosure(self, result, result, known.slack + rounded(sum(errors), math.inf))

    def size(self, f: Symbolic) -> int:
        return sum(part.size() for part in f.parts)

    def freeze(self, f: Symbolic) -> Sum:
        return Sum([self.calculus.freeze(part) for part in f.parts])


def rounded(number: Number, towards: float) -> float:
    """The nearest double on that side."""
    nearest = to_float(number)
    is_past = nearest < number if towards > 0 else nearest > number
    return math.nextafter(nearest, towards) if is_past else nearest
