"""When a long run saves what it has reached."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_WORK_PER_SAVING = 10  # however large a checkpoint is, most of the time goes to the run


class Checkpoints(Generic[T]):
    def __init__(self, seconds: float, save: Callable[[Callable[[], T]], None]) -> None:
        """`save` gets a function that sums the run up. With 0 seconds, it does at each chance."""
        self._seconds, self._save = seconds, save
        self._due = time.monotonic() + seconds

    def offer(self, reached: Callable[[], T]) -> None:
        if (started := time.monotonic()) >= self._due:
            self._save(reached)
            pause = _WORK_PER_SAVING * (time.monotonic() - started) if self._seconds else 0
            self._due = time.monotonic() + max(self._seconds, pause)
