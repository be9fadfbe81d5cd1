"""The Bellman backup on a table with one entry for each state."""

from contextlib import suppress

import numpy as np

from planner._kernel import Selection, gather, spread
from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, OutOfWork, allowance
from planner.diagrams.stored import StoredTable
from planner.diagrams.table.dense import Table
from planner.diagrams.table.program import Design
from planner.diagrams.table.values import TableValues
from planner.mdp.bellman.diagrams import Backup, DenseRounding
from planner.mdp.bellman.interface import NO_ACTION

_STATES_PER_NODE = 16


class TableBellman:
    def __init__(self, problem: Problem, design: Design, discount: float, threads: int) -> None:
        self.algebra = TableValues(problem.manager, design.states, threads)
        self._problem, self._manager, self._states = problem, problem.manager, design.states
        self._discount, self._threads = discount, threads
        self._rounding = DenseRounding(problem, self.algebra)
        self._entries = design.entries
        self._program = design.program(threads)
        self._input_places = design.input_places()
        count, state_count = len(self._entries.states), len(self._entries.of_state)
        self._input = np.empty(state_count)
        # The entry at the end stands for terminal states.
        self._best, self._choices = np.zeros(count + 1), np.full(count + 1, NO_ACTION, np.int32)
        self._policy = np.zeros(state_count, np.int32)
        self._kept_policy: Add | StoredTable = self._manager.zero
        self._prepare_for(self._manager.care)

    def backup(self, value: Table) -> Backup[Table]:
        result, has_changed = self._run(value, Selection.BEST)
        if has_changed:
            self._kept_policy = self._cheaper_form()
        return Backup(result, self._kept_policy, self._rounding.of(value, result))

    def follow(self, value: Table, policy: Add | None) -> Backup[Table]:
        """The backup under given actions or, with none, under a random legal one."""
        if policy:
            self._choices[:-1] = self._entries.sum([policy])
        result, _ = self._run(value, Selection.GIVEN if policy else Selection.RANDOM)
        return Backup(result, self._manager.zero, self._rounding.of(value, result, not policy))

    def _cheaper_form(self) -> Add | StoredTable:
        """A diagram, unless that is hardly smaller than a table of small numbers."""
        manager, count = self._manager, len(self._problem.actions)
        if isinstance(self._kept_policy, Add):
            with (
                suppress(OutOfWork),
                allowance(manager.budget, len(self._policy) / _STATES_PER_NODE),
            ):
                return manager.from_dense(self._policy, self._states)
        axes = np.array([manager.numbers[state] for state in self._states], np.int32)
        codes = self._policy.astype(np.min_scalar_type(count)) + 1
        return StoredTable(manager.arities, axes, np.arange(NO_ACTION, count, dtype=float), codes)

    def _run(self, value: Table, selection: Selection) -> tuple[Table, bool]:
        if not self._manager.care.same_as(self._care):
            self._prepare_for(self._manager.care)
        future = self._discounted(value)
        self._program.run(
            future, selection, self._rounding.floor, self._best[:-1], self._choices[:-1]
        )
        values = np.empty_like(future)
        found = self._of_state, self._best, self._shared_rewards, self._choices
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
            manager.dense_sum(problem.shared_reward, self._states),
        )
        if not problem.terminal.equals(0):
            ended = manager.dense_sum([problem.terminal], self._states) != 0
            entries, rewards[ended] = np.where(ended, np.uint32(len(self._best) - 1), entries), 0
        if not care.equals(1):
            unsolved = manager.dense_sum([care], self._states) == 0
            solved = np.argmin(unsolved)
            entries, rewards[unsolved] = (
                np.where(unsolved, entries[solved], entries),
                rewards[solved],
            )
        self._care, self._of_state, self._shared_rewards = care, entries, rewards
