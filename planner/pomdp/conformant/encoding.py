"""Planning as the greatest chance of one event, in a network whose actions are left free.

Each term of each step's reward is scaled to a chance, and has a weight. One term is picked at random
by these weights, and the event is that its coin wins. A running pick, which each later term takes
over with its share of the weight so far, needs only one more variable for each term.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.diagrams.manager import Budget, finite_range
from planner.inference.compiling import Compilation
from planner.inference.engines import Engine
from planner.inference.unrolling import TimeSlice, Unrolling
from planner.model import build
from planner.model.expressions import FALSE, ZERO, Bernoulli, Const, Expr, Read
from planner.model.mdp import LocatedExpr, Model
from planner.model.network import Network
from planner.model.variables import BOOL, Variable
from planner.runtime.errors import Position


class Encoding(NamedTuple):
    """A legal plan earns `offset` plus `scale` times the network's sum over all other variables.
    Where an action is illegal, that sum gets nothing."""

    network: Network
    actions: Sequence[Variable]
    offset: float
    scale: float

    def value(self, total: float) -> float:
        return self.offset + self.scale * total


def encoded(
    model: Model, steps: int, discount: float, budget: Budget, barred: Sequence[Sequence[int]] = ()
) -> Encoding:
    """Unroll the model for these steps. No plan may start as one of `barred` does."""
    plain, at = model.without_goal(), model.reward.at
    pays = any(not _is(action.reward.expression, 0) for action in plain.actions)
    may_fail = any(not _is(action.legal.expression, True) for action in model.actions)
    is_plain_goal = model.goal and discount == 1 and not (pays or may_fail)
    unrolling = Unrolling(model)
    mass = 1.0
    if unrolling.factors:
        mass = math.exp(Engine(unrolling.network(), "add", budget).given({}).log_weight())
    terms = [(1.0, unrolling.now(model.goal.condition).expression)] if model.goal else []
    pick, actions = _Pick(unrolling, budget, at), []
    for step in range(steps):
        moment = unrolling.step(None)
        actions.append(moment.chosen)
        if may_fail:
            unrolling.factors.append(LocatedExpr(unrolling.allowed(moment), model.legal.at))
        if not is_plain_goal:
            pick.add([*terms, *[(discount**step, term) for term in _terms(model, moment)]])
        terms = []
    for start in barred:
        taken = [(v, v.domain.values[action]) for v, action in zip(actions, start, strict=False)]
        others = [build.call("!=", [Read(v), Const(name)], at) for v, name in taken]
        unrolling.factors.append(LocatedExpr(build.call("or", others, at), at))
    if model.goal and is_plain_goal:
        unrolling.factors.append(unrolling.now(model.goal.condition))
        return Encoding(unrolling.network(), actions, 0, 1 / mass)
    pick.add_sure_chance()  # so that only an illegal plan gets nothing
    unrolling.factors.append(LocatedExpr(pick.wins, at))
    return Encoding(unrolling.network(), actions, pick.offset, pick.weight / mass)


def _is(e: Expr, value: float) -> bool:
    return isinstance(e, Const) and e.value == value


def _terms(model: Model, moment: TimeSlice) -> Iterator[Expr]:
    """The terms of the reward. The k-th terms of the actions' own rewards count as one."""
    at, (shared, own) = model.reward.at, model.reward_terms

    def scaled(term: build.Term) -> Expr:
        return moment.renamed(build.call("*", [Const(term[0]), term[1]], at))

    mixed = [
        build.switch(moment.chosen, [scaled(each[k]) if k < len(each) else ZERO for each in own])
        for k in range(max(map(len, own)))
    ]
    for term in [*map(scaled, shared), *mixed]:
        yield build.cases([(moment.ended, ZERO)], term)


class _Pick:
    def __init__(self, unrolling: Unrolling, budget: Budget, at: Position) -> None:
        self._unrolling, self._budget, self._at = unrolling, budget, at
        self.wins: Expr = FALSE
        self.offset = self.weight = 0.0
        self._count = 0

    def add(self, terms: Sequence[tuple[float, Expr]]) -> None:
        at, whole = self._at, self._unrolling.network()
        read = tuple(v for v in whole.variables if any(v in term.reads for _, term in terms))
        compilation = Compilation(Network(whole.source, read, {}), self._budget)
        for factor, term in terms:
            diagram = compilation.number(LocatedExpr(term, at)).diagram
            low, high = finite_range(diagram)
            if diagram.bounds()[0] == -math.inf:
                is_finite = self._call(">", term, Const(-math.inf))
                self._unrolling.factors.append(LocatedExpr(is_finite, at))
            self.offset += factor * low
            if factor * (high - low) > 0:
                above = self._call("+", self._call("max", term, Const(low)), Const(-low))
                self._take_over(factor * (high - low), self._call("/", above, Const(high - low)))

    def _call(self, operator: str, *operands: Expr) -> Expr:
        return build.call(operator, list(operands), self._at)

    def add_sure_chance(self) -> None:
        weight = self.weight / 16 or 1
        self.offset -= weight
        self._take_over(weight, Const(1.0))

    def _take_over(self, weight: float, chance: Expr) -> None:
        at, kept = self._at, self.weight / (self.weight + weight)
        own = self._call("*", Const(weight / (self.weight + weight)), chance)
        either = self._call("+", own, build.cases([(self.wins, Const(kept))], ZERO))
        self._count += 1
        variable = Variable(f"wins {self._count}", BOOL)
        coin = Bernoulli(self._call("min", either, Const(1.0)), at)
        self._unrolling.draw(variable, LocatedExpr(coin, at))
        self.wins, self.weight = Read(variable), self.weight + weight
