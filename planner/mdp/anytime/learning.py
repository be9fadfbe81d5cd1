"""Learn a sum of tables by temporal differences, with exact expectations in place of samples."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.factors import Table, entries
from planner.mdp.anytime.discovery import Discovery
from planner.mdp.anytime.exploration import Explorer
from planner.mdp.anytime.simulator import Simulator, States
from planner.solution.interfaces import NO_ACTION, Indices
from planner.solution.learned import LearnedTerms


class Tuning(NamedTuple):
    """Each pair is a figure at the start and at the end of a round."""

    episodes: int = 40  # that take their steps together
    steps_at_once: int = 64  # which are simulated, and then learned from, the last one first
    rates: tuple[float, float] = (0.4, 0.015)
    exploration: tuple[float, float] = (0.1, 0.01)  # the usual chance of a random action
    trace: float = 0.8  # the lambda of Q(lambda)
    first_visits: float = 20  # with which each entry starts
    # The points of a round at which tables are added, and the steps whose errors choose them.
    discoveries: tuple[float, ...] = (0.1, 0.22, 0.36, 0.52)
    kept_steps: int = 320
    share_of_discoveries: float = 0.25  # at most, of the work


TUNING = Tuning()


class _Step(NamedTuple):
    """One step of those episodes of a batch that have not ended before it."""

    steps_to_go: float
    episodes: Indices
    states: States
    values: Table  # of the best action
    errors: Table  # of the tables against those, less their mean
    is_greedy: NDArray[np.bool_]


class Learner:
    """Trains a copy of `terms` on simulated episodes. It adds a table for each of `scopes` at once,
    and tables of up to `size` entries as it learns.

    An error is laid mostly on the entries that are seldom visited, since those tell what is special
    about a state. Otherwise the entries that all states share would drown a rare event.
    """

    def __init__(
        self,
        simulator: Simulator,
        terms: LearnedTerms,
        scopes: Sequence[Sequence[int]],
        size: int,
        seed: int,
    ) -> None:
        self._simulator, self._size, self._rng = simulator, size, np.random.default_rng([seed, 1])
        self.terms, self._visits = terms, np.zeros(0)
        self._add(scopes)
        self._recent = deque[_Step](maxlen=TUNING.kept_steps)
        self._discoveries, self._work_before_next = deque(TUNING.discoveries), 0.0

    def train(self, progress: float) -> None:
        """Run one batch of episodes, and learn from it. `progress` goes from 0 to 1 over a round."""
        if self._discoveries and progress > self._discoveries[0]:
            self._discoveries.popleft()
            self._discover()
        rate, exploration = (a * (b / a) ** progress for a, b in (TUNING.rates, TUNING.exploration))
        steps = self._episodes(exploration)
        while course := list(itertools.islice(steps, TUNING.steps_at_once)):
            self._recent += course
            # A state's target includes the later errors, up to the next action that is not greedy.
            later = np.zeros(TUNING.episodes)
            for step in reversed(course):
                added = TUNING.trace * self.terms.discount * later[step.episodes] * step.is_greedy
                later[step.episodes] = step.errors + added
                self._learn(step.states, step.values + added, step.steps_to_go, rate)

    def _episodes(self, exploration: float) -> Iterator[_Step]:
        simulator, terms, rng = self._simulator, self.terms, self._rng
        states, episodes = simulator.first_states(TUNING.episodes, rng), np.arange(TUNING.episodes)
        explorer = Explorer(TUNING.episodes, exploration, rng)
        for steps in simulator.steps_to_go(simulator.learning_length):
            q = simulator.foresight(terms, states, steps).q
            actions, values = explorer.actions(q, episodes), state_values(q)
            if steps < simulator.criterion.horizon or simulator.is_stationary:
                errors = values - terms.table_values(states, steps)
                is_greedy = q[np.arange(len(q)), actions] >= values
                yield _Step(steps, episodes, states, values, errors - errors.mean(), is_greedy)
            if not (goes_on := actions != NO_ACTION).any():
                return
            states, episodes = states[goes_on], episodes[goes_on]
            simulator.kernel.step(states, actions[goes_on], int(rng.integers(2**63)))

    def _learn(self, states: States, targets: Table, steps: float, rate: float) -> None:
        """Move the values of these states towards the targets. The offset takes the mean error, so
        that the tables learn only how states differ."""
        terms, mix = self.terms, self.terms.mix(steps)
        values = terms.kernel.values(states, *mix)
        mean = float((targets - values).mean())
        place = terms.offset_place(steps)
        terms.offsets[place] += 0.5 * (mean - terms.offsets[place])
        terms.kernel.learn(states, *mix, targets - mean, rate, self._visits)
        self._simulator.spend(14 * len(states) * len(terms.scopes) + 2e4)

    def _discover(self) -> None:
        simulator, before = self._simulator, self._simulator.work
        if self._recent and before >= self._work_before_next:
            states = np.concatenate([step.states for step in self._recent])
            errors = np.concatenate([step.errors for step in self._recent])
            discovery = Discovery(simulator, states, errors, self._rng)
            self._add(discovery.scopes(self._size, self.terms.scopes))
            spent = simulator.work - before
            self._work_before_next = before + spent / TUNING.share_of_discoveries

    def _add(self, scopes: Sequence[Sequence[int]]) -> None:
        self.terms = extended(self.terms, scopes, self._simulator.arities)
        further = self.terms.weights.shape[1] - len(self._visits)
        self._visits = np.pad(self._visits, (0, further), constant_values=TUNING.first_visits)


def state_values(q: Table) -> Table:
    """The best value in each row, or 0 in a terminal state. Where every action has a reward of
    minus infinity, it is a finite number below all others."""
    values: Table = np.where((best := q.max(axis=1)) > -math.inf, best, 0)
    if (is_lost := values < -1e300).any():
        values[is_lost] = np.min(values, where=~is_lost, initial=0) * 2 - 1
    return values


def extended(
    terms: LearnedTerms, scopes: Sequence[Sequence[int]], arities: Sequence[int]
) -> LearnedTerms:
    """A copy of the terms, with a table of zeros for each of these scopes that they lack."""
    known = set(map(tuple, terms.scopes))
    scopes = [scope for scope in scopes if tuple(scope) not in known]
    further = sum(entries(scope, arities) for scope in scopes)
    weights, offsets = np.pad(terms.weights, [(0, 0), (0, further)]), terms.offsets.copy()
    return replace(terms, scopes=[*terms.scopes, *scopes], weights=weights, offsets=offsets)
