"""An MDP as a graph of states and chance nodes.

A move belongs to a state, and leads to a state or a chance node. Rewards are kept apart, in an array
by move, where minus infinity rules a move out. A policy is an array with a move for each state, or -1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Budget, DecisionGraph
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.manager import TIE

Reals: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Graph:
    """The last state is the sink. It has no move, and stands for an end that the model lacks."""

    budget: Budget
    states: int
    starts: Indices  # of each node's edges; the states come first, so the first edges are moves
    targets: NDArray[np.uint32]
    chances: Reals  # of the edges after the moves
    floor: float = 0.0  # rounding is relative to this size at least, as gains and costs cancel
    noise: float = 0.0  # by which the true reward of a move may differ from the given one
    leak: float = 0.0  # the chance that a move truly leads elsewhere, as a draw's tail was cut
    drawn: int = 0  # further roundings of a chance or a reward, as draws were multiplied out

    @cached_property
    def kernel(self) -> DecisionGraph:
        return DecisionGraph(self.budget, self.states, self.starts, self.targets, self.chances)

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def moves(self) -> int:
        return int(self.starts[self.states])

    @cached_property
    def owners(self) -> Indices:
        """The state of each move."""
        return np.repeat(np.arange(self.states), np.diff(self.starts[: self.states + 1]))

    @cached_property
    def heads(self) -> Indices:
        """The node that each move leads to."""
        return self.targets[: self.moves].astype(np.int64)

    @cached_property
    def branch_owners(self) -> Indices:
        """The chance node of each edge after the moves."""
        return np.repeat(np.arange(self.states, self.nodes), np.diff(self.starts[self.states :]))

    @cached_property
    def roundings(self) -> int:
        """A bound on the roundings of a move's value, less the value of its state."""
        return self.kernel.roundings() + 3 + self.drawn

    def averaged(self, values: Reals | Flags) -> Reals:
        """The values of all nodes, from those of the states."""
        found = np.empty(self.nodes)
        found[: self.states] = values
        self.kernel.average(found)
        return found

    def expected(self, values: Reals | Flags) -> Reals:
        """For each move, the expected value of the next state."""
        return self.averaged(values)[self.heads]

    def gaps(self, rewards: Reals, values: Reals) -> tuple[Reals, Reals]:
        """For each move, by how much it beats its state's value, and a bound on the error of that."""
        own, sizes = values[self.owners], self.roundings * self.expected(np.abs(values))
        sizes += 2 * np.abs(own) + (4 + self.drawn) * np.abs(
            rewards, where=rewards > -np.inf, out=0 * own
        )
        noise = self.noise + (self.leak and 2 * self.leak * float(np.abs(values).max()))
        return rewards + self.expected(values) - own, ROUNDING * sizes + noise

    def greedy(self, rewards: Reals, values: Reals) -> Indices:
        """The first move of each state that ties with the best one."""
        nodes = self.averaged(values)
        most, _ = self.kernel.best(nodes, rewards)
        return self.first(rewards + nodes[self.heads] >= (most - self.tie(most))[self.owners])

    def stays_within(self, labels: Indices) -> Flags:
        """The moves that surely lead to a state with the label of their own, which is -1 or more."""
        known = np.concatenate(
            [labels, np.full(self.nodes - self.states, -2)]
        )  # -2 is for mixed ones
        firsts, targets = self.starts[self.states : -1] - self.moves, self.targets[self.moves :]
        while len(targets):
            low, high = (end.reduceat(known[targets], firsts) for end in (np.minimum, np.maximum))
            if np.array_equal(found := np.where(low == high, low, -2), known[self.states :]):
                break
            known[self.states :] = found
        return np.asarray(known[self.heads] == labels[self.owners])

    def tie(self, values: Reals) -> Reals:
        """The differences from these values that count as rounding."""
        return TIE * np.maximum(np.abs(values), self.floor)

    def marks(self, states: Flags) -> Flags:
        """Flags on all nodes, from those on the states."""
        return np.concatenate([states, np.zeros(self.nodes - self.states, bool)])

    def having(self, moves: Flags | None = None) -> Flags:
        """The states that have one of these moves or, by default, any."""
        found = np.diff(self.starts[: self.states + 1]) > 0
        if moves is not None and self.moves:
            found[found] = np.logical_or.reduceat(moves, self.starts[: self.states][found])
        return found

    def first(self, moves: Flags | None = None) -> Indices:
        """The policy that takes the first of these moves or, by default, the first of all."""
        if moves is None:
            return np.where(self.having(), self.starts[: self.states], -1)
        listed = np.flatnonzero(moves)
        listed = listed[np.diff(self.owners[listed], prepend=-1) > 0]
        policy = np.full(self.states, -1)
        policy[self.owners[listed]] = listed
        return policy

    def used(self, policy: Indices) -> Flags:
        found = np.zeros(self.moves, bool)
        found[policy[policy >= 0]] = True
        return found

    def with_moves(self, owners: Indices, heads: Indices) -> "Graph":
        """A graph with these nodes and other moves, whose owners must ascend."""
        ends = np.cumsum(np.bincount(owners, minlength=self.states))
        later = self.starts[self.states + 1 :] - self.moves + len(owners)
        targets = np.concatenate([heads.astype(np.uint32), self.targets[self.moves :]])
        return replace(self, starts=np.concatenate([[0], ends, later]), targets=targets)

    def mixed(self, shares: Reals) -> "Graph":
        """The Markov chain in which each state takes its moves with these probabilities."""
        taken = np.flatnonzero(shares)
        owners, widths = np.unique(self.owners[taken], return_counts=True)
        wider = self._with_chance_nodes(widths, self.heads[taken], shares[taken])
        return wider.with_moves(owners, self.nodes + np.arange(len(owners)))

    def discounted(self, discount: float) -> "Graph":
        """The graph in which each move leads to the sink, but for this probability."""
        if discount == 1:
            return self
        if discount == 0:
            return self.with_moves(self.owners, np.full(self.moves, self.states - 1))
        heads, places = np.unique(self.heads, return_inverse=True)
        targets = np.column_stack([heads, np.full(len(heads), self.states - 1)]).ravel()
        chances = np.tile([discount, 1 - discount], len(heads))
        wider = self._with_chance_nodes(np.full(len(heads), 2), targets, chances)
        return wider.with_moves(self.owners, self.nodes + places)

    def _with_chance_nodes(self, widths: Indices, targets: Indices, chances: Reals) -> "Graph":
        return replace(
            self,
            starts=np.concatenate([self.starts, self.starts[-1] + np.cumsum(widths)]),
            targets=np.concatenate([self.targets, targets.astype(np.uint32)]),
            chances=np.concatenate([self.chances, chances]),
        )


def taken(by_move: Reals, policy: Indices) -> Reals:
    """For each state, the entry of the policy's move, or 0 if it has none."""
    found, moves = np.zeros(len(policy)), policy >= 0
    found[moves] = by_move[policy[moves]]
    return found


def only(rewards: Reals, moves: Flags) -> Reals:
    """The rewards, with all other moves ruled out."""
    return np.where(moves, rewards, -np.inf)
