"""A vtree: the binary tree over the variables by which a circuit is decomposed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

Shape: TypeAlias = int | tuple["Shape", "Shape"]
"""A variable, counted from 0, or a left and a right part."""


def linear(parts: Sequence[Shape]) -> Shape:
    shape = parts[-1]
    for part in reversed(parts[:-1]):
        shape = (part, shape)
    return shape


def balanced(parts: Sequence[Shape]) -> Shape:
    half = len(parts) // 2
    return (balanced(parts[:half]), balanced(parts[half:])) if half else parts[0]


def rooted(blocks: Sequence[Shape], order: Sequence[int], parents: Mapping[int, int]) -> Shape:
    """For a tree over the blocks, whose `order` has parents first. A block stands to the left of
    its descendants, so that a node can branch on it (Dang, Vergari and Van den Broeck 2020)."""
    below: list[list[tuple[int, Shape]]] = [[] for _ in blocks]  # the children, with their sizes
    for block in reversed(order):
        children = sorted(below[block], key=lambda child: child[0])
        shape = linear([blocks[block], *[own for _, own in children]])
        if block in parents:
            below[parents[block]].append((1 + sum(size for size, _ in children), shape))
    return shape


class Vtree:
    """A binary tree over the variables. Nodes are numbered from left to right, as in the SDD
    library. So the leaves are the even numbers, and the nodes below any node form a range."""

    def __init__(self, shape: Shape) -> None:
        self.order: list[int] = []  # the variables, from left to right
        self.children: dict[int, tuple[int, int]] = {}  # of the inner nodes, lowest first
        self._ends: dict[int, tuple[int, int]] = {}  # the first and the last leaf
        waiting: list[Shape | None] = [shape]  # None joins the last two nodes that are done
        done: list[int] = []
        ends, order = self._ends, self.order
        while waiting:
            if (part := waiting.pop()) is None:
                right, left = done.pop(), done.pop()
                first, middle = ends[left]
                self.children[node := middle + 1] = left, right
                ends[node] = first, ends[right][1]
            else:
                while isinstance(part, tuple):
                    waiting += None, part[1]
                    part = part[0]
                node = 2 * len(order)
                order.append(part)
                ends[node] = node, node
            done.append(node)
        self.upwards = list(ends)  # children before parents
        self.root = self.upwards[-1]
        self.downwards = self.upwards[::-1]
        self.leaves = {variable: 2 * place for place, variable in enumerate(self.order)}

    def __len__(self) -> int:
        return len(self.upwards)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vtree):
            return False
        return self.order == other.order and self.children == other.children

    def renamed(self, variables: Sequence[int]) -> Shape:
        """The shape of this vtree with `variables[i]` in the place of variable i."""
        shapes: dict[int, Shape] = {leaf: variables[x] for x, leaf in self.leaves.items()}
        for node, (left, right) in self.children.items():
            shapes[node] = shapes.pop(left), shapes.pop(right)
        return shapes[self.root]

    def variable(self, leaf: int) -> int:
        return self.order[leaf // 2]

    def variables(self, node: int) -> list[int]:
        first, last = self._ends[node]
        return self.order[first // 2 : last // 2 + 1]

    def width(self, node: int) -> int:
        """The number of variables below the node."""
        first, last = self._ends[node]
        return (last - first) // 2 + 1

    def holds(self, node: int, other: int) -> bool:
        """Whether `other` is the node, or lies below it."""
        first, last = self._ends[node]
        return first <= other <= last

    def lowest_over(self, variables: Sequence[int]) -> int:
        leaves = [self.leaves[variable] for variable in variables]
        return self.upwards[max(self._ranks[min(leaves) : max(leaves) + 1])]

    @cached_property
    def _ranks(self) -> list[int]:
        """The place of each node in `upwards`."""
        return sorted(range(len(self)), key=self.upwards.__getitem__)
