"""`--solver anytime`: policies and upper bounds are improved in turn, until they are close."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from planner.compiler.problem import compile_problem
from planner.mdp.anytime.rewards import magnitude
from planner.mdp.anytime.schedule import Focus, Schedule
from planner.mdp.anytime.simulator import Simulator, States
from planner.mdp.anytime.standing import Standing
from planner.mdp.solver import Task
from planner.runtime.errors import InputError
from planner.solution.learned import LearnedTerms

_LEAST_WORK, _SHARE_OF_WORK = 1e8, 0.1  # for the estimate with which a run ends


class Anytime:
    """The anytime solver in one process. Without a time limit, its course depends only on counted work."""

    def __init__(self, task: Task, focus: Callable[[], Focus], threads: int) -> None:
        self._task, self._focus, self._threads = task, focus, threads
        self._schedule: Schedule | None = None
        self._least_scale = 0.0  # that the gap is measured against, where the optimum is near 0

    def steps(self) -> Iterator[bool]:
        """Tells after each step whether the policy is close enough to the bound. Otherwise the
        steps end when too little time is left for any further part."""
        model, criterion, options, limits, *_ = self._task
        if options.gap is not None and not model.initial:
            raise InputError(f"--gap is about the initial state, and {model.source.name} has none")
        problem = compile_problem(model, limits.budget)
        if options.all_states:
            problem.check_all_states()
        simulator = Simulator(problem, criterion, self._threads)
        self._least_scale = 1e-3 * min(1.0, magnitude(simulator))
        self._first_sample = simulator.first_states(64, np.random.default_rng(0))
        self._schedule = schedule = Schedule(self._task, simulator, self._focus)
        with threadpool_limits(1, "blas"):  # its matrices are too small for more threads to pay
            for _ in schedule.steps():
                if self._is_close():  # which a few lucky episodes must not decide
                    work = max(_LEAST_WORK, _SHARE_OF_WORK * simulator.work)
                    schedule.selection.refine_estimate(work)
                yield self._is_close()

    def _is_close(self) -> bool:
        """Without `--gap`, a run ends only if its bound is exact, and the estimate agrees with it."""
        schedule, gap = self._schedule, self._task.options.gap
        assert schedule and schedule.selection.best
        _, estimate = schedule.selection.best
        if estimate["mean"] == -math.inf:  # which is optimal only if no policy does better
            return schedule.upper == -math.inf
        noise = 1e-6 * max(abs(schedule.upper), self._least_scale)
        if gap is not None:
            return schedule.upper - estimate["mean"] <= gap * abs(estimate["mean"]) + noise
        is_exact = schedule.upper - schedule.lower <= 100 * noise
        return (
            is_exact and schedule.upper - estimate["mean"] <= 2 * estimate["stderr"] + 100 * noise
        )

    def standing(self) -> Standing | None:
        """There is none before the first episodes."""
        if not ((schedule := self._schedule) and schedule.is_ready and schedule.selection.best):
            return None
        best, estimate = schedule.selection.best
        if not (best.terms.network or best.terms.weights.any()):
            horizon, mean = self._task.criterion.horizon, estimate["mean"]
            best = best._replace(terms=_levelled(best.terms, self._first_sample, horizon, mean))
        bounds = schedule.lower, schedule.upper, schedule.origin_of_bound
        return Standing(best, estimate, schedule.rounds.count, *bounds)


def _levelled(terms: LearnedTerms, first: States, horizon: float, mean: float) -> LearnedTerms:
    """A plain policy has learned nothing of what later steps earn. Give each of them the same
    reward, so that the initial states are worth `mean`."""
    rewards = terms.foresight(first, 1).q.max(axis=1)
    is_alive = rewards > np.finfo(float).min
    if not (is_alive.any() and terms.discount and horizon > 1 and math.isfinite(mean)):
        return terms
    later = (mean / is_alive.mean() - rewards[is_alive].mean()) / terms.discount
    steps = np.cumsum(terms.discount ** np.arange(len(terms.offsets)))
    return replace(terms, offsets=later * steps / steps[-1])
