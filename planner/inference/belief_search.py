"""Search over beliefs: one for each sequence of actions that no other sequence dominates.

Whatever is done from a state on earns between a lower and an upper bound. So a belief is worth a
sure amount, plus a share of its *spread*: each state's weight times the difference of the two. One
belief dominates another if its sure amount is ahead by at least all the spread that it lacks.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.manager import Budget
from planner.diagrams.table.dense import Reals
from planner.runtime.bounds import CALL, Bounds, Task

B = TypeVar("B")

_WIDENING = 4
_SLACK = 1e-14  # equal beliefs that were reached in different ways differ by rounding


class Chain(Protocol[B]):
    """Steps with finitely many actions. A belief weighs the states after some of them."""

    steps: int
    first: B
    first_gain: float

    def upper_bounds(self, step: int, belief: B) -> Reals:
        """For each action, an upper bound on all that is earned from here on."""

    def after(self, step: int, belief: B, action: int) -> tuple[float, B]:
        """What the action earns, and the next belief."""

    def assess(self, step: int, belief: B) -> tuple[float, Reals]:
        """The least that is earned from here on, and the sums of the spread over some parts."""

    def partitions(self, step: int) -> NDArray[np.intp]:
        """The parts form one or more partitions of the states. This tells where each starts."""

    def lacks(self, step: int, belief: B, other: B) -> float:
        """All the spread of `other` that `belief` lacks."""

    def value(self, total: float) -> float:
        """Convert what was earned to the scale of the bounds."""


class _Node(NamedTuple, Generic[B]):
    belief: B
    gain: float
    plan: tuple[Any, int] | None  # the earlier plan, and the last action

    def actions(self) -> list[int]:
        actions, plan = [], self.plan
        while plan:
            plan, action = plan
            actions.append(action)
        return actions[::-1]


def belief_search(
    chain: Chain[B], bounds: Bounds[Any], witness: Callable[[Sequence[int]], Any], budget: Budget
) -> Task:
    """Search with ever wider beams. The best upper bound left out limits what a beam can miss."""
    width = 1
    while not bounds.is_closed:
        layer, left_out = [_Node(chain.first, chain.first_gain, None)], -math.inf
        for step in range(chain.steps):
            uppers = np.array([node.gain + chain.upper_bounds(step, node.belief) for node in layer])
            bounds.cap(max(left_out, chain.value(uppers.max(initial=-math.inf))))
            front = _Front(chain, step + 1, budget)
            for place in np.argsort(-uppers, axis=None, kind="stable").tolist():
                if (upper := chain.value(uppers.flat[place])) <= bounds.to_beat:
                    break
                if front.size >= width:
                    left_out = max(left_out, upper)
                    break
                parent, action = layer[place // uppers.shape[1]], place % uppers.shape[1]
                gain, belief = chain.after(step, parent.belief, action)
                front.offer(_Node(belief, parent.gain + gain, (parent.plan, action)))
                yield
            layer = front.nodes()
        for node in layer:
            total = node.gain + chain.assess(chain.steps, node.belief)[0]
            bounds.offer(chain.value(total), witness(node.actions()))
        bounds.cap(left_out)
        width *= _WIDENING


class _Front(Generic[B]):
    """The nodes of one step that none dominates. Sums of spreads rule most pairs out at once."""

    def __init__(self, chain: Chain[B], step: int, budget: Budget) -> None:
        self._chain, self._step, self._budget = chain, step, budget
        self._starts = chain.partitions(step)
        self._nodes: list[_Node[B]] = []
        self._sure, self._uppers = np.zeros(0), np.zeros(0)  # minus infinity once dominated
        self._spreads = np.zeros((0, 0))  # a column for each node
        self.size = 0

    def nodes(self) -> list[_Node[B]]:
        return [self._nodes[place] for place in np.flatnonzero(self._sure > -math.inf)]

    def offer(self, node: _Node[B]) -> None:
        least, spread = self._chain.assess(self._step, node.belief)
        sure, total = node.gain + least, spread.sum() / len(self._starts)
        slack = _SLACK * (abs(node.gain) + abs(least) + total)
        for place in self._may_dominate(spread, self._sure - sure + slack):
            lacking = self._chain.lacks(self._step, self._nodes[place].belief, node.belief)
            if lacking <= self._sure[place] - sure + slack:
                return
        # Nodes come best first, so a new one can dominate only those with about its upper bound.
        leads = sure - self._sure + slack
        is_near = self._uppers <= sure + total + slack
        if len(tied := np.flatnonzero(is_near & (leads >= 0) & (leads < math.inf))):
            deficits = np.maximum(self._spreads[:, tied] - spread[:, None], 0)
            self._budget.tick(deficits.size // 4)
            for place in tied[np.add.reduceat(deficits, self._starts).max(axis=0) <= leads[tied]]:
                lacking = self._chain.lacks(self._step, node.belief, self._nodes[place].belief)
                if lacking <= leads[place]:
                    self._sure[place] = -math.inf
                    self.size -= 1
        self._add(node, sure, sure + total, spread)

    def _may_dominate(self, spread: Reals, leads: Reals) -> list[int]:
        """The nodes that may dominate a new one. Its largest spreads filter many at once."""
        places = np.flatnonzero(leads >= 0)
        for part in np.argsort(-spread)[:4] if len(places) * len(spread) > CALL else ():
            places = places[spread[part] - self._spreads[part, places] <= leads[places]]
        self._budget.tick(2 * CALL + len(leads) + len(places) * len(spread) // 4)
        if not len(places):
            return []
        lacking = np.maximum(spread[:, None] - self._spreads[:, places], 0)
        most = np.add.reduceat(lacking, self._starts).max(axis=0)
        return list(places[most <= leads[places]])

    def _add(self, node: _Node[B], sure: float, upper: float, spread: Reals) -> None:
        if (place := len(self._nodes)) == len(self._sure):
            more = max(8, place)
            if 64 * more * len(spread) > self._budget.bytes_left:
                raise MemoryError
            self._sure = np.append(self._sure, np.full(more, -math.inf))
            self._uppers = np.append(self._uppers, np.zeros(more))
            self._spreads = np.pad(self._spreads.reshape(len(spread), place), [(0, 0), (0, more)])
        self._sure[place], self._uppers[place], self._spreads[:, place] = sure, upper, spread
        self._nodes.append(node)
        self.size += 1
