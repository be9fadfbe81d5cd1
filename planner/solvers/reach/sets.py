"""Search on whole sets of states, as diagrams."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner.diagrams.space import Add, OutOfWork, Space, Step
from planner.factors.problem import Problem
from planner.model.variables import Variable

_MOST_LAYERS = 2000  # each costs a pass over all actions that no work counter sees


class _Image(NamedTuple):
    """Each relation, with the variables that no later one reads; then the next values' names."""

    relations: Sequence[tuple[Add, list[int]]]
    changed: Sequence[Variable]


class SetSearch:
    """Works in a space of its own, in which each state variable has its next value beside it."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        primed = {state.primed for state in problem.model.states}
        order = [
            x
            for v in problem.space.order
            if v not in primed
            for x in ([v, v.primed] if v.primed in primed else [v])
        ]
        self._space = Space(order, budget=problem.space.budget)
        self._relations: dict[tuple[Variable, Add], tuple[Add, frozenset[Variable]]] = {}
        self._images: list[tuple[Add, _Image]] = []
        self._layers: list[Add] = []

    @property
    def depth(self) -> int:
        return max(0, len(self._layers) - 1)

    def within(self, depth: int) -> Add:
        return self._problem.space.copy_of(self._layers[min(depth, self.depth)], self._space)

    def expand(self, depth: int) -> bool:
        problem = self._problem
        self._layers = self._layers or [self._copy(problem.first_states())]
        for action in problem.actions[len(self._images) :]:
            self._images.append(
                (self._copy(action.legal * (1 - problem.terminal)), self._image(action.step))
            )
        while self.depth < depth:
            if self.depth > _MOST_LAYERS:
                raise OutOfWork
            known = wider = self._layers[-1]
            frontier = known.restrict(1 - self._layers[-2]) if self.depth else known
            for taken, image in self._images:
                wider = wider.maximum(self._successors(frontier * taken, image))
            if wider.same_as(known):
                return True
            self._layers.append(wider)
            self._space.store.sweep()
        return False

    def _successors(self, states: Add, image: _Image) -> Add:
        for relation, finished in image.relations:
            states = (states * relation).max_out(finished)
        space = self._space
        return space.expectation(
            states, [{state.primed: space.index(state) for state in image.changed}]
        )

    def _image(self, step: Step) -> _Image:
        """A variable that keeps its value needs no relation, unless another draw reads its next value."""
        first, *later = step
        tables = {variable: table for stage in reversed(later) for variable, table in stage.items()}
        temporary = {*tables, *first} - {state.primed for state in first}
        tables |= {
            state.primed: table for state, table in first.items() if state.primed not in tables
        }
        relations = []
        for variable, table in reversed(tables.items()):
            relation, reads = self._relation(variable, table)
            finished = temporary & {variable, *reads}
            temporary -= finished
            relations.append((relation, [self._space.numbers[v] for v in finished]))
        unread = [self._space.numbers[variable] for variable in temporary]
        needed = [
            (relation, done)
            for relation, done in reversed(relations)
            if done or not relation.equals(1)
        ]
        return _Image([(self._space.one, unread), *needed], list(first))

    def _relation(self, variable: Variable, table: Add) -> tuple[Add, frozenset[Variable]]:
        if (variable, table) not in self._relations:
            supports = self._problem.space.supports(table, variable)
            cases = [self._space.index(variable).relabel(support) for support in supports]
            relation = self._copy(table.relabel(np.arange(len(cases), dtype=float))).mix(cases)
            self._relations[variable, table] = relation, self._space.support(relation)
        return self._relations[variable, table]

    def _copy(self, f: Add) -> Add:
        return self._space.copy_of(f, self._problem.space)
