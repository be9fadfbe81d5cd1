"""The algebra of dense tables, with one entry for each state."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planner._kernel import contest
from planner.diagrams.add import first_legal
from planner.diagrams.space import Add, Space, Step
from planner.diagrams.table.dense import Dense, Table
from planner.diagrams.table.draws import draws_of
from planner.diagrams.table.execution import Execution, Reals
from planner.diagrams.table.plan import Pass, Plan, plan_expectations, size_of
from planner.model.variables import Variable

_BYTES_PER_STATE = 160  # a dozen tables of values, and the diagram that one of them becomes
_COST_PER_STATE_AND_ACTION, _COST_PER_STATE = 2, 16


class Forecast(NamedTuple):
    cost: float  # of one backup, in entries written by a plain pass
    bytes: int


def least_forecast(state_count: int, action_count: int) -> Forecast:
    """What any plan costs, known without making one."""
    per_state = _COST_PER_STATE + _COST_PER_STATE_AND_ACTION * action_count
    return Forecast(per_state * state_count, _BYTES_PER_STATE * state_count)


class TableAlgebra(Dense):
    name = "table"

    def __init__(self, space: Space, states: Sequence[Variable], threads: int) -> None:
        super().__init__(space)
        self._states = [variable for variable in space.order if variable in set(states)]
        self._size = size_of(frozenset(states))
        self._threads = threads
        self._unsolved = space.one, np.zeros(1, bool)  # for this set of solved states
        self._plan: Plan | None = None

    def forecast(self, steps: Sequence[Step], other_tables: int) -> Forecast:
        """Plan the expectations, and tell what a backup will take. `other_tables` counts the
        rewards and masks that are not constant."""
        plan = self._plan = plan_expectations(
            self._states, draws_of(self._space, self._states, steps)
        )
        passes = [step for step in plan.program if isinstance(step, Pass)]
        places = sum(size_of(p.draw.parents) if p.draw else self._size for p in passes)
        least = least_forecast(self._size, len(steps))
        tables = sum(plan.buffers.values()) + other_tables * self._size
        return Forecast(least.cost + plan.cost, least.bytes + 8 * (tables + places))

    def lift(self, terms: Sequence[Add]) -> Table:
        is_constant = not any(map(self._space.support, terms))
        return Table(self._space.dense_sum(terms, [] if is_constant else self._states))

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self._space.from_dense(f.values, self._states if len(f.values) > 1 else []), 0.0

    def expectations(self, steps: Sequence[Step]) -> Callable[[Table], Iterator[Table]]:
        plan = self._plan or plan_expectations(
            self._states, draws_of(self._space, self._states, steps)
        )
        execute = Execution(self._space, self._states, plan, self._threads)
        return (
            lambda f: iter([f] * len(steps))
            if len(f.values) == 1
            else map(Table, execute(f.values))
        )

    def chooser(
        self, legal: Sequence[Add], floor: float
    ) -> Callable[[Iterable[Table]], tuple[Table, Add]]:
        penalties = [self.lift([(1 - allowed) * -math.inf]) for allowed in legal]
        fallback = self._whole(self.lift([first_legal(self._space, legal)]))

        def choose(candidates: Iterable[Table]) -> tuple[Table, Add]:
            best, choice = np.full(self._size, -math.inf), fallback.copy()
            for number, (penalty, candidate) in enumerate(zip(penalties, candidates, strict=True)):
                contest(
                    best, choice, self._whole(candidate + penalty), number, floor, self._threads
                )
            return Table(best), self._space.from_dense(choice, self._states)

        return choose

    def zeroed(self, f: Table, mask: Add) -> Table:
        return f if mask.equals(0) else Table(np.where(self.lift([mask]).values, 0.0, f.values))

    def tidy(self, f: Table) -> tuple[Table, float]:
        self._space.store.sweep()
        if (care := self._space.care).equals(1) or len(f.values) == 1:
            return f, 0.0
        if not care.same_as(self._unsolved[0]):
            self._unsolved = care, self._whole(self.lift([care])) == 0
        unsolved = self._unsolved[1]
        return Table(np.where(unsolved, f.values[np.argmin(unsolved)], f.values)), 0.0

    def sifted(self, f: Table) -> tuple[list[Variable], float]:
        return self._space.order, 1.0

    def reorder(self, order: Sequence[Variable]) -> None:
        raise TypeError("a table keeps the order that it was planned in")

    def _whole(self, f: Table) -> Reals:
        return f.values if len(f.values) == self._size else np.full(self._size, f.values[0])
