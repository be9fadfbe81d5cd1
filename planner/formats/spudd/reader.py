"""Read SPUDD files. docs/spudd.md describes both dialects."""

import math
import re
from collections.abc import Sequence
from typing import Any

from planner.formats.spudd.names import INTEGERS, NUMBER_PREFIX
from planner.formats.spudd.syntax import parse
from planner.formats.spudd.trees import Trees
from planner.formats.trees import Node, Token
from planner.model import build
from planner.model.expressions import FALSE, TRUE, ZERO, Const, Expr
from planner.model.mdp import Initial, LocatedExpr, Model
from planner.model.settings import CHECKS
from planner.model.variables import BOOL, Finite, Value, Variable
from planner.runtime.errors import InputError, Source, listing, suggestion


def read_spudd(source: Source, modern: bool) -> Model:
    declarations, *parts = parse(source, modern)
    seen = [d for p in parts if p.data == "observations" for d in p.children[1].children]
    return _Reader(source, declarations, seen, modern).model(parts)


def _values(labels: Sequence[str], prefix: str) -> Sequence[Value]:
    """Values named like booleans or integers are those, so that other formats can keep them.
    `prefix` may stand before an integer."""
    if sorted(labels) == ["false", "true"]:
        return [label == "true" for label in labels]
    if all(re.fullmatch(rf"{prefix}(0|-?[1-9][0-9]{{0,14}})", label) for label in labels):
        return [int(label.removeprefix(prefix)) for label in labels]
    return list(map(str, labels))


def _domain(values: Sequence[Value]) -> Finite:
    return BOOL if isinstance(values[0], bool) else Finite(tuple(values))


class _Reader:
    def __init__(self, source: Source, declarations: Node, seen: list[Node], modern: bool) -> None:
        rows = [d.children if modern else [d, "true", "false"] for d in declarations.children]
        self._source = source
        rows += [declaration.children for declaration in seen]
        integers = source.text.partition(INTEGERS)[2].partition("\n")[0].split()
        listed = [_values(labels, NUMBER_PREFIX * (name in integers)) for name, *labels in rows]
        variables = [Variable(str(row[0]), _domain(x)) for row, x in zip(rows, listed, strict=True)]
        self._states = variables[: len(declarations.children)]
        self._observations = {o.name: o for o in variables[len(self._states) :]}
        self._named = {state.name: state for state in self._states}
        self._trees = Trees(source, self._states, list(self._observations.values()), modern)
        self._at = self._trees.at
        self._refuse_repeats([row[0] for row in rows], "the variable")
        for state, values, (name, *labels) in zip(variables, listed, rows, strict=True):
            if "'" in name:
                raise InputError("a variable's name cannot hold a prime", self._at(name))
            self._refuse_repeats(labels, "the value")
            places = {value: place for place, value in enumerate(values)}
            self._trees.declare(state, labels, [places[value] for value in state.domain.values])

    def model(self, parts: list[Node]) -> Model:
        def all_of(*rules: str) -> list[list[Any]]:
            return [part.children for part in parts if part.data in rules]

        self._trees.normalise = bool(all_of("unnormalised"))
        for name, tree in all_of("named_tree"):
            self._trees.define(name, tree)
        single = all_of("reward", "init", "setting")
        self._refuse_repeats([Token.at(x.lower(), x.start_pos) for x, _ in single], "the part")
        given = {keyword.lower(): (self._at(keyword), content) for keyword, content in single}

        actions = all_of("action")
        if not actions:
            end = self._source.at(len(self._source.text.rstrip()))
            raise InputError("the model has no action", end)
        self._refuse_repeats([action[0] for action in actions], "the action")
        choice = Variable("action", Finite(tuple(str(action[0]) for action in actions)))
        dynamics, costs = zip(*[self._action(*action) for action in actions], strict=True)

        at = self._at(actions[0][0])
        reward_at, tree = given.get("reward", (at, None))
        reward = ZERO if tree is None else self._trees.function(tree)
        gains = [build.call("neg", [cost], reward_at) for cost in costs]
        settings: dict[str, Any] = {
            name: check(self._setting(given[name][1]), given[name][0])
            for name, check in CHECKS.items()
            if name in given
        }
        draws = {}
        for drawn in (*[s.primed for s in self._states], *self._observations.values()):
            by_action = build.switch(choice, [each[drawn].expression for each in dynamics])
            draws[drawn] = LocatedExpr(by_action, dynamics[0][drawn].at)
        reward = build.call("+", [reward, build.switch(choice, gains)], at)
        return Model(
            source=self._source,
            states=tuple(self._states),
            action_variables=(choice,),
            dynamics=draws,
            observations=tuple(self._observations.values()),
            legal=LocatedExpr(TRUE, at),
            reward=LocatedExpr(reward, reward_at),
            terminal=LocatedExpr(FALSE, at),
            initial=self._initial(given["init"][1]) if "init" in given else None,
            notes=tuple(f"{place}: {note}" for note, place in self._trees.notes.items()),
            **settings,
        )

    def _setting(self, word: Token) -> float:
        return math.inf if word.lower() == "inf" else self._trees.number(word)

    def _action(
        self, name: Token, fixed_cost: Token | None, *entries: Node
    ) -> tuple[dict[Variable, LocatedExpr], Expr]:
        dynamics: dict[Variable, LocatedExpr] = {}
        costs: list[Expr] = [Const(self._trees.number(fixed_cost))] if fixed_cost else []

        def define(drawn: Variable, word: Token, tree: Node) -> None:
            located = LocatedExpr(self._trees.distribution(tree, drawn), self._at(word))
            # A published file repeats a tree, which is harmless as long as the two are the same.
            if dynamics.setdefault(drawn, located).expression is not located.expression:
                raise InputError(f"action {name} has two different trees for {word}", located.at)

        for entry in entries:
            if entry.data == "observe":
                for word, tree in (each.children for each in entry.children):
                    define(self._observation(word), word, tree)
                continue
            word, tree = entry.children
            if word.lower() == "cost" and (
                word not in self._named or self._named[word].primed in dynamics
            ):
                costs.append(self._trees.function(tree))
            elif word.removesuffix("'") in self._observations:
                advice = "its tree stands between observe and endobserve"
                raise InputError(f"{word} is an observation, so {advice}", self._at(word))
            else:
                state = self._named[self._trees.variable(word).name.removesuffix("'")]
                define(state.primed, word, tree)
        missing = [state.name for state in self._states if state.primed not in dynamics]
        missing += [o.name for o in self._observations.values() if o not in dynamics]
        if missing:
            raise InputError(f"action {name} has no tree for {listing(missing)}", self._at(name))
        return dynamics, build.call("+", costs, self._at(name))

    def _observation(self, word: Token) -> Variable:
        if observation := self._observations.get(word.removesuffix("'")):
            return observation
        hint = suggestion(word, self._observations) or "; list it in (observations ...)"
        raise InputError(f"unknown observation '{word}'{hint}", self._at(word))

    def _initial(self, tree: Node) -> Initial:
        """A product of marginals becomes one draw for each variable; anything else a weight."""
        at, weight = self._at(tree.children[0]), self._trees.function(tree)
        if primed := weight.reads.difference(self._states):
            names = listing(sorted(variable.name for variable in primed))
            raise InputError(f"the initial distribution cannot read {names}", at)
        is_product = tree.data == "combination" and tree.children[0] == "*"
        factors = tree.children[1:] if is_product else [tree]
        marginals = {
            self._trees.variable(factor.children[0]): factor
            for factor in factors
            if factor.data == "test" and self._is_marginal(factor)
        }
        if len(marginals) == len(factors) == len(self._states):
            draws = {
                state: LocatedExpr(self._trees.distribution(x, state), self._at(x.children[0]))
                for state, x in marginals.items()
            }
            return Initial(draws)
        return Initial({}, LocatedExpr(weight, at), weight_sums_to_one=not self._trees.normalise)

    def _is_marginal(self, test: Node) -> bool:
        weights = [self._trees.function(branch) for branch in test.children[2::2]]
        numbers = [float(weight.value) for weight in weights if isinstance(weight, Const)]
        is_scaled = self._trees.normalise or math.isclose(sum(numbers), 1)
        return len(numbers) == len(weights) and is_scaled

    def _refuse_repeats(self, words: Sequence[Token], what: str) -> None:
        seen = set()
        for word in words:
            if word in seen:
                raise InputError(f"{what} '{word}' is given twice", self._at(word))
            seen.add(word)
