"""The Markov chain that a policy induces, over the states that it reaches."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from planner.diagrams.manager import Budget, OutOfWork
from planner.formats.labels import MOST_LINES
from planner.rules.listed import ListedModel, Matrix
from planner.rules.trees import Reals, Rows
from planner.runtime.errors import InputError, TooLarge
from planner.solution.interfaces import NO_ACTION, Policy
from planner.solution.solution import Solution


class MarkovChain(NamedTuple):
    """The Markov chain that a policy induces. A node is a state and, with a finite horizon, its
    steps to go. The first nodes come first."""

    states: Rows  # a row for each node, with the position of each variable's value
    steps_to_go: Reals
    actions: Rows  # `NO_ACTION` where the episode has ended
    rewards: Reals
    first: Reals  # the chances of the first nodes
    moves: Matrix  # from node to node; one without an action has no moves


def markov_chain(solution: Solution, policy: Policy) -> MarkovChain:
    """The solution's model must have an initial state. The last step of a horizon has no moves."""
    if solution.model.is_hybrid:
        raise InputError(
            "with real variables, the chain has no list of states; use 'planner simulate -o'"
        )
    try:
        model = ListedModel(solution, Budget())
    except OutOfWork:
        raise TooLarge(_TOO_LARGE) from None
    controller, steps = policy.controller(1), float(solution.summary["horizon"])
    frontier = np.flatnonzero(model.first)
    numbers = np.full(model.size, -1)
    numbers[frontier], count, entries = np.arange(len(frontier)), len(frontier), 0
    nodes, blocks, first = [], [], model.first[frontier]
    moves: Matrix = None
    last_pairs = frontier[:0]  # Far from the horizon, one step is often like the one before.
    while len(frontier):
        actions = controller.act(frontier, model.states[frontier], steps).actions
        pairs = np.maximum(actions, 0) * model.size + frontier
        rewards = np.where(actions == NO_ACTION, 0, model.rewards.ravel()[pairs])
        nodes.append((model.states[frontier], np.full(len(frontier), steps), actions, rewards))
        if steps <= 1:
            moves = sparse.csr_matrix((len(pairs), 1))
        elif not np.array_equal(pairs, last_pairs) or entries + moves.nnz > MOST_LINES:
            moves, last_pairs = _moves(model, pairs, MOST_LINES - entries), pairs
        if steps < math.inf:  # each step has its own nodes
            numbers[:], steps = -1, steps - 1
        targets, entries = np.unique(moves.indices), entries + moves.nnz
        frontier = targets[numbers[targets] < 0]
        numbers[frontier], count = np.arange(count, count + len(frontier)), count + len(frontier)
        blocks.append((moves.data, numbers[moves.indices], np.diff(moves.indptr)))
    chances, targets, widths = map(np.concatenate, zip(*blocks, strict=True))
    matrix = sparse.csr_matrix((chances, targets, np.append(0, widths.cumsum())), (count, count))
    states, steps_to_go, actions, rewards = map(np.concatenate, zip(*nodes, strict=True))
    return MarkovChain(states, steps_to_go, actions, rewards, first, matrix.sorted_indices())


_TOO_LARGE = f"the chain is too large to list, or has over {MOST_LINES:,} moves; 'planner simulate -o' samples it"


def _moves(model: ListedModel, pairs: Rows, most: int) -> Matrix:
    if (rows := model.transitions.rows(pairs, most)) is None:
        raise TooLarge(_TOO_LARGE)
    return rows
