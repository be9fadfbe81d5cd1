"""One run of the solver: compile, iterate within the limits, and gather what was proven."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeAlias

import psutil

from planner.diagrams.add import AddAlgebra
from planner.diagrams.algebra import ROUNDING, Enclosure, F
from planner.diagrams.space import Budget, OutOfTime
from planner.factors.problem import compile_problem
from planner.model.mdp import Model
from planner.solvers.approximation import approximations
from planner.solvers.bellman import Bellman, operation_count
from planner.solvers.iterate import Iterate
from planner.solvers.options import Objective, Options
from planner.solvers.reordering import Reordering
from planner.solvers.result import Figures, Report, Result, Stage, Status
from planner.solvers.value_iteration import value_iteration

Observer: TypeAlias = Callable[[Report], None]

KEPT_VALUE_NODES = 1_000_000
"""Values for fewer steps to go are kept up to this total, so memory stays flat in the horizon."""

_SHARE_OF_FREE_MEMORY = 0.8
_STOPS = {
    OutOfTime: Status.TIME_LIMIT,
    MemoryError: Status.MEMORY_LIMIT,
    KeyboardInterrupt: Status.INTERRUPTED,
}


def run(model: Model, options: Options, observer: Observer | None = None) -> Result:
    objective = Objective.of(model, options)
    budget = Budget()
    budget.limit(options.time_limit or math.inf, _bytes_to_spend(options))
    attempt: _Attempt[Any] | None = None
    try:
        problem = compile_problem(model, budget)
        bellman = Bellman(problem, AddAlgebra(problem.space), objective.discount)
        for approximation in approximations(bellman.algebra, objective, options):
            attempt = _Attempt(bellman, objective)
            reordering = Reordering(bellman, objective)
            for iterate in value_iteration(bellman, objective, approximation):
                attempt.record(iterate)
                if observer:
                    nodes = bellman.algebra.size(iterate.after.lower)
                    observer(Report(iterate.steps, objective.horizon, nodes, iterate.residual))
                if iterate.steps_left:
                    budget.poll()
                    reordering.consider(iterate)
            budget.limit(math.inf, math.inf)
            if final := approximation.finish(attempt.outlook()):
                return attempt.solved(final)
        raise AssertionError("the last approximation always finishes")
    except (OutOfTime, MemoryError, KeyboardInterrupt) as stop:
        status = next(status for kind, status in _STOPS.items() if isinstance(stop, kind))
    budget.limit(math.inf, math.inf)
    if attempt and attempt.last:
        return attempt.stopped(attempt.last, status)
    unknown = Figures(lower=-math.inf, upper=math.inf) if model.initial else Figures()
    return Result(status, "add", unknown)


def _bytes_to_spend(options: Options) -> float:
    if options.memory_limit is None:
        return _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
    return options.memory_limit - psutil.Process().memory_info().rss


class _Attempt(Generic[F]):
    """The stages so far. A stop may come at any moment, so `last` says how many count."""

    def __init__(self, bellman: Bellman[F], objective: Objective) -> None:
        self.last: Iterate[F] | None = None
        self._bellman = bellman
        self._algebra = bellman.algebra
        self._objective = objective
        self._stages: list[Stage] = []
        self._nodes_left = KEPT_VALUE_NODES

    def record(self, iterate: Iterate[F]) -> None:
        if 0 < iterate.steps_left < math.inf:
            unchanged = self.last and iterate.policy.same_as(self.last.policy)
            freeze = self._bellman.problem.space.freeze
            policy = self._stages[-1].policy if unchanged else freeze(iterate.policy)
            value = self._algebra.freeze(iterate.after.middle()) if self._nodes_left > 0 else None
            self._nodes_left -= value.size if value else 0
            self._stages.append(Stage(policy, value, iterate.after.error()))
        self.last = iterate

    def outlook(self) -> Enclosure[F]:
        if self.last:
            return self.last.outlook(self.last.centre())
        zero = self._algebra.lift([])
        return Enclosure(zero, zero)

    def solved(self, final: Enclosure[F]) -> Result:
        figures = self._figures(final, -final.slack, final.slack)
        stages = self._stages_up_to(self.last, final, figures.error_bound) if self.last else []
        return Result(Status.SOLVED, self._algebra.name, figures, stages)

    def stopped(self, last: Iterate[F], status: Status) -> Result:
        figures = replace(self._figures(last.outlook(0), *last.shifts), value=None)
        stages = self._stages_up_to(last, last.after, last.after.error())
        return Result(status, self._algebra.name, figures, stages)

    def _stages_up_to(self, last: Iterate[F], final: Enclosure[F], error: float) -> list[Stage]:
        policy = self._bellman.problem.space.freeze(last.policy)
        top = Stage(policy, self._algebra.freeze(final.middle()), error)
        return [*self._stages[: last.steps - 1], top]

    def _figures(self, final: Enclosure[F], below: float, above: float) -> Figures:
        """V* lies between `final.lower + below` and `final.upper + above`."""
        problem, middle = self._bellman.problem, final.middle()
        size = max(map(self._bellman.magnitude, (final.lower, final.upper)))
        least, most = middle.bounds()
        figures = Figures(
            error_bound=final.error() + 4 * ROUNDING * size,
            policy_loss_bound=self.last.policy_loss() + 4 * ROUNDING * size if self.last else 0.0,
            min=least,
            max=most,
            iterations=self.last.steps if self.last else 0,
        )
        if not (start := problem.start):
            return figures
        value, lower, upper = [
            self._algebra.mean(f, start.weight, start.step)
            for f in (middle, final.lower, final.upper)
        ]
        # The weight was scaled by an expectation like this one, so its rounding counts twice.
        rounding = 2 * (operation_count(problem.space, start.step) + 4) * ROUNDING * size
        return replace(
            figures, value=value, lower=lower + below - rounding, upper=upper + above + rounding
        )
