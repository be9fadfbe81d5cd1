"""A finite model with its solved states listed, and its transitions as sparse matrices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from planner.compiler.problem import ActionFactors, compile_problem
from planner.compiler.reachability.forward import Forward
from planner.diagrams.manager import Budget, OutOfWork
from planner.model.clock import any_start
from planner.model.matrices import Matrices, matrices_of
from planner.model.mdp import Model
from planner.pomdp.listed import chains
from planner.pomdp.listed.process import list_states
from planner.rules.trees import Reals, Rows
from planner.solution.solution import Solution
from planner.solution.stages import DiagramValues


class Tuning(NamedTuple):
    most_states: int = 2**19
    most_pairs: int = 2**24  # of a state and an action
    listed_per_asked: int = (
        1000  # with more states for each that is asked about, they are not listed
    )
    most_entries: int = 2**25  # of all matrices
    few_nodes: int = 1500  # up to this many, a linear system is factorised at once
    most_nodes: int = 200_000  # of a system that is soon factorised if iterating is slow
    most_iterations: int = 400  # before that


TUNING = Tuning()

Matrix: TypeAlias = Any

_ENTRIES_AT_ONCE = 2**20


class ListedModel:
    """Raises `OutOfWork` if the model is too large to list. It must have an initial state.

    The pair of action a and state s has the number a * size + s. The matrix from pairs to next
    states is kept as a product, whose factors make one draw after another.
    """

    def __init__(self, subject: Solution | Model, budget: Budget) -> None:
        """It lists the states that a solution has solved, or all those of a model."""
        model = subject.model if isinstance(subject, Solution) else subject
        solved, count = None, min(model.state_count, 1e300)
        if isinstance(subject, Solution):
            solved = subject.policy.solved_states(None if subject.is_stationary else 1)
            count = (subject.summary["solved_state_count"] or math.inf) if solved else count
        pairs = count * len(model.action_names)
        if (matrices := matrices_of(model)) and pairs <= TUNING.most_entries:
            self._take(matrices)
            return
        if count > TUNING.most_states or pairs > TUNING.most_pairs:
            raise OutOfWork
        self._problem = problem = compile_problem(model, budget)
        manager = problem.manager
        listing = list_states(
            problem, manager.load(solved, model.states) if solved else manager.one, manager.one
        )
        self.states, self.size = listing.states, len(listing.states)
        self._rows = chains.Rows(self.size, dict(zip(model.states, self.states.T, strict=True)))
        self._chains = chains.Chains(manager, TUNING.most_entries)
        factors = Forward(problem, "probabilities", in_place=True).initial_factors()
        self.first = reduce(np.multiply, map(self._values, factors), np.ones(self.size))
        self.is_alive = self._values(problem.terminal) == 0
        self.is_legal = (
            np.array([self._values(a.legal) > 0 for a in problem.actions]) & self.is_alive
        )
        shared = sum(map(self._values, problem.shared_reward), np.zeros(self.size))
        rewards = [sum(map(self._values, action.reward), shared) for action in problem.actions]
        self.rewards = np.where(self.is_legal, rewards, -math.inf)  # by action and state
        each = list(map(self._factors, problem.actions, self.is_legal))
        self.transitions = Transitions(_stacked(each))

    def _take(self, m: Matrices) -> None:
        self.states, self.size = np.arange(m.size)[:, None], m.size
        self.first, self.is_alive = m.initial, ~m.is_terminal
        self.rewards = np.full((m.action_count, m.size), -math.inf)
        self.rewards[m.actions, m.owners] = m.rewards
        self.is_legal = self.rewards > -math.inf
        starts, columns, chances = m.rows(np.argsort(m.actions, kind="stable"))
        starts = starts[np.append(0, np.cumsum(self.is_legal))]
        matrix = sparse.csr_matrix((chances, columns, starts), (self.rewards.size, m.size))
        self.transitions = Transitions([matrix])

    def _values(self, f: Any) -> Reals:
        return self._chains.values(f, self._rows)

    def _factors(self, action: ActionFactors, is_legal: Any) -> list[Matrix]:
        """A next state that was not solved lies beyond the horizon, and is left out."""
        if not is_legal.any():
            return [sparse.csr_matrix((self.size, self.size))]
        states, network = self._problem.model.states, action.network
        primed = [state.primed for state in states]
        draws = {v: network.table(v) for v in reversed(network.ancestry(primed))}
        layers, after = self._chains.layers(self._rows, np.flatnonzero(is_legal), draws, primed)
        both = {s: np.concatenate([self._rows.columns[s], after.columns[s.primed]]) for s in states}
        firsts, kinds = chains.Rows(self.size + after.size, both).ranks()
        targets = firsts[kinds[self.size :]]
        known = np.flatnonzero(targets < self.size)
        last = sparse.csr_matrix(
            (np.ones(len(known)), (known, targets[known])), (after.size, self.size)
        )
        matrices = [
            sparse.csr_matrix((weights, columns, starts), (len(starts) - 1, width))
            for starts, columns, weights, width in layers
        ]
        return _shortened([*matrices, last])


def listed_action_values(solution: Solution, states: Any, steps_to_go: int | None) -> Reals | None:
    """For each of these solved states, what each action is worth if the best is done afterwards.
    It is None where listing the model is not possible, or would not pay."""
    model, summary = solution.model, solution.summary
    steps = solution.stage_count if steps_to_go is None else steps_to_go
    is_plain = isinstance(solution.value_function, DiagramValues) and summary["backend"] != "xadd"
    is_alike = steps and summary["solved_states"] != "by_step" and not matrices_of(model)
    count = summary["solved_state_count"] or model.state_count
    if not (is_plain and is_alike and len(states) * TUNING.listed_per_asked >= count):
        return None
    started = replace(model, initial=model.initial or any_start(model))
    try:
        listed = ListedModel(
            replace(solution, source=replace(solution.source, model=started)), Budget()
        )
    except OutOfWork:
        return None
    future = solution.value_function.at(
        listed.states, None if solution.is_stationary else steps - 1
    )
    means = (
        listed.transitions.backward(np.array(future)) * summary["discount"]
        if summary["discount"]
        else 0
    )
    table = (listed.rewards.ravel() + means).reshape(listed.rewards.shape).T
    table = table[_places_among(listed.states, np.asarray(states), model)]
    if solution.is_average:  # less the gain, the best action has the state's relative value
        gains = np.array(list(map(solution.shown, solution.gains(states))))
        table -= np.where(np.isfinite(gains), gains, 0)[:, None]
    return np.asarray(table)


def _places_among(listed: Rows, states: Rows, model: Model) -> Rows:
    both = np.concatenate([listed, states])
    firsts, kinds = chains.Rows(len(both), dict(zip(model.states, both.T, strict=True))).ranks()
    return np.asarray(firsts[kinds[len(listed) :]])


class Transitions:
    """A matrix from some pairs to the next states, as a product of sparse ones."""

    def __init__(self, factors: Sequence[Matrix]) -> None:
        self._factors = factors
        self.entries = sum(factor.nnz + factor.shape[0] for factor in factors)

    @cached_property
    def _transposed(self) -> list[Matrix]:
        return [factor.T for factor in self._factors]

    def of(self, pairs: Rows) -> "Transitions":
        """The transitions of just these pairs, without the draws that only others need."""
        factors, used = [], pairs
        for factor in self._factors[:-1]:
            part = factor[used]
            is_used = np.zeros(part.shape[1], bool)
            is_used[part.indices] = True
            used, columns = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[part.indices]
            factors.append(
                sparse.csr_matrix((part.data, columns, part.indptr), (part.shape[0], len(used)))
            )
        return Transitions(_shortened([*factors, self._factors[-1][used]]))

    def backward(self, values: Reals) -> Reals:
        """For each pair, the mean of the next state's value."""
        return reduce(lambda vector, factor: factor @ vector, reversed(self._factors), values)

    def forward(self, masses: Reals) -> Reals:
        """For each state, the mass that it gets from the pairs."""
        return reduce(lambda vector, factor: factor @ vector, self._transposed, masses)

    def matrix(self) -> Matrix:
        return reduce(lambda left, right: left @ right, self._factors)

    def rows(self, pairs: Rows, most: int) -> Matrix | None:
        """The matrix of these pairs, or None if it has more than `most` entries. It is multiplied
        out in growing groups, so that this shows early."""
        parts, done, entries = [], 0, 0
        while done < len(pairs):
            surely = max(1, _ENTRIES_AT_ONCE // max(factor.shape[1] for factor in self._factors))
            size = max(surely, min(4 * done, _ENTRIES_AT_ONCE * done // (entries + 1)))
            parts.append(self.of(pairs[done : done + size]).matrix())
            done, entries = done + size, entries + parts[-1].nnz
            if entries > most:
                return None
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")

    def graph(self, discount: float) -> Matrix:
        """With one pair for each state: a square matrix over the states and then the draws."""
        factors = [self._factors[0] * discount, *self._factors[1:]]
        starts = np.cumsum([0, *[factor.shape[0] for factor in factors]])
        offsets = [*starts[1:-1], 0]
        shifted = [
            sparse.csr_matrix((f.data, f.indices + offset, f.indptr), (f.shape[0], starts[-1]))
            for f, offset in zip(factors, offsets, strict=True)
        ]
        return sparse.vstack(shifted, "csr")

    def reached(self, first: Reals) -> Rows:
        """With one pair for each state: the states that those of a positive mass lead to."""
        sources = np.flatnonzero(first)
        steps = csgraph.dijkstra(self.graph(1), indices=sources, unweighted=True, min_only=True)
        return np.flatnonzero(steps[: len(first)] < math.inf)


class DiscountedSums:
    """Sums the discounted steps of a Markov chain over an infinite horizon.

    Iterating is quick where the chain forgets its start soon. Other chains make short moves, so
    that their linear systems have sparse factors.
    """

    def __init__(self, discount: float, budget: Budget) -> None:
        self._discount, self._budget, self._is_slow = discount, budget, False

    def of(self, chain: Transitions, start: Reals, is_forward: bool) -> Reals:
        """The visits from a first distribution or, going backward, the value of some rewards."""
        discount, step = self._discount, chain.forward if is_forward else chain.backward
        norm, graph = 1 if is_forward else math.inf, chain.graph(discount)
        accuracy = max(1e-14, 4e-15 / (1 - discount)) * (1 - discount) ** 2
        total, term, count, nodes = start.copy(), start, 0, graph.shape[0]
        patience = TUNING.most_iterations * (1 if nodes <= TUNING.most_nodes else 20)
        while nodes > TUNING.few_nodes and not self._is_slow:
            self._budget.poll()
            last, term = term, discount * step(term)
            total += term
            if np.linalg.norm(term - discount * last, norm) <= accuracy * np.linalg.norm(
                total, norm
            ):
                return total + term * discount / (1 - discount)
            self._is_slow = (count := count + 1) > patience
        factors = linalg.splu((sparse.identity(nodes) - graph).tocsc(), diag_pivot_thresh=0)
        padded = np.concatenate([start, np.zeros(nodes - len(start))])
        return np.asarray(factors.solve(padded, "T" if is_forward else "N")[: len(start)])


def _shortened(factors: Sequence[Matrix]) -> list[Matrix]:
    """Multiply neighbouring factors wherever that adds no entries."""
    done = [factors[0]]
    for factor in factors[1:]:
        if np.diff(factor.indptr)[done[-1].indices].sum() <= done[-1].nnz + factor.nnz:
            done[-1] = done[-1] @ factor
        else:
            done.append(factor)
    return done


def _stacked(products: Sequence[list[Matrix]]) -> list[Matrix]:
    """One product for all actions. Those with fewer factors get identities before their last."""
    depth = max(map(len, products))
    padded = [
        [
            *each[:-1],
            *[sparse.identity(each[-1].shape[0], format="csr")] * (depth - len(each)),
            each[-1],
        ]
        for each in products
    ]
    *inner, last = zip(*padded, strict=True)
    return [*[sparse.block_diag(level, "csr") for level in inner], sparse.vstack(last, "csr")]
