"""Improve a decision by rollouts: try random departures from a policy, and then follow it."""

import math
from typing import NamedTuple

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.diagrams.tape import (
    KEY,
    NOISE,
    NOISE_DECAY,
    TOTAL,
    WEIGHT,
    Runner,
    random_keys,
)
from planner.solution.interfaces import Indices

_KEPT = 4  # one candidate in this many goes on to the next round
_NUMBERS_AT_ONCE = 2**22


class NoiseTrials(NamedTuple):
    """How many noises are tried out by rollouts before one decision, and how thoroughly."""

    candidates: int  # the first is the policy's own action
    samples: int  # of each candidate in the first round
    rounds: int
    depth: int
    decays: tuple[float, ...]  # how much of a departure may last into the next step


def choose_noise(
    runner: Runner, weights: Reals, effort: NoiseTrials, episodes: Reals, seed: int, steps_left: int
) -> None:
    """Give each episode the noise whose rollouts earn most. These never see the episode's own key,
    and all episodes use the same random numbers, so a decision depends only on the state."""
    alive = np.flatnonzero(episodes[:, WEIGHT])
    size = 1 + _NUMBERS_AT_ONCE // (effort.candidates * effort.samples * episodes.shape[1])
    for start in range(0, len(alive), size):
        rows, rng = alive[start : start + size], np.random.default_rng([seed, 1])
        noises = _noises(effort, len(runner.tape.moves), rng)
        best = _best(runner, weights, effort, episodes[rows], noises, steps_left, rng)
        episodes[rows, NOISE : NOISE_DECAY + 1] = noises[best]


def _noises(effort: NoiseTrials, move_count: int, rng: np.random.Generator) -> Reals:
    """A row for each candidate. Small noise changes few variables of the action, and large noise all."""
    count = effort.candidates
    sizes = np.exp(rng.uniform(math.log(0.1 / (1 + move_count)), math.log(4), count))
    sizes[0] = 0
    return np.column_stack([sizes, random_keys(count, rng), rng.choice(effort.decays, count)])


def _best(
    runner: Runner,
    weights: Reals,
    effort: NoiseTrials,
    episodes: Reals,
    noises: Reals,
    steps_left: int,
    rng: np.random.Generator,
) -> Indices:
    """The best candidate for each episode, by successive halving on common random numbers."""
    count, samples, each = len(episodes), effort.samples, np.arange(len(episodes))[:, None]
    left = np.tile(np.arange(len(noises)), (count, 1))
    sums = np.zeros(left.shape)
    for number in range(effort.rounds):
        rows = np.repeat(episodes, left.shape[1] * samples, axis=0)
        rows[:, WEIGHT], rows[:, TOTAL] = 1, 0
        rows[:, KEY] = np.tile(random_keys(samples, rng), left.size)
        rows[:, NOISE : NOISE_DECAY + 1] = np.repeat(noises[left.ravel()], samples, axis=0)
        runner.run(rows, weights, min(effort.depth, steps_left))
        totals = np.where(np.isnan(rows[:, TOTAL]), -math.inf, rows[:, TOTAL])
        sums += totals.reshape(*left.shape, samples).sum(axis=2)
        order = np.argsort(-sums, axis=1, kind="stable")
        if number + 1 == effort.rounds:
            break
        # Candidates that tie most likely take one action, so the first of them stands for all. The
        # policy's own action always stays, and wins a tie.
        ranked = sums[each, order]
        is_repeat = np.pad(ranked[:, 1:] == ranked[:, :-1], ((0, 0), (1, 0)))
        places = np.argsort(np.where(order == 0, -1, is_repeat), axis=1, kind="stable")
        kept = order[each, places[:, : max(2, left.shape[1] // _KEPT)]]
        left, sums, samples = left[each, kept], sums[each, kept], samples * _KEPT
    return left[each[:, 0], order[:, 0]]
