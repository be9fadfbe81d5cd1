"""The solved states of a model on arrays, as a graph."""

from functools import cached_property

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.diagrams.stored import StoredDiagram
from planner.mdp.bellman.array_states import ArrayStates
from planner.mdp.explicit.graph import Graph, Indices, Reals
from planner.mdp.explicit.listing import Listing


def listed_size(states: ArrayStates) -> float:
    """About how many edges the graph would have."""
    problem, count = states.problem, states.coverage.size or 0
    draws, choices = problem.step.work()
    return draws + (count * len(problem.model.action_names) / 2 if problem.has_windows else choices)


class ArrayListing(Listing):
    """The graph of a model on arrays. It keeps the chance nodes of the arrays, so actions share
    what follows a decision."""

    name = "array"

    def __init__(self, states: ArrayStates) -> None:
        problem, is_solved = states.problem, states.layer.is_solved
        self.model, self.coverage, self._states = problem.model, states.coverage, states
        self._places = np.arange(states.size) if is_solved is None else np.flatnonzero(is_solved)
        shared = np.zeros(0) if problem.shared_reward is None else problem.shared_reward
        listed = problem.step.listed(self._places.astype(np.uint32), shared)
        starts, targets, chances, self.actions, self.rewards = listed
        self.noise = 8 * ROUNDING * problem.shifted
        count, budget = len(self._places) + 1, states.manager.budget
        self.graph = Graph(budget, count, starts, targets, chances, problem.tie_floor)

    @cached_property
    def rows(self) -> Indices:
        variables = self._states.variables
        columns = np.unravel_index(self._places, [len(v.domain) for v in variables])
        return np.array([columns[variables.index(v)] for v in self.model.states]).T

    @cached_property
    def start(self) -> Reals | None:
        if not (first := self._states.first_states):
            return None
        found = np.zeros(self.graph.states)
        found[np.searchsorted(self._places, first.places)] = first.chances
        return found

    def stored(self, by_state: Reals) -> StoredDiagram:
        states, entries = self._states, np.full(self._states.size, by_state[0])
        entries[self._places] = by_state[:-1] + 0.0
        return states.manager.export(states.manager.from_dense(entries, states.variables))

    def solved(self) -> StoredDiagram | None:
        return self._states.diagram()
