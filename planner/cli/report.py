"""`planner report`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from planner.cli import common
from planner.runtime.errors import InputError

if TYPE_CHECKING:
    from planner.runtime.limits import Limits


@click.command(short_help="Write one HTML page on which to explore a solution.")
@common.solution_argument
@common.output_option("FILE.html", "Write this page.  [default: the solution's name, with .html]")
@common.loss_option
@common.steps_option
@common.limit_options
def report(
    folder: Path, output: Path | None, loss: float | None, steps_to_go: int | None, limits: "Limits"
) -> None:
    """Write one HTML page on which to explore SOLUTION. It has the summary, short rules, a form to
    look up any state, and maps over any two variables. The page needs no network.

    \b
    Example:
      planner report sysadmin.solution -o sysadmin.html
    """
    from planner.api.explaining import report_page
    from planner.rules.explanation import check_loss
    from planner.runtime.files import kind_of, write_file

    check_loss(loss)
    with limits.enforced(common.READING):
        solution = common.open_solution(folder)
    if output is None:
        output = Path(f"{folder.resolve().stem}.html")
        if output.exists():
            raise InputError(f"{output} exists; give --out {output} to replace it")
    kind_of(output, ["html", "htm"])
    page, lack = report_page(solution, loss, steps_to_go, limits)
    if lack:
        common.note(lack)
    write_file(output, page.encode())
    click.echo(f"The report is {output}")
