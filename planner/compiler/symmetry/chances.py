"""The distribution of a count of objects, from the distributions of the objects."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from planner.compiler.compiler import Compiler
from planner.compiler.network import Network
from planner.compiler.symmetry.objects import Object
from planner.diagrams.counts import joint_value
from planner.diagrams.manager import Add, AddManager, OutOfWork, nonzero
from planner.diagrams.stored import StoredDiagram
from planner.model import build
from planner.model.expressions import Categorical, Certain, Const, Expr, Undefined, is_random
from planner.model.mdp import LocatedExpr
from planner.model.quotient import multisets
from planner.model.variables import Kind, Variable, size_of
from planner.runtime.errors import Position

_TINY = 1e-290  # stands for a chance that underflows, which must stay possible
_PRODUCTS_IN_AN_ENTRY = 500  # of a convolution, which cost as much as one entry of a table


class Chances:
    """Makes the draws of counts. `OutOfWork` is raised once they have more than `most_entries`."""

    def __init__(self, manager: AddManager, at: Position, most_entries: float) -> None:
        self.manager, self.compiler = manager, Compiler(manager)
        self.roundings = 0  # the most that the relative error of one object's part in a chance adds
        self._at, self._entries_left = at, most_entries
        self._done: dict[object, Expr] = {}

    def of_count(self, objects: Sequence[Object], draws: Mapping[Variable, LocatedExpr]) -> Expr:
        """The draw of the rank of the objects' local states. `draws` has their variables, and
        others that are averaged out. Given whatever else they read, the objects must be independent."""
        network = Network(self.manager, self.compiler, draws)
        needed = network.ancestry(variable for each in objects for variable in each)
        if (
            key := (*needed, *[draws[variable].expression for variable in needed])
        ) not in self._done:
            self._done[key] = self._of_count(objects, network, needed)
        return self._done[key]

    def expression(self, f: Add, leaves: Sequence[Expr]) -> Expr:
        """A decision tree with the shape of the diagram, and these in the place of its leaves."""
        stored, nodes = StoredDiagram(self.manager.arities, *f.flatten()), list[Expr]()
        ends = [leaves[place] for place in np.searchsorted(f.leaves(), stored.leaves)]
        for node, test in enumerate(stored.tests.tolist()):
            children = [nodes[c] if c >= 0 else ends[~c] for c in stored.children_of(node)]
            nodes.append(build.switch(self.manager.variables[test], children))
        return (nodes or ends)[-1]

    def _of_count(
        self, objects: Sequence[Object], network: Network, needed: list[Variable]
    ) -> Expr:
        manager, count = self.manager, size_of(objects[0])
        faults = [nonzero(fault.region) for fault in network.cpt_faults(needed, manager.one)]
        drawn = [manager.numbers[variable] for variable in needed]
        is_faulty = reduce(Add.maximum, faults, manager.zero).max_out(drawn)
        chances = [chance for each in objects for chance in self._local_chances(each, network)]
        cells, (faulty, *columns) = manager.partition([is_faulty, *chances])
        grown = multisets(len(objects), count).grown
        products, size = count * sum(map(len, grown)), int(grown[-1].max()) + 1
        self._entries_left -= len(faulty) * (size + products / _PRODUCTS_IN_AN_ENTRY)
        if self._entries_left < 0:
            raise OutOfWork
        rows = self._convolution(np.reshape(columns, (len(objects), count, -1)))
        outcomes = [Certain(Const(rank), self._at) for rank in range(size)]
        fault = Undefined("an object has a fault", Kind.INT, self._at)
        leaves = [
            fault if x else self._draw(row, outcomes) for x, row in zip(faulty, rows, strict=True)
        ]
        return self.expression(cells, leaves)

    def _local_chances(self, variables: Object, network: Network) -> list[Add]:
        """The chance of each local state, as a function of what the object's draws read."""
        manager, step = self.manager, network.elimination(variables)
        widths = sum(
            2 * len(v.domain) + 2 for x in step for v in x if is_random(network.cpds[v].expression)
        )
        self.roundings = max(self.roundings, widths + size_of(variables) + 1)
        indicators = np.eye(size_of(variables))
        local = joint_value(
            [manager.index(v) for v in variables], [len(v.domain) for v in variables]
        )
        return [manager.expectation(local.relabel(row), step) for row in indicators]

    def _convolution(self, chances: NDArray[np.float64]) -> NDArray[np.float64]:
        """From chances by object, local state and cell, gives those by cell and rank."""
        objects, count, cells = chances.shape
        known = np.ones((1, cells))
        for own, grown in zip(chances, multisets(objects, count).grown, strict=True):
            self.manager.budget.poll()
            larger = np.zeros((int(grown.max()) + 1, cells))
            for places, chance in zip(grown.T, own, strict=True):
                larger[places] += np.maximum(known * chance, _TINY * ((known > 0) & (chance > 0)))
            known = larger
        return known.T

    def _draw(self, row: NDArray[np.float64], outcomes: Sequence[Expr]) -> Expr:
        places = np.flatnonzero(row).tolist()
        if len(places) == 1:
            return outcomes[places[0]]
        weights = tuple(map(Const, row[places].tolist()))
        return Categorical(tuple(outcomes[place] for place in places), weights, True, self._at)
