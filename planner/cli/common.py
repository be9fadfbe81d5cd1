"""What several commands share."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.render.words import budget_rows as budget_rows
from planner.render.words import counted as counted
from planner.render.words import state_space as state_space
from planner.render.words import worded as worded
from planner.runtime.errors import InputError
from planner.runtime.status import UNFINISHED, Status

if TYPE_CHECKING:
    from planner.model.mdp import Model
    from planner.model.network import Network
    from planner.solution.solution import Solution

READING = "while reading the input"

PATH = click.Path(path_type=Path, readable=False)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON document."
)
set_option = click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Set a parameter of the model."
)
initial_option = click.option(
    "--initial",
    type=PATH,
    metavar="FILE.psdd",
    help="Draw the initial state from this learned distribution.",
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    metavar="S",
    help="Seed the random choices.",
)
rule_option = click.option(
    "--rule", metavar="EXPRESSION", help="Use this rule in place of the saved policy."
)
loss_option = click.option(
    "--loss",
    type=float,
    metavar="F",
    help="Let a rule lose at most the share F of the optimal value.",
)
horizon_option = click.option(
    "--horizon",
    metavar="H",
    help="Plan for H decisions. Give inf for no end, or average for the reward per step.",
)
discount_option = click.option(
    "--discount", type=float, metavar="G", help="Override the model's discount."
)
approx_option = click.option(
    "--approx", type=float, metavar="F", help="Allow an error of F times the largest optimal value."
)
evidence_option = click.option(
    "--evidence-file",
    type=PATH,
    metavar="FILE",
    help="Read the evidence from this UAI evidence file.",
)
solution_argument = click.argument("folder", metavar="SOLUTION", type=PATH)
steps_option = click.option(
    "--steps-to-go",
    type=int,
    metavar="K",
    help="Use the step at which K decisions are left.  [default: the horizon]",
)


out_option = click.option(
    "-o",
    "--out",
    type=PATH,
    metavar="DIR",
    help="Write the solution to this folder.  [default: MODEL.solution]",
)


def output_option(
    metavar: str, text: str, required: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The option that names a file to write. A file that must not be replaced is refused at once."""
    option = click.option(
        "-o", "--out", "output", type=PATH, required=required, metavar=metavar, help=text
    )

    def decorated(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def checked(output: Path | None, **others: Any) -> None:
            if output:
                check_output(output, others.values())
            command(output=output, **others)

        return option(checked)

    return decorated


def check_output(output: Path, arguments: Iterable[object]) -> None:
    """Refuse to replace a folder, a part of a solution, or a file that another argument names."""
    if not os.path.exists(output):  # noqa: PTH110, as it never raises
        return
    from planner.solution.folder import is_part_of_a_solution

    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if is_part_of_a_solution(output):
        raise InputError(f"{output} is part of a solution; choose another --out")
    for argument in arguments:
        for name in argument if isinstance(argument, tuple) else [argument]:
            with suppress(OSError, ValueError):
                if isinstance(name, str | Path) and output.samefile(name):
                    raise InputError(f"{output} is an input of this command; choose another --out")


def _size(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    from planner.model.settings import parsed_size

    try:
        return None if text is None else parsed_size(text)
    except InputError as error:
        raise click.BadParameter(error.cause) from None


memory_option = click.option(
    "--memory-limit", callback=_size, metavar="SIZE", help="Stop at this much memory, such as 4G."
)


def limit_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets both options as `limits`, whose time counts from its start."""

    @click.option("--time-limit", type=float, metavar="SECONDS", help="Stop after this long.")
    @memory_option
    @wraps(command)
    def limited(time_limit: float | None, memory_limit: float | None, **others: Any) -> None:
        from planner.runtime.limits import Limits

        command(limits=Limits(time_limit, memory_limit), **others)

    return limited


def destination(model_name: str, out: Path | None) -> Path:
    """The folder for a solution. A place that will not do is refused before the work starts."""
    from planner.runtime import files
    from planner.solution import folder

    out = out or Path(f"{Path(model_name).stem}.solution")
    files.check_writable(out)
    with files.locked(out):
        folder.check_destination(out)
    return out


def pairs(assignments: Sequence[str]) -> list[tuple[str, str]]:
    """An atom of PPDDL, such as `(on a b)`, needs no value."""
    whole = [x + "=true" * (x.startswith("(") and "=" not in x) for x in assignments]
    split = [assignment.partition("=") for assignment in whole]
    for name, sign, value in split:
        if not (name and value):
            raise InputError(f"expected NAME=VALUE with no spaces, not '{name}{sign}{value}'")
    return [(name.strip(), value.strip()) for name, _, value in split]


def models(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    """The names that the shell offers for a model: files, and then the bundled models."""
    from planner.formats.bundled import bundled_models

    folder, slash, stem = start.rpartition("/")
    entries = sorted(Path(folder + slash).glob(f"{glob.escape(stem)}*"))
    files = [folder + slash + entry.name + "/" * entry.is_dir() for entry in entries]
    return files + [name for name in bundled_models() if name.startswith(start)]


model_argument = click.argument("model_name", metavar="MODEL", shell_complete=models)


def as_setting(command: Callable[..., None], name: str, **looks: Any) -> Callable[..., None]:
    """Add the option `--NAME VALUE`, which is short for `--set NAME=VALUE`."""

    @click.option(f"--{name}", **looks)
    @wraps(command)
    def merged(settings: Sequence[str], **others: Any) -> None:
        value = others.pop(name)
        command(settings=[*settings, *[f"{name}={value}"] * (value is not None)], **others)

    return merged


def model_arguments(command: Callable[..., None]) -> Callable[..., None]:
    instance = click.argument("instance", required=False, type=click.Path(readable=False))
    objectives = click.Choice(["probability", "steps", "reward"], case_sensitive=False)
    command = as_setting(
        command, "objective", type=objectives, help="For PPDDL, choose what to optimise."
    )
    text = "For PRISM, give the property, or its name in the file of properties."
    command = as_setting(command, "property", metavar="TEXT", help=text)
    return model_argument(instance(set_option(command)))


def open_model(name: str, instance: str | None, settings: Sequence[str]) -> "Model":
    from planner.formats import reading

    model = reading.open_model(name, instance, dict(pairs(settings)))
    for text in model.notes:
        note(text)
    return model


def open_subject(name: str, instance: str | None, settings: Sequence[str]) -> "Model | Network":
    from planner.formats import reading

    if instance is None and reading.is_network(source := reading.find_source(name)):
        return reading.read_network(source, dict(pairs(settings)))
    return open_model(name, instance, settings)


def open_solution(path: Path) -> "Solution":
    from planner.api.folders import load_solution

    solution = load_solution(path)
    if "caveat" in (s := solution.summary):
        note(s["caveat"])
    if s["status"] in UNFINISHED and not solution.policy.observations:
        is_whole = s["backend"] == "factored" and solution.stage_count == s["horizon"]
        if s["backend"] == "learned" and not solution.policy.is_empty:
            note("this policy was learned, and may not be optimal; see its summary.json")
        elif (
            is_whole
            or (s["backend"] == "grid" and solution.stage_count)
            or s["backend"] == "search"
            or s["status"] == Status.ACCURACY_LIMIT
        ):
            note("this run did not prove the error that was asked; see its summary.json")
        else:
            note(f"this run stopped early; it holds only {s['iterations']} backups")
    return solution


def exit_with(status: str) -> None:
    """End the command with the exit code of a run's status, unless that run finished."""
    if code := Status(status).exit_code:
        raise SystemExit(code)


def note(text: str) -> None:
    click.echo(f"note: {text}", err=True)


def print_json(document: Any, indent: int | None = 2) -> None:
    from planner.runtime.strict_json import dumps

    click.echo(dumps(document, indent))


def print_rows(heading: str, rows: Sequence[tuple[str, str]]) -> None:
    click.secho(heading, bold=True)
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        click.echo(f"  {click.style(label.ljust(width), dim=True)}  {text}")
