"""The transition matrices of a model, and the Markov chain that a policy induces."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph, linalg

from planner.api.results import Reals
from planner.diagrams.manager import OutOfWork
from planner.formats.matrices import first_distribution
from planner.model.clock import any_start
from planner.model.mdp import Model
from planner.rules.functions import FunctionPolicy, PolicyFunction
from planner.rules.listed import ListedModel, Matrix
from planner.runtime.errors import InputError, TooLarge
from planner.runtime.limits import Limits
from planner.solution.interfaces import NO_ACTION
from planner.solution.randomised import RandomisedPolicy
from planner.solution.solution import Solution, checked_solution

_FEW_STATES, _SWEEPS, _SETTLED, _LEAK = 2000, 400, 1e-15, 1e-12
_MOST_ENTRIES = 2**27


@dataclass(frozen=True)
class Chain:
    """A Markov chain over the states in the order of `to_arrays()[0].ravel()`. A terminal state
    leads to itself, and so does one that was not solved, whose reward is NaN."""

    transitions: Matrix  # a scipy sparse array, with a row for each state
    rewards: Reals  # expected, for each step; or costs, in a model that states those
    initial: Reals  # the model's first distribution, or else a uniform one

    def stationary_distribution(self, initial: int | ArrayLike | None = None) -> Reals:
        """The long-run share of the steps in each state. If several sets of states are closed,
        it depends on the initial state or distribution, which is the model's own by default."""
        moves, size = self.transitions, len(self.rewards)
        first = self.initial if initial is None else first_distribution(initial, size)
        steps = csgraph.dijkstra(
            moves, indices=np.flatnonzero(first), unweighted=True, min_only=True
        )
        if len(met := np.flatnonzero(steps < math.inf)) < size:
            part, shares = Chain(moves[met][:, met], self.rewards[met], first[met]), np.zeros(size)
            shares[met] = part.stationary_distribution()
            return shares
        shares = first
        for _ in range(_SWEEPS * (size > _FEW_STATES)):  # half steps, so that a period settles too
            shares = shares + (change := (shares @ moves - shares) / 2)
            if abs(change).sum() <= _SETTLED:
                return np.asarray(shares / shares.sum())
        count, labels = csgraph.connected_components(moves, connection="strong")
        rows, columns = moves.nonzero()
        is_open = np.isin(labels, labels[rows[labels[rows] != labels[columns]]])
        arrivals = (first + _visits(moves, first, is_open) @ moves) * ~is_open
        # A closed set is cut at a state that is often visited, and its visits count until it returns.
        order = np.lexsort((-_visits(moves, np.ones(size), ~is_open, _LEAK), labels))
        is_anchor = np.zeros(size, bool)
        is_anchor[order[np.diff(labels[order], prepend=-1) > 0]] = True
        is_anchor &= ~is_open
        visits = is_anchor + _visits(moves, is_anchor @ moves, ~is_open & ~is_anchor)
        totals = np.maximum(np.bincount(labels, visits, count), 1)
        return np.asarray(visits * (np.bincount(labels, arrivals, count) / totals)[labels])


def _visits(moves: Matrix, first: Reals, within: Any, leak: float = 0.0) -> Reals:
    """The expected visits to each state, until the chain leaves these states, or leaks away."""
    visits, states = np.zeros(len(first)), np.flatnonzero(within)
    if len(states):
        others = moves - sparse.diags(moves.diagonal())  # 1 less the chance to stay would cancel
        system = (
            sparse.diags(leak + np.ravel(others.sum(axis=1))[states]) - others[states][:, states]
        )
        visits[states] = linalg.spsolve(sparse.csc_matrix(system.T), first[states])
    return np.maximum(visits, 0)


def markov_chain(
    solution: Solution,
    policy: PolicyFunction | ArrayLike | None = None,
    steps_to_go: int | None = None,
) -> Chain:
    """The chain of the solution's policy, or of a function. At a finite horizon, it follows the
    decisions for one number of steps to go."""
    if checked_solution(solution).clock or solution.summary["solved_states"] == "by_step":
        raise InputError(
            "this solution's states depend on the step; give all_states=True to solve if the model "
            "has no clock, or else let export write the chain over all steps"
        )
    if policy is None and (solution.policy.is_empty or steps_to_go == 0):
        raise InputError("with no step solved, or none to go, there is no policy to follow")
    solved = solution.policy.solved_states(steps_to_go)
    listed = _listed(solution.model, solution if solved else None)
    chosen = solution.policy if policy is None else FunctionPolicy(solution, policy)
    actions = chosen.decide(listed.states, steps_to_go).actions
    moves, paid = _under(listed, solution.model, actions)
    first, rewards = np.zeros(len(paid)), np.full(len(paid), np.nan)
    first[places := _places(listed, solution.model)] = listed.first / listed.first.sum()
    rewards[places] = paid[places]
    for state, chances in chosen.lotteries.items() if isinstance(chosen, RandomisedPolicy) else ():
        is_there = (listed.states == state).all(axis=1)
        each = [_under(listed, solution.model, np.where(is_there, a, actions)) for a in chances]
        own = np.zeros(len(paid))
        own[place := places[is_there]] = 1
        mixed = sum(p * other for p, (other, _) in zip(chances.values(), each, strict=True))
        moves = sparse.csr_array(sparse.diags(1 - own) @ moves + sparse.diags(own) @ mixed)
        rewards[place] = np.dot([*chances.values()], [other[place] for _, other in each])
    return Chain(moves, 0 - rewards if solution.minimizes else rewards, first)


def model_arrays(model: Model) -> tuple[list[Matrix], Reals]:
    listed, count = _listed(model, None), len(model.action_names)
    if listed.size * count > _MOST_ENTRIES:
        raise TooLarge(_TOO_LARGE)
    P, R = zip(*[_under(listed, model, np.full(listed.size, a)) for a in range(count)], strict=True)
    return list(P), np.column_stack(R)


_TOO_LARGE = "the model is too large for matrices; planner.simulate and planner.to_gym sample it"


def _listed(model: Model, solution: Solution | None) -> ListedModel:
    """The states that the solution has solved or, with none, all."""
    if model.is_hybrid:
        raise InputError("a model with real variables has no matrices")
    if model.state_count > _MOST_ENTRIES:
        raise TooLarge(_TOO_LARGE)
    try:
        started = replace(model, initial=model.initial or any_start(model))
        return ListedModel(solution or started, Limits().budget)
    except OutOfWork:
        raise TooLarge(_TOO_LARGE) from None


def _places(listed: ListedModel, model: Model) -> Any:
    return np.ravel_multi_index(tuple(listed.states.T), [len(v.domain) for v in model.states])


def _under(listed: ListedModel, model: Model, actions: Any) -> tuple[Matrix, Reals]:
    """The moves and the rewards of all states, from the action of each listed one. A state with no
    move leads to itself."""
    places, size = _places(listed, model), model.state_count
    pairs = np.where(actions == NO_ACTION, 0, actions) * listed.size + np.arange(listed.size)
    if (rows := listed.transitions.rows(pairs, _MOST_ENTRIES)) is None:
        raise TooLarge(_TOO_LARGE)
    if listed.size < size or (np.diff(places) < 0).any():
        entries = rows.tocoo()
        rows = sparse.csr_array(
            (entries.data, (places[entries.row], places[entries.col])), (size, size)
        )
    if (is_still := np.diff(rows.indptr) == 0).any():
        rows = rows + sparse.diags(1.0 * is_still)
    rewards = np.full(size, -math.inf)
    rewards[places] = np.where(listed.is_alive, listed.rewards.ravel()[pairs], 0)
    return sparse.csr_array(rows), rewards
