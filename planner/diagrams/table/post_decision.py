"""Take expectations only for the post-decision states that occur.

If a plan defers all its draws, its last table has an entry for each combination of their rows and of
the values that are certain. Where many values are certain, the states pick few of those entries.
The passes then work on lists of the entries that are needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner._kernel import TableProgram, rank_places
from planner.diagrams.manager import AddManager
from planner.diagrams.table.cpts import Cpts
from planner.diagrams.table.entries import Places, transposition
from planner.diagrams.table.plan import Plan
from planner.diagrams.table.schedule import strides_of
from planner.model.variables import Variable, size_of


class Tuning(NamedTuple):
    least_entries: int = 2**14  # of the last table; a smaller one is quick to fill
    most_entries: int = 2**28
    most_share: float = 1 / 5  # of those entries, that may be needed


TUNING = Tuning()


class _Means(NamedTuple):
    """The entries of one pass that share a row."""

    places: slice  # in the list of all that the pass reads
    weights: Sequence[float]
    first: int


class PostDecisions:
    """The rows of the draws are the outermost axes of the last table. Going back from there, each
    pass turns the outermost axis into the values of its variable, and moves it to the inside."""

    def __init__(
        self, manager: AddManager, states: Sequence[Variable], cpts: Sequence[Cpts], plan: Plan
    ) -> None:
        self._manager, self._primed = manager, [state.primed for state in states]
        deferred = [plan.deferrals[v] for v in reversed(plan.order) if v in plan.deferrals]
        self._draws = [each for each in deferred if not each.cpt.is_renaming]
        drawn = [each.cpt.variable for each in self._draws]
        certain = [state for state in states if state.primed not in drawn]
        self._first_layout = [*[state.primed for state in certain], *drawn]
        axes = [plan.deferrals[s.primed].axis if s.primed in plan.deferrals else s for s in certain]
        layout = [*[each.axis for each in self._draws], *axes]
        self.strides, self._size = strides_of(layout), size_of(layout)
        self._passes: list[tuple[Places, list[_Means]]] = []
        self.buffers: list[tuple[int, bool]] = [(0, False)]
        is_deferred = all(
            cpt.variable in plan.deferrals or cpt.is_renaming
            for action in cpts
            for cpt in action.values()
        )
        is_large = TUNING.least_entries <= self._size <= TUNING.most_entries
        self.may_pay = bool(drawn) and is_deferred and is_large

    def narrow(self, picked: Places) -> bool:
        """Tells whether few entries of the last table are picked. If so, it plans their passes, and
        `picked` become places in the last buffer."""
        needed, size = rank_places(picked), self._size
        if len(needed) > TUNING.most_share * size:
            return False
        for draw in self._draws:
            self._manager.budget.poll()
            rows, arity = draw.cpt.rows, len(draw.cpt.variable.domain)
            size //= len(rows)
            ends = np.searchsorted(
                needed, np.arange(len(rows) + 1, dtype=np.uint32) * size
            ).tolist()
            parts, means, filled = [], [], 0
            for number, row in enumerate(rows):
                if len(own := needed[ends[number] : ends[number + 1]]):
                    values, weights = zip(*self._manager.outcomes(row), strict=True)
                    starts = (own - number * size) * arity
                    parts.append(np.stack([starts + value for value in values], 1).ravel())
                    places = slice(filled, filled := filled + len(parts[-1]))
                    means.append(_Means(places, weights, ends[number]))
            self.buffers.insert(1, (len(needed), False))
            self._passes.insert(0, (sources := np.concatenate(parts), means))
            if draw is self._draws[-1]:
                sources[:] = transposition(self._primed, self._first_layout)[sources]
            else:
                needed, size = rank_places(sources), size * arity
        return True

    def add_passes(self, program: TableProgram) -> None:
        program.add_phase([])
        for source, (sources, means) in enumerate(self._passes):
            for places, weights, first in means:
                program.add_means(sources[places], weights, source, source + 1, first)
