"""Change the order of the variables in mid-run, where a trial shows that it pays."""

import math
from collections.abc import Iterator, Sequence
from typing import Generic

from planner.diagrams.algebra import F
from planner.diagrams.space import OutOfWork
from planner.factors import ordering
from planner.model.variables import Variable
from planner.solvers.bellman import Bellman
from planner.solvers.iterate import Iterate
from planner.solvers.options import Objective

_FIRST_TRY = 10_000  # steps of work in one backup; below this, there is nothing to gain
_GROWTH = 2.5  # of the work, before the next try
_FEWEST_STEPS_LEFT = 8
_DENSE = 1 / 8  # nodes for each state, from which sifting is hopeless


class Reordering(Generic[F]):
    """Goes by counted work, never by the clock, so that every run takes the same course."""

    def __init__(self, bellman: Bellman[F], objective: Objective) -> None:
        self._bellman = bellman
        self._algebra = bellman.algebra
        self._space = bellman.problem.space
        self._model = bellman.problem.model
        self._work_so_far = self._space.budget.work
        self._next_try: float = _FIRST_TRY

    def consider(self, iterate: Iterate[F]) -> None:
        """Call after each backup."""
        work: float = self._space.budget.work - self._work_so_far
        if work >= self._next_try and iterate.steps_left >= _FEWEST_STEPS_LEFT:
            self._next_try = _GROWTH * work
            value = iterate.before.lower
            for order in self._candidates(iterate.after.lower):
                work = min(work, self._try(order, value, work))
        self._work_so_far = self._space.budget.work

    def _candidates(self, value: F) -> Iterator[Sequence[Variable]]:
        size = self._algebra.size(value)
        if size / self._model.state_count < _DENSE:
            order, sifted_size = self._algebra.sifted(value)
            states = set(self._model.states)
            if sifted_size < 0.9 * size:
                yield ordering.with_drawn(self._model, [v for v in order if v in states])
        elif (order := ordering.regression_order(self._model)) != self._space.order:
            yield order

    def _try(self, order: Sequence[Variable], value: F, work_to_beat: float) -> float:
        """Repeat the last backup in another order, keep the order if it wins, and give its work."""
        budget, old = self._space.budget, self._space.order
        work = math.inf
        try:
            budget.allow_work(10 * work_to_beat)
            self._algebra.reorder(order)
            started = budget.work
            budget.allow_work(work_to_beat)
            self._bellman.backup(value)
            work = budget.work - started
        except OutOfWork:
            pass
        finally:
            budget.allow_work(math.inf)
        if work >= work_to_beat and self._space.order != old:
            self._algebra.reorder(old)
        return work
