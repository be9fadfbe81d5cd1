"""Values in one flat array. What needs a diagram goes through an ADD."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import difference_bounds, table_bounds
from planner.diagrams.add import AddAlgebra
from planner.diagrams.algebra import FiniteValues, ValueBounds
from planner.diagrams.manager import TIE, Add, AddManager, Step
from planner.diagrams.stored import StoredDiagram, StoredTable

Reals: TypeAlias = NDArray[np.float64]


class Table:
    """One value for each state, or a single one for all."""

    def __init__(self, values: Reals, bounds: tuple[float, float] | None = None) -> None:
        self.values = values
        self.diagram: Add | None = None
        self._bounds, self._magnitude = bounds, -1.0

    def __add__(self, other: "Table | float") -> "Table":
        if not isinstance(other, Table):
            return Table(self.values + other) if other else self
        if self._is_zero or other._is_zero:
            return other if self._is_zero else self
        return Table(self.values + other.values)

    def __mul__(self, factor: float) -> "Table":
        return self if factor == 1 else Table(self.values * factor if factor else np.zeros(1))

    def bounds(self) -> tuple[float, float]:
        self._bounds = self._bounds or table_bounds(self.values)
        return self._bounds

    def finite_range(self) -> tuple[float, float]:
        low, high = self.bounds()
        if -math.inf < low and high < math.inf:
            return low, high
        finite = self.values[np.isfinite(self.values)]
        return table_bounds(finite) if len(finite) else (0.0, 0.0)

    def magnitude(self) -> float:
        """The largest size of a finite value."""
        if self._magnitude < 0:
            self._magnitude = max(map(abs, self.finite_range()))
        return self._magnitude

    @property
    def _is_zero(self) -> bool:
        return len(self.values) == 1 and self.values[0] == 0


class Dense(FiniteValues[Table]):
    """What all value functions in flat arrays share, whichever states the entries stand for."""

    name: str
    is_dense = True

    def __init__(self, manager: AddManager, threads: int) -> None:
        self._manager = manager
        self._threads = threads
        self._diagrams = AddAlgebra(manager)

    def load(self, stored: StoredDiagram | StoredTable) -> Table:
        return self.lift([self._manager.own(stored)])

    def bounds(self, f: Table) -> tuple[float, float]:
        return f.bounds()

    def difference(self, f: Table, g: Table) -> tuple[float, float]:
        """Bounds on f - g. If `g` covers fewer states, only those are compared."""
        if len(f.values) == 1 or len(g.values) == 1:
            ends = np.array(f.bounds()), np.array(g.bounds()[::-1])
            return difference_bounds(*ends, 1)
        return difference_bounds(f.values[: len(g.values)], g.values, self._threads)

    def uncertainty(self, f: Table) -> float:
        """Exporting merges the values that differ only by rounding, which moves them this far."""
        return TIE * f.magnitude()

    def finite_range(self, f: Table) -> tuple[float, float]:
        return f.finite_range()

    def mean(self, f: Table, weight: Add, step: Step) -> tuple[float, float]:
        return self._diagrams.mean(self._diagram(f), weight, step)[0], self.uncertainty(f)

    def merge_within(self, known: ValueBounds[Table], error: float) -> ValueBounds[Table]:
        return self._diagrams.merge_within(known.moved_to(self._diagrams), error).moved_to(self)

    def merge_by(self, known: ValueBounds[Table], error: float) -> ValueBounds[Table]:
        return self._diagrams.merge_by(known.moved_to(self._diagrams), error).moved_to(self)

    def size(self, f: Table) -> int:
        return self._diagram(f).size()

    def export(self, f: Table) -> StoredDiagram:
        return self._manager.export(self._diagram(f))

    def _diagram(self, f: Table) -> Add:
        f.diagram = f.diagram or self.to_add(f)[0].restrict(self._manager.care).merge_ties()[0]
        return f.diagram
