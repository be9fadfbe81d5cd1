"""The states from which a fault can be reached, found by regressing the faults step by step.

Such states are left unsolved. The model is refused only if its initial state can be one of them.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from planner.compiler.hybrid.boxes import invariant_box
from planner.compiler.hybrid.faults import Finding, Suspect, find, find_at
from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.diagrams.xadd.manager import Box, Xadd, negation
from planner.model.variables import Number, Variable
from planner.runtime.errors import BeyondCalculus, InputError

_STEPS_BEFORE_NARROWING = 30
_MOST_STEPS, _MOST_NODES = 200, 20_000  # of a regression that may never end


class UnsafeStates(NamedTuple):
    """The states from which a fault can be reached. `layers[part][k]` is 1 where a fault can occur
    within k + 1 steps. The last layer serves for all later steps."""

    layers: Sequence[Sequence[Xadd]]
    box: Box | None = None  # if given, no step leaves it, and states outside it are unsolved too
    is_certain: bool = True  # or else the faults were only not ruled out

    def within(self, steps: float) -> list[Xadd]:
        return [own[int(min(steps, len(own))) - 1] for own in self.layers]


def find_unsafe_states(
    problem: HybridProblem, horizon: float, all_states: bool = False
) -> UnsafeStates | None:
    """The states that can lead to a fault, if any do. Raises one that counts within the horizon."""
    suspects = problem.suspects()
    shown = [each for part in suspects for each in part if each.point is not None]
    if shown and (all_states or not problem.start):
        raise shown[0].error(problem.manager)
    if not any(suspects):
        return None
    found = None
    if horizon < math.inf or not problem.start:
        with suppress(BeyondCalculus):
            most = _STEPS_BEFORE_NARROWING if problem.start else _most_steps(horizon)
            found = _regressed(problem, horizon, most)
    if not found and problem.start:
        box = invariant_box(problem)
        with problem.manager.within(box), suppress(BeyondCalculus):
            found = _regressed(problem, horizon, _most_steps(horizon))
            found = found and found._replace(box=box)
    if found:
        return found._replace(is_certain=bool(shown or found.box))
    error = (shown or [each for part in suspects for each in part])[0].error(problem.manager)
    advice = "; with a finite --horizon, that may be shown" * (horizon == math.inf)
    doubt = f"; such a state could not be shown to be out of reach{advice}" * bool(shown)
    raise InputError(error.cause + doubt, error.at)


def _most_steps(horizon: float) -> float:
    return _MOST_STEPS if horizon == math.inf else horizon


def _regressed(problem: HybridProblem, horizon: float, most: float) -> UnsafeStates | None:
    """Regress the faults to the horizon or a fixed point. None if that takes over `most` steps."""
    layers = []
    for actions, suspects in zip(problem.parts, problem.suspects(), strict=True):
        regression = _Regression(problem, actions, suspects)
        while len(regression.layers) < horizon and regression.grow():
            is_large = most < horizon and regression.layers[-1].size() > _MOST_NODES
            if len(regression.layers) > most or is_large:
                return None
        layers.append(regression.layers)
    return UnsafeStates(layers)


class _Regression:
    """Finds the states from which one independent part can reach a fault, step by step."""

    def __init__(
        self, problem: HybridProblem, actions: Sequence[HybridAction], suspects: Sequence[Suspect]
    ) -> None:
        self._problem, self._manager = problem, problem.manager
        self._actions, self._suspects = actions, suspects
        self.layers: list[Xadd] = []
        faulty = self._manager.zero
        for suspect in suspects:
            faulty = faulty.maximum(self._states_of(suspect.fault.region))
        self._add(faulty)

    def grow(self) -> bool:
        """Regress by one more step, and tell whether that adds any state."""
        last = wider = self.layers[-1]
        for action in self._actions:
            wider = wider.maximum(self._states_of(self._leads_to(last, action)))
        if find(self._manager, last.choose(0, wider)) == Finding(None):
            return False
        self._add(wider)
        return True

    def _add(self, layer: Xadd) -> None:
        self.layers.append(layer)
        if not (start := self._problem.start):
            return
        point, is_decided = find(self._manager, start.reaches(layer))
        if point is not None:
            raise self._traced(start.example(layer, point))
        if not is_decided:
            raise BeyondCalculus("it cannot be told whether the initial state leads to a fault")

    def _leads_to(self, states: Xadd, action: HybridAction) -> Xadd:
        """1 at the states, parameters, noise and draws with which the action reaches `states`."""
        problem = self._problem
        region = action.network.reaches(states, action.transition)
        region *= action.legal * negation(problem.terminal)
        if not problem.is_closed:  # the boxes do not hold what follows a reward of minus infinity
            region *= action.reward.exceeds(-math.inf)
        return region * action.can_happen(region)

    def _states_of(self, region: Xadd) -> Xadd:
        others = self._manager.support(region).difference(self._problem.model.states)
        order = sorted(others, key=self._manager.number, reverse=True)
        return self._problem.exists(region, order, self._problem.model.legal.at)

    def _traced(self, state: dict[Variable, Number]) -> InputError:
        """The fault at the end of a path from this state of the last layer."""
        manager = self._manager
        for layer in reversed(self.layers[:-1]):
            for action in self._actions:
                point = find_at(manager, self._leads_to(layer, action), state)
                if point is not None:
                    state = action.network.example(layer, action.transition, point)
                    break
        for suspect in self._suspects:
            if (point := find_at(manager, suspect.fault.region, state)) is not None:
                fault = suspect.fault
                read = manager.support(fault.region) | manager.support(fault.subject or manager.one)
                shown = {v: x for v, x in point.items() if v in read}
                return suspect._replace(point=shown).error(manager)
        return self._suspects[0].error(manager)
