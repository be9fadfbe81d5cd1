"""The standard distributions that more than one language has."""

import math
from collections.abc import Callable

from planner.model import build
from planner.model.expressions import (
    ONE,
    ZERO,
    Categorical,
    Certain,
    Const,
    Density,
    Expr,
    Read,
    Undefined,
)
from planner.model.variables import Kind, Real, Variable
from planner.runtime.errors import InputError, Position

MOST_TRIALS = 1000  # beyond this, a binomial coefficient overflows a double


def applier(at: Position) -> Callable[..., Expr]:
    """A shorthand for `build.call` at one place in a file, which also knows subtraction."""

    def apply(operator: str, *operands: Expr) -> Expr:
        if operator == "-":
            return apply("+", operands[0], apply("neg", operands[1]))
        return build.call(operator, operands, at)

    return apply


def uniform(low: Expr, high: Expr, at: Position) -> Expr:
    apply = applier(at)
    return _between(low, low, high, lambda _: apply("/", ONE, apply("-", high, low)), at)


def triangular(low: Expr, peak: Expr, high: Expr, at: Position) -> Expr:
    apply = applier(at)

    def height(t: Expr) -> Expr:
        sides = [("<", low), (">", high)]
        slopes = [
            (apply(test, t, peak), apply("/", apply("-", t, end), apply("-", peak, end)))
            for test, end in sides
        ]
        return apply("*", apply("/", Const(2), apply("-", high, low)), build.cases(slopes, ONE))

    return _between(low, peak, high, height, at)


def parabolic(low: Expr, high: Expr, at: Position) -> Expr:
    apply = applier(at)
    width = apply("-", high, low)

    def height(t: Expr) -> Expr:
        product = apply("*", Const(6), apply("-", t, low), apply("-", high, t))
        return apply("/", product, apply("*", width, width, width))

    return _between(low, low, high, height, at)


def any_value(state: Variable, at: Position) -> Expr:
    """The uniform distribution over the variable's type."""
    if not isinstance(domain := state.domain, Real):
        outcomes = tuple(Certain(Const(value), at) for value in domain.values)
        return Categorical(outcomes, (ONE,) * len(outcomes), True, at)
    if not 0 < domain.high - domain.low < math.inf:
        raise InputError(f"{state.name} is of type {domain}, so it needs an initial value", at)
    low, high = build.number(domain.low, at), build.number(domain.high, at)
    return uniform(low, high, at)


def binomial_weights(trials: int, success: Expr, at: Position) -> list[Expr]:
    if not 0 <= trials <= MOST_TRIALS:
        raise InputError(f"the number of trials must lie between 0 and {MOST_TRIALS}", at)
    apply = applier(at)
    failure = apply("-", ONE, success)
    return [
        apply(
            "*",
            Const(float(math.comb(trials, k))),
            apply("^", success, Const(k)),
            apply("^", failure, Const(trials - k)),
        )
        for k in range(trials + 1)
    ]


def _between(
    low: Expr, middle: Expr, high: Expr, height: Callable[[Expr], Expr], at: Position
) -> Expr:
    """The density `height` from `low` to `high`. An interval of no width is a certain value."""
    apply, outcome = applier(at), Variable("the outcome", Real())
    inside = build.between(low, Read(outcome), high, at)
    density = build.cases([(inside, height(Read(outcome)))], ZERO)
    draw = Density(outcome, density, low, high, False, at)
    disorder = Undefined("the arguments of this draw must ascend", Kind.REAL, at)
    is_disordered = apply("not", build.between(low, middle, high, at))
    point = apply("==", low, high), Certain(low, at)
    return build.cases([(is_disordered, disorder), point], draw)
