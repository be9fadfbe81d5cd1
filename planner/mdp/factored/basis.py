"""Choose the scopes of the terms, and project a sum onto them.

Any function is a sum of interactions, one for each set of variables, that are orthogonal under the
uniform distribution (its ANOVA decomposition). The mean of a table over some of its variables is
the sum of its interactions among the others. So moving such means between tables changes no sum,
and moves whole interactions.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from planner.diagrams.factors import Factor, Scope, Table, influences

Moves: TypeAlias = list[tuple[Scope, int]]
"""The variables that a table has in common with others, each with the place of one such table."""

_SPARE_SCOPES = 8


class Scopes:
    """Some scopes, with an index from each variable to those that have it."""

    def __init__(self, scopes: Iterable[Scope] = ()) -> None:
        self.all: list[Scope] = []
        self._places: dict[int, list[int]] = defaultdict(list)
        for scope in scopes:
            self.add(scope)

    def add(self, scope: Scope) -> None:
        for variable in scope:
            self._places[variable].append(len(self.all))
        self.all.append(scope)

    def holder_of(self, scope: Scope) -> int | None:
        """The place of a scope that contains this one."""
        places = min((self._places[v] for v in scope), key=len, default=range(len(self.all)))
        return next((i for i in places if set(scope).issubset(self.all[i])), None)

    def overlaps(self, scope: Scope) -> Moves:
        """The largest sets of variables that the scope has in common with any one of these."""
        common: dict[int, Scope] = {0: ()} if self.all else {}
        for variable in scope:
            for place in self._places[variable]:
                common[place] = (*common.get(place, ()), variable)
        places = {part: place for place, part in common.items()}
        return [(part, places[part]) for part in maximal(places)]


def maximal(scopes: Iterable[Scope]) -> list[Scope]:
    """Those of the scopes that lie within no other."""
    kept = Scopes()
    for scope in sorted(set(scopes), key=lambda scope: (-len(scope), scope)):
        if kept.holder_of(scope) is None:
            kept.add(scope)
    return sorted(kept.all)


def without_overlap(terms: Sequence[Factor], arities: Sequence[int]) -> list[Factor]:
    """Rewrite a sum of terms so that each interaction is in only one table. What cancels in the sum
    is then gone."""
    scopes, holders, moves = _plan(tuple(term.scope for term in terms))
    tables = _zeros(scopes, arities)
    for term, holder in zip(terms, holders, strict=True):
        tables[holder] += term.on(scopes[holder])
    for place in reversed(range(len(scopes))):
        _move(Factor(scopes[place], tables[place]), moves[place], scopes, tables, _mean_on)
    return list(map(Factor, scopes, tables))


@lru_cache(16)
def _plan(given: tuple[Scope, ...]) -> tuple[list[Scope], list[int], list[Moves]]:
    """Each table hands what it can to those before it."""
    earlier, moves = Scopes(), []
    for scope in maximal(given):
        moves.append(earlier.overlaps(scope))
        earlier.add(scope)
    return earlier.all, [earlier.holder_of(scope) or 0 for scope in given], moves


class Basis:
    """The scopes of the terms of a value function."""

    def __init__(self, scopes: Iterable[Scope], arities: Sequence[int]) -> None:
        self._arities, self._moves = arities, dict[Scope, Moves]()
        self._scopes = Scopes(maximal([(), *scopes]))
        self.scopes = self._scopes.all

    def split(self, terms: Sequence[Factor], rounds: int = 0) -> tuple[list[Factor], list[Factor]]:
        """The sum's projection, with one term for each of the scopes, and what is left of it.

        Each round then narrows what is left of each term, by moving its midranges as well
        (Diliberto and Straus 1951), since it is the largest error that counts.
        """
        tables, rest = _zeros(self.scopes, self._arities), []
        for scope, table in terms:
            if scope not in self._moves:
                self._moves[scope] = self._scopes.overlaps(scope)
            left, moves = Factor(scope, np.array(table)), self._moves[scope]
            _move(left, moves, self.scopes, tables, _mean_on)
            if moves[0][0] != scope:
                _move(left, moves * rounds, self.scopes, tables, _midrange_on)
                rest.append(left)
        return list(map(Factor, self.scopes, tables)), rest


def strongest_scopes(
    terms: Sequence[Factor],
    fits: Callable[[Sequence[int]], bool],
    breadth: float,
    negligible: float,
) -> list[Scope]:
    """Each of these terms, which do not overlap, gives the scope that holds most of it. More
    scopes are then taken where the residual is largest, up to `breadth` times as many in all."""
    found: list[Scope] = []
    left: list[tuple[float, int, Factor]] = []

    def take_from(term: Factor) -> None:
        # The variables that matter least are left out, until the others fit and all matter.
        influence, kept = zip(
            *sorted(zip(influences(term), term.scope, strict=True), reverse=True), strict=True
        )
        while len(kept) > 1 and (influence[len(kept) - 1] <= negligible or not fits(kept)):
            kept = kept[:-1]
        found.append(tuple(sorted(kept)))
        rest = Factor(term.scope, term.table - _mean_on(term, found[-1]))
        if (span := float(np.ptp(rest.table))) > 2 * negligible:
            # A scope that takes little away shows that no other will take much.
            taken = 1 - np.square(rest.table / span).mean() / (term.table / span).var()
            heapq.heappush(left, (-span * taken, len(found), rest))

    large = [term for term in terms if np.ptp(term.table) > 2 * negligible]
    for term in large:
        take_from(term)
    while left and len(found) < _SPARE_SCOPES + breadth * len(large):
        take_from(heapq.heappop(left)[2])
    return found


def _move(
    source: Factor,
    moves: Moves,
    scopes: Sequence[Scope],
    tables: list[Table],
    centre_on: Callable[[Factor, Scope], Table],
) -> None:
    """Take functions of the common variables out of the source's table, and add them to others."""
    for common, place in moves:
        centre = centre_on(source, common)
        tables[place] += Factor(common, centre.reshape(_sizes(source, common))).on(scopes[place])
        source.table[...] -= centre


def _mean_on(term: Factor, scope: Scope) -> Table:
    """The mean over all other variables, whose axes stay with a size of 1."""
    sums = np.add.reduce(term.table, term.axes_outside(scope), keepdims=True)
    return np.asarray(sums * (sums.size / term.table.size))


def _midrange_on(term: Factor, scope: Scope) -> Table:
    others = term.axes_outside(scope)
    low, high = (
        pick.reduce(term.table, others, keepdims=True) for pick in (np.minimum, np.maximum)
    )
    return np.asarray((low + high) / 2)


def _sizes(term: Factor, scope: Scope) -> list[int]:
    return [size for v, size in zip(term.scope, term.table.shape, strict=True) if v in scope]


def _zeros(scopes: Sequence[Scope], arities: Sequence[int]) -> list[Table]:
    return [np.zeros([arities[v] for v in scope]) for scope in scopes]
