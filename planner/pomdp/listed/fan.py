"""One action at one belief over a block of listed states."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from planner._kernel import Sawtooth, TransitionBlock
from planner.pomdp.finite import LEAST_CHANCE, FiniteFan, Vector
from planner.pomdp.plans import Plan, Point, Shelf
from planner.solution.graph import Signal

if TYPE_CHECKING:
    from planner.pomdp.listed.engine import ListedEngine

_MOST_INTERPOLATED = 12  # of an exit's likeliest branches; the others make do with the ceilings


class Belief(NamedTuple):
    block: int
    chances: Vector


class Way(NamedTuple):
    passage: TransitionBlock
    block: int  # that it leads to
    branches: slice


class Move(NamedTuple):
    """One action from one block."""

    reward: Vector
    ways: Sequence[Way]
    signals: Sequence[Signal]

    def way_of(self, branch: int) -> Way:
        return next(way for way in self.ways if branch < way.branches.stop)

    def posterior(self, chances: Vector, branch: int) -> Belief | None:
        way = self.way_of(branch)
        joint = way.passage.joint(chances, branch - way.branches.start)
        if not (mass := joint.sum()):
            return None
        joint /= mass
        return Belief(way.block, np.maximum(joint, LEAST_CHANCE, out=joint, where=joint > 0))


def expected(f: Vector, chances: Vector, may_be_infinite: bool = True) -> float:
    return float((np.where(chances > 0, f, 0.0) if may_be_infinite else f) @ chances)


class ListedShelf(Shelf):
    def __init__(self, block: int, steps: float, ceilings: Vector, span: float) -> None:
        super().__init__(block, steps)
        self.ceilings = ceilings  # a column for each action
        self.matrix = np.empty((len(ceilings), 2 * ceilings.shape[1]))  # a column for each plan
        self.sawtooth = Sawtooth(ceilings, span)
        self.points: dict[int, Point] = {}

    def add(self, plan: Plan) -> None:
        super().add(plan)
        if (count := len(self.plans)) > self.matrix.shape[1]:
            wider = np.empty((len(self.matrix), count + count // 2))
            wider[:, : count - 1] = self.matrix
            self.matrix = wider
        self.matrix[:, count - 1] = plan.alpha

    def keep(self, places: list[int]) -> None:
        super().keep(places)
        self.matrix[:, : len(places)] = self.matrix[:, places]

    def learn(self, point: Point) -> None:
        self.sawtooth.tighten(point.number, point.uppers)


class ListedFan(FiniteFan):
    __slots__ = ("_chances", "_engine", "_move", "_reward", "_shelves", "_since", "_steps")

    def __init__(self, engine: "ListedEngine", point: Point, action: int) -> None:
        self._engine, self._steps = engine, point.shelf.steps - 1
        self._chances = chances = point.belief.chances
        self._move = move = engine.move(point.belief.block, action)
        self._reward = expected(move.reward, chances, engine.banned[action])
        self._shelves = engine.shelves_after(point.shelf, action)
        self._since = [0, -1] * len(move.ways)  # for each, the clocks of its plans and its points
        self.action, self.signals, self.place = action, move.signals, point.shelf.place
        self.masses = np.concatenate(
            [w.passage.masses(chances) for w in move.ways] or [np.zeros(0)]
        )
        self.open_bounds()
        self.choices = []
        for way, shelf in zip(move.ways, self._shelves, strict=True):
            self.choices += shelf.plans[:1] * (way.branches.stop - way.branches.start)

    def upper(self) -> float:
        for i, (way, shelf) in enumerate(zip(self._move.ways, self._shelves, strict=True)):
            since, uppers = self._since[2 * i + 1], self.uppers[way.branches]
            if since < 0 and len(uppers) > _MOST_INTERPOLATED:
                uppers[:] = self.lowers[way.branches]
                self._raise(way, shelf.ceilings, 0, shelf.ceilings.shape[1], uppers)
            if since < shelf.sawtooth.clock:
                picked = self._interpolated(way)
                way.passage.lower_to(self._chances, shelf.sawtooth, max(0, since), picked, uppers)
                self._since[2 * i + 1] = shelf.sawtooth.clock
        return self._total(self.uppers)

    def lower(self) -> float:
        for i, (way, shelf) in enumerate(zip(self._move.ways, self._shelves, strict=True)):
            if (since := self._since[2 * i]) == shelf.clock:
                continue
            self._since[2 * i], plans = shelf.clock, shelf.plans
            begin, lowers = shelf.first_since(since), self.lowers[way.branches]
            winners = self._raise(way, shelf.matrix, begin, len(plans), lowers)
            for branch, place in enumerate(winners, way.branches.start):
                if place >= 0:
                    self.choices[branch] = plans[place]
                    plans[place].is_used = True
        return self._total(self.lowers)

    def posterior(self, branch: int) -> Belief:
        belief = self._move.posterior(self._chances, branch)
        assert belief
        return belief

    def point_after(self, branch: int) -> Point:
        return self._engine.point(self.posterior(branch), self._steps)

    def regress(self, alphas: Sequence[Vector]) -> Vector:
        future = np.zeros(len(self._chances))
        for way in self._move.ways:
            own = alphas[way.branches]
            distinct = {id(alpha): alpha for alpha in own}
            numbers = {key: number for number, key in enumerate(distinct)}
            future += way.passage.regress([*distinct.values()], [numbers[id(f)] for f in own])
        return self._move.reward + self._engine.discount * future

    def stand_in(self, branch: int) -> int:
        branches = self._move.way_of(branch).branches
        return int(branches.start + self.masses[branches].argmax())

    def _raise(self, way: Way, matrix: Vector, begin: int, end: int, values: Vector) -> list[int]:
        winners = np.empty(len(values), np.int32)
        has_risen = way.passage.raise_to(self._chances, matrix, begin, end, values, winners)
        return winners.tolist() if has_risen else []

    def _interpolated(self, way: Way) -> list[int]:
        masses, first = self.masses[way.branches], way.branches.start
        if len(masses) <= _MOST_INTERPOLATED:
            return [i for i, mass in enumerate(masses.tolist()) if mass > 0]
        likeliest = np.argsort(-masses, kind="stable")[:_MOST_INTERPOLATED].tolist()
        explored = [i - first for i in self.children if first <= i < way.branches.stop]
        return [i for i in {*likeliest, *explored} if masses[i] > 0]

    def _total(self, futures: Vector) -> float:
        return self._reward + self._engine.discount * float(sum(futures.tolist()))
