"""The states of a model with real variables that get solved: a box for each step, less the
states that can lead to a fault."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from planner.compiler.hybrid.boxes import solved_boxes
from planner.compiler.hybrid.problem import HybridProblem
from planner.compiler.hybrid.unsafe import find_unsafe_states
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.xadd.atoms import to_float, total
from planner.diagrams.xadd.manager import Xadd, negation
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd_algebra import XaddAlgebra, rounded
from planner.mdp.backups import Coverage, SolvedStates
from planner.mdp.bellman.xadd_ties import SecondReading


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
        self.second = second and SecondReading(problem, second, self.algebra)
        self.have_two_readings = bool(second)
        self._manager.set_box(self._boxes[-1])

    def select(self, steps: int) -> None:
        """The more steps there are to go, the fewer have been taken, and the smaller the box is."""
        self._manager.set_box(self._boxes[int(min(self._horizon - steps, len(self._boxes) - 1))])
        if self._unsafe:
            unsafe = self._unsafe.within(math.inf if self._horizon == math.inf else steps)
            self.algebra.unsolved = list(map(self._masks, unsafe))

    @contextmanager
    def restricted(self, value: ValueBounds[Any]) -> Iterator[ValueBounds[Any]]:
        if self._manager.box.items() >= self._solved.items():
            yield value
            return
        with self._manager.within(self._solved):
            narrowed = value.lower * 1
            yield ValueBounds(self.algebra, narrowed, narrowed, value.slack)

    def extremes(self, value: ValueBounds[Any], stored: Any) -> tuple[float | None, float | None]:
        ends: tuple[float | None, float | None] = self.algebra.ends(value.lower)
        return (None, None) if self._unsafe else ends

    def initial_value(self, value: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not (start := self.problem.start):
            return None
        if self.second:
            self.second.check_first_state()
        mean = total(list(map(start.mean, value.lower.parts)))
        return rounded(mean, -math.inf), to_float(mean), rounded(mean, math.inf)

    def _exported_mask(self, region: Xadd) -> Piecewise:
        manager, box = self._manager, (self._unsafe and self._unsafe.box) or {}
        wide = self.problem.box if self.problem.is_closed else {}
        with manager.within({state: wide.get(state, (-math.inf, math.inf)) for state in box}):
            for state, (low, high) in box.items():
                x = manager.real(state)
                region = (x.at_least(low) * negation(x.exceeds(high))).choose(region, 1)
            return manager.export(region)
