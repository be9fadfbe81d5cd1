"""A policy and values that were found for a quotient, in terms of the user's variables and actions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from planner.diagrams.algebra import Diagram
from planner.diagrams.counts import joint_value, looked_up, rank_of
from planner.diagrams.manager import Add, AddManager, Budget, OutOfWork, allowance, where
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd.piecewise import Point
from planner.model.quotient import Quotient, TieSets, multiset_count
from planner.model.variables import Finite, Variable
from planner.runtime.errors import InputError
from planner.solution.interfaces import (
    NO_ACTION,
    Controller,
    Decisions,
    Indices,
    Policy,
    States,
    ValueFunction,
)
from planner.solution.stages import DiagramValues

_MOST_WORK = 3e7  # for one diagram over the user's variables
_FEW_PAIRS, _PAIRS_AT_ONCE = 2**12, 2**18  # of states and actions


@dataclass(frozen=True, eq=False)
class Lifting:
    """A chain of quotients, from the user's model to the one that was solved."""

    quotients: Sequence[Quotient]
    error: float  # what the rounding of their chances may add to a value
    ties: TieSets

    @cached_property
    def variables(self) -> list[Variable]:
        """Stand-ins for the state variables of the last quotient."""
        last = self.quotients[-1]
        sizes = [multiset_count(len(group), last.local_states(group)) for group in last.groups]
        return _stand_ins(sizes)

    def levels(self, states: States) -> list[Indices]:
        """The states themselves, and then their images in each quotient."""
        found = [np.asarray(states, np.int64).reshape(-1, len(self.quotients[0].arities))]
        for quotient in self.quotients:
            found.append(quotient.states(found[-1]))
        return found

    def images(self, levels: Sequence[Indices], places: Indices, actions: Indices) -> Indices:
        for quotient, rows in zip(self.quotients, levels, strict=False):
            actions = quotient.actions(rows, places, actions)
        return actions

    def decisions(self, states: States, decide: Callable[[Indices], Decisions]) -> Decisions:
        """In each state, the first declared action whose image the quotient's policy picks."""
        levels, count = self.levels(states), len(self.quotients[0].starts)
        leaves = decide(levels[-1]).actions
        chosen, first = np.full(len(leaves), NO_ACTION), 0
        waiting = np.flatnonzero(leaves != NO_ACTION)
        while len(waiting) and first < count:
            # Most states find their action early, so the first rounds try few.
            more = min(_PAIRS_AT_ONCE, _FEW_PAIRS + first * len(waiting)) // len(waiting)
            actions = np.arange(first, min(count, first + 1 + more))
            images = self.images(levels, waiting[:, None], actions)
            allowed = self.ties.picks(leaves[waiting, None], images)
            is_found = allowed.any(axis=1)
            chosen[waiting[is_found]] = first + allowed[is_found].argmax(axis=1)
            waiting, first = waiting[~is_found], first + len(actions)
        return Decisions(chosen, [()] * len(chosen))

    def diagram(self, stored: Diagram, is_policy: bool = False) -> StoredDiagram:
        """The quotient's diagram as one over the user's variables."""
        try:
            with allowance(budget := Budget(), _MOST_WORK):
                lifter = DiagramLifter(self, budget)
                return lifter.export((lifter.policy if is_policy else lifter.function)(stored))
        except (OutOfWork, MemoryError):
            raise InputError(
                "this was solved by counting interchangeable objects, and is too large as a "
                "diagram over their own variables; simulate works on it, and so does query "
                "without --all-actions"
            ) from None


def _stand_ins(arities: Sequence[int]) -> list[Variable]:
    return [Variable(str(place), Finite(range(arity))) for place, arity in enumerate(arities)]


class DiagramLifter:
    """Makes ADDs over the user's variables, in which the variables of each object are adjacent."""

    def __init__(self, lifting: Lifting, budget: Budget) -> None:
        self._quotients, order = lifting.quotients, list(range(len(lifting.variables)))
        for quotient in reversed(self._quotients):
            order = [variable for n in order for each in quotient.groups[n] for variable in each]
        self._ties, variables = lifting.ties, _stand_ins(self._quotients[0].arities)
        self.manager = AddManager(variables, [variables[n] for n in order], budget)
        self._levels = [list(map(self.manager.index, variables))]  # the value of each variable
        for level, quotient in enumerate(self._quotients):
            local = [[self._joint(level, each) for each in group] for group in quotient.groups]
            counts = map(quotient.local_states, quotient.groups)
            self._levels.append(list(map(rank_of, local, counts)))

    def export(self, f: Add) -> StoredDiagram:
        return self.manager.export(f)

    def function(self, stored: Diagram) -> Add:
        assert isinstance(stored, StoredDiagram)
        made = {~n: self.manager.constant(leaf) for n, leaf in enumerate(stored.leaves.tolist())}

        def along(target: int, offset: float, scale: float) -> Add:
            return made[target] * scale + offset if stored.is_affine else made[target]

        for node, test in enumerate(stored.tests.tolist()):
            edges = [stored.edge(node, value) for value in range(stored.arities[test])]
            made[node] = self._levels[-1][test].mix([along(*edge) for edge in edges])
        return along(*stored.root_edge)

    def policy(self, stored: Diagram) -> Add:
        leaf = self.function(stored)
        leaves, count = leaf.leaves().astype(np.int64), self._quotients[-1].action_count
        allowed = self._ties.picks(leaves[:, None], np.arange(count)).astype(np.int64).ravel()
        row = leaf.relabel(count * np.arange(len(leaves), dtype=float))
        chosen = self.manager.constant(NO_ACTION)
        for action, image in reversed(list(enumerate(self._images(0)))):
            chosen = where(looked_up(row + image, allowed), self.manager.constant(action), chosen)
        return chosen

    def _joint(self, level: int, variables: Sequence[int]) -> Add:
        arities = [self._quotients[level].arities[variable] for variable in variables]
        values = [self._levels[level][variable] for variable in variables]
        return joint_value(values, arities) if variables else self.manager.zero

    def _images(self, level: int) -> list[Add]:
        """For each action of the model at this level, its image in the last quotient."""
        quotient = self._quotients[level]
        table = np.array(quotient.images)
        images = [
            looked_up(self._joint(level, quotient.variables_named_by(action)) + start, table)
            for action, start in enumerate(quotient.starts)
        ]
        if level + 1 == len(self._quotients):
            return images
        later = self._images(level + 1)
        return [image.mix(later) for image in images]


@dataclass(frozen=True, eq=False)
class LiftedValues(ValueFunction):
    lifting: Lifting
    inner: ValueFunction

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        return self.inner.at(self.lifting.levels(states)[-1], steps_to_go)

    def diagram(self, steps_to_go: int | None = None) -> Diagram:
        return self.lifting.diagram(self.inner.diagram(steps_to_go))

    def of_actions(self, states: States, steps_to_go: int | None) -> Iterator[dict[int, float]]:
        """For each state, the values of its legal actions, if the quotient's are stored."""
        levels = self.lifting.levels(states)
        actions = np.arange(len(self.lifting.quotients[0].starts))
        for place, q in enumerate(cast(Any, self.inner).of_actions(levels[-1], steps_to_go)):
            images = self.lifting.images(levels, np.array(place), actions).tolist()
            yield {action: q[image] for action, image in enumerate(images) if image in q}

    def error_at(self, steps_to_go: int) -> float:
        if not isinstance(self.inner, DiagramValues):
            return math.inf
        return self.inner.stages.at(steps_to_go).error_bound + self.lifting.error


@dataclass(eq=False)
class LiftedPolicy(Policy):
    lifting: Lifting
    inner: Policy
    _lifted: dict[tuple[Diagram, bool], StoredDiagram] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.has_diagram = self.inner.has_diagram

    @property
    def is_empty(self) -> bool:
        return self.inner.is_empty

    def controller(self, episodes: int, is_external: bool = False) -> Controller:
        return _LiftedController(self.lifting, self.inner.controller(episodes, is_external))

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        return self.lifting.decisions(states, lambda rows: self.inner.decide(rows, steps_to_go))

    def diagram(self, steps_to_go: int | None = None) -> Diagram:
        return self._diagram(self.inner.diagram(steps_to_go), is_policy=True)

    def diagram_in_use(self, steps_to_go: float) -> Diagram:
        return self._diagram(self.inner.diagram_in_use(steps_to_go), is_policy=True)

    def solved_states(self, steps_to_go: int | None = None) -> StoredDiagram | None:
        solved = self.inner.solved_states(steps_to_go)
        return solved and self._diagram(solved, is_policy=False)

    def _diagram(self, stored: Diagram, is_policy: bool) -> StoredDiagram:
        """The last diagram of each kind is kept, as neighbouring stages often share it."""
        if (key := (stored, is_policy)) not in self._lifted:
            self._lifted = {old: f for old, f in self._lifted.items() if old[1] != is_policy}
            self._lifted[key] = self.lifting.diagram(stored, is_policy)
        return self._lifted[key]


class _LiftedController(NamedTuple):
    lifting: Lifting
    inner: Controller

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        return self.lifting.decisions(states, lambda x: self.inner.act(episodes, x, steps_to_go))

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        """The next state tells all that this policy needs."""
