"""Compile expressions to ADDs, and distributions to conditional probability tables (CPTs).

Compiling never fails. Where an expression has no value, the diagram holds a harmless one and a
`Fault` marks the place, so that a branch that is not taken, or an illegal action, does no harm.

Leaves are doubles. Where their rounding would show, a call is worked out on diagrams whose leaves
number exact values instead.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial, reduce
from itertools import islice, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from planner.compiler import causes
from planner.compiler.causes import RANGE_TOLERANCE, SUM_TOLERANCE, FaultKind
from planner.compiler.faults import Fault, within
from planner.diagrams.manager import Add, AddManager, nonzero, where
from planner.model import operators, rounding
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
    Undefined,
)
from planner.model.irrational import to_double
from planner.model.operators import COMPARISONS, OPERATORS, UndefinedError, in_doubles
from planner.model.variables import BOOL, Kind, Value, Variable, show, show_number
from planner.runtime.errors import Position

SAFE_SIZE = 1e150  # the sum or product of two such numbers is finite


class _OutOfRange(UndefinedError):
    """A value lies outside its variable's range of integers."""


class Compiled(NamedTuple):
    diagram: Add
    faults: Sequence[Fault] = ()


class Compiler:
    """Compiles expressions over finite variables, each only once."""

    def __init__(self, manager: AddManager) -> None:
        self._manager = manager
        self._done: dict[tuple[Expr, Variable | None], Compiled] = {}
        self._codes: dict[str, int] = {}  # a named value is a number in a diagram
        self._names: list[str] = []
        self._exactly_done: dict[Expr, Compiled] = {}
        self._numbers: list[Any] = [0]  # the exact values that leaves number
        self._number_codes: dict[Any, int] = {0: 0}

    def compile(self, e: Expr, target: Variable | None = None) -> Compiled:
        """An expression's values or, given a target, the CPT of its distribution."""
        if (known := self._done.get((e, target))) is None:
            known = self._switch(e, target) if isinstance(e, Switch) else self._compile(e, target)
            self._done[e, target] = known
        return known

    def weight(self, e: Expr) -> Compiled:
        """A probability or a weight, which is 0 or 1 wherever it is so without rounding."""
        compiled = self.compile(e)
        if not isinstance(e, Const) and rounding.is_doubtful(e, compiled.diagram.leaves()):
            return self._rounded(self._exact(e))
        return compiled

    def _compile(self, e: Expr, target: Variable | None) -> Compiled:
        match e:
            case Const(value):
                return Compiled(self._manager.constant(self._encode(value)))
            case Read(variable):
                codes = np.array([self._encode(value) for value in variable.domain.values])
                return Compiled(self._manager.index(variable).relabel(codes))
            case Cases():
                return self._cases(e, partial(self.compile, target=target))
            case Call("and" | "or"):
                return self._logical(e)
            case Call() if rounding.needs_exactness(e):
                rewritten = rounding.in_integers(e)
                return self.compile(rewritten) if rewritten else self._rounded(self._exact_call(e))
            case Call():
                return self._call(e)
            case Undefined(cause, _, at):
                fault = Fault(self._manager.one, [(cause, FaultKind.UNDEFINED)], at)
                return Compiled(self._manager.zero, [fault])
            case Certain(Const(int() | str() as x)) if target and x in target.domain.indices:
                return Compiled(self._manager.constant(target.domain.indices[x]))
            case Certain(value, at) if target and rounding.is_rounded(value):
                position = partial(self._exact_position, target)
                return self.tabulate(position, [self._exact(value)], at)
            case Certain(value, at) if target:
                position = partial(self._position, target, value.kind)
                return self.tabulate(position, [self.compile(value)], at)
            case Bernoulli(Const(float(p))) if target and 0 <= p <= 1 and target.domain == BOOL:
                return Compiled(self._manager.constant(self._manager.row({0: 1 - p, 1: p})))
            case Bernoulli(probability, at) if target:
                return self.tabulate(partial(self._coin, target), [self.weight(probability)], at)
            case Categorical() if target:
                return self._categorical(e, target)
        raise AssertionError(e)

    def tabulate(
        self, function: Callable[..., float], operands: Sequence[Compiled], at: Position
    ) -> Compiled:
        """Apply a Python function once for each combination of values that the operands take."""
        faults = [fault for operand in operands for fault in operand.faults]
        diagrams = [operand.diagram for operand in operands]
        ranges = [diagram.bounds() for diagram in diagrams]
        varying = [i for i, (low, high) in enumerate(ranges) if low != high]
        cells, count = self._manager.zero, 1
        columns: list[Iterable[float]] = [repeat(low) for low, _ in ranges]
        if varying:
            cells, found = self._manager.partition([diagrams[i] for i in varying])
            for i, column in zip(varying, found, strict=True):
                columns[i], count = column.tolist(), len(column)
        rows = islice(zip(*columns, strict=False), count)
        results, problems = np.zeros(count), np.zeros(count)
        reasons: list[tuple[str, FaultKind]] = []
        for cell, row in enumerate(rows):
            if cell % 1024 == 1023:
                self._manager.budget.poll()
            try:
                results[cell] = function(*row)
            except UndefinedError as error:
                is_outside = isinstance(error, _OutOfRange)
                kind = FaultKind.OUT_OF_RANGE if is_outside else FaultKind.UNDEFINED
                reasons.append((str(error), kind))
                problems[cell] = len(reasons)
        if reasons:
            faults.append(Fault(cells.relabel(problems), reasons, at))
        return Compiled(cells.relabel(results), faults)

    def _switch(self, e: Switch, target: Variable | None) -> Compiled:
        """Most expressions of a large file are these, and have no fault."""
        done, diagrams = self._done, []
        for index in range(len(e.variable.domain.values)):
            branch = e.cases.get(index, e.otherwise)
            diagram, faults = done.get((branch, target)) or self.compile(branch, target)
            if faults:
                return self._joined(
                    e, list(map(partial(self.compile, target=target), e.branches()))
                )
            diagrams.append(diagram)
        return Compiled(self._manager.index(e.variable).mix(diagrams))

    def _joined(self, e: Switch, compiled_branches: Sequence[Compiled]) -> Compiled:
        index = self._manager.index(e.variable)
        diagrams, own_faults = zip(*compiled_branches, strict=True)
        faults = []
        if any(own_faults):
            branches = e.branches()
            for branch, own in dict(zip(branches, own_faults, strict=True)).items():
                if own:
                    is_taken = np.array([other is branch for other in branches], float)
                    faults += within(index.relabel(is_taken), own)
        return Compiled(index.mix(diagrams), faults)

    def _cases(self, e: Cases, compile_branch: Callable[[Expr], Compiled]) -> Compiled:
        result = compile_branch(e.otherwise)
        for condition, branch in reversed(e.cases):
            result = self._if(self.compile(condition), compile_branch(branch), result)
        return result

    def _logical(self, e: Call) -> Compiled:
        result = self.compile(e.operands[-1])
        stop = Compiled(self._manager.constant(e.operator == "or"))
        for operand in reversed(e.operands[:-1]):
            branches = (result, stop) if e.operator == "and" else (stop, result)
            result = self._if(self.compile(operand), *branches)
        return result

    def _if(self, condition: Compiled, then: Compiled, otherwise: Compiled) -> Compiled:
        test = condition.diagram
        faults = [*condition.faults, *within(test, then.faults)]
        if otherwise.faults:
            faults += within(1 - test, otherwise.faults)
        return Compiled(where(test, then.diagram, otherwise.diagram), faults)

    def _call(self, e: Call) -> Compiled:
        def apply(kinds: Sequence[Kind], *numbers: float) -> float:
            return float(in_doubles(e.operator, list(map(self._decode, numbers, kinds)), e.kind))

        result, *others = [self.compile(operand) for operand in e.operands]
        if e.operator in COMPARISONS and isinstance(constant := e.operands[1], Const):
            compare = OPERATORS[e.operator].function
            holds = compare(result.diagram.leaves(), self._encode(constant.value))
            return Compiled(result.diagram.relabel(holds.astype(float)), result.faults)
        if e.operator in ("min", "max"):
            sign, each = 1 if e.operator == "max" else -1, [result, *others]
            largest = reduce(Add.maximum, [x.diagram * sign for x in each])
            return Compiled(largest * sign, [fault for x in each for fault in x.faults])
        if len(e.operands) <= 2 and e.operator not in ("+", "*"):
            kinds = [operand.kind for operand in e.operands]
            return self.tabulate(partial(apply, kinds), [result, *others], e.at)
        for other in others:
            f, g = result.diagram, other.diagram
            if e.operator in ("+", "*") and max(map(abs, f.bounds() + g.bounds())) < SAFE_SIZE:
                combined = f + g if e.operator == "+" else f * g
                result = Compiled(combined, [*result.faults, *other.faults])
            else:
                result = self.tabulate(partial(apply, [Kind.REAL] * 2), [result, other], e.at)
        return result

    def _exact(self, e: Expr) -> Compiled:
        """The expression's values without rounding, as places in `_numbers`."""
        if e in self._exactly_done:
            return self._exactly_done[e]
        match e:
            case Const(value):
                found = Compiled(self._manager.constant(self._code(operators.unrounded(value))))
            case Read(variable):
                codes = [self._code(operators.unrounded(x)) for x in variable.domain.values]
                found = Compiled(self._manager.index(variable).relabel(np.array(codes, float)))
            case Switch():
                found = self._joined(e, list(map(self._exact, e.branches())))
            case Cases():
                found = self._cases(e, self._exact)
            case Call() if rounding.is_rounded(e):
                found = self._exact_call(e)
            case _:
                diagram, faults = self.compile(e)
                codes = [self._code(int(leaf)) for leaf in diagram.leaves()]
                found = Compiled(diagram.relabel(np.array(codes, float)), faults)
        self._exactly_done[e] = found
        return found

    def _exact_call(self, e: Call) -> Compiled:
        def apply(*codes: float) -> float:
            return self._code(operators.apply(e.operator, [self._numbers[int(c)] for c in codes]))

        result, *others = map(self._exact, e.operands)
        for other in others:
            result = self.tabulate(apply, [result, other], e.at)
        return result if others else self.tabulate(apply, [result], e.at)

    def _code(self, number: Any) -> int:
        return _numbered(number, self._number_codes, self._numbers)

    def _rounded(self, exact: Compiled) -> Compiled:
        doubles = [to_double(self._numbers[int(code)]) for code in exact.diagram.leaves()]
        return Compiled(exact.diagram.relabel(np.array(doubles)), exact.faults)

    def _categorical(self, e: Categorical, target: Variable) -> Compiled:
        if row := _fixed_row(e, target):
            return Compiled(self._manager.constant(self._manager.row(row)))
        weights = [self.weight(weight) for weight in e.weights]
        outcomes = [self.compile(outcome, target) for outcome in e.outcomes]
        possible = [
            Compiled(table, faults and within(nonzero(weight.diagram.maximum(0)), faults))
            for (table, faults), weight in zip(outcomes, weights, strict=True)
        ]

        def mixture(*numbers: float) -> float:
            shares = _shares(numbers[: len(weights)], e.normalise, target)
            mass: dict[int, float] = defaultdict(float)
            for share, row in zip(shares, numbers[len(weights) :], strict=True):
                for position, probability in self._manager.outcomes(row):
                    mass[position] += share * probability
            return self._manager.row(mass)

        return self.tabulate(mixture, [*weights, *possible], e.at)

    def _coin(self, target: Variable, p: float) -> float:
        p = _probability(p, target)
        sides = [(side, chance) for side, chance in [(False, 1 - p), (True, p)] if chance > 0]
        return self._manager.row({self._position(target, Kind.BOOL, s): c for s, c in sides})

    def _position(self, target: Variable, kind: Kind, number: float) -> int:
        value = self._decode(number, kind)
        if value not in target.domain.indices:
            raise _outside(target, show(value))
        return target.domain.indices[value]

    def _exact_position(self, target: Variable, code: float) -> int:
        number = self._numbers[int(code)]
        if (place := operators.position(target.domain, number)) is None:
            is_fraction = isinstance(number, int | Fraction)
            raise _outside(target, show_number(Fraction(number) if is_fraction else float(number)))
        return place

    def _encode(self, value: Value) -> float:
        is_named = isinstance(value, str)
        return float(_numbered(value, self._codes, self._names) if is_named else value)

    def _decode(self, number: float, kind: Kind) -> Value:
        if kind is Kind.NAMED:
            return self._names[int(number)] if self._names else ""
        return number if kind is Kind.REAL else int(number)


def _fixed_row(e: Categorical, target: Variable) -> dict[int, float] | None:
    """The probabilities of a sound draw of distinct constants, of which a table has thousands."""
    positions = target.domain.indices
    places = [
        positions.get(x.value.value)
        for x in e.outcomes
        if isinstance(x, Certain) and isinstance(x.value, Const) and x.kind is not Kind.REAL
    ]
    weights = [float(weight.value) for weight in e.weights if isinstance(weight, Const)]
    if len({*places} - {None}) == len(weights) == len(e.weights):
        with suppress(UndefinedError):
            shares = _shares(weights, e.normalise, target)
            return dict(zip(cast(list[int], places), shares, strict=True))
    return None


def _numbered(value: Any, codes: dict[Any, int], values: list[Any]) -> int:
    """The value's place in `values`, to which it is added if it is new."""
    if (code := codes.setdefault(value, len(values))) == len(values):
        values.append(value)
    return code


def _outside(target: Variable, shown: str) -> UndefinedError:
    error = _OutOfRange if target.domain.is_range else UndefinedError
    return error(causes.outside(target, shown))


def _probability(p: float, target: Variable) -> float:
    if not -RANGE_TOLERANCE <= p <= 1 + RANGE_TOLERANCE:
        raise UndefinedError(causes.bad_probability(target, f"{p:.12g}"))
    return min(1.0, max(0.0, p))


def _shares(weights: Sequence[float], normalise: bool, target: Variable) -> list[float]:
    if not normalise:
        weights = [_probability(weight, target) for weight in weights]
    elif bad := [weight for weight in weights if not 0 <= weight < SAFE_SIZE]:
        raise UndefinedError(causes.bad_weight(target, f"{bad[0]:.12g}"))
    total = math.fsum(weights)
    if total == 0 if normalise else abs(total - 1) > SUM_TOLERANCE:
        raise UndefinedError(causes.bad_sum(target, f"{total:.12g}"))
    return [weight / total for weight in weights]
