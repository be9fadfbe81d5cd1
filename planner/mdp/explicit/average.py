"""The long-run average reward, for any chain structure (Ashok et al. 2017).

Every run settles in an end component, or ends. So first each component gets its best gain. Where to
settle is then a total reward, in which a component may stop and be paid its gain. Last, the states
outside the components that are settled in get their relative values, and the moves that suit these.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress

import numpy as np

from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.components import Components, Quotient, avoiding, end_components
from planner.mdp.explicit.ending import NEAR_ROUNDING, Loop, Search
from planner.mdp.explicit.gains import Bounds, Gains
from planner.mdp.explicit.graph import Flags, Graph, Reals, only
from planner.mdp.explicit.proofs import Answer, ProvenSearch, largest_sum

_PRECISION = 1e-2  # of the tolerance, for the gains; the relative values need the margin


class AverageReward:
    """The values of its answer are gains. A terminal state has the gain 0."""

    def __init__(self, graph: Graph, rewards: Reals, method: Method) -> None:
        self._graph, self._rewards, self._method = graph, rewards, method
        self._gains: Gains | None = None
        self._answer: Answer | None = None

    def steps(self, tolerance: float) -> Iterator[None]:
        graph, is_finite = self._graph, self._rewards > -np.inf
        self._allowed = avoiding(graph, graph.having() & ~graph.having(is_finite), is_finite)
        self._is_doomed = graph.having() & ~graph.having(self._allowed)
        self._sets = sets = end_components(graph, self._allowed)
        self._gains = Gains(graph, self._rewards, sets, self._method)
        yield from self._gains.steps(_PRECISION * tolerance)
        bounds = self._gains.bounds()
        assert bounds
        self._answer = found = self._settling_anywhere(bounds)
        stays, choices = sets.members, self._allowed
        widest = float((bounds.high - bounds.low).max())
        is_even = found.error <= max(tolerance / 2, 2 * widest)
        if not is_even:
            found, stays = yield from self._settling_best(bounds, tolerance)
            self._answer = found
            gaps, rounding = graph.gaps(only(np.zeros(graph.moves), self._allowed), found.values)
            margin = NEAR_ROUNDING * rounding + _PRECISION**2 * tolerance
            choices = (gaps >= -margin) | graph.used(found.policy)
        with suppress(Loop):  # only rounding can make a loop look better than settling
            better = yield from self._approaching(found, stays, choices, tolerance)
            if not is_even:
                better = yield from self._proven(better, stays, bounds)
            if better.below.max() > max(tolerance, 2 * found.below.max()):
                better = yield from self._approaching(
                    found, stays, graph.used(found.policy), tolerance
                )
            self._answer = better

    def answer(self) -> Answer | None:
        """What is known so far."""
        if not (found := self._answer):
            if not (self._gains and (bounds := self._gains.bounds())):
                return None
            found = self._settling_anywhere(bounds)
        assert found.relative_values is not None
        return found._replace(
            values=np.where(self._is_doomed, -np.inf, found.values),
            relative_values=np.where(self._is_doomed, -np.inf, found.relative_values),
            policy=np.where(found.policy < 0, self._graph.first(), found.policy),
        )

    def in_any_graph(self, found: Answer) -> Answer:
        """The answer with bounds that rely on no graph search: in any model, every gain lies between
        the least and the most that a backup adds. They are close only if all states have one gain."""
        assert found.relative_values is not None
        graph, goes_on = self._graph, self._graph.having()
        gaps, rounding = graph.gaps(self._rewards, found.relative_values)
        ends = [] if goes_on[:-1].all() else [0.0]
        low = np.append((gaps - rounding)[found.policy[goes_on]], ends).min()
        high = np.append(gaps + rounding, ends).max()
        below, above = (
            goes_on * np.maximum(0, x) for x in (found.values - low, high - found.values)
        )
        return found._replace(below=below, above=above)

    def _settling_anywhere(self, bounds: Bounds) -> Answer:
        """The answer that holds wherever the policy settles."""
        graph, goes_on = self._graph, self._graph.having(self._allowed)
        is_final = self._sets.members | ~graph.having()
        is_final[-1] = not is_final[:-1].any()  # no move leads to the sink
        low, high = bounds.low[is_final].min(), bounds.high[is_final].max()
        values, error = goes_on * (low + high) / 2, goes_on * (high - low) / 2
        policy = np.where(self._sets.members, bounds.policy, graph.first(self._allowed))
        return Answer(values, error, error, policy, bounds.relative_values)

    def _settling_best(
        self, bounds: Bounds, tolerance: float
    ) -> Generator[None, None, tuple[Answer, Flags]]:
        """The answer, and the states of the components in which its policy stays."""
        graph, sets, gains = self._graph, self._sets, (bounds.low + bounds.high) / 2
        nothing = only(np.zeros(graph.moves), self._allowed)
        merged = Quotient(graph, nothing, sets, np.where(sets.members, gains, -np.inf))
        search = ProvenSearch(merged.graph, merged.rewards, self._method)
        yield from search.steps(_PRECISION * tolerance)
        found = search.answer()
        assert found
        error = float((bounds.high - bounds.low).max()) / 2
        stays = sets.members & (gains >= found.values - 4 * error - _PRECISION * tolerance)
        policy = np.where(stays, bounds.policy, merged.lifted(found.policy))
        error += float((found.values - gains)[stays].max(initial=0)) + found.error
        errors = np.where(graph.having(self._allowed), error, 0.0)
        return Answer(found.values, errors, errors, policy, bounds.relative_values), stays

    def _approaching(
        self, found: Answer, stays: Flags, choices: Flags, tolerance: float
    ) -> Generator[None, None, Answer]:
        """Among these moves, take those that collect most above the gain before they settle."""
        graph, known = self._graph, found.relative_values
        assert known is not None
        if not (choices := choices & ~stays[graph.owners]).any():
            return found
        excess = only(self._rewards - found.values[graph.owners], choices)
        nothing = Components(np.full(graph.states, -1), np.zeros(graph.moves, bool))
        merged = Quotient(graph, excess, nothing, np.where(stays, known, -np.inf))
        search = Search(merged.graph, merged.rewards, self._method)
        yield from search.improve(_PRECISION**2 * tolerance)
        policy = np.where(stays, found.policy, merged.lifted(search.first_of_ties()))
        return found._replace(policy=policy, relative_values=search.values)

    def _proven(self, found: Answer, stays: Flags, bounds: Bounds) -> Generator[None, None, Answer]:
        """The answer with a new proof of what its policy earns."""
        graph, policy = self._graph, np.where(stays, -1, found.policy)
        gaps, rounding = graph.gaps(np.zeros(graph.moves), found.values)
        losses = only(rounding - gaps, graph.used(policy))
        below = yield from largest_sum(graph, losses, self._method, policy)
        below += (found.values - bounds.low)[stays].max(initial=0) * (found.policy >= 0)
        return found._replace(below=below)
