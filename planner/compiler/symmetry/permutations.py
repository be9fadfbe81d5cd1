"""List members of a group of symmetries, and the orbits of its actions.

A symmetry is one array here. Its first entries permute the state variables, and the others the
actions, which are numbered after the variables. So `x[y]` is the product of two symmetries.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.compiler.symmetry.group import Group
from planner.model.quotient import Indices
from planner.model.variables import Variable

Orbit: TypeAlias = dict[int, Indices]
"""Actions, each with a symmetry that takes the first one to it."""


class Tuning(NamedTuple):
    most_members: int = 400  # of a group that is listed whole


TUNING = Tuning()


class Permutations:
    """An action that repeats an earlier one under another name is mapped as that one is."""

    def __init__(self, group: Group, variables: Sequence[Variable]) -> None:
        self._count = count = len(variables)
        places = {variable: place for place, variable in enumerate(variables)}
        self.identity = np.concatenate([np.arange(count), count + group.firsts])
        self.generators = [
            np.array([*[places[names.get(v, v)] for v in variables], *(count + actions)])
            for names, actions in group.generators
        ]

    def rows(self, members: Sequence[Indices]) -> Indices:
        """The symmetries as a matrix, in which the actions have their own numbers."""
        rows = np.array(members)
        rows[:, self._count :] -= self._count
        return rows

    def members(self) -> tuple[list[Indices], bool]:
        """Some members, from the identity on, and whether those are all. Of a larger group, they
        are conjugates of the generators. If one generator swaps two variables, then these are all
        such swaps, which together sort a state."""
        found = self._closure([self.identity], lambda g, x: g[x])
        if len(found) <= TUNING.most_members:
            return found, True
        return self._closure([self.identity, *self.generators], self._conjugate), False

    def action_orbits(self) -> Iterator[Orbit]:
        """The orbits in declared order, without the actions that repeat another."""
        count, seen = self._count, set[int]()
        for first in dict.fromkeys(self.identity[count:].tolist()):
            if first in seen:
                continue
            orbit, waiting = {first: self.identity}, [first]
            for action in waiting:
                for generator in self.generators:
                    if (image := int(generator[action])) not in orbit:
                        orbit[image] = generator[orbit[action]]
                        waiting.append(image)
            seen |= orbit.keys()
            yield {action - count: symmetry for action, symmetry in orbit.items()}

    def covering(self, orbits: Sequence[Orbit]) -> list[Indices]:
        """Few symmetries, which take the first action of each orbit to all the others."""
        chosen = list[Indices]()
        for orbit in sorted(orbits, key=len, reverse=True):
            reached = {int(x[self._count + min(orbit)]) - self._count for x in chosen}
            chosen += [symmetry for action, symmetry in orbit.items() if action not in reached]
        return chosen

    def _conjugate(self, generator: Indices, x: Indices) -> Indices:
        conjugate = x.copy()
        conjugate[generator] = generator[x]
        return conjugate.take(self.identity)

    def _closure(
        self, first: list[Indices], combine: Callable[[Indices, Indices], Indices]
    ) -> list[Indices]:
        """What the generators make of these. It ends early once there are too many."""
        found, seen = first, {x.tobytes() for x in first}
        for x in found:
            for new in (combine(generator, x) for generator in self.generators):
                if len(found) <= TUNING.most_members and (key := new.tobytes()) not in seen:
                    found.append(new)
                    seen.add(key)
        return found
