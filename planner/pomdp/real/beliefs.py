"""A belief over real states is the functional that takes expectations under it.

So it needs no density, which it lacks if a clipped or certain move piles mass on a point or a line.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from fractions import Fraction
from typing import NamedTuple

from planner._kernel import NotClosed
from planner.diagrams.xadd.manager import Xadd, XaddManager, closed, equal, negation
from planner.diagrams.xadd.polynomial import Polynomial, constant_of
from planner.formats.beliefs import Marginal, Mixture
from planner.model.mdp import Model
from planner.model.variables import Number, Real, Variable

_LONG = 2**80  # a fraction with a larger denominator is rounded


class Belief(NamedTuple):
    expect: Callable[[Xadd], Xadd]  # keeps the variables that are not of the state
    key: Hashable | None = None  # equal only for equal beliefs


def shortened(manager: XaddManager, f: Xadd) -> Xadd:
    """Round long constant leaves to doubles, or fractions would grow with every step."""

    def of_leaf(terms: Polynomial) -> Xadd:
        x = constant_of(terms)
        is_long = x and x.denominator > _LONG and float(x)
        return manager.constant(Fraction(is_long)) if is_long else manager.store.polynomial(terms)

    has_long = any(not isinstance(p, float) and len(p) == 1 and p[0][1] > _LONG for p in f.leaves())
    return manager.map_leaves(f, of_leaf) if has_long else f


def slope(manager: XaddManager, f: Xadd, variable: Variable) -> Xadd:
    """The derivative of `f` by the variable, within each piece."""
    number = manager.number(variable)

    def of_leaf(terms: Polynomial) -> Xadd:
        total = manager.zero
        for top, bottom, *flat in terms:
            powers = dict(zip(flat[::2], flat[1::2], strict=True))
            if exponent := powers.get(number):
                powers[number] -= 1
                rest = [x for pair in powers.items() if pair[1] for x in pair]
                total += manager.store.polynomial(((top, bottom, *rest),)) * exponent
        return total

    return manager.map_leaves(f, of_leaf)


def has_linear_tests(f: Xadd) -> bool:
    return all(sum(term[3::2]) <= 1 for terms, _ in f.flatten()[0] for term in terms)


class Beliefs:
    """Makes the beliefs of one model, and takes means under them."""

    def __init__(self, manager: XaddManager, model: Model) -> None:
        self._manager, self._t = manager, Variable("the state", Real())
        self._states = states = model.states
        # These stand for values of the finite observations, and for one of the real reading.
        self.observed = [Variable(o.name, o.domain) for o in model.observations if not o.is_real]
        self.reading, self._spare = Variable("the reading", Real()), list[Variable]()
        self._at = model.dynamics[model.observations[0]].at
        self._reals = [state for state in states if state.is_real]
        self._copies = {s: Variable(s.name, s.domain) for s in states if not s.is_real}

    @contextmanager
    def spare_reading(self) -> Iterator[Variable]:
        """Lend a real variable. A belief that follows several exact readings needs one for each."""
        u = self._spare.pop() if self._spare else Variable("an earlier reading", Real())
        try:
            yield u
        finally:
            self._spare.append(u)

    def integrating(self) -> AbstractContextManager[None]:
        return closed("integrate over a real variable under a belief", self._at)

    def mean(self, f: Xadd, belief: Belief) -> Number:
        with self.integrating():
            return self._manager.at(belief.expect(f), {})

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
        """Make a belief. With at most one real variable, it becomes a density and some point
        masses, so that using it does not take longer with each step that led to it."""
        if len(self._reals) > 1:
            return Belief(expect)
        try:
            density, atoms = self._parts(expect)
        except NotClosed:
            return Belief(expect)
        manager, sizes = self._manager, {state: len(state.domain) for state in self._copies}
        uniform = {s: [manager.constant(Fraction(1, n))] * n for s, n in sizes.items()}

        def direct(f: Xadd) -> Xadd:
            total = manager.zero
            if not density.same_as(0):
                averaged = manager.substitute(f * density, {}, uniform)
                total = manager.integrate(averaged, self._reals[0])
            for x, mass in atoms.items():
                there = manager.substitute(f, dict.fromkeys(self._reals, manager.constant(x)))
                total += manager.substitute(there * mass, {}, uniform)
            return total

        flat = [repr(f.flatten()) for f in (density, *atoms.values())]
        return Belief(direct, (*atoms, *flat))

    def _parts(self, expect: Callable[[Xadd], Xadd]) -> tuple[Xadd, dict[Fraction, Xadd]]:
        """The density and the point masses, as densities in the finite variables too."""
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


def _root(terms: Polynomial) -> Fraction:
    parts = {len(term) > 2: Fraction(*term[:2]) for term in terms}
    return -parts.get(False, Fraction(0)) / parts[True]
