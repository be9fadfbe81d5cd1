"""Weighted mini-bucket elimination with moment matching (Liu and Ihler 2011).

A bucket that is too large is split, and each part eliminates its own copy of the variable. By
Hölder's inequality the result is an upper bound, as long as the weights of a sum's parts add to 1.
"""

import math
from collections.abc import Generator, Sequence, Set
from typing import Any, NamedTuple, Self

import numpy as np

from planner.diagrams.manager import Budget
from planner.diagrams.table.dense import Reals
from planner.inference.elimination import Columns
from planner.inference.mmap.tables import Assignment, LogTable, product
from planner.inference.tables import axes_without
from planner.model.variables import Variable, size_of
from planner.runtime.bounds import CALL


class Part(NamedTuple):
    """A mini-bucket, with the message that it sends."""

    tables: list[LogTable]  # in a bucket that is split, the last is the shift
    weight: float  # 0 where the variable is maximised
    message: LogTable


class MiniBuckets:
    """One pass of mini-bucket elimination: an upper bound, a heuristic and a proposal."""

    def __init__(self, tables: Sequence[LogTable], budget: Budget) -> None:
        self._tables, self._budget = tables, budget
        self.parts: dict[Variable, list[Part]] = {}
        self.entries = self.work = 0

    @property
    def upper(self) -> float:
        messages = [part.message for parts in self.parts.values() for part in parts]
        return math.fsum([float(t.logs) for t in [*self._tables, *messages] if not t.scope])

    @property
    def is_exact(self) -> bool:
        return all(len(parts) == 1 for parts in self.parts.values())

    def eliminate(
        self, order: Sequence[Variable], maximised: Set[Variable], most_entries: float = math.inf
    ) -> Generator[None, None, Self]:
        places = {variable: place for place, variable in enumerate(order)}
        waiting: list[list[LogTable]] = [[] for _ in range(len(order) + 1)]

        def file(table: LogTable) -> None:
            waiting[min(map(places.__getitem__, table.scope), default=-1)].append(table)

        for table in self._tables:
            file(table)
        for variable, bucket in zip(order, waiting, strict=False):
            groups = _split(bucket, most_entries)
            weight = 0 if variable in maximised else 1 / len(groups)
            for part in self._send(variable, groups, weight, [[]] * len(groups)):
                file(part.message)
            yield
        return self

    def tightened(self) -> Generator[None, None, "MiniBuckets"]:
        """Make another pass over the same parts, each with the backward message from the later
        ones. The bound still holds, and is mostly lower."""
        later = yield from self._backward_messages()
        again = MiniBuckets(self._tables, self._budget)
        renewed: dict[int, LogTable] = {}
        for variable, parts in self.parts.items():
            groups = [[renewed.get(id(table), table) for table in part.tables] for part in parts]
            backward = [later.pop(id(part.message), []) for part in parts]
            sent = again._send(variable, groups, parts[0].weight, backward)
            renewed |= {id(old.message): new.message for old, new in zip(parts, sent, strict=True)}
            yield
        return again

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

    def _send(
        self,
        variable: Variable,
        groups: list[list[LogTable]],
        weight: float,
        backward: Sequence[list[LogTable]],
    ) -> list[Part]:
        """Eliminate the variable from each group, after shifts that cancel have matched moments."""
        budget, before = self._budget, self._budget.work
        if len(groups) > 1:
            shared = groups[0][-1].scope
            marginals = [
                self._marginal([*group, *later_messages], shared, weight)
                for group, later_messages in zip(groups, backward, strict=True)
            ]
            mean = np.mean(marginals, axis=0)
            for group, marginal in zip(groups, marginals, strict=True):
                group[-1] = LogTable(shared, group[-1].logs + _difference(mean, marginal))
        parts = [Part(group, weight, product(group, budget, variable, weight)) for group in groups]
        self.parts[variable] = parts
        self.entries += sum(part.message.logs.size for part in parts)
        self.work += budget.work - before
        if 8 * self.entries > budget.bytes_left:
            raise MemoryError
        return parts

    def _backward_messages(self) -> Generator[None, None, dict[int, list[LogTable]]]:
        """For each message, the factor that turns it into the belief of the part that gets it."""
        weights = {id(part.message): part.weight for parts in self.parts.values() for part in parts}
        backward: dict[int, list[LogTable]] = {}
        for parts in reversed(self.parts.values()):
            for tables, weight, message in parts:
                known = [*tables, *backward.get(id(message), [])]
                for table in (table for table in tables if id(table) in weights):
                    sharpness = (weights[id(table)] or weight or 1) / (weight or 1)
                    belief = sharpness * self._marginal(known, table.scope, weight)
                    backward[id(table)] = [LogTable(table.scope, _difference(belief, table.logs))]
            yield
        return backward

    def _marginal(
        self, tables: Sequence[LogTable], kept: tuple[Variable, ...], weight: float
    ) -> Reals:
        """The power sum over the other variables, scaled so that its largest entry is 1."""
        axes = (*{v: None for table in tables for v in table.scope if v not in kept}, *kept)
        rows = product(tables, self._budget, axes=axes).logs.reshape(-1, size_of(kept))
        self._budget.tick(CALL + rows.size)
        sums = rows.max(axis=0)
        if weight > 0:
            shares = np.exp(_difference(rows, sums) / weight).sum(axis=0)
            sums += weight * np.log(np.maximum(shares, 1))
        return _difference(sums, sums.max()).reshape([len(variable.domain) for variable in kept])


def _difference(logs: Reals, others: Reals) -> Reals:
    """Divide two tables of logarithms, where 0 / 0 is 0."""
    return np.asarray(logs - np.where(others > -math.inf, others, 0))


def _split(tables: Sequence[LogTable], most_entries: float) -> list[list[LogTable]]:
    """Split a bucket: each table, largest first, joins the group that it enlarges least."""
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
    if len(groups) == 1:
        return [groups[0][1]]
    firsts = axes_without([table.scope for table in groups[0][1]], None)
    shared = tuple(v for v in firsts if all(v in scope for scope, _ in groups))
    shift = LogTable(shared, np.zeros([len(variable.domain) for variable in shared]))
    return [[*members, shift] for _, members in groups]
