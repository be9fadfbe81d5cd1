"""Share the work between learning a policy and tightening the bound, each with growing sizes."""

import itertools
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planner.mdp.anytime.learning import Learner, extended
from planner.mdp.anytime.patterns import Patterns
from planner.mdp.anytime.rewards import tail_bounds
from planner.mdp.anytime.selection import Selection
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.mdp.solver import Task
from planner.solution.learned import (
    Choice,
    LearnedPolicy,
    LearnedTerms,
)


class Tuning(NamedTuple):
    """Sizes are entries of one table. A core does about 5e8 of work in a second."""

    # The shares of the work: for the policy, for the kind of bound that leads, and for the other.
    shares: tuple[float, float, float] = (0.5, 0.33, 0.17)
    first_round: float = 2.5e8  # the work of learning
    growth: float = 3  # of that, from round to round
    share_of_a_choice: float = 0.06  # of a round's work, for each simulation after it
    term_sizes: tuple[int, ...] = (32, 32, 32, 64, 128, 256)  # in each round
    pattern_sizes: tuple[int, ...] = (2**6, 2**10, 2**13, 2**15, 2**17, 2**19, 2**21)
    most_weights: int = 2**22  # of all patterns of one size
    region_sizes: tuple[int, ...] = (2**5, 2**8, 2**10, 2**12)


TUNING = Tuning()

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
        self._started = time.monotonic()
        self._last_patterns: LearnedTerms | None = None
        self._shares: dict[Iterator[None], float] = {}

    def steps(self) -> Iterator[None]:
        simulator = self._simulator
        for choice, origin in _PLAIN.items():
            self.selection.offer(simulator.blank([()], choice), origin)
            yield
        if self._earlier and isinstance(policy := self._earlier.policy, LearnedPolicy):
            summary = self._earlier.in_rewards
            if summary["lower"] is not None and summary["upper"] is not None:
                self._improve_bounds(summary["lower"], summary["upper"], "the earlier run")
            self.rounds = summary["iterations"]
            self.selection.offer(
                policy.stages.terms, "is that of the earlier run", TUNING.first_round
            )
        self._structure = Structure(simulator, np.concatenate(self.selection.visited))
        self._lines = learning, patterns, prices = (
            self._learning(),
            self._patterns(),
            self._prices(),
        )
        spent = dict.fromkeys(self._lines, 0.0)
        while spent:
            leader = prices if "regions" in self.origin_of_bound else patterns
            shares = dict.fromkeys(spent, TUNING.shares[2]) | {
                learning: TUNING.shares[0],
                leader: TUNING.shares[1],
            }
            self._shares = {
                line: shares[line] / sum(map(shares.__getitem__, spent)) for line in spent
            }
            line, before = min(spent, key=spent.__getitem__), simulator.work
            if learning in spent and self._limits.seconds_left < 0.2 * (
                time.monotonic() - self._started
            ):
                line = learning  # whose last round must end in time
            try:
                next(line)
                spent[line] += (simulator.work - before) / shares[line]
            except (StopIteration, MemoryError):
                del spent[line]
            yield
        if self._limits.seconds_left < math.inf:
            self.selection.refine_estimate(0.5 * self._limits.seconds_left * self._speed())

    def _speed(self) -> float:
        return self._simulator.work / (time.monotonic() - self._started)

    def _affordable(self, line: int) -> float:
        """The work that one of the lines can still expect to be given."""
        return 0.85 * self._limits.seconds_left * self._speed() * self._shares[self._lines[line]]

    def _improve_bounds(self, lower: float, upper: float, origin: str) -> None:
        self.lower = max(self.lower, lower)
        if upper < self.upper:
            self.upper, self.origin_of_bound = upper, origin

    def _learning(self) -> Iterator[None]:
        """The first round starts from nothing, the second from patterns, and the others from the best."""
        simulator, structure = self._simulator, self._structure
        for number in itertools.count(self.rounds):
            work = TUNING.first_round * TUNING.growth ** max(0, number - 1)
            if is_last := (affordable := self._affordable(0)) < (1 + TUNING.growth) * work:
                work = affordable / (1 + 3 * TUNING.share_of_a_choice)
            assert self.selection.best
            start = self._last_patterns if number == 1 else self.selection.best.terms
            start = start if start and start.weights.any() else simulator.blank([])
            fixed = start.pattern_count
            size = TUNING.term_sizes[min(number, len(TUNING.term_sizes) - 1)]
            scopes = [*start.scopes[:fixed], *structure.tuples(size, start.scopes[fixed:])]
            learner = Learner(simulator, extended(start, scopes, simulator.arities), number)
            seconds, done, progress = self._limits.seconds_left, 0, 0.0
            while progress < 1:
                before = simulator.work
                learner.train(progress)
                done += simulator.work - before
                lateness = 1 - self._limits.seconds_left / seconds if seconds < math.inf else 0
                progress = max(done / max(1, work), lateness / 0.9)
                yield
            self.rounds = number + 1
            origin = f"looks ahead on {len(scopes):,} learned tables"
            self.selection.offer(learner.terms, origin, TUNING.share_of_a_choice * done)
            if is_last and self._limits.seconds_left < 0.3 * (time.monotonic() - self._started):
                return
            yield

    def _patterns(self) -> Iterator[None]:
        simulator, work, last_size = self._simulator, 0, 1
        for size in TUNING.pattern_sizes:
            patterns, before = Patterns(simulator, self._structure, size), self._last_patterns
            if before and patterns.scopes == before.scopes:
                continue
            if (
                patterns.entries > TUNING.most_weights
                or work * patterns.entries / last_size > self._affordable(1)
            ):
                return
            work, last_size = 0, patterns.entries
            start = simulator.work
            for _ in patterns.steps():
                work += simulator.work - start
                yield
                start = simulator.work
            widest = max(map(len, patterns.scopes))
            self._improve_bounds(
                patterns.lower, patterns.upper, f"patterns of up to {widest} variables"
            )
            self._last_patterns = patterns.terms
            origin = f"looks ahead on patterns of up to {widest} variables"
            self.selection.offer(
                patterns.terms, origin, TUNING.share_of_a_choice * max(work, TUNING.first_round)
            )
            yield

    def _prices(self) -> Iterator[None]:
        if not self._simulator.problem.start:
            return
        yield  # the first patterns may already be exact, and importing scipy takes a while
        from planner.mdp.anytime import prices

        for size in TUNING.region_sizes:
            for upper in prices.bounds(self._simulator, self._structure, size, self._affordable(2)):
                self._improve_bounds(-math.inf, upper, "regions with prices")
                yield
