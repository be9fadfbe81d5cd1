"""The part of a circuit that agrees with each row of a table.

A complete row agrees with one element in each layer, and an empty row with all of them. Every query
is a pass up and a pass down over just these elements, for all rows at once.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.psdd.circuit import Circuit, Flags, Floats, Ints, starts_of
from planner.psdd.encoding import MISSING, Rows

_MOST_BITS = 2**29  # of the tables that say which node agrees with which row


class Tuning(NamedTuple):
    most_steps: int = 2**23  # that one trace could hold, if its rows agreed with everything


TUNING = Tuning()


class Steps(NamedTuple):
    """One layer of a trace. A visit is a node with a row, and a step is an element that agrees."""

    starts: Ints  # where the steps of each visit begin
    visits: Ints  # the visit of each step
    elements: Ints
    rows: Ints
    below: list[Ints]  # the visits of the prime and of the sub; none at a leaf


class Trace:
    """The elements of a circuit that agree with each of some rows."""

    def __init__(self, circuit: Circuit, rows: Rows) -> None:
        self.vtree = vtree = circuit.vtree
        agrees = _agreement(circuit, rows)
        self.is_allowed = _by_row(agrees[vtree.root], len(rows))
        self.allowed = np.flatnonzero(self.is_allowed)  # the rows of the root's visits
        self.steps: dict[int, Steps] = {}
        waiting = {vtree.root: (self.allowed, np.zeros_like(self.allowed))}
        for v in vtree.downwards:
            layer, (visitors, nodes) = circuit.layers[v], waiting.pop(v)
            elements, visits = layer.elements(nodes)
            own, table = visitors[visits], agrees.pop(v).view(np.uint8)
            kept = np.flatnonzero(table[elements, own >> 3] >> (own & 7) & 1)
            elements, visits, own = elements[kept], visits[kept], own[kept]
            below = []
            for child, side in zip(vtree.children.get(v, ()), layer.sides, strict=False):
                if len(own) == len(self.allowed):  # one step for each row, so nothing is shared
                    waiting[child], places = (own, side[elements]), np.arange(len(own))
                else:
                    count = len(circuit.layers[child])
                    keys, places = np.unique(own * count + side[elements], return_inverse=True)
                    waiting[child] = np.divmod(keys, count)
                below.append(places)
            starts = starts_of(np.bincount(visits, minlength=len(nodes)))
            self.steps[v] = Steps(starts, visits, elements, own, below)

    @property
    def size(self) -> int:
        return sum(len(steps.elements) for steps in self.steps.values())

    def up(
        self, weights: Sequence[Floats], maximise: bool = False
    ) -> tuple[Floats, dict[int, Floats]]:
        """The log-probability of each row, or of its best completion, and each step's share of its
        visit: its posterior probability, or its ratio to the best step."""
        values: dict[int, Floats] = {}
        shares: dict[int, Floats] = {}
        for v in self.vtree.upwards:
            starts, visits, elements, _, below = self.steps[v]
            terms = weights[v][elements]
            for child, places in zip(self.vtree.children.get(v, ()), below, strict=True):
                terms += values.pop(child)[places]
            if len(terms) == len(starts) - 1:
                values[v], shares[v] = terms, np.ones(len(terms))
                continue
            values[v] = np.maximum.reduceat(terms, starts[:-1])
            shares[v] = np.exp(terms - np.where(values[v] > -np.inf, values[v], 0)[visits])
            if not maximise:
                totals = np.maximum(np.bincount(visits, shares[v]), 1)  # 0 only beside -inf
                values[v] += np.log(totals)
                shares[v] /= totals[visits]
        result = np.full(len(self.is_allowed), -np.inf)
        result[self.allowed] = values[self.vtree.root]
        return result, shares

    def flows(self, shares: dict[int, Floats], masses: Floats) -> Iterator[tuple[int, Floats]]:
        """How each row's mass divides among the steps of each layer."""
        arriving = {self.vtree.root: masses[self.allowed]}
        for v in self.vtree.downwards:
            steps = self.steps[v]
            flow = arriving.pop(v)[steps.visits] * shares[v]
            for child, places in zip(self.vtree.children.get(v, ()), steps.below, strict=True):
                arriving[child] = np.bincount(places, flow).astype(float)
            yield v, flow

    def walks(
        self, shares: dict[int, Floats], rows: Ints, rng: np.random.Generator | None
    ) -> Iterator[tuple[int, Ints]]:
        """For each of these possible rows, an element of each layer: drawn, or else the best."""
        at = {self.vtree.root: np.searchsorted(self.allowed, rows)}
        for v in self.vtree.downwards:
            steps, visits = self.steps[v], at.pop(v)
            live = np.flatnonzero(shares[v] > 0 if rng else shares[v] == 1)
            first = np.searchsorted(live, steps.starts[:-1])[visits]
            if rng:
                last = np.searchsorted(live, steps.starts[1:])[visits] - 1
                ends = np.concatenate([[0], np.cumsum(shares[v][live])])
                picks = np.searchsorted(ends, ends[first] + rng.random(len(rows)), "right") - 1
                first = np.minimum(picks, last)
            taken = live[first]
            for child, places in zip(self.vtree.children.get(v, ()), steps.below, strict=True):
                at[child] = places[taken]
            yield v, steps.elements[taken]


def traces(circuit: Circuit, rows: Rows) -> Iterator[tuple[Ints, Trace]]:
    """The traces of a table, in parts of a bounded size, each with the numbers of its rows."""
    is_partial = (rows == MISSING).any(axis=1)
    for chosen, steps in ((~is_partial, len(circuit.vtree)), (is_partial, circuit.size + 1)):
        numbers = np.flatnonzero(chosen)
        most = max(1, min(TUNING.most_steps // steps, _MOST_BITS // (circuit.size + 1)))
        for first in range(0, len(numbers), most):
            part = numbers[first : first + most]
            yield part, Trace(circuit, rows[part])


def are_allowed(circuit: Circuit, rows: Rows) -> Flags:
    """Whether each row has a completion that the circuit allows."""
    most = max(1, min(TUNING.most_steps // len(circuit.vtree), _MOST_BITS // (circuit.size + 1)))
    parts = np.split(rows, range(most, len(rows), most))
    return np.concatenate(
        [_by_row(_agreement(circuit, x)[circuit.vtree.root], len(x)) for x in parts]
    )


def _by_row(agreement: NDArray[np.uint64], count: int) -> Flags:
    """Whether any of these elements agrees with each row."""
    bits = np.bitwise_or.reduce(agreement, axis=0).view(np.uint8)
    return np.unpackbits(bits, count=count, bitorder="little").astype(bool)


def _agreement(circuit: Circuit, rows: Rows) -> dict[int, NDArray[np.uint64]]:
    """For each element, one bit for each row: whether some completion of the row satisfies it."""
    vtree = circuit.vtree
    padded = np.zeros((2, rows.shape[1], -(-len(rows) // 64) * 64), bool)
    padded[:, :, : len(rows)] = rows.T != 1, rows.T != 0
    values = np.packbits(padded, axis=2, bitorder="little").view(np.uint64)
    elements: dict[int, NDArray[np.uint64]] = {}
    nodes: dict[int, NDArray[np.uint64]] = {}
    for v in vtree.upwards:
        layer = circuit.layers[v]
        if v in vtree.children:
            left, right = vtree.children[v]
            elements[v] = nodes.pop(left)[layer.primes] & nodes.pop(right)[layer.subs]
        else:
            elements[v] = values[layer.primes, vtree.variable(v)]
        nodes[v] = np.bitwise_or.reduceat(elements[v], layer.starts[:-1], axis=0)
    return elements
