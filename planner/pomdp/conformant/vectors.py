"""Branch and bound over the plans of a model with few states, whose beliefs are vectors.

It takes all beliefs of a step at once, so each costs far less than in `belief_search`. But it does
not see that one belief dominates another, so it leads only at first, and then gets a small share of
the work.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from planner._kernel import Budget, Chain
from planner.compiler.problem import Problem
from planner.diagrams.manager import OutOfWork
from planner.diagrams.table.dense import Reals
from planner.pomdp.conformant.chain import DiagramChain
from planner.pomdp.listed.chains import Chains, Rows
from planner.runtime.bounds import CALL, Bounds, Task


class Tuning(NamedTuple):
    most_states: int = 256
    states_for_a_belief: int = 1  # with more, the matrices cost more than all beliefs as diagrams
    most_entries: int = 2**22  # of the widest beam, over all its steps, states and actions
    first_width: int = 16
    head_start: int = 700_000  # the work that it may do before the other search begins
    share: float = 0.125  # of the other's work, which it gets after that


TUNING = Tuning()

_WIDENING = 8


def vector_search(chain: DiagramChain, bounds: Bounds[Sequence[int]], budget: Budget) -> Task:
    """Search with ever wider beams. The best upper bound left out limits what a beam can miss."""
    actions = len(chain.rewards)
    most_beliefs = actions ** min(chain.steps - 1, 32)
    most_states = min(TUNING.most_states, TUNING.states_for_a_belief * most_beliefs)
    if not chain.steps or not (listed := chain.listed(most_states)):
        return
    (rows, values), size = listed, listed[0].size
    if actions * size * (size + chain.steps) > TUNING.most_entries:
        return
    rewards, moves = np.array(list(map(values, chain.rewards))), list[Reals]()
    chains = Chains(chain.problem.manager, TUNING.most_entries)
    for action, goes_on in enumerate((rewards > -math.inf) & (values(chain.alive) > 0)):
        try:
            moves.append(chain.discount * _matrix(chain.problem, chains, rows, action, goes_on))
        except OutOfWork:
            return
        yield
    most = [np.array(list(map(values, chain.action_bounds(step)))) for step in range(chain.steps)]
    if any((table == math.inf).any() for table in (rewards, *most)):
        return
    width = TUNING.first_width
    while width * (size + actions + chain.steps) <= TUNING.most_entries:
        beliefs, gains = values(chain.first)[None], np.array([chain.first_gain])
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
            budget.tick(len(pairs) * (8 + size * size // 256))
            yield
        bounds.cap(left_out)
        width *= _WIDENING
        yield


def _matrix(problem: Problem, chains: Chains, rows: Rows, action: int, goes_on: Any) -> Reals:
    """An action's transitions from the states where it `goes_on`. A next state that is not among
    the rows lies beyond the horizon, and is left out."""
    if not goes_on.any():
        return np.zeros((rows.size, rows.size))
    network, primed = problem.actions[action].network, [v.primed for v in rows.columns]
    draws = {v: network.table(v) for v in reversed(network.ancestry(primed))}
    layers, after = chains.layers(rows, np.flatnonzero(goes_on), draws, primed)
    if max(width for *_, width in layers) * rows.size > TUNING.most_entries:
        raise OutOfWork
    is_same = np.ones((after.size, rows.size), bool)
    for variable, column in rows.columns.items():
        is_same &= after.columns[variable.primed][:, None] == column
    product = Chain(layers)
    problem.manager.budget.tick(2 * CALL * len(draws) + product.entries * (1 + rows.size // 128))
    return product.backward(is_same.astype(float)).reshape(rows.size, rows.size)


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
