"""Compile the expressions of a finite network to ADDs, and from there to tables."""

import math
from functools import cached_property

import numpy as np

from planner.compiler.compiler import Compiled, Compiler
from planner.compiler.faults import Fault
from planner.diagrams.manager import Add, AddManager, Budget, nonzero
from planner.inference.elimination import find_order
from planner.model.mdp import LocatedExpr
from planner.model.network import Network, Potential, Table
from planner.model.operators import UndefinedError
from planner.model.variables import Variable


class Compilation:
    """The diagrams and tables of a network. No diagram is made before it is asked for."""

    def __init__(self, network: Network, budget: Budget, orders_well: bool = False) -> None:
        self.network = network
        self.budget = budget
        self._orders_well = orders_well

    @cached_property
    def manager(self) -> AddManager:
        network, order = self.network, self.network.variables
        if self._orders_well:  # what is eliminated first lies lowest
            families = [(variable, *parents) for variable, parents in network.parents.items()]
            scopes = [*families, *map(network.scope, network.factors)]
            order = tuple(find_order(scopes, self.budget, most_attempts=6).variables[::-1])
        return AddManager(network.variables, order, self.budget)

    @cached_property
    def _compiler(self) -> Compiler:
        return Compiler(self.manager)

    def number(self, located: LocatedExpr) -> Compiled:
        return self._compiler.compile(located.expression)

    def faults(self, located: LocatedExpr, drawn: Variable | None) -> list[Fault]:
        return list(self._compiled(located, drawn).faults)

    def diagram(self, potential: Potential, drawn: Variable | None) -> Add:
        manager = self.manager
        if isinstance(potential, Table):
            axes = [variable for variable in manager.order if variable in potential.scope]
            values = potential.values.transpose(list(map(potential.scope.index, axes)))
            return manager.from_dense(values.ravel(), axes)
        table = self._compiled(potential, drawn).diagram
        if drawn is None:
            return table
        chances = np.zeros((len(drawn.domain), len(rows := table.leaves())))
        for column, row in enumerate(rows):
            for position, chance in manager.outcomes(row):
                chances[position, column] = chance
        return manager.index(drawn).mix([table.relabel(each) for each in chances])

    def rows(self, draw: LocatedExpr, drawn: Variable) -> Add:
        """The draw as a diagram whose leaves number the manager's rows of probabilities."""
        return self._compiled(draw, drawn).diagram

    def tables(self) -> list[Table]:
        """The tables of the draws, in declared order, and then those of the factors."""
        network = self.network
        draws = [self.table(network.draws[v], v) for v in network.variables if v in network.draws]
        return [*draws, *[self.table(factor, None) for factor in network.factors]]

    def table(self, potential: Potential, drawn: Variable | None) -> Table:
        if isinstance(potential, Table):
            return potential
        scope = self.scope(potential, drawn)
        return self.tabulated(self.diagram(potential, drawn), scope, potential)

    def scope(self, potential: Potential, drawn: Variable | None) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys([*self.network.scope(potential), *([drawn] if drawn else [])]))

    def tabulated(self, f: Add, scope: tuple[Variable, ...], origin: Potential) -> Table:
        if 16 * math.prod(len(variable.domain) for variable in scope) > self.budget.bytes_left:
            raise MemoryError
        axes = sorted(scope, key=self._levels.__getitem__)
        values = self.manager.dense_sum([f], axes).reshape([len(axis.domain) for axis in axes])
        return Table(scope, values.transpose(list(map(axes.index, scope))), origin.at)

    def region(self, fault: Fault, origin: Potential) -> Table:
        scope = tuple(sorted(self.manager.support(fault.region), key=self._levels.__getitem__))
        return self.tabulated(nonzero(fault.region), scope, origin)

    @cached_property
    def _levels(self) -> dict[Variable, int]:
        return {variable: level for level, variable in enumerate(self.manager.order)}

    def _compiled(self, located: LocatedExpr, drawn: Variable | None) -> Compiled:
        if drawn:
            return self._compiler.compile(located.expression, drawn)
        compiled = self._compiler.weight(located.expression)
        low, high = compiled.diagram.bounds()
        if low >= 0 and high < math.inf:
            return compiled
        return self._compiler.tabulate(_weight, [compiled], located.at)


def _weight(number: float) -> float:
    if not 0 <= number < math.inf:
        raise UndefinedError(f"a factor is {number:.12g}, but must be finite and at least 0")
    return number
