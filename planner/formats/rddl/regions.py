"""Bounds on expressions where some conditions hold, such as guards and preconditions.

Interval arithmetic alone cannot tell that `stock - sell` is at least 0 where `sell <= stock`. So a
region also keeps linear inequalities, and splits a sum at the tests that it contains.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from planner.formats.rddl.linear import Atom, Linear, is_number, kind_of, linear, reads_of
from planner.model.expressions import ONE, ZERO, Call, Cases, Categorical, Const, Expr, Read
from planner.model.intervals import ANY, Interval, Intervals, hull, inwards, meet, quotient
from planner.model.variables import Kind, Number, Value, Variable

Condition: TypeAlias = tuple[Expr, bool]
"""A test, and whether it holds."""

_MOST_SPLITS = 200  # for one expression; what is left then gets plain interval arithmetic
_MOST_ALTERNATIVES = 64  # of a disjunction whose parts are looked at one by one
_ROUNDS = 3  # in which conditions pass their bounds on to each other
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_ROUNDINGS = {"floor": (-1, 0), "ceil": (0, 1), "round_even": (-1, 1), "//": (-1, 0)}


class _Empty(Exception):
    """The conditions contradict each other."""


class _PlainIntervals(Intervals):
    """Plain interval arithmetic, which also knows the bounds of some expressions."""

    def __init__(
        self, of_variable: Callable[[Variable], Interval], bounds: Mapping[Atom, Interval]
    ) -> None:
        super().__init__(of_variable)
        self._bounds = bounds

    def _of(self, e: Expr) -> Interval:
        return _tighter(super()._of(e), self._bounds.get(e, ANY))


class Region(Intervals):
    """Bounds expressions. Every bound is sound where the region's conditions hold."""

    def __init__(
        self, of_variable: Callable[[Variable], Interval], upper_bounds: Mapping[Variable, Expr]
    ) -> None:
        """`upper_bounds` has, for some draws, what they cannot exceed where they are read."""
        super().__init__(of_variable)
        self._upper_bounds = upper_bounds
        self._root = self._parent = self
        self._splits_left = _MOST_SPLITS
        self._bounds: dict[Atom, Interval] = {}
        self._plain = _PlainIntervals(self.of_atom, self._bounds)
        self._inequalities: dict[Atom, tuple[Linear, ...]] = {}  # each is at most 0
        self._names_left: dict[Variable, set[Value]] = {}
        self._readers: dict[Variable, list[Condition]] = defaultdict(list)
        self._narrowed: set[Variable] = set()
        self._children: dict[Condition, Region | None] = {}

    def restrict(self, conditions: Sequence[Condition]) -> bool:
        """Let these hold from now on. Tells whether that may be possible."""
        for condition in conditions:
            for variable in condition[0].reads:
                self._readers[variable].append(condition)
        with suppress(_Empty):
            self._assume_all(conditions)
            return True
        return False

    def shave(self, variable: Variable, most: int) -> None:
        """Bound an integer that is still unbounded, as n is by n * n <= 4, by finding where the
        conditions must fail. That is sought up to `most` away from 0."""

        def fails_from(sign: int, size: int) -> bool:
            part, ends = self._copy(), sorted([sign * size, sign * math.inf])
            with suppress(_Empty):
                part._narrow(variable, (ends[0], ends[1]))
                part._assume_all(self._readers[variable])
                return False
            return True

        for sign, end in zip((-1, 1), self.of_atom(variable), strict=True):
            if end == sign * math.inf and fails_from(sign, most):
                size = bisect.bisect(range(most), False, key=partial(fails_from, sign))
                ends = sorted([sign * (size - 1), -sign * math.inf])
                with suppress(_Empty):
                    self._narrow(variable, (ends[0], ends[1]))

    def range_of(self, e: Expr) -> Interval:
        """Bound an expression as `of` does, with a new allowance of splits."""
        self._splits_left = _MOST_SPLITS
        return self.of(e)

    def change_of(self, variable: Variable, next_value: Expr) -> Interval:
        """Bounds on the next value less the present one."""
        self._splits_left = _MOST_SPLITS
        return self._range(linear(next_value).plus(Linear({variable: 1}, 0), -1))

    def of_atom(self, atom: Atom) -> Interval:
        if isinstance(atom, Variable):
            return self._bounds.get(atom) or self._of_variable(atom)
        return self.of(atom)

    def _plain_bounds(self, atom: Atom) -> Interval:
        """Bound an atom without splits, which cost too much while conditions are being assumed."""
        return self.of_atom(atom) if isinstance(atom, Variable) else self._plain.of(atom)

    def _of(self, e: Expr) -> Interval:
        if self._parent is not self and self._narrowed.isdisjoint(e.reads):
            return self._parent.of(e)
        if isinstance(e, Read):
            return self.of_atom(e.variable)
        ends = self._known[e] = _tighter(super()._of(e), self._bounds.get(e, ANY))
        if is_number(e) and ends[0] < ends[1] and self._root._splits_left > 0:
            ends = _tighter(ends, self._range(linear(e)))
        return _tighter(ends, inwards(ends)) if e.kind is Kind.INT else ends

    def _range(self, total: Linear) -> Interval:
        return -self._most(total.times(-1)), self._most(total)

    def _most(self, total: Linear) -> Number:
        """An upper bound. It is minus infinity if the region turns out to be empty."""
        most = self._most_by_inequalities(total, depth=2)
        for atom, weight in total.weights.items():
            if self._root._splits_left <= 0 or not self._is_worth_a_split(atom, total):
                continue
            if parts := list(self._split(atom, weight > 0)):
                self._root._splits_left -= len(parts)
                each = [r._most(total.replacing(atom, x)) if r else -math.inf for r, x in parts]
                extreme = "min" if weight > 0 else "max"
                is_below_all = isinstance(atom, Call) and atom.operator == extreme
                return min(most, min(each) if is_below_all else max(each))
        return most

    def _most_by_inequalities(self, total: Linear, depth: int) -> Number:
        """Subtracting a positive multiple of what is at most 0 cannot lower the sum."""
        most = total.most(self.of_atom)
        if depth and len(total.weights) > 1:
            rests = [
                total.plus(inequality, -quotient(weight, inequality.weights[atom]))
                for atom, weight in total.weights.items()
                for inequality in self._inequalities.get(atom, ())
                if weight * inequality.weights[atom] > 0
                and len(inequality.weights.keys() & total.weights.keys()) > 1
            ]
            most = min([most, *[self._most_by_inequalities(x, depth - 1) for x in rests[:8]]])
        return most

    def _is_worth_a_split(self, atom: Atom, total: Linear) -> bool:
        """Whether its value may be tied to the rest of the sum."""
        if len(total.weights) == 1 or atom in self._upper_bounds:
            return True
        tied = set(reads_of(atom))
        for variable in reads_of(atom):
            tied.update(*[e.reads for e, _ in self._readers.get(variable, ())])
            tied.update(self._upper_bounds.get(variable, ZERO).reads)
        return any(not tied.isdisjoint(reads_of(x)) for x in total.weights if x is not atom)

    def _split(self, atom: Atom, is_upper: bool) -> Iterator[tuple["Region | None", Linear]]:
        """Regions that cover this one, each with what the atom is there, or a bound on it."""
        match atom:
            case Variable() if atom in self._upper_bounds:
                yield from [(self, linear(self._upper_bounds[atom]))] * is_upper
            case Variable() | Call() if kind_of(atom) is Kind.BOOL:
                test: Expr = Read(atom) if isinstance(atom, Variable) else atom
                yield self._given(test, True), linear(ONE)
                yield self._given(test, False), linear(ZERO)
            case Cases(pairs, otherwise):
                rest: Region | None = self
                for test, result in pairs:
                    yield rest and rest._given(test, True), linear(result)
                    rest = rest and rest._given(test, False)
                yield rest, linear(otherwise)
            case Categorical(outcomes):
                yield from ((self, linear(outcome)) for outcome in outcomes)
            case Call("min" | "max", operands):
                yield from ((self, linear(operand)) for operand in operands)
            case Call("*", (a, b)) if Kind.BOOL in (a.kind, b.kind):
                test, other = (a, b) if a.kind is Kind.BOOL else (b, a)
                yield self._given(test, True), linear(other)
                yield self._given(test, False), linear(ZERO)
            case Call(name, operands, _, at) if name in _ROUNDINGS:
                exact = Call("/", operands, Kind.REAL, at) if name == "//" else operands[0]
                yield self, linear(exact).plus(linear(ONE), _ROUNDINGS[name][is_upper])

    def _given(self, test: Expr, holds: bool) -> "Region | None":
        """The part in which the test has this outcome; None if there is no such part."""
        if (ends := self._plain_bounds(test))[0] == ends[1]:
            return self if ends[0] == holds else None
        if (test, holds) not in self._children:
            part = self._copy()
            self._children[test, holds] = None
            try:
                part._assume_all([(test, holds)])
            except _Empty:
                return None
            self._children[test, holds] = part
        return self._children[test, holds]

    def _copy(self) -> "Region":
        part = Region(self._of_variable, self._upper_bounds)
        part._root, part._parent, part._readers = self._root, self, self._readers
        part._bounds |= self._bounds
        part._inequalities |= self._inequalities
        part._names_left |= self._names_left
        return part

    def _assume_all(self, conditions: Iterable[Condition]) -> None:
        for _ in range(_ROUNDS):
            before = self._bounds.copy()
            for test, holds in conditions:
                self._assume(test, holds)
            variables = [atom for atom in self._bounds if isinstance(atom, Variable)]
            changed = [v for v in variables if self._bounds[v] != before.get(v)]
            conditions = dict.fromkeys(c for v in changed for c in self._readers.get(v, ()))

    def _assume(self, test: Expr, holds: bool) -> None:
        match test:
            case Call("not", (operand,)):
                self._assume(operand, not holds)
            case Call("and" | "or" as name, operands) if (name == "and") == holds:
                for operand in operands:
                    self._assume(operand, holds)
            case Call("and" | "or", operands):
                self._assume_one_of(operands, holds)
            case Call("==" | "!=" as name, (Read(variable), Const(str() as value))):
                before = self._names_left.get(variable, set(variable.domain.values))
                is_it = holds == (name == "==")
                self._names_left[variable] = before & {value} if is_it else before - {value}
                if not self._names_left[variable]:
                    raise _Empty
            case Call(name, (left, right)) if name in _OPPOSITES and left.kind is not Kind.NAMED:
                difference = linear(left).plus(linear(right), -1)
                self._compare(difference, name if holds else _OPPOSITES[name])
        self._narrow(test.variable if isinstance(test, Read) else test, (int(holds), int(holds)))

    def _assume_one_of(self, tests: Sequence[Expr], holds: bool) -> None:
        possible = [test for test in tests if self._plain_bounds(test) != (not holds, not holds)]
        if len(possible) == 1:
            self._assume(possible[0], holds)
        elif self._parent is self and 1 < len(possible) <= _MOST_ALTERNATIVES:
            parts = [part for test in possible if (part := self._given(test, holds))]
            for variable in sorted(frozenset().union(*[x.reads for x in possible]), key=repr):
                self._narrow(variable, hull([part.of_atom(variable) for part in parts]))

    def _compare(self, difference: Linear, sign: str) -> None:
        """Assume that the difference compares so with 0."""
        if sign == "!=":
            low = -difference.times(-1).most(self._plain_bounds)
            high = difference.most(self._plain_bounds)
            sign = ">" if low == 0 else "<" if high == 0 else ""
        for factor, signs in [(1, ("<", "<=", "==")), (-1, (">", ">=", "=="))]:
            if sign in signs:
                total = difference.times(factor)
                self._at_most_zero(total.below_zero() if sign == signs[0] else total)

    def _at_most_zero(self, total: Linear) -> None:
        for atom in total.weights if len(total.weights) > 1 else ():
            if total not in (known := self._inequalities.get(atom, ())):
                self._inequalities[atom] = (*known, total)
                self._changed(atom)
        for atom, others in total.least_of_others(self._plain_bounds).items():
            end = quotient(-others, weight := total.weights[atom])
            self._narrow(atom, (-math.inf, end) if weight > 0 else (end, math.inf))

    def _narrow(self, atom: Atom, ends: Interval) -> None:
        before = self._plain_bounds(atom)
        low, high = after = meet(before, ends if kind_of(atom) is Kind.REAL else inwards(ends))
        if low > high:
            raise _Empty
        if after == before:
            return
        self._bounds[atom] = after
        self._changed(atom)
        match atom:
            case Call("abs", (x,)) if high < math.inf:
                self._compare(linear(x).plus(linear(ONE), -high), "<=")
                self._compare(linear(x).plus(linear(ONE), high), ">=")
            case Call("max", operands) if high < math.inf:
                for x in operands:
                    self._compare(linear(x).plus(linear(ONE), -high), "<=")
            case Call("min", operands) if low > -math.inf:
                for x in operands:
                    self._compare(linear(x).plus(linear(ONE), -low), ">=")

    def _changed(self, atom: Atom) -> None:
        self._narrowed |= reads_of(atom)
        self._known.clear()
        self._plain = _PlainIntervals(self.of_atom, self._bounds)
        self._children = {}


def _tighter(ends: Interval, others: Interval) -> Interval:
    """Intersect two bounds. If nothing is left, the region is empty, so `ends` is sound too."""
    low, high = meet(ends, others)
    return (low, high) if low <= high else ends
