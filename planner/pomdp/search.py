"""Heuristic search value iteration (Smith and Simmons 2005), over any engine.

A *probe* follows the action with the highest upper bound, and the observation whose gap weighs most,
until the gap is small for its depth. While the upper bound is loose, that may miss the beliefs that
a good policy meets. So a *walk* mostly follows the policy, with observations drawn by their chances.
Either backs the bounds up along its path.
"""

import math
import random
from typing import Any

from planner.pomdp.engine import Engine
from planner.pomdp.plans import UNCLAIMED, Fan, Plan, Point
from planner.runtime.driver import Progress

_AMBITION = 0.5  # a probe seeks to leave this share of the first belief's gap
_WALK_ENDS_AT = 0.05  # of that gap
_OPTIMISM = 0.4  # the chance that a step of a walk follows the upper bound
_WALKS_PER_PROBE = 0.1, 4.0  # the least and the most, in backups
_MEMORY = 0.9  # what is left of a trial's record after the next of its kind
_KEPT_TO_SIMPLIFY = 0.15  # of the tolerance
_ROUNDING_GAP = 1000  # times the slack; a wider gap that stays open is no matter of rounding


class _Yield:
    """How much of the first belief's gap one kind of trial has lately closed with each backup."""

    def __init__(self) -> None:
        self._closed = self._backups = 0.0

    def record(self, closed: float, backups: int) -> None:
        self._closed = _MEMORY * self._closed + (closed if math.isfinite(closed) else 0.0)
        self._backups = _MEMORY * self._backups + backups

    @property
    def rate(self) -> float:
        return self._closed / (self._backups + 1)


class Search:
    def __init__(self, engine: Engine[Any, Any], belief: Any, steps: float) -> None:
        self.engine = engine
        self.root = root = engine.point(belief, steps)
        self.trials = self.backups = 0
        self._has_moved = True  # in the last probe, or since
        self._met: dict[Point, None] = {}
        self._probed = 0  # backups since the last sweep
        self._walking = 0.0  # backups that are due
        self._probes, self._walks = _Yield(), _Yield()
        self._random = random.Random(0)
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
        return max(self.engine.criterion.tolerance - 2 * slack, slack)

    @property
    def target(self) -> float:
        return self.widest_gap * (1 - _KEPT_TO_SIMPLIFY * self.engine.is_coarse)

    @property
    def is_done(self) -> bool:
        is_last = self.root.shelf.steps == 1 or self.engine.discount == 0
        return is_last or self.root.gap <= self.target or not self._has_moved

    @property
    def is_stuck(self) -> bool:
        excess = self.root.gap - self.widest_gap
        return not self._has_moved and excess > _ROUNDING_GAP * self.engine.slack

    def progress(self) -> Progress:
        trials, slack = self.trials, self.engine.slack
        lower, upper = self.root.lower - slack, max(self.root.uppers) + slack
        line = f"trial {trials}  lower {lower:.7g}  upper {upper:.7g}  Ctrl-C keeps the result"
        return Progress(trials, lambda: line, False, lower, upper)

    def trial(self) -> None:
        """Each kind gets backups in proportion to what it achieves with them."""
        gap, is_walk = self.root.gap, self._walking > 0
        path = self._walk() if is_walk else self._probe()
        (self._walks if is_walk else self._probes).record(gap - self.root.gap, len(path))
        self.trials += 1
        self.backups += len(path)
        if is_walk:
            self._walking -= len(path)
            return
        least, most = _WALKS_PER_PROBE
        ratio = self._walks.rate / self._probes.rate if self._probes.rate else least
        self._walking += len(path) * min(most, max(least, ratio))
        self._met.update(dict.fromkeys(path))
        self._probed += len(path)
        if self._probed > len(self._met) * 2:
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

    def _probe(self) -> list[Point]:
        engine, gap = self.engine, self.root.gap
        allowed = max(self.target, _AMBITION * gap if gap < math.inf else 0)
        deepest = 2 * engine.scale if engine.criterion.horizon == math.inf else math.inf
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
        return path

    def _walk(self) -> list[Point]:
        """It spends nothing on upper bounds."""
        engine, least = self.engine, _WALK_ENDS_AT * self.root.gap
        path: list[Point] = []
        point: Point | None = self.root
        while point and engine.discount ** len(path) * min(point.gap, 2 * engine.scale) > least:
            engine.budget.poll()
            path.append(point)
            if point.shelf.steps == 2:
                break
            is_hopeful = self._random.random() < _OPTIMISM
            action = point.uppers.index(max(point.uppers)) if is_hopeful else point.best.action
            (fan := self.fan(point, action)).lower()
            point = fan.drawn(self._random.random())
        for point in reversed(path):
            engine.budget.poll()
            self._improve(point)
        return path or [self.root]

    def _sweep(self) -> None:
        """Where many paths lead to few beliefs, backing each up once spreads news fastest."""
        latest_first = list(reversed(self._met))
        for point in sorted(latest_first, key=lambda point: point.shelf.steps):
            self.engine.budget.poll()
            if point.gap > self.engine.negligible:
                self._tighten(point)
                self._improve(point)
                self.backups += 1
        self._probed = 0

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
        engine, shelf, uppers = self.engine, point.shelf, point.uppers
        best, most = None, point.lower
        for action in sorted(engine.actions, key=uppers.__getitem__, reverse=True):
            if uppers[action] > most + engine.negligible:
                lower = (fan := self.fan(point, action)).lower()
                best, most = (fan, lower) if lower > most + engine.negligible else (best, most)
        if best:
            plan = best.plan()
            point.offer(plan, engine.mean(plan.alpha, point.belief))
            self._has_moved = True
        if not point.best.is_shelved:
            shelf.discard(engine.dominated(shelf.plans, point.best))
            shelf.add(point.best)
            self._has_moved = True
        point.best.is_used = True
