"""The best policy among those that end: a stochastic shortest path (Bertsekas and Tsitsiklis 1991).

A state with no allowed move is an end, and is worth 0. From every other state, some policy must
surely reach an end. The policy always does so here. Rounds of value iteration give the next policy,
whose equations are solved if that takes no more work than the round did.
"""

from collections.abc import Iterator

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.mdp.explicit import chains
from planner.mdp.explicit.chains import Chain, Method, gaining_class
from planner.mdp.explicit.components import closed_classes, reaching, steered
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals, taken

NEAR_ROUNDING = 1e3
"""Within this many times the rounding of a step, no further progress can be expected."""

_LAST_ROUNDS = 8  # that may follow once the precision is met, or rounding is near
_CHAIN_SWEEPS = 2  # of a policy's equations, for each sweep of all moves
_MANY_MOVES = 32  # of a state, in the mean
_REPAIRS = 3  # of closed classes, before all that leads to one is taken back


class Loop(Exception):
    """Some moves can be repeated for ever, and their total has no limit."""

    def __init__(self, moves: Indices, grows: bool) -> None:
        self.moves, self.grows = moves, grows


class Search:
    """Improves a policy that ends, and its values. It raises `Loop` if never ending gains more."""

    def __init__(
        self, graph: Graph, rewards: Reals, method: Method, policy: Indices | None = None
    ) -> None:
        self.graph, self.rewards, self.method = graph, rewards, method
        self._allowed = rewards > -np.inf
        self.ends = ~graph.having(self._allowed)
        self.values = np.zeros(graph.states)
        self.policy = np.full(graph.states, -1) if policy is None else policy
        self.has_policy = policy is not None
        self.residual = np.inf
        self.is_at_rounding = False
        self.is_eliminated = False  # whether the values come from solving the policy's equations
        self._sweeps = chains.TUNING.first_sweeps

    def improve(self, precision: float, polishes: bool = True) -> Iterator[None]:
        """Go on until no backup changes a value by `precision`. If it `polishes`, and the equations
        are cheap, it goes on until the policy is stable."""
        graph, last_rounds, is_exact = self.graph, 0, False
        while last_rounds < _LAST_ROUNDS:
            nodes, change = graph.averaged(self.values), np.inf
            is_given = self.has_policy and self.residual == np.inf  # so it is evaluated first
            for _ in range(self._sweeps * self.method.iterates_values * (not is_given)):
                if (change := self._sweep(nodes)) <= precision / 2:
                    break
            has_switched = is_given or self._switch(nodes, 0.0 if polishes else precision / 4)
            if is_exact and not has_switched:
                self.is_at_rounding = self.is_at_rounding or polishes
                return
            work = self.method.allowance(graph, self._sweeps * (change > precision / 2))
            is_exact = self._evaluate(nodes[: graph.states], precision / 2, work)
            noise, self.is_eliminated = self._measure(), is_exact
            self.is_at_rounding = self.residual <= 4 * noise
            yield
            is_met = self.residual <= precision
            if self.is_at_rounding or (is_met and not (is_exact and polishes)):
                return
            last_rounds += is_met or self.residual <= NEAR_ROUNDING * noise
            self._sweeps *= 1 if is_exact else 2
        self.is_at_rounding = self.residual > precision

    def first_of_ties(self) -> Indices:
        """The policy with the first of the moves that tie, wherever it then still ends."""
        return self._ending(self.graph.greedy(self.rewards, self.values))

    def quickest_of_ties(self) -> Indices:
        """The policy that takes the likeliest way to an end, among the moves that tie."""
        graph = self.graph
        gaps, _ = graph.gaps(self.rewards, self.values)
        ties = (gaps >= -graph.tie(self.values)[graph.owners]) | graph.used(self.policy)
        return graph.kernel.steer(graph.marks(self.ends), ties)

    def _sweep(self, nodes: Reals) -> float:
        """Back up all nodes, and give the largest change. A sweep in place jumps about in memory, so
        where states have many moves, the first round goes through them in their order."""
        graph = self.graph
        if self.has_policy or graph.moves < _MANY_MOVES * graph.states:
            return graph.kernel.sweep(nodes, self.rewards)
        most, _ = graph.kernel.best(nodes, self.rewards)
        change, nodes[: graph.states] = float(np.abs(most - nodes[: graph.states]).max()), most
        graph.kernel.average(nodes)
        return change

    def _switch(self, nodes: Reals, margin: float) -> bool:
        """Take a policy that is greedy for these values. Where moves tie, that one may never end.
        If other ties do not mend this, the step is one of plain policy iteration."""
        graph, old = self.graph, self.policy
        if not self.has_policy:
            best = graph.kernel.best(nodes, self.rewards)[1]
            self.policy, self.has_policy = steered(graph, best, self.ends, self._allowed), True
            return True
        policy = self._improved(nodes, margin)
        if policy is not old and self._has_loop(policy):
            own = nodes[: graph.states]
            is_good = (
                self.rewards + nodes[graph.heads] >= (own - margin - graph.tie(own))[graph.owners]
            )
            policy = steered(graph, policy, self.ends, is_good)
            if not self._ends_under(policy).all():
                policy = self._improved(graph.averaged(self.values), margin)
                policy = self._ending(policy) if self._has_loop(policy) else policy
        self.policy = policy
        return not np.array_equal(policy, old)

    def _improved(self, nodes: Reals, margin: float) -> Indices:
        most, best = self.graph.kernel.best(nodes, self.rewards)
        is_better = most - self._worth(nodes) > np.maximum(margin, self.graph.tie(most))
        return np.where(is_better, best, self.policy) if is_better.any() else self.policy

    def _has_loop(self, policy: Indices) -> bool:
        """Whether the policy may never end. A loop that is proven to gain is raised."""
        if self._ends_under(policy).all():
            return False
        classes = closed_classes(self.graph, policy)
        moves = gaining_class(self.graph, self.rewards, policy, classes, self.method, self._sweeps)
        if moves is not None:
            raise Loop(moves, grows=True)
        return True

    def _ends_under(self, policy: Indices) -> Flags:
        return reaching(self.graph, self.ends, self.graph.used(policy))

    def _ending(self, policy: Indices) -> Indices:
        """The policy, with the present moves in place of those that keep it from ending."""
        repairs = 0
        while not (ends := self._ends_under(policy)).all():
            repairs += 1
            stuck = closed_classes(self.graph, policy).members if repairs <= _REPAIRS else ~ends
            policy = np.where(stuck, self.policy, policy)
        return policy

    def _evaluate(self, guess: Reals, precision: float, work: float) -> bool:
        """Give the policy its values, and tell whether they are exact but for rounding."""
        chain, paid = Chain(self.graph, self.policy), taken(self.rewards, self.policy)
        exact = chain.solved(paid, work)
        self.values = (
            chain.swept(paid, guess, _CHAIN_SWEEPS * self._sweeps, precision)
            if exact is None
            else exact
        )
        return exact is not None

    def _measure(self) -> float:
        """Find the residual, and give the size of rounding. States whose values are far larger than
        the others may hide behind their own rounding, so that is taken off first."""
        graph, values = self.graph, self.values
        nodes = graph.averaged(values)
        most, _ = graph.kernel.best(nodes, self.rewards)
        residuals = np.maximum(most - values, values - self._worth(nodes))
        sizes = np.abs(values) + np.abs(taken(self.rewards, self.policy))
        self.residual = float(residuals.max())
        is_improvable = (most - self._worth(nodes) > NEAR_ROUNDING * graph.tie(sizes)).any()
        return 0.0 if is_improvable else ROUNDING * graph.roundings * float(sizes.max())

    def _worth(self, nodes: Reals) -> Reals:
        """What the policy's move is worth in each state."""
        found, moves = np.zeros(self.graph.states), self.policy[~self.ends]
        found[~self.ends] = self.rewards[moves] + nodes[self.graph.heads[moves]]
        return found
