"""Expressions over variables, and distributions.

Nodes are immutable and compare by identity, so a shared subexpression is compiled once.
`planner.model.build` makes them, with types checked and constants folded.

A distribution is an expression in which every path through `Cases` and `Switch` ends in a draw:
`Certain`, `Bernoulli`, `Categorical`, `Density` or `Parametric`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

from planner.model.operators import COMPARISONS
from planner.model.variables import KINDS, Kind, Value, Variable
from planner.runtime.errors import Position

# These operators are defined for all operands.
_TOTAL = {"+", "*", "neg", "min", "max", "abs", "not", "and", "or", *COMPARISONS}
_NOTHING: frozenset[Variable] = frozenset()
_FEW = 8  # parts, whose variables are gathered one by one
_WIDTHS = {Kind.BOOL: 0, Kind.INT: 1, Kind.REAL: 2, Kind.NAMED: 3}
_BOOL = Kind.BOOL  # which is quicker to reach by this name


@dataclass(eq=False, slots=True)
class Expr:
    """A node of an expression, with its type and the variables that it reads."""

    kind: Kind = field(init=False)
    reads: frozenset[Variable] = field(init=False)
    may_fail: bool = field(init=False)  # whether it can be undefined somewhere

    def _derive(
        self, kind: Kind, parts: Sequence["Expr"], reads: frozenset[Variable] = _NOTHING
    ) -> None:
        """A large model has millions of nodes, so they share their sets of variables where they can."""
        may_fail = False
        if len(parts) > _FEW:
            reads = reads.union(*{part.reads for part in parts})
        for part in parts:
            if part.may_fail:
                may_fail = True
            if (own := part.reads) is not _NOTHING:
                if reads is _NOTHING:
                    reads = own or reads
                elif own is not reads and not own <= reads:
                    reads = own if reads <= own else reads | own
        self.kind, self.reads, self.may_fail = kind, reads, may_fail


@dataclass(eq=False, slots=True, init=False)
class Const(Expr):
    """A constant."""

    value: Value
    origin: tuple[str, Sequence[Expr]] | None = None  # the operator and constants that it rounds

    def __init__(self, value: Value, origin: tuple[str, Sequence[Expr]] | None = None) -> None:
        self.value, self.origin = value, origin
        self.kind, self.reads, self.may_fail = KINDS[type(value)], _NOTHING, False


@dataclass(eq=False, slots=True)
class Read(Expr):
    """The value of a variable."""

    variable: Variable

    def __post_init__(self) -> None:
        self._derive(self.variable.domain.kind, (), frozenset([self.variable]))


@dataclass(eq=False, slots=True, init=False)
class Call(Expr):
    """An operator of `planner.model.operators`. `and` and `or` stop once the result is known."""

    operator: str
    operands: tuple[Expr, ...]
    result: Kind
    at: Position

    def __init__(
        self, operator: str, operands: tuple[Expr, ...], result: Kind, at: Position
    ) -> None:
        self.operator, self.operands, self.result = operator, operands, result
        self.at = at
        self._derive(result, operands)
        if operator not in _TOTAL:
            self.may_fail = True


@dataclass(eq=False, slots=True)
class Cases(Expr):
    """The result of the first condition that holds."""

    cases: tuple[tuple[Expr, Expr], ...]
    otherwise: Expr

    def __post_init__(self) -> None:
        results, conditions = [self.otherwise], []
        for condition, result in self.cases:
            results.append(result)
            conditions.append(condition)
        self._derive(widest(results), results + conditions)


@dataclass(eq=False, slots=True)
class Switch(Expr):
    """One case for each value of a variable, by the value's index."""

    variable: Variable
    cases: Mapping[int, Expr]
    otherwise: Expr

    def __post_init__(self) -> None:
        results = [self.otherwise, *self.cases.values()]
        self._derive(widest(results), results, frozenset([self.variable]))

    def case(self, index: int) -> Expr:
        return self.cases.get(index, self.otherwise)

    def branches(self) -> list[Expr]:
        indices = range(len(self.variable.domain.values))
        return list(map(self.cases.get, indices, repeat(self.otherwise)))


@dataclass(eq=False, slots=True)
class MemberDraw(Switch):
    """Reads the variable that the chosen member of a family of actions draws for itself. A solver
    may draw `shared` in the place of them all, from a distribution that reads the action."""

    shared: Variable
    distribution: Expr


@dataclass(eq=False, slots=True)
class Undefined(Expr):
    """A fault of the model in every state where it is evaluated, such as a bad array index."""

    cause: str
    result: Kind
    at: Position

    def __post_init__(self) -> None:
        self._derive(self.result, ())
        self.may_fail = True


@dataclass(eq=False, slots=True)
class Certain(Expr):
    """A distribution that gives all its probability to one value."""

    value: Expr
    at: Position

    def __post_init__(self) -> None:
        self.kind = self.value.kind
        self.reads = self.value.reads
        self.may_fail = self.value.may_fail


@dataclass(eq=False, slots=True)
class Bernoulli(Expr):
    """A boolean draw that is true with the given probability."""

    probability: Expr
    at: Position

    def __post_init__(self) -> None:
        self._derive(_BOOL, [self.probability])


class Tail(NamedTuple):
    """What was cut from a draw that has no largest outcome."""

    last: int  # the largest outcome that was kept
    mass: float  # a bound on the probability of those that were cut
    decay: float  # each further outcome is at most this many times as likely as the one before
    first: int = 0  # the least outcome that was kept, if lesser ones were cut


@dataclass(eq=False, slots=True)
class Categorical(Expr):
    """A mixture of distributions, each with its probability, or its weight if `normalise`."""

    outcomes: tuple[Expr, ...]
    weights: tuple[Expr, ...]
    normalise: bool
    at: Position
    tail: Tail | None = None  # such a draw reads no variable, so it is never rebuilt

    def __post_init__(self) -> None:
        self._derive(widest(self.outcomes), (*self.outcomes, *self.weights))


@dataclass(eq=False, slots=True)
class Density(Expr):
    """A real draw. `density` reads `outcome`, a variable that means nothing elsewhere."""

    outcome: Variable
    density: Expr
    low: Expr  # the density is 0 outside these
    high: Expr
    needs_check: bool  # that it is at least 0, and that its integral is 1
    at: Position

    def __post_init__(self) -> None:
        self._derive(Kind.REAL, [self.density, self.low, self.high])
        self.reads -= {self.outcome}


@dataclass(eq=False, slots=True)
class Parametric(Expr):
    """A real draw from a family of `planner.model.parametric`, such as `normal`."""

    family: str
    arguments: tuple[Expr, ...]
    at: Position

    def __post_init__(self) -> None:
        self._derive(Kind.REAL, self.arguments)


def parts_of(expression: Expr) -> Sequence[Expr]:
    match expression:
        case Call(_, operands) | Parametric(_, operands):
            return operands
        case Cases(cases, otherwise):
            return [*[part for case in cases for part in case], otherwise]
        case Switch():
            return expression.branches()
        case Certain(part) | Bernoulli(part) | Density(_, part):
            return [part]
        case Categorical(outcomes, weights):
            return outcomes + weights
    return ()


def is_random(e: Expr) -> bool:
    """Whether a distribution has a draw in any of its branches."""
    if isinstance(e, Cases | Switch):
        return any(map(is_random, set(parts_of(e))))
    return isinstance(e, Bernoulli | Categorical | Density | Parametric)


def fixed_outcomes(e: Expr) -> list[tuple[Value, float]]:
    """The values of a constant, or of a draw of constants, with their weights. Others have none."""
    match e:
        case Const(value) | Certain(Const(int() | str() as value)):
            return [(value, 1.0)]
        case Categorical(outcomes, weights) if not e.reads:
            rows = [(fixed_outcomes(x), w) for x, w in zip(outcomes, weights, strict=True)]
            pairs = [(x[0][0], w.value) for x, w in rows if len(x) == 1 and isinstance(w, Const)]
            are_valid = len(pairs) == len(rows) and all(float(w) > 0 for _, w in pairs)
            return [(value, float(weight)) for value, weight in pairs] if are_valid else []
    return []


def widest(expressions: Iterable[Expr]) -> Kind:
    """The kind that holds the values of all the expressions."""
    kind = _BOOL
    for expression in expressions:
        if expression.kind is not kind and _WIDTHS[expression.kind] > _WIDTHS[kind]:
            kind = expression.kind
    return kind


TRUE, FALSE, ZERO, ONE = Const(True), Const(False), Const(0), Const(1)
