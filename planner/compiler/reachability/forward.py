"""The forward image of a set of states, or of a distribution over them."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, AddManager, Step
from planner.model.variables import Variable


class Image(NamedTuple):
    """A schedule of relations, each with the variables that no later one reads."""

    relations: Sequence[tuple[Add, list[int]]]
    changed: Sequence[Variable]


class Forward:
    """Takes images of sets or, if it `weighs`, of distributions. Each state variable needs its next
    value beside it, so this has a manager of its own, unless the problem's serves `in_place`."""

    def __init__(self, problem: Problem, weighs: bool = False, in_place: bool = False) -> None:
        self._problem, self._weighs, own = problem, weighs, problem.manager
        self.primed = {state.primed for state in problem.model.states}
        order = self.with_next_values(own.order)
        self.manager = own if in_place else AddManager(order, budget=own.budget)
        self._relations: dict[tuple[Variable, Add], tuple[Add, frozenset[Variable]]] = {}

    def with_next_values(self, order: Sequence[Variable]) -> list[Variable]:
        others = [variable for variable in order if variable not in self.primed]
        return [x for v in others for x in ([v, v.primed] if v.primed in self.primed else [v])]

    def copy(self, f: Add) -> Add:
        """Bring a diagram of the problem's manager into this one."""
        source = self._problem.manager
        return f if source is self.manager else self.manager.copy_of(f, source)

    def initial_factors(self, as_density: bool = False) -> list[Add]:
        """Diagrams whose product is the initial belief, or its density against the uniform one."""
        start = self._problem.start
        assert start
        factors = [self.copy(start.weight)]
        for variable, table in (pair for stage in start.step for pair in stage.items()):
            relation, _ = self._relation(variable, table)
            factors.append(relation * len(variable.domain) if as_density else relation)
        return factors

    def after(self, states: Add, image: Image) -> Add:
        for relation, finished in image.relations:
            states *= relation
            states = states.sum_out(finished) if self._weighs else states.max_out(finished)
        unpriming = {state.primed: self.manager.index(state) for state in image.changed}
        return self.manager.expectation(states, [unpriming])

    def image(self, step: Step) -> Image:
        """The image of a step. An unchanged variable needs a relation only if a draw reads it."""
        first, *later = step
        tables = {variable: table for stage in reversed(later) for variable, table in stage.items()}
        temporary = {*tables, *first} - {state.primed for state in first}
        for state, table in first.items():
            tables.setdefault(state.primed, table)
        return self.image_of(tables, temporary, list(first))

    def image_of(
        self, tables: Mapping[Variable, Add], temporary: Set[Variable], changed: Sequence[Variable]
    ) -> Image:
        """Schedule the CPTs in their order. A `temporary` variable goes after its last reader."""
        numbers, relations = self.manager.numbers, []
        for variable, table in reversed(list(tables.items())):
            relation, reads = self._relation(variable, table)
            finished = temporary & {variable, *reads}
            temporary -= finished
            if finished or not relation.equals(1):
                relations.append((relation, [numbers[v] for v in finished]))
        unread = [numbers[variable] for variable in temporary]
        return Image([(self.manager.one, unread), *reversed(relations)], changed)

    def _relation(self, variable: Variable, table: Add) -> tuple[Add, frozenset[Variable]]:
        """The probability or possibility of the variable's value, and the variables it reads."""
        if (variable, table) not in self._relations:
            rows = list(map(self._problem.manager.outcomes, table.leaves()))
            rows = rows if self._weighs else [[(value, 1.0) for value, _ in row] for row in rows]
            relation = self.manager.relation(variable, self.copy(table), rows)
            self._relations[variable, table] = relation, self.manager.support(relation)
        return self._relations[variable, table]
