"""Find the reachable states by whichever search gets there, and raise the faults among them."""

import bisect
import itertools
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from planner.compiler.ordering import with_drawn
from planner.compiler.problem import Problem
from planner.compiler.reachability.lists import ListSearch
from planner.compiler.reachability.sets import SetSearch
from planner.diagrams.manager import CHILDREN_IN_A_STEP, Add, OutOfWork, allowance

Search: TypeAlias = ListSearch | SetSearch

EVER = 2**31
"""A depth that no search gets to."""


class Tuning(NamedTuple):
    short_list_work: float = 30_000  # a list that takes no more beats every other backend
    set_work: float = 2e7  # the first allowance of the search on sets
    list_work: float = 4e6  # the first allowance of the search state by state


TUNING = Tuning()


@dataclass
class Reach:
    """The states that a search found, up to a depth."""

    search: Search
    depth: int  # `EVER`, unless the states were too many and only those of the horizon were found

    def __post_init__(self) -> None:
        self.states = self.search.within(self.depth)

    def within(self, depth: int) -> Add:
        return self.states if depth == self.depth else self.search.within(depth)


def find_reach(problem: Problem, horizon: float, persists: bool = True) -> Reach | None:
    """Find the reachable states. This gives None if the search is too hard and no state has a
    fault. If one has, the search either `persists`, or raises `OutOfWork`."""
    return ReachSearch(problem, horizon, persists).result()


class ReachSearch:
    """The search for the reachable states, in parts between which other work may be done."""

    def __init__(self, problem: Problem, horizon: float, persists: bool = True) -> None:
        self._attempts = _attempts(problem, horizon, persists)
        self._is_done = False
        self._reach: Reach | None = None

    def advance(self) -> bool:
        """Make the next attempt, and tell whether the search has ended."""
        try:
            if not self._is_done:
                next(self._attempts)
        except StopIteration as stop:
            self._is_done, self._reach = True, stop.value
        return self._is_done

    def result(self) -> Reach | None:
        while not self.advance():
            pass
        return self._reach


def _attempts(
    problem: Problem, horizon: float, persists: bool
) -> Generator[None, None, Reach | None]:
    """Pauses after each attempt that ran out of work."""
    listed = ListSearch(problem)
    last_layer = EVER if horizon == math.inf else max(0, int(horizon) - 1)
    searches: list[Search] = [listed]

    def deep_enough() -> Search | None:
        return next((search for search in searches if search.depth >= max(1, last_layer)), None)

    def attempts() -> Iterator[tuple[Search, Callable[[], object], float]]:
        by_list = partial(listed.expand, EVER)
        short_list_work, set_work, list_work = TUNING
        yield listed, by_list, min(max(short_list_work, _widest_relation(problem)), list_work)
        searches.append(sets := SetSearch(problem))
        by_layers = partial(sets.expand, EVER)
        if not problem.faults:  # only a search by layers can tell which fault comes first
            if problem.model.state_count < short_list_work and listed.has_found_all:
                sets.take_all_states()
            yield sets, sets.close, set_work / 4
        for scale in (4**i for i in itertools.count()):
            if scale > 4 and not problem.faults:
                return
            if scale > 4 and not persists:
                raise OutOfWork
            yield sets, by_layers, scale * set_work
            if deep_enough():
                return
            yield listed, by_list, scale * list_work
            if deep_enough():
                return

    for search, attempt, work in attempts():  # noqa: B007
        with suppress(OutOfWork), allowance(problem.manager.budget, work):
            attempt()
            break
        yield
    else:
        found = deep_enough()
        return _checked(problem, _reach(problem, found, last_layer)) if found else None
    reach = _reach(problem, search, EVER)
    if not problem.model.ranges_hold_for_ever and problem.fault_in(reach.states):
        reach = Reach(search, last_layer)  # beyond the horizon, an integer may leave its range
    return _checked(problem, reach)


def _widest_relation(problem: Problem) -> float:
    """The work that a search on sets needs for its largest relation, before it finds any state."""
    draws = {
        (len(variable.domain), table)
        for action in problem.actions
        for stage in action.step
        for variable, table in stage.items()
        if len(variable.domain.values) ** 2 > CHILDREN_IN_A_STEP * TUNING.short_list_work
    }
    return max((n * len(table.leaves()) for n, table in draws), default=0) / CHILDREN_IN_A_STEP


def _reach(problem: Problem, search: Search, depth: int) -> Reach:
    """Adopt the order that suited the sets, as it tends to suit the value function too."""
    manager = problem.manager
    if isinstance(search, SetSearch) and search.sifted_order:
        order = with_drawn(problem.model, search.sifted_order)
        manager.store.reorder([manager.numbers[variable] for variable in order])
    return Reach(search, depth)


def _checked(problem: Problem, reach: Reach) -> Reach:
    """Raise one of the earliest faults that can be reached, as what follows one means nothing."""
    if problem.fault_in(reach.states):
        depths, within = range(min(reach.depth, reach.search.depth) + 1), reach.search.within
        first = bisect.bisect(depths, False, key=lambda d: bool(problem.fault_in(within(d))))
        if error := problem.fault_in(within(first)):
            raise error
    return reach
