"""Cut a plan into phases whose slices fit the processor's cache, and give each table a buffer.

An axis of the state never leaves a table again, so the last phase fixes those that come in first.
The passes before that have phases of their own, which fix axes that they only carry along.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from planner.diagrams.table.cpts import Axes
from planner.diagrams.table.plan import Contraction, Plan, Renamings, renamed
from planner.model.variables import Variable, size_of


class Tuning(NamedTuple):
    cached: int = 2**13  # entries of one table's slice that fit the cache
    candidates_cached: int = 2**15  # entries of all actions' slices that fit it together
    least_slice: int = 256  # states
    least_run: int = 64  # entries that are read in a row from a table in main memory


TUNING = Tuning()


class View(NamedTuple):
    """A table's buffer and strides. An axis without a stride does not change the place."""

    buffer: int
    strides: Mapping[Variable, int]

    def renamed(self, renamings: Renamings) -> "View":
        if not renamings:
            return self
        strides = dict(self.strides)
        for cpt in renamings:
            (parent,) = cpt.parents
            strides[parent] = strides.get(parent, 0) + strides.pop(cpt.variable)
        return View(self.buffer, strides)


class Phase(NamedTuple):
    digits: Sequence[Variable]
    passes: list[Contraction]


class Schedule:
    def __init__(self, plan: Plan, states: Sequence[Variable], slices_states: bool) -> None:
        passes = _depth_first(plan.first)
        self._ranks = _ranks(plan, passes, states)
        self._outcomes = {outcome.source for outcome in plan.outcomes}
        self.states = self.layout(frozenset(states))
        digits = self._state_digits(passes, len(plan.outcomes)) if slices_states else []
        is_small = slices_states and not digits
        early = [p for p in passes if not is_small and p.axes.isdisjoint(digits)]
        self.views = {plan.first: View(0, strides_of(self.layout(plan.first.axes)))}
        late = [p for p in passes if is_small or not p.axes.isdisjoint(digits)]
        self.phases = [*self._segments(early), Phase(digits, late)]
        self.buffers: list[tuple[int, bool]] = [(0, False)]  # size, and whether it is local
        self._allocate()

    def layout(self, axes: Axes) -> list[Variable]:
        return sorted(axes, key=self._ranks.__getitem__)

    def new_buffer(self, size: int, is_local: bool) -> int:
        self.buffers.append((size, is_local))
        return len(self.buffers) - 1

    def _state_digits(self, passes: Sequence[Contraction], action_count: int) -> list[Variable]:
        digits: list[Variable] = []
        sizes, left = {p: p.size for p in passes}, size_of(self.states)
        for state in self.states:
            holders = [p for p in passes if state in p.axes]
            fits = all(sizes[p] <= TUNING.cached for p in holders)
            fits = fits and left * action_count <= TUNING.candidates_cached
            if fits or left < (count := len(state.domain)) * TUNING.least_slice:
                break
            digits.append(state)
            sizes |= {p: sizes[p] // count for p in holders}
            left //= count
        return digits

    def _segments(self, passes: Sequence[Contraction]) -> list[Phase]:
        """Group the passes into phases: chains that are as long as their slices stay small."""
        segments: list[Phase] = []
        for step in passes:
            chain = segments[-1].passes if segments else []
            if chain and list(chain[-1].later.values()) == [step] and not step.renamings:
                digits, largest = self._fixed_axes([*chain, step])
                if largest <= 2 * TUNING.cached and chain[-1] not in self._outcomes:
                    segments[-1] = Phase(digits, [*chain, step])
                    continue
            segments.append(Phase(self._fixed_axes([step])[0], [step]))
        return segments

    def _fixed_axes(self, chain: Sequence[Contraction]) -> tuple[list[Variable], int]:
        """The axes that the chain only carries along and can fix, and its largest slice then."""
        assert chain[0].source
        source = renamed(chain[0].source.axes, chain[0].renamings)
        carried, digits = source.intersection(*[p.axes for p in chain]), []
        largest = max(p.size for p in chain)
        for axis, stride in strides_of(self.layout(source)).items():
            if axis in carried and largest > TUNING.cached and stride >= TUNING.least_run:
                digits.append(axis)
                largest //= len(axis.domain)
        return digits, largest

    def _allocate(self) -> None:
        """A buffer is used again once its readers are done, unless later slices need it too."""
        phase_of = {p: number for number, phase in enumerate(self.phases) for p in phase.passes}
        last_phase = len(self.phases) - 1
        unread = {p: len(p.later) + (p in self._outcomes) for p in phase_of}
        free: dict[bool, list[int]] = defaultdict(list)
        reusable: dict[Contraction, bool] = {}

        @cache  # the passes of different actions mostly have the same axes
        def shape(axes: Axes, number: int, is_local: bool) -> tuple[int, dict[Variable, int]]:
            digits = self.phases[number].digits
            layout = [*(() if is_local else digits), *self.layout(axes.difference(digits))]
            return size_of(layout), strides_of(layout)

        for number, (digits, passes) in enumerate(self.phases):
            released: list[int] = []
            depths = {step: depth_of(step, digits) for step in passes}
            for step in passes:
                readers = [phase_of[p] for p in step.later.values()]
                is_local = {*readers, *[last_phase] * (step in self._outcomes)} == {number}
                is_shared = not is_local or (
                    all(depths[p] == depths[step] for p in step.later.values())
                    and (step not in self._outcomes or depths[step] == len(digits))
                )
                size, strides = shape(step.axes, number, is_local)
                pool = free[is_local] if is_shared else []
                buffer = pool.pop() if pool else self.new_buffer(0, is_local)
                self.buffers[buffer] = max(self.buffers[buffer][0], size), is_local
                self.views[step], reusable[step] = View(buffer, strides), is_shared
                if (source := step.source) and reusable.get(source):
                    unread[source] -= 1
                    if not unread[source]:
                        done = self.views[source].buffer
                        (free[True] if self.buffers[done][1] else released).append(done)
            free[False] += released


def depth_of(step: Contraction, digits: Sequence[Variable]) -> int:
    """How many of the first digits the table depends on."""
    depth = len(digits)
    while depth and digits[depth - 1] not in step.axes:
        depth -= 1
    return depth


def strides_of(layout: Sequence[Variable]) -> dict[Variable, int]:
    strides, stride = {}, size_of(layout)
    for axis in layout:
        strides[axis] = stride = stride // len(axis.domain.values)
    return strides


def _depth_first(first: Contraction) -> list[Contraction]:
    """List the passes with small branches first, so that few tables wait at a time."""

    @cache
    def forks(step: Contraction) -> int:
        return sum(map(forks, step.later.values())) or 1

    passes, waiting = [], [first]
    while waiting:
        passes.append(waiting.pop())
        waiting += sorted(passes[-1].later.values(), key=forks, reverse=True)
    return passes[1:]


def _ranks(
    plan: Plan, passes: Sequence[Contraction], states: Sequence[Variable]
) -> dict[Variable, int]:
    """New axes go in the order of their coming, and the primed ones follow in the order of their
    going. So a pass mostly works on long runs of entries that share one row."""
    primed = {state.primed: state for state in states}
    place = {variable: number for number, variable in enumerate([*states, *plan.order])}
    when = {variable: number for number, variable in enumerate(plan.order)}
    cpts = {d: None for p in passes for d in (*p.renamings, p.cpt) if d}
    in_turn = sorted(cpts, key=lambda cpt: when[cpt.variable])
    coming = [a for cpt in in_turn for a in sorted(cpt.parents, key=lambda a: place.get(a, 0))]
    axes = [axis for axis in coming if axis not in primed]
    axes += [*states, *[each.axis for each in plan.deferrals.values()]]
    axes = [x for a in axes for x in ([a, plan.coarse[a].axis] if a in plan.coarse else [a])]
    axes += [variable for variable in plan.order if variable in primed]
    return {axis: rank for rank, axis in enumerate(dict.fromkeys(axes))}
