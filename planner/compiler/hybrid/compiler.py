"""Compile expressions to XADDs. As for ADDs, a fault is recorded with its region, not raised."""

import math
from collections.abc import Callable, Sequence, Set
from enum import Enum, auto
from fractions import Fraction
from functools import reduce
from typing import NamedTuple, TypeVar

from planner.compiler.causes import FaultKind
from planner.compiler.hybrid.faults import Fault, within
from planner.compiler.hybrid.signs import Sign, sign_of
from planner.compiler.hybrid.ties import COARSE, Ties, precise
from planner.diagrams.xadd.manager import Xadd, XaddManager, equal, extent, minimum, negation
from planner.diagrams.xadd.polynomial import Polynomial, constant_of
from planner.model.build import LONG_CHAIN
from planner.model.expressions import Call, Cases, Const, Expr, Read, Switch, Undefined
from planner.model.operators import COMPARISONS, JUMPS
from planner.model.variables import Number, Value, Variable, exact
from planner.runtime.errors import BeyondCalculus

T = TypeVar("T")

_MOST_STEPS = 2000  # of a floor, each of which is a test; with more, it is an atom
_HIGHEST_POWER = 100

_COMBINATIONS: dict[str, Callable[[Xadd, Xadd], Xadd]] = {
    "+": Xadd.__add__,
    "*": Xadd.__mul__,
    "max": Xadd.maximum,
    "min": minimum,
    ">": Xadd.exceeds,
    ">=": Xadd.at_least,
    "<": lambda f, g: g.exceeds(f),
    "<=": lambda f, g: g.at_least(f),
    "==": equal,
    "!=": lambda f, g: negation(equal(f, g)),
}


class TieRule(Enum):
    """How tests on irrational numbers are compiled; see `planner.compiler.hybrid.ties`."""

    FIRST = auto()
    SECOND = auto()
    ONLY = auto()  # as the first, with each near-tie recorded as a fault


class Compiled(NamedTuple):
    diagram: Xadd
    faults: Sequence[Fault] = ()


class Compiler:
    """Compiles functions of the state, parameters and noise. See `given` for drawn variables."""

    def __init__(
        self, manager: XaddManager, ties: Ties | None = None, reading: TieRule = TieRule.FIRST
    ) -> None:
        self.manager, self.ties, self._reading = manager, ties or Ties(), reading
        self.aliases: dict[Variable, Variable] = {}  # variables that are read under another name
        self._codes: dict[str, int] = {}  # a named value is a number in a diagram
        self._done = self._shared = dict[Expr, Compiled]()
        self._drawn: Set[Variable] = frozenset()
        self._read_drawn: Callable[[Variable], Xadd] = self.read

    def given(self, drawn: Set[Variable], read: Callable[[Variable], Xadd]) -> "Compiler":
        """A compiler that shares this one's work, and reads the drawn variables through `read`."""
        inner = Compiler(self.manager, self.ties, self._reading)
        inner.aliases, inner._codes, inner._shared = self.aliases, self._codes, self._shared
        inner._drawn, inner._read_drawn = drawn, read
        return inner

    def compile(self, e: Expr) -> Compiled:
        done = self._shared if e.reads.isdisjoint(self._drawn) else self._done
        if e not in done:
            done[e] = self._compile(e)
        return done[e]

    def code(self, value: Value) -> Number:
        if isinstance(value, str):
            return exact(self._codes.setdefault(value, len(self._codes)))
        return precise(value) if self._reading is TieRule.SECOND else exact(value)

    def read(self, variable: Variable) -> Xadd:
        if variable.is_real:
            return self.manager.real(self.aliases.get(variable, variable))
        return self.manager.by_value(variable, list(map(self.code, variable.domain.values)))

    def branching(
        self,
        e: Cases | Switch,
        compile_branch: Callable[[Expr], tuple[T, Sequence[Fault]]],
        choose: Callable[[Xadd, T, T], T],
    ) -> tuple[T, Sequence[Fault]]:
        """The branch that applies, be it a value or a distribution."""
        if isinstance(e, Cases):
            pairs = [(self.compile(test), branch) for test, branch in e.cases]
        else:
            subject, values = self._read(e.variable), e.variable.domain.values
            codes = {i: self.code(values[i]) for i in e.cases}
            pairs = [(Compiled(equal(subject, codes[i])), b) for i, b in e.cases.items()]
        last = compile_branch(e.otherwise)
        cases = [(test, compile_branch(branch)) for test, branch in reversed(pairs)]
        return _first_that_holds(cases[::-1], last, choose)

    def quotient(self, f: Xadd, g: Xadd) -> Xadd:
        return f * self.manager.apply("power", g, Fraction(-1))

    def _read(self, variable: Variable) -> Xadd:
        return self._read_drawn(variable) if variable in self._drawn else self.read(variable)

    def _compile(self, e: Expr) -> Compiled:
        manager = self.manager
        match e:
            case Const(value):
                return Compiled(manager.constant(self.code(value)))
            case Read(variable):
                return Compiled(self._read(variable))
            case Cases() | Switch():
                return Compiled(*self.branching(e, self.compile, Xadd.choose))
            case Undefined(cause, _, at):
                return Compiled(manager.zero, [Fault(manager.one, cause, at)])
            case Call("and" | "or" as operator, operands):
                stop = Const(operator == "or")
                *first, last = operands
                tests = first if stop.value else [Call("not", (x,), e.kind, e.at) for x in first]
                return self._compile(Cases(tuple((test, stop) for test in tests), last))
            case Call(_, operands):
                parts = list(map(self.compile, operands))
                faults = [fault for part in parts for fault in part.faults]
                call = self._rounded_call if self._is_delicate(e) else self._call
                return Compiled(call(e, [part.diagram for part in parts], faults), faults)
        raise AssertionError(e)

    def _is_delicate(self, e: Call) -> bool:
        """Whether a rounded operand can make the result jump, or leave it undefined."""
        if e.operator in ("/", "log", "sqrt", "^"):
            operand = e.operands[e.operator == "/"]
            return sign_of(operand) < Sign.POSITIVE and self.ties.is_rounded(operand)
        is_jump = e.operator in (*COMPARISONS, *JUMPS)
        return is_jump and any(list(map(self.ties.is_rounded, e.operands)))

    def _rounded_call(self, e: Call, operands: list[Xadd], faults: list[Fault]) -> Xadd:
        operator, f, g, before = e.operator, operands[0], operands[-1], len(faults)
        tolerance = self.ties.tolerance
        if self._reading is TieRule.SECOND:
            if operator in COMPARISONS:
                return _loosely(operator, f, g, tolerance)
            if operator in ("/", "log"):
                operands[-1] = _loosely("==", g, self.manager.zero, tolerance).choose(0, g)
            return self._call(e, operands, faults, tolerance)
        result = self._call(e, operands, faults)
        if operator in (*COMPARISONS, *JUMPS) or len(faults) > before:
            self.ties.tests.append(e.at)
            if self._reading is TieRule.ONLY:
                near = self._near_tie(e, operands)
                faults.append(Fault(near, self.ties.cause, e.at, kind=FaultKind.NEAR_TIE))
        return result

    def _near_tie(self, e: Call, operands: list[Xadd]) -> Xadd:
        f, g = operands[0], operands[-1]
        if e.operator in JUMPS and e.operator not in COMPARISONS:
            above, below = (self._call(e, operands, [], shift) for shift in (COARSE, -COARSE))
            return negation(equal(above, below))
        if e.operator not in COMPARISONS:
            f, g = g if e.operator == "/" else f, self.manager.zero
        near = _loosely("==", f, g, COARSE)
        constants = [x for x in e.operands if isinstance(x, Const)]
        is_trusted = not all(map(self.ties.is_rounded, constants)) or not self.ties.has_constants
        return equal(f, g).choose(0, near) if is_trusted else near

    def _call(self, e: Call, operands: list[Xadd], faults: list[Fault], shift: Number = 0) -> Xadd:
        """Apply the operator, and add to `faults`. `shift` is added before rounding down."""
        operator, at = e.operator, e.at

        def refuse(region: Xadd, cause: str, subject: Xadd | None = None) -> None:
            faults.extend(within(region, [Fault(self.manager.one, cause, at, subject)]))

        if operator in _COMBINATIONS:
            return reduce(_COMBINATIONS[operator], operands)
        f, g = operands[0], operands[-1]
        match operator:
            case "neg":
                return f * -1
            case "not":
                return negation(f)
            case "abs":
                return f.maximum(f * -1)
            case "floor" | "round":
                return self._floor(f + Fraction(operator == "round", 2) + shift)
            case "ceil":
                return self._floor(f * -1 + shift) * -1
            case "/" | "//" | "%":
                if sign_of(e.operands[1]) < Sign.POSITIVE:
                    refuse(equal(g, 0), "division by zero")
                if operator == "/":
                    return self.quotient(f, g)
                whole = self._floor(self.quotient(f, g) + shift)
                return whole if operator == "//" else f - g * whole
            case "log" | "exp":
                if operator == "log" and sign_of(e.operands[0]) < Sign.POSITIVE:
                    refuse(negation(f.exceeds(0)), "log({}) is undefined", f)
                return self.manager.apply(operator, f)
        if operator not in ("sqrt", "^"):
            cause = f"{operator} cannot be solved exactly in a model with real variables"
            raise BeyondCalculus(cause, at)
        exponent = self.manager.constant(Fraction(1, 2)) if operator == "sqrt" else g
        return self._power(f, exponent, sign_of(e.operands[0]), refuse)

    def _power(
        self, base: Xadd, exponent: Xadd, sign: Sign, refuse: Callable[[Xadd, str, Xadd], None]
    ) -> Xadd:
        manager, cause = self.manager, "this power of {} is undefined"
        leaves = [None if isinstance(p, float) else constant_of(p) for p in exponent.leaves()]
        if None in leaves:
            if sign < Sign.POSITIVE:
                refuse(negation(base.exceeds(0)), cause, base)
            return manager.apply("exp", exponent * manager.apply("log", base))
        result = manager.zero
        for n in (leaf for leaf in leaves if leaf is not None):
            applies = equal(exponent, n)
            if n.denominator == 1 and 0 <= n <= _HIGHEST_POWER:
                power = math.prod([base] * int(n), start=manager.one)
            else:
                power = manager.apply("power", base, n)
                if n < 0 and sign < Sign.POSITIVE:
                    refuse(applies * equal(base, 0), cause, base)
                if n.denominator > 1 and sign < Sign.NOT_NEGATIVE:
                    refuse(applies * negation(base.at_least(0)), cause, base)
            result = applies.choose(power, result)
        return result

    def _floor(self, f: Xadd) -> Xadd:
        manager = self.manager

        def steps(p: Xadd, first: int, last: int) -> Xadd:
            if first == last:
                return manager.constant(first)
            middle = (first + last + 1) // 2
            return p.at_least(middle).choose(steps(p, middle, last), steps(p, first, middle - 1))

        def of_leaf(terms: Polynomial) -> Xadd:
            p = manager.store.polynomial(terms)
            own = extent(p)
            low, high = max(own.low, whole.low), min(own.high, whole.high)
            if high - low > _MOST_STEPS:
                return manager.apply("floor", p)
            return steps(p, math.floor(low), math.floor(max(low, high)))

        whole = extent(f)
        return manager.map_leaves(f, of_leaf)


def _loosely(operator: str, f: Xadd, g: Xadd, tolerance: Number) -> Xadd:
    """The comparison, where numbers within the tolerance are equal."""
    if operator in ("==", "!="):
        is_near = (f + tolerance).at_least(g) * (g + tolerance).at_least(f)
        return is_near if operator == "==" else negation(is_near)
    return _COMBINATIONS[operator](f + tolerance * (1 if operator in (">=", "<") else -1), g)


def _first_that_holds(
    cases: Sequence[tuple[Compiled, tuple[T, Sequence[Fault]]]],
    last: tuple[T, Sequence[Fault]],
    choose: Callable[[Xadd, T, T], T],
) -> tuple[T, Sequence[Fault]]:
    """Choose the first case that holds. A long chain is halved, as each choice walks the rest."""
    if len(cases) > LONG_CHAIN and not any(test.faults for test, _ in cases):
        front, back = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        is_in_front = Compiled(_any([test for (test, _), _ in front]))
        cases = [(is_in_front, _first_that_holds(front[:-1], front[-1][1], choose))]
        last = _first_that_holds(back, last, choose)
    result, faults = last
    for (test, own_faults), (then, then_faults) in reversed(cases):
        result = choose(test, then, result)
        later_faults = faults and within(negation(test), faults)
        faults = [*own_faults, *within(test, then_faults), *later_faults]
    return result, faults


def _any(tests: Sequence[Xadd]) -> Xadd:
    half = len(tests) // 2
    return _any(tests[:half]).choose(1, _any(tests[half:])) if half else tests[0]
