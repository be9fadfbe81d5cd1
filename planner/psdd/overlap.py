"""Whether the elements of each node exclude each other, on which every count and query rests.

In an SDD the primes see to that. Some learners also write elements that only their subs tell apart.
"""

from collections.abc import Mapping

import numpy as np

from planner.psdd.circuit import Circuit, Flags, Ints, spread

_NO_PAIRS = np.zeros((2, 0), np.int64)


def overlapping_primes(circuit: Circuit) -> dict[int, Ints]:
    """By layer, the pairs of elements of one node whose primes can hold together, as two rows."""
    siblings, asked = {}, {}
    for v, (left, _) in circuit.vtree.children.items():
        layer = circuit.layers[v]
        if len(layer.primes) == len(layer):  # each node has one element
            continue
        after = np.arange(1, len(layer.primes) + 1)
        siblings[v] = np.array(spread(after, layer.starts[1:][layer.owners] - after))
        asked[left] = layer.primes[siblings[v]]
    meets = _meeting(circuit, asked)
    found = {v: pairs[:, meets[circuit.vtree.children[v][0]]] for v, pairs in siblings.items()}
    return dict.fromkeys(circuit.vtree.children, _NO_PAIRS) | found


def overlapping_node(circuit: Circuit) -> tuple[int, int] | None:
    """The layer and the number of a node with two elements that can hold together, if any."""
    suspects, children = overlapping_primes(circuit), circuit.vtree.children
    suspects = {v: pairs for v, pairs in suspects.items() if pairs.size}
    asked = {children[v][1]: circuit.layers[v].subs[pairs] for v, pairs in suspects.items()}
    meets = _meeting(circuit, asked)
    for v, pairs in suspects.items():
        for element in pairs[0, meets[children[v][1]]]:
            return v, int(circuit.layers[v].owners[element])
    return None


def _meeting(circuit: Circuit, asked: Mapping[int, Ints]) -> dict[int, Flags]:
    """For pairs of nodes, by layer: whether they have a model in common. A pass down finds the
    other pairs on which that depends, and a pass up decides them."""
    vtree = circuit.vtree
    needed: dict[int, Ints] = {}  # by the layer above
    plans: dict[int, tuple[Ints, Ints, int, Flags | None]] = {}
    for v in vtree.downwards:
        if v not in asked and v not in needed:
            continue
        pairs = np.concatenate([asked.get(v, _NO_PAIRS), needed.pop(v, _NO_PAIRS)], axis=1)
        layer, low, high = circuit.layers[v], np.minimum(*pairs), np.maximum(*pairs)
        places = np.full(len(low), -1)  # a node meets itself
        codes = (low * len(layer) + high)[low < high]
        keys, places[low < high] = np.unique(codes, return_inverse=True)
        first, second = np.divmod(keys, max(1, len(layer)))
        own, owners = layer.elements(first)
        other, turns = layer.elements(second[owners])
        elements = np.array([own[turns], other])
        primes = layer.primes[elements]
        if v in vtree.children:
            needed.update(zip(vtree.children[v], (primes, layer.subs[elements]), strict=True))
        at_leaf = None if v in vtree.children else primes[0] == primes[1]
        plans[v] = places, owners[turns], len(keys), at_leaf
    answers: dict[int, Flags] = {}
    for v in list(reversed(plans)):
        places, owners, count, both = plans.pop(v)
        if both is None:
            left, right = (answers[c][len(answers[c]) - len(owners) :] for c in vtree.children[v])
            both = left & right
        answers[v] = np.append(np.bincount(owners[both], minlength=count) > 0, True)[places]
    return {v: answers[v][: pairs.shape[1]] for v, pairs in asked.items()}
