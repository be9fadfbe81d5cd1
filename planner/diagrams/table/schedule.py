"""Cut a plan into phases whose slices fit the processor's cache, and give each table a buffer.

An axis of the state never leaves a table again, so the last phase fixes those that come in first.
The passes before that have phases of their own, which fix axes that they only carry along.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate
from operator import mul
from typing import NamedTuple, TypeAlias

from planner.diagrams.table.cpts import Axes
from planner.diagrams.table.plan import Contraction, Plan, Renamings, renamed
from planner.model.variables import Variable, arities_of, size_of

_Strides: TypeAlias = Mapping[Variable, int]


class Tuning(NamedTuple):
    cached: int = 2**13  # entries of one table's slice that fit the cache
    candidates_cached: int = 2**15  # entries of all actions' slices that fit it together
    least_slice: int = 256  # states
    least_run: int = 64  # entries that are read in a row from a table in main memory


TUNING = Tuning()


class View(NamedTuple):
    """A table's buffer and strides. An axis without a stride does not change the place."""

    buffer: int
    strides: _Strides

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
        self.depths: dict[Contraction, int] = {}  # how many of the first digits a table depends on
        self.slices: dict[Contraction, list[Variable]] = {}  # its axes other than the digits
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
        unread = {
            p: len(p.later) + (p in self._outcomes) for each in self.phases for p in each.passes
        }
        free: dict[bool, list[int]] = defaultdict(list)
        reusable: dict[Contraction, bool] = {}

        @cache  # the passes of different actions mostly have the same axes
        def shape(axes: Axes, number: int, is_local: bool) -> tuple[list[Variable], int, _Strides]:
            digits = self.phases[number].digits
            inner = self.layout(axes.difference(digits))
            layout = inner if is_local else [*digits, *inner]
            return inner, size_of(layout), strides_of(layout)

        for number, (digits, passes) in enumerate(self.phases):
            released: list[int] = []
            depths = {step: _depth_of(step, digits) if digits else 0 for step in passes}
            self.depths |= depths
            # The actions read their outcomes in the last phase, once for each slice.
            outcome_depth = len(digits) if number == len(self.phases) - 1 else None
            for step in passes:
                readers = set(map(depths.get, step.later.values()))  # None for a later phase
                if step in self._outcomes:
                    readers.add(outcome_depth)
                is_local = None not in readers
                is_shared = not is_local or readers == {depths[step]}
                self.slices[step], size, strides = shape(step.axes, number, is_local)
                pool = free[is_local] if is_shared else []
                buffer = pool.pop() if pool else self.new_buffer(0, is_local)
                if size > self.buffers[buffer][0]:
                    self.buffers[buffer] = size, is_local
                self.views[step], reusable[step] = View(buffer, strides), is_shared
                if (source := step.source) and reusable.get(source):
                    unread[source] -= 1
                    if not unread[source]:
                        done = self.views[source].buffer
                        (free[True] if self.buffers[done][1] else released).append(done)
            free[False] += released


def _depth_of(step: Contraction, digits: Sequence[Variable]) -> int:
    depth = len(digits)
    while depth and digits[depth - 1] not in step.axes:
        depth -= 1
    return depth


def strides_of(layout: Sequence[Variable]) -> dict[Variable, int]:
    products = list(accumulate(reversed(arities_of(layout)), mul, initial=1))
    return dict(zip(layout, reversed(products[:-1]), strict=True))


def _depth_first(first: Contraction) -> list[Contraction]:
    """List the passes with small branches first, so that few tables wait at a time."""

    @cache
    def forks(step: Contraction) -> int:
        return sum(map(forks, step.later.values())) or 1

    passes, waiting = [], [first]
    while waiting:
        passes.append(step := waiting.pop())
        later = step.later.values()
        waiting += sorted(later, key=forks, reverse=True) if len(later) > 1 else later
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
