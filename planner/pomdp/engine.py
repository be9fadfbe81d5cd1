"""What the search needs from a way to store beliefs and functions, and its initial bounds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

from planner.diagrams.algebra import ROUNDING
from planner.diagrams.manager import Budget
from planner.formats.beliefs import Mixture
from planner.mdp.criteria import Criterion
from planner.model.mdp import Model
from planner.model.variables import Variable
from planner.pomdp.plans import ActionNode, AlphaSet, AlphaSetKey, BeliefNode, Plan
from planner.solution.graph import Listing, Seen

F = TypeVar("F")
B = TypeVar("B")

NEARLY_EQUAL = 128 * ROUNDING
"""Beliefs that differ by at most this share in each state count as the same."""

_FIXED_ROUNDINGS = 512  # counted for a backup of any size; they cover `NEARLY_EQUAL`
MOST_ITERATIONS = 30_000  # for an initial bound; a discount of 0.999 needs nearly as many
_SHARE_OF_TOLERANCE = 1e-3  # what the iteration for an initial bound may leave


class Start(NamedTuple):
    """A first belief, which follows from what the agent sees before it acts."""

    chance: float
    belief: Any
    seen: tuple[int, ...] = ()  # the positions of the values of `Model.seen_at_start`


class Engine(ABC, Generic[F, B]):
    """Stores functions of the state (F) and beliefs (B). An illegal action is worth minus infinity,
    and a terminal state has no successor.

    The initial lower bound is the *blind bound*: the value of repeating one action. The initial
    upper bound has an *action bound* for each action, which no plan that starts with it exceeds.
    """

    name: str
    starts: Sequence[Start]
    reward_range: tuple[float, float]  # the range of the finite rewards, widened to hold 0
    banned: list[bool]  # for each action, whether it is worth minus infinity in some state
    roundings: int  # how often one value can be rounded in a backup
    listing: Listing | None = None
    is_coarse = False  # whether part of the tolerance is spent on having fewer plans

    def __init__(self, model: Model, criterion: Criterion, budget: Budget) -> None:
        self.model, self.criterion, self.budget = model, criterion, budget
        self.discount = criterion.discount
        self.actions = range(len(model.actions))
        self.alpha_sets: dict[AlphaSetKey, AlphaSet] = {}
        self.stored_plans: dict[AlphaSetKey, list[Plan]] = {}  # these still have exported functions
        self.drift = 0.0  # the largest error of a backup beyond rounding
        self.work = 0  # roughly in nanoseconds; only an engine over listed states counts it
        self.splits = 0  # how often a cell of a real reading was split

    @abstractmethod
    def constant(self, value: float) -> F: ...

    @abstractmethod
    def blind(self, action: int, future: F) -> F:
        """The action's reward, plus the discounted expectation of `future`."""

    @abstractmethod
    def maximum(self, functions: Sequence[F]) -> F: ...

    @abstractmethod
    def change(self, f: F, g: F) -> float:
        """The largest absolute difference between two functions."""

    @abstractmethod
    def mean(self, alpha: F, belief: B) -> float: ...

    @abstractmethod
    def belief_node(self, belief: B, steps: float) -> BeliefNode:
        """The node that already has this belief and steps to go, or else a new one."""

    @abstractmethod
    def action_node(self, node: BeliefNode, action: int) -> ActionNode: ...

    @abstractmethod
    def belief(self, mixture: Mixture, steps: float) -> B:
        """The belief that a user gave. Raises `InputError` if the solution does not cover it."""

    @abstractmethod
    def after(self, belief: B, action: int, seen: Seen) -> B | None:
        """The next belief by Bayes' rule, or None if this cannot be seen."""

    @abstractmethod
    def marginal(self, belief: B, variable: Variable) -> list[float]:
        """The chance of each value; for a real variable, the mean and the standard deviation."""

    @abstractmethod
    def export(self, alpha: F) -> Any: ...

    @abstractmethod
    def load(self, stored: Any) -> F: ...

    def reward(self, belief: B, action: int) -> float:
        return self.mean(self._rewards[action], belief)

    def lookahead(self, belief: B, steps: float) -> list[float]:
        """What each action earns, with the best known plan after each observation."""
        node = self.belief_node(belief, steps)
        return [self.action_node(node, action).lower() for action in self.actions]

    def key_of(self, belief: B) -> Hashable:
        """Something small that only equal beliefs share, or None."""
        return None

    def within(self, f: F, block: int) -> F:
        """Restrict a function of all states to one block."""
        return f

    def new_alpha_set(self, block: int, steps: float) -> AlphaSet:
        return AlphaSet(block, steps)

    def dominated(self, plans: Sequence[Plan], by: Plan) -> list[Plan]:
        """Some of the plans that beat `by` in no state, if it pays to look for them."""
        return []

    def is_too_large(self, f: F) -> bool:
        """Whether `f` has grown so much that an iteration should stop before it converges."""
        return False

    @property
    def scale(self) -> float:
        """A bound on the size of every finite value."""
        return max(map(abs, self.reward_range)) * self.criterion.weight_of(self.criterion.horizon)

    @property
    def slack(self) -> float:
        """How far rounding can have moved a bound. The sawtooth takes differences of four sums."""
        each = 4 * (self.roundings + _FIXED_ROUNDINGS) * ROUNDING * self.scale + 4 * self.drift
        return each * self.criterion.weight_of(self.criterion.horizon)

    def allow_for(self, slack: float) -> None:
        """Raise the slack to that of an earlier run, whose plans are taken over."""
        weight = self.criterion.weight_of(self.criterion.horizon)
        self.drift += max(0.0, slack - self.slack) / (4 * weight)

    @cached_property
    def negligible(self) -> float:
        """A gain in one step that is not worth a new plan."""
        spare = max(self.slack, self.is_coarse * self.criterion.tolerance)
        return spare / (8 * self.criterion.weight_of(self.criterion.horizon))

    def alpha_set(self, block: int, steps: float) -> AlphaSet:
        if (alpha_set := self.alpha_sets.get((steps, block))) is None:
            alpha_set = self.new_alpha_set(block, steps)
            for plan in self.blind_plans(steps):
                alpha_set.add(plan.with_alpha(self.within(plan.alpha, block)))
            for plan in self.stored_plans.get(alpha_set.key, ()):
                alpha_set.add(plan.with_alpha(self.load(plan.alpha)))
            if not self.stored_plans:
                alpha_set.start_pruning()
            self.alpha_sets[alpha_set.key] = alpha_set
        return alpha_set

    def blind_plans(self, steps: float) -> list[Plan]:
        return self._blind_plans[0 if steps == math.inf else int(steps) - 1]

    def action_bounds(self, steps: float) -> list[F]:
        return self._action_bounds[0 if steps == math.inf else int(steps) - 1]

    @property
    def settled_distance(self) -> float:
        return max(_SHARE_OF_TOLERANCE * self.criterion.tolerance, self.slack / 8)

    def is_settled(self, change: float) -> bool:
        """Whether an iteration that moved this far is near enough to its limit."""
        return not change * self.discount / (1 - self.discount) > self.settled_distance

    def informed(self, action_bounds: list[F]) -> list[F]:
        """The action bounds for one more step, as if the next state were seen."""
        best = self.maximum(action_bounds)
        return [self.blind(action, best) for action in self.actions]

    def stationary_bounds(self) -> list[F]:
        """The action bounds for an infinite horizon. Every iterate from above is a bound."""
        top = self.constant(self.reward_range[1] / (1 - self.discount))
        return self.informed([self._limit(self._mdp_backup, top)[0]])

    def stationary_blind(self, action: int) -> F:
        """Every iterate from below is a bound, once minus infinity has stopped spreading."""
        bottom = self.constant(self.reward_range[0] / (1 - self.discount))
        alpha, is_reached = self._limit(partial(self.blind, action), bottom)
        return alpha if is_reached or not self.banned[action] else self.constant(-math.inf)

    def _mdp_backup(self, f: F) -> F:
        return self.maximum(self.informed([f]))

    @cached_property
    def _rewards(self) -> list[F]:
        return [self.blind(action, self.constant(0)) for action in self.actions]

    @cached_property
    def _action_bounds(self) -> list[list[F]]:
        if self.criterion.horizon == math.inf:
            return [self.stationary_bounds()]
        stages = [self._rewards]
        while len(stages) < self.criterion.horizon:
            self.budget.poll()
            stages.append(self.informed(stages[-1]))
        return stages

    @cached_property
    def _blind_plans(self) -> list[list[Plan]]:
        if self.criterion.horizon == math.inf:
            return [list(map(self._stationary_blind_plan, self.actions))]
        stages = [[Plan(a, (), (), reward, (1, 0)) for a, reward in enumerate(self._rewards)]]
        while len(stages) < self.criterion.horizon:
            self.budget.poll()
            key, last = (len(stages) + 1, 0), stages[-1]
            plans = [Plan(p.action, (), [p], self.blind(p.action, p.alpha), key) for p in last]
            stages.append(plans)
        return stages

    def _stationary_blind_plan(self, action: int) -> Plan:
        plan = Plan(action, (), (), self.stationary_blind(action), (math.inf, 0))
        plan.successors = [plan]
        return plan

    def _limit(self, step: Callable[[F], F], f: F) -> tuple[F, bool]:
        iterations = 0
        while not self.is_too_large(f) and (iterations := iterations + 1) <= MOST_ITERATIONS:
            self.budget.poll()
            before, f = f, step(f)
            if self.is_settled(self.change(before, f)):
                return f, True
        return f, False
