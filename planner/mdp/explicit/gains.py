"""The best gain within each end component, where it is the same for all states.

For any relative values h, that gain lies between the least and the most that a backup adds to h in
the component, and the greedy policy earns the least of these (Odoni 1969). Damped relative value
iteration narrows them even on periodic chains. It races with Howard's policy iteration.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.mdp.explicit import chains
from planner.mdp.explicit.chains import Chain, Cycles, Method, cycles
from planner.mdp.explicit.components import Components, closed_classes, steered
from planner.mdp.explicit.ending import NEAR_ROUNDING
from planner.mdp.explicit.graph import Graph, Indices, Reals, only, taken


class Bounds(NamedTuple):
    """By state. Outside the end components, all are 0 and there is no move."""

    low: Reals
    high: Reals
    relative_values: Reals  # which are 0 at the leaders
    policy: Indices


class _Backup(NamedTuple):
    values: Reals
    nodes: Reals
    most: Reals
    moves: Indices
    width: float  # of the bounds, in the component where they are widest
    noise: float  # the part of that which may be rounding


class Gains:
    """Solves all end components at once, each with only its inner moves."""

    def __init__(self, graph: Graph, rewards: Reals, sets: Components, method: Method) -> None:
        self._graph, self._sets, self._method = graph, sets, method
        self._rewards = only(rewards, sets.inner)
        members = np.flatnonzero(sets.members)
        self._members = members[np.argsort(sets.leaders[members], kind="stable")]
        self._leaders, self._firsts = np.unique(sets.leaders[self._members], return_index=True)
        self._set_of = np.searchsorted(self._leaders, sets.leaders)  # only members' entries count
        self._base = np.where(sets.members, sets.leaders, np.arange(graph.states))
        self._anchors = np.zeros(graph.states, bool)
        self._best: _Backup | None = None

    def steps(self, precision: float) -> Iterator[None]:
        graph, method, sweeps = self._graph, self._method, chains.TUNING.first_sweeps
        last = self._backup(np.zeros(graph.states))
        unfinished: _Backup | None = None

        def is_met() -> bool:
            return last.width <= max(precision, 4 * last.noise)

        while len(self._members):
            for _ in range(sweeps):
                if is_met() or not method.iterates_values:
                    break
                step = chains.DAMPING * (last.most - last.values)
                last = self._backup(last.values + step)
                yield
            work = method.allowance(graph, sweeps * (not is_met()))
            policy = (unfinished or last).moves
            for _ in range(4 * sweeps * bool(work)):
                if not (evaluated := self._evaluated(policy, unfinished or last, work)):
                    unfinished = None
                    break
                policy, unfinished = evaluated
                yield
                if np.array_equal(policy, policy := self._improved(policy, unfinished)):
                    if unfinished.width <= max(precision, NEAR_ROUNDING * unfinished.noise):
                        return
                    break
            assert self._best
            if is_met() or self._best.width + self._best.noise <= precision:
                return
            if not method.iterates_values:  # the equations are too costly, so sweeps solve them
                paid = taken(self._rewards, last.moves)
                last = self._backup(Chain(graph, last.moves).relaxed(paid, last.values, sweeps))
                yield
            sweeps *= 2

    def bounds(self) -> Bounds | None:
        if not self._best:
            return None
        graph, values = self._graph, self._best.values
        policy = graph.greedy(self._rewards, values)
        gaps, rounding = graph.gaps(self._rewards, values)
        most = np.full(graph.states, -np.inf)
        np.maximum.at(most, graph.owners, gaps + rounding)
        low = self._spread(self._by_set(np.minimum, taken(gaps - rounding, policy)))
        return Bounds(low, self._spread(self._by_set(np.maximum, most)), values, policy)

    def _backup(self, values: Reals) -> _Backup:
        graph, values = self._graph, values - values[self._base]
        nodes = graph.averaged(values)
        most, moves = graph.kernel.best(nodes, self._rewards)
        change = most - values
        widths = self._by_set(np.maximum, change) - self._by_set(np.minimum, change)
        noise = ROUNDING * graph.roundings * float(np.abs(values).max() + np.abs(change).max())
        found = _Backup(values, nodes, most, moves, float(widths.max(initial=0)), noise)
        if not self._best or found.width + noise <= self._best.width + self._best.noise:
            self._best = found
        return found

    def _evaluated(
        self, policy: Indices, earlier: _Backup, work: float
    ) -> tuple[Indices, _Backup] | None:
        """The policy with only its best closed class in each component, and its relative values.
        Rewards are taken relative to the earlier gain, so that few digits cancel."""
        graph = self._graph
        gains = self._spread(self._by_set(np.minimum, earlier.most - earlier.values))

        def cycles_of(policy: Indices) -> Cycles | None:
            paid, classes = taken(self._rewards, policy) - gains, closed_classes(graph, policy)
            return cycles(graph, paid, policy, classes, self._anchors, work)

        found = cycles_of(policy)
        if found and len(found.anchors) > len(self._leaders):
            ranked = found.anchors[np.argsort(-found.gains, kind="stable")]
            winners = ranked[np.unique(self._set_of[ranked], return_index=True)[1]]
            self._anchors = np.isin(np.arange(graph.states), winners)
            policy = steered(graph, policy, self._anchors, self._sets.inner)
            found = cycles_of(policy)
        if not found:
            return None
        self._anchors = np.isin(np.arange(graph.states), found.anchors)
        anchor_of = np.argsort(self._set_of[found.anchors])[self._set_of]
        return policy, self._backup(found.relative_values(anchor_of))

    def _improved(self, policy: Indices, backup: _Backup) -> Indices:
        graph = self._graph
        worth = taken(self._rewards, policy) + np.where(
            policy >= 0, backup.nodes[graph.heads[policy]], 0
        )
        is_better = backup.most - worth > graph.tie(np.abs(backup.most) + np.abs(backup.values))
        return np.where(is_better, backup.moves, policy)

    def _by_set(self, combine: np.ufunc, by_state: Reals) -> Reals:
        found: Reals = combine.reduceat(by_state[self._members], self._firsts)
        return found

    def _spread(self, by_set: Reals) -> Reals:
        found = np.zeros(self._graph.states)
        found[self._members] = by_set[self._set_of[self._members]]
        return found
