"""The operations from which the public `Diagram` is made, and their forms for ADDs and AADDs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Aadd, group_intervals
from planner.diagrams.aadd import AaddAlgebra, Affine
from planner.diagrams.algebra import Diagram, ValueBounds
from planner.diagrams.manager import TIE, Add, AddManager, Budget, nonzero, where
from planner.diagrams.stored import StoredDiagram
from planner.model.irrational import to_double
from planner.model.variables import Kind, Number, Variable, exact
from planner.runtime.errors import InputError

F = TypeVar("F")

_NEAR = 1e-9  # a computed number stands for a listed one that is this close, relative to its size


def numbers_of(variable: Variable) -> list[float]:
    """What a finite variable's values count as. A name counts as its position."""
    values: Sequence[Any] = variable.domain.values
    return list(range(len(values)) if variable.domain.kind is Kind.NAMED else values)


class Calculus(ABC, Generic[F]):
    """Functions of some variables in one store. A condition is a function that is 1 or 0."""

    name: str

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)

    @abstractmethod
    def constant(self, value: Number) -> F: ...

    @abstractmethod
    def table(self, axes: Sequence[Variable], numbers: NDArray[np.float64]) -> F:
        """An array with one axis for each of these finite variables, which are in their order."""

    @abstractmethod
    def plus(self, f: F, g: F) -> F: ...

    @abstractmethod
    def times(self, f: F, g: F) -> F: ...

    @abstractmethod
    def reciprocal(self, f: F) -> F:
        """`f` is nowhere 0."""

    @abstractmethod
    def exceeds(self, f: F, g: F) -> F: ...

    @abstractmethod
    def where(self, condition: F, f: F, g: F) -> F:
        """`f` where the condition is not 0, and `g` elsewhere."""

    @abstractmethod
    def substitute(self, f: F, values: Mapping[Variable, F]) -> F:
        """Replace the variables all at once. A replacement must stay in its variable's domain."""

    @abstractmethod
    def merged(self, f: F, error: float) -> tuple[F, float]:
        """A smaller diagram within this error, and the error that it has at most."""

    @abstractmethod
    def bounds(self, f: F) -> tuple[float, float]: ...

    @abstractmethod
    def export(self, f: F) -> Diagram: ...

    @abstractmethod
    def load(self, stored: Diagram) -> F: ...

    def variable(self, variable: Variable) -> F:
        return self.table([variable], np.array(numbers_of(variable), float))

    def divided(self, f: F, g: F) -> F:
        if self.can_hold(self.equal(g, self.constant(0))):
            raise InputError("the divisor is 0 somewhere; replace that 0 first, with where")
        return self.times(f, self.reciprocal(g))

    def negation(self, condition: F) -> F:
        return self.where(condition, self.constant(0), self.constant(1))

    def equal(self, f: F, g: F) -> F:
        return self.negation(self.plus(self.exceeds(f, g), self.exceeds(g, f)))

    def can_hold(self, condition: F) -> bool:
        return self.bounds(condition)[1] > 0.5

    def never_holds(self, condition: F) -> bool:
        """The opposite of `can_hold`, but never a guess."""
        return not self.can_hold(condition)

    def agree(self, f: F, g: F) -> bool:
        return self.never_holds(self.negation(self.equal(f, g)))

    def maximum(self, f: F, g: F) -> F:
        return self.where(self.exceeds(g, f), g, f)

    def cofactors(self, f: F, variable: Variable) -> list[F]:
        """`f` with a finite variable fixed to each of its values."""
        return [
            self.substitute(f, {variable: self.constant(exact(x))}) for x in numbers_of(variable)
        ]

    def sum_out(self, f: F, variable: Variable) -> F:
        return reduce(self.plus, self.cofactors(f, variable))

    def max_out(self, f: F, variable: Variable) -> F:
        return reduce(self.maximum, self.cofactors(f, variable))

    def arg_max(self, f: F, variable: Variable) -> F:
        """The first value of the variable at which `f` is largest."""
        (best, choice), *others = zip(
            self.cofactors(f, variable),
            [self.constant(exact(x)) for x in numbers_of(variable)],
            strict=True,
        )
        for value, number in others:
            wins = self.exceeds(value, best)
            best, choice = self.where(wins, value, best), self.where(wins, number, choice)
        return choice

    def support(self, f: F) -> set[Variable]:
        return {self.variables[n] for n in cast(StoredDiagram, self.export(f)).tests.tolist()}


def outside(variable: Variable, example: str) -> InputError:
    return InputError(
        f"the replacement of {variable.name} {example}, outside {variable.domain}; "
        "keep it inside with where, minimum or maximum"
    )


class AddCalculus(Calculus[Add]):
    """Algebraic decision diagrams (Bahar et al. 1993), with APRICODD's merging of leaves."""

    name = "add"

    def __init__(self, variables: Sequence[Variable], budget: Budget) -> None:
        super().__init__(variables)
        self.manager = AddManager(variables, budget=budget)

    def constant(self, value: Number) -> Add:
        return self.manager.constant(to_double(value))

    def table(self, axes: Sequence[Variable], numbers: NDArray[np.float64]) -> Add:
        return self.manager.from_dense(numbers.ravel(), axes)

    def plus(self, f: Add, g: Add) -> Add:
        """Minus infinity wins over plus infinity, as in an XADD."""
        for one, other in [(f, g), (g, f)]:
            if one.bounds()[0] == -math.inf and other.bounds()[1] == math.inf:
                is_lost = self.equal(f, lost := self.constant(-math.inf)) + self.equal(g, lost)
                zero = self.manager.zero
                finite = self.where(is_lost, zero, f) + self.where(is_lost, zero, g)
                return self.where(is_lost, lost, finite)
        return f + g

    def times(self, f: Add, g: Add) -> Add:
        return f * g

    def reciprocal(self, f: Add) -> Add:
        return f.relabel(1 / f.leaves())

    def divided(self, f: Add, g: Add) -> Add:
        """Each quotient is rounded once, so that 49 / 49 is 1."""
        super().divided(self.manager.one, g)
        cells, (tops, bottoms) = self.manager.partition([f, g])
        if (np.isinf(tops) & np.isinf(bottoms)).any():
            raise InputError("this divides infinity by infinity")
        return cells.relabel(tops / bottoms)

    def exceeds(self, f: Add, g: Add) -> Add:
        margin = f - g
        return margin.relabel((margin.leaves() > 0).astype(float))

    def equal(self, f: Add, g: Add) -> Add:
        margin = f - g
        return margin.relabel((margin.leaves() == 0).astype(float))

    def agree(self, f: Add, g: Add) -> bool:
        return (f - g).equals(0)

    def where(self, condition: Add, f: Add, g: Add) -> Add:
        return where(nonzero(condition), f, g)

    def maximum(self, f: Add, g: Add) -> Add:
        return f.maximum(g)

    def substitute(self, f: Add, values: Mapping[Variable, Add]) -> Add:
        return self.manager.expectation(f, [{v: self.positions(v, g) for v, g in values.items()}])

    def positions(self, variable: Variable, f: Add) -> Add:
        """The position of each value of `f` in the variable's domain."""
        numbers, leaves = np.array(numbers_of(variable), float), f.leaves()
        order = np.argsort(numbers)
        middles = (numbers[order][1:] + numbers[order][:-1]) / 2
        nearest = order[np.searchsorted(middles, leaves)]
        is_far = abs(numbers[nearest] - leaves) > _NEAR * abs(numbers).max()
        if is_far.any():
            raise outside(variable, f"can be {leaves[is_far][0]:g}")
        return f.relabel(nearest.astype(float))

    def sum_out(self, f: Add, variable: Variable) -> Add:
        if f.bounds() == (-math.inf, math.inf):
            return super().sum_out(f, variable)
        return f.sum_out([self.manager.numbers[variable]])

    def max_out(self, f: Add, variable: Variable) -> Add:
        return f.max_out([self.manager.numbers[variable]])

    def arg_max(self, f: Add, variable: Variable) -> Add:
        is_best, index = self.equal(f, self.max_out(f, variable)), self.manager.index(variable)
        first = self.max_out(where(is_best, index * -1, self.constant(-math.inf)), variable)
        return first.relabel(np.array(numbers_of(variable), float)[-first.leaves().astype(int)])

    def merged(self, f: Add, error: float) -> tuple[Add, float]:
        """Each run of leaves that is no wider than twice the error takes its middle."""
        leaves = f.leaves()
        groups = group_intervals(leaves, leaves, 2 * error)
        lasts = np.cumsum(sizes := np.bincount(groups)) - 1
        lows, highs = leaves[lasts - sizes + 1], leaves[lasts]
        middles = np.where(sizes == 1, lows, lows / 2 + highs / 2)[groups]
        moved = middles != leaves
        return f.relabel(middles), float(abs(middles[moved] - leaves[moved]).max(initial=0))

    def bounds(self, f: Add) -> tuple[float, float]:
        return f.bounds()

    def export(self, f: Add) -> Diagram:
        return self.manager.export(f)

    def load(self, stored: Diagram) -> Add:
        assert isinstance(stored, StoredDiagram)
        if not stored.is_affine:
            return self.manager.own(stored)
        if stored.bounds()[1] == math.inf:  # costs, whose negation the algebra can hold
            return self.load(stored.negated()) * -1
        algebra = AaddAlgebra(self.manager)
        return algebra.to_add(algebra.load(stored))[0]


class AaddCalculus(Calculus[Aadd]):
    """Affine ADDs (Sanner and McAllester 2005), with MADCAP's merging of nodes. Their values are
    finite, and two that differ only by the rounding of the edges' weights count as equal."""

    name = "aadd"

    def __init__(self, variables: Sequence[Variable], budget: Budget) -> None:
        super().__init__(variables)
        self._adds = AddCalculus(variables, budget)
        self._algebra = AaddAlgebra(self._adds.manager)

    def _lifted(self, f: Add) -> Aadd:
        if not all(map(math.isfinite, f.bounds())):
            raise InputError("an AADD holds only finite numbers; use kind='add'")
        return self._algebra.lift([f]).finite

    def _affine(self, f: Aadd) -> Affine:
        return Affine(self._algebra, f, 0.0, self._adds.manager.zero)

    def _tie(self, *functions: Aadd) -> float:
        return 8 * TIE * max(abs(end) for f in functions for end in f.bounds())

    def constant(self, value: Number) -> Aadd:
        return self._lifted(self._adds.constant(value))

    def table(self, axes: Sequence[Variable], numbers: NDArray[np.float64]) -> Aadd:
        return self._lifted(self._adds.table(axes, numbers))

    def plus(self, f: Aadd, g: Aadd) -> Aadd:
        return f.plus(g)[0]

    def times(self, f: Aadd, g: Aadd) -> Aadd:
        return f.times(g)[0]

    def reciprocal(self, f: Aadd) -> Aadd:
        return self._lifted(self._adds.reciprocal(f.to_add()))

    def exceeds(self, f: Aadd, g: Aadd) -> Aadd:
        return self._lifted(g.challenged(f, self._tie(f, g))[2])

    def where(self, condition: Aadd, f: Aadd, g: Aadd) -> Aadd:
        zero, tie = self.constant(0), self._tie(condition)
        mask = zero.challenged(condition, tie)[2] + condition.challenged(zero, tie)[2]
        return f.where(mask, g)[0]

    def maximum(self, f: Aadd, g: Aadd) -> Aadd:
        return f.challenged(g, self._tie(f, g))[0]

    def substitute(self, f: Aadd, values: Mapping[Variable, Aadd]) -> Aadd:
        tables = {v: self._adds.positions(v, g.to_add()) for v, g in values.items()}
        return f.expect(self._adds.manager.transition(tables))[0]

    def merged(self, f: Aadd, error: float) -> tuple[Aadd, float]:
        whole = self._affine(f)
        result = self._algebra.merge_by(ValueBounds(self._algebra, whole, whole), error)
        return result.lower.finite, result.error()

    def bounds(self, f: Aadd) -> tuple[float, float]:
        return f.bounds()

    def export(self, f: Aadd) -> Diagram:
        return self._algebra.export(self._affine(f))

    def load(self, stored: Diagram) -> Aadd:
        assert isinstance(stored, StoredDiagram)
        return self._algebra.load(stored).finite
