"""Proven bounds on what rounding adds to a Bellman backup in doubles."""

from functools import cache

from planner.compiler.problem import Problem
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.manager import TIE, Add, AddManager, Step, finite_range
from planner.diagrams.table.dense import Table


class DenseRounding:
    """The bound for a backup on a table or a list, which the kernel does in one call."""

    def __init__(self, problem: Problem) -> None:
        self.floor = tie_floor(problem)
        self._operations = operation_counts(problem)
        care = problem.manager.care
        size = cache(lambda term: max(map(abs, finite_range(term.restrict(care)))))
        self._shared_size = sum(map(size, problem.shared_reward))
        self._own_size = max([sum(map(size, action.reward)) for action in problem.actions])
        self._action_count = len(problem.actions)

    def of(self, old: Table, new: Table, is_mean: bool = False) -> float:
        """A mean over the actions also rounds the values of poor ones."""
        before, candidate = old.magnitude(), new.magnitude() + self._shared_size
        summing = is_mean * (self._action_count + 4) * (before + self._own_size)
        arithmetic = self._operations * before + 4 * candidate + summing
        return ROUNDING * arithmetic + TIE * max(candidate, self.floor)


def operation_count(manager: AddManager, *steps: Step) -> int:
    """An expectation of f, under any of the steps, errs by at most this many roundings of the
    largest |f|.

    A mean of k values takes k roundings, and its probabilities miss a sum of 1 by k + 1 at most.
    """

    @cache
    def roundings(table: Add) -> int:
        width = max(map(len, map(manager.outcomes, table.leaves().tolist())))
        return 2 * width + 2 if width > 1 else 0

    return 2 + max([sum([sum(map(roundings, stage.values())) for stage in step]) for step in steps])


def operation_counts(problem: Problem) -> int:
    """The largest `operation_count` of any action."""
    return operation_count(problem.manager, *[action.step for action in problem.actions])


def tie_floor(problem: Problem) -> float:
    """Where gains and costs cancel, rounding is relative to them, not to the small result."""
    terms = [*problem.shared_reward, *[term for a in problem.actions for term in a.reward]]
    ends = [0.0, *[end for term in set(terms) for end in finite_range(term)]]
    return min(1.0, max(ends), -min(ends))
