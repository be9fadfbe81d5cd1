"""Learn a sum of tables by temporal differences, with exact expectations in place of samples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import Factor, entries
from planner.mdp.anytime.simulator import Simulator
from planner.solution.learned import LearnedTerms


class Tuning(NamedTuple):
    """Each pair is a figure at the start and at the end of a round."""

    episodes: int = 48  # that take their steps together
    rates: tuple[float, float] = (0.4, 0.015)
    exploration: tuple[float, float] = (0.1, 0.02)  # the chance of a random action
    least_weight: float = 0.05  # of a step, at which a discounted episode starts again


TUNING = Tuning()


class Learner:
    """Trains `terms` on simulated episodes, and changes their weights in place."""

    def __init__(self, simulator: Simulator, terms: LearnedTerms, seed: int) -> None:
        self._simulator, self.terms = simulator, terms
        self._rng = np.random.default_rng([seed, 1])

    def train(self, progress: float) -> None:
        """Run one batch of episodes. `progress` goes from 0 to 1 over a round."""
        simulator, terms, rng = self._simulator, self.terms, self._rng
        rate, exploration = (a * (b / a) ** progress for a, b in (TUNING.rates, TUNING.exploration))
        states = simulator.first_states(TUNING.episodes, rng)
        length = simulator.length
        if simulator.is_stationary:
            length = min(length, max(20, simulator.steps_until(TUNING.least_weight)))
        for steps in simulator.steps_to_go(length):
            q = simulator.action_values(terms, states, steps)
            best = q.max(axis=1)
            if steps < simulator.criterion.horizon or simulator.is_stationary:
                self._learn(states, np.where(best > -math.inf, best, 0), steps, rate)
            if not (goes_on := best > -math.inf).all():
                states, q = states[goes_on], q[goes_on]
                if not len(states):
                    return
            actions = q.argmax(axis=1)
            if len(explorers := np.flatnonzero(rng.random(len(q)) < exploration)):
                is_legal = q[explorers] > -math.inf
                actions[explorers] = (is_legal * (1 + rng.random(is_legal.shape))).argmax(axis=1)
            simulator.kernel.step(states, actions, int(rng.integers(2**63)))

    def _learn(self, states: np.ndarray, targets: np.ndarray, steps: float, rate: float) -> None:
        """Move the values of these states towards the targets. The offset takes the mean error, so
        that the tables learn only how states differ."""
        terms, mix = self.terms, self.terms.mix(steps)
        values = terms.kernel.values(states, *mix)
        if (is_lost := targets < -1e300).any():  # every action has a reward of minus infinity
            targets = np.where(is_lost, np.min(targets, where=~is_lost, initial=0) * 2 - 1, targets)
        mean = float((targets - values).mean())
        place = terms.offset_place(steps)
        terms.offsets[place] += 0.5 * (mean - terms.offsets[place])
        terms.kernel.learn(states, *mix, targets - mean, rate)
        self._simulator.spend(10 * len(states) * len(terms.scopes))


def extended(
    terms: LearnedTerms, scopes: Sequence[Sequence[int]], arities: Sequence[int]
) -> LearnedTerms:
    """The same value on other scopes: first one around each old scope, and then any more."""
    parts, start = [], 0
    for place, scope in enumerate(scopes):
        shape = [len(terms.knots), *[arities[v] for v in scope]]
        part = np.zeros(shape)
        if place < len(terms.scopes):
            old = tuple(terms.scopes[place])
            table = terms.weights[:, start : (start := start + entries(old, arities))]
            table = table.reshape([len(terms.knots), *[arities[v] for v in old]])
            part += Factor((-1, *old), table).on((-1, *scope))
        parts.append(part.reshape(len(terms.knots), -1))
    return replace(terms, scopes=scopes, weights=np.hstack(parts), offsets=terms.offsets.copy())
