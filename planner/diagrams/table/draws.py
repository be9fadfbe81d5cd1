"""The draws of each action, in the form in which a dense table takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from planner.diagrams.space import Add, Space, Step
from planner.model.variables import Finite, Variable


@dataclass(frozen=True, eq=False)
class Draw:
    """A variable with its table. Actions that have the same table share one `Draw`."""

    variable: Variable  # primed, or an intermediate
    table: Add
    parents: frozenset[Variable]
    rows: Sequence[float]  # the table's leaves
    width: int  # the most outcomes of a row
    keeps: Variable | None  # the state variable, if it is unchanged
    reads_only_the_state: bool

    @cached_property
    def row_axis(self) -> Variable:
        """An axis with one entry for each distinct row, which can stand in for the variable."""
        return Variable(f"row of {self.variable.name}", Finite(tuple(range(len(self.rows)))))


def draws_of(space: Space, states: Sequence[Variable], steps: Sequence[Step]) -> list[list[Draw]]:
    """For each step, a draw for every primed variable, and for the intermediates that they read."""
    known: dict[Variable, list[Draw]] = {}
    unchanged = {state.primed: (state, space.index(state)) for state in states}

    def draw(variable: Variable, table: Add) -> Draw:
        for earlier in known.setdefault(variable, []):
            if earlier.table.same_as(table):
                return earlier
        parents, rows = space.support(table), table.leaves().tolist()
        width = max(len(space.outcomes(row)) for row in rows)
        state, index = unchanged.get(variable, (None, None))
        keeps = state if index and index.same_as(table) else None
        known[variable].append(
            Draw(variable, table, parents, rows, width, keeps, parents <= set(states))
        )
        return known[variable][-1]

    def tables(step: Step) -> dict[Variable, Add]:
        first, *later = step
        found = {primed: first.get(state, index) for primed, (state, index) in unchanged.items()}
        return found | {variable: table for stage in later for variable, table in stage.items()}

    return [[draw(*item) for item in tables(step).items()] for step in steps]
