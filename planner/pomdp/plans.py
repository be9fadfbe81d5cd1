"""Conditional plans, the search tree of belief and action nodes, and sets of alpha functions."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from planner.solution.graph import Signal

_FIRST_PRUNING = 32  # an alpha set is first pruned once it has gained this many plans

UNCLAIMED = 2
"""How many negligible gains an action node may leave unclaimed."""


AlphaSetKey: TypeAlias = tuple[float, int]
"""Names an alpha set by its number of steps to go and its block of states."""


@dataclass(eq=False, slots=True, repr=False)
class Plan:
    """An action, and the plan that follows each signal. With no signals, the one successor follows
    in any case; with no successor, the horizon is reached."""

    action: int
    signals: Sequence[Signal]
    successors: Sequence["Plan"]
    alpha: Any  # the alpha function: what the plan earns from each state
    key: AlphaSetKey
    is_active: bool = False
    is_used: bool = True  # whether a belief has chosen it since the last pruning

    def with_alpha(self, alpha: Any) -> "Plan":
        return Plan(self.action, self.signals, self.successors, alpha, self.key)


class ActionNode(Protocol):
    """One action at one belief (a Q node), with bounds on what follows each observation."""

    __slots__ = ()

    def upper(self) -> float:
        """An upper bound on the action's value, from all that is known now."""

    def lower(self) -> float:
        """What the action earns, with the best known plan after each observation."""

    def plan(self, spare: float = 0.0) -> Plan:
        """The plan that earns the last `lower`, or a simpler one that gives up a negligible gain or
        what is `spare`."""

    def most_uncertain(self, allowed: float) -> "BeliefNode | None":
        """The next belief with the most excess uncertainty: its weighted gap beyond `allowed`."""

    def sampled(self, share: float) -> "BeliefNode | None":
        """The next belief at which the cumulative probability reaches `share`."""


@dataclass(eq=False, slots=True, repr=False)
class BeliefNode:
    """A belief in the search tree, with bounds on its optimal value."""

    belief: Any
    alpha_set: "AlphaSet"
    action_bounds: list[float]  # the upper bound of each action before any search
    uppers: list[float] = field(init=False)  # the upper bound of each action now
    lower: float = -math.inf
    plan: Plan | None = None  # the plan that earns `lower`
    action_nodes: dict[int, ActionNode] = field(default_factory=dict)
    number: int = -1  # its index among the points of the sawtooth bound

    def __post_init__(self) -> None:
        self.uppers = self.action_bounds[:]

    @property
    def gap(self) -> float:
        upper = max(self.uppers)
        return upper - self.lower if upper > self.lower else 0.0

    @property
    def best(self) -> Plan:
        assert self.plan
        return self.plan

    def cap(self, upper: float) -> None:
        self.uppers = [min(each, upper) for each in self.uppers]

    def offer(self, plan: Plan, lower: float) -> None:
        if lower > self.lower or self.plan is None:
            self.plan, self.lower = plan, lower

    def gains(self) -> list[float]:
        """How far each action is known to fall short of its action bound."""
        pairs = zip(self.action_bounds, self.uppers, strict=True)
        return [bound - upper if upper < bound else 0.0 for bound, upper in pairs]


class AlphaSet:
    """The lower bound for one block of states and number of steps: plans with their alpha
    functions.

    A plan that no belief has chosen for a while is pruned. It lives on in those that lead to it.
    """

    def __init__(self, block: int, steps: float) -> None:
        self.block, self.steps, self.key = block, steps, (steps, block)
        self.plans: list[Plan] = []
        self.clock = 0  # counts the plans that were ever put here
        self._times: list[int] = []
        self.next_pruning = math.inf  # the number of plans at which the set is pruned

    def add(self, plan: Plan) -> None:
        if len(self.plans) >= self.next_pruning:
            self.keep([i for i, each in enumerate(self.plans) if each.is_used or not each.signals])
        plan.is_active, plan.is_used = True, False
        self.plans.append(plan)
        self._times.append(self.clock)
        self.clock += 1

    def discard(self, plans: Sequence[Plan]) -> None:
        for plan in plans:
            place = self.plans.index(plan)
            plan.is_active = False
            del self.plans[place], self._times[place]

    def start_pruning(self) -> None:
        self.next_pruning = len(self.plans) + _FIRST_PRUNING

    def keep(self, places: list[int]) -> None:
        for plan in self.plans:
            plan.is_active = plan.is_used = False
        self.plans, self._times = [self.plans[i] for i in places], [self._times[i] for i in places]
        for plan in self.plans:
            plan.is_active = True
        self.next_pruning = 2 * len(places) + _FIRST_PRUNING

    def first_since(self, time: int) -> int:
        return bisect.bisect_left(self._times, time)

    def add_point(self, node: BeliefNode) -> None:
        """Let other beliefs profit from the node's upper bounds."""
