"""A model with its policy, its value function, and what is proven about them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from planner.formats.states import StateReader
from planner.model.variables import Value, Variable
from planner.runtime.errors import InputError, Source
from planner.solution.interfaces import NO_ACTION, Decisions, Policy, States, ValueFunction
from planner.solution.stages import ResumeState
from planner.solution.summary import Summary

if TYPE_CHECKING:
    from planner.model.mdp import Model

ModelReader = Callable[["Solution"], "Model"]


class Decision(NamedTuple):
    """An action, and the values of its real parameters."""

    action: str | None
    parameters: Mapping[str, Value]


@dataclass
class ModelSource:
    """The texts that a folder stores for a model, and the model itself once it is at hand.

    Most commands never need the model of a folder, so it is only read on demand.
    """

    text: str
    initial: Sequence[Source]  # the PSDD and the vtree that `--initial` gave, if any
    read: ModelReader
    model: "Model | None" = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}  # which may hold functions that cannot be pickled


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """What `planner.solve` gives, and what a solution folder holds."""

    summary: Summary
    source: ModelSource
    variables: Sequence[Variable]
    actions: Sequence[str]
    action_parameters: Sequence[Sequence[Variable]]
    policy: Policy
    value_function: ValueFunction
    resume_state: ResumeState | None = None

    @property
    def model(self) -> "Model":
        self.source.model = self.source.model or self.source.read(self)
        return self.source.model

    def value(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> float:
        """The value of a state, which maps the name of each variable to its value."""
        return self.value_function.at([self.reader.state(state.items())], steps_to_go)[0]

    def action(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> str | None:
        """The action to take; None in a terminal state, or with no step to go."""
        return self.decisions([self.reader.state(state.items())], steps_to_go)[0].action

    def parameters(
        self, state: Mapping[str, Value], steps_to_go: int | None = None
    ) -> Mapping[str, Value]:
        """The real parameters of that action."""
        return self.decisions([self.reader.state(state.items())], steps_to_go)[0].parameters

    def decisions(self, states: States, steps_to_go: int | None = None) -> list[Decision]:
        return self.named(self.policy.decide(states, steps_to_go))

    def named(self, decisions: Decisions) -> list[Decision]:
        """The decisions with the model's names in place of numbers."""

        def named(action: int, numbers: Sequence[Any]) -> Decision:
            if not numbers:
                return Decision(self.action_name(action), {})
            pairs = zip(self.action_parameters[action], numbers, strict=False)
            values = {v.name: x if v.is_real else v.domain.values[int(x)] for v, x in pairs}
            return Decision(self.action_name(action), values)

        return list(map(named, decisions.actions.tolist(), decisions.parameters))

    def action_name(self, leaf: float) -> str | None:
        return None if leaf == NO_ACTION else self.actions[int(leaf)]

    @property
    def is_stationary(self) -> bool:
        return self.summary["horizon"] == math.inf

    @cached_property
    def reader(self) -> StateReader:
        return StateReader(self.variables)

    def __repr__(self) -> str:
        return f"<Solution of {self.summary['model']}, horizon {self.summary['horizon']}>"


class Optimum(Solution):
    """The solution of an optimisation problem, as a function of its free parameters. It has one
    step and one action, whose parameters are the problem's choices."""

    @property
    def model(self) -> "Model":
        raise InputError("this is the result of an optimisation, which has no steps")
