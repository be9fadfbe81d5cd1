"""The states that a model's expressions lead to when they are run, with no diagram in between."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from planner.compiler.reachability.space import NotListable, StateSpace
from planner.diagrams.listed import StateList
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.mdp.backups import Coverage
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals
from planner.mdp.explicit.listing import Listing
from planner.mdp.solver import Task
from planner.model.expressions import Expr


class Tuning(NamedTuple):
    few_states: int = 50_000  # which are all listed, even if the horizon reaches fewer
    most_entries: int = 10**8  # of the rows of all states


TUNING = Tuning()


class ProgramListing(Listing):
    """The graph that comes from running the model's expressions. Each move with several successors
    has a chance node of its own."""

    name = "sparse"

    def __init__(self, task: Task) -> None:
        self.model = task.model
        self._budget = task.limits.budget
        self._horizon = task.criterion.horizon
        self._is_whole, model = task.options.all_states, task.model
        entries = model.state_count * len(model.states) * self._is_whole
        if not model.initial or entries > TUNING.most_entries:
            raise NotListable
        self.space = StateSpace(task.model, self._budget, task.options.thread_count)
        self._layers: list[int] = []

    def complete(self, needs_every_action: bool = True) -> None:
        """List the states and their moves. If the work runs out, this can be called again."""
        space, lister = self.space, self.space.lister
        if space.count and self._is_whole and space.count < self.model.state_count:
            every = np.unravel_index(np.arange(self.model.state_count), space.packing.arities)
            space.number(np.array(every).T)
        is_closed = space.explore() if self._horizon == math.inf else self._explore_layers()
        count = space.count
        self.layers = None if is_closed else self._layers[: max(1, int(self._horizon))]
        kind = "all" if self._is_whole else "reachable" if is_closed else "by_step"
        self.coverage = Coverage(kind, self.layers[-1] if self.layers else count)
        firsts, self.actions, self.rewards, branch_starts, targets, chances, heads = lister.take(
            count + 1
        )
        starts = np.full(count + 1 + len(branch_starts), len(heads))
        starts[: len(firsts)] = firsts
        starts[count + 1 :] += branch_starts
        targets, floor = np.concatenate([heads, targets]), self._tie_floor()
        self.graph = Graph(
            self._budget, count + 1, starts, targets, chances, floor, drawn=lister.roundings
        )

    def _explore_layers(self) -> bool:
        """Search as deep as the horizon, or to the end if that is near. Tells whether it was."""
        space, layers = self.space, self._layers
        layers[:] = layers or [space.count]
        while not space.explore(layers[-1]):
            if len(layers) >= self._horizon and space.count > TUNING.few_states:
                return False
            layers.append(space.count)
        return True

    def _tie_floor(self) -> float:
        """Where gains and costs cancel, rounding is relative to them, not to the small result."""
        both_ways = min(self.rewards.max(initial=0), -self.rewards.min(initial=0))
        return min(1.0, max(float(both_ways), self.space.lister.cancelled))

    @cached_property
    def states(self) -> StateList:
        return self.space.listed()

    @cached_property
    def rows(self) -> Indices:
        return self.space.packing.rows(self.states.keys)

    @cached_property
    def start(self) -> Reals:
        found, (states, chances) = np.zeros(self.graph.states), self.space.first
        found[states] = chances
        return found

    def stored(self, by_state: Reals) -> StoredDiagram | StoredTable:
        return self.states.stored(by_state[:-1])

    def solved(self) -> StoredDiagram | StoredTable | None:
        return None if self.coverage.size == self.model.state_count else self.states.solved()

    def holds(self, condition: Expr, states: Indices) -> Flags:
        return np.asarray(self.space.evaluate(condition, states.astype(np.uint32)) == 1)
