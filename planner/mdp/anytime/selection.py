"""Keep the best of the policies that were offered, and estimate what it earns."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from planner.diagrams.factors import Table
from planner.mdp.anytime.simulator import Simulator, States
from planner.simulation.estimates import estimate_of, gain, standard_error
from planner.solution.learned import LearnedTerms
from planner.solution.summary import Estimate


class Tuning(NamedTuple):
    fewest_episodes: int = 64
    most_episodes: int = 20_000


TUNING = Tuning()

_SEED_OF_THE_CHOICE = 0  # every estimate has a seed of its own, above this


class Candidate(NamedTuple):
    """A policy, with what it earned in the episodes by which policies are compared."""

    terms: LearnedTerms
    origin: str  # in words
    returns: Table
    has_control_variate: bool  # which is used where it lowers the variance
    work_of_an_episode: float

    def beats(self, other: "Candidate", errors: float = 0) -> bool:
        """Whether it earned more in their common episodes, by this many standard errors."""
        return gain(self.returns, other.returns, errors) > 0


class Selection:
    """Policies are compared on the same random numbers. The estimate uses others."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self.best: tuple[Candidate, Estimate] | None = None
        self.visited: list[States] = []  # by the first policies
        self._leaders: list[Candidate] = []  # each was the best of its kind
        self._seeds = itertools.count(_SEED_OF_THE_CHOICE + 1)

    def best_of(self, is_wanted: Callable[[LearnedTerms], bool]) -> Candidate:
        """The plain policies are among those that are wanted."""
        found, *others = (each for each in self._leaders if is_wanted(each.terms))
        for other in others:
            # Rollouts make each decision many times slower, so their gain must be clear.
            found = other if other.beats(found, 0.5 * bool(other.terms.rollouts)) else found
        return found

    def offer(self, terms: LearnedTerms, origin: str, work: float = 0) -> None:
        """Compare the policy with the best ones, with about this much work for each simulation."""
        new = self._tried(terms, origin, TUNING.fewest_episodes, None if work else self.visited)
        alike = [each for each in self._leaders if _kind(each.terms) == _kind(terms)]
        if any(each.beats(new, 4) for each in alike):
            return
        new, *alike = (self._tried_more(each, work) for each in (new, *alike))
        others = [each for each in self._leaders if _kind(each.terms) != _kind(terms)]
        leader = alike[0] if alike and not new.beats(alike[0]) else new
        self._leaders = sorted([*others, leader], key=lambda each: _kind(each.terms))
        best = self.best_of(lambda _: True)
        is_known = self.best and self.best[0].terms is best.terms
        if not (self.best and is_known and self.best[1]["episodes"] >= len(best.returns)):
            self.best = best, self._estimate(best, len(best.returns))

    def _tried(
        self, terms: LearnedTerms, origin: str, count: int, visited: list[States] | None = None
    ) -> Candidate:
        before = self._simulator.work
        plain, steadied = self._simulator.returns(terms, count, _SEED_OF_THE_CHOICE, visited)
        is_steadier = standard_error(steadied) < 0.9 * standard_error(plain)
        work = max(1, (self._simulator.work - before) / count)
        return Candidate(terms, origin, steadied if is_steadier else plain, is_steadier, work)

    def _tried_more(self, candidate: Candidate, work: float) -> Candidate:
        count = int(min(TUNING.most_episodes, work / candidate.work_of_an_episode))
        is_worth_it = count > 1.5 * len(candidate.returns)
        return self._tried(candidate.terms, candidate.origin, count) if is_worth_it else candidate

    def refine_estimate(self, work: float) -> None:
        """Estimate the best policy anew, if this much work buys clearly more episodes."""
        assert self.best
        best, estimate = self.best
        count = int(min(TUNING.most_episodes, work / best.work_of_an_episode))
        if count > 2 * estimate["episodes"]:
            self.best = best, self._estimate(best, count)

    def _estimate(self, candidate: Candidate, count: int) -> Estimate:
        both = self._simulator.returns(candidate.terms, count, next(self._seeds))
        return estimate_of(both[int(candidate.has_control_variate)])


def _kind(terms: LearnedTerms) -> tuple[bool, ...]:
    """Simpler kinds sort first, and so win a tie."""
    return bool(terms.expanded), bool(terms.rollouts), bool(terms.network)
