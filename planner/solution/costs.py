"""Solvers only know rewards. In a model that states costs, users see their negation."""

from typing import NamedTuple

from planner.diagrams.algebra import Diagram
from planner.solution.interfaces import States, ValueFunction


class Costs(NamedTuple):
    """A value function with the opposite sign."""

    rewards: ValueFunction

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        return [0 - value for value in self.rewards.at(states, steps_to_go)]

    def diagram(self, steps_to_go: int | None = None) -> Diagram:
        return self.rewards.diagram(steps_to_go).negated()
