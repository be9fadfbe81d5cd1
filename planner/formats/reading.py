"""Find a model, recognise its format by its content, and read it.

Each reader is imported when it is needed, as most of a small run is the time to start.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.program import Program
from planner.runtime.errors import InputError, Source, suggestion

_SPUDD_START = re.compile(r"(?:\s|//[^\n]*+)*+(?P<modern>\((?:\s|//[^\n]*+)*+)?variables\b", re.I)
_CMDP_START = re.compile(r"(?:\s|%[^\n]*+)*+cvariables\b", re.I)
_HAS_ACTIONS = re.compile(r"^[^%\n]*?\b(?:end)?action\b", re.I | re.M)
_BIF_START = re.compile(
    r"(?:\s|//[^\n]*+|/\*.*?\*/)*+(network|variable|probability)\b", re.I | re.S
)
_UAI_START = re.compile(r"(?:\s|#[^\n]*+)*+(BAYES|MARKOV)\s", re.I)
_RDDL_START = re.compile(r"(?:[\s\ufeff]|//[^\n]*+)*+(domain|instance|non-fluents)\s")


def bundled_models() -> dict[str, Source]:
    """The models in `domains/`, by name."""
    entries = sorted((files("planner") / "domains").iterdir(), key=lambda entry: entry.name)
    texts = {e.name.removesuffix(".txt"): e for e in entries if e.name.endswith(".txt")}
    return {name: Source(name, entry.read_text(encoding="utf-8")) for name, entry in texts.items()}


def find_source(name: str | Path) -> Source:
    """The file of that name or, if there is none, the bundled model."""
    path = Path(name)
    if path.exists() and not path.is_dir():
        return Source.read(path)
    bundled = bundled_models()
    if str(name) in bundled:
        return bundled[str(name)]
    if path.is_dir():
        raise InputError(f"{name} is a folder, not a model file")
    neighbours = map(str, path.parent.glob("*"))
    hint = suggestion(str(name), [*bundled, *neighbours])
    raise InputError(f"there is no file or bundled model '{name}'{hint}")


def is_network(source: Source) -> bool:
    """Whether the file holds a static network, and no decision process or optimisation problem."""
    if _BIF_START.match(source.text) or _UAI_START.match(source.text) or is_gm(source):
        return True
    if any(start.match(source.text) for start in (_SPUDD_START, _CMDP_START, _RDDL_START)):
        return False
    from planner.formats.language.syntax import parse_statements

    kinds = {statement.data for statement in parse_statements(source)}
    return bool(kinds) and kinds.isdisjoint(["state", "action", "next", "objective"])


def is_rddl(source: Source) -> bool:
    return bool(_RDDL_START.match(source.text))


def is_gm(source: Source) -> bool:
    return bool(_CMDP_START.match(source.text)) and not _HAS_ACTIONS.search(source.text)


def read_network(
    source: Source, parameters: Mapping[str, str], indices: dict[str, range] | None = None
) -> Network:
    """`indices` are those of a .gm file's query."""
    from planner.formats import bif, gm, uai
    from planner.formats.language.network_reader import read_language_network

    is_bif, is_uai = _BIF_START.match(source.text), _UAI_START.match(source.text)
    if not is_network(source):
        raise InputError(f"{source.name} is no static network")
    if not (is_bif or is_uai or is_gm(source)):
        network = read_language_network(source, parameters)
    elif parameters:
        raise InputError(f"{source.name} has no parameters to set")
    else:
        network = (
            bif.read_bif(source)
            if is_bif
            else uai.read_uai(source)
            if is_uai
            else gm.read_gm(source, indices or {})
        )
    network.check_acyclic()
    return network


def read_problem(source: Source, parameters: Mapping[str, str]) -> Program:
    """Read an optimisation problem, which only the planner's own language can state."""
    from planner.formats.language.program_reader import read_program

    if any(start.match(source.text) for start in (_SPUDD_START, _CMDP_START, _RDDL_START)):
        raise InputError(f"{source.name} is a decision process; use 'planner solve'")
    return read_program(source, parameters)


def open_model(
    name: str | Path, instance: str | Path | None, parameters: Mapping[str, str]
) -> Model:
    """`instance` is for RDDL: a file, a name within the first file, or a number in the repository."""
    if instance is None:
        return read_model(find_source(name), parameters)
    from planner.formats.rddl.reader import INSTANCE, read_rddl
    from planner.formats.rddl.repository import repository_files

    if not Path(name).is_file() and str(instance).isdigit():
        model = read_rddl(
            list(map(Source.read, repository_files(str(name), str(instance)))), parameters
        )
        return replace(model, source=replace(model.source, name=f"{name}_{instance}"))
    source = find_source(name)
    if not _RDDL_START.match(source.text):
        raise InputError(f"only RDDL has a second file, and {source.name} is not RDDL")
    if Path(instance).exists() or not re.search(
        rf"instance\s+{re.escape(str(instance))}\s*{{", source.text
    ):
        return read_rddl([source, Source.read(Path(instance))], parameters)
    return read_rddl([source], {**parameters, INSTANCE: str(instance)})


def read_model(
    source: Source, parameters: Mapping[str, str] | None = None, horizon: float | None = None
) -> Model:
    """`parameters` overrides the model's own. RDDL needs a horizon that is to replace the file's."""
    try:
        return _read(source, parameters or {}, horizon)
    except RecursionError:
        raise InputError(f"{source.name} nests its expressions too deeply") from None


def for_horizon(model: Model, horizon: float) -> Model:
    """The ranges that were inferred for RDDL's integers may not last for a longer horizon."""
    if model.ranges_hold_for_ever or not model.horizon or horizon <= model.horizon:
        return model
    longer = read_model(model.source, model.parameters, horizon)
    return longer if model.observations else longer.fully_observable()


def _read(source: Source, parameters: Mapping[str, str], horizon: float | None) -> Model:
    if _RDDL_START.match(source.text):
        from planner.formats.rddl.reader import read_rddl

        return read_rddl([source], parameters, horizon)
    if _BIF_START.match(source.text) or _UAI_START.match(source.text) or is_gm(source):
        raise InputError(f"{source.name} is a static network; use 'planner infer'")
    spudd, cmdp = _SPUDD_START.match(source.text), _CMDP_START.match(source.text)
    if parameters and (spudd or cmdp):
        kind = "SPUDD" if spudd else ".cmdp"
        raise InputError(f"{source.name} is a {kind} file, which has no parameters to set")
    if spudd:
        from planner.formats.spudd.reader import read_spudd

        return read_spudd(source, spudd["modern"] is not None)
    if cmdp:
        from planner.formats.cmdp import read_cmdp

        return read_cmdp(source)
    from planner.formats.language.reader import read_language

    return read_language(source, parameters)
