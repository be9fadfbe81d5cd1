"""Searches in any graph."""

from collections.abc import Callable, Iterable, Set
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


def connected(scopes: Iterable[Set[T]]) -> list[set[T]]:
    """The groups of nodes that the scopes join, directly or not."""
    groups: list[set[T]] = []
    for scope in filter(None, scopes):
        touched = [group for group in groups if not group.isdisjoint(scope)]
        groups = [group for group in groups if group.isdisjoint(scope)]
        groups.append(set(scope).union(*touched))
    return groups
