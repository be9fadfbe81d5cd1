"""Random actions, by which learning finds rewards that the greedy policy would never meet."""

import math
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import Table
from planner.solution.interfaces import NO_ACTION, Indices


class Tuning(NamedTuple):
    spread: tuple[float, float] = (6, 0.15)  # of the chances of the episodes, around the usual one
    exponent: float = 2  # of the zeta distribution, from which the number of repeats is drawn


TUNING = Tuning()


class Explorer:
    """Picks the actions for a batch of episodes. Some of them explore far more than others, and
    a random action is often repeated, which leads further than a random walk does (Dabney,
    Ostrovski and Barreto 2021)."""

    def __init__(self, count: int, chance: float, rng: np.random.Generator) -> None:
        self._chances, self._rng = chance * np.geomspace(*TUNING.spread, count), rng
        self._repeated, self._repeats_left = np.zeros((2, count), np.int64)

    def actions(self, q: Table, episodes: Indices) -> Indices:
        """A legal action for each of these episodes, whose action values are the rows of `q`."""
        rng, is_legal, left = self._rng, q > -math.inf, self._repeats_left
        is_new = (left[episodes] <= 0) & (rng.random(len(q)) < self._chances[episodes])
        if len(new := episodes[is_new]):
            ranks = is_legal[is_new] * (1 + rng.random((len(new), q.shape[1])))
            self._repeated[new], left[new] = (
                ranks.argmax(axis=1),
                rng.zipf(TUNING.exponent, len(new)),
            )
        repeated = self._repeated[episodes]
        is_random = (left[episodes] > 0) & is_legal[np.arange(len(q)), repeated]
        left -= 1
        actions = np.where(is_random, repeated, q.argmax(axis=1))
        return np.where(is_legal.any(axis=1), actions, NO_ACTION)
