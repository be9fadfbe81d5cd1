"""`planner export`"""

import re
from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError

_BYTES_SEARCHED = 2**20
_STARTS = (  # of a line that every model has, in whatever format, and no list of cases
    "param type state let next action for reward require terminal initial goal effect observation "
    "discount horizon tolerance var decision factor utility maximi[sz]e minimi[sz]e "
    "c?variables? domain instance non-fluents network bayes markov"
)
_DECLARATION = re.compile(rf"(?im)^[^\w\n#]*({_STARTS.replace(' ', '|')})\b".encode())


@click.command(short_help="Draw or list a policy or a value function.")
@common.solution_argument
@click.option(
    "--what",
    type=click.Choice(["policy", "value"]),
    default="policy",
    show_default=True,
    help="What to write.",
)
@common.output_option("FILE", ".dot .svg .png .pdf .txt .csv", required=True)
@common.steps_option
@click.option(
    "--depth", type=click.IntRange(min=1), metavar="D", help="Cut a drawing after D tests."
)
def export(
    folder: Path, what: str, output: Path, steps_to_go: int | None, depth: int | None
) -> None:
    """Write a drawing, a list of cases (.txt) or a table of all states (.csv).

    \b
    Example:
      planner export coffee.solution --what policy -o policy.png
    """
    from planner.render.export import export as write

    solution = common.open_solution(folder)
    if output.suffix.lower() == ".txt" and output.is_file() and _is_a_model(output):
        raise InputError(f"{output} is a model; choose another --out")
    write(solution, output, what, steps_to_go, depth)


def _is_a_model(path: Path) -> bool:
    """Its start tells, so a model that still has mistakes counts too."""
    with path.open("rb") as file:
        return bool(_DECLARATION.search(file.read(_BYTES_SEARCHED)))
