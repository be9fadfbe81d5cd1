"""Plan the expectations of all actions on a dense table, before any memory is claimed.

The table starts with one axis for each primed variable, and loses these one at a time. Each loss
brings in the axes of the draw's parents. All actions follow one order, so they share their passes
up to the first draw in which they differ.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from planner.diagrams.table.draws import Axes, Deferral, Draw, Draws, deferrals, variants_of
from planner.model.variables import Variable, size_of

Renamings: TypeAlias = tuple[Draw, ...]

MOST_ENTRIES = 2**32

_ROWS_PER_VALUE = (1, 1.5, 0, 2)  # thresholds for deferring a variable; the cheapest plan wins
_PASS_COST, _CELL_COST, _GATHER_COST = 500, 4, 4  # in entries of a pass with long runs
_WORTH_A_SEARCH, _HOPELESS = 3e4, 1e12  # the first for each step of the search
_HOPED_GAIN = 3  # of a plan over its first estimate


@dataclass(eq=False)
class Pass:
    """A table, and how it comes from an earlier one. The first has no source, and is the input."""

    axes: Axes
    size: int
    source: "Pass | None" = None
    renamings: Renamings = ()  # of the source's axes, before the draw
    draw: Draw | None = None
    later: dict[tuple[Renamings, Draw], "Pass"] = field(default_factory=dict)


class Outcome(NamedTuple):
    """An action's expectation, once the rows of the deferred variables are picked."""

    source: Pass
    renamings: Renamings
    deferred: tuple[Draw, ...]


class Plan(NamedTuple):
    order: Sequence[Variable]
    deferrals: Mapping[Variable, Deferral]
    first: Pass
    outcomes: Sequence[Outcome]
    cost: float  # of the passes, in entries written, weighted by the work on each
    gathers: int

    def total_cost(self, entries: float) -> float:
        return self.cost + _GATHER_COST * self.gathers * entries


class Planning:
    """Tries several sets of deferred variables."""

    def __init__(self, states: Sequence[Variable], actions: Sequence[Draws]) -> None:
        possible, self._count = deferrals(states, actions), size_of(states)
        choices = dict.fromkeys(
            tuple(v for v, deferral in possible.items() if deferral.rows_per_value <= threshold)
            for threshold in _ROWS_PER_VALUE
        )
        self._planners = [_Planner(states, actions, {v: possible[v] for v in c}) for c in choices]
        self.hoped_cost = min(planner.cost for planner in self._planners) / _HOPED_GAIN

    def best(self) -> Plan:
        for planner in self._planners:
            if planner.cost <= _HOPED_GAIN**2 * self.hoped_cost:
                planner.improve()
        least = min(planner.cost for planner in self._planners)
        plans = [planner.plan() for planner in self._planners if planner.cost <= 1.5 * least]
        return min(plans, key=lambda plan: plan.total_cost(self._count))


def renamed(axes: Axes, renamings: Renamings) -> Axes:
    for draw in renamings:
        axes = axes - {draw.variable} | draw.parents if draw.variable in axes else axes
    return axes


class _Planner:
    def __init__(
        self,
        states: Sequence[Variable],
        actions: Sequence[Draws],
        deferred: Mapping[Variable, Deferral],
    ) -> None:
        self._primed = [state.primed for state in states]
        self._deferred, self._original = deferred, actions
        self._actions = [a | {v: each.draw for v, each in deferred.items()} for a in actions]
        variants = variants_of(self._actions)
        self._usual = {variable: draws[0] for variable, draws in variants.items()}
        self._parents = {v: frozenset().union(*[d.parents for d in variants[v]]) for v in variants}
        self._unusual = {
            v: sum(1 << i for i, action in enumerate(self._actions) if action.get(v) is not usual)
            for v, usual in self._usual.items()
        }
        self._is_linked = any(parents & variants.keys() for parents in self._parents.values())
        self.order = self._greedy_order()
        self.cost = self.estimate(self.order)

    def estimate(self, order: Sequence[Variable]) -> float:
        """The cost, if each action's other draws have the same parents as the usual ones."""
        axes, size = set(self._primed), float(size_of(self._primed))
        run, unusual, cost = (
            size,
            0,
            _GATHER_COST * size * len(self._actions) * bool(self._deferred),
        )
        for variable in order:
            if variable in axes:
                usual = self._usual[variable]
                new = usual.parents - axes
                axes |= new
                size *= size_of(new) / len(variable.domain.values)
                run /= len(variable.domain.values)
                unusual |= self._unusual[variable]
                branches = unusual.bit_count() + (not usual.is_renaming)
                cost += min(branches, len(self._actions)) * _cost(usual, size, run)
        return cost

    def plan(self) -> Plan:
        first = Pass(frozenset(self._primed), size_of(self._primed))
        outcomes, cost = [], 0.0
        for action, original in zip(self._actions, self._original, strict=True):
            table, axes, renamings, run = first, first.axes, Renamings(), float(first.size)
            for draw in self._sequence(action):
                if draw.variable not in axes:
                    continue
                if draw.is_renaming:
                    axes, renamings = renamed(axes, (draw,)), (*renamings, draw)
                    run /= 1 if draw.table is None else len(draw.variable.domain.values)
                    continue
                run /= len(draw.variable.domain.values)
                if (key := (renamings, draw)) not in table.later:
                    axes = axes - {draw.variable} | draw.parents
                    table.later[key] = Pass(axes, size := size_of(axes), table, renamings, draw)
                    cost += _cost(draw, size, run) if size < MOST_ENTRIES else math.inf
                table, renamings = table.later[key], ()
                axes = table.axes
            outcomes.append(Outcome(table, renamings, tuple(original[v] for v in self._deferred)))
        gathers = len(set(outcomes)) * bool(self._deferred)
        return Plan(self.order, self._deferred, first, outcomes, cost, gathers)

    def _sequence(self, action: Draws) -> list[Draw]:
        """A variable that keeps its value goes first, as that costs nothing. One that another draw
        reads must wait for it."""
        waiting = [action[variable] for variable in self.order if variable in action]
        waiting.sort(key=lambda draw: not (draw.is_renaming and draw.table))
        if not self._is_linked:
            return waiting
        sequence = []
        while waiting:
            read = frozenset().union(*[draw.parents for draw in waiting])
            sequence.append(next(draw for draw in waiting if draw.variable not in read))
            waiting.remove(sequence[-1])
        return sequence

    def _greedy_order(self) -> list[Variable]:
        """Next comes the draw that leaves the smallest table. A deterministic variable that is
        deferred needs no pass, and goes last, where its axis makes the runs long."""
        axes, waiting, order = set(self._primed), list(self._usual), []

        def badness(variable: Variable) -> tuple[float, int]:
            draw = self._usual[variable]
            if draw.is_renaming:
                return 0 if draw.table else math.inf, 0
            growth = size_of(draw.parents - axes) / len(variable.domain.values)
            return growth, self._unusual[variable].bit_count()

        while waiting:
            read = set().union(*[self._parents[v] for v in waiting]) if self._is_linked else set()
            order.append(min([v for v in waiting if v not in read] or waiting, key=badness))
            waiting.remove(order[-1])
            axes |= self._usual[order[-1]].parents
        return order

    def improve(self) -> None:
        """Move one variable at a time to a better place, while that gains much."""
        is_worth_it = _WORTH_A_SEARCH * len(self.order) ** 3 < self.cost < _HOPELESS
        before = math.inf if is_worth_it and not self._is_linked else 0
        while self.cost < 0.97 * before:
            before = self.cost
            for variable in self.order:
                rest = [other for other in self.order if other is not variable]
                for place in range(len(self.order)):
                    order = [*rest[:place], variable, *rest[place:]]
                    if (cost := self.estimate(order)) < self.cost * (1 - 1e-9):
                        self.order, self.cost = order, cost


def _cost(draw: Draw, size: float, run: float) -> float:
    return _PASS_COST + size * (max(1, draw.width / 2) + _CELL_COST / max(1, run))
