"""The draws of a step as products of sparse matrices, by variable elimination over listed rows.

A row is a joint value of the variables that later draws still read. Where the network is narrow,
this takes far fewer entries than the matrix from state to state.
"""

import math
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Chain
from planner.diagrams.manager import Add, AddManager, OutOfWork
from planner.diagrams.rows import distinct_rows
from planner.diagrams.stored import StoredDiagram
from planner.model.variables import Variable

Indices: TypeAlias = NDArray[np.int64]
Layer: TypeAlias = tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float64], int]
"""A sparse matrix: where its rows start, their columns, their weights, and its width."""

_BYTES_PER_ENTRY = 100  # while a layer is built, with 8 more for each variable
_ROOM_FOR_EACH_ROW = 4


class Rows(NamedTuple):
    """Joint values of some variables, with a column of value positions for each."""

    size: int
    columns: dict[Variable, Indices]

    def taken(self, places: Indices) -> "Rows":
        return Rows(len(places), {v: column.take(places) for v, column in self.columns.items()})

    def ranks(self) -> tuple[Indices, Indices]:
        """One row of each distinct kind, in ascending order, and the kind of each row."""
        return distinct_rows(self.size, [(x, len(v.domain)) for v, x in self.columns.items()])


class _Function(NamedTuple):
    """A diagram over just the variables that it reads."""

    reads: list[Variable]
    diagram: StoredDiagram

    def at(self, rows: Rows) -> NDArray[np.float64]:
        if not self.reads:
            return np.full(rows.size, self.diagram.leaves[0])
        shape = [len(variable.domain) for variable in self.reads]
        if math.prod(shape) * _ROOM_FOR_EACH_ROW <= rows.size:  # many rows are alike
            table = self.diagram.evaluate(np.indices(shape).reshape(len(shape), -1).T)
            return table.reshape(shape)[tuple(rows.columns[v] for v in self.reads)]
        return self.diagram.evaluate(np.column_stack([rows.columns[v] for v in self.reads]))


class _Table(NamedTuple):
    reads: list[Variable]
    row_number: _Function  # selects one of the compressed rows of probabilities below
    starts: Indices
    values: Indices
    chances: NDArray[np.float64]

    @property
    def is_certain(self) -> bool:
        return len(self.values) == len(self.starts) - 1


class Chains:
    """Builds the sparse products of one model, and evaluates its diagrams on rows."""

    def __init__(self, manager: AddManager, most_entries: float) -> None:
        """Past `most_entries` in all chains, `OutOfWork` is raised."""
        self._manager = manager
        self._entries_left = most_entries
        self._tables: dict[Add, _Table] = {}

    def values(self, f: Add, rows: Rows) -> NDArray[np.float64]:
        return self._narrowed(f).at(rows)

    def chain(
        self, rows: Rows, active: Indices, draws: Mapping[Variable, Add], kept: Sequence[Variable]
    ) -> tuple[Chain, Rows]:
        """The chain from the `active` rows to the joint values of the `kept` variables, and those
        values. The other rows lead nowhere."""
        layers, rows = self.layers(rows, active, draws, kept)
        return Chain(layers), rows

    def layers(
        self, rows: Rows, active: Indices, draws: Mapping[Variable, Add], kept: Sequence[Variable]
    ) -> tuple[list[Layer], Rows]:
        """Like `chain`, but it gives the factors of the product."""
        waiting = {variable: self._table(table) for variable, table in draws.items()}
        layers, height = [], rows.size
        sources, weights, rows = active, np.ones(len(active)), rows.taken(active)
        while True:
            self._manager.budget.poll()
            while certain := [v for v in _ready(waiting) if waiting[v].is_certain]:
                for variable in certain:
                    table = waiting.pop(variable)
                    numbers = table.row_number.at(rows).astype(np.int64)
                    rows.columns[variable] = table.values[numbers]
            alive = dict.fromkeys([*kept, *[v for t in waiting.values() for v in t.reads]])
            rows = Rows(rows.size, {v: rows.columns[v] for v in alive if v in rows.columns})
            firsts, kinds = rows.ranks()
            if len(firsts) < rows.size or not waiting:
                self._entries_left -= rows.size
                starts = np.bincount(sources + 1, minlength=height + 1).cumsum().astype(np.uint32)
                layers.append((starts, kinds.astype(np.uint32), weights, len(firsts)))
                rows, height = rows.taken(firsts), len(firsts)
                sources, weights = np.arange(height), np.ones(height)
            if not waiting:
                return layers, rows
            variable = max(
                _ready(waiting),
                key=lambda v: (_bits_freed(v, waiting, {*kept}), -_draws_missing(v, waiting)),
            )
            origins, values, chances = self._outcomes(waiting.pop(variable), rows)
            sources, weights, rows = sources[origins], weights[origins], rows.taken(origins)
            weights = np.maximum(weights * chances, math.ulp(0))
            rows.columns[variable] = values

    def _outcomes(self, table: _Table, rows: Rows) -> tuple[Indices, Indices, NDArray[np.float64]]:
        numbers = table.row_number.at(rows).astype(np.int64)
        counts = np.diff(table.starts)[numbers]
        if (total := int(counts.sum())) > self._entries_left:
            raise OutOfWork
        if total * (_BYTES_PER_ENTRY + 16 * len(rows.columns)) > self._manager.budget.bytes_left:
            raise MemoryError
        origins = np.repeat(np.arange(rows.size), counts)
        entries = (table.starts[numbers] - (np.cumsum(counts) - counts))[origins] + np.arange(total)
        return origins, table.values[entries], table.chances[entries]

    def _table(self, table: Add) -> _Table:
        if table not in self._tables:
            outcomes = [self._manager.outcomes(row) for row in table.leaves()]
            row_number = self._narrowed(table.relabel(np.arange(len(outcomes), dtype=float)))
            self._tables[table] = _Table(
                row_number.reads,
                row_number,
                np.cumsum([0, *map(len, outcomes)]),
                np.array([value for row in outcomes for value, _ in row]),
                np.array([chance for row in outcomes for _, chance in row]),
            )
        return self._tables[table]

    def _narrowed(self, f: Add) -> _Function:
        tests, children, leaves = f.flatten()
        numbers, places = np.unique(tests, return_inverse=True)
        reads = [self._manager.variables[number] for number in numbers]
        arities = [len(variable.domain) for variable in reads]
        return _Function(reads, StoredDiagram(arities, places.astype(np.int32), children, leaves))


def _ready(waiting: Mapping[Variable, _Table]) -> list[Variable]:
    return [v for v, table in waiting.items() if waiting.keys().isdisjoint(table.reads)]


def _draws_missing(drawn: Variable, waiting: Mapping[Variable, _Table]) -> int:
    """The fewest draws that one of this draw's readers still waits for."""
    readers = [table for table in waiting.values() if drawn in table.reads]
    return min((len(waiting.keys() & table.reads) for table in readers), default=0)


def _bits_freed(drawn: Variable, waiting: Mapping[Variable, _Table], kept: Set[Variable]) -> float:
    """The bits that this draw frees. A variable that several draws still read counts in part."""
    return sum(
        math.log2(len(v.domain)) / sum(v in table.reads for table in waiting.values()) ** 2
        for v in waiting[drawn].reads
        if v not in kept
    )
