"""Local search: solve a patch of the maximised variables exactly, with the others as they are."""

import math
from collections.abc import Sequence, Set

import numpy as np

from planner.diagrams.space import Budget
from planner.inference.elimination import find_order
from planner.model.variables import Variable
from planner.search.anytime import CALL, ROUNDING
from planner.search.mmap.minibuckets import MiniBuckets
from planner.search.mmap.tables import Assignment, LogTable, conditioned, tables_by_variable

_COST = 1e6  # entries that a patch should take
_MOST_COST = 3e7


class Patches:
    def __init__(
        self, tables: Sequence[LogTable], maximised: Set[Variable], seed: int, budget: Budget
    ) -> None:
        self._tables, self._maximised, self._budget = tables, maximised, budget
        self._places = tables_by_variable(tables)
        self._centres = [variable for variable in self._places if variable in maximised]
        self._rng = np.random.default_rng(seed)
        self._size = 8.0
        self.is_hopeless = False  # even a single variable costs too much

    def improved(self, assignment: Assignment) -> Assignment | None:
        patch, tables = self._around(self._centres[self._rng.integers(len(self._centres))])
        tables = conditioned(tables, {v: x for v, x in assignment.items() if v not in patch})
        scopes, phases = [table.scope for table in tables], dict.fromkeys(patch, 1)
        order = find_order(scopes, self._budget, phases=phases, most_attempts=1)
        self._budget.tick(CALL * len(tables) // 4)
        self.is_hopeless = order.cost > _MOST_COST and self._size == 1
        growth = 1.2 if order.cost < _COST else 0.8 if order.cost < _MOST_COST else 0.4
        self._size = min(max(1, self._size * growth), len(self._centres))
        if order.cost > _MOST_COST:
            return None
        solved = MiniBuckets(tables, order.variables, patch, math.inf, self._budget)
        changed = assignment | {v: x for v, x in solved.greedy().items() if v in patch}
        if changed == assignment:
            return None
        summed = [variable for variable in order.variables if variable not in patch]
        before = MiniBuckets(conditioned(tables, assignment), summed, patch, math.inf, self._budget)
        return changed if solved.upper > before.upper + ROUNDING else None

    def _around(self, centre: Variable) -> tuple[set[Variable], list[LogTable]]:
        """The nearest maximised variables, and all tables that they reach through summed ones."""
        patch, reached, places = {centre}, [centre], dict[int, None]()
        seen = {centre}
        for variable in reached:
            for place in self._rng.permutation(self._places[variable]).tolist():
                places[place] = None
                for other in (v for v in self._tables[place].scope if v not in seen):
                    seen.add(other)
                    if other in self._maximised and len(patch) < self._size:
                        patch.add(other)
                    if other in patch or other not in self._maximised:
                        reached.append(other)
        return patch, [self._tables[place] for place in places]
