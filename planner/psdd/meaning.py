"""What a node says: the context in which it is reached, and the independence that holds there."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from planner.model.variables import show
from planner.psdd.circuit import Floats, Ints
from planner.psdd.formats.circuits import PsddFile
from planner.psdd.overlap import overlapping_primes
from planner.runtime.errors import InputError

_MOST_CONTEXTS = 8  # that are spelled out
_LONGEST = 200  # characters of a formula, beyond which its node is named instead

Formula: TypeAlias = tuple[str, ...]
"""A conjunction, whose parts are in parentheses where they need them."""


def _text(formula: Formula) -> str:
    if len(formula) == 1 and formula[0].startswith("("):
        return formula[0][1:-1]
    return " and ".join(formula) or "true"


class NodeExplainer:
    """Describes the nodes of a PSDD by formulas over the user's variables."""

    def __init__(self, file: PsddFile) -> None:
        self._psdd, self._ids = file
        self._vtree, self._layers = file.psdd.circuit.vtree, file.psdd.circuit.layers
        self._names = file.psdd.encoding.bit_names
        self._owners = [v for v, bits in file.psdd.encoding.bits.items() for _ in bits]
        # By layer, the number of models of each node, and its formula.
        self._known: dict[int, tuple[list[int], list[Formula]]] = {}
        self._has_equations = any("=" in name for name in self._names)

    def of(self, number: int | None) -> dict[str, Any]:
        """Describe the node with this id in the file, or by default the root."""
        v, node = (self._vtree.root, 0) if number is None else self._find(number)
        layer, children = self._layers[v], self._vtree.children.get(v, ())
        chances, ways = self._arrivals(v)
        elements = []
        for e in layer.span(node):
            entry: dict[str, Any] = {"probability": float(np.exp(self._psdd.weights[v][e]))}
            if not children:
                entry["prime"] = self._literals(v)[layer.primes[e]]
            for key, child, side in zip(("prime", "sub"), children, layer.sides, strict=False):
                entry[key] = _text(self._formula(child, int(side[e])))
                entry[f"{key}_node"] = self._ids[child][side[e]]
            elements.append(entry)
        inside = self._vtree.variables(v)
        return {
            "node": self._ids[v][node],
            "variables": self._listed(inside),
            "other_variables": self._listed(sorted(set(self._vtree.order) - set(inside))),
            "sides": [self._listed(self._vtree.variables(child)) for child in children],
            "allows": _text(self._formula(v, node)),
            "models": self._described(v)[0][node],
            "contexts": list(map(_text, islice(self._contexts(v, node, ()), _MOST_CONTEXTS))),
            "context_count": int(ways[node]),
            "context_probability": float(chances[node]),
            "elements": elements,
        }

    def _formula(self, v: int, node: int) -> Formula:
        """What the node allows. A part that is too long to read is called by its id."""
        return self._described(v)[1][node]

    def _described(self, top: int) -> tuple[list[int], list[Formula]]:
        waiting, inner = [top] * (top not in self._known), self._vtree.children
        for v in waiting:
            waiting += [child for child in inner.get(v, ()) if child not in self._known]
        for v in reversed(waiting):
            _, formulas = self._known[v] = self._inner(v) if v in inner else self._leaf(v)
            for node, formula in enumerate(formulas):
                if len(_text(formula)) > _LONGEST:
                    formulas[node] = (f"node {self._ids[v][node]}",)
        return self._known[top]

    def _leaf(self, v: int) -> tuple[list[int], list[Formula]]:
        starts, values = self._layers[v].starts.tolist(), self._layers[v].primes.tolist()
        literals, counts, formulas = self._literals(v), [], list[Formula]()
        for start, end in pairwise(starts):
            counts.append(end - start)
            formulas.append((literals[values[start]],) if end - start == 1 else ())
        return counts, formulas

    def _inner(self, v: int) -> tuple[list[int], list[Formula]]:
        left, right = self._vtree.children[v]
        (prime_counts, primes), (sub_counts, subs) = self._known[left], self._known[right]
        every, counts, formulas = 1 << self._vtree.width(v), [], list[Formula]()
        for pairs in self._layers[v].pairs():
            count, terms = 0, []
            for prime, sub in pairs:
                count += prime_counts[prime] * sub_counts[sub]
                terms.append(primes[prime] + subs[sub])
            counts.append(count)
            formulas.append(() if count == every else self._disjunction(terms))
        return counts, formulas

    @cached_property
    def _parents(self) -> dict[int, tuple[int, int]]:
        inner = self._vtree.children.items()
        return {child: (v, side) for v, both in inner for side, child in enumerate(both)}

    @cached_property
    def _overlaps(self) -> dict[int, Ints]:
        return overlapping_primes(self._psdd.circuit)

    def _disjunction(self, terms: list[Formula]) -> Formula:
        if self._has_equations:
            terms = list(map(self._without_implied, terms))
        if len(terms) == 1:
            return terms[0]
        shared: Formula = ()
        if common := set(terms[0]).intersection(*terms[1:]):
            shared = tuple(filter(common.__contains__, terms[0]))
            terms = [tuple([part for part in term if part not in common]) for term in terms]
        return (*shared, f"({' or '.join(map(_text, terms))})") if all(terms) else shared

    def _without_implied(self, parts: Formula) -> Formula:
        """Drop each x != b that stands beside an x == a."""
        equations = [part for part in parts if " == " in part and part[0] != "("]
        known = tuple(f"{part.partition(' == ')[0]} != " for part in equations)
        return tuple(part for part in parts if not part.startswith(known)) if known else parts

    def _literals(self, leaf: int) -> tuple[str, str]:
        """The words for the values 0 and 1."""
        bit = self._vtree.variable(leaf)
        variable = self._owners[bit]
        name = f'"{variable.name}"' if variable.name.startswith("(") else variable.name
        if variable in self._psdd.encoding.booleans:
            return f"not {name}", name
        own = variable.domain.values[bit - self._psdd.encoding.bits[variable][0]]
        return f"{name} != {show(own)}", f"{name} == {show(own)}"

    def _listed(self, bits: list[int]) -> list[str]:
        """Name these bits. A variable is named once if all its bits are among them."""
        if len(self._psdd.encoding.booleans) == len(self._names):
            return [self._names[bit] for bit in bits]
        here, ranges = set(bits), self._psdd.encoding.bits
        whole = {v for v in {self._owners[bit] for bit in bits} if here.issuperset(ranges[v])}
        names = [self._owners[b].name if self._owners[b] in whole else self._names[b] for b in bits]
        return list(dict.fromkeys(names))

    def _find(self, number: int) -> tuple[int, int]:
        for v, ids in enumerate(self._ids):
            if number in ids:
                return v, ids.index(number)
        raise InputError(f"there is no node {number}; the root is {self._ids[self._vtree.root][0]}")

    def _arrivals(self, v: int) -> tuple[Floats, Any]:
        """For each node of the layer, its context's probability and its number of paths."""
        chances, ways, at = np.ones(1), np.ones(1, object), self._vtree.root
        while at != v:
            layer, child = self._layers[at], self._vtree.children[at][v > at]
            side, count = layer.subs if v > at else layer.primes, len(self._layers[child])
            flows = chances[layer.owners] * np.exp(self._psdd.weights[at])
            chances = np.bincount(side, flows, count).astype(float)
            above, ways = ways, np.zeros(count, object)
            np.add.at(ways, side, above[layer.owners])
            at = child
        return chances, ways

    def _contexts(self, v: int, node: int, below: Formula) -> Iterator[Formula]:
        """For each path from the root, the conjunction of the primes along it."""
        if v == self._vtree.root:
            yield self._without_implied(tuple(dict.fromkeys(below)))
            return
        parent, side = self._parents[v]
        layer, (left, right) = self._layers[parent], self._vtree.children[parent]
        for e in np.flatnonzero((layer.subs if side else layer.primes) == node):
            parts = self._formula(left, int(layer.primes[e]))
            if e in self._overlaps.get(parent, ()):  # the prime alone does not pick this element
                parts += self._formula(right, int(layer.subs[e]))
            yield from self._contexts(parent, int(layer.owners[e]), parts + below)
