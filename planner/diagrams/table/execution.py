"""Carry out a plan of expectations."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Contraction, gather
from planner.diagrams.space import Space
from planner.diagrams.table.draws import Draw
from planner.diagrams.table.plan import Axes, Pass, Plan, size_of
from planner.model.variables import Variable

Reals: TypeAlias = NDArray[np.float64]
_Sweep: TypeAlias = Callable[[Reals, Reals, int], None]


class Execution:
    def __init__(self, space: Space, states: Sequence[Variable], plan: Plan, threads: int) -> None:
        self._space = space
        self._states = states
        self._threads = threads
        self._state_count = size_of(frozenset(states))
        self._buffers = {number: np.empty(size) for number, size in plan.buffers.items()}
        self._choices = cache(self._row_choices)
        # An axis stays in the place of its state variable, so a pass moves no entry far.
        self._places = {v: (-1, space.numbers[v]) for v in space.variables}
        for place, state in enumerate(states):
            self._places |= {state: (place, 0), state.primed: (place, 1)}
        self._program = [
            step if isinstance(step, int) else self._prepare(step) for step in plan.program
        ]

    def __call__(self, values: Reals) -> Iterator[Reals]:
        """Each action's expectation. It is overwritten once the next one is asked for."""
        buffers = {0: values, **self._buffers}
        for step in self._program:
            if isinstance(step, int):
                self._space.budget.poll()
                yield buffers[step][: self._state_count]
            else:
                sweep, source, result = step
                sweep(buffers[source], result, self._threads)

    def _prepare(self, step: Pass) -> tuple[_Sweep, int, Reals]:
        self._space.budget.poll()
        sweep = self._contraction(step, step.draw) if step.draw else self._gather(step)
        return sweep, step.source, self._buffers[step.result][: size_of(step.result_axes)]

    def _contraction(self, step: Pass, draw: Draw) -> _Sweep:
        if step.deferred:
            self._places[draw.row_axis] = self._places[draw.variable]
            choices, choice_strides = np.arange(len(draw.rows), dtype=np.uint32), {draw.row_axis: 1}
        else:
            parents = [variable for variable in self._space.order if variable in draw.parents]
            choices, choice_strides = self._choices(draw, tuple(parents)), _strides(parents)
        strides = _strides(self._layout(step.source_axes))
        axes = [
            (len(axis.domain), strides.get(axis, 0), choice_strides.get(axis, 0))
            for axis in self._layout(step.result_axes)
        ]
        rows = [self._space.outcomes(row) for row in draw.rows]
        return Contraction(axes, strides[draw.variable], choices, rows).run

    def _gather(self, step: Pass) -> _Sweep:
        strides = _strides(self._layout(step.source_axes))
        terms = [
            self._space.index(state) * strides[state] for state in self._states if state in strides
        ]
        for draw in step.deferred:
            if draw.width == 1:  # a certain row is the position of its value
                terms.append(draw.table * strides[draw.variable])
            else:
                terms.append(
                    draw.table.relabel(
                        np.arange(len(draw.rows), dtype=float) * strides[draw.row_axis]
                    )
                )
        places = self._space.dense_sum(terms, self._states).astype(np.uint32)
        return lambda source, result, threads: gather(source, places, result, threads)

    def _row_choices(self, draw: Draw, parents: tuple[Variable, ...]) -> NDArray[np.uint32]:
        numbers = draw.table.relabel(np.arange(len(draw.rows), dtype=float))
        return self._space.dense_sum([numbers], parents).astype(np.uint32)

    def _layout(self, axes: Axes) -> list[Variable]:
        return sorted(axes, key=self._places.__getitem__)


def _strides(layout: Sequence[Variable]) -> dict[Variable, int]:
    strides, stride = {}, 1
    for axis in reversed(layout):
        strides[axis], stride = stride, stride * len(axis.domain)
    return strides
