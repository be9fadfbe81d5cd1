"""The Bellman backup on a list of states with their moves."""

import numpy as np

from planner.diagrams.manager import Add
from planner.diagrams.sparse import ListedValues
from planner.diagrams.table.dense import Table
from planner.mdp.bellman.finite import BackedUp, FiniteBellman
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.rounding import DenseRounding

_NOTHING = np.zeros(0)


def cost_of_a_state(action_count: int) -> float:
    """The work of backing up one listed state, in entries of a table."""
    return 20 * (10 + action_count)


class SparseBellman(FiniteBellman[Table]):
    """Backs up a vector with one entry for each reachable state."""

    algebra: ListedValues
    can_leap = True

    def __init__(self, states: FiniteStates) -> None:
        """Lists the solved states, as far as the search has not done so yet."""
        problem, search, self._threads = states.problem, states.search, states.threads
        search.expand(states.depth)
        self._explorer = search.explorer
        self._explorer.finish(states.depth)
        count, chance_nodes = self._explorer.within(states.depth)
        listed = search.states, problem.states, count
        super().__init__(states, ListedValues(problem.manager, *listed, self._threads))
        self._chances = np.empty(chance_nodes)
        self._rounding = DenseRounding(problem)
        self._last_choices, self._last_policy = b"", problem.manager.zero

    def greedy(self, value: Table) -> BackedUp[Table]:
        future, chances, values = self._arrays(value)
        choices = np.empty_like(values)
        self._explorer.best(future, chances, values, choices, self._rounding.floor, self._threads)
        if (packed := choices.tobytes()) != self._last_choices:
            self._last_choices, self._last_policy = packed, self.algebra.states.to_diagram(choices)
        result = Table(values)
        return BackedUp(result, self._last_policy, self._rounding.of(value, result))

    def follow(self, value: Table, actions: Add | None) -> BackedUp[Table]:
        future, chances, values = self._arrays(value)
        choices = self.algebra.states.evaluate(actions, len(values)) if actions else _NOTHING
        self._explorer.follow(future, chances, values, choices, self._threads)
        result = Table(values)
        return BackedUp(result, self._last_policy, self._rounding.of(value, result, not actions))

    def cost(self) -> float:
        return self.algebra.count * cost_of_a_state(len(self._problem.actions))

    def _arrays(self, value: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        depth = self.states.selected_depth
        self.algebra.count = self._explorer.within(depth)[0]
        values = np.empty(self.algebra.count)
        if value.bounds() == (0, 0) or self._discount == 0:
            return _NOTHING, _NOTHING, values
        successors, chance_nodes = self._explorer.within(depth + 1)
        future = (value * self._discount).values
        return (
            np.full(successors, future[0]) if len(future) == 1 else future,
            self._chances[:chance_nodes],
            values,
        )
