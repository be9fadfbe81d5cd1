"""Value functions with one entry for each state of an explicit list."""

from collections.abc import Sequence

import numpy as np

from planner._kernel import States
from planner.diagrams.manager import Add, AddManager
from planner.diagrams.table.dense import Dense, Table


class ListedValues(Dense):
    name = "sparse"

    def __init__(self, manager: AddManager, states: States, count: int, threads: int) -> None:
        super().__init__(manager, threads)
        self.states = states
        self.count = count  # of the states that are solved now, which come first

    def lift(self, terms: Sequence[Add]) -> Table:
        return Table(sum((self.states.evaluate(term, self.count) for term in terms), np.zeros(1)))

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self.states.to_diagram(f.values), 0.0
