"""Variables, and the values that they take."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TypeAlias

from planner.errors import listing

Value: TypeAlias = bool | int | float | str
"""A string is a named value, such as `sunny`."""

MOST_VALUES = 100_000
"""A diagram's node has one edge per value, so wider domains would not be solvable anyway."""


class Kind(Enum):
    """The type of an expression. In arithmetic, a boolean counts as 0 or 1."""

    BOOL = "a boolean"
    INT = "an integer"
    REAL = "a real number"
    NAMED = "a named value"

    def fits(self, other: "Kind") -> bool:
        """Whether a value of this kind may stand where `other` is expected."""
        return self is other or (self, other) in _WIDENINGS


_WIDENINGS = {(Kind.BOOL, Kind.INT), (Kind.BOOL, Kind.REAL), (Kind.INT, Kind.REAL)}
_KINDS = {bool: Kind.BOOL, int: Kind.INT, float: Kind.REAL, str: Kind.NAMED}


def kind_of(value: Value) -> Kind:
    return _KINDS[type(value)]


def show(value: Value) -> str:
    """A value as users write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Finite:
    """A domain: distinct values of one kind, in order."""

    values: tuple[Value, ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def kind(self) -> Kind:
        return kind_of(self.values[0])

    @cached_property
    def indices(self) -> dict[Value, int]:
        return {value: index for index, value in enumerate(self.values)}

    @cached_property
    def is_range(self) -> bool:
        first = self.values[0]
        return type(first) is int and self.values == tuple(range(first, first + len(self)))

    def __str__(self) -> str:
        if self.kind is Kind.BOOL and len(self) == 2:
            return "bool"
        if self.is_range:
            return f"int[{self.values[0]}, {self.values[-1]}]"
        return "{" + listing(map(show, self.values)) + "}"


BOOL = Finite((False, True))


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    domain: Finite

    @cached_property
    def primed(self) -> "Variable":
        """This state variable, one step later."""
        return Variable(f"{self.name}'", self.domain)

    def __repr__(self) -> str:
        return self.name
