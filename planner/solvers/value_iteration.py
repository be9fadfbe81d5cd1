"""Value iteration on an enclosure of the optimal value."""

import math
from collections.abc import Iterator

from planner.diagrams.algebra import Enclosure, F
from planner.solvers.approximation import Exact
from planner.solvers.bellman import Bellman
from planner.solvers.iterate import Iterate
from planner.solvers.options import Objective


def value_iteration(
    bellman: Bellman[F], objective: Objective, approximation: Exact[F]
) -> Iterator[Iterate[F]]:
    """Back up to the horizon or, if that is infinite, until the proven error is small enough."""
    zero = bellman.algebra.lift([])
    known = Enclosure(zero, zero)
    has_terminals = not bellman.problem.terminal.equals(0)
    first_step = None
    progress = _Progress(objective.discount)
    steps = 0
    while steps < objective.horizon:
        steps += 1
        below = bellman.backup(known.lower)
        above = below if known.is_thin else bellman.backup(known.upper)
        rounding = max(below.rounding, above.rounding)
        backed_up = Enclosure(below.value, above.value, objective.discount * known.slack + rounding)
        after = approximation.after_backup(backed_up)
        iterate = Iterate(
            objective,
            has_terminals,
            steps,
            known,
            backed_up,
            after,
            below.policy,
            rounding,
            first_step,
        )
        yield iterate
        if objective.horizon == math.inf:
            outlook = iterate.outlook(iterate.centre())
            error = outlook.error()
            if error <= approximation.tolerance(outlook):
                return
            if progress.has_stalled(error - rounding * objective.weight_of(math.inf)):
                return
        known, first_step = after, iterate.one_step_bounds()


class _Progress:
    """Notices when rounding or merging has stopped the error from shrinking by the discount."""

    def __init__(self, discount: float) -> None:
        self._discount = discount
        self._best = math.inf
        self._steps_since_best = 0

    def has_stalled(self, error: float) -> bool:
        if error == math.inf:  # the states that are worth -inf are still spreading
            return False
        self._steps_since_best += 1
        if error < self._best * (1 - (1 - self._discount) / 10):
            self._best, self._steps_since_best = error, 0
        return error <= 0 or self._steps_since_best > 2 + 2 / (1 - self._discount)
