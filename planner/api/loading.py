"""Open models."""

from collections.abc import Sequence
from pathlib import Path

from planner.formats.reading import find_source, open_model, read_network, read_problem
from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.program import Program
from planner.model.variables import Value, show
from planner.runtime.errors import Source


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


def psdd_sources(path: str | Path) -> Sequence[Source]:
    from planner.psdd.initial import sources_of

    return sources_of(path)


def starting(model: Model, sources: Sequence[Source]) -> Model:
    """The model with its first state drawn from a PSDD, if the sources of one are given."""
    if not sources:
        return model
    from planner.psdd.initial import starting_from

    return starting_from(model, *sources)
