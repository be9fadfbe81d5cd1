"""Write a network or a decision process in the format that a file's extension names."""

from pathlib import Path

from planner._kernel import Budget
from planner.compiler.checking import check_model
from planner.formats.registry import LANGUAGE, writable
from planner.inference.compiling import Compilation
from planner.inference.engines import Engine
from planner.model.mdp import Model
from planner.model.network import Network
from planner.runtime.errors import InputError
from planner.runtime.files import kind_of
from planner.runtime.limits import Limits


def written(subject: Model | Network, path: Path) -> str:
    """The text of the file. Only the planner's language can keep a model's errors, such as a
    division by zero, so for any other format the subject is checked first."""
    formats = writable(type(subject))
    chosen = formats[suffix := kind_of(path, list(formats))]
    assert chosen.write
    if isinstance(subject, Model) and subject.clock and subject.horizon is None:
        raise InputError("a model with a clock or a final payment must state its horizon here")
    if chosen in LANGUAGE:
        return chosen.write(subject)
    if isinstance(subject, Model):
        check_model(subject)
        return chosen.write(subject)
    if subject.is_hybrid or subject.decisions or subject.utilities:
        raise InputError(f"a .{suffix} file holds no real variables, decisions or utilities")
    Engine(subject, "table", Budget())  # Building an engine checks the network.
    return chosen.write(subject, Compilation(subject, Limits().budget).tables())
