"""Find rules that a person can read."""

from typing import Any

from planner.api import solving
from planner.diagrams.manager import OutOfWork
from planner.mdp.evaluation import check_exact_values_in_reach
from planner.rules import explanation
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits
from planner.solution.solution import Solution

_MOST_WORK = 3e7  # counted steps, for one exact evaluation of a model that is too large to list


def explain(
    solution: Solution,
    loss: float | None = None,
    *,
    seed: int = 0,
    time_limit: float | None = None,
    memory_limit: float | None = None,
) -> dict[str, Any]:
    """The shortest rule that is found to lose at most this share of the optimal value, as the
    document of `planner explain --json`. With no `loss`, the key `rules` has several."""
    limits = Limits(time_limit, memory_limit)
    if "budgets" in solution.summary:
        raise InputError(
            "the search for a rule does not keep budgets; 'planner evaluate --rule' tells what a "
            "rule of your own earns and spends"
        )

    def solve(problem: Solution) -> tuple[float, float]:
        try:
            check_exact_values_in_reach(problem)
        except InputError:
            raise OutOfWork from None
        summary = solving.resolve(problem, most_work=_MOST_WORK, **limits.remaining()).in_rewards
        assert summary["value"] is not None
        return summary["value"], summary["error_bound"]

    with limits.enforced("while seeking a rule"):
        return explanation.explain(solution, loss, solve, seed, limits.budget)
