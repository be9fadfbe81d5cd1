"""A finished diagram as plain arrays: what solutions store, query and draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Frozen:
    """A reference r >= 0 is node r, and r < 0 is leaf ~r. Children come before their parents."""

    arities: Sequence[int]  # by variable
    tests: NDArray[np.int32]  # the variable of each node
    children: NDArray[np.int32]  # node by node, one reference for each value
    leaves: NDArray[np.float64]

    @classmethod
    def constant(cls, value: float) -> "Frozen":
        nothing = np.zeros(0, np.int32)
        return cls((), nothing, nothing, np.array([value], float))

    @property
    def root(self) -> int:
        """The last node or, if there is none, the first leaf."""
        return len(self.tests) - 1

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

    def branches(self, node: int) -> dict[int, list[int]]:
        """A node's distinct children, each with the values that lead to it."""
        grouped: dict[int, list[int]] = {}
        for value, child in enumerate(self.children_of(node)):
            grouped.setdefault(child, []).append(value)
        return grouped

    def evaluate(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        """The value at each state: a row with the position of each variable's value."""
        references = np.full(len(states), self.root)
        while len(rows := np.flatnonzero(references >= 0)):
            nodes = references[rows]
            references[rows] = self.children[self.starts[nodes] + states[rows, self.tests[nodes]]]
        return np.take(self.leaves, ~references)

    def leaves_below(self, node: int) -> NDArray[np.float64]:
        """The values that a node leads to, ascending."""
        parents = np.repeat(np.arange(len(self.tests)), np.diff(self.starts))
        reached = np.zeros(self.size, bool)  # negative references count from the end
        reached[node], count = True, 0
        while count < (count := int(reached.sum())):
            reached[self.children[reached[parents]]] = True
        return np.sort(self.leaves[reached[len(self.tests) :][::-1]])
