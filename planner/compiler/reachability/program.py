"""A model's step as statements for the kernel's machine.

A next value starts as the present one, and a draw as its first value, so only changes are written.
Distributions that branch on the same variable, such as the action, share that branching. Each
statement names the one that follows, so the program is written from its end.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from planner.compiler.causes import SUM_TOLERANCE
from planner.compiler.reachability.code import Code, Entry, NotListable, Op, bits_of, tabulated
from planner.diagrams.listed import Field, Packing
from planner.model import build, rounding
from planner.model.expressions import (
    FALSE,
    ONE,
    TRUE,
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
    Undefined,
)
from planner.model.mdp import LocatedExpr, Model
from planner.model.operators import UndefinedError, position, unrounded
from planner.model.variables import BOOL, Kind, Variable, size_of

Block: TypeAlias = Mapping[Variable, Expr]
"""Distributions, in no order."""

_MOST_ACTIONS = 200_000
_MOST_EXACT_CHANCES = 3000  # of a model, which Python works out one by one
_TINY = np.array([1e-100])


class Program:
    """The code of a model's step. `terminal` is the place of that condition in `code`, and
    `actions` that of their list."""

    def __init__(self, model: Model) -> None:
        if model.is_hybrid or model.observations or len(model.action_names) > _MOST_ACTIONS:
            raise NotListable
        self._model, self._present = model, {state.primed: state for state in model.states}
        self._needed = model.ancestors_of({*self._present, *model.reward.expression.reads})
        self.packing = Packing([len(state.domain) for state in model.states])
        self.code = code = Code(self._fields())
        self._end, self._return = code.node(Op.END), code.node(Op.RETURN)
        self._puts: dict[int, tuple[int, int, int, int]] = {}
        self._blocks: dict[tuple[object, ...], int] = {}
        self._drawn, self._is_random = cache(self._drawn_anew), cache(self._has_a_draw)
        self._precise, self._exact_chances = cache(self._precise_anew), _MOST_EXACT_CHANCES
        self.terminal = code.value(model.terminal.expression)
        entries = list(self._entries())
        self.actions = code.node(*code.entries(entries))
        self.most_outcomes = max(code.weight(body) for _, _, body in entries)

    def _fields(self) -> dict[Variable, Field]:
        model, width = self._model, self.packing.width
        drawn = Packing([len(variable.domain) for variable in model.intermediates])
        fields = (
            {model.action_variables[0]: Field(width, 0, 2**32 - 1)}
            if model.action_variables
            else {}
        )
        for variables, packing, start in [
            (model.states, self.packing, 0),
            (self._present, self.packing, width + 1),
            (model.intermediates, drawn, 2 * width + 1),
        ]:
            for variable, (word, shift, mask) in zip(variables, packing.fields, strict=True):
                fields[variable] = Field(start + word, shift, mask)
        self.words = 2 * width + 1 + drawn.width * bool(model.intermediates)
        return fields

    def _entries(self) -> Iterator[Entry]:
        """For each action, when it is legal and what it does."""
        model = self._model
        if model.concurrency:
            for action in model.actions:
                body = self._step(action.dynamics, action.reward.expression)
                yield self.code.entry(action.legal.expression, body)
            return
        body, legal = self._step(model.dynamics, model.reward.expression), model.legal.expression
        for number in range(len(model.action_names)):
            yield self.code.entry(build.given(legal, {model.action_variables[0]: number}), body)

    def _step(self, dynamics: Mapping[Variable, LocatedExpr], reward: Expr) -> int:
        block = {v: e for v, (e, _) in dynamics.items() if v in self._needed}
        if reward.reads.isdisjoint(block):
            return self._paid(reward, self._block(block, self._end))
        return self._block(block, self._paid(reward, self._end))

    def _paid(self, reward: Expr, then: int) -> int:
        """Each term is paid on its own, so that the machine sees where they cancel."""
        for factor, term in build.terms(reward):
            if isinstance(term, Switch) and factor == 1:
                then = self.code.branching(term, cache(partial(self._paid, then=then)))
            else:
                scaled = build.call("*", [Const(factor), term], self._model.reward.at)
                then = self._statement(Op.PAY, then, self.code.value(scaled))
        return then

    def _statement(self, op: int, then: int, *operands: int) -> int:
        return self.code.node(op, then, *operands, weight=self.code.weight(then))

    def _block(self, block: Block, then: int) -> int:
        block = {v: e for v, e in block.items() if not self._changes_nothing(v, e)}
        if (key := (then, *block.items())) not in self._blocks:
            for part in reversed(list(_in_order(block))):
                then = self._part(part, then)
            self._blocks[key] = then
        return self._blocks[key]

    def _part(self, part: Block, then: int) -> int:
        """One distribution, or several that branch on the same variable."""
        variable, first = next(iter(part.items()))
        if not isinstance(first, Switch):
            return self._drawn(variable, first, then)
        if then not in (self._return, self._end) and not any(map(self._is_random, part.values())):
            return self._statement(Op.CALL, then, self._block(part, self._return))
        usual: dict[Variable, Expr] = {}
        special: dict[int, dict[Variable, Expr]] = defaultdict(dict)
        for variable, e in part.items():
            assert isinstance(e, Switch)
            if not self._changes_nothing(variable, e.otherwise):
                usual[variable] = e.otherwise
            for index, case in e.cases.items():
                special[index][variable] = case
        cases = {index: self._block(usual | own, then) for index, own in special.items()}
        return self.code.switch(first.variable, cases, self._block(usual, then))

    def _changes_nothing(self, variable: Variable, e: Expr) -> bool:
        if not isinstance(e, Certain):
            return False
        if present := self._present.get(variable):
            return isinstance(e.value, Read) and e.value.variable is present
        return isinstance(e.value, Const) and _position(variable, e.value) == 0

    def _has_a_draw(self, e: Expr) -> bool:
        if isinstance(e, Switch):
            return any(map(self._is_random, [e.otherwise, *e.cases.values()]))
        return any(map(self._is_random, build.results(e))) or isinstance(e, Bernoulli | Categorical)

    def _drawn_anew(self, variable: Variable, e: Expr, then: int) -> int:
        match e:
            case _ if self._changes_nothing(variable, e):
                return then
            case Cases() | Switch():
                return self.code.branching(e, lambda x: self._drawn(variable, x, then))
            case Certain(value):
                return self._assigned(variable, value, then)
            case Bernoulli(chance, at):
                rest = build.call("+", [ONE, build.call("neg", [chance], at)], at)
                sides = Certain(FALSE, at), Certain(TRUE, at)
                return self._drawn(variable, Categorical(sides, (rest, chance), False, at), then)
            case Categorical():
                return self._draw(e, [self._drawn(variable, x, then) for x in e.outcomes])
        return self.code.fault

    def _assigned(self, variable: Variable, value: Expr, then: int) -> int:
        code, domain = self.code, variable.domain
        if isinstance(value, Const | Undefined):
            place = _position(variable, value) if isinstance(value, Const) else None
            return code.fault if place is None else self._put(code.fields[variable], place, then)
        if (domain.is_range or domain == BOOL) and not rounding.is_rounded(value):
            limits = int(domain.values[0]), len(domain)
            return self._statement(Op.SET, then, *code.fields[variable], *limits, code.value(value))
        tree = value if isinstance(value, Cases | Switch) else tabulated(value)
        if not isinstance(tree, Cases | Switch):
            raise NotListable
        return code.branching(tree, lambda x: self._assigned(variable, x, then))

    def _put(self, field: Field, place: int, then: int) -> int:
        """Constants for the same word are written at once."""
        word, kept, bits = field.word, ~(field.mask << field.shift), place << field.shift
        if (later := self._puts.get(then)) and later[1] == word:
            then, kept, bits = later[0], kept & later[2], bits & later[2] | later[3]
        node = self._statement(Op.PUT, then, word, kept, bits)
        self._puts[node] = then, word, kept, bits
        return node

    def _draw(self, e: Categorical, outcomes: list[int]) -> int:
        code, count = self.code, sum(map(self.code.weight, outcomes))
        numbers = [float(w.value) for w in e.weights if isinstance(w, Const)]
        if len(numbers) == len(outcomes) and min(numbers) >= 0:
            total = math.fsum(numbers)
            if 0 < total < math.inf if e.normalise else abs(total - 1) <= SUM_TOLERANCE:
                pairs = [
                    (bits_of(p / total), x) for p, x in zip(numbers, outcomes, strict=True) if p
                ]
                parts = [part for pair in pairs for part in pair]
                return code.node(Op.DRAW, len(pairs), *parts, weight=count)
        weights = list(map(self._precise, e.weights)) if self._model.objective else e.weights
        entries = [
            code.entry(weight, x) if weight.kind is Kind.BOOL else ({}, code.value(weight), x)
            for weight, x in zip(weights, outcomes, strict=True)
        ]
        in_doubt = any(rounding.is_doubtful(weight, _TINY) for weight in weights)
        return code.node(Op.WEIGHTED, e.normalise, in_doubt, *code.entries(entries), weight=count)

    def _precise_anew(self, e: Expr) -> Expr:
        """A chance with its differences worked out exactly, as far as that is cheap. A property asks
        for the digits of tiny values, which doubles lose in 1 - (1 - 1e-12) ^ n."""
        if not rounding.may_lose_digits(e):
            return e
        match e:
            case _ if quotient := rounding.as_quotient(e):
                return quotient
            case Cases(pairs, otherwise):
                cases = [(test, self._precise(result)) for test, result in pairs]
                return build.cases(cases, self._precise(otherwise))
            case Call("*" | "/" as operator, operands):
                return build.call(operator, list(map(self._precise, operands)), e.at)
            case _ if (size := size_of(e.reads)) <= self._exact_chances:
                self._exact_chances -= size
                return tabulated(e)
        return e


def _position(variable: Variable, constant: Const) -> int | None:
    try:
        if constant.kind is not Kind.REAL:
            return variable.domain.indices.get(constant.value)
        return position(variable.domain, unrounded(constant.value))
    except UndefinedError:
        return None


def _in_order(block: Block) -> Iterator[Block]:
    """The block in parts, each of which reads only itself and those before it."""
    waiting = dict(block)
    while waiting:
        groups: dict[Variable, dict[Variable, Expr]] = defaultdict(dict)
        parts: list[Block] = []
        for variable, e in waiting.items():
            if isinstance(e, Switch) and e.variable not in waiting:
                groups[e.variable][variable] = e
            elif waiting.keys().isdisjoint(e.reads):
                parts.append({variable: e})
        parts.sort(key=lambda part: not any(e.reads for e in part.values()))
        for group in groups.values():
            others = waiting.keys() - group
            while late := [v for v, e in group.items() if not others.isdisjoint(e.reads)]:
                others.update(late)
                for variable in late:
                    del group[variable]
            parts += [group] * bool(group)
        if not parts:
            raise NotListable
        for part in parts:
            yield part
            for variable in part:
                del waiting[variable]
