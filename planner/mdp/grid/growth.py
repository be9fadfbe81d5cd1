"""Bound the rewards of far states: those that the cut tails of variates lead to, and those beyond
the grid.

The size of each unbounded variable is followed through the steps in the norms ||x||_q =
(E|x|^q)^(1/q), under any policy. By Hölder's inequality, an event of chance p then carries at most
p^(3/4) ||r||_4 of a reward r.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from planner.compiler.boxes.nodes import outwards
from planner.compiler.boxes.slices import TAIL
from planner.diagrams.table.dense import Reals
from planner.mdp.criteria import Criterion
from planner.mdp.grid.ranges import Box, StepRanges
from planner.model import build, parametric
from planner.model.expressions import (
    Call,
    Categorical,
    Certain,
    Density,
    Expr,
    Parametric,
    Read,
    parts_of,
)
from planner.model.graphs import ancestors
from planner.model.mdp import LocatedExpr, Model
from planner.model.variables import Real, Variable, exact

_ORDERS = np.array([4, 8, 16, 32, 64], np.float64)  # the values of q
_MOST_STEPS = 5000  # that are followed in search of a geometric bound on the rest
_ROOM = 1.01  # for rounding, and for the norms of a variate without its tails


class _Size(NamedTuple):
    """An expression is at most the sum of `factors` times the sizes of the state variables, and of
    a rest with these norms."""

    factors: Reals
    rest: Reals
    degree: float = 0  # if the norms of the state grow by a factor, its own grow by this power


class _Log(NamedTuple):
    """The logarithm of a variable's size. It is followed too if a reward such as log(x) needs it."""

    variable: Variable


_Followed = Variable | _Log


def tail_error(model: Model, criterion: Criterion, box: Box) -> float:
    """The most by which cutting the tails changes what a policy earns from the states of the box."""
    draws = [*model.dynamics.values(), *(model.initial.draws.values() if model.initial else ())]
    count = sum(_has_tails(draw.expression) for draw in draws)
    if not count:
        return 0.0
    chance = 2 * TAIL * count  # of a tail in one step, or in the initial state
    return 2 * math.pow(chance, 0.75) * _total(model, criterion, box, lambda step: step + 2)


def largest_value(model: Model, criterion: Criterion, box: Box) -> float:
    """A bound on the size of what any policy earns from the states of the box."""
    return _total(model, criterion, box, lambda _: 1)


def _has_tails(e: Expr) -> bool:
    return any(isinstance(part, Parametric) for part in ancestors([e], parts_of))


def _total(model: Model, criterion: Criterion, box: Box, weight: Callable[[int], float]) -> float:
    """The discounted sum of the rewards' norms, times weights that grow by at most 1 in a step."""
    reals = [v for v in box if v.is_real]
    sizes: dict[_Followed, float] = {v: max(1.0, *map(abs, box[v])) for v in reals}
    if (total := _sum(model, criterion, sizes, weight)) < math.inf:
        return total
    logs: dict[_Followed, float] = {
        _Log(v): max(1.0, _largest_log(*box[v])) for v in reals if box[v][0] > 0
    }
    return _sum(model, criterion, sizes | logs, weight) if logs else total


def _largest_log(low: float, high: float) -> float:
    return max(-math.log(low), math.log(high)) if low > 0 else math.inf


def _sum(
    model: Model,
    criterion: Criterion,
    ends: Mapping[_Followed, float],
    weight: Callable[[int], float],
) -> float:
    ranges, total = StepRanges(model.dynamics, {}), 0.0
    norms = np.outer(list(ends.values()), np.ones(len(_ORDERS)))
    with np.errstate(all="ignore"):
        if model.initial:
            first = _Sizes(model.initial.draws, StepRanges(model.initial.draws, {}), {})
            for row, x in zip(norms, ends, strict=True):
                row[:] = np.maximum(row, first.norms(first.followed(x, is_next=False)))
        for step in itertools.count():
            sizes = _Sizes(model.dynamics, ranges, dict(zip(ends, norms, strict=True)))
            reward = sizes.of(model.reward.expression)
            moved = [sizes.followed(x, is_next=True) for x in ends]
            term = criterion.discount**step * float(sizes.norms(reward)[0])
            later = np.maximum(norms, np.reshape([sizes.norms(x) for x in moved], norms.shape))
            is_linear = reward.degree == 0 or all(x.degree <= 1 for x in moved)
            growth = np.max(later / norms, initial=1, where=np.isfinite(norms)) ** reward.degree
            ratio, left = criterion.discount * float(growth), criterion.horizon - step
            if is_linear and ratio < (1 + criterion.discount) / 2:
                return _ROOM * (total + term * weight(step) / (1 - ratio) ** 2)
            if left < math.inf and (left <= 1 or growth == 1):
                return _ROOM * (total + term * left * weight(step + int(left)))
            if not term < math.inf or step > _MOST_STEPS:
                break
            total, norms = total + term * weight(step), later
    return math.inf


class _Sizes:
    """The sizes of the expressions of one step."""

    def __init__(
        self,
        draws: Mapping[Variable, LocatedExpr],
        ranges: StepRanges,
        states: Mapping[_Followed, Reals],
    ) -> None:
        self._draws, self._ranges, self._states = draws, ranges, states
        self._known: dict[Expr | _Followed, _Size] = {}
        for place, variable in enumerate(states):
            self._known[variable] = _Size(np.eye(len(states))[place], 0 * _ORDERS, 1)

    def norms(self, size: _Size) -> Reals:
        pairs = zip(size.factors, self._states.values(), strict=True)
        return sum((factor * norms for factor, norms in pairs if factor), size.rest)

    def of(self, e: Expr) -> _Size:
        key = e.variable if isinstance(e, Read) else e
        if (largest := self._largest(e)) < math.inf:
            return self._plain(largest)
        if key not in self._known:
            self._known[key] = self._plain(math.inf)
            self._known[key] = self._of(e)
        return self._known[key]

    def followed(self, x: _Followed, is_next: bool) -> _Size:
        variable = x.variable if isinstance(x, _Log) else x
        read = Read(variable.primed if is_next else variable)
        return self._log(read) if isinstance(x, _Log) else self.of(read)

    def _log(self, e: Expr) -> _Size:
        """The size of log |e|."""
        low, high = outwards(*self._ranges.of(e))
        if (largest := _largest_log(low, high)) < math.inf:
            return self._plain(largest)
        match e:
            case Read(variable) if variable in self._draws:
                return self._log(self._draws[variable].expression)
            case Read(variable):
                return self._known.get(_Log(variable)) or self._plain(math.inf)
            case Certain(value):
                return self._log(value)
            case Parametric():
                return self._log(self._outcome(e))
            case Call("exp", (power,)):
                return self.of(power)
            case Call("*" | "/", operands):
                return _added(map(self._log, operands))
        if low > 0:
            return self._scaled(e, 1, 1 / low)
        is_kink = isinstance(e, Call) and e.operator in ("min", "max")
        results = e.outcomes if isinstance(e, Categorical) else build.results(e)
        parts = dict.fromkeys(parts_of(e) if is_kink else results)
        return _one_of(map(self._log, parts)) if parts else self._plain(math.inf)

    def _plain(self, norms: Reals | float, degree: float = 0) -> _Size:
        return _Size(np.zeros(len(self._states)), norms + 0 * _ORDERS, degree)

    def _largest(self, e: Expr) -> float:
        return max(map(abs, outwards(*self._ranges.of(e))))

    def _of(self, e: Expr) -> _Size:
        match e:
            case Read(variable) if variable in self._draws:
                return self.of(self._draws[variable].expression)
            case Certain(value):
                return self.of(value)
            case Categorical(outcomes):
                return self._either(outcomes)
            case Density(_, _, low, high):
                return self._either([low, high])
            case Parametric():
                return self._drawn(e)
            case Call():
                return self._call(e)
        return self._either(results) if (results := build.results(e)) else self._plain(math.inf)

    def _either(self, parts: Sequence[Expr]) -> _Size:
        return _one_of(map(self.of, dict.fromkeys(parts)))

    def _drawn(self, e: Parametric) -> _Size:
        if e.family == "lognormal":
            mean, deviation = self._ranges.of(e.arguments[0])[1], self._largest(e.arguments[1])
            return self._plain(np.exp(float(mean) + _ORDERS * deviation**2 / 2))
        return self.of(self._outcome(e))

    def _outcome(self, e: Parametric) -> Expr:
        """The draw as a formula of a variate whose norms are known."""
        variate = parametric.FAMILIES[e.family].variate
        ends = [outwards(*self._ranges.of(shape)) for shape in e.arguments[: variate.shapes]]
        moments = [[variate.moment(q, *x) for q in _ORDERS] for x in itertools.product(*ends)]
        standard = Variable("a variate", Real(exact(variate.support[0]), exact(variate.support[1])))
        norms = np.nan_to_num(np.nanmax(moments, axis=0), nan=math.inf, posinf=math.inf)
        self._known[standard] = self._plain(norms ** (1 / _ORDERS))
        return parametric.outcome(e, Read(standard))

    def _call(self, e: Call) -> _Size:
        first, last = e.operands[0], e.operands[-1]
        low, high = outwards(*self._ranges.of(last))
        match e.operator:
            case "+":
                return _added(map(self.of, e.operands))
            case "neg" | "abs" | "min" | "max" | "%":
                return self._either(e.operands)
            case "*":
                return self._product(e.operands)
            case "floor" | "ceil" | "round" | "round_even":
                return self._scaled(first, 1, 1)
            case "/" | "//" if (least := max(low, -high)) > 0:
                return self._scaled(first, 1 / least, 1)
            case "log":
                return self._log(first)
            case "sqrt":
                return self._scaled(first, 1, 1)
            case "^" if 0 <= low <= high < _ORDERS[-1]:
                base, steps = self.of(first), math.ceil(math.log2(max(1, high)))
                return self._plain(1 + _raised(self.norms(base), steps) ** high, base.degree * high)
        return self._plain(math.inf)

    def _scaled(self, e: Expr, factor: float, added: float) -> _Size:
        factors, rest, degree = self.of(e)
        return _Size(factor * factors, factor * rest + added, degree)

    def _product(self, operands: tuple[Expr, ...]) -> _Size:
        wide = [x for x in operands if self._largest(x) == math.inf]
        factor = math.prod(self._largest(x) for x in operands if x not in wide)
        if len(wide) < 2 or not factor:
            return self._scaled(wide[0], factor, 0) if wide and factor else self._plain(factor)
        # A draw with constant arguments is independent of all that does not read it.
        sources = [ancestors(x.reads, self._parents) for x in wide]
        fresh = [all(v in self._draws or v.name == "a variate" for v in each) for each in sources]
        are_apart = sum(map(len, sources)) == len(set().union(*sources))
        steps = 0 if are_apart and fresh.count(False) <= 1 else math.ceil(math.log2(len(wide)))
        sizes = [self.of(x) for x in wide]
        norms = np.prod([_raised(self.norms(size), steps) for size in sizes], axis=0)
        return self._plain(factor * norms, sum(size.degree for size in sizes))

    def _parents(self, variable: Variable) -> frozenset[Variable]:
        draw = self._draws.get(variable)
        return draw.expression.reads if draw else frozenset()


def _added(sizes: Iterable[_Size]) -> _Size:
    factors, rests, degrees = zip(*sizes, strict=True)
    return _Size(np.sum(factors, axis=0), np.sum(rests, axis=0), max(degrees))


def _one_of(sizes: Iterable[_Size]) -> _Size:
    factors, rests, degrees = map(np.array, zip(*sizes, strict=True))
    top = rests.max(axis=0)
    rest = top * (np.nan_to_num(rests / top, nan=1) ** _ORDERS).sum(axis=0) ** (1 / _ORDERS)
    return _Size(factors.max(axis=0), rest, degrees.max())


def _raised(norms: Reals, steps: int) -> Reals:
    """For each order, the norm of an order 2^steps times as high."""
    return np.append(norms, [math.inf] * steps)[steps:]
