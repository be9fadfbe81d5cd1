"""Under a time limit or `--gap`: solve exactly while that may succeed, and else by the anytime solver."""

import gc
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from planner.diagrams.manager import OutOfTime
from planner.mdp import resume
from planner.mdp.criteria import Discounted, FiniteHorizon
from planner.mdp.options import ANYTIME
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.value_iteration import ValueIteration
from planner.model.matrices import matrices_of
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import Status


class Tuning(NamedTuple):
    """Shares are of the time limit."""

    least_seconds: float = 5  # of a limit that is worth sharing
    exact_share: float = 0.5  # which exact solving has in any case
    quick_share: float = 0.01  # backups that take no longer are steady progress
    last_share: float = 0.1  # which is too little for the anytime solver
    small_model: float = 1e9  # states times actions times steps, which `--gap` solves exactly


TUNING = Tuning()


class AnytimePortfolio(Solver):
    def __init__(self, task: Task) -> None:
        self._task = task
        self._solver: Solver = ValueIteration(task)

    @staticmethod
    def supports(task: Task) -> bool:
        model, _, options, *_ = task
        if options.asks_for_anytime:
            return True
        is_open = options.solver == "auto" and not (options.named_backend or options.all_states)
        is_open = is_open and not matrices_of(model)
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
        is_asked = task.options.solver == ANYTIME or (
            task.earlier and resume.is_learned(task.earlier)
        )
        if not is_asked and (task.options.time_limit or _is_small(task)):
            with suppress(OutOfTime, MemoryError):
                yield from self._exact_steps()
                return
            if task.limits.seconds_left < TUNING.last_share * (task.options.time_limit or 0):
                raise OutOfTime
        if task.earlier and not resume.is_learned(task.earlier):
            task = task._replace(earlier=None)
        from planner.mdp.anytime.solver import Anytime

        self._solver = Anytime(task)
        task.limits.reserve(0, 0)
        task.limits.stop_kernel_in(math.inf)
        gc.collect()
        yield from self._solver.steps()

    def _exact_steps(self) -> Iterator[Progress]:
        """After its share of the time, value iteration goes on only while its backups are quick,
        or are on course to end in time."""
        limits, horizon = self._task.limits, self._task.criterion.horizon
        seconds, last = limits.seconds_left, time.monotonic()
        sure = last + TUNING.exact_share * seconds
        limits.stop_kernel_in(TUNING.exact_share * seconds)
        for progress in self._solver.steps():
            duration, last = time.monotonic() - last, time.monotonic()
            is_on_course = duration * (horizon - progress.iteration) <= limits.seconds_left
            if is_on_course or duration <= TUNING.quick_share * seconds:
                patience = max(4 * duration, 4 * TUNING.quick_share * seconds)
                limits.stop_kernel_in(max(sure - last, patience))
            yield progress
        limits.stop_kernel_in(math.inf)

    def result(self, status: Status) -> Result:
        return self._solver.result(status)


def _suits(task: Task) -> bool:
    is_finite = not (task.model.is_hybrid or task.model.observations or task.model.budgets)
    return is_finite and type(task.criterion) in (FiniteHorizon, Discounted)


def _is_small(task: Task) -> bool:
    steps = min(task.criterion.horizon, 10 * task.criterion.weight_of(task.criterion.horizon))
    return task.model.state_count <= TUNING.small_model / max(
        1, steps * len(task.model.action_names)
    )
