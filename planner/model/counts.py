"""Draws of a count, with the supports that scipy.stats gives them.

A draw with no largest outcome is cut where the rest of its probability is negligible.
`planner.model.tails` bounds the effect of that on a value.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from planner.model import build
from planner.model.densities import MOST_TRIALS, applier, binomial_weights
from planner.model.expressions import ONE, Cases, Categorical, Certain, Const, Expr, Tail, Undefined
from planner.model.intervals import Intervals, declared
from planner.model.variables import Kind, Variable, size_of
from planner.runtime.errors import InputError, Position, listing

UNBOUNDED = {
    "poisson": ("a mean",),
    "geometric": ("a probability",),
    "negative_binomial": ("a number of successes", "a probability"),
}
"""The draws that have no largest outcome, with their arguments."""

_NEGLIGIBLE = 1e-25  # the most probability that lies beyond a cut
_SMALLEST = 1e-100  # of the weights that are kept below the mode, whose weight is 1
_MOST_OUTCOMES = _MOST_CASES = 100_000


def unbounded(name: str, arguments: Sequence[Expr], at: Position) -> Expr:
    """One of the draws in `UNBOUNDED`. Its arguments may read finite variables."""
    if not _can_be_listed(arguments):
        names = listing(sorted({v.name for e in arguments for v in e.reads}), most=4)
        raise InputError(
            f"this draw depends on {names}, which have too many values to list; name a whole "
            "number that sums them up, as in let n: int[0, 20] = count(up), and use that",
            at,
        )
    return _by_value(arguments, partial(_unbounded, name, at))


def largest_outcome(name: str, arguments: Sequence[Expr], at: Position) -> Expr:
    """A generous bound on where an unbounded draw is cut, for inferring the ranges of integers."""
    apply = applier(at)
    most = apply(
        "+", apply("*", Const(2), ONE if name == "geometric" else arguments[0]), Const(130)
    )
    return apply("ceil", most if name == "poisson" else apply("/", most, arguments[-1]))


def binomial(trials: Expr, chance: Expr, at: Position, most: int | None = None) -> Expr:
    """The successes in a number of trials that may read variables. `most` bounds that number, where
    the types of the variables do not."""
    given = partial(_binomial, chance.value if isinstance(chance, Const) else chance, at)
    if most is None and _can_be_listed([trials]):
        return _by_value([trials], given)
    most = int(min(MOST_TRIALS, Intervals(declared).of(trials)[1]) if most is None else most)
    pairs = [(build.call("==", [trials, Const(n)], at), given(n)) for n in range(most + 1)]
    return Cases(tuple(pairs), given(-1))


def _can_be_listed(arguments: Sequence[Expr]) -> bool:
    read = set[Variable]().union(*[argument.reads for argument in arguments])
    return not any(variable.is_real for variable in read) and size_of(read) <= _MOST_CASES


def _by_value(arguments: Sequence[Expr], draw: Callable[..., Expr]) -> Expr:
    """Branch on what the arguments read, until they are constants that `draw` can take."""
    if read := [variable for argument in arguments for variable in argument.reads]:
        variable = min(read, key=lambda each: each.name)
        fixed = (build.Substitution({variable: i}) for i in range(len(variable.domain)))
        return build.switch(variable, [_by_value(list(map(f.of, arguments)), draw) for f in fixed])
    for argument in arguments:
        if not isinstance(argument, Const):
            fault = build.first_fault(argument)
            return Undefined(fault.cause, Kind.INT, fault.at)
    return draw(*[argument.value for argument in arguments if isinstance(argument, Const)])


@lru_cache(maxsize=2048)
def _binomial(chance: Any, at: Position, trials: int) -> Expr:
    if not 0 <= trials <= MOST_TRIALS:
        return Undefined(f"the number of trials must lie between 0 and {MOST_TRIALS}", Kind.INT, at)
    if isinstance(chance, Expr):
        weights = binomial_weights(int(trials), chance, at)
        return Categorical(_outcomes(0, len(weights), at), tuple(weights), False, at)
    if not 0 <= (p := float(chance)) <= 1:
        return Undefined(f"the probability {p:.12g} lies outside [0, 1]", Kind.INT, at)
    masses = [math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(trials + 1)]
    return Categorical(_outcomes(0, len(masses), at), tuple(map(Const, masses)), True, at)


@lru_cache(maxsize=2048)
def _unbounded(name: str, at: Position, *arguments: float) -> Expr:
    if name == "poisson":
        if not 0 <= (mean := float(arguments[0])) < math.inf:
            return Undefined(f"the mean must be finite and at least 0, not {mean:g}", Kind.INT, at)
        return _cut(0, mean, lambda k: mean / (k + 1), 0.0, at)
    n, p = map(float, arguments if name == "negative_binomial" else (1, *arguments))
    if not 0 < p <= 1:
        return Undefined(f"the probability must be above 0 and at most 1, not {p:g}", Kind.INT, at)
    if not 0 <= n < math.inf:
        return Undefined(f"the successes must be finite and at least 0, not {n:g}", Kind.INT, at)
    mode = max(0, n - 1) * (1 - p) / p
    return _cut(int(name == "geometric"), mode, lambda k: (k + n) * (1 - p) / (k + 1), 1 - p, at)


def _cut(
    first: int, mode: float, ratio: Callable[[int], float], limit: float, at: Position
) -> Expr:
    """The draw in which the outcome `first + k + 1` is `ratio(k)` times as likely as `first + k`.
    That ratio moves steadily towards its `limit`, so a geometric series bounds the tail."""
    low = high = int(min(mode, _MOST_OUTCOMES))
    below, above = [1.0], [1.0]
    while (decay := max(ratio(high), limit)) * above[-1] > _NEGLIGIBLE * (1 - decay) and ratio(
        high
    ):
        if high >= _MOST_OUTCOMES:
            cause = f"this draw has likely outcomes above the limit of {_MOST_OUTCOMES:,}"
            return Undefined(cause, Kind.INT, at)
        above.append(above[-1] * ratio(high))
        high += 1
    while low and below[-1] > _SMALLEST:
        low -= 1
        below.append(below[-1] / ratio(low))
    weights = tuple(map(Const, below[:0:-1] + above))
    beyond = above[-1] * decay / (1 - decay) + low * _SMALLEST if ratio(high) else 0.0
    tail = Tail(first + high, beyond, decay, low and first + low) if ratio(high) else None
    return Categorical(_outcomes(first + low, len(weights), at), weights, True, at, tail)


@lru_cache(maxsize=256)
def _outcomes(first: int, count: int, at: Position) -> tuple[Expr, ...]:
    return tuple(Certain(Const(k), at) for k in range(first, first + count))
