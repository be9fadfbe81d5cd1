"""A policy and a value function that are stored as action values made of local terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planner.diagrams.factors import ActionValues
from planner.diagrams.stored import StoredDiagram
from planner.solution.interfaces import Policy, ValueFunction


class FactoredStage(NamedTuple):
    """The solution for one number of steps to go."""

    action_values: ActionValues
    error_bound: float


@dataclass(frozen=True, eq=False)
class FactoredStages:
    """The stages that a greedy policy and its value function share."""

    items: Sequence[FactoredStage]  # from 1 step to go
    arities: Sequence[int]  # of the model's state variables, which the factors number
    is_stationary: bool = False  # then a single stage serves for all steps
    solved: StoredDiagram | None = None  # 1 at the states for which they hold, unless that is all


@dataclass(frozen=True, eq=False)
class FactoredValues(ValueFunction):
    """The value of a state is that of its best action."""

    stages: FactoredStages


@dataclass(frozen=True, eq=False)
class GreedyPolicy(Policy):
    """Takes the action with the highest value."""

    stages: FactoredStages
