"""RDDL's numbers declare no range, so one is inferred from what the initial state can reach."""

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from planner.formats.rddl.linear import is_number
from planner.formats.rddl.regions import Condition, Region
from planner.formats.rddl.terms import constants_in
from planner.model.expressions import Expr
from planner.model.intervals import ANY, Interval, Intervals, code, declared, hull, inwards, meet
from planner.model.limits import MOST_JOINT_ACTIONS
from planner.model.mdp import LocatedExpr
from planner.model.variables import MOST_LISTED, NO_END, Finite, Kind, Number, Real, Value, Variable
from planner.runtime.errors import InputError, Position

Box: TypeAlias = dict[Variable, Interval]

_MOST_STEPS = 1000  # that are followed one by one
_FEW_VALUES = 1000  # of a range that is kept although guards might narrow it
_MOST_STATES = 5000  # that are followed one by one
_MOST_WIDENINGS = 100  # to thresholds, before an end that still moves counts as infinite


def set_range(variable: Variable, ends: Interval, at: Position, binds: bool = True) -> None:
    low, high = ends if variable.is_real else inwards(ends)
    if low > high:
        raise InputError(f"the constraints leave no value for {variable.name}", at)
    if variable.is_real:
        variable.set_domain(Real(_exact(low), _exact(high), binds))
    elif is_too_wide(ends):
        low, high = (max(-NO_END, min(NO_END, end)) for end in (low, high))
        variable.set_domain(Finite(range(int(low), int(high) + 1)))
    else:
        variable.set_domain(Finite(tuple(range(int(low), int(high) + 1))))


def is_too_wide(ends: Interval) -> bool:
    return not ends[1] - ends[0] < MOST_LISTED


def point(state: Mapping[Variable, Value]) -> Box:
    return {variable: (code(x), code(x)) for variable, x in state.items()}


def implied_bounds(variables: Iterable[Variable], conditions: Sequence[Condition]) -> Box:
    """What the conditions alone say about these numbers; nothing if they cannot all hold."""
    region = Region(_widest, {})
    may_hold = region.restrict(_about_numbers(conditions))
    return {variable: region.of_atom(variable) if may_hold else ANY for variable in variables}


class Reachability:
    """Boxes around the states that can be reached, by abstract interpretation with intervals."""

    def __init__(
        self,
        first: Mapping[Variable, Value],
        dynamics: Mapping[Variable, LocatedExpr],
        upper_bounds: Mapping[Variable, Expr],
        needed: Sequence[Condition],
        invariants: Sequence[Condition],
        limits: Box,
    ) -> None:
        """Every step needs the conditions `needed`, and each but the first the `invariants`. No
        range exceeds its `limits`."""
        self._first = point(first)
        self._dynamics, self._upper_bounds, self._limits = dynamics, upper_bounds, limits
        self._needed = _about_numbers(needed)
        self._invariants = _about_numbers(invariants)
        self._integers = [v for v in first if v.domain.kind is Kind.INT]
        read = frozenset().union(*[e.reads for e, _ in needed]) - first.keys()
        self._integer_actions = sorted((v for v in read if v.domain.kind is Kind.INT), key=repr)

    def steps_from(self, box: Box) -> list[Region]:
        """The regions in which a step may start: the initial state, and the box."""
        starts = [(self._first, self._needed), (box, [*self._invariants, *self._needed])]
        return [region for start in starts if (region := self._region(*start))]

    def within(self, horizon: float) -> tuple[Box, bool]:
        """A box for the integers after this many steps, and whether no further step leaves it.

        If only a very long horizon makes it too wide to solve, it is the box of fewer steps. A
        solver reports any step that leaves it.
        """
        box = {variable: self._first[variable] for variable in self._integers}
        if not box:
            return box, True
        box = self._closed_without_guards(box, horizon) or box
        box = self._with_successors(box, self._region(self._first, self._needed))
        for _ in range(1, int(min(horizon, _MOST_STEPS))):
            if (wider := self._after(box)) == box:
                return box, True
            box = wider
            if self._is_too_wide(box):
                if followed := self._state_by_state(horizon):
                    return followed, False
                return {v: hull([box[v], inwards(self._limits[v])]) for v in box}, True
        if horizon > _MOST_STEPS:
            far = self._much_later(box, horizon - _MOST_STEPS)
            box = box if self._is_too_wide(far) else far
        return box, self._after(box) == box

    def _closed_without_guards(self, box: Box, horizon: float) -> Box | None:
        """A small box that is closed by the stated bounds and plain interval arithmetic alone.
        Starting from it lets the states that the model plainly allows be solved and queried."""
        allowed = implied_bounds(self._limits, self._invariants)
        allowed = {v: meet(ends, self._limits[v]) for v, ends in allowed.items()}
        start = self._region(allowed, [(e, holds) for e, holds in self._needed if holds])

        def of_variable(v: Variable) -> Interval:
            if v in self._dynamics:
                return step.of(self._dynamics[v].expression)
            return box.get(v) or allowed.get(v) or (start.of_atom(v) if start else _widest(v))

        for _ in range(int(min(horizon, _MOST_STEPS))):
            step = Intervals(of_variable)
            after = {v: inwards(meet(of_variable(v.primed), allowed[v])) for v in box}
            if (wider := {v: hull([box[v], after[v]]) for v in box}) == box:
                return box
            if any(high - low > _FEW_VALUES for low, high in wider.values()):
                break
            box = wider
        return None

    def _is_too_wide(self, box: Box) -> bool:
        """Whether a range is too wide to solve, even without the values that end the episode."""
        if not any(map(is_too_wide, box.values())):
            return False
        region = self._region(box, self._invariants)
        return bool(region and any(is_too_wide(region.of_atom(variable)) for variable in box))

    def _state_by_state(self, horizon: float) -> Box | None:
        """A box forgets which values go together, such as a number and the flag that stops its
        growth. So this follows the states themselves, if they are few."""
        finite = [variable for variable in self._first if not variable.is_real]
        met, layer = set[tuple[Number, ...]](), [self._first]
        conditions, steps, box = self._needed, 0, {v: self._first[v] for v in self._integers}
        while layer and (steps := steps + 1) <= horizon:
            regions, layer = [self._region(state, conditions) for state in layer], []
            for region in filter(None, regions):
                box = self._with_successors(box, region)
                if any(map(is_too_wide, box.values())):
                    return None
                ends = [region.range_of(self._dynamics[v.primed].expression) for v in finite]
                each = map(_values_within, finite, ends, itertools.repeat(box))
                for values in itertools.product(*each):
                    if values not in met:
                        met.add(values)
                        layer.append({v: (x, x) for v, x in zip(finite, values, strict=True)})
                    if len(met) > _MOST_STATES:
                        return None
            conditions = [*self._invariants, *self._needed]
        return box

    def _much_later(self, box: Box, steps: float) -> Box:
        """Widening with thresholds finds a box for any number of steps. Within it, an integer
        moves by no more than its largest change for each step."""
        tests = [e for e, _ in (*self._needed, *self._invariants)]
        constants = constants_in([*tests, *[s.expression for s in self._dynamics.values()]])
        marks = sorted({round(s * x) + d for x in constants for s in (-1, 1) for d in (-1, 0, 1)})
        far, widenings = box, 0
        while (wider := self._after(far)) != far:
            widenings += 1
            thresholds = [-math.inf, *(marks if widenings < _MOST_WIDENINGS else ()), math.inf]
            far = {v: _widen(far[v], wider[v], thresholds) for v in far}
        for _ in range(len(box) + 1):
            if not (region := self._region(far, [*self._invariants, *self._needed])):
                break
            before, far = far, self._with_successors(box, region)
            for v, (low, high) in box.items():
                fall, rise = region.change_of(v, self._dynamics[v.primed].expression)
                fall, rise = steps * fall if fall < 0 else 0, steps * rise if rise > 0 else 0
                drift = low + fall, high + rise
                far[v] = inwards(meet(meet(far[v], before[v]), drift))
            if far == before:
                break
        return far

    def _after(self, box: Box) -> Box:
        return self._with_successors(box, self._region(box, [*self._invariants, *self._needed]))

    def _with_successors(self, box: Box, start: Region | None) -> Box:
        """The box, enlarged by the states that one step from this region can reach."""
        if start is None:
            return dict(box)
        after = {v: meet(start.of_atom(v.primed), self._limits[v]) for v in box}
        return {v: hull([box[v], inwards(after[v])]) for v in box}

    def _region(self, box: Box, conditions: Sequence[Condition]) -> Region | None:
        drawn: Box = {}

        def of_variable(v: Variable) -> Interval:
            if v not in self._dynamics or not is_number(v):
                return box.get(v) or self._limits.get(v) or _widest(v)
            if v not in drawn:
                drawn[v] = region.range_of(self._dynamics[v].expression)
            return drawn[v]

        region = Region(of_variable, self._upper_bounds)
        if not region.restrict(conditions):
            return None
        for variable in self._integer_actions:
            region.shave(variable, MOST_JOINT_ACTIONS)
        return region


def _values_within(variable: Variable, ends: Interval, box: Box) -> Iterable[Number]:
    if variable not in box:
        return [x for x in map(code, variable.domain.values) if ends[0] <= x <= ends[1]]
    low, high = inwards(meet(ends, box[variable]))
    return range(int(low), int(high) + 1) if low <= high else ()


def _widen(before: Interval, after: Interval, thresholds: Sequence[Number]) -> Interval:
    """Widen an interval: each end that has moved goes on to the next threshold."""
    low, high = after
    low = low if low == before[0] else thresholds[bisect.bisect_right(thresholds, low) - 1]
    return low, high if high == before[1] else thresholds[bisect.bisect_left(thresholds, high)]


def _about_numbers(conditions: Sequence[Condition]) -> list[Condition]:
    return [(e, holds) for e, holds in conditions if any(map(is_number, e.reads))]


def _widest(variable: Variable) -> Interval:
    return ANY if is_number(variable) else declared(variable)


def _exact(end: Number) -> Number:
    return end if math.isinf(end) else Fraction(end)
