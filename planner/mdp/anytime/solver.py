"""`--solver anytime`: policies and upper bounds are improved in turn, until they are close."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from planner.compiler.problem import compile_problem
from planner.mdp.anytime.rewards import magnitude
from planner.mdp.anytime.schedule import Schedule
from planner.mdp.anytime.simulator import Simulator, States
from planner.mdp.solver import Result, Solver, Task
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import LimitReached, Status
from planner.solution.learned import (
    LearnedPolicy,
    LearnedStages,
    LearnedTerms,
    LearnedValues,
)
from planner.solution.stages import DiagramPolicy, DiagramValues, Stages
from planner.solution.summary import Summary

_LEAST_WORK, _SHARE_OF_WORK = 1e8, 0.1  # for the estimate with which a run ends


class Anytime(Solver):
    """The anytime solver. Without a time limit, its course depends only on counted work."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._schedule: Schedule | None = None
        self._least_scale = 0.0  # that the gap is measured against, where the optimum is near 0

    @staticmethod
    def supports(task: Task) -> bool:
        """`AnytimePortfolio` decides when this runs."""
        return False

    def steps(self) -> Iterator[Progress]:
        model, criterion, options, limits, *_ = self._task
        if options.gap is not None and not model.initial:
            raise InputError(f"--gap is about the first state, and {model.source.name} has none")
        problem = compile_problem(model, limits.budget)
        if options.all_states:
            problem.check_all_states()
        simulator = Simulator(problem, criterion, options.thread_count)
        self._least_scale = 1e-3 * min(1.0, magnitude(simulator))
        self._schedule = schedule = Schedule(self._task, simulator)
        for count, _ in enumerate(schedule.steps(), 1):
            if self._is_close():  # which a few lucky episodes must not decide
                schedule.selection.refine_estimate(
                    max(_LEAST_WORK, _SHARE_OF_WORK * simulator.work)
                )
            yield Progress(count, self._described, is_done := self._is_close())
            if is_done:
                return
        raise LimitReached(Status.TIME_LIMIT)  # too little of it is left for any further part

    def _is_close(self) -> bool:
        """Without `--gap`, a run ends only if its bound is exact, and the estimate agrees with it."""
        schedule, gap = self._schedule, self._task.options.gap
        assert schedule and schedule.selection.best
        estimate = schedule.selection.best.estimate
        if estimate["mean"] == -math.inf:  # which is optimal only if no policy does better
            return schedule.upper == -math.inf
        noise = 1e-6 * max(abs(schedule.upper), self._least_scale)
        if gap is not None:
            return schedule.upper - estimate["mean"] <= gap * abs(estimate["mean"]) + noise
        is_exact = schedule.upper - schedule.lower <= 100 * noise
        return (
            is_exact and schedule.upper - estimate["mean"] <= 2 * estimate["stderr"] + 100 * noise
        )

    def _described(self) -> str:
        assert self._schedule and self._schedule.selection.best
        mean, upper = self._schedule.selection.best.estimate["mean"], self._schedule.upper
        sign, gap = (
            1 - 2 * self._task.model.minimizes,
            (upper - mean) / abs(mean) if mean else math.inf,
        )
        return f"estimate {sign * mean:.6g}  bound {sign * upper:.6g}  gap {max(0, gap):.1%}"

    def result(self, status: Status) -> Result:
        schedule, horizon = self._schedule, self._task.criterion.horizon
        figures = Summary(backend="learned", solver="anytime")
        if not (schedule and schedule.is_ready and (best := schedule.selection.best)):
            nothing = Stages([], horizon == math.inf)
            figures |= Summary(backend_reason="no episode was simulated yet")
            return Result(figures, DiagramPolicy(nothing), DiagramValues(nothing))
        size = best.terms.weights.size
        figures |= Summary(iterations=schedule.rounds, value_nodes=size, policy_nodes=size)
        figures |= Summary(backend_reason=f"the policy {best.origin}")
        if earlier := self._task.earlier:
            figures |= Summary(resumed_from=earlier.summary["iterations"])
        if self._task.model.initial:
            value = min(max(best.estimate["mean"], schedule.lower), schedule.upper)
            figures |= Summary(
                value=value, lower=schedule.lower, upper=schedule.upper, estimate=best.estimate
            )
            figures["backend_reason"] += f", and the bound comes from {schedule.origin_of_bound}"
        terms = best.terms
        if not terms.weights.any():  # a plain policy has learned nothing of what later steps earn
            terms = _levelled(terms, schedule.first_sample, horizon, best.estimate["mean"])
        stages = LearnedStages(terms, horizon)
        return Result(figures, LearnedPolicy(stages), LearnedValues(stages))


def _levelled(terms: LearnedTerms, first: States, horizon: float, mean: float) -> LearnedTerms:
    """Give each later step the same reward, so that the first states are worth `mean`."""
    rewards = terms.action_values(first, 1)[0].max(axis=1)
    is_alive = rewards > np.finfo(float).min
    if not (is_alive.any() and terms.discount and horizon > 1 and math.isfinite(mean)):
        return terms
    later = (mean / is_alive.mean() - rewards[is_alive].mean()) / terms.discount
    steps = np.cumsum(terms.discount ** np.arange(len(terms.offsets)))
    return replace(terms, offsets=later * steps / steps[-1])
