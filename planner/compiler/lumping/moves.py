"""Where each action leads, as a shift from the class of each group's value to the next one's."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Generic, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from planner.compiler.lumping.groups import WORK_OF_A_CALL, Group
from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, AddManager
from planner.model.variables import Variable

Outcomes: TypeAlias = tuple[tuple[int, Fraction | int], ...]
"""Numbers with their probabilities. Those are exact, so that rounding splits no class."""

Cpts: TypeAlias = tuple[tuple[Variable, Add], ...]

T = TypeVar("T", bound=Hashable)


class _Numbering(Generic[T]):
    def __init__(self, first: T) -> None:
        self.items, self._numbers = [first], {first: 0}

    def number(self, item: T) -> int:
        if (number := self._numbers.setdefault(item, len(self.items))) == len(self.items):
            self.items.append(item)
        return number


class Moves:
    """The problem's diagrams over the groups' joint values, and the classes of those values.

    A move tells, for each group, how the number of its class changes. Two actions that have the
    same move in a state lead from there to the same classes, with the same probabilities.
    """

    def __init__(self, problem: Problem, groups: Sequence[Group]) -> None:
        self.source, self.groups = problem.manager, {group.joint: group for group in groups}
        order = [*self.groups, *problem.manager.order]
        self.manager = manager = AddManager(order, budget=problem.manager.budget)
        self.classes = {joint: np.zeros(len(joint.domain), np.int64) for joint in self.groups}
        self.counts = dict.fromkeys(self.groups, 1)  # of the classes
        self._decoding = manager.transition(
            {v: self.of_values(g.joint, x) for g in groups for v, x in g.members.items()}
        )
        self.translated = cache(self._translated)
        self._successors, self._row = cache(self._successors_under), cache(self._exact_row)
        self._shifts, self._moves = cache(self._shifts_under), cache(self._moves_of)
        self._shift_numbers = _Numbering[tuple[Variable, Outcomes] | None](None)
        self._move_numbers = _Numbering[tuple[int, ...]](())
        self._cpts = [
            {
                group.joint: cpts
                for group in groups
                if (cpts := tuple((v, step[v]) for v in group.members if v in step))
            }
            for step in (action.step[0] for action in problem.actions)
        ]

    def changed_by(self, action: int) -> frozenset[Variable]:
        return frozenset(self._cpts[action])

    def version(self, action: int) -> tuple[int, ...]:
        """This stays the same for as long as the action's moves do."""
        return tuple(map(self.counts.__getitem__, self._cpts[action]))

    def of(self, action: int) -> Add:
        """The number of the action's move in each state. Move 0 stays in the same classes."""
        return self._moves(action, self.version(action))

    def outcomes(self, strides: Mapping[Variable, int]) -> Callable[[int], list[tuple[int, float]]]:
        """Tells how far a move leads in a table with these strides, with each probability."""

        @cache
        def of_shift(number: int) -> list[tuple[int, float]]:
            joint, row = cast("tuple[Variable, Outcomes]", shifts[number])
            return [(strides[joint] * shift, float(p)) for shift, p in row]

        @cache
        def of_move(move: int) -> list[tuple[int, float]]:
            found = [(0, 1.0)]
            for row in map(of_shift, moves[move]):
                found = [(offset + step, p * q) for offset, p in found for step, q in row]
            return found

        shifts, moves = self._shift_numbers.items, self._move_numbers.items
        return of_move

    def of_values(self, joint: Variable, values: NDArray[np.int64]) -> Add:
        return self.manager.from_dense(values.astype(float), [joint])

    def _translated(self, f: Add) -> Add:
        return self.manager.copy_of(f, self.source).expect(self._decoding)

    def _moves_of(self, action: int, _version: tuple[int, ...]) -> Add:
        shifts = [
            self._shifts(joint, cpts, self.counts[joint])
            for joint, cpts in self._cpts[action].items()
            if self.counts[joint] > 1
        ]
        cells, columns = self.manager.partition([self.manager.zero, *shifts])
        self.manager.budget.tick(WORK_OF_A_CALL * len(columns[0]))
        rows = np.array(columns, np.int64).T.tolist()
        numbers = [self._move_numbers.number(tuple(filter(None, row))) for row in rows]
        return cells.relabel(np.array(numbers, float))

    def _shifts_under(self, joint: Variable, cpts: Cpts, _version: int) -> Add:
        (cells, successors), classes = self._successors(joint, cpts), self.classes[joint].tolist()
        self.manager.budget.tick(WORK_OF_A_CALL * len(successors))
        numbers = []
        for value, outcomes in successors:
            chances: dict[int, Fraction | int] = defaultdict(int)
            for successor, chance in outcomes:
                chances[classes[successor] - classes[value]] += chance
            shift = None if chances.keys() == {0} else (joint, tuple(sorted(chances.items())))
            numbers.append(self._shift_numbers.number(shift))
        return cells.relabel(np.array(numbers, float))

    def _successors_under(
        self, joint: Variable, cpts: Cpts
    ) -> tuple[Add, list[tuple[int, Outcomes]]]:
        """Numbered regions, each with the group's value there and the values that follow it."""
        members, manager = self.groups[joint].members, self.manager
        tables = [manager.index(joint), *[self.translated(table) for _, table in cpts]]
        cells, columns = manager.partition(tables)
        manager.budget.tick((WORK_OF_A_CALL + len(members)) * (len(columns[0]) + len(joint.domain)))
        settings = np.array(list(members.values())).T.tolist()
        numbers = {tuple(setting): number for number, setting in enumerate(settings)}
        places, successors = [list(members).index(variable) for variable, _ in cpts], []
        for value, *rows in np.array(columns, np.int64).T.tolist():
            drawn: list[Outcomes] = [((position, 1),) for position in settings[value]]
            for place, row in zip(places, rows, strict=True):
                drawn[place] = self._row(row)
            # Only an action that is not taken can lead out of the solved states.
            outcomes = [
                (numbers.get(positions, value), math.prod(p for p in chances if p != 1))
                for positions, chances in (zip(*x, strict=True) for x in itertools.product(*drawn))
            ]
            successors.append((value, tuple(outcomes)))
        return cells, successors

    def _exact_row(self, row: int) -> Outcomes:
        if row >= 0:
            return ((row, 1),)
        outcomes = [(value, Fraction(p)) for value, p in self.source.outcomes(row)]
        total = sum(p for _, p in outcomes)
        return tuple((value, p / total) for value, p in outcomes)
