"""One action at one belief, with a real reading (Zamani, Sanner, Poupart and Kersting 2012).

The lower bound follows the best plan in each region of the reading. Those regions tell less than
the reading does, so the upper bound needs more: it cuts the line into cells. In a cell, each
reading's next belief, before scaling, lies above one *core*. So whatever is proven to be lost at
the core, against the ceilings, is lost at every reading of the cell.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from planner.diagrams.xadd.atoms import to_float
from planner.diagrams.xadd.manager import Xadd
from planner.pomdp.finite import Vector
from planner.pomdp.plans import UNCLAIMED, Plan, Point
from planner.pomdp.real.envelope import Envelope
from planner.pomdp.real.measures import Measure
from planner.pomdp.real.polynomials import bernstein, halves, mean_of_maximum
from planner.solution.graph import Signal

if TYPE_CHECKING:
    from planner.pomdp.real.engine import RealEngine

_LEAST_CORE = 0.5  # the share of a cell's mass that is worth searching from
_SPLITS_FOR_A_CORE = 4  # after these, the reading is taken to have none
_MOST_SPLITS = 24


@dataclass(eq=False)
class _Cell:
    positions: tuple[int, ...]
    low: Fraction
    high: Fraction
    rows: Vector  # Bernstein coefficients of each ceiling's density, and then of the mass
    gains: Vector  # by action, to be taken off those densities
    splits: int = 0
    upper: float = math.inf
    lower: float | None = None
    child: Point | None = None
    core: float = 0.0  # the density that the child stands for; 0 if it is only the mean belief

    @cached_property
    def width(self) -> float:
        return float(self.high - self.low) or 1.0

    @cached_property
    def mass(self) -> float:
        return self.width * float(self.rows[-1].mean())


class RealFan:
    def __init__(self, engine: "RealEngine", point: Point, action: int) -> None:
        self._engine, self._action, self._place = engine, action, point.shelf.place
        self._belief, self._sensor = point.belief, engine.sensors[action]
        self._reward = engine.reward(point.belief, action)
        self._shelf = engine.shelf(0, point.shelf.steps - 1)
        self._since = 0
        masses = engine.measures(self._belief, action, engine.manager.one)
        self._envelopes = {
            positions: Envelope(mass, self._shelf.plans[0])
            for positions, mass in masses.items()
            if mass.breaks
        }
        self._lower: float | None = None

    def upper(self) -> float:
        for cell in self._cells:
            self._tighten(cell)
        return self._reward + self._engine.discount * math.fsum(c.upper for c in self._cells)

    def lower(self) -> float:
        engine, shelf = self._engine, self._shelf
        for plan in shelf.plans[shelf.first_since(self._since) :]:
            engine.budget.poll()
            earned = engine.measures(self._belief, self._action, plan.alpha)
            for positions, envelope in self._envelopes.items():
                if envelope.challenge(plan, earned[positions], engine.negligible):
                    plan.is_used, self._lower = True, None
        self._since = shelf.clock
        if self._lower is None:
            regions = [region for each in self._envelopes.values() for region in each.regions]
            future = math.fsum(stretch.total for stretch, _ in regions)
            self._lower = self._reward + engine.discount * future
            for cell in vars(self).get("_cells", ()):
                cell.lower = None
        return self._lower

    def plan(self, spare: float = 0.0) -> Plan:
        allowed = max(spare, self._engine.negligible / 2) / max(1, len(self._envelopes))
        pairs = [
            pair
            for positions, envelope in self._envelopes.items()
            for pair in envelope.simplified(allowed).signals(positions)
        ]
        pairs = pairs or [(Signal(()), self._shelf.plans[0])]
        signals, successors = zip(*pairs, strict=True)
        alpha = self._engine.regress(self._action, signals, [plan.alpha for plan in successors])
        return Plan(self._action, signals, successors, alpha, self._place)

    def widest(self, allowed: float) -> Point | None:
        """A cell is split where its core explains too little of its gap."""
        has_split = False
        while open_cells := [cell for cell in self._cells if cell.splits < _MOST_SPLITS]:
            self._engine.budget.poll()
            cell = max(open_cells, key=lambda cell: self._gap(cell) - allowed * cell.mass)
            if self._gap(cell) <= allowed * cell.mass:
                return None
            child = cell.child or self._adopt(cell)
            if child and (
                has_split or cell.low == cell.high or self._is_to_blame(cell, child, allowed)
            ):
                return child
            self._split(cell)
            has_split = True
        return None

    def drawn(self, share: float) -> Point | None:
        ends = np.cumsum([cell.mass for cell in self._cells])
        place = int(np.searchsorted(ends, share * ends[-1:].sum(), side="right"))
        return next((cell.child or self._adopt(cell) for cell in self._cells[place:]), None)

    def _is_to_blame(self, cell: _Cell, child: Point, allowed: float) -> bool:
        allowed -= UNCLAIMED * self._engine.negligible
        is_large = child.gap > allowed and 2 * child.gap * cell.mass >= self._gap(cell)
        return is_large or not child.best.is_shelved or not child.fans

    def _gap(self, cell: _Cell) -> float:
        if cell.lower is None:
            cell.lower = self._envelopes[cell.positions].value(cell.low, cell.high)
        return cell.upper - cell.lower if cell.upper > cell.lower else 0.0

    def _tighten(self, cell: _Cell) -> None:
        gains = cell.core * np.array(cell.child.gains()) if cell.child and cell.core else cell.gains
        if cell.upper == math.inf or (gains > cell.gains).any():
            cell.gains = np.maximum(cell.gains, gains)
            precision = self._engine.precision * float(cell.rows[-1].mean())
            mean = mean_of_maximum(cell.rows[:-1] - cell.gains[:, None], precision)
            cell.upper = min(cell.upper, cell.width * mean)

    def _adopt(self, cell: _Cell) -> Point | None:
        """The cell's core or, if it has none and splitting would not help, its mean belief."""
        engine, place = self._engine, (cell.positions, cell.low, cell.high)
        is_point = cell.low == cell.high
        weight: Xadd = (self._sensor.between if is_point else self._sensor.least_likelihood)(*place)
        core = engine.mass(self._belief, self._action, weight)
        if is_point or core * cell.width >= _LEAST_CORE * cell.mass:
            cell.core = to_float(core)
        elif cell.splits < _SPLITS_FOR_A_CORE:
            return None
        else:
            weight = self._sensor.between(*place)
        belief = engine.weighted(self._belief, self._action, weight)
        assert belief
        child = cell.child = engine.point(belief, self._shelf.steps)
        regions = self._envelopes[cell.positions].within(cell.low, cell.high)
        for plan in dict.fromkeys(plan for _, plan in regions):
            child.offer(plan, engine.mean(plan.alpha, child.belief))
        self._tighten(cell)
        return child

    def _split(self, cell: _Cell) -> None:
        middle = (cell.low + cell.high) / 2
        pairs = zip([(cell.low, middle), (middle, cell.high)], halves(cell.rows), strict=True)
        parts = [
            _Cell(cell.positions, *ends, rows, cell.gains, cell.splits + 1) for ends, rows in pairs
        ]
        for part in parts:
            self._tighten(part)
        place = self._cells.index(cell)
        self._cells[place : place + 1] = parts
        self._engine.splits += 1

    @cached_property
    def _cells(self) -> list[_Cell]:
        engine = self._engine
        tops = [
            engine.measures(self._belief, self._action, f)
            for f in engine.ceilings(self._shelf.steps)
        ]
        return [
            cell
            for positions, envelope in self._envelopes.items()
            for cell in _first_cells(positions, [*[top[positions] for top in tops], envelope.mass])
        ]


def _first_cells(positions: tuple[int, ...], measures: list[Measure]) -> Iterator[_Cell]:
    """Each measure is one polynomial in each cell. The last is the mass."""
    breaks = sorted({x for measure in measures for x in measure.breaks})
    for start, end, _ in measures[-1].support():
        for low, high in itertools.pairwise([start, *[x for x in breaks if start < x < end], end]):
            densities = [next(measure.over(low, high)).density for measure in measures]
            degree = max(len(p.exact) for p in densities if p) - 1
            rows = [
                [-math.inf] * (degree + 1) if p is None else bernstein(p.exact, low, high, degree)
                for p in densities
            ]
            yield _Cell(positions, low, high, np.array(rows, float), np.zeros(len(rows) - 1))
