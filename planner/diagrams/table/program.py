"""Turn the actions into a program for the kernel, which does a whole backup on dense tables."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import repeat, starmap
from operator import ne
from typing import NamedTuple, Protocol

import numpy as np

from planner._kernel import TableDraw, TableProgram
from planner.diagrams.manager import Add, AddManager, Step
from planner.diagrams.table.cpts import Axes, Cpt, coarse_axes, cpts_of, variants_of
from planner.diagrams.table.dense import Reals
from planner.diagrams.table.entries import CLASSES_IN_A_SLICE, Entries, Places, transposition
from planner.diagrams.table.plan import (
    MOST_ENTRIES,
    Contraction,
    Outcome,
    Plan,
    PlanSearch,
    renamed,
)
from planner.diagrams.table.post_decision import PostDecisions
from planner.diagrams.table.schedule import Schedule, View, strides_of
from planner.model.variables import Finite, Variable, arities_of, size_of

_BYTES_PER_STATE = 160  # a few tables of values, and the diagram that one of them becomes
_COST_PER_STATE_AND_ACTION, _COST_PER_STATE = 2, 30
_STATES_IN_A_CLASS = 4  # a guess
_KEYS_PER_STATE = 16  # with more possible classes, each state is expected to have its own
_CLASS = Variable("class in a slice", Finite(tuple(range(CLASSES_IN_A_SLICE))))


class Tuning(NamedTuple):
    worth_classes: int = 2**15  # states times actions, from which states are put in classes
    worth_coarse_axes: int = 2**14  # states


TUNING = Tuning()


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


class ProgramBuilder:
    """Plans a backup on tables and forecasts its cost before any large array is made."""

    def __init__(
        self,
        manager: AddManager,
        states: Sequence[Variable],
        actions: Sequence[Action],
        by_class: bool,
    ) -> None:
        """With `by_class`, states in which all actions do the same may be backed up together."""
        self._manager, self._actions = manager, actions
        self.states = list(filter(set(states).__contains__, manager.order))
        self._cpts = cpts_of(manager, self.states, [action.step for action in actions])
        is_large = size_of(self.states) >= TUNING.worth_coarse_axes
        coarse = coarse_axes(manager, self._cpts) if is_large else {}
        self._search = PlanSearch(self.states, self._cpts, coarse)
        self._by_class = by_class
        self._first_places: Places | None = None  # kept only while a program is made
        self._kernel_cpt = cache(self._make_cpt)

    @cached_property
    def _plan(self) -> Plan:
        return self._search.best()

    @cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self._plan, self.states, slices_states=not self._class_terms)

    def forecast(self, most_cost: float) -> Forecast:
        """The time and memory of one backup, roughly if it clearly costs more than `most_cost`. The
        arrays of classes are left out, and are checked when they are made."""
        count = size_of(self.states)
        least = least_forecast(count, len(self._actions))
        if self._search.hoped_cost > most_cost:
            return least._replace(cost=self._search.hoped_cost)
        plan = self._plan
        if plan.cost == math.inf or count >= MOST_ENTRIES:
            return Forecast(math.inf, max(least.bytes, 8 * MOST_ENTRIES))
        entries = count / _STATES_IN_A_CLASS if self._class_terms else count
        cost = _COST_PER_STATE * count if self._class_terms else least.cost
        if (cost := cost + plan.total_cost(entries)) > most_cost:
            return least._replace(cost=cost)
        buffers = 8 * sum(size for size, _ in self._schedule.buffers)
        arrays = 0 if self._class_terms else self._bytes_per_entry() * count
        return Forecast(cost, least.bytes + buffers + arrays)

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
        primed = [state.primed for state in self.states]
        layout = self._schedule.layout(self._plan.first.axes)
        return None if layout == primed or self._post_decisions else transposition(primed, layout)

    def program(self, threads: int) -> TableProgram:
        digits, arities, _ = self._slicing
        slice_size = len(self.entries.states) // math.prod(arities)
        if self._post_decisions:
            listed, picked = self._post_decisions
            buffers = [*listed.buffers, *[(slice_size, True)] * len(picked)]
            program = TableProgram(self._manager.budget, buffers, threads)
            listed.add_passes(program)
            program.add_phase(arities)
            views = {o: View(n, {}) for n, o in enumerate(picked, len(listed.buffers))}
            for outcome, places in picked.items():
                program.add_gather(
                    places, (len(listed.buffers) - 1, []), (views[outcome].buffer, [])
                )
        else:
            program, views = self._whole_passes(slice_size, threads)
        for action, outcome in zip(self._actions, self._plan.outcomes, strict=True):
            legal, reward = self.entries.sum([action.legal]), self.entries.sum(action.reward)
            program.add_action(np.where(legal, reward, np.nan), _place(views[outcome], digits))
        return program

    @cached_property
    def _slicing(self) -> tuple[Sequence[Variable], list[int], Sequence[Variable]]:
        """The digits of the last phase, the number of values of each, and the axes of a slice."""
        digits = self._schedule.phases[-1].digits
        if self._class_terms:
            return digits, [len(self.entries.states) // CLASSES_IN_A_SLICE], [_CLASS]
        return digits, [len(digit.domain) for digit in digits], self._schedule.states[len(digits) :]

    @cached_property
    def _post_decisions(self) -> tuple[PostDecisions, dict[Outcome, Places]] | None:
        """The passes on lists, if those pay, and where each outcome then finds its expectations."""
        listed = PostDecisions(self._manager, self.states, self._cpts, self._plan)
        if not listed.may_pay:
            return None
        outcomes, view = dict.fromkeys(self._plan.outcomes), View(0, listed.strides)
        picked = np.empty((len(outcomes), len(self.entries.states)), np.uint32)
        for places, outcome in zip(picked, outcomes, strict=True):
            self._manager.budget.poll()
            places[:] = self._places(outcome, view, self.states)
        self._first_places = None
        if not listed.narrow(picked.ravel()):
            return None
        return listed, dict(zip(outcomes, picked, strict=True))

    def _whole_passes(
        self, slice_size: int, threads: int
    ) -> tuple[TableProgram, dict[Outcome, View]]:
        """The program without its actions, and where it leaves each outcome."""
        schedule, (digits, arities, inner) = self._schedule, self._slicing
        views = {o: schedule.views[o.source].renamed(o.renamings) for o in self._plan.outcomes}
        strides = strides_of(inner).items()
        # An outcome that is not already laid out as a slice of the entries gets a buffer for that.
        results = {
            o: View(schedule.new_buffer(slice_size, True), {})
            for o, view in views.items()
            if o.deferred or not strides <= view.strides.items()
        }
        program = TableProgram(self._manager.budget, schedule.buffers, threads)
        for phase in schedule.phases:
            is_last = phase is schedule.phases[-1]
            program.add_phase(arities if is_last else [len(axis.domain) for axis in phase.digits])
            for step in phase.passes:
                assert step.source and step.cpt
                source = schedule.views[step.source].renamed(step.renamings)
                places = source, schedule.views[step], phase.digits, schedule.depths[step]
                self._add_average(program, step, schedule.slices[step], *places)
        for outcome, view in views.items():
            self._manager.budget.poll()
            if outcome.deferred:
                result = _place(results[outcome], digits)
                program.add_gather(self._places(outcome, view, inner), _place(view, digits), result)
            elif outcome in results:
                self._add_average(program, None, inner, view, results[outcome], digits, len(digits))
        self._first_places = None
        return program, views | results

    def _add_average(
        self,
        program: TableProgram,
        step: Contraction | None,
        layout: Sequence[Variable],
        source: View,
        result: View,
        digits: Sequence[Variable],
        depth: int,
    ) -> None:
        """Add a step that averages a CPT's variable out of `source`. With no pass, it copies."""
        cpt, coarse = step and step.cpt, self._plan.coarse
        stride = source.strides[cpt.variable] if cpt else 0
        if step and cpt and not cpt.parents.isdisjoint(coarse):
            (table, choices), stride = self._coarse_cpt(cpt, step.axes, source), 1
        else:
            table, choices = self._kernel_cpt(cpt)
        places = _place(source, digits), _place(result, digits)
        strides = _strides(source.strides, layout), _strides(choices, layout)
        axes = list(zip(arities_of(layout), *strides, strict=True))
        program.add_average(*places, depth, table, _strides(choices, digits), axes, stride)

    def _make_cpt(self, cpt: Cpt | None) -> tuple[TableDraw, dict[Variable, int]]:
        choices, parents = self._choices(cpt)
        rows = list(map(self._manager.outcomes, cpt.rows if cpt else [0.0]))
        return TableDraw(choices.astype(np.uint32), rows), strides_of(parents)

    def _coarse_cpt(
        self, cpt: Cpt, axes: Axes, source: View
    ) -> tuple[TableDraw, dict[Variable, int]]:
        """A CPT that reads some parents by their classes. Its outcomes are places in the source, so
        that a value of the variable itself can pick its class there."""
        choices, parents = self._choices(cpt)
        choices = choices.reshape([len(parent.domain) for parent in parents])
        shifts, stride = np.zeros(1, np.intp), source.strides[cpt.variable]
        for place, parent in enumerate(parents):
            if (coarse := self._plan.coarse.get(parent)) and parent not in axes:
                choices, parents[place] = choices.take(coarse.members, place), coarse.axis
            elif coarse and parent.primed is cpt.variable:
                shifts = coarse.classes * source.strides.get(coarse.axis, 0)
                shifts = shifts.reshape(-1, *[1] * (len(parents) - 1 - place))
        pairs, numbers = np.unique(
            shifts * len(cpt.rows) + choices.astype(int), return_inverse=True
        )
        outcomes = list(map(self._manager.outcomes, cpt.rows))
        rows = [
            [(shift + value * stride, chance) for value, chance in outcomes[row]]
            for shift, row in (divmod(pair, len(cpt.rows)) for pair in pairs.tolist())
        ]
        return TableDraw(numbers.ravel().astype(np.uint32), rows), strides_of(parents)

    def _choices(self, cpt: Cpt | None) -> tuple[Reals, list[Variable]]:
        """The number of the row for each joint value of the parents, and those."""
        self._manager.budget.poll()
        manager, rows = self._manager, cpt.rows if cpt else [0.0]
        choices, parents = np.arange(len(rows), dtype=float), list(cpt.parents) if cpt else []
        if cpt and cpt.table:
            parents = list(filter(cpt.parents.__contains__, manager.order))
            choices = manager.dense_sum([cpt.table.relabel(choices)], parents)
        return choices, parents

    def _places(self, outcome: Outcome, view: View, inner: Sequence[Variable]) -> Places:
        """Where each entry finds its expectation. Most actions differ little from the first."""
        first = self._plan.outcomes[0]
        if outcome.source is not first.source or outcome.renamings != first.renamings:
            return self._all_places(outcome, view, inner)
        pairs = zip(outcome.deferred, first.deferred, strict=True)
        changes = [self._offset(a, view) - self._offset(b, view) for a, b in pairs if a is not b]
        if self._first_places is None:
            self._first_places = self._all_places(first, view, inner)
        return (self._first_places + self.entries.sum(changes)).astype(np.uint32)

    def _offset(self, cpt: Cpt, view: View) -> Add:
        assert cpt.table
        deferral = self._plan.deferrals[cpt.variable]
        positions = np.searchsorted(deferral.cpt.rows, cpt.rows)
        return cpt.table.relabel((positions * view.strides[deferral.axis]).astype(float))

    def _all_places(self, outcome: Outcome, view: View, inner: Sequence[Variable]) -> Places:
        terms = [self._manager.index(s) * view.strides[s] for s in inner if s in view.strides]
        terms += [self._offset(cpt, view) for cpt in outcome.deferred]
        return np.broadcast_to(self.entries.sum(terms), len(self.entries.states)).astype(np.uint32)

    def _bytes_per_entry(self) -> int:
        own = [[action.legal, *action.reward] for action in self._actions]
        varying = sum(any(starmap(ne, map(Add.bounds, diagrams))) for diagrams in own)
        return 4 * self._plan.gathers + 8 * varying

    @cached_property
    def _class_terms(self) -> list[Add]:
        """Terms whose sum tells which rows each action picks, and its reward. There are none if the
        tables keep axes of the state, or if there may be far more classes than states."""
        plan, count = self._plan, size_of(self.states)
        if not self._by_class or count * len(self._actions) < TUNING.worth_classes:
            return []
        if any(renamed(o.source.axes, o.renamings) & set(self.states) for o in plan.outcomes):
            return []
        variants = variants_of(self._cpts)
        groups = [[cpt.table for cpt in variants[v] if cpt.table] for v in plan.deferrals]
        groups.append([f for action in self._actions for f in (action.legal, *action.reward)])
        terms, stride = [], 1
        for group in reversed(groups):
            cells, columns = self._manager.partition(group)
            terms.append(cells * stride)
            if (stride := stride * len(columns[0])) > min(
                _KEYS_PER_STATE * count, MOST_ENTRIES - 1
            ):
                return []
        return terms


def _place(view: View, digits: Sequence[Variable]) -> tuple[int, list[int]]:
    return view.buffer, _strides(view.strides, digits) if digits else []


def _strides(known: Mapping[Variable, int], axes: Sequence[Variable]) -> list[int]:
    return list(map(known.get, axes, repeat(0)))
