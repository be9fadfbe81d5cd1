"""Read SPUDD files. docs/spudd.md describes both dialects."""

import math
import re
from collections.abc import Sequence
from typing import Any

from lark import Token

from planner.errors import InputError, Source, listing
from planner.formats.parsing import Node
from planner.formats.spudd.syntax import Combination, SpuddTree, Test, parse
from planner.formats.spudd.trees import Trees
from planner.model import build
from planner.model.expressions import FALSE, TRUE, ZERO, Const, Expr
from planner.model.mdp import Initial, Model, Stated
from planner.model.settings import CHECKS
from planner.model.variables import BOOL, Finite, Variable, show


def read_spudd(source: Source, modern: bool) -> Model:
    declarations, *parts = parse(source, modern)
    return _Reader(source, declarations, modern).model(parts)


def _domain(labels: Sequence[str]) -> Finite:
    """Values named like booleans or integers are those, so that other formats can keep them."""
    if sorted(labels) == ["false", "true"]:
        return BOOL
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in labels):
        return Finite(tuple(map(int, labels)))
    return Finite(tuple(map(str, labels)))


class _Reader:
    def __init__(self, source: Source, declarations: Node, modern: bool) -> None:
        rows = [d.children if modern else [d, "true", "false"] for d in declarations.children]
        self._source = source
        self._states = [Variable(str(name), _domain(labels)) for name, *labels in rows]
        self._named = {state.name: state for state in self._states}
        self._trees = Trees(source, self._states, modern)
        self._at = self._trees.at
        self._refuse_repeats([row[0] for row in rows], "the variable")
        for state, (name, *labels) in zip(self._states, rows, strict=True):
            if "'" in name:
                raise InputError("a variable's name cannot hold a prime", self._at(name))
            self._refuse_repeats(labels, "the value")
            order = [labels.index(show(value)) for value in state.domain.values]
            self._trees.declared_order[state] = self._trees.declared_order[state.primed] = order

    def model(self, parts: list[Node]) -> Model:
        def all_of(*rules: str) -> list[list[Any]]:
            return [part.children for part in parts if part.data in rules]

        for keyword, _ in all_of("observations"):
            cause = "this model has observations; only fully observed models can be solved"
            raise InputError(cause, self._at(keyword))
        self._trees.normalise = bool(all_of("unnormalised"))
        for name, tree in all_of("named_tree"):
            self._trees.define(name, tree)
        single = all_of("reward", "init", "setting")
        self._refuse_repeats([word.update(value=word.lower()) for word, _ in single], "the part")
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
        return Model(
            source=self._source,
            states=tuple(self._states),
            action_variables=(choice,),
            dynamics={
                state.primed: Stated(
                    build.switch(choice, [each[state].expression for each in dynamics]),
                    dynamics[0][state].at,
                )
                for state in self._states
            },
            legal=Stated(TRUE, at),
            reward=Stated(build.call("+", [reward, build.switch(choice, gains)], at), reward_at),
            terminal=Stated(FALSE, at),
            initial=self._initial(given["init"][1]) if "init" in given else None,
            notes=self._notes(),
            **settings,
        )

    def _setting(self, word: Token) -> float:
        return math.inf if word.lower() == "inf" else self._trees.number(word)

    def _action(
        self, name: Token, fixed_cost: Token | None, *entries: Node
    ) -> tuple[dict[Variable, Stated], Expr]:
        dynamics: dict[Variable, Stated] = {}
        costs: list[Expr] = [Const(self._trees.number(fixed_cost))] if fixed_cost else []
        for entry in entries:
            if entry.data == "observe":
                raise InputError("this action observes, but nothing is declared", self._at(name))
            word, tree = entry.children
            if word.lower() == "cost" and (
                word not in self._named or self._named[word] in dynamics
            ):
                costs.append(self._trees.function(tree))
                continue
            state = self._named[self._trees.variable(word).name.removesuffix("'")]
            stated = Stated(self._trees.distribution(tree, state.primed), self._at(word))
            # A published file repeats a tree, which is harmless as long as the two are the same.
            if dynamics.setdefault(state, stated).expression is not stated.expression:
                raise InputError(f"action {name} has two different trees for {word}", stated.at)
        if missing := [state.name for state in self._states if state not in dynamics]:
            raise InputError(f"action {name} has no tree for {listing(missing)}", self._at(name))
        return dynamics, build.call("+", costs, self._at(name))

    def _initial(self, tree: SpuddTree) -> Initial:
        """A product of marginals becomes one draw for each variable; anything else a weight."""
        at, weight = self._at(tree.word), self._trees.function(tree)
        if primed := weight.reads.difference(self._states):
            names = listing(sorted(variable.name for variable in primed))
            raise InputError(f"the initial distribution cannot read {names}", at)
        is_product = isinstance(tree, Combination) and tree.word == "*"
        factors = tree.operands if isinstance(tree, Combination) and is_product else [tree]
        marginals = {
            self._trees.variable(factor.word): factor
            for factor in factors
            if isinstance(factor, Test) and self._is_marginal(factor)
        }
        if len(marginals) == len(factors) == len(self._states):
            draws = {
                state: Stated(self._trees.distribution(factor, state), self._at(factor.word))
                for state, factor in marginals.items()
            }
            return Initial(draws)
        return Initial({}, Stated(weight, at), weight_sums_to_one=not self._trees.normalise)

    def _is_marginal(self, test: Test) -> bool:
        weights = [self._trees.function(branch) for _, branch in test.branches]
        numbers = [float(weight.value) for weight in weights if isinstance(weight, Const)]
        is_scaled = self._trees.normalise or math.isclose(sum(numbers), 1)
        return len(numbers) == len(weights) and is_scaled

    def _notes(self) -> tuple[str, ...]:
        at = self._trees.first_third_branch
        return (f"{at}: a test has a third branch; all such branches are ignored",) if at else ()

    def _refuse_repeats(self, words: Sequence[Token], what: str) -> None:
        seen = set()
        for word in words:
            if word in seen:
                raise InputError(f"{what} '{word}' is given twice", self._at(word))
            seen.add(word)
