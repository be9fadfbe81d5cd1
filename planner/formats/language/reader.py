"""Read the planner's own language. docs/language.md is its reference."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from typing import Any

from planner.formats.language import distributions, expressions, families
from planner.formats.language.budgets import Budgets
from planner.formats.language.declarations import Declarations
from planner.formats.language.effects import Effect, read_effect
from planner.formats.language.families import Members, NotAlike
from planner.formats.language.scope import Array, Key, Scope, indexed
from planner.formats.language.syntax import bare_name, name_of
from planner.formats.trees import Node
from planner.model import build
from planner.model.clock import clock_name, clock_values, with_clock
from planner.model.expressions import TRUE, ZERO, Certain, Const, Expr, Read
from planner.model.limits import MOST_ACTIONS, check_count
from planner.model.mdp import ActionParameters, Initial, LocatedExpr, Model, joined
from planner.model.settings import AVERAGE, CHECKS
from planner.model.variables import BOOL, MOST_VALUES, Finite, Kind, Real, Variable
from planner.runtime.errors import InputError, Position, Source, listing

_TOP_LEVEL_ONLY = ("param", "type", "state", "observation", "setting", "clock")
_OUTSIDE_ACTIONS = ("action", "terminal", "initial", "goal", "final", "budget")
_OF_NETWORKS, _OF_PROGRAMS = ("decision", "factor", "utility"), ("var", "objective")
_RESTRICTED = {*_TOP_LEVEL_ONLY, *_OUTSIDE_ACTIONS, *_OF_NETWORKS, *_OF_PROGRAMS}


def read_language(
    source: Source, overrides: Mapping[str, str], horizon: float | None = None
) -> Model:
    """`horizon` is how far a clock must run, if that is not as far as the file says."""
    return _Reader(source, overrides, horizon).model()


@dataclass(eq=False)
class _Rules:
    """The statements that hold for one action, or for all."""

    at: Position
    next: dict[Variable, LocatedExpr] = field(default_factory=dict)  # of states and of observations
    effects: list[Effect] = field(default_factory=list)
    reward: list[LocatedExpr] = field(default_factory=list)
    require: list[LocatedExpr] = field(default_factory=list)
    parameters: tuple[Variable, ...] = ()
    spend: list[tuple[str, LocatedExpr]] = field(default_factory=list)

    def stated(self, part: str) -> list[LocatedExpr]:
        """The statements of one kind: `reward`, `require`, or `spend` and a budget's name."""
        if part in ("reward", "require"):
            return self.reward if part == "reward" else self.require
        return [amount for name, amount in self.spend if part == f"spend {name}"]


class _Reader:
    def __init__(self, source: Source, overrides: Mapping[str, str], horizon: float | None) -> None:
        self._source = source
        self._overrides = overrides
        self._declarations = Declarations(overrides)
        self._common = _Rules(source.at(0))
        self._actions: dict[str, _Rules] = {}
        self._choice = Variable("action", BOOL)  # it gets its values as the actions are read
        self._terminal: list[LocatedExpr] = []
        self._goals: list[LocatedExpr] = []
        self._weights: list[LocatedExpr] = []
        self._settings: dict[str, Any] = {}
        self._finals: list[LocatedExpr] = []
        self._payments: set[str] = set()  # the words that state them
        self._clock: Variable | None = None
        self._budgets = Budgets()
        statements, self._scope = self._declarations.top_level(source)
        self._horizon, self._statements = horizon, statements
        self._declare_clock()
        self._block(statements, self._scope, self._common)

    def model(self) -> Model:
        states, end = self._declarations.states, self._source.at(len(self._source.text.rstrip()))
        self._declarations.refuse_free_parameters(self._scope)
        if not states:
            raise InputError("the model has no state variable, such as: state on: bool", end)
        if not self._actions:
            raise InputError("the model has no action, such as: action wait", end)
        self._refuse_equal_names()
        if self._settings.get("is_average") and self._settings.get("discount", 1) < 1:
            raise InputError("the long-run average has no discount; state only one of them", end)
        choice = self._choice
        choice.domain = Finite(tuple(self._actions))
        first_action = next(iter(self._actions.values())).at

        def gathered(part: str, operator: str, neutral: Expr) -> LocatedExpr:
            """The statements for all actions, joined with those of the chosen one."""
            shared = self._common.stated(part)
            own = {rules: rules.stated(part) for rules in self._distinct_rules}
            at = next((each[0].at for each in [shared, *own.values()] if each), first_action)
            special = {r: build.call(operator, [e for e, _ in x], at) for r, x in own.items() if x}
            chosen = LocatedExpr(self._by_rules(special, neutral), at)
            return joined(operator, [*shared, chosen], at)

        declared = {r: ActionParameters(r.parameters, r.at) for r in self._distinct_rules}
        parameters = {name: declared[rules] for name, rules in self._actions.items()}
        observations = self._declarations.observations
        model = Model(
            source=self._source,
            states=tuple(states),
            action_variables=(choice,),
            dynamics=self._declarations.draws
            | {s.primed: self._next(s) for s in states}
            | {o: self._observed(o) for o in observations},
            observations=tuple(observations),
            legal=gathered("require", "and", TRUE),
            reward=gathered("reward", "+", ZERO),
            terminal=joined("or", self._terminal, end),
            initial=self._initial(),
            action_parameters=parameters,
            noise=self._noise(),
            budgets=self._budgets.limits(lambda name: gathered(f"spend {name}", "+", ZERO)),
            minimizes=self._payments == {"cost"} and not self._goals,
            parameters=dict(self._overrides),
            **self._settings,
        )
        model = model.with_goal(joined("and", self._goals, end)) if self._goals else model
        final = joined("+", self._finals, end) if self._finals else None
        if final and not self._clock:
            self._clock = self._new_clock(clock_name(model), final.at)
        return with_clock(model, self._clock, final) if self._clock else model

    def _declare_clock(self) -> None:
        """The clock is made on first use, as the horizon may need other names."""
        scope, declared = self._scope, [s for s in self._statements if s.data == "clock"]
        if len(declared) > 1:
            raise scope.error("a model has only one clock", declared[1])

        def reading() -> Expr:
            self._clock = self._new_clock(name_of(declared[0].children[0]), scope.at(declared[0]))
            return Read(self._clock)

        if declared:
            scope.define(declared[0].children[0], reading)

    def _new_clock(self, name: str, at: Position) -> Variable:
        """With no horizon yet, it runs for one step, and the model is read again once there is."""
        horizon = self._horizon
        for statement in self._statements if horizon is None else ():
            if statement.data == "setting" and statement.children[0].lower() == "horizon":
                horizon = self._setting(statement)
        if horizon is not None and not 0 < horizon < MOST_VALUES:
            needs = (
                "finite horizon" if horizon == math.inf else f"horizon of 1 to {MOST_VALUES - 1:,}"
            )
            raise InputError(f"a clock or a final payment needs a {needs}", at)
        return Variable(name, clock_values(horizon or 1))

    def _setting(self, statement: Node) -> float:
        word, node = statement.children
        is_free = AVERAGE not in self._scope.definitions
        if word.lower() == "horizon" and (bare_name(node) or "").lower() == AVERAGE and is_free:
            self._settings["is_average"] = True
            return math.inf
        value = float(expressions.constant(node, self._scope, Kind.REAL))
        return CHECKS[word.lower()](value, self._scope.at(node))

    def _payment(self, statement: Node, scope: Scope) -> LocatedExpr:
        """A `reward` or a `cost`, as a reward."""
        self._payments.add(str(statement.data))
        amount = expressions.typed(statement.children[0], scope, Kind.REAL)
        if statement.data == "cost":
            amount = build.call("neg", [amount], scope.at(statement))
        return scope.located(amount, statement)

    def _block(self, statements: list[Node], scope: Scope, rules: _Rules) -> None:
        for statement in statements:
            if statement.data not in _RESTRICTED:
                continue
            word = statement.children[0] if statement.data == "setting" else statement.data
            is_drawn = statement.data == "var" and statement.children[3]
            if is_drawn or statement.data in _OF_NETWORKS:
                raise scope.error("this is a static network; use 'planner infer'", statement)
            if statement.data in _OF_PROGRAMS:
                cause = "this is an optimisation problem; use 'planner optimize'"
                raise scope.error(cause, statement)
            if statement.data in _TOP_LEVEL_ONLY and scope is not self._scope:
                raise scope.error(f"'{word}' cannot stand inside a loop or an action", statement)
            if statement.data in _OUTSIDE_ACTIONS and rules is not self._common:
                raise scope.error(f"'{word}' cannot stand inside an action", statement)
        self._declarations.enter(statements, scope)
        for statement in statements:
            if statement.data != "let":
                self._statement(statement, scope, rules)

    def _statement(self, statement: Node, scope: Scope, rules: _Rules) -> None:
        def located(kind: Kind) -> LocatedExpr:
            return scope.located(expressions.typed(statement.children[0], scope, kind), statement)

        match statement.data:
            case "loop":
                indices, body = statement.children
                for _, inner in expressions.instances(indices, scope):
                    self._block(body.children, inner.inner(), rules)
            case "action":
                self._action(statement, scope)
            case "effect" | "observe" if scope.members:
                raise NotAlike
            case "next" | "observe":
                self._assignment(statement, scope, rules)
            case "effect":
                draws = self._declarations.draws
                rules.effects.append(effect := read_effect(statement, scope, len(draws) + 1))
                if effect.selector:
                    draws[effect.selector] = effect.selector_distribution()
            case "goal":
                self._goals.append(goal := self._of_state(located(Kind.BOOL), "a goal"))
                if self._clock in goal.expression.reads:
                    raise scope.error("a goal cannot read the clock", statement)
            case "reward" | "cost":
                rules.reward.append(self._payment(statement, scope))
            case "final":
                payment = self._payment(statement.children[0], scope)
                self._finals.append(self._of_state(payment, "a final payment"))
            case "budget":
                self._budgets.declare(statement, scope)
            case "spend":
                rules.spend += self._budgets.spending(statement, scope)
            case "clock":
                scope.look_up(statement.children[0])
            case "require":
                test = expressions.requirement(statement.children[0], scope)
                condition = scope.located(test, statement)
                rules.require.append(self._of_state(condition, "a precondition", rules.parameters))
            case "terminal":
                self._terminal.append(self._of_state(located(Kind.BOOL), "'terminal'"))
            case "initial":
                self._weights.append(self._of_state(located(Kind.REAL), "'initial'"))
            case "setting":
                if (word := statement.children[0].lower()) in self._settings:
                    raise scope.error(f"the {word} is given twice", statement)
                self._settings[word] = self._setting(statement)

    def _action(self, statement: Node, scope: Scope) -> None:
        word, indices, parameters, body = statement.children
        room = MOST_ACTIONS - len(self._actions)
        with suppress(InputError, NotAlike):  # the members, taken one by one, will tell the error
            if len(keys := list(islice(expressions.keys_of(indices, scope), room + 1))) <= room:
                return self._family(statement, scope, keys)
            room = -1
        for key, inner in expressions.instances(indices, scope):
            count = len(self._actions) + 1 if room >= 0 else MOST_ACTIONS + 1
            check_count(count, MOST_ACTIONS, "actions", scope.at(statement))
            name = indexed(name_of(word), key)
            if earlier := self._actions.get(name):
                cause = f"action {name} is already declared, on line {earlier.at.line}"
                raise scope.error(cause, word)
            rules = self._actions[name] = _Rules(scope.at(statement))
            own, declared = inner.inner(), parameters.children if parameters else []
            rules.parameters = tuple(self._declarations.parameters(declared, own))
            self._block(body.children if body else [], own, rules)
        return None

    def _family(self, statement: Node, scope: Scope, keys: Sequence[Key]) -> None:
        """Ground the body once for all the members, which then share their rules."""
        word, indices, parameters, body = statement.children
        if len(keys) < families.TUNING.fewest_members or parameters:
            raise NotAlike
        names, first = [indexed(name_of(word), key) for key in keys], len(self._actions)
        has_names = any(isinstance(part, str) for key in keys for part in key)
        if has_names or len({*names}) < len(names) or not self._actions.keys().isdisjoint(names):
            raise NotAlike
        self._choice.domain = Finite(range(first + len(keys)))
        members = Members(self._choice, first, keys, len(scope.indices))
        inner, rules = replace(scope, members=members), _Rules(scope.at(statement))
        for place, index in enumerate(indices.children[:-1]):
            if index.data == "binder":
                inner = inner.with_name(index.children[0], members.index(place))
        self._block(body.children if body else [], inner.inner(), rules)
        self._actions |= dict.fromkeys(names, rules)
        self._declarations.draws.update(chain(*zip(*members.draws, strict=True)))

    def _assignment(self, statement: Node, scope: Scope, rules: _Rules) -> None:
        word, indices, _, definition = statement.children
        found = scope.look_up(word)
        elements = found.elements if isinstance(found, Array) else {}
        for key, inner in expressions.instances(indices, scope):
            name = indexed(name_of(word), key)
            if (key or elements) and key not in elements:
                known = listing((element.name for element in elements.values()), most=4)
                hint = f"the elements are {known}" if known else f"{word} is not an array"
                raise scope.error(f"there is no variable {name}; {hint}", word)
            target = elements[key].meaning() if key else found
            is_next = statement.data == "next"
            known_as = scope.states if is_next else self._declarations.observations
            if not (isinstance(target, Read) and target.variable in known_as):
                cause = "is no state variable, so has no next value"
                if not is_next:
                    cause = f"is no observation; declare one, and write: observe seen = {name}'"
                raise scope.error(f"'{name}' {cause}", word)
            if earlier := rules.next.get(target.variable):
                cause = f"{statement.data} {name} is already given, on line {earlier.at.line}"
                raise scope.error(cause, word)
            distribution = distributions.definition(definition, inner, target.variable)
            rules.next[target.variable] = LocatedExpr(distribution, scope.at(statement))

    def _next(self, state: Variable) -> LocatedExpr:
        declared = self._scope.at(self._declarations.declared_at[state])
        return self._by_action(state, LocatedExpr(Certain(Read(state), declared), declared))

    def _observed(self, observation: Variable) -> LocatedExpr:
        """The observation's distribution. It is a constant under actions that say nothing of it."""
        at = self._scope.at(self._declarations.observations[observation])
        if not any(observation in rules.next for rules in (self._common, *self._actions.values())):
            raise InputError(f"no 'observe' says how {observation.name} is drawn", at)
        if isinstance(domain := observation.domain, Real):
            idle = build.number(min(max(Fraction(0), domain.low), domain.high), at)
        else:
            idle = Const(domain.values[0])
        return self._by_action(observation, LocatedExpr(Certain(idle, at), at))

    def _by_action(self, state: Variable, kept: LocatedExpr) -> LocatedExpr:
        def changed(located: LocatedExpr, rules: _Rules) -> LocatedExpr:
            located = rules.next.get(state, located)
            for effect in rules.effects:
                if state in effect.targets:
                    located = LocatedExpr(effect.over(state, located.expression), effect.at)
            return located

        usual = changed(kept, self._common)
        own = {rules: changed(usual, rules) for rules in self._setters[state]}
        at = next((x.at for x in (usual, *own.values()) if x is not kept), kept.at)
        special = {rules: located.expression for rules, located in own.items()}
        return LocatedExpr(self._by_rules(special, usual.expression), at)

    @cached_property
    def _setters(self) -> dict[Variable, list[_Rules]]:
        """Once all actions are read: for each variable, the rules that say how it changes."""
        found = defaultdict(list)
        for rules in self._distinct_rules:
            for variable in set(rules.next).union(*[effect.targets for effect in rules.effects]):
                found[variable].append(rules)
        return found

    def _by_rules(self, special: Mapping[_Rules, Expr], otherwise: Expr) -> Expr:
        """Branch on the action. The members of a family share their case."""
        numbers = self._distinct_rules
        cases = {number: e for rules, e in special.items() for number in numbers[rules]}
        return build.override(self._choice, cases, otherwise)

    @cached_property
    def _distinct_rules(self) -> dict[_Rules, list[int]]:
        """Once all actions are read: their rules, each with the numbers of those that have them."""
        numbers = defaultdict(list)
        for number, rules in enumerate(self._actions.values()):
            numbers[rules].append(number)
        return numbers

    def _initial(self) -> Initial | None:
        draws = self._declarations.initial
        for located in draws.values():
            self._of_state(located, "an initial value")
        if self._weights:
            return Initial(draws, joined("*", self._weights, self._weights[0].at))
        for state, statement in self._declarations.declared_at.items():
            if draws and state not in draws:
                cause = f"{state.name} needs an initial value, as other variables have one"
                raise self._scope.error(cause, statement)
        return Initial(draws) if draws else None

    def _noise(self) -> dict[Variable, LocatedExpr]:
        noise = self._declarations.noise
        known = [*noise, *[v for rules in self._actions.values() for v in rules.parameters]]
        return {v: self._of_state(located, "an adversary", known) for v, located in noise.items()}

    def _of_state(
        self, located: LocatedExpr, what: str, also: Sequence[Variable] = ()
    ) -> LocatedExpr:
        known = self._scope.states, also, [self._clock, self._choice]
        if others := located.expression.reads.difference(*known):
            names = listing(sorted(variable.name for variable in others), most=4)
            raise InputError(f"{what} may read only the current state, not {names}", located.at)
        return located

    def _refuse_equal_names(self) -> None:
        """Refuse two variables of one name, which quotes make possible, as in "x[1]"."""
        seen = set()
        declared = self._declarations.declared_at | self._declarations.observations
        for state, statement in declared.items():
            if state.name in seen:
                raise self._scope.error(f"two variables are named {state.name}", statement)
            seen.add(state.name)
