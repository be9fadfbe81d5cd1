"""Policy search as a solver. It needs no list of states or of actions, and proves little."""

import math
from collections.abc import Iterator
from typing import cast

from planner.mdp.options import POLICY_SEARCH
from planner.mdp.policy_search.bounds import proven_bounds
from planner.mdp.policy_search.schedule import Schedule
from planner.mdp.policy_search.shapes import Shape
from planner.mdp.policy_search.simulator import Simulator
from planner.mdp.solver import Result, Solver, Task
from planner.model.variables import Variable
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import Status
from planner.solution.searched import SampledValues
from planner.solution.stages import DiagramPolicy, DiagramValues, Stages
from planner.solution.summary import Summary

JOINT_ACTION = "joint action"

# Interval arithmetic is slow, so it waits for this much work and needs this long, for each register.
_WORK_OF_A_BOUND, _SECONDS_FOR_A_BOUND = 2e6, 3e-3
_WORK_OF_A_LAST_ESTIMATE = 3e8
_SECONDS_TO_WARN = 10
_WARNING = "policy search may never end; a --time-limit or Ctrl-C saves the best policy so far"


class PolicySearch(Solver):
    """Searches for a good policy by simulation. Without a time limit, its course depends only on
    counted work."""

    def __init__(self, task: Task, known: Summary | None = None) -> None:
        """`known` has the bounds that another run has proven."""
        self._task, self._lower, self._upper = task, -math.inf, math.inf
        if known and (low := known.get("lower")) is not None:
            self._lower, self._upper = low, cast(float, known["upper"])
        self._schedule: Schedule | None = None
        self._controls: list[Variable] = []

    def steps(self) -> Iterator[Progress]:
        model, _, options, _, earlier = task = self._task
        if earlier and not options.time_limit and options.gap is None:
            exact = ", or --solver value-iteration to solve exactly from the start"
            raise InputError(
                "the earlier run searched for a policy, which has no end; give a --time-limit"
                + exact * (not model.observations)
            )
        if task.limits.seconds_left == math.inf:
            task.limits.warn_in(_SECONDS_TO_WARN, _WARNING)
        simulator = Simulator(task)
        self._controls = [control.variable for control in simulator.step.controls]
        self._schedule = Schedule(task, simulator)
        size, is_bounded = len(simulator.step.builder.initial), not model.initial
        for count, _ in enumerate(self._schedule.steps(), 1):
            is_due = options.gap is not None or simulator.work > _WORK_OF_A_BOUND * size
            if is_due and not is_bounded and task.limits.seconds_left > _SECONDS_FOR_A_BOUND * size:
                low, high = proven_bounds(model, task.criterion)
                self._lower, self._upper = max(low, self._lower), min(high, self._upper)
                is_bounded = True
            if options.gap is not None and not (options.time_limit or self._upper < math.inf):
                raise InputError(
                    f"no bound is known for {model.source.name}, so --gap would never end; "
                    "give a --time-limit"
                )
            if self._is_close(simulator.is_certain):  # which may be the luck of a few episodes
                self._schedule.contest.refine_estimate(_WORK_OF_A_LAST_ESTIMATE)
            yield Progress(count, self._described, is_done := self._is_close(simulator.is_certain))
            if is_done:
                return

    def _mean(self) -> float:
        assert self._schedule and self._schedule.contest.best
        return self._schedule.contest.best.estimate["mean"]

    def _is_close(self, is_certain: bool) -> bool:
        """Without `--gap`, a run ends only if the policy surely earns the bound."""
        gap, mean = self._task.options.gap, self._mean()
        if not math.isfinite(mean) or (gap is None and not is_certain):
            return False
        return self._upper - mean <= (gap or 0) * abs(mean) + 1e-9 * max(1, abs(mean))

    def _described(self) -> str:
        sign = 1 - 2 * self._task.model.minimizes
        return f"estimate {sign * self._mean():.6g}  bound {sign * self._upper:.6g}"

    def result(self, status: Status) -> Result:
        model, criterion, _, _, earlier = self._task
        figures = Summary(backend="learned", solver=POLICY_SEARCH)
        actions = ([JOINT_ACTION], [self._controls]) if model.concurrency else None
        if model.initial:
            figures |= Summary(lower=self._lower, upper=self._upper)
        if not (self._schedule and (best := self._schedule.contest.best)):
            if earlier:
                figures = earlier.in_rewards | Summary(resumed_from=earlier.summary["iterations"])
                kept = earlier.actions, earlier.action_parameters
                figures["status"] = status.value
                return Result(figures, earlier.policy, earlier.value_function, None, kept)
            nothing = Stages([], criterion.horizon == math.inf)
            figures |= Summary(backend_reason="no episode was simulated yet")
            return Result(figures, DiagramPolicy(nothing), DiagramValues(nothing), None, actions)
        size = len(best.policy.weights)
        figures |= Summary(iterations=self._schedule.rounds, value_nodes=size, policy_nodes=size)
        figures |= Summary(backend_reason=f"the policy {Shape(**best.policy.shape)}")
        figures |= Summary(resumed_from=earlier.summary["iterations"] if earlier else 0)
        if model.initial:
            value = min(max(best.estimate["mean"], self._lower), self._upper)
            figures |= Summary(value=value, estimate=best.estimate)
        return Result(figures, best.policy, SampledValues(best.policy), None, actions)
