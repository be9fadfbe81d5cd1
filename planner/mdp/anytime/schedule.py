"""Share the work between learning a policy and tightening the bound, each with growing sizes."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from planner.mdp.anytime.learning import Learner, extended
from planner.mdp.anytime.patterns import Patterns
from planner.mdp.anytime.rewards import tail_bounds
from planner.mdp.anytime.selection import Selection
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.mdp.anytime.turns import Turns
from planner.mdp.solver import Task
from planner.solution.learned import Choice, LearnedPolicy, LearnedTerms
from planner.solution.solution import Solution


class Tuning(NamedTuple):
    """Sizes are entries of one table. A core does about 5e8 of work in a second."""

    # The shares of the work: for the policy, for the kind of bound that leads, and for the other.
    shares: tuple[float, float, float] = (0.5, 0.33, 0.17)
    late: float = 0.25  # the time that is left, over that which has passed
    work_of_loading: float = 5e7  # which the regions are charged before they start
    first_round: float = 2.5e8  # the work of learning
    growth: float = 3  # of that, from round to round
    share_of_a_choice: float = 0.06  # of a round's work, for each simulation after it
    term_sizes: tuple[int, ...] = (32, 32, 32, 64, 128, 256)  # in each round
    pattern_sizes: tuple[int, ...] = (2**6, 2**10, 2**13, 2**15, 2**17, 2**19, 2**21)
    most_weights: int = 2**22  # of all patterns of one size
    region_sizes: tuple[int, ...] = (2**5, 2**8, 2**10, 2**12)


TUNING = Tuning()

_REGIONS = "regions with prices"
_PLAIN = {
    Choice.FIRST: "takes the first legal action",
    Choice.RANDOM: "acts at random",
    Choice.GREEDY: "takes the best immediate reward",
}


class Schedule:
    """Three lines of work take turns: learning, patterns, and regions with prices."""

    def __init__(self, task: Task, simulator: Simulator) -> None:
        self._limits, self._earlier, self._simulator = task.limits, task.earlier, simulator
        self.selection, self.rounds = Selection(simulator), 0
        self.lower, self.upper = tail_bounds(simulator, 0)
        self.origin_of_bound = "the largest rewards"
        self.is_ready = not task.earlier  # false until the earlier policy has been offered again
        self._turns = Turns(simulator, task.limits)
        self._last_patterns: LearnedTerms | None = None
        self.first_sample = simulator.first_states(64, np.random.default_rng(0))

    def steps(self) -> Iterator[None]:
        for choice, origin in _PLAIN.items():
            self.selection.offer(self._simulator.blank([()], choice), origin)
            if not self._earlier:
                yield
        if self._earlier:
            self._take_over(self._earlier)
            yield
        structure = Structure(self._simulator, np.concatenate(self.selection.visited))
        self._turns.add("learning", self._learning(structure))
        self._turns.add("patterns", self._patterns(structure))
        self._turns.add("regions", self._regions(structure))
        while self._take_a_turn():
            yield
        if self._limits.seconds_left < math.inf:
            self.selection.refine_estimate(self._turns.affordable() / 2)

    def _take_over(self, earlier: Solution) -> None:
        summary, policy = earlier.in_rewards, cast(LearnedPolicy, earlier.policy)
        if summary["lower"] is not None and summary["upper"] is not None:
            self._improve_bounds(summary["lower"], summary["upper"], "the earlier run")
        self.rounds = summary["iterations"]
        self.selection.offer(policy.stages.terms, "is that of the earlier run", TUNING.first_round)
        self.is_ready = True

    def _take_a_turn(self) -> bool:
        """Near the limit, learning goes first, as its last round counts only if it ends in time."""
        leader, other = ("regions", "patterns")[:: 1 if self.origin_of_bound == _REGIONS else -1]
        shares = dict(zip(("learning", leader, other), TUNING.shares, strict=True))
        return self._turns.take(shares, "learning" if self._is_late else None)

    @property
    def _is_late(self) -> bool:
        return self._turns.time_left < TUNING.late

    def _improve_bounds(self, lower: float, upper: float, origin: str) -> None:
        self.lower = max(self.lower, lower)
        if upper < self.upper:
            self.upper, self.origin_of_bound = upper, origin

    def _learning(self, structure: Structure) -> Iterator[None]:
        """Each round anneals its rate, so the last one is sized to the time that is left."""
        simulator = self._simulator
        for number in itertools.count(self.rounds):
            work = TUNING.first_round * TUNING.growth ** max(0, number - 1)
            if is_last := (affordable := self._turns.affordable()) < (1 + TUNING.growth) * work:
                work = max(1, affordable / (1 + 3 * TUNING.share_of_a_choice))
            learner = Learner(simulator, self._start_of(number, structure), number)
            seconds, done, progress = self._limits.seconds_left, 0, 0.0
            while progress < 1:
                before = simulator.work
                learner.train(progress)
                done += simulator.work - before
                lateness = 1 - self._limits.seconds_left / seconds if seconds < math.inf else 0
                progress = max(done / work, lateness / 0.9)
                yield
            self.rounds = number + 1
            origin = f"looks ahead on {len(learner.terms.scopes):,} learned tables"
            self.selection.offer(learner.terms, origin, TUNING.share_of_a_choice * done)
            if is_last and self._is_late:
                return
            yield

    def _start_of(self, number: int, structure: Structure) -> LearnedTerms:
        """The second round of learning starts from patterns, and the others from the best policy."""
        assert self.selection.best
        start = self._last_patterns if number == 1 else self.selection.best.terms
        start = start if start and start.weights.any() else self._simulator.blank([])
        size, kept = TUNING.term_sizes[: number + 1][-1], start.pattern_count
        scopes = [*start.scopes[:kept], *structure.tuples(size, start.scopes[kept:])]
        return extended(start, scopes, self._simulator.arities)

    def _patterns(self, structure: Structure) -> Iterator[None]:
        work_of_an_entry = 0.0
        for size in TUNING.pattern_sizes:
            patterns, before = Patterns(self._simulator, structure, size), self._last_patterns
            if before and patterns.scopes == before.scopes:
                continue
            is_too_slow = work_of_an_entry * patterns.entries > self._turns.affordable()
            if is_too_slow or patterns.entries > TUNING.most_weights:
                return
            work = 0
            for part in patterns.steps():
                work += part
                yield
            work_of_an_entry, self._last_patterns = work / patterns.entries, patterns.terms
            widest = max(map(len, patterns.scopes))
            origin = f"patterns of up to {widest} variable{'s' * (widest != 1)}"
            self._improve_bounds(patterns.lower, patterns.upper, origin)
            effort = TUNING.share_of_a_choice * max(work, TUNING.first_round)
            self.selection.offer(patterns.terms, f"looks ahead on {origin}", effort)
            yield

    def _regions(self, structure: Structure) -> Iterator[None]:
        if not self._simulator.problem.start:
            return
        self._simulator.spend(TUNING.work_of_loading)
        yield  # so the first patterns, which may be exact, are done before scipy is loaded
        from planner.mdp.anytime import prices

        for size in TUNING.region_sizes:
            for upper in prices.bounds(self._simulator, structure, size, self._turns.affordable()):
                self._improve_bounds(-math.inf, upper, _REGIONS)
                yield
