"""A short rule that agrees with a policy as often as it can, for drawing that policy."""

from typing import NamedTuple

import numpy as np

from planner.diagrams.manager import Budget
from planner.rules import search
from planner.rules.explanation import ready_for_rules
from planner.rules.judges import Assessment, regrets_of
from planner.rules.lookahead import Batch
from planner.rules.names import Names
from planner.rules.sampled_judge import SampledJudge
from planner.rules.trees import Flags, Reals, Tree
from planner.runtime.errors import InputError
from planner.solution.solution import Solution

_MOST_SIZE = 16  # of a rule that fits on a screen
_WORTHWHILE = 0.01  # the share of decisions for which a longer rule is preferred


class Imitation(NamedTuple):
    rule: str
    share: float  # of the decisions in sampled episodes, in which it agrees with the policy


def imitation(solution: Solution, steps_to_go: int | None) -> Imitation:
    """With `steps_to_go` it shows only that stage of the policy, in the states that episodes visit."""
    solution, names = ready_for_rules(solution)
    judge = _Agreement(solution, names, steps_to_go)
    if not (total := judge.best_visits.weights.sum()):
        raise InputError("the episodes make no decision")
    (seeking := search.Search(names, judge, Budget())).survey()
    frontier = [found for found in seeking.frontier() if found[0].size <= _MOST_SIZE]
    least = frontier[-1][1]
    tree, missed = next(x for x in frontier if x[1] <= least + _WORTHWHILE * total * bool(least))
    return Imitation(str(seeking.tidied(tree)), 1 - missed / total)


class _Agreement(SampledJudge):
    """Any other choice than the policy's has the regret 1, and only the policy's visits count."""

    is_exact = True

    def __init__(self, solution: Solution, names: Names, steps_to_go: int | None) -> None:
        self._steps_to_go = steps_to_go
        super().__init__(solution, names)

    def assess(self, tree: Tree) -> Assessment:
        rows, weights = self.best_visits
        return Assessment(
            float(weights @ regrets_of(self, tree, rows).clip(max=1)), self.best_visits
        )

    def rows_of_the_policy(self) -> tuple[Batch, Reals]:
        batch, weights = super().rows_of_the_policy()
        if (steps := self._steps_to_go) is None:
            return batch, weights
        # A state that was met with more steps to go was also solved for fewer.
        rows = np.flatnonzero(
            batch.steps == steps if self._solution.clock else batch.steps >= steps
        )
        return Batch(batch.states[rows], np.full(len(rows), float(steps))), weights[rows]

    def regrets_in(self, batch: Batch) -> Reals:
        is_saved: Flags = self.compared(batch).is_saved
        return np.column_stack([~is_saved.T, np.ones(len(batch.steps))])
