"""The writer for each file extension."""

from collections.abc import Callable

from planner.formats.language.writer import write_language
from planner.formats.prism import write_prism
from planner.formats.spudd.writer import write_spudd
from planner.model.mdp import Model

WRITERS: dict[str, Callable[[Model], str]] = {
    "txt": write_language,
    "spudd": write_spudd,
    "dat": write_spudd,
    "net": write_spudd,
    "prism": write_prism,
    "nm": write_prism,
}
