"""What k backups prove about the optimal value for the whole horizon."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from planner.diagrams.algebra import ValueBounds
from planner.mdp.bellman.interface import Policy
from planner.mdp.options import Objective


@dataclass
class Iterate:
    objective: Objective
    has_terminals: bool
    steps: int
    before: ValueBounds[Any]  # of the optimal value with one step fewer
    backed_up: ValueBounds[Any]  # its backup
    after: ValueBounds[Any]  # the same, simplified
    policy: Policy  # greedy for `before.lower`
    rounding: float  # of this backup alone
    first_step: tuple[float, float] | None  # bounds on V^1, unless this is the first step
    is_last: bool = False
    stall: tuple[float, float] = math.inf, 0  # the least error so far, and the steps since

    @cached_property
    def drift(self) -> tuple[float, float]:
        """The least that the backup added to `lower`, and the most that it added to `upper`."""
        difference = self.backed_up.algebra.difference
        low, high = difference(self.backed_up.lower, self.before.lower)
        if not self.before.is_thin:
            high = difference(self.backed_up.upper, self.before.upper)[1]
        return (min(low, 0), max(high, 0)) if self.has_terminals else (low, high)

    @property
    def residual(self) -> float:
        return max(map(abs, self.drift))

    @property
    def steps_left(self) -> float:
        return self.objective.horizon - self.steps

    def one_step_bounds(self) -> tuple[float, float]:
        return self.first_step or (self.drift[0] - self.rounding, self.drift[1] + self.rounding)

    @cached_property
    def policy_shifts(self) -> tuple[float, float]:
        """(a, b) with  after.lower + a  <=  the policy's value  <=  V*  <=  after.upper + b.

        A backup is monotone, and shrinks a constant by the discount. So if one backup adds at
        least d everywhere, the next adds at least discount * d (MacQueen 1966, Porteus 1971).
        This holds for the fixed last policy too, which is used for all steps that are left.
        """
        if self.steps_left == 0:
            return -self.after.slack, self.after.slack
        discount = self.objective.discount
        ahead = discount * self.objective.weight_of(self.steps_left)
        inherited = discount ** (self.steps_left + 1) * self.before.slack
        merged = self.after.slack - self.backed_up.slack
        slack = (1 + ahead) * self.rounding + inherited + merged
        low, high = self.drift
        return _times(ahead, low) - slack, _times(ahead, high) + slack

    @cached_property
    def shifts(self) -> tuple[float, float]:
        """The same for V* alone: each step that is left also earns what some first step does."""
        low, high = self.policy_shifts
        if self.steps_left == 0 or self.residual == math.inf:
            return low, high
        ahead = self.objective.discount**self.steps * self.objective.weight_of(self.steps_left)
        least, most = self.one_step_bounds()
        if math.isfinite(least):  # otherwise even a tail whose weight underflows to 0 may be -inf
            low = max(low, ahead * least - self.after.slack)
        return low, min(high, _times(ahead, most) + self.after.slack) if math.isfinite(
            most
        ) else high

    def policy_loss(self) -> float:
        return self.after.width() + self.shifts[1] - self.policy_shifts[0]

    def centre(self) -> float:
        """The best guess at what the steps that are left add. It is 0 if it can be, which keeps
        the value of a terminal or absorbing state exact."""
        low, high = self.shifts
        return 0.0 if low <= 0 <= high or low == -math.inf else (low + high) / 2

    def outlook(self, centre: float) -> ValueBounds[Any]:
        """An enclosure of V* for the whole horizon."""
        low, high = self.shifts
        lower = self.after.lower + centre
        upper = lower if self.after.is_thin else self.after.upper + centre
        return ValueBounds(self.after.algebra, lower, upper, max(high - centre, centre - low))


def _times(weight: float, amount: float) -> float:
    return weight * amount if weight else 0.0
