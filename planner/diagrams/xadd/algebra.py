"""What value iteration asks of XADDs, besides the backup itself."""

import math
from functools import cached_property

from planner.diagrams.algebra import Enclosure
from planner.diagrams.xadd.calculus import Calculus, Extent, Xadd, extent
from planner.diagrams.xadd.piecewise import Piecewise, to_float
from planner.model.variables import Number


class Symbolic:
    """A value function. Its arithmetic is exact, and its bounds are rounded outwards."""

    def __init__(self, diagram: Xadd) -> None:
        self.diagram = diagram

    def __add__(self, other: "Symbolic | float") -> "Symbolic":
        if isinstance(other, Symbolic):
            return Symbolic(self.diagram + other.diagram)
        return Symbolic(self.diagram + other) if other else self

    def __sub__(self, other: "Symbolic") -> "Symbolic":
        return Symbolic(self.diagram - other.diagram)

    def __mul__(self, factor: float) -> "Symbolic":
        return Symbolic(self.diagram * factor)

    @cached_property
    def extent(self) -> Extent:
        return extent(self.diagram)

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

    def __init__(self, calculus: Calculus) -> None:
        self.calculus = calculus

    def uncertainty(self, f: Symbolic) -> float:
        return 0.0

    def finite_range(self, f: Symbolic) -> tuple[float, float]:
        low, high, *_ = f.extent
        return (to_float(low), to_float(high)) if low <= high else (0.0, 0.0)

    def merge_within(self, known: Enclosure[Symbolic], error: float) -> Enclosure[Symbolic]:
        return self.merge_by(known, error - known.error())

    def merge_by(self, known: Enclosure[Symbolic], error: float) -> Enclosure[Symbolic]:
        return known

    def size(self, f: Symbolic) -> int:
        return f.diagram.size()

    def freeze(self, f: Symbolic) -> Piecewise:
        return self.calculus.freeze(f.diagram)


def rounded(number: Number, towards: float) -> float:
    """The nearest double on that side."""
    nearest = to_float(number)
    is_past = nearest < number if towards > 0 else nearest > number
    return math.nextafter(nearest, towards) if is_past else nearest
