"""The rule by which a solver gives way to another under a time limit.

A solver has its share of the time in any case. After that it goes on only while it is on course,
which means that its remaining steps would end in time if each took as long as the last one.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from planner.runtime.driver import Progress
from planner.runtime.limits import Limits

T = TypeVar("T")


class Share(NamedTuple):
    """What a solver may take. All but `least_limit` are fractions of the time limit."""

    total: float = 0.5
    least_step: float = 0  # which each step may take, even after the total
    most_step: float = 1  # which no step may exceed if many must follow, unless it is on course
    quick_step: float = 0  # a step that takes no longer counts as being on course
    least_limit: float = 1  # in seconds; a shorter limit is not shared


WHOLE = Share(least_limit=math.inf)
"""The share of a solver that does not give way."""


class Tuning(NamedTuple):
    # Before the anytime solver:
    finite_backups: Share = Share(quick_step=0.01)
    # Before the grid:
    xadd_backups: Share = Share(least_limit=3)
    # Before policy search:
    joint_actions: Share = Share(most_step=0.15)
    real_solver: Share = Share(most_step=0.15)
    grid: Share = Share(total=0, least_step=0.3)
    finite_solver: Share = Share(total=0.8, least_step=0.3)
    first_belief_step: Share = Share(total=0.8, least_limit=8)  # which takes seconds to prepare

    few_steps: int = 3
    seconds_for_a_step: float = 2  # below which `most_step` does not fall
    slowdown: float = 4  # of a step over the last one, that is awaited while on course
    trial_parts: int = 20  # the first steady step is expected to take one such part of the time
    least_duration: float = 0.01  # of the limit, which the last step counts as having taken


TUNING = Tuning()


class Turn:
    """A solver's use of its share, from now on. Its work raises `GaveWay` when the turn is over."""

    def __init__(self, limits: Limits, share: Share, steps_left: float = math.inf) -> None:
        self.share, self.steps_left = share, steps_left
        self.duration = math.inf  # of the last step, or the mean of the steady ones
        self.is_steady, self._steady_steps, self._steady_seconds = False, 0, 0.0
        self._limits, self._seconds = limits, limits.seconds_left

    @property
    def is_on_course(self) -> bool:
        return self.steps_left * self.duration < self._limits.seconds_left

    @property
    def used(self) -> float:
        """The fraction of the time that has passed."""
        return 1 - self._limits.seconds_left / self._seconds if 0 < self._seconds < math.inf else 0

    def become_steady(self) -> None:
        """All further steps cost about the same, unlike the last one. So the next counts as being
        on course, and from then on their mean duration decides."""
        self.is_steady = True
        if self.steps_left < math.inf:
            steps = max(self.steps_left + 1, TUNING.trial_parts)
            self.duration = min(self.duration, self._limits.seconds_left / steps)

    def patience(self) -> float:
        """The seconds that the next step may take."""
        share, seconds = self.share, self._seconds
        if not share.least_limit <= seconds < math.inf:
            return math.inf
        allowed, last = share.total - self.used, self.duration / seconds
        if self.steps_left > TUNING.few_steps:
            allowed = min(allowed, max(share.most_step, TUNING.seconds_for_a_step / seconds))
        if self.is_on_course or last <= share.quick_step:
            allowed = max(allowed, TUNING.slowdown * max(last, TUNING.least_duration))
        if self.is_on_course and self.is_steady:  # then a slow step may use all the time to spare
            spare = self._limits.seconds_left - (self.steps_left - 1) * self.duration
            allowed = max(allowed, spare / seconds)
        return max(allowed, share.least_step) * seconds

    def run(self, work: Callable[[], T]) -> T:
        return self._limits.within(self.patience(), work)

    def steps(
        self, steps: Iterator[Progress], steps_left: Callable[[Progress], float]
    ) -> Iterator[Progress]:
        """The steps of the solver. What it does after the last one is not interrupted."""
        take, started = partial(next, steps, None), time.monotonic()
        progress = self.run(take)
        while progress:
            self.duration, self.steps_left = time.monotonic() - started, steps_left(progress)
            if self.is_steady:
                self._steady_steps += 1
                self._steady_seconds += self.duration
                self.duration = self._steady_seconds / self._steady_steps
            started = time.monotonic()
            yield progress
            progress = take() if progress.is_last else self.run(take)
