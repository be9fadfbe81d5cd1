"""A solution of an RDDL problem as an agent for pyRDDLGym, which is an optional extra."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pyRDDLGym.core.policy import BaseAgent

from planner.model.variables import Kind, Variable
from planner.solution.graph import Seen
from planner.solution.solution import Solution

_SETTING = re.compile(r"([^(=,]+(?:\([^)]*\))?)(?:=([^,]*))?")


class Agent(BaseAgent):  # type: ignore[misc]
    """It counts the steps, as the best action depends on how many are left. With observations, it
    follows the policy graph."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self.reset()

    def reset(self) -> None:
        self._steps_taken = self._node = 0

    def sample_action(self, state: Mapping[str, Any]) -> dict[str, Any]:
        solution = self._solution
        if graph := solution.graph:
            if self._steps_taken and self._node >= 0:
                self._node = graph.after(self._node, _seen(graph.observations, state))
            self._steps_taken += 1
            return gym_action(solution.actions[graph.nodes[max(0, self._node)].action])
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


def _seen(observations: Sequence[Variable], given: Mapping[str, Any]) -> Seen:
    values = {o: _plain(o, given[gym_name(o.name)]) for o in observations}
    positions = tuple(o.domain.indices[x] for o, x in values.items() if not o.is_real)
    return Seen(positions, *[x for o, x in values.items() if o.is_real])


def _plain(variable: Variable, value: Any) -> Any:
    return {Kind.BOOL: bool, Kind.INT: int, Kind.REAL: float, Kind.NAMED: str}[
        variable.domain.kind
    ](value)
