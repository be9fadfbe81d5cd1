"""Solve a model, or an optimisation problem, and sum the run up."""

import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from planner.api.folders import model_from_texts
from planner.api.loading import psdd_sources, starting
from planner.api.progress import progress_bar
from planner.api.solvers import READER_VERSION, needs_graph, run, solver_for
from planner.diagrams.manager import OutOfWork
from planner.formats.reading import READER_OPTIONS, for_horizon, read_model, with_settings
from planner.mdp import resume as resuming
from planner.mdp.backups import Choice, FixedPolicy
from planner.mdp.criteria import criterion_of
from planner.mdp.evaluation import check_exact_values_in_reach, named_policy, saved_policy
from planner.mdp.options import DEFAULT_TOLERANCE, Options
from planner.mdp.solver import Solver, Task
from planner.mdp.value_iteration import ValueIteration
from planner.model.mdp import Model
from planner.model.program import Program
from planner.model.settings import AVERAGE
from planner.runtime.driver import Observer, Progress
from planner.runtime.errors import InputError, suggestion
from planner.runtime.limits import Limits, limited
from planner.runtime.memory import peak_memory_mb
from planner.runtime.status import SECONDS_BETWEEN_CHECKPOINTS, Status, error_for
from planner.solution.randomised import Lotteries
from planner.solution.solution import (
    ModelSource,
    Optimum,
    Solution,
    check_has_diagrams,
    checked_solution,
)
from planner.solution.stages import DiagramPolicy, DiagramValues, Stages
from planner.solution.summary import Summary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from planner.rules.functions import PolicyFunction

_INHERITED = {"horizon", "discount", "backend", "all_states"}  # by an evaluation, from its solution


def solve(
    model: Model,
    /,
    *,
    progress: bool = False,
    observer: Observer | None = None,
    initial: str | Path | None = None,
    fully_observable: bool = False,
    resume: Solution | None = None,
    start_from: Solution | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
    checkpoint_every: float = SECONDS_BETWEEN_CHECKPOINTS,
    **options: Any,
) -> Solution:
    """Solve the model. The options are those of `planner solve`, such as `horizon=10`.

    A limit or Ctrl-C ends the run with what was reached; `summary["status"]` tells. `checkpoint`
    gets the same from time to time. Either can be given back as `resume`, as can a solution whose
    horizon is to grow. `progress` shows a bar. `start_from` is the solution of a similar model,
    whose values are the first guess wherever the solver can use one.
    """
    if not isinstance(model, Model):
        raise InputError(f"solve takes a model, as load gives, and no {type(model).__name__}")
    if asked := {name: x for name in READER_OPTIONS if (x := options.pop(name, None))}:
        model = read_model(model.source, {**model.parameters, **asked})
    for name in options.keys() - (known := Options.__dataclass_fields__.keys()):
        raise InputError(f"solve has no option '{name}'{suggestion(name, known)}")
    if not isinstance(initial, str | os.PathLike | None):
        raise InputError(
            "solve's initial is the path of a PSDD; give an initial state to the model"
        )
    if fully_observable:
        model = model.fully_observable()
    sources = psdd_sources(initial) if initial else resume.source.initial if resume else ()
    settings = resuming.inherited_options(resume, options) if resume else Options(**options)
    limits, criterion = (
        Limits(settings.time_limit, settings.memory_limit),
        criterion_of(model, settings),
    )
    if resume:
        resuming.check_same_model(resume, model, sources)
        if resuming.is_the_answer(resume, criterion, settings):
            done = resume.summary.get("backups", resume.summary["iterations"])
            return replace(resume, summary=resume.summary | Summary(resumed_from=done))
    with limits.enforced("while reading the model"):
        widened = for_horizon(model, criterion.horizon)
        keys = Summary(
            ranges_for=None if widened is model else criterion.horizon,
            reader_version=READER_VERSION,
        )
        model = starting(with_settings(widened, criterion.horizon, criterion.discount), sources)
    earlier = resume and resuming.if_horizon_agrees(resume, model, criterion)
    if start_from and not resume:
        earlier = resuming.as_first_guess(start_from, model, criterion, settings)
    task = Task(model, criterion, settings, limits, earlier)
    steps = math.inf if model.observations else criterion.horizon
    with progress_bar(steps, observer) if progress else nullcontext(observer) as watcher:
        return run(solver_for(task), task, keys, watcher, checkpoint, checkpoint_every)


def evaluate(
    solution: Solution,
    policy: "str | PolicyFunction | ArrayLike | None" = None,
    *,
    rule: str | None = None,
    **limits: Any,
) -> Solution:
    """The exact values of the solution's policy, of `noop`, `random` or one named action, or of a
    rule such as `if stock < 7 then order[40 - stock] else order[0]`.

    `policy` may also be a function from a state, as a dictionary, to an action's name or number.
    It is asked in every state that the solution has solved. An array of actions serves too.
    """
    checked_solution(solution)
    check_has_diagrams(solution, "evaluated exactly")
    for name in limits.keys() - (known := Options.__dataclass_fields__.keys() - _INHERITED):
        hint = "; it keeps the solution's" if name in _INHERITED else suggestion(name, known)
        raise InputError(f"evaluate has no option '{name}'{hint}")
    if solution.summary["backend"] == "search" and policy is None and rule is None:
        from planner.mdp.search.solver import GoalSolver

        return _again(solution, limits, None, solver_of=lambda x: GoalSolver(x, solution.policy))
    if not limits.get("time_limit"):
        check_exact_values_in_reach(solution)
    if rule is not None:
        from planner.rules.closed_loop import under_rule

        if policy is not None:
            raise InputError("give either --policy or --rule")
        with (bounded := Limits(**limits)).enforced("while reading the rule"):
            solution = under_rule(solution, rule)
        # Only the rule's action is legal now, so a random one is that. It need not keep a budget.
        only = (lambda _: Choice.RANDOM) if solution.model.budgets else None
        return _again(solution, bounded.remaining(), only)
    if not isinstance(policy, str | None):
        from planner.rules.functions import FunctionPolicy

        return _again(solution, limits, FunctionPolicy(solution, policy).diagram_in_use)
    is_named = policy and not solution.policy.observations
    fixed = named_policy(solution.model, str(policy)) if is_named else saved_policy(solution)
    if solution.has_counts:
        from planner.mdp.quotient import QuotientEvaluation

        return _again(
            solution,
            limits,
            fixed,
            solver_of=partial(QuotientEvaluation, solution, fixed, not policy),
        )
    return _again(
        solution,
        limits,
        fixed,
        lotteries=None if is_named else getattr(solution.policy, "lotteries", None),
    )


def resolve(solution: Solution, most_work: float | None = None, **limits: Any) -> Solution:
    """Solve the same problem with no approximation. Given `most_work`, it raises `OutOfWork` after
    that many counted steps, and also where a backup has no exact result."""
    if not limits.get("time_limit"):
        check_exact_values_in_reach(solution)
    return _again(solution, limits, None, most_work or math.inf)


def _again(
    solution: Solution,
    limits: Mapping[str, Any],
    policy: FixedPolicy | None,
    most_work: float = math.inf,
    lotteries: Lotteries | None = None,
    solver_of: Callable[[Task], Solver] | None = None,
) -> Solution:
    summary = solution.summary
    with (bounded := Limits(limits.get("time_limit"), limits.get("memory_limit"))).enforced():
        model = solution.model
    # A learned policy acts in all states, but those that cannot be reached may have faults.
    is_unchecked = resuming.is_learned(solution) and not summary["options"].get("all_states")
    options = Options(
        horizon=AVERAGE if solution.is_average else summary["horizon"],
        discount=summary["discount"],
        backend="xadd" if solution.has_xadds else "auto",
        all_states=summary["solved_states"] == "all" and not is_unchecked,
        **{"tolerance": min(DEFAULT_TOLERANCE, model.tolerance or 1), **limits},
    )
    task = Task(model, criterion_of(model, options), options, bounded)
    keys = cast(
        Summary, {k: x for k, x in summary.items() if k in ("ranges_for", "reader_version")}
    )

    def count_work(progress: Progress) -> None:
        if bounded.budget.work > most_work and not progress.is_last:
            raise OutOfWork

    solver = solver_of(task) if solver_of else _exact_solver(task, policy, lotteries)
    again = run(solver, task, keys, count_work)
    if (status := Status(again.summary["status"])) is Status.REFUSED:
        raise OutOfWork if most_work < math.inf else InputError(again.summary["refusal"])
    if status not in (Status.SOLVED, Status.ACCURACY_LIMIT):
        raise error_for(status)
    return again


def _exact_solver(task: Task, policy: FixedPolicy | None, lotteries: Lotteries | None) -> Solver:
    if task.model.budgets:
        from planner.mdp.explicit.budgets import BudgetSolver

        return BudgetSolver(task, policy, lotteries)
    if not needs_graph(task):
        return ValueIteration(task, policy)
    from planner.mdp.explicit.solver import GraphSolver

    return GraphSolver(task, policy)


def optimize(
    program: Program, /, *, time_limit: float | None = None, memory_limit: float | None = None
) -> Optimum:
    """The optimum and the choices that give it: `value` and `parameters` of the free variables.

    A limit raises `TimeoutError` or `MemoryError`, as an elimination has no partial result.
    """
    from planner.inference import optimization

    started = time.perf_counter()
    with limited(time_limit, memory_limit) as budget:
        stage, extent, is_attained, loss = optimization.optimize(program, budget)
    is_unbounded = extent.has_plus_infinity if program.maximises else extent.has_minus_infinity
    status = (
        "solved" if extent.low <= extent.high else "unbounded" if is_unbounded else "infeasible"
    )
    least, most = extent.ends()
    summary: Summary = {
        "status": status,
        "sense": "maximize" if program.maximises else "minimize",
        "value": None,
        "assignment": None,
        "attained": is_attained and status == "solved",
        "policy_loss_bound": loss,
        "min": least,
        "max": most,
        "free": [variable.name for variable in program.free],
        "backend": "xadd",
        "horizon": 1,
        "value_nodes": stage.value.size if stage.value else 1,
        "policy_nodes": stage.policy.size,
        "peak_memory_mb": peak_memory_mb(),
        "seconds": {"read": 0.0, "solve": time.perf_counter() - started, "write": 0.0},
        "model": Path(program.source.name).name,
        "parameters": dict(program.parameters),
    }
    source, stages = ModelSource(program.source.text, (), model_from_texts), Stages([stage])
    described = summary, source, program.free, ["optimum"], [program.choices]
    solution = Optimum(*described, DiagramPolicy(stages), DiagramValues(stages))
    if not program.free:
        summary |= {"value": solution.value({}), "assignment": solution.parameters({}) or None}
    return solution
