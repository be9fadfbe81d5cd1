"""One action at one belief, with a real reading (Zamani, Sanner, Poupart and Kersting 2012).

The lower bound follows the best plan in each region of the reading. Those regions tell less than
the reading does, so the upper bound needs more: it cuts the line into cells. In a cell, each
reading's next belief, before scaling, lies above one *core*. So whatever is proven to be lost at
the core, against the initial upper bounds, is lost at every reading of the cell.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from planner.diagrams.xadd.manager import Xadd
from planner.model.irrational import to_double
from planner.pomdp.engine import Engine
from planner.pomdp.finite import Vector
from planner.pomdp.plans import UNCLAIMED, BeliefNode, Plan
from planner.pomdp.real.action import RealAction
from planner.pomdp.real.beliefs import Belief
from planner.pomdp.real.envelope import Envelope
from planner.pomdp.real.measures import Measure
from planner.pomdp.real.polynomials import bernstein, halves, mean_of_maximum
from planner.solution.graph import Signal

_LEAST_CORE = 0.5  # the share of a cell's mass that is worth searching from
_SPLITS_FOR_A_CORE = 4  # after these, the reading is taken to have none
_MOST_SPLITS = 24


@dataclass(eq=False)
class _Cell:
    positions: tuple[int, ...]
    low: Fraction
    high: Fraction
    rows: Vector  # Bernstein coefficients of each action bound's density, and then of the mass
    gains: Vector  # by action, to be taken off those densities
    splits: int = 0
    upper: float = math.inf
    lower: float | None = None
    child: BeliefNode | None = None
    core: float = 0.0  # the density that the child stands for; 0 if it is only the mean belief

    @cached_property
    def width(self) -> float:
        return float(self.high - self.low) or 1.0

    @cached_property
    def mass(self) -> float:
        return self.width * float(self.rows[-1].mean())


class RealActionNode:
    """An action node whose branches are regions and cells of the real reading."""

    def __init__(
        self, engine: Engine[Xadd, Belief], node: BeliefNode, action: int, model: RealAction
    ) -> None:
        self._engine, self._action, self._key = engine, action, node.alpha_set.key
        self._belief, self._model = node.belief, model
        self._reward = engine.reward(node.belief, action)
        self._next_set = engine.alpha_set(0, node.alpha_set.steps - 1)
        self._since = 0
        masses, first = model.measures(self._belief, engine.constant(1)), self._next_set.plans[0]
        self._envelopes = {at: Envelope(mass, first) for at, mass in masses.items() if mass.breaks}
        self._lower: float | None = None

    def upper(self) -> float:
        for cell in self._cells:
            self._tighten(cell)
        return self._reward + self._engine.discount * math.fsum(c.upper for c in self._cells)

    def lower(self) -> float:
        engine, alpha_set = self._engine, self._next_set
        for plan in alpha_set.plans[alpha_set.first_since(self._since) :]:
            engine.budget.poll()
            earned = self._model.measures(self._belief, plan.alpha)
            for positions, envelope in self._envelopes.items():
                if envelope.challenge(plan, earned[positions], engine.negligible):
                    plan.is_used, self._lower = True, None
        self._since = alpha_set.clock
        if self._lower is None:
            regions = [region for each in self._envelopes.values() for region in each.regions]
            future = math.fsum(segment.total for segment, _ in regions)
            self._lower = self._reward + engine.discount * future
            for cell in vars(self).get("_cells", ()):
                cell.lower = None
        return self._lower

    def plan(self, spare: float = 0.0) -> Plan:
        allowed = max(spare, self._engine.negligible / 2) / max(1, len(self._envelopes))
        pairs = [p for at, e in self._envelopes.items() for p in e.simplified(allowed).signals(at)]
        pairs = pairs or [(Signal(()), self._next_set.plans[0])]
        signals, successors = zip(*pairs, strict=True)
        alpha = self._model.regress(signals, [plan.alpha for plan in successors])
        return Plan(self._action, signals, successors, alpha, self._key)

    def most_uncertain(self, allowed: float) -> BeliefNode | None:
        """A cell is split where its core explains too little of its gap."""
        has_split = False
        while open_cells := [cell for cell in self._cells if cell.splits < _MOST_SPLITS]:
            self._engine.budget.poll()
            cell = max(open_cells, key=lambda cell: self._gap(cell) - allowed * cell.mass)
            if self._gap(cell) <= allowed * cell.mass:
                return None
            child = cell.child or self._make_child(cell)
            is_final = has_split or cell.low == cell.high
            if child and (is_final or self._explains_gap(cell, child, allowed)):
                return child
            self._split(cell)
            has_split = True
        return None

    def sampled(self, share: float) -> BeliefNode | None:
        ends = np.cumsum([cell.mass for cell in self._cells])
        place = int(np.searchsorted(ends, share * ends[-1:].sum(), side="right"))
        return next((cell.child or self._make_child(cell) for cell in self._cells[place:]), None)

    def _explains_gap(self, cell: _Cell, child: BeliefNode, allowed: float) -> bool:
        allowed -= UNCLAIMED * self._engine.negligible
        is_large = child.gap > allowed and 2 * child.gap * cell.mass >= self._gap(cell)
        return is_large or not child.best.is_active or not child.action_nodes

    def _gap(self, cell: _Cell) -> float:
        if cell.lower is None:
            cell.lower = self._envelopes[cell.positions].value(cell.low, cell.high)
        return cell.upper - cell.lower if cell.upper > cell.lower else 0.0

    def _tighten(self, cell: _Cell) -> None:
        gains = cell.core * np.array(cell.child.gains()) if cell.child and cell.core else cell.gains
        if cell.upper == math.inf or (gains > cell.gains).any():
            cell.gains = np.maximum(cell.gains, gains)
            precision = self._engine.negligible / 64 * float(cell.rows[-1].mean())
            mean = mean_of_maximum(cell.rows[:-1] - cell.gains[:, None], precision)
            cell.upper = min(cell.upper, cell.width * mean)

    def _make_child(self, cell: _Cell) -> BeliefNode | None:
        """Make the node of the cell's core or, if splitting gave it none, of its mean belief."""
        engine, place = self._engine, (cell.positions, cell.low, cell.high)
        is_point = cell.low == cell.high
        weight: Xadd = (self._model.between if is_point else self._model.least_likelihood)(*place)
        core = self._model.mass(self._belief, weight)
        if is_point or core * cell.width >= _LEAST_CORE * cell.mass:
            cell.core = to_double(core)
        elif cell.splits < _SPLITS_FOR_A_CORE:
            return None
        else:
            weight = self._model.between(*place)
        belief = self._model.posterior(self._belief, weight)
        assert belief
        child = cell.child = engine.belief_node(belief, self._next_set.steps)
        regions = self._envelopes[cell.positions].within(cell.low, cell.high)
        for plan in dict.fromkeys(plan for _, plan in regions):
            child.offer(plan, engine.mean(plan.alpha, child.belief))
        self._tighten(cell)
        return child

    def _split(self, cell: _Cell) -> None:
        middle = (cell.low + cell.high) / 2
        pairs = zip([(cell.low, middle), (middle, cell.high)], halves(cell.rows), strict=True)
        parts = [_Cell(cell.positions, *x, rows, cell.gains, cell.splits + 1) for x, rows in pairs]
        for part in parts:
            self._tighten(part)
        place = self._cells.index(cell)
        self._cells[place : place + 1] = parts
        self._engine.splits += 1

    @cached_property
    def _cells(self) -> list[_Cell]:
        bounds = self._engine.action_bounds(self._next_set.steps)
        initial = [self._model.measures(self._belief, f) for f in bounds]
        cells: list[_Cell] = []
        for at, envelope in self._envelopes.items():
            cells += _first_cells(at, [*[each[at] for each in initial], envelope.mass])
        return cells


def _first_cells(positions: tuple[int, ...], measures: list[Measure]) -> Iterator[_Cell]:
    """Cut the line into cells in which each measure is one polynomial. The last is the mass."""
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
