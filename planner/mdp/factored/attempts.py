"""Start each attempt of the factored method, and sum up what it has proven."""

import math
from typing import cast

import numpy as np

from planner.compiler.problem import Problem
from planner.compiler.reachability.search import EVER, ReachSearch
from planner.compiler.tables import Dynamics
from planner.diagrams.factors import Factor
from planner.diagrams.manager import Add
from planner.diagrams.stored import StoredDiagram
from planner.mdp.factored.efforts import Effort
from planner.mdp.factored.fitting import Fit, Fitter
from planner.mdp.factored.iteration import Iteration
from planner.mdp.factored.local_model import LocalModel
from planner.mdp.factored.probes import Probes
from planner.mdp.first_states import FirstStates
from planner.mdp.solver import Result, Task
from planner.runtime.errors import InputError
from planner.solution.factored import FactoredStage, FactoredStages, FactoredValues, GreedyPolicy
from planner.solution.summary import Summary

_MOST_STAGES_AT_A_STOP = 100_000  # as more would take long to write


class Attempts:
    """What all attempts share: the model as tables, its solved states and its initial states."""

    def __init__(self, task: Task, problem: Problem, search: ReachSearch) -> None:
        self._task, self._problem = task, problem
        self._arities = [len(state.domain) for state in problem.model.states]
        solved = self._solved_states(search)
        self._coverage = Summary(solved_states="all" if solved.equals(1) else "reachable")
        count = problem.model.state_count if solved.equals(1) else problem.count(solved)
        self._coverage |= Summary(solved_state_count=int(count) if count < 1e300 else None)
        manager = problem.manager
        self._solved = (
            None if solved.equals(1) else StoredDiagram(manager.arities, *solved.flatten())
        )
        self._model = LocalModel(problem, solved)
        self._first = first = FirstStates(problem, self._model.tables, solved)
        self._probes = Probes(self._model, problem.model.state_count, self._solved, first.example)

    def _solved_states(self, search: ReachSearch) -> Add:
        """All states, unless some have faults. The search then shows that those are never reached."""
        problem, everywhere = self._problem, self._problem.manager.one
        if problem.start and not self._task.options.all_states and problem.fault_in(everywhere):
            reach = search.result()
            if reach and reach.depth == EVER:
                return reach.states
            advice = (
                "; the factored method needs ranges that hold beyond the horizon, "
                "so leave out --approx-method"
            )
            raise cast(InputError, problem.fault_in(everywhere, advice))
        problem.check_all_states()
        return everywhere

    def iteration(self, effort: Effort) -> Iteration:
        share = self._task.options.approx or 0.0
        return Iteration(self._model, self._task.criterion, share, effort, self._probes)

    def result(self, iteration: Iteration, is_finished: bool) -> tuple[Result, float]:
        """What the iteration has reached, and the error that would keep the promise."""
        criterion, last = self._task.criterion, iteration.best
        is_stationary = criterion.horizon == math.inf
        top = iteration.final_stage(last) if last else FactoredStages.nothing_to_go
        items = [top] if last else []
        if last and not is_stationary:
            has_all = is_finished or criterion.horizon <= _MOST_STAGES_AT_A_STOP
            further = range(int(criterion.horizon) - last.steps if has_all else 0)
            below = iteration.stages[: last.steps - 1]
            items = [*below, *[last.ahead(criterion, steps) for steps in further], top]
        q = top.action_values
        least, most = self._probes.extremes(top)
        terms = [term for each in (q.shared, *q.own) for term in each]
        size = sum(term.table.size for term in terms)
        ties = max((stage.terms.tie for stage in items), default=0.0)
        # With a clock, the value of a state is read from the stage for its own step.
        read = items if self._problem.model.clock else []
        figures = self._coverage | Summary(
            error_bound=max(stage.error_bound for stage in (top, *read)),
            policy_loss_bound=2 * top.error_bound + ties * criterion.weight_of(criterion.horizon),
            min=least,
            max=most,
            iterations=last.steps if last else 0,
            backend="factored",
            backend_reason=f"the value is a sum of {len(q.shared):,} local terms",
            value_nodes=size,
            policy_nodes=size - sum(term.table.size for term in q.shared),
        )
        if self._problem.start:
            value, margin = self._initial_value(iteration, top)
            error = top.error_bound + margin
            figures |= Summary(value=value, lower=value - error, upper=value + error)
            figures["error_bound"] = max(error, figures["error_bound"])
        stages = FactoredStages(items, self._arities, is_stationary, self._solved)
        result = Result(figures, GreedyPolicy(stages), FactoredValues(stages))
        return result, iteration.allowed_error(top)

    def _initial_value(self, iteration: Iteration, top: FactoredStage) -> tuple[float, float]:
        """The mean of the stage's value over the initial state, and how far off that may be."""
        problem, tables, q = self._problem, self._model.tables, top.action_values
        assert problem.start and problem.model.initial
        if self._first.is_certain:
            return float(q.values(self._first.example)[0]), 0.0
        if (states := self._probes.listed) is not None:
            scope = tuple(v for v, arity in enumerate(self._arities) if arity > 1)
            values = np.nan_to_num(q.values(states), neginf=0.0)  # of states that are not solved
            fit = Fit([Factor(scope, values.reshape([tables.arities[v] for v in scope]))], 0.0)
        else:
            draws = Dynamics(tables, [problem.start.network], tables.of_state)
            # A fitter of its own, so that a checkpoint does not change the course of the run.
            fitter = Fitter(self._model, iteration.effort)
            fit = fitter.fit(q, 0, None if problem.model.initial.weight else draws)
        mean, rounding = self._first.mean(fit.terms)
        return mean, fit.error + rounding
