"""Gather the stages of a run, and what is proven about them."""

import math
from dataclasses import replace
from typing import Any

from planner.diagrams.algebra import ROUNDING, Enclosure
from planner.solvers.backend import Backend
from planner.solvers.iterate import Iterate
from planner.solvers.result import Figures, Stage

KEPT_VALUE_NODES = 1_000_000
"""Values for fewer steps to go are kept up to this total, so memory stays flat in the horizon."""


class Record:
    """A stop may come at any moment, so `last` says how many of the stages count."""

    def __init__(self, backend: Backend) -> None:
        self.last: Iterate | None = None
        self._backend = backend
        self._stages: list[Stage] = []
        self._nodes_left = KEPT_VALUE_NODES

    def add(self, iterate: Iterate) -> None:
        if 0 < iterate.steps_left < math.inf:
            last = self.last and self.last.policy
            is_same = type(last) is type(iterate.policy) and iterate.policy.same_as(last)
            policy = (
                self._stages[-1].policy if is_same else self._backend.keep_policy(iterate.policy)
            )
            known = iterate.after
            is_kept = self._nodes_left > 0 or iterate.steps_left == 1
            value = known.algebra.keep(known.middle()) if is_kept else None
            self._nodes_left -= value.size if value else 0
            self._stages.append(Stage(policy, value, known.error(), self._backend.solved_states()))
        self.last = iterate

    def solved(self, final: Enclosure[Any]) -> tuple[Figures, list[Stage]]:
        final = self._backend.on_solved_states(final)
        figures = self._figures(final, -final.slack, final.slack)
        return self._with_stages(figures, final, figures.error_bound)

    def stopped(self, last: Iterate) -> tuple[Figures, list[Stage]]:
        outlook, shifts = last.outlook(0), last.shifts
        reached = self._backend.on_solved_states(last.after)
        figures = self._figures(replace(reached, slack=outlook.slack), *shifts)
        return self._with_stages(replace(figures, value=None), reached, reached.error())

    def _with_stages(
        self, figures: Figures, final: Enclosure[Any], error: float
    ) -> tuple[Figures, list[Stage]]:
        if self.last is None:
            return figures, []
        value = final.algebra.freeze(final.middle())
        top = Stage(
            self._backend.freeze_policy(self.last.policy),
            value,
            error,
            self._backend.solved_states(),
        )
        least, most = self._backend.extremes(final, value)
        return replace(figures, min=least, max=most), [*self._stages[: self.last.steps - 1], top]

    def _figures(self, final: Enclosure[Any], below: float, above: float) -> Figures:
        """V* lies between `final.lower + below` and `final.upper + above`."""
        rounding, last = 4 * ROUNDING * final.magnitude(), self.last
        figures = Figures(error_bound=final.error() + rounding, policy_loss_bound=0.0)
        if last:
            nudges = self._backend.loss_per_step * last.objective.weight_of(last.objective.horizon)
            loss = last.policy_loss() + nudges + rounding
            figures = replace(figures, policy_loss_bound=loss, iterations=last.steps)
        if not (means := self._backend.first_state(final)):
            return figures
        lower, value, upper = means
        return replace(
            figures, value=value, lower=lower + below - rounding, upper=upper + above + rounding
        )
