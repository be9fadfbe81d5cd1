"""Proven bounds on what rounding adds to a Bellman backup in doubles."""

from collections.abc import Sequence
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
    """The largest `operation_count` of any action."""
    widths: dict[Add, int] = {}
    return max(operation_count(problem.manager, action.step, widths) for action in problem.actions)


def tie_floor(problem: Problem) -> float:
    """Where gains and costs cancel, rounding is relative to them, not to the small result."""
    terms = [*problem.shared_reward, *[term for a in problem.actions for term in a.reward]]
    ends = [0.0, *[end for term in set(terms) for end in finite_range(term)]]
    return min(1.0, max(ends), -min(ends))
