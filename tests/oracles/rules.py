"""What a rule earns in a listed MDP, by following it forwards."""

import math
from collections import defaultdict
from functools import cache


def first_states(mdp):
    """With no initial state, every state counts equally."""
    return mdp.initial or dict.fromkeys(mdp.states, 1 / len(mdp.states))


def follow(mdp, decide, horizon):
    """The value of `decide(state, steps to go)`, or None if it is illegal in a state that it reaches."""
    decide, total = cache(decide), 0.0
    chances = {state: p for state, p in first_states(mdp).items() if p > 0}
    steps = max(mdp.steps_to_converge(), len(mdp.states)) if horizon == math.inf else horizon
    for step in range(steps):
        later = defaultdict(float)
        for state, chance in chances.items():
            if not mdp.moves[state]:
                continue
            if (action := decide(state, horizon - step)) not in mdp.moves[state]:
                return None
            for p, reward, after in mdp.moves[state][action]:
                if p > 0:
                    later[after] += chance * p
                    total += (weight := chance * p * mdp.discount**step) and weight * reward
        chances = later
    return total
