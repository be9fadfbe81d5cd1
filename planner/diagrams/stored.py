"""A finished diagram as plain arrays: what solutions store, query and draw."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from planner._kernel import Add, AddStore, Budget, diagram_values, flatten_table

# For so many states, and so many for each entry, a diagram is first written out as a table.
_MANY_STATES, _STATES_FOR_AN_ENTRY = 4096, 4


class Edge(NamedTuple):
    target: int
    offset: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class StoredDiagram:
    """A flat diagram. A reference r >= 0 is node r, and r < 0 is leaf ~r. Children come first.

    In an affine diagram, an edge's value is its offset plus its scale times its target's value.
    """

    arities: Sequence[int]  # by variable
    tests: NDArray[np.int32]  # the variable of each node
    children: NDArray[np.int32]  # node by node, one reference for each value
    leaves: NDArray[np.float64]
    # One for each of `children` and then the root's, or none if the diagram is not affine.
    offsets: NDArray[np.float64] = field(default_factory=partial(np.zeros, 0))
    scales: NDArray[np.float64] = field(default_factory=partial(np.zeros, 0))

    @classmethod
    def constant(cls, value: float) -> "StoredDiagram":
        nothing = np.zeros(0, np.int32)
        return cls((), nothing, nothing, np.array([value], float))

    @property
    def root(self) -> int:
        """The last node or, if there is none, the first leaf."""
        return len(self.tests) - 1

    @property
    def is_affine(self) -> bool:
        return len(self.offsets) > 0

    @property
    def root_edge(self) -> Edge:
        return self._edge(self.root, len(self.children))

    @property
    def size(self) -> int:
        return len(self.tests) + len(self.leaves)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each node's children start, and then where the last one's end."""
        widths = np.asarray(self.arities, np.int64)[self.tests]
        return np.concatenate([np.zeros(1, np.int64), np.cumsum(widths)])

    def children_of(self, node: int) -> list[int]:
        children: list[int] = self.children[self.starts[node] : self.starts[node + 1]].tolist()
        return children

    def edge(self, node: int, value: int) -> Edge:
        index = self.starts[node] + value
        return self._edge(int(self.children[index]), index)

    def branches(self, node: int) -> dict[Edge, list[int]]:
        """A node's distinct edges, each with the values that take it."""
        grouped: dict[Edge, list[int]] = {}
        edges, own = map(Edge, children := self.children_of(node)), slice(*self.starts[node:][:2])
        if self.is_affine:
            edges = map(Edge, children, self.offsets[own].tolist(), self.scales[own].tolist())
        for value, edge in enumerate(edges):
            grouped.setdefault(edge, []).append(value)
        return grouped

    def evaluate(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        """The value at each state: a row with the position of each variable's value."""
        is_long = len(states) >= _MANY_STATES and len(states) >= len(self.tests) > 0
        if is_long and _STATES_FOR_AN_ENTRY * math.prod(self._tested.values()) <= len(states):
            return self._table().evaluate(states)
        return self._walked(states)

    def at(self, state: Sequence[int]) -> float:
        """The value at one state."""
        if len(self.offsets):
            return float(self._walked(np.array([state], np.int64))[0])
        tests, starts, children = self.tests, self.starts, self.children
        node = len(tests) - 1
        while node >= 0:
            node = children.item(starts.item(node) + state[tests.item(node)])
        return self.leaves.item(~node)

    def to_array(self, shape: Sequence[int]) -> NDArray[np.float64]:
        """All values in a new array, with an axis for each variable."""
        table = self._table()
        return _spread(table.leaves, table.axes.tolist(), shape)

    @cached_property
    def _tested(self) -> dict[int, int]:
        """The number of values of each variable that a node tests."""
        return {v: self.arities[v] for v in np.flatnonzero(np.bincount(self.tests)).tolist()}

    def _table(self) -> "StoredTable":
        if not self.is_affine:
            with suppress(CycleError):
                return self._unfolded(self._order())
        axes, shape = list(self._tested), list(self._tested.values())
        every = np.zeros((len(self.arities), math.prod(shape)), np.int64)
        every[axes] = np.arange(every.shape[1]) // np.cumprod([1, *shape[:0:-1]])[::-1, None]
        every[axes] %= np.array(shape, np.int64)[:, None]
        return StoredTable(self.arities, np.array(axes, np.int32), self._walked(every.T))

    def _order(self) -> list[int]:
        """The tested variables from the root down. It raises `CycleError` if paths disagree."""
        inner, count = np.flatnonzero(self.children >= 0), len(self.arities)
        above = self.tests[self.starts.searchsorted(inner, "right") - 1].astype(np.int64)
        sorter = TopologicalSorter[int](dict.fromkeys(self._tested, ()))
        for pair in np.unique(self.tests[self.children[inner]] + count * above).tolist():
            sorter.add(pair % count, pair // count)
        return list(sorter.static_order())

    def _unfolded(self, order: Sequence[int]) -> "StoredTable":
        """Go down one variable at a time, with a reference for each entry of the table so far."""
        references = np.array([self.root], np.int32)
        for variable in order:
            rows = sliding_window_view(self.children, arity := self.arities[variable])
            is_tested = (references >= 0) & (self.tests[np.maximum(references, 0)] == variable)
            below = rows[self.starts[references * is_tested] * is_tested]
            below[~is_tested] = references[~is_tested, None]
            references = below.reshape(len(below) * arity)
        leaves = self.leaves.take(np.invert(references, out=references))
        return StoredTable(self.arities, np.array(order, np.int32), leaves)

    def _walked(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        nodes = self.tests, self.starts, self.children
        return diagram_values(*nodes, self.leaves, self.offsets, self.scales, states)

    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest value."""
        low, high = float(self.leaves.min()), float(self.leaves.max())
        _, offset, scale = self.root_edge
        if not self.is_affine or high == -np.inf:
            return low, high
        if scale < 0 or high == np.inf:
            low, high = self.negated().bounds()
            return -high, -low
        if low == 0:  # every node spans [0, 1]
            return offset, offset + scale
        tops = {~leaf: value for leaf, value in enumerate(self.leaves.tolist())}
        for node in range(len(self.tests)):
            tops[node] = max(e.offset + e.scale * tops[e.target] for e in self.branches(node))
        return low, offset + scale * tops[self.root]

    def negated(self) -> "StoredDiagram":
        offsets, scales = self.offsets.copy(), self.scales.copy()
        offsets[-1:], scales[-1:] = 0 - offsets[-1:], 0 - scales[-1:]
        return replace(self, leaves=0 - self.leaves, offsets=offsets, scales=scales)

    def _edge(self, target: int, index: int) -> Edge:
        if not self.is_affine:
            return Edge(target)
        return Edge(target, float(self.offsets[index]), float(self.scales[index]))

    def leaves_below(self, node: int) -> NDArray[np.float64]:
        """The values that a node leads to, ascending."""
        parents = np.repeat(np.arange(len(self.tests)), np.diff(self.starts))
        reached = np.zeros(self.size, bool)  # negative references count from the end
        reached[node], count = True, 0
        while count < (count := int(reached.sum())):
            reached[self.children[reached[parents]]] = True
        return np.sort(self.leaves[reached[len(self.tests) :][::-1]])


@dataclass(frozen=True, eq=False)
class StoredTable:
    """A function as a dense array. It becomes a diagram only if someone asks for that.

    A subclass with another layout must override every method that reads the entries.
    """

    arities: Sequence[int]  # by variable
    axes: NDArray[np.int32]  # variables; the last changes fastest
    leaves: NDArray[np.float64]
    # For each entry, its place in `leaves`; or none, if those are the entries.
    codes: NDArray[Any] = field(default_factory=partial(np.zeros, 0, np.uint8))

    @property
    def size(self) -> int:
        return len(self.leaves) + len(self.codes)

    def same_as(self, other: object) -> bool:
        return self is other

    @cached_property
    def _strides(self) -> NDArray[np.int64]:
        strides, stride = np.zeros(self.axes.max(initial=-1) + 1, np.int64), 1
        for axis in self.axes[::-1]:
            strides[axis], stride = stride, stride * self.arities[axis]
        return strides

    def places(self, states: NDArray[np.int64]) -> NDArray[np.int64]:
        """The number of each state's entry."""
        return np.asarray(np.einsum("ij,j->i", states[:, : len(self._strides)], self._strides))

    def evaluate(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        places = self.places(states)
        values: NDArray[np.float64] = self.leaves.take(
            self.codes.take(places) if len(self.codes) else places
        )
        return values

    def at(self, state: Sequence[int]) -> float:
        """The value at one state."""
        place = 0
        for axis in self.axes.tolist():
            place = place * self.arities[axis] + state[axis]
        return self.leaves.item(self.codes.item(place) if len(self.codes) else place)

    def to_array(self, shape: Sequence[int]) -> NDArray[np.float64]:
        """All values in a new array, with an axis for each variable."""
        entries = self.leaves.take(self.codes) if len(self.codes) else self.leaves.copy()
        return _spread(entries, self.axes.tolist(), shape)

    def in_store(self, store: AddStore) -> Add:
        """The table as an ADD of this store, which must test the axes in their order."""
        if not len(self.codes):
            return store.from_dense(self.axes.tolist(), self.leaves).merge_ties()[0]
        coded = store.from_dense(self.axes.tolist(), self.codes.astype(np.int32))
        return coded.relabel(self.leaves[coded.leaves().astype(int)])

    @cached_property
    def diagram(self) -> StoredDiagram:
        return self.reduced(Budget())

    def reduced(self, budget: Budget) -> StoredDiagram:
        """The diagram of a table that has axes, in their order. Ties are merged."""
        entries = self.leaves[self.codes] if len(self.codes) else self.leaves
        parts = flatten_table(budget, self.arities, self.axes.tolist(), entries)
        return StoredDiagram(self.arities, *parts)


def _spread(entries: NDArray[Any], axes: Sequence[int], shape: Sequence[int]) -> NDArray[Any]:
    """The entries of a table over some variables, as an array over all. It may share their memory."""
    table = entries.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
    if table.ndim == len(shape):
        return np.ascontiguousarray(table)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    return np.broadcast_to(np.expand_dims(table, others), shape).copy()
