"""Functions on a list of packed states, which is how a solution keeps very many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Add, AddStore, Budget, States
from planner.diagrams.stored import StoredDiagram, StoredTable


class Tuning(NamedTuple):
    short: int = 5_000  # states of a list whose functions are turned into diagrams at once
    most_children: int = 2_000_000  # that the nodes of those diagrams may have


TUNING = Tuning()

_NONE = np.zeros(0, np.int32)


class Field(NamedTuple):
    """Where a key holds the position of a variable's value."""

    word: int
    shift: int
    mask: int


class Packing:
    """Puts variables into words in their order. A word takes 63 bits at most, and splits none."""

    def __init__(self, arities: Sequence[int]) -> None:
        self.arities, self.fields = arities, list[Field]()
        word = shift = 0
        for arity in arities:
            if shift + (bits := (arity - 1).bit_length()) >= 64:
                word, shift = word + 1, 0
            self.fields.append(Field(word, shift, (1 << bits) - 1))
            shift += bits
        self.width = word + 1

    def keys(self, rows: NDArray[np.int64]) -> NDArray[np.uint64]:
        keys = np.zeros((len(rows), self.width), np.int64)
        for (word, shift, _), column in zip(self.fields, rows.T, strict=True):
            keys[:, word] |= column << shift
        return keys.view(np.uint64)

    def rows(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        words, shifts, masks = np.array(self.fields, np.int64).reshape(-1, 3).T
        rows: NDArray[np.int64] = keys.view(np.int64).reshape(-1, self.width)[:, words]
        rows >>= shifts
        rows &= masks
        return rows


@dataclass(frozen=True, eq=False)
class StateList:
    """Distinct states, with a row of words for each."""

    packing: Packing
    keys: NDArray[np.uint64]

    def is_short(self, functions: int = 1) -> bool:
        count, widest = len(self.keys), max(self.packing.arities, default=1)
        return count <= TUNING.short and count * widest * functions <= TUNING.most_children

    def function(
        self,
        leaves: NDArray[np.float64],
        codes: NDArray[Any] = _NONE,
        base: "StoredList | None" = None,
        changed: NDArray[np.int32] = _NONE,
    ) -> "StoredList":
        count = base.count if base else len(codes) or len(leaves)
        return StoredList(self.packing.arities, _NONE, leaves, codes, self, count, base, changed)

    def first(self, count: int) -> "StoredList":
        """The set of the first states."""
        return StoredList(self.packing.arities, _NONE, np.zeros(0), _NONE, self, count)

    def stored(self, values: NDArray[np.float64]) -> StoredDiagram | StoredTable:
        """These values of the first states, as a diagram if the list is short."""
        function = self.function(values + 0.0)
        return function.diagram if self.is_short() else function

    def solved(self) -> StoredDiagram | StoredTable:
        """The function that is 1 at the listed states."""
        members = self.first(len(self.keys))
        return members.diagram if self.is_short() else members

    def places(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where the list has each state, or the length of the list if it does not."""
        order, known = self._sorted
        wanted = _comparable(self.packing.keys(rows))
        found = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return np.where(known[found] == wanted, order[found], len(known))

    @cached_property
    def _sorted(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        order = np.argsort(keys := _comparable(self.keys))
        return order, keys[order]

    @cached_property
    def kernel(self) -> States:
        arities = self.packing.arities
        store = AddStore(Budget(), arities, variables := range(len(arities)))
        return States.of_keys(store.constant(0), variables, self.keys.ravel())


def _comparable(keys: NDArray[np.uint64]) -> NDArray[Any]:
    """One item for each key."""
    return keys.ravel() if keys.shape[1] == 1 else keys.view(f"V{8 * keys.shape[1]}").ravel()


@dataclass(frozen=True, eq=False)
class StoredList(StoredTable):
    """A table with an entry for each of the first states of a list, and 0 elsewhere. With no leaves,
    all its entries are 1. With a `base`, it has only the entries that `changed` from that one's."""

    states: StateList = None  # type: ignore[assignment]
    count: int = 0
    base: "StoredList | None" = None
    changed: NDArray[np.int32] = None  # type: ignore[assignment]

    @property
    def size(self) -> int:
        return self.count

    def entries(self) -> NDArray[np.float64]:
        chain = [self]
        while chain[-1].base:
            chain.append(chain[-1].base)
        first, *later = [f.leaves[f.codes] if len(f.codes) else f.leaves for f in chain[::-1]]
        entries: NDArray[np.float64] = first.copy() if later else first
        for function, values in zip(chain[-2::-1], later, strict=True):
            entries[function.changed] = values
        return entries

    def places(self, states: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.states.places(states)

    def evaluate(self, states: NDArray[np.int64]) -> NDArray[np.float64]:
        places = self.places(states)
        is_listed = places < self.count
        found = self.entries()[places * is_listed] if len(self.leaves) else 1.0
        return np.where(is_listed, found, 0.0)

    def at(self, state: Sequence[int]) -> float:
        return float(self.evaluate(np.array([state], np.int64))[0])

    def to_array(self, shape: Sequence[int]) -> NDArray[np.float64]:
        return self.diagram.to_array(shape)

    def in_store(self, store: AddStore) -> Add:
        f = self.diagram
        return store.load(f.tests, f.children, f.leaves, range(len(self.arities)))

    def reduced(self, budget: Budget) -> StoredDiagram:
        """It is right at the states that have an entry. That of a set is right everywhere."""
        states = self.states.kernel
        f = states.to_diagram(self.entries()) if len(self.leaves) else states.as_set(self.count)
        return StoredDiagram(self.arities, *f.flatten())
