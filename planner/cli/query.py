"""`planner query`"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common
from planner.runtime.errors import InputError, Source

if TYPE_CHECKING:
    from planner.diagrams.xadd.piecewise import Point
    from planner.solution.solution import Solution


@click.command(short_help="Look up the value and the action of some states.")
@common.solution_argument
@click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1)
@click.option(
    "--states",
    type=common.PATH,
    metavar="FILE.csv",
    help="Answer for the state in each row of this file.",
)
@click.option(
    "--belief",
    type=common.PATH,
    metavar="FILE.csv",
    help="Read a belief from rows of states with a column called probability.",
)
@click.option(
    "--history",
    multiple=True,
    metavar="STEPS",
    help="Follow these actions and observations, as in 'listen growl=left; listen growl=left'.",
)
@click.option(
    "--refine",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Search further from the belief, and bound its optimal value.",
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
    """Give the value and the best action of a state, which you give as NAME=VALUE pairs. The name
    of an array sets all its elements.

    For a POMDP, give a belief, a history that follows that belief, or both. The default
    is the model's initial belief.

    \b
    Examples:
      planner query tiger.solution tiger=left:0.9
      planner query tiger.solution --history 'listen growl=left'
      planner query sysadmin.solution up=true 'up[2]=false'
    """
    solution = common.open_solution(folder)
    if states and assignments:
        raise InputError("give either NAME=VALUE pairs or --states, not both")
    if solution.policy.observations:
        from planner.cli import belief_query

        beliefs = belief_query.beliefs(solution, assignments, states, belief, steps_to_go)
        question = belief_query.Question(history, steps_to_go, refine, all_actions)
        belief_query.answer(solution, beliefs, question, as_json, as_list=bool(states))
        return
    if belief or history or refine:
        raise InputError("--belief, --history and --refine are for models with observations")
    if states:
        rows = solution.tabled(Source.read(states), steps_to_go)
    else:
        rows = [solution.located(common.pairs(assignments), steps_to_go)]
    answers: list[dict[str, Any]] = [{}] * len(rows)
    by_stage = defaultdict[int | None, list[int]](list)
    for place, (_, stage) in enumerate(rows):
        by_stage[stage].append(place)
    for stage, own in by_stage.items():
        found = _answers(solution, [rows[place][0] for place in own], stage, all_actions)
        for place, answer in zip(own, found, strict=True):
            answers[place] = answer
    if as_json:
        common.print_json(answers if states else answers[0])
    elif answers:
        click.echo("\n".join(_lines(solution, answers)))


def _answers(
    solution: "Solution", rows: Sequence["Point"], steps_to_go: int | None, all_actions: bool
) -> list[dict[str, Any]]:
    import numpy as np

    from planner.solution.interfaces import Bounded

    is_finite = not any(variable.is_real for variable in solution.variables)
    states = np.array(rows, np.int64) if is_finite else rows
    decisions = solution.decisions(states, steps_to_go)
    values: Sequence[float | None]
    bounded = solution.value_function if isinstance(solution.value_function, Bounded) else None
    try:
        values = solution.values.at(states, steps_to_go)
    except InputError as error:
        common.note(error.cause)
        known = bounded.middles(rows, steps_to_go).tolist() if bounded else [math.nan] * len(rows)
        values = [None if math.isnan(x) else solution.shown(x) for x in known]
    is_unlisted = solution.action_defaults is not None
    has_parameters = any(
        v.is_real or not is_unlisted for x in solution.action_parameters for v in x
    )
    answers: list[dict[str, Any]] = [
        {"value": value, "action": action}
        for value, (action, _) in zip(values, decisions, strict=True)
    ]
    for answer, (_, settings) in zip(answers if has_parameters else (), decisions, strict=False):
        answer["parameters"] = settings
    if bounded:
        ends = zip(answers, *solution.bounds_at(rows, steps_to_go), strict=True)
        answers = [a | {"lower": float(low), "upper": float(high)} for a, low, high in ends]
    for answer, row in zip(answers if "budgets" in solution.summary else (), rows, strict=False):
        answer["chances"] = solution.lottery(row) or (
            {answer["action"]: 1.0} if answer["action"] else {}
        )
    if solution.is_average and not solution.policy.is_empty:
        answers = [a | {"gain": g} for a, g in zip(answers, solution.gains(rows), strict=True)]
    if all_actions:
        from planner.mdp.lookahead import action_gains, action_values

        found = {"action_values": action_values(solution, rows, steps_to_go)}
        if solution.is_average and solution.summary["min"] != solution.summary["max"]:
            found["action_gains"] = action_gains(solution, rows)
        for key, by_state in found.items():
            for answer, each in zip(answers, by_state, strict=True):
                answer[key] = {
                    name: None if math.isnan(q) else solution.shown(q) for name, q in each.items()
                }
    return answers


def _lines(solution: "Solution", answers: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    from planner.formats.labels import NO_ACTION_LABEL, lottery_label
    from planner.model.variables import show
    from planner.render.summary import between

    word = "cost" if solution.minimizes else "value"
    doubt = " (an estimate)" * (solution.summary["backend"] == "learned")
    for answer in answers:
        shown = "unknown" if answer["value"] is None else f"{answer['value']:.10g}"
        line = f"{word} {shown}{doubt}"
        if "lower" in answer:
            line += f" ({between(answer['lower'], answer['upper'])})"
        if "gain" in answer:
            line = f"{word} a step {answer['gain']:.10g}  relative {word} {shown}"
        is_drawn = len(answer.get("chances", ())) > 1
        action = lottery_label(answer["chances"]) if is_drawn else answer["action"]
        line += f"  action {action or NO_ACTION_LABEL}"
        for name, x in answer["parameters"].items() if "parameters" in answer else ():
            line += f"  {name}={show(x).removesuffix('.0')}"
        yield line
        if listed := answer.get("action_values"):
            values = {name: q for name, q in listed.items() if q is not None}
            gains = answer.get("action_gains", {})
            ranks = {name: (float(f"{gains.get(name, 0):.9g}"), q) for name, q in values.items()}
            for name in sorted(ranks, key=ranks.__getitem__, reverse=not solution.minimizes):
                after = f", then {gains[name]:.10g} a step" if gains else ""
                yield f"  {values[name]:>16.10g}  {name}{after}"
            yield from (f"  {'unknown':>16}  {name}" for name in listed if name not in values)
