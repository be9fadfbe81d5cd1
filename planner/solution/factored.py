"""A policy and a value function that are stored as action values made of local terms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import ActionValues, Factor, Rows, total_at
from planner.diagrams.stored import StoredDiagram
from planner.solution.by_steps import BySteps, ComputedPolicy, check_solved
from planner.solution.interfaces import (
    NO_ACTION,
    Decisions,
    States,
    ValueFunction,
)

_NUMBERS_AT_ONCE = 2**21  # of action values and of variables' values, which bounds the memory


class FactoredStage(NamedTuple):
    """The solution for one number of steps to go."""

    terms: ActionValues  # which the last stages share, if the solver stopped before the horizon
    error_bound: float
    offset: float = 0.0  # is added to every action's value

    @property
    def action_values(self) -> ActionValues:
        q = self.terms
        return q._replace(shared=[*q.shared, Factor.constant(self.offset)]) if self.offset else q


@dataclass(frozen=True, eq=False)
class FactoredStages(BySteps[FactoredStage]):
    """The stages that a greedy policy and its value function share."""

    items: Sequence[FactoredStage]  # from 1 step to go
    arities: Sequence[int]  # of the model's state variables, which the factors number
    is_stationary: bool = False  # then a single stage serves for all steps
    solved: StoredDiagram | None = None  # 1 at the states for which they hold, unless that is all

    # With no step to go, every state is as good as terminal.
    nothing_to_go = FactoredStage(ActionValues((), [()], Factor.constant(1), 0.0), 0.0)

    def solved_at(self, steps_to_go: int | None) -> StoredDiagram | None:
        return None if self.at(steps_to_go) is self.nothing_to_go else self.solved

    def holding_for(self, states: States, steps_to_go: int | None) -> ActionValues:
        """The action values, after a check that they were solved for all these states."""
        check_solved(self.solved_at(steps_to_go), states)
        return self.at(steps_to_go).action_values


@dataclass(frozen=True, eq=False)
class FactoredValues(ValueFunction):
    """The value of a state is that of its best action."""

    stages: FactoredStages

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        q = self.stages.holding_for(states, steps_to_go)
        return [value for rows in _batches(q, states) for value in q.values(rows).tolist()]

    def of_actions(self, states: States, steps_to_go: int | None) -> Iterator[dict[int, float]]:
        """For each state, the values of its legal actions, by their numbers."""
        q = self.stages.holding_for(states, steps_to_go)
        for rows in _batches(q, states):
            values = total_at(q.shared, rows) + q.advantages(rows)
            values[:, q.terminal.at(rows) == 1] = -math.inf
            for column in values.T.tolist():
                yield {action: x for action, x in enumerate(column) if x > -math.inf}

    def diagram(self, steps_to_go: int | None = None) -> StoredDiagram:
        from planner.solution.term_diagrams import value_diagram

        return value_diagram(self.stages.at(steps_to_go).action_values, self.stages.arities)


@dataclass(frozen=True, eq=False)
class GreedyPolicy(ComputedPolicy):
    """Takes the action with the highest value, or the first of those that tie with it."""

    stages: FactoredStages
    # The last diagram that was built, with its terms, as an evaluation asks for one at every step.
    _built: list[tuple[ActionValues, StoredDiagram]] = field(default_factory=list, init=False)

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        return _greedy_decisions(self.stages.holding_for(states, steps_to_go), states)

    def decide_in_episodes(self, states: States, steps_to_go: int | None) -> Decisions:
        return _greedy_decisions(self.stages.at(steps_to_go).action_values, states)

    def diagram(self, steps_to_go: int | None = None) -> StoredDiagram:
        from planner.solution.term_diagrams import policy_diagram

        q = self.stages.at(steps_to_go).terms
        if not self._built or self._built[0][0] is not q:
            self._built[:] = [(q, policy_diagram(q, self.stages.arities))]
        return self._built[0][1]

    def solved_states(self, steps_to_go: int | None = None) -> StoredDiagram | None:
        return self.stages.solved_at(steps_to_go)


def _batches(q: ActionValues, states: States) -> Iterator[Rows]:
    """The states a few at a time, with each variable's values side by side in memory."""
    size = max(1, _NUMBERS_AT_ONCE // (len(q.own) + len(states[0]))) if len(states) else 1
    for start in range(0, len(states), size):
        yield np.asarray(states[start : start + size], np.int64, order="F")


def _greedy_decisions(q: ActionValues, states: States) -> Decisions:
    actions = [np.zeros(0, np.int64)]
    for rows in _batches(q, states):
        advantages = q.advantages(rows)
        first_best = (advantages >= advantages.max(axis=0) - q.tie).argmax(axis=0)
        actions.append(np.where(q.terminal.at(rows) == 1, NO_ACTION, first_best))
    return Decisions(np.concatenate(actions), [()] * len(states))
