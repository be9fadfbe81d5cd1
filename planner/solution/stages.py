"""A policy and a value function that are stored as one diagram for each number of steps to go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.algebra import Diagram, Stored, as_diagram
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.model.irrational import to_double
from planner.runtime.errors import InputError
from planner.solution.by_steps import BySteps, StagedPolicy, check_solved
from planner.solution.interfaces import (
    NO_ACTION,
    Decisions,
    States,
    ValueFunction,
)
from planner.solution.summary import Summary


class Stage(NamedTuple):
    """The solution for one number of steps to go."""

    policy: Stored
    value: Stored | None  # None where it was too large to keep
    error_bound: float
    solved: StoredDiagram | StoredTable | None = None  # 1 where it holds, unless that is all


class ResumeState(NamedTuple):
    """The last bounds of value iteration, and what else it takes to go on from there."""

    lower: Stored
    upper: Stored
    slack: float
    steps: int
    first_step: Sequence[float]  # bounds on the value with one step to go
    stall: Sequence[float]  # the least error so far, and the backups since then
    order: Sequence[int]  # of the finite state variables, from the root down
    loss_per_step: float
    attempt: int  # the number of the approximation that was being tried
    has_merged: bool


@dataclass(frozen=True, eq=False)
class Stages(BySteps[Stage]):
    """The stages that a policy and its value function share."""

    items: Sequence[Stage]  # from 1 step to go
    is_stationary: bool = False  # then a single stage serves for all steps
    is_by_step: bool = False  # whether the solved states depend on the steps to go
    is_decided: bool = False  # whether they are those that graph search decided
    is_layered: bool = False  # whether each stage has solved only the states of its own step

    nothing_to_go = Stage(StoredDiagram.constant(NO_ACTION), StoredDiagram.constant(0), 0.0)

    @classmethod
    def of(cls, items: Sequence[Stage], is_stationary: bool, summary: Summary) -> "Stages":
        """The stages of a run with this summary."""
        solved = summary.get("solved_states")
        is_layered = solved == "by_step" and summary["backend"] in ("array", "xadd")
        return cls(items, is_stationary, solved == "by_step", solved == "decided", is_layered)

    def nearest(self, steps_to_go: float) -> int | None:
        """The last stage stands in for those of a stopped run, unless a counter has tied it to its
        own step."""
        if self.is_layered and 0 < len(self.items) < steps_to_go:
            raise InputError(
                f"this run stopped before it had a policy for more than {len(self.items)} steps "
                "to go; go on with --resume, or solve with --all-states, whose last policy "
                "serves for the steps before it"
            )
        return super().nearest(steps_to_go)

    def holding_for(self, states: States, steps_to_go: int | None) -> Stage:
        """The stage, after a check that it was solved for all these states."""
        stage = self.at(steps_to_go)
        check_solved(stage.solved, states, self.is_by_step, self.is_decided)
        return stage


@dataclass(frozen=True, eq=False)
class DiagramValues(ValueFunction):
    """The value function whose diagrams are those of the stages."""

    stages: Stages
    gains: Stored | None = None  # under the average reward, where the values are relative ones

    def gains_at(self, states: States) -> list[float]:
        assert isinstance(self.gains, StoredDiagram | StoredTable)
        self.stages.holding_for(states, None)
        return list(_leaves(self.gains, states).tolist())

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        return list(self.array_at(states, steps_to_go).tolist())

    def array_at(self, states: States, steps_to_go: int | None) -> NDArray[np.float64]:
        self.stages.holding_for(states, steps_to_go)
        if isinstance(value := self.stored(steps_to_go), PiecewiseSum):
            return np.array([to_double(value.value_at(state)) for state in states], float)
        return _leaves(value, states)

    def diagram(self, steps_to_go: int | None = None) -> Diagram:
        return as_diagram(self.stored(steps_to_go))

    def stored(self, steps_to_go: int | None) -> Stored:
        """The value as it is kept, which may be a table."""
        if (value := self.stages.at(steps_to_go).value) is None:
            raise InputError(
                f"the value with {steps_to_go} steps to go was too large to keep; "
                f"solve with --horizon {steps_to_go} to get it"
            )
        return value


@dataclass(frozen=True, eq=False)
class DiagramPolicy(StagedPolicy):
    """The policy whose decision rules are those of the stages."""

    stages: Stages

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        rule, value, _, _ = self.stages.holding_for(states, steps_to_go)
        decisions = _exact_decisions(rule, states)
        if not isinstance(rule, PiecewiseSum):
            return decisions
        parameters = []
        for state, exact in zip(states, decisions.parameters, strict=True):
            if isinstance(value, PiecewiseSum) and value.readings:
                value.readings.check(state)  # the action would be as doubtful as the value
            has_atoms = any(part.atoms for part in rule.parts)  # of which epsilon is one
            limits = rule.annotations_at(state, False)[1:] if has_atoms else exact
            parameters.append(list(map(_inside, exact, limits)))
        return Decisions(decisions.actions, parameters)

    def decide_in_episodes(self, states: States, steps_to_go: int | None) -> Decisions:
        return _exact_decisions(self.stages.at(steps_to_go).policy, states)

    def diagram(self, steps_to_go: int | None = None) -> Diagram:
        return as_diagram(self.stages.at(steps_to_go).policy)

    def solved_states(self, steps_to_go: int | None = None) -> StoredDiagram | None:
        solved = self.stages.at(steps_to_go).solved
        return solved.diagram if isinstance(solved, StoredTable) else solved


def _exact_decisions(rule: Stored, states: States) -> Decisions:
    if not isinstance(rule, PiecewiseSum):
        return Decisions(_leaves(rule, states).astype(np.int64), [()] * len(states))
    points = list(map(tuple, states.tolist() if isinstance(states, np.ndarray) else states))
    found = {point: rule.annotations_at(point) for point in dict.fromkeys(points)}
    actions = np.array([int(found[point][0]) for point in points], np.int64)
    return Decisions(actions, [found[point][1:] for point in points])


def _leaves(diagram: StoredDiagram | StoredTable, states: States) -> NDArray[np.float64]:
    return diagram.evaluate(np.asarray(states, np.int64)) if len(states) else np.zeros(0)


def _inside(x: Fraction | float, limit: Fraction | float) -> float:
    """Round a parameter to a double, without falling back on the open bound that it steps in from."""
    rounded = to_double(x)
    is_lost = x != limit and rounded == to_double(limit)
    return math.nextafter(rounded, math.inf if x > limit else -math.inf) if is_lost else rounded
