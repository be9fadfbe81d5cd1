"""What the cut tails of unbounded draws mean for the total and the average reward.

With no horizon, even the least likely outcome comes. A proof by one backup still holds, with the
tail's chance as one more error, if the tail leads only to solved states. What graph search finds
holds only where the draws saturate.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from planner.mdp.backups import Coverage
from planner.mdp.explicit.graph import Flags
from planner.mdp.explicit.listing import Listing
from planner.mdp.solver import Task
from planner.model.intervals import around, hull
from planner.model.saturation import Saturation
from planner.model.tails import cut_draws, tail_effect
from planner.runtime.errors import InputError, listing


class TailMatters(Exception):
    """What lies beyond a cut may change the answer."""


class Cuts:
    """The tails that were cut off a model's draws. With a horizon or a discount, the tails are
    counted elsewhere, and `chance` is 0."""

    def __init__(self, task: Task) -> None:
        self._task, self._model, criterion = task, task.model, task.criterion
        is_endless = criterion.weight_of(criterion.horizon) == math.inf
        chance, self.noise, _ = tail_effect(task.model)  # which bounds the error of a reward
        self.chance = chance if is_endless else 0.0
        self._criterion = criterion.name
        paid = [task.model.reward, *[budget.spent for budget in task.model.budgets]]
        self._amounts = [amount for amount, _ in paid]

    @cached_property
    def saturate(self) -> bool:
        """Whether the tails open no new way between any states."""
        return not self.chance or Saturation(self._model).holds()

    @cached_property
    def change_nothing(self) -> bool:
        """Whether the tails open no new way, and pay nothing new either."""
        return not self.chance or Saturation(self._model, self._amounts).holds()

    def saturate_in(self, listed: Listing, moves: Flags) -> bool:
        """The same for these moves alone."""
        if not moves.any() or self.change_nothing:
            return True
        model = self._model
        for action in np.unique(listed.actions[moves]).tolist():
            rows = listed.rows[listed.graph.owners[moves & (listed.actions == action)]]
            within = {
                state: hull([around(state.domain.values[i]) for i in set(column.tolist())])
                for state, column in zip(model.states, rows.T, strict=True)
            }
            if not Saturation(model, self._amounts, within, model.actions[action].choice).holds():
                return False
        return True

    def check_closed(self, solved: Coverage) -> None:
        """Raise `TailMatters` unless the tails are proven to lead only to the solved states."""
        if not (solved.kind == "all" or solved.size == self._model.state_count or self.saturate):
            raise TailMatters

    def wider_task(self) -> Task:
        """The task with later cuts, at which the draws saturate; or else with all states solved."""
        if model := Saturation(self._model).extended():
            return self._task._replace(model=model)
        return self._task._replace(options=replace(self._task.options, all_states=True))

    def refusal(self) -> InputError:
        draws = cut_draws(self._model)
        variable, tails = next(iter(draws.items()))
        first, last = max(tail.first for tail in tails), min(tail.last for tail in tails)
        name = variable.name.partition("[")[0] if variable in self._model.intermediates else "d"
        capped = f"min({name}, {last})"
        return InputError(
            f"the {self._criterion} reward cannot be proven: outcomes of "
            f"{listing((v.name for v in draws), most=4)} that are too unlikely to list may lead to "
            "other states or rewards, and with no horizon they do come; cap each draw where it is "
            f"used, as in {f'max({capped}, {first})' if first else capped}, or give a finite "
            "--horizon or a --discount below 1",
            self._model.dynamics.get(variable, self._model.reward).at,
        )
