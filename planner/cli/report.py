"""`planner report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common
from planner.runtime.errors import InputError

if TYPE_CHECKING:
    from planner.runtime.limits import Limits


@click.command(short_help="Write one HTML page on which to explore a solution.")
@common.solution_argument
@common.output_option("FILE.html", "[default: the solution's name, with .html]")
@common.loss_option
@common.steps_option
@common.limit_options
def report(
    folder: Path, output: Path | None, loss: float | None, steps_to_go: int | None, limits: "Limits"
) -> None:
    """Write the summary, short rules, a form for any state, and maps over any two variables. The
    page needs no network.

    \b
    Example:
      planner report sysadmin.solution -o sysadmin.html
    """
    from planner.api.explaining import explain
    from planner.cli.summary import described
    from planner.render.report import to_html
    from planner.rules.explanation import check_loss
    from planner.runtime.files import kind_of, write_file

    check_loss(loss)
    with limits.enforced(common.READING):
        solution = common.open_solution(folder)
        heading, summary = described(solution, solution.model)
    if output is None:
        output = Path(f"{folder.resolve().stem}.html")
        if output.exists():
            raise InputError(f"{output} exists; give --out {output} to replace it")
    kind_of(output, ["html", "htm"])
    if solution.policy.is_empty:
        raise InputError("this solution has no backup, so it has no policy")
    rules: dict[str, Any] | str = ""
    if not solution.policy.observations:
        solution.policy.solved_states(solution.timed([], steps_to_go)[1])  # refuses wrong steps
        try:
            rules = explain(solution, loss, seed=0, **limits.remaining())
        except InputError as error:
            rules = error.cause
            common.note(f"the page has no rule: {rules}")
    with limits.enforced("while writing the page"):
        page = to_html(solution, heading, summary, rules, steps_to_go)
    write_file(output, page.encode())
    click.echo(f"The report is {output}")
