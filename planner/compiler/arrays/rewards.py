"""Rewards as weighted sums of terms, and their expectations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.compiler.arrays.chains import Chains, Layout
from planner.compiler.arrays.grid import Grid, work_of
from planner.compiler.arrays.stages import Planner, Remainder, in_order
from planner.compiler.arrays.terms import Term, Terms, size_of, subterms
from planner.compiler.problem import LARGEST_REWARD
from planner.diagrams.manager import TIE, Budget


class Tuning(NamedTuple):
    least_for_differences: float = 2e7  # the work from which a reward is rewritten


TUNING = Tuning()

_CANCELLED = 2.0**-50  # of a factor; a sum with it that is smaller is only rounding

Summands: TypeAlias = dict[Term, float]
"""Terms, each with its factor."""


def summands(terms: Terms, parts: Iterable[tuple[Term, float]]) -> Summands:
    """The weighted sum, with the sums and the constant factors in its terms multiplied out. Factors
    that cancel but for their rounding, as in `0.1 + 0.2 - 0.3`, give 0, so that actions still tie."""
    factors: Summands = defaultdict(float)

    def add(term: Term, factor: float) -> None:
        factors[term] += factor
        if abs(factors[term]) <= min(_CANCELLED * abs(factor), TIE):
            factors[term] = 0

    for term, factor in parts:
        add(term, factor)
    found = {}
    for term in reversed(subterms([*factors, terms.one])):
        if term not in factors or term is terms.zero:
            continue
        if (own := _parts_of(terms, term)) is None:
            found[term] = factors[term]
        for part, factor in own or ():
            add(part, factor * factors[term])
    return {term: factor for term, factor in found.items() if factor or term.may_fail}


def _parts_of(terms: Terms, term: Term) -> list[tuple[Term, float]] | None:
    def is_scale(x: Term) -> bool:
        return x.operator == "constant" and 0 < abs(x.data) < np.inf

    match term.operator, term.operands:
        case "linear", _:
            return [*term.parts.items(), *[(terms.one, term.offset)] * bool(term.offset)]
        case "+", operands:
            return [(operand, 1) for operand in operands]
        case "neg", (operand,):
            return [(operand, -1)]
        case "*", (x, y) if is_scale(x) or is_scale(y):
            return [(y, x.data) if is_scale(x) else (x, y.data)]
        case "/", (x, y) if is_scale(y):
            return [(x, 1 / y.data)]
    return None


class Extremes:
    """The least and the most that a term of any reward was found to be, with 0 between them."""

    def __init__(self) -> None:
        self._low = self._high = 0.0

    @property
    def tie_floor(self) -> float:
        """Where gains and costs cancel, rounding is relative to them, not to the small result."""
        return min(1.0, self._high, -self._low)

    def note(self, grid: Grid, pieces: Iterable[Term]) -> None:
        for piece in pieces if self.tie_floor < 1 else ():
            values = grid.numbers(piece)
            low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
            if low == -np.inf:
                low = values.min(where=np.isfinite(values), initial=0)
            self._low, self._high = min(self._low, float(low)), max(self._high, float(high))


def pieces_of(terms: Terms, parts: Mapping[Term, float]) -> list[Term]:
    """The terms times their factors. Each is at fault where it is too large for a reward."""

    def piece(term: Term, factor: float) -> Term:
        scaled = term if factor == 1 else terms.call("*", [terms.constant(factor), term])
        is_small = abs(factor) * max(-term.low, term.high) <= LARGEST_REWARD
        return scaled if is_small else terms.call("moderate", [scaled], LARGEST_REWARD)

    return [piece(term, factor) for term, factor in parts.items()]


def total(terms: Terms, pieces: Sequence[Term]) -> Term:
    return terms.call("+", pieces) if len(pieces) > 1 else pieces[0] if pieces else terms.zero


def by_differences(terms: Terms, parts: Summands, draws: Mapping[Term, Term]) -> Summands:
    """The sum with `min(stock, demand)` as `demand + min(stock - demand, 0)`, and likewise for the
    maximum. The expectation of a function of that difference is a convolution."""
    rewritten = {}
    for term in subterms(parts):
        if term.operator in ("min", "max") and term.is_bounded and len(term.operands) == 2:
            known, drawn = sorted(term.operands, key=lambda x: not x.axes.isdisjoint(draws))
            if known.axes and known.axes.isdisjoint(draws) and drawn.axes <= draws.keys():
                difference = terms.linear([(known, 1), (drawn, -1)])
                excess = terms.call(term.operator, [difference, terms.zero])
                rewritten[term] = terms.linear([(drawn, 1), (excess, 1)])
    replaced = terms.substitution(rewritten)
    return summands(terms, [(replaced(term), factor) for term, factor in parts.items()])


def expected_reward(
    terms: Terms, axes: Sequence[Term], parts: Summands, draws: Mapping[Term, Term]
) -> "ExpectedReward":
    plans = [ExpectedReward(terms, axes, parts, draws)]
    if plans[0].work >= TUNING.least_for_differences:
        plans.append(ExpectedReward(terms, axes, by_differences(terms, parts, draws), draws))
    return min(plans, key=lambda plan: plan.work)


class ExpectedReward:
    """The plan for the expectation of a reward over its draws. Terms that read the same axes are
    averaged together."""

    def __init__(
        self, terms: Terms, axes: Sequence[Term], parts: Summands, draws: Mapping[Term, Term]
    ) -> None:
        self._terms, planner = terms, Planner(terms, None)
        groups: dict[frozenset[Term], list[Term]] = defaultdict(list)
        for piece in pieces_of(terms, parts):
            groups[frozenset() if piece.axes.isdisjoint(draws) else piece.axes].append(piece)
        self.certain = groups.pop(frozenset(), [])  # the pieces that read no draw
        self._plans = []
        self.work, self.largest = work_of(self.certain), 0
        for pieces in groups.values():
            values, rest = planner.cut(Remainder.of(pieces, draws))
            inputs = in_order(rest.axes, values, axes)
            stages, last = planner.plan(list(inputs), rest)
            assert isinstance(last, Remainder)
            self._plans.append((inputs, stages, last))
            self.work += work_of([*inputs.values(), *last.results])
            self.work += sum(stage.work + stage.size * stage.outcome.size / 4 for stage in stages)
            sizes = [size_of(last.axes), *[max(stage.entries, stage.size) for stage in stages]]
            self.largest = max(self.largest, sum(sizes))

    def pieces(self, extremes: Extremes, budget: Budget, threads: int) -> list[Term]:
        """Terms that read no draw, and whose sum is the expectation."""
        terms, found = self._terms, list(self.certain)
        for inputs, stages, last in self._plans:
            axes = sorted(last.axes, key=lambda axis: (axis.size, axis.number))
            grid, chains = Grid(axes, budget), Chains(terms, size_of(axes), budget, threads)
            layout = chains.add(stages, Layout.of(axes))
            values = np.zeros(chains.step.nodes + 1)
            values[: size_of(axes)] = grid.flat(total(terms, last.results))
            extremes.note(grid, last.results)
            chains.step.average(values)
            found.append(
                terms.table(layout.node(terms, inputs), values[layout.first : -1], layout.first)
            )
        return found
