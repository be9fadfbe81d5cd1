"""The state of value iteration between two backups."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from planner.diagrams.algebra import ValueBounds
from planner.mdp.backups import Backup


@dataclass
class Start:
    """Where a run begins: with no step to go, or where an earlier run stopped."""

    value: ValueBounds[Any]  # of the optimal value with `steps` steps to go
    has_terminals: bool
    steps: int = 0
    first_step: tuple[float, float] | None = None  # bounds on the value with one step to go
    stall: tuple[float, float] = math.inf, 0  # the least error so far, and the backups since then

    def first_step_bounds(self) -> tuple[float, float] | None:
        return self.first_step

    def followed_by(self, backup: Backup) -> "Iterate":
        carried = self.has_terminals, self.steps + 1, self.first_step_bounds(), self.stall
        return Iterate(backup.after, *carried, backup=backup)


@dataclass
class Iterate(Start):
    """The state after a backup. Its `value` is that backup's result, perhaps simplified."""

    backup: Backup = field(kw_only=True)

    @cached_property
    def change(self) -> tuple[float, float]:
        """The least that the backup added to the lower bound, and the most that it added to the
        upper one. A terminal state counts with a change of 0."""
        before, after = self.backup.before, self.backup.after
        if not self.backup.is_comparable:
            return -math.inf, math.inf
        low, high = after.algebra.difference(after.lower, before.lower)
        if not before.is_thin:
            high = after.algebra.difference(after.upper, before.upper)[1]
        return (min(low, 0), max(high, 0)) if self.has_terminals else (low, high)

    @property
    def residual(self) -> float:
        return max(map(abs, self.change))

    def first_step_bounds(self) -> tuple[float, float]:
        rounding = self.backup.rounding
        return self.first_step or (self.change[0] - rounding, self.change[1] + rounding)
