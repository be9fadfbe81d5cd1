"""Markov blankets and d-separation. A factor counts as an observed child of all that it reads."""

from collections import deque
from collections.abc import Iterable, Set
from typing import NamedTuple

from planner.model.network import Network
from planner.model.variables import Variable

_FORWARD, _BACKWARD, _ACROSS = "->", "<-", "--"


class Hop(NamedTuple):
    arrow: str  # by which the variable is reached
    variable: Variable


class Graph:
    """The arcs of a network, from which independence can be read without any number."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._children: dict[Variable, list[Variable]] = {v: [] for v in network.variables}
        self._tied: dict[Variable, dict[Variable, None]] = {v: {} for v in network.variables}
        for child, parents in network.parents.items():
            for parent in parents:
                self._children[parent].append(child)
        for scope in map(network.scope, network.factors):
            for variable in scope:
                self._tied[variable] |= dict.fromkeys(scope)

    def blanket(self, variable: Variable) -> list[Variable]:
        parents, children = self._network.parents, self._children[variable]
        members = {*parents[variable], *children, *self._tied[variable]}
        members.update(parent for child in children for parent in parents[child])
        return sorted(members - {variable}, key=self._network.places.__getitem__)

    def open_path(
        self, sources: Iterable[Variable], targets: Set[Variable], given: Set[Variable]
    ) -> list[Hop] | None:
        """A shortest path that the observations leave open, or None if the sets are d-separated."""
        tied = [variable for variable, others in self._tied.items() if others]
        opens_colliders = set(self._network.ancestry([*given, *tied]))
        before: dict[Hop, Hop | None] = {Hop("", v): None for v in sources if v not in given}
        waiting = deque(before)
        while waiting:
            arrow, variable = hop = waiting.popleft()
            if variable in targets and variable not in given:
                path = [hop]
                while earlier := before[path[-1]]:
                    path.append(earlier)
                return path[::-1]
            goes_up = variable in opens_colliders if arrow == _FORWARD else variable not in given
            parents = self._network.parents[variable] if goes_up else ()
            onward = [Hop(_BACKWARD, parent) for parent in parents]
            if variable not in given:
                onward += [Hop(_FORWARD, child) for child in self._children[variable]]
                onward += [Hop(_ACROSS, other) for other in self._tied[variable]]
            for later in (later for later in onward if later not in before):
                before[later] = hop
                waiting.append(later)
        return None
