"""The backup on a table for a model with symmetries that move actions, such as a ring.

If a symmetry takes action a to b, then b is worth in a state's image what a is worth in the state.
So only the first action of each orbit is backed up, and the value of an orbit of states is the best
result in any of its members.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.algebra import ValueBounds
from planner.diagrams.manager import TIE, Add
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Table
from planner.diagrams.table.program import Forecast, least_forecast
from planner.diagrams.table.schedule import strides_of
from planner.diagrams.table.values import TableValues
from planner.mdp.backups import Backup, Rule
from planner.mdp.bellman.finite import BackedUp, FiniteBellman, FiniteRule
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.rounding import DenseRounding
from planner.mdp.bellman.table import TablePlanner
from planner.mdp.symmetry import is_worth_a_look
from planner.model.mdp import Model
from planner.model.quotient import orbit_numbers
from planner.model.variables import Variable, size_of
from planner.solution.interfaces import NO_ACTION
from planner.solution.summary import SymmetryFigures

Renaming: TypeAlias = Mapping[Variable, Variable]
Orbit: TypeAlias = dict[int, Renaming]
"""Actions, each with a symmetry that takes the first one to it."""

_COST_PER_STATE, _BYTES_PER_STATE = 30, 16  # for each batch, beyond those of its own table


class Tuning(NamedTuple):
    least_gain: float = 2  # the factor by which the actions must get fewer
    most_actions_with_ties: int = 500
    most_pairs_with_ties: float = 2**22  # of states and actions


TUNING = Tuning()


def can_list_ties(model: Model) -> bool:
    count = len(model.action_names)
    return (
        count <= TUNING.most_actions_with_ties
        and count * model.state_count <= TUNING.most_pairs_with_ties
    )


class OrbitPlanner(TablePlanner):
    """Looks for symmetries once a table is in reach, and plans a plain table if they do not pay."""

    def __init__(self, states: FiniteStates) -> None:
        super().__init__(states)
        self._uses_orbits, self._lists_ties = False, bool(states.whole.model.ties)
        self._is_asked = self._lists_ties or states.options.symmetry == "on"

    def forecast(self, most_cost: float) -> Forecast:
        problem = self._states.problem
        count = size_of(problem.states)
        least, self._uses_orbits = least_forecast(count, len(problem.actions)), False
        if not (self.fits(least) and least.cost <= most_cost and self._batches):
            return super().forecast(most_cost)
        each = [planner.forecast(most_cost) for _, planner in self._batches]
        cost = sum(forecast.cost + _COST_PER_STATE * count for forecast in each)
        size = sum(forecast.bytes + _BYTES_PER_STATE * count for forecast in each)
        if self.fits(forecast := Forecast(cost, size)):
            self._uses_orbits = self._is_asked or cost < super().forecast(cost).cost
        return forecast if self._uses_orbits else super().forecast(most_cost)

    def bellman(self) -> FiniteBellman[Table]:
        if not self._uses_orbits:
            return super().bellman()
        return OrbitBellman(self._states, self._symmetries[0], self._batches)

    def is_called_for(self) -> bool:
        """Whether orbits or tied actions are asked for, and can be had."""
        if self._is_asked:
            self.forecast(math.inf)
        return self._uses_orbits

    @cached_property
    def _is_worth_a_look(self) -> bool:
        """Not so if the plain table is smaller, as it leaves out variables that affect no reward."""
        states, options = self._states, self._states.options
        is_whole = len(states.problem.states) == len(states.whole.states)
        is_open = is_whole and not options.approximates
        return is_open and is_worth_a_look(states.whole.model, states.criterion, options)

    @cached_property
    def _symmetries(self) -> tuple[list[Renaming], list[Orbit]]:
        """The generators, and the orbits of the actions in declared order."""
        from planner.compiler.symmetry.group import symmetries
        from planner.compiler.symmetry.signatures import alike_variables

        states, model = self._states, self._states.whole.model
        count = len(model.actions)
        if not (self._is_worth_a_look and alike_variables(model)):
            return [], [{action: {}} for action in range(count)]
        generators, firsts = symmetries(model, states.manager.budget)
        orbits, seen = [], set[int]()
        for first in (action for action in range(count) if action not in seen):
            orbit: Orbit = {first: {state: state for state in model.states}}
            waiting = [first]
            for action in waiting:
                for names, images in generators:
                    if (image := int(images[action])) not in orbit:
                        orbit[image] = {v: names.get(x, x) for v, x in orbit[action].items()}
                        waiting.append(image)
            orbit |= {a: orbit[firsts[a]] for a in range(count) if firsts[a] in orbit}
            orbits.append(orbit)
            seen |= orbit.keys()
        return [generator.states for generator in generators], orbits

    @cached_property
    def _batches(self) -> list[tuple[list[Orbit], TablePlanner]]:
        """Orbits that share one table program; or none, if a plain table is better. A program tells
        only the first of its best actions, so each orbit must lie wholly before the next."""
        states, options = self._states, self._states.options
        if states.is_evaluation or states.depend_on_horizon:
            return []
        if not (self._lists_ties or self._is_worth_a_look):
            return []
        generators, orbits = self._symmetries
        gain = 1 if options.symmetry == "on" else TUNING.least_gain
        pays = generators and gain * len(orbits) <= len(states.whole.actions)
        if not (self._lists_ties or pays):
            return []
        batches: list[list[Orbit]] = []
        for orbit in orbits:
            fitting = (b for b in batches if max(b[-1]) < min(orbit) and not self._lists_ties)
            if not (batch := next(fitting, [])):
                batches.append(batch)
            batch.append(orbit)
        return [(batch, self._planner_for(batch)) for batch in batches]

    def _planner_for(self, batch: Sequence[Orbit]) -> TablePlanner:
        """The reachable states need not be symmetric, so the problem is not simplified on them."""
        part, whole = copy.copy(self._states), self._states.whole
        part.problem = replace(whole, actions=[whole.actions[min(orbit)] for orbit in batch])
        return TablePlanner(part)


class _Batch(NamedTuple):
    orbits: Sequence[Orbit]
    bellman: FiniteBellman[Table]
    has_choice: NDArray[np.bool_]  # whether any of its actions is legal


class _LazyRule:
    """Under a discount, only the last backup's actions are ever worked out."""

    def __init__(self, make: Callable[[], FiniteRule]) -> None:
        self._make = make

    @cached_property
    def _rule(self) -> FiniteRule:
        return self._make()

    def same_as(self, other: Any) -> bool:
        if not isinstance(other, _LazyRule):
            return False
        mine, theirs = (each.export_cheaply() for each in (self, other))
        return all(
            np.array_equal(getattr(mine, x), getattr(theirs, x)) for x in ("leaves", "codes")
        )

    def export(self) -> StoredDiagram:
        return self._rule.export()

    def export_cheaply(self) -> StoredDiagram | StoredTable:
        return self._rule.export_cheaply()


class OrbitBellman(FiniteBellman[Table]):
    """Its values and actions are those of a plain table. If the model has `ties`, a leaf of the
    policy stands for all the best actions."""

    def __init__(
        self,
        states: FiniteStates,
        generators: Sequence[Renaming],
        batches: Sequence[tuple[Sequence[Orbit], TablePlanner]],
    ) -> None:
        manager, whole = states.manager, states.whole
        self._axes = axes = [
            variable for variable in manager.order if variable in set(whole.states)
        ]
        super().__init__(states, TableValues(manager, axes, states.threads))
        self._rounding = DenseRounding(whole, self.algebra)
        self._batches = []
        for orbits, planner in batches:
            legal = manager.dense_sum([whole.actions[min(orbit)].legal for orbit in orbits], axes)
            with manager.everywhere():
                self._batches.append(_Batch(orbits, planner.bellman(), legal > 0))
        turns = [[axes.index(names.get(v, v)) for v in axes] for names in generators]
        self._orbit_of = orbit_numbers([len(axis.domain) for axis in axes], turns).astype(np.intp)
        # An orbit that has no solved state takes the result of one that has, and widens no bound.
        self._is_solved = manager.dense_sum([states.solved_set], axes) > 0
        solved = np.flatnonzero(self._is_solved)
        self._members = np.full(self._orbit_of.max() + 1, solved[0])
        self._members[self._orbit_of[solved]] = solved
        self._last, self._rules = Table(np.zeros(1)), list[_LazyRule]()
        if generators:
            states.symmetry = SymmetryFigures(
                description="states that a symmetry maps to each other share their backup",
                states=len(self._members),
                actions=sum(len(batch.orbits) for batch in self._batches),
            )

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        self._rules.clear()
        return super().backup(value, steps, rule)._replace(rule=self._rules[0])

    def greedy(self, value: Table) -> BackedUp[Table]:
        future, asymmetry = self._symmetric(value)
        with self._manager.everywhere():
            parts = [batch.bellman.greedy(future) for batch in self._batches]
        best = np.full(len(self._members), -math.inf)
        for part in parts:
            np.maximum.at(best, self._orbit_of, part.value.values)
        best = best[self._orbit_of[self._members]]
        self._last = result = Table(best[self._orbit_of], Table(best).bounds())
        self._rules.append(_LazyRule(lambda: FiniteRule(self._manager, self._policy(best, parts))))
        size = max(self._rounding.floor, *map(abs, self.algebra.finite_range(result)))
        rounding = self._rounding.of(future, result) + TIE * size + asymmetry
        return BackedUp(result, self._manager.zero, rounding)

    def follow(self, value: Table, actions: Add | None) -> BackedUp[Table]:
        raise AssertionError("a given policy need not be symmetric")

    def cost(self) -> float:
        extra = _COST_PER_STATE * len(self._orbit_of)
        return sum(batch.bellman.cost() + extra for batch in self._batches)

    def _symmetric(self, value: Table) -> tuple[Table, float]:
        """A value from elsewhere with one number for each orbit, and how far that has moved it."""
        if value is self._last or len(value.values) == 1:
            return value, 0.0
        values = value.values[self._members][self._orbit_of]
        ends = self.algebra.difference(*(Table(x[self._is_solved]) for x in (values, value.values)))
        return Table(values), max(map(abs, ends))

    def _policy(self, best: NDArray[np.float64], parts: Sequence[BackedUp[Table]]) -> StoredTable:
        """Each action is among the best in the images of the states where its orbit's first is."""
        manager, count = self._manager, len(self.states.whole.actions)
        enough = (best - TIE * np.maximum(abs(best), self._rounding.floor))[self._orbit_of]
        sources: dict[int, tuple[Renaming, Any]] = {}
        for batch, part in zip(self._batches, parts, strict=True):
            tied = np.flatnonzero((part.value.values >= enough) & batch.has_choice)
            choices = self._entries(part.actions, tied)
            for number, orbit in enumerate(batch.orbits):
                halves = np.divmod(tied[choices == number], size_of(self._halves[1]))
                sources |= {action: (names, halves) for action, names in orbit.items()}
        ties, codes = self.states.whole.model.ties, np.zeros(len(enough), np.min_scalar_type(count))
        are_best = np.zeros((len(codes) if ties else 0, count), bool)
        leaves = list(range(NO_ACTION, count))
        for action, (names, (high, low)) in sorted(sources.items(), reverse=True):
            first, second = (self._places(half, names) for half in self._halves)
            if ties:
                are_best[first[high] + second[low], action] = True
            else:
                codes[first[high] + second[low]] = action - NO_ACTION
        if ties:
            keys = np.packbits(are_best, axis=1)
            _, rows, codes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
            leaves = [ties.leaf(np.flatnonzero(row).tolist()) for row in are_best[rows]]
            codes = codes.astype(np.min_scalar_type(len(leaves)))
        axes = np.array([manager.numbers[state] for state in self._axes], np.int32)
        return StoredTable(manager.arities, axes, np.array(leaves, float), codes)

    def _entries(self, f: Add | StoredTable, places: NDArray[np.intp]) -> NDArray[np.float64]:
        if isinstance(f, Add):
            return self._manager.dense_sum([f], self._axes)[places]
        return np.asarray(f.leaves[f.codes[places]])

    @cached_property
    def _halves(self) -> tuple[list[Variable], list[Variable]]:
        middle = len(self._axes) // 2
        return self._axes[:middle], self._axes[middle:]

    def _places(self, half: Sequence[Variable], names: Renaming) -> NDArray[np.intp]:
        """For each joint value of half of the axes, its part of the place of the state's image."""
        strides, places = strides_of(self._axes), np.zeros(1, np.intp)
        for axis in half:
            steps = np.arange(len(axis.domain)) * strides[names.get(axis, axis)]
            places = np.add.outer(places, steps).ravel()
        return places
