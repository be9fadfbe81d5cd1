"""One action at one belief that is a diagram."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from planner.diagrams.manager import Add
from planner.pomdp.diagrams.filtering import beyond, indicator
from planner.pomdp.finite import FiniteFan
from planner.pomdp.plans import Point, Shelf
from planner.solution.graph import Signal

if TYPE_CHECKING:
    from planner.pomdp.diagrams.engine import DiagramEngine

_MOST_POINTS_COMPARED = 16  # the latest ones, as each comparison is a product of diagrams


class DiagramShelf(Shelf):
    """Its upper bound is the sawtooth of kernel/pomdp/sawtooth.hpp, on diagrams."""

    def __init__(self, steps: float) -> None:
        super().__init__(0, steps)
        self.lessons = 0
        self._recent: dict[Point, tuple[int, Add, Add]] = {}

    def learn(self, point: Point) -> None:
        if known := self._recent.pop(point, None):
            _, inverse, outside = known
        else:
            leaves = point.belief.leaves()
            inverse = point.belief.relabel(1 / np.where(leaves > 0, leaves, math.inf))
            outside = point.belief.relabel(np.where(leaves > 0, 0, math.inf))
        self.lessons += 1
        self._recent[point] = self.lessons, inverse, outside
        if len(self._recent) > _MOST_POINTS_COMPARED:
            del self._recent[next(iter(self._recent))]

    def tighten(self, joint: Add, tops: list[float], uppers: list[float], since: int) -> None:
        """`tops` are the sums of the ceilings under `joint`, and `uppers` its bounds so far."""
        for point, (time, inverse, outside) in self._recent.items():
            is_news = time > since and max(gains := point.gains()) > 0
            if is_news and (share := (joint * inverse + outside).bounds()[0]):
                bounds = [top - share * gain for top, gain in zip(tops, gains, strict=True)]
                uppers[:] = map(min, uppers, bounds)


class DiagramFan(FiniteFan):
    def __init__(self, engine: "DiagramEngine", point: Point, action: int) -> None:
        self._engine, self.action, self.place = engine, action, point.shelf.place
        self._reward = engine.reward(point.belief, action)
        self._shelf = shelf = engine.shelf(0, point.shelf.steps - 1)
        branches = engine.filter(action).branches(engine.filter(action).joint(point.belief))
        self._joints = list(branches.values())
        self.signals = tuple(map(Signal, branches))
        self.masses = np.array(list(map(engine.mass, self._joints)))
        self.open_bounds()
        self.choices = shelf.plans[:1] * len(branches)
        ceilings = engine.ceilings(shelf.steps)
        self._tops = [[engine.mean(f, joint) for f in ceilings] for joint in self._joints]
        self._bounds = [tops[:] for tops in self._tops]
        self._plans_since = self._lessons_since = 0

    def upper(self) -> float:
        shelf = self._shelf
        assert isinstance(shelf, DiagramShelf)
        for branch, (joint, bounds) in enumerate(zip(self._joints, self._bounds, strict=True)):
            shelf.tighten(joint, self._tops[branch], bounds, self._lessons_since)
            self.uppers[branch] = min(self.uppers[branch], max(bounds))
            if child := self.children.get(branch):
                known = self.masses[branch] * max(child.uppers)
                self.uppers[branch] = min(self.uppers[branch], known)
        self._lessons_since = shelf.lessons
        return self._reward + self._engine.discount * float(self.uppers.sum())

    def lower(self) -> float:
        for plan in self._shelf.plans[self._shelf.first_since(self._plans_since) :]:
            for branch, joint in enumerate(self._joints):
                if (value := self._engine.mean(plan.alpha, joint)) > self.lowers[branch]:
                    self.lowers[branch], self.choices[branch], plan.is_used = value, plan, True
        self._plans_since = self._shelf.clock
        return self._reward + self._engine.discount * float(self.lowers.sum())

    def posterior(self, branch: int) -> Add:
        return self._engine.normalised(self._joints[branch])

    def point_after(self, branch: int) -> Point:
        return self._engine.point(self.posterior(branch), self._shelf.steps)

    def regress(self, alphas: Sequence[Any]) -> Any:
        """An observation that the belief rules out goes with the signal before it, or the first."""
        manager, observations = self._engine.manager, self._engine.model.observations
        regions: dict[int, tuple[Add, Any]] = {}
        rest = manager.one
        for branch in reversed(range(len(alphas))):
            onwards = manager.one
            pairs = zip(observations, self.signals[branch].positions, strict=True)
            for variable, position in reversed(list(pairs)) if branch else ():
                onwards *= indicator(manager, variable, position)
                onwards += beyond(manager, variable, position)
            region, _ = regions.get(id(alphas[branch]), (manager.zero, None))
            regions[id(alphas[branch])] = region + rest * onwards, alphas[branch]
            rest = 1 - onwards
        return self._engine.regress(self.action, list(regions.values()))
