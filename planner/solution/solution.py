"""A value function and a policy, with what is proven about them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.frozen import Frozen
from planner.errors import InputError
from planner.model.variables import Value, Variable
from planner.solution.states import StateReader
from planner.solvers.backend import NO_ACTION
from planner.solvers.result import Stage

_NOTHING_TO_GO = Stage(Frozen.constant(NO_ACTION), Frozen.constant(0), 0.0)


@dataclass(frozen=True, eq=False)
class Solution:
    summary: Mapping[str, Any]  # the keys of `planner solve --json`
    variables: Sequence[Variable]
    actions: Sequence[str]
    stages: Sequence[Stage]  # from 1 step to go; a single one for an infinite horizon
    model_text: str

    def value(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> float:
        """The value of a state, which maps the name of each variable to its value."""
        return float(self.value_diagram(steps_to_go).evaluate(self._row(state))[0])

    def action(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> str | None:
        """The action to take; None in a terminal state, or with no step to go."""
        return self.action_name(self.stage(steps_to_go).policy.evaluate(self._row(state))[0])

    def action_name(self, leaf: float) -> str | None:
        return None if leaf == NO_ACTION else self.actions[int(leaf)]

    def value_diagram(self, steps_to_go: int | None = None) -> Frozen:
        value = self.stage(steps_to_go).value
        if value is None:
            raise InputError(
                f"the value with {steps_to_go} steps to go was too large to keep; "
                f"solve with --horizon {steps_to_go} to get it"
            )
        return value

    def stage(self, steps_to_go: int | None = None) -> Stage:
        """The solution with that many steps to go; by default, with the most that were solved."""
        if steps_to_go is None:
            return self.stages[-1] if self.stages else _NOTHING_TO_GO
        if self.is_stationary:
            raise InputError("the horizon is infinite, so one policy serves for every step to go")
        if not 0 <= steps_to_go <= len(self.stages):
            raise InputError(
                f"this solution covers 0 to {len(self.stages)} steps to go, not {steps_to_go}"
            )
        return self.stages[steps_to_go - 1] if steps_to_go else _NOTHING_TO_GO

    @property
    def is_stationary(self) -> bool:
        return bool(self.summary["horizon"] == math.inf)

    @cached_property
    def reader(self) -> StateReader:
        return StateReader(self.variables)

    def _row(self, state: Mapping[str, Value]) -> NDArray[np.int64]:
        return np.array([self.reader.state(state.items())])

    def __repr__(self) -> str:
        return f"<Solution of {self.summary['model']}, horizon {self.summary['horizon']}>"
