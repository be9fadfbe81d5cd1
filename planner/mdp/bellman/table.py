"""The Bellman backup on a table with one entry for each state."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from planner._kernel import Selection, gather, spread
from planner.compiler.reachability.lists import ListSearch
from planner.diagrams.manager import Add, OutOfWork, allowance
from planner.diagrams.stored import StoredTable
from planner.diagrams.table.dense import Table
from planner.diagrams.table.program import Forecast, ProgramBuilder, least_forecast
from planner.diagrams.table.values import TableValues
from planner.mdp.bellman.finite import BackedUp, FiniteBellman
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.rounding import DenseRounding
from planner.model.variables import Variable, size_of
from planner.runtime.status import OutOfMemory
from planner.solution.interfaces import NO_ACTION


class Tuning(NamedTuple):
    states_per_node: float = 16  # with fewer, a policy stays a table in place of a diagram
    few_nodes: int = 64  # up to which it is a diagram in any case


TUNING = Tuning()


class TablePlanner:
    """Forecasts what a table would cost, and keeps the design that it made for that."""

    def __init__(self, states: FiniteStates) -> None:
        self._states, self._manager = states, states.manager
        self._design: ProgramBuilder | None = None
        self._order: list[Variable] = []

    def forecast(self, most_cost: float) -> Forecast:
        """A table is designed only if it might fit in memory, and cost no more than this."""
        problem, manager = self._states.problem, self._manager
        forecast = least_forecast(size_of(problem.states), len(problem.actions))
        if not self.fits(forecast) or forecast.cost > most_cost:
            return forecast
        if not (self._design and self._order == manager.order):
            self._order, is_greedy = manager.order, not self._states.is_evaluation
            self._design = ProgramBuilder(manager, problem.states, problem.actions, is_greedy)
        return self._design.forecast(most_cost)

    @property
    def has_design(self) -> bool:
        """Whether the next forecast may be had for little work."""
        return self._design is not None

    def fits(self, forecast: Forecast) -> bool:
        return forecast.bytes <= self._manager.budget.bytes_left

    def bellman(self) -> FiniteBellman[Table]:
        """The backup for the design of the last forecast."""
        assert self._design
        self._states.search = ListSearch(self._states.problem)  # frees the states listed so far
        return TableBellman(self._states, self._design)

    def as_asked(self) -> FiniteBellman[Table]:
        """The backup for a user who named this backend. It is refused if it would not fit."""
        needed = gigabytes((forecast := self.forecast(math.inf)).bytes)
        if not self.fits(forecast):
            left = gigabytes(self._manager.budget.bytes_left)
            raise OutOfMemory(f"a table would need {needed} or more, and {left} can be used")
        bellman = self.bellman()
        bellman.reason = f"as asked, in about {needed}"
        return bellman


def gigabytes(count: float) -> str:
    amount = max(0, min(count, 2**70)) / 2**30
    return f"{amount:,.0f} GB" if amount >= 100 else f"{amount:.3g} GB"


class TableBellman(FiniteBellman[Table]):
    """Backs up a table by one program of the kernel's, which contracts it variable by variable."""

    can_leap = True

    def __init__(self, states: FiniteStates, design: ProgramBuilder) -> None:
        problem, threads = states.problem, states.threads
        super().__init__(states, TableValues(problem.manager, design.states, threads))
        self._axes, self._threads = design.states, threads
        self._rounding = DenseRounding(problem)
        self._entries, self._cost = design.entries, design.forecast(math.inf).cost
        self._program = design.program(threads)
        self._input_places = design.input_places()
        count, state_count = len(self._entries.states), len(self._entries.of_state)
        self._input = np.empty(state_count)
        # The entry at the end stands for terminal states.
        self._best, self._choices = np.zeros(count + 1), np.full(count + 1, NO_ACTION, np.int32)
        self._policy = np.zeros(state_count, np.int32)
        self._numbers = np.array(problem.manager.numbers_of(self._axes), np.int32)
        self._actions = np.arange(NO_ACTION, len(problem.actions), dtype=float)
        self._kept_policy: Add | StoredTable = self._manager.zero
        self._prepare_for(self._manager.care)

    def greedy(self, value: Table) -> BackedUp[Table]:
        result, has_changed = self._run(value, Selection.BEST)
        if has_changed:
            self._kept_policy = self._cheaper_form()
        return BackedUp(result, self._kept_policy, self._rounding.of(value, result))

    def follow(self, value: Table, actions: Add | None) -> BackedUp[Table]:
        if actions:
            self._choices[:-1] = self._entries.sum([actions])
        result, _ = self._run(value, Selection.GIVEN if actions else Selection.RANDOM)
        return BackedUp(result, self._manager.zero, self._rounding.of(value, result, not actions))

    def cost(self) -> float:
        return self._cost

    def _cheaper_form(self) -> Add | StoredTable:
        """A diagram, unless that is hardly smaller than a table of small numbers."""
        manager, most_nodes = self._manager, len(self._policy) / TUNING.states_per_node
        if isinstance(self._kept_policy, Add):
            with suppress(OutOfWork), allowance(manager.budget, most_nodes):
                diagram = manager.from_dense(self._policy, self._axes)
                if diagram.size() <= max(most_nodes, TUNING.few_nodes):
                    return diagram
        codes = self._policy.astype(np.min_scalar_type(len(self._actions))) + 1
        return StoredTable(manager.arities, self._numbers, self._actions, codes)

    def _run(self, value: Table, selection: Selection) -> tuple[Table, bool]:
        if not self._manager.care.same_as(self._care):
            self._prepare_for(self._manager.care)
        future = self._discounted(value)
        values = np.empty_like(future)
        best = values if self._is_in_order else self._best  # which spares the cache one table
        count = len(self._choices) - 1
        self._program.run(
            future, selection, self._rounding.floor, best[:count], self._choices[:count]
        )
        found = self._of_state, best, self._shared_rewards, self._choices
        bounds, has_changed = spread(*found, values, self._policy, self._threads)
        return Table(values, bounds), has_changed

    def _discounted(self, value: Table) -> np.ndarray:
        if len(value.values) == 1 or self._discount == 0:
            self._input[:] = (value * self._discount).values
        elif self._input_places is not None:
            gather(value.values, self._input_places, self._discount, self._input, self._threads)
        elif self._discount == 1:
            return value.values
        else:
            np.multiply(value.values, self._discount, out=self._input)
        return self._input

    def _prepare_for(self, care: Add) -> None:
        """A state that is not solved takes the result of one that is, and so widens no bound."""
        manager, problem = self._manager, self._problem
        entries, rewards = (
            self._entries.of_state,
            manager.dense_sum(problem.shared_reward, self._axes),
        )
        if not problem.terminal.equals(0):
            ended = manager.dense_sum([problem.terminal], self._axes) != 0
            entries, rewards[ended] = np.where(ended, np.uint32(len(self._best) - 1), entries), 0
        if not care.equals(1):
            unsolved = manager.dense_sum([care], self._axes) == 0
            solved = np.argmin(unsolved)
            entries, rewards[unsolved] = (
                np.where(unsolved, entries[solved], entries),
                rewards[solved],
            )
        self._is_in_order = entries is self._entries.states
        self._care, self._of_state, self._shared_rewards = care, entries, rewards
