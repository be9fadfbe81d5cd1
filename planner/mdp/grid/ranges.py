"""Interval arithmetic over the steps, which bounds what any policy earns in any number of dimensions."""

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import TypeAlias

from planner.compiler.boxes.nodes import outwards
from planner.mdp.criteria import Criterion
from planner.model.intervals import ANY, Interval, Intervals, declared, meet
from planner.model.mdp import LocatedExpr, Model
from planner.model.variables import NO_END, Number, Real, Variable

Box: TypeAlias = Mapping[Variable, tuple[float, float]]

_MOST_STEPS = 64  # that are followed one by one
_ROOM = 1e-12  # relative; more than the rounding of a sum over the steps


def allowed(variable: Variable) -> Interval:
    """The values that the variable can have without a fault."""
    if isinstance(variable.domain, Real):
        return declared(variable) if variable.domain.binds else ANY
    low, high = declared(variable)
    return -math.inf if low == -NO_END else low, math.inf if high == NO_END else high


class StepRanges(Intervals):
    """The ranges of all that one step draws and pays, under any action, from the states of a box."""

    def __init__(self, draws: Mapping[Variable, LocatedExpr], box: Box) -> None:
        super().__init__(self.of_variable)
        self._draws = draws
        self._ranges: dict[Variable, Interval] = {
            v: (_fraction(low), _fraction(high)) for v, (low, high) in box.items()
        }

    def of_variable(self, variable: Variable) -> Interval:
        if variable not in self._ranges:
            self._ranges[variable] = whole = allowed(variable)  # in case it reads itself
            if variable in self._draws:
                low, high = meet(whole, self.of(self._draws[variable].expression))
                self._ranges[variable] = (low, high) if low <= high else whole
        return self._ranges[variable]


def _fraction(x: float) -> Number:
    return x if math.isinf(x) else Fraction(x)


def first_box(model: Model) -> Box:
    """A box that holds every initial state, or all states if the model has no first."""
    ranges = StepRanges(model.initial.draws if model.initial else {}, {})
    return {s: outwards(*meet(declared(s), ranges.of_variable(s))) for s in model.states}


def after(model: Model, box: Box) -> Box:
    ranges = StepRanges(model.dynamics, box)
    return {state: outwards(*ranges.of_variable(state.primed)) for state in box}


def may_stop(model: Model, box: Box) -> bool:
    return bool(StepRanges(model.dynamics, box).of(model.terminal.expression)[1])


def rewards(model: Model, box: Box, may_have_stopped: bool = False) -> tuple[float, float]:
    low, high = StepRanges(model.dynamics, box).of(model.reward.expression)
    if may_have_stopped or may_stop(model, box):
        low, high = min(low, 0), max(high, 0)
    return outwards(low, high)


def joined(a: Box, b: Box) -> Box:
    return {v: (min(a[v][0], b[v][0]), max(a[v][1], b[v][1])) for v in a}


def interval_bounds(
    model: Model, criterion: Criterion, box: Box | None = None, visited: list[Box] | None = None
) -> tuple[float, float]:
    """Bounds on what any policy earns from the initial state, or from any state of the box, if it meets
    no fault. `visited` gets boxes that hold all the states in which it acts."""
    box = box or first_box(model)
    low = high = size = 0.0
    may_have_stopped = False  # the later boxes need not hold the terminal state
    for step in itertools.count():
        if (left := criterion.horizon - step) == 0:
            break
        if visited is not None:
            visited.append(box)
        later = after(model, box)
        if step >= _MOST_STEPS:  # an end that still moves goes as far as it can
            widest = {v: outwards(*allowed(v)) for v in box}
            ends = {v: zip(box[v], joined(box, later)[v], widest[v], strict=True) for v in box}
            far = {v: [x if x == y else z for x, y, z in ends[v]] for v in box}
            later = {v: (x, y) for v, (x, y) in far.items()}
        is_last = joined(box, later) == box and (later == box or step >= _MOST_STEPS)
        weight = criterion.discount**step * (criterion.weight_of(left) if is_last else 1)
        least, most = (x and weight and weight * x for x in rewards(model, box, may_have_stopped))
        low, high = low + least, high + most
        size += sum(abs(x) for x in (least, most) if math.isfinite(x))
        if is_last:
            break
        may_have_stopped, box = may_have_stopped or may_stop(model, box), later
    return low - _ROOM * size, high + _ROOM * size
