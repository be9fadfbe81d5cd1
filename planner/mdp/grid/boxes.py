"""Boxes that hold all real states which the steps can reach. A box has a row of two ends for each
real variable."""

import math
from typing import cast

import numpy as np

from planner._kernel import Budget, GridJob, GridStage
from planner.compiler.boxes.nodes import outwards
from planner.compiler.boxes.program import Program
from planner.diagrams.table.dense import Reals
from planner.mdp.criteria import Criterion
from planner.mdp.grid.ranges import allowed
from planner.model.intervals import declared
from planner.runtime.errors import BeyondCalculus
from planner.solution.cells import Cells

_MOST_STEPS = 64  # that are followed one by one, at an infinite horizon
_MOST_HALVINGS, _MOST_EVALUATIONS = 200, 20_000  # to rule out the faults of one action
_NEGLIGIBLE = 1e-9  # the weight of the step up to which a box that keeps growing is extended


def joined(a: Reals, b: Reals) -> Reals:
    return np.where([True, False], np.minimum(a, b), np.maximum(a, b))


class Reach:
    """Finds the boxes that the steps can reach. The tails of the variates are left out."""

    def __init__(self, program: Program, budget: Budget) -> None:
        self._program, self._budget, self._reals = program, budget, program.layout.reals
        self._allowed = np.reshape([outwards(*allowed(v)) for v in self._reals], (-1, 2))
        self._actions = range(program.action_count)
        self._start = range(program.action_count, program.action_count + 1)

    def asked(self) -> Reals:
        """The declared ranges. Where one has no end, the initial states give it one."""
        box = np.reshape([outwards(*declared(v)) for v in self._reals], (-1, 2))
        if self._program.model.initial and not np.isfinite(box).all():
            box = np.where(np.isfinite(box), box, self.first())
        for variable, (low, high) in zip(self._reals, box, strict=True):
            if not 0 <= high - low < math.inf:
                raise BeyondCalculus(
                    f"{variable.name} has no bounds and no first value; give it one, or a type such "
                    "as window[-10, 10] that says where to solve"
                )
        return box

    def first(self) -> Reals:
        """A box that holds the initial states."""
        return self.after(np.zeros_like(self._allowed), self._start, 0)

    def after(self, box: Reals, actions: range, clock: int) -> Reals:
        """Where these actions lead from the box. Its ends are crossed if they lead nowhere."""
        shape = self._program.layout.finite_count, *box.shape
        ends = self._job(box, actions, clock).reach().reshape(shape)
        return cast(Reals, np.where([True, False], ends.min(axis=0), ends.max(axis=0)))

    def for_steps(self, box: Reals, criterion: Criterion) -> tuple[list[Reals], bool]:
        """A box for each step from this box, or one for all, and whether no step leaves them."""
        if criterion.horizon < math.inf:
            return self.growing(box, int(criterion.horizon)), True
        widest, is_closed = self.lasting(box, criterion.discount)
        return [widest], is_closed

    def open_fault(self, boxes: list[Reals], is_closed: bool) -> int | None:
        """A fault that could not be ruled out for the initial state, or for the steps from the boxes."""
        program, boxes = self._program, boxes if is_closed else [self._allowed]
        checks = [(np.zeros_like(boxes[0]), self._start, 0)] if program.model.initial else []
        for clock, each in enumerate(boxes if program.layout.clock else boxes[-1:]):
            checks += [(each, x, clock) for x in (self._actions, program.dead_end_check)]
        found = (
            self._job(*check, _MOST_HALVINGS, _MOST_EVALUATIONS).open_fault() for check in checks
        )
        return next((fault for fault in found if fault >= 0), None)

    def _job(
        self, box: Reals, actions: range, clock: int, halvings: int = 0, evaluations: int = 0
    ) -> GridJob:
        roots = np.arange(self._program.layout.finite_count, dtype=np.int32)
        cells = Cells.of_roots(
            np.tile(box, (len(roots), 1, 1)), roots, self._program.parameter_count
        )
        stage = GridStage(
            actions.start, actions.stop, 0, clock, 1, (0, 0), 1, halvings, evaluations
        )
        return GridJob(
            self._program.kernel, cells, cells, stage, roots, cells.gaps, self._budget, 1
        )

    def wider(self, box: Reals, clock: int = 0) -> Reals:
        """The box with all that one step can reach."""
        if np.array_equal(box, self._allowed):
            return box
        return joined(box, self.after(box, self._actions, clock))

    def growing(self, box: Reals, count: int) -> list[Reals]:
        """Box j holds all that j steps or fewer can reach."""
        boxes = [box]
        while len(boxes) < count:
            boxes.append(self.wider(boxes[-1], len(boxes) - 1))
            if not self._program.layout.clock and np.array_equal(boxes[-2], boxes[-1]):
                boxes += boxes[-1:] * (count - len(boxes))
        return boxes

    def lasting(self, box: Reals, discount: float) -> tuple[Reals, bool]:
        """A box for an infinite horizon, and whether no step leaves it. If one may, it is so wide
        that this takes long."""
        *_, before, last = self.growing(box, _MOST_STEPS)

        def extended(steps: float) -> Reals:
            with np.errstate(invalid="ignore"):
                far = np.where(last == before, last, last + steps * (last - before))
            return far.clip(self._allowed[:, :1], self._allowed[:, 1:])

        if np.array_equal(wide := extended(_MOST_STEPS**2), self.wider(wide)):
            return wide, True
        return extended(max(1.0, math.log(_NEGLIGIBLE, discount or _NEGLIGIBLE))), False
