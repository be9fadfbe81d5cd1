"""`--approx` on XADDs: how much error each backup gets, and when it is spent on staying linear."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from planner.diagrams.algebra import F, ValueBounds
from planner.mdp.approximation import Exact, TargetError, largest_value
from planner.mdp.backups import Bellman, Choice
from planner.mdp.bellman.xadd import XaddBellman
from planner.mdp.iterate import Iterate, Start
from planner.mdp.solver import Task
from planner.model.limits import MOST_STEPS
from planner.runtime.errors import BeyondCalculus


class Tuning(NamedTuple):
    """Work is counted in steps of the kernel, of which a core does about 500,000 in a second."""

    share: float = 0.95  # of the allowed error, which all backups together may spend
    share_for_ever: float = 0.2  # the same at an infinite horizon, where convergence needs the rest
    share_of_the_gap: float = 0.05  # that is left to converge, which they may spend there at least
    trust_in_growth: float = 0.5  # the share of its last growth that the value is expected to keep
    least_share: float = 0.02  # of an even part, which a backup gets even if all is spent
    size_worth_merging: int = 50  # below this, a backup is too quick to be worth an error
    work_worth_planes: float = 3e5  # of the remaining backups, for several real variables
    work_worth_an_early_stop: float = 4e4
    size_worth_a_restart: int = 200  # of a value with curved tests
    worthwhile: float = 2.2  # by which planes must shrink a diagram, as their jumps cost work later


TUNING = Tuning()

_PILOT_BACKUPS, _REFINEMENT = 6, 16


@dataclass
class Findings:
    """What earlier attempts have shown."""

    # A lower bound on the largest optimal value, for the whole horizon:
    largest: float | None = None
    needs_planes: bool = False  # an exact backup has left the class
    lacks_planes: bool = False  # no planes were found that are close enough


class Linearisation(TargetError):
    """One attempt. The first keeps curved leaves, and only merges. If its backups leave their class,
    the next starts anew, and replaces what is curved by planes before each maximum."""

    def __init__(
        self, task: Task, bellman: XaddBellman, findings: Findings, caution: float | None
    ) -> None:
        """`caution` scales the errors of an attempt with planes, and is None for one without."""
        super().__init__(task, bellman, may_merge=True)
        self._xadds, self._findings = bellman, findings
        self._has_planes = caution is not None and bellman.can_linearise
        self._caution = caution or 1.0
        self._is_too_curved = False
        self._last_seen = 0, 0.0  # a number of steps, and the largest value with that many to go

    def is_needed(self) -> bool:
        return not (self._has_planes and self._findings.lacks_planes)

    def before_backups(self, first: Start) -> None:
        """Nothing tells the scale of the first backup's error but coarser runs of that backup."""
        bellman, value = self._xadds, first.value
        bellman.offer(0.0)
        bellman.has_planes = self._has_planes
        if not self._has_planes:
            return
        error = bellman.reward_scale
        for _ in range(0 if first.steps or self._findings.largest else _PILOT_BACKUPS):
            bellman.offer(error := error / _REFINEMENT)
            value = bellman.backup(first.value, 1, Choice.GREEDY).after
            if largest_value(value) >= value.slack:
                break
        bellman.offer(self._step_error(value, first.steps, first.value.slack))

    def after_backup(self, last: Iterate) -> ValueBounds[Any]:
        value, bellman = last.value, self._xadds
        bellman.offer(0.0)
        self.has_merged |= last.backup.spent > 0
        if last.steps == self._criterion.horizon:
            return value
        size, parts = value.size(), value.lower.parts
        if size >= TUNING.size_worth_a_restart and bellman.can_linearise:
            self._is_too_curved = any(part.degrees()[0] > 1 for part in parts)
            if self._is_too_curved:
                raise BeyondCalculus("its curved tests multiply")
        is_line = all(len(part.support()[1]) <= 1 for part in parts)
        is_large = size >= TUNING.size_worth_merging
        if is_line:  # chords are cheap, and a backup that used them has merged already
            offers = is_large or self.has_merged
            merges = offers and not last.backup.spent
        else:
            offers, merges = False, is_large and self._work_left(last) >= TUNING.work_worth_planes
        offers = self._has_planes or (offers and bellman.can_linearise)
        if not (merges or offers):
            return value
        if self._criterion.horizon == math.inf and last.residual < math.inf:
            error = self._lasting_error(self._criterion.optimal_value(last))
        else:
            error = self._step_error(value, last.steps, value.slack)
        if merges:
            error /= 1 + (last.backup.spent > 0)
            merged = bellman.states.algebra.simplified(value, error)
            if merged.size() * (1 if is_line else TUNING.worthwhile) < size:
                self.has_merged, value = True, merged
        bellman.offer(error * offers)
        return value

    def is_done(self, last: Iterate) -> bool:
        if self._can_stop_early(last):
            return True
        if not self._criterion.is_done(last, self._tolerance):
            return False
        if self._criterion.horizon < math.inf or not self.has_merged:
            return True
        optimal = self._criterion.optimal_value(last)
        if optimal.error() <= self._allowed(largest_value(optimal)) or self._caution < 1e-3:
            return True
        # The errors have stalled the run. Smaller ones go on from here, and discount them away.
        self._caution, last.stall = self._caution / 4, (math.inf, 0)
        return False

    def _tolerance(self, value: ValueBounds[Any]) -> float:
        return TUNING.share * self._allowed(largest_value(value))

    def _work_left(self, last: Iterate) -> float:
        criterion = self._criterion
        return self._xadds.work * criterion.weight_of(criterion.horizon - last.steps)

    def _can_stop_early(self, last: Iterate) -> bool:
        """Whether the last change proves enough about the costly backups that remain."""
        criterion, states = self._criterion, self._xadds.states
        is_costly = self._work_left(last) >= TUNING.work_worth_an_early_stop
        if not (is_costly and states.serve_later_steps and criterion.horizon <= MOST_STEPS):
            return False
        # The changes of the two extremes are cheap to find, and they are among all changes.
        ends = [states.algebra.finite_range(each.lower) for each in last.backup[:2]]
        low, high = (after - before for before, after in zip(*ends, strict=True))
        ahead = criterion.discount * criterion.weight_of(criterion.horizon - last.steps)
        largest = max(map(abs, ends[1])) + ahead * max(abs(low), abs(high))
        if ahead * abs(high - low) / 2 > self._allowed(largest) or last.residual == math.inf:
            return False
        optimal = criterion.optimal_value(last)
        return optimal.error() < TUNING.share * self._allowed(largest_value(optimal))

    def finish(self, value: ValueBounds[F]) -> ValueBounds[F] | None:
        self._findings.largest = largest_value(value)
        return super().finish(value)

    def gives_way(self) -> bool:
        findings = self._findings
        if self._has_planes:
            findings.lacks_planes = True
            return not findings.needs_planes
        findings.needs_planes = not self._is_too_curved
        return self._xadds.can_linearise

    def _lasting_error(self, optimal: ValueBounds[Any]) -> float:
        """The error for one step of an infinite horizon. Only the last backup enters the bounds,
        so those before it may be as coarse as the value is still far from the optimal one."""
        allowed = TUNING.share_for_ever * self._allowed(largest_value(optimal))
        error = max(allowed, TUNING.share_of_the_gap * optimal.error())
        return self._caution * error / self._criterion.weight_of(math.inf)

    def _step_error(self, value: ValueBounds[Any], steps: int, slack: float) -> float:
        """The error for one step, with this many done. The promise is a share of the largest final
        value, which is not known yet. An even part of what is expected is spent, but never more
        than half of what the value so far would allow."""
        criterion, largest = self._criterion, self._findings.largest or largest_value(value)
        left = criterion.horizon - steps
        weight, whole = criterion.weight_of(left), criterion.weight_of(criterion.horizon)
        least = (
            TUNING.least_share * self._allowed(largest or self._xadds.reward_scale / 1e3) / whole
        )
        if left == math.inf:
            return self._caution * max(least, TUNING.share_for_ever * self._allowed(largest))
        (then, before), now = self._last_seen, max(1, steps)
        growth = min(largest / now, max(0.0, largest - before) / max(1, now - then))
        self._last_seen = steps, largest
        expected = largest + TUNING.trust_in_growth * growth * weight * (not self._findings.largest)
        spare, spare_now = (
            TUNING.share * self._allowed(each) - criterion.discount**left * slack
            for each in (expected, largest)
        )
        error: float = min(spare / weight, spare_now / min(2, weight))
        return self._caution * max(least, error)


def linearisations(task: Task, bellman: Bellman) -> list[Exact]:
    """The attempts of `--approx` on XADDs, in turn. The last has exact backups."""
    assert isinstance(bellman, XaddBellman)
    findings = Findings()
    attempts = [Linearisation(task, bellman, findings, caution) for caution in (None, 1.0, 0.25)]
    return [*attempts, TargetError(task, bellman, may_merge=False)]
