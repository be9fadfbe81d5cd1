"""Episodes under a policy that is stored as a tape, which holds the model's step too."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from planner.compiler import causes
from planner.compiler.tape.actions import action_defaults
from planner.diagrams.table.dense import Reals
from planner.diagrams.tape import KEY, STATE, TOTAL, WEIGHT, random_keys
from planner.diagrams.xadd.piecewise import Point
from planner.model.mdp import Model, parents_first
from planner.model.variables import MOST_LISTED, Real, Value, Variable
from planner.runtime.errors import InputError
from planner.simulation.estimates import standard_error
from planner.simulation.evaluation import Column, Evaluator
from planner.simulation.faults import FaultFinder
from planner.simulation.outcomes import Outcome, Step, empty_records
from planner.simulation.rollout import check_request
from planner.simulation.sampling import first_states
from planner.solution.searched import SearchedPolicy
from planner.solution.solution import Solution

_SLACK = 1e-9  # by which rounding may take a real variable out of its range


class _Steps(NamedTuple):
    """One step of several episodes. Each array has a row for each of them."""

    episodes: Column  # their numbers
    states: Reals
    actions: Reals
    drawn: Reals
    rewards: Reals
    violations: Reals


def first_rows(model: Model, count: int, rng: np.random.Generator) -> Reals:
    """Initial states, as a tape holds them."""
    assert model.initial
    draws = {v: x.expression for v, x in model.initial.draws.items()}
    given = [getattr(getattr(draws.get(v), "value", None), "value", None) for v in model.states]
    if None not in given and not (model.initial.weight or model.initial.joint):
        columns: Mapping[Variable, Any] = {v: [x] for v, x in zip(model.states, given, strict=True)}
    else:
        columns = first_states(
            model, partial(Evaluator, count, rng, model.is_hybrid), count, rng, None
        )
    rows = [[x if v.is_real else v.domain.indices[x] for x in c] for v, c in columns.items()]
    return np.broadcast_to(np.array(rows, float).T, (count, len(rows)))


def simulate(
    solution: Solution,
    episodes: int,
    seed: int,
    start: Point | None,
    steps_left: int | None,
    records: bool,
    steps: int | None,
) -> Outcome:
    """Run episodes under the solution's policy. The arguments are those of `rollout.simulate`."""
    policy, model, rng = solution.policy, solution.model, np.random.default_rng(seed)
    assert isinstance(policy, SearchedPolicy)
    check_request(solution, start, steps)
    states = first_rows(model, episodes, rng) if start is None else [start] * episodes
    first = policy.episodes(states, steps_left or policy.interface.horizon)
    first[:, KEY] = random_keys(episodes, rng)
    steps, rows = steps or steps_left or policy.interface.length, first.copy()
    watched = episodes if records else 1
    taken = list(_watched(policy, rows[:watched], steps))
    policy.play(rows[watched:], steps)
    for row in np.flatnonzero(np.isnan(totals := rows[:, TOTAL]))[:1]:
        raise_fault(model, policy, first[row], steps)
        raise InputError("an episode overflows, so its reward is undefined", model.reward.at)
    trace = [_traced(solution, each) for each in taken if each.episodes[0] == 0]
    table = _records(solution, taken) if records else {}
    return Outcome(
        solution.shown(float(totals.mean())), standard_error(totals), episodes, trace, table
    )


def _watched(policy: SearchedPolicy, rows: Reals, steps: int) -> Iterator[_Steps]:
    tape, width = policy.tape, len(policy.interface.example)
    registers = [*tape.marks, *tape.action, *tape.drawn]
    for _ in range(steps):
        states, is_alive = rows[:, STATE : STATE + width].copy(), rows[:, WEIGHT] != 0
        marks, actions, drawn = np.hsplit(policy.step(rows, registers), [3, 3 + len(tape.action)])
        if not len(alive := np.flatnonzero(is_alive & (marks[:, 1] == 0))):
            return
        yield _Steps(alive, *[x[alive] for x in (states, actions, drawn, marks[:, 2], marks[:, 0])])


def _value(variable: Variable, held: float) -> Value:
    """The value for what a tape holds. An integer may lie outside its range."""
    if variable.is_real or math.isnan(held):
        return held
    values = variable.domain.values
    return int(values[0]) + int(held) if variable.domain.is_range else values[int(held)]


def _values(variables: Any, row: Reals) -> dict[Variable, Value]:
    return {v: _value(v, x) for v, x in zip(variables, row.tolist(), strict=True)}


def _traced(solution: Solution, taken: _Steps, row: int = 0) -> Step:
    model, policy = solution.model, solution.policy
    assert isinstance(policy, SearchedPolicy)
    ((action, parameters),) = solution.named(policy.as_decisions(taken.actions[[row]], False))
    drawn = _values(model.dynamics, taken.drawn[row])
    return Step(
        {v.name: x for v, x in _values(model.states, taken.states[row]).items()},
        *(str(action), {name: float(x) for name, x in parameters.items()}),
        solution.shown(float(taken.rewards[row])),
        {v.name: drawn[v] for v in model.observations} or None,
    )


def _records(solution: Solution, taken: list[_Steps]) -> dict[str, list[Any]]:
    model = solution.model
    (episode, step, action, reward), table = empty_records(solution)
    for number, each in enumerate(taken):
        for row, which in enumerate(each.episodes.tolist()):
            state, name, parameters, earned, *_ = _traced(solution, each, row)
            cells = {v.name: x for v, x in _values(model.dynamics, each.drawn[row]).items()}
            cells |= {episode: which + 1, step: number, action: name, reward: earned}
            cells |= {**state, **parameters}
            for key, column in table.items():
                column.append(cells.get(key))
    return table


def raise_fault(model: Model, policy: SearchedPolicy, episode: Reals, steps: int) -> None:
    """Follow an episode whose total is NaN to its fault. An overflow is none, and raises nothing."""
    for taken in _watched(policy, episode[None].copy(), steps):
        if not np.isnan(taken.rewards[0]):
            continue
        state = _values(model.states, taken.states[0])
        if not taken.violations[0] <= 0:
            raise InputError(f"no legal action was found{causes.when(state)}", model.legal.at)
        now = Evaluator(1, np.random.default_rng(0), False, {})
        chosen = _values(action_defaults(model), taken.actions[0])
        now.columns.update({v: _column(x) for v, x in (state | chosen).items()})
        finder, drawn = FaultFinder(now), _values(model.dynamics, taken.drawn[0])
        for condition in model.terminal, model.legal:
            finder.check(condition.expression, np.ones(1, bool))
        for variable, (distribution, at) in parents_first(model.dynamics).items():
            finder.check(distribution, np.ones(1, bool), variable)
            value = drawn[variable]
            if not variable.is_real and isinstance(value, float) and math.isnan(value):
                value = now.draw(distribution).tolist()[0]
            if _is_outside(variable, value):
                if model.concurrency and len(variable.domain.values) > MOST_LISTED:
                    return  # this range only stands in for all integers
                read = {v: x for v, x in state.items() if v in distribution.reads}
                raise InputError(causes.outside(variable, str(value)) + causes.when(read), at)
            now.columns[variable] = _column(value)
        finder.check(model.reward.expression, np.ones(1, bool))
        return


def _column(value: Value) -> Column:
    return np.array([value], {str: object, bool: bool}.get(type(value), float))


def _is_outside(variable: Variable, value: Value) -> bool:
    if not isinstance(domain := variable.domain, Real):
        return value not in domain.indices
    slack = _SLACK * (1 + abs(number := float(value))) / 2
    return domain.binds and (number + slack < domain.low or number - slack > domain.high)
