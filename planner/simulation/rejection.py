"""Adaptive rejection sampling, under ceilings that are proven by `enclosures`.

A ceiling is constant on each cell of a partition. A cell in which a point is rejected is halved,
so the ceiling closes in on a narrow peak. Every accepted point has the exact distribution.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.errors import InputError
from planner.model.expressions import Density, Expr
from planner.model.variables import Variable
from planner.simulation.enclosures import Enclosure, enclosure

Evaluator: TypeAlias = Callable[[Any, Mapping[Variable, Reals]], Callable[[Expr], Any]]
"""Evaluates expressions in some of the episodes, which it is given, with more variables set."""

_MOST_CELLS = 500  # of one episode's density
_ROWS_AT_A_TIME = 4096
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
        """The density may depend on the state, so each episode has a partition of its own."""
        low, high = self._finite(rows, low), self._finite(rows, high)
        result, places = low.copy(), np.arange(len(rows))
        is_wide = (high - low) * _ATOM**2 > np.spacing(np.maximum(abs(low), abs(high)))
        cells = np.stack([low, high, self._ceilings(rows, low, high)])[..., None]
        for _ in range(_MOST_CELLS):
            totals = _masses(cells[1] - cells[0], cells[2]).cumsum(axis=1)
            if not (has_mass := totals[:, -1] > 0).all():
                places, cells, totals = places[has_mass], cells[:, has_mass], totals[has_mass]
            if not len(places):
                return result
            mass, position, height = self._rng.random((3, len(places)))
            picks = (totals < (1 - mass[:, None]) * totals[:, -1:]).sum(axis=1)
            start, end, top = cells[:, np.arange(len(places)), picks]
            result[places] = points = start + (end - start) * position
            density = self._within(rows[places], {self._e.outcome: points})(self._e.density)
            rejected = ~((1 - height) * top <= density)
            if (is_wide[places] & ~rejected & (density * abs(np.spacing(points)) > _ATOM)).any():
                break
            if not rejected.any():
                return result
            places, start, end = places[rejected], start[rejected], end[rejected]
            cells, middle = cells[:, rejected], (start + end) / 2
            left, right = (
                np.stack([a, b, self._ceilings(rows[places], a, b)])
                for a, b in [(start, middle), (middle, end)]
            )
            cells[:, np.arange(len(places)), picks[rejected]] = left
            cells = np.concatenate([cells, right[..., None]], axis=2)
        raise InputError("this density has a peak that is too narrow to be sampled", self._e.at)

    def _ceilings(self, rows: Any, low: Reals, high: Reals) -> Reals:
        middle = (low + high) / 2
        return self._ceilings_over(rows, Enclosure(middle, middle, (high - low) / 2))

    def _ceilings_over(self, rows: Any, cell: Enclosure) -> Reals:
        found = enclosure(self._e.density, {self._e.outcome: cell}, self._within(rows, {}))
        return np.broadcast_to(np.maximum(found.high, 0), len(rows))

    def _finite(self, rows: Any, ends: Reals) -> Reals:
        """An infinite end moves in to where the density is proven to have ended."""
        ends = ends.copy()
        for reach in (2.0**power for power in range(0, 1000, 4)):
            if not len(open_ := np.flatnonzero(np.isinf(ends))):
                return ends
            near = np.copysign(reach, far := ends[open_])
            tail = Enclosure(np.minimum(near, far), np.maximum(near, far))
            ends[open_] = np.where(self._ceilings_over(rows[open_], tail) > 0, far, near)
        raise InputError("to be simulated, this density needs a bounded range", self._e.at)


def _masses(sizes: Reals, ceilings: Reals) -> Reals:
    """An infinite ceiling gets the cell picked, and its point rejected, until it is finite."""
    return np.minimum(ceilings, 1e300 / np.maximum(sizes, 1)) * np.maximum(sizes, 0)


class Boxes:
    """One partition of a box for all episodes, with a ceiling on a weight."""

    def __init__(self, low: Reals, high: Reals, ceilings: Callable[[Reals, Reals], Reals]) -> None:
        """`ceilings` takes the corners of boxes, with a row for each box."""
        self._ceilings_of = ceilings
        self._widths = high - low
        self._low, self._high = low[None], high[None]
        self._ceilings = np.maximum(ceilings(self._low, self._high), 0)

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Any, Reals, Reals] | None:
        """Boxes, points in them, and the weights that these must reach; None if all weight is 0."""
        masses = _masses(((self._high - self._low) / self._widths).prod(axis=1), self._ceilings)
        if not masses.any():
            return None
        masses /= masses.max()
        picks = rng.choice(len(masses), count, p=masses / masses.sum())
        low, high = self._low[picks], self._high[picks]
        points = low + (high - low) * rng.random(low.shape)
        return picks, points, (1 - rng.random(count)) * self._ceilings[picks]

    def halve(self, boxes: Any) -> None:
        """Each along the axis that lowers its ceiling most, or else along its widest."""
        if not len(self._widths) or len(self._low) > _MOST_BOXES or not len(boxes):
            return
        boxes = np.unique(boxes)
        low, high, axes = self._low[boxes], self._high[boxes], np.eye(len(self._widths), dtype=bool)
        middle = (low + high) / 2
        lower = np.array([self._ceilings_of(low, np.where(a, middle, high)) for a in axes])
        upper = np.array([self._ceilings_of(np.where(a, middle, low), high) for a in axes])
        lower, upper = (np.clip(x, 0, self._ceilings[boxes]) for x in (lower, upper))
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(1 - (lower + upper) / (2 * self._ceilings[boxes]))
        best = (gains + ((high - low) / self._widths).T / 100).argmax(axis=0)
        each = np.arange(len(boxes))
        self._high[boxes] = np.where(axes[best], middle, high)
        self._ceilings[boxes] = lower[best, each]
        self._low = np.concatenate([self._low, np.where(axes[best], middle, low)])
        self._high = np.concatenate([self._high, high])
        self._ceilings = np.concatenate([self._ceilings, upper[best, each]])
