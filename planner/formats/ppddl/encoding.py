"""Turn a ground problem into state variables and expressions."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from operator import attrgetter

from planner.formats.ppddl.grounding import GroundAction, GroundProblem
from planner.formats.ppddl.groups import exclusive_groups, follows_from
from planner.formats.ppddl.instances import Change, Effect, Outcomes, Payment
from planner.formats.ppddl.logic import (
    Atom,
    Condition,
    Literal,
    conjuncts,
    junction,
    required,
    shown,
)
from planner.model import build
from planner.model.expressions import ZERO, Categorical, Certain, Const, Expr, Read
from planner.model.graphs import connected
from planner.model.limits import MOST_ELEMENTS, MOST_VARIABLES, check_count
from planner.model.mdp import LocatedExpr
from planner.model.variables import BOOL, Finite, Variable
from planner.runtime.errors import Position

NONE = "none"
"""The value of a group in which no atom holds."""

_MOST_NESTED = 4  # draws within one variable's distribution, whose size doubles with each


class Encoding:
    """A group of exclusive atoms is one variable. If none of them may hold, that is its first value."""

    def __init__(self, problem: GroundProblem, at: Position) -> None:
        self._at, groups = at, exclusive_groups(problem)
        check_count(len(groups), MOST_VARIABLES, "state variables", at)
        self.states: list[Variable] = []
        self.places: dict[Atom, tuple[Variable, int]] = {}
        may_be_empty = _may_be_empty(problem, groups)
        for group in groups:
            has_none = group[0] in may_be_empty or len(group) == 1
            self.states.append(variable := _variable(group, has_none))
            self.places |= {atom: (variable, n) for n, atom in enumerate(group, has_none)}
        self.test, self.number = cache(self._test), cache(lambda x: build.number(x, at))
        self.kept = cache(lambda variable: Certain(Read(variable), at))
        self.certain = cache(lambda v, place: Certain(Const(v.domain.values[place]), at))
        self._mixtures: dict[tuple[object, ...], tuple[Sequence[Fraction], Expr]] = {}
        # Actions share the hidden variables, which tell the outcomes of their draws.
        widest = max([len(draw) for a in problem.actions for draw in a.effect.draws], default=1)
        self._hidden = cache(lambda n: Variable(f"outcome {n + 1}", Finite(range(widest))))
        self._is_drawn = cache(lambda v, n: build.call("==", [Read(v), Const(n)], at))

    def step(self, action: GroundAction) -> tuple[dict[Variable, Expr], Expr]:
        """The distributions of the hidden variables and next values that the action sets, and its
        reward. A draw that concerns only one variable is made within that one's distribution."""
        effect, changes = action.effect, self._by_variable(action.effect.changes)
        owners: dict[int, Variable | None] = {}
        for variable, own in changes.items():
            draws = {draw: None for change in own for draw, _ in change.outcomes}
            for draw in draws:
                owners[draw] = None if draw in owners or len(draws) > _MOST_NESTED else variable
        for payment in effect.payments:
            for draw, _ in payment.outcomes:
                if draw in owners:
                    owners[draw] = None
        hidden: dict[int, Variable] = {}
        for draw in sorted(owners):
            if owners[draw] is None:
                hidden[draw] = self._hidden(len(hidden))
        drawn = {variable: self._outcome(effect, draw, hidden) for draw, variable in hidden.items()}
        before = required(action.precondition)
        for variable, own in changes.items():
            drawn[variable.primed] = self._next(variable, own, effect, hidden, before)
        terms = []
        for condition, outcomes, reward in effect.payments:
            if unseen := tuple([outcome for outcome in outcomes if outcome[0] not in hidden]):
                reward *= effect.chance(unseen)
            test = self._when(condition, outcomes, hidden)
            terms.append(build.cases([(test, self.number(reward))], ZERO))
        return drawn, build.call("+", terms, action.at)

    def first_draws(self, initial: Effect) -> dict[Variable, LocatedExpr]:
        """Variables that share a draw are drawn one after another, each given the earlier ones."""
        draws: dict[Variable, Expr] = {state: self.certain(state, 0) for state in self.states}
        changes = self._by_variable(initial.changes)
        scopes = [{v, *[d for c in own for d, _ in c.outcomes]} for v, own in changes.items()]
        for scope in [x for x in scopes if len(x) == 1] + connected(
            x for x in scopes if len(x) > 1
        ):
            variables = [variable for variable in changes if variable in scope]
            numbers = sorted(draw for draw in scope if isinstance(draw, int))
            joint = defaultdict[tuple[int, ...], Fraction](Fraction)
            choices = [[(d, n) for n, p in enumerate(initial.draws[d]) if p] for d in numbers]
            for count, outcomes in enumerate(itertools.product(*choices)):
                check_count(count, MOST_ELEMENTS, "joint outcomes in :init", self._at)
                row = (self._first_place(changes[variable], outcomes) for variable in variables)
                joint[tuple(row)] += initial.chance(outcomes)
            for count, variable in enumerate(variables, 1):
                draws[variable] = self._conditional(variables[:count], joint)
        return {variable: LocatedExpr(draw, self._at) for variable, draw in draws.items()}

    def _outcome(self, effect: Effect, draw: int, hidden: Mapping[int, Variable]) -> Expr:
        """A hidden variable is random only where its draw matters, which saves listing outcomes."""
        values = [self.certain(hidden[draw], n) for n in range(len(effect.draws[draw]))]
        parts: list[Change | Payment] = [*effect.changes, *effect.payments]
        users = [(x.condition, x.outcomes) for x in parts if draw in dict(x.outcomes)]
        (first, outcomes), others = users[0], [set(conjuncts(test)) for test, _ in users[1:]]
        common = (part for part in conjuncts(first) if all(part in each for each in others))
        outer = tuple(outcome for outcome in outcomes if outcome[0] < draw)
        test = self._when(junction(True, common), outer, hidden)
        return build.cases([(test, self._mixture(effect.draws[draw], values))], values[0])

    def _first_place(self, changes: Sequence[Change], outcomes: Outcomes) -> int:
        added = (c.atom for c in changes if all(outcome in outcomes for outcome in c.outcomes))
        return next((self.places[atom][1] for atom in added), 0)

    def _conditional(
        self, variables: Sequence[Variable], joint: Mapping[tuple[int, ...], Fraction]
    ) -> Expr:
        """The distribution of the last variable, given the others."""
        first, rest = variables[0], defaultdict[int, dict[tuple[int, ...], Fraction]](dict)
        for row, chance in joint.items():
            rest[row[0]][row[1:]] = chance
        if variables[1:]:
            cases = {n: self._conditional(variables[1:], part) for n, part in rest.items()}
            return build.override(first, cases, self.certain(variables[-1], 0))
        chances = [sum(part.values()) / sum(joint.values(), Fraction(0)) for part in rest.values()]
        return self._mixture(chances, [self.certain(first, n) for n in rest])

    def _by_variable(self, changes: Sequence[Change]) -> dict[Variable, list[Change]]:
        """Adds come first, as an atom that is both added and deleted ends up true."""
        found: dict[Variable, list[Change]] = {}
        for change in sorted(changes, key=attrgetter("adds"), reverse=True):
            found.setdefault(self.places[change.atom][0], []).append(change)
        return found

    def _test(self, condition: Condition) -> Expr:
        if not isinstance(condition, Literal):
            parts = list(map(self.test, condition.parts))
            return build.call("and" if condition.is_and else "or", parts, self._at)
        if not condition.holds:
            return build.call("not", [self.test(Literal(condition.atom, True))], self._at)
        variable, place = self.places[condition.atom]
        read, value = self.kept(variable).value, self.certain(variable, place).value
        return read if variable.domain is BOOL else build.call("==", [read, value], self._at)

    def _when(
        self, condition: Condition, outcomes: Outcomes, hidden: Mapping[int, Variable]
    ) -> Expr:
        test = self.test(condition)
        drawn = outcomes and [self._is_drawn(hidden[d], n) for d, n in outcomes if d in hidden]
        return build.call("and", [*drawn, test], self._at) if drawn else test

    def _mixture(self, chances: Sequence[Fraction], results: Sequence[Expr]) -> Expr:
        """The actions of a schema mostly share one list of chances, and often their results."""
        if (key := (id(chances), *results)) not in self._mixtures:
            self._mixtures[key] = chances, self._mixed(chances, results)
        return self._mixtures[key][1]

    def _mixed(self, chances: Sequence[Fraction], results: Sequence[Expr]) -> Expr:
        weights = defaultdict[Expr, Fraction](Fraction)
        for chance, result in zip(chances, results, strict=False):
            if chance:
                weights[result] += chance
        if len(weights) == 1:
            return next(iter(weights))
        numbers = tuple(map(self.number, weights.values()))
        return Categorical(tuple(weights), numbers, False, self._at)

    def _next(
        self,
        variable: Variable,
        changes: Sequence[Change],
        effect: Effect,
        hidden: Mapping[int, Variable],
        before: Mapping[Atom, bool],
    ) -> Expr:
        for change in changes:
            for draw, _ in change.outcomes:
                if draw not in hidden:
                    chances, results = effect.draws[draw], []
                    for number in range(len(chances)):
                        rest = _given(changes, draw, number)
                        results.append(self._next(variable, rest, effect, hidden, before))
                    return self._mixture(chances, results)
        cases = []
        for condition, outcomes, atom, adds in changes:
            test = self._when(condition, outcomes, hidden)
            if not (adds or variable.domain is BOOL or before.get(atom)):
                test = build.call("and", [test, self.test(Literal(atom, True))], self._at)
            if adds or not variable.atoms[0]:  # or else each delete comes with an add
                cases.append((test, self.certain(variable, self.places[atom][1] * adds)))
        return build.cases(cases, self.kept(variable))


def _given(changes: Sequence[Change], draw: int, number: int) -> list[Change]:
    """The changes that are left once the draw has this outcome."""
    left = []
    for condition, outcomes, atom, adds in changes:
        if (others := dict(outcomes)).pop(draw, number) == number:
            left.append(Change(condition, tuple(others.items()), atom, adds))
    return left


def _may_be_empty(problem: GroundProblem, groups: Sequence[Sequence[Atom]]) -> set[Atom]:
    """The first atom of each group in which, at times, no atom may hold."""
    firsts = {atom: group[0] for group in groups for atom in group}
    found = set(firsts.values()) - {
        firsts[c.atom] for c in problem.initial.changes if not c.outcomes
    }
    for changes in (action.effect.changes for action in problem.actions):
        for delete in (c for c in changes if not c.adds and firsts[c.atom] not in found):
            adds = (c for c in changes if c.adds and firsts[c.atom] == firsts[delete.atom])
            if not any(follows_from(add, delete) for add in adds):
                found.add(firsts[delete.atom])
    return found


def _variable(group: Sequence[Atom], has_none: bool) -> Variable:
    """The name has `_` for each argument that varies, as in `on(b1,_)`. If the atoms differ in
    just one argument, that is the value, and else the whole atom is."""
    atoms = ("",) * has_none + tuple(map(shown, group))
    if len(group) == 1:
        return Variable(atoms[1], BOOL, atoms)
    patterns = [
        tuple(names[0] if len(set(names)) == 1 else "_" for names in zip(*own, strict=True))
        for _, own in itertools.groupby(group, lambda atom: atom[0])
    ]
    values = atoms[has_none:]
    if len(patterns) == 1 and patterns[0].count("_") == 1:
        values = tuple(atom[patterns[0].index("_")] for atom in group)
    if NONE in values:
        values = tuple(f"({' '.join(atom)})" for atom in group)
    return Variable("|".join(map(shown, patterns)), Finite((NONE,) * has_none + values), atoms)
