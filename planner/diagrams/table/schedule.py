"""Cut a plan into phases whose slices fit the processor's cache, and give each table a buffer.

An axis of the state never leaves a table again, so the last phase fixes those that come in first.
The passes before that have phases of their own, which fix axes that they only carry along.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planner.diagrams.table.draws import Axes
from planner.diagrams.table.plan import Pass, Plan, Renamings, renamed
from planner.model.variables import Variable, size_of

_CACHED = 2**13  # entries of a slice of one table
_CANDIDATES_CACHED = 2**15  # likewise, of all actions together
_LEAST_SLICE = 256  # states
_LEAST_RUN = 64  # entries that are read in a row from a table in main memory


class View(NamedTuple):
    """Where a table is. An axis without a stride makes no difference to the place."""

    buffer: int
    strides: Mapping[Variable, int]

    def renamed(self, renamings: Renamings) -> "View":
        strides = dict(self.strides)
        for draw in renamings:
            (parent,) = draw.parents
            strides[parent] = strides.get(parent, 0) + strides.pop(draw.variable)
        return View(self.buffer, strides)


class Phase(NamedTuple):
    digits: Sequence[Variable]
    passes: list[Pass]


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

    def _state_digits(self, passes: Sequence[Pass], action_count: int) -> list[Variable]:
        digits: list[Variable] = []
        sizes, left = {p: p.size for p in passes}, size_of(self.states)
        for state in self.states:
            holders = [p for p in passes if state in p.axes]
            fits = all(sizes[p] <= _CACHED for p in holders)
            count = len(state.domain)
            if left < count * _LEAST_SLICE or (fits and left * action_count <= _CANDIDATES_CACHED):
                break
            digits.append(state)
            sizes |= {p: sizes[p] // count for p in holders}
            left //= count
        return digits

    def _segments(self, passes: Sequence[Pass]) -> list[Phase]:
        """Each is a chain of passes, as long as its slices stay small."""
        segments: list[Phase] = []
        for step in passes:
            chain = segments[-1].passes if segments else []
            if chain and list(chain[-1].later.values()) == [step] and not step.renamings:
                digits, largest = self._spectators([*chain, step])
                if largest <= 2 * _CACHED and chain[-1] not in self._outcomes:
                    segments[-1] = Phase(digits, [*chain, step])
                    continue
            segments.append(Phase(self._spectators([step])[0], [step]))
        return segments

    def _spectators(self, chain: Sequence[Pass]) -> tuple[list[Variable], int]:
        """The axes to fix, and the size of the largest slice."""
        assert chain[0].source
        source = renamed(chain[0].source.axes, chain[0].renamings)
        carried, digits = source.intersection(*[p.axes for p in chain]), []
        largest = max(p.size for p in chain)
        for axis, stride in strides_of(self.layout(source)).items():
            if axis in carried and largest > _CACHED and stride >= _LEAST_RUN:
                digits.append(axis)
                largest //= len(axis.domain)
        return digits, largest

    def _allocate(self) -> None:
        """A buffer is used again once its readers are done, unless later slices need it too."""
        phase_of = {p: number for number, phase in enumerate(self.phases) for p in phase.passes}
        last_phase = len(self.phases) - 1
        unread = {p: len(p.later) + (p in self._outcomes) for p in phase_of}
        free: dict[bool, list[int]] = defaultdict(list)
        reusable: dict[Pass, bool] = {}
        for number, (digits, passes) in enumerate(self.phases):
            released: list[int] = []
            for step in passes:
                readers = [phase_of[p] for p in step.later.values()]
                is_local = {*readers, *[last_phase] * (step in self._outcomes)} == {number}
                depth = depth_of(step, digits)
                is_shared = not is_local or (
                    all(depth_of(p, digits) == depth for p in step.later.values())
                    and (step not in self._outcomes or depth == len(digits))
                )
                layout = [*(() if is_local else digits), *self.layout(step.axes.difference(digits))]
                pool = free[is_local] if is_shared else []
                buffer = pool.pop() if pool else self.new_buffer(0, is_local)
                self.buffers[buffer] = max(self.buffers[buffer][0], size_of(layout)), is_local
                self.views[step], reusable[step] = View(buffer, strides_of(layout)), is_shared
                if (source := step.source) and reusable.get(source):
                    unread[source] -= 1
                    done = [self.views[source].buffer] * (unread[source] == 0)
                    (free[True] if self.buffers[self.views[source].buffer][1] else released).extend(
                        done
                    )
            free[False] += released


def depth_of(step: Pass, digits: Sequence[Variable]) -> int:
    """How many of the first digits the table depends on."""
    return max((place + 1 for place, axis in enumerate(digits) if axis in step.axes), default=0)


def strides_of(layout: Sequence[Variable]) -> dict[Variable, int]:
    strides, stride = {}, size_of(layout)
    for axis in layout:
        strides[axis] = stride = stride // len(axis.domain.values)
    return strides


def _depth_first(first: Pass) -> list[Pass]:
    """A branch comes before the trunk goes on, so that few tables wait at a time."""
    forks: dict[Pass, int] = {}

    def count(step: Pass) -> int:
        forks[step] = sum(map(count, step.later.values())) or 1
        return forks[step]

    count(first)
    passes, waiting = [], [first]
    while waiting:
        passes.append(waiting.pop())
        waiting += sorted(passes[-1].later.values(), key=forks.__getitem__, reverse=True)
    return passes[1:]


def _ranks(plan: Plan, passes: Sequence[Pass], states: Sequence[Variable]) -> dict[Variable, int]:
    """New axes go in the order of their coming, and the primed ones follow in the order of their
    going. So a pass mostly works on long runs of entries that share one row."""
    primed = {state.primed: state for state in states}
    place = {variable: number for number, variable in enumerate([*states, *plan.order])}
    when = {variable: number for number, variable in enumerate(plan.order)}
    draws = {d: None for p in passes for d in (*p.renamings, p.draw) if d}
    coming = [
        axis
        for draw in sorted(draws, key=lambda draw: when[draw.variable])
        for axis in sorted(draw.parents, key=lambda axis: place.get(axis, 0))
        if axis not in primed
    ]
    axes = [*coming, *states, *[each.axis for each in plan.deferrals.values()]]
    axes += [variable for variable in plan.order if variable in primed]
    return {axis: rank for rank, axis in enumerate(dict.fromkeys(axes))}
