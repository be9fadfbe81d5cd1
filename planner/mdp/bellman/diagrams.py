"""The Bellman backup, with a bound on its rounding."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

from planner.compiler.problem import Problem
from planner.diagrams.algebra import ROUNDING, Algebra, F, Values
from planner.diagrams.manager import TIE, Add, AddManager, Step, finite_range, nonzero, where
from planner.diagrams.stored import StoredTable
from planner.mdp.bellman.interface import NO_ACTION


class Backup(NamedTuple, Generic[F]):
    value: F
    policy: Add | StoredTable
    rounding: float  # how far `value` may be from the true backup, and from the policy's


class Bellman(Generic[F]):
    def __init__(self, problem: Problem, algebra: Algebra[F], discount: float) -> None:
        actions, manager = problem.actions, problem.manager
        self.problem = problem
        self.algebra = algebra
        self._discount = discount
        self._rewards = [algebra.lift(action.reward) for action in actions]
        self._shared_reward = algebra.lift(problem.shared_reward)
        self._steps = [action.step for action in actions]
        self._no_action = manager.constant(NO_ACTION)
        self._floor = tie_floor(problem)
        legal = [action.legal for action in actions]
        self._best = algebra.maximiser(self._steps, self._rewards, legal, self._floor)
        self._shared_size = self.magnitude(self._shared_reward)
        self._operations = operation_counts(problem)

    def backup(self, value: F) -> Backup[F]:
        best, policy = self._best(value * self._discount)
        best = self.algebra.zeroed(best + self._shared_reward, self.problem.terminal)
        best, merged = self.algebra.tidy(best)
        policy = where(self.problem.terminal, self._no_action, policy)
        return Backup(best, policy, merged + self._rounding(value, best))

    def follow(self, value: F, policy: Add | None) -> Backup[F]:
        """The backup under given actions or, with none, under a random legal one."""
        problem, algebra, manager = self.problem, self.algebra, self.problem.manager
        legal_count = sum((action.legal for action in problem.actions), manager.zero)
        total, futures = (
            self._shared_reward,
            algebra.expectations(self._steps)(value * self._discount),
        )
        sizes = [0.0]
        for number, (reward, future) in enumerate(zip(self._rewards, futures, strict=True)):
            shares = (
                1 - nonzero(policy - number)
                if policy
                else problem.actions[number].legal * legal_count
            )
            for count in filter(None, shares.leaves()):
                own = algebra.zeroed(reward + future, nonzero(shares - count))
                total += own * (1 / count)
                sizes.append(self.magnitude(own))
        total, merged = algebra.tidy(algebra.zeroed(total, problem.terminal))
        summing = 2 * len(sizes) * ROUNDING * (max(sizes) + self._shared_size)
        return Backup(total, self._no_action, merged + summing + self._rounding(value, total))

    def magnitude(self, f: F) -> float:
        return max(map(abs, self.algebra.finite_range(f)))

    def _rounding(self, old: F, new: F) -> float:
        """An action's value matters only where it is about the best, so `candidate` bounds it."""
        candidate = self.magnitude(new) + self._shared_size
        arithmetic = self._operations * self.magnitude(old) + 4 * candidate
        return ROUNDING * arithmetic + 2 * TIE * max(candidate, self._floor)


class DenseRounding:
    """The same bound, for the backups that the kernel does whole."""

    def __init__(self, problem: Problem, values: Values[Any]) -> None:
        self.floor = tie_floor(problem)
        self._values = values
        self._operations = operation_counts(problem)
        self._shared_size = _largest_sum(problem.shared_reward, problem.manager.care)
        self._own_size = max(
            _largest_sum(action.reward, problem.manager.care) for action in problem.actions
        )
        self._action_count = len(problem.actions)

    def of(self, old: F, new: F, is_mean: bool = False) -> float:
        """A mean over the actions also rounds the values of poor ones."""
        before, after = (max(map(abs, self._values.finite_range(f))) for f in (old, new))
        candidate = after + self._shared_size
        summing = is_mean * (self._action_count + 4) * (before + self._own_size)
        arithmetic = self._operations * before + 4 * candidate + summing
        return ROUNDING * arithmetic + TIE * max(candidate, self.floor)


def _largest_sum(terms: Sequence[Add], solved: Add) -> float:
    return sum(max(map(abs, finite_range(term.restrict(solved)))) for term in terms)


def operation_count(manager: AddManager, step: Step, widths: dict[Add, int] | None = None) -> int:
    """An expectation of f errs by at most this many roundings of the largest |f|.

    A mean of k values takes k roundings, and its probabilities miss a sum of 1 by k + 1 at most.
    """
    widths = {} if widths is None else widths
    tables = [table for stage in step for table in stage.values()]
    for table in set(tables) - widths.keys():
        widths[table] = max(len(manager.outcomes(row)) for row in table.leaves())
    return 2 + sum(2 * widths[table] + 2 for table in tables if widths[table] > 1)


def operation_counts(problem: Problem) -> int:
    """The most of any action."""
    widths: dict[Add, int] = {}
    return max(operation_count(problem.manager, action.step, widths) for action in problem.actions)


def tie_floor(problem: Problem) -> float:
    """Where gains and costs cancel, rounding is relative to them, not to the small result."""
    terms = [*problem.shared_reward, *[term for a in problem.actions for term in a.reward]]
    ends = [0.0, *[end for term in set(terms) for end in finite_range(term)]]
    return min(1.0, max(ends), -min(ends))
