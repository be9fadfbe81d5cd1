"""Plan the expectations of all actions on a dense table, before any memory is claimed.

The table starts with one axis for each primed variable, and loses these one at a time. Each loss
brings in the axes of the CPT's parents. All actions follow one order, so they share their passes
up to the first CPT in which they differ.
"""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeAlias

from planner.diagrams.table.cpts import (
    Axes,
    CoarseAxis,
    Cpt,
    Cpts,
    DeferredCpt,
    deferrals,
    variants_of,
)
from planner.model.variables import Variable, size_of

Renamings: TypeAlias = tuple[Cpt, ...]
Deferred: TypeAlias = Mapping[Variable, DeferredCpt]
Coarse: TypeAlias = Mapping[Variable, CoarseAxis]

MOST_ENTRIES = 2**32

_PASS_COST, _CELL_COST, _GATHER_COST = 500, 4, 4  # in entries of a pass with long runs
_HOPELESS = 1e12  # a cost at which no better order would help
_HOPED_GAIN = 3  # the factor by which a search may improve a first estimate


class Tuning(NamedTuple):
    rows_per_value: Sequence[float] = (1, 1.5, 0, 2)  # thresholds for deferring; the best plan wins
    worth_a_search: float = 3e4  # the cost of a plan that pays for one step of improving its order


TUNING = Tuning()


@dataclass(eq=False)
class Contraction:
    """A table that results from averaging one variable out of `source`. The input has no source."""

    axes: Axes
    size: int
    source: "Contraction | None" = None
    renamings: Renamings = ()  # of the source's axes, before the CPT
    cpt: Cpt | None = None
    later: dict[tuple[Renamings, Cpt], "Contraction"] = field(default_factory=dict)


class Outcome(NamedTuple):
    """An action's expectation, once the rows of the deferred variables are picked."""

    source: Contraction
    renamings: Renamings
    deferred: tuple[Cpt, ...]


class Plan(NamedTuple):
    order: Sequence[Variable]
    deferrals: Deferred
    coarse: Coarse
    first: Contraction
    outcomes: Sequence[Outcome]
    cost: float  # of the passes, in entries written, weighted by the work on each
    gathers: int

    def total_cost(self, entries: float) -> float:
        return self.cost + _GATHER_COST * self.gathers * entries


class _Uses(NamedTuple):
    """How the actions draw one variable."""

    usual: Cpt
    parents: Axes  # under any action
    unusual: int  # has a bit for each action that does not use the usual CPT

    @classmethod
    def of(cls, variants: Sequence[Cpt], actions: Sequence[Cpts]) -> "_Uses":
        usual, parents = variants[0], frozenset().union(*[cpt.parents for cpt in variants])
        others = [1 << i for i, cpts in enumerate(actions) if cpts.get(usual.variable) is not usual]
        return cls(usual, parents, sum(others))


class PlanSearch:
    """Searches for the cheapest plan, among several sets of deferred variables."""

    def __init__(self, states: Sequence[Variable], actions: Sequence[Cpts], coarse: Coarse) -> None:
        variants, self._count = variants_of(actions), size_of(states)
        possible = deferrals(states, variants)
        choices = dict.fromkeys(
            tuple([v for v, deferral in possible.items() if deferral.rows_per_value <= threshold])
            for threshold in TUNING.rows_per_value
        )
        uses = {variable: _Uses.of(cpts, actions) for variable, cpts in variants.items()}
        self._planners = [
            _Planner(states, actions, uses, {v: possible[v] for v in c}, coarse) for c in choices
        ]
        self.hoped_cost = min(planner.cost for planner in self._planners) / _HOPED_GAIN

    def best(self) -> Plan:
        for planner in self._planners:
            if planner.cost <= _HOPED_GAIN**2 * self.hoped_cost:
                planner.improve()
        least = min(planner.cost for planner in self._planners)
        plans = [planner.plan() for planner in self._planners if planner.cost <= 1.5 * least]
        return min(plans, key=lambda plan: plan.total_cost(self._count))


def renamed(axes: Axes, renamings: Renamings) -> Axes:
    for cpt in renamings:
        axes = axes - {cpt.variable} | cpt.parents if cpt.variable in axes else axes
    return axes


class _Planner:
    def __init__(
        self,
        states: Sequence[Variable],
        actions: Sequence[Cpts],
        uses: Mapping[Variable, _Uses],
        deferred: Deferred,
        coarse: Coarse,
    ) -> None:
        self._coarse = {state: x for state, x in coarse.items() if state.primed not in deferred}
        self._primed = [state.primed for state in states]
        self._deferred, self._actions = deferred, actions
        self._replaced = {variable: each.cpt for variable, each in deferred.items()}
        self._uses = {**uses, **{v: _Uses(c, c.parents, 0) for v, c in self._replaced.items()}}
        self._is_linked = any(not uses.keys().isdisjoint(each.parents) for each in uses.values())
        self.order = self._greedy_order()
        self.cost = self.estimate(self.order)

    def estimate(self, order: Sequence[Variable]) -> float:
        """The cost, if each action's other CPTs have the same parents as the usual ones."""
        axes, size = set(self._primed), float(size_of(self._primed))
        run, unusual = size, 0
        cost = _GATHER_COST * size * len(self._actions) * bool(self._deferred)
        for variable in order:
            if variable in axes:
                usual, _, others = self._uses[variable]
                new, gone = self._exchanged(usual, axes)
                axes |= new
                size *= size_of(new) / size_of(gone)
                run /= len(variable.domain.values)
                unusual |= others
                branches = unusual.bit_count() + (not usual.is_renaming)
                cost += min(branches, len(self._actions)) * _cost(usual, size, run)
        return cost

    def plan(self) -> Plan:
        first = Contraction(frozenset(self._primed), size_of(self._primed))
        outcomes, cost = [], 0.0

        @cache  # most actions come by the same axes
        def after(cpt: Cpt, axes: Axes) -> tuple[Axes, int]:
            new, gone = self._exchanged(cpt, axes)
            axes = axes - gone | new
            return axes, size_of(axes)

        for action in self._actions:
            table, axes, renamings, run = first, first.axes, Renamings(), float(first.size)
            for cpt in self._sequence(action | self._replaced):
                if cpt.variable not in axes:
                    continue
                if cpt.is_renaming:
                    axes, renamings = renamed(axes, (cpt,)), (*renamings, cpt)
                    run /= 1 if cpt.table is None else len(cpt.variable.domain.values)
                    continue
                run /= len(cpt.variable.domain.values)
                if (key := (renamings, cpt)) not in table.later:
                    axes, size = after(cpt, axes)
                    table.later[key] = Contraction(axes, size, table, renamings, cpt)
                    cost += _cost(cpt, size, run) if size < MOST_ENTRIES else math.inf
                table, renamings = table.later[key], ()
                axes = table.axes
            outcomes.append(
                Outcome(table, renamings, tuple(map(action.__getitem__, self._deferred)))
            )
        gathers = len(set(outcomes)) * bool(self._deferred)
        return Plan(self.order, self._deferred, self._coarse, first, outcomes, cost, gathers)

    def _exchanged(self, cpt: Cpt, axes: Set[Variable]) -> tuple[Axes, Set[Variable]]:
        """The axes that a pass brings in, and those that it takes out."""
        new, gone = cpt.parents - axes, {cpt.variable}
        for state in new & self._coarse.keys() if self._coarse else ():
            coarse = {self._coarse[state].axis}
            if state.primed is cpt.variable:
                gone |= coarse & axes
            else:
                new = new - {state} | (coarse - axes)
        return new, gone

    def _sequence(self, action: Cpts) -> list[Cpt]:
        """The action's CPTs in order. Unchanged variables go first, but none before its readers."""
        waiting = [action[variable] for variable in self.order if variable in action]
        if kept := [cpt for cpt in waiting if cpt.is_renaming and cpt.table]:
            waiting = [*kept, *[cpt for cpt in waiting if not (cpt.is_renaming and cpt.table)]]
        if not self._is_linked:
            return waiting
        sequence = []
        while waiting:
            read = frozenset().union(*[cpt.parents for cpt in waiting])
            sequence.append(next(cpt for cpt in waiting if cpt.variable not in read))
            waiting.remove(sequence[-1])
        return sequence

    def _greedy_order(self) -> list[Variable]:
        """Next comes the CPT that leaves the smallest table. A deterministic variable that is
        deferred needs no pass, and goes last, where its axis makes the runs long."""
        axes, uses, order = set(self._primed), self._uses, []

        def badness(variable: Variable) -> tuple[float, int]:
            cpt, _, unusual = uses[variable]
            if cpt.is_renaming:
                return 0 if cpt.table else math.inf, 0
            return size_of(cpt.parents - axes) / len(variable.domain.values), unusual.bit_count()

        waiting = {variable: badness(variable) for variable in uses}
        while waiting:
            read = set().union(*[uses[v].parents for v in waiting]) if self._is_linked else ()
            unread = [variable for variable in waiting if variable not in read] if read else ()
            order.append(chosen := min(unread or waiting, key=waiting.__getitem__))
            del waiting[chosen]
            if new := uses[chosen].usual.parents - axes:
                axes |= new
                waiting |= {v: badness(v) for v in waiting if not new.isdisjoint(uses[v].parents)}
        return order

    def improve(self) -> None:
        """Move one variable at a time to a better place, while that gains much."""
        is_worth_it = TUNING.worth_a_search * len(self.order) ** 3 < self.cost < _HOPELESS
        before = math.inf if is_worth_it and not self._is_linked else 0
        while self.cost < 0.97 * before:
            before = self.cost
            for variable in self.order:
                rest = [other for other in self.order if other is not variable]
                for place in range(len(self.order)):
                    order = [*rest[:place], variable, *rest[place:]]
                    if (cost := self.estimate(order)) < self.cost * (1 - 1e-9):
                        self.order, self.cost = order, cost


def _cost(cpt: Cpt, size: float, run: float) -> float:
    return _PASS_COST + size * (max(1, cpt.width / 2) + _CELL_COST / max(1, run))
