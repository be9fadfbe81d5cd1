"""What a node says: the context in which it is reached, and the independence that holds there."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from planner.model.variables import show
from planner.psdd.circuit import Floats, Ints
from planner.psdd.encoding import is_boolean
from planner.psdd.formats.circuits import PsddFile
from planner.psdd.overlap import overlapping_primes
from planner.runtime.errors import InputError

_MOST_CONTEXTS = 8  # that are spelled out
_LONGEST = 200  # characters of a formula, beyond which its node is named instead


class Formula(NamedTuple):
    """A conjunction, whose parts are in parentheses where they need them."""

    parts: tuple[str, ...]

    def __str__(self) -> str:
        if len(self.parts) == 1 and self.parts[0].startswith("("):
            return self.parts[0][1:-1]
        return " and ".join(self.parts) or "true"


class NodeExplainer:
    """Describes the nodes of a PSDD by formulas over the user's variables."""

    def __init__(self, file: PsddFile) -> None:
        self._psdd, self._ids = file
        self._vtree, self._layers = file.psdd.circuit.vtree, file.psdd.circuit.layers
        inner = self._vtree.children.items()
        self._parents = {child: (v, side) for v, both in inner for side, child in enumerate(both)}
        self._names = file.psdd.encoding.bit_names
        self._owners = [v for v, bits in file.psdd.encoding.bits.items() for _ in bits]
        self._formulas: dict[tuple[int, int], Formula] = {}

    def of(self, number: int | None) -> dict[str, Any]:
        """Describe the node with this id in the file, or by default the root."""
        v, node = (self._vtree.root, 0) if number is None else self._find(number)
        layer, children = self._layers[v], self._vtree.children.get(v, ())
        chances, ways = self._arrivals(v)
        elements = []
        for e in layer.span(node):
            entry: dict[str, Any] = {"probability": float(np.exp(self._psdd.weights[v][e]))}
            if not children:
                entry["prime"] = self._literal(v, int(layer.primes[e]))
            for key, child, side in zip(("prime", "sub"), children, layer.sides, strict=False):
                entry[key] = str(self.formula(child, int(side[e])))
                entry[f"{key}_node"] = self._ids[child][side[e]]
            elements.append(entry)
        inside = self._vtree.variables(v)
        return {
            "node": self._ids[v][node],
            "variables": self._listed(inside),
            "other_variables": self._listed(sorted(set(self._vtree.order) - set(inside))),
            "sides": [self._listed(self._vtree.variables(child)) for child in children],
            "allows": str(self.formula(v, node)),
            "models": int(self._psdd.circuit.counts[v][node]),
            "contexts": list(map(str, islice(self._contexts(v, node, ()), _MOST_CONTEXTS))),
            "context_count": int(ways[node]),
            "context_probability": float(chances[node]),
            "elements": elements,
        }

    def formula(self, v: int, node: int) -> Formula:
        """What the node allows. A part that is too long to read is called by its id."""
        if (v, node) not in self._formulas:
            found = self._spelled(v, node)
            if len(str(found)) > _LONGEST:
                found = Formula((f"node {self._ids[v][node]}",))
            self._formulas[v, node] = found
        return self._formulas[v, node]

    @cached_property
    def _overlaps(self) -> dict[int, Ints]:
        return overlapping_primes(self._psdd.circuit)

    def _spelled(self, v: int, node: int) -> Formula:
        layer, bits = self._layers[v], self._vtree.variables(v)
        if self._psdd.circuit.counts[v][node] == 2 ** len(bits):
            return Formula(())
        if v not in self._vtree.children:
            return Formula((self._literal(v, int(layer.primes[layer.starts[node]])),))
        left, right = self._vtree.children[v]
        terms = [
            self.formula(left, int(layer.primes[e])).parts
            + self.formula(right, int(layer.subs[e])).parts
            for e in layer.span(node)
        ]
        terms = list(map(self._without_implied, terms))
        if len(terms) == 1:
            return Formula(terms[0])
        shared = tuple(part for part in terms[0] if all(part in term for term in terms))
        rests = [Formula(tuple(part for part in term if part not in shared)) for term in terms]
        if not all(rest.parts for rest in rests):
            return Formula(shared)
        return Formula((*shared, f"({' or '.join(map(str, rests))})"))

    def _without_implied(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        """Drop each x != b that stands beside an x == a."""
        equations = [part for part in parts if " == " in part and part[0] != "("]
        known = tuple(f"{part.partition(' == ')[0]} != " for part in equations)
        return tuple(part for part in parts if not part.startswith(known)) if known else parts

    def _literal(self, leaf: int, value: int) -> str:
        bit = self._vtree.variable(leaf)
        variable = self._owners[bit]
        name = f'"{variable.name}"' if variable.name.startswith("(") else variable.name
        if is_boolean(variable):
            return name if value else f"not {name}"
        own = variable.domain.values[bit - self._psdd.encoding.bits[variable][0]]
        return f"{name} {'==' if value else '!='} {show(own)}"

    def _listed(self, bits: list[int]) -> list[str]:
        """Name these bits. A variable is named once if all its bits are among them."""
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

    def _contexts(self, v: int, node: int, below: tuple[str, ...]) -> Iterator[Formula]:
        """For each path from the root, the conjunction of the primes along it."""
        if v == self._vtree.root:
            yield Formula(self._without_implied(tuple(dict.fromkeys(below))))
            return
        parent, side = self._parents[v]
        layer, (left, right) = self._layers[parent], self._vtree.children[parent]
        for e in np.flatnonzero((layer.subs if side else layer.primes) == node):
            parts = self.formula(left, int(layer.primes[e])).parts
            if e in self._overlaps[parent]:  # the prime alone does not pick this element
                parts += self.formula(right, int(layer.subs[e])).parts
            yield from self._contexts(parent, int(layer.owners[e]), parts + below)
