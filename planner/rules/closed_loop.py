"""A model in which only a rule's action is legal. Solving it evaluates the rule.

So a rule is evaluated on every backend, and only in the states that it reaches. A state in which
its action is not legal is a fault of this model, which is reported like any other.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from planner.model import build
from planner.model.clock import any_start
from planner.model.expressions import FALSE, TRUE, ZERO, Certain, Const, Expr, Read, Undefined
from planner.model.graphs import ancestors
from planner.model.mdp import (
    Action,
    ActionParameters,
    Concurrency,
    JointAction,
    LocatedExpr,
    Model,
)
from planner.model.variables import Finite, Kind, Number, Real, Variable
from planner.rules.names import Names
from planner.rules.reading import Rule, read_rule
from planner.runtime.errors import Position
from planner.solution.solution import Solution

NOT_LEGAL = "the rule's action is not legal"


def with_first_state(solution: Solution) -> Solution:
    """A model that states no initial state starts uniformly, unless a real variable has no bounds."""
    domains = [state.domain for state in solution.variables]
    is_bounded = all(0 < d.high - d.low < math.inf for d in domains if isinstance(d, Real))
    if solution.model.initial or not is_bounded:
        return solution
    model = replace(solution.model, initial=any_start(solution.model))
    return replace(solution, source=replace(solution.source, model=model))


def under_rule(solution: Solution, text: str) -> Solution:
    """The solution's settings, with a model whose optimal value is that of the rule."""
    rule = read_rule(Names(with_first_state(solution)), text)
    summary, source = solution.summary.copy(), replace(solution.source, model=_closed_loop(rule))
    first = solution.model.initial
    if (first and (first.draws or first.weight)) or rule.reads_countdown:
        summary["solved_states"] = "reachable"
    return replace(solution, summary=summary, source=source)


def within_bounds(parameter: Variable, value: Expr, at: Position) -> Expr:
    """The condition that a value lies in the type of an action's real parameter."""
    domain = parameter.domain
    assert isinstance(domain, Real)
    ends: list[tuple[str, Number]] = [(">=", domain.low), ("<=", domain.high)]
    tests = [
        build.call(sign, [value, build.number(x, at)], at)
        for sign, x in ends
        if -math.inf < x < math.inf
    ]
    return build.call("and", tests, at)


def _closed_loop(rule: Rule) -> Model:
    model, at = rule.names.model, rule.at
    results = ancestors([rule.action], build.results)
    numbers = sorted({int(e.value) for e in results if isinstance(e, Const)}) or [0]
    actions = [model.actions[number] for number in numbers]
    choice = Variable("choice", Finite(tuple(numbers)))
    settings = {
        v: x for a in actions for v, x in zip(a.parameters.variables, rule.parameters, strict=False)
    }
    given = _Given(dict.fromkeys(model.all_action_parameters, ZERO) | settings)

    def fixed(located: LocatedExpr) -> LocatedExpr:
        return LocatedExpr(given.of(located.expression), located.at)

    def allowed(action: Action) -> Expr:
        bounds = [within_bounds(v, settings[v], at) for v in action.parameters.variables]
        return build.call("and", [*bounds, given.of(action.legal.expression)], at)

    is_legal = build.switch(choice, list(map(allowed, actions)))
    checked = build.cases([(is_legal, TRUE)], Undefined(NOT_LEGAL, Kind.BOOL, at))
    legal = build.cases([(build.call("==", [rule.action, Read(choice)], at), checked)], FALSE)
    joint = [JointAction(a.name, {**a.choice, choice: place}) for place, a in enumerate(actions)]
    model = replace(
        model,
        action_variables=(*model.action_variables, choice),
        concurrency=Concurrency({}, lambda: joint, ActionParameters((), at)),
        action_parameters={},
        dynamics={variable: fixed(draw) for variable, draw in model.dynamics.items()},
        noise={variable: fixed(condition) for variable, condition in model.noise.items()},
        reward=fixed(model.reward),
        legal=LocatedExpr(legal, at),
        preconditions=(),
        ranges_hold_for_ever=not rule.names.countdown,  # a fault beyond the horizon does not count
    )
    return (
        _with_countdown(model, rule.names.countdown, at)
        if rule.names.countdown and rule.reads_countdown
        else model
    )


def _with_countdown(model: Model, countdown: Variable, at: Position) -> Model:
    """Add the steps to go as a state variable. They stay at 1 once the horizon is over."""
    horizon = countdown.domain.values[-1]
    fewer = build.call("+", [Read(countdown), Const(-1)], at)
    after = build.call("max", [fewer, Const(min(1, int(horizon)))], at)
    first = {countdown: LocatedExpr(Certain(Const(horizon), at), at)}
    return replace(
        model,
        states=(countdown, *model.states),
        dynamics={**model.dynamics, countdown.primed: LocatedExpr(Certain(after, at), at)},
        initial=model.initial and replace(model.initial, draws={**first, **model.initial.draws}),
    )


class _Given(build.Substitution):
    """Replaces real variables by expressions."""

    def __init__(self, values: Mapping[Variable, Expr]) -> None:
        super().__init__(dict.fromkeys(values, 0))
        self._values = values

    def _rebuilt(self, e: Expr) -> Expr:
        return self._values[e.variable] if isinstance(e, Read) else super()._rebuilt(e)
