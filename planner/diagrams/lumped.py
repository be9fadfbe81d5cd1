"""Value functions with one entry for each combination of classes."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import AddStore, Budget, lumped_diagram
from planner.diagrams.manager import Add, AddManager, OutOfWork, Step, allowance
from planner.diagrams.packed import Layers, packed, places_in_leaves, unpacked
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Dense, Table


class Tuning(NamedTuple):
    large: int = 2**20  # entries, from which even the last value may be stored as a table
    entries_per_node: float = 32  # with fewer, it is
    small: int = 2**12  # entries, up to which every value becomes a diagram
    entries_per_small_node: float = 4  # the rule for earlier values of the tables in between
    entries_per_policy_node: float = 16  # the same for their policies


TUNING = Tuning()

_ENTRIES_FOR_A_STATE = 4  # that become a diagram in the time in which one state is looked up

Settings: TypeAlias = Mapping[int, NDArray[np.int64]]
"""For the variables of one axis, by number and in the diagrams' order: the position of each one's
value in some member of each class."""


class Axis(NamedTuple):
    settings: Settings
    places: Add  # the class of each solved state


def descend(
    diagram: StoredDiagram, references: NDArray[Any], axes: Sequence[Settings]
) -> NDArray[np.int32]:
    """Where the diagram leads from each reference under each combination of classes, of which the
    last changes fastest."""
    tests = np.append(diagram.tests, -1)  # the last entry serves for all leaves
    for settings in axes:
        if len(references) > diagram.size:  # then this is quicker than sorting them
            distinct = np.r_[: len(diagram.tests), -len(diagram.leaves) : 0]
            places = references
        else:
            distinct, places = np.unique(references, return_inverse=True)
        count = len(next(iter(settings.values())))
        reached = np.repeat(distinct.astype(np.int32)[:, None], count, axis=1)
        for variable, values in settings.items():
            rows, columns = np.nonzero(tests[np.maximum(reached, -1)] == variable)
            starts = diagram.starts[reached[rows, columns]]
            reached[rows, columns] = diagram.children[starts + values[columns]]
        references = reached.take(places, axis=0).ravel()
    return references


@dataclass(frozen=True, eq=False)
class StoredLumped(StoredTable):
    """A table whose places on each axis are classes. Its `axes` list the variables that tell those
    apart, in the order in which they are tested."""

    classes: Sequence[StoredDiagram] = ()  # for each axis, the place of each state
    layers: Layers = ()

    @property
    def size(self) -> int:
        return math.prod(len(axis.leaves) for axis in self.classes)

    def whole(self) -> NDArray[np.float64]:
        return unpacked(self.layers, self.leaves, self.size)

    def places(self, states: NDArray[np.int64]) -> NDArray[np.int64]:
        entries = np.zeros(len(states), np.int64)
        for axis in self.classes:
            entries = entries * len(axis.leaves) + axis.evaluate(states).astype(np.int64)
        return entries

    def evaluate(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        """For very many states, a policy is quicker to turn into a diagram and follow there."""
        is_worth_a_diagram = self.size < min(TUNING.large, _ENTRIES_FOR_A_STATE * len(states))
        if is_worth_a_diagram and np.array_equal(self.leaves, np.arange(len(self.leaves)) - 1):
            return self.diagram.evaluate(states)
        return self.leaves[places_in_leaves(self.layers, self.size, self.places(states))]

    def at(self, state: Sequence[int]) -> float:
        entry = 0
        for axis in self.classes:
            entry = entry * len(axis.leaves) + int(axis.at(state))
        return self.leaves.item(places_in_leaves(self.layers, self.size, np.array([entry])).item())

    def to_array(self, shape: Sequence[int]) -> NDArray[np.float64]:
        return self.diagram.to_array(shape)

    def in_store(self, store: AddStore) -> Add:
        numbers = range(len(self.arities))
        axes = [store.load(f.tests, f.children, f.leaves, numbers) for f in self.classes]
        return lumped_diagram(store, axes, self.whole()).merge_ties()[0]

    def reduced(self, budget: Budget) -> StoredDiagram:
        others = [variable for variable in range(len(self.arities)) if variable not in self.axes]
        store = AddStore(budget, self.arities, [*self.axes.tolist(), *others])
        return StoredDiagram(self.arities, *self.in_store(store).flatten())


class LumpedValues(Dense):
    name = "lumped"

    def __init__(self, manager: AddManager, axes: Sequence[Axis], first: Add, threads: int) -> None:
        """The manager must test the variables axis by axis. `first` has the initial states."""
        super().__init__(manager, threads)
        self._axes, self._first = axes, first
        self._open = [axis.places for axis in axes if not axis.places.equals(0)]
        self._classes = [StoredDiagram(manager.arities, *f.flatten()) for f in self._open]
        self._variables = np.array([n for axis in axes for n in axis.settings], np.int32)
        self._shape = [len(f.leaves) for f in self._classes]
        self.prefers_tables = math.prod(self._shape) >= TUNING.large
        self._has_small_diagrams = True
        self._policy: Add | StoredLumped = manager.zero

    def lift(self, terms: Sequence[Add]) -> Table:
        """Each class takes the value of one of its members."""
        total = sum(terms, self._manager.zero)
        diagram = StoredDiagram(self._manager.arities, *total.flatten())
        axes = [axis.settings for axis in self._axes if len(diagram.tests)]
        return Table(diagram.leaves[~descend(diagram, np.array([diagram.root]), axes)])

    def load(self, stored: StoredDiagram | StoredTable) -> Table:
        if isinstance(stored, StoredLumped) and _same(stored.classes, self._classes):
            return Table(stored.whole())
        return super().load(stored)

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self.diagram_of(f.values), 0.0

    def diagram_of(self, table: NDArray[Any]) -> Add:
        return lumped_diagram(self._manager.store, self._open if len(table) > 1 else [], table)

    def distance(self, f: Add, table: NDArray[Any]) -> float:
        """The largest difference between a diagram and a table, in any solved state."""
        return max(map(abs, ((f - self.diagram_of(table)) * self._manager.care).bounds()))

    def mean(self, f: Table, weight: Add, step: Step) -> tuple[float, float]:
        """Of a large table, only the classes of the initial states become a diagram."""
        if f.diagram or len(f.values) < TUNING.large:
            return super().mean(f, weight, step)
        axes, kept = [], []
        for places in self._open:
            classes = ((places + 1) * self._first).leaves() - 1
            kept.append(classes := classes[classes >= 0].astype(int))
            ranks = np.searchsorted(classes, places.leaves()) % len(classes)
            axes.append(places.relabel(ranks.astype(float)))
        part = f.values.reshape(self._shape)[np.ix_(*kept)].ravel()
        diagram = lumped_diagram(self._manager.store, axes, part)
        return self._diagrams.mean(diagram, weight, step)[0], self.uncertainty(f)

    def export_cheaply(self, f: Table) -> StoredDiagram | StoredLumped:
        """A table stays one from the first time that its diagram is not far smaller."""
        manager = self._manager
        if (size := len(f.values)) < min(TUNING.small, TUNING.large):
            return self.export(f)
        each = TUNING.entries_per_node if self.prefers_tables else TUNING.entries_per_small_node
        most_nodes = size / each
        most_work = most_nodes if self.prefers_tables else math.inf
        with suppress(OutOfWork), allowance(manager.budget, most_work):
            if self._has_small_diagrams and (diagram := self.export(f)).size <= most_nodes:
                return diagram
        self._has_small_diagrams = False
        return self._stored(*packed(f.values, self._shape, manager.budget))

    def policy_of(self, codes: NDArray[np.uint16], count: int) -> Add | StoredLumped:
        """The function that is 1 less than the codes, which lie below `count`. A policy of middling
        size stays a table from the first time that its diagram is not far smaller."""
        if not TUNING.small <= len(codes) < TUNING.large:
            return self.diagram_of(codes) - 1
        if isinstance(self._policy, Add):
            self._policy = self.diagram_of(codes) - 1
            if self._policy.size() * TUNING.entries_per_policy_node <= len(codes):
                return self._policy
        elif np.array_equal(self._policy.layers[0][0], codes):
            return self._policy
        layer = codes.astype(np.min_scalar_type(count))[None]
        self._policy = self._stored([layer], np.arange(-1, count - 1, dtype=float))
        return self._policy

    def _stored(self, layers: Layers, leaves: NDArray[np.float64]) -> StoredLumped:
        arities, variables = self._manager.arities, self._variables
        return StoredLumped(arities, variables, leaves, classes=self._classes, layers=layers)


def _same(these: Sequence[StoredDiagram], those: Sequence[StoredDiagram]) -> bool:
    def arrays(diagrams: Sequence[StoredDiagram]) -> list[list[Any]]:
        return [array.tolist() for f in diagrams for array in (f.tests, f.children, f.leaves)]

    return arrays(these) == arrays(those)
