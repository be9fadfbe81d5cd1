"""The linear equations of one policy."""

from typing import NamedTuple

import numpy as np

from planner._kernel import LinearSystem
from planner.mdp.explicit.components import Components
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals, taken


class Tuning(NamedTuple):
    first_sweeps: int = 16  # before the first attempt to solve a policy's equations
    free_work: float = 1e6  # that an elimination may always take
    # A step of elimination costs as much as sweeping several edges.
    share: float = 0.15  # of the edges that were swept
    rare_visit: float = 1e3  # an anchor is moved if its mean return takes this many steps a state


TUNING = Tuning()

DAMPING = 0.9
"""The share of a step that is taken, where a whole one would oscillate on a periodic chain."""


class Method(NamedTuple):
    """Value iteration only sweeps, and policy iteration only evaluates. By default both race."""

    iterates_values: bool = True
    eliminates: bool = True

    def allowance(self, graph: Graph, sweeps: int) -> float:
        """The work that an elimination may take, in a round of this many sweeps."""
        return (TUNING.free_work + TUNING.share * sweeps * len(graph.targets)) * self.eliminates


class Chain:
    """The equations x = b + P x. A state with no move is worth its b."""

    def __init__(self, graph: Graph, policy: Indices) -> None:
        arrays = graph.kernel.chain(policy)
        self._states, self._rows = graph.states, len(arrays[0]) - 1
        self._system = LinearSystem(graph.budget, graph.states, *arrays)

    def solved(self, b: Reals, work: float) -> Reals | None:
        """The solution, unless elimination takes more than this work, or it overflows."""
        x = np.zeros(self._rows)
        is_solved = work and self._system.eliminate(b, x, work) and np.isfinite(x).all()
        return x[: self._states] if is_solved else None

    def swept(self, b: Reals, values: Reals, sweeps: int, precision: float) -> Reals:
        """The values after so many sweeps, or after the first that changes none by `precision`."""
        x = np.concatenate([values, np.zeros(self._rows - self._states)])
        for number in range(sweeps):
            low, high = self._system.sweep(b, x, number > 0)
            if max(-low, high) <= precision:
                break
        return x[: self._states]

    def relaxed(self, b: Reals, values: Reals, sweeps: int) -> Reals:
        """The values after so many damped steps, whose differences tend to the relative values."""
        x, values = np.zeros(self._rows), values.copy()
        for _ in range(sweeps):
            x[: self._states] = values
            self._system.sweep(b, x, False)
            values += DAMPING * (x[: self._states] - values)
        return values


class Cycles(NamedTuple):
    """A policy's rewards and steps until it meets an anchor, of which each closed class has one.
    The gain of a class is their ratio over a cycle from the anchor back to it."""

    anchors: Indices
    gains: Reals  # by anchor
    sums: Reals  # by state
    steps: Reals

    def relative_values(self, anchor_of: Indices) -> Reals:
        """`anchor_of` gives each state the place of its anchor among all."""
        return self.sums - self.gains[anchor_of] * self.steps


def cycles(
    graph: Graph, paid: Reals, policy: Indices, classes: Components, earlier: Flags, work: float
) -> Cycles | None:
    """`paid` is by state. Anchors stand in the order of their classes, and are taken from the
    `earlier` ones if possible. One that is rarely visited would lose digits, so it is replaced."""
    anchors, sizes = np.unique(classes.leaders[classes.members], return_counts=True)
    known = np.flatnonzero(earlier & classes.members)
    anchors[np.searchsorted(anchors, classes.leaders[known])] = known
    for length in (30, 1000, 0):
        cut = policy.copy()
        cut[anchors] = -1
        chain = Chain(graph, cut)
        if (steps := chain.solved((cut >= 0).astype(float), work)) is None:
            if length != 30:
                return None
            returns = np.full(len(anchors), np.inf)  # it may have overflowed
        else:
            returns = 1 + graph.expected(steps)[policy[anchors]]
        if not (length and len(rare := np.flatnonzero(returns > TUNING.rare_visit * sizes))):
            break
        for place in rare:
            anchors[place] = graph.kernel.walk(policy, anchors[place], length * sizes[place])
    if steps is None or (sums := chain.solved(paid * (cut >= 0), work)) is None:
        return None
    gains = (paid[anchors] + graph.expected(sums)[policy[anchors]]) / returns
    return Cycles(anchors, gains, sums, steps)


def gaining_class(
    graph: Graph, rewards: Reals, policy: Indices, classes: Components, method: Method, sweeps: int
) -> Indices | None:
    """The moves of a closed class whose gain is proven to be above 0, if one is found."""
    policy, leaders = np.where(classes.members, policy, -1), classes.leaders
    paid, tie = taken(rewards, policy), graph.tie(np.zeros(1))
    candidates = np.unique(leaders[paid > tie])
    if len(candidates) and not len(proven := np.setdiff1d(candidates, leaders[paid < 0])):
        work, nobody = method.allowance(graph, sweeps), np.zeros(graph.states, bool)
        if found := cycles(graph, paid, policy, classes, nobody, work):
            values = found.relative_values(np.searchsorted(leaders[found.anchors], leaders))
        else:
            values = Chain(graph, policy).relaxed(paid, np.zeros(graph.states), sweeps)
        gaps, rounding = graph.gaps(rewards, values)
        proven = np.setdiff1d(candidates, leaders[taken(gaps - rounding, policy) <= tie])
    return policy[leaders == proven[0]] if len(candidates) and len(proven) else None
