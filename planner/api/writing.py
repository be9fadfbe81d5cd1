"""Write a network or a decision process in the format that a file's extension names."""

import warnings
from pathlib import Path

from planner._kernel import Budget
from planner.compiler.checking import check_model
from planner.formats.registry import LANGUAGE, SPUDD, writable
from planner.inference.compiling import Compilation
from planner.inference.engines import Engine
from planner.model.mdp import Model
from planner.model.network import Network
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.files import kind_of, write_file, write_with_side_file
from planner.runtime.limits import Limits


def convert(subject: Model | Network, path: str | Path, /, *, horizon: float | None = None) -> None:
    """Write a model or a network in the format that the file's extension names, as `planner convert`
    does. What that command notes is a `ModelWarning` here."""
    files, notes = converted(subject, path := Path(path), horizon)
    content = files.pop(path).encode()
    if not files:
        write_file(path, content)
    for side, text in files.items():
        write_with_side_file(path, content, side, text.encode())
    for note in notes:
        warnings.warn(note, ModelWarning, stacklevel=2)


def converted(
    subject: Model | Network, path: Path, horizon: float | None
) -> tuple[dict[Path, str], list[str]]:
    """The text of the file and of any side file, and what the user should know about them."""
    from planner.mdp.options import Options
    from planner.pomdp.conformant.writing import KINDS, unrolled_files

    notes = []
    if isinstance(subject, Model) and path.suffix.lower() in KINDS:
        files, meaning = unrolled_files(subject, Options(horizon), path)
        notes.append(f"in {' and '.join(map(str, files))}, {meaning}")
    elif horizon is None:
        files = {path: written(subject, path)}
        if isinstance(subject, Model) and not subject.ranges_hold_for_ever:
            notes.append(
                f"the integers' ranges were inferred, and hold for {subject.horizon} steps"
            )
    else:
        raise InputError("--horizon is for unrolling a decision process to .uai or .sdimacs")
    if isinstance(subject, Model) and subject.objective and subject.objective.kind != "total":
        notes.append(
            "the question is written as rewards and terminal states, so a start in the target is "
            "worth 0, and a run that misses it earns only its rewards"
        )
    if isinstance(subject, Model) and path.suffix.lower() != ".txt":
        if subject.minimizes and path.suffix.lower() == ".pomdp":
            notes.append("SARSOP ignores 'values: cost'; a .pomdpx file has the costs negated")
        elif subject.minimizes:
            notes.append(
                "the model states costs; what is said of its value holds for their negation"
            )
        if subject.is_average and path.suffix.lower() not in (".prism", ".nm"):
            notes.append("this format does not say that the long-run average is asked for")
        if subject.clock and horizon is None:
            name = subject.clock.variable.name
            notes.append(
                f"{name} is written as a variable, which stops after {subject.horizon} steps"
            )
    return files, notes


def written(subject: Model | Network, path: Path) -> str:
    """The text of the file. Only the planner's language can keep a model's errors, such as a
    division by zero, so for any other format the subject is checked first."""
    formats = writable(type(subject))
    chosen = formats[suffix := kind_of(path, list(formats))]
    assert chosen.write
    if isinstance(subject, Model) and subject.clock and subject.horizon is None:
        raise InputError("a model with a clock or a final payment must state its horizon here")
    if isinstance(subject, Model) and subject.seen_at_start and suffix != "pomdpx":
        cause = f"the agent sees the random first value of {subject.seen_at_start[0].name}"
        raise InputError(f"{cause}, which a .{suffix} file cannot say; write .pomdpx")
    if chosen in LANGUAGE:
        return chosen.write(subject)
    if isinstance(subject, Model):
        if subject.budgets:
            raise InputError(
                f"a .{suffix} file holds no budgets; write .txt", subject.budgets[0].at
            )
        if chosen is not SPUDD:  # whose writer compiles the model, and so sees its faults
            check_model(subject)
        return chosen.write(subject)
    if subject.is_hybrid or subject.decisions or subject.utilities:
        raise InputError(f"a .{suffix} file holds no real variables, decisions or utilities")
    Engine(subject, "table", Budget())  # Building an engine checks the network.
    return chosen.write(subject, Compilation(subject, Limits().budget).tables())
