"""The distributions of one step, or of the initial state, as a Bayesian network of CPTs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from planner.compiler.compiler import Compiler
from planner.compiler.faults import Fault, within
from planner.diagrams.manager import Add, AddManager, Step
from planner.model.graphs import ancestors
from planner.model.mdp import LocatedExpr
from planner.model.variables import Variable

_WIDE = 64  # values


@dataclass(frozen=True, eq=False)
class Network:
    """Compiles the CPTs of a network on demand."""

    manager: AddManager
    compiler: Compiler
    cpds: Mapping[Variable, LocatedExpr]  # parents come before their children

    def table(self, variable: Variable) -> Add:
        return self.compiler.compile(self.cpds[variable].expression, variable).diagram

    def reads(self, variable: Variable) -> frozenset[Variable]:
        return self.cpds[variable].expression.reads

    def ancestry(self, variables: Iterable[Variable]) -> list[Variable]:
        """Those of the variables that have a CPT, and their ancestors that do; children first."""
        drawn = self.cpds.keys()
        needed = drawn & variables
        if not all(drawn.isdisjoint(self.cpds[v].expression.reads) for v in needed):
            needed = ancestors(needed, lambda variable: drawn & self.reads(variable))
        return sorted(needed, key=self._places.__getitem__, reverse=True) if needed else []

    @cached_property
    def _places(self) -> dict[Variable, int]:
        return {variable: place for place, variable in enumerate(self.cpds)}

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
        linked = self.ancestry(set().union(*[self.reads(state.primed) for state in states]))
        is_linked = set(linked)
        changed = {}
        for state in states:
            primed = state.primed
            cpt = self.manager.index(primed) if primed in is_linked else self.table(primed)
            if not cpt.same_as(self.manager.index(state)):
                changed[state] = cpt
        return [changed, *self.elimination(linked)]

    def cpt_faults(self, variables: Iterable[Variable], mask: Add) -> list[Fault]:
        """The faults in the CPTs of these variables and of their ancestors, within the mask."""
        drawn = self.ancestry(variables)[::-1]
        own = {v: self.compiler.compile(self.cpds[v].expression, v).faults for v in drawn}
        faulty = [variable for variable in drawn if own[variable]]
        return [f for v in faulty for f in self.possible_faults(own[v], self.reads(v), mask)]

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
