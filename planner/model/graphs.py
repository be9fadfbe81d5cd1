"""A walk of any directed graph, given a function from a node to its parents."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def ancestors(start: Iterable[T], parents: Callable[[T], Iterable[T]]) -> set[T]:
    """The nodes in `start`, their parents, the parents of those, and so on."""
    found = set(start)
    waiting = list(found)
    while waiting:
        new = set(parents(waiting.pop())) - found
        found |= new
        waiting += new
    return found
