"""Splits and clones (Liang, Bekker and Van den Broeck 2017), in one pass from the root down.

Neither changes what a circuit allows. A clone gives some of a node's parents a copy with parameters
of its own. A split divides an element by a variable of its prime, so that its sub can be cloned.
Either is made if it gains more than a threshold. What lies below is not built yet, so the gain is
that of a surrogate: a tree-shaped model of the variables below.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from planner.psdd.circuit import Circuit, Floats, Ints, Layer, pruned, starts_of
from planner.psdd.dependence import x_log_x
from planner.psdd.encoding import Rows, distinct
from planner.psdd.traces import traces

Cube: TypeAlias = tuple[tuple[int, int], ...]
"""The bits, and their values, to which splits have restricted a node."""

_MOST_WATCHED = 16  # bits in a surrogate
_MOST_CLONES = 256  # of one node
_MOST_SPLITS = 6  # in a row, of one element
_CHANCE_GAIN = 4.0  # gains up to about this size arise by chance, so they count for less


class _Uses(NamedTuple):
    """The primes, or the subs, of the elements in the layer above."""

    nodes: Ints  # in the base circuit
    cubes: dict[int, Cube]  # for the few uses that have one
    of_rows: Ints  # the use that each row passes through


class StructureLearner:
    """Refines a circuit by splits and clones, for complete rows that it allows."""

    def __init__(self, base: Circuit, rows: Rows, information: Floats) -> None:
        self._base = _branching(base)
        self._vtree = vtree = base.vtree
        self._rows, places = distinct(rows)
        self._masses = np.bincount(places).astype(float)
        self._turns = np.empty((len(vtree), len(self._rows)), np.int32)  # each row's element
        for part, trace in traces(self._base, self._rows):
            for v, steps in trace.steps.items():
                layer = self._base.layers[v]
                self._turns[v, part] = steps.elements - layer.starts[layer.owners[steps.elements]]
        self._watched = {v: _watched(vtree.variables(v), information) for v in vtree.upwards}

    def grown(self, threshold: float) -> Circuit:
        vtree = self._vtree
        waiting = {vtree.root: _Uses(np.zeros(1, int), {}, np.zeros(len(self._rows), int))}
        clones: dict[int, Ints] = {}
        layers: dict[int, Layer] = {}
        for v in vtree.downwards:
            uses, base = waiting.pop(v), self._base.layers[v]
            clones[v] = self._clones(v, uses, threshold)
            firsts = np.unique(clones[v], return_index=True)[1]
            elements, owners = base.elements(uses.nodes[firsts])
            starts = starts_of(base.widths[uses.nodes[firsts]])
            cubes = {
                element: cube
                for use, cube in uses.cubes.items()
                for element in range(starts[clones[v][use]], starts[clones[v][use] + 1])
            }
            if v not in vtree.children:
                values = base.primes[elements]
                kept = np.ones(len(values), bool)
                kept[[e for e, cube in cubes.items() if values[e] != cube[0][1]]] = False
                widths = np.bincount(owners[kept], minlength=len(firsts))
                layers[v] = Layer(starts_of(widths), values[kept], 0 * values[kept])
                continue
            of_rows = starts[clones[v][uses.of_rows]] + self._turns[v]
            origins, cubes, of_rows = self._split(v, elements, cubes, of_rows, threshold)
            numbers = np.arange(len(origins))
            layers[v] = Layer(starts_of(np.bincount(owners[origins])), numbers, numbers)
            for child, side in zip(vtree.children[v], base.sides, strict=True):
                waiting[child] = _Uses(side[elements[origins]], self._within(child, cubes), of_rows)
        for v, (left, right) in vtree.children.items():
            layers[v] = Layer(layers[v].starts, clones[left], clones[right])
        return _unbranched(pruned(vtree, layers))

    def _within(self, v: int, cubes: dict[int, Cube]) -> dict[int, Cube]:
        holds, leaves = self._vtree.holds, self._vtree.leaves
        return {
            use: own
            for use, cube in cubes.items()
            if (own := tuple(literal for literal in cube if holds(v, leaves[literal[0]])))
        }

    def _cells(self, v: int, rows: Ints) -> Ints:
        """For each row and watched bit, one of four cells: the values of its parent and its own."""
        bits, parents = self._watched[v]
        table = self._rows[rows]
        values = 2 * table[:, parents] * (parents >= 0) + table[:, bits]
        return np.asarray(4 * np.arange(len(bits)) + values)

    def _clones(self, v: int, uses: _Uses, threshold: float) -> Ints:
        """The node of each use. Only uses of one base node, under one cube, can share a node."""
        kinds, numbers = uses.nodes.copy(), dict[Cube, int]()
        for use, cube in uses.cubes.items():
            kinds[use] += len(self._base.layers[v]) * numbers.setdefault(cube, len(numbers) + 1)
        is_open = (self._base.counts[v] > 1)[uses.nodes]
        _, kinds = np.unique(kinds, return_inverse=True)
        is_seen = is_open & (np.bincount(uses.of_rows, minlength=len(kinds)) > 0)
        is_seen &= np.bincount(kinds, is_seen)[kinds] > 1
        if not is_seen.any():
            return kinds
        rows = np.flatnonzero(is_seen[uses.of_rows])
        cells = self._cells(v, rows)
        width = 4 * cells.shape[1]
        places = (np.cumsum(is_seen) - 1)[uses.of_rows[rows], None] * width + cells
        masses = np.repeat(self._masses[rows], cells.shape[1])
        counts = np.bincount(places.ravel(), masses, int(is_seen.sum()) * width).astype(float)
        copies = np.zeros(len(kinds), int)  # a use that no row has shares the first copy
        copies[is_seen] = _gathered(kinds[is_seen], counts.reshape(-1, width), threshold)
        return np.unique(kinds * _MOST_CLONES + copies, return_inverse=True)[1]

    def _split(
        self, v: int, elements: Ints, cubes: dict[int, Cube], of_rows: Ints, threshold: float
    ) -> tuple[Ints, dict[int, Cube], Ints]:
        """The element that each new one comes from, the new cubes, and each row's new element."""
        (left, right), base = self._vtree.children[v], self._base.layers[v]
        is_open = (self._base.counts[left] > 1)[base.primes[elements]]
        is_open &= (self._base.counts[right] > 1)[base.subs[elements]]
        # No split gains more than a bit for each row.
        is_open &= np.bincount(of_rows, self._masses, len(elements)) * np.log(2) > threshold
        widths, turns = np.ones(len(elements), int), np.zeros(len(of_rows), int)
        pieces = {element: [cube] for element, cube in cubes.items()}
        for element in np.flatnonzero(is_open).tolist():
            parts = self._parts(v, np.flatnonzero(of_rows == element), threshold, _MOST_SPLITS)
            pieces[element] = [tuple(sorted(cubes.get(element, ()) + cube)) for cube, _ in parts]
            widths[element] = len(parts)
            for turn, (_, rows) in enumerate(parts):
                turns[rows] = turn
        starts = starts_of(widths)
        new = {starts[e] + i: cube for e, own in pieces.items() for i, cube in enumerate(own)}
        return np.repeat(np.arange(len(elements)), widths), new, starts[of_rows] + turns

    def _parts(self, v: int, rows: Ints, threshold: float, depth: int) -> list[tuple[Cube, Ints]]:
        left, right = self._vtree.children[v]
        bits, cells = self._watched[left][0], self._cells(right, rows)
        table = np.zeros((len(rows), 4 * cells.shape[1]))
        np.put_along_axis(table, cells, self._masses[rows, None], axis=1)
        values = self._rows[rows][:, bits]
        ones = values.T.astype(float) @ table
        gains = _gain(ones, table.sum(axis=0) - ones)
        best = int(gains.argmax())
        if not depth or gains[best] <= 2 * threshold:  # it costs a copy of the prime as well
            return [((), rows)]
        return [
            (((int(bits[best]), value), *cube), own)
            for value in (0, 1)
            for cube, own in self._parts(v, rows[values[:, best] == value], threshold, depth - 1)
        ]


def _watched(bits: list[int], information: Floats) -> tuple[Ints, Ints]:
    """The bits that depend most on those outside, each with its parent among them, or -1."""
    own = np.array(bits)
    if len(own) > _MOST_WATCHED:
        outside = np.setdiff1d(np.arange(len(information)), own)
        ties = information[outside].max(axis=0, initial=0)[own]
        own = own[np.sort(np.argsort(-ties, kind="stable")[:_MOST_WATCHED])]
    earlier = np.where(np.tri(len(own), k=-1), information[np.ix_(own, own)], -1)
    parents = own[earlier.argmax(axis=1)]
    parents[0] = -1
    return own, parents


def _gain(first: Floats, second: Floats) -> Floats:
    """The log-likelihood that is gained by keeping two sets of rows apart."""
    counts = np.array([first, second, first + second])
    zeros, ones = counts[..., ::2], counts[..., 1::2]
    terms = x_log_x(np.array([zeros, ones, zeros + ones]))
    fits = terms[0] + terms[1] - terms[2]  # the best log-likelihood of each pair of cells
    each = np.maximum(fits[0] + fits[1] - fits[2], 0)
    gain: Floats = (each * each / (each + _CHANCE_GAIN)).sum(axis=1).round(9)
    return gain


def _gathered(kinds: Ints, counts: Floats, threshold: float) -> Ints:
    """The copy of its kind that each use gets. From the most rows to the fewest, a use joins the
    copy that it is most like, unless one of its own gains enough. All kinds take turns together."""
    order = np.lexsort((-counts[:, :4].sum(axis=1), kinds))
    _, firsts, sizes = np.unique(kinds[order], return_index=True, return_counts=True)
    pooled = counts[order]  # copy c of a kind is at the kind's first place plus c
    copies, made = np.zeros(len(kinds), int), np.ones(len(firsts), int)
    for turn in range(1, sizes.max()):
        active = np.flatnonzero(sizes > turn)
        uses = order[firsts[active] + turn]
        is_made = np.arange(made[active].max()) < made[active, None]
        (owners, numbers), gains = is_made.nonzero(), np.full(is_made.shape, np.inf)
        candidates = pooled[firsts[active][owners] + numbers]
        gains[owners, numbers] = _gain(candidates, counts[uses[owners]])
        is_new = (gains.min(axis=1) > threshold) & (made[active] < _MOST_CLONES)
        copies[uses] = np.where(is_new, made[active], gains.argmin(axis=1))
        places = firsts[active] + copies[uses]
        pooled[places] = counts[uses] + pooled[places] * ~is_new[:, None]
        made[active] += is_new
    return copies


def _branching(circuit: Circuit) -> Circuit:
    """Split every prime that is one free variable into its two values, which costs nothing."""
    vtree, layers = circuit.vtree, dict(enumerate(circuit.layers))
    for v, (left, _) in vtree.children.items():
        if left not in vtree.children:
            layer, leaf = layers[v], layers[left]
            values, origins = leaf.elements(layer.primes)
            starts = starts_of(np.bincount(layer.owners[origins]))
            layers[v] = Layer(starts, leaf.primes[values], layer.subs[origins])
            layers[left] = Layer.of([[(0, 0)], [(1, 0)]])
    return pruned(vtree, layers)


def _unbranched(circuit: Circuit) -> Circuit:
    """Undo `_branching` where both values lead to one sub, so that the independence shows."""
    vtree, layers = circuit.vtree, dict(enumerate(circuit.layers))
    for v, (left, _) in vtree.children.items():
        if left not in vtree.children:
            layer, leaf = layers[v], layers[left]
            firsts = layer.starts[:-1][layer.widths == 2]
            firsts = firsts[layer.subs[firsts] == layer.subs[firsts + 1]]
            primes, kept = layer.primes.copy(), np.ones(len(layer.primes), bool)
            primes[firsts], kept[firsts + 1] = len(leaf) + np.arange(len(firsts)), False
            starts = starts_of(np.bincount(layer.owners[kept]))
            layers[v] = Layer(starts, primes[kept], layer.subs[kept])
            layers[left] = Layer.of(leaf.pairs() + [[(0, 0), (1, 0)]] * len(firsts))
    return pruned(vtree, layers)
