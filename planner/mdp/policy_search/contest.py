"""Keep the best policy without rollouts and the best one with them, and estimate what each earns."""

import itertools
import math
from typing import NamedTuple

from planner.diagrams.table.dense import Reals
from planner.mdp.policy_search.simulator import Simulator
from planner.simulation.estimates import estimate_of, gain
from planner.solution.searched import SearchedPolicy
from planner.solution.summary import Estimate


class Tuning(NamedTuple):
    fewest_episodes: int = 16
    most_episodes: int = 20_000
    least_gain: float = 0.003  # of rollouts, as a share of what the search has gained so far


TUNING = Tuning()


class Leader(NamedTuple):
    policy: SearchedPolicy
    returns: Reals  # in the episodes of the choice
    estimate: Estimate


class Contest:
    """Keeps the best policies so far. Policies are compared in the episodes of seed 0. Each
    estimate has a seed of its own."""

    def __init__(self, simulator: Simulator, first_seed: int) -> None:
        self._simulator, self._seeds = simulator, itertools.count(first_seed)
        self.plain: Leader | None = None
        self.improved: Leader | None = None  # by rollouts
        self._first = math.nan  # what the first policy that was offered earns
        self.work_of_an_episode = 1.0  # under the last policy without rollouts

    @property
    def best(self) -> Leader | None:
        return self.improved if self.improved and self._wins(self.improved.returns) else self.plain

    def _wins(self, returns: Reals) -> bool:
        """Rollouts make decisions slow, so they must gain more than a trifle, and beyond doubt."""
        assert self.plain
        so_far = self.plain.returns.mean() - self._first if math.isfinite(self._first) else 0
        return bool(gain(returns, self.plain.returns, 1) > TUNING.least_gain * abs(so_far))

    def offer(self, policy: SearchedPolicy, work: float = 0) -> float:
        """Compare a policy without rollouts, with about this much work. Gives what it earned."""
        simulator, before, leader = self._simulator, self._simulator.work, self.plain
        count = self._count(work)
        few = int(max(TUNING.fewest_episodes, count / 8))
        returns = simulator.returns(policy, few, 0)
        self.work_of_an_episode = max(1, (simulator.work - before) / few)
        self._first = float(returns.mean()) if math.isnan(self._first) else self._first
        if count > few and not simulator.is_certain:
            if leader and gain(returns, leader.returns, -2) < 0:
                return float(returns.mean())
            returns = simulator.returns(policy, count, 0)
        if leader and len(leader.returns) < len(returns) / 2:
            longer = simulator.returns(leader.policy, len(returns), 0)
            self.plain = leader = self._leader(leader.policy, longer)
        if not leader or gain(returns, leader.returns) > 0:
            self.plain = self._leader(policy, returns)
        return float(returns.mean())

    def offer_improved(self, policy: SearchedPolicy, count: int) -> bool:
        """Compare a policy with rollouts in this many episodes, and tell whether they gain."""
        assert self.plain
        returns = self._simulator.returns(policy, count, 0)
        if len(self.plain.returns) < len(returns):
            longer = self._simulator.returns(self.plain.policy, count, 0)
            self.plain = self._leader(self.plain.policy, longer)
        wins = self._wins(returns)
        if wins and not (self.improved and gain(returns, self.improved.returns, -1) <= 0):
            self.improved = self._leader(policy, returns)
        return wins

    def take_over(
        self, plain: SearchedPolicy, earlier: SearchedPolicy, estimate: Estimate | None, work: float
    ) -> None:
        """Start with an earlier run's policy, of which `plain` lacks the rollouts. Episodes with
        those are slow, so the earlier estimate stands in for those of the choice."""
        self.work_of_an_episode = plain.runner.cost * plain.interface.length + 1
        returns = self._simulator.returns(plain, self._count(work), 0)
        leader = self._leader(plain, returns)
        if earlier.rollouts and estimate:
            self.improved = Leader(earlier, returns - returns.mean() + estimate["mean"], estimate)
        self.plain = leader

    def _count(self, work: float) -> int:
        count = min(TUNING.most_episodes, work / self.work_of_an_episode)
        return int(max(TUNING.fewest_episodes, count))

    def refine_estimate(self, work: float) -> None:
        """Estimate the policy without rollouts anew, if this much work buys clearly more episodes."""
        assert self.plain
        if (count := self._count(work)) > 2 * self.plain.estimate["episodes"]:
            self.plain = self._leader(self.plain.policy, self.plain.returns, count)

    def _leader(self, policy: SearchedPolicy, returns: Reals, count: int = 0) -> Leader:
        if self._simulator.is_certain:
            return Leader(policy, returns, Estimate(mean=float(returns[0]), stderr=0.0, episodes=1))
        fresh = self._simulator.returns(policy, count or len(returns), next(self._seeds))
        return Leader(policy, returns, estimate_of(fresh))
