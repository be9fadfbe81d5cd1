"""Under a time limit or `--gap`: solve exactly while that may succeed, and else by the anytime solver."""

import gc
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, cast

from planner.diagrams.manager import OutOfTime
from planner.mdp import resume
from planner.mdp.bellman.backends import solved_states
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.criteria import Discounted, FiniteHorizon
from planner.mdp.options import ANYTIME
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.value_iteration import ValueIteration
from planner.model.matrices import matrices_of
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import Status
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    """Shares are of the time limit."""

    least_seconds: float = 5  # of a limit that is worth sharing
    exact_share: float = 0.5  # which exact solving has in any case
    quick_share: float = 0.01  # backups that take no longer are steady progress
    last_share: float = 0.1  # which is too little for the anytime solver
    small_model: float = 1e9  # states times actions times steps, which `--gap` solves exactly


TUNING = Tuning()


class AnytimePortfolio(Solver):
    """If value iteration gives way, what it has proven by then is kept."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._solver: Solver = ValueIteration(task)
        self._exact: Result | None = None  # of value iteration, once that has given way

    @staticmethod
    def supports(task: Task) -> bool:
        model, _, options, *_ = task
        if options.asks_for_anytime:
            return True
        is_open = options.solver == "auto" and not (options.named_backend or options.all_states)
        is_open = is_open and options.gives_way and not matrices_of(model)
        is_exact = not (options.approx or options.approx_step or options.max_nodes)
        has_time = TUNING.least_seconds <= (options.time_limit or 0) < math.inf
        if task.earlier:
            return resume.is_learned(task.earlier) and options.solver == "auto"
        return is_open and is_exact and has_time and bool(model.initial) and _suits(task)

    def steps(self) -> Iterator[Progress]:
        task = self._task
        if not _suits(task):
            raise InputError(
                "the anytime solver needs finite variables, no observations, no budgets, and a finite "
                "horizon or a discount; leave out --solver and --gap"
            )
        if not (task.options.asks_for_anytime or task.options.time_limit):
            raise InputError(
                "the earlier run went over to the anytime solver, which needs a --time-limit or a "
                "--gap to end; or give --solver value-iteration to solve exactly from the start"
            )
        goes_on = task.earlier and resume.is_learned(task.earlier)
        is_asked = task.options.solver == ANYTIME or goes_on
        if not is_asked and (task.options.time_limit or _is_small(task)):
            with suppress(OutOfTime, MemoryError):
                yield from self._exact_steps()
                return
            if task.limits.seconds_left < TUNING.last_share * (task.options.time_limit or 0):
                raise OutOfTime
            task.limits.stop_kernel_in(math.inf)
            with suppress(MemoryError):
                self._exact = self._solver.result(Status.CHECKPOINT)
        from planner.mdp.anytime.solver import Anytime

        self._solver = Anytime(task if goes_on else task._replace(earlier=None))
        task.limits.reserve(0, 0)
        gc.collect()
        yield from self._solver.steps()

    def _exact_steps(self) -> Iterator[Progress]:
        """After its share of the time, value iteration goes on only while its backups are quick,
        or are on course to end in time."""
        limits, iteration = self._task.limits, cast(ValueIteration, self._solver)
        seconds, last = limits.seconds_left, time.monotonic()
        sure = last + TUNING.exact_share * seconds
        limits.stop_kernel_in(TUNING.exact_share * seconds)
        states = solved_states(self._task, is_evaluation=False)
        if not isinstance(states, FiniteStates):  # arrays are chosen only where they will finish
            limits.stop_kernel_in(math.inf)
            yield from iteration.steps_on(states)
            return
        criterion, error = self._task.criterion, math.inf
        for progress in iteration.steps_on(states):
            duration, last = time.monotonic() - last, time.monotonic()
            if (left := criterion.horizon - progress.iteration) == math.inf:
                left = _backups_left(error, error := iteration.least_error(), criterion.tolerance)
            is_on_course = duration * left <= limits.seconds_left
            if is_on_course or duration <= TUNING.quick_share * seconds:
                patience = max(4 * duration, 4 * TUNING.quick_share * seconds)
                limits.stop_kernel_in(max(sure - last, patience))
            yield progress
        limits.stop_kernel_in(math.inf)

    def result(self, status: Status) -> Result:
        result = self._solver.result(status)
        if not self._exact or self._exact.policy.is_empty:
            return result
        if result.policy.is_empty:
            return self._exact
        exact, learned = self._exact.figures, result.figures
        lower = max(cast(float, each["lower"]) for each in (exact, learned))
        upper = min(cast(float, each["upper"]) for each in (exact, learned))
        bounds, estimate = Summary(lower=lower, upper=upper), learned["estimate"]
        loss = upper - estimate["mean"] + 2 * estimate["stderr"]
        if status is not Status.SOLVED and exact["policy_loss_bound"] <= max(0.0, loss):
            return self._exact._replace(figures=exact | bounds)
        if upper < cast(float, learned["upper"]):
            reason = f"{learned['backend_reason']}; the exact backups gave a tighter one"
            bounds |= Summary(backend_reason=reason)
        bounds |= Summary(value=min(max(estimate["mean"], lower), upper))
        return result._replace(figures=learned | bounds)


def _backups_left(before: float, error: float, tolerance: float) -> float:
    """How many more backups meet the tolerance, if each shrinks the error as the last one did."""
    if error <= tolerance:
        return 1
    is_shrinking = tolerance > 0 and error < before < math.inf
    return math.log(tolerance / error, error / before) if is_shrinking else math.inf


def _suits(task: Task) -> bool:
    is_finite = not (task.model.is_hybrid or task.model.observations or task.model.budgets)
    return is_finite and type(task.criterion) in (FiniteHorizon, Discounted)


def _is_small(task: Task) -> bool:
    steps = min(task.criterion.horizon, 10 * task.criterion.weight_of(task.criterion.horizon))
    return task.model.state_count <= TUNING.small_model / max(
        1, steps * len(task.model.action_names)
    )
