"""Circuits of structured spaces, built from their states with no compiler."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.psdd.circuit import MOST_ELEMENTS, Circuit, Layer, pruned, unfolded
from planner.psdd.encoding import Encoding, is_boolean
from planner.psdd.vtree import Vtree, balanced, linear
from planner.runtime.errors import TooLarge

Edge: TypeAlias = tuple[Hashable, Hashable]
_Marks: TypeAlias = tuple[int, ...]

_CLOSED = (-2,)  # the path is complete
_ANY, _NONE, _ONE = range(3)  # how many bits are set


def keeps_together(encoding: Encoding, vtree: Vtree) -> bool:
    """Whether the bits of each variable form a subtree."""
    groups = [bits for bits in encoding.bits.values() if len(bits) > 1]
    return all(vtree.width(vtree.lowest_over(bits)) == len(bits) for bits in groups)


def free(encoding: Encoding, vtree: Vtree) -> Circuit:
    """The circuit of all values of all variables. The vtree must keep each one's bits together."""
    return _one_in_each(vtree, [b for v, b in encoding.bits.items() if not is_boolean(v)])


def exactly_one(width: int) -> Circuit:
    return _one_in_each(Vtree(balanced(range(width))), [range(width)])


def _one_in_each(vtree: Vtree, groups: Sequence[range]) -> Circuit:
    tops = {vtree.lowest_over(group) for group in groups}

    def elements(v: int, state: int) -> list[tuple[int, int]]:
        return [(_ONE, _NONE), (_NONE, _ONE)] if state == _ONE or v in tops else [(state, state)]

    def values(v: int, state: int) -> list[int]:
        return [1] if state == _ONE or v in tops else [0] if state == _NONE else [0, 1]

    return unfolded(vtree, _ANY, elements, values)


def rankings(count: int) -> Circuit:
    """Bit `count * place + item` puts the item in that place. A node stands for the items that are
    left, and its elements for the one that comes next."""
    if math.log2(count) + count - 1 > math.log2(MOST_ELEMENTS):
        raise TooLarge(f"the rankings of {count} items need over {MOST_ELEMENTS:,} elements")
    blocks = [range(count * place, count * (place + 1)) for place in range(count)]
    vtree = Vtree(linear(list(map(balanced, blocks))))
    layers: dict[int, Layer] = {}
    v, left = vtree.root, np.array([2**count - 1])
    for place in range(count - 1):
        owners, items = np.nonzero(left[:, None] >> np.arange(count) & 1)
        starts = np.arange(len(left) + 1) * (count - place)
        left, subs = np.unique(left[owners] ^ (1 << items), return_inverse=True)
        layers[v] = Layer(starts, items, subs)
        block, v = vtree.children[v]
        _add_choices(vtree, block, layers)
    _add_choices(vtree, v, layers)  # the sets of one item are in the order of the items
    return pruned(vtree, layers)


def _add_choices(vtree: Vtree, v: int, layers: dict[int, Layer]) -> int:
    """Node i sets only the i-th bit below `v`, and the last node none. Gives the number of bits."""
    if v not in vtree.children:
        layers[v] = Layer.of([[(1, 0)], [(0, 0)]])
        return 1
    left, right = (_add_choices(vtree, child, layers) for child in vtree.children[v])
    pairs = [*[(i, right) for i in range(left)], *[(left, i) for i in range(right + 1)]]
    layers[v] = Layer.of([[pair] for pair in pairs])
    return left + right


class _Sweep(NamedTuple):
    """One edge in a sweep over a graph. The frontier holds the vertices that have edges both behind
    and ahead; a state says something about each of them."""

    entering: list[Hashable]  # these join the end of the frontier
    ends: tuple[int, int]  # places in that longer frontier
    leaving: list[int]
    staying: list[int]
    is_last: bool


def simple_paths(edges: Sequence[Edge], source: Hashable, target: Hashable) -> Circuit:
    """The sets of edges that form one path between two vertices, after Knuth's Simpath.

    A state has, for each vertex, 0 if no edge touches it, -1 if it takes no more, and otherwise a
    label that it shares with the other end of its fragment. The two ends start as if joined by a
    fragment outside the graph, labelled 1, so the path is the one cycle that may be closed.
    """

    def advance(sweep: _Sweep, state: _Marks, is_taken: int) -> _Marks | None:
        if state == _CLOSED:
            return None if is_taken else state
        marks = [*state, *[int(vertex in (source, target)) for vertex in sweep.entering]]
        if is_taken:
            first, second = (marks[end] for end in sweep.ends)
            if -1 in (first, second):
                return None
            for end in sweep.ends:
                marks[end] = -1 if marks[end] else 0
            if first == second != 0:
                return _CLOSED if first == 1 and max(marks) <= 0 else None
            label = min({first, second} - {0}, default=len(marks) + 2)
            marks = [
                label if (mark in (first, second) if mark else place in sweep.ends) else mark
                for place, mark in enumerate(marks)
            ]
        if sweep.is_last or any(marks[place] > 0 for place in sweep.leaving):
            return None
        names = {-1: -1, 0: 0, 1: 1}
        return tuple(names.setdefault(marks[place], len(names) - 1) for place in sweep.staying)

    return _swept(edges, advance)


def spanning_trees(edges: Sequence[Edge]) -> Circuit:
    """The sets of edges that form a spanning tree. A state numbers the component of each vertex."""

    def advance(sweep: _Sweep, state: _Marks, is_taken: int) -> _Marks | None:
        parts = [*state, *range(len(state), len(state) + len(sweep.entering))]
        if is_taken:
            first, second = (parts[end] for end in sweep.ends)
            if first == second:
                return None
            parts = [first if part == second else part for part in parts]
        staying = [parts[place] for place in sweep.staying]
        if len(set(parts) - set(staying)) > sweep.is_last:  # a component is cut off
            return None
        names: dict[int, int] = {}
        return tuple(names.setdefault(part, len(names)) for part in staying)

    return _swept(edges, advance)


def _swept(
    edges: Sequence[Edge], advance: Callable[[_Sweep, _Marks, int], _Marks | None]
) -> Circuit:
    """Decide edge after edge. `advance` gives the next state, or None at a dead end."""
    order = min(range(len(edges)), _breadth_first(edges), key=lambda each: _effort(edges, each))
    sweeps = list(_sweeps([edges[number] for number in order]))

    def elements(v: int, state: _Marks | int) -> Iterator[tuple[_Marks | int, _Marks | int]]:
        assert not isinstance(state, int)
        for value in (0, 1):
            if (following := advance(sweeps[v // 2], state, value)) is not None:
                yield value, following

    def values(v: int, state: _Marks | int) -> list[int]:
        if isinstance(state, int):
            return [state]
        return [value for value in (0, 1) if advance(sweeps[-1], state, value) is not None]

    start: _Marks | int = ()
    return unfolded(Vtree(linear(order)), start, elements, values)


def _sweeps(edges: Sequence[Edge]) -> Iterator[_Sweep]:
    last = {vertex: number for number, edge in enumerate(edges) for vertex in edge}
    frontier: list[Hashable] = []
    for number, (u, v) in enumerate(edges):
        entering = [vertex for vertex in (u, v) if vertex not in frontier]
        frontier += entering
        leaving = [place for place, vertex in enumerate(frontier) if last[vertex] == number]
        staying = [place for place, vertex in enumerate(frontier) if last[vertex] > number]
        ends = frontier.index(u), frontier.index(v)
        yield _Sweep(entering, ends, leaving, staying, number == len(edges) - 1)
        frontier = [frontier[place] for place in staying]


def _effort(edges: Sequence[Edge], order: Sequence[int]) -> int:
    """Estimate the number of states of a sweep, which is exponential in its frontier."""
    sweeps = _sweeps([edges[number] for number in order])
    return sum(3**width for width in accumulate(len(s.entering) - len(s.leaving) for s in sweeps))


def _breadth_first(edges: Sequence[Edge]) -> Sequence[int]:
    """The edges in the order of a search that starts far from the first vertex."""
    neighbours: dict[Hashable, list[Hashable]] = {}
    for u, v in edges:
        neighbours.setdefault(u, []).append(v)
        neighbours.setdefault(v, []).append(u)
    reached = [edges[0][0]]
    for _ in range(2):
        reached, ranks = [reached[-1]], {reached[-1]: 0}
        for vertex in reached:
            for other in neighbours[vertex]:
                if other not in ranks:
                    ranks[other] = len(ranks)
                    reached.append(other)
    keys = [sorted(ranks.get(vertex, len(ranks)) for vertex in edge) for edge in edges]
    return sorted(range(len(edges)), key=keys.__getitem__)
