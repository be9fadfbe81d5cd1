"""Beliefs and histories, as users give them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import TypeAlias

from planner.formats.states import StateReader, position_of
from planner.model import build
from planner.model.expressions import Expr, fixed_outcomes
from planner.model.mdp import Model
from planner.model.variables import BOOL, Number, Real, Value, Variable, show
from planner.runtime.errors import InputError, Source, listing, suggestion

Marginal: TypeAlias = Mapping[tuple[Number, Number], Number]
"""The chance of each interval of a real variable. A point, or a finite value's position, is one
whose ends are equal."""

Mixture: TypeAlias = Sequence[tuple[Number, Sequence[Marginal]]]
"""Weighted cases. Each has a marginal for every state variable, and these are independent."""

_SUM_TOLERANCE = Fraction(1, 10**6)
_MOST_CASES = 10_000  # of a first belief in which variables depend on hidden ones


def independent_belief(
    variables: Sequence[Variable], pairs: Iterable[tuple[str, Value]], model: Model | None = None
) -> Mixture:
    """Read marginals like `left`, `left:0.8`, `low:0.5,high:0.5` or `4..8:0.9,12`. If they give
    just what the model's agent sees at the start, the others are those of its first belief."""
    reader = StateReader(variables)
    single: dict[Variable, Marginal] = {}
    whole: dict[Variable, Marginal] = {}
    for name, text in pairs:
        family = reader.family(name)
        chosen = single if len(family) == 1 else whole
        for variable in family:
            marginal = _marginal(variable, show(text))
            if chosen.setdefault(variable, marginal) != marginal:
                raise InputError(f"{name} is given two different values")
    marginals = whole | single
    if model and model.seen_at_start and all(len(each) == 1 for each in marginals.values()):
        own = dict(zip(model.states, variables, strict=True))
        seen = {v: int(min(marginals[own[v]])[0]) for v in model.states if own[v] in marginals}
        if cases := _first_cases(model, seen):
            return [(chance, [case[v] for v in model.states]) for chance, case in cases]
    if missing := [variable.name for variable in variables if variable not in marginals]:
        raise InputError(f"the belief needs a value, or chances, for {listing(missing)}")
    return [(Fraction(1), [marginals[variable] for variable in variables])]


def certain_belief(state: Sequence[Number]) -> Mixture:
    return [(Fraction(1), [{(x, x): Fraction(1)} for x in state])]


def listed_belief(variables: Sequence[Variable], source: Source) -> Mixture:
    """Read a CSV file with one state in each row, and a column of probabilities."""
    column = Variable("probability", Real())
    states, offsets, _ = StateReader(variables, column).table(source)
    for number, row in enumerate(rows := states.tolist()):
        if not 0 <= row[-1] <= 1:
            cause = f"a probability lies from 0 to 1, so it cannot be {float(row[-1]):g}"
            raise InputError(cause, source.at(offsets[number]))
    total = _total([row[-1] for row in rows], f"the probabilities in {source.name}")
    return [(p / total, certain_belief(state)[0][1]) for *state, p in rows if p]


def history_steps(actions: Sequence[str], text: str) -> list[tuple[str, list[tuple[str, str]]]]:
    """Split a history at semicolons and line ends. A step is an action and NAME=VALUE pairs."""
    steps = []
    for step in filter(None, map(str.strip, re.split(r"[;\n]", text))):
        named = [a for a in actions if f"{step} ".startswith(f"{a} ")]
        action = max(named, key=len, default=step.split()[0])
        words = re.sub(r"\s*=\s*", "=", step[len(action) :]).split()
        steps.append((action, [word.rpartition("=")[::2] for word in words]))
    return steps


def action_number(actions: Sequence[str], name: str) -> int:
    if name in actions:
        return actions.index(name)
    similar = [action for action in actions if action.casefold() == name.casefold()]
    if len(similar) != 1:
        hint = suggestion(name, actions) or f"; the actions are {listing(actions)}"
        raise InputError(f"there is no action '{name}'{hint}")
    return actions.index(similar[0])


def _first_cases(
    model: Model, seen: Mapping[Variable, int]
) -> list[tuple[Fraction, dict[Variable, Marginal]]]:
    """The first belief once these values are seen, or nothing if they are not those that the agent
    sees. It has a case for each joint value of the variables that other first values read."""
    first = model.initial
    if not first or first.weight or not {*model.seen_at_start} <= seen.keys() <= {*model.visible}:
        return []
    read = set(seen).union(*[e.reads for e, _ in first.draws.values()])
    order = [*(state for state in model.states if state not in first.draws), *first.draws]

    @cache
    def chances(state: Variable, e: Expr | None) -> dict[int, Fraction]:
        outcomes = fixed_outcomes(e) if e else [(value, 1.0) for value in state.domain.values]
        total = sum(Fraction(weight) for _, weight in outcomes)
        return {state.domain.indices[x]: Fraction(weight) / total for x, weight in outcomes}

    def draw(state: Variable, given: Mapping[Variable, int]) -> dict[int, Fraction]:
        drawn = first.draws.get(state)
        return chances(state, drawn and build.given(drawn.expression, given))

    cases = [(Fraction(1), dict(seen))]
    for state in filter(read.__contains__, order):
        if state not in seen:
            cases = [(w * p, {**g, state: x}) for w, g in cases for x, p in draw(state, g).items()]
        elif state in first.draws and not first.draws[state].expression.reads <= seen.keys():
            cases = [(w * p, g) for w, g in cases if (p := draw(state, g).get(seen[state]))]
        if len(cases) > _MOST_CASES:
            return []

    def marginal(state: Variable, given: Mapping[Variable, int]) -> Marginal:
        own = {given[state]: Fraction(1)} if state in given else draw(state, given)
        return {(x, x): p for x, p in own.items()}

    total = sum(weight for weight, _ in cases)
    return [(w / total, {state: marginal(state, g) for state in order}) for w, g in cases]


def _marginal(variable: Variable, text: str) -> Marginal:
    """Read one marginal. What its chances leave is shared by the items without one or, if there
    are none, by a finite variable's other values."""
    if variable.domain == BOOL and re.fullmatch(r"0?\.\d+|\d+/\d+", text):
        text = f"true:{text}"
    chances: dict[tuple[Number, Number], Fraction] = {}
    bare: list[tuple[Number, Number]] = []
    for item in [text] if text in variable.domain.indices else text.split(","):
        value, colon, chance = item.rpartition(":")
        is_bare = not colon or item in variable.domain.indices
        outcomes = _outcomes(variable, (item if is_bare else value).strip())
        if any(outcome in chances or outcome in bare for outcome in outcomes):
            raise InputError(f"'{text}' lists a value of {variable.name} twice")
        if is_bare:
            bare += outcomes
        else:
            chances |= dict.fromkeys(outcomes, _chance(chance) / len(outcomes))
    if (left := 1 - sum(chances.values())) > (0 if bare else _SUM_TOLERANCE):
        others = [(i, i) for i in range(len(variable.domain.values)) if (i, i) not in chances]
        sharing = bare or others
        chances |= {outcome: Fraction(left) / len(sharing) for outcome in sharing}
    total = _total(list(chances.values()), f"the chances of {variable.name}")
    return {outcome: chance / total for outcome, chance in chances.items() if chance}


def _outcomes(variable: Variable, text: str) -> list[tuple[Number, Number]]:
    first, dots, last = (text, "", "") if text in variable.domain.indices else text.partition("..")
    low, high = position_of(variable, first), position_of(variable, last if dots else first)
    if low > high:
        raise InputError(f"the range {text} of {variable.name} is empty")
    return [(low, high)] if variable.is_real else [(i, i) for i in range(int(low), int(high) + 1)]


def _chance(text: str) -> Fraction:
    with suppress(ValueError, ZeroDivisionError):
        if len(text.lower().partition("e")[2]) <= 4 and 0 <= (chance := Fraction(text)) <= 1:
            return chance
    raise InputError(f"a chance is a number from 0 to 1, such as 0.85 or 1/3, not '{text}'")


def _total(chances: list[Fraction], subject: str) -> Fraction:
    if abs((total := sum(chances, Fraction(0))) - 1) > _SUM_TOLERANCE:
        raise InputError(f"{subject} sum to {float(total):.10g}, not 1")
    return total
