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
    from numpy.typing import NDArray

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
    import numpy as np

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
        rows, stages = solution.tabled(Source.read(states), steps_to_go)
    else:
        point, stage = solution.located(common.pairs(assignments), steps_to_go)
        is_hybrid = any(variable.is_real for variable in solution.variables)
        rows, stages = np.array([point], object if is_hybrid else np.int64), [stage]
    firsts, kinds = _distinct(solution, rows)  # Equal states have equal stages.
    by_stage = defaultdict[int | None, list[int]](list)
    for row in firsts:
        by_stage[stages[row]].append(row)
    answers: dict[int, dict[str, Any]] = {}
    for stage, own in by_stage.items():
        answers.update(zip(own, _answers(solution, rows[own], stage, all_actions), strict=True))
    if as_json and not states:
        common.print_json(answers[0])
    elif as_json:
        common.print_json(list(map(answers.__getitem__, kinds)), indent=None)
    elif answers:
        texts = dict(zip(answers, _texts(solution, answers.values()), strict=True))
        click.echo("\n".join(map(texts.__getitem__, kinds)))


def _distinct(solution: "Solution", rows: "NDArray[Any]") -> tuple[Sequence[int], Sequence[int]]:
    """The rows that are to be answered, and for each row the one among them that equals it."""
    import numpy as np

    shape = [len(variable.domain.values) for variable in solution.variables]
    if not 0 < len(shape) <= 32 or not 0 < math.prod(shape) < 2**62:
        return range(len(rows)), range(len(rows))
    keys = np.ravel_multi_index(tuple(rows.T), shape)
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts).tolist(), firsts[kinds].tolist()


def _answers(
    solution: "Solution", table: "NDArray[Any]", steps_to_go: int | None, all_actions: bool
) -> list[dict[str, Any]]:
    is_plain = not (all_actions or solution.bounded or "budgets" in solution.summary)
    rows: Any = table if is_plain and table.dtype != object else table.tolist()
    states = rows if table.dtype == object else table
    decisions = solution.decisions(states, steps_to_go)
    values: Sequence[float | None]
    bounded = solution.bounded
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


def _texts(solution: "Solution", answers: Iterable[Mapping[str, Any]]) -> Iterator[str]:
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
        lines = [line]
        if listed := answer.get("action_values"):
            values = {name: q for name, q in listed.items() if q is not None}
            gains = answer.get("action_gains", {})
            ranks = {name: (float(f"{gains.get(name, 0):.9g}"), q) for name, q in values.items()}
            for name in sorted(ranks, key=ranks.__getitem__, reverse=not solution.minimizes):
                after = f", then {gains[name]:.10g} a step" if gains else ""
                lines.append(f"  {values[name]:>16.10g}  {name}{after}")
            lines += [f"  {'unknown':>16}  {name}" for name in listed if name not in values]
        yield "\n".join(lines)
