"""Values with one entry for each orbit of states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner.diagrams.algebra import FiniteValues, G
from planner.diagrams.manager import Add, AddManager, Budget, Step
from planner.diagrams.orbits import Moves, Orbits, StoredOrbits
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Dense, Table
from planner.diagrams.table.entries import Places
from planner.diagrams.table.values import TableValues
from planner.model.quotient import orbit_numbers
from planner.model.variables import Variable, size_of


class Tuning(NamedTuple):
    small: int = 2**12  # states, up to which the last stage becomes diagrams, which can be drawn


TUNING = Tuning()


class OrbitValues(Dense):
    """What needs all states goes through a plain table, which is not kept."""

    name = "table"

    def __init__(
        self,
        manager: AddManager,
        axes: Sequence[Variable],
        moves: Moves,
        generators: Sequence[Sequence[int]],
        solved: Add,
        threads: int,
    ) -> None:
        """`generators` permute the axes. They are needed only if the moves are no whole group."""
        super().__init__(manager, threads)
        self.plain = TableValues(manager, axes, threads)
        self.axes = np.array(manager.numbers_of(axes), np.int32)
        self.prefers_tables = len(moves.rows) > 1 and size_of(axes) > TUNING.small
        self.orbits, self.orbit_of = _orbits_of(moves, generators, manager.budget)
        self.count = int(self.orbit_of.max()) + 1
        # An orbit that has no solved state takes the result of one that has, and widens no bound.
        self._solved = slice(None) if solved.equals(1) else manager.dense_sum([solved], axes) > 0
        members = np.arange(len(self.orbit_of), dtype=np.uint32)[self._solved]
        self._members = np.full(self.count, members[0])
        self._members[self.orbit_of[members]] = members
        self.stand_ins = self.orbit_of[self._members]

    def lift(self, terms: Sequence[Add]) -> Table:
        """Each orbit takes the value of one of its members."""
        return self._by_orbit(self.plain.lift(terms))

    def taken_from(self, source: FiniteValues[G], f: G) -> tuple[Table, float]:
        """Rounding may have given the members of an orbit different values."""
        whole, error = (f, 0.0) if source is self.plain else self.plain.taken_from(source, f)
        assert isinstance(whole, Table)
        if (own := self._by_orbit(whole)) is whole:
            return own, error
        both = (Table(x.values[self._solved]) for x in (self._whole(own), whole))
        return own, error + max(map(abs, self.difference(*both)))

    def holds(self, stored: object) -> bool:
        """Whether a stored function is one over the same orbits."""
        if not isinstance(stored, StoredOrbits):
            return False
        return np.array_equal(stored.axes, self.axes) and stored.orbits.equals(self.orbits)

    def load(self, stored: StoredDiagram | StoredTable) -> Table:
        return Table(stored.leaves) if self.holds(stored) else super().load(stored)

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self.plain.to_add(self._whole(f))

    def mean(self, f: Table, weight: Add, step: Step) -> tuple[float, float]:
        return self.plain.mean(self._whole(f), weight, step)

    def export(self, f: Table) -> StoredDiagram:
        return self.plain.export(self._whole(f))

    def export_cheaply(self, f: Table) -> StoredTable:
        if len(f.values) == 1 or len(self.orbits.moves.rows) == 1:
            return self.plain.export_cheaply(f)
        return StoredOrbits(self._manager.arities, self.axes, f.values, orbits=self.orbits)

    def _by_orbit(self, f: Table) -> Table:
        return Table(f.values[self._members]) if len(f.values) > 1 else f

    def _whole(self, f: Table) -> Table:
        return Table(f.values[self.orbit_of], f.bounds()) if len(f.values) > 1 else f


def _orbits_of(
    moves: Moves, generators: Sequence[Sequence[int]], budget: Budget
) -> tuple[Orbits, Places]:
    """The orbits, and the number of each state's orbit."""
    orbit_of, trail = moves.locate_all(budget)
    representatives = np.flatnonzero(trail[0] == 0).astype(np.uint32)
    numbers = np.zeros(0, np.uint32)
    if generators:
        orbit_of = orbit_numbers(moves.shape, generators)
        if orbit_of.max() + 1 < len(representatives):
            numbers = orbit_of[representatives]
    return Orbits(moves, representatives, numbers), orbit_of.astype(np.uint32, copy=False)
