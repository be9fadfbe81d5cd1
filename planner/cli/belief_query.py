"""`planner query`, for a model with observations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from planner.api import acting
from planner.cli import common
from planner.formats.beliefs import (
    Mixture,
    certain_belief,
    history_steps,
    independent_belief,
    listed_belief,
)
from planner.formats.labels import NO_ACTION_LABEL
from planner.render.summary import between
from planner.runtime.errors import InputError, Source
from planner.solution.solution import Solution


class Question(NamedTuple):
    """What is asked of each belief."""

    history: Sequence[str]
    steps_to_go: int | None  # before the history
    refine: float | None
    all_actions: bool


def beliefs(
    solution: Solution,
    assignments: Sequence[str],
    states: Path | None,
    file: Path | None,
    steps_to_go: int | None,
) -> Sequence[Mixture | None]:
    if file and (states or assignments):
        raise InputError("give only one of NAME=VALUE pairs, --states and --belief")
    if file:
        return [listed_belief(solution.variables, Source.read(file))]
    if states:
        rows, _ = solution.tabled(Source.read(states), steps_to_go)
        return list(map(certain_belief, rows.tolist()))
    if assignments:
        pairs, _ = solution.timed(common.pairs(assignments), steps_to_go)
        return [independent_belief(solution.variables, pairs, solution.model)]
    return [None]


def answer(
    solution: Solution,
    starts: Sequence[Mixture | None],
    question: Question,
    as_json: bool,
    as_list: bool,
) -> None:
    first, answers = acting.agent(solution), []
    steps = history_steps(solution.actions, ";".join(question.history))
    for start in starts:
        agent = first.at(start, question.steps_to_go)
        for number, (action, pairs) in enumerate(steps, start=1):
            try:
                agent = agent.after(action, _observed(solution, pairs))
            except InputError as error:
                raise InputError(f"step {number} of the history: {error.cause}") from None
        bounds = agent.refine(question.refine) if question.refine else ()
        answers.append(
            {"value": agent.value, "action": agent.action, "belief": agent.belief}
            | dict(zip(("lower", "upper"), bounds, strict=False))
            | ({"action_values": agent.action_values} if question.all_actions else {})
        )
    if as_json:
        common.print_json(answers if as_list else answers[0])
    for each in () if as_json else answers:
        _print(solution, each, shows_belief=not as_list)


def belief_words(belief: Mapping[str, Mapping[str, float]]) -> list[str]:
    """The belief in words. A finite variable is written in the way that `query` reads it."""

    def told(numbers: Mapping[str, float]) -> str:
        if list(numbers) == ["mean", "deviation"]:
            return f"{numbers['mean']:.6g} (deviation {numbers['deviation']:.3g})"
        return ",".join(
            f"{value}:{p:.6g}" if len(numbers) > 1 else value for value, p in numbers.items()
        )

    return [f"{name}={told(numbers)}" for name, numbers in belief.items()]


def _observed(solution: Solution, pairs: list[tuple[str, str]]) -> dict[str, str]:
    """The observations of one step by their names. If there is only one beside those that show
    fully observed variables, it needs no name."""
    observations, shown = solution.model.observations, solution.model.visible.values()
    only, *others = [each for each in observations if each not in shown] or observations
    observed: dict[str, str] = {}
    for name, value in pairs:
        if others and not name:
            raise InputError(f"expected NAME=VALUE, not '{value}'")
        if observed.setdefault(name or only.name, value) != value:
            raise InputError(f"{name or only.name} is given two values; a semicolon ends each step")
    return observed


def _print(solution: Solution, answer: Mapping[str, Any], shows_belief: bool) -> None:
    click.echo(f"value {answer['value']:.10g}  action {answer['action'] or NO_ACTION_LABEL}")
    if "upper" in answer:
        click.echo(f"optimal value {between(answer['lower'], answer['upper'])}")
    if shows_belief and answer["belief"]:
        click.echo(f"belief {'  '.join(belief_words(answer['belief']))}")
    values = answer.get("action_values", {})
    for name in sorted(values, key=values.__getitem__, reverse=not solution.minimizes):
        click.echo(f"  {values[name]:>16.10g}  {name}")
