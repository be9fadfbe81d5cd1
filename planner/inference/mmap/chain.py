"""A network as a chain whose beliefs are lists, if its declared order makes it one.

Each run of maximised variables starts a step, and their joint values are its actions. A state is a
joint value of the earlier variables that later tables read. Only states that can occur are listed.
"""

import math
from collections import Counter
from collections.abc import Generator, Mapping, Sequence, Set
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.manager import Budget
from planner.diagrams.rows import distinct_rows
from planner.diagrams.table.dense import Reals
from planner.inference.belief_search import Chain
from planner.inference.mmap.tables import Assignment, LogTable
from planner.inference.tables import LEAST_LOG
from planner.model.variables import Variable, size_of
from planner.runtime.bounds import CALL

_Numbers: TypeAlias = NDArray[np.intp]
_Columns: TypeAlias = dict[Variable, NDArray[Any]]

_MOST_ROWS = 1_000_000
_MOST_PAIRS = 20_000_000  # of a state and an action, in one step
_BYTES_OF_A_ROW = 200


class _Step(NamedTuple):
    """The transitions of one step: each has a source, an action, a target and a weight."""

    sources: _Numbers
    actions: _Numbers
    targets: _Numbers
    weights: Reals
    choices: _Columns  # for each action, the values of the maximised variables
    source_count: int
    action_count: int
    log_scale: float


class ListedChain(Chain[Reals]):
    """A chain whose beliefs are vectors over the listed states of each step."""

    def __init__(self, steps: Sequence[_Step], budget: Budget) -> None:
        self.steps, self.first, self.first_gain = len(steps), np.ones(1), 0.0
        self._steps, self._budget = steps, budget
        self._log_scale = math.fsum([step.log_scale for step in steps])
        self._least, self._most = [np.ones(1)], [np.ones(1)]
        self._by_action: list[Reals] = []
        self._moves: list[list[_Numbers]] = []
        for step in reversed(steps):
            self._by_action.insert(0, _backed_up(step, self._most[0]))
            self._most.insert(0, self._by_action[0].max(axis=1))
            self._least.insert(0, _backed_up(step, self._least[0]).min(axis=1))
            useful = np.flatnonzero(self._most[1][step.targets] > 0)
            useful = useful[np.argsort(step.actions[useful], kind="stable")]
            ends = np.searchsorted(step.actions[useful], range(1, step.action_count))
            self._moves.insert(0, np.split(useful, ends))
        self._open = [np.flatnonzero(a > b) for a, b in zip(self._most, self._least, strict=True)]
        self._spreads = [
            (a - b)[own] for a, b, own in zip(self._most, self._least, self._open, strict=True)
        ]

    def assignment(self, plan: Sequence[int]) -> Assignment:
        pairs = zip(self._steps, plan, strict=True)
        return {v: int(values[a]) for step, a in pairs for v, values in step.choices.items()}

    def upper_bounds(self, step: int, belief: Reals) -> Reals:
        held = np.flatnonzero(belief)
        self._budget.tick(CALL // 4 + len(held) * self._steps[step].action_count // 8)
        return np.asarray(belief[held] @ self._by_action[step][held])

    def after(self, step: int, belief: Reals, action: int) -> tuple[float, Reals]:
        own, moves = self._steps[step], self._moves[step][action]
        self._budget.tick(CALL + len(moves))
        flows = belief[own.sources[moves]] * own.weights[moves]
        return 0, np.bincount(own.targets[moves], flows, len(self._most[step + 1])).astype(float)

    def assess(self, step: int, belief: Reals) -> tuple[float, Reals]:
        spreads = belief[self._open[step]] * self._spreads[step]
        return float(belief @ self._least[step]), np.append(spreads, 0)

    def partitions(self, step: int) -> _Numbers:
        return np.zeros(1, np.intp)

    def lacks(self, step: int, belief: Reals, other: Reals) -> float:
        return float(np.maximum(other - belief, 0)[self._open[step]] @ self._spreads[step])

    def value(self, total: float) -> float:
        return math.log(total) + self._log_scale if total > 0 else -math.inf


def _backed_up(step: _Step, later: Reals) -> Reals:
    pairs = step.sources * step.action_count + step.actions
    shape = step.source_count, step.action_count
    sums = np.bincount(pairs, step.weights * later[step.targets], math.prod(shape))
    return np.asarray(sums, float).reshape(shape)


def as_chain(
    tables: Sequence[LogTable],
    variables: Sequence[Variable],
    maximised: Set[Variable],
    budget: Budget,
) -> Generator[None, None, ListedChain | None]:
    """Build the chain, or give None if it is too large, allows nothing, or could underflow."""
    times, time = {}, 0
    for before, variable in zip([None, *variables], variables, strict=False):
        times[variable] = time = time + (variable in maximised and before not in maximised)
    groups: list[list[LogTable]] = [[] for _ in range(time + 1)]
    for table in tables:
        groups[max(map(times.__getitem__, table.scope), default=0)].append(table)
    readers = Counter(variable for table in tables for variable in table.scope)
    places = {variable: place for place, variable in enumerate(variables)}
    steps, rows, log_span = [], _Rows({}, 1), 0.0
    for group in groups:
        read = dict.fromkeys(variable for table in group for variable in table.scope)
        chosen = [v for v in read if v in maximised and v not in rows.columns]
        for table in _in_joining_order(group, places, set(rows.columns), maximised):
            if not rows.join(table, min(_MOST_ROWS, budget.bytes_left / _BYTES_OF_A_ROW)):
                return None
            readers.subtract(table.scope)
            rows.forget([v for v in table.scope if not readers[v] and v not in chosen])
            budget.tick(2 * CALL + 2 * len(rows.logs))
            yield
        step, rows = rows.as_step(chosen, [v for v in rows.columns if readers[v]])
        steps.append(step)
        log_span += math.log(len(step.weights)) - math.log(max(step.weights.min(), 1e-300))
        if log_span > -LEAST_LOG or step.source_count * step.action_count > _MOST_PAIRS:
            return None
    return ListedChain(steps, budget)


def _in_joining_order(
    tables: Sequence[LogTable],
    places: Mapping[Variable, int],
    reached: set[Variable],
    maximised: Set[Variable],
) -> list[LogTable]:
    """The tables in declared order, but first those that do not depend on the state."""
    first, rest = list[LogTable](), list[LogTable]()
    for table in sorted(tables, key=lambda t: max(map(places.__getitem__, t.scope), default=0)):
        if reached.isdisjoint(table.scope):
            first.append(table)
        else:
            rest.append(table)
            reached |= {max(table.scope, key=places.__getitem__)} - maximised
    return first + rest


class _Rows:
    """The joint values of positive weight, for each state at the start of a step."""

    def __init__(self, columns: _Columns, count: int) -> None:
        self.columns, self._count = columns, count
        self.sources, self.logs = np.arange(count), np.zeros(count)
        self._count_when_merged = count

    def join(self, table: LogTable, most_rows: float) -> bool:
        old = [variable for variable in table.scope if variable in self.columns]
        new = [variable for variable in table.scope if variable not in self.columns]
        axes = list(map(table.scope.index, old + new))
        matrix = table.logs.transpose(axes).reshape(size_of(old), -1)
        keys = np.zeros(len(self.logs), np.intp)
        for variable in old:
            keys = keys * len(variable.domain) + self.columns[variable]
        entry_keys, entry_values = np.nonzero(matrix > -math.inf)
        starts = np.searchsorted(entry_keys, range(len(matrix) + 1))
        counts, entries = np.diff(starts)[keys], starts[keys]
        if not 0 < counts.sum() <= most_rows:
            return False
        if (counts != 1).any():
            self._keep(kept := np.repeat(np.arange(len(keys)), counts))
            entries = (entries - counts.cumsum() + counts)[kept] + np.arange(len(kept))
        self.logs = self.logs + matrix[entry_keys, entry_values][entries]
        for variable in reversed(new):
            entry_values, own = np.divmod(entry_values, len(variable.domain))
            self.columns[variable] = own.astype(np.min_scalar_type(len(variable.domain)))[entries]
        return True

    def forget(self, variables: Sequence[Variable]) -> None:
        """Sum these variables out. Rows that have become equal are merged from time to time."""
        for variable in variables:
            del self.columns[variable]
        if variables and len(self.logs) > max(1000, 2 * self._count_when_merged):
            firsts, numbers = self._distinct(list(self.columns), by_source=True)
            logs = np.full(len(firsts), -math.inf)
            np.maximum.at(logs, numbers, self.logs)
            logs += np.log(np.bincount(numbers, np.exp(self.logs - logs[numbers])))
            self._keep(firsts)
            self.logs, self._count_when_merged = logs, len(firsts)

    def as_step(
        self, chosen: Sequence[Variable], live: Sequence[Variable]
    ) -> tuple[_Step, "_Rows"]:
        (choices, actions), (states, targets) = self._distinct(chosen), self._distinct(live)
        top, named = float(self.logs.max()), {v: self.columns[v][choices] for v in chosen}
        moves = self.sources, actions, targets, np.exp(self.logs - top)
        later = _Rows({variable: self.columns[variable][states] for variable in live}, len(states))
        return _Step(*moves, named, self._count, len(choices), top), later

    def _keep(self, rows: _Numbers) -> None:
        self.columns = {variable: column[rows] for variable, column in self.columns.items()}
        self.sources, self.logs = self.sources[rows], self.logs[rows]

    def _distinct(
        self, variables: Sequence[Variable], by_source: bool = False
    ) -> tuple[_Numbers, _Numbers]:
        """One row for each joint value, and the number of each row's joint value."""
        columns = [(self.columns[variable], len(variable.domain)) for variable in variables]
        return distinct_rows(len(self.logs), [(self.sources, self._count)] * by_source + columns)
