"""One action as XADDs: its reward, its move, and the distribution of what is then seen.

A *weight* is a function of the state and of the draws that decide the next state, such as the
likelihood of a reading.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property, lru_cache

from planner._kernel import NotClosed
from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.diagrams.xadd.loading import detached
from planner.diagrams.xadd.manager import Xadd, equal, negation
from planner.model.variables import Number
from planner.pomdp.real.beliefs import Belief, Beliefs, has_linear_tests, shortened, slope
from planner.pomdp.real.measures import Measure, measure_of
from planner.solution.graph import Signal

_KERNELS_KEPT = 2048


class RealAction:
    """Takes expectations under one action, and updates beliefs and alpha functions by it."""

    def __init__(
        self, problem: HybridProblem, action: HybridAction, beliefs: Beliefs, discount: Number
    ) -> None:
        self._manager = manager = problem.manager
        self._beliefs, self._discount = beliefs, discount
        self._kernel = lru_cache(_KERNELS_KEPT)(self._kernel_of)
        self._network, self._transition = action.network, action.transition
        self._copies, self._t = beliefs.observed, beliefs.reading
        self._moves = negation(problem.terminal) * action.legal
        self.reward = problem.terminal.choose(0, action.legal.choose(action.reward, -math.inf))
        seen = action.readings.items()
        self.reading = next((value for o, value in seen if o.is_real), manager.zero)
        self._finite = [value for o, value in seen if not o.is_real]
        values, chances = action.transition
        tables = [f for each in chances.values() for f in each]
        self._kept = self._network.ancestry([*values.values(), *tables])

    def before(self, future: Xadd, weight: Xadd | None = None) -> Xadd:
        """The expectation of a function of the next state, times a weight."""
        moved = self._manager.substitute(future, *self._transition)
        return self._moves.choose(self._network.averaged(moved * weight if weight else moved), 0)

    def backup(self, future: Xadd) -> Xadd:
        """The reward plus the discounted `future`, which is a function of the current state."""
        return shortened(self._manager, self.reward + future * self._discount)

    def regress(self, signals: Sequence[Signal], alphas: Sequence[Xadd]) -> Xadd:
        """The value of the action if each signal is followed by its alpha function."""
        manager = self._manager
        regions: dict[Xadd, Xadd] = {}
        rest = manager.one
        for place in reversed(range(len(signals))):
            onwards = self.onwards(signals[place]) if place else manager.one
            regions[alphas[place]] = regions.get(alphas[place], manager.zero) + rest * onwards
            rest = negation(onwards)
        parts = [self.before(alpha, self.chance(region)) for alpha, region in regions.items()]
        return self.backup(sum(parts, manager.zero))

    def mass(self, belief: Belief, weight: Xadd) -> Number:
        return self._beliefs.mean(self.before(self._manager.one, weight), belief)

    def posterior(self, belief: Belief, weight: Xadd) -> Belief | None:
        """The next belief, given an event whose likelihood is `weight`; None if it is impossible."""
        if not (mass := self.mass(belief, weight)):
            return None
        factor = 1 / mass
        return self._beliefs.condensed(lambda f: belief.expect(self.before(f, weight)) * factor)

    def measures(self, belief: Belief, alpha: Xadd) -> dict[tuple[int, ...], Measure]:
        """For each value of the finite observations, the mean of the next alpha along the reading."""
        with self._beliefs.integrating():
            free, kernel = [*self._copies, self._t], self._kernel(alpha)
            finite, *banned = (detached(self._manager, belief.expect(f), free) for f in kernel)
            found = {}
            for positions in itertools.product(*[range(len(copy.domain)) for copy in self._copies]):
                found[positions] = measure_of(finite, positions)
                for each in banned:
                    found[positions] = found[positions].banned_on(measure_of(each, positions))
            return found

    def density(self, belief: Belief, cumulative: Xadd, x: Fraction, f: Xadd) -> Xadd:
        """The mean of `f` in the next state, times the density of the reading at `x`."""
        manager = self._manager
        with self._beliefs.spare_reading() as u:
            weight = manager.substitute(cumulative, {self._t: manager.real(u)})
            slopes = [slope(manager, belief.expect(self.before(g, weight)), u) for g in _parts(f)]
        finite, *banned = (manager.substitute(g, {u: manager.constant(x)}) for g in slopes)
        return sum((g.exceeds(0).choose(-math.inf, 0) for g in banned), finite)

    def chance(self, condition: Xadd) -> Xadd:
        """The probability of a condition on the observations, as a weight."""
        return self._network.averaged(condition, self._kept)

    @cached_property
    def cumulative(self) -> Xadd:
        """The weight of the event that the finite observations equal their copies, and that the
        reading is at most t."""
        condition = self._manager.real(self._t).at_least(self.reading)
        for copy, value in zip(self._copies, self._finite, strict=True):
            condition *= equal(value, self._network.compiler.read(copy))
        return self.chance(condition)

    def cumulative_for(self, positions: Sequence[int]) -> Xadd:
        f = self.cumulative
        for copy, position in zip(self._copies, positions, strict=True):
            f = self._manager.given(f, copy, position)
        return f

    def between(self, positions: Sequence[int], low: Fraction, high: Fraction) -> Xadd:
        """The weight of a reading in an open interval, or at a point."""
        if low == high:
            inside = equal(self.reading, low)
        else:
            inside = self.reading.exceeds(low) * negation(self.reading.at_least(high))
        return self.chance(math.prod(self._matches(positions), start=inside))

    def least_likelihood(self, positions: Sequence[int], low: Fraction, high: Fraction) -> Xadd:
        """A weight that the density of no reading in the open interval falls below."""
        manager, t = self._manager, self._manager.real(self._t)
        inside = t.exceeds(low) * negation(t.at_least(high))
        density = slope(manager, self.cumulative_for(positions), self._t)
        try:
            least = manager.max_out(inside.choose(density * -1, -math.inf), self._t) * -1
        except NotClosed:
            return manager.zero
        return least.without_annotations() if has_linear_tests(least) else manager.zero

    def onwards(self, signal: Signal) -> Xadd:
        """1 where the observations are those of this signal, or come after them."""
        start: Number = signal.start
        condition = self.reading.exceeds(start) if signal.is_open else self.reading.at_least(start)
        matches = self._matches(signal.positions)
        for place in reversed(range(len(matches))):
            values = self._copies[place].domain.values[signal.positions[place] + 1 :]
            code = self._network.compiler.code
            later = sum((equal(self._finite[place], code(x)) for x in values), self._manager.zero)
            condition = matches[place].choose(condition, later)
        return condition

    def _matches(self, positions: Sequence[int]) -> list[Xadd]:
        code = self._network.compiler.code
        triples = zip(self._finite, self._copies, positions, strict=True)
        return [equal(value, code(copy.domain.values[i])) for value, copy, i in triples]

    def _kernel_of(self, alpha: Xadd) -> list[Xadd]:
        """The part of `measures` that is the same for every belief."""
        return [self.before(part, self.cumulative) for part in _parts(alpha)]


def _parts(f: Xadd) -> list[Xadd]:
    """Split `f` into its finite values and, if it has any, the indicator of its minus infinities.
    A distribution function would never recover from minus infinity."""
    is_banned = equal(f, -math.inf)
    return [f] if is_banned.same_as(0) else [is_banned.choose(0, f), is_banned]
