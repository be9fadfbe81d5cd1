"""The tree of an elimination order: once a variable has a value, its subtrees are independent."""

from collections.abc import Iterable, Sequence

from planner.model.variables import Variable


class PseudoTree:
    """`None` stands for the root, above all variables."""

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
