"""A value function and a policy, with what is proven about them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.algebra import Diagram, Stored, as_diagram
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.xadd.atoms import to_float
from planner.diagrams.xadd.piecewise import Point, Sum
from planner.formats.states import StateReader
from planner.mdp.bellman.interface import NO_ACTION
from planner.mdp.result import Foothold, Stage
from planner.model.variables import Value, Variable
from planner.runtime.errors import InputError, Source
from planner.solution.graph import PolicyGraph

_NOTHING_TO_GO = Stage(StoredDiagram.constant(NO_ACTION), StoredDiagram.constant(0), 0.0)


Points: TypeAlias = Sequence[Point] | NDArray[np.int64]


def _inside(x: Fraction, limit: Fraction) -> float:
    """A small step in from an open bound must survive as a double."""
    rounded = to_float(x)
    is_lost = x != limit and rounded == to_float(limit)
    return math.nextafter(rounded, math.inf if x > limit else -math.inf) if is_lost else rounded


class Decision(NamedTuple):
    action: str | None
    parameters: Mapping[str, Value]


@dataclass(frozen=True, eq=False)
class Solution:
    summary: Mapping[str, Any]  # the keys of `planner solve --json`
    variables: Sequence[Variable]
    actions: Sequence[str]
    action_parameters: Sequence[Sequence[Variable]]  # the parameters of each action
    stages: Sequence[Stage]  # from 1 step to go; a single one for an infinite horizon
    model_text: str
    graph: PolicyGraph | None = None  # for a model with observations, in place of the stages
    foothold: Foothold | None = field(default=None, kw_only=True)  # for resuming the stages
    initial_sources: Sequence[Source] = field(default=(), kw_only=True)  # a PSDD and its vtree

    def value(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> float:
        """The value of a state, which maps the name of each variable to its value."""
        return self.values([self.reader.state(state.items())], steps_to_go)[0]

    def action(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> str | None:
        """The action to take; None in a terminal state, or with no step to go."""
        return self.decisions([self.reader.state(state.items())], steps_to_go)[0].action

    def parameters(
        self, state: Mapping[str, Value], steps_to_go: int | None = None
    ) -> Mapping[str, Value]:
        """The real parameters of that action."""
        return self.decisions([self.reader.state(state.items())], steps_to_go)[0].parameters

    def values(self, points: Points, steps_to_go: int | None = None) -> list[float]:
        self._refuse_unsolved(points, steps_to_go)
        diagram = self._kept_value(steps_to_go)
        if not isinstance(diagram, Sum):
            return self._leaves(diagram, points)
        return [to_float(diagram.value_at(point)) for point in points]

    def decisions(self, points: Points, steps_to_go: int | None = None) -> list[Decision]:
        self._refuse_unsolved(points, steps_to_go)
        policy = self.stage(steps_to_go).policy
        if not isinstance(policy, Sum):
            return [Decision(self.action_name(leaf), {}) for leaf in self._leaves(policy, points)]
        if isinstance(value := self.stage(steps_to_go).value, Sum) and value.readings:
            for point in points:
                value.readings.check(point)
        return [self._decision(policy, point) for point in points]

    def are_solved(self, points: Points, steps_to_go: int | None = None) -> list[bool]:
        solved = self.stage(steps_to_go).solved
        return list(map(bool, self._leaves(solved, points))) if solved else [True] * len(points)

    def action_name(self, leaf: float) -> str | None:
        return None if leaf == NO_ACTION else self.actions[int(leaf)]

    def policy_diagram(self, steps_to_go: int | None = None) -> Diagram:
        return as_diagram(self.stage(steps_to_go).policy)

    def value_diagram(self, steps_to_go: int | None = None) -> Diagram:
        return as_diagram(self._kept_value(steps_to_go))

    def _kept_value(self, steps_to_go: int | None) -> Stored:
        value = self.stage(steps_to_go).value
        if value is None:
            raise InputError(
                f"the value with {steps_to_go} steps to go was too large to keep; "
                f"solve with --horizon {steps_to_go} to get it"
            )
        return value

    def stage(self, steps_to_go: int | None = None) -> Stage:
        """The solution with that many steps to go; by default, with the most that were solved."""
        if self.graph:
            raise InputError(
                "this model has observations, so its policy is one of beliefs, not of states; "
                "use query, simulate, export or planner.agent, or solve it with --fully-observable"
            )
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

    @property
    def has_policy(self) -> bool:
        return bool(self.graph.nodes if self.graph else self.stages)

    @property
    def is_optimum(self) -> bool:
        """Whether it solves an optimisation problem, whose choices are its one action's parameters."""
        return "sense" in self.summary

    @cached_property
    def reader(self) -> StateReader:
        return StateReader(self.variables)

    def _refuse_unsolved(self, points: Points, steps_to_go: int | None) -> None:
        if 0 in (flags := self.are_solved(points, steps_to_go)):
            which = f"the state of row {flags.index(False) + 1}" if len(flags) > 1 else "this state"
            is_by_step = self.summary["solved_states"] == "by_step"
            when = " with this many steps to go" * is_by_step
            advice = "give fewer --steps-to-go, or " * is_by_step + "solve again with --all-states"
            raise InputError(
                f"the first state cannot reach {which}{when}, so it was not solved; {advice}"
            )

    def _leaves(self, diagram: StoredDiagram | StoredTable, points: Points) -> list[float]:
        table = np.array(points, np.int64).reshape(len(points), len(self.variables))
        leaves: list[float] = diagram.evaluate(table).tolist()
        return leaves

    def _decision(self, policy: Sum, point: Point) -> Decision:
        (number, *annotations), (_, *limits) = (
            policy.annotations_at(point),
            policy.annotations_at(point, with_epsilon=False),
        )
        triples = zip(self.action_parameters[int(number)], annotations, limits, strict=False)
        settings = {
            v.name: _inside(x, limit) if v.is_real else v.domain.values[int(x)]
            for v, x, limit in triples
        }
        return Decision(self.action_name(int(number)), settings)

    def __repr__(self) -> str:
        return f"<Solution of {self.summary['model']}, horizon {self.summary['horizon']}>"
