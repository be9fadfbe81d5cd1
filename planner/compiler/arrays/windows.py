"""Find the families of actions that only pick a target, such as the stock after an order.

Their legal targets must form an interval, and their reward must split into a part for the state
and a part for the target. The best action is then a maximum over a range of one shared array.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from planner.compiler.arrays.families import Family
from planner.compiler.arrays.rewards import Summands, summands
from planner.compiler.arrays.stages import Remainder
from planner.compiler.arrays.terms import Term, Terms, size_of, subterms


class Tuning(NamedTuple):
    fewest_actions: int = 32  # for each window; fewer are cheaper to try one by one
    least_saving: float = 4  # the factor by which targets must be fewer than states times actions
    most_splits: int = 2


TUNING = Tuning()


class Window(NamedTuple):
    """The members for which no limit is above 0, and what they earn."""

    limits: Sequence[Term]  # linear in the member
    of_state: Summands
    of_target: Summands


class Windows(NamedTuple):
    """A family whose target is `member + base`. Its windows ascend."""

    base: Term
    axes: Sequence[Term]  # the state's axes that still matter, and then the target
    move: Remainder
    draws: Mapping[Term, Term]
    conditions: Sequence[Term]  # on the state alone
    windows: Sequence[Window]


def as_windows(terms: Terms, family: Family, states: Sequence[Term]) -> Windows | None:
    member = family.member
    if member.size < max(2, TUNING.fewest_actions) or family.legal.may_fail:
        return None
    conditions, limits = [], []
    for condition in _conjuncts(family.legal):
        if member not in condition.axes:
            conditions.append(condition)
        elif (own := _limits(terms, condition)) and all(_slope(x, member) for x in own):
            limits += own
        else:
            return None
    for base in _bases(terms, family, states):
        target = terms.axis(("target", base), base.low, base.high + member.high)
        search = _Search(terms, family, base, target)
        axes = [*[axis for axis in states if axis in search.move.axes], target]
        if size_of(axes) * TUNING.least_saving > size_of(states) * member.size:
            continue
        windows = search.windows(family.reward, limits, TUNING.most_splits)
        if windows and len(windows) * TUNING.fewest_actions <= member.size:
            return Windows(base, axes, search.move, search.draws, conditions, windows)
    return None


def _conjuncts(term: Term) -> Iterator[Term]:
    if term.operator != "and":
        yield term
        return
    for operand in term.operands:
        yield from _conjuncts(operand)


def _limits(terms: Terms, condition: Term) -> list[Term]:
    """Terms that are all at most 0 just where the condition holds; none if there are no such."""
    match condition.operator, condition.operands:
        case "at_most_zero", (x,):
            return [x]
        case "is_zero", (x,):
            return [x, terms.linear([(x, -1)])]
        case "not", (inner,) if inner.operator == "at_most_zero":
            return [terms.linear([(inner.operands[0], -1)], 1)]
    return []


def _slope(term: Term, member: Term) -> int:
    """The factor of the member if the term is linear in it, and else 0."""
    parts = term.parts
    is_linear = term.is_bounded and all(x is member or member not in x.axes for x in parts)
    return parts.get(member, 0) if is_linear else 0


def _bases(terms: Terms, family: Family, states: Sequence[Term]) -> Iterator[Term]:
    """What the member may be added to: the state's part of the first sum that has it, or nothing."""
    for term in subterms(family.move.roots):
        if term.operator == "linear" and (own := term.parts.get(family.member, 0)):
            parts = term.parts.items()
            yield terms.linear((x, f // own) for x, f in parts if x in states and f % own == 0)
            break
    yield terms.zero


class _Search:
    """Rewrites a family in terms of its target."""

    def __init__(self, terms: Terms, family: Family, base: Term, target: Term) -> None:
        self._terms, self._member, self._target = terms, family.member, target
        self._rewritten = terms.substitution(
            {family.member: terms.linear([(target, 1), (base, -1)])}
        )
        self.move = family.move.mapped(self._rewritten)
        self.draws = {axis: self._rewritten(chance) for axis, chance in family.draws.items()}

    def windows(self, reward: Summands, limits: list[Term], splits: int) -> list[Window] | None:
        """A term such as a fixed cost of ordering splits the members into several windows."""
        terms, window = self._terms, Window(limits, {}, {})
        for term, factor in reward.items():
            for part, own in summands(terms, [(self._rewritten(term), factor)]).items():
                axes = Remainder.of([part], self.draws).axes
                if self._target in axes and not axes <= self.move.axes | {self._target}:
                    return self._split(reward, limits, splits - 1, term) if splits else None
                side = window.of_target if self._target in axes else window.of_state
                side[part] = side.get(part, 0) + own
        return [window]

    def _split(
        self, reward: Summands, limits: list[Term], splits: int, culprit: Term
    ) -> list[Window] | None:
        terms, found = self._terms, list[Window]()
        kink = next((term for term in subterms([culprit]) if self._sides(term)), None)
        for own, value in self._sides(kink) if kink else ():
            assert kink
            replaced = terms.substitution({kink: value})
            simpler = summands(terms, [(replaced(term), f) for term, f in reward.items()])
            if (windows := self.windows(simpler, limits + own, splits)) is None:
                return None
            found += windows
        return found or None

    def _sides(self, term: Term) -> list[tuple[list[Term], Term]]:
        """The limits of each interval of members on which the term is simple, and what it is there."""
        terms = self._terms
        if not term.is_bounded or not term.axes.isdisjoint(self.draws):
            return []
        match term.operator, term.operands:
            case "at_most_zero", (x,):
                below, above = terms.one, terms.zero
            case "is_zero", (x,):
                below = above = terms.zero
            case "abs", (x,):
                below, above = terms.linear([(x, -1)]), x
            case "min" | "max", (first, second):
                x = terms.linear([(first, 1), (second, -1)])
                below, above = (first, second) if term.operator == "min" else (second, first)
            case _:
                return []
        sides = [([x], below), ([terms.linear([(x, -1)], 1)], above)]
        if term.operator == "is_zero":
            sides[:1] = [([terms.linear([(x, 1)], 1)], below), (_limits(terms, term), terms.one)]
        slope = _slope(x, self._member)
        return sides if slope > 0 else sides[::-1] if slope else []
