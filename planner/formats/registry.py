"""The table of file formats. A new format is one module and one line in `FORMATS`.

Readers and writers are imported on first use, because most of a small run is the time to start.
"""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.program import Program
from planner.runtime.errors import InputError, Source


class Format(NamedTuple):
    """One way to store a decision process, a static network or an optimisation problem.

    `read` gets the source, and then the arguments that `takes` names: `parameters`, `horizon` or
    `indices`. `write` gets the subject and returns the text. For a network in a format of another
    tool, it also gets the network's tables.
    """

    name: str
    holds: type[Model | Network | Program]
    recognises: Callable[[str], object] | None = None  # tests a file's text
    read: Callable[..., Any] | None = None
    write: Callable[..., str] | None = None
    suffixes: tuple[str, ...] = ()  # those that select it for writing
    takes: tuple[str, ...] = ()


def _lazy(path: str, package: str = "formats") -> Callable[..., Any]:
    """The function `module:name` of a package. Its module is imported when it is called."""
    module, name = path.split(":")
    return lambda *given: getattr(import_module(f"planner.{package}.{module}"), name)(*given)


def _language(holds: type[Model | Network | Program], read: str, write: str = "") -> Format:
    """The planner's own language, which is assumed where no other format recognises a file."""
    reader, writer = (_lazy(f"language.{path}") if path else None for path in (read, write))
    takes = ("parameters", "horizon") if holds is Model else ("parameters",)
    return Format("language", holds, None, reader, writer, ("txt",) * bool(write), takes)


def _is_gm(text: str) -> bool:
    """A .gm file starts like a .cmdp file, but has no actions."""
    return bool(_CMDP(text)) and not re.search(r"(?im)^[^%\n]*?\b(?:end)?action\b", text)


def _read_spudd(source: Source) -> Any:
    is_modern = re.match(rf"{_BLANK}\(", source.text) is not None
    return _lazy("spudd.reader:read_spudd")(source, is_modern)


def _read_rddl(source: Source, *options: object) -> Any:
    return _lazy("rddl.reader:read_rddl")([source], *options)


def _read_ppddl(source: Source, parameters: object) -> Any:
    return _lazy("ppddl.reader:read_ppddl")([source], parameters)


def _read_prism(source: Source, parameters: object) -> Any:
    return _lazy("prism.reader:read_prism")([source], parameters)


def _read_matrices(source: Source) -> Model:
    """The text only describes the matrices, which come along with it."""
    from planner.model.matrices import MatrixSource

    if not isinstance(source, MatrixSource):
        raise InputError(f"{source.name} only describes a model's matrices; give their .npz file")
    return source.model()


_BLANK = r"(?:\s|//[^\n]*+)*+"
_SPUDD = re.compile(rf"(?i){_BLANK}(?:\({_BLANK})?variables\b").match
_RDDL = re.compile(r"(?:[\s\ufeff]|//[^\n]*+)*+(domain|instance|non-fluents)\s").match
_PPDDL = re.compile(r"(?i)(?:[\s\ufeff]|;[^\n]*+)*+\((?:\s|;[^\n]*+)*+define\b").match
_PRISM = re.compile(
    r"(?is)(?:[\s\ufeff]|//[^\n]*+|/\*.*?\*/)*+(?:(?:po)?(?:mdp|pta)|[cd]tmc|ctmdp|ma|smg|csg|tptg"
    r"|nondeterministic|probabilistic|stochastic|const|formula|label|global|module|rewards)(?:\s|//|$)"
).match
_CMDP = re.compile(r"(?i)(?:\s|%[^\n]*+)*+cvariables\b").match
_BIF = re.compile(r"(?is)(?:\s|//[^\n]*+|/\*.*?\*/)*+(network|variable|probability)\b").match
_UAI = re.compile(r"(?i)(?:\s|#[^\n]*+)*+(BAYES|MARKOV)\s").match
_MATRICES = re.compile(r"# Matrices for \d+ states and \d+ actions\n").fullmatch
_POMDP = re.compile(
    r"(?i)(?:\s|#[^\n]*+)*+(discount|values|states|actions|observations)\s*+:"
).match
_XML = re.compile(r"(?is)\s*+(?=<).*?<pomdpx\b").match
_write_cassandra = _lazy("cassandra:write_cassandra", "pomdp.writing")  # these list the states
_write_pomdpx = _lazy("pomdpx:write_pomdpx", "pomdp.writing")
_SPUDD_SUFFIXES = ("spudd", "dat", "net")

RDDL = Format("RDDL", Model, _RDDL, _read_rddl, takes=("parameters", "horizon"))
_write_ppddl = _lazy("ppddl.writer:write_ppddl")
PPDDL = Format(
    "PPDDL", Model, _PPDDL, _read_ppddl, _write_ppddl, ("pddl", "ppddl"), ("parameters",)
)
_write_prism = _lazy("prism.writer:write_prism")
PRISM = Format("PRISM", Model, _PRISM, _read_prism, _write_prism, ("prism", "nm"), ("parameters",))
SPUDD = Format(
    "SPUDD", Model, _SPUDD, _read_spudd, _lazy("spudd.writer:write_spudd"), _SPUDD_SUFFIXES
)
GM = Format(".gm", Network, _is_gm, _lazy("gm:read_gm"), takes=("indices",))
CASSANDRA = Format(
    ".pomdp", Model, _POMDP, _lazy("pomdp.cassandra:read_cassandra"), _write_cassandra, ("pomdp",)
)
POMDPX = Format(
    "POMDPX", Model, _XML, _lazy("pomdp.pomdpx:read_pomdpx"), _write_pomdpx, ("pomdpx",)
)
LANGUAGE = (
    _language(Model, "reader:read_language", "writer:write_language"),
    _language(
        Network, "network_reader:read_language_network", "network_writer:write_language_network"
    ),
    _language(Program, "program_reader:read_program"),
)
FORMATS = [  # The first that recognises a file reads it.
    *LANGUAGE,
    RDDL,
    PPDDL,
    GM,
    Format(".npz", Model, _MATRICES, _read_matrices),
    SPUDD,
    Format(".cmdp", Model, _CMDP, _lazy("cmdp:read_cmdp")),
    CASSANDRA,
    POMDPX,
    PRISM,
    Format("BIF", Network, _BIF, _lazy("bif:read_bif"), _lazy("bif_writer:write_bif"), ("bif",)),
    Format("UAI", Network, _UAI, _lazy("uai:read_uai"), _lazy("uai:write_uai"), ("uai",)),
]


def recognised(text: str) -> Format | None:
    """The format of a file with this text, or None if it can only be the planner's language."""
    return next((each for each in FORMATS if each.recognises and each.recognises(text)), None)


def writable(holds: type[Model | Network]) -> dict[str, Format]:
    """The formats in which this kind of subject can be written, by their suffixes."""
    return {suffix: each for each in FORMATS if each.holds is holds for suffix in each.suffixes}
