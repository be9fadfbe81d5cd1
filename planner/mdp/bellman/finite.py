"""What the Bellman backups of finite models share, whether on diagrams, tables or lists."""

from abc import abstractmethod
from typing import Any, Generic, NamedTuple, cast

from planner.diagrams.algebra import F, FiniteValues, ValueBounds
from planner.diagrams.manager import Add, AddManager
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.mdp.backups import Backup, Bellman, Choice, Leap, Rule
from planner.mdp.bellman.finite_states import FiniteStates
from planner.solution.stages import ResumeState

STEP_COSTS = {"add": 400, "aadd": 1500, "sparse": 1000}
"""What one counted step of each backend costs, in entries of a table."""


class Tuning(NamedTuple):
    work_of_a_leap: float = 3e7  # in entries of a table; a stop may lose this much
    shortest_leap: int = 12  # backups
    longest_leap: int = 256


TUNING = Tuning()


class BackedUp(NamedTuple, Generic[F]):
    """The backup of a single function."""

    value: F
    actions: Add | StoredTable
    rounding: float  # how far `value` may be from the true backup, and from that of the actions
    spent: float = 0.0  # the part of `rounding` that `offer` allowed


class FiniteRule(NamedTuple):
    """The actions that a backup picked, as a diagram or as a table."""

    manager: AddManager
    actions: Add | StoredTable

    def same_as(self, other: "FiniteRule") -> bool:
        return type(self.actions) is type(other.actions) and self.actions.same_as(
            cast(Any, other.actions)
        )

    def export(self) -> StoredDiagram:
        manager, actions = self
        if isinstance(actions, StoredTable) and manager.care.equals(1):
            return actions.reduced(manager.budget)
        return manager.export(
            actions if isinstance(actions, Add) else actions.in_store(manager.store)
        )

    def export_cheaply(self) -> StoredDiagram | StoredTable:
        return self.export() if isinstance(self.actions, Add) else self.actions


def load_bounds(algebra: FiniteValues[F], state: ResumeState) -> ValueBounds[F]:
    ends = [state.lower] if state.lower is state.upper else [state.lower, state.upper]
    loaded = [algebra.load(cast(StoredDiagram | StoredTable, end)) for end in ends]
    return ValueBounds(algebra, loaded[0], loaded[-1], state.slack)


class FiniteBellman(Bellman, Generic[F]):
    """A subclass backs up one function. This class does so for both bounds."""

    states: FiniteStates
    can_leap = False  # whether `greedy` alone is a whole backup, at a steady cost

    def __init__(self, states: FiniteStates, algebra: FiniteValues[F]) -> None:
        self.states, self.algebra, self.reason = states, algebra, "as asked"
        self.work = 0  # that the last backup of one function took
        self._problem, self._manager = states.problem, states.manager
        self._discount = states.criterion.discount

    @abstractmethod
    def greedy(self, value: F) -> BackedUp[F]:
        """The backup under the best actions."""

    @abstractmethod
    def follow(self, value: F, actions: Add | None) -> BackedUp[F]:
        """The backup under the given actions or, with none, under a random legal one."""

    def zero(self) -> ValueBounds[F]:
        zero = self.algebra.lift([])
        return ValueBounds(self.algebra, zero, zero)

    def load(self, state: ResumeState) -> ValueBounds[F]:
        return load_bounds(self.algebra, state)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        value = value.moved_to(self.algebra)
        self.prepare()
        started = self._manager.budget.work
        self.states.select(steps)

        def of(f: F) -> "BackedUp[F]":
            if rule is Choice.GREEDY:
                return self.greedy(f)
            return self.follow(f, self.states.actions_of(rule))

        below = of(value.lower)
        self.work = self._manager.budget.work - started
        above = below if value.is_thin else of(value.upper)
        rounding = max(below.rounding, above.rounding)
        slack = self._discount * value.slack + rounding
        after = ValueBounds(self.algebra, below.value, above.value, slack)
        spent = max(below.spent, above.spent)
        return Backup(value, after, FiniteRule(self._manager, below.actions), rounding, spent)

    def leap(self, value: ValueBounds[Any], most_steps: int) -> Leap:
        if not self.can_leap or most_steps < TUNING.shortest_leap or self.states.depend_on_horizon:
            return
        count = min(most_steps, TUNING.longest_leap, int(TUNING.work_of_a_leap / self.cost()))
        if count < TUNING.shortest_leap or value.algebra is not self.algebra or not value.is_thin:
            return
        f, slack, rule = value.lower, value.slack, None
        for _ in range(count):
            f, actions, rounding, _ = self.greedy(f)
            if rule is None or actions is not rule.actions:
                rule = FiniteRule(self._manager, actions)
            slack = self._discount * slack + rounding
            yield rule, f, slack

    def cost(self) -> float:
        return self.work * STEP_COSTS[self.algebra.name]

    def prepare(self) -> None:
        """Do the work that only the first backup needs, so that `work` leaves it out."""
