"""Under a time limit or `--gap`: solve exactly while that may succeed, and else by the anytime solver."""

import gc
import math
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple, cast

from planner.diagrams.manager import OutOfTime
from planner.mdp import resume
from planner.mdp.anytime.exact_turn import exact_steps
from planner.mdp.criteria import Discounted, FiniteHorizon
from planner.mdp.options import ANYTIME
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.value_iteration import ValueIteration
from planner.model.matrices import matrices_of
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.limits import GaveWay
from planner.runtime.status import LimitReached, Status
from planner.solution.stages import DiagramPolicy, DiagramValues, Stages
from planner.solution.summary import Summary

if TYPE_CHECKING:
    from planner.mdp.anytime.partner import Partner
    from planner.mdp.anytime.solver import Anytime
    from planner.mdp.anytime.standing import Standing


class Tuning(NamedTuple):
    """Shares are of the time limit."""

    least_seconds: float = 3  # of a limit that is worth sharing
    last_share: float = 0.1  # which is too little for the anytime solver
    small_model: float = 1e9  # states times actions times steps, which `--gap` solves exactly
    huge_model: float = 1e9  # states, above which slow exact solving brings a warning
    least_memory: float = 2e9  # for two processes


TUNING = Tuning()

_SECONDS_OF_A_NAP = 0.05


class AnytimePortfolio(Solver):
    """If value iteration gives way, what it has proven by then is kept. Under a time limit and on
    several cores, a partner process works on the policy from the start."""

    def __init__(self, task: Task) -> None:
        if task.model.objective and task.model.objective.kind != "total":
            raise InputError(
                "the anytime solver cannot answer this property; leave out --solver and --gap"
            )
        self._task = task
        self._goes_on = bool(task.earlier and resume.is_learned(task.earlier))
        self._anytime_task = task if self._goes_on else task._replace(earlier=None)
        self._iteration: ValueIteration | None = None  # while it runs
        self._exact: Result | None = None  # of value iteration, once that has given way
        self._anytime: Anytime | None = None
        self._partner: Partner | None = None

    @staticmethod
    def supports(task: Task) -> bool:
        model, _, options, *_ = task
        if options.asks_for_anytime:
            return True
        is_open = options.solver == "auto" and not (options.named_backend or options.all_states)
        is_open = is_open and options.gives_way and not matrices_of(model)
        is_exact = not (options.approx or options.approx_step or options.max_nodes)
        if task.earlier:
            return resume.is_learned(task.earlier) and options.solver == "auto"
        if not (is_open and is_exact and model.initial and _suits(task)):
            return False
        if _has_no_end(task):
            return model.state_count > TUNING.huge_model
        return (options.time_limit or 0) >= TUNING.least_seconds

    def steps(self) -> Iterator[Progress]:
        task, options = self._task, self._task.options
        if not _suits(task):
            raise InputError(
                "the anytime solver needs finite variables, no observations, no budgets, and a finite "
                "horizon or a discount; leave out --solver and --gap"
            )
        if self._goes_on and not options.asks_for_anytime and _has_no_end(task):
            raise InputError(
                "the earlier run went over to the anytime solver, which needs a --time-limit or a "
                "--gap to end; or give --solver value-iteration to solve exactly from the start"
            )
        is_asked = options.solver == ANYTIME or self._goes_on
        is_exact_first = not is_asked and (
            options.gap is None or not _has_no_end(task) or _is_small(task)
        )
        try:
            if _wants_a_partner(task):
                from planner.mdp.anytime.partner import Partner

                with suppress(OSError):  # with no further process or file, this one does all
                    self._partner = Partner(self._anytime_task, is_exact_first)
            if not (is_exact_first and (yield from self._exact_steps())):
                yield from self._anytime_steps()
        finally:
            if self._partner:
                self._partner.stop()

    def _exact_steps(self) -> Generator[Progress, None, bool]:
        """Tells whether they have solved the model."""
        task, partner, self._iteration = self._task, self._partner, ValueIteration(self._task)
        try:
            yield from exact_steps(
                task, self._iteration, partner.pause if partner else lambda _: None
            )
            return True
        except (GaveWay, MemoryError):
            if task.options.gap is None and _has_no_end(task):
                raise
        if task.limits.seconds_left < TUNING.last_share * (task.options.time_limit or 0):
            raise OutOfTime
        with suppress(MemoryError):
            self._exact = self._iteration.result(Status.CHECKPOINT)
        self._iteration = None
        task.limits.reserve(0, 0)
        gc.collect()
        return False

    def _anytime_steps(self) -> Iterator[Progress]:
        from planner.mdp.anytime.schedule import Focus
        from planner.mdp.anytime.solver import Anytime

        task, partner, count = self._task, self._partner, 0
        late, threads = (
            TUNING.last_share * (task.options.time_limit or 0),
            task.options.thread_count,
        )

        def focus() -> Focus:
            is_shared = partner and (partner.is_running() or task.limits.seconds_left < late)
            return Focus.BOUNDS if is_shared else Focus.BOTH

        if partner:
            partner.pause(0)
        self._anytime = Anytime(self._anytime_task, focus, threads - threads // 2 * bool(partner))
        for count, is_done in enumerate(self._anytime.steps(), 1):
            yield Progress(count, self._described, is_done)
            if is_done:
                return
        while partner and partner.is_running():
            time.sleep(_SECONDS_OF_A_NAP)
            yield Progress(count, self._described)
        raise LimitReached(Status.TIME_LIMIT)  # too little of it is left for any further part

    def _standing(self) -> "Standing | None":
        found = [s for each in (self._anytime, self._partner) if each and (s := each.standing())]
        return reduce(lambda first, second: first.joined(second), found) if found else None

    def _described(self) -> str:
        return standing.described(self._task) if (standing := self._standing()) else "compiling"

    def result(self, status: Status) -> Result:
        if self._partner and status is not Status.CHECKPOINT:
            self._partner.stop()
        exact = self._iteration.result(status) if self._iteration else self._exact
        is_settled = status not in (Status.TIME_LIMIT, Status.MEMORY_LIMIT, Status.INTERRUPTED)
        standing = None if self._iteration and is_settled else self._standing()
        if exact and not standing:
            return exact
        if not standing:
            nothing = Stages([], self._task.criterion.horizon == math.inf)
            figures = Summary(
                backend="learned", solver=ANYTIME, backend_reason="no episode was simulated yet"
            )
            return Result(figures, DiagramPolicy(nothing), DiagramValues(nothing))
        learned = standing.result(self._anytime_task)
        return _joined(exact, learned, status) if exact and not exact.policy.is_empty else learned


def _joined(exact: Result, learned: Result, status: Status) -> Result:
    """The tighter bounds, with the exact policy if that is proven to be closer."""
    both = exact.figures, learned.figures
    lower = max(cast(float, each["lower"]) for each in both)
    upper = min(cast(float, each["upper"]) for each in both)
    bounds, estimate = Summary(lower=lower, upper=upper), learned.figures["estimate"]
    loss = upper - estimate["mean"] + 2 * estimate["stderr"]
    if status is not Status.SOLVED and exact.figures["policy_loss_bound"] <= max(0.0, loss):
        return exact._replace(figures=exact.figures | bounds)
    if upper < cast(float, learned.figures["upper"]):
        reason = f"{learned.figures['backend_reason']}; the exact backups gave a tighter one"
        bounds |= Summary(backend_reason=reason)
    bounds |= Summary(value=min(max(estimate["mean"], lower), upper))
    return learned._replace(figures=learned.figures | bounds)


def _suits(task: Task) -> bool:
    is_finite = not (task.model.is_hybrid or task.model.observations or task.model.budgets)
    return is_finite and type(task.criterion) in (FiniteHorizon, Discounted)


def _has_no_end(task: Task) -> bool:
    return task.limits.seconds_left == math.inf


def _is_small(task: Task) -> bool:
    steps = min(task.criterion.horizon, 10 * task.criterion.weight_of(task.criterion.horizon))
    return task.model.state_count <= TUNING.small_model / max(
        1, steps * len(task.model.action_names)
    )


def _wants_a_partner(task: Task) -> bool:
    """A run that ends by its gap has none, as its result must not depend on the number of cores."""
    has_room = task.options.thread_count > 1 and task.limits.most_bytes >= TUNING.least_memory
    return has_room and task.options.gap is None and not (_has_no_end(task) or _is_small(task))
