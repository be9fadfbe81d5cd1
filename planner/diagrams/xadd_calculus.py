"""The operations of the public `Diagram` on XADDs, whose numbers are exact."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.algebra import Diagram, ValueBounds
from planner.diagrams.calculus import Calculus, numbers_of, outside
from planner.diagrams.manager import Budget
from planner.diagrams.xadd import loading
from planner.diagrams.xadd.manager import (
    Xadd,
    XaddManager,
    beyond,
    closed,
    epsilon_for,
    equal,
    negation,
)
from planner.diagrams.xadd.piecewise import PiecewiseSum, is_unsolved
from planner.diagrams.xadd_algebra import XaddAlgebra, XaddSum
from planner.model.irrational import to_double
from planner.model.variables import Number, Real, Variable, exact
from planner.runtime.errors import InputError

_MOST_POINTS = 600  # that are tried, to find one that passes a curved test


class XaddCalculus(Calculus[Xadd]):
    """Extended ADDs (Sanner, Delgado and de Barros 2011): piecewise polynomials."""

    name = "xadd"

    def __init__(self, variables: Sequence[Variable], budget: Budget) -> None:
        super().__init__(variables)
        self._manager = XaddManager(variables, budget)
        self._algebra = XaddAlgebra(self._manager, self._manager.box)

    def constant(self, value: Number) -> Xadd:
        return self._manager.constant(value)

    def variable(self, variable: Variable) -> Xadd:
        return self._manager.real(variable) if variable.is_real else super().variable(variable)

    def table(self, axes: Sequence[Variable], numbers: NDArray[np.float64]) -> Xadd:
        if len(axes) == 1:
            return self._manager.by_value(axes[0], list(map(exact, numbers.tolist())))
        rows = zip(self._manager.indicators(axes[0]), numbers, strict=True)
        return reduce(self.plus, [holds * self.table(axes[1:], row) for holds, row in rows])

    def plus(self, f: Xadd, g: Xadd) -> Xadd:
        return f + g

    def times(self, f: Xadd, g: Xadd) -> Xadd:
        return f * g

    def reciprocal(self, f: Xadd) -> Xadd:
        return self._manager.apply("power", f, Fraction(-1))

    def exceeds(self, f: Xadd, g: Xadd) -> Xadd:
        return f.exceeds(g)

    def equal(self, f: Xadd, g: Xadd) -> Xadd:
        return equal(f, g)

    def where(self, condition: Xadd, f: Xadd, g: Xadd) -> Xadd:
        return equal(condition, 0).choose(g, f)

    def maximum(self, f: Xadd, g: Xadd) -> Xadd:
        return f.maximum(g)

    def can_hold(self, condition: Xadd) -> bool:
        """A curved test may keep a case that no point meets, so the case must have an example."""
        return self._example(condition) is not None

    def never_holds(self, condition: Xadd) -> bool:
        if self.can_hold(condition):
            return False
        if self._manager.example(condition) is not None:
            raise InputError(
                "curved tests leave this open, although no point was found where the two differ; "
                "compare their values on an array of points"
            )
        return True

    def _example(self, condition: Xadd) -> dict[Variable, Number] | None:
        """A point that meets the condition. One behind curved tests may be missed."""
        if (found := self._manager.example(condition)) is None:
            return None
        first: dict[Variable, Number] = {v: self._trials(v)[0] for v in self.variables} | found
        points = itertools.chain([{}], self._scattered(self.support(condition)))
        return next((first | p for p in points if self._manager.at(condition, first | p)), None)

    def _scattered(self, read: set[Variable]) -> Iterator[dict[Variable, Number]]:
        """A whole grid over these variables, or else a part of it that is always the same."""
        axes = {v: self._trials(v) for v in self.variables if v in read}
        if math.prod(map(len, axes.values())) <= _MOST_POINTS:
            yield from (dict(zip(axes, x, strict=True)) for x in itertools.product(*axes.values()))
            return
        rng = np.random.default_rng(0)
        for _ in range(_MOST_POINTS):
            yield {v: trials[int(rng.integers(len(trials)))] for v, trials in axes.items()}

    def _trials(self, variable: Variable) -> Sequence[Number]:
        """All positions of a finite variable; of a real one, even steps and some round numbers."""
        if not variable.is_real:
            return range(len(variable.domain))
        low, high = self._manager.box[variable]
        numbers: list[Number] = [min(max(exact(x), low), high) for x in (0, 1, -1, 1000, -1000)]
        if math.isfinite(high - low):
            numbers += [low + (high - low) * Fraction(step, 16) for step in range(17)]
        return list(dict.fromkeys(numbers))

    def substitute(self, f: Xadd, values: Mapping[Variable, Xadd]) -> Xadd:
        chances = {}
        for variable, value in values.items():
            if isinstance(domain := variable.domain, Real):
                leaves = beyond(value, domain.low, domain.high)
            else:
                chances[variable] = [equal(value, exact(x)) for x in numbers_of(variable)]
                leaves = negation(reduce(self.plus, chances[variable]))
            if (point := self._example(leaves)) is not None:
                raise outside(variable, f"can be {to_double(self._manager.at(value, point)):g}")
        reals = {variable: value for variable, value in values.items() if variable.is_real}
        return self._manager.substitute(f, reals, chances)

    def cofactors(self, f: Xadd, variable: Variable) -> list[Xadd]:
        return [self._manager.given(f, variable, i) for i in range(len(variable.domain))]

    def max_out(self, f: Xadd, variable: Variable) -> Xadd:
        if not variable.is_real:
            return super().max_out(f, variable)
        with closed(f"maximise over {variable.name}"):
            return self._manager.max_out(f, variable).without_annotations()

    def arg_max(self, f: Xadd, variable: Variable) -> Xadd:
        if not variable.is_real:
            return super().arg_max(f, variable)
        with closed(f"maximise over {variable.name}"):
            best, steepness = self._manager.arg_max(f, variable)
        return self._manager.substitute_epsilon(best.first_annotation(), epsilon_for(steepness))

    def integrate(self, f: Xadd, variable: Variable) -> Xadd:
        """The integral over the variable's own interval."""
        with closed(f"integrate over {variable.name}"):
            return self._manager.integrate(f, variable)

    def merged(self, f: Xadd, error: float) -> tuple[Xadd, float]:
        whole = XaddSum([f])
        result = self._algebra.merge_by(ValueBounds(self._algebra, whole, whole), error)
        return result.lower.parts[0], result.slack

    def bounds(self, f: Xadd) -> tuple[float, float]:
        low, high = XaddSum([f]).bounds()
        return (low, high) if low <= high else (math.inf, math.inf)

    def support(self, f: Xadd) -> set[Variable]:
        return self._manager.support(f)

    def export(self, f: Xadd) -> Diagram:
        return PiecewiseSum([self._manager.export(f)])

    def load(self, stored: Diagram) -> Xadd:
        assert isinstance(stored, PiecewiseSum)
        if any(is_unsolved(value) for part in stored.parts for value, _ in part.leaves):
            raise InputError("some states were not solved, so the value is no whole diagram")
        return reduce(self.plus, [loading.load(self._manager, part) for part in stored.parts])
