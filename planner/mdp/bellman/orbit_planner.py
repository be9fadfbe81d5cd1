"""Decide whether a table is backed up by orbits, and which actions then share a program."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from planner.diagrams.table.dense import Table
from planner.diagrams.table.plan import MOST_ENTRIES
from planner.diagrams.table.program import Forecast, ProgramBuilder, least_forecast
from planner.mdp.bellman.finite import FiniteBellman
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.table import TablePlanner
from planner.mdp.symmetry import is_worth_a_look
from planner.model.mdp import Model
from planner.model.variables import Variable, size_of

if TYPE_CHECKING:
    from planner.compiler.symmetry.group import Group
    from planner.compiler.symmetry.permutations import Orbit, Permutations

_COST_PER_STATE = 30  # for each batch, beyond that of its own program
_BYTES_PER_STATE, _BYTES_PER_STATE_AND_BATCH, _BYTES_PER_ORBIT = 32, 24, 100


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
        self._designs: list[ProgramBuilder] = []  # one for each batch
        self._cost = 0.0

    def forecast(self, most_cost: float) -> Forecast:
        problem, self._uses_orbits = self._states.problem, False
        count = size_of(problem.states)
        least = least_forecast(count, len(problem.actions))
        smallest = Forecast(least.cost, (_BYTES_PER_STATE + _BYTES_PER_STATE_AND_BATCH) * count)
        has_room, is_cheap = self.fits(smallest), least.cost <= most_cost
        # A plain table that is too large must not rule out one by orbits, nor overstate its size.
        is_open = has_room and (is_cheap or not self.fits(least))
        if not ((is_open or (most_cost == math.inf and count < MOST_ENTRIES)) and self._batches):
            return super().forecast(most_cost)
        if not (has_room and is_cheap):
            return smallest
        each = [design.forecast(most_cost) for design in self._current_designs()]
        self._cost = sum(forecast.cost + _COST_PER_STATE * count for forecast in each)
        # Each program needs its own buffers, but none of the tables of a plain backup.
        size = sum(x.bytes - least.bytes + _BYTES_PER_STATE_AND_BATCH * count for x in each)
        orbits = count / max(len(orbit) for batch in self._batches for orbit in batch)
        size += _BYTES_PER_STATE * count + _BYTES_PER_ORBIT * orbits
        if self.fits(forecast := Forecast(self._cost, size)):
            plain = None if self._is_asked else super().forecast(self._cost)
            self._uses_orbits = not plain or self._cost < plain.cost or not self.fits(plain)
        if self._uses_orbits:
            return forecast
        plain = super().forecast(most_cost)
        return plain if self.fits(plain) or plain.bytes < forecast.bytes else forecast

    def bellman(self) -> FiniteBellman[Table]:
        if not self._uses_orbits:
            return super().bellman()
        from planner.mdp.bellman.orbits import Batch, OrbitBellman

        group, designs = self._permutations(), self._designs
        batches = list(map(Batch, self._batches_of(group), designs))
        self._designs = []  # which frees their arrays once the programs are made
        return OrbitBellman(self._states, group, batches, self._cost)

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
    def _group(self) -> "Group":
        from planner.compiler.symmetry.group import Group, symmetries
        from planner.compiler.symmetry.signatures import alike_variables

        model = self._states.whole.model
        if self._is_worth_a_look and alike_variables(model):
            return symmetries(model, self._manager.budget)
        return Group([], np.arange(len(model.actions)))

    def _permutations(self) -> "Permutations":
        """The group as it acts on the axes of a table, whose order may change in mid-run."""
        from planner.compiler.symmetry.permutations import Permutations

        return Permutations(self._group, self._axes())

    def _axes(self) -> list[Variable]:
        states = set(self._states.whole.states)
        return [variable for variable in self._manager.order if variable in states]

    @cached_property
    def _batches(self) -> "list[list[Orbit]]":
        """There are none if a plain table is better."""
        states = self._states
        if states.is_evaluation or states.depend_on_horizon:
            return []
        if not (self._lists_ties or (self._is_worth_a_look and self._group.generators)):
            return []
        batches = self._batches_of(self._permutations())
        gain = 1 if self._is_asked else TUNING.least_gain
        return batches if gain * sum(map(len, batches)) <= len(states.whole.actions) else []

    def _batches_of(self, group: "Permutations") -> "list[list[Orbit]]":
        """A program tells only the first of its best actions. So within a batch, each orbit must lie
        wholly before the next."""
        batches: list[list[Orbit]] = []
        for orbit in group.action_orbits():
            fitting = (b for b in batches if max(b[-1]) < min(orbit) and not self._lists_ties)
            if not (batch := next(fitting, [])):
                batches.append(batch)
            batch.append(orbit)
        return batches

    def _current_designs(self) -> list[ProgramBuilder]:
        """The reachable states need not be symmetric, so the problem is not simplified on them."""
        manager, whole, axes = self._manager, self._states.whole, self._axes()
        if not self._designs or self._designs[0].states != axes:
            each = ([whole.actions[min(orbit)] for orbit in batch] for batch in self._batches)
            self._designs = [ProgramBuilder(manager, axes, actions, True) for actions in each]
        return self._designs
