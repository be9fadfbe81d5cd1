"""The user's variables, and the bits that stand for them in a circuit."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.rows import distinct_rows
from planner.formats.states import StateReader
from planner.model.variables import BOOL, Finite, Kind, Value, Variable, show
from planner.psdd.vtree import Shape, balanced
from planner.runtime.errors import TooLarge

Rows: TypeAlias = NDArray[np.int8]
"""One column for each bit, which holds 0, 1 or MISSING."""

MISSING = -1
MOST_BITS = 10_000
_MOST_DIGITS = 39  # to the base 3, in an integer of 64 bits


def is_boolean(variable: Variable) -> bool:
    return variable.domain.kind is Kind.BOOL and len(variable.domain.values) == 2


def check_width(bits: int) -> None:
    if bits > MOST_BITS:
        raise TooLarge(f"a circuit has at most {MOST_BITS:,} boolean variables, not {bits:,}")


class Encoding:
    """The bits of the variables: one for a boolean, and a one-hot code for any other."""

    def __init__(self, variables: Sequence[Variable], is_named: bool = True) -> None:
        self.variables = tuple(variables)
        self.is_named = is_named  # or the names are only x1, x2, ...
        self.bits: dict[Variable, range] = {}
        self.booleans = set(filter(is_boolean, variables))
        self.width = 0
        for variable in variables:
            count = 1 if variable in self.booleans else len(variable.domain)
            self.bits[variable] = range(self.width, self.width + count)
            self.width += count
        check_width(self.width)

    @classmethod
    def numbered(cls, width: int) -> "Encoding":
        check_width(width)
        return cls([Variable(f"x{number + 1}", BOOL) for number in range(width)], is_named=False)

    @classmethod
    def of_rankings(cls, items: Sequence[Value]) -> "Encoding":
        domain = Finite(tuple(items))
        return cls([Variable(f"rank[{place + 1}]", domain) for place in range(len(items))])

    @property
    def is_ranking(self) -> bool:
        return all(
            variable.name == f"rank[{place + 1}]"
            and variable.domain == self.variables[0].domain
            and len(self.bits[variable]) == len(self.variables)
            for place, variable in enumerate(self.variables)
        )

    @cached_property
    def reader(self) -> StateReader:
        return StateReader(self.variables)

    @cached_property
    def bit_names(self) -> list[str]:
        return [
            v.name if v in self.booleans else f"{v.name}={show(v.domain.values[place])}"
            for v, bits in self.bits.items()
            for place in range(len(bits))
        ]

    def blocks(self) -> list[Shape]:
        """For each variable, a vtree over its bits."""
        return [balanced(bits) for bits in self.bits.values()]

    def codes(self, variable: Variable) -> Rows:
        """A row of bits for each of the variable's values, and a last row for a missing one."""
        if is_boolean(variable):
            return np.array([*variable.domain.values, MISSING], np.int8)[:, None]
        count = len(variable.domain)
        return np.vstack([np.eye(count, dtype=np.int8), np.full(count, MISSING, np.int8)])

    def row(self, pairs: Iterable[tuple[str, Value]]) -> Rows:
        """A table of one row, in which only these variables have values."""
        row = np.full((1, self.width), MISSING, np.int8)
        for variable, position in self.reader.partial_state(pairs).items():
            row[0, self.bits[variable]] = self.codes(variable)[int(position)]
        return row

    def positions(self, variable: Variable, rows: Rows) -> NDArray[np.int64]:
        """The position of the variable's value in its domain, for each complete row."""
        own = rows[:, self.bits[variable]]
        is_set = own == self.codes(variable)[:-1].T if is_boolean(variable) else own
        positions: NDArray[np.int64] = is_set.argmax(axis=1)
        return positions

    def columns(self, rows: Rows) -> dict[str, list[Value]]:
        """The values of each variable, by its name, in these complete rows."""
        return {
            v.name: np.array(v.domain.values, object)[self.positions(v, rows)].tolist()
            for v in self.variables
        }

    def decoded(self, rows: Rows) -> list[dict[str, Value]]:
        """The values that these bits stand for, row by row."""
        columns = self.columns(rows)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def distinct(rows: Rows) -> tuple[Rows, NDArray[np.int64]]:
    """The different rows, and the place of each row among them."""
    if rows.shape[1] <= _MOST_DIGITS:  # numbers sort far more quickly, and in the same order
        digits = np.minimum(rows.view(np.uint8), 2)
        firsts, places = distinct_rows(len(rows), [(column, 3) for column in digits.T])
    else:
        keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return rows[firsts], places
