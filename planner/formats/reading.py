"""Find a model, recognise its format by its content, and read it."""

import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from planner.errors import InputError, Source, suggestion
from planner.formats.cmdp import read_cmdp
from planner.formats.language.program_reader import read_program
from planner.formats.language.reader import read_language
from planner.formats.spudd.reader import read_spudd
from planner.model.mdp import Model
from planner.model.program import Program

_SPUDD_START = re.compile(r"(?:\s|//[^\n]*+)*+(?P<modern>\((?:\s|//[^\n]*+)*+)?variables\b", re.I)
_CMDP_START = re.compile(r"(?:\s|%[^\n]*+)*+cvariables\b", re.I)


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


def read_problem(source: Source, parameters: Mapping[str, str]) -> Program:
    """Read an optimisation problem, which only the planner's own language can state."""
    if _SPUDD_START.match(source.text) or _CMDP_START.match(source.text):
        raise InputError(f"{source.name} is a decision process; use 'planner solve'")
    return read_program(source, parameters)


def read_model(source: Source, parameters: Mapping[str, str] | None = None) -> Model:
    """Read a model. `parameters` overrides its own, with values as the language writes them."""
    try:
        spudd, cmdp = _SPUDD_START.match(source.text), _CMDP_START.match(source.text)
        if not (spudd or cmdp):
            return read_language(source, parameters or {})
        if parameters:
            kind = "SPUDD" if spudd else ".cmdp"
            raise InputError(f"{source.name} is a {kind} file, which has no parameters to set")
        return read_spudd(source, spudd["modern"] is not None) if spudd else read_cmdp(source)
    except RecursionError:
        raise InputError(f"{source.name} nests its expressions too deeply") from None
