"""Put objects in the place of variables, in conditions, numbers and effects."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from planner.formats.ppddl.declarations import COMPARISONS, NUMBER, PAID, Declarations, Parameters
from planner.formats.ppddl.logic import ALWAYS, NEVER, Atom, Condition, Literal, junction, shown
from planner.formats.ppddl.syntax import Form
from planner.model.limits import MOST_GROUNDINGS, check_count
from planner.runtime.errors import Position

Binding: TypeAlias = Mapping[str, str]
Outcomes: TypeAlias = tuple[tuple[int, int], ...]
"""Some draws of an effect, each with the number of its outcome."""

_CONNECTIVES = {"and", "or", "", "not", "imply", "forall", "exists", *COMPARISONS}
_ROUNDED = Fraction(1, 10**9)  # by which probabilities may exceed 1, as a program wrote them
_LARGEST = 1e100
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt},
}


class Change(NamedTuple):
    """A conditional change of one atom. If the condition holds in the old state, and the draws have
    these outcomes, then an atom is added or deleted."""

    condition: Condition
    outcomes: Outcomes
    atom: Atom
    adds: bool


class Payment(NamedTuple):
    condition: Condition
    outcomes: Outcomes
    reward: Fraction


@dataclass(slots=True)
class Effect:
    """A ground effect, flattened. Each `probabilistic` is an independent draw."""

    draws: list[Sequence[Fraction]] = field(default_factory=list)  # each sums to 1
    changes: list[Change] = field(default_factory=list)
    payments: list[Payment] = field(default_factory=list)

    def chance(self, outcomes: Outcomes) -> Fraction:
        return math.prod([self.draws[d][n] for d, n in outcomes], start=Fraction(1))


def ground_atom(form: Form, binding: Binding) -> Atom:
    return tuple(map(binding.get, form.words, form.words)) if form.items else form.words


class Instantiator:
    """Static atoms, whose predicates no effect names, are replaced by their truth at once."""

    def __init__(self, declared: Declarations, init: Sequence[Form]) -> None:
        self._declared, self._count = declared, 0
        self._ranges: dict[Position, Parameters] = {}
        self._draws: dict[Form, Sequence[Fraction]] = {}  # those whose chances are plain numbers
        self._numbers: dict[Atom, Fraction] = {}
        self.static: dict[Atom, None] = {}
        self.initial = Effect()  # which makes the initial state from one where nothing holds
        fluents = {*declared.changed, "probabilistic", "and", "not"}
        for entry in init:
            if entry.head == "=":
                function, value = ground_atom(entry.items[1], {}), self.number(entry.items[2], {})
                if self._numbers.setdefault(function, value) != value:
                    raise entry.error(f":init gives {shown(function)} two values")
            elif entry.head not in fluents:
                self.static[entry.words] = None
        for entry in init:
            if entry.head != "=" and entry.words not in self.static:
                self.add_effect(self.initial, entry, {})

    def extended(self, binding: Binding, free: Parameters, at: Position) -> Iterable[Binding]:
        """The binding with each choice of objects for the free variables."""
        self._count += math.prod(map(len, free.values()))
        check_count(self._count, MOST_GROUNDINGS, "choices of objects", at)
        if not free:
            return [binding]
        choices = itertools.product(*free.values())
        return ({**binding, **dict(zip(free, objects, strict=True))} for objects in choices)

    def condition(self, form: Form, binding: Binding, holds: bool = True) -> Condition:
        if (head := form.head) in _CONNECTIVES:
            return self._compound(form, binding, holds)
        if head in self._declared.changed:
            return Literal(ground_atom(form, binding), holds)
        return ALWAYS if (ground_atom(form, binding) in self.static) == holds else NEVER

    def _compound(self, form: Form, binding: Binding, holds: bool) -> Condition:
        head, operands = form.head, form.items[1:]
        if head in ("and", "or", ""):
            each = map(self.condition, operands, itertools.repeat(binding), itertools.repeat(holds))
            return junction((head != "or") == holds, each)
        if head == "not":
            return self.condition(operands[0], binding, not holds)
        if head == "imply":
            pairs = zip(operands, (not holds, holds), strict=True)
            return junction(not holds, (self.condition(x, binding, sign) for x, sign in pairs))
        if head in ("forall", "exists"):
            parts = (self.condition(operands[1], b, holds) for b in self._bindings(form, binding))
            return junction((head == "forall") == holds, parts)
        is_equality = self._declared.is_equality(form)
        sides: Sequence[Any] = ground_atom(form, binding)[1:]
        truth = _OPERATORS[head](*sides if is_equality else self._values(operands, binding))
        return ALWAYS if truth == holds else NEVER

    def number(self, form: Form, binding: Binding) -> Fraction:
        if (value := _literal(form.word)) is None and form.head in _OPERATORS:
            values = self._values(form.items[1:], binding)
            if form.head == "/" and not values[1]:
                raise form.error("this divides by zero")
            value = _OPERATORS[form.head](*values) if values[1:] else -values[0]
        elif value is None and (value := self._numbers.get(ground_atom(form, binding))) is None:
            raise form.error(f":init gives {shown(ground_atom(form, binding))} no value")
        if abs(value.numerator) > _LARGEST and abs(value) > _LARGEST:
            raise form.error("this number is too large")
        return value

    def add_effect(
        self,
        effect: Effect,
        form: Form,
        binding: Binding,
        condition: Condition = ALWAYS,
        outcomes: Outcomes = (),
    ) -> None:
        head, operands = form.head, form.items[1:]
        if head in ("and", ""):
            for part in operands:
                self.add_effect(effect, part, binding, condition, outcomes)
        elif head == "not" or head in self._declared.changed:
            atom = ground_atom(operands[0] if head == "not" else form, binding)
            effect.changes.append(Change(condition, outcomes, atom, head != "not"))
        elif head == "forall":
            for inner in self._bindings(form, binding):
                self.add_effect(effect, operands[1], inner, condition, outcomes)
        elif head == "when":
            both = junction(True, [condition, self.condition(operands[0], binding)])
            if both != NEVER:
                self.add_effect(effect, operands[1], binding, both, outcomes)
        elif head == "probabilistic":
            draw, chances = len(effect.draws), self._draws.get(form) or self._chances(form, binding)
            effect.draws.append(chances)
            for number, (chance, part) in enumerate(zip(chances, operands[1::2], strict=False)):
                if chance:
                    further = outcomes if chance == 1 else (*outcomes, (draw, number))
                    self.add_effect(effect, part, binding, condition, further)
        elif amount := self.number(operands[1], binding):
            is_gain = (head == "increase") == (PAID[operands[0].head] > 0)
            effect.payments.append(Payment(condition, outcomes, amount if is_gain else -amount))

    def _values(self, forms: Sequence[Form], binding: Binding) -> list[Fraction]:
        return [self.number(form, binding) for form in forms]

    def _chances(self, form: Form, binding: Binding) -> Sequence[Fraction]:
        """What is missing to 1 becomes a last outcome, which does nothing."""
        chances = self._values(form.items[1::2], binding)
        if min(chances, default=0) < 0:
            raise form.error(f"a probability is negative: {float(min(chances)):g}")
        if (total := sum(chances, Fraction(0))) > 1 + _ROUNDED:
            raise form.error(f"these probabilities sum to {float(total):.12g}, which is above 1")
        draw = (*chances, 1 - total) if total < 1 else tuple(chance / total for chance in chances)
        if all(form.words[1::2]):
            self._draws[form] = draw
        return draw

    def _bindings(self, form: Form, binding: Binding) -> Iterable[Binding]:
        if form.at not in self._ranges:
            self._ranges[form.at] = self._declared.parameters(form.items[1])
        return self.extended(binding, self._ranges[form.at], form.at)


@cache
def _literal(word: str) -> Fraction | None:
    return Fraction(word) if NUMBER.fullmatch(word) else None
