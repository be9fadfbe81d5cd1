"""ILAO* in batches (Hansen and Zilberstein 2001), with bounds that are proven from time to time.

A pass follows the greedy moves to the tips of the envelope, and expands many of those at once. Passes
on the upper bounds lower the bound. Passes on the heuristic's guesses, if it has any, find a good
policy sooner. A proof solves the envelope twice: with its tips at their best, and at their worst.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from planner._kernel import GreedyPass
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.manager import allowance
from planner.mdp.explicit.graph import Graph, Indices, Reals
from planner.mdp.explicit.proofs import Answer
from planner.mdp.search.envelope import Envelope, Heuristic, Numbers
from planner.mdp.search.proofs import solved
from planner.mdp.solver import Task
from planner.solution.expanded import ExpandedStates
from planner.solution.interfaces import Policy


class Tuning(NamedTuple):
    """Work is counted as the kernel's budget does, of which a core does about 2e7 in a second."""

    fewest_tips: int = 16  # of a pass
    most_tips: int = 20_000
    width: float = 0.5  # the work of expanding tips that are not greedy, over that of the pass
    growth: float = 0.3  # of the work, from one proof to the next
    growth_of_size: float = 3  # at which the next one is due in any case
    work_of_a_pass: int = 4000  # which Python adds
    work_of_a_proof: int = 100_000
    work_of_an_entry: float = 2  # of the envelope, in a proof


TUNING = Tuning()

_SHARE_OF_TOLERANCE = 0.1  # for each proof, and for a state that counts as solved


class Proof(NamedTuple):
    """Bounds on the value of the initial state. The policy earns `lower`, if what is done at the
    tips earns the heuristic's lower bounds."""

    lower: float
    upper: float
    states: Numbers  # those that were expanded
    actions: Indices
    values: Reals  # that the policy earns, or NaN where less is known than of the initial state
    error: float  # of those values
    slack: float  # by which the policy may miss `lower`, for rounding


class Search:
    """Heuristic search from the initial states. It raises `Loop` if the total reward has no
    limit."""

    def __init__(
        self,
        task: Task,
        heuristic: Heuristic,
        threads: int,
        most_work: float = math.inf,
        policy: Policy | None = None,
    ) -> None:
        """If a tip takes more than `most_work` in the mean, its steps raise `OutOfWork`. With a
        `policy`, it bounds the value of that, so the heuristic's bounds must hold for any policy."""
        self.envelope, self._heuristic = Envelope(task, heuristic, threads, policy), heuristic
        self._budget, self._tolerance = task.limits.budget, task.criterion.tolerance
        self._kernel, self._most_work = GreedyPass(), most_work
        self._roots, self._weights = self.envelope.space.first
        self._pass_work, self._tip_work = [0, 0], 1.0
        self.proof: Proof | None = None  # the last one
        self.passes, self.is_proving, self.is_solved, self.is_ending = 0, False, False, False

    @property
    def work_of_a_proof(self) -> float:
        return TUNING.work_of_a_proof + TUNING.work_of_an_entry * self.envelope.size

    def steps(self) -> Iterator[Proof | None]:
        """Each gives the proof that it has finished, if any. The search is solved when the bounds
        meet, or no tip is left that could bring them closer. Once `is_ending` is set, it also ends
        after the next proof."""
        started = proven_at = self._budget.work
        has_guesses, proven_size = self._heuristic.has_guesses, math.inf
        while not self.is_solved:
            # With no upper bound, only guesses can tell the moves apart.
            is_unbounded = self.envelope.upper[self._roots].max() == np.inf
            guesses = has_guesses and bool(self.passes % 2 or is_unbounded)
            tips, greedy_tips = self._pass(guesses)
            yield None
            since, cost = self._budget.work - proven_at, self.work_of_a_proof
            is_due = since >= max(2 * cost, TUNING.growth * (proven_at - started))
            is_due |= self.envelope.size > TUNING.growth_of_size * proven_size
            may_be_closed = not greedy_tips and guesses == has_guesses and since >= cost
            if is_due or may_be_closed or self.is_ending or not (tips and self.proof):
                self.is_proving = True
                self.proof = proof = yield from self._proven()
                is_close = _gaps(proof.lower, proof.upper) <= self._tolerance
                self.is_solved = bool(is_close or not self._has_tips())
                self._budget.tick(int(cost))
                self.is_proving, is_last = False, self.is_ending
                yield proof
                if is_last:
                    return
                proven_at = self._budget.work
                proven_size = max(self.envelope.size, TUNING.work_of_a_proof)

    def expanded_states(self) -> ExpandedStates:
        """The policy of the last proof."""
        assert self.proof
        _, _, states, actions, values, *_ = self.proof
        listed, horizon = self.envelope.space.listed(states), self.envelope.criterion.horizon
        return ExpandedStates(listed, actions.astype(np.int32), values, horizon)

    def _lead(self, guesses: bool) -> tuple[Reals, float, float]:
        envelope, heuristic = self.envelope, self._heuristic
        values = envelope.guesses if guesses else envelope.hopes
        return values, heuristic.step_cost * guesses, heuristic.unit

    def _pass(self, guesses: bool) -> tuple[int, int]:
        """Gives the number of tips that it expanded, and of the greedy ones among them. Batches grow
        with the work of a pass, so that passes never take most of the time."""
        envelope, budget = self.envelope, self._budget
        worth = (TUNING.work_of_a_pass + self._pass_work[guesses]) / self._tip_work
        least = int(min(TUNING.most_tips, max(TUNING.fewest_tips, TUNING.width * worth)))
        batch = least, min(TUNING.most_tips, 16 * least)
        tips, greedy_tips, work = self._kernel.run(
            budget, envelope.arrays(), self._lead(guesses), self._roots, *batch
        )
        self._pass_work[guesses], before = work // 4, budget.work
        if len(tips):
            with allowance(budget, self._most_work * len(tips)):
                envelope.expand(tips)
            self._tip_work = max(1.0, (budget.work - before) / len(tips))
        self.passes += 1
        budget.tick(TUNING.work_of_a_pass)
        return len(tips), greedy_tips

    def _has_tips(self) -> bool:
        arrays, lead = self.envelope.arrays(), self._lead(self._heuristic.has_guesses)
        return len(self._kernel.run(self._budget, arrays, lead, self._roots, 1, 1)[0]) > 0

    def _proven(self) -> Generator[None, None, Proof]:
        envelope, (graph, origins) = self.envelope, self.envelope.graph()
        states = np.flatnonzero(envelope.is_expanded).astype(np.uint32)
        if envelope.upper[~envelope.is_expanded].max(initial=0) < np.inf:
            best = yield from self._solved(graph, origins, envelope.upper)
            above = np.minimum(envelope.upper[states], _outwards(best.values, best.above)[states])
            envelope.upper[states] = envelope.hopes[states] = above
        worst = yield from self._solved(graph, origins, envelope.floors)
        envelope.lower[states] = _outwards(worst.values, -worst.below)[states]
        gaps = _gaps(envelope.lower, envelope.upper)
        envelope.is_open &= gaps > _SHARE_OF_TOLERANCE * self._tolerance
        guesses = np.where(envelope.is_open, envelope.guesses, np.inf)
        np.minimum(guesses, envelope.upper, out=envelope.guesses)
        # Where the proof promises no more than the worst, the search's own choice is the better one.
        values, floors = worst.values[states], envelope.floors[states]
        is_free = envelope.is_open[states] & (values <= floors + graph.tie(floors.clip(-1e300)))
        moves, lead = origins[worst.policy[states]], self._lead(self._heuristic.has_guesses)
        moves[is_free] = GreedyPass.moves(envelope.arrays(), lead, states[is_free])
        slack = _gaps(floors, _outwards(values, worst.above[states]))[is_free].max(initial=0)
        lower, upper = self._mean(envelope.lower, -1), self._mean(envelope.upper, 1)
        is_known = (gaps[states] <= max(float(_gaps(lower, upper)), self._tolerance)) & (
            gaps[states] < np.inf
        )
        error, values = gaps[states][is_known].max(initial=0), np.where(is_known, values, np.nan)
        return Proof(
            lower, upper, states, envelope.actions[moves], values, float(error), float(slack)
        )

    def _solved(
        self, graph: Graph, origins: Indices, at_tips: Reals
    ) -> Generator[None, None, Answer]:
        rewards = np.append(self.envelope.rewards, 0)[origins]
        rewards[origins < 0] = at_tips[~self.envelope.is_expanded]
        horizon, tolerance = self.envelope.criterion.horizon, _SHARE_OF_TOLERANCE * self._tolerance
        return (yield from solved(graph, rewards, horizon, tolerance / 4))

    def _mean(self, values: Reals, side: int) -> float:
        """The expected value of the initial state, rounded to one side."""
        if len(values := values[self._roots]) == 1 or not np.isfinite(values).all():
            return float(values[np.abs(values).argmax()])
        operations = 4 * len(self.envelope.space.model.states) + 8
        rounding = operations * ROUNDING * float(self._weights @ np.abs(values))
        return math.fsum(self._weights * values) + side * rounding


def _gaps(lower: Reals | float, upper: Reals | float) -> Reals:
    """Equal bounds have no gap, even if they are infinite."""
    with np.errstate(invalid="ignore"):
        return np.where(upper > lower, np.subtract(upper, lower), 0.0)


def _outwards(values: Reals, errors: Reals) -> Reals:
    """The sums, rounded in the direction of the errors."""
    with np.errstate(invalid="ignore"):
        moved = np.nextafter(values + errors, np.copysign(np.inf, errors))
    return np.where((errors == 0) | np.isinf(values), values, moved)
