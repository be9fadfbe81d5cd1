"""Whether the elements of each node exclude each other, on which every count and query rests.

In an SDD the primes see to that. Some learners also write elements that only their subs tell apart.
"""

from collections import defaultdict

import numpy as np

from planner.psdd.circuit import Circuit, Flags, Ints, Layer, spread, starts_of


def overlapping_primes(circuit: Circuit) -> dict[int, Ints]:
    """The pairs of elements of one node whose primes can hold together, as two rows. They come by
    layer, for the layers that have any."""
    whole = _Whole(circuit)
    return whole.by_layer(whole.overlapping_primes())


def overlapping_node(circuit: Circuit) -> tuple[int, int] | None:
    """The layer and the number of a node with two elements that can hold together, if any."""
    whole = _Whole(circuit)
    suspects = whole.overlapping_primes()
    found = whole.by_layer(suspects[:, whole.meeting(whole.nodes.subs[suspects])])
    for v in filter(found.__contains__, circuit.vtree.children):
        return v, int(circuit.layers[v].owners[found[v][0, 0]])
    return None


class _Whole:
    """All layers as one, in order of their heights in the vtree. Those of one height do not depend
    on each other, so that a few calls of numpy serve them all."""

    def __init__(self, circuit: Circuit) -> None:
        inner, heights = circuit.vtree.children, [0] * len(circuit.vtree)
        for v, (left, right) in inner.items():
            heights[v] = 1 + max(heights[left], heights[right])
        self._order = np.argsort(heights)
        layers = [circuit.layers[v] for v in self._order.tolist()]
        counts = np.array([len(layer.starts) for layer in layers]) - 1
        sizes = np.array([len(layer.primes) for layer in layers])
        self._first_elements, self._heights = starts_of(sizes), np.sort(heights).repeat(counts)
        first_nodes, shifts = np.empty_like(counts), np.zeros((2, len(layers)), np.int64)
        first_nodes[self._order] = starts_of(counts)[:-1]
        shifts[:, list(inner)] = first_nodes[np.array([*inner.values()], int).reshape(-1, 2).T]
        shifts = shifts[:, self._order].repeat(sizes, axis=1)
        ends = np.concatenate([layer.starts[1:] for layer in layers])
        self.nodes = Layer(
            np.append(0, ends + self._first_elements[:-1].repeat(counts)),
            np.concatenate([layer.primes for layer in layers]) + shifts[0],
            np.concatenate([layer.subs for layer in layers]) + shifts[1],
        )

    def overlapping_primes(self) -> Ints:
        nodes = self.nodes
        after = np.arange(1, len(nodes.primes) + 1)
        later = (nodes.starts[1:][nodes.owners] - after) * (self._heights[nodes.owners] > 0)
        siblings = np.array(spread(after, later))
        return siblings[:, self.meeting(nodes.primes[siblings])]

    def by_layer(self, pairs: Ints) -> dict[int, Ints]:
        """Ascending pairs of elements, with the numbers that they have in their own layers."""
        firsts = self._first_elements
        cuts = np.searchsorted(pairs[1], firsts)
        return {
            int(self._order[n]): pairs[:, cuts[n] : cuts[n + 1]] - firsts[n]
            for n in np.flatnonzero(np.diff(cuts))
        }

    def meeting(self, asked: Ints) -> Flags:
        """For pairs of nodes: whether they have a model in common. A pass down finds the other
        pairs on which that depends, and a pass up decides them."""
        nodes, count = self.nodes, len(self.nodes)
        waiting, plans = defaultdict[int, list[Ints]](list), []

        def ask(pairs: Ints) -> Ints:
            """A code for each pair. It is -1 where the two are one node, which meets itself."""
            low, high = np.minimum(*pairs), np.maximum(*pairs)
            codes = np.where(low < high, low * count + high, -1)
            if len(new := np.sort(codes[low < high])):
                for part in np.split(new, np.flatnonzero(np.diff(self._heights[new // count])) + 1):
                    waiting[int(self._heights[part[0] // count])].append(part)
            return codes

        wanted = ask(asked)
        for height in filter(waiting.__contains__, range(max(waiting, default=0), -1, -1)):
            keys = np.sort(np.concatenate(waiting.pop(height)))
            keys = keys[np.diff(keys, prepend=-1) > 0]
            own, owners = nodes.elements(keys // count)
            other, turns = nodes.elements(keys[owners] % count)
            primes, subs = (side[np.array([own[turns], other])] for side in nodes.sides)
            if height:
                plans.append((keys, owners[turns], [ask(primes), ask(subs)]))
            else:
                plans.append((keys, owners[turns][primes[0] == primes[1]], []))
        known = np.concatenate([[-1], *[keys for keys, _, _ in reversed(plans)]])
        meets, done = known < 0, 1
        for keys, owners, sides in reversed(plans):
            if sides:
                owners = owners[np.logical_and(*[meets[known.searchsorted(x)] for x in sides])]
            meets[done + owners], done = True, done + len(keys)
        found: Flags = meets[known.searchsorted(wanted)]
        return found
