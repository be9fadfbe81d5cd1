"""Values with one entry for each state."""

from collections.abc import Sequence

import numpy as np

from planner.diagrams.aadd import Affine
from planner.diagrams.algebra import FiniteValues, G
from planner.diagrams.manager import Add, AddManager, Step
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Dense, Table
from planner.model.variables import Variable, size_of

_LARGE = 2**16  # entries


class TableValues(Dense):
    name = "table"

    def __init__(self, manager: AddManager, states: Sequence[Variable], threads: int) -> None:
        """The states must be in the manager's order."""
        super().__init__(manager, threads)
        self._states = states
        self._numbers = np.array([manager.numbers[state] for state in states], np.int32)

    def lift(self, terms: Sequence[Add]) -> Table:
        is_constant = not any(map(self._manager.support, terms))
        return Table(self._manager.dense_sum(terms, [] if is_constant else self._states))

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self._manager.from_dense(f.values, self._axes(f)), 0.0

    def taken_from(self, source: FiniteValues[G], f: G) -> tuple[Table, float]:
        """Convert an affine diagram directly, as its ADD would be as large and far slower to
        make."""
        if not isinstance(f, Affine):
            return super().taken_from(source, f)
        values = np.empty(size_of(self._states))
        f.finite.to_dense(self._numbers.tolist(), values)
        return Table(values) + self.lift([f.infinite]), source.uncertainty(f)

    def mean(self, f: Table, weight: Add, step: Step) -> tuple[float, float]:
        """The diagram of a large table may not fit in memory. So the variables that start
        independently are averaged out on the table, and entries of weight 0 are cleared."""
        if f.diagram or len(f.values) < _LARGE:
            return super().mean(f, weight, step)
        manager, values, axes = self._manager, f.values, list[Variable]()
        tables = {variable: table for stage in step for variable, table in stage.items()}
        read = manager.support(weight).union(*map(manager.support, tables.values()))
        for variable in self._states:
            if variable in read or manager.support(tables[variable]):
                axes.append(variable)
                continue
            slices = values.reshape(size_of(axes), len(variable.domain), -1)
            outcomes = manager.outcomes(tables[variable].bounds()[0])
            values = np.ravel(sum(chance * slices[:, value] for value, chance in outcomes))
        values = np.where(manager.dense_sum([weight], axes) > 0, values, 0.0)
        rest = manager.from_dense(values, axes)
        return self._diagrams.mean(rest, weight, step)[0], self.uncertainty(f)

    def export(self, f: Table) -> StoredDiagram:
        if f.diagram or not self._manager.care.equals(1):
            return super().export(f)
        return self.export_cheaply(f).reduced(self._manager.budget)

    def export_cheaply(self, f: Table) -> StoredTable:
        axes = self._numbers[: len(self._axes(f))]
        return StoredTable(self._manager.arities, axes, f.values)

    def load(self, stored: StoredDiagram | StoredTable) -> Table:
        is_ours = type(stored) is StoredTable and np.array_equal(stored.axes, self._numbers)
        return Table(stored.leaves) if is_ours else super().load(stored)

    def _axes(self, f: Table) -> Sequence[Variable]:
        return self._states if len(f.values) > 1 else []
