"""Proven bounds on what rounding adds to a Bellman backup in doubles."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from planner.compiler.problem import Problem
from planner.diagrams.algebra import ROUNDING, F, Values
from planner.diagrams.manager import TIE, Add, AddManager, Step, finite_range


class DenseRounding:
    """The bound for a backup on a table or a list, which the kernel does in one call."""

    def __init__(self, problem: Problem, values: Values[Any]) -> None:
        self.floor = tie_floor(problem)
        self._values = values
        self._operations = operation_counts(problem)
        self._shared_size = _largest_sum(problem.shared_reward, problem.manager.care)
        rewards = {tuple(action.reward) for action in problem.actions}
        self._own_size = max(_largest_sum(terms, problem.manager.care) for terms in rewards)
        self._action_count = len(problem.actions)

    def of(self, old: F, new: F, is_mean: bool = False) -> float:
        """A mean over the actions also rounds the values of poor ones."""
        before = max(map(abs, self._values.finite_range(old)))
        candidate = max(map(abs, self._values.finite_range(new))) + self._shared_size
        summing = is_mean * (self._action_count + 4) * (before + self._own_size)
        arithmetic = self._operations * before + 4 * candidate + summing
        return ROUNDING * arithmetic + TIE * max(candidate, self.floor)


def _largest_sum(terms: Sequence[Add], solved: Add) -> float:
    return sum(max(map(abs, finite_range(term.restrict(solved)))) for term in terms)


def operation_count(manager: AddManager, *steps: Step) -> int:
    """An expectation of f, under any of the steps, errs by at most this many roundings of the
    largest |f|.

    A mean of k values takes k roundings, and its probabilities miss a sum of 1 by k + 1 at most.
    """

    @cache
    def roundings(table: Add) -> int:
        width = max(len(manager.outcomes(row)) for row in table.leaves().tolist())
        return 2 * width + 2 if width > 1 else 0

    return 2 + max(sum(sum(map(roundings, stage.values())) for stage in step) for step in steps)


def operation_counts(problem: Problem) -> int:
    """The largest `operation_count` of any action."""
    return operation_count(problem.manager, *[action.step for action in problem.actions])


def tie_floor(problem: Problem) -> float:
    """Where gains and costs cancel, rounding is relative to them, not to the small result."""
    terms = [*problem.shared_reward, *[term for a in problem.actions for term in a.reward]]
    ends = [0.0, *[end for term in set(terms) for end in finite_range(term)]]
    return min(1.0, max(ends), -min(ends))
