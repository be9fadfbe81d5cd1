"""Open models and solutions."""

from collections.abc import Sequence
from pathlib import Path

from planner.formats.reading import (
    find_source,
    is_rddl,
    open_model,
    read_model,
    read_network,
    read_problem,
)
from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.program import Program
from planner.model.variables import Value, show
from planner.render.export import folder_drawings
from planner.runtime.errors import Source
from planner.solution import folder
from planner.solution.solution import Solution


def load(
    model: str | Path, instance: str | Path | int | None = None, /, **parameters: Value
) -> Model:
    """Read a model file, or a bundled model by its name, with some parameters overridden.

    For RDDL, `instance` is the second file, or a number if `model` names a repository problem.
    """
    overrides = {name: show(value) for name, value in parameters.items()}
    return open_model(model, None if instance is None else str(instance), overrides)


def load_problem(problem: str | Path, /, **parameters: Value) -> Program:
    """Read an optimisation problem, as `load` reads a model."""
    return read_problem(find_source(problem), {name: show(x) for name, x in parameters.items()})


def load_network(network: str | Path, /, **parameters: Value) -> Network:
    """Read a static network, as `load` reads a model."""
    return read_network(find_source(network), {name: show(x) for name, x in parameters.items()})


def load_solution(path: str | Path) -> Solution:
    return folder.load(Path(path), model_from_texts)


def save_solution(solution: Solution, path: str | Path) -> None:
    """Write the folder that the commands read. It replaces only an earlier solution."""
    saved(solution, Path(path))


def saved(solution: Solution, path: Path) -> Solution:
    """Save the solution, and give it back with the time that this took in its summary."""
    return folder.save(solution, path, folder_drawings(solution))


def model_from_texts(solution: Solution) -> Model:
    """Read the model of a solution that came from a folder."""
    summary, seen = solution.summary, solution.policy.observations
    source = Source(summary["model"], solution.source.text)
    if is_rddl(source) and "reader_version" not in summary:
        from planner.formats.rddl.reader import read_rddl
        from planner.formats.rddl.saved import Saved

        old = Saved([*solution.variables, *seen, *solution.action_parameters[0]], solution.actions)
        model = read_rddl([source], summary["parameters"], summary["horizon"], old)
    else:
        model = read_model(source, summary["parameters"], summary["ranges_for"])
    return starting(model if seen else model.fully_observable(), solution.source.initial)


def psdd_sources(path: str | Path) -> Sequence[Source]:
    from planner.psdd.initial import sources_of

    return sources_of(path)


def starting(model: Model, sources: Sequence[Source]) -> Model:
    """The model with its first state drawn from a PSDD, if the sources of one are given."""
    if not sources:
        return model
    from planner.psdd.initial import starting_from

    return starting_from(model, *sources)
