"""Conditional plans, the beliefs at which they are sought, and the shelves that hold both."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from planner.solution.graph import Signal

_FIRST_PRUNING = 32  # plans

UNCLAIMED = 2
"""How many negligible gains a fan may leave unclaimed."""


Place: TypeAlias = tuple[float, int]
"""A number of steps to go, and a block of states."""


@dataclass(eq=False, slots=True, repr=False)
class Plan:
    """An action, and the plan that follows each signal. With no signals, the one successor follows
    in any case; with no successor, the horizon is reached."""

    action: int
    signals: Sequence[Signal]
    successors: Sequence["Plan"]
    alpha: Any  # what it earns from each state
    place: Place
    is_shelved: bool = False
    is_used: bool = True  # since the last pruning


class Fan(Protocol):
    """One action at one belief, with bounds on what follows each observation."""

    def upper(self) -> float:
        """The action's value is at most this, by all that is known now."""

    def lower(self) -> float:
        """What it earns, with the best of the known plans after each observation."""

    def plan(self, spare: float = 0.0) -> Plan:
        """The plan that earns the last `lower`, or a simpler one that gives up a negligible gain or
        what is `spare`."""

    def widest(self, allowed: float) -> "Point | None":
        """The next belief whose gap, beyond `allowed`, weighs most."""

    def drawn(self, share: float) -> "Point | None":
        """The next belief that lies this far through their distribution."""


@dataclass(eq=False, slots=True, repr=False)
class Point:
    belief: Any
    shelf: "Shelf"
    ceilings: list[float]  # by action, before any search
    uppers: list[float]
    lower: float = -math.inf
    plan: Plan | None = None  # which earns `lower`
    fans: dict[int, Fan] = field(default_factory=dict)
    number: int = -1  # among its shelf's points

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
        """How far each action is known to fall short of its ceiling."""
        return [c - u if u < c else 0.0 for c, u in zip(self.ceilings, self.uppers, strict=True)]


class Shelf:
    """The plans among which a belief chooses: those for one block of states and number of steps.

    A plan that no belief has chosen for a while is taken off. It lives on in those that lead to it.
    """

    def __init__(self, block: int, steps: float) -> None:
        self.block, self.steps, self.place = block, steps, (steps, block)
        self.plans: list[Plan] = []
        self.clock = 0  # counts the plans that were ever put here
        self._times: list[int] = []
        self.next_pruning = math.inf  # the number of plans at which it happens

    def add(self, plan: Plan) -> None:
        if len(self.plans) >= self.next_pruning:
            self.keep([i for i, each in enumerate(self.plans) if each.is_used or not each.signals])
        plan.is_shelved, plan.is_used = True, False
        self.plans.append(plan)
        self._times.append(self.clock)
        self.clock += 1

    def discard(self, plans: Sequence[Plan]) -> None:
        for plan in plans:
            place = self.plans.index(plan)
            plan.is_shelved = False
            del self.plans[place], self._times[place]

    def start_pruning(self) -> None:
        self.next_pruning = len(self.plans) + _FIRST_PRUNING

    def keep(self, places: list[int]) -> None:
        for plan in self.plans:
            plan.is_shelved = plan.is_used = False
        self.plans, self._times = [self.plans[i] for i in places], [self._times[i] for i in places]
        for plan in self.plans:
            plan.is_shelved = True
        self.next_pruning = 2 * len(places) + _FIRST_PRUNING

    def first_since(self, time: int) -> int:
        return bisect.bisect_left(self._times, time)

    def learn(self, point: Point) -> None:
        """Let other beliefs profit from the point's upper bounds."""
