"""A small, slow, obviously correct MDP solver. It shares no code with the planner."""

import itertools
import math
from dataclasses import dataclass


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
