"""Which policies are searched, for how long, and when rollouts are tried on the best of them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.compiler.tape.actions import CHOICE
from planner.diagrams.table.dense import Reals
from planner.mdp.anytime.turns import Turns
from planner.mdp.policy_search.contest import Contest
from planner.mdp.policy_search.evolution import evolve
from planner.mdp.policy_search.shapes import (
    CONSTANT,
    LINEAR,
    NETWORK,
    RANDOM,
    SHARED,
    Family,
    Shape,
)
from planner.mdp.policy_search.simulator import Simulator
from planner.mdp.solver import Task
from planner.solution.rollouts import NoiseTrials
from planner.solution.searched import SearchedPolicy


class Tuning(NamedTuple):
    """Work is counted as `Runner` does."""

    first_episodes: int = 2000  # of a search
    growth: float = 3.0  # from one search of a shape to the next
    least_turn: float = 3e7
    turn: float = 0.02  # of all the work so far
    hidden: int = 12
    most_weights: int = 4000  # of a network, and of a plan
    first_trial: float = 1e9  # the work after which rollouts are first tried
    trial_episodes: int = 48
    most_rollouts: int = 4096
    decision: float = 3e7  # the most work for the rollouts of one decision


TUNING = Tuning()

_REFINING = "refining"


class Schedule:
    """One line of work for each shape starts again and again, each time with more episodes. Another
    goes on from the best policy."""

    def __init__(self, task: Task, simulator: Simulator) -> None:
        self._task, self._simulator = task, simulator
        self.rounds = task.earlier.summary["iterations"] if task.earlier else 0
        self.contest = Contest(simulator, 1 + 1000 * self.rounds)
        self._rng = np.random.default_rng([self.rounds, 3])
        self._turns = Turns(simulator, task.limits)
        self._records: dict[str, float] = {}  # the most that each line's policies have earned
        scores, length = len(simulator.features.scores), simulator.length
        can_plan = task.criterion.horizon < math.inf and 0 < 2 * scores <= TUNING.most_weights
        self._stride = math.ceil(scores * length / TUNING.most_weights) if can_plan else 0

    def steps(self) -> Iterator[None]:
        """Each step takes little time, and the first one already leaves a policy."""
        simulator, contest = self._simulator, self.contest
        self._take_over()
        contest.offer(simulator.policy(Shape(CONSTANT)))
        yield
        contest.offer(simulator.policy(Shape(RANDOM)))
        if not (simulator.length and simulator.features.scores):
            contest.offer(simulator.policy(Shape(CONSTANT)), TUNING.first_trial)
            yield
            return
        lines = {shape.kind: self._restarts(shape) for shape in self._shapes()}
        for name, line in (lines | {_REFINING: self._refinements()}).items():
            self._turns.add(name, line)
        shares, trials = dict.fromkeys(lines, 1.0) | {_REFINING: 3.0}, self._trials()
        while self._turns.take(shares | self._favourite(), None):
            yield
            next(trials)

    def _trials(self) -> Iterator[None]:
        """Try rollouts from time to time: long ones after the best policy, and short ones after doing
        nothing. Those that have gained get much more of the work."""
        simulator, due, winner = self._simulator, TUNING.first_trial, None
        for is_short in itertools.cycle([True, False]):
            while simulator.work < due or simulator.model.observations:
                yield
            # A trial that the time limit cuts short is lost, so the last one takes what is left.
            left, work = self._turns.work_left, simulator.work * (0.2 if winner is None else 0.6)
            work = left if winner is not None and left < 2.5 * work else min(work, left)
            is_short = is_short if winner is None else winner
            if work > 0.1 * simulator.work:
                winner = is_short if self._try_rollouts(work, is_short) else None
            due = 1.4 * simulator.work

    def _favourite(self) -> dict[str, float]:
        return {max(self._records, key=self._records.__getitem__): 3.0} if self._records else {}

    def _take_over(self) -> None:
        """Start from the policy of an earlier run."""
        if (earlier := self._task.earlier) and isinstance(policy := earlier.policy, SearchedPolicy):
            shape = Shape(**policy.shape)._replace(has_noise=False)
            plain = self._simulator.policy(shape, policy.weights)
            estimate = earlier.in_rewards.get("estimate")
            self.contest.take_over(plain, policy, estimate, TUNING.first_trial / 4)

    def _shapes(self) -> Iterator[Shape]:
        scores, seen = self._simulator.features.scores, self._simulator.features.seen
        links = [key for score in scores for key, _ in score.links]
        if len(set(links)) < 0.7 * len(links):
            yield Shape(SHARED)
        yield Shape(LINEAR)
        if len(links) + TUNING.hidden * (len(seen) + len(scores)) <= TUNING.most_weights:
            yield Shape(NETWORK, TUNING.hidden)
        if self._stride:
            yield Shape(CONSTANT, stride=self._stride)

    def _restarts(self, shape: Shape) -> Iterator[None]:
        family = self._simulator.family(shape)
        start, ones = np.zeros(len(family.terms)), np.ones(len(family.scales))
        for number, deviation in enumerate(itertools.cycle([1, 0.3, 1, 2])):
            episodes = TUNING.first_episodes * TUNING.growth**number
            assert self.contest.plain
            adapted = (
                self._simulator.adapted(shape, self.contest.plain.policy) if number % 2 else family
            )
            for earned in self._search(adapted, start, deviation * ones, episodes):
                self._records[shape.kind] = max(earned, self._records.get(shape.kind, -math.inf))
                yield

    def _refinements(self) -> Iterator[None]:
        """Every other search changes only a plan, which is added to the best policy."""
        simulator, deviations = self._simulator, itertools.cycle([0.3, 0.1, 0.03, 1, 0.01])
        for number, deviation in enumerate(deviations):
            assert self.contest.plain
            policy = self.contest.plain.policy
            shape = Shape(**policy.shape)
            if shape.kind == RANDOM or shape == Shape(CONSTANT):
                shape, policy = Shape(LINEAR), simulator.policy(Shape(LINEAR))
            is_planning = self._stride and number % 2 and (simulator.is_certain or number % 4 == 3)
            shape = shape._replace(stride=self._stride) if is_planning else shape
            family = simulator.adapted(shape, policy)
            is_moved = family.is_planned if is_planning else np.ones(len(family.scales))
            episodes = 0.1 * simulator.work / self.contest.work_of_an_episode
            start = simulator.policy(shape, policy.weights).weights
            episodes = max(TUNING.first_episodes, episodes)
            for _ in self._search(family, start, deviation * is_moved, episodes):
                yield

    def _search(
        self, family: Family, start: Reals, deviations: Reals, episodes: float
    ) -> Iterator[float]:
        """Run one search. After each turn's work, offer what it has reached, and tell what that earns."""
        simulator = self._simulator
        run = evolve(simulator, family, start, deviations, episodes, self._rng)
        for first in run:
            work = max(TUNING.least_turn, TUNING.turn * simulator.work)
            end, best, last = simulator.work + work, first, first
            while simulator.work < end and (following := next(run, None)):
                last, best = following, max(best, following, key=lambda g: g.champion_earns)
            self.rounds += 1
            offered = [last.centre, best.champion if simulator.is_certain else last.champion]
            policies = [simulator.policy(family.shape, weights) for weights in offered]
            yield max(self.contest.offer(policy, work / 4) for policy in policies)

    def _try_rollouts(self, work: float, is_short: bool) -> bool:
        """Spend this much work on episodes with rollouts, and tell whether these gain."""
        simulator, leader = self._simulator, self.contest.plain
        assert leader
        shape, weights = Shape(**leader.policy.shape), leader.policy.weights
        if is_short or shape.kind == RANDOM:
            shape, weights = Shape(CONSTANT), np.zeros(0)
        policy = simulator.policy(shape._replace(has_noise=True), weights)
        count = 1 if simulator.is_certain else TUNING.trial_episodes
        decision = work / (count * simulator.length * (1 if simulator.is_certain else 2))
        steps = min(TUNING.decision, decision) / simulator.work_of_a_noisy_step(policy)
        depth = max(steps / 96, math.sqrt(steps) / 2)
        depth = int(min(depth, max(3, simulator.short_length / 6) if is_short else depth))
        depth = min(depth, simulator.short_length)
        if (
            depth < min(2, simulator.length)
            or (lanes := min(steps / depth, TUNING.most_rollouts)) < 16
        ):
            return False
        rounds = 1 if simulator.is_certain else 3 if lanes > 400 else 2
        samples = 1 if simulator.is_certain else max(1, round(math.sqrt(lanes / rounds) / 6))
        has_numbers = any(control.kind != CHOICE for control in simulator.step.controls)
        decays = (0.0, 0.6, 0.9, 1.0) if has_numbers else (0.0,)
        rollouts = NoiseTrials(int(lanes / rounds / samples), samples, rounds, depth, decays)
        count = int(count * max(1, min(decision / TUNING.decision, 100)))
        return self.contest.offer_improved(replace(policy, rollouts=rollouts), count)
