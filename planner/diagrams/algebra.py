"""What a solver may ask of a way to store functions: `Values` of every backend, `FiniteValues` of
those for finite models, and `Algebra` of ADDs and AADDs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeAlias, TypeVar, cast

from planner.diagrams.manager import Add, Step
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.model.variables import Variable

Diagram: TypeAlias = StoredDiagram | PiecewiseSum
"""A finished value function or policy."""

Stored: TypeAlias = Diagram | StoredTable


def as_diagram(stored: Stored) -> Diagram:
    return stored.diagram if isinstance(stored, StoredTable) else stored


ROUNDING = 2.0**-53
"""The relative error of one operation on doubles."""


class Function(Protocol):
    """A real function of the state. Minus infinity is a value."""

    def __add__(self, other: Self | float, /) -> Self: ...
    def __mul__(self, factor: float, /) -> Self: ...


F = TypeVar("F", bound=Function)
G = TypeVar("G", bound=Function)


@dataclass(frozen=True)
class ValueBounds(Generic[F]):
    """An unknown function that lies between `lower - slack` and `upper + slack`.

    Until leaves are merged, `lower` and `upper` are one object, which costs one backup, not two.
    """

    algebra: "Values[F]"
    lower: F
    upper: F
    slack: float = 0.0

    @property
    def is_thin(self) -> bool:
        return self.lower is self.upper

    def width(self) -> float:
        return 0.0 if self.is_thin else max(0.0, self.algebra.difference(self.upper, self.lower)[1])

    def middle(self) -> F:
        return self.lower if self.is_thin else (self.lower + self.upper) * 0.5

    def error(self) -> float:
        """How far `middle` can be from the function."""
        return self.width() / 2 + self.slack + self.algebra.uncertainty(self.upper)

    def magnitude(self) -> float:
        ends = self.algebra.finite_range(self.lower) + self.algebra.finite_range(self.upper)
        return max(map(abs, ends))

    def size(self) -> int:
        return self.algebra.size(self.middle())

    def moved_to(self, algebra: "FiniteValues[G]") -> "ValueBounds[G]":
        if algebra is self.algebra:
            return cast("ValueBounds[G]", self)
        ends = [self.lower] if self.is_thin else [self.lower, self.upper]
        source = cast(FiniteValues[F], self.algebra)
        moved, errors = zip(*[algebra.taken_from(source, end) for end in ends], strict=True)
        return ValueBounds(algebra, moved[0], moved[-1], self.slack + max(errors))


class Values(Protocol[F]):
    """Measuring, simplifying and storing value functions."""

    name: str
    is_dense: bool  # then neither merging nor the order of variables saves any work
    prefers_tables: bool = False  # even for the final value, whose diagram would be slow to make

    def uncertainty(self, f: F) -> float:
        """How far the values of `export(f)` may be from those that `f` stands for."""

    def bounds(self, f: F) -> tuple[float, float]:
        """No value at a solved state lies outside these."""

    def difference(self, f: F, g: F) -> tuple[float, float]:
        """Bounds on f - g, where equal values differ by 0."""

    def finite_range(self, f: F) -> tuple[float, float]:
        """The smallest and the largest finite value; zeros if there is none."""

    def merge_within(self, known: ValueBounds[F], error: float) -> ValueBounds[F]:
        """Simplify, as far as the total error stays within `error`."""

    def merge_by(self, known: ValueBounds[F], error: float) -> ValueBounds[F]:
        """Simplify, adding at most `error` to the total."""

    def size(self, f: F) -> int:
        """The number of nodes that `export` would give."""

    def export(self, f: F) -> Diagram: ...

    def export_cheaply(self, f: F) -> Stored:
        """Export `f` in whatever form costs least, which may be a table."""
        return self.export(f)


class FiniteValues(Values[F], Protocol[F]):
    """Value functions of finite variables, which all convert to and from ADDs."""

    def lift(self, terms: Sequence[Add]) -> F:
        """The sum of ADDs, in this representation."""

    def load(self, stored: StoredDiagram | StoredTable) -> F:
        """Read back what `export_cheaply` gave in a run on the same model."""

    def to_add(self, f: F) -> tuple[Add, float]:
        """`f` as an ADD, and how far that may be from it."""

    def taken_from(self, source: "FiniteValues[G]", f: G) -> tuple[F, float]:
        """A function of another representation, and how far the result may be from it."""
        diagram, error = source.to_add(f)
        return self.lift([diagram]), error

    def mean(self, f: F, weight: Add, step: Step) -> tuple[float, float]:
        """The expectation of `f * weight` over all variables, and its error beyond rounding."""


class Algebra(FiniteValues[F], Protocol[F]):
    """The operations from which a backup on diagrams is put together."""

    def expectations(self, steps: Sequence[Step]) -> Callable[[F], Iterator[F]]:
        """Prepare to take the expectation of a function under each step, sharing work."""

    def maximiser(
        self, steps: Sequence[Step], rewards: Sequence[F], legal: Sequence[Add], floor: float
    ) -> Callable[[F], tuple[F, Add]]:
        """Prepare to find the most that a legal action's reward and expectation add up to, and
        that action's number.

        A later action wins only by more than TIE * max(|its value|, floor).
        """

    def zero_where(self, f: F, mask: Add) -> F:
        """`f`, with 0 where the mask is 1."""

    def simplify(self, f: F) -> tuple[F, float]:
        """Simplify a result outside the care set. Also gives the error beyond plain rounding."""

    def sifted(self, f: F) -> tuple[list[Variable], float]:
        """A good order of the variables for `f`, and the share of its size that is left there."""

    def reorder(self, order: Sequence[Variable]) -> None:
        """Give all functions a new order of variables, or raise and change nothing."""
