"""Find the reachable states by whichever search gets there, and raise the faults among them."""

import bisect
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from planner.diagrams.space import Add, OutOfWork, allowance
from planner.factors.problem import Problem
from planner.solvers.reach.lists import ListSearch
from planner.solvers.reach.sets import SetSearch

Search: TypeAlias = ListSearch | SetSearch

EVER = 2**31
"""A depth that no search gets to."""

_FEW = 150_000  # steps of work; a list of this size beats every other backend
_SETS, _LIST_IF_OPTIONAL, _LIST = 2e7, 2e7, 1e8


@dataclass
class Reach:
    search: Search
    depth: int  # `EVER`, unless the states were too many and only those of the horizon were found

    def __post_init__(self) -> None:
        self.states = self.search.within(self.depth)

    def for_steps_left(self, steps_left: float) -> int:
        """The depth that a backup must cover if this many others follow it."""
        return EVER if self.depth == EVER else int(steps_left)

    def within(self, depth: int) -> Add:
        return self.states if depth == self.depth else self.search.within(depth)


def find_reach(problem: Problem, horizon: float, persists: bool = True) -> Reach | None:
    """None if the search is too hard, and the model has no fault in any state. If it has, the search
    either `persists`, or raises `OutOfWork`."""
    listed, sets = ListSearch(problem), SetSearch(problem)
    last_layer = EVER if horizon == math.inf else max(0, int(horizon) - 1)

    def deep_enough() -> Search | None:
        searches: list[Search] = [listed, sets]
        return next((search for search in searches if search.depth >= max(1, last_layer)), None)

    def attempts() -> Iterator[tuple[Search, float]]:
        yield listed, _FEW
        yield sets, _SETS
        yield listed, _LIST_IF_OPTIONAL if deep_enough() else _LIST
        for scale in (4**i for i in itertools.count(1)):
            if deep_enough() or not problem.faults:
                return
            if not persists:
                raise OutOfWork
            yield sets, scale * _SETS
            yield listed, scale * _LIST

    for search, work in attempts():
        with suppress(OutOfWork), allowance(problem.space.budget, work):
            search.expand(EVER)
            break
    else:
        return _checked(problem, Reach(found, last_layer)) if (found := deep_enough()) else None
    reach = Reach(search, EVER)
    if (
        not problem.model.ranges_hold_for_ever
        and last_layer < EVER
        and problem.fault_in(reach.states)
    ):
        reach = Reach(search, last_layer)  # beyond the horizon, an integer may leave its range
    return _checked(problem, reach)


def _checked(problem: Problem, reach: Reach) -> Reach:
    """What follows a fault means nothing, so one of the earliest is shown."""
    if problem.fault_in(reach.states):
        depths = range(min(reach.depth, reach.search.depth) + 1)
        first = bisect.bisect(
            depths, False, key=lambda d: bool(problem.fault_in(reach.search.within(d)))
        )
        if error := problem.fault_in(reach.search.within(first)):
            raise error
    return reach
