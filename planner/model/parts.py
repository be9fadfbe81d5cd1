"""Split a model into parts that share no variable, so that its value is the sum of theirs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.model import build
from planner.model.expressions import Call, Const, Expr
from planner.model.graphs import connected
from planner.model.mdp import Action, LocatedExpr, Model
from planner.model.variables import Variable


class Part(NamedTuple):
    """Some state variables, with the action restricted to them."""

    states: Sequence[Variable]
    actions: Sequence[Action]


def independent_parts(model: Model) -> list[Part]:
    """Split the model, unless several actions or a terminal state tie everything together."""
    whole = [Part(model.states, model.actions)]
    if len(model.actions) > 1 or model.terminal.expression.reads:
        return whole
    (action,) = model.actions
    rewards = list(operands(action.reward.expression, "+"))
    conditions = list(operands(action.legal.expression, "and"))
    draws = [*action.dynamics.items(), *action.noise.items()]
    scopes = [{v, *located.expression.reads} for v, located in draws]
    scopes += [{state, state.primed} for state in model.states]
    groups = connected([*scopes, *[term.reads for term in rewards + conditions]])
    with_states = [group for group in groups if not group.isdisjoint(model.states)]
    if len(with_states) < 2:
        return whole
    with_states.sort(key=lambda group: min(i for i, s in enumerate(model.states) if s in group))
    places = {variable: place for place, group in enumerate(with_states) for variable in group}

    def part(place: int) -> Part:
        """The first part also takes what touches no state."""

        def is_own(*variables: Variable) -> bool:
            return max((places.get(variable, 0) for variable in variables), default=0) == place

        def joined(operator: str, each: list[Expr], located: LocatedExpr) -> LocatedExpr:
            kept = [e for e in each if is_own(*e.reads)]
            return LocatedExpr(build.call(operator, kept, located.at), located.at)

        parameters = tuple(filter(is_own, action.parameters.variables))
        own = replace(
            action,
            reward=joined("+", rewards, action.reward),
            legal=joined("and", conditions, action.legal),
            dynamics={v: located for v, located in action.dynamics.items() if is_own(v)},
            noise={v: located for v, located in action.noise.items() if is_own(v)},
            parameters=action.parameters._replace(variables=parameters),
        )
        return Part(list(filter(is_own, model.states)), [own])

    return [part(place) for place in range(len(with_states))]


def operands(e: Expr, operator: str) -> Iterator[Expr]:
    """The terms of a sum, with constant factors multiplied in, or the parts of a conjunction."""
    match e:
        case Call(found, parts) if found == operator:
            for operand in parts:
                yield from operands(operand, operator)
        case Call("neg", (inner,), _, at):
            yield from (build.call("neg", [term], at) for term in operands(inner, operator))
        case Call("*", (Const() as factor, inner) | (inner, Const() as factor), _, at) if (
            factor.value not in (math.inf, -math.inf)
        ):
            yield from (build.call("*", [factor, term], at) for term in operands(inner, operator))
        case _:
            yield e
