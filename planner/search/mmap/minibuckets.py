"""Weighted mini-bucket elimination with moment matching (Liu and Ihler 2011).

A bucket that is too large is split, and each part eliminates its own copy of the variable. By
Hölder's inequality the result is an upper bound, as long as the weights of a sum's parts add to 1.
"""

import math
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from planner.diagrams.space import Budget
from planner.diagrams.table.dense import Reals
from planner.inference.elimination import Columns
from planner.inference.tables import axes_without
from planner.model.variables import Variable, size_of
from planner.search.anytime import CALL
from planner.search.mmap.tables import Assignment, LogTable, product


class Part(NamedTuple):
    tables: list[LogTable]
    weight: float  # 0 where the variable is maximised
    message: LogTable


class MiniBuckets:
    def __init__(
        self,
        tables: Sequence[LogTable],
        order: Sequence[Variable],
        maximised: Set[Variable],
        most_entries: float,
        budget: Budget,
    ) -> None:
        self._tables, self._budget = tables, budget
        self.parts: dict[Variable, list[Part]] = {}
        self.entries = 0
        places = {variable: place for place, variable in enumerate(order)}
        waiting: list[list[LogTable]] = [[] for _ in range(len(order) + 1)]

        def file(table: LogTable) -> None:
            waiting[min(map(places.__getitem__, table.scope), default=-1)].append(table)

        for table in tables:
            file(table)
        for variable, bucket in zip(order, waiting, strict=False):
            groups = _split(bucket, most_entries)
            weight = 0 if variable in maximised else 1 / len(groups)
            self.parts[variable] = [
                Part(group, weight, product(group, budget, variable, weight))
                for group in (self._matched(groups, weight) if len(groups) > 1 else groups)
            ]
            for part in self.parts[variable]:
                file(part.message)
                self.entries += part.message.logs.size
            if 8 * self.entries > budget.bytes_left:
                raise MemoryError
        self.upper = math.fsum([float(table.logs) for table in waiting[-1]])
        self.is_exact = all(len(parts) == 1 for parts in self.parts.values())

    def greedy(self) -> Assignment:
        """Each variable in turn takes the value that looks best. That is optimal if no bucket was
        split, and the maximised variables went last."""
        values: dict[Variable, Any] = {}
        for variable, parts in reversed(self.parts.items()):
            values[variable] = slice(None)
            logs = sum(table.at(values) for part in parts for table in part.tables)
            values[variable] = int(np.argmax(logs))
        self._budget.tick(CALL * len(values))
        return values

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Columns, Reals]:
        """Values of all variables, which must be summed ones, and the logarithms of their importance
        weights. No weight exceeds the upper bound (Liu, Fisher and Ihler 2015)."""
        values: dict[Variable, Any] = {}
        log_chances = np.zeros(count)
        for variable, parts in reversed(self.parts.items()):
            values[variable] = np.arange(len(variable.domain))[:, None]
            chances = np.zeros((len(variable.domain), count))
            for part in parts:
                logs = sum(table.at(values) for table in part.tables) / part.weight
                logs = np.where(np.max(logs, axis=0) > -math.inf, logs, 0)
                shares = np.exp(logs - logs.max(axis=0))
                chances += part.weight * shares / shares.sum(axis=0)
                self._budget.tick(CALL + chances.size * (2 + len(part.tables)))
            sums = chances.cumsum(axis=0)
            values[variable] = (sums <= rng.random(count) * sums[-1]).sum(axis=0)
            log_chances += np.log(chances[values[variable], np.arange(count)])
        return values, sum(table.at(values) for table in self._tables) - log_chances

    def _matched(self, groups: list[list[LogTable]], weight: float) -> list[list[LogTable]]:
        """Shifts that cancel out make the parts agree on the variables that they all have."""
        scopes = [axes_without([table.scope for table in group], None) for group in groups]
        shared = tuple(v for v in scopes[0] if all(v in scope for scope in scopes))
        marginals = []
        for group, scope in zip(groups, scopes, strict=True):
            axes = (*shared, *[v for v in scope if v not in shared])
            rows = product(group, self._budget, axes=axes).logs.reshape(size_of(shared), -1)
            marginals.append(_power_sums(rows, weight).reshape([len(v.domain) for v in shared]))
            self._budget.tick(CALL + rows.size)
        mean = np.mean(marginals, axis=0)
        return [
            [*group, LogTable(shared, mean - np.where(mean > -math.inf, marginal, 0))]
            for group, marginal in zip(groups, marginals, strict=True)
        ]


def _power_sums(rows: Reals, weight: float) -> Reals:
    tops: Reals = rows.max(axis=1)
    if weight == 0:
        return tops
    shares = np.exp((rows - np.where(tops > -math.inf, tops, 0)[:, None]) / weight).sum(axis=1)
    return np.asarray(tops + weight * np.log(np.maximum(shares, 1)))


def _split(tables: Sequence[LogTable], most_entries: float) -> list[list[LogTable]]:
    """Each table, largest first, joins the group that it enlarges least."""
    groups: list[tuple[set[Variable], list[LogTable]]] = []
    for table in sorted(tables, key=lambda table: -table.logs.size):
        growths = [size_of([v for v in table.scope if v not in scope]) for scope, _ in groups]
        fitting = [
            place
            for place, growth in enumerate(growths)
            if growth == 1 or growth * size_of(groups[place][0]) <= most_entries
        ]
        if not fitting:
            groups.append((set(), []))
        scope, members = groups[min(fitting, key=growths.__getitem__) if fitting else -1]
        scope.update(table.scope)
        members.append(table)
    return [members for _, members in groups]
