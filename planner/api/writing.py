"""Write a network or a decision process in the format that a file's extension names."""

import warnings
from pathlib import Path

from planner._kernel import Budget
from planner.compiler.checking import check_model
from planner.formats.bif_writer import write_bif
from planner.formats.language.network_writer import write_language_network
from planner.formats.uai import write_uai
from planner.formats.writing import WRITERS
from planner.inference.compiling import Compilation
from planner.inference.engines import Engine
from planner.model.mdp import Model
from planner.model.network import Network
from planner.render.export import kind_of
from planner.runtime.errors import InputError, ModelWarning, listing
from planner.runtime.limits import Limits


def written(subject: Model | Network, path: Path) -> str:
    """Formats that hold tables would lose a fault, so there the subject is checked first."""
    if isinstance(subject, Model):
        if (kind := kind_of(path, list(WRITERS))) != "txt":
            check_model(subject)
        return WRITERS[kind](subject)
    if (kind := kind_of(path, ["txt", "bif", "uai"])) == "txt":
        return write_language_network(subject)
    if subject.is_hybrid or subject.decisions or subject.utilities:
        raise InputError(f"a .{kind} file holds no real variables, decisions or utilities")
    Engine(subject, "table", Budget())
    tables = Compilation(subject, Limits().budget).tables()
    if kind == "uai":
        _report_numbering(subject)
        return write_uai(subject, tables)
    return write_bif(subject, {table.scope[-1]: table for table in tables[: len(subject.draws)]})


def _report_numbering(network: Network) -> None:
    if numbers := [f"{v.name} is {i}" for v, i in network.places.items() if v.name != str(i)]:
        rule = "variables and values count from 0 in declared order, and false is 0"
        warnings.warn(f"UAI has no names, so {rule}: {listing(numbers, 6)}", ModelWarning, 1)
