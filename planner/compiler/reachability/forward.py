"""The forward image of a set of states, or of a distribution over them."""

from collections.abc import Mapping, Sequence, Set
from typing import Literal, NamedTuple

from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, AddManager, Step
from planner.model.variables import Variable

Kind = Literal["sets", "probabilities", "densities"]
"""Densities are taken against the uniform distribution, so many variables cause no underflow."""


class Image(NamedTuple):
    """A schedule of relations, each with the variables that no later one reads."""

    relations: Sequence[tuple[Add, list[int]]]
    changed: Sequence[Variable]


class Forward:
    """Takes images of one kind of diagram. Each state variable needs its next value beside it, so
    this has a manager of its own, unless the problem's serves `in_place`."""

    def __init__(self, problem: Problem, kind: Kind = "sets", in_place: bool = False) -> None:
        self._problem, self._kind, own = problem, kind, problem.manager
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

    def initial_factors(self) -> list[Add]:
        """Diagrams whose product is the initial belief."""
        start = self._problem.start
        assert start
        relations = [self._relation(*draw)[0] for stage in start.step for draw in stage.items()]
        return [self.copy(start.weight), *relations]

    def after(self, states: Add, image: Image) -> Add:
        for relation, finished in image.relations:
            states = self._eliminated(states * relation, finished)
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

    def _eliminated(self, f: Add, numbers: list[int]) -> Add:
        if self._kind != "densities":
            return f.max_out(numbers) if self._kind == "sets" else f.sum_out(numbers)
        stage = {v: self.manager.uniform(v) for v in (self.manager.variables[n] for n in numbers)}
        return self.manager.expectation(f, [stage]) if stage else f

    def _relation(self, variable: Variable, table: Add) -> tuple[Add, frozenset[Variable]]:
        """The probability or possibility of the variable's value, and the variables it reads."""
        if (variable, table) not in self._relations:
            rows = list(map(self._problem.manager.outcomes, table.leaves()))
            scale = len(variable.domain) if self._kind == "densities" else 1
            rows = [[(x, 1.0 if self._kind == "sets" else p * scale) for x, p in r] for r in rows]
            relation = self.manager.relation(variable, self.copy(table), rows)
            self._relations[variable, table] = relation, self.manager.support(relation)
        return self._relations[variable, table]
