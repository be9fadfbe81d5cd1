"""One step forward in time, for sets of states or for distributions over them."""

from collections.abc import Sequence
from typing import NamedTuple

from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, AddManager, Step
from planner.model.variables import Variable


class Image(NamedTuple):
    """Each relation, with the variables that no later one reads; then the next values' names."""

    relations: Sequence[tuple[Add, list[int]]]
    changed: Sequence[Variable]


class Forward:
    """Works in a space of its own, in which each state variable has its next value beside it."""

    def __init__(self, problem: Problem, weighs: bool = False) -> None:
        self._problem, self._weighs = problem, weighs
        self.primed = {state.primed for state in problem.model.states}
        self.manager = AddManager(
            self.with_next_values(problem.manager.order), budget=problem.manager.budget
        )
        self._relations: dict[tuple[Variable, Add], tuple[Add, frozenset[Variable]]] = {}

    def with_next_values(self, order: Sequence[Variable]) -> list[Variable]:
        others = [variable for variable in order if variable not in self.primed]
        return [x for v in others for x in ([v, v.primed] if v.primed in self.primed else [v])]

    def copy(self, f: Add) -> Add:
        """Of a diagram in the problem's space."""
        return self.manager.copy_of(f, self._problem.manager)

    def after(self, states: Add, image: Image) -> Add:
        for relation, finished in image.relations:
            states *= relation
            states = states.sum_out(finished) if self._weighs else states.max_out(finished)
        manager = self.manager
        return manager.expectation(
            states, [{state.primed: manager.index(state) for state in image.changed}]
        )

    def image(self, step: Step) -> Image:
        """A variable that keeps its value needs no relation, unless another draw reads its next value."""
        first, *later = step
        tables = {variable: table for stage in reversed(later) for variable, table in stage.items()}
        temporary = {*tables, *first} - {state.primed for state in first}
        tables |= {
            state.primed: table for state, table in first.items() if state.primed not in tables
        }
        relations = []
        for variable, table in reversed(tables.items()):
            relation, reads = self.relation(variable, table)
            finished = temporary & {variable, *reads}
            temporary -= finished
            relations.append((relation, [self.manager.numbers[v] for v in finished]))
        unread = [self.manager.numbers[variable] for variable in temporary]
        needed = [
            (relation, done)
            for relation, done in reversed(relations)
            if done or not relation.equals(1)
        ]
        return Image([(self.manager.one, unread), *needed], list(first))

    def relation(self, variable: Variable, table: Add) -> tuple[Add, frozenset[Variable]]:
        """The chance of the variable's value, or whether it has one; and what that reads."""
        if (variable, table) not in self._relations:
            rows = list(map(self._problem.manager.outcomes, table.leaves()))
            rows = rows if self._weighs else [[(value, 1.0) for value, _ in row] for row in rows]
            relation = self.manager.relation(variable, self.copy(table), rows)
            self._relations[variable, table] = relation, self.manager.support(relation)
        return self._relations[variable, table]
