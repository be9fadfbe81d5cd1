"""A belief over real states is the functional that takes expectations under it.

So it needs no density, which it lacks if a clipped or certain move piles mass on a point or a line.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from typing import NamedTuple

from planner._kernel import NotClosed
from planner.diagrams.xadd.atoms import Terms, constant_of
from planner.diagrams.xadd.manager import Xadd, XaddManager, equal, negation
from planner.formats.beliefs import Marginal, Mixture
from planner.model.variables import Variable
from planner.pomdp.real.sensor import has_linear_tests, slope

_LONG = 2**80  # a denominator


class Belief(NamedTuple):
    expect: Callable[[Xadd], Xadd]  # keeps the variables that are not of the state
    key: Hashable | None = None  # equal only for equal beliefs


def shortened(manager: XaddManager, f: Xadd) -> Xadd:
    """With long constant leaves rounded to doubles, or fractions would grow with every step."""

    def of_leaf(terms: Terms) -> Xadd:
        x = constant_of(terms)
        is_long = x and x.denominator > _LONG and float(x)
        return manager.constant(Fraction(is_long)) if is_long else manager.store.polynomial(terms)

    has_long = any(not isinstance(p, float) and len(p) == 1 and p[0][1] > _LONG for p in f.leaves())
    return manager.map_leaves(f, of_leaf) if has_long else f


class Beliefs:
    def __init__(self, manager: XaddManager, states: Sequence[Variable], t: Variable) -> None:
        """`t` is a real variable that nothing else is using."""
        self._manager, self._states, self._t = manager, states, t
        self._reals = [state for state in states if state.is_real]
        self._copies = {s: Variable(s.name, s.domain) for s in states if not s.is_real}

    def of_mixture(self, mixture: Mixture) -> Belief:
        def expect(f: Xadd) -> Xadd:
            total = self._manager.zero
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
        manager = self._manager
        uniform = {
            s: [manager.constant(Fraction(1, len(s.domain)))] * len(s.domain) for s in self._copies
        }

        def direct(f: Xadd) -> Xadd:
            total = manager.zero
            if not density.same_as(0):
                total = manager.integrate(
                    manager.substitute(f * density, {}, uniform), self._reals[0]
                )
            for x, mass in atoms.items():
                there = manager.substitute(f, dict.fromkeys(self._reals, manager.constant(x)))
                total += manager.substitute(there * mass, {}, uniform)
            return total

        flat = [repr(f.flatten()) for f in (density, *atoms.values())]
        return Belief(direct, (*atoms, *flat))

    def _parts(self, expect: Callable[[Xadd], Xadd]) -> tuple[Xadd, dict[Fraction, Xadd]]:
        """Both are functions of the finite variables too, against their uniform distribution."""
        manager, same = self._manager, self._manager.one
        for state, copy in self._copies.items():
            positions = list(map(Fraction, range(len(state.domain))))
            pair = manager.by_value(state, positions), manager.by_value(copy, positions)
            same = same * equal(*pair) * len(positions)
        renaming = {copy: manager.indicators(state) for state, copy in self._copies.items()}

        def renamed(f: Xadd, value: Xadd) -> Xadd:
            return shortened(manager, manager.substitute(f, {self._t: value}, renaming))

        if not self._reals:
            return manager.zero, {Fraction(0): renamed(expect(same), manager.zero)}
        x, t = manager.real(self._reals[0]), manager.real(self._t)
        cumulative = expect(same * t.at_least(x))
        if manager.atoms_of(cumulative) or not has_linear_tests(cumulative):
            raise NotClosed
        breaks = sorted({_root(terms) for terms, _ in cumulative.flatten()[0]})
        pieces = []
        for low, high in itertools.pairwise([breaks[0] - 1, *breaks, breaks[-1] + 1]):
            with manager.within({self._t: ((2 * low + high) / 3, (low + 2 * high) / 3)}):
                pieces.append(cumulative * 1)
        jumps = {
            place: renamed(after - before, manager.constant(place))
            for place, (before, after) in zip(breaks, itertools.pairwise(pieces), strict=True)
        }
        atoms = {place: jump for place, jump in jumps.items() if not jump.same_as(0)}
        return renamed(slope(manager, cumulative, self._t), x), atoms

    def _averaged(self, f: Xadd, variable: Variable, marginal: Marginal) -> Xadd:
        manager = self._manager
        if not variable.is_real:
            chances = [marginal.get((i, i), 0) for i in range(len(variable.domain))]
            return manager.substitute(f, {}, {variable: list(map(manager.constant, chances))})
        x, total = manager.real(variable), manager.zero
        for (low, high), chance in marginal.items():
            if low == high:
                total += manager.substitute(f, {variable: manager.constant(low)}) * chance
            else:
                inside = x.exceeds(low) * negation(x.at_least(high))
                total += manager.integrate(f * inside, variable) * (chance / (high - low))
        return total


def _root(terms: Terms) -> Fraction:
    parts = {len(term) > 2: Fraction(*term[:2]) for term in terms}
    return -parts.get(False, Fraction(0)) / parts[True]
