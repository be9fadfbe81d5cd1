"""The policy that heuristic search found for the states that it expanded."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.listed import Packing, StateList
from planner.runtime.errors import InputError
from planner.solution.by_steps import BySteps, ComputedPolicy
from planner.solution.interfaces import NO_ACTION, Decisions, Indices, States
from planner.solution.pickling import PickledWithoutCaches

if TYPE_CHECKING:
    from planner.model.mdp import Model


class ExpandedStates(NamedTuple):
    """The states that a search expanded, with their actions. Under a finite horizon, the list has
    one more variable: the steps that were taken."""

    states: StateList
    actions: NDArray[np.int32]
    values: NDArray[np.float64]  # NaN where none is known
    horizon: float

    def places(self, rows: NDArray[Any], steps_to_go: float) -> Indices:
        """Where the list has each state, or its length if it does not."""
        rows = np.asarray(rows, np.int64)
        if not len(self.actions):
            return np.zeros(len(rows), np.int64)
        if self.horizon < math.inf:
            rows = np.column_stack([rows, np.full(len(rows), int(self.horizon - steps_to_go))])
        return self.states.places(rows)

    def actions_at(self, rows: NDArray[Any], steps_to_go: float) -> Indices:
        """NO_ACTION where the list does not have the state."""
        places, found = self.places(rows, steps_to_go), np.full(len(rows), NO_ACTION)
        is_known = places < len(self.actions)
        found[is_known] = self.actions[places[is_known]]
        return found

    def arrays(self) -> dict[str, Any]:
        """The arrays that a solution folder holds."""
        parts = self.states.packing.arities, self.states.keys, self.actions, self.values
        return dict(zip(_ARRAYS, parts, strict=True))

    @classmethod
    def of(cls, arrays: Mapping[str, Any], horizon: float) -> "ExpandedStates":
        arities, keys, actions, values = (arrays[name] for name in _ARRAYS)
        return cls(StateList(Packing(arities.tolist()), keys), actions, values, horizon)


_ARRAYS = ("expanded_arities", "expanded_keys", "expanded_actions", "expanded_values")


class ExpandedStages(BySteps[float]):
    """The stages of a search. Each is just its number of steps to go."""

    nothing_to_go = 0

    def __init__(self, expanded: ExpandedStates) -> None:
        self.expanded, self.is_stationary = expanded, expanded.horizon == math.inf
        self.items = [math.inf] if self.is_stationary else range(1, int(expanded.horizon) + 1)


def _no_diagram() -> NoReturn:
    raise InputError(
        "heuristic search solved only some states, so there is no function of all of them; query "
        "and simulate work without one, or solve again with --backend sparse"
    )


class ExpandedValues(NamedTuple):
    stages: ExpandedStages

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        if np.isnan(values := self.known(states, steps_to_go)).any():
            raise InputError("the search did not need this state's value, so it is not known")
        return list(values.tolist())

    def known(self, states: States, steps_to_go: int | None) -> NDArray[np.float64]:
        """The values, with NaN where none is known."""
        if not ((steps := self.stages.at(steps_to_go)) and len(states)):
            return np.zeros(len(states))
        expanded = self.stages.expanded
        return np.append(expanded.values, np.nan)[expanded.places(np.asarray(states), steps)]

    def diagram(self, steps_to_go: int | None = None) -> NoReturn:
        _no_diagram()


@dataclass(eq=False)
class ExpandedPolicy(PickledWithoutCaches, ComputedPolicy):
    """In any other state, it looks one step ahead on the heuristic of a planning problem."""

    stages: ExpandedStages
    discount: float

    def attach(self, model: "Callable[[], Model]") -> None:
        self._model = model

    @cached_property
    def _lookahead(self) -> Callable[[Indices], Indices]:
        kind = resolve_name("planner.mdp.search.goals:Lookahead")
        found: Callable[[Indices], Indices] = kind(self._model(), self.discount)
        return found

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        actions = np.full(len(states), NO_ACTION)
        if (steps := self.stages.at(steps_to_go)) and len(states):
            actions = self.stages.expanded.actions_at(rows := np.asarray(states, np.int64), steps)
            if (is_new := actions == NO_ACTION).any():
                actions[is_new] = self._lookahead(rows[is_new])
        return Decisions(actions, [()] * len(states))

    def diagram(self, steps_to_go: int | None = None) -> NoReturn:
        _no_diagram()

    def solved_states(self, steps_to_go: int | None = None) -> None:
        return None
