"""Plan the expectations of all actions on a dense table, before any memory is claimed.

The table starts with one axis for each primed variable, and loses these one at a time, in one of
two ways:

- Averaging a variable out directly brings in an axis for each of its parents.
- A variable with few distinct rows is *deferred*: its axis becomes one entry for each row, which
  brings in no parent. One final gather then picks, for each state, the rows that it selects.
  A deterministic variable needs only the gather.

Actions share work. The draws that a group of actions has in common are done first, and then the
group is halved, so n actions that each change one of n variables take n log n passes, not n^2.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from planner.diagrams.table.draws import Draw
from planner.model.variables import Variable

Axes: TypeAlias = frozenset[Variable]

_ROWS_PER_VALUE = (0, 1, 1.5, 2)  # thresholds for deferring a variable; the cheapest plan wins
_CALL_COST = 3000  # the overhead of one pass, in entries
_MOST_GATHERED = 2**32


class Pass(NamedTuple):
    """One sweep from a table to another, each in a numbered buffer."""

    source: int
    source_axes: Axes
    result: int
    result_axes: Axes
    draw: Draw | None  # None for a gather
    deferred: tuple[Draw, ...] = ()  # a gather's draws, or the one draw if this pass defers it


@dataclass
class Plan:
    # An int says that this buffer now holds the next action's result. Buffer 0 is the input.
    program: list[Pass | int] = field(default_factory=list)
    buffers: dict[int, int] = field(default_factory=dict)  # their sizes
    cost: float = 0  # entries written, weighted by the terms of each


def size_of(axes: Axes) -> int:
    return math.prod(len(axis.domain.values) for axis in axes)


def plan_expectations(states: Sequence[Variable], actions: Sequence[Sequence[Draw]]) -> Plan:
    draws = list(dict.fromkeys(draw for action in actions for draw in action))
    choices = dict.fromkeys(frozenset(d for d in draws if _defers(d, t)) for t in _ROWS_PER_VALUE)
    alone = {deferred: _Planner(states, deferred, 0).plan(actions[:1]) for deferred in choices}
    cheapest = min(plan.cost for plan in alone.values())
    plans = []
    for deferred, single in alone.items():
        if single.cost <= 8 * cheapest:
            largest = max(single.buffers.values(), default=size_of(frozenset(states)))
            plans.append(_Planner(states, deferred, largest).plan(actions))
            if plans[-1].cost > len(actions) * single.cost > 0:
                plans.append(_Planner(states, deferred, 0).plan(actions))
    return min(plans, key=lambda plan: plan.cost)


def _defers(draw: Draw, rows_per_value: float) -> bool:
    is_worth_it = 1 < len(draw.rows) <= rows_per_value * len(draw.variable.domain)
    return is_worth_it and draw.reads_only_the_state and not draw.keeps


class _Table(NamedTuple):
    buffer: int
    axes: Axes
    done: frozenset[Draw]


class _Planner:
    def __init__(
        self, states: Sequence[Variable], deferred: frozenset[Draw], largest_shared: int
    ) -> None:
        self._states = frozenset(states)
        self._deferrable = deferred
        self._largest_shared = largest_shared
        self._plan = Plan()

    def plan(self, actions: Sequence[Sequence[Draw]]) -> Plan:
        # A draw that reads a primed variable needs that variable's own axis.
        read = frozenset().union(*[draw.parents for action in actions for draw in action])
        self._deferrable = frozenset(d for d in self._deferrable if d.variable not in read)
        self._group(actions, _Table(0, frozenset(s.primed for s in self._states), frozenset()), {0})
        return self._plan

    def _group(self, actions: Sequence[Sequence[Draw]], table: _Table, held: set[int]) -> None:
        """`held` are the buffers that later groups still need."""
        common = set(actions[0]).intersection(*actions[1:])
        waiting = [draw for draw in actions[0] if draw in common and draw not in table.done]
        others = set().union(*actions) - common
        limit = self._largest_shared if len(actions) > 1 else math.inf
        while choice := self._next(waiting, others, table, limit):
            waiting.remove(choice)
            is_last = not waiting and len(actions) == 1
            table = self._apply(choice, table, held, is_last)
        if len(actions) > 1:
            half = len(actions) // 2
            self._group(actions[:half], table, held | {table.buffer})
            self._group(actions[half:], table, held)
            return
        if table.axes != self._states:
            primed = {state.primed for state in self._states}
            deferred = tuple(
                d for d in actions[0] if d in self._deferrable and d.variable in primed
            )
            self._plan.cost += math.inf if size_of(table.axes) > _MOST_GATHERED else 0
            table = self._emit(table, self._states, held, None, deferred)
        self._plan.program.append(table.buffer)

    def _next(
        self, waiting: list[Draw], others: set[Draw], table: _Table, limit: float
    ) -> Draw | None:
        """The draw that leaves the smallest table, among those that no later draw reads."""
        read = frozenset().union(
            *[d.parents for d in (*waiting, *others) if not d.reads_only_the_state]
        )
        growths = {d: self._growth(d, table.axes) for d in waiting if d.variable not in read}
        best = min(growths, key=lambda d: (not d.keeps, growths[d]), default=None)
        if best and (best.keeps or growths[best] * size_of(table.axes) <= limit):
            return best
        return None

    def _growth(self, draw: Draw, axes: Axes) -> float:
        if draw.variable not in axes:
            return 1
        if draw in self._deferrable:
            return len(draw.rows) / len(draw.variable.domain) if draw.width > 1 else 1
        return size_of(draw.parents - axes) / len(draw.variable.domain)

    def _apply(self, draw: Draw, table: _Table, held: set[int], is_last: bool) -> _Table:
        table = table._replace(done=table.done | {draw})
        rest = table.axes - {draw.variable}
        if draw.variable not in table.axes or (draw in self._deferrable and draw.width == 1):
            return table
        if draw in self._deferrable:
            return self._emit(table, rest | {draw.row_axis}, held, draw, (draw,))
        if draw.keeps and draw.keeps not in rest:  # the axis only changes its name
            return table._replace(axes=rest | {draw.keeps})
        axes = rest | draw.parents
        return self._emit(
            table, self._states if is_last and axes <= self._states else axes, held, draw, ()
        )

    def _emit(
        self,
        table: _Table,
        axes: Axes,
        held: set[int],
        draw: Draw | None,
        deferred: tuple[Draw, ...],
    ) -> _Table:
        plan, size = self._plan, size_of(axes)
        buffer = min(set(range(1, len(held) + 3)) - held - {table.buffer})
        plan.program.append(Pass(table.buffer, table.axes, buffer, axes, draw, deferred))
        plan.buffers[buffer] = max(size, plan.buffers.get(buffer, 0))
        plan.cost += _CALL_COST + size * (max(1, draw.width / 2) if draw else 2)
        return _Table(buffer, axes, table.done)
