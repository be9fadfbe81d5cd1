"""The public calculus: functions as decision diagrams, with Python's operators."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planner.diagrams import algebra
from planner.diagrams.calculus import AaddCalculus, AddCalculus, Calculus
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd_calculus import XaddCalculus
from planner.formats.states import position_of
from planner.model.python_types import PythonType, domain_of, plain_value
from planner.model.variables import Kind, Real, Variable, exact
from planner.runtime.errors import InputError, listing, suggestion
from planner.runtime.limits import Limits
from planner.solution.solution import ModelSource, Solution, checked_solution
from planner.solution.stages import DiagramPolicy, DiagramValues, Stage, Stages

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Operand: TypeAlias = "Diagram | float | Fraction | str"
Name: TypeAlias = "Diagram | str"

_KINDS: dict[str, Callable[..., Calculus[Any]]] = {
    kind.name: kind for kind in (AddCalculus, AaddCalculus, XaddCalculus)
}


class Diagram:
    """A function of some variables. It never changes, and frees its nodes when it is dropped.

    >>> x, busy = Diagram.variables(x=Real(0, 10), busy=bool)
    >>> sold = x.minimum(busy.where(6, 2))
    >>> sold.integrate(x)(busy=True)
    42.0

    A comparison gives a diagram that is 1 or 0. Minus infinity wins in a sum, and 0 in a product.
    """

    __array_ufunc__ = None  # so that numpy leaves `numpy.float64(2) * f` to us

    def __init__(self, calculus: Calculus[Any], root: Any, own: Variable | None = None) -> None:
        """Programs start from `Diagram.variables` or `Diagram.of`."""
        self._calculus, self._root, self._own = calculus, root, own

    @staticmethod
    def variables(
        types: Mapping[str, PythonType] | None = None,
        /,
        kind: str | None = None,
        **more: PythonType,
    ) -> tuple["Diagram", ...]:
        """Declare variables, in the order in which they are tested. A type is `bool`, a `range`, a
        list of values, or `Real(low, high)`. Only diagrams from one call can be combined.

        `kind` is "add", "aadd" or "xadd". By default it is "add", or "xadd" with a real variable.
        """
        declared = [Variable(k, domain_of(k, x)) for k, x in {**(types or {}), **more}.items()]
        calculus = _calculus_for(declared, kind)
        return tuple(Diagram(calculus, calculus.variable(v), v) for v in declared)

    @staticmethod
    def of(solution: Solution, steps_to_go: int | None = None) -> "Diagram":
        """The value function of a solution. It holds in the states that were solved."""
        time, steps_to_go = checked_solution(solution).timed([], steps_to_go)
        stored = solution.values.diagram(solution.stage_for(steps_to_go))
        kind = "xadd"
        if isinstance(stored, StoredDiagram):
            kind = "aadd" if stored.is_affine and np.isfinite(stored.leaves).all() else "add"
        calculus = _calculus_for(solution.variables, kind)
        whole = Diagram(calculus, calculus.load(stored))
        return whole.restrict(dict(time)) if time else whole

    @staticmethod
    def from_array(table: ArrayLike, *axes: "Diagram") -> "Diagram":
        """The function whose values an array lists, with one axis for each of these variables."""
        if not (axes and isinstance(axes[0], Diagram)):
            raise InputError("give a variable for each axis of the array")
        calculus, variables = axes[0]._calculus, axes[0]._finite(axes)
        numbers, shape = np.asarray(table, float), tuple(len(v.domain) for v in variables)
        if numbers.shape != shape:
            raise InputError(f"these variables need an array of shape {shape}, not {numbers.shape}")
        if np.isnan(numbers).any():
            raise InputError(f"the array has NaN at {np.argwhere(np.isnan(numbers))[0].tolist()}")
        order = np.argsort([calculus.variables.index(variable) for variable in variables])
        ordered = np.array(numbers.transpose(order), order="C")
        return Diagram(calculus, calculus.table([variables[i] for i in order], ordered))

    def variable(self, name: str) -> "Diagram":
        """One of the variables that were declared along with this diagram's."""
        found = self._variable(name)
        return Diagram(self._calculus, self._calculus.variable(found), found)

    @property
    def kind(self) -> str:
        return self._calculus.name

    @property
    def size(self) -> int:
        """The number of nodes, leaves included."""
        return int(self._root.size())

    @property
    def support(self) -> list[str]:
        """The names of the variables that it reads."""
        read = self._calculus.support(self._root)
        return [variable.name for variable in self._calculus.variables if variable in read]

    def bounds(self) -> tuple[float, float]:
        """The least and the largest value. Where tests or leaves are curved, they may be loose."""
        return self._calculus.bounds(self._root)

    def __call__(self, point: Mapping[str, Any] | None = None, /, **more: Any) -> Any:
        """The value at a point that sets each variable of `support`. Arrays give an array."""
        given = {self._variable(k).name: x for k, x in {**(point or {}), **more}.items()}
        unread = [v for v in self._calculus.variables if v.name not in self.support]
        return self._solution.value({v.name: _any_value(v) for v in unread} | given)

    def to_array(self, *axes: Name) -> NDArray[np.float64]:
        """All values, with an axis for each of these variables; by default, those of `support`."""
        variables = self._finite(axes or self.support)
        grids = np.meshgrid(*[v.domain.values for v in variables], indexing="ij", sparse=True)
        return np.asarray(self({v.name: x for v, x in zip(variables, grids, strict=True)}))

    def __add__(self, other: Operand) -> "Diagram":
        return self._apply(self._calculus.plus, self, other)

    def __mul__(self, other: Operand) -> "Diagram":
        return self._apply(self._calculus.times, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Diagram":
        return self * -1

    def __sub__(self, other: Operand) -> "Diagram":
        return self + -self._coerced(other)

    def __rsub__(self, other: Operand) -> "Diagram":
        return -self + other

    def __truediv__(self, other: Operand) -> "Diagram":
        return self._apply(self._calculus.divided, self, other)

    def __rtruediv__(self, other: Operand) -> "Diagram":
        return self._coerced(other) / self

    def __pow__(self, exponent: int) -> "Diagram":
        if not isinstance(exponent, int | np.integer) or exponent < 0:
            raise InputError("the exponent of a diagram is a whole number from 0")
        return reduce(Diagram.__mul__, [self] * exponent, self._coerced(1))

    def __abs__(self) -> "Diagram":
        return self.maximum(-self)

    def __gt__(self, other: Operand) -> "Diagram":
        return self._apply(self._calculus.exceeds, self, other)

    def __lt__(self, other: Operand) -> "Diagram":
        return self._apply(self._calculus.exceeds, other, self)

    def __ge__(self, other: Operand) -> "Diagram":
        return ~(self < other)

    def __le__(self, other: Operand) -> "Diagram":
        return ~(self > other)

    def __eq__(self, other: Operand) -> "Diagram":  # type: ignore[override]
        if not isinstance(other, Diagram | int | float | Fraction | str | np.generic):
            return NotImplemented
        return self._apply(self._calculus.equal, self, other)

    def __ne__(self, other: Operand) -> "Diagram":  # type: ignore[override]
        return NotImplemented if (same := self.__eq__(other)) is NotImplemented else ~same

    __hash__ = object.__hash__

    def __invert__(self) -> "Diagram":
        return self.where(0, 1)

    def __and__(self, other: Operand) -> "Diagram":
        return self.where(self._coerced(other).where(1, 0), 0)

    def __or__(self, other: Operand) -> "Diagram":
        return self.where(1, self._coerced(other).where(1, 0))

    __rand__, __ror__ = __and__, __or__

    def __float__(self) -> float:
        if read := self.support:
            raise InputError(
                f"this diagram depends on {listing(read)}, so it is no single number or truth "
                "value; use &, | and where in place of 'and', 'or' and 'if'"
            )
        return float(self())

    def __bool__(self) -> bool:
        return bool(float(self))

    def equals(self, other: Operand) -> bool:
        """Whether the two agree at every point. It is an error if curved tests leave that open."""
        return self._calculus.agree(self._root, self._coerced(other)._root)

    def where(self, then: Operand, otherwise: Operand) -> "Diagram":
        """`then` where this diagram is not 0, and `otherwise` where it is."""
        return self._apply(self._calculus.where, self, then, otherwise)

    def maximum(self, other: Operand) -> "Diagram":
        """The larger of the two at each point."""
        return self._apply(self._calculus.maximum, self, other)

    def minimum(self, other: Operand) -> "Diagram":
        """The smaller of the two at each point."""
        return -(-self).maximum(-self._coerced(other))

    def substitute(
        self, values: Mapping[Any, Operand] | None = None, /, **more: Operand
    ) -> "Diagram":
        """Replace variables by values or by diagrams, all at once. Each replacement must stay
        within its variable's type."""
        pairs = [
            (self.variable(self._variable(k).name), x)
            for k, x in {**(values or {}), **more}.items()
        ]
        roots = {self._variable(old): old._coerced(new)._root for old, new in pairs}
        return Diagram(self._calculus, self._calculus.substitute(self._root, roots))

    def restrict(self, values: Mapping[Any, Any] | None = None, /, **more: Any) -> "Diagram":
        """Fix some variables to values."""
        return self.substitute(values, **more)

    def sum(self, *variables: Name) -> "Diagram":
        """The sum over all values of these finite variables; by default, of those of `support`."""
        return self._without(self._calculus.sum_out, self._finite(variables or self.support))

    def max(self, *variables: Name) -> "Diagram":
        """The supremum over these variables, finite or real; by default, over all."""
        chosen = list(map(self._variable, variables or self.support))
        return self._without(self._calculus.max_out, chosen)

    def min(self, *variables: Name) -> "Diagram":
        """The infimum over these variables, finite or real; by default, over all."""
        return -(-self).max(*variables)

    def argmax(self, variable: Name) -> "Diagram":
        """The first value of the variable that gives the maximum. At an open end of an interval,
        it lies just inside."""
        return self._without(self._calculus.arg_max, [self._variable(variable)])

    def integrate(
        self, variable: Name, low: "Operand | None" = None, high: "Operand | None" = None
    ) -> "Diagram":
        """The integral over a real variable's interval, or its part between `low` and `high`."""
        own = self._variable(variable)
        if not (own.is_real and isinstance(self._calculus, XaddCalculus)):
            raise InputError(f"{own.name} is not real; use sum")
        x, f = self.variable(own.name), self
        f = f if low is None else (x >= low).where(f, 0)
        f = f if high is None else (x <= high).where(f, 0)
        return f._without(self._calculus.integrate, [own])

    def approximate(self, error: float) -> tuple["Diagram", float]:
        """A smaller diagram that is within `error` everywhere, and a bound on its distance."""
        if not 0 <= error < math.inf:
            raise InputError(f"the error must be finite and at least 0, not {error:g}")
        root, bound = self._calculus.merged(self._root, error)
        return Diagram(self._calculus, root), bound

    def to_dot(self, depth: int | None = None) -> str:
        """The drawing, for Graphviz. `depth` cuts it after that many tests."""
        from planner.render.drawing import to_dot

        return to_dot(self._solution, "value", depth=depth)

    def plot(self, *over: Name, ax: "Axes | None" = None, **at: Any) -> "Axes":
        """Draw a curve over one variable, or a map over two, with other variables fixed."""
        from planner.api.showing import plot

        names = [self._variable(name).name for name in over]
        names = names or [name for name in self.support if name not in at][:2]
        (chart,) = plot(self._solution, *names, at=at, what="value", axes=[ax] if ax else None)
        return chart

    def __str__(self) -> str:
        """Its cases, one on each line."""
        from planner.render.listings import to_cases

        return to_cases(self._solution, "value", None).rstrip()

    def __repr__(self) -> str:
        return f"<{self.kind.upper()} of {self.size:,} nodes over {listing(self.support) or 'nothing'}>"

    def _repr_svg_(self) -> str | None:
        from planner.render.notebook import svg_of

        return svg_of(self.to_dot())

    @cached_property
    def _solution(self) -> Solution:
        """This function as the value of a solution, which is what queries and drawings read."""
        value: algebra.Diagram = self._calculus.export(self._root)
        stages = Stages([Stage(StoredDiagram.constant(0), value, 0.0)], is_stationary=True)
        return Solution(
            {"horizon": math.inf, "backend": self.kind, "model": "a diagram"},
            *(ModelSource("", (), lambda s: s.model), self._calculus.variables, [], []),
            *(DiagramPolicy(stages), DiagramValues(stages)),
        )

    def _coerced(self, other: Operand) -> "Diagram":
        if isinstance(other, Diagram):
            if other._calculus is not self._calculus:
                raise InputError("these diagrams come from different calls of Diagram.variables")
            return other
        value = other if isinstance(other, Fraction) else plain_value(other)
        if isinstance(value, str):
            if not (self._own and self._own.domain.kind is Kind.NAMED):
                raise InputError(f"'{value}' goes only with a variable that has this named value")
            value = position_of(self._own, value)
        number = value if isinstance(value, Fraction) else exact(value)
        return Diagram(self._calculus, self._calculus.constant(number))

    def _apply(self, operation: Callable[..., Any], *operands: Operand) -> "Diagram":
        return Diagram(self._calculus, operation(*[self._coerced(x)._root for x in operands]))

    def _without(self, operation: Callable[..., Any], variables: Sequence[Variable]) -> "Diagram":
        return Diagram(self._calculus, reduce(operation, dict.fromkeys(variables), self._root))

    def _variable(self, given: Name) -> Variable:
        if isinstance(given, str):
            known = {variable.name: variable for variable in self._calculus.variables}
            if given not in known:
                raise InputError(f"unknown variable '{given}'{suggestion(given, known)}")
            return known[given]
        if not (own := self._coerced(given)._own):
            raise InputError("expected a variable or its name, not a diagram made of variables")
        return own

    def _finite(self, given: Sequence[Name]) -> list[Variable]:
        variables = list(map(self._variable, given))
        if reals := [variable.name for variable in variables if variable.is_real]:
            raise InputError(f"{listing(reals)} is real, so its values cannot be listed or summed")
        if len(set(variables)) < len(variables):
            raise InputError("a variable is given twice")
        return variables


def _calculus_for(variables: Sequence[Variable], kind: str | None) -> Calculus[Any]:
    reals = [variable.name for variable in variables if variable.is_real]
    if (kind := kind or ("xadd" if reals else "add")) not in list(_KINDS):
        raise InputError(f"the kind is one of {listing(_KINDS)}, not '{kind}'")
    if reals and kind != "xadd":
        raise InputError(f"{listing(reals)} is real, which {kind} cannot hold; use kind='xadd'")
    return _KINDS[kind](variables, Limits().budget)


def _any_value(variable: Variable) -> Any:
    domain = variable.domain
    return min(max(0, domain.low), domain.high) if isinstance(domain, Real) else domain.values[0]
