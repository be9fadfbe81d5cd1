"""Value functions with one entry for each state of an explicit list."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from planner._kernel import States, merged_ties
from planner.diagrams.algebra import Stored
from planner.diagrams.manager import Add, AddManager
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Dense, Table
from planner.model.variables import Variable, size_of

_SMALL_TABLE = 4096  # entries


class ListedValues(Dense):
    name = "sparse"

    def __init__(
        self,
        manager: AddManager,
        states: States,
        variables: Sequence[Variable],
        count: int,
        threads: int,
    ) -> None:
        super().__init__(manager, threads)
        self.states = states
        self.count = count  # of the states that are solved now, which come first
        self._variables, self._first_count = variables, count
        self._fills_a_table = size_of(variables) <= min(2 * count, _SMALL_TABLE)

    def lift(self, terms: Sequence[Add]) -> Table:
        return Table(sum((self.states.evaluate(term, self.count) for term in terms), np.zeros(1)))

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self.states.to_diagram(f.values), 0.0

    def export_cheaply(self, f: Table) -> Stored:
        """A small table, if the states fill most of one, and else a diagram."""
        if not (self._fills_a_table and len(f.values) == self._first_count):
            merged = self.states.to_diagram(merged_ties(f.values))
            return StoredDiagram(self._manager.arities, *merged.flatten())
        axes, places = self._table
        return StoredTable(self._manager.arities, axes, f.values[places])

    @cached_property
    def _table(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The axes of a table, and for each of its entries a place in the list."""
        manager = self._manager
        axes = [variable for variable in manager.order if variable in self._variables]
        numbering = self.states.to_diagram(np.arange(self._first_count, dtype=float))
        places = manager.dense_sum([numbering], axes).astype(np.int64)
        return np.array([manager.numbers[axis] for axis in axes], np.int32), places
