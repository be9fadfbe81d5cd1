"""The states of a model with real variables that get solved: a box for each step, less the
states that can lead to a fault and, where that saves work, less some that cannot be reached."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from planner.compiler.hybrid.boxes import solved_boxes
from planner.compiler.hybrid.problem import HybridProblem
from planner.compiler.hybrid.reach import Counters, invariant
from planner.compiler.hybrid.unsafe import find_unsafe_states
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.xadd.atoms import total
from planner.diagrams.xadd.manager import Xadd, negation
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd_algebra import XaddAlgebra, XaddSum, rounded
from planner.mdp.backups import Coverage, Ranges, SolvedStates
from planner.mdp.bellman.xadd_ties import SecondReading
from planner.model.irrational import to_double
from planner.model.limits import MOST_STEPS
from planner.model.variables import Variable


class RealStates(SolvedStates):
    """Keeps the box of each step. Exported XADDs themselves mark the states that were not
    solved."""

    def __init__(
        self, problem: HybridProblem, horizon: float, all_states: bool, is_evaluation: bool
    ) -> None:
        self.problem, self._manager, self._horizon = problem, problem.manager, horizon
        self._boxes, self._solved = solved_boxes(problem, horizon), problem.box
        self._unsafe = unsafe = find_unsafe_states(problem, horizon, all_states)
        self.depend_on_horizon = len(self._boxes) > 1 or bool(unsafe)
        self.coverage = Coverage("reachable" if unsafe and unsafe.is_certain else "all", None)
        self._masks = cache(self._exported_mask)
        # No solved state leads to a faulty one, so any value will do there. It is 0, as if the state
        # were terminal, which keeps the bounds valid.
        self.faulty = [self._manager.zero] * len(problem.parts)
        if unsafe:
            self.faulty = unsafe.within(math.inf if horizon == math.inf else 1)
        if unsafe and (box := unsafe.box):
            self._boxes = [box]
            self._solved = {
                s: (max(low, box[s][0]), min(high, box[s][1]))
                for s, (low, high) in problem.box.items()
            }
        self.has_terminals = not all(end.same_as(0) for end in (problem.terminal, *self.faulty))
        self.algebra = XaddAlgebra(problem.manager, self._solved)
        # A stored policy may aim at a boundary as the first reading has it.
        second = None if is_evaluation and problem.model.all_action_parameters else problem.second
        self.second = SecondReading(problem, second, self.algebra) if second else None
        self.have_two_readings = bool(second)
        self._manager.set_box(self._boxes[-1])
        can_finish = horizon <= MOST_STEPS
        self.may_narrow = bool(problem.start) and can_finish and not (all_states or second)
        self.is_narrow, self._steps = False, 0
        self._counters: list[Counters] = []  # by part, if any part has some
        self.invariants = [self._manager.one] * len(problem.parts)
        self.within = self.invariants  # by part: 1 at the selected states

    def narrow(self) -> None:
        """From now on, leave out the states that a counter or an invariant shows to be out of
        reach. Their value is minus infinity, at which every operation stops early."""
        problem, manager, start = self.problem, self._manager, self.problem.start
        if not (start and self.may_narrow):
            return
        with manager.within(self._boxes[-1]):
            counters = [Counters(manager, start, actions) for actions in problem.parts]
            if not self._unsafe:  # or else the summary could not tell the two kinds of masks apart
                self.invariants = [invariant(problem, start, each) for each in problem.parts]
        if any(each.after(0) for each in counters):
            self._counters, self.depend_on_horizon = counters, True
            self.coverage, self.is_narrow = Coverage("by_step", None), True
        elif not all(region.same_as(1) for region in self.invariants):
            self.coverage, self.is_narrow = Coverage("reachable", None), True
            self.algebra.invariants = self.invariants
        self.may_narrow = False

    @property
    def serve_later_steps(self) -> bool:
        """Whether the selected states include all that are solved with more steps to go."""
        return not (self._unsafe or self._counters or self.second)

    def counters(self, part: int, steps: int) -> Mapping[Variable, int]:
        """The positions of the counters' values with this many steps to go."""
        return self._counters[part].after(int(self._horizon) - steps) if self._counters else {}

    def select_box(self, steps: int) -> None:
        """The more steps there are to go, the fewer have been taken, and the smaller the box is."""
        self._manager.set_box(self._boxes[int(min(self._horizon - steps, len(self._boxes) - 1))])

    def select(self, steps: int) -> None:
        self.select_box(steps)
        self._steps, unsolved = steps, [self._manager.zero] * len(self.problem.parts)
        if self._unsafe:
            unsolved = self._unsafe.within(math.inf if self._horizon == math.inf else steps)
        if self.is_narrow:
            with self._manager.within(self._boxes[-1]):
                self.within = [self._reached(part, steps) for part in range(len(unsolved))]
                unsolved = [f.choose(g, 1) for f, g in zip(self.within, unsolved, strict=True)]
            self.algebra.unsolved = list(map(self._exported_mask, unsolved))
        elif self._unsafe:
            self.algebra.unsolved = list(map(self._masks, unsolved))

    def _reached(self, part: int, steps: int) -> Xadd:
        region = self.invariants[part]
        for counter, position in self.counters(part, steps).items():
            region *= self._manager.indicator(counter, position)
        return region

    @contextmanager
    def restricted(self, value: ValueBounds[Any]) -> Iterator[ValueBounds[Any]]:
        if self._manager.box.items() >= self._solved.items():
            yield value
            return
        with self._manager.within(self._solved):
            narrowed = value.lower * 1
            yield ValueBounds(self.algebra, narrowed, narrowed, value.slack)

    def extremes(self, value: ValueBounds[Any], stored: Any) -> tuple[float | None, float | None]:
        if self._unsafe:
            return None, None
        if not self.is_narrow:
            return self.algebra.ends(value.lower)
        sides = (value.lower * sign for sign in (-1, 1))
        negated, most = (self.algebra.ends(f.only_within(self.within))[1] for f in sides)
        return None if negated is None else 0.0 - negated, most

    def initial_value(self, value: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not (start := self.problem.start):
            return None
        if self._counters and self._steps < self._horizon:
            return -math.inf, 0.0, math.inf
        if self.second:
            self.second.check_first_state()
        mean = total(list(map(start.mean, value.lower.parts)))
        return rounded(mean, -math.inf), to_double(mean), rounded(mean, math.inf)

    def ranges_ahead(self, value: ValueBounds[Any]) -> Ranges | None:
        if not (self._counters and self._steps < self._horizon):
            return None

        def highest_reward(sign: int) -> float:
            with self._manager.within(self._boxes[-1]):
                return sum(
                    max(_highest(XaddSum([a.reward * sign]), [a.legal]) for a in actions)
                    for actions in self.problem.parts
                )

        negated, most = (_highest(value.lower * s, self.within) + value.slack for s in (-1, 1))
        return Ranges((-highest_reward(-1), highest_reward(1)), (-negated, most))

    def _exported_mask(self, region: Xadd) -> Piecewise:
        manager, box = self._manager, (self._unsafe and self._unsafe.box) or {}
        wide = self.problem.box if self.problem.is_closed else {}
        with manager.within({state: wide.get(state, (-math.inf, math.inf)) for state in box}):
            for state, (low, high) in box.items():
                x = manager.real(state)
                region = (x.at_least(low) * negation(x.exceeds(high))).choose(region, 1)
            return manager.export(region)


def _highest(f: XaddSum, masks: Sequence[Xadd]) -> float:
    """An upper bound on `f` where the masks of its parts are 1."""
    return f.only_within(masks).bounds()[1]
