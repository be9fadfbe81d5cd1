"""The policy of a POMDP: a graph whose nodes are actions, and whose edges are observations."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.model.variables import Number, Variable


class Signal(NamedTuple):
    """What may be seen after a step. With a real reading, it lasts until the next signal starts."""

    positions: tuple[int, ...]  # of the finite observations' values
    start: Number = -math.inf
    is_open: bool = False  # whether `start` itself belongs to the signal before


class Seen(NamedTuple):
    """What was seen after a step."""

    positions: tuple[int, ...]
    reading: Number | None = None


class Node(NamedTuple):
    """With no signals, the one successor follows in any case. With no successor, the run ends."""

    action: int
    alphabet: int  # the number of its list of signals
    successors: Sequence[int]
    steps: float  # to go
    block: int  # of the listed states that `alpha` covers
    alpha: Any  # a vector or a diagram of what it earns; None if it only repeats its action


class Listing(NamedTuple):
    states: NDArray[np.int64]  # a row for each, with the position of each variable's value
    steps: NDArray[np.float64]  # for each, the most steps to go for which it is solved
    blocks: NDArray[np.int64]  # for each; -1 if no belief holds it


@dataclass(frozen=True, eq=False)
class PolicyGraph:
    """The first belief starts at node 0. Other beliefs may do best at nodes that it never reaches."""

    observations: Sequence[Variable]
    alphabets: Sequence[Sequence[Signal]]
    nodes: Sequence[Node]
    listing: Listing | None = None

    def after(self, number: int, seen: Seen) -> int:
        """The next node; -1 if there is none. What is not listed goes with the signal before it."""
        node = self.nodes[number]
        if not self.alphabets[node.alphabet]:
            return node.successors[0] if node.successors else -1
        signals, places = self._sorted[node.alphabet]
        sought = Signal(seen.positions, math.inf if seen.reading is None else seen.reading)
        return node.successors[places[max(0, bisect.bisect(signals, sought) - 1)]]

    def layers(self) -> list[list[int]]:
        """The nodes that node 0 reaches, by their distance from it."""
        layers, met = [[0]] if self.nodes else [[]], {0}
        while layers[-1]:
            following = dict.fromkeys(n for m in layers[-1] for n in self.nodes[m].successors)
            layers.append([number for number in following if number not in met])
            met.update(following)
        return layers[:-1]

    @cached_property
    def _sorted(self) -> list[tuple[list[Signal], list[int]]]:
        return [
            (sorted(signals), sorted(range(len(signals)), key=signals.__getitem__))
            for signals in self.alphabets
        ]
