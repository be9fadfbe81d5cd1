"""One action as XADDs: its reward, its move, and the distribution of what is then seen.

A *weight* is a function of the state and of the draws that decide the next state, such as the
likelihood of a reading.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

from planner._kernel import NotClosed
from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.diagrams.xadd.atoms import Terms
from planner.diagrams.xadd.manager import Xadd, XaddManager, equal, negation
from planner.model.variables import Number, Variable
from planner.solution.graph import Signal


def slope(manager: XaddManager, f: Xadd, variable: Variable) -> Xadd:
    """The derivative within each piece."""
    number = manager.number(variable)

    def of_leaf(terms: Terms) -> Xadd:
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


class Sensor:
    def __init__(
        self, problem: HybridProblem, action: HybridAction, copies: Sequence[Variable], t: Variable
    ) -> None:
        """`copies` stand for values of the finite observations, and `t` for one of the reading."""
        self._manager = manager = problem.manager
        self._network, self._transition = action.network, action.transition
        self._copies, self._t = copies, t
        self._moves = negation(problem.terminal) * action.legal
        self.reward = problem.terminal.choose(0, action.legal.choose(action.reward, -math.inf))
        seen = action.readings.items()
        self.reading = next((value for o, value in seen if o.is_real), manager.zero)
        self._finite = [value for o, value in seen if not o.is_real]
        values, chances = action.transition
        self._kept = self._network.ancestry(
            [*values.values(), *[f for each in chances.values() for f in each]]
        )

    def before(self, future: Xadd, weight: Xadd | None = None) -> Xadd:
        """The expectation of a function of the next state, times a weight."""
        moved = self._manager.substitute(future, *self._transition)
        return self._moves.choose(self._network.averaged(moved * weight if weight else moved), 0)

    def chance(self, condition: Xadd) -> Xadd:
        """Of something about the observations, as a weight."""
        return self._network.averaged(condition, self._kept)

    @cached_property
    def cumulative(self) -> Xadd:
        """The weight of the copies' values, together with a reading of at most t."""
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
        """The weight of an open interval, or of a point."""
        inside = (
            equal(self.reading, low)
            if low == high
            else self.reading.exceeds(low) * negation(self.reading.at_least(high))
        )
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
