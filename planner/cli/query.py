"""`planner query`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common
from planner.errors import InputError, Source


@click.command(short_help="Look up the value and the action of some states.")
@click.argument("folder", metavar="SOLUTION", type=common.PATH)
@click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--states", type=common.PATH, metavar="FILE.csv", help="One state in each row.")
@common.steps_option
@common.json_option
def query(
    folder: Path,
    assignments: Sequence[str],
    states: Path | None,
    steps_to_go: int | None,
    as_json: bool,
) -> None:
    """Give the value and the best action of a state. An array's name sets all its elements.

    \b
    Example:
      planner query sysadmin.solution up=true 'up[2]=false'
    """
    import numpy as np

    from planner.solution.labels import NO_ACTION_LABEL

    solution = common.open_solution(folder)
    if states and assignments:
        raise InputError("give either NAME=VALUE pairs or --states, not both")
    reader = solution.reader
    rows = (
        reader.table(Source.read(states)) if states else [reader.state(common.pairs(assignments))]
    )
    table = np.array(rows, np.int64).reshape(len(rows), len(solution.variables))

    stage = solution.stage(steps_to_go)
    actions = [solution.action_name(leaf) for leaf in stage.policy.evaluate(table)]
    try:
        values = solution.value_diagram(steps_to_go).evaluate(table).tolist()
    except InputError as error:
        common.note(error.cause)
        values = [None] * len(rows)

    answers = [{"value": v, "action": a} for v, a in zip(values, actions, strict=True)]
    if as_json:
        common.print_json(answers if states else answers[0])
        return
    for value, action in zip(values, actions, strict=True):
        shown = "unknown" if value is None else f"{value:.10g}"
        click.echo(f"value {shown}  action {action or NO_ACTION_LABEL}")
