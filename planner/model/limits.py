"""Sizes past which input is refused at once. docs/limits.md states them."""

import resource
import sys
import threading

from planner.runtime.errors import Position, TooLarge

MOST_VARIABLES = 20_000  # of the state; the kernel recurses once for each
MOST_ACTIONS = 1_000_000
MOST_JOINT_ACTIONS = 20_000  # of several action variables, which are listed one by one
MOST_ELEMENTS = 1_000_000  # of an array
MOST_GROUNDINGS = 10_000_000  # passes through loops
MOST_STEPS = 10_000_000  # of a run that has no time limit

OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""The threshold of Python's garbage collector, in the processes that the planner starts itself."""

SEARCH_INSTEAD = "give solve a --time-limit, within which it searches for a policy"

_STACK_BYTES, _FRAMES = 120 * 2**20, 100_000


def check_count(count: int, most: int, things: str, at: Position | None) -> None:
    if count > most:
        raise TooLarge(f"this makes more than the limit of {most:,} {things}", at)


def allow_deep_nesting() -> None:
    """Raise the limits on recursion, as trees nest as deep as a model has variables. Only Linux
    lets the stack of a running thread grow, and only that of the main thread."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    can_grow = sys.platform == "linux" and threading.current_thread() is threading.main_thread()
    if can_grow := can_grow and not 0 <= hard < _STACK_BYTES:
        soft = _STACK_BYTES if 0 <= soft < _STACK_BYTES else soft
        resource.setrlimit(resource.RLIMIT_STACK, (soft, hard))
    sys.setrecursionlimit(_FRAMES if can_grow else _FRAMES // 8)
