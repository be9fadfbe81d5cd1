"""Solve a model, or an optimisation problem, and sum the run up."""

import math
import resource
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from planner.api.loading import model_of, psdd_sources, starting
from planner.errors import InputError
from planner.formats.reading import read_model
from planner.model.mdp import Model
from planner.model.program import Program
from planner.simulation.policies import named_rule, saved_rule
from planner.solution.solution import Solution
from planner.solvers.backend import Rule
from planner.solvers.options import Objective, Options
from planner.solvers.result import Result
from planner.solvers.run import limited, run

if TYPE_CHECKING:
    pass

Observer: TypeAlias = Callable[[Any], None]
"""It gets a report after each backup or, for a model with observations, after each trial."""


def solve(
    model: Model,
    /,
    *,
    observer: Observer | None = None,
    initial: str | Path | None = None,
    fully_observable: bool = False,
    **options: Any,
) -> Solution:
    """Run value iteration. The options are those of `planner solve`, such as `horizon=10`.

    A limit or Ctrl-C ends the run with what was reached; `summary["status"]` tells.
    """
    if fully_observable:
        model = model.fully_observable()
    model = starting(model, psdd_sources(initial)) if initial else model
    return solved(model, Options(**options), observer)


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
    again = solved(model, options, None, rule)
    stops = {
        "time_limit": TimeoutError("the time limit was reached"),
        "memory_limit": MemoryError(),
        "interrupted": KeyboardInterrupt(),
    }
    if (status := again.summary["status"]) != "solved":
        raise stops.get(status) or InputError(again.summary["refusal"])
    return again


def solved(
    model: Model, settings: Options, observer: Observer | None, rule: Rule | None = None
) -> Solution:
    objective = Objective.of(model, settings)
    # The ranges that were inferred for RDDL's integers may not last for a longer horizon.
    is_outrun = not model.ranges_hold_for_ever and objective.horizon > (model.horizon or math.inf)
    sources = model.initial.joint.sources if model.initial and model.initial.joint else ()
    if is_outrun:
        longer = read_model(model.source, model.parameters, objective.horizon)
        model = starting(longer if model.observations else longer.fully_observable(), sources)
    started = time.perf_counter()
    graph, stages = None, []
    if model.observations:
        from planner.pomdp import run as pomdp

        figures, graph = pomdp.run(model, settings, observer)
    else:
        result = run(model, settings, observer, rule)
        figures, stages = _figures(result), result.stages
    summary = {
        **figures,
        "horizon": objective.horizon,
        "discount": objective.discount,
        "peak_memory_mb": peak_memory_mb(),
        "seconds": {"read": 0.0, "solve": time.perf_counter() - started, "write": 0.0},
        "model": Path(model.source.name).name,
        "parameters": dict(model.parameters),
        "initial": Path(sources[0].name).name if sources else None,
        "ranges_for": objective.horizon if is_outrun else None,
        "approximation": {
            name: setting
            for name in ("approx", "approx_step", "max_nodes")
            if (setting := getattr(settings, name))
        },
    }
    actions = [action.name for action in model.actions]
    controls = [action.controls.variables for action in model.actions]
    solution = Solution(summary, model.states, actions, controls, stages, model.source.text, graph)
    return replace(solution, initial_sources=sources)


def _figures(result: Result) -> dict[str, Any]:
    top = result.stages[-1] if result.stages else None
    return {
        "status": result.status.value,
        **asdict(result.figures),
        "backend": result.backend,
        "backend_reason": result.reason,
        "solved_states": result.coverage.kind,
        "solved_state_count": result.coverage.size,
        "value_nodes": top.value.size if top and top.value else 1,
        "policy_nodes": top.policy.size if top else 1,
        **({"refusal": str(result.refusal)} if result.refusal else {}),
    }


def optimize(
    program: Program, /, *, time_limit: float | None = None, memory_limit: float | None = None
) -> Solution:
    """The optimum and the choices that give it: `value` and `parameters` of the free variables.

    A limit raises `TimeoutError` or `MemoryError`, as an elimination has no partial result.
    """
    from planner.solvers import optimization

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


def peak_memory_mb() -> float:
    with suppress(OSError):  # Linux's other count starts at that of the parent process
        return round(
            int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024, 1
        )
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20, 1)
