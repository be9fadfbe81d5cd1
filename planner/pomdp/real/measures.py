"""Signed measures on the line of a reading, from their distribution functions."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from planner._kernel import NotClosed
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd.polynomial import Polynomial
from planner.model.variables import Number
from planner.pomdp.real.polynomials import Coefficients, Density, derivative, value_at

_ZERO = Density(())


class Segment(NamedTuple):
    """An open interval with a density, or one point with its mass as a constant."""

    low: Fraction
    high: Fraction
    density: Density | None  # None is minus infinity

    @property
    def width(self) -> float:
        """The length of the interval. A point counts as 1."""
        return 1.0 if self.low == self.high else float(self.high - self.low)

    @property
    def total(self) -> float:
        if self.density is None:
            return -math.inf
        terms = enumerate(self.density.between(self.low, self.high), start=1)
        return self.width * sum(coefficient / power for power, coefficient in terms)


class Measure(NamedTuple):
    """A piecewise polynomial density, and point masses."""

    breaks: Sequence[Fraction]
    densities: Sequence[Density | None]  # between the breaks; there is no mass outside them
    atoms: dict[Fraction, Density | None]

    def over(self, low: Fraction, high: Fraction) -> Iterator[Segment]:
        if low == high:
            yield Segment(low, high, self.atoms.get(low, _ZERO))
            return
        first, last = bisect.bisect_right(self.breaks, low), bisect.bisect_left(self.breaks, high)
        ends = itertools.pairwise([low, *self.breaks[first:last], high])
        for place, (start, end) in enumerate(ends, first - 1):
            is_inside = 0 <= place < len(self.densities)
            yield Segment(start, end, self.densities[place] if is_inside else _ZERO)

    def support(self) -> list[Segment]:
        """The segments that have mass, in ascending order."""
        spread = zip(self.breaks, self.breaks[1:], self.densities, strict=False)
        segments = [Segment(x, x, mass) for x, mass in self.atoms.items()]
        segments += [Segment(*each) for each in spread if each[2] is not _ZERO]
        return sorted(segments, key=lambda segment: segment[:2])

    def banned_on(self, other: "Measure") -> "Measure":
        """This measure, but minus infinity wherever the other has mass."""
        breaks = sorted({*self.breaks, *other.breaks})
        densities = [
            next(self.over(*ends)).density if next(other.over(*ends)).density is _ZERO else None
            for ends in itertools.pairwise(breaks)
        ]
        return Measure(breaks, densities, self.atoms | dict.fromkeys(other.atoms))


def measure_of(cumulative: Piecewise, positions: Sequence[int]) -> Measure:
    """The measure of a distribution function, with its finite variables at these positions."""

    def pieces(reference: int, low: Number, high: Number) -> Iterator[tuple[Number, Coefficients]]:
        """Each piece with its start. Single points are lost, so jumps are found from limits."""
        if low >= high:
            return
        if reference < 0:
            yield low, _polynomial(cumulative.leaves[~reference][0])
            return
        test, *children = cumulative.nodes[reference]
        if test < 0:
            yield from pieces(children[positions[~test]], low, high)
            return
        constant, slope, *higher = _polynomial(cumulative.inequalities[test][0])
        if higher:
            raise NotClosed("its pieces have bounds that are not linear")
        below, above = children if slope > 0 else children[::-1]
        yield from pieces(below, low, min(high, -constant / slope))
        yield from pieces(above, max(low, -constant / slope), high)

    if cumulative.atoms:
        raise NotClosed("its density is no polynomial")
    runs = itertools.groupby(pieces(cumulative.root, -math.inf, math.inf), lambda piece: piece[1])
    starts, polynomials = zip(*[next(run) for _, run in runs], strict=True)
    breaks = list(map(Fraction, starts[1:]))
    jumps = zip(breaks, polynomials, polynomials[1:], strict=False)
    atoms = {x: jump for x, p, q in jumps if (jump := value_at(q, x) - value_at(p, x))}
    slopes = zip(breaks, map(derivative, polynomials[1:-1]), strict=False)
    densities = [Density.about(p, x) if p else _ZERO for x, p in slopes]
    return Measure(breaks, densities, {x: Density.about((jump,), x) for x, jump in atoms.items()})


def _polynomial(terms: Polynomial | float) -> Coefficients:
    assert not isinstance(terms, float)
    by_power = {term[3] if len(term) > 2 else 0: Fraction(*term[:2]) for term in terms}
    return tuple(by_power.get(power, Fraction(0)) for power in range(max(by_power, default=-1) + 1))
