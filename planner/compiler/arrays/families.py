"""Families of actions: neighbours that share their expressions, and differ only in constants."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from planner.compiler.arrays.lowering import Lowering, first_code
from planner.compiler.arrays.rewards import Summands, summands
from planner.compiler.arrays.stages import Remainder
from planner.compiler.arrays.terms import Term, Terms
from planner.diagrams.manager import Budget
from planner.model.expressions import Const, Expr, MemberDraw, Switch, parts_of
from planner.model.graphs import ancestors
from planner.model.mdp import Action, Model
from planner.model.variables import Variable


class Family(NamedTuple):
    """The actions from `first` on, as terms over the state and the axis that numbers them."""

    first: int
    member: Term
    legal: Term
    move: Remainder  # whose results are the codes of the next state
    reward: Summands
    draws: Mapping[Term, Term]


def family_ranges(model: Model) -> list[range]:
    """The numbers of the actions of each family."""
    if model.concurrency:
        return [range(number, number + 1) for number in range(len(model.actions))]
    (choice,) = model.action_variables

    def parts(e: Expr) -> Sequence[Expr]:
        if choice not in e.reads:
            return ()
        if isinstance(e, MemberDraw):
            return [e.distribution]
        return [*e.cases.values(), e.otherwise] if isinstance(e, Switch) else parts_of(e)

    roots = [
        located.expression for located in (*model.dynamics.values(), model.legal, model.reward)
    ]
    count = len(choice.domain)
    starts = {0, count}
    for e in ancestors(roots, parts):
        if isinstance(e, Switch) and e.variable is choice and not isinstance(e, MemberDraw):
            get, otherwise = e.cases.get, e.otherwise
            for place in {*e.cases, *[place + 1 for place in e.cases]} - {0, count}:
                before, after = get(place - 1, otherwise), get(place, otherwise)
                if before is not after and not (type(before) is type(after) is Const):
                    starts.add(place)
    return [range(*ends) for ends in pairwise(sorted(starts))]


def lowered_families(
    model: Model,
    ranges: Sequence[range],
    axes: Mapping[Variable, Term],
    terms: Terms,
    names: dict[str, int],
    budget: Budget,
) -> Iterator[Family]:
    for numbers in ranges:
        budget.poll()
        member = terms.axis("member", 0, len(numbers) - 1)
        rules: Action | Model = model
        if model.concurrency:
            rules, given = model.actions[numbers.start], {}
        else:
            own = [(member, 1)] if len(numbers) > 1 else []
            (choice,) = model.action_variables
            given = {choice: terms.linear(own, numbers.start + first_code(choice))}
        lowering = Lowering(terms, {**axes, **given}, rules.dynamics, names, budget)
        legal, results = (
            lowering.of(rules.legal.expression),
            [lowering.code(s.primed) for s in axes],
        )
        reward = summands(terms, [(lowering.of(rules.reward.expression), 1)])
        move = Remainder.of(results, lowering.draws)
        reward |= dict.fromkeys(_checks(terms, lowering, move, {s.primed for s in axes}), 1.0)
        yield Family(numbers.start, member, legal, move, reward, lowering.draws)


def _checks(terms: Terms, lowering: Lowering, move: Remainder, primed: set[Variable]) -> list[Term]:
    """Terms that are 0 where they are defined. They find the faults that no result would show."""
    checked = [
        terms.within(code, first_code(variable), first_code(variable) + len(variable.domain) - 1)
        for variable, code in lowering.intermediates
        if variable not in primed
    ]
    unused = [
        a for a, chance in lowering.draws.items() if chance.may_fail and a not in move.outcomes
    ]
    return [terms.call("defined", [x]) for x in [*[x for x in checked if x.may_fail], *unused]]
