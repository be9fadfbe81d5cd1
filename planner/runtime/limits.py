"""Limits on time and memory.

The kernel's `Budget` refuses an allocation before it is made, so a solver can try something
smaller. A timer watches over all other work, such as reading a file, and interrupts it.
"""

import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TypeVar

from planner._kernel import Budget, OutOfTime
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.memory import free_bytes, resident_bytes
from planner.runtime.status import LimitReached, Status, error_for

T = TypeVar("T")

_SHARE_OF_FREE_MEMORY = 0.8
_SECONDS_BETWEEN_CHECKS = 0.01
_SECONDS_OF_GRACE = 1.0  # for the budget to stop the work first, or for a small file to be read
_MEMORY_OF_GRACE = 1.05  # likewise, as a multiple of the limit
_SECONDS_AFTER_A_SHARE = 0.1  # for the budget to stop the work first
_LEAST_BYTES = 64 * 2**20  # that a process may add if it was over its limit from the start
_SECONDS_OF_A_READING = 0.1  # of the free memory
_SECONDS_TO_FINISH = 2.0
_MEMORY_TO_FINISH = 1.15


class GaveWay(Exception):
    """A solver has had its share of the time, and must give way to another."""


class _ShareIsOver(LimitReached):
    """Interrupts the work, and becomes `GaveWay` where its share was set."""


@lru_cache(maxsize=1)
def _default_bytes(_period: float) -> float:
    """Reading what is free takes as long as a small query, so one reading serves for a while."""
    return resident_bytes() + _SHARE_OF_FREE_MEMORY * free_bytes()


class Limits:
    """The limits of one run. The time counts from now. The memory is that of the whole process, in
    bytes."""

    def __init__(self, time_limit: float | None = None, memory_limit: float | None = None) -> None:
        for option, amount in [("--time-limit", time_limit), ("--memory-limit", memory_limit)]:
            if amount is not None and not amount > 0:
                raise InputError(f"{option} must be above 0, not {amount:g}")
        self._deadline = time.monotonic() + (time_limit or math.inf)
        self._memory_limit = memory_limit
        self.most_bytes = memory_limit or _default_bytes(time.monotonic() // _SECONDS_OF_A_READING)
        self._reserved_seconds = self._reserved_bytes = 0.0
        self._notice, self._has_warned = (math.inf, ""), False
        self._end_of_share = math.inf

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def remaining(self) -> dict[str, float | None]:
        """What is left for the next part of a command, as keyword arguments."""
        seconds = max(self.seconds_left, 1e-9) if self._deadline < math.inf else None
        return {"time_limit": seconds, "memory_limit": self._memory_limit}

    @cached_property
    def budget(self) -> Budget:
        """The budget that applies these limits to the kernel's operations."""
        budget = Budget()
        self._kernel_bytes = self.most_bytes - resident_bytes()
        self._limit(budget)
        return budget

    def _limit(self, budget: Budget) -> None:
        budget.limit(min(self._deadline, self._end_of_share) - time.monotonic(), self._kernel_bytes)

    def within(self, seconds: float, work: Callable[[], T]) -> T:
        """The result of the work, or `GaveWay` if it takes longer than this. The budget stops it
        or else the timer does, as at the time limit. The work may itself call `within`."""
        if seconds == math.inf:
            return work()
        outer = self._end_of_share
        try:
            try:
                self._end_share_at(min(outer, time.monotonic() + seconds))
                return work()
            finally:
                self._end_share_at(outer)
        except (OutOfTime, _ShareIsOver):
            if time.monotonic() >= min(outer, self._deadline):
                raise
            raise GaveWay from None

    def steps_within(self, seconds: float, steps: Iterator[T]) -> Iterator[T]:
        """The steps, or `GaveWay` once they have together taken longer than this."""
        end = time.monotonic() + seconds
        while (step := self.within(end - time.monotonic(), lambda: next(steps, None))) is not None:
            yield step

    def _end_share_at(self, end: float) -> None:
        self._end_of_share = end
        if "budget" in vars(self):  # else it is made later, from the memory that is then free
            self._limit(self.budget)

    def reserve(self, seconds: float, size: float) -> None:
        """Set aside what it would take to write the result that is reached so far."""
        self._reserved_seconds, self._reserved_bytes = seconds, size

    def warn_in(self, seconds: float, text: str) -> None:
        """Give this warning if the watched work takes so long, in place of any that is still due.
        A run gives only one."""
        self._notice = math.inf if self._has_warned else time.monotonic() + seconds, text

    def extend(self) -> None:
        """Give the budget of a run that has ended a little more, in which to sum up its result."""
        budget = self.budget
        budget.limit(math.inf, 0)
        held = -budget.bytes_left
        room = _MEMORY_TO_FINISH * self.most_bytes - resident_bytes()
        budget.limit(max(0, self.seconds_left) + _SECONDS_TO_FINISH, held + room)

    def check(self, resident: float) -> None:
        """Raise `LimitReached` if the time is over, or if this much memory is too much."""
        if time.monotonic() > self._notice[0]:
            text, self._notice, self._has_warned = self._notice[1], (math.inf, ""), True
            warnings.warn(text, ModelWarning, 1)
        if self.seconds_left + _SECONDS_OF_GRACE < self._reserved_seconds:
            raise LimitReached(Status.TIME_LIMIT)
        if resident + self._reserved_bytes > _MEMORY_OF_GRACE * self.most_bytes:
            raise LimitReached(Status.MEMORY_LIMIT)
        if self._end_of_share + _SECONDS_AFTER_A_SHARE < time.monotonic() < self._deadline:
            raise _ShareIsOver(Status.TIME_LIMIT)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Interrupt the work inside with `LimitReached`. This needs the alarm signal, so it does
        nothing in another thread than the first, or where the program uses that signal itself."""
        is_free = signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
        is_main = threading.current_thread() is threading.main_thread()
        if not (is_free and is_main) or signal.getitimer(signal.ITIMER_REAL)[0]:
            yield
            return
        excess = resident_bytes() - self.most_bytes
        excused, is_watching = excess + _LEAST_BYTES if excess > 0 else 0, True

        def on_alarm(*_: object) -> None:
            if is_watching:
                # Should the check raise, the work has this long to clean up undisturbed.
                signal.setitimer(signal.ITIMER_REAL, _SECONDS_OF_GRACE)
                self.check(resident_bytes() - excused)
                signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_CHECKS)

        signal.signal(signal.SIGALRM, on_alarm)
        try:
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_CHECKS)
            yield
        finally:
            is_watching = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    @contextmanager
    def enforced(self, when: str = "") -> Iterator[None]:
        """For work that has no partial result: a limit raises `TimeoutError` or `MemoryError`.
        `when` says what the work is, as in "while reading the model"."""
        try:
            with self.watched():
                yield
        except (OutOfTime, LimitReached) as stop:
            raise error_for(Status.after(stop), when) from None


@contextmanager
def limited(time_limit: float | None, memory_limit: float | None) -> Iterator[Budget]:
    """A budget for work that has no partial result, with both limits enforced."""
    limits = Limits(time_limit, memory_limit)
    with limits.enforced():
        yield limits.budget
