"""Bounds on a total reward, from values that nearly solve its equations.

Under a policy that ends, the total differs from such values by the expected sum of the moves' gaps.
A small gap proves nothing by itself, as the end may be far. So the largest sum is sought as a
problem of its own, with a margin on each step. One backup then checks the result, with its rounding
counted, as in optimistic value iteration (Hartmanns and Kaminski 2020).
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.components import Components, Quotient, end_components
from planner.mdp.explicit.ending import NEAR_ROUNDING, Loop, Search
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals, only, taken

_FIRST_PRECISION = 1e-4  # of the tolerance
_PLATEAU = 64  # values this many ties apart may belong to one
_UNDERFLOW = 1e-100  # of the largest reward
_FAR_BELOW = 1e30  # times the largest gap


class Answer(NamedTuple):
    """The policy earns `values - below` or more, and none earns more than `values + above`."""

    values: Reals
    below: Reals
    above: Reals
    policy: Indices
    relative_values: Reals | None = None  # if the values are gains

    @property
    def error(self) -> float:
        return float(max(self.below.max(), self.above.max()))

    def is_within(self, share: float, states: Indices | slice = slice(None)) -> bool:
        """Whether the error of each of these states is at most this share of its value."""
        errors, sizes = np.maximum(self.below, self.above)[states], np.abs(self.values[states])
        return bool((errors[sizes < np.inf] <= share * sizes[sizes < np.inf]).all())


class ProvenSearch:
    """Runs a `Search` with ever more precision, until its error is proven to meet a tolerance."""

    def __init__(self, graph: Graph, rewards: Reals, method: Method) -> None:
        self._graph, self._rewards, self._method = graph, rewards, method
        self._search = Search(graph, rewards, method)
        self._low, self._high = _payments_at_the_end(graph, rewards, self._search.ends)
        self._proven: Answer | None = None
        self.merged = np.zeros(graph.states, bool)  # the states of loops that break even

    def answer(self) -> Answer | None:
        search = self._search
        if self._proven or not search.has_policy:
            return self._proven
        return self._capped(search.policy, np.inf, np.inf)

    def steps(self, tolerance: float) -> Iterator[None]:
        search, precision = self._search, _FIRST_PRECISION * tolerance
        while True:
            yield from search.improve(precision)
            self._proven = found = yield from self._proof(search.first_of_ties())
            # Of the policies that tie, that one may take too long to end.
            for policy in (
                (search.policy, search.quickest_of_ties()) if found.error > tolerance else ()
            ):
                if found.below.max() > tolerance and not np.array_equal(policy, found.policy):
                    other = yield from self._proof(policy)
                    self._proven = found = min(found, other, key=lambda each: each.below.max())
            if found.above.max() > tolerance and search.is_at_rounding:
                above = yield from self._above_plateaus()
                self._proven = found = found._replace(above=np.minimum(found.above, above))
            if found.error > tolerance:
                self._proven = found = self._by_elimination(found)
            if found.error <= tolerance or search.is_at_rounding:
                return
            precision = min(precision, search.residual) * max(1e-3, tolerance / found.error / 4)

    def _proof(self, policy: Indices) -> Generator[None, None, Answer]:
        graph, values, method = self._graph, self._search.values, self._method
        gaps, rounding = graph.gaps(self._rewards, values)
        below = yield from largest_sum(
            graph, only(rounding - gaps, graph.used(policy)), method, policy
        )
        # Where the value is the most that can be paid, as for a goal that is surely reached, it
        # needs no proof. Slow policies that tie there then do not count.
        is_top = (self._high - values <= NEAR_ROUNDING * graph.tie(values)) & (policy >= 0)
        raised = np.where(is_top, self._high, values)
        if is_top.any():
            gaps, rounding = graph.gaps(only(self._rewards, ~is_top[graph.owners]), raised)
        amounts = gaps + rounding
        largest, noise = amounts.max(initial=0), rounding.max(initial=0) + graph.tie(values).max()
        loops = end_components(graph, amounts >= -4 * largest)
        if not loops.inner.any():
            above = yield from largest_sum(graph, amounts, method, np.where(is_top, -1, policy))
        elif largest <= NEAR_ROUNDING * noise:
            self._refuse_swinging(loops, values < -NEAR_ROUNDING * noise)
            self.merged |= loops.members
            merged = Quotient(graph, amounts, loops, np.full(graph.states, -np.inf))
            above = yield from largest_sum(merged.graph, merged.rewards, method)
        else:  # the loops may lose too little for this precision to show it
            above = np.full(graph.states, np.inf)
        return self._capped(policy, below, above + (raised - values))

    def _above_plateaus(self) -> Generator[None, None, Reals]:
        """Free moves among states of one value may go on for very long, each with its rounding. If
        each such set is merged, so that any of its exits can be picked at once, nothing is lost."""
        graph, values, ends = self._graph, self._search.values, self._search.ends
        order = np.argsort(values)
        is_first = np.diff(values[order], prepend=-np.inf) > _PLATEAU * graph.tie(values[order])
        levels = np.empty(graph.states, np.int64)
        levels[order] = np.cumsum(is_first) - 1
        tops = np.maximum.reduceat(values[order], np.flatnonzero(is_first))
        levels[ends] = -1
        is_flat = (self._rewards == 0) & graph.stays_within(levels) & (not graph.noise)
        members = np.flatnonzero(np.isin(levels, levels[graph.owners[is_flat]]))
        _, firsts, sets = np.unique(levels[members], return_index=True, return_inverse=True)
        leaders, raised = np.full(graph.states, -1), values.copy()
        leaders[members], raised[members] = members[firsts][sets], tops[levels[members]]
        no_stops = np.full(graph.states, -np.inf)
        merged = Quotient(graph, self._rewards, Components(leaders, is_flat), no_stops)
        amounts = np.add(*merged.graph.gaps(merged.rewards, raised))
        return (yield from largest_sum(merged.graph, amounts, self._method)) + (raised - values)

    def _by_elimination(self, found: Answer) -> Answer:
        """With rewards of one sign, elimination never subtracts. Its relative error then depends only
        on the number of equations, and not on how far the end is (O'Cinneide 1993)."""
        graph, search, policy = self._graph, self._search, self._search.policy
        paid = taken(self._rewards, policy)
        has_choice = (self._rewards > -np.inf).sum() > (policy >= 0).sum()
        share = 8 * (graph.nodes + 4.0) ** 3 * ROUNDING
        if not search.is_eliminated or graph.noise or paid.min() < 0 < paid.max() or share > 0.01:
            return found
        errors = share * np.abs(search.values) + _UNDERFLOW * float(np.abs(paid).max())
        if np.array_equal(policy, found.policy):
            found = found._replace(below=np.minimum(found.below, errors))
        elif errors.max() < found.below.max():
            found = found._replace(below=errors * (policy >= 0), policy=policy)
        return found if has_choice else found._replace(above=np.minimum(found.above, errors))

    def _refuse_swinging(self, loops: Components, is_negative: Flags) -> None:
        """In these loops, gains and losses cancel. To stay in one is no better than the values say,
        unless it passes a state from which ending loses something."""
        owners = loops.leaders[self._graph.owners]
        paying = owners[loops.inner & (self._rewards > self._graph.tie(np.zeros(1)))]
        for leader in np.intersect1d(paying, loops.leaders[is_negative])[:1]:
            raise Loop(np.flatnonzero(loops.inner & (owners == leader)), grows=False)

    def _capped(self, policy: Indices, below: Reals | float, above: Reals | float) -> Answer:
        values, goes_on = self._search.values, policy >= 0
        below = np.where(goes_on, np.clip(values - self._low, 0, below), 0)
        above = np.where(goes_on, np.clip(self._high - values, 0, above), 0)
        return Answer(values, below, above, policy)


def largest_sum(
    graph: Graph, amounts: Reals, method: Method, policy: Indices | None = None
) -> Generator[None, None, Reals]:
    """For each state, a bound of at least 0 on the expected sum of the amounts under any policy.
    It is infinite where none can be proven. `policy` is one that ends, if that is known."""
    if (unit := amounts.max(initial=0)) == 0:
        return np.zeros(graph.states)
    scaled = only(np.maximum(amounts, -_FAR_BELOW * unit) / unit, amounts > -np.inf)
    has_choice = (amounts > -np.inf).sum() > graph.having(amounts > -np.inf).sum()
    search = Search(
        graph, scaled + 1, method if has_choice else method._replace(iterates_values=False), policy
    )
    try:
        yield from search.improve(0.75, polishes=False)
    except Loop:
        return np.full(graph.states, np.inf)
    gaps, rounding = graph.gaps(scaled, search.values)
    holds = (gaps + (rounding - graph.noise) < -0.01).all()
    return np.maximum(0, search.values * unit) if holds else np.full(graph.states, np.inf)


def _payments_at_the_end(graph: Graph, rewards: Reals, ends: Flags) -> tuple[float, float]:
    """Bounds on any total that hold if rewards are only paid, in effect, on the step that ends."""
    if graph.noise:
        return -np.inf, np.inf
    is_paid = (rewards != 0) & (rewards > -np.inf)
    with np.errstate(divide="ignore", over="ignore"):
        ratios = rewards[is_paid] / graph.expected(ends)[is_paid]
    margin = 1 + 2 * graph.roundings * ROUNDING
    return margin * float(ratios.min(initial=0)), margin * float(ratios.max(initial=0))
