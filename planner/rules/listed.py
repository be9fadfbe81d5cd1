"""A finite model with its solved states listed, and its transitions as sparse matrices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from planner.compiler.arrays.choices import NO_FAULT
from planner.compiler.arrays.problem import ArrayProblem
from planner.compiler.arrays.start import first_states
from planner.compiler.checking import check_model
from planner.compiler.problem import ActionFactors, compile_problem
from planner.compiler.reachability.forward import Forward
from planner.diagrams.manager import AddManager, Budget, OutOfWork
from planner.diagrams.stored import StoredDiagram
from planner.mdp.bellman.forecast import quick_arrays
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
_STEPS_BETWEEN_TESTS = 8


class ListedModel:
    """Raises `OutOfWork` if the model is too large to list. It must have an initial state.

    The pair of action a and state s has the number a * size + s. The matrix from pairs to next
    states is kept as a product, whose factors make one draw after another.
    """

    def __init__(self, subject: Solution | Model, budget: Budget) -> None:
        """It lists the states that a solution has solved. For a model, it lists all, and raises a
        fault in any of them."""
        model = subject.model if isinstance(subject, Solution) else subject
        solved, count = None, min(model.state_count, 1e300)
        if isinstance(subject, Solution):
            solved = subject.policy.solved_states(None if subject.is_stationary else 1)
            count = (subject.summary["solved_state_count"] or math.inf) if solved else count
        pairs = count * len(model.action_names)
        if (matrices := matrices_of(model)) and pairs <= TUNING.most_entries:
            self._take(matrices)
            return
        is_small = count <= TUNING.most_states and pairs <= TUNING.most_pairs
        arrays = quick_arrays(model, count, budget) if is_small else None
        if arrays and self._take_arrays(arrays, solved, budget):
            return
        if subject is model:
            check_model(model, all_states=True)
        if not is_small:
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

    def _take_arrays(
        self, arrays: ArrayProblem, solved: StoredDiagram | None, budget: Budget
    ) -> bool:
        """Tells whether the arrays serve. They do not if a listed state has a fault."""
        model, shape = arrays.model, [len(variable.domain) for variable in arrays.variables]
        places = np.flatnonzero(solved.to_array(shape)) if solved else np.arange(math.prod(shape))
        if (arrays.faults[places] != NO_FAULT).any() or arrays.step.work()[0] > TUNING.most_entries:
            return False
        self.states = np.array(np.unravel_index(places, shape)).T
        self.size, self.is_alive = len(places), ~arrays.is_terminal[places]
        start = first_states(model, AddManager(model.states, budget=budget))
        first = np.zeros(len(arrays.faults))
        first[start.places] = start.chances
        self.first = first[places]
        shared = np.zeros(0) if arrays.shared_reward is None else arrays.shared_reward
        starts, targets, chances, actions, paid = arrays.step.listed(
            places.astype(np.uint32), shared
        )
        pairs = np.repeat(np.arange(self.size), np.diff(starts[: self.size + 1]))
        pairs += actions * np.int64(self.size)
        self.rewards = np.full((len(model.action_names), self.size), -math.inf)
        self.rewards.ravel()[pairs] = paid
        # The nodes are the states, one that stands for all other states, and the chance nodes.
        targets = np.where(targets < len(starts), targets, self.size).view(np.int32)
        heads = np.full(self.rewards.size, -1, np.int32)
        heads[pairs] = targets[: len(pairs)]
        self.is_legal = (heads >= 0).reshape(self.rewards.shape)
        ends = np.concatenate(
            [np.arange(self.size + 1), starts[self.size + 1 :] - len(pairs) + self.size]
        )
        onward = sparse.csr_matrix(  # a state leads to itself
            (
                np.concatenate([np.ones(self.size), chances]),
                np.concatenate([np.arange(self.size, dtype=np.int32), targets[len(pairs) :]]),
                ends,
            ),
            (len(ends) - 1,) * 2,
        )
        choices = np.ones(len(pairs)), heads[heads >= 0], np.append(0, np.cumsum(heads >= 0))
        factors = [sparse.csr_matrix(choices, (len(heads), len(ends) - 1))]
        while factors[-1].indices.max(initial=0) >= self.size:
            factors[-1], used = _narrowed(factors[-1])
            factors.append(onward[used])
        factors[-1].resize(factors[-1].shape[0], self.size)
        self.transitions = Transitions(factors)
        return True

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
    is_plain = isinstance(solution.value_function, DiagramValues) and not solution.has_xadds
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
    values = cast(DiagramValues, solution.value_function)
    future = values.array_at(listed.states, None if solution.is_stationary else steps - 1)
    means = listed.transitions.backward(future) * summary["discount"] if summary["discount"] else 0
    table = (listed.rewards.ravel() + means).reshape(listed.rewards.shape).T
    table = table[_places_among(listed.states, np.asarray(states), model)]
    if solution.is_average:  # less the gain, the best action has the state's relative value
        gains = np.array(list(map(solution.shown, solution.gains(states))))
        table -= np.where(np.isfinite(gains), gains, 0)[:, None]
    return np.asarray(table)


def _places_among(listed: Rows, states: Rows, model: Model) -> Rows:
    if np.array_equal(listed, states):
        return np.arange(len(listed))
    both = np.concatenate([listed, states])
    firsts, kinds = chains.Rows(len(both), dict(zip(model.states, both.T, strict=True))).ranks()
    return np.asarray(firsts[kinds[len(listed) :]])


class Transitions:
    """A matrix from some pairs to the next states, as a product of sparse ones."""

    def __init__(self, factors: Sequence[Matrix]) -> None:
        self._factors = factors
        self.nodes = sum(factor.shape[0] for factor in factors)
        self.entries = self.nodes + sum(factor.nnz for factor in factors)

    @cached_property
    def _paths(self) -> Reals:
        """For each pair, the ways through the factors. Its row has no more entries than that."""
        paths: Reals = np.diff(self._factors[-1].indptr).astype(float)
        for f in reversed(self._factors[:-1]):
            paths = sparse.csr_matrix((np.ones(f.nnz), f.indices, f.indptr), f.shape) @ paths
        return paths

    @cached_property
    def _transposed(self) -> list[Matrix]:
        return [factor.T for factor in self._factors]

    def of(self, pairs: Rows) -> "Transitions":
        """The transitions of just these pairs, without the draws that only others need."""
        factors, used = [], pairs
        for factor in self._factors[:-1]:
            part, used = _narrowed(factor[used])
            factors.append(part)
        return Transitions(_shortened([*factors, self._factors[-1][used]]))

    def among(self, states: Rows) -> "Transitions":
        """With one pair for each state: the chain of these states, which lead to no others."""
        *factors, last = self.of(states)._factors
        return Transitions([*factors, last[:, states]])

    def backward(self, values: Reals) -> Reals:
        """For each pair, the mean of the next state's value."""
        return reduce(lambda vector, factor: factor @ vector, reversed(self._factors), values)

    def forward(self, masses: Reals) -> Reals:
        """For each state, the mass that it gets from the pairs."""
        return reduce(lambda vector, factor: factor @ vector, self._transposed, masses)

    def matrix(self) -> Matrix:
        return reduce(_product, self._factors)

    def rows(self, pairs: Rows, most: int) -> Matrix | None:
        """The matrix of these pairs, or None if it has more than `most` entries. If that may be
        so, it is multiplied out in growing groups, so that this shows early."""
        parts, done, entries = [], 0, 0
        if self._paths[pairs].sum() <= min(most, _ENTRIES_AT_ONCE):
            parts, done = [reduce(_product, self._factors[1:], self._factors[0][pairs])], len(pairs)
        while done < len(pairs):
            surely = max(1, _ENTRIES_AT_ONCE // max(factor.shape[1] for factor in self._factors))
            size = max(surely, min(4 * done, _ENTRIES_AT_ONCE * done // (entries + 1)))
            parts.append(self.of(pairs[done : done + size]).matrix())
            done, entries = done + size, entries + parts[-1].nnz
            if entries > most:
                return None
        whole = sparse.vstack(parts, "csr") if parts[1:] else parts[0]
        whole.sum_duplicates()
        return whole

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
        norm, nodes = 1 if is_forward else math.inf, chain.nodes
        accuracy = max(1e-14, 4e-15 / (1 - discount)) * (1 - discount) ** 2
        total, term, count = start.copy(), start, 0
        patience = TUNING.most_iterations * (1 if nodes <= TUNING.most_nodes else 20)
        while nodes > TUNING.few_nodes and not self._is_slow:
            for _ in range(_STEPS_BETWEEN_TESTS):
                self._budget.poll()
                last, term = term, discount * step(term)
                total += term
            change = np.linalg.norm(term - discount * last, norm)
            if change <= accuracy * np.linalg.norm(total, norm):
                return total + term * discount / (1 - discount)
            self._is_slow = (count := count + _STEPS_BETWEEN_TESTS) > patience
        system = (sparse.identity(nodes) - chain.graph(discount)).tocsc()
        factors = linalg.splu(system, diag_pivot_thresh=0)
        padded = np.concatenate([start, np.zeros(nodes - len(start))])
        return np.asarray(factors.solve(padded, "T" if is_forward else "N")[: len(start)])


def _product(left: Matrix, right: Matrix) -> Matrix:
    """A left factor that only picks rows needs no sums."""
    if np.diff(left.indptr).max(initial=0) > 1 or (left.data != 1).any():
        return left @ right
    rows = right[left.indices]
    parts = rows.data, rows.indices, rows.indptr[left.indptr]
    return sparse.csr_matrix(parts, (left.shape[0], right.shape[1]))


def _narrowed(matrix: Matrix) -> tuple[Matrix, Rows]:
    """The matrix without its empty columns, and the numbers of the other columns."""
    numbers = np.zeros(matrix.shape[1], np.int32)
    numbers[matrix.indices] = 1
    used = np.flatnonzero(numbers)
    numbers[used] = np.arange(len(used))
    parts = matrix.data, numbers.take(matrix.indices), matrix.indptr
    return sparse.csr_matrix(parts, (matrix.shape[0], len(used))), used


def _shortened(factors: Sequence[Matrix]) -> list[Matrix]:
    """Multiply neighbouring factors wherever that adds no entries."""
    done = [factors[0]]
    for factor in factors[1:]:
        if np.diff(factor.indptr)[done[-1].indices].sum() <= done[-1].nnz + factor.nnz:
            done[-1] = _product(done[-1], factor)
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
