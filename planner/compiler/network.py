"""The draws of one step, or of the first state, as a Bayesian network of tables."""

from collections.abc import Iterable, Mapping, Sequence

from planner.compiler.compiler import Compiler
from planner.compiler.faults import Fault, within
from planner.diagrams.manager import Add, AddManager, Stage, Step
from planner.model.mdp import LocatedExpr
from planner.model.variables import Variable

_WIDE = 64  # values


class Network:
    def __init__(
        self, manager: AddManager, compiler: Compiler, draws: Mapping[Variable, LocatedExpr]
    ) -> None:
        """`draws` lists parents before their children."""
        self._manager = manager
        self._compiler = compiler
        self._draws = draws

    def table(self, variable: Variable) -> Add:
        return self._compiler.compile(self._draws[variable].expression, variable).diagram

    def reads(self, variable: Variable) -> frozenset[Variable]:
        return self._draws[variable].expression.reads

    def ancestry(self, variables: Iterable[Variable]) -> list[Variable]:
        """Those of the variables that are drawn, and all that these need; children first."""
        needed = self._draws.keys() & variables
        found = []
        for variable in reversed(list(self._draws)) if needed else ():
            if variable in needed:
                found.append(variable)
                needed |= self._draws.keys() & self.reads(variable)
        return found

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

        The first stage replaces each state variable by its table, all at once. Only a next value
        that another draw reads needs a primed variable, which later stages average out.
        """
        linked = self.ancestry(set().union(*[self.reads(state.primed) for state in states]))
        is_linked = set(linked)
        first: Stage = {
            state: self._manager.index(state.primed)
            if state.primed in is_linked
            else self.table(state.primed)
            for state in states
        }
        changed = {
            s: table for s, table in first.items() if not table.same_as(self._manager.index(s))
        }
        return [changed, *self.elimination(linked)]

    def draw_faults(self, variables: Iterable[Variable], mask: Add) -> list[Fault]:
        compiled = {
            v: self._compiler.compile(self._draws[v].expression, v)
            for v in reversed(self.ancestry(variables))
        }
        return [
            f for v, each in compiled.items() for f in self.likely(each.faults, self.reads(v), mask)
        ]

    def likely(self, faults: Sequence[Fault], reads: Iterable[Variable], mask: Add) -> list[Fault]:
        """The faults, where they have a positive probability in a state of the mask."""
        faults = within(mask, faults)
        for ancestor in self.ancestry(reads) if faults else ():
            faults = within(self.possible(ancestor, [fault.region for fault in faults]), faults)
        return faults

    def possible(self, variable: Variable, regions: Sequence[Add] | None = None) -> Add:
        """1 where the variable's value has a positive probability, given its parents. With
        `regions`, the result need hold only within them, which spares most of a wide variable."""
        manager, table = self._manager, self.table(variable)
        matters = [1.0] * len(variable.domain)
        if regions is not None and len(matters) >= _WIDE:
            others = [number for other, number in manager.numbers.items() if other is not variable]
            matters = manager.dense_sum([f.max_out(others) for f in regions], [variable]).tolist()
        rows = [
            [(value, 1.0) for value, _ in manager.outcomes(row) if matters[value]]
            for row in table.leaves()
        ]
        return manager.relation(variable, table, rows)
