"""The Bellman backup on a table with one entry for each class of states that behave alike."""

import math
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from planner._kernel import lumped_backup
from planner.compiler.lumping.groups import NotLumpable
from planner.compiler.lumping.layout import Layout
from planner.compiler.lumping.refinement import Lumping, lumped
from planner.compiler.ordering import with_drawn
from planner.diagrams.add import AddAlgebra
from planner.diagrams.algebra import ROUNDING, ValueBounds
from planner.diagrams.lumped import LumpedValues
from planner.diagrams.manager import Add, OutOfWork, allowance
from planner.diagrams.table.dense import Table
from planner.mdp.backups import Backup, Rule
from planner.mdp.bellman.finite import BackedUp, FiniteBellman
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.rounding import DenseRounding
from planner.mdp.bellman.table import gigabytes
from planner.runtime.errors import InputError
from planner.runtime.status import OutOfMemory

_BYTES_OF_AN_ENTRY = 44  # in four values and two policies, with some room for diagrams
_MOST_ROUNDING = 1e-11  # of the values' size, by which the members of a class may differ


class LumpingPlanner:
    """Finds the classes and their table in parts, between which other work may be done."""

    def __init__(self, states: FiniteStates) -> None:
        self._states, self._budget = states, states.manager.budget
        self._lumping: Lumping | None = None
        self._layout: Layout | None = None
        self._is_settled = False

    def within(self, cost: float, work: float) -> "LumpedBellman | None":
        """The backup, if this many steps of work show that it costs no more than `cost`. It is
        given only once."""
        if self._is_settled:
            return None
        bellman = None
        try:
            with allowance(self._budget, work):
                layout = self._planned(cost)
            if not layout:
                return None
            bellman = LumpedBellman(self._states, layout)
        except OutOfWork:
            return None
        except (NotLumpable, MemoryError):
            pass
        self._is_settled, self._lumping, self._layout = True, None, None
        return bellman

    def as_asked(self) -> "LumpedBellman":
        """The backup for a user who named this backend. It is refused if the model does not suit."""
        try:
            layout = self._planned(math.inf)
        except NotLumpable as error:
            raise InputError(
                f"the states cannot be lumped, as {error}; leave out --backend"
            ) from None
        except MemoryError:
            left = gigabytes(self._budget.bytes_left)
            raise OutOfMemory(f"the classes of states need more than the {left} at hand") from None
        assert layout
        bellman = LumpedBellman(self._states, layout)
        bellman.reason = f"as asked; {bellman.reason}"
        return bellman

    def _planned(self, most_cost: float) -> Layout | None:
        states = self._states
        if states.depend_on_horizon:
            raise NotLumpable("the reachable states are known only up to the horizon")
        if states.keeps_order:
            raise NotLumpable("--keep-order forbids moving variables into groups")
        most_states = self._budget.bytes_left / _BYTES_OF_AN_ENTRY
        self._lumping = self._lumping or lumped(states.problem, states.manager.care, most_states)
        if self._lumping.size > most_cost:
            return None
        self._layout = self._layout or Layout(self._lumping, states.criterion.discount)
        return self._layout if self._layout.cost <= most_cost else None


class LumpedBellman(FiniteBellman[Table]):
    """Its values and policies become diagrams over the model's own variables."""

    algebra: LumpedValues

    def __init__(self, states: FiniteStates, layout: Layout) -> None:
        problem, manager, grouped = states.problem, states.manager, layout.variables
        others = [state for state in problem.model.states if state not in grouped]
        AddAlgebra(manager).reorder(with_drawn(problem.model, [*grouped, *others]))
        first = problem.first_states() if problem.start else manager.one
        algebra = LumpedValues(manager, layout.axes(), first, states.threads)
        super().__init__(states, algebra)
        self.reason = f"the states fall into {layout.size:,} classes that behave alike"
        self._program, self._size, self._cost = layout.program, layout.size, layout.cost
        self._rounding, self._operations = DenseRounding(problem), layout.operations
        self._term_sizes = [max(map(abs, term.bounds())) for term in problem.shared_reward]
        self._choices, self._spare = np.empty(self._size, np.uint16), list[np.ndarray]()
        weakref.finalize(self, self._spare.clear)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        """`NotLumpable` is raised for a given policy that the classes cannot stand for.

        Of another backend's value, each class takes that of one member. The policies so far may
        earn less in another member, so the difference counts as an error."""
        has_stages = self.states.criterion.horizon < math.inf
        if value.algebra is not self.algebra and (has_stages or self.states.is_evaluation):
            plain = value.moved_to(self.states.algebra("add"))
            value = plain.moved_to(self.algebra)
            ends = {value.lower: plain.lower, value.upper: plain.upper}
            error = max(self.algebra.distance(f, table.values) for table, f in ends.items())
            if self.states.is_evaluation and error > _MOST_ROUNDING * value.magnitude():
                raise NotLumpable("the policy's value differs within a class")
            value = replace(value, slack=value.slack + error)
        return super().backup(value, steps, rule)

    def greedy(self, value: Table) -> BackedUp[Table]:
        result, rounding = self._run(value, is_given=False)
        policy = self.algebra.policy_of(self._choices, self._program.action_count)
        return BackedUp(result, policy, rounding)

    def follow(self, value: Table, actions: Add | None) -> BackedUp[Table]:
        assert actions
        numbers = (actions + 1) * (1 - self._problem.terminal)
        self._choices[:] = self.algebra.lift([numbers]).values
        result, rounding = self._run(value, is_given=True)
        if result.bounds()[0] == -math.inf or self.algebra.distance(numbers, self._choices):
            raise NotLumpable("the policy differs within a class, or takes a dominated action")
        return BackedUp(result, actions, rounding)

    def _run(self, value: Table, is_given: bool) -> tuple[Table, float]:
        """The backup, and a bound on its rounding. Unlike a plain table, this one sums over joint
        outcomes, and adds the shared terms of the reward one by one."""
        future = value.values if len(value.values) > 1 else np.full(self._size, value.values[0])
        tables = future, (values := self._unused_table()), self._choices
        budget, threads, floor = self._manager.budget, self.states.threads, self._rounding.floor
        result = Table(
            values, lumped_backup(*self._program, floor, is_given, *tables, budget, threads)
        )
        before, after = (max(map(abs, f.bounds())) for f in (value, result))
        sums = self._operations * before + len(self._term_sizes) * (after + sum(self._term_sizes))
        return result, self._rounding.of(value, result) + ROUNDING * sums

    def _unused_table(self) -> np.ndarray:
        """Fresh memory can cost as much as a backup, so a table that nobody holds is used again."""
        memory = self._spare.pop() if self._spare else np.empty(self._size)
        table = np.frombuffer(memory.data)
        weakref.finalize(table, self._spare.append, memory)
        return table

    def cost(self) -> float:
        return self._cost
