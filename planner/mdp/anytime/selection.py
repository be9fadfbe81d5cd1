"""Keep the best of the policies that were offered, and estimate what it earns."""

import itertools
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import Table
from planner.mdp.anytime.simulator import Simulator, States
from planner.simulation.rollout import standard_error
from planner.solution.learned import LearnedTerms
from planner.solution.summary import Estimate


class Tuning(NamedTuple):
    fewest_episodes: int = 64
    most_episodes: int = 20_000


TUNING = Tuning()

_SEED_OF_THE_CHOICE = 0  # every estimate has a seed of its own, above this


class Candidate(NamedTuple):
    terms: LearnedTerms
    origin: str  # in words
    estimate: Estimate


class Selection:
    """Policies are compared on the same random numbers. The estimate uses others."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self.best: Candidate | None = None
        self.visited: list[States] = []  # by the first policies
        self._returns = np.zeros(0)  # of the best policy, in the episodes of the choice
        self._work_of_an_episode = 1.0  # under the best policy
        self._seeds = itertools.count(_SEED_OF_THE_CHOICE + 1)

    def offer(self, terms: LearnedTerms, origin: str, work: float = 0) -> None:
        """Compare the policy with the best one, with about this much work for each simulation."""
        simulator, before, count = self._simulator, self._simulator.work, TUNING.fewest_episodes
        returns = simulator.returns(
            terms, count, _SEED_OF_THE_CHOICE, None if work else self.visited
        )
        more = int(min(TUNING.most_episodes, count * work / max(1, simulator.work - before)))
        if self.best and _is_plainly_worse(returns, self._returns[:count]):
            return
        if more > 2 * count:
            returns = simulator.returns(terms, count := more, _SEED_OF_THE_CHOICE)
        if self.best and len(self._returns) < count / 2:
            self._returns = simulator.returns(self.best.terms, count, _SEED_OF_THE_CHOICE)
        common = min(count, len(self._returns))
        if not self.best or returns[:common].mean() > self._returns[:common].mean():
            self.best, self._returns = (
                Candidate(terms, origin, self._estimate(terms, count)),
                returns,
            )
        elif self.best.estimate["episodes"] < len(self._returns):
            self.best = self.best._replace(
                estimate=self._estimate(self.best.terms, len(self._returns))
            )

    def refine_estimate(self, work: float) -> None:
        """Estimate the best policy anew, if this much work buys clearly more episodes."""
        assert self.best
        count = int(min(TUNING.most_episodes, work / self._work_of_an_episode))
        if count > 2 * self.best.estimate["episodes"]:
            self.best = self.best._replace(estimate=self._estimate(self.best.terms, count))

    def _estimate(self, terms: LearnedTerms, count: int) -> Estimate:
        before = self._simulator.work
        returns = self._simulator.returns(terms, count, next(self._seeds))
        self._work_of_an_episode = max(1, (self._simulator.work - before) / count)
        return Estimate(mean=float(returns.mean()), stderr=standard_error(returns), episodes=count)


def _is_plainly_worse(returns: Table, others: Table) -> bool:
    if not np.isfinite(others).all():
        return False
    return bool((returns - others).mean() < -4 * standard_error(returns - others))
