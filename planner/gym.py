"""A solution of an RDDL problem as an agent for pyRDDLGym, which is an optional extra."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from pyRDDLGym.core.policy import BaseAgent

from planner.formats.rddl.actions import settings_of
from planner.formats.rddl.problem import FAILED
from planner.formats.states import position_of
from planner.model.variables import Kind, Variable, exact
from planner.runtime.errors import InputError
from planner.solution.solution import Solution

_EPISODE = np.zeros(1, np.int64)  # the number of the only one


class Agent(BaseAgent):  # type: ignore[misc]
    """Follows a solution's policy in an environment of pyRDDLGym. It counts the steps, as the best
    action depends on how many are left. With observations, it follows the policy graph. It serves
    both plain and vectorized environments."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self.reset()

    def reset(self) -> None:
        self._controller, self._steps_taken = (
            self._solution.policy.controller(1, is_external=True),
            0,
        )

    def evaluate(self, env: Any, *arguments: Any, **options: Any) -> Any:
        self.use_tensor_obs = env.vectorized
        return super().evaluate(env, *arguments, **options)

    def sample_action(self, state: Mapping[str, Any]) -> dict[str, Any]:
        solution, observations = self._solution, self._solution.policy.observations
        if observations and self._steps_taken:
            self._controller.observe(_EPISODE, [_point(observations, state)])
        states = [] if observations else [_point(solution.variables, state)]
        steps_to_go = solution.summary["horizon"] - self._steps_taken
        ((action, parameters),) = solution.named(
            self._controller.act(_EPISODE, states, steps_to_go)
        )
        self._steps_taken += 1
        return gym_action(action) | {gym_name(name): x for name, x in parameters.items()}


def gym_name(name: str) -> str:
    """f(a,@b) is f___a__b there."""
    return name.replace("(", "___").replace(",", "__").replace("@", "").removesuffix(")")


def gym_action(action: str | None) -> dict[str, Any]:
    """The fluents that a joint action sets. A vectorized environment takes these names too."""
    return {gym_name(name): _gym_value(x) for name, x in settings_of(action or "noop").items()}


def _gym_value(text: str) -> bool | int | str:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.removeprefix("-").isdigit() else text.removeprefix("@")


def _point(variables: Sequence[Variable], given: Mapping[str, Any]) -> list[int | Fraction]:
    """The elements of a vectorized fluent come in the order in which we ground it."""
    point, counts = list[int | Fraction](), Counter[str]()
    for variable in variables:
        name, fluent = gym_name(variable.name), variable.name.partition("(")[0]
        if name in given:
            value = np.ravel(given[name])[0]
        elif fluent in given:
            value = np.ravel(given[fluent])[counts[fluent]]
        elif name.startswith(FAILED):
            value = False  # or the episode would have ended
        else:
            raise InputError(
                f"the environment does not show {variable.name}; "
                "solve its own instance, and without --fully-observable"
            )
        counts[fluent] += 1
        point.append(_position(variable, value))
    return point


def _position(variable: Variable, value: Any) -> int | Fraction:
    """A real value, or a finite one's position. An object comes as its name or as its position."""
    if variable.is_real:
        return Fraction(exact(float(value)))
    if variable.domain.kind is Kind.NAMED:
        return position_of(variable, str(value)) if isinstance(value, str) else int(value)
    return position_of(variable, int(value))
