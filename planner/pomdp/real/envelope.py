"""The regions of a reading that matter: those in which one plan is the best to go on with.

They are sought in doubles. Whatever thresholds result, the plan's value is then derived exactly.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from planner.pomdp.plans import Plan
from planner.pomdp.real.measures import Measure, Segment
from planner.pomdp.real.polynomials import difference, sign_changes, value_at
from planner.solution.graph import Signal

_SIMPLE_DENOMINATOR = 10**5
_DIGITS = 7  # kept of a threshold that is no simple fraction, relative to its regions' width


class Region(NamedTuple):
    """A segment of readings, and the plan that follows them."""

    segment: Segment  # with the density of what the plan earns
    plan: Plan


class Envelope:
    """The maximum of the plans' measures, for one value of the finite observations."""

    def __init__(self, mass: Measure, first: Plan) -> None:
        self.mass = mass
        self.regions = [Region(s._replace(density=None), first) for s in mass.support()]
        self._earned: dict[Plan, Measure] = {}

    def within(self, low: Fraction, high: Fraction) -> Iterator[Region]:
        first = bisect.bisect_left(self.regions, low, key=lambda region: region.segment.high)
        for (start, end, density), plan in self.regions[first:]:
            if start > high:
                return
            if start == low == high == end or max(start, low) < min(end, high):
                yield Region(Segment(max(start, low), min(end, high), density), plan)

    def value(self, low: Fraction, high: Fraction) -> float:
        return math.fsum(segment.total for segment, _ in self.within(low, high))

    def challenge(self, plan: Plan, earned: Measure, negligible: float) -> bool:
        """Give the plan the readings where it is better, if somewhere it is more than negligibly so."""
        regions, is_worthwhile = list[Region](), False
        for held in self.regions:
            for own in earned.over(*held.segment[:2]):
                for low, high, lead in _leads(own, held.segment):
                    winner = Region(own, plan) if lead > 0 else held
                    part = Segment(low, high, winner.segment.density)
                    _append(regions, Region(part, winner.plan))
                    if lead > 0 and not is_worthwhile:
                        mass = sum(segment.total for segment in self.mass.over(low, high))
                        is_worthwhile = lead * part.width > negligible * mass
        if is_worthwhile:
            self.regions, self._earned[plan] = regions, earned
        return is_worthwhile

    def simplified(self, allowed: float) -> "Envelope":
        """An envelope with fewer regions, which loses at most `allowed`."""
        fresh = Envelope(self.mass, self.regions[0].plan)
        for plan in dict.fromkeys(region.plan for region in self._absorbed(0.9 * allowed)):
            if plan in self._earned:
                fresh.challenge(plan, self._earned[plan], 0.0)
        fresh.regions = fresh._absorbed(0.1 * allowed)
        return fresh

    def _absorbed(self, allowed: float) -> list[Region]:
        """Give the runs of regions that lose least by it to a neighbour's plan."""

        @cache
        def under(plan: Plan, place: int) -> list[Segment]:
            segment = self.regions[place].segment
            if plan in self._earned:
                return [*self._earned[plan].over(*segment[:2])]
            return [segment._replace(density=None)]

        @cache
        def loss(run: range, holder: Plan, heir: Plan) -> float:
            old, new = (sum(s.total for i in run for s in under(p, i)) for p in (holder, heir))
            return old - new if new > -math.inf else math.inf

        plans = [region.plan for region in self.regions]
        while len(set(plans)) > 1:
            ends = [i for i in range(1, len(plans)) if plans[i] is not plans[i - 1]]
            runs = [range(*pair) for pair in itertools.pairwise([0, *ends, len(plans)])]
            moves = [
                (run, plans[run[0]], plans[i])
                for run in runs
                for i in (run.start - 1, run.stop)
                if 0 <= i < len(plans)
            ]
            run, _, heir = move = min(moves, key=lambda move: loss(*move))
            if (allowed := allowed - loss(*move)) < 0:
                break
            plans[run.start : run.stop] = [heir] * len(run)
        return [Region(s, plan) for i, plan in enumerate(plans) for s in under(plan, i)]

    def signals(self, positions: tuple[int, ...]) -> Iterator[tuple[Signal, Plan]]:
        """A reading that the belief rules out goes with the region below it, or the first."""
        yield Signal(positions), self.regions[0].plan
        for (before, earlier), (segment, plan) in itertools.pairwise(self.regions):
            if plan is not earlier:
                is_open = segment.low < segment.high and segment.low in self.mass.atoms
                yield Signal(positions, _threshold(before, segment), is_open), plan


def _leads(own: Segment, other: Segment) -> Iterator[tuple[Fraction, Fraction, float]]:
    """Cut a segment into parts, each with about how far its density is above the other's."""
    low, high, density = own
    if density is None or other.density is None:
        yield low, high, -math.inf if density is None else math.inf
        return
    if density.exact == other.density.exact:
        yield low, high, 0.0
        return
    lead = difference(density.between(low, high), other.density.between(low, high))
    shares = sign_changes(lead)
    cuts = [low, *[low + Fraction(own.width * share) for share in shares], high]
    for i, (first, last) in enumerate(itertools.pairwise([0, *shares, 1])):
        samples = [value_at(lead, first + (last - first) * x) for x in (0.2, 0.5, 0.8)]
        yield cuts[i], cuts[i + 1], max(samples, key=abs)


def _append(regions: list[Region], region: Region) -> None:
    low, high, density = region.segment
    if regions and regions[-1].plan is region.plan:
        start, end, before = regions[-1].segment
        if before is density and start < end == low < high:
            regions[-1] = Region(Segment(start, high, density), region.plan)
            return
    regions.append(region)


def _threshold(before: Segment, after: Segment) -> Fraction:
    """Where two densities cross: exactly if that is a simple fraction, and else as a short decimal."""
    x = after.low
    if not (before.density and after.density and before.low < before.high == x < after.high):
        return x
    low, high = (before.low + x) / 2, (x + after.high) / 2
    p, q = before.density.exact, after.density.exact
    simple = x.limit_denominator(_SIMPLE_DENOMINATOR)
    if x == simple or (low < simple < high and value_at(p, simple) == value_at(q, simple)):
        return simple
    short = round(x, _DIGITS - math.ceil(math.log10(high - low)))
    return short if low < short < high else x
