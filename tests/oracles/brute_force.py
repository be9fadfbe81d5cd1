"""Small, slow, obviously correct MDP solvers. They share no code with the planner."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass
class Explicit:
    """An MDP with every state and every transition listed."""

    names: list  # of the state variables
    states: list  # tuples of values
    moves: dict  # state -> action -> [(probability, reward, next state)]; none if terminal
    discount: float
    initial: dict | None = None  # state -> probability

    def named(self, state):
        return dict(zip(self.names, state, strict=True))

    def q(self, value, state, action):
        return sum(
            p * (reward + (self.discount * value[after] if self.discount else 0))
            for p, reward, after in self.moves[state][action]
            if p > 0
        )

    def optimal(self, horizon):
        """The optimal values for 0, 1, ... `horizon` steps to go."""
        values = [dict.fromkeys(self.states, 0.0)]
        for _ in range(horizon):
            last = values[-1]
            values.append(
                {
                    s: max((self.q(last, s, a) for a in self.moves[s]), default=0)
                    for s in self.states
                }
            )
        return values

    def earned(self, policies):
        """The value of following `policies`, which are listed from 1 step to go."""
        value = dict.fromkeys(self.states, 0.0)
        for policy in policies:
            value = {s: self.q(value, s, policy[s]) if self.moves[s] else 0 for s in self.states}
        return value

    def steps_to_converge(self):
        return math.ceil(math.log(1e-16) / math.log(self.discount)) if self.discount else 1

    def mean(self, value):
        return sum(p * value[state] for state, p in self.initial.items() if p > 0)


class Moves(NamedTuple):
    """Some actions, as arrays with an axis for the state, one for the action, and one for each
    draw. An axis that makes no difference may have the length 1."""

    legal: np.ndarray  # by state and action
    probability: np.ndarray
    reward: np.ndarray
    successor: np.ndarray

    def mean(self, x):
        weighted = self.probability * np.where(self.probability > 0, x, 0)
        return weighted.reshape(*weighted.shape[:2], -1).sum(axis=2)


class Arrays:
    """An MDP with numbered states and actions, for models that are too wide for `Explicit`."""

    def __init__(self, moves, terminal, initial, discount):
        self.moves, self.terminal, self.initial, self.discount = moves, terminal, initial, discount
        self.legal = np.hstack([each.legal for each in moves])
        self.rewards = self._by_action(lambda each: each.reward)

    def q(self, value):
        futures = self._by_action(lambda each: value[each.successor])
        q = np.where(self.legal, self.rewards + self.discount * futures, -np.inf)
        return np.where(self.terminal[:, None], 0, q)

    def optimal(self, horizon):
        """The optimal values for 0, 1, ... `horizon` steps to go."""
        values = [np.zeros(len(self.terminal))]
        for _ in range(horizon):
            values.append(self.q(values[-1]).max(axis=1))
        return values

    def earned(self, policies):
        """The value of following `policies`, which are listed from 1 step to go."""
        value = np.zeros(len(self.terminal))
        for policy in policies:
            value = self.q(value)[np.arange(len(value)), policy]
        return value

    def earned_for_ever(self, policy):
        """The discounted value of a policy, from its linear equations."""
        rows, first = np.arange(len(policy)), 0
        matrix = np.zeros((len(policy), len(policy)))
        for legal, probability, _, successor in self.moves:
            own = rows[(first <= policy) & (policy < first + legal.shape[1]) & ~self.terminal]
            shape = (*legal.shape, *np.broadcast_shapes(probability.shape, successor.shape)[2:])
            p, after = (
                np.broadcast_to(x, shape)[own, policy[own] - first]
                for x in (probability, successor)
            )
            np.add.at(matrix, (own.reshape(-1, *[1] * (p.ndim - 1)), after), p)
            first += legal.shape[1]
        rewards = np.where(self.terminal, 0, self.rewards[rows, policy])
        is_lost = rewards == -np.inf
        while (wider := is_lost | (matrix[:, is_lost] > 0).any(axis=1)).sum() > is_lost.sum():
            is_lost = wider
        value = np.linalg.solve(
            np.eye(len(rows)) - self.discount * matrix, np.where(is_lost, 0, rewards)
        )
        return np.where(is_lost, -np.inf, value)

    def optimal_for_ever(self):
        """By policy iteration, from a policy that avoids minus infinity wherever that can be done."""
        value, rows = np.zeros(len(self.terminal)), np.arange(len(self.terminal))
        while (np.isinf(after := self.q(value).max(axis=1)) != np.isinf(value)).any():
            value = after
        policy = self.q(value).argmax(axis=1)
        while True:
            value = np.where(np.isinf(value), value, self.earned_for_ever(policy))
            q = self.q(value)
            margin = 1e-13 * max(1, np.abs(value[np.isfinite(value)]).max(initial=0))
            if not (is_better := q.max(axis=1) > q[rows, policy] + margin).any():
                return value
            policy = np.where(is_better, q.argmax(axis=1), policy)

    def reached(self, steps=math.inf, exactly=False):
        """Whether at most this many steps reach each state, or `exactly` so many."""
        reached = self.initial > 0
        while steps > 0:
            before, steps, reached = reached, steps - 1, reached & (not exactly)
            for legal, probability, _, successor in self.moves:
                taken = legal & (before & ~self.terminal)[:, None]
                taken = taken.reshape(*taken.shape, *[1] * (probability.ndim - 2))
                happens, after = np.broadcast_arrays(taken & (probability > 0), successor)
                reached[after[happens]] = True
            if (reached == before).all():
                break
        return reached

    def _by_action(self, x):
        return np.hstack([np.broadcast_to(m.mean(x(m)), m.legal.shape) for m in self.moves])


def all_states(domains):
    return list(itertools.product(*domains))


def joint(draws, start):
    """Every outcome of some draws, as (probability, values). A draw is a name and a function
    from the values so far to a list of (value, probability)."""
    outcomes = [(1.0, start)]
    for name, draw in draws:
        outcomes = [
            (p * q, {**values, name: value})
            for p, values in outcomes
            for value, q in draw(values)
            if q > 0
        ]
    return outcomes


def largest(value):
    return max((abs(v) for v in value.values() if math.isfinite(v)), default=0)
