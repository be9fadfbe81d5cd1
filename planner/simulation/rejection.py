"""Adaptive rejection sampling, under envelopes that are proven by affine arithmetic.

An envelope is constant on each cell of a partition. A cell in which a point is rejected is halved,
so the envelope closes in on a narrow peak. Every accepted point has the exact distribution.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.model.expressions import Density, Expr
from planner.model.variables import Variable
from planner.runtime.errors import InputError
from planner.simulation.affine import Affine, bounds_of

Evaluator: TypeAlias = Callable[[Any, Mapping[Variable, Reals]], Callable[[Expr], Any]]
"""Evaluates expressions in some of the episodes, which it is given, with more variables set."""

_MOST_CELLS = 500  # of one episode's density
_ROWS_AT_A_TIME = 4096
_FIRST_CELLS = 8
_MOST_TRIES = 8
_ATOM = 1e-3  # a peak that puts more probability on one double is too narrow for doubles
_MOST_BOXES = 200_000


def from_density(
    e: Density, rows: Any, ends: tuple[Reals, Reals], within: Evaluator, rng: np.random.Generator
) -> Reals:
    """One draw for each of these episodes, which lies between its `ends`."""
    sampler = _DensitySampler(e, within, rng)
    parts = [slice(i, i + _ROWS_AT_A_TIME) for i in range(0, len(rows), _ROWS_AT_A_TIME)]
    return np.concatenate([sampler.draw(rows[p], ends[0][p], ends[1][p]) for p in parts])


class _DensitySampler:
    def __init__(self, e: Density, within: Evaluator, rng: np.random.Generator) -> None:
        self._e, self._within, self._rng = e, within, rng

    def draw(self, rows: Any, low: Reals, high: Reals) -> Reals:
        """One point for each episode. Each has its own cells, as the density may read the state."""
        low, high = self._finite(rows, low), self._finite(rows, high)
        result, places = low.copy(), np.arange(len(rows))
        is_wide = (high - low) * _ATOM**2 > np.spacing(np.maximum(abs(low), abs(high)))
        own = slice(None if self._e.reads else 1)  # else all start with the same cells
        pieces = _FIRST_CELLS if len(rows[own]) * _FIRST_CELLS <= _ROWS_AT_A_TIME else 1
        cells = self._cells(rows[own], low[own], high[own], pieces)
        cells = np.broadcast_to(cells, (3, len(rows), pieces))
        for _ in range(_MOST_CELLS):
            totals = _masses(cells[1] - cells[0], cells[2]).cumsum(axis=1)
            if not (has_mass := totals[:, -1] > 0).all():
                places, cells, totals = places[has_mass], cells[:, has_mass], totals[has_mass]
            if not len(places):
                return result
            picks, points, density, is_accepted = self._tried(rows[places], cells, totals)
            result[places] = points
            if (is_accepted & is_wide[places] & (density * abs(np.spacing(points)) > _ATOM)).any():
                break
            if is_accepted.all():
                return result
            places, cells, picks = places[~is_accepted], cells[:, ~is_accepted], picks[~is_accepted]
            start, end, _ = cells[:, each := np.arange(len(places)), picks]
            halves = self._cells(rows[places], start, end, 2)
            cells[:, each, picks] = halves[..., 0]
            cells = np.concatenate([cells, halves[..., 1:]], axis=2)
        raise InputError("this density has a peak that is too narrow to be sampled", self._e.at)

    def _tried(self, rows: Any, cells: Reals, totals: Reals) -> list[Any]:
        """For each episode, a cell, a point in it, the density there, and whether it is accepted.

        Few episodes try several points each, as that costs no more, and take the first that passes.
        """
        tries, each = min(_MOST_TRIES, 1 + _ROWS_AT_A_TIME // len(rows)), np.arange(len(rows))
        mass, position, height = self._rng.random((3, tries, len(rows)))
        picks = (totals < ((1 - mass) * totals[:, -1])[..., None]).sum(axis=2)
        start, end, top = cells[:, each, picks]
        points = start + (end - start) * position
        evaluate = self._within(np.tile(rows, tries), {self._e.outcome: points.ravel()})
        density = evaluate(self._e.density).reshape(points.shape)
        passes = (1 - height) * top <= density
        first = passes.argmax(axis=0)
        return [x[first, each] for x in (picks, points, density, passes)]

    def _cells(self, rows: Any, low: Reals, high: Reals, pieces: int) -> Reals:
        """The starts, the ends and the envelope's heights on equal pieces of each episode's range."""
        edges = np.linspace(low, high, pieces + 1, axis=1)
        start, end = edges[:, :-1], edges[:, 1:]
        middle = (start + end).ravel() / 2
        cell = Affine(middle, middle, (end - start).ravel() / 2)
        envelope = self._envelope_over(np.repeat(rows, pieces), cell)
        return np.stack([start, end, envelope.reshape(start.shape)])

    def _envelope_over(self, rows: Any, cell: Affine) -> Reals:
        found = bounds_of(self._e.density, {self._e.outcome: cell}, self._within(rows, {}))
        return np.broadcast_to(np.maximum(found.high, 0), len(rows))

    def _finite(self, rows: Any, ends: Reals) -> Reals:
        """An infinite end moves in to where the density is proven to have ended."""
        ends = ends.copy()
        for reach in (2.0**power for power in range(0, 1000, 4)):
            if not len(open_ := np.flatnonzero(np.isinf(ends))):
                return ends
            near = np.copysign(reach, far := ends[open_])
            tail = Affine(np.minimum(near, far), np.maximum(near, far))
            ends[open_] = np.where(self._envelope_over(rows[open_], tail) > 0, far, near)
        raise InputError("to be simulated, this density needs a bounded range", self._e.at)


def _masses(sizes: Reals, envelope: Reals) -> Reals:
    """The mass of each cell. One of infinite height is picked and rejected until it is finite."""
    return np.minimum(envelope, 1e300 / np.maximum(sizes, 1)) * np.maximum(sizes, 0)


class BoxEnvelope:
    """One partition of a box for all episodes, with an envelope on a weight."""

    def __init__(self, low: Reals, high: Reals, envelope: Callable[[Reals, Reals], Reals]) -> None:
        """`envelope` takes the corners of boxes, with a row for each box."""
        self._envelope = envelope
        self._widths = high - low
        self._low, self._high = low[None], high[None]
        self._heights = np.maximum(envelope(self._low, self._high), 0)

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Any, Reals, Reals] | None:
        """Boxes, points in them, and the weights that these must reach; None if all weight is 0."""
        masses = _masses(((self._high - self._low) / self._widths).prod(axis=1), self._heights)
        if not masses.any():
            return None
        masses /= masses.max()
        picks = rng.choice(len(masses), count, p=masses / masses.sum())
        low, high = self._low[picks], self._high[picks]
        points = low + (high - low) * rng.random(low.shape)
        return picks, points, (1 - rng.random(count)) * self._heights[picks]

    def halve(self, boxes: Any) -> None:
        """Split each box along the axis that lowers its envelope most, or else along its widest."""
        if not len(self._widths) or len(self._low) > _MOST_BOXES or not len(boxes):
            return
        boxes = np.unique(boxes)
        low, high, axes = self._low[boxes], self._high[boxes], np.eye(len(self._widths), dtype=bool)
        middle = (low + high) / 2
        lower = np.array([self._envelope(low, np.where(a, middle, high)) for a in axes])
        upper = np.array([self._envelope(np.where(a, middle, low), high) for a in axes])
        lower, upper = (np.clip(x, 0, self._heights[boxes]) for x in (lower, upper))
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(1 - (lower + upper) / (2 * self._heights[boxes]))
        best = (gains + ((high - low) / self._widths).T / 100).argmax(axis=0)
        each = np.arange(len(boxes))
        self._high[boxes] = np.where(axes[best], middle, high)
        self._heights[boxes] = lower[best, each]
        self._low = np.concatenate([self._low, np.where(axes[best], middle, low)])
        self._high = np.concatenate([self._high, high])
        self._heights = np.concatenate([self._heights, upper[best, each]])
