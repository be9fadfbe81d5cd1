"""Turn the actions into a program for the kernel, which does a whole backup on dense tables."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

from planner._kernel import TableDraw, TableProgram
from planner.diagrams.manager import Add, AddManager, Step
from planner.diagrams.table.dense import Reals
from planner.diagrams.table.draws import Draw, draws_of, variants_of
from planner.diagrams.table.entries import CLASSES_IN_A_SLICE, Entries, Places, transposition
from planner.diagrams.table.plan import MOST_ENTRIES, Outcome, Plan, Planning, renamed
from planner.diagrams.table.schedule import Schedule, View, depth_of, strides_of
from planner.model.variables import Finite, Variable, size_of

_BYTES_PER_STATE = 160  # a few tables of values, and the diagram that one of them becomes
_COST_PER_STATE_AND_ACTION, _COST_PER_STATE = 2, 30
_STATES_IN_A_CLASS = 4  # a guess
_WORTH_CLASSES = 2**20  # states times actions
_CLASS = Variable("class in a slice", Finite(tuple(range(CLASSES_IN_A_SLICE))))


class Action(Protocol):
    @property
    def step(self) -> Step: ...
    @property
    def legal(self) -> Add: ...
    @property
    def reward(self) -> Sequence[Add]: ...


class Forecast(NamedTuple):
    cost: float  # of one backup, in entries written by a plain pass
    bytes: float


def least_forecast(state_count: float, action_count: int) -> Forecast:
    """What any program costs, known without making one."""
    per_state = _COST_PER_STATE + _COST_PER_STATE_AND_ACTION * action_count
    return Forecast(per_state * state_count, _BYTES_PER_STATE * state_count)


class Design:
    """Everything that is known before a large array is made."""

    def __init__(
        self,
        manager: AddManager,
        states: Sequence[Variable],
        actions: Sequence[Action],
        by_class: bool,
    ) -> None:
        """With `by_class`, states in which all actions do the same may be backed up together."""
        self._manager, self._actions = manager, actions
        self.states = [variable for variable in manager.order if variable in set(states)]
        self._draws = draws_of(manager, self.states, [action.step for action in actions])
        self._planning = Planning(self.states, self._draws)
        self._by_class = by_class
        self._kernel_draw = cache(self._make_draw)

    @cached_property
    def _plan(self) -> Plan:
        return self._planning.best()

    @cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self._plan, self.states, slices_states=not self._class_terms)

    def forecast(self, most_cost: float) -> Forecast:
        """It is rough where the cost is clearly too high. Classes are not counted yet, so their
        arrays are checked when they are made."""
        count = size_of(self.states)
        least = least_forecast(count, len(self._actions))
        if self._planning.hoped_cost > most_cost:
            return least._replace(cost=self._planning.hoped_cost)
        plan = self._plan
        if plan.cost == math.inf or count >= MOST_ENTRIES:
            return Forecast(math.inf, max(least.bytes, 8 * MOST_ENTRIES))
        buffers = 8 * sum(size for size, _ in self._schedule.buffers)
        arrays = 0 if self._class_terms else self._bytes_per_entry() * count
        entries = count / _STATES_IN_A_CLASS if self._class_terms else count
        least = least._replace(cost=_COST_PER_STATE * count) if self._class_terms else least
        return Forecast(least.cost + plan.total_cost(entries), least.bytes + buffers + arrays)

    @cached_property
    def entries(self) -> Entries:
        if not self._class_terms:
            return Entries.in_order(self._manager, self.states, self._schedule.states)
        entries = Entries.by_class(self._manager, self.states, self._class_terms)
        if self._bytes_per_entry() * len(entries.states) > self._manager.budget.bytes_left / 2:
            raise MemoryError
        return entries

    def input_places(self) -> Places | None:
        """Where the program's input comes from in a table of values, unless that is the same."""
        primed, layout = (
            [s.primed for s in self.states],
            self._schedule.layout(self._plan.first.axes),
        )
        return None if layout == primed else transposition(primed, layout)

    def program(self, threads: int) -> TableProgram:
        schedule, count = self._schedule, len(self.entries.states)
        digits = schedule.phases[-1].digits
        arities = [len(digit.domain) for digit in digits]
        arities = [count // CLASSES_IN_A_SLICE] if self._class_terms else arities
        inner = [_CLASS] if self._class_terms else schedule.states[len(digits) :]
        views = {o: schedule.views[o.source].renamed(o.renamings) for o in self._plan.outcomes}
        is_ready = {
            o: not o.deferred
            and all(view.strides.get(a) == n for a, n in strides_of(inner).items())
            for o, view in views.items()
        }
        results = {
            o: view
            if is_ready[o]
            else View(schedule.new_buffer(count // math.prod(arities), True), {})
            for o, view in views.items()
        }
        program = TableProgram(self._manager.budget, schedule.buffers, threads)
        for phase in schedule.phases:
            is_last = phase is schedule.phases[-1]
            program.add_phase(arities if is_last else [len(axis.domain) for axis in phase.digits])
            for step in phase.passes:
                assert step.source and step.draw
                source = schedule.views[step.source].renamed(step.renamings)
                layout = schedule.layout(step.axes.difference(phase.digits))
                places = source, schedule.views[step], phase.digits, depth_of(step, phase.digits)
                self._add_average(program, step.draw, layout, *places)
        for outcome, view in views.items():
            self._manager.budget.poll()
            if outcome.deferred:
                result = _place(results[outcome], digits)
                program.add_gather(self._places(outcome, view, inner), _place(view, digits), result)
            elif not is_ready[outcome]:
                self._add_average(program, None, inner, view, results[outcome], digits, len(digits))
        for action, outcome in zip(self._actions, self._plan.outcomes, strict=True):
            program.add_action(self._rewards(action), _place(results[outcome], digits))
        vars(self).pop("_first_places", None)
        return program

    def _add_average(
        self,
        program: TableProgram,
        draw: Draw | None,
        layout: Sequence[Variable],
        source: View,
        result: View,
        digits: Sequence[Variable],
        depth: int,
    ) -> None:
        """With no draw, this is a copy."""
        table, choices = self._kernel_draw(draw)
        program.add_average(
            _place(source, digits),
            _place(result, digits),
            depth,
            table,
            [choices.get(digit, 0) for digit in digits],
            [(len(a.domain.values), source.strides.get(a, 0), choices.get(a, 0)) for a in layout],
            source.strides[draw.variable] if draw else 0,
        )

    def _make_draw(self, draw: Draw | None) -> tuple[TableDraw, dict[Variable, int]]:
        self._manager.budget.poll()
        manager, rows = self._manager, draw.rows if draw else [0.0]
        choices, parents = np.arange(len(rows), dtype=float), list(draw.parents) if draw else []
        if draw and draw.table:
            parents = [variable for variable in manager.order if variable in draw.parents]
            choices = manager.dense_sum([draw.table.relabel(choices)], parents)
        table = TableDraw(choices.astype(np.uint32), [manager.outcomes(row) for row in rows])
        return table, strides_of(parents)

    def _places(self, outcome: Outcome, view: View, inner: Sequence[Variable]) -> Places:
        """Most actions pick the same rows as the first for most variables."""
        first = self._plan.outcomes[0]
        if outcome.source is not first.source or outcome.renamings != first.renamings:
            return self._whole(self._offsets(outcome, view, inner))
        pairs = zip(outcome.deferred, first.deferred, strict=True)
        changes = [self._offset(a, view) - self._offset(b, view) for a, b in pairs if a is not b]
        if "_first_places" not in vars(self):
            self._first_places = self._whole(self._offsets(first, view, inner))
        return (self._first_places + self.entries.sum(changes)).astype(np.uint32)

    def _offsets(self, outcome: Outcome, view: View, inner: Sequence[Variable]) -> list[Add]:
        own = [self._manager.index(s) * view.strides[s] for s in inner if s in view.strides]
        return own + [self._offset(draw, view) for draw in outcome.deferred]

    def _offset(self, draw: Draw, view: View) -> Add:
        assert draw.table
        deferral = self._plan.deferrals[draw.variable]
        positions = np.searchsorted(deferral.draw.rows, draw.rows)
        return draw.table.relabel((positions * view.strides[deferral.axis]).astype(float))

    def _whole(self, terms: Sequence[Add]) -> Places:
        return np.broadcast_to(self.entries.sum(terms), len(self.entries.states)).astype(np.uint32)

    def _rewards(self, action: Action) -> Reals:
        return np.where(self.entries.sum([action.legal]), self.entries.sum(action.reward), np.nan)

    def _bytes_per_entry(self) -> int:
        own = [[action.legal, *action.reward] for action in self._actions]
        varying = sum(any(len(f.leaves()) > 1 for f in diagrams) for diagrams in own)
        return 4 * self._plan.gathers + 8 * varying

    @cached_property
    def _class_terms(self) -> list[Add]:
        """Terms whose sum tells which rows each action picks, and its reward. None if the tables
        keep axes of the state, or if there may be more classes than states."""
        plan, count = self._plan, size_of(self.states)
        if (
            not self._by_class
            or count * len(self._actions) < _WORTH_CLASSES
            or not all(
                renamed(o.source.axes, o.renamings).isdisjoint(self.states) for o in plan.outcomes
            )
        ):
            return []
        variants = variants_of(self._draws)
        groups = [[draw.table for draw in variants[v] if draw.table] for v in plan.deferrals]
        groups.append([f for action in self._actions for f in (action.legal, *action.reward)])
        terms, stride = [], 1
        for group in reversed(groups):
            cells, columns = self._manager.partition(group)
            terms.append(cells * stride)
            if (stride := stride * len(columns[0])) > count:
                return []
        return terms


def _place(view: View, digits: Sequence[Variable]) -> tuple[int, list[int]]:
    return view.buffer, [view.strides.get(digit, 0) for digit in digits]
