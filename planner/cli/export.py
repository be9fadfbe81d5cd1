"""`planner export`"""

from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError


@click.command(short_help="Draw or list a policy or a value function.")
@common.solution_argument
@click.option(
    "--what",
    type=click.Choice(["policy", "value", "terms"]),
    default="policy",
    show_default=True,
    help="What to write. Only a factored solution has terms.",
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
    from planner.formats.reading import is_model_file
    from planner.render.export import export as write

    solution = common.open_solution(folder)
    if output.suffix.lower() == ".txt" and output.is_file() and is_model_file(output):
        raise InputError(f"{output} is a model; choose another --out")
    write(solution, output, what, steps_to_go, depth)
