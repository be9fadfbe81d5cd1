"""A decision process over some steps, under given actions or a saved policy, as a network.

`x@t` is the state variable x after t steps. `action@t`, and an intermediate `d@t`, belong to the
step that leads from time t to t + 1.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import cast

from planner.diagrams.algebra import Diagram
from planner.diagrams.frozen import Frozen
from planner.diagrams.xadd.atoms import Terms, constant_of
from planner.diagrams.xadd.piecewise import Piecewise
from planner.errors import BeyondCalculus, InputError, Position, listing, suggestion
from planner.model import build, densities
from planner.model.expressions import TRUE, ZERO, Certain, Const, Expr, Read, Undefined
from planner.model.mdp import Action, Model, Stated
from planner.model.network import Network
from planner.model.variables import BOOL, Finite, Kind, Real, Variable
from planner.solution.solution import Solution

Choice = tuple[Expr, Mapping[Variable, Expr]]
"""The number of an action and the values of its real parameters, as functions of the state."""


def unrolled(model: Model, choices: Sequence[Choice]) -> Network:
    if model.noise:
        raise InputError("an adversary has no distribution, so nothing can be inferred")
    at = model.source.at(0)
    now = {state: _at_time(state, 0) for state in model.states}
    first, initial = build.Renamed(now), model.initial
    draws = {
        now[state]: Stated(first.of(stated.expression), stated.at)
        for state in model.states
        for stated in [
            (initial and initial.draws.get(state)) or Stated(densities.any_value(state, at), at)
        ]
    }
    weights = (
        [Stated(first.of(initial.weight.expression), initial.weight.at)]
        if initial and initial.weight
        else []
    )
    for time, choice in enumerate(choices):
        now = _step(model, now, time, choice, draws)
    return Network(model.source, tuple(draws), draws, tuple(weights))


def _step(
    model: Model,
    now: dict[Variable, Variable],
    time: int,
    choice: Choice,
    draws: dict[Variable, Stated],
) -> dict[Variable, Variable]:
    """Adds the step's draws. A terminal state stays as it is."""
    at, (number, parameters) = model.legal.at, choice
    possible = sorted(_numbers(number) - {-1}) or [0]
    actions = [model.actions[each] for each in possible]
    chosen = Variable(f"action@{time}", Finite(tuple(action.name for action in actions)))
    later = {state: _at_time(state, time + 1) for state in model.states}
    within = {v: _at_time(v, time) for v in (*model.intermediates, *parameters)}
    names = now | within | {state.primed: each for state, each in later.items()}
    renamed = build.Renamed(names).of
    ended = renamed(model.terminal.expression)

    def by_action(part: Callable[[Action], Expr]) -> Expr:
        return build.switch(chosen, [renamed(part(action)) for action in actions])

    pairs = [
        (build.call("==", [renamed(number), Const(n)], at), Certain(Const(a.name), at))
        for n, a in zip(possible, actions, strict=True)
    ]
    draws[chosen] = Stated(build.cases(pairs[1:], pairs[0][1]), at)
    draws |= {within[v]: Stated(Certain(renamed(e), at), at) for v, e in parameters.items()}
    for variable, stated in model.dynamics.items():
        draw = by_action(lambda action, v=variable: action.dynamics[v].expression)  # type: ignore[misc]
        kept = next((Read(now[state]) for state in model.states if state.primed is variable), None)
        idle = kept or Const(0.0 if variable.is_real else variable.domain.values[0])
        draws[names[variable]] = Stated(build.cases([(ended, Certain(idle, at))], draw), stated.at)
    allowed = build.call("or", [ended, by_action(lambda action: action.legal.expression)], at)
    if isinstance(number, Const) and not (isinstance(allowed, Const) and allowed.value):
        refusal = Undefined(f"{actions[0].name} may not be legal after {time} steps", Kind.BOOL, at)
        draws[Variable(f"legal@{time}", BOOL)] = Stated(
            Certain(build.cases([(allowed, TRUE)], refusal), at), at
        )
    return later


def given_choices(model: Model, texts: Sequence[str], steps: int) -> list[Choice]:
    """Each text is an action's name, and then its parameters as NAME=VALUE. The last one repeats."""
    names = [action.name for action in model.actions]
    if steps and not texts and (len(names) > 1 or model.all_controls):
        raise InputError("say which actions are taken, with --do, or ask this of a solution folder")
    choices: list[Choice] = []
    for name, *settings in (text.split() or [""] for text in texts or names[:1]):
        if name not in names:
            raise InputError(f"there is no action '{name}'{suggestion(name, names)}")
        controls = {v.name: v for v in model.actions[names.index(name)].controls.variables}
        values = dict(setting.partition("=")[::2] for setting in settings)
        if values.keys() != controls.keys():
            raise InputError(
                f"{name} takes {listing(f'{key}=NUMBER' for key in controls) or 'no parameters'}"
            )
        choices.append(
            (
                Const(names.index(name)),
                {v: _setting(v, values[key], model) for key, v in controls.items()},
            )
        )
    return [choices[min(step, len(choices) - 1)] for step in range(steps)]


def policy_choices(model: Model, solution: Solution, steps: int) -> list[Choice]:
    horizon, stages = solution.summary["horizon"], len(solution.stages)
    if steps > horizon or (steps and not stages):
        raise InputError(
            f"this solution has a policy for {horizon if stages else 0} steps, not {steps}"
        )
    left = [
        None if solution.is_stationary else min(horizon - step, stages) for step in range(steps)
    ]
    return [_policy(model, solution.policy_diagram(each)) for each in left]


def _setting(variable: Variable, text: str, model: Model) -> Expr:
    domain = cast(Real, variable.domain)
    try:
        if domain.low <= Fraction(text) <= domain.high:
            return build.number(Fraction(text), model.legal.at)
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"{variable.name} is of type {domain}, so it cannot be '{text}'")


def _policy(model: Model, diagram: Diagram) -> Choice:
    at, states = model.legal.at, model.states
    if isinstance(diagram, Frozen):
        built: dict[int, Expr] = {~i: Const(int(leaf)) for i, leaf in enumerate(diagram.leaves)}
        for node, test in enumerate(diagram.tests.tolist()):
            built[node] = build.switch(
                states[test], [built[child] for child in diagram.children_of(node)]
            )
        return built[diagram.root], {}
    parameters: dict[Variable, Expr] = {}
    for index, part in enumerate(diagram.parts):
        for number, action in enumerate(model.actions):
            controls = action.controls.variables
            own = [controls[slot] for slot in diagram.slots[index]] if diagram.slots else controls
            for place, control in enumerate(own, start=1):
                parameters[control] = _note(part, states, place, number, control, at)
    return _note(diagram.parts[0], states, 0, None, None, at), parameters


def _note(
    part: Piecewise,
    states: Sequence[Variable],
    place: int,
    action: int | None,
    control: Variable | None,
    at: Position,
) -> Expr:
    """One of a policy's notes. Where another action is taken, a parameter has some legal value."""

    def symbol(number: int) -> Expr:
        if number not in part.atoms:
            return Read(states[part.reals[number]])
        if part.atoms[number].function != "nudge":
            raise BeyondCalculus("this policy is no piecewise polynomial")
        return polynomial(part.atoms[number].argument)

    def polynomial(terms: Terms) -> Expr:
        powers = [
            [symbol(n) for n, e in zip(t[2::2], t[3::2], strict=True) for _ in range(e)]
            for t in terms
        ]
        products = [
            build.call("*", [build.number(Fraction(*t[:2]), at), *p], at)
            for t, p in zip(terms, powers, strict=True)
        ]
        return build.call("+", products, at)

    @cache
    def built(reference: int) -> Expr:
        if reference < 0:
            notes = part.leaves[~reference][1]
            number = int(constant_of(notes[0]) or 0)
            if control is None or not isinstance(domain := control.domain, Real):
                return Const(number)
            idle = min(max(Fraction(0), domain.low), domain.high)
            return polynomial(notes[place]) if number == action else build.number(idle, at)
        test, *children = part.nodes[reference]
        if test < 0:
            return build.switch(states[part.finites[~test]], list(map(built, children)))
        terms, is_strict = part.inequalities[test]
        holds = build.call(">" if is_strict else ">=", [polynomial(terms), ZERO], at)
        return build.cases([(holds, built(children[1]))], built(children[0]))

    return built(part.root)


def _numbers(number: Expr) -> set[int]:
    """The actions that a choice may give."""
    found, seen, waiting = set[int](), set[Expr](), [number]
    while waiting:
        if (e := waiting.pop()) not in seen:
            seen.add(e)
            found |= {int(e.value)} if isinstance(e, Const) else set()
            waiting += build.results(e)
    return found


def _at_time(variable: Variable, time: int) -> Variable:
    domain = variable.domain
    is_window = isinstance(domain, Real) and not domain.binds and time > 0
    return Variable(f"{variable.name}@{time}", Real(-math.inf, math.inf) if is_window else domain)
