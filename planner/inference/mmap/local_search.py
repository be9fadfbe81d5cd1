"""Large neighbourhood search: solve some maximised variables exactly, with the others fixed."""

from collections.abc import Generator, Sequence, Set

import numpy as np

from planner.diagrams.manager import Budget
from planner.inference.elimination import Order, find_order
from planner.inference.mmap.minibuckets import MiniBuckets
from planner.inference.mmap.pseudo_tree import PseudoTree
from planner.inference.mmap.tables import Assignment, LogTable, conditioned, tables_by_variable
from planner.model.variables import Variable
from planner.runtime.bounds import CALL, ROUNDING

_COST = 1e6  # entries that solving a neighbourhood should take
_MOST_COST = 3e7


class LocalSearch:
    """Improves an assignment on the variables near a random one, or on all but a cutset."""

    def __init__(
        self,
        tables: Sequence[LogTable],
        order: Sequence[Variable],
        maximised: Set[Variable],
        seed: int,
        budget: Budget,
    ) -> None:
        self._tables, self._maximised, self._budget = tables, maximised, budget
        self._tree = PseudoTree([table.scope for table in tables], order)
        self._places = tables_by_variable(tables)
        self._centres = [variable for variable in self._places if variable in maximised]
        self._rng = np.random.default_rng(seed)
        self._size = 8.0
        self.is_hopeless = False  # even a single variable costs too much

    def improved_nearby(self, assignment: Assignment) -> Generator[None, None, Assignment | None]:
        free, tables = self._around(self._centres[self._rng.integers(len(self._centres))])
        tables, order = self._restricted(tables, free, assignment)
        self.is_hopeless = order.cost > _MOST_COST and self._size == 1
        growth = 1.2 if order.cost < _COST else 0.8 if order.cost < _MOST_COST else 0.4
        self._size = min(max(1, self._size * growth), len(self._centres))
        return (yield from self._solved(tables, order, free, assignment))

    def improved_anywhere(self, assignment: Assignment) -> Generator[None, None, Assignment | None]:
        cutset = self._tree.cutset(self._centres, _MOST_COST / 8, self._rng)
        self._budget.tick(CALL * len(self._places) // 2)
        if cutset is None:
            return None
        free = set(self._centres) - set(cutset)
        tables, order = self._restricted(self._tables, free, assignment)
        return (yield from self._solved(tables, order, free, assignment))

    def _restricted(
        self, tables: Sequence[LogTable], free: Set[Variable], assignment: Assignment
    ) -> tuple[list[LogTable], Order]:
        tables = conditioned(tables, {v: x for v, x in assignment.items() if v not in free})
        scopes, phases = [table.scope for table in tables], dict.fromkeys(free, 1)
        self._budget.tick(CALL * len(tables) // 4)
        return tables, find_order(scopes, self._budget, phases=phases, most_attempts=1)

    def _solved(
        self, tables: Sequence[LogTable], order: Order, free: Set[Variable], assignment: Assignment
    ) -> Generator[None, None, Assignment | None]:
        if order.cost > _MOST_COST:
            return None
        solved = yield from MiniBuckets(tables, self._budget).eliminate(order.variables, free)
        changed = assignment | {v: x for v, x in solved.greedy().items() if v in free}
        if changed == assignment:
            return None
        summed = [variable for variable in order.variables if variable not in free]
        unchanged = MiniBuckets(conditioned(tables, assignment), self._budget)
        before = yield from unchanged.eliminate(summed, free)
        return changed if solved.upper > before.upper + ROUNDING else None

    def _around(self, centre: Variable) -> tuple[set[Variable], list[LogTable]]:
        """The nearest maximised variables, and all tables that they reach through summed ones."""
        free, reached, places = {centre}, [centre], dict[int, None]()
        seen = {centre}
        for variable in reached:
            for place in self._rng.permutation(self._places[variable]).tolist():
                places[place] = None
                for other in (v for v in self._tables[place].scope if v not in seen):
                    seen.add(other)
                    if other in self._maximised and len(free) < self._size:
                        free.add(other)
                    if other in free or other not in self._maximised:
                        reached.append(other)
        return free, [self._tables[place] for place in places]
