"""XADDs over a model's variables: the case calculus, with atoms for what is no polynomial."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from planner._kernel import Budget, NotClosed, Xadd, XaddStore
from planner.diagrams.xadd.atoms import Atom
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd.polynomial import Polynomial, constant_of, variables_of
from planner.model.irrational import to_double
from planner.model.variables import Number, Real, Variable
from planner.runtime.errors import BeyondCalculus, Position

__all__ = ["Xadd"]  # the kernel's class, which other modules import from here

Box: TypeAlias = Mapping[Variable, tuple[Number, Number]]

_EPSILONS = [Fraction(1, 10**n) for n in range(9, 13)]  # a smaller one is lost in a double
_LOSS_OF_EPSILON = 1e-7  # the most value that stepping in from an open bound should lose


class Extent(NamedTuple):
    """The range of a diagram's values."""

    low: Number  # of the finite leaves; above `high` if there are none
    high: Number
    has_minus_infinity: bool
    has_plus_infinity: bool
    is_exact: bool  # or else these only enclose the values

    def ends(self) -> tuple[float | None, float | None]:
        """The infimum and the supremum of all values, if they are known."""
        if not self.is_exact:
            return None, None
        least = -math.inf if self.has_minus_infinity else to_double(self.low)
        return least, math.inf if self.has_plus_infinity else to_double(self.high)


class XaddManager:
    """Makes XADDs and numbers their variables: first those of stored diagrams, then any others."""

    def __init__(self, variables: Sequence[Variable], budget: Budget | None = None) -> None:
        self.budget = budget or Budget()
        self.store = XaddStore(self.budget)
        self.zero, self.one = self.constant(0), self.constant(1)
        self.box: dict[Variable, tuple[Number, Number]] = {}
        self.stored = tuple(variables)
        self._numbers: dict[Variable, int] = {}
        self._finite: list[Variable] = []
        self._real: dict[int, Variable] = {}
        self._atoms: dict[int, Atom] = {}
        self._atom_numbers: dict[Atom, int] = {}
        for variable in variables:
            self.number(variable)
        self._epsilon = self.store.add_real(0, 1)

    def number(self, variable: Variable) -> int:
        if variable not in self._numbers:
            if isinstance(domain := variable.domain, Real):
                self.box[variable] = domain.low, domain.high
                self._numbers[variable] = self.store.add_real(domain.low, domain.high)
                self._real[self._numbers[variable]] = variable
            else:
                self._numbers[variable] = self.store.add_finite(len(domain))
                self._finite.append(variable)
        return self._numbers[variable]

    def set_box(self, box: Box) -> None:
        """From now on, results hold within these intervals. Operands must hold there too."""
        for variable, interval in box.items():
            self.store.set_interval(self.number(variable), *interval)
        has_changed = any(self.box[variable] != interval for variable, interval in box.items())
        self.box |= box
        for number, atom in self._atoms.items() if has_changed else ():
            self.store.set_interval(number, *self._interval_of(atom))

    @contextmanager
    def within(self, box: Box, stays_on_success: bool = False) -> Iterator[None]:
        before = {variable: self.box[variable] for variable in box}
        try:
            self.set_box(box)
            yield
            before = {} if stays_on_success else before
        finally:
            self.set_box(before)

    def constant(self, value: Number) -> Xadd:
        return self.store.constant(value)

    def real(self, variable: Variable) -> Xadd:
        return self._symbol(self.number(variable))

    def by_value(self, variable: Variable, numbers: Sequence[Number]) -> Xadd:
        return self.store.by_value(self.number(variable), numbers)

    def indicators(self, variable: Variable) -> list[Xadd]:
        """For each value of a finite variable, 1 where it has that value."""
        return [self.indicator(variable, position) for position in range(len(variable.domain))]

    def indicator(self, variable: Variable, position: int) -> Xadd:
        return self.by_value(variable, [i == position for i in range(len(variable.domain))])

    def map_leaves(self, f: Xadd, change: Callable[[Polynomial], Xadd]) -> Xadd:
        """`f` with each finite leaf changed into a diagram that tests no finite variable."""
        leaves = [self.constant(p) if isinstance(p, float) else change(p) for p in f.leaves()]
        return f.relabel(leaves)

    def apply(self, function: str, f: Xadd, exponent: Fraction = Fraction(1)) -> Xadd:
        """`exp`, `log` or `power` of each value."""

        def of_leaf(terms: Polynomial) -> Xadd:
            atom = Atom(function, terms, exponent)
            if (constant := constant_of(terms)) is not None:
                return self.constant(atom.at(constant))
            if atom not in self._atom_numbers:
                number = self._atom_numbers[atom] = self.store.add_real(*self._interval_of(atom))
                self._atoms[number] = atom
            return self._symbol(self._atom_numbers[atom])

        return self.map_leaves(f, of_leaf)

    def substitute(
        self,
        f: Xadd,
        values: Mapping[Variable, Xadd],
        chances: Mapping[Variable, Sequence[Xadd]] | None = None,
    ) -> Xadd:
        """Replace real variables and average finite ones out, all at once and inside atoms too."""
        bound = {self.number(variable): value for variable, value in values.items()}
        for number, (function, terms, exponent) in self.atoms_of(f).items():
            argument = self.store.polynomial(terms)
            if not (changed := argument.substitute({}, bound)).same_as(argument):
                bound[number] = self.apply(function, changed, exponent)
        return f.substitute({self.number(v): each for v, each in (chances or {}).items()}, bound)

    def given(self, f: Xadd, variable: Variable, position: int) -> Xadd:
        """`f` with a finite variable fixed to the value at this position."""
        return self.fixed(f, {variable: position})

    def fixed(self, f: Xadd, point: Mapping[Variable, Number]) -> Xadd:
        """`f` with each real variable fixed to a value, and each finite one to a position."""
        values = {v: self.constant(x) for v, x in point.items() if v.is_real}
        chances = {
            v: [self.one if i == x else self.zero for i in range(len(v.domain))]
            for v, x in point.items()
            if not v.is_real
        }
        return self.substitute(f, values, chances)

    def at(self, f: Xadd, point: Mapping[Variable, Number]) -> Number:
        """The value at a point that fixes each variable that it reads."""
        (leaf,) = self.fixed(f, point).leaves()
        return leaf if isinstance(leaf, float) else constant_of(leaf) or Fraction(0)

    def max_out(self, f: Xadd, variable: Variable) -> Xadd:
        return f.max_out(self._plain_number(variable, f))[0]

    def exists(self, condition: Xadd, variable: Variable) -> Xadd:
        """1 where the condition holds for some value of the variable."""
        if variable.is_real:
            return self.max_out(condition, variable)
        weights = [self.one] * len(variable.domain)
        return self.substitute(condition, {}, {variable: weights}).exceeds(0)

    def arg_max(self, f: Xadd, variable: Variable) -> tuple[Xadd, Number]:
        """The supremum, annotated first with its maximiser, and the loss for each unit of
        epsilon."""
        return f.max_out(self._plain_number(variable, f), self._epsilon)

    def integrate(self, f: Xadd, variable: Variable) -> Xadd:
        return f.integrate(self._plain_number(variable, f))

    def support(self, f: Xadd) -> set[Variable]:
        finite, real = f.support()
        real += [n for atom in self.atoms_of(f).values() for n in variables_of(atom.argument)]
        return {self._finite[n] for n in finite} | {self._real[n] for n in real if n in self._real}

    def example(self, f: Xadd) -> dict[Variable, Number] | None:
        """Values or positions on a path to a leaf other than 0. They may fail nonlinear tests."""
        if (found := f.example()) is None:
            return None
        point: dict[Variable, Number] = {self._finite[n]: Fraction(i) for n, i in found[0].items()}
        return point | {self._real[n]: x for n, x in found[1].items() if n in self._real}

    def has_epsilon(self, f: Xadd) -> bool:
        return self._epsilon in f.support()[1]

    def substitute_epsilon(self, f: Xadd, epsilon: Fraction) -> Xadd:
        return f.substitute({}, {self._epsilon: self.constant(epsilon)})

    def export(self, f: Xadd, epsilon: Fraction | None = None) -> Piecewise:
        """The flat form of `f`, which may read only the stored variables."""
        atoms = self.atoms_of(f)
        if epsilon:
            atoms[self._epsilon] = Atom("nudge", ((epsilon.numerator, epsilon.denominator),))
        return Piecewise([variable.is_real for variable in self.stored], *f.flatten(), atoms)

    def _symbol(self, number: int) -> Xadd:
        return self.store.polynomial(((1, 1, number, 1),))

    def _interval_of(self, atom: Atom) -> tuple[Number, Number]:
        return atom.interval(*extent(self.store.polynomial(atom.argument))[:2])

    def atoms_of(self, f: Xadd) -> dict[int, Atom]:
        """The atoms that `f` reads, by number. Those inside an argument come before it."""
        waiting, found = f.support()[1] if self._atoms else [], set()
        while waiting:
            if (number := waiting.pop()) in self._atoms and number not in found:
                found.add(number)
                waiting += variables_of(self._atoms[number].argument)
        return {number: self._atoms[number] for number in sorted(found)}

    def _plain_number(self, variable: Variable, f: Xadd) -> int:
        number = self.number(variable)
        for atom in self.atoms_of(f).values():
            if number in variables_of(atom.argument):
                name = "a root or a quotient" if atom.function == "power" else atom.function
                raise NotClosed(f"it stands inside {name}")
        return number


@contextmanager
def closed(task: str, at: Position | None = None) -> Iterator[None]:
    """Tells the user which operation had no piecewise polynomial as its result, and why."""
    try:
        yield
    except NotClosed as error:
        raise BeyondCalculus(f"cannot {task}, as {error}", at) from None


def extent(f: Xadd) -> Extent:
    return Extent(*f.extent())


def negation(condition: Xadd) -> Xadd:
    return condition.choose(0, 1)


def equal(f: Xadd, g: Xadd | Number) -> Xadd:
    return f.exceeds(g).choose(0, f.at_least(g))


def beyond(f: Xadd, low: Number, high: Number) -> Xadd:
    """1 where `f` lies outside the closed interval."""
    return f.exceeds(high).maximum(negation(f.at_least(low)))


def minimum(f: Xadd, g: Xadd) -> Xadd:
    return f.exceeds(g).choose(g, f)


def epsilon_for(steepness: Number) -> Fraction:
    """The share of an interval's width by which to step in from its open end."""
    return next((n for n in _EPSILONS if n * steepness <= _LOSS_OF_EPSILON), _EPSILONS[-1])
