"""Find a model by its name, and read it in the format that `registry` recognises."""

import gc
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar, cast

from planner.formats.bundled import bundled_models
from planner.formats.language.columns import settings_with_columns, with_columns
from planner.formats.registry import GM, LANGUAGE, PPDDL, PRISM, RDDL, recognised
from planner.model.clock import clock_name, clock_values, with_clock, without_clock
from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.program import Program
from planner.model.variables import MOST_VALUES, Variable
from planner.runtime.errors import InputError, Source, suggestion

Subject = TypeVar("Subject", Model, Network, Program)

READER_OPTIONS = ("objective", "property")
"""The options of `solve` that are parameters of a reader."""

_ADVICE = {
    Model: "a decision process; use 'planner solve'",
    Network: "a static network; use 'planner infer'",
    Program: "an optimisation problem; use 'planner optimize'",
}
_READERS_OF_FILES = {
    RDDL: "rddl.reader:read_rddl",
    PPDDL: "ppddl.reader:read_ppddl",
    PRISM: "prism.reader:read_prism",
}
_BYTES_SEARCHED = 2**20
_MANY_OBJECTS = 20_000
_STARTS = (  # of a line that every model has, in whatever format, and no list of cases
    "param type state let next action for reward require terminal initial goal effect observation "
    "discount horizon tolerance var decision factor utility maximi[sz]e minimi[sz]e "
    "c?variables? domain instance non-fluents network bayes markov"
).replace(" ", "|")


def find_source(name: str | Path) -> Source:
    """The file of that name or, if there is none, the bundled model."""
    path = Path(name)
    if path.exists() and not path.is_dir():
        if path.suffix.lower() == ".npz":
            from planner.formats.npz import read_npz

            return read_npz(path)
        return Source.read(path)
    bundled = bundled_models()
    if str(name) in bundled:
        return bundled[str(name)]
    if path.is_dir():
        raise InputError(f"{name} is a folder, not a model file")
    neighbours = map(str, path.parent.glob("*"))
    hint = suggestion(str(name), [*bundled, *neighbours])
    raise InputError(f"there is no file or bundled model '{name}'{hint}")


def is_model_file(path: Path) -> bool:
    """Whether the file holds a model in any format. A line that declares something is enough, so a
    model that still has mistakes counts too."""
    with path.open("rb") as file:
        text = file.read(_BYTES_SEARCHED).decode("utf-8-sig", errors="replace")
    return bool(recognised(text) or re.search(rf"(?aim)^[^\w\n#]*({_STARTS})\b", text))


def is_network(source: Source) -> bool:
    """Whether the file holds a static network, and no decision process or optimisation problem."""
    if found := recognised(source.text):
        return found.holds is Network
    from planner.formats.language.syntax import parse_statements

    kinds = {statement.data for statement in parse_statements(source)}
    return bool(kinds) and kinds.isdisjoint(["state", "action", "next", "objective"])


def is_rddl(source: Source) -> bool:
    return recognised(source.text) is RDDL


def is_gm(source: Source) -> bool:
    return recognised(source.text) is GM


def _read(
    wanted: type[Subject], source: Source, parameters: Mapping[str, str], **options: object
) -> Subject:
    """Read a file that must hold the wanted kind of subject. Its reader gets the options it takes."""
    found = recognised(source.text) or next(each for each in LANGUAGE if each.holds is wanted)
    if found.holds is not wanted or not found.read:
        raise InputError(f"{source.name} is {_ADVICE[found.holds]}")
    if parameters and "parameters" not in found.takes:
        kind = f" is a {found.name} file, which" if wanted is Model else ""
        raise InputError(f"{source.name}{kind} has no parameters to set")
    if found in LANGUAGE:
        folder = Path(source.name).parent
        source, parameters = with_columns(source, folder), settings_with_columns(parameters, folder)
    options["parameters"] = parameters
    with _uncollected() if found is not RDDL else nullcontext():
        return cast(Subject, found.read(source, *map(options.get, found.takes)))


@contextmanager
def _uncollected() -> Iterator[None]:
    """The reader makes many objects and few cycles, so Python's search for cycles is mostly wasted."""
    was_enabled, young = gc.isenabled(), gc.get_count()[0]
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] - young > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # this makes them old, so that no search catches up on them
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def read_network(
    source: Source, parameters: Mapping[str, str], indices: dict[str, range] | None = None
) -> Network:
    """Read a static network. `indices` are the ranges that the query of a .gm file gives."""
    if not is_network(source):
        raise InputError(f"{source.name} is no static network")
    network = _read(Network, source, parameters, indices=indices or {})
    network.check_acyclic()
    return network


def read_problem(source: Source, parameters: Mapping[str, str]) -> Program:
    """Read an optimisation problem, with some of its parameters overridden."""
    return _read(Program, source, parameters)


def open_model(
    name: str | Path, instance: str | Path | None, parameters: Mapping[str, str]
) -> Model:
    """Find and read a decision process. For RDDL, PPDDL and PRISM, `instance` is a second file. For
    RDDL, it may also be a name within the first file, or a number in the repository."""
    if instance is None:
        return read_model(find_source(name), parameters)
    from planner.formats.rddl.reader import INSTANCE, read_rddl
    from planner.formats.rddl.repository import repository_files

    if not Path(name).is_file() and str(instance).isdigit():
        paths = repository_files(str(name), str(instance))
        model = read_rddl(list(map(Source.read, paths)), parameters)
        return replace(model, source=replace(model.source, name=f"{name}_{instance}"))
    source = find_source(name)
    is_within = re.search(rf"instance\s+{re.escape(str(instance))}\s*{{", source.text)
    if is_within and is_rddl(source) and not Path(instance).exists():
        return read_rddl([source], {**parameters, INSTANCE: str(instance)})
    if recognised(source.text) not in _READERS_OF_FILES:
        raise InputError(
            f"only RDDL, PPDDL and PRISM have a second file, and {source.name} is none"
        )
    return read_files([source, Source.read(Path(instance))], parameters)


def read_files(sources: Sequence[Source], parameters: Mapping[str, str]) -> Model:
    """Read a decision process from one file, or from a domain and a problem or its properties."""
    if not sources[1:]:
        return read_model(sources[0], parameters)
    found = recognised(sources[0].text) or RDDL
    reader = _READERS_OF_FILES.get(found, _READERS_OF_FILES[RDDL])
    with _uncollected() if found is not RDDL else nullcontext():
        return cast(Model, resolve_name(f"planner.formats.{reader}")(sources, parameters))


def read_model(
    source: Source, parameters: Mapping[str, str] | None = None, horizon: float | None = None
) -> Model:
    """Read a decision process. `horizon` is how long a clock must run, and how long the ranges
    inferred for RDDL must hold."""
    try:
        return _read(Model, source, parameters or {}, horizon=horizon)
    except RecursionError:
        raise InputError(f"{source.name} nests its expressions too deeply") from None


def for_horizon(model: Model, horizon: float) -> Model:
    """The model, read again if the ranges inferred for its integers do not last that long."""
    if model.ranges_hold_for_ever or not model.horizon or horizon <= model.horizon:
        return model
    return _again(model, horizon)


def with_settings(model: Model, horizon: float, discount: float) -> Model:
    """The model with its clock and its final reward, if it has them, set to these. Under
    budgets, a finite horizon always needs a clock."""
    if model.clock and len(model.clock.variable.domain) != horizon + 1:
        model = _again(model, horizon)
    if model.budgets and not model.clock and horizon < math.inf:
        if not 0 < horizon < MOST_VALUES:
            raise InputError(
                f"budgets need an infinite horizon, or one of 1 to {MOST_VALUES - 1:,}"
            )
        model = with_clock(model, Variable(clock_name(model), clock_values(horizon)), None)
    if model.clock and model.clock.final and model.discount != discount:
        model = with_clock(replace(without_clock(model), discount=discount), *model.clock[:2])
    return model


def _again(model: Model, horizon: float) -> Model:
    longer = read_model(model.source, model.parameters, horizon)
    return longer if model.observations else longer.fully_observable()
