"""Episodes that take their steps by evaluating the expressions of the model."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from planner.model.mdp import LocatedExpr, parents_first
from planner.model.variables import NO_END, Variable
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, Evaluator, numbers_in, positions_in
from planner.simulation.outcomes import Step, Taken, empty_records
from planner.simulation.positions import first_values, position_rows, positions_of
from planner.simulation.sampling import Adversary
from planner.solution.interfaces import NO_ACTION, Controller, Decisions
from planner.solution.solution import Solution

_SPARSE = 500  # with fewer than one episode in this many alive, skipping random numbers pays


class Run:
    """The episodes of one simulation, which all take their steps together."""

    def __init__(
        self,
        solution: Solution,
        controller: Controller,
        state: dict[Variable, Column],
        rng: np.random.Generator,
        count: int,
        *,
        explore: float,
        records: bool,
        is_merged: bool,
    ) -> None:
        """`state` has the initial states, and `explore` is the chance of a random legal action."""
        model = solution.model
        self._solution, self._model, self._controller = solution, model, controller
        self._state, self._rng, self._count, self._explore = state, rng, count, explore
        self._are_actions_merged = _are_actions_merged(solution, is_merged)
        self._adversary = Adversary(model) if model.noise else None
        self._draws: dict[int | None, Mapping[Variable, LocatedExpr]] = {}  # by action, or of all
        self._steps, self._is_hybrid = 0, model.is_hybrid
        self._keys, table = empty_records(solution)
        self.records = table if records else {}
        self.alive = np.arange(count)  # the episodes that have not ended

    def step(self, steps_to_go: float) -> Taken:
        """Take one step in each episode that is alive."""
        model, alive, state = self._model, self.alive, self._state
        numbers, chosen = self._decisions(state, steps_to_go)
        numbers = self._explored(state, numbers) if self._explore else numbers
        after, rewards = {v: column.copy() for v, column in state.items()}, np.zeros(len(alive))
        observed, spent = None, np.zeros(len(model.budgets))
        for rows in self._groups(numbers):
            now = Evaluator(
                len(rows), self._rng, model.is_hybrid, {v: state[v][rows] for v in state}
            )
            self._set_actions(now, rows, Decisions(numbers, chosen))
            if self._adversary:
                self._adversary.pick(numbers[rows[0]], now.columns, self._rng)
            number = None if self._are_actions_merged else int(numbers[rows[0]])
            whole = model if number is None else model.actions[number]
            if number not in self._draws:
                self._draws[number] = parents_first(whole.dynamics)
            for variable, located in self._draws[number].items():
                now.columns[variable] = now.draw(located.expression)
            rewards[rows] = now.of(whole.reward.expression)
            spent += [float(now.of(b.spent.expression).sum()) for b in model.budgets]
            for variable in model.states:
                after[variable][rows] = now.columns[variable.primed]
            if seen := {v: now.columns[v] for v in model.observations}:
                self._controller.observe(alive[rows], list(zip(*positions_of(seen), strict=True)))
                observed = first_values(seen) if alive[rows[0]] == 0 else observed
            if self.records:
                self._record(now, rows, numbers, rewards)
        self._steps += 1
        if (has_ended := numbers < 0).any():
            if not model.observations and steps_to_go < math.inf:  # a later rule may have an action
                has_ended &= self._is_terminal(state)
            self.alive = alive[~has_ended]
            after = {variable: column[~has_ended] for variable, column in after.items()}
        self._state = after
        if alive[0] != 0 or numbers[0] < 0:
            return Taken(rewards, spent, None)
        pairs = zip(self._solution.action_parameters[numbers[0]], chosen[0], strict=True)
        name, parameters = self._solution.actions[numbers[0]], {v.name: float(x) for v, x in pairs}
        paid = self._solution.shown(float(rewards[0]))
        return Taken(rewards, spent, Step(first_values(state), name, parameters, paid, observed))

    def unfinished(self) -> int:
        """How many episodes have not reached a terminal state."""
        return int((~self._is_terminal(self._state)).sum()) if len(self.alive) else 0

    def _set_actions(self, now: Evaluator, rows: Column, decisions: Decisions) -> None:
        """Give the action's variables and parameters their columns, for one group of episodes."""
        model, numbers, chosen = self._model, decisions.actions[rows], decisions.parameters
        if self._are_actions_merged and not model.concurrency:
            (variable,) = model.action_variables  # `model.actions` would copy the model for each
            now.assign(variable, numbers)
            return
        places = np.searchsorted(taken := numbers_in(numbers), numbers)
        for variable in model.action_variables:
            choices = [model.actions[n].choice[variable] for n in taken.tolist()]
            now.columns[variable] = now.column(variable, choices)[places]
        for place, parameter in enumerate(model.actions[numbers[0]].parameters.variables):
            now.columns[parameter] = np.array([chosen[row][place] for row in rows], object)

    def _is_terminal(self, state: dict[Variable, Column]) -> Column:
        return self._holds(state, [self._model.terminal])[0]

    def _holds(self, state: dict[Variable, Column], conditions: Iterable[LocatedExpr]) -> Column:
        """A row for each condition, with a column for each of these states."""
        now = Evaluator(len(self.alive), self._rng, self._model.is_hybrid, state)
        return np.array([now.of(condition.expression) for condition in conditions], bool)

    def _explored(self, state: dict[Variable, Column], numbers: Column) -> Column:
        legal = self._holds(state, [action.legal for action in self._model.actions])
        picks = (legal * (1 + np.array([self._uniforms() for _ in legal]))).argmax(axis=0)
        return np.where((numbers >= 0) & (self._uniforms() < self._explore), picks, numbers)

    def _uniforms(self) -> Column:
        """A random number for each episode that is alive. The generator moves on as if all were,
        so a seed's results do not depend on when episodes are dropped."""
        if len(self.alive) * _SPARSE > self._count:
            return self._rng.random(self._count)[self.alive]
        bits, numbers, last = cast(np.random.PCG64, self._rng.bit_generator), [], -1
        for episode in self.alive.tolist():
            bits.advance(episode - last - 1)
            numbers.append(self._rng.random())
            last = episode
        bits.advance(self._count - last - 1)
        return np.array(numbers)

    def _record(self, now: Evaluator, rows: Column, numbers: Column, rewards: Column) -> None:
        model = self._model

        def values(variable: Variable) -> list[Any]:
            if variable not in now.columns:
                return [None if variable.is_real else variable.domain.values[0]] * len(rows)
            if variable.is_real:
                return list(map(float, now.columns[variable]))
            places, domain = positions_in(variable, now.columns[variable]), variable.domain
            if domain.is_range and abs(first := int(domain.values[0])) < NO_END:
                return cast(list[Any], (places + first).tolist())
            return list(map(domain.values.__getitem__, places.tolist()))

        episode, step, action, reward = self._keys
        columns = {
            episode: (self.alive[rows] + 1).tolist(),
            step: [self._steps] * len(rows),
            action: list(map(self._solution.actions.__getitem__, numbers[rows].tolist())),
            reward: (0 - rewards if self._solution.minimizes else rewards)[rows].tolist(),
        }
        # Actions may each have a parameter or a draw of one name, and these share a column.
        taken = model.actions[numbers[rows[0]]]
        own = {*taken.parameters.variables, *taken.reads(model.states, model.observations)}
        for variable in (*model.states, *model.all_action_parameters, *model.dynamics):
            if variable in own or variable.name not in columns:
                columns[variable.name] = values(variable)
        for name, column in columns.items():
            self.records[name] += column

    def _groups(self, numbers: Column) -> list[Column]:
        """Episodes that can share one evaluation: all of them, or those with one action."""
        if self._are_actions_merged:
            return [rows] if len(rows := np.flatnonzero(numbers >= 0)) else []
        return [np.flatnonzero(numbers == number) for number in numbers_in(numbers[numbers >= 0])]

    def _decisions(self, state: dict[Variable, Column], steps_to_go: float) -> Decisions:
        if self._model.observations:  # the controller cannot tell where an episode has ended
            seen = {} if self._steps else {v: state[v] for v in self._model.seen_at_start}
            views = position_rows(seen) if seen else []
            actions, parameters = self._controller.act(self.alive, views, steps_to_go)
            return Decisions(np.where(self._is_terminal(state), NO_ACTION, actions), parameters)
        states = (
            list(zip(*positions_of(state), strict=True))
            if self._is_hybrid
            else position_rows(state)
        )
        return self._controller.act(self.alive, states, steps_to_go)


def _are_actions_merged(solution: Solution, is_wanted: bool) -> bool:
    """Whether episodes with different actions take their step in one evaluation, in which the
    action is a variable like any other. This decides the course that a seed gives."""
    model = solution.model
    if (solution.policy.has_diagram and not is_wanted) or model.concurrency or model.is_hybrid:
        return bool(model.concurrency) and not model.is_hybrid
    try:  # with a thousand actions, one evaluation for each would take minutes
        draws = parents_first(model.dynamics)
    except InputError:  # the order of the draws depends on the action
        return False
    return len({variable.name for variable in draws}) == len(draws)  # or they share a record
