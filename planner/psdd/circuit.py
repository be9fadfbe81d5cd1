"""A set of assignments, as an SDD that is normalised for its vtree and has no false element."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from planner.psdd.vtree import Vtree
from planner.runtime.errors import TooLarge

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
_Lists: TypeAlias = tuple[list[int], list[int], list[int]]  # the parts of a `Layer`
State = TypeVar("State", bound=Hashable)

MOST_ELEMENTS = 12_000_000
_MOST_STATES = 3_000_000


def starts_of(widths: Sequence[int] | Ints) -> Ints:
    starts = np.zeros(len(widths) + 1, np.int64)
    starts[1:] = widths
    return np.add.accumulate(starts, out=starts)


def arrays_of(lists: Sequence[Sequence[float]], kind: type = np.int64) -> list[NDArray[Any]]:
    """An array for each list. They are parts of one, which is quicker where the lists are short."""
    return _parts(np.fromiter(chain.from_iterable(lists), kind), map(len, lists))


def _parts(whole: NDArray[Any], lengths: Iterable[int]) -> list[NDArray[Any]]:
    return [whole[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def spread(firsts: Ints, widths: Ints) -> tuple[Ints, Ints]:
    """The members of some ranges, one range after another, and the range that each belongs to."""
    owners = np.arange(len(widths)).repeat(widths)
    return np.arange(len(owners)) + (firsts + widths - np.add.accumulate(widths))[owners], owners


@dataclass(frozen=True, eq=False)
class Layer:
    """The nodes of one vtree node. Node n has the elements from `starts[n]` to `starts[n + 1]`.

    An element joins a prime, a node of the left child, with a sub, a node of the right child. The
    elements of a node exclude each other. At a leaf the primes are the values 0 and 1 and the subs
    are 0, so a literal has one element and "true" has two.
    """

    starts: Ints
    primes: Ints
    subs: Ints

    @classmethod
    def of(cls, nodes: Sequence[Sequence[tuple[int, int]]]) -> "Layer":
        starts, pairs = [*accumulate(map(len, nodes), initial=0)], [*chain.from_iterable(nodes)]
        primes, subs = zip(*pairs, strict=True) if pairs else ((), ())
        return cls(np.array(starts, np.int64), np.array(primes, np.int64), np.array(subs, np.int64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def widths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def owners(self) -> Ints:
        return np.arange(len(self)).repeat(self.widths)

    @property
    def sides(self) -> tuple[Ints, Ints]:
        return self.primes, self.subs

    def span(self, node: int) -> range:
        return range(self.starts[node], self.starts[node + 1])

    def elements(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The elements of these nodes, and for each the place of its node among them."""
        return spread(self.starts[nodes], self.widths[nodes])

    def pairs(self) -> list[list[tuple[int, int]]]:
        """The prime and the sub of each element, node by node."""
        flat = list(zip(self.primes.tolist(), self.subs.tolist(), strict=True))
        starts = self.starts.tolist()
        return [flat[start:end] for start, end in pairwise(starts)]


@dataclass(frozen=True, eq=False)
class Circuit:
    """An SDD, with a layer of nodes for each node of its vtree. The root is node 0 of the root's
    layer. If nothing is allowed, every layer is empty."""

    vtree: Vtree
    layers: Sequence[Layer]  # by vtree node

    def __reduce__(self) -> tuple[Any, ...]:
        """A child process hands a circuit over as a few long arrays, and not as many short ones."""
        arrays = [each for layer in self.layers for each in (layer.starts, *layer.sides)]
        return _unpacked, (self.vtree, np.concatenate(arrays), list(map(len, arrays)))

    @property
    def is_satisfiable(self) -> bool:
        return len(self.layers[self.vtree.root]) > 0

    @property
    def node_count(self) -> int:
        return sum(map(len, self.layers))

    @cached_property
    def size(self) -> int:
        """The number of elements, those at the leaves included."""
        return sum(len(layer.primes) for layer in self.layers)

    @property
    def parameter_count(self) -> int:
        return self.size - self.node_count

    @cached_property
    def counts(self) -> dict[int, NDArray[Any]]:
        """The model count of each node, by layer, as Python's unbounded integers."""
        counts: dict[int, NDArray[Any]] = {}
        for v in self.vtree.upwards:
            layer = self.layers[v]
            if v in self.vtree.children:
                left, right = self.vtree.children[v]
                each = counts[left][layer.primes] * counts[right][layer.subs]
                counts[v] = np.add.reduceat(each, layer.starts[:-1])
            else:
                counts[v] = (layer.starts[1:] - layer.starts[:-1]).astype(object)
        return counts

    @property
    def models(self) -> int:
        return int(self.counts[self.vtree.root].sum())

    def first_model(self, v: int, node: int) -> dict[int, int]:
        """The value of each bit below the node, along the first element of every node."""
        model, waiting = {}, [(v, node)]
        for v, node in waiting:
            layer = self.layers[v]
            pair = int(layer.primes[layer.starts[node]]), int(layer.subs[layer.starts[node]])
            if v in self.vtree.children:
                waiting += zip(self.vtree.children[v], pair, strict=True)
            else:
                model[self.vtree.variable(v)] = pair[0]
        return model


def _unpacked(vtree: Vtree, whole: Ints, lengths: list[int]) -> Circuit:
    parts = _parts(whole, lengths)
    return Circuit(vtree, list(map(Layer, parts[::3], parts[1::3], parts[2::3])))


def unfolded(
    vtree: Vtree,
    first: State,
    elements: Callable[[int, State], Iterable[tuple[State, State]]],
    values: Callable[[int, State], Iterable[int]],
) -> Circuit:
    """Build from the root down, with one node for each state that reaches a vtree node.

    `elements` gives a state's primes and subs at an inner node, and `values` what it allows at a
    leaf. A state may turn out to allow nothing.
    """
    states: dict[int, dict[State, int]] = {vtree.root: {first: 0}}
    layers: dict[int, _Lists] = {}
    made, has_dead_ends = 0, False
    for v in vtree.downwards:
        own = states.pop(v)
        if (made := made + len(own)) > _MOST_STATES:
            raise TooLarge(f"the circuit would have over {_MOST_STATES:,} nodes")
        starts, primes, subs = layers[v] = [0], [], []
        left, right = [states.setdefault(x, {}) for x in vtree.children.get(v, ())] or [{}, {}]
        for state in own:
            if v in vtree.children:
                for prime, sub in elements(v, state):
                    primes.append(left.setdefault(prime, len(left)))
                    subs.append(right.setdefault(sub, len(right)))
            else:
                primes += values(v, state)
                subs += [0] * (len(primes) - len(subs))
            has_dead_ends |= starts[-1] == len(primes)
            starts.append(len(primes))
    if has_dead_ends:
        kept = pruned(vtree, {v: Layer(*arrays_of(layers.pop(v))) for v in vtree.upwards}).layers
        layers = {
            v: (x.starts.tolist(), x.primes.tolist(), x.subs.tolist()) for v, x in enumerate(kept)
        }
    return _merged(vtree, layers)


def pruned(vtree: Vtree, layers: dict[int, Layer]) -> Circuit:
    """Remove the nodes that allow nothing, and those that the root does not reach."""
    kept: dict[int, Flags] = {}
    alive: dict[int, Flags] = {}
    for v in vtree.upwards:
        layer = layers[v]
        kept[v] = np.ones(len(layer.primes), bool)
        for child, nodes in zip(vtree.children.get(v, ()), layer.sides, strict=False):
            kept[v] &= alive[child][nodes]
        alive[v] = np.bincount(layer.owners[kept[v]], minlength=len(layer)) > 0
    reached = {vtree.root: np.flatnonzero(alive[vtree.root][:1])}
    result: dict[int, Layer] = {}
    for v in vtree.downwards:
        layer, nodes = layers[v], reached.pop(v)
        elements, owners = layer.elements(nodes)
        elements, owners = elements[kept[v][elements]], owners[kept[v][elements]]
        sides = [layer.primes[elements], layer.subs[elements]]
        for side, child in enumerate(vtree.children.get(v, ())):
            reached[child], sides[side] = np.unique(sides[side], return_inverse=True)
        result[v] = Layer(starts_of(np.bincount(owners, minlength=len(nodes))), *sides)
    return Circuit(vtree, [result[v] for v in range(len(vtree))])


def _merged(vtree: Vtree, layers: dict[int, _Lists]) -> Circuit:
    """Merge the nodes that have the same elements."""
    renamed: dict[int, list[int]] = {}
    for v in vtree.upwards:
        starts, primes, subs = layers[v]
        if v in vtree.children:
            left, right = map(renamed.pop, vtree.children[v])
            primes, subs = [left[x] for x in primes], [right[x] for x in subs]
        pairs = list(zip(primes, subs, strict=True))
        distinct: dict[tuple[tuple[int, int], ...], int] = {}
        renamed[v] = [
            distinct.setdefault(tuple(sorted(pairs[start:end])), len(distinct))
            for start, end in pairwise(starts)
        ]
        pairs = list(chain.from_iterable(distinct))
        starts = list(accumulate(map(len, distinct), initial=0))
        layers[v] = starts, [prime for prime, _ in pairs], [sub for _, sub in pairs]
    columns = zip(*[layers[v] for v in range(len(vtree))], strict=True)
    return Circuit(vtree, list(map(Layer, *map(arrays_of, columns))))


def untied(circuit: Circuit) -> Circuit:
    """Each use of a free variable gets a node of its own, and with it a parameter of its own."""
    vtree, layers = circuit.vtree, list(circuit.layers)
    for v, children in vtree.children.items():
        sides = [layers[v].primes, layers[v].subs]
        for side, child in enumerate(children):
            if child not in vtree.children:
                leaf, uses = layers[child], sides[side]
                keys = np.where(leaf.widths[uses] == 2, len(leaf) + np.arange(len(uses)), uses)
                _, firsts, sides[side] = np.unique(keys, return_index=True, return_inverse=True)
                elements, _ = leaf.elements(uses[firsts])
                starts = starts_of(leaf.widths[uses[firsts]])
                layers[child] = Layer(starts, leaf.primes[elements], leaf.subs[elements])
        layers[v] = Layer(layers[v].starts, *sides)
    return Circuit(vtree, layers)
