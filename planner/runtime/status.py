"""How a run ended."""

from enum import StrEnum
from typing import Any

from planner.runtime.errors import InputError


class Status(StrEnum):
    SOLVED = "solved"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    INTERRUPTED = "interrupted"
    CHECKPOINT = "checkpoint"  # the run went on
    REFUSED = "refused"  # the next backup has no exact result

    @classmethod
    def after(cls, stop: BaseException) -> "Status":
        """The status of a run that this exception stopped."""
        if isinstance(stop, LimitReached):
            return stop.status
        if isinstance(stop, KeyboardInterrupt):
            return cls.INTERRUPTED
        return cls.MEMORY_LIMIT if isinstance(stop, MemoryError) else cls.TIME_LIMIT


class LimitReached(KeyboardInterrupt):
    """A limit stops a run at any point, as Ctrl-C does. Unlike a `MemoryError` from the kernel, it
    must not be caught in order to try something smaller."""

    def __init__(self, status: Status) -> None:
        self.status = status


class OutOfMemory(MemoryError):
    """The text is a whole message for the user."""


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


def refusal_keys(error: InputError) -> dict[str, Any]:
    """What the summary of a refused run says about the cause."""
    return {"refusal": str(error), **error_keys(error)}
