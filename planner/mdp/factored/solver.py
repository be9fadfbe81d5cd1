"""`--approx-method factored`: larger and larger terms are tried until the promise is proven."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from planner.compiler.problem import Problem, compile_problem
from planner.compiler.reachability.search import EVER, find_reach
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import Factor, Rows
from planner.diagrams.manager import Add, OutOfTime
from planner.diagrams.stored import StoredDiagram
from planner.mdp.bellman.rounding import operation_count
from planner.mdp.factored.fitting import Fit
from planner.mdp.factored.iteration import Iteration
from planner.mdp.factored.probes import Probes
from planner.mdp.factored.tables import Dynamics, LocalModel, NotLocal
from planner.mdp.factored.target import Effort
from planner.mdp.solver import Result, Solver, Task
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import LimitReached, Status
from planner.solution.factored import FactoredStage, FactoredStages, FactoredValues, GreedyPolicy
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    """Sizes are entries of one table."""

    first_size: int = 16  # of a term, unless the two widest variables need more
    growths: tuple[int, ...] = (1, 8, 32, 256)  # of that size, in each attempt
    largest_size: int = 2**16  # a model with no more states ends with one term, which is exact
    gain_factor: int = 4  # times the size of a term
    elimination_factor: int = 64  # likewise
    elimination_total: int = 2**20  # for all variables together, as the tables are kept


TUNING = Tuning()


class FactoredIteration(Solver):
    """If no attempt keeps the promise, the run stops with the best one, at the accuracy limit."""

    def __init__(self, task: Task, problem: Problem | None = None) -> None:
        """`problem` is the task's model, if that is compiled already."""
        self._task, self._problem = task, problem
        self._run: _Run | None = None
        self._current: Iteration | None = None
        self._best: Result | None = None

    @staticmethod
    def supports(task: Task) -> bool:
        return task.options.approx_method == "factored"

    def steps(self) -> Iterator[Progress]:
        task, count = self._task, 0
        if task.model.is_hybrid or task.model.observations:
            kind = "observations" if task.model.observations else "real variables"
            raise InputError(
                f"{task.model.source.name} has {kind}, which the factored method cannot "
                "hold; leave out --approx-method"
            )
        self._run = run = _Run(
            task, self._problem or compile_problem(task.model, task.limits.budget)
        )
        sizes, misses = _term_sizes(task), list[float]()
        is_small = sizes[-1] == task.model.state_count
        for attempt, size in enumerate(sizes):
            self._current = iteration = run.iteration(size)
            try:
                for steps in iteration.steps(
                    thrift=0 if size >= task.model.state_count else 3**-attempt
                ):
                    count += 1
                    yield Progress(count, partial(_described, iteration, steps, size))
            except NotLocal:
                if not self._best:
                    raise
                break
            result, allowed = run.result(iteration, is_finished=True)
            error = result.figures["error_bound"]
            if error <= allowed or not self._best or error < self._best.figures["error_bound"]:
                self._best = result
            if error <= allowed:
                return
            misses.append(error / allowed if allowed else math.inf)
            if not is_small and _is_hopeless(misses, len(sizes) - len(misses)):
                break
        raise LimitReached(Status.ACCURACY_LIMIT)

    def result(self, status: Status) -> Result:
        if self._best:
            return self._best
        if self._run and self._current and self._current.best:
            if status is not Status.CHECKPOINT:
                self._task.limits.extend()
            with suppress(OutOfTime, MemoryError, NotLocal):
                return self._run.result(self._current, is_finished=False)[0]
        stages = FactoredStages([], _arities(self._task), self._task.criterion.horizon == math.inf)
        figures = Summary(min=0.0, max=0.0, backend="factored")
        figures |= Summary(backend_reason="no sum of local terms was fitted yet")
        return Result(figures, GreedyPolicy(stages), FactoredValues(stages))


def _term_sizes(task: Task) -> list[int]:
    first = max(TUNING.first_size, math.prod(sorted(_arities(task))[-2:]))
    states, largest = task.model.state_count, TUNING.largest_size
    sizes = [first * growth for growth in TUNING.growths] + [states] * (states <= largest)
    return sorted({min(size, states, largest) for size in sizes})


def _is_hopeless(misses: list[float], attempts_left: int) -> bool:
    """Whether the error would stay too large if each further attempt gained as much as the last.
    `misses` has each attempt's error over that which was allowed."""
    if len(misses) < 2 or misses[-2] == math.inf:
        return len(misses) > 2 and misses[-1] == math.inf
    return misses[-1] * (misses[-1] / misses[-2]) ** attempts_left > 1


class _Run:
    """What all attempts share: the model as tables, its solved states and its first states."""

    def __init__(self, task: Task, problem: Problem) -> None:
        self._task, self._problem = task, problem
        solved = self._solved_states()
        self._coverage = Summary(solved_states="all" if solved.equals(1) else "reachable")
        count = problem.model.state_count if solved.equals(1) else problem.count(solved)
        self._coverage |= Summary(solved_state_count=int(count) if count < 1e300 else None)
        manager = problem.manager
        self._solved = (
            None if solved.equals(1) else StoredDiagram(manager.arities, *solved.flatten())
        )
        self._model = LocalModel(problem, solved)
        first = problem.first_states() if problem.start else solved
        self._first = self._example_of(first)
        self._is_first_certain = problem.count(first) == 1
        self._probes = Probes(self._model, problem.model.state_count, self._solved, self._first)

    def _solved_states(self) -> Add:
        """All states, unless some have faults. The search then shows that those are never reached."""
        problem, everywhere = self._problem, self._problem.manager.one
        if problem.start and not self._task.options.all_states and problem.fault_in(everywhere):
            reach = find_reach(problem, self._task.criterion.horizon)
            if reach and reach.depth == EVER:
                return reach.states
        problem.check_all_states()
        return everywhere

    def _example_of(self, states: Add) -> Rows:
        row = np.zeros((1, len(self._problem.model.states)), np.int64)
        for variable, position in states.witness():
            row[0, variable] = position
        return row

    def iteration(self, size: int) -> Iteration:
        most = TUNING.elimination_total // len(self._problem.model.states)
        effort = Effort(
            size, TUNING.gain_factor * size, min(TUNING.elimination_factor * size, most)
        )
        share = self._task.options.approx or 0.0
        return Iteration(self._model, self._task.criterion, share, effort, self._probes)

    def result(self, iteration: Iteration, is_finished: bool) -> tuple[Result, float]:
        """What the iteration has reached, and the error that would keep the promise."""
        criterion, last = self._task.criterion, iteration.best
        is_stationary = criterion.horizon == math.inf
        top = iteration.final_stage(last) if last else FactoredStages.nothing_to_go
        items = [top] if last else []
        if last and not is_stationary:
            further = range(int(criterion.horizon) - last.steps if is_finished else 0)
            below = iteration.stages[: last.steps - 1]
            items = [*below, *[last.ahead(criterion, steps) for steps in further], top]
        q = top.action_values
        least, most = self._probes.extremes(top)
        terms = [term for each in (q.shared, *q.own) for term in each]
        size = sum(term.table.size for term in terms)
        ties = max((stage.terms.tie for stage in items), default=0.0)
        figures = self._coverage | Summary(
            error_bound=top.error_bound,
            policy_loss_bound=2 * top.error_bound + ties * criterion.weight_of(criterion.horizon),
            min=least,
            max=most,
            iterations=len(items) if not (last and is_stationary) else last.steps,
            backend="factored",
            backend_reason=f"the value is a sum of {len(q.shared):,} local terms",
            value_nodes=size,
            policy_nodes=size - sum(term.table.size for term in q.shared),
        )
        if self._problem.start:
            value, margin = self._initial_value(iteration, top)
            error = top.error_bound + margin
            figures |= Summary(
                value=value, lower=value - error, upper=value + error, error_bound=error
            )
        stages = FactoredStages(items, _arities(self._task), is_stationary, self._solved)
        result = Result(figures, GreedyPolicy(stages), FactoredValues(stages))
        return result, iteration.allowed_error(top)

    def _initial_value(self, iteration: Iteration, top: FactoredStage) -> tuple[float, float]:
        """The mean of the stage's value over the first state, and how far off that may be."""
        problem, tables, q = self._problem, self._model.tables, top.action_values
        assert problem.start and problem.model.initial
        if self._is_first_certain:
            return float(q.values(self._first)[0]), 0.0
        if (states := self._probes.listed) is not None:
            scope = tuple(v for v, arity in enumerate(_arities(self._task)) if arity > 1)
            values = np.nan_to_num(q.values(states), neginf=0.0)  # of states that are not solved
            fit = Fit([Factor(scope, values.reshape([tables.arities[v] for v in scope]))], 0.0)
        else:
            draws = Dynamics(tables, [problem.start.network], tables.of_state)
            fit = iteration.fitter.fit(q, 0, 0, None if problem.model.initial.weight else draws)
        weight, step = problem.start.weight, problem.start.step
        means = [problem.manager.expectation(tables.diagram(f) * weight, step) for f in fit.terms]
        operations = 2 * operation_count(problem.manager, step) + len(means) + 8
        rounding = operations * ROUNDING * sum(np.abs(term.table).max() for term in fit.terms)
        return math.fsum(mean.bounds()[0] for mean in means), float(fit.error + rounding)


def _arities(task: Task) -> list[int]:
    return [len(state.domain) for state in task.model.states]


def _described(iteration: Iteration, steps: int, size: int) -> str:
    error = iteration.final_stage(iteration.best).error_bound if iteration.best else math.inf
    return f"iteration {steps}  local terms of up to {size:,} entries  error {error:.3g}"
