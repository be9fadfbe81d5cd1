"""A decision process over some steps, under given actions or a saved policy, as a network.

`x@t` is the state variable x after t steps. `action@t`, and an intermediate `d@t`, belong to the
step that leads from time t to t + 1.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import NamedTuple, cast

from planner.diagrams.algebra import Diagram
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd.polynomial import (
    Polynomial,
    constant_of,
    terms_of,
)
from planner.model import build, densities
from planner.model.expressions import TRUE, ZERO, Certain, Const, Expr, Read, Undefined
from planner.model.graphs import ancestors
from planner.model.mdp import Action, Initial, LocatedExpr, Model
from planner.model.network import Network
from planner.model.variables import BOOL, Finite, Kind, Real, Variable
from planner.runtime.errors import BeyondCalculus, InputError, Position, listing, suggestion
from planner.solution.solution import Solution

Choice = tuple[Expr, Mapping[Variable, Expr]]
"""The number of an action and the values of its real parameters, as functions of the state."""


class TimeSlice(NamedTuple):
    """One time slice of an unrolled process."""

    chosen: Variable
    actions: Sequence[Action]  # those that may be chosen
    renamed: Callable[[Expr], Expr]
    ended: Expr

    def by_action(self, part: Callable[[Action], Expr]) -> Expr:
        return build.switch(self.chosen, [self.renamed(part(action)) for action in self.actions])


class Unrolling:
    """Builds the network of a decision process, one time slice after another."""

    def __init__(self, model: Model) -> None:
        if model.noise:
            raise InputError("an adversary has no distribution, so nothing can be inferred")
        self._model, self._time = model, 0
        self._now = {state: _at_time(state, 0) for state in model.states}
        self.variables: list[Variable] = []
        self.draws: dict[Variable, LocatedExpr] = {}
        at, initial = model.source.at(0), model.initial or Initial({})
        for state, first in self._now.items():
            located = initial.draws.get(state) or LocatedExpr(densities.any_value(state, at), at)
            self.draw(first, self.now(located))
        self.factors = [self.now(initial.weight)] if initial.weight else []

    def network(self) -> Network:
        source = self._model.source
        return Network(source, tuple(self.variables), dict(self.draws), tuple(self.factors))

    def now(self, located: LocatedExpr) -> LocatedExpr:
        """Rewrite a function of the state so that it reads the latest time slice."""
        return LocatedExpr(build.Renamed(self._now).of(located.expression), located.at)

    def draw(self, variable: Variable, located: LocatedExpr) -> None:
        self.variables.append(variable)
        self.draws[variable] = located

    def step(self, choice: Choice | None) -> TimeSlice:
        """Add a time slice. With no choice, its action is free. A terminal state stays as it is."""
        model, time, now, at = self._model, self._time, self._now, self._model.legal.at
        possible: Sequence[int] = range(len(model.actions))
        if choice:
            possible = sorted(_numbers(choice[0]) - {-1}) or [0]
        actions = [model.actions[each] for each in possible]
        chosen = Variable(f"action@{time}", Finite(tuple(action.name for action in actions)))
        later = {state: _at_time(state, time + 1) for state in model.states}
        within = {v: _at_time(v, time) for v in (*model.intermediates, *(choice or (0, ()))[1])}
        names = now | within | {state.primed: each for state, each in later.items()}
        renamed = build.Renamed(names).of
        moment = TimeSlice(chosen, actions, renamed, renamed(model.terminal.expression))
        if choice:
            self._choose(moment, choice, possible, within)
        else:
            self.variables.append(chosen)
        kept = {state.primed: Read(now[state]) for state in model.states}
        for variable, located in model.dynamics.items():
            draw = moment.by_action(lambda action, v=variable: action.dynamics[v].expression)  # type: ignore[misc]
            first = 0.0 if variable.is_real else variable.domain.values[0]
            idle = kept.get(variable) or Const(first)
            draw = build.cases([(moment.ended, Certain(idle, at))], draw)
            self.draw(names[variable], LocatedExpr(draw, located.at))
        self._now, self._time = later, time + 1
        return moment

    def allowed(self, moment: TimeSlice) -> Expr:
        legal = moment.by_action(lambda action: action.legal.expression)
        return build.call("or", [moment.ended, legal], self._model.legal.at)

    def _choose(
        self,
        moment: TimeSlice,
        choice: Choice,
        possible: Sequence[int],
        within: Mapping[Variable, Variable],
    ) -> None:
        at, (number, parameters) = self._model.legal.at, choice
        pairs = [
            (build.call("==", [moment.renamed(number), Const(n)], at), Certain(Const(a.name), at))
            for n, a in zip(possible, moment.actions, strict=True)
        ]
        self.draw(moment.chosen, LocatedExpr(build.cases(pairs[1:], pairs[0][1]), at))
        for variable, setting in parameters.items():
            self.draw(within[variable], LocatedExpr(Certain(moment.renamed(setting), at), at))
        allowed = self.allowed(moment)
        if isinstance(number, Const) and not (isinstance(allowed, Const) and allowed.value):
            cause = f"{moment.actions[0].name} may not be legal after {self._time} steps"
            checked = build.cases([(allowed, TRUE)], Undefined(cause, Kind.BOOL, at))
            self.draw(Variable(f"legal@{self._time}", BOOL), LocatedExpr(Certain(checked, at), at))


def unrolled(model: Model, choices: Sequence[Choice]) -> Network:
    unrolling = Unrolling(model)
    for choice in choices:
        unrolling.step(choice)
    return unrolling.network()


def given_choices(model: Model, texts: Sequence[str], steps: int) -> list[Choice]:
    """Read actions, each a name and then parameters as NAME=VALUE. The last one repeats."""
    names = [action.name for action in model.actions]
    if steps and not texts and (len(names) > 1 or model.all_action_parameters):
        raise InputError("say which actions are taken, with --do, or ask this of a solution folder")
    choices: list[Choice] = []
    for name, *settings in (text.split() or [""] for text in texts or names[:1]):
        if name not in names:
            raise InputError(f"there is no action '{name}'{suggestion(name, names)}")
        parameters = {v.name: v for v in model.actions[names.index(name)].parameters.variables}
        values = dict(setting.partition("=")[::2] for setting in settings)
        if values.keys() != parameters.keys():
            wanted = listing(f"{key}=NUMBER" for key in parameters)
            raise InputError(f"{name} takes {wanted or 'no parameters'}")
        numbers = {v: _setting(v, values[key], model) for key, v in parameters.items()}
        choices.append((Const(names.index(name)), numbers))
    return [choices[min(step, len(choices) - 1)] for step in range(steps)]


def policy_choices(model: Model, solution: Solution, steps: int) -> list[Choice]:
    if getattr(solution.policy, "lotteries", None):
        raise InputError(
            "this policy draws some of its actions, which cannot be unrolled; use simulate"
        )
    horizon = 0 if solution.policy.is_empty else solution.summary["horizon"]
    if steps > horizon:
        raise InputError(f"this solution has a policy for {horizon} steps, not {steps}")
    return [_policy(model, solution.policy.diagram_in_use(horizon - step)) for step in range(steps)]


def _setting(variable: Variable, text: str, model: Model) -> Expr:
    domain = cast(Real, variable.domain)
    with suppress(ValueError, ZeroDivisionError):
        if domain.low <= Fraction(text) <= domain.high:
            return build.number(Fraction(text), model.legal.at)
    raise InputError(f"{variable.name} is of type {domain}, so it cannot be '{text}'")


def _policy(model: Model, diagram: Diagram) -> Choice:
    at, states = model.legal.at, model.states
    if isinstance(diagram, StoredDiagram):
        built: dict[int, Expr] = {~i: Const(int(leaf)) for i, leaf in enumerate(diagram.leaves)}
        for node, test in enumerate(diagram.tests.tolist()):
            children = [built[child] for child in diagram.children_of(node)]
            built[node] = build.switch(states[test], children)
        return built[diagram.root], {}
    parameters: dict[Variable, Expr] = {}
    for index, part in enumerate(diagram.parts):
        for number, action in enumerate(model.actions):
            variables = action.parameters.variables
            own = [variables[slot] for slot in diagram.slots[index]] if diagram.slots else variables
            for place, parameter in enumerate(own, start=1):
                parameters[parameter] = _annotation(part, states, place, number, parameter, at)
    return _annotation(diagram.parts[0], states, 0, None, None, at), parameters


def _annotation(
    part: Piecewise,
    states: Sequence[Variable],
    place: int,
    action: int | None,
    parameter: Variable | None,
    at: Position,
) -> Expr:
    """An annotation of a policy as an expression. An unused parameter gets some legal value."""

    def symbol(number: int) -> Expr:
        if number not in part.atoms:
            return Read(states[part.reals[number]])
        if part.atoms[number].function != "nudge":
            raise BeyondCalculus("this policy is no piecewise polynomial")
        return polynomial(part.atoms[number].argument)

    def polynomial(terms: Polynomial) -> Expr:
        products = []
        for coefficient, powers in terms_of(terms):
            factors = [symbol(n) for n, exponent in powers.items() for _ in range(exponent)]
            products.append(build.call("*", [build.number(coefficient, at), *factors], at))
        return build.call("+", products, at)

    @cache
    def built(reference: int) -> Expr:
        if reference < 0:
            annotations = part.leaves[~reference][1]
            number = int(constant_of(annotations[0]) or 0)
            if parameter is None or not isinstance(domain := parameter.domain, Real):
                return Const(number)
            idle = min(max(Fraction(0), domain.low), domain.high)
            return polynomial(annotations[place]) if number == action else build.number(idle, at)
        test, *children = part.nodes[reference]
        if test < 0:
            return build.switch(states[part.finites[~test]], list(map(built, children)))
        terms, is_strict = part.inequalities[test]
        holds = build.call(">" if is_strict else ">=", [polynomial(terms), ZERO], at)
        return build.cases([(holds, built(children[1]))], built(children[0]))

    return built(part.root)


def _numbers(number: Expr) -> set[int]:
    """The actions that a choice may give."""
    return {int(e.value) for e in ancestors([number], build.results) if isinstance(e, Const)}


def _at_time(variable: Variable, time: int) -> Variable:
    domain = variable.domain
    is_window = isinstance(domain, Real) and not domain.binds and time > 0
    return Variable(f"{variable.name}@{time}", Real(-math.inf, math.inf) if is_window else domain)
