"""Bound what the cut tails of unbounded draws can add to a value.

Let z be the largest ratio of a draw's outcome to its cut, or 1 if that is more. The size of the
reward is at most `scale * z^degree`. Beyond a cut, probabilities fall at least geometrically, so the
tails' share of the expected reward has a bound in closed form.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from planner.model.expressions import (
    Call,
    Cases,
    Categorical,
    Const,
    Expr,
    Read,
    Switch,
    Tail,
    Undefined,
)
from planner.model.graphs import ancestors
from planner.model.intervals import Intervals, declared
from planner.model.matrices import matrices_of
from planner.model.mdp import LocatedExpr, Model
from planner.model.variables import Kind, Variable
from planner.runtime.errors import InputError, listing


class TailEffect(NamedTuple):
    """How one step of the model that is solved differs from one with whole tails."""

    chance: float = 0.0  # that it leads elsewhere
    reward: float = 0.0  # the most by which its expected reward differs
    largest_reward: float = 0.0  # a bound on the size of an expected reward

    def on_value(self, steps: float) -> float:
        """The most by which a sum of rewards differs, if its weights add up to `steps`."""
        return self.chance and steps * (self.reward + 2 * self.chance * steps * self.largest_reward)


class _Growth(NamedTuple):
    scale: float
    degree: float = 0.0


def tail_effect(model: Model, reward: LocatedExpr | None = None) -> TailEffect:
    """The effect on the model's own reward, or on another. It must grow like a polynomial at most."""
    if not (tails := cut_draws(model).items()):
        return TailEffect()
    cuts = {v: max(1, *[tail.last for tail in each]) for v, each in tails if v not in model.states}
    expression, at = reward or model.reward
    scale, degree = _Growths(cuts).of(expression)
    chance = sum(max(tail.mass for tail in each) for _, each in tails)
    moment = sum(max(_moment(tail, degree) for tail in each) for _, each in tails)
    if not scale * moment < math.inf:
        names = listing(variable.name for variable, _ in tails)
        raise InputError(
            f"{names} has no largest value, and the reward may be infinite or grow too fast for "
            "the tail to be cut; cap the draw where it is used, as in min(d, 100), and write "
            "'require' in place of a reward of -inf",
            at,
        )
    return TailEffect(chance, scale * (moment + chance), scale * (1 + moment))


def cut_draws(model: Model) -> dict[Variable, list[Tail]]:
    """The variables whose draws were cut."""
    if matrices_of(model):
        return {}
    draws = {**model.dynamics, **(model.initial.draws if model.initial else {})}
    numbers = {v: e for v, (e, _) in draws.items() if e.kind in (Kind.INT, Kind.REAL)}
    return {v: found for v, draw in numbers.items() if (found := _tails(draw))}


def _tails(draw: Expr) -> list[Tail]:
    def branches(e: Expr) -> tuple[Expr, ...]:
        return e.outcomes if isinstance(e, Categorical) and not e.tail else _results(e)

    return [e.tail for e in ancestors([draw], branches) if isinstance(e, Categorical) and e.tail]


def _results(e: Expr) -> tuple[Expr, ...]:
    if isinstance(e, Cases):
        return (*[result for _, result in e.cases], e.otherwise)
    return (*e.cases.values(), e.otherwise) if isinstance(e, Switch) else ()


def _moment(tail: Tail, degree: float) -> float:
    """A bound on the expectation of z^degree over the tail. With each further outcome, z^degree
    grows by less than the factor exp(degree / last)."""
    growth = math.exp(min(degree / max(1, tail.last), 700))
    if growth * tail.decay >= 1:
        return math.inf
    return tail.mass * growth * (1 - tail.decay) / (1 - growth * tail.decay)


class _Growths:
    def __init__(self, cuts: Mapping[Variable, int]) -> None:
        self._cuts = cuts
        self._intervals = Intervals(lambda v: (0, math.inf) if v in cuts else declared(v))
        self._known: dict[Expr, _Growth] = {}

    def of(self, e: Expr) -> _Growth:
        if (known := self._known.get(e)) is None:
            known = self._known[e] = self._of(e)
        return known

    def _of(self, e: Expr) -> _Growth:
        match e:
            case _ if e.kind is Kind.BOOL:
                return _Growth(1.0)
            case Undefined():
                return _Growth(0.0)
            case Const(value):
                return _Growth(abs(float(value)))
            case Read(variable) if variable in self._cuts:
                return _Growth(float(self._cuts[variable]), 1.0)
            case Cases() | Switch():
                return _Growth(*map(max, zip(*map(self.of, _results(e)), strict=True)))
            case Call() if (found := self._call(e)).scale < math.inf:
                return found
        low, high = self._intervals.of(e)
        return _Growth(float(max(-low, high)))

    def _call(self, e: Call) -> _Growth:
        scales, degrees = zip(*map(self.of, e.operands), strict=True)
        match e.operator, e.operands[-1]:
            case "+", _:
                return _Growth(sum(scales), max(degrees))
            case "*", _:
                return _Growth(math.prod(scales), sum(degrees))
            case "neg" | "abs" | "min" | "max" | "%", _:
                return _Growth(max(scales), max(degrees))
            case "floor" | "ceil" | "round" | "round_even" | "sqrt", _:
                return _Growth(scales[0] + 1, degrees[0])
            case "^", Const(int() | float() as n) if 0 <= n * math.log(scales[0] + 1) < 500:
                return _Growth(max(1, scales[0]) ** n, degrees[0] * max(0, n))
            case "/" | "//", divisor if least := self._least_size(divisor):
                return _Growth(scales[0] / least + 1, degrees[0])
            case "log", operand if least := self._least_size(operand):
                return _Growth(scales[0] + 1 / least, degrees[0])
        return _Growth(math.inf)

    def _least_size(self, e: Expr) -> float:
        """The least size that the expression has where it is not 0; or 0, if that is unknown."""
        low, high = self._intervals.of(e)
        return float(max(low, -high, e.kind is not Kind.REAL))
