"""The probability of reaching a target, and the reward until then, as model checkers define them.

Graph search settles the states whose probability is 1, or whose reward is infinite (Baier and
Katoen 2008, section 10.6). The other states have an ordinary total reward.
"""

from collections.abc import Iterator

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.mdp.explicit import topological
from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.components import end_components, reaching, steered, surely_reaching
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals
from planner.mdp.explicit.listing import Listing
from planner.mdp.explicit.proofs import Answer
from planner.mdp.explicit.topological import Question, by_components
from planner.mdp.explicit.total import TotalReward

_NEAR_ONE = 1e-10  # a probability with a smaller error is not worth a graph search


class ObjectiveTotal(TotalReward):
    """The total reward of a model that has an `objective`."""

    def __init__(
        self, listing: Listing, graph: Graph, rewards: Reals, method: Method, discount: float
    ) -> None:
        model = listing.model
        assert model.objective
        self._kind, self._sign = model.objective.kind, -1 if model.minimizes else 1
        question = Question(model.minimizes, self._kind == "arrival", is_relative=True)
        super().__init__(graph, rewards, method, question)
        self._targets, self._is_discounted = listing.targets(), discount < 1
        self._firsts = listing.firsts
        self._settled: tuple[Flags, Indices] | None = None

    def answer(self) -> Answer | None:
        if not (found := super().answer()):
            return None
        values, below, above, policy, _ = found
        if self._settled:
            is_settled, moves = self._settled
            value = self._sign if self._kind == "probability" else np.inf
            values = np.where(is_settled, value, values)
            policy = np.where(is_settled, moves, policy)
        if self._kind == "probability":
            low, high = sorted((0, self._sign))
            values = np.where(self._targets, self._sign, values).clip(low, high)
            below, above = np.minimum(below, values - low), np.minimum(above, high - values)
        return Answer(values, below, above, policy)

    def _suffices(self, found: Answer) -> bool:
        """A probability that may be 1 is left to graph search, which can prove that."""
        values, errors = np.abs(found.values[self._firsts]), found.above[self._firsts]
        may_be_one = (values + errors >= 1) & (errors > _NEAR_ONE)
        return self._kind != "probability" or not may_be_one.any()

    def _search_steps(self, tolerance: float, is_settled: Flags | bool = False) -> Iterator[None]:
        graph = self._graph
        if self._kind == "probability" and not self._is_discounted:
            self._settled = self._certain()
            self._rewards = self._sign * graph.expected(self._settled[0] | self._targets)
        elif self._kind != "probability" and self._sign > 0:
            self._settled = self._boundless()
        yield from super()._search_steps(tolerance, self._settled[0] if self._settled else False)
        if not self.swept:
            yield from self._refine(tolerance)

    def _refine(self, tolerance: float) -> Iterator[None]:
        """The general search meets the tolerance as an amount, and here it is a share of a value."""
        found = self._search and self._search.answer()
        assert self._search and self._merged and found
        if found.is_within(tolerance):
            return
        graph, sweeps = self._merged.graph, topological.TUNING.later_sweeps
        if self._method.iterates_values and graph.states < topological.TUNING.fewest_states:
            rewards = self._merged.rewards
            if swept := by_components(graph, rewards, self._question, tolerance / 2, sweeps):
                self.swept = _with_digits_of(found.values, swept)
        amount = tolerance
        while not self.swept and not found.is_within(tolerance, self._firsts):
            sizes = np.abs(found.values[self._firsts])
            wanted = tolerance * float(sizes.min(initial=1, where=sizes > 0))
            if found.error > amount or not (amount := min(amount / 1000, wanted)):
                return
            yield from self._search.steps(amount)
            found = self._search.answer() or found

    def _certain(self) -> tuple[Flags, Indices]:
        """The states in which the probability is 1, and a policy for them."""
        graph, every = self._graph, np.ones(self._graph.moves, bool)
        if self._sign < 0:
            may_fail = reaching(graph, ~self._forced_to(self._targets)[: graph.states], every)
            return ~may_fail & graph.having(), graph.first()
        safe = surely_reaching(graph, self._targets, every)
        return graph.having(safe), steered(graph, graph.first(safe), self._targets, safe)

    def _boundless(self) -> tuple[Flags, Indices]:
        """The states in which the most reward is infinite, and a policy that earns it."""
        graph, every = self._graph, np.ones(self._graph.moves, bool)
        if self._kind == "arrival":
            staying = wanted = ~self._forced_to(~graph.having())[graph.heads]
        else:
            staying = end_components(graph, self._rewards >= 0).inner
            wanted = staying & (self._rewards > 0)
        core = graph.having(wanted)
        policy = steered(graph, graph.first(wanted), core, staying)
        policy = steered(graph, policy, policy >= 0, every)
        return policy >= 0, policy

    def _forced_to(self, states: Flags) -> Flags:
        """The nodes from which every policy may reach these states."""
        graph = self._graph
        return graph.kernel.attract(graph.marks(states), np.ones(graph.moves, bool), True)


def _with_digits_of(values: Reals, proven: Answer) -> Answer:
    """Elimination often has more right digits than it can prove, so its values are kept if they fit."""
    distances = np.abs(values - proven.values)
    fits = distances <= proven.above
    errors = (proven.above + np.where(fits, distances, 0)) * (1 + 4 * ROUNDING)
    return Answer(np.where(fits, values, proven.values), errors, errors, proven.policy)
