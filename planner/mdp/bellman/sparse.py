"""The Bellman backup on a list of states with their moves."""

import numpy as np

from planner.compiler.problem import Problem
from planner.compiler.reachability.lists import ListSearch
from planner.diagrams.manager import Add
from planner.diagrams.sparse import ListedValues
from planner.diagrams.table.dense import Table
from planner.mdp.bellman.diagrams import Backup, DenseRounding

_NOTHING = np.zeros(0)


class SparseBellman:
    def __init__(
        self, problem: Problem, search: ListSearch, depth: int, discount: float, threads: int
    ) -> None:
        """The search has found all states up to this depth."""
        self._explorer = search.explorer
        self._explorer.finish(depth)
        count, chance_nodes = self._explorer.within(depth)
        self.algebra = ListedValues(problem.manager, search.states, count, threads)
        self.depth = depth  # of the states that the next backup covers
        self._chances = np.empty(chance_nodes)
        self._discount = discount
        self._threads = threads
        self._rounding = DenseRounding(problem, self.algebra)
        self._last_choices, self._last_policy = _NOTHING, problem.manager.zero

    def backup(self, value: Table) -> Backup[Table]:
        future, chances, values = self._arrays(value)
        choices = np.empty_like(values)
        self._explorer.best(future, chances, values, choices, self._rounding.floor, self._threads)
        if not np.array_equal(choices, self._last_choices):
            self._last_choices, self._last_policy = choices, self.algebra.states.to_diagram(choices)
        result = Table(values)
        return Backup(result, self._last_policy, self._rounding.of(value, result))

    def follow(self, value: Table, policy: Add | None) -> Backup[Table]:
        future, chances, values = self._arrays(value)
        choices = self.algebra.states.evaluate(policy, len(values)) if policy else _NOTHING
        self._explorer.follow(future, chances, values, choices, self._threads)
        result = Table(values)
        return Backup(result, self._last_policy, self._rounding.of(value, result, not policy))

    def _arrays(self, value: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self.algebra.count = self._explorer.within(self.depth)[0]
        values = np.empty(self.algebra.count)
        if value.bounds() == (0, 0) or self._discount == 0:
            return _NOTHING, _NOTHING, values
        successors, chance_nodes = self._explorer.within(self.depth + 1)
        future = (value * self._discount).values
        return (
            np.full(successors, future[0]) if len(future) == 1 else future,
            self._chances[:chance_nodes],
            values,
        )
