"""The table of solvers, and the run that makes a `Solution` of what one of them reaches."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple, cast

from planner.api.folders import model_from_texts
from planner.mdp.criteria import Total
from planner.mdp.options import VALUE_ITERATION
from planner.mdp.resume import lasting_options
from planner.mdp.solver import Solver, Task
from planner.mdp.symmetry import may_take_a_quotient
from planner.model.matrices import MatrixSource
from planner.model.tails import tail_effect
from planner.runtime.driver import Ending, Observer, drive
from planner.runtime.memory import peak_memory_mb
from planner.runtime.status import SECONDS_BETWEEN_CHECKPOINTS, Status, error_keys
from planner.solution.solution import ModelSource, Solution
from planner.solution.summary import Summary, in_costs, widened

READER_VERSION = 2
"""Solutions of 0.1.0 state no version, and their RDDL is read by other rules."""


def needs_graph(task: Task) -> bool:
    """Other solvers can find an objective that is a plain total, if an option calls for one of them."""
    objective, options = task.model.objective, task.options
    is_open = options.named_backend in (None, "sparse") and not options.approximates_each_step
    asks_for_list = objective and (is_open or objective.kind != "total")
    return bool(task.model.budgets or isinstance(task.criterion, Total) or asks_for_list)


def _is_planning_problem(task: Task) -> bool:
    return bool(task.model.relaxation)


def _may_search(task: Task) -> bool:
    return bool(task.options.time_limit or task.options.asks_for_anytime or task.earlier)


def _is_on_graph(task: Task) -> bool:
    return needs_graph(task) and not task.options.asks_for_anytime


class Row(NamedTuple):
    solver: str
    is_tried: Callable[[Task], bool] = lambda _: True
    wraps: bool = False  # if so, it is also given the choice among the rows below it


SOLVERS = [
    Row("planner.mdp.search.solver:GoalSolver", _is_planning_problem),
    Row("planner.mdp.policy_search.portfolio:SearchPortfolio", _may_search, wraps=True),
    Row("planner.mdp.quotient:QuotientSolver", may_take_a_quotient, wraps=True),
    Row("planner.mdp.explicit.solver:GraphSolver", _is_on_graph),
    Row("planner.mdp.explicit.budgets:BudgetSolver", _is_on_graph),
    Row("planner.mdp.grid.portfolio:RealPortfolio"),
    Row("planner.mdp.anytime.portfolio:AnytimePortfolio"),
    Row("planner.mdp.portfolio:Portfolio"),
    Row("planner.mdp.value_iteration:ValueIteration"),
    Row("planner.mdp.factored.solver:FactoredIteration"),
    Row("planner.pomdp.solver:Hsvi"),
]
"""The first that is tried and supports a task solves it. Only those that are tried are imported."""


def solver_for(task: Task) -> Solver:
    task.options.check_solver(task.model, task.criterion.horizon)
    if _is_planning_problem(task):
        from planner.mdp.search.solver import for_other_solvers

        task = for_other_solvers(task)
    return _first_of(SOLVERS, task)


def _first_of(rows: list[Row], task: Task) -> Solver:
    row, *below = rows
    if not (row.is_tried(task) and (kind := resolve_name(row.solver)).supports(task)):
        return _first_of(below, task)
    if row.wraps:
        return cast(Solver, kind(task, partial(_first_of, below)))
    task.model.check_ranges()
    return cast(Solver, kind(task))


def run(
    solver: Solver,
    task: Task,
    keys: Summary,
    observer: Observer | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
    checkpoint_every: float = SECONDS_BETWEEN_CHECKPOINTS,
) -> Solution:
    """`keys` join the summary, and say how the model's text is to be read again."""
    model, started = task.model, time.perf_counter()
    initial = model.initial.joint.sources if model.initial and model.initial.joint else ()
    matrices = model.source.matrices if isinstance(model.source, MatrixSource) else None
    source = ModelSource(model.source.text, initial, model_from_texts, model, matrices)
    steps = task.criterion.weight_of(task.criterion.horizon)
    # Under the total and the average, the solver itself counts the cut tails of draws.
    tails = tail_effect(model).on_value(steps) if steps < math.inf else 0.0

    def solution(ending: Ending) -> Solution:
        result = solver.result(ending.status)
        summary = _unknown(task, ending.status) | result.figures | _settings(task) | keys
        summary |= Summary(
            initial=Path(initial[0].name).name if initial else None,
            peak_memory_mb=peak_memory_mb(),
            seconds={"read": 0.0, "solve": time.perf_counter() - started, "write": 0.0},
        )
        summary = widened(summary, tails)
        summary = in_costs(summary) if model.minimizes else summary
        if model.clock:
            summary["clock"] = model.clock.variable.name
        if ending.refusal:
            summary |= cast(Summary, {"refusal": str(ending.refusal)} | error_keys(ending.refusal))
        actions, parameters = result.actions or (
            model.action_names,
            [model.parameters_of(action).variables for action in model.action_names],
        )
        return Solution(summary, source, model.states, actions, parameters, *result[1:4])

    save = (lambda: checkpoint(solution(Ending(Status.CHECKPOINT)))) if checkpoint else None
    ending = drive(solver.steps(), task.limits, observer, save, checkpoint_every)
    try:
        return solution(ending)
    except KeyboardInterrupt:  # while the result is summed up, so it still is not lost
        if ending.status is not Status.SOLVED:
            raise
        return solution(Ending(Status.INTERRUPTED))


def _unknown(task: Task, status: Status) -> Summary:
    """The figures of a solver that has proven nothing."""
    has_start = bool(task.model.initial)
    return Summary(
        status=status.value,
        value=None,
        lower=-math.inf if has_start else None,
        upper=math.inf if has_start else None,
        error_bound=math.inf,
        policy_loss_bound=math.inf,
        min=None,
        max=None,
        iterations=0,
        resumed_from=0,
        solver="heuristic-search" if task.model.observations else VALUE_ITERATION,
        backend=task.options.backend,
        backend_reason="as asked",
        solved_states="all",
        solved_state_count=None,
        value_nodes=1,
        policy_nodes=1,
    )


def _settings(task: Task) -> Summary:
    options = lasting_options(task.options)
    return Summary(
        criterion=task.criterion.name,
        sense="minimize" if task.model.minimizes else "maximize",
        horizon=task.criterion.horizon,
        discount=task.criterion.discount,
        model=Path(task.model.source.name).name,
        parameters=dict(task.model.parameters),
        approximation={
            k: x for k in ("approx", "approx_step", "max_nodes") if (x := options.get(k))
        },
        options=options,
    )
