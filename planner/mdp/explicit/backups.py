"""Total and average reward by plain backups, on a table or on diagrams.

Backups alone can prove the average reward if it is the same in all states, and the total reward if
every loop loses something. Where they stop making progress, they give up, and graph search is needed.
"""

import math
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from planner.compiler.problem import Problem
from planner.diagrams.algebra import ROUNDING, ValueBounds
from planner.diagrams.manager import TIE, Add, nonzero
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.table.dense import Table
from planner.mdp.backups import Backup, Choice, FixedPolicy, SolvedStates
from planner.mdp.bellman.backends import bellman_for
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.criteria import Average
from planner.mdp.explicit.chains import DAMPING
from planner.mdp.explicit.cuts import Cuts
from planner.mdp.solver import Result, Task
from planner.runtime.driver import Progress
from planner.runtime.status import Status
from planner.solution.stages import DiagramPolicy, DiagramValues, Stage, Stages
from planner.solution.summary import Summary

if TYPE_CHECKING:
    from planner.mdp.bellman.array_states import ArrayStates


class Tuning(NamedTuple):
    patience: int = 60  # backups in which the residual must fall, or half of all if that is more
    progress: float = 0.9  # the factor by which it must fall
    quick_progress: float = 0.3  # the same, where listing the states is cheap
    first_margin: float = 1e-3  # of the tolerance, in each step of the total


TUNING = Tuning()


class _Proven(NamedTuple):
    backup: Backup  # its rule earns the lower bound
    values: ValueBounds[Any]  # relative values, if there is a gain
    gain: tuple[float, float] | None = None


class Backups:
    """Value iteration with no discount, for the best policy or for a given one."""

    def __init__(
        self, task: Task, states: SolvedStates, policy: FixedPolicy | None, cuts: Cuts
    ) -> None:
        self._task, self._rule = task, policy(1) if policy else Choice.GREEDY
        self._states, self._cuts = states, cuts
        self._bellman = bellman_for(self._states, task, None, math.inf)
        self._proven: _Proven | None = None
        self._least, self._least_at = math.inf, 0
        self.iterations, self.name = 0, "add"

    def steps(self, is_hasty: bool) -> Generator[Progress, None, bool]:
        """Tells whether the task is solved. A hasty run gives up unless it converges quickly."""
        progress = TUNING.quick_progress if is_hasty else TUNING.progress
        is_average = isinstance(self._task.criterion, Average)
        for residual in self._average() if is_average else self._total():
            self.iterations += 1
            line = f"iteration {self.iterations}  {self.name}  residual {residual:.3g}"
            yield Progress(self.iterations, line.__str__)
            if residual < progress * self._least:
                self._least, self._least_at = residual, self.iterations
            patience = TUNING.patience if is_hasty else max(TUNING.patience, self.iterations / 2)
            if self.iterations - self._least_at > patience:
                return False
        return True

    def _average(self) -> Iterator[float]:
        """Relative value iteration. The gain lies within what a backup adds (Odoni 1969)."""
        values = self._bellman.zero()
        while True:
            backup, low, high, rounding = self._backup(values)
            before, after, algebra = backup.before.lower, backup.after.lower, backup.after.algebra
            if algebra.bounds(after)[0] > -math.inf:
                self._proven = _Proven(backup, backup.before, (low - rounding, high + rounding))
                if (high - low) / 2 <= max(self._allowed(max(low, -high)) - rounding, rounding):
                    return
            drift = 0.0 if self._states.has_terminals or low == -math.inf else (low + high) / 2
            mixed = before * (1 - DAMPING) + after * DAMPING + -DAMPING * drift
            values = ValueBounds(algebra, mixed, mixed)
            self._bellman.tune(backup.before, values, math.inf)
            yield high - low if self._proven and self._proven.backup is backup else math.inf

    def _total(self) -> Iterator[float]:
        """Two runs, in which each step is paid a margin more or less. Once neither moves outwards by
        more than half of that, every loop loses, and the value lies between them."""
        lifted = self._busy()
        lower = upper = self._bellman.zero()
        share, drift = TUNING.first_margin, 0.0
        while True:
            (below, *_, rounding), (above, *_, more) = self._backup(lower), self._backup(upper)
            if (algebra := above.after.algebra) is not below.after.algebra:
                continue  # the backend has changed between the two
            size = max(map(abs, algebra.finite_range(below.before.lower)))
            least, allowed = 8 * max(rounding, more), self._allowed(size)
            paid = lifted(algebra) * (margin := max(share * allowed, least))
            raised, sunk = above.after.lower + paid, below.after.lower + paid * -1
            rise = algebra.difference(raised, above.before.lower)[1]
            fall = algebra.difference(below.before.lower, sunk)[1]
            # Only an affine diagram rounds the values of the states that are at rest.
            drift += max(rounding, more) * (algebra.name == "aadd")
            if max(rise, fall) <= margin / 2 and algebra.bounds(sunk)[0] > -math.inf:
                found = ValueBounds(algebra, below.before.lower, above.before.lower, drift)
                self._proven = _Proven(below, found)
                if found.error() <= allowed or margin <= least:
                    return
                share *= allowed / found.error() / 2
                self._least = math.inf
            lower, upper = (ValueBounds(algebra, end, end) for end in (sunk, raised))
            self._bellman.tune(above.before, upper, math.inf)
            yield max(rise, fall, margin / 8)

    def _backup(self, values: ValueBounds[Any]) -> tuple[Backup, float, float, float]:
        """Also gives the least and the most that it added, and a bound on their error."""
        backup = self._bellman.backup(values, self.iterations + 1, self._rule)
        before, after, algebra = backup.before, backup.after, backup.after.algebra
        self.name, size = algebra.name, before.magnitude() + after.magnitude()
        rounding = (
            backup.rounding + self._cuts.noise + (TIE + 4 * ROUNDING + 2 * self._cuts.chance) * size
        )
        low, high = algebra.difference(after.lower, before.lower)
        if self._states.has_terminals:
            low, high = min(low, 0), max(high, 0)
        return backup, low, high, rounding

    def _allowed(self, size: float) -> float:
        """The error that may be left, if some optimal value is known to have this size."""
        options, tolerance = self._task.options, self._task.criterion.tolerance
        if not options.approx:
            return tolerance
        promised = options.approx * max(0.0, size)
        return promised if options.tolerance is None else min(promised, tolerance)

    def _busy(self) -> Callable[[Any], Any]:
        """For an algebra, gives a function that is 0 where the value is known to be 0, and else 1."""
        if isinstance(states := self._states, FiniteStates):
            is_known = self._cuts.change_nothing
            busy = self._busy_states(states.problem) if is_known else 1 - states.problem.terminal
            return cache(lambda algebra: algebra.lift([busy]))
        arrays = cast("ArrayStates", states)
        arrays.algebra.fill(goes_on := np.where(arrays.problem.is_terminal, 0.0, 1.0))
        return lambda _: Table(goes_on)

    @staticmethod
    def _busy_states(problem: Problem) -> Add:
        """The states from which a reward may still come."""
        manager = problem.manager
        alive, busy = 1 - problem.terminal, manager.zero
        for action in problem.actions:
            terms = [manager.zero, *problem.shared_reward, *action.reward]
            low, high = map(sum, zip(*[term.bounds() for term in terms], strict=True))
            pays = nonzero(sum(terms, manager.zero)) if low <= 0 <= high else manager.one
            busy = busy.maximum(pays * action.legal * alive)
        while not ((alive - busy) * manager.care).equals(0):
            wider = busy
            for action in problem.actions:
                leads = nonzero(manager.expectation(busy, action.step))
                wider = wider.maximum(leads * action.legal * alive)
            if ((wider - busy) * manager.care).equals(0):
                break
            busy = wider
        return busy

    def result(self, status: Status) -> Result | None:
        """The last bounds that were proven, if any were."""
        if not self._proven:
            return None
        (backup, values, gain), states = self._proven, self._states
        algebra, middle = values.algebra, values.middle()
        rule, value = backup.rule.export(), algebra.export(middle)
        least: float | None
        most: float | None
        if gain:
            low, high = gain
            least = most = centre = (low + high) / 2
            means = (low, centre, high) if self._task.model.initial else None
            error, loss, gains = (high - low) / 2, high - low, StoredDiagram.constant(centre)
        else:
            rounding = 4 * ROUNDING * values.magnitude()
            if means := states.initial_value(values):
                means = means[0] - values.slack, means[1], means[2] + values.slack
            error, loss, gains = values.error() + rounding, 2 * (values.error() + rounding), None
            least, most = states.extremes(values, cast(StoredDiagram, value))
        figures = Summary(
            error_bound=error,
            policy_loss_bound=loss,
            min=least,
            max=most,
            iterations=max(1, self.iterations),
            backend=algebra.name,
            backend_reason=self._bellman.reason,
            solved_states=states.coverage.kind,
            solved_state_count=states.coverage.size,
            value_nodes=value.size,
            policy_nodes=rule.size,
        )
        if means:
            mean = means[1] if status is Status.SOLVED else None
            figures |= Summary(lower=means[0], value=mean, upper=means[2])
        stages = Stages([Stage(rule, value, error, states.diagram())], is_stationary=True)
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages, gains))
