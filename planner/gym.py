"""A solution of an RDDL problem as an agent for pyRDDLGym, which is an optional extra."""

import re
from collections.abc import Mapping
from typing import Any

from pyRDDLGym.core.policy import BaseAgent

from planner.model.variables import Kind, Variable
from planner.solution.solution import Solution

_SETTING = re.compile(r"([^(=,]+(?:\([^)]*\))?)(?:=([^,]*))?")


class Agent(BaseAgent):  # type: ignore[misc]
    """It counts the steps, as the best action depends on how many are left."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._steps_taken = 0

    def reset(self) -> None:
        self._steps_taken = 0

    def sample_action(self, state: Mapping[str, Any]) -> dict[str, Any]:
        solution = self._solution
        left = (
            None
            if solution.is_stationary
            else min(solution.summary["horizon"] - self._steps_taken, len(solution.stages))
        )
        self._steps_taken += 1
        named = {v.name: _plain(v, state[gym_name(v.name)]) for v in solution.variables}
        return gym_action(solution.action(named, left)) | {
            gym_name(n): x for n, x in solution.parameters(named, left).items()
        }


def gym_name(name: str) -> str:
    """f(a,@b) is f___a__b there."""
    return name.replace("(", "___").replace(",", "__").replace("@", "").removesuffix(")")


def gym_action(action: str | None) -> dict[str, Any]:
    values = {"": True, "false": False}
    return {
        gym_name(name): values[text]
        if text in values
        else int(text)
        if text.lstrip("-").isdigit()
        else text.removeprefix("@")
        for name, text in _SETTING.findall("" if action in (None, "noop") else action or "")
    }


def _plain(variable: Variable, value: Any) -> Any:
    return {Kind.BOOL: bool, Kind.INT: int, Kind.REAL: float, Kind.NAMED: str}[
        variable.domain.kind
    ](value)
