"""A policy that draws its action in a few states, as budgets may demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.diagrams.xadd.piecewise import Point
from planner.solution.interfaces import Controller, Decisions, Indices, States
from planner.solution.stages import DiagramPolicy

Lotteries: TypeAlias = Mapping[tuple[int, ...], Mapping[int, float]]
"""For each such state, the chance of each action's number. Each visit has a new draw."""


@dataclass(frozen=True, eq=False)
class RandomisedPolicy(DiagramPolicy):
    """A policy that draws its action in some states. Its diagram, and so `decide`, has the
    likeliest action. Only a controller draws."""

    lotteries: Lotteries

    def controller(self, episodes: int, is_external: bool = False) -> Controller:
        return self.drawing(np.random.default_rng())

    def drawing(self, rng: "np.random.Generator") -> Controller:
        return _DrawingController(self, rng)


class _DrawingController(NamedTuple):
    policy: RandomisedPolicy
    rng: "np.random.Generator"  # in quotes, as that module takes long to import

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        decisions, rows = self.policy.decide(states), np.asarray(states)
        for row, chances in self.policy.lotteries.items():
            count = (is_there := (rows == row).all(axis=1)).sum()
            decisions.actions[is_there] = self.rng.choice([*chances], count, p=[*chances.values()])
        return decisions

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        """The next state tells all that this policy needs."""
