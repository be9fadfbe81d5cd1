"""Constructors of expressions that fold what is constant, and rewrites that use them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias, cast

from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Density,
    Expr,
    Parametric,
    Read,
    Switch,
    Undefined,
    parts_of,
)
from planner.model.graphs import ancestors
from planner.model.operators import (
    OPERATORS,
    UndefinedError,
    as_value,
    evaluate,
    position,
    unrounded,
)
from planner.model.variables import Kind, Number, Value, Variable, exact
from planner.runtime.errors import Position

Term: TypeAlias = tuple[float, Expr]
"""A constant factor, and what it multiplies."""

LONG_CHAIN = 32  # of cases or factors; a longer one takes a form that is cheaper to compile
_MOST_TERMS = 200_000  # shared sums can spell exponentially many
_MOST_DIGITS = 400  # of a number that is read exactly
_NEUTRAL = {"+": 0, "*": 1, "and": True, "or": False}
_INT, _REAL = Kind.INT, Kind.REAL  # which are quicker to reach by these names


def call(operator: str, operands: Sequence[Expr], at: Position) -> Expr:
    """Apply an operator to operands of the right kinds."""
    if not operands:
        return Const(_NEUTRAL[operator])
    kind, constants = _INT, []
    for operand in operands:
        if operand.kind is _REAL:
            kind = _REAL
        if type(operand) is Const:
            constants.append(operand.value)
    kind = OPERATORS[operator].result or kind
    if operator == "^" and not (isinstance(operands[1], Const) and float(operands[1].value) >= 0):
        kind = _REAL
    if len(constants) == len(operands):
        try:
            origin = (operator, operands) if kind is _REAL else None
            return Const(evaluate(operator, constants, kind), origin)
        except UndefinedError as error:
            return Undefined(str(error), kind, at)
    if constants and operator in _NEUTRAL:
        if operator != "+" and (operator == "or") in constants:
            for operand in operands:
                if isinstance(operand, Const) and operand.value == (operator == "or"):
                    zero = 0.0 if kind is _REAL else 0
                    return Const(operand.value if kind is Kind.BOOL else zero)
                if operand.may_fail:
                    break
        if (neutral := _NEUTRAL[operator]) in constants:
            operands = _without(operands, neutral)
    if len(operands) == 1 and operator in _NEUTRAL and operands[0].kind is kind:
        return operands[0]
    return Call(operator, tuple(operands), kind, at)


def _without(operands: Sequence[Expr], value: Value) -> list[Expr]:
    return [x for x in operands if not (isinstance(x, Const) and x.value == value)]


def exact_value(constant: Const) -> Number:
    """The number without the rounding of its arithmetic: 1 / 3 is a third, and 1 - 0.9 a tenth."""
    return exact(cast(float, constant.value))


def number(value: Number, at: Position) -> Expr:
    """A constant whose `exact_value` is this."""
    return Const(as_value(value, Kind.REAL))


def literal(text: str, at: Position) -> Expr:
    """The number that is written, even if it has more digits than a double holds."""
    if len(text) > _MOST_DIGITS or not math.isfinite(float(text)):
        return Const(float(text))
    if text.isdigit():
        return Const(int(text))
    mantissa, _, exponent = text.lower().partition("e")
    if len(text) <= 15 and abs(int(exponent or 0)) < 100:
        return Const(float(text))
    if abs(int(exponent or 0)) > _MOST_DIGITS:
        power = call("^", [Const(10.0), Const(int(exponent))], at)
        return call("*", [number(Fraction(mantissa), at), power], at)
    return number(Fraction(text), at)


def between(low: Expr, middle: Expr, high: Expr, at: Position) -> Expr:
    return call("and", [call("<=", [low, middle], at), call("<=", [middle, high], at)], at)


def cases(pairs: Iterable[tuple[Expr, Expr]], otherwise: Expr) -> Expr:
    open_cases = []
    for condition, result in pairs:
        if not isinstance(condition, Const):
            open_cases.append((condition, result))
        elif condition.value:
            otherwise = result
            break
    if len(open_cases) > LONG_CHAIN and (table := _as_switch(open_cases, otherwise)):
        return table
    return Cases(tuple(open_cases), otherwise) if open_cases else otherwise


def _as_switch(pairs: Sequence[tuple[Expr, Expr]], otherwise: Expr) -> Expr | None:
    """The cases as a `Switch`, or None unless all tests compare one variable with constants."""
    subjects: set[Variable] = set()
    special: dict[int, Expr] = {}
    for test, result in pairs:
        match test:
            case Call("==", (Read(subject), Const(value))) if (
                place := _place_of(value, subject)
            ) is not None:
                subjects.add(subject)
                special.setdefault(place, result)
            case _:
                return None
    return override(subjects.pop(), special, otherwise) if len(subjects) == 1 else None


def _place_of(value: Value, variable: Variable) -> int | None:
    try:
        return position(variable.domain, unrounded(value))
    except UndefinedError:
        return None


def switch(variable: Variable, branches: Sequence[Expr]) -> Expr:
    """Branch on a variable, with one branch for each of its values."""
    special, otherwise = {}, branches[-1]
    for index, case in enumerate(branches):
        if case is not otherwise:
            special[index] = case
    return Switch(variable, special, otherwise) if special else otherwise


def override(variable: Variable, special: Mapping[int, Expr], otherwise: Expr) -> Expr:
    """Branch on a variable, with `otherwise` for the values that `special` leaves out."""
    differing = {index: case for index, case in special.items() if case is not otherwise}
    return Switch(variable, differing, otherwise) if differing else otherwise


def given(expression: Expr, indices: Mapping[Variable, int]) -> Expr:
    return Substitution(indices).of(expression)


class Substitution:
    """Fixes some variables in expressions. What does not read them is shared, not copied."""

    def __init__(
        self, indices: Mapping[Variable, int], others: "Substitution | None" = None
    ) -> None:
        """`others` fixes more variables, and its results are shared too."""
        self._own = indices.keys()
        self._others = others
        self.indices: Mapping[Variable, int] = {**others.indices, **indices} if others else indices
        self._done: dict[Expr, Expr] = {}

    def of(self, e: Expr) -> Expr:
        if self._own.isdisjoint(e.reads):
            return self._others.of(e) if self._others else e
        if (known := self._done.get(e)) is None:
            known = self._done[e] = self._rebuilt(e)
        return known

    def _rebuilt(self, e: Expr) -> Expr:
        fix = self.of
        match e:
            case Switch() if e.variable in self.indices:
                return fix(e.cases.get(self.indices[e.variable], e.otherwise))
            case Read(variable):
                return Const(variable.domain.values[self.indices[variable]])
            case Switch(variable, special, otherwise):
                return override(variable, {i: fix(x) for i, x in special.items()}, fix(otherwise))
            case Call(operator, operands, _, at):
                return call(operator, [fix(operand) for operand in operands], at)
            case Cases(pairs, otherwise):
                return cases([(fix(test), fix(result)) for test, result in pairs], fix(otherwise))
            case Certain(value, at):
                return Certain(fix(value), at)
            case Bernoulli(probability, at):
                return Bernoulli(fix(probability), at)
            case Categorical(outcomes, weights, normalise, at):
                outcomes, weights = tuple(map(fix, outcomes)), tuple(map(fix, weights))
                return Categorical(outcomes, weights, normalise, at)
            case Density(outcome, density, low, high, needs_check, at):
                return Density(outcome, fix(density), fix(low), fix(high), needs_check, at)
            case Parametric(family, arguments, at):
                return Parametric(family, tuple(map(fix, arguments)), at)
        raise AssertionError(e)


class Renamed(Substitution):
    """Replaces some variables in expressions by other variables of the same types."""

    def __init__(self, names: Mapping[Variable, Variable]) -> None:
        super().__init__(dict.fromkeys(names, 0))
        self._names = names

    def _rebuilt(self, e: Expr) -> Expr:
        match e:
            case Read(variable):
                return Read(self._names[variable])
            case Switch(variable, special, otherwise):
                branches = {i: self.of(x) for i, x in special.items()}
                return override(self._names.get(variable, variable), branches, self.of(otherwise))
        return super()._rebuilt(e)


def terms(expression: Expr) -> Iterator[Term]:
    """The expression as a weighted sum, with sums and constant factors multiplied out."""
    waiting, count = [(1.0, expression)], 0
    while waiting:
        factor, term = waiting.pop()
        match term:
            case Switch():
                yield factor, term
            case Const(0):
                pass
            case Call("+", operands) if (count := count + len(operands)) <= _MOST_TERMS:
                waiting += [(factor, operand) for operand in reversed(operands)]
            case Call("neg", (operand,)):
                waiting.append((-factor, operand))
            case Call("*", (Const(c), rest) | (rest, Const(c))) if _is_scale(c):
                waiting.append((factor * float(c), rest))
            case Call("/", (rest, Const(c))) if _is_scale(c):
                waiting.append((factor / float(c), rest))
            case _:
                yield factor, term


def _is_scale(value: object) -> bool:
    return isinstance(value, int | float) and float(value) != 0 and math.isfinite(value)


def results(e: Expr) -> Sequence[Expr]:
    """The branches of a `Cases` or a `Switch`. Any other expression has none."""
    if isinstance(e, Cases):
        return [*[result for _, result in e.cases], e.otherwise]
    return e.branches() if isinstance(e, Switch) else ()


def first_fault(e: Expr) -> Undefined:
    """Why an expression that reads no variable is no constant."""
    while not isinstance(e, Undefined):
        e = next(part for part in parts_of(e) if not isinstance(part, Const))
    return e


def possible_names(expression: Expr) -> set[str]:
    """The named values, such as `sunny`, that the expression might take."""
    names: set[str] = set()
    for each in ancestors([expression], results):
        match each:
            case Const(str() as name):
                names.add(name)
            case Read(variable) if each.kind is Kind.NAMED:
                names.update(map(str, variable.domain.values))

    return names
