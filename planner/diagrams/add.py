"""The algebra of ADDs, as in SPUDD (Hoey et al. 1999), with APRICODD's merging of leaves."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from planner._kernel import Maximiser, Transition, group_intervals
from planner.diagrams.algebra import Algebra, ValueBounds
from planner.diagrams.manager import Add, AddManager, Step, finite_range, where
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.model.variables import Variable


class AddAlgebra(Algebra[Add]):
    name = "add"
    is_dense = False

    def __init__(
        self, manager: AddManager, grouped: Sequence[Variable] = (), threads: int = 1
    ) -> None:
        """`grouped` lists booleans of which few can be true at once in the care set."""
        self._manager = manager
        self._grouped = grouped
        self._threads = threads

    def lift(self, terms: Sequence[Add]) -> Add:
        return sum(terms, self._manager.zero)

    def load(self, stored: StoredDiagram | StoredTable) -> Add:
        return self._manager.own(stored)

    def to_add(self, f: Add) -> tuple[Add, float]:
        return f, 0.0

    def expectations(self, steps: Sequence[Step]) -> Callable[[Add], Iterator[Add]]:
        prepared = list(map(self._transitions, steps))
        return lambda f: (reduce(Add.expect, transitions, f) for transitions in prepared)

    def maximiser(
        self, steps: Sequence[Step], rewards: Sequence[Add], legal: Sequence[Add], floor: float
    ) -> Callable[[Add], tuple[Add, Add]]:
        actions = list(zip(map(self._transitions, steps), rewards, legal, strict=True))
        fallback, care = first_legal(self._manager, legal), self._manager.care
        return Maximiser(actions, fallback, care, floor, self._threads).best

    def _transitions(self, step: Step) -> list[Transition]:
        return [self._manager.transition(stage, self._grouped) for stage in step]

    def zero_where(self, f: Add, mask: Add) -> Add:
        return where(mask, self._manager.zero, f)

    def simplify(self, f: Add) -> tuple[Add, float]:
        return f.restrict(self._manager.care).merge_ties()

    def uncertainty(self, f: Add) -> float:
        return 0.0

    def bounds(self, f: Add) -> tuple[float, float]:
        return f.restrict(self._manager.care).bounds()

    def difference(self, f: Add, g: Add) -> tuple[float, float]:
        return self.bounds(f - g)

    def finite_range(self, f: Add) -> tuple[float, float]:
        return finite_range(f.restrict(self._manager.care))

    def mean(self, f: Add, weight: Add, step: Step) -> tuple[float, float]:
        return self._manager.expectation(f * weight, step).bounds()[0], 0.0

    def merge_within(self, known: ValueBounds[Add], error: float) -> ValueBounds[Add]:
        return self._merge(known, 2 * (error - known.slack), by_middle=False)

    def merge_by(self, known: ValueBounds[Add], error: float) -> ValueBounds[Add]:
        return self._merge(known, 2 * error, by_middle=True)

    def _merge(self, known: ValueBounds[Add], width: float, by_middle: bool) -> ValueBounds[Add]:
        """Group the leaves, each an interval, and give each group the hull of its members."""
        if width <= 0:
            return known
        cells, (lower, upper) = self._manager.partition([known.lower, known.upper])
        cells = cells.restrict(self._manager.care)
        kept = cells.leaves().astype(int)
        lower, upper = lower[kept], upper[kept]
        middle = (lower + upper) / 2
        ends = (middle, middle) if by_middle else (lower, upper)
        groups = group_intervals(*ends, width)
        count = groups.max() + 1
        if count == len(groups):
            return known
        lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(lowest, groups, lower)
        np.maximum.at(highest, groups, upper)
        lows, highs = cells.relabel(lowest[groups]), cells.relabel(highest[groups])
        return ValueBounds(self, lows, highs, known.slack)

    def sifted(self, f: Add) -> tuple[list[Variable], float]:
        numbers, size = f.sifted()
        return [self._manager.variables[number] for number in numbers], size / f.size()

    def reorder(self, order: Sequence[Variable]) -> None:
        self._manager.store.sweep()
        self._manager.store.reorder(self._manager.numbers_of(order))
        self._manager.store.sweep()

    def size(self, f: Add) -> int:
        return f.restrict(self._manager.care).size()

    def export(self, f: Add) -> StoredDiagram:
        return self._manager.export(f)


def first_legal(manager: AddManager, legal: Sequence[Add]) -> Add:
    """The number of the first legal choice, which is taken where all are worth minus infinity."""
    choice = manager.zero
    for number, allowed in reversed(list(enumerate(legal))):
        choice = where(allowed, manager.constant(number), choice)
    return choice
