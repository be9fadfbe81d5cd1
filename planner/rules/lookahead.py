"""Estimate what decisions are worth in many states at once, by sampling one step."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.mdp.lookahead import action_value_table
from planner.model.expressions import Expr
from planner.model.mdp import Action
from planner.model.variables import Variable
from planner.rules.names import Names
from planner.rules.policy import are_legal, evaluator_at
from planner.rules.quantities import column_of
from planner.rules.reading import read_rule
from planner.rules.trees import UNDEFINED, Columns, Flags, Reals, Rows
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, Evaluator
from planner.solution.interfaces import NO_ACTION, Decisions, States
from planner.solution.solution import Solution

_MOST_SAMPLES = 600_000  # of next states, for all rows and decisions together
_MOST_REPEATS = 24  # for one row and decision

_Known: TypeAlias = dict[Variable, tuple[Expr, Column, Column]]
"""A variable's draw, the values that it gave, and their positions."""


class Batch(NamedTuple):
    """States as policies take them, each with its steps to go."""

    states: NDArray[Any]
    steps: Reals

    @staticmethod
    def of(names: Names, states: States, steps_to_go: float) -> "Batch":
        table = np.asarray(states, object if names.model.is_hybrid else np.int64)
        return Batch(table, np.full(len(table), float(steps_to_go)))

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        return Batch(*map(np.concatenate, zip(*batches, strict=True)))

    def taken(self, rows: Rows) -> "Batch":
        return Batch(self.states[rows], self.steps[rows])

    def identities(self) -> Iterator[tuple[Any, float]]:
        states = map(tuple if self.states.dtype == object else np.ndarray.tobytes, self.states)
        return zip(states, self.steps.tolist(), strict=True)

    def columns(self, names: Names) -> Columns:
        own = list(map(column_of, names.model.states, self.states.T))
        return [*own, self.steps] if names.countdown else own

    def by_steps(self) -> Iterator[tuple[float, Rows]]:
        return (
            (steps, np.flatnonzero(self.steps == steps)) for steps in np.unique(self.steps).tolist()
        )

    def decisions(self, decide: Callable[[States, float], Decisions]) -> Decisions:
        actions, parameters = np.zeros(len(self.steps), np.int64), list[Any]([()] * len(self.steps))
        for steps, rows in self.by_steps():
            actions[rows], settings = decide(self.states[rows], steps)
            for row, setting in zip(rows.tolist(), settings, strict=True):
                parameters[row] = setting
        return Decisions(actions, parameters)


class Choices:
    """The model's actions, and then actions with formulas for their real parameters. An action
    that needs parameters has no text, and is never legal by itself."""

    def __init__(self, names: Names, texts: Sequence[str]) -> None:
        self._names, self.texts, count = names, texts, len(names.actions)
        self._rules = {n: read_rule(names, text) for n, text in enumerate(texts) if n >= count}
        self._actions = np.array(
            [n if text else UNDEFINED for n, text in enumerate(texts)] + [UNDEFINED]
        )

    def decisions(self, batch: Batch, choices: Rows) -> tuple[Decisions, Flags]:
        """The decision in each row, and whether it is legal."""
        names, model = self._names, self._names.model
        now = evaluator_at(names, batch.states, batch.steps, model.is_hybrid)
        actions, count = self._actions[choices], max(map(len, names.parameters))
        columns = [np.zeros(now.count, object) for _ in range(count)]
        parameters: list[Any] = [()] * now.count
        for number in self._rules.keys() & set(choices.tolist()):
            rule, rows = self._rules[number], np.flatnonzero(choices == number)
            actions[rows] = action = int(now.of(rule.action)[0])
            for column, formula in zip(columns, rule.parameters, strict=True):
                column[rows] = list(map(Fraction, now.of(formula)[rows]))
            for row in rows.tolist():
                parameters[row] = [
                    column[row] for column in columns[: len(names.parameters[action])]
                ]
        has_ended, is_defined = now.of(model.terminal.expression).astype(bool), actions != UNDEFINED
        actions = np.where(has_ended | ~is_defined, NO_ACTION, actions)
        return Decisions(actions, parameters), has_ended | (
            is_defined & are_legal(names, now, actions, columns)
        )


def action_values(
    solution: Solution, names: Names, batch: Batch, options: Sequence[tuple[Decisions, Flags]]
) -> Reals:
    """A row for each option, which holds where its flags are set. All meet the same random numbers."""
    if not solution.policy.has_diagram:  # then it has the values of its actions at hand
        table = np.zeros((len(names.actions), len(batch.steps)))
        for steps, rows in batch.by_steps():
            left = None if steps == math.inf else int(steps)
            table[:, rows] = action_value_table(solution, batch.states[rows], left).T
        if np.isnan(table).any():
            raise InputError("the search did not need the values of all actions")
        return np.array([table[actions, np.arange(len(actions))] for (actions, _), _ in options])
    repeats = min(_MOST_REPEATS, _MOST_SAMPLES // sum(int(flags.sum()) for _, flags in options))
    if names.model.noise or not repeats:
        raise InputError("the steps cannot be sampled")
    values = np.full((len(options), len(batch.steps)), math.nan)
    known: _Known = {}
    for own, (decisions, flags) in zip(values, options, strict=True):
        for number in np.unique(decisions.actions[flags]).tolist():
            rows = np.flatnonzero(flags & (decisions.actions == number))
            settings = np.array([decisions.parameters[row] for row in rows.tolist()]).astype(float)
            action, shared = names.model.actions[number], known if len(rows) == len(own) else {}
            step = _Step(names, action, batch, rows, settings, repeats, shared)
            future = _future(solution, Batch(step.after, np.repeat(batch.steps[rows], repeats) - 1))
            own[rows] = (step.rewards + future).reshape(-1, repeats).mean(axis=1)
    return values


class _Step:
    """Samples of one action's step from some rows, in doubles. Actions share most of their draws,
    so `known` keeps one for each variable, from other steps on the same rows."""

    def __init__(
        self,
        names: Names,
        action: Action,
        batch: Batch,
        rows: Rows,
        settings: Reals,
        repeats: int,
        known: _Known,
    ) -> None:
        given = evaluator_at(names, batch.states[rows], 0, False).columns
        given.update(zip(action.parameters.variables, settings.T, strict=False))
        columns = {variable: np.repeat(column, repeats) for variable, column in given.items()}
        now = Evaluator(len(rows) * repeats, np.random.default_rng(0), False, columns)
        seeds = {variable: seed for seed, variable in enumerate(names.model.dynamics)}
        states, positions = set(names.model.states), {}
        primed = {state.primed for state in states}
        for variable, (e, _) in action.dynamics.items():
            if not ((drawn := known.get(variable)) and drawn[0] is e):
                now.rng = _SharedNumbers(seeds[variable], len(batch.steps), rows, repeats)
                column = now.draw(e)
                drawn = e, column, _positions(variable, column) if variable in primed else None
                if e.reads <= states:
                    known.setdefault(variable, drawn)
            _, columns[variable], positions[variable] = drawn
        self.rewards = now.of(action.reward.expression).astype(float)
        self.after = np.array([positions[s.primed] for s in names.model.states]).T


class _SharedNumbers(np.random.Generator):
    """Gives a row the same uniform number in each draw of one variable, whichever action is tried."""

    def __init__(self, seed: int, count: int, rows: Rows, repeats: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._first: Reals | None = super().random((count, repeats))[rows].ravel()

    def random(self, size: Any = None, *others: Any, **named: Any) -> Any:
        if self._first is None or size != len(self._first):
            return super().random(size, *others, **named)
        numbers, self._first = self._first, None
        return numbers


def _positions(variable: Variable, column: Column) -> Column:
    if variable.is_real:
        return column.astype(float)
    values, kinds = np.unique(column, return_inverse=True)
    return np.array([variable.domain.indices.get(x, 0) for x in values.tolist()])[kinds]


def _future(solution: Solution, after: Batch) -> Reals:
    """The discounted values of these next states."""
    function, values = solution.value_function, np.zeros(len(after.steps))
    for steps, rows in after.by_steps() if solution.summary["discount"] else ():
        left = None if steps == math.inf else int(min(steps, solution.stage_count))
        left = left and solution.stage_for(left)
        formula = function.diagram(left) if solution.has_xadds else None
        if isinstance(formula, PiecewiseSum):
            values[rows] = formula.sample_values(list(after.states[rows].T))
        elif left != 0:
            values[rows] = function.at(after.states[rows].astype(np.int64), left)
    return solution.summary["discount"] * values
