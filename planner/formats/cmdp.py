"""Read the .cmdp files of the Java XADD solver. docs/cmdp.md tells what they mean."""

import math
from functools import partial
from typing import NamedTuple

from lark import Token

from planner.formats.cmdp_trees import TreeReader, parser
from planner.formats.parsing import Node
from planner.model import build
from planner.model.expressions import FALSE, TRUE, Bernoulli, Certain, Const, Expr, Read
from planner.model.mdp import ActionParameters, Initial, LocatedExpr, Model
from planner.model.settings import checked_discount, checked_horizon
from planner.model.variables import BOOL, Domain, Finite, Real, Variable
from planner.runtime.errors import InputError, Position, Source, listing, suggestion


def read_cmdp(source: Source) -> Model:
    return _Reader(source).model(parser().parse(source))


class _Action(NamedTuple):
    parameters: ActionParameters
    definitions: dict[Variable, LocatedExpr]  # of next values, intermediates and noise limits
    reward: LocatedExpr

    def reads(self) -> set[Variable]:
        return {v for x in (self.reward, *self.definitions.values()) for v in x.expression.reads}


class _Reader(TreeReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._names: dict[str, Variable] = {}
        self._parameters: dict[str, Variable] = {}  # of the action that is being read
        self._avariables: list[str] = []

    def model(self, root: Node) -> Model:
        reals, booleans, noises, intermediates, parameters, *rest = root.children
        nodes = [item for item in rest if isinstance(item, Node) and item.data == "action"]
        discount, first_state, iterations, *_ = rest[len(nodes) :]
        states = [*self._reals(*reals.children), *self._declare(booleans, BOOL)]
        if not states:
            raise InputError("the model has no state variable", self._at(reals))
        self._names |= {state.primed.name: state.primed for state in states}
        drawn = [state.primed for state in states]
        if intermediates and intermediates.children:
            drawn += self._reals(*intermediates.children[:2]) + self._declare(intermediates, BOOL)
        noise = self._declare(noises, Real()) if noises else []
        self._avariables = list(map(str, parameters.children[0].children)) if parameters else []

        actions: dict[str, _Action] = {}
        for node in nodes:
            if (name := node.children[0]) in actions:
                raise InputError(f"action {name} is declared twice", self._at(name))
            actions[str(name)] = self._action(node, drawn, noise)
        self._refuse_missing_definitions(actions, states, [*drawn, *noise])
        choice = Variable("action", Finite(tuple(actions)))

        def by_action(parts: list[LocatedExpr]) -> LocatedExpr:
            return LocatedExpr(build.switch(choice, [p.expression for p in parts]), parts[0].at)

        def defined(variable: Variable, unused: Expr) -> LocatedExpr:
            fallback = LocatedExpr(unused, self._at(reals))
            return by_action([a.definitions.get(variable, fallback) for a in actions.values()])

        start = self._at(reals)
        kept: dict[Variable, Expr] = {state.primed: Read(state) for state in states}
        return Model(
            source=self._source,
            states=tuple(states),
            action_variables=(choice,),
            dynamics={v: defined(v, Certain(kept.get(v, FALSE), start)) for v in drawn},
            legal=LocatedExpr(TRUE, start),
            reward=by_action([action.reward for action in actions.values()]),
            terminal=LocatedExpr(FALSE, start),
            initial=self._initial(first_state, states) if first_state else None,
            action_parameters={name: action.parameters for name, action in actions.items()},
            noise={variable: defined(variable, TRUE) for variable in noise},
            notes=tuple(self._notes[:1]),
            allows_plus_infinity=True,
            discount=checked_discount(float(discount), self._at(discount)),
            horizon=checked_horizon(float(iterations), self._at(iterations)),
        )

    def _declare(self, section: Node, domain: Domain) -> list[Variable]:
        return [self._variable(name, domain) for name in section.children[-1].children]

    def _variable(self, name: Token, domain: Domain) -> Variable:
        if name in self._names or name.endswith("'"):
            raise InputError(f"{name} is declared twice, or has a prime", self._at(name))
        self._names[str(name)] = Variable(str(name), domain)
        return self._names[name]

    def _reals(self, names: Node, bounds: Node) -> list[Variable]:
        return [self._variable(name, interval) for name, interval in self._ranges(names, bounds)]

    def _action(self, node: Node, drawn: list[Variable], noise: list[Variable]) -> _Action:
        _, ranges, definitions, limits, reward = node.children
        self._parameters = {}
        for low, name, high in [each.children for each in ranges.children] if ranges else []:
            if name not in self._avariables or name in self._parameters or name in self._names:
                cause = f"{name} must be one of the avariables, bounded once"
                raise InputError(cause, self._at(name))
            self._parameters[str(name)] = Variable(str(name), self._interval(low, high, binds=True))
        located: dict[Variable, LocatedExpr] = {}
        for section, allowed in [(definitions, drawn), (limits, noise)]:
            items = section.children if section else []
            for name, tree in zip(items[::2], items[1::2], strict=True):
                if (variable := self._names.get(name)) is None or variable not in allowed:
                    known = listing(v.name for v in allowed) or "nothing"
                    cause = f"{name} cannot be defined here; expected {known}"
                    raise InputError(cause, self._at(name))
                if variable in located:
                    raise InputError(f"{name} is defined twice", self._at(name))
                leaf = self._limit if section is limits else partial(self._cpd, variable)
                located[variable] = LocatedExpr(self._tree(tree, leaf), self._at(name))
                if section is limits and not located[variable].expression.reads.isdisjoint(drawn):
                    raise InputError("noise may read only the current state", self._at(name))
        at = self._at(reward)
        total = build.call("+", [self._tree(tree, lambda e, _: e) for tree in reward.children], at)
        parameters = ActionParameters(tuple(self._parameters.values()), self._at(node))
        return _Action(parameters, located, LocatedExpr(total, at))

    def _refuse_missing_definitions(
        self, actions: dict[str, _Action], states: list[Variable], defined: list[Variable]
    ) -> None:
        """Each action must define every variable that is read, as none keeps its value by default."""
        reads = {name: action.reads() for name, action in actions.items()}
        needed = {state.primed for state in states if any(state in each for each in reads.values())}
        for name, action in actions.items():
            for variable in defined:
                if variable in needed | reads[name] and variable not in action.definitions:
                    cause = f"action {name} does not define {variable.name}"
                    raise InputError(cause, action.parameters.at)

    def _initial(self, node: Node, states: list[Variable]) -> Initial:
        count = sum(state.is_real for state in states)
        reals, booleans = node.children
        tokens = self._one_each(reals, count) + self._one_each(booleans, len(states) - count)
        draws = {}
        for state, token in zip(states, tokens, strict=True):
            if not state.is_real and token.lower() not in ("true", "false"):
                raise InputError(f"{state.name} is true or false, not {token}", self._at(token))
            value = self._number(token) if state.is_real else token.lower() == "true"
            draws[state] = LocatedExpr(Certain(Const(value), self._at(token)), self._at(token))
        return Initial(draws)

    @staticmethod
    def _cpd(variable: Variable, value: Expr, at: Position) -> Expr:
        return Certain(value, at) if variable.is_real else Bernoulli(value, at)

    @staticmethod
    def _limit(value: Expr, at: Position) -> Expr:
        if not (isinstance(value, Const) and math.isinf(float(value.value))):
            raise InputError("a leaf of the noise is legal or illegal", at)
        return Const(value.value == -math.inf)

    def _read(self, name: Token) -> Read:
        if variable := self._parameters.get(name) or self._names.get(name):
            return Read(variable)
        if name in self._avariables:
            raise InputError(f"this action gives no range for {name}", self._at(name))
        hint = suggestion(name, [*self._names, *self._parameters])
        raise InputError(f"unknown name '{name}'{hint}", self._at(name))
