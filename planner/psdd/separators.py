"""A vtree from the rules alone: once the variables on its left are known, the rest falls apart."""

import heapq
import math
from collections.abc import Iterable, Sequence

from planner.psdd.encoding import Encoding
from planner.psdd.vtree import Vtree, rooted

_MOST_NEIGHBOURS = 64  # beyond which the order of elimination makes no useful difference


def separating_vtree(encoding: Encoding, scopes: Iterable[Sequence[int]]) -> Vtree:
    """`scopes` holds the bits of each rule. The tree is that of a min-fill elimination."""
    owners = [number for number, bits in enumerate(encoding.bits.values()) for _ in bits]
    neighbours: list[set[int]] = [set() for _ in encoding.variables]
    for scope in scopes:
        for variable in (own := {owners[bit] for bit in scope}):
            neighbours[variable] |= own
            neighbours[variable].remove(variable)
    order = _eliminated(neighbours)
    ranks = {variable: rank for rank, variable in enumerate(order)}
    parents = {v: min(neighbours[v], key=ranks.__getitem__, default=order[-1]) for v in order[:-1]}
    return Vtree(rooted(encoding.blocks(), order[::-1], parents))


def _eliminated(neighbours: list[set[int]]) -> list[int]:
    """The order. Each variable is left with the neighbours that it had when its turn came."""

    def key(variable: int) -> tuple[float, int]:
        own = neighbours[variable]
        if len(own) > _MOST_NEIGHBOURS:
            return math.inf, -variable
        return sum(len(own) - 1 - len(own & neighbours[other]) for other in own), -variable

    keys = {variable: key(variable) for variable in range(len(neighbours))}
    waiting, order = sorted(keys.values()), list[int]()
    while keys:
        fill, negated = best = heapq.heappop(waiting)
        if keys.get(variable := -negated) != best:
            continue
        if fill == math.inf:  # the rest forms a chain, as declared
            rest = sorted(keys, reverse=True)
            for place, each in enumerate(rest):
                neighbours[each] = set(rest[place + 1 : place + 2])
            return order + rest
        del keys[variable]
        order.append(variable)
        for other in neighbours[variable]:
            neighbours[other] |= neighbours[variable]
            neighbours[other] -= {variable, other}
        for other in neighbours[variable]:
            keys[other] = key(other)
            heapq.heappush(waiting, keys[other])
    return order
