"""`--approx-method factored`: larger and larger terms are tried until the promise is proven."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from planner.compiler.problem import Problem, compile_problem
from planner.compiler.reachability.search import ReachSearch
from planner.compiler.tables import NotLocal
from planner.diagrams.manager import OutOfTime
from planner.mdp.factored.attempts import Attempts
from planner.mdp.factored.efforts import Effort, efforts, is_hopeless
from planner.mdp.factored.iteration import Iteration
from planner.mdp.solver import Result, Solver, Task
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import LimitReached, Status
from planner.solution.factored import FactoredStages, FactoredValues, GreedyPolicy
from planner.solution.summary import Summary


class FactoredIteration(Solver):
    """Value iteration on sums of local terms. If no attempt keeps the promise, the run stops with
    the best one, at the accuracy limit."""

    def __init__(
        self, task: Task, problem: Problem | None = None, search: ReachSearch | None = None
    ) -> None:
        """`problem` is the task's model, if that is compiled already, and `search` its search."""
        self._task, self._problem, self._search = task, problem, search
        self._arities = [len(state.domain) for state in task.model.states if not state.is_real]
        self._current: tuple[Attempts, Iteration] | None = None
        self._best: Result | None = None

    @staticmethod
    def supports(task: Task) -> bool:
        return task.options.approx_method == "factored"

    def steps(self) -> Iterator[Progress]:
        model, _, options, limits, *_ = self._task
        if model.is_hybrid or model.observations:
            kind = "observations" if model.observations else "real variables"
            raise InputError(
                f"{model.source.name} has {kind}, which the factored method cannot hold; "
                "leave out --approx-method"
            )
        problem = self._problem or compile_problem(model, limits.budget)
        search = self._search or ReachSearch(problem, self._task.criterion.horizon)
        attempts = Attempts(self._task, problem, search)
        planned, errors, count = efforts(self._arities), list[float](), itertools.count(1)
        for effort in planned:
            self._current = attempts, (iteration := attempts.iteration(effort))
            try:
                for steps in iteration.steps():
                    yield Progress(next(count), partial(_described, iteration, steps, effort))
            except NotLocal:
                if not self._best:
                    raise
                break
            result, allowed = attempts.result(iteration, is_finished=True)
            errors.append(error := result.figures["error_bound"])
            if error <= max(allowed, min(errors)):
                self._best = result
            if error <= allowed:
                return
            largest = max(abs(end or 0) for end in (result.figures["min"], result.figures["max"]))
            left, is_last_exact = len(planned) - len(errors), not planned[-1].thrift
            if not is_last_exact and is_hopeless(errors, (options.approx or 0) * largest, left):
                break
        raise LimitReached(Status.ACCURACY_LIMIT)

    def result(self, status: Status) -> Result:
        if self._best:
            return self._best
        if self._current and self._current[1].best:
            attempts, iteration = self._current
            if status is not Status.CHECKPOINT:
                self._task.limits.extend()
            with suppress(OutOfTime, MemoryError, NotLocal):
                return attempts.result(iteration, is_finished=False)[0]
        stages = FactoredStages([], self._arities, self._task.criterion.horizon == math.inf)
        figures = Summary(min=0.0, max=0.0, backend="factored")
        figures |= Summary(backend_reason="no sum of local terms was fitted yet")
        return Result(figures, GreedyPolicy(stages), FactoredValues(stages))


def _described(iteration: Iteration, steps: int, effort: Effort) -> str:
    error = iteration.final_stage(iteration.best).error_bound if iteration.best else math.inf
    return f"iteration {steps}  terms of up to {effort.term_size:,} entries  error {error:.3g}"
