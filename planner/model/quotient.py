"""How the states and actions of a model map to those of its quotient, in which interchangeable
objects are counted.

An object is a list of variables. Its local state is the number of their joint value, in which the
last variable changes fastest. A variable of the quotient stands for a group of objects. Its value is
the rank of their multiset of local states, so a group of one variable keeps that variable's values.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.int64]


def multiset_count(objects: int, local_states: int) -> int:
    return math.comb(objects + local_states - 1, objects)


def ranks(counts: Indices) -> Indices:
    """The rank of each row of counts among the multisets of its size, by the combinatorial number
    system. With two local states, this is the second count."""
    tails, total = np.cumsum(counts[:, :0:-1], axis=1), np.zeros(len(counts), np.int64)
    for j, tail in enumerate(tails.T, 1):
        total += np.array([math.comb(t + j - 1, j) for t in range(tail.max(initial=0) + 1)])[tail]
    return total


class Multisets(NamedTuple):
    """All multisets of some number of local states."""

    counts: Indices  # by rank, how many objects are in each local state
    grown: Sequence[Indices]  # for each smaller size and rank, the rank with one more of each state


@lru_cache(maxsize=16)
def multisets(objects: int, local_states: int) -> Multisets:
    counts, grown = np.zeros((1, local_states), np.int64), []
    for size in range(1, objects + 1):
        larger = (counts[:, None] + np.eye(local_states, dtype=np.int64)).reshape(-1, local_states)
        counts = np.empty((multiset_count(size, local_states), local_states), np.int64)
        counts[places := ranks(larger)] = larger
        grown.append(places.reshape(-1, local_states))
    return Multisets(counts, grown)


def orbit_numbers(
    shape: Sequence[int], permutations: Sequence[Sequence[int]]
) -> NDArray[np.uint32]:
    """For each entry of a table, the number of its orbit under these permutations of the axes.
    The orbits are numbered in the order of their first entries."""
    entries = np.arange(math.prod(shape), dtype=np.uint32)
    moves = [entries.reshape(shape).transpose(each).ravel() for each in permutations]
    least, before = entries, None
    while before is None or not np.array_equal(before, least):
        before = least
        for move in moves:
            least = np.minimum(least, least[move])
            least = least[least]
    numbers: NDArray[np.uint32] = (np.cumsum(least == entries, dtype=np.uint32) - 1)[least]
    return numbers


class TieSets:
    """The sets of actions that tie in some state of a quotient. Which of them comes first depends
    on the objects that they name, so a leaf of the policy keeps all: the leaf -2 - n is set n."""

    def __init__(self, action_count: int, sets: Iterable[Sequence[int]] = ()) -> None:
        self.numbers = {tuple(actions): number for number, actions in enumerate(sets)}
        self._table = np.zeros((1, action_count), bool)

    def leaf(self, actions: Sequence[int]) -> int:
        """A single action is its own leaf, and -1 stands for none."""
        if len(actions) < 2:
            return actions[0] if actions else -1
        return -2 - self.numbers.setdefault(tuple(actions), len(self.numbers))

    def picks(self, leaves: Indices, actions: Indices) -> NDArray[np.bool_]:
        """Whether the leaves allow these actions. The two arrays broadcast."""
        if len(self._table) <= len(self.numbers):
            self._table = np.zeros((1 + len(self.numbers), self._table.shape[1]), bool)
            for row, members in zip(self._table[1:], self.numbers, strict=True):
                row[list(members)] = True
        return np.asarray((leaves == actions) | self._table[np.maximum(-1 - leaves, 0), actions])


@dataclass(frozen=True)
class Quotient:
    """The image of an action may depend on the local states of the objects that it names: to
    reboot machine 7 is to reboot a machine that is up, or one that is down."""

    arities: list[int]  # of the model's state variables, which the other fields number
    groups: list[list[list[int]]]  # for each variable of the quotient, its objects
    named: list[list[list[int]]]  # for each action of the model, the objects that it names
    starts: list[int]  # for each action of the model, where its images begin
    images: list[int]  # actions of the quotient, by the joint value of the named variables

    @property
    def action_count(self) -> int:
        """The number of the quotient's actions."""
        return max(self.images) + 1

    def local_states(self, group: Sequence[Sequence[int]]) -> int:
        return math.prod(self.arities[variable] for variable in group[0])

    def strides(self, variables: Sequence[int]) -> list[int]:
        """What each of the variables counts for in their joint value."""
        arities = [self.arities[variable] for variable in variables]
        return [math.prod(arities[place + 1 :]) for place in range(len(arities))]

    def states(self, rows: Indices) -> Indices:
        """The state of the quotient for each state of the model."""
        smaller = rows[:, [group[0][0] for group in self.groups]]
        for place, group in enumerate(self.groups):
            if len(group) > 1 and self.local_states(group) == 2:  # then the rank is a plain sum
                weights = np.zeros(len(self.arities), np.int64)
                weights[np.ravel(group)] = 1
                smaller[:, place] = np.einsum("ij,j->i", rows, weights)
            elif len(group) > 1:
                columns = zip(np.transpose(group), self.strides(group[0]), strict=True)
                local = sum(rows[:, variables] * stride for variables, stride in columns)
                count = self.local_states(group)
                cells = np.ravel(local + count * np.arange(len(rows))[:, None])
                counts = np.bincount(cells, minlength=count * len(rows))
                smaller[:, place] = ranks(counts.reshape(-1, count))
        return smaller

    def actions(self, rows: Indices, places: Indices, actions: Indices) -> Indices:
        """The images of actions in the states at these places of `rows`. The two arrays broadcast."""
        starts, variables, strides, images = self._arrays
        found = starts[actions]
        for variable, stride in zip(variables, strides, strict=True):
            found = found + rows[places, variable[actions]] * stride[actions]
        return np.asarray(images[found])

    def variables_named_by(self, action: int) -> list[int]:
        return [variable for each in self.named[action] for variable in each]

    @cached_property
    def _arrays(self) -> tuple[Indices, Indices, Indices, Indices]:
        each = list(map(self.variables_named_by, range(len(self.named))))
        variables, strides = np.zeros((2, max(map(len, each)), len(each)), np.int64)
        for action, own in enumerate(each):
            variables[: len(own), action], strides[: len(own), action] = own, self.strides(own)
        return np.array(self.starts), variables, strides, np.array(self.images)
