"""Write a finite model as PPDDL: one predicate for each variable, and one action for each of the model's.

PPDDL has no arithmetic, so an expression that needs any is split into a case for each value of the
variables that it reads. A draw that others read becomes a `probabilistic` around them.
"""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path

from planner.formats.spelling import decimal, distinct_words, report_renaming
from planner.model import build
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
)
from planner.model.graphs import connected
from planner.model.limits import check_count
from planner.model.mdp import Action, Model, parents_first
from planner.model.variables import BOOL, Value, Variable, exact, show, show_number
from planner.runtime.errors import InputError, ModelWarning

_MOST_CASES = 300_000
_RESERVED = "and or not imply forall exists when probabilistic increase decrease reward total-cost"


def write_ppddl(model: Model) -> str:
    for is_refused, what in [
        (model.is_hybrid, "has real variables"),
        (model.observations, "has observations"),
        (not model.initial, "has no initial state"),
        (model.initial and model.initial.weight, "gives its initial states by weights"),
    ]:
        if is_refused:
            raise InputError(f"{model.source.name} {what}, so PPDDL cannot hold it; write .txt")
    return _Writer(model).text()


def _joined(word: str, parts: Iterable[str]) -> str:
    """An empty text is an effect that does nothing."""
    kept = list(filter(None, parts))
    return kept[0] if len(kept) == 1 else f"({' '.join([word, *kept])})"


def _all(effects: Iterable[str]) -> str:
    return _joined("and", kept) if (kept := list(filter(None, effects))) else ""


def _number(value: Fraction | float) -> str:
    text = show_number(value)
    return decimal(float(text)) if "e" in text else text


def _word(name: str) -> str:
    word = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")
    return word if word[:1].isalpha() else f"x{word}"


def _words(names: Sequence[str]) -> list[str]:
    return distinct_words(names, _word, _RESERVED.split())


def _values(states: Sequence[Variable]) -> list[tuple[Variable, Value]]:
    return [(v, value) for v in states if v.domain != BOOL for value in v.domain.values]


class _Writer:
    def __init__(self, model: Model) -> None:
        self._model, self._cases = model, 0
        names, values = [v.name for v in model.states], _values(model.states)
        self._words = dict(zip(model.states, _words(names), strict=True))
        self._objects = dict(
            zip(values, _words([f"{v.name} {show(x)}" for v, x in values]), strict=True)
        )
        self._actions = _words(model.action_names)
        renamed = [*zip(names, self._words.values(), strict=True)]
        renamed += zip(model.action_names, self._actions, strict=True)
        self._comments = report_renaming(dict(renamed), "PPDDL takes only plain names")

    def _atom(self, state: Variable, place: int) -> str:
        """It is empty for a boolean that is false."""
        if state.domain == BOOL:
            return f"({self._words[state]})" * place
        return f"({self._words[state]} {self._objects[state, state.domain.values[place]]})"

    def _declarations(self) -> Iterator[str]:
        types = {v: f"{word}-value" for v, word in self._words.items() if v.domain != BOOL}
        if types:
            yield f"  (:types {' '.join(types.values())})"
            constants = (f"{word} - {types[v]}" for (v, _), word in self._objects.items())
            yield f"  (:constants {' '.join(constants)})"
        heads = (
            f"{word} ?x - {types[v]}" if v in types else word for v, word in self._words.items()
        )
        yield f"  (:predicates {' '.join(f'({head})' for head in heads)})"
        if self._model.minimizes:
            yield "  (:functions (total-cost))"

    def text(self) -> str:
        model, name = self._model, _word(Path(self._model.source.name).stem)
        assert model.initial
        steps = "average" if model.is_average else model.horizon
        options = ["--objective reward", *[f"--horizon {steps}"] * (steps is not None)]
        options += [f"--discount {model.discount}"] * (model.discount != 1)
        advice = f"solve the file with {' '.join(options)}"
        warnings.warn(f"PPDDL has no horizon and no discount; {advice}", ModelWarning, stacklevel=1)
        metric = "minimize (total-cost)" if model.minimizes else "maximize (reward)"
        lines = [f"; Converted from {Path(model.source.name).name!r}; {advice}."]
        lines += [f";{comment[2:]}" for comment in self._comments]
        lines += [f"(define (domain {name})", "  (:requirements :adl :mdp)"]
        lines += self._declarations()
        for action, word in zip(model.actions, self._actions, strict=True):
            lines += [
                f"  (:action {word}",
                f"    :precondition {self._test(action.legal.expression)}",
            ]
            lines += [f"    :effect {self._effect(action) or '(and)'})"]
        lines += [")", f"(define (problem {name}-problem)", f"  (:domain {name})"]
        lines += [f"  (:init {' '.join(self._first_state())})"]
        if model.terminal.expression.reads:
            lines += [f"  (:goal {self._test(model.terminal.expression)})", "  (:goal-reward 0)"]
        return "\n".join([*lines, f"  (:metric {metric}))", ""])

    def _first_state(self) -> Iterator[str]:
        model = self._model
        assert model.initial
        draws: dict[Variable, Expr] = {}
        for state in (v for v in model.states if v not in model.initial.draws):
            values = tuple(Certain(Const(x), model.legal.at) for x in state.domain.values)
            draws[state] = Categorical(values, (Const(1),) * len(values), True, model.legal.at)
        draws |= {
            v: located.expression for v, located in parents_first(model.initial.draws).items()
        }
        return self._drawn(draws, [], self._atom)

    def _effect(self, action: Action) -> str:
        states = {state.primed: state for state in self._model.states}
        read = action.reads(self._model.states)
        draws = {v: located.expression for v, located in action.dynamics.items() if v in read}
        terms = [(Fraction(exact(x)), term) for x, term in build.terms(action.reward.expression)]
        # A variable that keeps its value needs no effect, and others can read its old value.
        kept = {v: states[v] for v, draw in draws.items() if _is_kept(draw, states.get(v))}
        old = build.Renamed(kept).of

        def setting(variable: Variable, place: int) -> str:
            state = states.get(variable)
            return (self._atom(state, place) or f"(not {self._atom(state, 1)})") if state else ""

        changing = {v: old(draw) for v, draw in draws.items() if v not in kept}
        # All old values are deleted, as the atom that is added wins over that.
        words = [self._words[states[v]] for v in changing if v in states and v.domain != BOOL]
        cleared = [f"(forall (?x - {word}-value) (not ({word} ?x)))" for word in words]
        return _all([*cleared, *self._drawn(changing, [(x, old(t)) for x, t in terms], setting)])

    def _drawn(
        self,
        draws: Mapping[Variable, Expr],
        terms: list[tuple[Fraction, Expr]],
        setting: Callable[[Variable, int], str],
    ) -> Iterator[str]:
        """Effects that make these draws, whose parents come first, and that pay these terms."""
        scopes = [{v, *(draws.keys() & e.reads)} for v, e in draws.items()]
        for scope in connected([*scopes, *[draws.keys() & term.reads for _, term in terms]]):
            first, *rest = (variable for variable in draws if variable in scope)
            own = [(x, term) for x, term in terms if not scope.isdisjoint(term.reads)]
            branches: dict[Value, str] = {}
            for place, value in enumerate(first.domain.values):
                fixed = build.Substitution({first: place}).of
                later = {v: fixed(draws[v]) for v in rest}, [(x, fixed(term)) for x, term in own]
                branches[value] = _all([setting(first, place), *self._drawn(*later, setting)])
                self._count()
            yield self._by_cases(draws[first], partial(self._draw, branches))
        for factor, term in terms:
            if draws.keys().isdisjoint(term.reads):
                yield self._by_cases(term, partial(self._payment, factor))

    def _draw(self, branches: Mapping[Value, str], e: Expr) -> str | None:
        """None if the distribution still reads the state."""
        match e:
            case Certain(Const(value)):
                return branches.get(value, "")
            case Bernoulli(Const() as chance):
                weights = [build.exact_value(chance), 1 - build.exact_value(chance)]
                effects = [branches.get(value, "") for value in (True, False)]
            case Categorical(outcomes, given) if all(isinstance(x, Const) for x in given):
                weights = [build.exact_value(x) for x in given if isinstance(x, Const)]
                effects = [self._by_cases(x, partial(self._draw, branches)) for x in outcomes]
            case _:
                return None if e.reads else ""  # a fault, which no state that is reached has
        chances, total = defaultdict[str, Fraction](Fraction), sum(Fraction(x) for x in weights)
        for weight, effect in zip(weights, effects, strict=True):
            if weight > 0 and total > 0 and effect:
                chances[effect] += Fraction(weight) / total
        if list(chances.values()) in ([], [1]):
            return _all(chances)
        return f"(probabilistic {' '.join(f'{_number(p)} {x}' for x, p in chances.items())})"

    def _payment(self, factor: Fraction, e: Expr) -> str | None:
        if not isinstance(e, Const):
            return None if e.reads else ""
        if not math.isfinite(value := build.exact_value(e)):
            raise InputError("PPDDL has no infinite rewards; write .txt", self._model.reward.at)
        gain = factor * Fraction(value) * (-1 if self._model.minimizes else 1)
        subject = "total-cost" if self._model.minimizes else "reward"
        verb = "increase" if gain > 0 else "decrease"
        return f"({verb} ({subject}) {_number(abs(gain))})" if gain else ""

    def _by_cases(self, e: Expr, leaf: Callable[[Expr], str | None]) -> str:
        """The effect that `leaf` gives for the expression, once that is simple enough for it."""
        if (effect := leaf(e)) is not None:
            return effect
        pairs = [(test, self._by_cases(part, leaf)) for test, part in self._split(e)]
        return _all(f"(when {test} {effect})" for test, effect in pairs if effect)

    def _test(self, e: Expr) -> str:
        match e:
            case Call("and" | "or" as word, operands):
                return _joined(word, map(self._test, operands))
            case Call("not", (operand,)):
                return f"(not {self._test(operand)})"
            case _ if not e.reads:
                return "(and)" if isinstance(e, Const) and e.value else "(or)"
        pairs = [(test, self._test(part)) for test, part in self._split(e)]
        cases = (x if y == "(and)" else f"(and {x} {y})" for x, y in pairs if y != "(or)")
        return _joined("or", cases)

    def _split(self, e: Expr) -> Iterator[tuple[str, Expr]]:
        """Conditions of which just one holds, each with what is then left of the expression."""
        if isinstance(e, Cases):
            failed: list[str] = []
            for condition, result in e.cases:
                yield _joined("and", [*failed, test := self._test(condition)]), result
                failed.append(f"(not {test})")
            yield _joined("and", failed), e.otherwise
            return
        first = next(state for state in self._model.states if state in e.reads)
        variable = e.variable if isinstance(e, Switch) else first
        for place in range(len(variable.domain)):
            self._count()
            test = self._atom(variable, place) or f"(not {self._atom(variable, 1)})"
            yield test, build.given(e, {variable: place})

    def _count(self) -> None:
        self._cases += 1
        check_count(self._cases, _MOST_CASES, "cases in PPDDL; write .txt", None)


def _is_kept(draw: Expr, state: Variable | None) -> bool:
    return (
        isinstance(draw, Certain) and isinstance(draw.value, Read) and draw.value.variable is state
    )
