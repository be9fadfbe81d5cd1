"""Where the value must be known, if a step can leave the declared box."""

import math
from typing import cast

from planner.compiler.hybrid.problem import HybridProblem
from planner.diagrams.xadd.atoms import outwards
from planner.diagrams.xadd.manager import Box, Extent, extent, negation
from planner.model.irrational import to_double
from planner.model.variables import Number, Real, Variable

_STEPS_BEFORE_LEAPING = 8  # ahead of an end that keeps moving, at a long horizon
_WIDEST = 10**6  # times the declared range, before an end counts as infinite
_MOST_BOXES = 100


def reachable_boxes(problem: HybridProblem, horizon: float) -> list[Box]:
    """Box j holds all that j steps or fewer can reach. The last one serves for all later steps."""
    boxes = [problem.box]
    patience = _STEPS_BEFORE_LEAPING if horizon > _MOST_BOXES else horizon
    while not problem.is_closed and len(boxes) < horizon:
        wider = _after_a_step(problem, boxes[-1], hurries=len(boxes) > patience)
        if wider == boxes[-1]:
            break
        boxes.append(wider)
    return boxes


def invariant_box(problem: HybridProblem) -> Box:
    """A box that holds the initial state, and that no step leaves unless it breaks a range."""
    assert problem.start
    box, steps = _in_ranges(problem.start.box()), 0
    while True:
        steps += 1
        wider = _in_ranges(_after_a_step(problem, box, steps > _STEPS_BEFORE_LEAPING))
        if wider == box:
            return box
        box = wider


def _in_ranges(box: Box) -> Box:
    domains = {state: cast(Real, state.domain) for state in box}
    return {
        s: (max(box[s][0], d.low), min(box[s][1], d.high)) if d.binds else box[s]
        for s, d in domains.items()
    }


def solved_boxes(problem: HybridProblem, horizon: float) -> list[Box]:
    """The reachable boxes. The manager is left with the box in which faults count: a window widens
    to all that the horizon can reach, and a range that binds stays."""
    boxes = reachable_boxes(problem, horizon)
    problem.manager.set_box(_in_ranges(boxes[-1]))
    return boxes


def _after_a_step(problem: HybridProblem, box: Box, hurries: bool) -> Box:
    """The box, widened to all that one step can reach without a reward of minus infinity."""
    with problem.manager.within(box):
        alive = negation(problem.terminal)
        ends: dict[Variable, list[Extent]] = {state: [] for state in box}
        for action in problem.actions:
            mask = alive * action.legal * action.reward.exceeds(-math.inf)
            for state, value in action.transition.values.items():
                possible = mask * action.can_happen(value)
                ends[state].append(extent(possible.choose(value, -math.inf)))
    wider = {}
    for state, (low, high) in box.items():
        lowest, highest = min(e.low for e in ends[state]), max(e.high for e in ends[state])
        width = problem.box[state][1] - problem.box[state][0] + 1
        is_narrow = high - low < _WIDEST * (width if width < math.inf else 1)
        leap = 0 if not hurries else 3 * (high - low + 1) if is_narrow else math.inf
        new_low = low if lowest >= low else _rounder(lowest - leap, -1)
        wider[state] = new_low, high if highest <= high else _rounder(highest + leap, 1)
    return wider


def _rounder(end: Number, direction: int) -> Number:
    """Move an end outwards to a short number, as long ones slow down every operation in a box."""
    if not -1e30 < end < 1e30:
        return direction * math.inf
    is_short = isinstance(end, float) or end.denominator <= 1000
    return end if is_short else outwards(to_double(end), direction)
