"""Fill in the matrices of planned stages, and hand them to the kernel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from planner._kernel import ArrayStep
from planner.compiler.arrays.grid import Grid
from planner.compiler.arrays.stages import Plan, Remainder, Stage
from planner.compiler.arrays.terms import Term, Terms, size_of
from planner.diagrams.manager import Budget


class Layout(NamedTuple):
    """Where the entries of an array lie among the nodes of a step."""

    first: int
    strides: Mapping[Term, int]

    @classmethod
    def of(cls, axes: Sequence[Term], first: int = 0) -> "Layout":
        """The last axis changes fastest."""
        return cls(first, {axis: size_of(axes[i + 1 :]) for i, axis in enumerate(axes)})

    def node(self, terms: Terms, values: Mapping[Term, Term]) -> Term:
        """The node at which the axes have these values. It is at fault where one is out of range."""
        parts = [(terms.within(x, a.low, a.high), self.strides[a]) for a, x in values.items()]
        return terms.linear(parts, self.first - sum(int(a.low) * self.strides[a] for a in values))

    def through(self, values: Mapping[Term, Term]) -> "Layout":
        """These nodes, laid out by other axes. Each new axis ranges within the one that it
        replaces."""
        first = self.first + sum(int(x.low - a.low) * self.strides[a] for a, x in values.items())
        return Layout(first, {x: self.strides[a] for a, x in values.items()})


class Chains:
    """Adds chains of stages to a step. A node that is at fault gets the value NaN."""

    def __init__(self, terms: Terms, states: int, budget: Budget, threads: int) -> None:
        self.step, self.has_faults = ArrayStep(budget, states, threads), False
        self._terms, self._budget = terms, budget

    def add(self, stages: Sequence[Stage], last: Layout) -> Layout:
        """Gives the layout of the first array, from that of the last."""
        for stage in reversed(stages):
            last = self._add(stage, last)
        return last

    def add_plan(self, plan: Plan, states: Sequence[Term]) -> Layout:
        """Add the stages of a chain that ends in the next state. `states` are the axes of that
        state."""
        terms, end = self._terms, plan.end
        if isinstance(end, Remainder):
            last = Layout.of(states).through(dict(zip(states, end.results, strict=True)))
            return self.add(plan.stages, last)
        cases = [self.add_plan(each, states).node(terms, inputs) for inputs, each in end.branches]
        node = terms.choice("select", terms.linear([(end.test, 1)], -int(end.test.low)), cases)
        anywhere = terms.axis("node", 0, self.step.nodes - 1)
        fork = Stage(end.axes, end.nothing, terms.one, {anywhere: node}, None, size_of(end.axes))
        return self.add([*plan.stages, fork], Layout.of([anywhere]))

    def _add(self, stage: Stage, later: Layout) -> Layout:
        values = dict(stage.values)
        others = {axis: stride for axis, stride in later.strides.items() if axis not in values}
        if stage.shift:
            axis, moved = stage.shift
            others[axis] = later.strides[moved]
            values[moved] = self._terms.linear([(values[moved], 1)], int(axis.low))
        outer, inner = sorted(others, key=lambda a: (-others[a], -a.size)), list[Term]()
        while outer and (others[outer[-1]] == size_of(inner) or outer[-1].size == 1):
            inner.insert(0, outer.pop())
        bases = np.array([later.first], np.uint32)
        for axis in outer:
            bases = np.add.outer(
                bases, np.arange(axis.size, dtype=np.uint32) * others[axis]
            ).ravel()

        grid = Grid([*stage.rows, stage.outcome], self._budget)
        offset = later._replace(first=0).node(self._terms, values)
        offsets, chances = np.empty(grid.shape, np.uint32), grid.numbers(stage.chance)
        is_outside = np.zeros(grid.shape if offset.may_fail else 1, bool)
        for start, part in grid.parts() if stage.rows else [(0, grid)]:
            found, own = part.numbers(offset), slice(start, start + part.shape[0])
            if offset.may_fail:
                is_outside[own] = is_missing = np.isnan(found)
                found = np.where(is_missing, 0, found)
            offsets[own] = found
        if is_outside.any():
            chances = np.where(is_outside & (chances != 0), np.nan, chances)
        self.has_faults |= bool(np.isnan(chances).any())
        is_shared = chances.size == chances.shape[-1]
        chances = np.broadcast_to(
            chances, (*chances.shape[:-1], grid.shape[-1]) if is_shared else grid.shape
        )
        first = self.step.nodes
        self.step.add_average(
            bases, size_of(inner), grid.shape[-1], offsets.ravel(), chances.ravel()
        )
        return Layout.of([*outer, *stage.rows, *inner], first)
