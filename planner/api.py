"""The Python interface: `load`, `solve`, and the `Solution` that it gives."""

import resource
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from planner.diagrams.space import OutOfTime
from planner.errors import InputError
from planner.formats.reading import find_source, read_model, read_problem
from planner.model.mdp import Model
from planner.model.program import Program
from planner.model.variables import Value, show
from planner.solution import folder
from planner.solution.solution import Solution
from planner.solvers import optimization
from planner.solvers.options import Objective, Options
from planner.solvers.run import Observer, budget_for, run

__all__ = [
    "InputError",
    "Model",
    "Solution",
    "load",
    "load_problem",
    "load_solution",
    "optimize",
    "save_solution",
    "solve",
]


def load(model: str | Path, /, **parameters: Value) -> Model:
    """Read a model file, or a bundled model by its name, with some parameters overridden."""
    overrides = {name: show(value) for name, value in parameters.items()}
    return read_model(find_source(model), overrides)


def solve(model: Model, /, *, observer: Observer | None = None, **options: Any) -> Solution:
    """Run value iteration. The options are those of `planner solve`, such as `horizon=10`.

    A limit or Ctrl-C ends the run with what was reached; `summary["status"]` tells.
    """
    settings = Options(**options)
    objective = Objective.of(model, settings)
    started = time.perf_counter()
    result = run(model, settings, observer)
    seconds = time.perf_counter() - started
    top = result.stages[-1] if result.stages else None
    summary = {
        "status": result.status.value,
        **asdict(result.figures),
        "backend": result.backend,
        "backend_reason": result.reason,
        "horizon": objective.horizon,
        "discount": objective.discount,
        "value_nodes": top.value.size if top and top.value else 1,
        "policy_nodes": top.policy.size if top else 1,
        "peak_memory_mb": _peak_memory_mb(),
        "seconds": {"read": 0.0, "solve": seconds, "write": 0.0},
        "model": Path(model.source.name).name,
        "parameters": dict(model.parameters),
        "approximation": {
            name: setting
            for name in ("approx", "approx_step", "max_nodes")
            if (setting := getattr(settings, name))
        },
    }
    if result.refusal:
        summary["refusal"] = str(result.refusal)
    actions = [action.name for action in model.actions]
    controls = [action.controls.variables for action in model.actions]
    return Solution(summary, model.states, actions, controls, result.stages, model.source.text)


def load_problem(problem: str | Path, /, **parameters: Value) -> Program:
    """Read an optimisation problem, as `load` reads a model."""
    return read_problem(find_source(problem), {name: show(x) for name, x in parameters.items()})


def optimize(
    program: Program, /, *, time_limit: float | None = None, memory_limit: float | None = None
) -> Solution:
    """The optimum and the choices that give it: `value` and `parameters` of the free variables.

    A limit raises `TimeoutError` or `MemoryError`, as an elimination has no partial result.
    """
    started = time.perf_counter()
    try:
        budget = budget_for(Options(time_limit=time_limit, memory_limit=memory_limit))
        stage, extent, is_attained, loss = optimization.optimize(program, budget)
    except OutOfTime:
        raise TimeoutError("the time limit was reached") from None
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
        "peak_memory_mb": _peak_memory_mb(),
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


def save_solution(solution: Solution, path: str | Path) -> None:
    """Write the folder that the commands read. It replaces only an earlier solution."""
    folder.save(solution, Path(path))


def load_solution(path: str | Path) -> Solution:
    return folder.load(Path(path))


def _peak_memory_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20, 1)
