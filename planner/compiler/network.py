"""The distributions of one step, or of the initial state, as a Bayesian network of CPTs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from operator import attrgetter

from planner.compiler.compiler import Compiler
from planner.compiler.faults import Fault, within
from planner.diagrams.manager import Add, AddManager, Step
from planner.model.graphs import ancestors
from planner.model.mdp import LocatedExpr
from planner.model.variables import Variable

_WIDE = 64  # values
_READS = attrgetter("expression.reads")


class Network:
    """Compiles the CPTs of a network on demand."""

    def __init__(
        self, manager: AddManager, compiler: Compiler, cpds: Mapping[Variable, LocatedExpr]
    ) -> None:
        """Among the `cpds`, parents come before their children."""
        self.manager, self.compiler, self.cpds = manager, compiler, cpds
        self._places = dict(zip(cpds, count(), strict=False))
        self._has_arcs = not all(map(cpds.keys().isdisjoint, map(_READS, cpds.values())))
        self._tables: dict[Variable, Add] = {}

    def table(self, variable: Variable) -> Add:
        if variable not in self._tables:
            self._tables[variable], _ = self.compiler.compile(
                self.cpds[variable].expression, variable
            )
        return self._tables[variable]

    def reads(self, variable: Variable) -> frozenset[Variable]:
        return self.cpds[variable].expression.reads

    def ancestry(self, variables: Iterable[Variable]) -> list[Variable]:
        """Those of the variables that have a CPT, and their ancestors that do; children first."""
        drawn = self.cpds.keys()
        needed = drawn & variables
        if needed and self._has_arcs:
            needed = ancestors(needed, lambda variable: drawn & self.reads(variable))
        return sorted(needed, key=self._places.__getitem__, reverse=True) if needed else []

    def elimination(self, variables: Iterable[Variable]) -> Step:
        """The step that averages the drawn variables out of a function that reads `variables`."""
        stages: list[dict[Variable, Add]] = []
        depths: dict[Variable, int] = {}
        for variable in self.ancestry(variables):
            depth = depths.get(variable, 0)
            if depth == len(stages):
                stages.append({})
            stages[depth][variable] = self.table(variable)
            for parent in self.reads(variable):
                depths[parent] = max(depths.get(parent, 0), depth + 1)
        return stages

    def step(self, states: Sequence[Variable]) -> Step:
        """The step from a function of the next state to its expectation in the current one.

        The first stage replaces each state variable by its CPT, all at once. Only a next value
        that another CPT reads needs a primed variable, which later stages average out.
        """
        reads = (self.reads(state.primed) for state in states) if self._has_arcs else ()
        linked = self.ancestry(set().union(*reads))
        index, changed = self.manager.index, {}
        tables = self._tables | {variable: index(variable) for variable in linked}
        for state in states:
            cpt = tables.get(state.primed) or self.table(state.primed)
            if not cpt.same_as(index(state)):
                changed[state] = cpt
        return [changed, *self.elimination(linked)]

    def cpt_faults(self, variables: Iterable[Variable], mask: Add) -> list[Fault]:
        """The faults in the CPTs of these variables and of their ancestors, within the mask."""
        found = []
        for variable in reversed(self.ancestry(variables)):
            expression = self.cpds[variable].expression
            self._tables[variable], faults = self.compiler.compile(expression, variable)
            if faults:
                found += self.possible_faults(faults, expression.reads, mask)
        return found

    def possible_faults(
        self, faults: Sequence[Fault], reads: Iterable[Variable], mask: Add
    ) -> list[Fault]:
        """The faults, where they have a positive probability in a state of the mask."""
        faults = within(mask, faults)
        for ancestor in self.ancestry(reads) if faults else ():
            faults = within(self.possible(ancestor, [fault.region for fault in faults]), faults)
        return faults

    def possible(self, variable: Variable, regions: Sequence[Add] | None = None) -> Add:
        """1 where the variable's value has a positive probability, given its parents. With
        `regions`, the result need hold only within them, which spares most of a wide variable."""
        manager, table = self.manager, self.table(variable)
        matters = [1.0] * len(variable.domain)
        if regions is not None and len(matters) >= _WIDE:
            others = [number for other, number in manager.numbers.items() if other is not variable]
            matters = manager.dense_sum([f.max_out(others) for f in regions], [variable]).tolist()
        rows = [
            [(value, 1.0) for value, _ in manager.outcomes(row) if matters[value]]
            for row in table.leaves()
        ]
        return manager.relation(variable, table, rows)
