"""The tree of an elimination order: once a variable has a value, its subtrees are independent."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from planner.model.variables import Variable


class PseudoTree:
    """The parent, children, tables and context of each variable. The root is `None`."""

    def __init__(self, scopes: Iterable[Sequence[Variable]], order: Sequence[Variable]) -> None:
        self._places = {variable: place for place, variable in enumerate(order)}
        nodes = [*order, None]
        self.parents: dict[Variable, Variable | None] = {}
        self.children: dict[Variable | None, list[Variable]] = {node: [] for node in nodes}
        self.tables: dict[Variable | None, list[int]] = {node: [] for node in nodes}
        self.contexts: dict[Variable, list[Variable]] = {}  # the ancestors that a subtree reads
        read: dict[Variable | None, set[Variable]] = {node: set() for node in nodes}
        for number, scope in enumerate(scopes):
            self.tables[owner := self.lowest(scope)].append(number)
            read[owner].update(scope)
        for variable in order:
            context = sorted(read.pop(variable) - {variable}, key=self._places.__getitem__)
            self.contexts[variable] = context
            self.parents[variable] = parent = self.lowest(context)
            self.children[parent].append(variable)
            read[parent].update(context)

    def lowest(self, scope: Iterable[Variable]) -> Variable | None:
        return min(scope, key=self._places.__getitem__, default=None)

    def subtree(self, top: Variable) -> list[Variable]:
        members = [top]
        for member in members:
            members += self.children[member]
        return members

    def cutset(
        self, candidates: Sequence[Variable], most_cost: float, rng: np.random.Generator
    ) -> list[Variable] | None:
        """Some of the candidates, such that with these fixed, elimination takes no more entries than
        this. Those in the largest buckets are the likeliest. None if all together are too few."""
        buckets = [[variable, *context] for variable, context in self.contexts.items()]
        bits = np.array([sum(math.log2(len(v.domain)) for v in bucket) for bucket in buckets])
        members: dict[Variable, list[int]] = {variable: [] for variable in self.contexts}
        for number, bucket in enumerate(buckets):
            for variable in bucket:
                members[variable].append(number)
        owners = np.repeat(range(len(candidates)), [len(members[v]) for v in candidates])
        numbers = np.array([number for v in candidates for number in members[v]], np.intp)
        leanings, chosen = rng.random(len(candidates)) + 0.01, []
        while np.exp2(np.minimum(bits, 500)).sum() > most_cost:
            if not leanings.any():
                return None
            loads = np.bincount(owners, np.exp2((bits - bits.max()) / 4)[numbers]) + 1e-9
            leanings[best := int(np.argmax(loads * leanings))] = 0
            chosen.append(variable := candidates[best])
            bits[members[variable]] -= math.log2(len(variable.domain))
        return chosen
