"""Gather the stages of a run, and what is proven about them."""

import math
from dataclasses import replace
from typing import Any

from planner.diagrams.algebra import ROUNDING, Enclosure
from planner.factors.problem import Problem
from planner.solvers.bellman import operation_count
from planner.solvers.iterate import Iterate
from planner.solvers.result import Figures, Stage

KEPT_VALUE_NODES = 1_000_000
"""Values for fewer steps to go are kept up to this total, so memory stays flat in the horizon."""


class Record:
    """A stop may come at any moment, so `last` says how many of the stages count."""

    def __init__(self, problem: Problem) -> None:
        self.last: Iterate | None = None
        self._problem = problem
        self._stages: list[Stage] = []
        self._nodes_left = KEPT_VALUE_NODES

    def add(self, iterate: Iterate) -> None:
        if 0 < iterate.steps_left < math.inf:
            unchanged = self.last and iterate.policy.same_as(self.last.policy)
            policy = (
                self._stages[-1].policy if unchanged else self._problem.space.freeze(iterate.policy)
            )
            known = iterate.after
            value = known.algebra.freeze(known.middle()) if self._nodes_left > 0 else None
            self._nodes_left -= value.size if value else 0
            self._stages.append(Stage(policy, value, known.error()))
        self.last = iterate

    def solved(self, final: Enclosure[Any]) -> tuple[Figures, list[Stage]]:
        figures = self._figures(final, -final.slack, final.slack)
        return self._with_stages(figures, final, figures.error_bound)

    def stopped(self, last: Iterate) -> tuple[Figures, list[Stage]]:
        figures = replace(self._figures(last.outlook(0), *last.shifts), value=None)
        return self._with_stages(figures, last.after, last.after.error())

    def _with_stages(
        self, figures: Figures, final: Enclosure[Any], error: float
    ) -> tuple[Figures, list[Stage]]:
        if self.last is None:
            return figures, []
        value = final.algebra.freeze(final.middle())
        top = Stage(self._problem.space.freeze(self.last.policy), value, error)
        least, most = value.bounds()
        return replace(figures, min=least, max=most), [*self._stages[: self.last.steps - 1], top]

    def _figures(self, final: Enclosure[Any], below: float, above: float) -> Figures:
        """V* lies between `final.lower + below` and `final.upper + above`."""
        size = final.magnitude()
        figures = Figures(
            error_bound=final.error() + 4 * ROUNDING * size,
            policy_loss_bound=self.last.policy_loss() + 4 * ROUNDING * size if self.last else 0.0,
            iterations=self.last.steps if self.last else 0,
        )
        if not (start := self._problem.start):
            return figures
        functions = [final.lower] if final.is_thin else [final.lower, final.middle(), final.upper]
        means, errors = zip(
            *[final.algebra.mean(f, start.weight, start.step) for f in functions], strict=True
        )
        # The weight was scaled by an expectation like this one, so its rounding counts twice.
        operations = 2 * (operation_count(self._problem.space, start.step) + 4)
        rounding = max(errors) + operations * ROUNDING * size
        lower, upper = means[0] + below - rounding, means[-1] + above + rounding
        return replace(figures, value=means[len(means) // 2], lower=lower, upper=upper)
