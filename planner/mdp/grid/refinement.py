"""Cut cells where that narrows the bounds most (after Munos & Moore 2002).

In each round, weight flows from the states whose bounds are too wide along the actions with the
highest upper bounds. The gap of those states is the sum, over all cells, of a cell's weight times
the part of its gap that it does not inherit. The cells with the largest terms are cut.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, cast

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.mdp.grid.backups import Grid
from planner.solution.cells import CAP, CHILD, ROOT, SLACK, Cells, Numbers


class Tuning(NamedTuple):
    """Shares are of the gap that a round sets out to narrow."""

    share_to_cut: float = 0.8  # which the cells that are cut cause
    share_of_tolerances: float = 0.1  # which backups may leave, by stopping early
    share_of_a_step: float = 0.25  # the same for any one cell, of its own gap
    share_to_ignore: float = 0.1  # in cells that have too little weight to be backed up
    share_to_converge: float = 0.1  # which further sweeps at an infinite horizon might gain
    width_to_zoom: float = 1 / 512  # of its range, for a cell to close in on an action's arrivals
    most_first_cells: int = 4096  # in search of finite bounds on one step


TUNING = Tuning()


class Weighted(NamedTuple):
    leaves: Numbers
    weights: Reals

    def __or__(self, other: "Weighted") -> "Weighted":
        leaves, places = np.unique(np.append(self.leaves, other.leaves), return_inverse=True)
        weights = np.bincount(places, np.append(self.weights, other.weights))
        return Weighted(leaves, cast(Reals, weights))


class Refinement:
    """Cuts and backs up the cells of a grid. Each of its methods yields between two calls of the
    kernel."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._cells = grid, grid.cells
        self._asked, widths = grid.asked, grid.asked[:, 1] - grid.asked[:, 0]
        self._scales = np.where(widths > 0, widths, np.maximum(1, abs(grid.asked[:, 0])))
        self._steps = max(1, grid.criterion.weight_of(grid.criterion.horizon))
        self._round = 0

    def begin(self) -> Iterator[None]:
        """Back up each cell once."""
        grid, cells = self._grid, self._cells
        caps = cells.planes[..., CAP]
        grid.jump = float(abs(caps).max(initial=0, where=np.isfinite(caps))) or 1.0
        if not grid.goes_on:
            if grid.is_stationary and grid.is_closed:
                self._bound_by_one_step()
            self._cut_along_the_asked_box()
        cells.tolerances[:] = grid.jump / 16 / self._steps
        yield from self._sweep(cells.leaves())

    def asked_leaves(self) -> Numbers:
        """The leaves of states that lie in the declared ranges."""
        leaves = self._grid.of_states(self._cells.leaves())
        boxes, (low, high) = self._cells.boxes[leaves], self._asked.T
        return cast(Numbers, leaves[((boxes[..., 0] >= low) & (boxes[..., 1] <= high)).all(axis=1)])

    def volumes(self, leaves: Numbers) -> Reals:
        """The share of all asked states that each of these leaves has."""
        boxes = self._cells.boxes[leaves][:, self._asked[:, 0] < self._asked[:, 1]]
        volumes: Reals = (boxes[..., 1] - boxes[..., 0]).prod(axis=1)
        return cast(Reals, volumes / volumes.sum())

    def narrow(self, aims: list[Weighted], idle_rounds: int) -> Iterator[None]:
        """One round. After rounds that cut nothing, backups get tighter tolerances."""
        grid, cells = self._grid, self._cells
        self._round += 1
        # Each aim gets the same share of the round, however wide its own gap is.
        gaps = [max(1e-200, float(weights @ cells.gaps[leaves])) for leaves, weights in aims]
        parts = [Weighted(x, w * min(gaps) / own) for (x, w), own in zip(aims, gaps, strict=True)]
        sources, gap = reduce(Weighted.__or__, parts), min(gaps) * len(gaps)
        occupancy, inherited = np.zeros((2, cells.count))
        yield from self._flow(sources, TUNING.share_to_ignore * gap, occupancy, inherited)
        leaves = np.flatnonzero(occupancy).astype(np.int32)
        weights = occupancy[leaves]
        own = np.minimum(cells.widest_gaps(leaves), 2 * cells.gaps[leaves]) - inherited[leaves]
        # Cutting does not help against what a backup left by stopping early.
        curable = np.maximum(
            2 * cells.blames[leaves].sum(axis=1), own / 2 - 2 * cells.tolerances[leaves]
        )
        scores = weights * np.minimum(own, curable).clip(0)
        share = TUNING.share_of_tolerances * 0.7 ** min(idle_rounds, 20) / max(1, len(leaves))
        cells.tolerances[leaves] = np.minimum(share * gap / weights, self._loosest(leaves))
        order = np.argsort(-scores, kind="stable")
        sums = np.cumsum(scores[order])
        marked = order[: np.searchsorted(sums, TUNING.share_to_cut * scores.sum()) + 1]
        first_new = cells.count
        self._cut(cells, leaves[marked[scores[marked] > 0]])
        active = np.append(leaves, np.arange(first_new, cells.count)).astype(np.int32)
        active = active[cells.links[active, CHILD] < 0]
        if grid.is_stationary and 6 * len(active) > cells.count:  # or the others would lag behind
            active = cells.leaves()
        cells.rounds[active] = self._round
        for sweep in range(math.ceil(4 * self._steps) if grid.is_stationary else 1):
            before = cells.gaps[active]
            yield from self._sweep(active)
            gains = 1 - cells.gaps[active][before > 0] / before[before > 0]
            if sweep and self._steps * gains.sum() <= TUNING.share_to_converge * len(active):
                return

    def _loosest(self, leaves: Numbers) -> Reals:
        """The tolerance of a cell of little weight. What it leaves adds up over the steps to go."""
        grid = self._grid
        steps = self._steps if grid.is_stationary else grid.layers(leaves) / grid.period
        shares = TUNING.share_of_a_step / np.clip(steps, 2, max(2, self._steps))
        return shares * self._cells.gaps[leaves]

    def _flow(
        self, sources: Weighted, ignored: float, occupancy: Reals, inherited: Reals
    ) -> Iterator[None]:
        """Sum up the weight that reaches each leaf, and note the gap that the leaf inherits."""
        grid, cells = self._grid, self._cells
        waiting, layer = dict[int, list[Weighted]](), grid.top
        each_step = ignored / max(self._steps * grid.period, 5)

        def add(leaves: Numbers, weights: Reals) -> None:
            layers = grid.layers(leaves)
            for own in np.unique(layers).tolist():
                waiting.setdefault(own, []).append(
                    Weighted(leaves[layers == own], weights[layers == own])
                )

        add(*sources)
        while waiting:
            layer = max((each for each in waiting if each <= layer), default=grid.top)
            leaves, weights = reduce(Weighted.__or__, waiting.pop(layer))
            terms = weights * cells.gaps[leaves]
            if grid.is_stationary and terms.sum() <= ignored / grid.period:
                continue
            is_kept = terms > each_step / len(leaves)
            leaves, weights = leaves[is_kept], weights[is_kept]
            if len(stale := leaves[cells.rounds[leaves] < self._round - 1]):
                cells.tolerances[stale] = np.minimum(cells.tolerances[stale], self._loosest(stale))
                cells.rounds[stale] = self._round
                grid.back_up(layer, stale)
            occupancy[leaves] += weights
            later, carried, inherited[leaves] = grid.job(layer, leaves).flow(weights)
            add(later, carried)
            yield

    def _sweep(self, leaves: Numbers) -> Iterator[None]:
        for layer, some in self._grid.by_layer(leaves):
            self._grid.back_up(layer, some)
            yield

    def _cut(self, cells: Cells, leaves: Numbers) -> None:
        """Cut each leaf along the axis that is most to blame or, if none is, along the longest."""
        boxes, each = cells.boxes[leaves], np.arange(len(leaves))
        if not boxes.size:
            return
        # Far from the declared range, a cell is halved on a logarithmic scale.
        centres = self._asked.mean(axis=1)
        scaled = np.arcsinh((boxes - centres[:, None]) / self._scales[:, None] / 2)
        widths, middles = 2 * (scaled[..., 1] - scaled[..., 0]), cells.middles(leaves)
        far = centres + 2 * self._scales * np.sinh(scaled.mean(axis=2))
        middles = np.where(widths > 2, far, middles)
        can_be_cut = (boxes[..., 0] < middles) & (middles < boxes[..., 1])
        merits = (cells.blames[leaves] + cells.gaps[leaves, None] * 1e-6 + 1e-200) * np.sqrt(widths)
        axes = np.where(can_be_cut, merits, -1).argmax(axis=1).astype(np.int32)
        (low, high), (first, last) = boxes[each, axes].T, cells.arrivals[leaves, axes].T
        # Where nearly all weight arrives in a small part, that part gets a cell of its own.
        zooms = (low <= first) & (last <= high) & (16 * (last - first) < high - low)
        if self._grid.program.parameter_count:  # then the arrivals move with each backup
            zooms &= widths[each, axes] <= TUNING.width_to_zoom
        is_cut = can_be_cut[each, axes]
        cuts = np.where(zooms, np.where(first > low, first, last), middles[each, axes])
        known = cells.count
        halves = cells.split(leaves[is_cut], axes[is_cut], cuts[is_cut])
        again = (zooms & (low < first) & (last < high))[is_cut]
        cells.split(halves[again] + 1, axes[is_cut][again], last[is_cut][again])
        cells.arrivals[known : cells.count] = cells.boxes[known : cells.count]

    def _bound_by_one_step(self) -> None:
        """Backups cannot make an infinite bound finite at an infinite horizon."""
        grid, cells = self._grid, self._cells
        roots = leaves = grid.of_states(cells.leaves())
        trial = Cells.of_roots(cells.boxes, cells.links[:, ROOT], grid.program.parameter_count)
        trial.tolerances[:] = grid.jump / 16
        while not np.isfinite(caps := cells.planes[roots, :, CAP]).all():
            if not len(leaves) or (known := trial.count) > TUNING.most_first_cells + cells.count:
                return
            grid.one_step(trial, leaves).back_up()
            found = grid.lasting_caps(trial.planes[roots, :, CAP].max(axis=0))
            cells.planes[roots, :, :SLACK] = np.minimum(caps, found)[..., None]
            self._cut(trial, leaves[(trial.planes[leaves, :, CAP] == np.inf).any(axis=1)])
            leaves = np.arange(known, trial.count, dtype=np.int32)

    def _cut_along_the_asked_box(self) -> None:
        cells, leaves = self._cells, self._grid.of_states(self._cells.leaves())
        for axis, ends in enumerate(self._asked):
            for side, end in enumerate(ends):
                some = leaves[is_wider := cells.boxes[leaves, axis, side] != end]
                axes, cuts = np.full(len(some), axis, np.int32), np.full(len(some), end)
                leaves[is_wider] = cells.split(some, axes, cuts) + (1 - side)
