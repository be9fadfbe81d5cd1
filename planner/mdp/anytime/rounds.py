"""Improve the policy in rounds of growing work: by tables, by a neural network, and by rollouts."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from numpy.random import default_rng

from planner.diagrams.factors import Scope
from planner.mdp.anytime.learning import Learner
from planner.mdp.anytime.neural_learning import NeuralLearner
from planner.mdp.anytime.selection import Selection
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.mdp.anytime.turns import Turns
from planner.solution.learned import LearnedTerms, Rollouts
from planner.solution.neural import NeuralNetwork, input_count


class Tuning(NamedTuple):
    """A core does about 5e8 of work in a second."""

    first_round: float = 2.5e8  # the work of the first two rounds, which learn only tables
    growth: float = 3  # of that, from round to round
    term_sizes: tuple[int, ...] = (32, 32, 32, 64, 128, 256)  # the entries of a table, by round
    # The shares of a later round: for the tables, for the network, and for rollouts.
    shares: tuple[float, float, float] = (0.45, 0.37, 0.18)
    share_of_a_choice: float = 0.06  # of the work of learning, for each simulation after it
    most_inputs: int = 2**15  # of a network, times the actions
    rollouts: tuple[Rollouts, ...] = (
        *(Rollouts(8, 8, 6), Rollouts(8, 4, 6), Rollouts(6, 3, 5), Rollouts(4, 3, 4)),
        *(Rollouts(4, 2, 3), Rollouts(3, 2, 2), Rollouts(2, 2, 1)),
    )
    most_work_of_a_decision: float = 5e6


TUNING = Tuning()

_EPISODES_OF_A_TRIAL = 140  # to compare a policy, and then to estimate it


class Rounds:
    """Each round anneals its rates, so the last one is sized to the time that is left."""

    def __init__(self, simulator: Simulator, selection: Selection, turns: Turns) -> None:
        self._simulator, self._selection, self._turns = simulator, selection, turns
        self.count = 0  # of the rounds that are done
        self.patterns: LearnedTerms | None = None  # from which the second round starts
        self.network: NeuralNetwork | None = None  # from which the next round goes on

    def steps(self, structure: Structure) -> Iterator[None]:
        simulator, overhead = self._simulator, 1 + 2 * TUNING.share_of_a_choice
        inputs = input_count(simulator.arities) * len(simulator.own_rewards)
        scopes = structure.tuples(TUNING.term_sizes[0])
        for number in itertools.count(self.count):
            work = TUNING.first_round * TUNING.growth ** max(0, number - 1)
            if is_last := (affordable := self._turns.affordable()) < (1 + TUNING.growth) * work:
                work = max(1, affordable)
            tables, network, rollouts = (share * work / overhead for share in TUNING.shares)
            if number < 2:
                yield from self._learn_tables(number, scopes, work / overhead)
            elif inputs > TUNING.most_inputs:
                yield from self._learn_tables(number, scopes, tables + network)
            else:
                yield from self._learn_tables(number, scopes, tables)
                yield from self._learn_network(number, network)
            if number >= 2:
                self._try_rollouts(0.85 * self._turns.affordable() if is_last else rollouts)
            self.count = number + 1
            if is_last and self._turns.affordable() < work:
                self._selection.refine_estimate(self._turns.affordable())
                return
            yield

    def _best_tables(self) -> LearnedTerms:
        return self._selection.best_of(lambda t: not (t.rollouts or t.network or t.expanded)).terms

    def _learn_tables(self, number: int, scopes: list[Scope], work: float) -> Iterator[None]:
        simulator = self._simulator
        start = self.patterns if number == 1 else self._best_tables()
        start = start if start and start.weights.any() else simulator.blank([])
        size = TUNING.term_sizes[: number + 1][-1]
        yield from self._train(Learner(simulator, start, scopes, size, number), work)

    def _learn_network(self, number: int, work: float) -> Iterator[None]:
        """The network of the round before goes on, on top of the best tables."""
        start = self._best_tables()
        start = start if start.weights.any() else self._simulator.blank([()])
        learner = NeuralLearner(self._simulator, replace(start, network=self.network), number)
        yield from self._train(learner, work)
        self.network = learner.terms.network

    def _train(self, learner: Learner | NeuralLearner, work: float) -> Iterator[None]:
        simulator, seconds, done, progress = self._simulator, self._turns.seconds_left, 0, 0.0
        while progress < 1:
            before = simulator.work
            learner.train(progress)
            done += simulator.work - before
            lateness = 1 - self._turns.seconds_left / seconds if seconds < math.inf else 0
            progress = max(done / work, lateness / 0.85)
            yield
        origin = f"looks ahead on {len(learner.terms.scopes):,} learned tables"
        origin += " and a neural network" * bool(learner.terms.network)
        self._selection.offer(learner.terms, origin, TUNING.share_of_a_choice * done)

    def _try_rollouts(self, work: float) -> None:
        """Offer the best policy with the longest rollouts that can be judged with this much work."""
        base = self._selection.best_of(lambda terms: not (terms.rollouts or terms.expanded))
        simulator = self._simulator
        actions, first = len(simulator.own_rewards), simulator.first_states(64, default_rng(0))
        of_a_decision = max(  # the mean of an episode is too low if that ends early
            base.work_of_an_episode / max(1, simulator.length),
            base.terms.foresight(first, simulator.criterion.horizon).work / len(first),
        )
        most = min(
            work / _EPISODES_OF_A_TRIAL / base.work_of_an_episode,
            TUNING.most_work_of_a_decision / of_a_decision,
        )
        for rollouts in TUNING.rollouts:
            if (
                math.prod(rollouts := rollouts._replace(actions=min(actions, rollouts.actions)))
                < most
            ):
                origin = f"{base.origin}, with rollouts of {rollouts.steps} more"
                origin += " step" + "s" * (rollouts.steps > 1)
                self._selection.offer(replace(base.terms, rollouts=rollouts), origin, work / 2.5)
                return
