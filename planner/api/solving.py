"""Solve a model, or an optimisation problem, and sum the run up."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from planner.api.loading import model_of, psdd_sources, starting
from planner.api.running import Observer, Run
from planner.mdp import resume as resuming
from planner.mdp.bellman.interface import Rule
from planner.mdp.evaluation import named_rule, saved_rule
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.model.program import Program
from planner.runtime.errors import InputError
from planner.runtime.limits import limited
from planner.runtime.memory import peak_memory_mb
from planner.runtime.status import Status, error_for
from planner.solution.solution import Solution


def solve(
    model: Model,
    /,
    *,
    observer: Observer | None = None,
    initial: str | Path | None = None,
    fully_observable: bool = False,
    resume: Solution | None = None,
    checkpoint: Callable[[Solution], None] | None = None,
    checkpoint_every: float = 300,
    **options: Any,
) -> Solution:
    """Run value iteration. The options are those of `planner solve`, such as `horizon=10`.

    A limit or Ctrl-C ends the run with what was reached; `summary["status"]` tells. `checkpoint`
    gets the same from time to time. Either can be given back as `resume`, as can a solution whose
    horizon is to grow.
    """
    if fully_observable:
        model = model.fully_observable()
    sources = psdd_sources(initial) if initial else resume.initial_sources if resume else ()
    settings = resuming.inherited(resume, options) if resume else Options(**options)
    if resume:
        resuming.check_same_model(resume, model, sources)
    run = Run(starting(model, sources), settings)
    checkpoints = checkpoint and run.checkpoints(checkpoint_every, checkpoint)
    return run.solution(observer, earlier=resume, checkpoints=checkpoints)


def evaluate(solution: Solution, policy: str | None = None, **limits: Any) -> Solution:
    """The exact values of the solution's policy, or of `noop`, `random` or one named action."""
    model = model_of(solution)
    if solution.graph:
        raise InputError(
            "with observations, the value that solve reports is already what the policy earns; "
            "simulate checks it"
        )
    return _again(
        solution, model, limits, named_rule(model, policy) if policy else saved_rule(solution)
    )


def resolve(solution: Solution, **limits: Any) -> Solution:
    """Solve the same problem with no approximation."""
    return _again(solution, model_of(solution), limits, None)


def _again(
    solution: Solution, model: Model, limits: Mapping[str, Any], rule: Rule | None
) -> Solution:
    summary = solution.summary
    options = Options(
        horizon=summary["horizon"],
        discount=summary["discount"],
        backend="xadd" if summary["backend"] == "xadd" else "auto",
        all_states=summary["solved_states"] == "all",
        **limits,
    )
    again = Run(model, options).solution(rule=rule)
    if (status := Status(again.summary["status"])) is Status.REFUSED:
        raise InputError(again.summary["refusal"])
    if status is not Status.SOLVED:
        raise error_for(status)
    if "reader_version" in summary:
        return again
    return replace(again, summary={k: x for k, x in again.summary.items() if k != "reader_version"})


def optimize(
    program: Program, /, *, time_limit: float | None = None, memory_limit: float | None = None
) -> Solution:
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
    summary: dict[str, Any] = {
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
    solution = Solution(
        summary, program.free, ["optimum"], [program.choices], [stage], program.source.text
    )
    if not program.free:
        summary |= {"value": solution.value({}), "assignment": solution.parameters({}) or None}
    return solution
