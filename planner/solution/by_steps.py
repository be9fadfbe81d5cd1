"""Find the stage for a number of steps to go, whatever a stage consists of."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from planner.diagrams.algebra import Diagram
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.xadd.piecewise import Point
from planner.runtime.errors import InputError
from planner.solution.interfaces import Controller, Decisions, Indices, Policy, States

S = TypeVar("S")


class BySteps(Generic[S]):
    """The stages of a solution. A subclass provides the attributes."""

    items: Sequence[S]  # from 1 step to go
    is_stationary: bool  # then a single stage serves for all steps
    nothing_to_go: S

    def at(self, steps_to_go: int | None) -> S:
        if steps_to_go is None:
            return self.items[-1] if self.items else self.nothing_to_go
        if self.is_stationary:
            raise InputError("the horizon is infinite, so one policy serves for every step to go")
        if not (0 <= steps_to_go <= len(self.items) and steps_to_go % 1 == 0):
            raise InputError(
                f"this solution covers 0 to {len(self.items)} steps to go, not {steps_to_go}"
            )
        return self.items[int(steps_to_go) - 1] if steps_to_go else self.nothing_to_go

    def nearest(self, steps_to_go: float) -> int | None:
        """The steps to go of the stage that is used when this many steps are left."""
        return None if self.is_stationary else int(min(steps_to_go, len(self.items)))


def check_solved(
    solved: StoredDiagram | StoredTable | None,
    states: States,
    is_by_step: bool = False,
    is_decided: bool = False,
) -> None:
    """Refuse the states unless the diagram is 1 at all of them. None stands for every state."""
    if (
        solved
        and len(states)
        and not (flags := solved.evaluate(np.asarray(states, np.int64))).all()
    ):
        which = f"the state of row {flags.argmin() + 1}" if len(flags) > 1 else "this state"
        if is_decided:
            cause = f"graph search decided the initial state without {which}, so it was not solved"
            raise InputError(f"{cause}; solve again with --all-states, or with --backend sparse")
        when = " with this many steps to go" * is_by_step
        advice = "give the --steps-to-go at which it is reached, or " * is_by_step
        raise InputError(
            f"the initial state cannot reach {which}{when}, so it was not solved; "
            f"{advice}solve again with --all-states"
        )


class StagedPolicy(Policy):
    """A policy whose decision depends only on the state, and on the stage for the steps to go."""

    stages: BySteps[Any]

    @property
    def is_empty(self) -> bool:
        return not self.stages.items

    def controller(self, episodes: int, is_external: bool = False) -> Controller:
        return _Controller(self.stages, self.decide if is_external else self.decide_in_episodes)

    def decide_in_episodes(self, states: States, steps_to_go: int | None) -> Decisions:
        """Decide for states that our own simulator has reached, which need no check."""
        return self.decide(states, steps_to_go)

    def diagram_in_use(self, steps_to_go: float) -> Diagram:
        return self.diagram(self.stages.nearest(steps_to_go))


class _Controller(NamedTuple):
    stages: BySteps[Any]
    decide: Callable[[States, int | None], Decisions]

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        return self.decide(states, self.stages.nearest(steps_to_go))

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        """The next state tells all that this policy needs."""


class ComputedPolicy(StagedPolicy):
    """A policy that works out each decision when it is asked, and stores no diagram."""

    has_diagram = False
