"""Heuristic search value iteration (Smith and Simmons 2005), over any engine.

A trial follows the action with the highest upper bound, and the observation whose gap weighs most,
until the gap is small for its depth. Then it backs both bounds up along its path.
"""

import math
from typing import Any, NamedTuple

from planner.pomdp.engine import Engine
from planner.pomdp.plans import UNCLAIMED, Fan, Plan, Point

_AMBITION = 0.5  # a trial seeks to leave this share of the first belief's gap
_VISITS_PER_SWEEP = 1.0
_KEPT_TO_SIMPLIFY = 0.15  # of the tolerance
_ROUNDING_GAP = 1000  # times the slack; a wider gap that stays open is no matter of rounding


class Progress(NamedTuple):
    trials: int
    lower: float
    upper: float


class Search:
    def __init__(self, engine: Engine[Any, Any], belief: Any, steps: float) -> None:
        self.engine = engine
        self.root = root = engine.point(belief, steps)
        self.trials = self.backups = 0
        self._met: dict[Point, None] = {}
        self._swept_at = 0  # backups
        self._has_moved = True
        for plan in root.shelf.plans:
            lower = engine.mean(plan.alpha, belief)
            if not root.plan or lower > root.lower + engine.negligible:
                root.offer(plan, lower)

    @property
    def plan(self) -> Plan:
        return self.root.best

    @property
    def widest_gap(self) -> float:
        """That meets the tolerance, once rounding is counted."""
        slack = self.engine.slack
        return max(self.engine.objective.tolerance - 2 * slack, slack)

    @property
    def target(self) -> float:
        return self.widest_gap * (1 - _KEPT_TO_SIMPLIFY * self.engine.is_coarse)

    @property
    def is_done(self) -> bool:
        is_last = self.root.shelf.steps == 1 or self.engine.discount == 0
        return is_last or self.root.gap <= self.target or not self._has_moved

    @property
    def is_stuck(self) -> bool:
        return (
            not self._has_moved
            and self.root.gap > self.widest_gap + _ROUNDING_GAP * self.engine.slack
        )

    def progress(self) -> Progress:
        slack = self.engine.slack
        return Progress(self.trials, self.root.lower - slack, max(self.root.uppers) + slack)

    def trial(self) -> None:
        engine, gap = self.engine, self.root.gap
        allowed = max(self.target, _AMBITION * gap if gap < math.inf else 0)
        deepest = 2 * engine.scale if engine.objective.horizon == math.inf else math.inf
        self._has_moved, splits = False, engine.splits
        path: list[Point] = []
        point: Point | None = self.root
        while point:
            engine.budget.poll()
            path.append(point)
            fan = self._tighten(point)
            if point.gap <= allowed or allowed > deepest or point.shelf.steps == 2:
                break
            allowed -= engine.negligible  # that the point may leave unclaimed
            if max(point.uppers) - fan.lower() <= allowed:
                break
            allowed /= engine.discount
            point = fan.widest(allowed)
            allowed -= UNCLAIMED * engine.negligible
            self._has_moved |= bool(point and not point.fans)
        for point in reversed(path):
            engine.budget.poll()
            self._tighten(point)
            self._improve(point)
        self._has_moved |= engine.splits > splits
        self.trials += 1
        self.backups += len(path)
        self._met.update(dict.fromkeys(path))
        if self.backups - self._swept_at > _VISITS_PER_SWEEP * len(self._met):
            self._sweep()

    def simplify(self) -> None:
        """Spend what is left of the tolerance on fewer regions of the first reading."""
        root, engine = self.root, self.engine
        if engine.is_coarse and self.plan.signals and root.lower > -math.inf:
            least = min(root.lower, max(root.uppers) - self.widest_gap)
            fan = self.fan(root, self.plan.action)
            plan = fan.plan(0.99 * (fan.lower() - least))
            if (lower := engine.mean(plan.alpha, root.belief)) >= least:
                root.plan, root.lower = plan, lower

    def fan(self, point: Point, action: int) -> Fan:
        if action not in point.fans:
            point.fans[action] = self.engine.fan(point, action)
        return point.fans[action]

    def _sweep(self) -> None:
        """Where many paths lead to few beliefs, backing each up once spreads news fastest."""
        for point in sorted(reversed(self._met), key=lambda point: point.shelf.steps):
            self.engine.budget.poll()
            if point.gap > self.engine.negligible:
                self._tighten(point)
                self._improve(point)
                self.backups += 1
        self._swept_at = self.backups

    def _tighten(self, point: Point) -> Fan:
        """Back up the upper bounds, as far as they can be the highest. Gives that action's fan."""
        uppers, fresh = point.uppers, set()
        while (action := uppers.index(max(uppers))) not in fresh:
            fresh.add(action)
            if (upper := self.fan(point, action).upper()) < uppers[action]:
                uppers[action], self._has_moved = upper, True
        point.shelf.learn(point)
        return point.fans[action]

    def _improve(self, point: Point) -> None:
        """Back up the lower bound, with the actions that may beat it."""
        shelf, uppers, best, most = point.shelf, point.uppers, None, point.lower
        noise = self.engine.negligible
        for action in sorted(self.engine.actions, key=uppers.__getitem__, reverse=True):
            if uppers[action] <= most + noise:
                break
            if (lower := (fan := self.fan(point, action)).lower()) > most + noise:
                best, most = fan, lower
        if best:
            plan = best.plan()
            point.offer(plan, self.engine.mean(plan.alpha, point.belief))
            self._has_moved = True
        if point.plan and not point.plan.is_shelved:
            shelf.discard(self.engine.dominated(shelf.plans, point.plan))
            shelf.add(point.plan)
            self._has_moved = True
        if point.plan:
            point.plan.is_used = True
