"""ADDs over a model's variables. CPTs and sets of states are ADDs, whatever stores the values."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import TIE, Add, AddStore, Budget, OutOfTime, OutOfWork, Transition
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.model.variables import Value, Variable, size_of

# Other modules import these names of the kernel from here.
__all__ = ["TIE", "Add", "Budget", "OutOfTime", "OutOfWork"]

CHILDREN_IN_A_STEP = 4
"""Making a many-valued node counts as one step of work for this many children."""

_LARGE_TABLE, _MANY = 2**14, 4  # entries, and terms or axes
_BYTES_PER_CHILD = 24  # while the array that holds them doubles

Stage: TypeAlias = Mapping[Variable, Add]
"""Variables that are averaged out together, each by its CPT: a diagram of `AddManager.row`s."""

Step: TypeAlias = Sequence[Stage]
"""An expectation over a network, as stages that go from the children to their parents."""


class Partition(NamedTuple):
    """The regions in which several diagrams are all constant."""

    cells: Add  # numbers the regions from 0
    columns: list[NDArray[np.float64]]  # for each diagram, its value in each region


class AddManager:
    """Makes the ADDs of one kernel store, and maps variables to the store's numbers."""

    def __init__(
        self,
        variables: Sequence[Variable],
        order: Sequence[Variable] | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.variables = tuple(variables)
        self.numbers = numbers = {variable: number for number, variable in enumerate(variables)}
        self.arities = [len(variable.domain) for variable in variables]
        self.budget = budget or Budget()
        levels = [self.numbers[variable] for variable in order or variables]
        self.store = store = AddStore(self.budget, self.arities, levels)
        self.constant, self.outcomes = store.constant, store.outcomes
        # The position of a variable's value, which is also the CPT that leaves it unchanged.
        self.index: Callable[[Variable], Add] = cache(lambda v: store.index(numbers[v]))
        self.zero, self.one = self.constant(0), self.constant(1)
        # The care set: results need be right only where this is 1.
        self.care = self.one

    @property
    def order(self) -> list[Variable]:
        """The variables as they are tested, from the root down."""
        return list(map(self.variables.__getitem__, self.store.order))

    @contextmanager
    def everywhere(self) -> Iterator[None]:
        """The operations inside hold for all states, whatever the care set is."""
        care, self.care = self.care, self.one
        try:
            yield
        finally:
            self.care = care

    def numbers_of(self, variables: Iterable[Variable]) -> list[int]:
        return list(map(self.numbers.__getitem__, variables))

    def row(self, probabilities: Mapping[int, float]) -> float:
        """The leaf of a CPT that stands for these probabilities of value positions."""
        return self.store.row(sorted([item for item in probabilities.items() if item[1] > 0]))

    def uniform(self, variable: Variable) -> Add:
        """The CPT that makes all the variable's values equally likely."""
        count = len(variable.domain)
        return self.constant(self.row(dict.fromkeys(range(count), 1 / count)))

    def transition(self, stage: Stage, grouped: Sequence[Variable] = ()) -> Transition:
        """The stage for the kernel. With `grouped` variables, it is right only on the care set."""
        tables = list(stage.values())
        return Transition(self.numbers_of(stage), tables, self.care, self.numbers_of(grouped))

    def expectation(self, f: Add, step: Step) -> Add:
        for stage in step:
            f = f.expect(self.transition(stage))
        return f

    def partition(self, diagrams: Sequence[Add]) -> Partition:
        if diagrams and all(map(diagrams[0].same_as, diagrams)):
            values = diagrams[0].leaves()
            cells = diagrams[0].relabel(np.arange(len(values), dtype=float))
            return Partition(cells, [values.copy() for _ in diagrams])
        cells, splits = self.zero, []
        for diagram in diagrams:
            values = diagram.leaves()
            pairs = cells * len(values) + diagram.relabel(np.arange(len(values), dtype=float))
            old, new = np.divmod(pairs.leaves().astype(int), len(values))
            splits.append((old, values[new]))
            cells = pairs.relabel(np.arange(len(old), dtype=float))
        # Each region is traced back to the larger ones that it was split from.
        columns, regions = [], np.arange(len(splits[-1][0]) if splits else 1)
        while splits:
            old, values = splits.pop()
            columns.append(values[regions])
            regions = old[regions]
        return Partition(cells, columns[::-1])

    def support(self, f: Add) -> frozenset[Variable]:
        return frozenset(map(self.variables.__getitem__, f.support()))

    def dense_sum(self, terms: Sequence[Add], axes: Sequence[Variable]) -> NDArray[np.float64]:
        """The sum as a flat table. The axes are in the diagrams' order; the last changes
        fastest."""
        numbers, size = self.numbers_of(axes), size_of(axes)
        if size < _LARGE_TABLE or min(len(terms), len(axes)) < _MANY:
            total = np.zeros(size)
        else:  # a term that reads only one half of the axes is first summed on that half
            halves = axes[: len(axes) // 2], axes[len(axes) // 2 :]
            groups: tuple[list[Add], ...] = [], [], []
            for term in terms:
                support = self.support(term)
                fits = [*map(support.issubset, halves), True]
                groups[fits.index(True)].append(term)
            outer, inner = map(self.dense_sum, groups, halves)
            total, terms = np.add.outer(outer, inner).ravel(), groups[2]
        for term in terms:
            term.add_to_dense(numbers, total)
        return total

    def from_dense(self, table: NDArray[Any], axes: Sequence[Variable]) -> Add:
        return self.store.from_dense(self.numbers_of(axes), table)

    def example(self, f: Add) -> dict[Variable, Value]:
        """Values of some variables that are enough to make `f` other than 0."""
        path = sorted(f.witness())
        return {self.variables[n]: self.variables[n].domain.values[value] for n, value in path}

    def export(self, f: Add) -> StoredDiagram:
        return StoredDiagram(self.arities, *f.restrict(self.care).flatten())

    def load(self, stored: StoredDiagram, variables: Sequence[Variable]) -> Add:
        """A stored diagram as an ADD. Its tests number these `variables`."""
        numbers = self.numbers_of(variables)
        return self.store.load(stored.tests, stored.children, stored.leaves, numbers)

    def own(self, stored: StoredDiagram | StoredTable) -> Add:
        """Load a plain diagram or a table that numbers the variables as this manager does."""
        diagram = stored.diagram if isinstance(stored, StoredTable) else stored
        return self.load(diagram, self.variables)

    def copy_of(self, f: Add, other: "AddManager") -> Add:
        numbers = list(map(self.numbers.get, other.variables, repeat(0)))
        return self.store.load(*f.flatten(), numbers)

    def relation(
        self, variable: Variable, table: Add, rows: Sequence[Sequence[tuple[int, float]]]
    ) -> Add:
        """A function of the variable and its parents. For each leaf of the table, `rows` gives the
        positions at which it is not 0, with its values there.

        Each distinct row becomes a node with a child for every value. Where those cannot be made
        within the allowance or the memory, that is raised before any is spent.
        """
        numbers: dict[tuple[tuple[int, float], ...], int] = {}
        labels = [numbers.setdefault(tuple(row), len(numbers)) for row in rows]
        children, budget = len(numbers) * len(variable.domain), self.budget
        if budget.work + children / CHILDREN_IN_A_STEP > budget.work_limit:
            raise OutOfWork
        if _BYTES_PER_CHILD * children > budget.bytes_left:
            raise OutOfWork if budget.work_limit < math.inf else MemoryError
        cases = []
        for row in numbers:
            values = np.zeros(len(variable.domain))
            for position, value in row:
                values[position] = value
            cases.append(self.from_dense(values, [variable]))
        return table.relabel(np.array(labels, float)).mix(cases) if cases[1:] else cases[0]


@contextmanager
def allowance(budget: Budget, steps: float) -> Iterator[None]:
    """Raises `OutOfWork` after about this many steps, or sooner within an outer allowance."""
    outer = budget.work_limit
    budget.work_limit = min(outer, budget.work + steps)
    try:
        yield
    finally:
        budget.work_limit = outer


def where(condition: Add, then: Add, otherwise: Add) -> Add:
    return condition.mix([otherwise, then])


def nonzero(f: Add) -> Add:
    return f.relabel((f.leaves() != 0).astype(float))


def finite_range(f: Add) -> tuple[float, float]:
    """The smallest and largest finite value; zeros if there is none."""
    low, high = f.bounds()
    if low > -math.inf and high < math.inf:
        return low, high
    values = f.leaves()
    finite = values[np.isfinite(values)]
    return (float(finite[0]), float(finite[-1])) if len(finite) else (0.0, 0.0)
