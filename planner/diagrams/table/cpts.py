"""The CPTs of each action, in the form in which a dense table is multiplied with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.manager import Add, AddManager, Step
from planner.diagrams.stored import StoredDiagram
from planner.model.variables import Finite, Variable

Axes: TypeAlias = frozenset[Variable]

_FEWEST_COARSENED = 4  # values of a variable


@dataclass(eq=False, slots=True)
class Cpt:
    """A variable's conditional probability table. Actions with the same one share the object."""

    variable: Variable  # primed, or an intermediate
    table: Add | None  # None if the one parent numbers the rows
    parents: Axes
    rows: Sequence[float]  # the table's leaves
    widths: Sequence[int]  # the outcomes of each row
    is_renaming: bool = False  # the variable equals its one parent
    width: float = field(init=False)  # the outcomes that an entry reads

    def __post_init__(self) -> None:
        """A table may pick its widest row for every entry."""
        self.width = max(self.widths) if self.table else sum(self.widths) / len(self.widths)


Cpts: TypeAlias = dict[Variable, Cpt]


class DeferredCpt(NamedTuple):
    """A variable with few distinct rows can be averaged out once for each row, which brings in no
    parent and serves every action. A gather at the end picks the rows that each state selects."""

    cpt: Cpt
    axis: Variable
    rows_per_value: float


class CoarseAxis(NamedTuple):
    """The classes of a state variable's values that no CPT but its own tells apart. Until its own
    pass, a table needs only an axis for these."""

    axis: Variable
    classes: NDArray[np.intp]  # of each value
    members: NDArray[np.intp]  # one value of each class


def coarse_axes(manager: AddManager, actions: Sequence[Cpts]) -> dict[Variable, CoarseAxis]:
    """For each variable that its own CPTs read, and that has at most half as many classes as values."""
    variants, found = variants_of(actions), {}
    readers = [cpt for cpts in variants.values() for cpt in cpts if cpt.table]
    for state in (v for v in manager.variables if len(v.domain) >= _FEWEST_COARSENED):
        own = variants.get(state.primed, [])
        others = [cpt for cpt in readers if state in cpt.parents and cpt not in own]
        is_read = own and all(state in cpt.parents and not cpt.is_renaming for cpt in own)
        if is_read and others:
            children = np.concatenate([_children(manager, cpt, state) for cpt in others])
            _, members, classes = np.unique(children.T, True, True, axis=0)
            if 2 * len(members) <= len(state.domain):
                axis = Variable(f"class of {state.name}", Finite(range(len(members))))
                found[state] = CoarseAxis(axis, classes.ravel(), members)
    return found


def _children(manager: AddManager, cpt: Cpt, variable: Variable) -> NDArray[np.int32]:
    """A row of children for each node that tests the variable."""
    assert cpt.table
    stored = StoredDiagram(manager.arities, *cpt.table.flatten())
    starts = stored.starts[:-1][stored.tests == manager.numbers[variable]]
    return np.asarray(stored.children[starts[:, None] + np.arange(len(variable.domain))])


def cpts_of(manager: AddManager, states: Sequence[Variable], steps: Sequence[Step]) -> list[Cpts]:
    """For each step, a CPT for every primed variable, and for the intermediates that they read."""
    unchanged = {state.primed: (state, manager.index(state)) for state in states}
    known: dict[tuple[Variable, tuple[float, float]], list[Cpt]] = {}

    @cache
    def cpt(variable: Variable, table: Add) -> Cpt:
        for earlier in (alike := known.setdefault((variable, table.bounds()), [])):
            if earlier.table and earlier.table.same_as(table):
                return earlier
        rows = table.leaves().tolist()
        widths = list(map(len, map(manager.outcomes, rows)))
        parents = manager.support(table)
        keeps = bool(parents) and variable in unchanged and unchanged[variable][1].same_as(table)
        alike.append(Cpt(variable, table, parents, rows, widths, keeps))
        return alike[-1]

    def tables(step: Step) -> dict[Variable, Add]:
        first, *later = step
        found = {primed: first.get(state, index) for primed, (state, index) in unchanged.items()}
        return found | {variable: table for stage in later for variable, table in stage.items()}

    return [{v: cpt(v, table) for v, table in tables(step).items()} for step in steps]


def variants_of(actions: Sequence[Cpts]) -> dict[Variable, list[Cpt]]:
    """The distinct CPTs of each variable, the commonest first."""
    variants: dict[Variable, list[Cpt]] = {variable: [] for variable in actions[0]}
    for cpt, _ in Counter(chain.from_iterable(map(dict.values, actions))).most_common():
        variants.setdefault(cpt.variable, []).append(cpt)
    return variants


def deferrals(
    states: Sequence[Variable], variants: Mapping[Variable, Sequence[Cpt]]
) -> dict[Variable, DeferredCpt]:
    """How to defer each next value that reads only the state, is unread, and usually changes."""
    plain, found = frozenset(states), {}
    read = frozenset().union(*[cpt.parents for cpts in variants.values() for cpt in cpts])
    for variable in (state.primed for state in states if state.primed not in read):
        cpts, count = variants[variable], len(variable.domain)
        if cpts[0].is_renaming or not all(cpt.parents <= plain for cpt in cpts):
            continue
        widths = dict(pair for cpt in cpts for pair in zip(cpt.rows, cpt.widths, strict=True))
        if len(widths) > 1:
            is_certain = max(widths.values()) == 1
            rows = list(map(float, range(count))) if is_certain else sorted(widths)
            axis = Variable(f"row of {variable.name}", Finite(tuple(range(len(rows)))))
            sizes = [widths.get(row, 1) for row in rows]
            cpt = Cpt(variable, None, frozenset([axis]), rows, sizes, is_renaming=is_certain)
            found[variable] = DeferredCpt(cpt, axis, len(rows) / count)
    return found
