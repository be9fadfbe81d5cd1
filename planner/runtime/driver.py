"""The one loop that runs a solver, a search or a learner until it ends or is stopped."""

import math
import time
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from planner._kernel import OutOfTime
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.limits import Limits
from planner.runtime.status import SECONDS_BETWEEN_CHECKPOINTS, Status

_WORK_PER_SAVING = 10  # however large a checkpoint is, most of the time goes to the run


class Progress(NamedTuple):
    """What a run reports after one of its steps."""

    iteration: int
    describe: Callable[[], str]  # gives a line for the terminal, which may take some work
    is_last: bool = False
    lower: float = -math.inf  # bounds on the answer, where they cost nothing to tell
    upper: float = math.inf


Observer: TypeAlias = Callable[[Progress], None]


class Refusal(InputError):
    """The run cannot take its next step, but what it has reached is a result."""


class Ending(NamedTuple):
    """How a run ended, and the cause if it was refused."""

    status: Status
    refusal: Refusal | None = None


def drive(
    steps: Iterable[Progress | None],
    limits: Limits,
    observer: Observer | None = None,
    checkpoint: Callable[[], None] | None = None,
    checkpoint_every: float = SECONDS_BETWEEN_CHECKPOINTS,
) -> Ending:
    """Take all the steps, unless a limit or Ctrl-C comes first, and tell how that ended.

    A stop may come in the middle of a step, so the caller must be able to sum up at any moment.
    `checkpoint` is called between two steps, about every so many seconds.
    """
    due = time.monotonic() + checkpoint_every
    try:
        with limits.watched():
            for progress in steps:
                if progress and observer:
                    observer(progress)
                if progress and progress.is_last:
                    continue
                limits.budget.poll()
                if checkpoint and (started := time.monotonic()) >= due:
                    _attempt(checkpoint)
                    pause = _WORK_PER_SAVING * (time.monotonic() - started)
                    due = time.monotonic() + (checkpoint_every and max(checkpoint_every, pause))
    except Refusal as refusal:
        return Ending(Status.REFUSED, refusal.with_traceback(None))
    except (OutOfTime, MemoryError, KeyboardInterrupt) as stop:
        return Ending(Status.after(stop))
    return Ending(Status.SOLVED)


def _attempt(checkpoint: Callable[[], None]) -> None:
    try:
        checkpoint()
    except (MemoryError, InputError, OSError) as error:
        cause = "it does not fit in memory" if isinstance(error, MemoryError) else error
        warnings.warn(f"the run goes on with no new checkpoint: {cause}", ModelWarning, 1)
