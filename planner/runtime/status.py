"""How a run ended, and how a command tells that."""

from enum import StrEnum
from typing import Any

from planner.runtime.errors import InputError

DISAGREEMENT, BAD_INPUT, LIMIT_REACHED, INTERRUPTED = 1, 2, 3, 130  # exit codes
SECONDS_BETWEEN_CHECKPOINTS = 300


class Status(StrEnum):
    """The `status` of a summary."""

    SOLVED = "solved"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    ACCURACY_LIMIT = "accuracy_limit"  # the method could not prove as small an error as was asked
    INTERRUPTED = "interrupted"
    CHECKPOINT = "checkpoint"  # the run went on
    REFUSED = "refused"  # the next backup has no exact result

    @property
    def exit_code(self) -> int:
        codes = {Status.SOLVED: 0, Status.REFUSED: BAD_INPUT, Status.INTERRUPTED: INTERRUPTED}
        return codes.get(self, LIMIT_REACHED)

    @classmethod
    def after(cls, stop: BaseException) -> "Status":
        """The status of a run that this exception stopped."""
        if isinstance(stop, LimitReached):
            return stop.status
        if isinstance(stop, KeyboardInterrupt):
            return cls.INTERRUPTED
        return cls.MEMORY_LIMIT if isinstance(stop, MemoryError) else cls.TIME_LIMIT


UNFINISHED = frozenset(Status) - {Status.SOLVED}


class LimitReached(KeyboardInterrupt):
    """A limit stops a run at any point, as Ctrl-C does. Unlike a `MemoryError` from the kernel, it
    must not be caught in order to try something smaller."""

    def __init__(self, status: Status) -> None:
        self.status = status


class OutOfMemory(MemoryError):
    """Something would not fit in memory. The text is a whole message for the user."""


def error_for(status: Status, when: str = "") -> BaseException:
    """What to raise for a run that stopped, where its partial result is of no use."""
    reached = f"limit was reached {when}".rstrip()
    if status is Status.TIME_LIMIT:
        return TimeoutError(f"the time {reached}; give a larger --time-limit")
    if status is Status.MEMORY_LIMIT:
        return OutOfMemory(f"the memory {reached}; give a larger --memory-limit")
    return KeyboardInterrupt()


def error_keys(error: InputError) -> dict[str, Any]:
    """The JSON document of a command that refuses its input."""
    at = error.at
    return {
        "error": error.cause,
        "file": at and at.source.name,
        "line": at and at.line,
        "column": at and at.column,
    }
