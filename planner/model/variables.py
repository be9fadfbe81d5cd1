"""Variables, and the values that they take."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import ClassVar, Self, TypeAlias

from planner.model.irrational import Irrational, nearest_double
from planner.runtime.errors import listing

Value: TypeAlias = bool | int | float | str
"""A string is a named value, such as `sunny`."""

Number: TypeAlias = Fraction | float
"""An exact number. Only an infinite one is a float."""

MOST_VALUES = 10_000_000

MOST_LISTED = 100_000
"""A longer range of integers is kept as its two ends, in memory and in solution folders."""

NO_END = 10**12
"""Stands for the missing end of an integer's range."""

_MOST_INDEXED = 4096  # integers of a range, whose places are looked up and not worked out

_VALUES = attrgetter("domain.values")


class Rounded(float):
    """A double that stands for another number than its decimal spells, such as 1/3 or sqrt(2)."""

    exact: Fraction | int | Irrational

    @classmethod
    def of(cls, near: float, exact: Fraction | int | Irrational) -> Self:
        number = cls(near)
        number.exact = exact
        return number

    def __eq__(self, other: object) -> bool:
        """Compare the exact values, so that 1 + 1e-17 is never taken for 1."""
        return isinstance(other, Rounded) and self.exact == other.exact

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


class _Listed(Rounded):
    """A value of a finite type. Saved states, and users, name it by its double."""

    __eq__ = float.__eq__
    __hash__ = float.__hash__


class Kind(Enum):
    """The type of an expression. In arithmetic, a boolean counts as 0 or 1."""

    BOOL = "a boolean"
    INT = "an integer"
    REAL = "a real number"
    NAMED = "a named value"

    __hash__ = object.__hash__  # that of an Enum is written in Python, and slow

    def fits(self, other: "Kind") -> bool:
        """Whether a value of this kind may stand where `other` is expected."""
        return self in FITTING[other]


FITTING = {
    Kind.BOOL: (Kind.BOOL,),
    Kind.INT: (Kind.INT, Kind.BOOL),
    Kind.REAL: (Kind.REAL, Kind.INT, Kind.BOOL),
    Kind.NAMED: (Kind.NAMED,),
}
KINDS = {bool: Kind.BOOL, int: Kind.INT, float: Kind.REAL, str: Kind.NAMED}
KINDS |= {Rounded: Kind.REAL, _Listed: Kind.REAL}


def kind_of(value: Value) -> Kind:
    return KINDS[type(value)]


def show(value: Value) -> str:
    """A value as users write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def show_assignment(values: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in values.items())


def exact(number: float) -> Number:
    """The decimal that was written for this number, or the fraction that it was worked out as."""
    if isinstance(number, Rounded) and not isinstance(number.exact, Irrational):
        return Fraction(number.exact)
    return _decimal(float(number)) if isinstance(number, float) else Fraction(number)


@lru_cache(maxsize=4096)
def _decimal(number: float) -> Number:
    return Fraction(repr(number)) if math.isfinite(number) else number


def show_number(number: Number) -> str:
    """Write the number exactly: as a decimal if that is short, and else as a fraction."""
    if isinstance(number, float):
        return str(number)
    if abs(number) < 1e300 and exact(float(number)) == number:
        return repr(float(number)).removesuffix(".0")
    return str(number)


@dataclass(frozen=True)
class Real:
    """A closed interval. Unless it `binds`, values may leave it: it only says where to solve."""

    low: Number = -math.inf
    high: Number = math.inf
    binds: bool = True

    kind = Kind.REAL
    values: ClassVar[tuple[Value, ...]] = ()  # none can be listed
    indices: ClassVar[dict[Value | Fraction, int]] = {}
    is_range = False

    def __len__(self) -> int:
        raise TypeError("an interval has no number of values")

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        if (self.low, self.high) == (-math.inf, math.inf):
            return "real"
        return f"{'real' if self.binds else 'window'}[{show_number(self.low)}, {show_number(self.high)}]"


@dataclass(frozen=True, eq=False)
class _Places(Mapping[Value | Fraction, int]):
    """The place of each integer of a range."""

    integers: range

    def __getitem__(self, value: Value | Fraction) -> int:
        start, stop = self.integers.start, self.integers.stop
        if isinstance(value, str) or not start <= value < stop or value != int(value):
            raise KeyError(value)
        return int(value) - start

    def __iter__(self) -> Iterator[int]:
        return iter(self.integers)

    def __len__(self) -> int:
        return len(self.integers)


@dataclass(frozen=True)
class Finite:
    """Distinct values of one kind, in order."""

    values: tuple[Value, ...] | range

    def __post_init__(self) -> None:
        if isinstance(self.values, range):
            if len(self.values) <= MOST_LISTED:
                object.__setattr__(self, "values", tuple(self.values))
            vars(self)["is_range"] = True
        elif len(self.values) > MOST_LISTED and self.is_range:
            object.__setattr__(self, "values", range(int(self.values[0]), int(self.values[-1]) + 1))
        elif Rounded in map(type, self.values):
            listed = [
                _Listed.of(nearest_double(x.exact), x.exact) if isinstance(x, Rounded) else x
                for x in self.values
            ]
            object.__setattr__(self, "values", tuple(listed))

    def __eq__(self, other: object) -> bool:
        """The kinds count too, as Python takes 1, 1.0 and True for equal."""
        if not isinstance(other, Finite):
            return NotImplemented
        return self.values == other.values and (not self.values or self.kind is other.kind)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.values[0])

    @cached_property
    def indices(self) -> Mapping[Value | Fraction, int]:
        """The place of each value. A real number is found by its double or by its fraction."""
        if len(self) > _MOST_INDEXED and self.is_range:
            return _Places(range(int(self.values[0]), int(self.values[-1]) + 1))
        places = list(enumerate(self.values))
        fractions = [(i, exact(x)) for i, x in places if isinstance(x, float)]
        return {value: index for index, value in (*places, *fractions)}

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


Domain: TypeAlias = Finite | Real

BOOL = Finite((False, True))


@dataclass(eq=False)
class Variable:
    """A variable of a model. Two variables are equal only if they are the same object."""

    name: str
    domain: Domain
    # In a planning problem, the atom that holds at each value. It is empty where none does.
    atoms: tuple[str, ...] = ()

    @property
    def is_real(self) -> bool:
        return isinstance(self.domain, Real)

    def set_domain(self, domain: Domain) -> None:
        """Change the domain, for a reader that learns a variable's range after its kind."""
        self.domain = self.primed.domain = domain

    @cached_property
    def primed(self) -> "Variable":
        """This state variable, one step later."""
        return Variable(f"{self.name}'", self.domain)

    def __repr__(self) -> str:
        return self.name


def size_of(variables: Iterable[Variable]) -> int:
    """The number of joint values."""
    return math.prod(map(len, map(_VALUES, variables)))


def arities_of(variables: Iterable[Variable]) -> list[int]:
    """The number of values of each."""
    return list(map(len, map(_VALUES, variables)))
