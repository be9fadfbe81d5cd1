"""Change the order of the variables in mid-run, where a trial shows that it pays."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from planner.compiler import ordering
from planner.compiler.problem import Problem
from planner.diagrams.algebra import Algebra, F
from planner.diagrams.manager import OutOfWork, allowance
from planner.model.variables import Variable

PREPARATION = 10  # backups' worth of work that finding and making an order may take


class Tuning(NamedTuple):
    first_try: float = 10_000  # steps of work in one backup; below this, there is nothing to gain
    growth: float = 2  # of the work, before the next try
    fewest_steps_left: int = 8
    dense: float = 1 / 8  # nodes for each state, from which sifting is hopeless
    shrinks: float = 0.9  # what sifting must achieve for its order to get a trial


TUNING = Tuning()


class Reordering:
    """Tries new orders by counted work, never by the clock, so that every run takes the same
    course."""

    def __init__(self, problem: Problem) -> None:
        self._manager = problem.manager
        self._model = problem.model
        self._next_try: float = TUNING.first_try

    def is_due(self, work: int, steps_left: float) -> bool:
        return work >= self._next_try and steps_left >= TUNING.fewest_steps_left

    def consider(
        self,
        algebra: Algebra[F],
        backup: Callable[[], object],
        new: F,
        work: int,
        steps_left: float,
    ) -> None:
        """Repeat the backup that gave `new` and took `work` in another order, and keep the better."""
        if steps_left == 1 and algebra.name == "aadd":
            self._shrink(algebra, new, work)
        if not self.is_due(work, steps_left):
            return
        self._next_try = TUNING.growth * work
        budget, before = self._manager.budget, self._manager.order
        with suppress(OutOfWork):
            with allowance(budget, PREPARATION * work):
                order, shrunk_to = self._candidate(algebra, new)
                if order == before:
                    return
                algebra.reorder(order)
            # A smaller value saves ever more as it grows, so it may cost a little more for now.
            started, most = budget.work, work / math.sqrt(shrunk_to)
            with allowance(budget, most):
                backup()
            if budget.work - started < most:
                self._next_try = TUNING.growth * (budget.work - started)
                return
        if self._manager.order != before:
            algebra.reorder(before)

    def _shrink(self, algebra: Algebra[F], value: F, work: int) -> None:
        """An affine diagram is chosen for its size, so the last backup goes by that alone."""
        with (
            suppress(OutOfWork),
            allowance(self._manager.budget, PREPARATION * max(work, TUNING.first_try)),
        ):
            order, shrunk_to = algebra.sifted(value)
            if shrunk_to < TUNING.shrinks:
                algebra.reorder(order)

    def _candidate(self, algebra: Algebra[F], value: F) -> tuple[Sequence[Variable], float]:
        """An order to try, and the share of the value's nodes that it is known to leave."""
        if algebra.size(value) / self._model.state_count >= TUNING.dense:
            return ordering.regression_order(self._model), 1
        order, shrunk_to = algebra.sifted(value)
        if shrunk_to >= TUNING.shrinks:
            return self._manager.order, 1
        states = set(self._model.states)
        return ordering.with_drawn(self._model, [v for v in order if v in states]), shrunk_to
