"""Values and policies with one entry for each orbit of states.

A state's *place* is its entry in a table of all states. Symmetries move a state to ever earlier
places, until none does. The state that is reached there is its *representative*.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import AddStore, Budget
from planner.diagrams.manager import Add
from planner.diagrams.stored import StoredDiagram, StoredTable

Integers: TypeAlias = NDArray[np.integer[Any]]

_IMAGES_AT_ONCE = 2**17  # which fit in the processor's cache


def slices(count: int, width: int = 1) -> Iterator[slice]:
    """Cut a range into parts that fit in the cache, if each item has this many images."""
    step = 1 + _IMAGES_AT_ONCE // width
    return (slice(start, min(count, start + step)) for start in range(0, count, step))


class Located(NamedTuple):
    """How some states get to their representatives."""

    positions: Integers  # of those, in the list of all representatives
    trail: Sequence[Integers]  # for each round, the move that each state takes


class Moves:
    """Symmetries of a table. Each is a row: for each axis, the axis whose value it has in a state's
    image; and then for each action, the action that does in the state what it does in the image."""

    def __init__(self, shape: Sequence[int], rows: Integers) -> None:
        self.shape, self.rows, self.actions = shape, rows, rows[:, len(shape) :]

    def images(self, places: Integers) -> NDArray[np.uint32]:
        """For each state, the place of its image under each move."""
        high, low = self._halves
        first, second = divmod(places, len(low))
        images: NDArray[np.uint32] = high.take(first, axis=0)
        images += low.take(second, axis=0)
        return images

    def earliest(self, places: Integers, budget: Budget | None = None) -> tuple[Integers, Integers]:
        """The earliest image of each state, and the first move that leads there."""
        count = len(self.rows)
        found, moves = (np.empty(len(places), x) for x in (np.uint32, np.min_scalar_type(count)))
        for part in slices(len(places), count):
            if budget:
                budget.poll()
            images = self.images(places[part])
            moves[part] = best = images.argmin(axis=1)
            found[part] = images.take(best + np.arange(0, images.size, count))
        return found, moves

    def locate_all(self, budget: Budget | None = None) -> Located:
        """Move 0 must be the identity, which only the representatives then take first."""
        earliest, moves = self.earliest(np.arange(math.prod(self.shape), dtype=np.uint32), budget)
        ends, trail = earliest, [moves]
        while (further := moves[ends]).any():
            ends = earliest[ends]
            trail.append(further)
        return Located((np.cumsum(moves == 0, dtype=np.uint32) - np.uint32(1))[ends], trail)

    @cached_property
    def _halves(self) -> list[NDArray[np.uint32]]:
        """For each joint value of half of the axes, its part of the place of each image."""
        shape, count = self.shape, len(self.rows)
        strides = math.prod(shape) // (sizes := np.cumprod(shape))
        weights = strides[np.argsort(self.rows[:, : len(shape)])].astype(np.uint32)
        middle, halves = np.searchsorted(sizes, math.sqrt(sizes[-1]), "right"), []
        for half in range(middle), range(middle, len(shape)):
            parts = np.zeros((1, count), np.uint32)
            for axis in half:
                steps = np.outer(np.arange(shape[axis], dtype=np.uint32), weights[:, axis])
                parts = (parts[:, None] + steps).reshape(-1, count)
            halves.append(parts)
        return halves


@dataclass(eq=False)
class Orbits:
    """The map from states to their representatives, which all stages of a run share.

    If the moves are a whole group, each orbit has one representative. A large group is given by some
    of its members, and an orbit may then have several.
    """

    moves: Moves
    representatives: Integers  # their places, ascending
    numbers: Integers  # the orbit of each; or none, if each has its own
    _asked: int = 0

    def equals(self, other: "Orbits") -> bool:
        is_alike = [*self.moves.shape] == [*other.moves.shape]
        return is_alike and np.array_equal(self.moves.rows, other.moves.rows)

    def orbits_at(self, positions: Integers) -> Integers:
        return self.numbers.take(positions) if len(self.numbers) else positions

    def locate(self, places: Integers) -> Located:
        """Once many states were asked for, all are located, and the answers are looked up."""
        self._asked += len(places)
        if 2 * self._asked >= math.prod(self.moves.shape):
            return Located(
                self.all.positions.take(places), [x.take(places) for x in self.all.trail]
            )
        trail = []
        while True:
            places, moves = self.moves.earliest(places)
            trail.append(moves)
            positions = np.searchsorted(self.representatives, places)
            if np.array_equal(self.representatives.take(positions, mode="clip"), places):
                return Located(positions, trail)

    @cached_property
    def all(self) -> Located:
        return self.moves.locate_all()


@dataclass(frozen=True, eq=False)
class StoredOrbits(StoredTable):
    """A value function has one of its `leaves` for each orbit. A policy has `codes` instead, which
    list the best actions of each representative in turn. Which of them was declared first depends
    on the state that they are mapped back to. A code is twice the action's number, plus 2, plus 1
    if another action of the same representative follows."""

    orbits: Orbits = None  # type: ignore[assignment]

    def same_as(self, other: object) -> bool:
        """Whether two policies of one run are equal."""
        return isinstance(other, StoredOrbits) and np.array_equal(self.codes, other.codes)

    def evaluate(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        located = self.orbits.locate(self.places(states))
        if len(self.codes):
            return self._first_actions(located).astype(float)
        return self.leaves.take(self.orbits.orbits_at(located.positions))

    def at(self, state: Sequence[int]) -> float:
        """As `evaluate`, in a fraction of the time that it takes for one state."""
        orbits, trail = self.orbits, []
        images = orbits.moves.images(self._strides.dot(state[: len(self._strides)]))
        while move := images.argmin():
            trail.append(move)
            images = orbits.moves.images(images[move])
        position = orbits.representatives.searchsorted(images[0])
        if not len(self.codes):
            return float(self.leaves[orbits.orbits_at(position)])
        actions = self.codes[self._starts[position] : self._starts[position + 1]] >> 1
        for move in reversed(trail):
            actions = self._backwards[move].take(actions)
        return float(min(actions)) - 1

    def to_array(self, shape: Sequence[int]) -> NDArray[np.float64]:
        return self.table().to_array(shape)

    def best_actions(self, located: Located) -> Iterator[tuple[Integers, Integers]]:
        """Some of the states, each with one of its best actions, until all such pairs are given.
        The first round has all states, and a terminal state has the action -1."""
        backwards, trail = self._backwards, located.trail[::-1]
        places: Integers = self._starts.take(located.positions)
        states = np.arange(len(places))
        while len(states):
            actions: Integers = (codes := self.codes.take(places)) >> 1
            for moves in trail:
                actions = backwards.take(moves.astype(np.intp) * backwards.shape[1] + actions)
            yield states, actions - 1
            more = np.flatnonzero((codes & 1).astype(bool))
            states, places, trail = states[more], places[more] + 1, [x[more] for x in trail]

    def table(self) -> StoredTable:
        """The same function with an entry for each state."""
        positions, trail = self.orbits.all
        if not len(self.codes):
            values = self.leaves[self.orbits.orbits_at(positions)]
            return StoredTable(self.arities, self.axes, values)
        count = self.orbits.moves.actions.shape[1]
        codes = np.empty(len(positions), np.min_scalar_type(count))
        for part in slices(len(codes), 8):
            located = Located(positions[part], [moves[part] for moves in trail])
            codes[part] = self._first_actions(located) + 1
        return StoredTable(self.arities, self.axes, np.arange(-1.0, count), codes)

    def in_store(self, store: AddStore) -> Add:
        return self.table().in_store(store)

    def reduced(self, budget: Budget) -> StoredDiagram:
        return self.table().reduced(budget)

    def _first_actions(self, located: Located) -> Integers:
        rounds = self.best_actions(located)
        _, first = next(rounds, (None, np.zeros(0, int)))
        for states, actions in rounds:
            first[states] = np.minimum(first[states], actions)
        return first

    @cached_property
    def _backwards(self) -> Integers:
        """What each move makes of an action's number plus 1."""
        return np.pad(self.orbits.moves.actions.astype(np.int32) + 1, [(0, 0), (1, 0)])

    @cached_property
    def _starts(self) -> Integers:
        """Where the codes of each representative begin, and then where the last ones end."""
        is_first = np.concatenate([[True], self.codes & 1 == 0])
        return np.flatnonzero(is_first).astype(np.min_scalar_type(len(self.codes)))


def policy_codes(are_best: NDArray[np.bool_]) -> Integers:
    """The codes of a policy, from a row for each representative and a column for each action. The
    first column stands for no action."""
    states, columns = np.divmod(np.flatnonzero(are_best), are_best.shape[1])
    codes: Integers = (2 * columns).astype(np.min_scalar_type(2 * are_best.shape[1]))
    codes[:-1] += states[1:] == states[:-1]
    return codes
