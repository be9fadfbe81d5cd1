"""`planner query`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError, Source


@click.command(short_help="Look up the value and the action of some states.")
@common.solution_argument
@click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--states", type=common.PATH, metavar="FILE.csv", help="One state in each row.")
@click.option(
    "--belief", type=common.PATH, metavar="FILE.csv", help="States with a probability column."
)
@click.option(
    "--history",
    multiple=True,
    metavar="STEPS",
    help="Such as 'listen growl=left; listen growl=left'.",
)
@click.option(
    "--refine",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Search on from the belief, and bound its optimum.",
)
@common.steps_option
@click.option("--all-actions", is_flag=True, help="Also give the value of each legal action.")
@common.json_option
def query(
    folder: Path,
    assignments: Sequence[str],
    states: Path | None,
    belief: Path | None,
    history: Sequence[str],
    refine: float | None,
    steps_to_go: int | None,
    all_actions: bool,
    as_json: bool,
) -> None:
    """Give the value and the best action of a state. An array's name sets all its elements.

    For a model with observations, give a belief, a history that follows it, or both. By default
    the belief is the model's first.

    \b
    Examples:
      planner query tiger.solution tiger=left:0.9
      planner query tiger.solution --history 'listen growl=left'
      planner query sysadmin.solution up=true 'up[2]=false'
    """
    from planner.formats.labels import NO_ACTION_LABEL
    from planner.model.variables import show

    solution = common.open_solution(folder)
    if states and assignments:
        raise InputError("give either NAME=VALUE pairs or --states, not both")
    if solution.policy.observations:
        from planner.cli import belief_query

        beliefs = belief_query.beliefs(solution, assignments, states, belief)
        question = belief_query.Question(history, steps_to_go, refine, all_actions)
        belief_query.answer(solution, beliefs, question, as_json, as_list=bool(states))
        return
    if belief or history or refine:
        raise InputError("--belief, --history and --refine are for models with observations")
    reader = solution.reader
    rows = (
        reader.table(Source.read(states)) if states else [reader.state(common.pairs(assignments))]
    )
    decisions = solution.decisions(rows, steps_to_go)
    values: Sequence[float | None]
    try:
        values = solution.value_function.at(rows, steps_to_go)
    except InputError as error:
        common.note(error.cause)
        values = [None] * len(rows)

    weighed: list[dict[str, float]] = [{}] * len(rows)
    if all_actions:
        from planner.mdp.lookahead import action_values

        weighed = action_values(solution, rows, steps_to_go)

    if as_json:
        answers: list[dict[str, object]] = [
            {
                "value": value,
                "action": action,
                **({"parameters": settings} if any(solution.action_parameters) else {}),
            }
            for value, (action, settings) in zip(values, decisions, strict=True)
        ]
        for answer, each in zip(answers, weighed, strict=True):
            answer |= {"action_values": each} if all_actions else {}
        common.print_json(answers if states else answers[0])
        return
    for value, (action, settings), each in zip(values, decisions, weighed, strict=True):
        shown = "unknown" if value is None else f"{value:.10g}"
        words = [f"{name}={show(x).removesuffix('.0')}" for name, x in settings.items()]
        click.echo("  ".join([f"value {shown}", f"action {action or NO_ACTION_LABEL}", *words]))
        for name in sorted(each, key=each.__getitem__, reverse=True):
            click.echo(f"  {each[name]:>16.10g}  {name}")
