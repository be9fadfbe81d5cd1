"""What graph search alone can tell: where a policy can stay for ever, and what it can surely reach
(de Alfaro 1997)."""

from typing import NamedTuple

import numpy as np

from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals


class Components(NamedTuple):
    """Sets of states, each with the moves by which a policy can stay in it and visit all of it."""

    leaders: Indices  # for each state, the first state of its set, or -1 if it is in none
    inner: Flags

    @property
    def members(self) -> Flags:
        return self.leaders >= 0


def end_components(graph: Graph, allowed: Flags, is_policy: bool = False) -> Components:
    """The maximal end components. Those of a policy are its closed classes, and take one round."""
    leaders = np.full(graph.states, -1)
    while allowed.any():
        numbers = graph.kernel.components(allowed)
        kept = allowed & (numbers[graph.owners] == numbers[graph.heads])
        lost = graph.marks(~graph.having(kept))
        leaves = numbers[graph.branch_owners] != numbers[graph.targets[graph.moves :]]
        lost[graph.branch_owners[leaves]] = True
        kept &= ~graph.kernel.attract(lost, kept, True)[graph.heads]
        is_done, allowed = is_policy or np.array_equal(kept, allowed), kept
        if is_done:
            members = np.flatnonzero(graph.having(allowed))
            _, firsts, sets = np.unique(numbers[members], return_index=True, return_inverse=True)
            leaders[members] = members[firsts][sets]
            break
    return Components(leaders, allowed)


def closed_classes(graph: Graph, policy: Indices) -> Components:
    return end_components(graph, graph.used(policy), is_policy=True)


def reaching(graph: Graph, goal: Flags, allowed: Flags) -> Flags:
    """The states from which some policy may reach the goal."""
    return graph.kernel.attract(graph.marks(goal), allowed, False)[: graph.states]


def avoiding(graph: Graph, bad: Flags, allowed: Flags) -> Flags:
    """The moves after which some policy surely avoids the bad states."""
    lost = graph.kernel.attract(graph.marks(bad), allowed, True)
    return allowed & ~lost[graph.heads] & ~lost[graph.owners] if bad.any() else allowed


def surely_reaching(graph: Graph, goal: Flags, allowed: Flags) -> Flags:
    """The moves after which some policy reaches the goal with probability 1. No state of the goal
    may be forced to leave it."""
    while True:
        kept = avoiding(graph, ~reaching(graph, goal, allowed), allowed)
        if kept is allowed or np.array_equal(kept, allowed):
            return kept
        allowed = kept


def steered(graph: Graph, policy: Indices, goal: Flags, allowed: Flags) -> Indices:
    """The policy, changed in the states where it would never reach the goal but could."""
    arrives = reaching(graph, goal, graph.used(policy))
    if (arrives | ~graph.having(allowed)).all():
        return policy
    better = graph.kernel.steer(graph.marks(arrives), allowed)
    return np.where(better >= 0, better, policy)


class Quotient:
    """A graph in which each end component acts as one state.

    Its leader has all the moves that are not inner ones, and the other members move to the leader.
    `stops` has, for each state, the reward of a further move to the sink, or minus infinity.
    """

    def __init__(self, graph: Graph, rewards: Reals, sets: Components, stops: Reals) -> None:
        self._whole, self._sets = graph, sets
        states = np.arange(graph.states)
        leaders = np.where(sets.members, sets.leaders, states)
        followers = np.flatnonzero(leaders != states)
        stoppers = np.flatnonzero((leaders == states) & (stops > -np.inf))
        if not (sets.inner.any() or len(stoppers)):
            self.graph, self.rewards, self._origins = graph, rewards, np.arange(graph.moves)
            return
        kept = np.flatnonzero((rewards > -np.inf) & ~sets.inner)
        owners = np.concatenate([leaders[graph.owners[kept]], followers, stoppers])
        sinks = np.full(len(stoppers), graph.states - 1)
        heads = np.concatenate([graph.heads[kept], leaders[followers], sinks])
        order = np.argsort(owners, kind="stable")
        self.graph = graph.with_moves(owners[order], heads[order])
        self.rewards = np.concatenate([rewards[kept], 0.0 * followers, stops[stoppers]])[order]
        self._origins = np.concatenate([kept, np.full(len(owners) - len(kept), -1)])[order]

    def origins(self, moves: Indices) -> Indices:
        """Those of the moves that the whole graph has, by their numbers there."""
        found = self._origins[moves[moves >= 0]]
        return found[found >= 0]

    def lifted(self, policy: Indices) -> Indices:
        """The policy for the whole graph. Inside a component, it heads for the move that leaves it."""
        whole, inner, exits = self._whole, self._sets.inner, self.origins(policy)
        found, has_exit = whole.first(inner), np.zeros(whole.states, bool)
        found[whole.owners[exits]], has_exit[whole.owners[exits]] = exits, True
        return steered(whole, found, has_exit, inner) if inner.any() else found
