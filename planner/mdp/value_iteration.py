"""Value iteration on an enclosure of the optimal value."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from planner.diagrams.algebra import ValueBounds
from planner.mdp.approximation import Exact
from planner.mdp.bellman.interface import Backend
from planner.mdp.iterate import Iterate
from planner.mdp.options import Objective


class Start(NamedTuple):
    known: ValueBounds[Any]
    steps: int = 0  # that it has behind it
    first_step: tuple[float, float] | None = None
    stall: tuple[float, float] = math.inf, 0


def value_iteration(
    backend: Backend, objective: Objective, approximation: Exact, start: Start
) -> Iterator[Iterate]:
    """Back up to the horizon or, if that is infinite, until the proven error is small enough."""
    known, steps, first_step, stall = start
    del start  # a table is too large to hold on to
    convergence = _Convergence(objective, approximation, stall)
    while steps < objective.horizon:
        steps += 1
        before, backed_up, policy, rounding = backend.backup(known)
        known = approximation.after_backup(backed_up)
        iterate = Iterate(
            objective,
            backend.has_terminals,
            steps,
            before,
            backed_up,
            known,
            policy,
            rounding,
            first_step,
        )
        iterate.is_last = (
            convergence.is_reached(iterate)
            if objective.horizon == math.inf
            else steps == objective.horizon
        )
        iterate.stall = convergence.stall
        yield iterate
        if iterate.is_last:
            return
        first_step = iterate.one_step_bounds()
        backend.tune(before, known, iterate.steps_left)


class _Convergence:
    """The error shrinks by the discount in each step, until rounding or merging stops it."""

    def __init__(
        self, objective: Objective, approximation: Exact, stall: tuple[float, float]
    ) -> None:
        self._objective = objective
        self._approximation = approximation
        self._best, self._steps_since_best = stall

    @property
    def stall(self) -> tuple[float, float]:
        return self._best, self._steps_since_best

    def is_reached(self, iterate: Iterate) -> bool:
        outlook = iterate.outlook(iterate.centre())
        error = outlook.error()
        if error == math.inf:  # the states that are worth -inf are still spreading
            return False
        if error <= self._approximation.tolerance(outlook):
            return True
        patience = self._objective.weight_of(math.inf)
        reducible = error - iterate.rounding * patience
        self._steps_since_best += 1
        if reducible < self._best * (1 - 0.1 / patience):
            self._best, self._steps_since_best = reducible, 0
        return reducible <= 0 or self._steps_since_best > 2 + 2 * patience
