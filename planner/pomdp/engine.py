"""What the search asks of a way to store beliefs and functions, and the bounds that it starts from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from planner.diagrams.algebra import ROUNDING
from planner.diagrams.manager import Budget
from planner.formats.beliefs import Mixture
from planner.mdp.criteria import Criterion
from planner.model.mdp import Model
from planner.model.variables import Variable
from planner.pomdp.plans import Fan, Place, Plan, Point, Shelf
from planner.solution.graph import Listing, Seen

F = TypeVar("F")
B = TypeVar("B")

NEARLY_EQUAL = 128 * ROUNDING
"""Beliefs that differ by this share in each state are one."""

_FIXED_ROUNDINGS = 512  # in a backup, whatever its size; these cover `NEARLY_EQUAL`
_MOST_ITERATIONS = 30_000  # for a first bound; a discount of 0.999 needs nearly as many
_SHARE_OF_TOLERANCE = 1e-3  # that an iteration may leave


class Engine(ABC, Generic[F, B]):
    """F is a function of the state, and B a belief. An illegal action is worth minus infinity, and
    a terminal state has no successor.

    A *floor* is the value of repeating one action. A *ceiling* bounds all plans that start with one.
    """

    name: str
    start: B
    reward_range: tuple[float, float]  # of the finite ones, and 0
    banned: list[bool]  # for each action, whether it is worth minus infinity in some state
    roundings: int  # that one value can go through in a backup
    listing: Listing | None = None
    is_coarse = False  # whether part of the tolerance is spent on having fewer plans

    def __init__(self, model: Model, criterion: Criterion, budget: Budget) -> None:
        self.model, self.criterion, self.budget = model, criterion, budget
        self.discount = criterion.discount
        self.actions = range(len(model.actions))
        self.shelves: dict[Place, Shelf] = {}
        self.stock: dict[Place, list[Plan]] = {}  # of a solution, with frozen functions
        self.drift = 0.0  # the largest error of a backup beyond rounding
        self.splits = 0  # of the cells of real readings

    @abstractmethod
    def constant(self, value: float) -> F: ...

    @abstractmethod
    def blind(self, action: int, future: F) -> F:
        """The reward, plus the discounted expectation."""

    @abstractmethod
    def maximum(self, functions: Sequence[F]) -> F: ...

    @abstractmethod
    def change(self, f: F, g: F) -> float:
        """The largest difference."""

    @abstractmethod
    def mean(self, alpha: F, belief: B) -> float: ...

    @abstractmethod
    def point(self, belief: B, steps: float) -> Point:
        """A new one, or the one that already has this belief."""

    @abstractmethod
    def fan(self, point: Point, action: int) -> Fan: ...

    @abstractmethod
    def belief(self, mixture: Mixture, steps: float) -> B:
        """Raises `InputError` if the solution does not cover it."""

    @abstractmethod
    def after(self, belief: B, action: int, seen: Seen) -> B | None:
        """By Bayes' rule; None if this cannot be seen."""

    @abstractmethod
    def marginal(self, belief: B, variable: Variable) -> list[float]:
        """The chance of each value; for a real variable, the mean and the standard deviation."""

    @abstractmethod
    def export(self, alpha: F) -> Any: ...

    @abstractmethod
    def load(self, stored: Any) -> F: ...

    def reward(self, belief: B, action: int) -> float:
        return self.mean(self._rewards[action], belief)

    def within(self, f: F, block: int) -> F:
        """A function of all states, as an alpha function of that block."""
        return f

    def new_shelf(self, block: int, steps: float) -> Shelf:
        return Shelf(block, steps)

    def dominated(self, plans: Sequence[Plan], by: Plan) -> list[Plan]:
        """Some of those that are better in no state, if it pays to look for them."""
        return []

    def is_unwieldy(self, f: F) -> bool:
        """Whether an iteration had better stop here than go on to its limit."""
        return False

    @property
    def scale(self) -> float:
        """No finite value is larger."""
        return max(map(abs, self.reward_range)) * self.criterion.weight_of(self.criterion.horizon)

    @property
    def slack(self) -> float:
        """How far rounding can have moved a bound. The sawtooth takes differences of four sums."""
        each = 4 * (self.roundings + _FIXED_ROUNDINGS) * ROUNDING * self.scale + 4 * self.drift
        return each * self.criterion.weight_of(self.criterion.horizon)

    def allow_for(self, slack: float) -> None:
        """That of plans from an earlier run."""
        weight = self.criterion.weight_of(self.criterion.horizon)
        self.drift += max(0.0, slack - self.slack) / (4 * weight)

    @cached_property
    def negligible(self) -> float:
        """A gain in one step that is not worth a new plan."""
        spare = max(self.slack, self.is_coarse * self.criterion.tolerance)
        return spare / (8 * self.criterion.weight_of(self.criterion.horizon))

    def shelf(self, block: int, steps: float) -> Shelf:
        if (shelf := self.shelves.get((steps, block))) is None:
            shelf = self.new_shelf(block, steps)
            for plan in self.floors(steps):
                shelf.add(replace(plan, alpha=self.within(plan.alpha, block)))
            for plan in self.stock.get(shelf.place, ()):
                shelf.add(replace(plan, alpha=self.load(plan.alpha)))
            if not self.stock:
                shelf.start_pruning()
            self.shelves[shelf.place] = shelf
        return shelf

    def floors(self, steps: float) -> list[Plan]:
        return self._floors[0 if steps == math.inf else int(steps) - 1]

    def ceilings(self, steps: float) -> list[F]:
        return self._ceilings[0 if steps == math.inf else int(steps) - 1]

    @property
    def settled_distance(self) -> float:
        return max(_SHARE_OF_TOLERANCE * self.criterion.tolerance, self.slack / 8)

    def is_settled(self, change: float) -> bool:
        """Whether an iteration that moved this far is near enough to its limit."""
        return not change * self.discount / (1 - self.discount) > self.settled_distance

    def informed(self, ceilings: list[F]) -> list[F]:
        """The ceilings for one more step: as if the next state were seen."""
        best = self.maximum(ceilings)
        return [self.blind(action, best) for action in self.actions]

    def stationary_ceilings(self) -> list[F]:
        """From above, so that every iterate is a bound."""
        top = self.constant(self.reward_range[1] / (1 - self.discount))
        best, _ = self._limit(lambda f: self.maximum(self.informed([f])), top)
        return self.informed([best])

    @cached_property
    def _rewards(self) -> list[F]:
        return [self.blind(action, self.constant(0)) for action in self.actions]

    @cached_property
    def _ceilings(self) -> list[list[F]]:
        if self.criterion.horizon == math.inf:
            return [self.stationary_ceilings()]
        stages = [self._rewards]
        while len(stages) < self.criterion.horizon:
            self.budget.poll()
            stages.append(self.informed(stages[-1]))
        return stages

    @cached_property
    def _floors(self) -> list[list[Plan]]:
        if self.criterion.horizon == math.inf:
            return [list(map(self._for_ever, self.actions))]
        stages = [[Plan(a, (), (), reward, (1, 0)) for a, reward in enumerate(self._rewards)]]
        while len(stages) < self.criterion.horizon:
            self.budget.poll()
            place = len(stages) + 1, 0
            stages.append(
                [Plan(p.action, (), [p], self.blind(p.action, p.alpha), place) for p in stages[-1]]
            )
        return stages

    def _for_ever(self, action: int) -> Plan:
        """From below, so that every iterate is a bound, once minus infinity has stopped spreading."""
        bottom = self.constant(self.reward_range[0] / (1 - self.discount))
        alpha, is_reached = self._limit(partial(self.blind, action), bottom)
        is_safe = is_reached or not self.banned[action]
        plan = Plan(action, (), (), alpha if is_safe else self.constant(-math.inf), (math.inf, 0))
        plan.successors = [plan]
        return plan

    def _limit(self, step: Callable[[F], F], f: F) -> tuple[F, bool]:
        iterations = 0
        while not self.is_unwieldy(f) and (iterations := iterations + 1) <= _MOST_ITERATIONS:
            self.budget.poll()
            before, f = f, step(f)
            if self.is_settled(self.change(before, f)):
                return f, True
        return f, False
