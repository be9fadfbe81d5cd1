"""Share the work between improving the policy and tightening the bounds."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple, cast

import numpy as np

from planner.mdp.anytime.patterns import Patterns
from planner.mdp.anytime.rewards import tail_bounds
from planner.mdp.anytime.rounds import Rounds
from planner.mdp.anytime.selection import Selection
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.mdp.anytime.turns import Turns
from planner.mdp.solver import Task
from planner.solution.learned import Choice, LearnedPolicy
from planner.solution.solution import Solution


class Focus(Enum):
    """What a process works on. Two processes divide the work between them."""

    BOTH = auto()
    POLICY = auto()
    BOUNDS = auto()


class Shares(NamedTuple):
    """Of the work, for each line."""

    learning: float
    patterns: float
    regions: float
    search: float


class Tuning(NamedTuple):
    """Sizes are entries of one table. A core does about 5e8 of work in a second."""

    # Patterns are policies too, so they get work under every focus.
    if_patterns_lead: Mapping[Focus, Shares] = {
        Focus.BOTH: Shares(0.45, 0.4, 0.15, 0.6),
        Focus.POLICY: Shares(0.55, 0.33, 0.12, 0),
        Focus.BOUNDS: Shares(0, 0.75, 0.25, 1.5),
    }
    if_regions_lead: Mapping[Focus, Shares] = {
        Focus.BOTH: Shares(0.5, 0.08, 0.42, 0.03),
        Focus.POLICY: Shares(0.92, 0.06, 0.02, 0),
        Focus.BOUNDS: Shares(0, 0.1, 0.9, 0.05),
    }
    work_before_a_lead: float = 2e9  # until which both of these count alike
    work_of_loading: float = 5e7  # which the regions are charged before they start
    work_of_a_choice: float = 1.5e7  # at least, for each simulation of a policy that is offered
    share_of_a_choice: float = 0.06  # of the work of patterns, likewise
    pattern_sizes: tuple[int, ...] = (2**6, 2**10, 2**13, 2**15, 2**17, 2**19, 2**21)
    size_before_search: int = 2**10  # of the last patterns that the search waits for
    most_weights: int = 2**22  # of all patterns of one size


TUNING = Tuning()

_PLAIN = {
    Choice.FIRST: "takes the first legal action",
    Choice.RANDOM: "acts at random",
    Choice.GREEDY: "takes the best immediate reward",
}


class Schedule:
    """Four lines of work take turns: learning, patterns, regions with prices, and a search."""

    def __init__(self, task: Task, simulator: Simulator, focus: Callable[[], Focus]) -> None:
        self._earlier, self._simulator, self._focus = task.earlier, simulator, focus
        self._task, self._is_searching, self._is_stalled = task, False, False
        self._leader = ""  # the line of work that gave the upper bound
        self._heuristic: Patterns | None = None  # the last that can lead a search
        self.selection, self._turns = Selection(simulator), Turns(simulator, task.limits)
        self.rounds = Rounds(simulator, self.selection, self._turns)
        self.lower, self.upper = tail_bounds(simulator, 0)
        self.origin_of_bound = "the largest rewards"
        self.is_ready = not task.earlier  # false until the earlier policy has been offered again

    def steps(self) -> Iterator[None]:
        for choice, origin in _PLAIN.items():
            self.selection.offer(self._simulator.blank([()], choice), origin)
            if not self._earlier:
                yield
        if self._earlier:
            self._take_over(self._earlier)
            yield
        structure = Structure(self._simulator, np.concatenate(self.selection.visited))
        self._turns.add("learning", self.rounds.steps(structure))
        self._turns.add("patterns", self._patterns(structure))
        self._turns.add("regions", self._regions(structure))
        # Near the limit, learning goes first, as its last round counts only if it ends in time.
        while self._turns.take(self._shares(), "learning" if self._turns.is_late else None):
            yield
        if self._turns.seconds_left < math.inf:
            self.selection.refine_estimate(self._turns.affordable() / 2)

    def _take_over(self, earlier: Solution) -> None:
        summary, terms = earlier.in_rewards, cast(LearnedPolicy, earlier.policy).stages.terms
        if summary["lower"] is not None and summary["upper"] is not None:
            self._improve_bounds(summary["lower"], summary["upper"], "the earlier run")
        self.rounds.count, origin = summary["iterations"], "is that of the earlier run"
        work = TUNING.work_of_a_choice / TUNING.share_of_a_choice
        if terms.network:  # learning goes on from the tables and from the network apart
            self.rounds.network = terms.network
            self.selection.offer(replace(terms, network=None, rollouts=None), origin, work)
        if terms.rollouts:
            self.selection.offer(replace(terms, rollouts=None), origin, work)
        self.selection.offer(terms, origin, work)
        self.is_ready = True

    def _shares(self) -> dict[str, float]:
        """The line with the best bound gets most. It is too early to tell which that is at first,
        and also while the bound is that of patterns that larger ones did not improve on."""
        tables = [TUNING.if_patterns_lead, TUNING.if_regions_lead]
        if self._simulator.work > TUNING.work_before_a_lead and not self._is_stalled:
            tables = [tables[self._leader == "regions"]]
        shares = np.mean([table[self._focus()] for table in tables], axis=0)
        return dict(zip(Shares._fields, shares.tolist(), strict=True))

    def _improve_bounds(self, lower: float, upper: float, origin: str, line: str = "") -> None:
        self.lower = max(self.lower, lower)
        if upper < self.upper:
            self.upper, self.origin_of_bound = upper, origin
            self._leader, self._is_stalled = line, False

    def _patterns(self, structure: Structure) -> Iterator[None]:
        work_of_an_entry = 0.0
        for size in TUNING.pattern_sizes:
            if size > TUNING.size_before_search:
                self._start_search()
            patterns, before = Patterns(self._simulator, structure, size), self.rounds.patterns
            if before and patterns.scopes == before.scopes:
                continue
            is_too_slow = work_of_an_entry * patterns.entries > self._turns.affordable()
            if is_too_slow or patterns.entries > TUNING.most_weights:
                break
            work = 0
            for part in patterns.steps():
                work += part
                yield
            work_of_an_entry, self.rounds.patterns = work / patterns.entries, patterns.terms
            widest = max(map(len, patterns.scopes))
            origin = f"patterns of up to {widest} variable{'s' * (widest != 1)}"
            self._is_stalled = self._leader == "patterns"
            self._improve_bounds(patterns.lower, patterns.upper, origin, "patterns")
            effort = max(TUNING.share_of_a_choice * work, TUNING.work_of_a_choice)
            self.selection.offer(patterns.terms, f"looks ahead on {origin}", effort)
            if patterns.by_steps and patterns.margin < math.inf:
                self._heuristic = patterns
            yield
        self._start_search()

    def _start_search(self) -> None:
        if self._heuristic and self._heuristic.lower == -math.inf and not self._is_searching:
            self._is_searching = True
            self._turns.add("search", self._search())

    def _search(self) -> Iterator[None]:
        from planner.mdp.anytime.searching import bounds

        parts = lambda: cast(Patterns, self._heuristic), self.selection, self._turns
        for lower, upper in bounds(self._task, self._simulator, *parts):
            self._improve_bounds(lower, upper, "a search from the initial state", "search")
            yield

    def _regions(self, structure: Structure) -> Iterator[None]:
        if not self._simulator.problem.start:
            return
        self._simulator.spend(TUNING.work_of_loading)
        yield  # so the first patterns, which may be exact, are done before scipy is loaded
        from planner.mdp.anytime import prices

        for upper in prices.bounds(self._simulator, structure, self._turns):
            self._improve_bounds(-math.inf, upper, "regions with prices", "regions")
            yield
