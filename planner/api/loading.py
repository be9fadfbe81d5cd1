"""Open models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from planner.formats.reading import find_source, open_model, read_model, read_network, read_problem
from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.program import Program
from planner.model.variables import show
from planner.runtime.errors import Source


def load(
    model: str | Path, instance: str | Path | int | None = None, /, **parameters: Any
) -> Model:
    """Read a model file, or a bundled model by its name, with some parameters overridden.

    For RDDL and PPDDL, `instance` is the second file, or a number if `model` names a problem of
    the RDDL repository.
    """
    return open_model(model, None if instance is None else str(instance), _settings(parameters))


def parse(text: str, /, **parameters: Any) -> Model:
    """Read a model from text in any format. A parameter may be a list or an array."""
    return read_model(Source("model", text), _settings(parameters))


def load_problem(problem: str | Path, /, **parameters: Any) -> Program:
    """Read an optimisation problem, as `load` reads a model."""
    return read_problem(find_source(problem), _settings(parameters))


def load_network(network: str | Path, /, **parameters: Any) -> Network:
    """Read a static network, as `load` reads a model."""
    return read_network(find_source(network), _settings(parameters))


def _settings(parameters: Mapping[str, Any]) -> dict[str, str]:
    """The values as `--set` takes them."""

    def text(value: Any) -> str:
        value = value.tolist() if hasattr(value, "tolist") else value
        is_list = isinstance(value, list | tuple | range)
        return f"[{', '.join(map(text, value))}]" if is_list else show(value)

    return {name: text(value) for name, value in parameters.items()}


def psdd_sources(path: str | Path) -> Sequence[Source]:
    from planner.psdd.initial import sources_of

    return sources_of(path)


def starting(model: Model, sources: Sequence[Source]) -> Model:
    """The model with its initial state drawn from a PSDD, if the sources of one are given."""
    if not sources:
        return model
    from planner.psdd.initial import starting_from

    return starting_from(model, *sources)
