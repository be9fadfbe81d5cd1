"""Prove the least or the greatest value of `sum of terms + max(0, gains)`, by variable elimination.

One table moves along the variables. Besides the variables that are still needed, it has an axis for
the largest gain so far, on a grid of levels. Where it would grow too large, a variable is
eliminated early, and its later uses count as a new variable. As with mini-buckets (Dechter and Rish
2003), that can only widen the bound.

Given the dynamics, the function is one of the next state, and its expectation is bounded over all
current states and actions. The drawn variables are then averaged out, and each choice of a current
value or of an action's CPT may depend on the draws before it, which again only widens the bound.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.tables import Dynamics
from planner.diagrams.factors import (
    Factor,
    Rows,
    Scope,
    Table,
    entries,
    mean_under,
    scope_of,
    total,
)
from planner.mdp.factored.local_model import LocalModel
from planner.model.graphs import ancestors


class Tuning(NamedTuple):
    levels: int = 8  # of the largest gain
    most_counted_changes: int = 2  # if actions change more CPTs, any mix of CPTs is allowed for
    samples: int = 256  # of the next state, where the bound is on an expectation


TUNING = Tuning()


class _Operation(NamedTuple):
    """Adds a term, takes in a gain, or averages out a drawn variable."""

    scope: Scope
    factor: Factor | None = None
    is_gain: bool = False
    drawn: int = -1


class _Record(NamedTuple):
    """An operation, or the elimination of a variable that is chosen, with the table before it."""

    what: _Operation | int
    before: Factor


class Elimination:
    """One pass over the variables. `bound` is its result."""

    def __init__(
        self,
        model: LocalModel,
        terms: Sequence[Factor],
        gains: Sequence[Factor],
        is_upper: bool,
        most_entries: int,
        dynamics: Dynamics | None = None,
    ) -> None:
        self._model, self._dynamics, self._is_upper = model, dynamics, is_upper
        top = max((float(gain.table.max()) for gain in gains), default=0.0)
        self._levels = np.linspace(0, top, TUNING.levels if top > 0 else 1)
        changes = dynamics.most_changes if dynamics else 0
        self._changes = changes if changes <= TUNING.most_counted_changes else 0
        # The last two axes: how many CPTs the action may still change, and the largest gain so far.
        self._axes = (len(model.arities), len(model.arities) + 1)
        self._table = Factor(self._axes, np.tile(self._levels, (self._changes + 1, 1)))
        self._records: list[_Record] = []
        operations = [_Operation(term.scope, term) for term in terms]
        operations += [_Operation(gain.scope, gain, True) for gain in gains if gain.table.max() > 0]
        self._run(list(self._scheduled(operations)), most_entries)
        self.bound = float(self._table.table[-1, 0])

    def _scheduled(self, operations: list[_Operation]) -> Iterator[_Operation]:
        """The operations along the variable order, with each draw after the last that needs it."""
        place = self._model.places.__getitem__
        operations.sort(key=lambda each: sorted(map(place, each.scope), reverse=True))
        uses = Counter(v for operation in operations for v in operation.scope)
        parents = {v: self._parents(v) for v in ancestors(uses, self._parents)}
        uses.update(parent for each in parents.values() for parent in each)
        for operation in operations:
            yield operation
            used = list(operation.scope)
            while used:
                uses[variable := used.pop()] -= 1
                if not uses[variable] and (cpts := self._cpts(variable)):
                    yield _Operation(scope_of(cpts), drawn=variable)
                    used += parents[variable]

    def _cpts(self, variable: int) -> Sequence[Factor]:
        return self._dynamics.cpts(variable) if self._dynamics else ()

    def _parents(self, variable: int) -> list[int]:
        return self._dynamics.parents(variable) if self._dynamics else []

    def _run(self, operations: Sequence[_Operation], most_entries: int) -> None:
        arities, later_uses = self._model.arities, defaultdict(list)
        for time in reversed(range(len(operations))):
            for variable in operations[time].scope:
                later_uses[variable].append(time)
        for operation in operations:
            others = [v for v in self._table.scope[:-2] if v not in operation.scope]
            others.sort(key=lambda v: later_uses[v][-1])
            while others and entries([*others, *operation.scope], arities) > most_entries:
                self._choose(others.pop())
            self._apply(operation)
            for variable in operation.scope:
                later_uses[variable].pop()
                if not later_uses[variable] and variable in self._table.scope:
                    self._choose(variable)

    def _choose(self, variable: int) -> None:
        scope, table = before = self._table
        best = (np.maximum if self._is_upper else np.minimum).reduce(table, scope.index(variable))
        self._records.append(_Record(variable, before))
        self._table = Factor(tuple(v for v in scope if v != variable), best)

    def _apply(self, operation: _Operation) -> None:
        before = self._table
        if operation.factor is None:
            if operation.drawn in before.scope:
                self._records.append(_Record(operation, before))
                self._table = self._drawn(operation.drawn)
        elif operation.is_gain:
            self._records.append(_Record(operation, operation.factor))
            self._table = self._with_gain(operation.factor)
        else:
            self._table = total([before, operation.factor])
        self._model.spend(self._table.table.size, 4 if operation.is_gain else 2)

    def _with_gain(self, gain: Factor) -> Factor:
        """The table once this gain counts towards the largest so far. Between two levels it is
        bounded, as it rises with the gain but never faster than the gain."""
        scope, step = scope_of([self._table, gain]), self._levels[1]
        table, gains = self._table.on(scope), np.maximum(gain.on(scope), 0)
        below = np.minimum((gains / step).astype(np.intp), len(self._levels) - 2)
        excess = gains - self._levels[below]
        places = np.arange(0, table.size, len(self._levels)).reshape(*table.shape[:-1], 1) + below
        low, high = table.take(places), table.take(places + 1)
        if self._is_upper:
            return Factor(scope, np.maximum(table, np.minimum(high, low + excess)))
        return Factor(scope, np.maximum(table, np.maximum(low, high - (step - excess))))

    def _drawn(self, variable: int) -> Factor:
        means = [mean_under(self._table, cpt, variable) for cpt in self._cpts(variable)]
        if len(means) == 1:
            return means[0]
        scope, pick = scope_of(means), np.maximum if self._is_upper else np.minimum
        usual, *others = np.broadcast_arrays(*[mean.on(scope) for mean in means])
        best, used = usual.copy(), min(1, self._changes)
        for other in others:
            left = best[..., used:, :]
            pick(left, other[..., : self._changes + 1 - used, :], out=left)
        return Factor(scope, best)

    def witnesses(self) -> Rows:
        """A state at which the function is about at the bound or, for an expectation, a sample of
        next states whose mean is."""
        count = TUNING.samples if self._dynamics else 1
        random, (changes, level) = np.random.default_rng(0), self._axes
        values = {changes: np.full(count, self._changes), level: np.zeros(count, np.intp)}
        first: dict[int, NDArray[np.intp]] = {}
        for what, before in reversed(self._records):
            if isinstance(what, int):
                values[what] = self._best(_along(before, what, values))
                first.setdefault(what, values[what])
            elif what.is_gain:
                gains = np.maximum(before.table[tuple(values[v] for v in before.scope)], 0)
                values[level] = np.maximum(
                    values[level], np.rint(gains / self._levels[1]).astype(int)
                )
            else:
                chances = self._chances(before, what.drawn, values)
                draws = (random.permutation(count) + 0.5) / count
                values[what.drawn] = (chances[:-1].cumsum(axis=0) < draws).sum(axis=0)
                first.setdefault(what.drawn, values[what.drawn])
        self._model.spend(count * len(self._records), 4 * len(self._records))
        states = np.zeros((count, self._model.tables.count), np.int64, order="F")
        for variable in first.keys() & range(states.shape[1]):
            states[:, variable] = first[variable]
        return states

    def _chances(self, before: Factor, variable: int, values: dict[int, NDArray[np.intp]]) -> Table:
        """The distribution that is picked for each sample, which may use up a change of a CPT."""
        changes, left = self._axes[0], values[self._axes[0]]
        fewer = np.maximum(left - 1, 0)
        usual = _along(before, variable, values)
        changed = _along(before, variable, values | {changes: fewer})
        each = [
            np.broadcast_to(_along(f, variable, values), usual.shape) for f in self._cpts(variable)
        ]
        means = [((changed if i else usual) * row).sum(axis=0) for i, row in enumerate(each)]
        picked = self._best(np.array(means)) * (left >= min(1, self._changes))
        values[changes] = np.where(picked, fewer, left)
        chances: Table = np.array(each)[picked, :, np.arange(len(picked))].T
        return chances

    def _best(self, values: Table) -> NDArray[np.intp]:
        best: NDArray[np.intp] = values.argmax(axis=0) if self._is_upper else values.argmin(axis=0)
        return best


def _along(factor: Factor, variable: int, values: dict[int, NDArray[np.intp]]) -> Table:
    """The factor for each value of one variable (a row) and each sample of the others (a column)."""
    each = np.arange(factor.table.shape[factor.scope.index(variable)])[:, None]
    found: Table = factor.table[tuple(each if v == variable else values[v] for v in factor.scope)]
    return found
