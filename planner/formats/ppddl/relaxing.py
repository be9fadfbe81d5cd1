"""The relaxation of a ground problem, in which outcomes can be chosen and no value is ever lost."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

from planner.formats.ppddl.encoding import Encoding
from planner.formats.ppddl.grounding import GroundAction
from planner.formats.ppddl.instances import Effect
from planner.formats.ppddl.logic import ALWAYS, Condition, Literal, conjuncts, junction
from planner.model.relaxation import Operator, RelaxedProblem

_MOST_TRIES = 1e6


def relaxed(actions: Sequence[GroundAction], goal: Condition, encoding: Encoding) -> RelaxedProblem:
    sizes = [len(state.domain) for state in encoding.states]
    *firsts, count = itertools.accumulate(sizes, initial=1)
    first_of, further = dict(zip(encoding.states, firsts, strict=True)), itertools.count(count)
    operators: list[Operator] = []

    def needs(condition: Condition) -> list[int]:
        return sorted(set(map(fact, conjuncts(condition)))) or [0]

    @cache
    def fact(condition: Condition) -> int:
        if isinstance(condition, Literal):
            variable, place = encoding.places[condition.atom]
            places = (n for n in range(len(variable.domain)) if (n == place) == condition.holds)
            if len(ways := [[first_of[variable] + n] for n in places]) == 1:
                return ways[0][0]
        else:
            ways = [needs(condition)] if condition.is_and else list(map(needs, condition.parts))
        number = next(further)
        operators.extend((way, [(number, 0.0)]) for way in ways)
        return number

    for _, precondition, effect, _ in actions:
        gains = defaultdict[Condition, dict[int, float]](dict)
        for condition, outcomes, atom, adds in effect.changes:
            variable, place = encoding.places[atom]
            if adds or not variable.atoms[0]:
                own, gain = gains[condition], first_of[variable] + place * adds
                own[gain] = own.get(gain, 0) + float(effect.chance(outcomes))
        for condition, own in gains.items():
            tries = [(gain, 1 / min(1, max(p, 1 / _MOST_TRIES))) for gain, p in own.items()]
            operators.append((needs(junction(True, [precondition, condition])), tries))
    target = fact(goal)
    return RelaxedProblem(next(further), firsts, operators, target)


def reward_range(effects: Sequence[Effect]) -> tuple[float, float]:
    """The least and the most that these effects may pay, in expectation."""
    lows, highs = list[Fraction](), list[Fraction]()
    # Under most objectives, all effects share one list of payments, which no draw affects.
    for effect in {id(effect.payments): effect for effect in effects}.values():
        paid = [(c == ALWAYS, effect.chance(outcomes) * x) for c, outcomes, x in effect.payments]
        lows.append(sum((x for is_sure, x in paid if is_sure or x < 0), Fraction(0)))
        highs.append(sum((x for is_sure, x in paid if is_sure or x > 0), Fraction(0)))
    return float(min(lows, default=0)), float(max(highs, default=0))


def most_outcomes(effect: Effect) -> int:
    """Draws that change the same atoms have no more outcomes than those atoms have settings."""
    drawn = [change for change in effect.changes if change.outcomes]
    draws = {draw for change in drawn for draw, _ in change.outcomes}
    settings: int = 2 ** len({change.atom for change in drawn})
    return min(math.prod(len(effect.draws[draw]) for draw in draws), settings)
