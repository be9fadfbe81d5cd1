"""Branch and bound over the plans of a model with few states, whose beliefs are vectors.

It takes all beliefs of a step at once, so each costs far less than in `belief_search`. But it does
not see that one belief dominates another, so the two searches take turns.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner._kernel import Budget, States
from planner.diagrams.table.dense import Reals
from planner.pomdp.conformant.chain import DiagramChain
from planner.runtime.bounds import CALL, Bounds, Task


class Tuning(NamedTuple):
    most_states: int = 256
    most_entries: int = 2**22  # of the widest beam, over all its steps, states and actions
    first_width: int = 16
    head_start: int = 10**6  # the work that it may do before the other search begins


TUNING = Tuning()

_WIDENING = 8


def vector_search(chain: DiagramChain, bounds: Bounds[Sequence[int]], budget: Budget) -> Task:
    """Search with ever wider beams. The best upper bound left out limits what a beam can miss."""
    solved, variables = chain.solved_states()
    if not chain.steps or (count := solved.sum_out(variables).bounds()[0]) > TUNING.most_states:
        return
    states, size, actions = States(solved, variables), int(count), len(chain.action_bounds(0))
    if actions * size * (size + chain.steps) > TUNING.most_entries:
        return
    moves, rewards = np.zeros((actions, size, size)), np.zeros((actions, size))
    for state, unit in enumerate(np.eye(size)):
        certain = states.to_diagram(unit) * solved
        for action in range(actions):
            rewards[action, state], belief = chain.after(0, certain, action)
            moves[action, state] = states.evaluate(belief, size)
            yield
    most = [
        np.array([states.evaluate(f, size) for f in chain.action_bounds(step)])
        for step in range(chain.steps)
    ]
    if any((table == math.inf).any() for table in (rewards, *most)):
        return
    width = TUNING.first_width
    while width * (size + actions + chain.steps) <= TUNING.most_entries:
        beliefs, gains = states.evaluate(chain.first, size)[None], np.array([chain.first_gain])
        history: list[tuple[np.ndarray, np.ndarray]] = []  # by step: the actions and the parents
        left_out = -math.inf
        for step in range(chain.steps):
            uppers = (gains + _means(most[step], beliefs)).ravel()
            budget.tick(CALL * (2 + actions // 4) + len(gains) * actions * (8 + size) // 16)
            bounds.cap(max(left_out, uppers.max()))
            if not len(pairs := np.flatnonzero(uppers > bounds.to_beat)):
                break
            if step == chain.steps - 1:  # these bounds are exact
                plan = _plan([*history, np.divmod([uppers.argmax()], len(gains))])
                bounds.offer(chain.score(plan)[0], plan)
                break
            if len(pairs) > width:
                order = np.argsort(-uppers[pairs], kind="stable")
                left_out = max(left_out, uppers[pairs[order[width]]])
                pairs = np.sort(pairs[order[:width]])
            taken, parents = np.divmod(pairs, len(gains))
            history.append((taken, parents))
            gains = (gains + _means(rewards, beliefs)).ravel()[pairs]
            groups = np.split(beliefs[parents], taken.searchsorted(range(1, actions)))
            beliefs = np.concatenate(list(map(np.matmul, groups, moves)))
            budget.tick(len(pairs) * (8 + size * size // 64))
            yield
        bounds.cap(left_out)
        width *= _WIDENING
        yield


def _means(functions: Reals, beliefs: Reals) -> Reals:
    """By function and belief. Minus infinity counts only in a state that is possible."""
    is_barred = functions == -math.inf
    means = np.where(is_barred, 0, functions) @ beliefs.T
    if is_barred.any():
        means[is_barred @ beliefs.T > 0] = -math.inf
    return means


def _plan(history: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """The actions that lead to the first belief of the last step."""
    plan, place = [], 0
    for taken, parents in reversed(history):
        plan.append(int(taken[place]))
        place = parents[place]
    return plan[::-1]
