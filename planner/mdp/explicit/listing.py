"""A model's solved states as a graph, and the way back from there to what a solution stores."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from planner.compiler.causes import when
from planner.compiler.compiler import Compiler
from planner.compiler.problem import Problem
from planner.compiler.reachability.lists import ListSearch
from planner.compiler.reachability.search import EVER, find_reach
from planner.diagrams.algebra import ROUNDING, Stored
from planner.diagrams.manager import TIE, Add, AddManager, finite_range
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.mdp.backups import Coverage, Rule
from planner.mdp.bellman.finite_states import needs_search
from planner.mdp.bellman.rounding import tie_floor
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals
from planner.mdp.options import Options
from planner.model.expressions import Expr
from planner.model.mdp import Model
from planner.model.variables import Value, Variable
from planner.runtime.errors import InputError
from planner.solution.interfaces import NO_ACTION


class Listing(ABC):
    """Arrays by state have an entry for the graph's sink too, which is none of the model's states."""

    model: Model
    name: str  # of the backend
    coverage: Coverage
    graph: Graph
    rewards: Reals
    noise = 0.0  # by which the rounding of a reward may exceed what its size lets expect
    actions: NDArray[np.int32]  # by move; those of one state ascend
    layers: list[int] | None = None  # if a horizon cut the search, the states within each depth

    @property
    @abstractmethod
    def rows(self) -> Indices:
        """For each state but the sink, the position of each variable's value."""

    @property
    @abstractmethod
    def start(self) -> Reals | None:
        """The distribution of the initial state, if the model gives one."""

    @abstractmethod
    def stored(self, by_state: Reals) -> Stored: ...

    @abstractmethod
    def solved(self) -> StoredDiagram | StoredTable | None:
        """A function that is 1 at the listed states, or None if those are all."""

    def holds(self, condition: Expr, states: Indices) -> Flags:
        manager = AddManager(self.model.states, budget=self.graph.budget)
        diagram = manager.export(Compiler(manager).compile(condition).diagram)
        return np.asarray(diagram.evaluate(self.rows[states]) == 1)

    def targets(self) -> Flags:
        """The states that the objective counts as reached, if it asks for a probability."""
        found, objective = np.zeros(self.graph.states, bool), self.model.objective
        if objective and objective.kind == "probability" and objective.target:
            ends = np.flatnonzero(~self.graph.having()[:-1])
            found[ends] = self.holds(objective.target.expression, ends)
        return found

    @cached_property
    def firsts(self) -> Indices:
        """The states that may be the first."""
        return np.flatnonzero(0 if self.start is None else self.start > 0)

    def mean(self, values: Reals) -> tuple[float, float]:
        """The expected value of the initial state, and a bound on its rounding."""
        assert self.start is not None
        chances, values = self.start[self.firsts], values[self.firsts]
        if len(values) == 1 or not np.isfinite(values).all():
            return float(values[np.abs(values).argmax()]), 0.0
        operations = 4 * len(self.model.states) + 8
        return math.fsum(chances * values), operations * ROUNDING * float(chances @ np.abs(values))

    def action_numbers(self, policy: Indices) -> Reals:
        return np.append(self.actions, np.int32(NO_ACTION))[policy].astype(float)

    def shares(self, rule: Rule, count: int | None = None) -> Reals:
        """The probability of each move under a fixed rule, which must be legal in the first `count`
        states. Every legal action must be listed."""
        graph = self.graph
        if not isinstance(rule, StoredDiagram | int):
            shares: Reals = 1 / np.bincount(graph.owners)[graph.owners]
            return shares
        chosen = (
            np.full(len(self.rows), rule) if isinstance(rule, int) else rule.evaluate(self.rows)
        )
        is_taken = self.actions == chosen[graph.owners]
        for state in np.flatnonzero((graph.having() & ~graph.having(is_taken))[:count])[:1]:
            name = self.model.action_names[int(chosen[state])]
            raise InputError(f"{name} is not legal{when(self.example(state))}", self.model.legal.at)
        return np.where(is_taken, 1.0, 0.0)

    def example(self, state: int) -> dict[Variable, Value]:
        pairs = zip(self.model.states, self.rows[state], strict=True)
        return {variable: variable.domain.values[position] for variable, position in pairs}


class ExploredListing(Listing):
    """The states that a search finds in the model's diagrams, one after another."""

    name = "sparse"

    def __init__(self, problem: Problem, options: Options) -> None:
        self.model, self._problem, self._manager = problem.model, problem, problem.manager
        self._is_whole = not needs_search(problem, options)
        if self._is_whole:
            problem.check_all_states()
        self._search = ListSearch(problem, problem.manager.one if self._is_whole else None)

    def complete(self, needs_every_action: bool) -> None:
        """List the states and their moves. If the work runs out, this can be called again."""
        problem, search = self._problem, self._search
        search.expand(EVER)
        if problem.faults and problem.fault_in(search.within(EVER)):
            find_reach(problem, math.inf)  # which raises the earliest fault
        search.explorer.finish(EVER)
        starts, targets, chances, self.actions, self.rewards = search.explorer.arrays()
        self._count = count = search.explorer.within(EVER)[0]
        self.coverage = Coverage("all" if self._is_whole else "reachable", count)
        budget, floor = self._manager.budget, tie_floor(problem)
        self.graph = Graph(budget, count + 1, starts, targets, chances, floor)
        self._drop_remainders()
        if needs_every_action:
            self._add_twins()

    @cached_property
    def rows(self) -> Indices:
        columns = [self._at_states(self._manager.index(state)) for state in self.model.states]
        return np.array(columns, np.int64).T

    @cached_property
    def start(self) -> Reals | None:
        if not (start := self._problem.start):
            return None
        manager, weights = self._manager, self._at_states(start.weight)
        for variable in start.network.cpds:
            table = start.network.table(variable)
            rows = list(map(manager.outcomes, table.leaves()))
            weights *= self._at_states(manager.relation(variable, table, rows))
        return np.append(weights / math.fsum(weights[weights > 0]), 0.0)

    def stored(self, by_state: Reals) -> StoredDiagram:
        diagram = self._search.states.to_diagram(by_state[:-1] + 0.0)
        return StoredDiagram(self._manager.arities, *diagram.flatten())

    def solved(self) -> StoredDiagram | None:
        if self._count == self.model.state_count:
            return None
        return StoredDiagram(self._manager.arities, *self._search.within(EVER).flatten())

    def _at_states(self, f: Add) -> Reals:
        return self._search.states.evaluate(f, self._count)

    def _drop_remainders(self) -> None:
        """Where the terms of a reward cancel but for rounding, it is 0, so that a free loop stays one."""
        problem, sizes = self._problem, np.abs(self.rewards)
        terms = {*problem.shared_reward, *[term for a in problem.actions for term in a.reward]}
        most = sum(max(map(abs, finite_range(term))) for term in terms)
        small = np.flatnonzero((sizes > 0) & (sizes <= TIE * most))
        for action in np.unique(self.actions[small]):
            own = small[self.actions[small] == action]
            parts = [*problem.shared_reward, *problem.actions[action].reward]
            total = np.sum([np.abs(self._at_states(term)) for term in parts], axis=0)
            self.rewards[own[sizes[own] <= TIE * total[self.graph.owners[own]]]] = 0

    def _add_twins(self) -> None:
        """List the actions that the search left out, as they do just what the first one does."""
        graph, actions = self.graph, self._problem.actions
        goes_on = graph.having()[:-1]
        each = [np.flatnonzero(self._at_states(action.legal) * goes_on) for action in actions]
        pairs = np.sort(np.concatenate([x * len(actions) + n for n, x in enumerate(each)]))
        if len(pairs) > graph.moves:
            owners, numbers = np.divmod(pairs, len(actions))
            moves = graph.starts[owners]
            listed = graph.owners * len(actions) + self.actions
            moves[np.searchsorted(pairs, listed)] = np.arange(graph.moves)
            self.graph = graph.with_moves(owners, graph.heads[moves])
            self.actions, self.rewards = numbers.astype(np.int32), self.rewards[moves]
