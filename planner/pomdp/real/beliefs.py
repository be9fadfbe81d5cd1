"""A belief over real states is the functional that takes expectations under it.

So it needs no density, which it lacks if a clipped or certain move piles mass on a point or a line.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from typing import NamedTuple

from planner._kernel import NotClosed
from planner.diagrams.xadd.atoms import Terms, constant_of
from planner.diagrams.xadd.manager import Calculus, Xadd, equal, negation
from planner.formats.beliefs import Marginal, Mixture
from planner.model.variables import Variable
from planner.pomdp.real.sensor import has_linear_tests, slope

_LONG = 2**80  # a denominator


class Belief(NamedTuple):
    expect: Callable[[Xadd], Xadd]  # keeps the variables that are not of the state
    key: Hashable | None = None  # equal only for equal beliefs


def shortened(calculus: Calculus, f: Xadd) -> Xadd:
    """With long constant leaves rounded to doubles, or fractions would grow with every step."""

    def of_leaf(terms: Terms) -> Xadd:
        x = constant_of(terms)
        is_long = x and x.denominator > _LONG and float(x)
        return calculus.constant(Fraction(is_long)) if is_long else calculus.store.polynomial(terms)

    has_long = any(not isinstance(p, float) and len(p) == 1 and p[0][1] > _LONG for p in f.leaves())
    return calculus.map_leaves(f, of_leaf) if has_long else f


class Beliefs:
    def __init__(self, calculus: Calculus, states: Sequence[Variable], t: Variable) -> None:
        """`t` is a real variable that nothing else is using."""
        self._calculus, self._states, self._t = calculus, states, t
        self._reals = [state for state in states if state.is_real]
        self._copies = {s: Variable(s.name, s.domain) for s in states if not s.is_real}

    def of_mixture(self, mixture: Mixture) -> Belief:
        def expect(f: Xadd) -> Xadd:
            total = self._calculus.zero
            for weight, marginals in mixture:
                case = f
                for variable, marginal in zip(self._states, marginals, strict=True):
                    case = self._averaged(case, variable, marginal)
                total += case * weight
            return total

        return self.condensed(expect)

    def condensed(self, expect: Callable[[Xadd], Xadd]) -> Belief:
        """With at most one real variable, a belief is a density and some points. It then does not
        take longer to use with each step that led to it."""
        if len(self._reals) > 1:
            return Belief(expect)
        try:
            density, atoms = self._parts(expect)
        except NotClosed:
            return Belief(expect)
        calculus = self._calculus
        uniform = {
            s: [calculus.constant(Fraction(1, len(s.domain)))] * len(s.domain) for s in self._copies
        }

        def direct(f: Xadd) -> Xadd:
            total = calculus.zero
            if not density.same_as(0):
                total = calculus.integrate(
                    calculus.substitute(f * density, {}, uniform), self._reals[0]
                )
            for x, mass in atoms.items():
                there = calculus.substitute(f, dict.fromkeys(self._reals, calculus.constant(x)))
                total += calculus.substitute(there * mass, {}, uniform)
            return total

        flat = [repr(f.flatten()) for f in (density, *atoms.values())]
        return Belief(direct, (*atoms, *flat))

    def _parts(self, expect: Callable[[Xadd], Xadd]) -> tuple[Xadd, dict[Fraction, Xadd]]:
        """Both are functions of the finite variables too, against their uniform distribution."""
        calculus, same = self._calculus, self._calculus.one
        for state, copy in self._copies.items():
            positions = list(map(Fraction, range(len(state.domain))))
            pair = calculus.by_value(state, positions), calculus.by_value(copy, positions)
            same = same * equal(*pair) * len(positions)
        renaming = {copy: calculus.indicators(state) for state, copy in self._copies.items()}

        def renamed(f: Xadd, value: Xadd) -> Xadd:
            return shortened(calculus, calculus.substitute(f, {self._t: value}, renaming))

        if not self._reals:
            return calculus.zero, {Fraction(0): renamed(expect(same), calculus.zero)}
        x, t = calculus.real(self._reals[0]), calculus.real(self._t)
        cumulative = expect(same * t.at_least(x))
        if calculus.atoms_of(cumulative) or not has_linear_tests(cumulative):
            raise NotClosed
        breaks = sorted({_root(terms) for terms, _ in cumulative.flatten()[0]})
        pieces = []
        for low, high in itertools.pairwise([breaks[0] - 1, *breaks, breaks[-1] + 1]):
            with calculus.within({self._t: ((2 * low + high) / 3, (low + 2 * high) / 3)}):
                pieces.append(cumulative * 1)
        jumps = {
            place: renamed(after - before, calculus.constant(place))
            for place, (before, after) in zip(breaks, itertools.pairwise(pieces), strict=True)
        }
        atoms = {place: jump for place, jump in jumps.items() if not jump.same_as(0)}
        return renamed(slope(calculus, cumulative, self._t), x), atoms

    def _averaged(self, f: Xadd, variable: Variable, marginal: Marginal) -> Xadd:
        calculus = self._calculus
        if not variable.is_real:
            chances = [marginal.get((i, i), 0) for i in range(len(variable.domain))]
            return calculus.substitute(f, {}, {variable: list(map(calculus.constant, chances))})
        x, total = calculus.real(variable), calculus.zero
        for (low, high), chance in marginal.items():
            if low == high:
                total += calculus.substitute(f, {variable: calculus.constant(low)}) * chance
            else:
                inside = x.exceeds(low) * negation(x.at_least(high))
                total += calculus.integrate(f * inside, variable) * (chance / (high - low))
        return total


def _root(terms: Terms) -> Fraction:
    parts = {len(term) > 2: Fraction(*term[:2]) for term in terms}
    return -parts.get(False, Fraction(0)) / parts[True]
