"""Turn the expressions of a family of actions into terms over the state, the action and the draws.

A draw becomes an axis that numbers its outcomes, with a term for their probabilities. The drawn
variable is then an ordinary term that reads this axis.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from planner.compiler.arrays.exact import Exact
from planner.compiler.arrays.grid import Grid, Places, checked_shares
from planner.compiler.arrays.terms import Term, Terms
from planner.diagrams.manager import Budget
from planner.model import build, operators, rounding
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    MemberDraw,
    Read,
    Switch,
    Undefined,
)
from planner.model.mdp import LocatedExpr
from planner.model.variables import BOOL, Finite, Kind, Value, Variable

_SMALL_AXIS = 4096  # values; a chain of cases on one such axis becomes a table


class Unsupported(Exception):
    """The model cannot be compiled to arrays. The text says why."""


class _Drawn(NamedTuple):
    """A distribution as its value, and the probabilities of its draw and of those nested in it."""

    value: Term
    chances: Sequence[Term] = ()


def first_code(variable: Variable) -> int:
    """A variable's code is its value if that is from a range, and else the value's position."""
    domain = variable.domain
    return int(domain.values[0]) if domain.is_range else 0


class Lowering:
    """Lowers expressions in which the variables of `codes` are given, and the others drawn."""

    def __init__(
        self,
        terms: Terms,
        codes: Mapping[Variable, Term],
        dynamics: Mapping[Variable, LocatedExpr],
        names: dict[str, int],
        budget: Budget,
    ) -> None:
        """`names` numbers the named values, and grows."""
        self.draws: dict[Term, Term] = {}  # the probabilities for each axis of outcomes
        self.intermediates: list[tuple[Variable, Term]] = []  # with their codes, as they were met
        self._terms, self._dynamics, self._names, self._budget = terms, dynamics, names, budget
        self._given, self._codes = codes, dict[Variable, Term | None](codes)
        self._done: dict[Expr, Term] = {}

    def code(self, variable: Variable, distribution: Expr | None = None) -> Term:
        """The variable's code. That of a drawn variable may lie outside its type."""
        if variable not in self._codes:
            self._codes[variable] = None
            distribution = distribution or self._dynamics[variable].expression
            axes, (value, chances) = self._lowered(distribution, variable)
            self.draws |= zip(axes, chances, strict=True)
            self._codes[variable] = value
            self.intermediates.append((variable, value))
        if (code := self._codes[variable]) is None:
            raise Unsupported("its draws form a cycle")
        return code

    def _lowered(self, distribution: Expr, variable: Variable) -> tuple[list[Term], _Drawn]:
        """The draw with its axes. One that reads only given variables serves all families alike."""
        terms, inputs = self._terms, frozenset((v, self._given.get(v)) for v in distribution.reads)
        is_given, key = all(code for _, code in inputs), (distribution, variable, inputs)
        if not (is_given and key in terms.lowered):
            widths = self._widths(distribution)
            axes = [terms.axis((variable, depth), 0, n - 1) for depth, n in enumerate(widths)]
            terms.lowered[key] = axes, self._distribution(distribution, variable, axes)
        found: tuple[list[Term], _Drawn] = terms.lowered[key]
        return found

    def of(self, e: Expr) -> Term:
        if (known := self._done.get(e)) is None:
            known = self._done[e] = self._of(e)
        return known

    def _of(self, e: Expr) -> Term:
        terms = self._terms
        match e:
            case Const(value):
                return terms.constant(self._number(value))
            case MemberDraw():
                return self._value(e.shared, self.code(e.shared, e.distribution))
            case Read(variable):
                return self._value(variable, self.code(variable))
            case Cases() | Switch():
                return self._chosen(e)
            case Call("and" | "or" as name, operands):
                return self._logical(name, list(map(self.of, operands)))
            case Call() if rounding.needs_exactness(e):
                rewritten = rounding.in_integers(e)
                return self.of(rewritten) if rewritten else self._exact(e)
            case Call(name, operands):
                return self._call(name, list(map(self.of, operands)))
        assert isinstance(e, Undefined)
        return terms.undefined

    def _chosen(self, e: Cases | Switch) -> Term:
        """A choice that reads only given variables, such as a rule's, serves all families alike."""
        inputs = frozenset((v, self._given.get(v)) for v in e.reads)
        known = self._terms.lowered if all(code for _, code in inputs) else {}
        if (key := (e, inputs)) not in known:
            known[key] = self._branched(e, lambda x: _Drawn(self.of(x)), ()).value
        found: Term = known[key]
        return found

    def _number(self, value: Value) -> float:
        is_named = isinstance(value, str)
        return self._names.setdefault(str(value), len(self._names)) if is_named else float(value)

    def _value(self, variable: Variable, code: Term) -> Term:
        if variable.domain.is_range or variable.domain == BOOL:
            return code
        return self._terms.table(
            code, np.array(list(map(self._number, variable.domain.values)), float)
        )

    def _place(self, variable: Variable) -> Term:
        return self._terms.linear([(self.code(variable), 1)], -first_code(variable))

    def _call(self, name: str, operands: list[Term]) -> Term:
        terms, x, y = self._terms, operands[0], operands[-1]
        match name:
            case "<=" | "<" | ">=" | ">":
                sign = 1 if "<" in name else -1
                excess = terms.linear([(x, sign), (y, -sign)], "=" not in name)
                return terms.call("at_most_zero", [excess])
            case "==" | "!=":
                equal = terms.call("is_zero", [terms.linear([(x, 1), (y, -1)])])
                return equal if name == "==" else terms.call("not", [equal])
            case "floor" | "ceil" | "round" | "round_even":
                return x  # which is whole, as it needed no exactness
            case "*":
                return reduce(lambda a, b: terms.call("*", [a, b]), operands)
        return terms.call(name, operands)

    def _logical(self, name: str, operands: list[Term]) -> Term:
        """An operand can be at fault only where those before it leave the result open."""
        terms = self._terms
        if not any(operand.may_fail for operand in operands):
            return terms.call(name, operands)
        result = operands[-1]
        for operand in reversed(operands[:-1]):
            cases = [result, terms.zero] if name == "and" else [terms.one, result]
            result = terms.choice("if", operand, cases)
        return result

    def _exact(self, e: Expr, target: Variable | None = None, rounded: Term | None = None) -> Term:
        """The expression without rounding. With its `rounded` term, only where that is in doubt."""
        inputs: dict[Expr | Variable, Term] = {}
        seen: set[Expr] = set()

        def gather(x: Expr) -> None:
            if x in seen or isinstance(x, Const | Undefined):
                return
            seen.add(x)
            if x is not e and not rounding.is_rounded(x):
                inputs[x] = self.of(x)
            elif isinstance(x, MemberDraw):
                self.of(x)
                inputs[x.shared] = self._place(x.shared)
                return
            elif isinstance(x, Read | Switch):
                inputs[x.variable] = self._place(x.variable)
            for part in () if x in inputs else self._parts(x):
                gather(part)

        gather(e)
        is_whole = bool(target) or not rounding.is_rounded(e)
        most = len(target.domain) - 1 if target else 1 if e.kind is Kind.BOOL else math.inf
        exact = Exact(e, tuple(inputs), is_whole, (0 if most < math.inf else -most, most), target)
        if not inputs:
            return self._terms.constant(exact.at(()))
        if rounded:
            return self._terms.call("weight", [rounded, *inputs.values()], exact)
        return self._terms.call("exact", list(inputs.values()), exact)

    def _parts(self, e: Expr) -> Sequence[Expr]:
        if isinstance(e, Cases):
            return [*[test for test, _ in e.cases], *build.results(e)]
        return e.operands if isinstance(e, Call) else self._branches(e)

    def _branches(self, e: Expr) -> Sequence[Expr]:
        """The results of cases or of a switch. Of the action, only this family's count."""
        if not isinstance(e, Switch):
            return build.results(e)
        return list(map(e.case, self._places(e.variable)))

    def _places(self, variable: Variable) -> range:
        if code := self._given.get(variable):
            return range(
                int(code.low) - first_code(variable), int(code.high) - first_code(variable) + 1
            )
        return range(len(variable.domain))

    def _branched(
        self, e: Cases | Switch, lower: Callable[[Expr], _Drawn], axes: Sequence[Term]
    ) -> _Drawn:
        terms, branches = self._terms, self._branches(e)
        if isinstance(e, Cases):
            tests = [self.of(test) for test, _ in e.cases]
            *results, drawn = list(map(lower, branches))
            for test, result in zip(tests[::-1], results[::-1], strict=True):
                drawn = self._either("if", test, [result, drawn], axes)
        else:
            place, first = self._place(e.variable), self._places(e.variable).start
            numbers: dict[Expr, int] = {}
            index = np.array([numbers.setdefault(x, len(numbers)) for x in branches], float)
            drawn = self._either(
                "select", terms.table(place, index, first), list(map(lower, numbers)), axes
            )
        # A table shows whether a case that is at fault, such as a bad index, is ever taken.
        if len(read := drawn.value.axes) != 1 or not drawn.value.may_fail:
            return drawn
        (axis,) = read
        if axis.size > _SMALL_AXIS:
            return drawn
        entries = Grid([axis], self._budget).flat(drawn.value)
        return drawn._replace(value=terms.table(axis, entries, int(axis.low)))

    def _either(
        self, operator: str, index: Term, cases: Sequence[_Drawn], axes: Sequence[Term]
    ) -> _Drawn:
        """One of several distributions. They share their axes, as only one of them is drawn."""
        terms, chances = self._terms, []
        if other := next((x for x in cases if x.chances and x.value is not terms.undefined), None):
            # A fault in the probabilities leaves the value free to be an axis.
            faulty = _Drawn(other.value, [terms.undefined])
            cases = [faulty if case.value is terms.undefined else case for case in cases]
        for depth in range(max(len(case.chances) for case in cases)):
            first = terms.call("is_zero", [axes[depth]])
            each = [case.chances[depth] if depth < len(case.chances) else first for case in cases]
            chances.append(terms.choice(operator, index, each))
        return _Drawn(terms.choice(operator, index, [case.value for case in cases]), chances)

    def _widths(self, e: Expr) -> list[int]:
        """The most outcomes of a draw, for each depth to which draws are nested."""
        level, widths = [e], []
        while draws := list(self._draws_in(level)):
            widths.append(max(len(x.outcomes) if isinstance(x, Categorical) else 2 for x in draws))
            level = [outcome for x in draws if isinstance(x, Categorical) for outcome in x.outcomes]
        return widths

    def _draws_in(self, waiting: list[Expr]) -> Iterator[Expr]:
        seen = set()
        while waiting:
            if isinstance(e := waiting.pop(), Categorical | Bernoulli):
                yield e
            elif not isinstance(e, Certain) and e not in seen:
                seen.add(e)
                waiting += self._branches(e)

    def _distribution(self, e: Expr, target: Variable, axes: Sequence[Term]) -> _Drawn:
        terms = self._terms
        match e:
            case Cases() | Switch():
                return self._branched(e, lambda x: self._distribution(x, target, axes), axes)
            case Certain(value):
                return _Drawn(self._code_of(value, target))
            case Bernoulli(probability):
                chance = self._weight(probability)
                weights = [terms.call("+", [terms.one, terms.call("neg", [chance])]), chance]
                sides = [_Drawn(self._code_of(Const(side), target)) for side in (False, True)]
                return self._drawn(sides, weights, False, axes)
            case Categorical() if drawn := self._constant(e, target, axes[0]):
                return drawn
            case Categorical(outcomes, listed, normalise):
                cases = [self._distribution(x, target, axes[1:]) for x in outcomes]
                return self._drawn(cases, list(map(self._weight, listed)), normalise, axes)
            case Undefined():
                return _Drawn(terms.undefined)
        raise Unsupported("it has a real draw")

    def _constant(self, e: Categorical, target: Variable, outcome: Term) -> _Drawn | None:
        """A draw among integers with constant weights, which may be many. None for any other."""
        weights = [x.value for x in e.weights if isinstance(x, Const)]
        values = [
            x.value.value
            for x in e.outcomes
            if isinstance(x, Certain) and isinstance(x.value, Const)
        ]
        is_plain = e.kind is Kind.INT and target.domain.is_range and abs(first_code(target)) < 2**52
        if not (is_plain and len(values) == len(weights) == len(e.weights)):
            return None
        spare = 0, outcome.size - len(values)
        chances = checked_shares(np.pad(np.array(weights, float), spare), e.normalise)
        codes = np.pad(np.array(values, float), spare, "edge")
        codes[len(values) :] += np.arange(1, spare[1] + 1)  # so that neighbours stay a linear form
        return _Drawn(self._terms.table(outcome, codes), [self._terms.table(outcome, chances)])

    def _drawn(
        self, cases: list[_Drawn], weights: list[Term], normalise: bool, axes: Sequence[Term]
    ) -> _Drawn:
        outcome, spare = axes[0], axes[0].size - len(cases)
        if all(weight.operator == "constant" for weight in weights):
            numbers = np.array([weight.data for weight in weights] + [0.0] * spare)
            chance = self._terms.table(outcome, checked_shares(numbers, normalise))
        else:
            chance = self._terms.call("shares", [outcome, *weights], normalise)
        value, nested = self._either("select", outcome, cases + cases[-1:] * spare, axes[1:])
        return _Drawn(value, [chance, *nested])

    def _weight(self, e: Expr) -> Term:
        term = self.of(e)
        is_exact = term.operator == "constant" and isinstance(e, Const)
        return term if is_exact or e.kind is not Kind.REAL else self._exact(e, rounded=term)

    def _code_of(self, e: Expr, target: Variable) -> Term:
        terms, domain, first = self._terms, target.domain, first_code(target)
        assert isinstance(domain, Finite)
        match e:
            case Const(value):
                place = operators.position(domain, operators.unrounded(value))
                return terms.undefined if place is None else terms.constant(first + place)
            case Read(variable) if variable.domain is domain or variable.domain == domain:
                return self.code(variable)
            case _ if rounding.is_rounded(e) or domain.kind is Kind.REAL:
                return terms.linear([(self._exact(e, target), 1)], first)
        if domain.is_range or domain == BOOL:
            return self.of(e)
        return terms.call("place", [self.of(e)], Places(tuple(map(self._number, domain.values))))
