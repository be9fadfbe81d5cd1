"""Learn what a sum of tables misses, with a neural network and temporal differences."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.factors import Table
from planner.mdp.anytime.exploration import Explorer
from planner.mdp.anytime.learning import state_values
from planner.mdp.anytime.simulator import Simulator
from planner.solution.interfaces import NO_ACTION
from planner.solution.learned import LearnedTerms
from planner.solution.neural import NeuralNetwork, Singles, input_count, time_inputs


class Tuning(NamedTuple):
    """Each pair is a figure at the start and at the end of a round."""

    widths: tuple[int, ...] = (128, 32)  # of the hidden layers
    episodes: int = 64  # that take their steps together
    rates: tuple[float, float] = (6e-3, 2e-4)
    exploration: tuple[float, float] = (0.03, 0.008)
    trace: float = 0.6  # the lambda of TD(lambda)
    batch: int = 256  # samples for one step of Adam
    passes: int = 2  # over the kept samples, after each batch of episodes
    kept: int = 2  # batches of episodes


TUNING = Tuning()

_LARGEST_TARGET = 1e3  # in units of the output, which keeps all sums within single precision


class _Step(NamedTuple):
    """One step of a batch of episodes."""

    steps_to_go: float
    surplus: Table  # of the best action's value, over the state's value in the tables
    is_alive: NDArray[np.bool_]
    ramps: Singles  # under the action that was taken
    added: Table  # by the network, for those


class _Samples(NamedTuple):
    ramps: Singles
    times: Singles
    targets: Singles


class NeuralLearner:
    """Trains a copy of the network of `terms`, or a new one. The tables stay as they are."""

    def __init__(self, simulator: Simulator, terms: LearnedTerms, seed: int) -> None:
        self._simulator, self._rng = simulator, np.random.default_rng([seed, 2])
        layers, unit = terms.network or (self._random_layers(), 0.0)
        self._network = NeuralNetwork([layer.copy() for layer in layers], unit)
        self.terms = replace(terms, network=self._network, offsets=terms.offsets.copy())
        self._moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
        self._samples, self._updates = list[_Samples](), 0

    def _random_layers(self) -> list[Singles]:
        sizes = [input_count(self._simulator.arities), *TUNING.widths, 1]
        layers = [self._rng.normal(0, math.sqrt(2 / n), (n + 1, m)) for n, m in pairwise(sizes)]
        for layer in layers:
            layer[-1] = 0
        layers[-1] *= 0
        return [layer.astype(np.float32) for layer in layers]

    def train(self, progress: float) -> None:
        """Run one batch of episodes, and learn from it. `progress` goes from 0 to 1 over a round."""
        rate, exploration = (a * (b / a) ** progress for a, b in (TUNING.rates, TUNING.exploration))
        if not (samples := self._samples_of(self._episodes(exploration))):
            return
        self._samples = [*self._samples, samples][-TUNING.kept :]
        ramps, times, targets = map(np.concatenate, zip(*self._samples, strict=True))
        for _ in range(TUNING.passes):
            order = self._rng.permutation(len(targets))
            for rows in np.array_split(order, 1 + len(order) // TUNING.batch):
                self._update(_Samples(ramps[rows], times[rows], targets[rows]), rate)

    def _episodes(self, exploration: float) -> list[_Step]:
        simulator, terms, rng = self._simulator, self.terms, self._rng
        states, course = simulator.first_states(TUNING.episodes, rng), []
        episodes, explorer = np.arange(len(states)), Explorer(len(states), exploration, rng)
        for steps in simulator.steps_to_go(simulator.learning_length):
            sight = simulator.foresight(terms, states, steps)
            assert sight.ramps is not None
            is_alive = (actions := explorer.actions(sight.q, episodes)) != NO_ACTION
            surplus = state_values(sight.q) - terms.table_values(states, steps)
            course.append(
                _Step(
                    steps,
                    surplus,
                    is_alive,
                    sight.ramps[episodes, actions],
                    sight.added[episodes, actions],
                )
            )
            if not is_alive.any():
                break
            simulator.kernel.step(states, actions, int(rng.integers(2**63)))
        return course

    def _samples_of(self, course: Sequence[_Step]) -> _Samples | None:
        """The target of a step is what the later ones add to the tables. The offsets take a part
        of the mean, so that the network learns mostly how states differ."""
        terms, found, error = self.terms, [], np.zeros(TUNING.episodes)
        for later, step in pairwise(course[::-1]):
            targets = later.surplus + TUNING.trace * terms.discount * error
            error, count = np.where(step.is_alive, targets - step.added, 0), step.is_alive.sum()
            times, place = time_inputs(later.steps_to_go), terms.offset_place(later.steps_to_go)
            found.append(
                (
                    step.ramps[step.is_alive],
                    np.tile(times, (count, 1)),
                    targets[step.is_alive],
                    np.full(count, place),
                )
            )
        if not found:
            return None
        ramps, times, targets, places = map(np.concatenate, zip(*found, strict=True))
        shifts = 0.3 * np.bincount(places, targets) / np.maximum(1, np.bincount(places))
        terms.offsets[: len(shifts)] += shifts
        if not (unit := self._network.unit or 3 * float(np.abs(targets - targets.mean()).mean())):
            return None
        if not self._network.unit:
            self._network = self._network._replace(unit=unit)
            self.terms = replace(terms, network=self._network)
        scaled = np.clip((targets - shifts[places]) / unit, -_LARGEST_TARGET, _LARGEST_TARGET)
        return _Samples(ramps, times, scaled.astype(np.float32))

    def _update(self, samples: _Samples, rate: float) -> None:
        """One step of Adam (Kingma and Ba 2015) on the squared error."""
        layers, self._updates = self._network.layers, self._updates + 1
        *hidden, output = self._network.outputs(samples.ramps, samples.times)
        inputs = [np.hstack([samples.ramps, samples.times]), *hidden]
        slopes = (output - samples.targets[:, None]) / len(output)
        rate *= min(1, self._updates / 50) * math.sqrt(1 - 0.999**self._updates)
        for place in reversed(range(len(layers))):
            gradient = np.vstack([inputs[place].T @ slopes, slopes.sum(axis=0)])
            if place:
                slopes = (slopes @ layers[place][:-1].T) * (inputs[place] > 0)
            mean, square = self._moments[place]
            mean += 0.1 * (gradient + 1e-20 - mean)  # the addend keeps these from going subnormal
            square += 0.001 * (gradient * gradient + 1e-16 - square)
            layers[place][:] -= rate * mean / np.sqrt(square)
        self._simulator.spend(self._network.size * (len(output) / 13 + 3) + 4e4)
