"""The list in which a backup on tables works through the states."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import rank_places
from planner.diagrams.manager import Add, AddManager
from planner.diagrams.table.dense import Reals
from planner.diagrams.table.schedule import strides_of
from planner.model.variables import Variable, size_of

Places: TypeAlias = NDArray[np.uint32]

CLASSES_IN_A_SLICE = 1024


class Entries(NamedTuple):
    """Maps between the entries of a backup and the states of a table over `axes`."""

    manager: AddManager
    axes: Sequence[Variable]
    states: Places  # the state of each entry
    of_state: Places  # the entry of each state

    @classmethod
    def in_order(
        cls, manager: AddManager, axes: Sequence[Variable], layout: Sequence[Variable]
    ) -> "Entries":
        states = transposition(axes, layout)
        return cls(manager, axes, states, states if axes == layout else transposition(layout, axes))

    @classmethod
    def by_class(
        cls, manager: AddManager, axes: Sequence[Variable], terms: Sequence[Add]
    ) -> "Entries":
        """States in which the terms have the same sum, a small whole number, share one entry."""
        keys = manager.dense_sum(terms, axes).astype(np.uint32)
        count = len(rank_places(keys))
        states = np.zeros(count + -count % CLASSES_IN_A_SLICE, np.uint32)  # in whole slices
        states[keys] = np.arange(len(keys), dtype=np.uint32)
        return cls(manager, axes, states, keys)

    def sum(self, terms: Sequence[Add]) -> Reals:
        """The sum of the terms at each entry, or a single number if it is constant."""
        ends = [term.bounds() for term in terms]
        if all(low == high for low, high in ends):
            return np.array([sum(low for low, _ in ends)], float)
        by_state = self.manager.dense_sum(terms, self.axes)
        return by_state if self.states is self.of_state else by_state[self.states]


def transposition(source: Sequence[Variable], result: Sequence[Variable]) -> Places:
    """For each entry of a table with one layout, its place in a table with the other."""
    strides, places, filled = strides_of(source), np.zeros(size_of(result), np.uint32), 1
    for axis in reversed(result):
        steps = np.arange(1, len(axis.domain), dtype=np.uint32) * np.uint32(strides[axis])
        later = places[filled : filled * len(axis.domain)].reshape(-1, filled)
        np.add(steps[:, None], places[:filled], out=later)
        filled *= len(axis.domain)
    return places
