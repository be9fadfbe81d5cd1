"""Write a model in the planner's language, stating once what most actions have in common."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from planner.compiler.hybrid.problem import compile_hybrid
from planner.compiler.hybrid.unsafe import find_unsafe_states
from planner.formats.language.printing import (
    Adversary,
    Printer,
    headed,
    literal,
    name,
    type_of,
)
from planner.formats.language.simplification import Simplifier
from planner.model import build
from planner.model.clock import without_clock
from planner.model.expressions import Call, Certain, Const, Expr, Read, is_random
from planner.model.graphs import ancestors
from planner.model.mdp import Action, Model
from planner.model.settings import CHECKS
from planner.model.variables import Variable
from planner.runtime.errors import BeyondCalculus

_Statement = tuple[str, Expr]  # the words before an expression, and the expression


def write_language(model: Model) -> str:
    if model.is_hybrid:  # the language has no plus infinity
        with suppress(BeyondCalculus):  # such a model can be written, though not checked
            problem = compile_hybrid(replace(model, allows_plus_infinity=False))
            find_unsafe_states(problem, math.inf if model.horizon is None else model.horizon)
    return _Writer(model).text()


class _Writer:
    def __init__(self, model: Model) -> None:
        self._clock, known = model.clock, model.states
        goal, model = model.goal, without_clock(model).without_goal()
        self._model = model
        self._simplify = Simplifier(model.source.at(0))
        self._common: list[_Statement] = []
        self._own: list[list[_Statement]] = [[] for _ in model.actions]
        self._local = _local_variables(model)
        self._gather_dynamics()
        self._gather_rewards()
        self._gather_spending()
        for own, action in zip(self._own, model.actions, strict=True):
            if not (isinstance(legal := action.legal.expression, Const) and legal.value):
                own.insert(0, ("require", legal))
        if not (isinstance(terminal := model.terminal.expression, Const) and not terminal.value):
            self._common.append(("terminal", terminal))
        if goal:
            self._common.append(("goal", goal.condition.expression))
        if self._clock and (final := self._clock.final):
            word, amount = self._payment(final.expression)
            self._common.append((f"final {word}", amount))
        if model.initial and model.initial.weight:
            self._common.append(
                ("initial", self._simplify.expression(model.initial.weight.expression))
            )

        draws = model.initial.draws if model.initial else {}
        self._starts = {v: self._simplify.distribution(s.expression) for v, s in draws.items()}
        statements = [statement for group in (self._common, *self._own) for statement in group]
        variables = [*known, *model.intermediates]
        taken = {str(word) for v in variables for word in (v.name, *v.domain.values)}
        roots = [*self._starts.values(), *[expression for _, expression in statements]]
        taken |= {v.name for v in self._local}
        self._printer = Printer(roots, known, taken, self._local)

    def text(self) -> str:
        model = self._model
        states = [self._state(state) for state in model.states]
        states += [f"observation {name(o.name)}: {type_of(o.domain)}" for o in model.observations]
        states += [f"clock {name(self._clock.variable.name)}"] if self._clock else []
        common = list(map(self._statement, self._common))
        actions = list(self._actions())
        given = {key: getattr(model, key) for key in CHECKS}
        settings = [f"{key} {literal(value)}" for key, value in given.items() if value is not None]
        for budget in model.budgets:
            relation = ">=" if budget.is_least else "<="
            settings.append(f"budget {name(budget.name)} {relation} {literal(budget.limit)}")
        if model.is_average:
            settings[settings.index("horizon inf")] = "horizon average"
        title = f"# Converted from {Path(model.source.name).name}."
        paragraphs = [[title], states, self._printer.lets, common, *actions, settings]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"

    def _gather_dynamics(self) -> None:
        model = self._model
        for own, action in zip(self._own, model.actions, strict=True):
            read = action.reads(model.states, [*model.observations, *_spending(model, action)[1]])
            for variable, located in [*action.noise.items(), *action.dynamics.items()]:
                if variable in self._local and variable in read:
                    own.append(self._let(variable, located.expression))
        for variable in model.intermediates:
            if variable not in self._local and variable not in model.observations:
                self._common.append(self._let(variable, model.dynamics[variable].expression))
        for state in model.states:
            kept = self._simplify.distribution(Certain(Read(state), model.source.at(0)))
            self._gather_draws(f"next {name(state.name)}", state.primed, kept)
        for observation in model.observations:
            self._gather_draws(f"observe {name(observation.name)}", observation, None)

    def _gather_draws(self, subject: str, drawn: Variable, kept: Expr | None) -> None:
        """Write the commonest draw once, and the others in their actions. `kept` is the default."""
        draws = [
            self._simplify.distribution(a.dynamics[drawn].expression) for a in self._model.actions
        ]
        counts = Counter[Expr | None](draws)
        general = [draw for draw in dict.fromkeys(draws) if draw.reads.isdisjoint(self._local)]
        usual = max([kept, *general], key=lambda draw: counts[draw] + (draw is kept))
        if usual and usual is not kept:
            self._common.append(_definition(subject, usual))
        for own, draw in zip(self._own, draws, strict=True):
            if draw is not usual:
                own.append(_definition(subject, draw))

    def _let(self, variable: Variable, e: Expr) -> _Statement:
        subject = f"let {name(variable.name)}: {type_of(variable.domain)} ~"
        if variable in self._model.noise:
            return subject, Adversary(variable, e)
        return subject, self._simplify.distribution(e)

    def _gather_rewards(self) -> None:
        at = self._model.source.at(0)
        if self._model.is_hybrid:  # multiplying the factors out would round them
            for statements, action in zip(self._own, self._model.actions, strict=True):
                statements.append(self._payment(action.reward.expression))
            return
        shared, own = self._model.reward_terms
        for statements, terms in zip([self._common, *self._own], [shared, *own], strict=True):
            if terms:
                word, sign = ("cost", -1) if self._model.minimizes else ("reward", 1)
                parts = [self._simplify.scaled(term, sign * factor) for factor, term in terms]
                statements.append((word, self._simplify.expression(build.call("+", parts, at))))

    def _gather_spending(self) -> None:
        for number, (own, action) in enumerate(zip(self._own, self._model.actions, strict=True)):
            amounts, _ = _spending(self._model, action)
            for budget, amount in zip(self._model.budgets, amounts, strict=True):
                if not (number and isinstance(amount, Const) and amount.value == 0):
                    own.append((f"spend {name(budget.name)}:", self._simplify.expression(amount)))

    def _payment(self, reward: Expr) -> _Statement:
        if not self._model.minimizes:
            return "reward", self._simplify.expression(reward)
        match reward:
            case Call("neg", (cost,)):
                return "cost", self._simplify.expression(cost)
        return "cost", self._simplify.expression(build.call("neg", [reward], self._model.reward.at))

    def _state(self, state: Variable) -> str:
        declaration = f"state {name(state.name)}: {type_of(state.domain)}"
        if state not in self._starts:
            return declaration
        return self._statement(_definition(declaration, self._starts[state]))

    def _actions(self) -> Iterator[list[str]]:
        for action, own in zip(self._model.actions, self._own, strict=True):
            variables = action.parameters.variables
            parameters = ", ".join(f"{name(v.name)}: {type_of(v.domain)}" for v in variables)
            head = f"action {name(action.name)}" + f"({parameters})" * bool(parameters)
            body = "\n".join(map(self._statement, own))
            yield [f"{head} {{", textwrap.indent(body, "  "), "}"] if own else [head]

    def _statement(self, statement: _Statement) -> str:
        return headed(statement[0], self._printer.text(statement[1]))


def _spending(model: Model, action: Action) -> tuple[list[Expr], set[Variable]]:
    """What the action spends of each budget, and the variables that this reads."""
    amounts = [build.given(budget.spent.expression, action.choice) for budget in model.budgets]
    return amounts, set[Variable]().union(*[amount.reads for amount in amounts])


def _local_variables(model: Model) -> set[Variable]:
    """The variables that must be declared inside an action, and the draws that read them."""
    counts = Counter(variable.name for variable in model.intermediates)
    namesakes = [variable for variable in model.intermediates if counts[variable.name] > 1]
    local = {*model.noise, *model.all_action_parameters, *namesakes}
    hidden = [v for v in model.intermediates if v not in model.observations]
    children: dict[Variable, list[Variable]] = defaultdict(list)
    for variable in hidden:
        for parent in model.dynamics[variable].expression.reads:
            children[parent].append(variable)
    descendants = ancestors([*local, *model.action_variables], children.__getitem__)
    return local | descendants.intersection(hidden)


def _definition(subject: str, draw: Expr) -> _Statement:
    return f"{subject} {'~' if is_random(draw) else '='}", draw
