"""What the cut tails of unbounded draws mean for the total and the average reward.

With no horizon, even the least likely outcome comes. A proof by one backup still holds, with the
tail's chance as one more error, if the tail leads only to solved states. What graph search finds
holds only where the draws saturate.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from planner.mdp.backups import Coverage
from planner.mdp.explicit.graph import Indices
from planner.mdp.solver import Task
from planner.model.intervals import around, hull
from planner.model.mdp import Model
from planner.model.saturation import Saturation
from planner.model.tails import cut_draws, tail_effect
from planner.runtime.errors import InputError, listing


class Cuts:
    """With a horizon or a discount, the tails are counted elsewhere, and `chance` is 0."""

    def __init__(self, task: Task) -> None:
        self._model, criterion = task.model, task.criterion
        is_endless = criterion.weight_of(criterion.horizon) == math.inf
        chance, self.noise, _ = tail_effect(task.model)  # which bounds the error of a reward
        self.chance = chance if is_endless else 0.0
        self._criterion = criterion.name
        self._closed: set[int | None] = {task.model.state_count}  # sizes of sets of solved states

    @cached_property
    def saturate(self) -> bool:
        """Whether the tails open no new way between any states."""
        return not self.chance or Saturation(self._model).holds()

    def saturate_in(self, rows: Indices | None) -> bool:
        """Whether the tails open no new way, and pay nothing new, in these states or else in all."""
        if not self.chance or (rows is not None and not len(rows)):
            return True
        model = self._model
        within = {
            variable: hull([around(variable.domain.values[i]) for i in np.unique(column).tolist()])
            for variable, column in zip(model.states, () if rows is None else rows.T, strict=False)
        }
        amounts = [model.reward, *[budget.spent for budget in model.budgets]]
        return Saturation(model, [amount for amount, _ in amounts], within).holds()

    def stay_within(self, solved: Coverage, reach: Callable[[Model], Coverage]) -> bool:
        """Whether the tails lead only to the solved states. `reach` finds those of another model."""
        if solved.kind == "all" or solved.size in self._closed or self.saturate:
            return True
        try:
            wider = Saturation(self._model).with_all_ways()
            if not wider or reach(wider).size != solved.size:
                return False
        except InputError:
            return False
        self._closed.add(solved.size)
        return True

    def refusal(self) -> InputError:
        draws = cut_draws(self._model)
        variable, tails = next(iter(draws.items()))
        first, last = max(tail.first for tail in tails), min(tail.last for tail in tails)
        name = variable.name if variable in self._model.intermediates else "d"
        capped = f"min({name}, {last})"
        return InputError(
            f"the {self._criterion} reward cannot be proven: outcomes of "
            f"{listing((v.name for v in draws), most=4)} that are too unlikely to list may lead to "
            "other states or rewards, and with no horizon they do come; cap each draw where it is "
            f"used, as in {f'max({capped}, {first})' if first else capped}, or give a finite "
            "--horizon or a --discount below 1",
            self._model.dynamics.get(variable, self._model.reward).at,
        )
