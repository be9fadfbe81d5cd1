"""The expected total reward, with rewards of both signs.

Graph search finds the states that can earn nothing more, the loops that pay nothing, and the states
from which every policy risks losing without bound. Each free loop becomes one state that may stop.
What is left is the search for the best policy that ends.
"""

from collections.abc import Iterator

import numpy as np

from planner.mdp.explicit import topological
from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.components import (
    Components,
    Quotient,
    end_components,
    reaching,
    surely_reaching,
)
from planner.mdp.explicit.ending import NEAR_ROUNDING, Loop, Search
from planner.mdp.explicit.graph import Flags, Graph, Reals, only
from planner.mdp.explicit.proofs import Answer, ProvenSearch
from planner.mdp.explicit.topological import Question, by_components


class TotalReward:
    """Finds the best expected total reward in a graph. Its steps raise `Loop` if the best total has
    no limit."""

    def __init__(
        self, graph: Graph, rewards: Reals, method: Method, question: Question | None = None
    ) -> None:
        self._graph, self._rewards, self._method = graph, rewards, method
        self._question = question or Question()
        self._search: ProvenSearch | None = None
        self._merged: Quotient | None = None
        self.swept: Answer | None = None  # what value iteration found, one component after another

    def steps(self, tolerance: float) -> Iterator[None]:
        found, sweeps = None, topological.TUNING.first_sweeps
        if self._rewards.min(initial=0) > -np.inf:
            found = self._swept(self._graph, self._rewards, tolerance, sweeps)
        if found and self._suffices(found):
            self.swept = found
        else:
            yield from self._search_steps(tolerance)

    def _swept(self, graph: Graph, rewards: Reals, tolerance: float, sweeps: int) -> Answer | None:
        if not self._method.iterates_values or graph.states < topological.TUNING.fewest_states:
            return None
        return by_components(graph, rewards, self._question, tolerance, sweeps)

    def _suffices(self, found: Answer) -> bool:
        return True

    def _search_steps(self, tolerance: float, is_settled: Flags | bool = False) -> Iterator[None]:
        """The settled states count as ends."""
        graph, rewards, must_end = self._graph, self._rewards, self._question.must_end
        if must_end:
            is_idle = ~graph.having()
        else:
            is_idle = ~reaching(graph, graph.having(rewards != 0), np.ones(graph.moves, bool))
        is_idle |= is_settled
        allowed = (rewards > -np.inf) & ~is_idle[graph.owners]
        free = end_components(graph, allowed & (np.abs(rewards) <= graph.tie(np.zeros(1))))
        may_stop = free.members & (not must_end)
        safe = surely_reaching(graph, is_idle | may_stop, allowed)
        self._is_doomed = ~is_idle & ~graph.having(safe)
        self._resting = is_idle[graph.owners] | free.inner
        yield from self._check_losses(allowed & self._is_doomed[graph.owners])
        stops = np.where(may_stop, 0.0, -np.inf)
        self._merged = merged = Quotient(graph, only(rewards, safe), free, stops)
        if (
            self._question.is_relative
            or not np.array_equal(safe, rewards > -np.inf)
            or free.inner.any()
        ):
            sweeps = topological.TUNING.later_sweeps
            if found := self._swept(merged.graph, merged.rewards, tolerance, sweeps):
                self.swept = found
                return
        self._search = ProvenSearch(merged.graph, merged.rewards, self._method)
        try:
            yield from self._search.steps(tolerance)
        except Loop as loop:
            raise Loop(merged.origins(loop.moves), loop.grows) from None

    def answer(self) -> Answer | None:
        """What is known so far."""
        found = self.swept or (self._search.answer() if self._search else None)
        if not (found and self._merged):
            return found
        policy = self._merged.lifted(found.policy)
        return found._replace(
            values=np.where(self._is_doomed, -np.inf, found.values),
            policy=np.where(policy < 0, self._graph.first(), policy),
        )

    def searched(self) -> Flags:
        """The moves whose exact effect the answer relies on. Elsewhere, a leak is just one more error."""
        assert self._search
        graph = self._graph
        if self._is_doomed.any():
            always_loses = self._is_doomed[:-1].all() and self._rewards.max() < -2 * graph.noise
            return np.full(graph.moves, not always_loses)
        return self._resting | self._search.merged[graph.owners]

    def _check_losses(self, allowed: Flags) -> Iterator[None]:
        """Among states that cannot end, every loop must lose. If each state may stop, a loop that
        gains makes that problem unbounded, and one that breaks even ties with the best policy."""
        graph, rewards = self._graph, self._rewards
        if not (allowed & (rewards > 0)).any():
            return
        sets = end_components(graph, allowed)
        if not (sets.inner & (rewards > 0)).any():
            return
        nothing = Components(np.full(graph.states, -1), np.zeros(graph.moves, bool))
        stops = np.where(sets.members, 0.0, -np.inf)
        merged = Quotient(graph, only(rewards, sets.inner), nothing, stops)
        search = Search(merged.graph, merged.rewards, self._method)
        try:
            yield from search.improve(0.0)
        except Loop as loop:
            raise Loop(merged.origins(loop.moves), grows=True) from None
        gaps, rounding = graph.gaps(only(rewards, sets.inner), search.values)
        even = end_components(graph, gaps >= -NEAR_ROUNDING * rounding - graph.tie(np.zeros(1)))
        owners = even.leaders[graph.owners]
        for leader in owners[even.inner & (rewards > 0)][:1]:
            raise Loop(np.flatnonzero(even.inner & (owners == leader)), grows=False)
