"""Expressions over the axes of an array, in a normal form in which equal terms are one object.

Every value is a number: a truth value is 0 or 1, and NaN stands for a fault. Sums of integers are
kept as linear forms, which shows what a step really depends on, such as `stock + order`.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.model.graphs import ancestors

Reals: TypeAlias = NDArray[np.float64]

_ANY = (-math.inf, math.inf)
_TRUTHS = ("at_most_zero", "is_zero", "not", "and", "or")
_TOTAL = {"linear", "if", "select", "table", "+", "*", "neg", "min", "max", "abs", *_TRUTHS}


@dataclass(eq=False, slots=True)
class Term:
    """An operator with its operands. `planner.compiler.arrays.grid` gives each its meaning."""

    operator: str
    operands: tuple["Term", ...]
    data: Any
    number: int  # terms are numbered as they are made
    is_whole: bool
    low: float  # bounds on the value, where that is whole and defined
    high: float
    may_fail: bool
    axes: frozenset["Term"]

    @property
    def size(self) -> int:
        """The number of values of an axis."""
        return int(self.high - self.low) + 1

    @property
    def is_axis(self) -> bool:
        return self.operator == "axis"

    @property
    def is_bounded(self) -> bool:
        """Whether the term could index an array: it is whole, always defined, and has a range."""
        return self.is_whole and not self.may_fail and self.high - self.low < math.inf

    @property
    def parts(self) -> dict["Term", int]:
        """The term as a linear form, without its `offset`."""
        if self.operator == "linear":
            return dict(zip(self.operands, self.data[0], strict=True))
        return {} if self.operator == "constant" else {self: 1}

    @property
    def offset(self) -> int:
        if self.operator == "constant":
            return int(self.data)
        return int(self.data[1]) if self.operator == "linear" else 0


def size_of(axes: Iterable[Term]) -> int:
    return math.prod(axis.size for axis in axes)


def axes_of(terms: Iterable[Term]) -> frozenset[Term]:
    return frozenset().union(*[term.axes for term in terms])


def subterms(terms: Iterable[Term]) -> list[Term]:
    """The terms and all that they are made of, operands first."""
    return sorted(ancestors(terms, lambda term: term.operands), key=lambda term: term.number)


class Terms:
    """Makes terms, and simplifies them."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Term] = {}
        self._tables: dict[Hashable, Reals] = {}
        self.lowered: dict[Any, Any] = {}  # the draws and choices that were made into these terms
        self.zero, self.one = self.constant(0), self.constant(1)
        self.undefined = self._make("undefined", (), None, True, (0, 0), True)

    def constant(self, value: float) -> Term:
        if math.isnan(value):
            return self.undefined
        is_whole = abs(value) < 2**53 and value == int(value)
        return self._make("constant", (), float(value), is_whole, (value, value))

    def axis(self, name: Hashable, low: float, high: float) -> Term:
        """A variable that takes each whole number from `low` to `high`."""
        axis = self._make("axis", (), (name, low, high), True, (low, high))
        axis.axes = frozenset([axis])
        return axis

    def linear(self, parts: Iterable[tuple[Term, int]], offset: int = 0) -> Term:
        """The offset plus the sum of these whole terms, each times its factor."""
        factors: dict[Term, int] = {}
        for term, factor in parts:
            offset += factor * term.offset
            for part, own in term.parts.items():
                factors[part] = factors.get(part, 0) + factor * own
        kept = sorted((t for t, f in factors.items() if f or t.may_fail), key=lambda t: t.number)
        if not kept:
            return self.constant(offset)
        if len(kept) == 1 and (factors[kept[0]], offset) == (1, 0):
            return kept[0]
        low = high = float(offset)
        for term in kept:
            if factor := factors[term]:
                low += factor * (term.low if factor > 0 else term.high)
                high += factor * (term.high if factor > 0 else term.low)
        data = tuple(factors[term] for term in kept), offset
        return self._make("linear", tuple(kept), data, True, (low, high))

    def table(self, index: Term, entries: Reals, first: int = 0) -> Term:
        """`entries[index - first]`. An index outside the table takes the nearest entry."""
        if index.operator == "constant":
            return self.constant(entries[min(max(index.offset - first, 0), len(entries) - 1)])
        low, high = float(np.fmin.reduce(entries)), float(np.fmax.reduce(entries))
        if math.isnan(low):
            return self.undefined
        may_fail = bool(np.isnan(entries).any())
        is_whole = max(-low, high) < 2**53 and not (entries > np.floor(entries)).any()
        if low == high and not (may_fail or index.may_fail):
            return self.constant(low)
        if is_whole and not may_fail and len(entries) > 1:
            slope = int(entries[1] - entries[0])
            if (np.diff(entries) == slope).all():
                return self.linear([(index, slope)], int(entries[0]) - slope * first)
        key = entries.tobytes() if len(entries) < 2**16 else id(entries)
        entries = self._tables.setdefault(key, entries)
        data = entries, first
        return self._make("table", (index,), data, is_whole, (low, high), may_fail, (key, first))

    def choice(self, operator: str, index: Term, cases: Sequence[Term]) -> Term:
        """`select` takes the case that the index numbers, and `if` the first where it holds. A
        linear form that all cases share is taken out."""
        if index.operator == "constant":
            number = 1 - index.offset if operator == "if" else index.offset
            return cases[min(max(number, 0), len(cases) - 1)]
        if len(set(cases)) == 1 and not index.may_fail:
            return cases[0]
        if all(case.operator in ("constant", "undefined") for case in cases):
            entries = np.array([case.data for case in cases], float)
            return self.table(index, entries[::-1].copy() if operator == "if" else entries)
        is_whole = all(case.is_whole for case in cases)
        if is_whole and (common := _common_parts(cases)):
            rests = [self.linear([(case, 1), *[(t, -f) for t, f in common]]) for case in cases]
            return self.linear([*common, (self.choice(operator, index, rests), 1)])
        ends = min(case.low for case in cases), max(case.high for case in cases)
        return self._make(operator, (index, *cases), None, is_whole, ends)

    def within(self, term: Term, low: float, high: float) -> Term:
        """The whole term, which is at fault outside this range."""
        if low <= term.low and term.high <= high:
            return term
        if term.operator == "constant":
            return self.undefined
        return self._make("within", (term,), (low, high), True, (low, high), True)

    def call(self, operator: str, operands: Sequence[Term], data: Any = None) -> Term:
        """Any other operator. The data of `exact` and `place` tell whether the result is whole."""
        first, last, is_whole = operands[0], operands[-1], all(x.is_whole for x in operands)
        if is_whole and operator in ("+", "neg"):
            return self.linear((x, 1 if operator == "+" else -1) for x in operands)
        if is_whole and operator == "*" and "constant" in (first.operator, last.operator):
            term, factor = (last, first) if first.operator == "constant" else (first, last)
            if max(-term.low, term.high) * abs(factor.data) < 2**53:
                return self.linear([(term, factor.offset)])
        is_total = operator in _TOTAL or (operator in ("//", "%") and last.low * last.high > 0)
        if operator in ("exact", "place"):
            is_whole, ends = data.is_whole, data.ends
        else:
            ends = _ends(operator, operands) if is_whole else None
            is_whole = ends is not None
        is_total |= operator == "^" and ends is not None and ends[1] < math.inf
        term = self._make(operator, tuple(operands), data, is_whole, ends or _ANY, not is_total)
        return self.constant(term.low) if term.is_bounded and term.low == term.high else term

    def rebuilt(self, term: Term, operands: Sequence[Term]) -> Term:
        """The term with other operands."""
        if all(x is y for x, y in zip(operands, term.operands, strict=True)):
            return term
        match term.operator:
            case "linear":
                return self.linear(zip(operands, term.data[0], strict=True), term.offset)
            case "table":
                return self.table(operands[0], *term.data)
            case "if" | "select":
                return self.choice(term.operator, operands[0], operands[1:])
            case "within":
                return self.within(operands[0], *term.data)
        return self.call(term.operator, operands, term.data)

    def substitution(self, values: Mapping[Term, Term]) -> Callable[[Term], Term]:
        """A function that replaces these terms wherever they occur."""
        done = dict(values)

        def replaced(term: Term) -> Term:
            if term not in done:
                done[term] = self.rebuilt(term, [replaced(x) for x in term.operands])
            return done[term]

        return replaced

    def _make(
        self,
        operator: str,
        operands: tuple[Term, ...],
        data: Any,
        is_whole: bool,
        ends: tuple[float, float],
        may_fail: bool = False,
        name: Hashable = None,
    ) -> Term:
        if (term := self._made.get(key := (operator, operands, name or data))) is None:
            may_fail = may_fail or any(operand.may_fail for operand in operands)
            low, high = ends if is_whole else _ANY
            term = self._made[key] = Term(
                operator,
                operands,
                data,
                len(self._made),
                is_whole,
                low,
                high,
                may_fail,
                axes_of(operands),
            )
        return term


def _common_parts(cases: Sequence[Term]) -> list[tuple[Term, int]]:
    common = {term: factor for term, factor in cases[0].parts.items() if not term.may_fail}
    for case in cases[1:]:
        parts = case.parts
        common = {term: factor for term, factor in common.items() if parts.get(term) == factor}
    return list(common.items())


def _ends(operator: str, operands: Sequence[Term]) -> tuple[float, float] | None:
    """Bounds on the result for whole operands, or None if it need not be whole."""
    x, y = operands[0], operands[-1]
    lows, highs = [each.low for each in operands], [each.high for each in operands]
    size = max(-x.low, x.high)
    match operator:
        case "at_most_zero":
            return x.high <= 0, x.low <= 0
        case "is_zero":
            return x.low == x.high == 0, x.low <= 0 <= x.high
        case "not":
            return 1 - x.high, 1 - x.low
        case "min" | "and":
            return min(lows), min(highs)
        case "max" | "or":
            return max(lows), max(highs)
        case "abs":
            return max(0, x.low, -x.high), size
        case "*":
            ends = [a * b if a and b else 0 for a in (x.low, x.high) for b in (y.low, y.high)]
            return min(ends), max(ends)
        case "//" if y.low * y.high > 0 and size < math.inf:
            ends = [a // b for a in (x.low, x.high) for b in (y.low, y.high)]
            return min(ends), max(ends)
        case "//":
            return -size, size
        case "%":
            return min(0, y.low + 1), max(0, y.high - 1)
        case "^" if y.operator == "constant" and y.low >= 0:
            most = size**y.low if y.low * math.log2(max(1, size)) < 1000 else math.inf
            return -most if x.low < 0 and y.low % 2 else 0, most
    return None
