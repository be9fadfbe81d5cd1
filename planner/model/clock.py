"""The clock and the final reward, restated in what every solver knows.

The clock becomes a state variable that counts the decisions from 1, and whose value after the last
decision is terminal. The final reward becomes a part of that decision's reward.
"""

from dataclasses import replace

from planner.model import build
from planner.model.densities import applier
from planner.model.expressions import ONE, ZERO, Certain, Const, Read
from planner.model.mdp import Clock, Initial, LocatedExpr, Model
from planner.model.parts import operands
from planner.model.variables import Finite, Variable


def clock_values(horizon: float) -> Finite:
    return Finite(tuple(range(1, int(horizon) + 2)))


def clock_name(model: Model) -> str:
    """A name for a clock that the model needs, but does not declare."""
    name = "step"
    taken = {variable.name.casefold() for variable in (*model.states, *model.dynamics)}
    while name in taken:
        name = f"_{name}"
    return name


def with_clock(model: Model, variable: Variable, final: LocatedExpr | None) -> Model:
    """The model for as many steps as the clock's values allow. It holds for its own discount."""
    at = final.at if final else model.terminal.at
    apply, now, last = applier(at), Read(variable), Const(len(variable.domain) - 1)
    terminal = apply("or", apply(">", now, last), model.terminal.expression)
    rewards = [model.reward.expression]
    if final:
        after = build.Renamed({state: state.primed for state in model.states}).of
        goes_on = apply("not", after(model.terminal.expression))
        is_paid = apply("and", apply("==", now, last), goes_on)
        for term in operands(final.expression, "+"):
            rewards.append(
                build.cases([(is_paid, apply("*", Const(model.discount), after(term)))], ZERO)
            )
    tick = Certain(apply("min", apply("+", now, ONE), apply("+", last, ONE)), at)
    first = {variable: LocatedExpr(Certain(ONE, at), at)}
    return replace(
        model,
        states=(*model.states, variable),
        dynamics={**model.dynamics, variable.primed: LocatedExpr(tick, at)},
        reward=LocatedExpr(apply("+", *rewards), model.reward.at),
        terminal=LocatedExpr(terminal, model.terminal.at),
        initial=model.initial and replace(model.initial, draws={**first, **model.initial.draws}),
        clock=Clock(variable, final, model.reward, model.terminal),
    )


def any_start(model: Model) -> Initial:
    """An initial state that is uniform, but for the clock."""
    one = LocatedExpr(Certain(ONE, model.terminal.at), model.terminal.at)
    return Initial({model.clock.variable: one} if model.clock else {})


def without_clock(model: Model) -> Model:
    """The model as it was before `with_clock`. Its expressions may read the clock."""
    if not model.clock:
        return model
    variable, _, reward, terminal = model.clock
    first = (
        {v: x for v, x in model.initial.draws.items() if v is not variable} if model.initial else {}
    )
    return replace(
        model,
        states=tuple(state for state in model.states if state is not variable),
        dynamics={v: draw for v, draw in model.dynamics.items() if v is not variable.primed},
        reward=reward,
        terminal=terminal,
        initial=model.initial and replace(model.initial, draws=first),
        clock=None,
    )
