"""An upper bound from patterns: small MDPs that each see some of the variables.

Each term of the reward goes to one pattern. What a pattern does not see takes its most favourable
values, and each pattern picks its own actions. So the sum of their values is at least the optimum.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Pattern
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import Factor, Scope, Table, entries, scope_of, total
from planner.diagrams.manager import Add
from planner.mdp.anytime import rewards
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.model.graphs import ancestors


class Tuning(NamedTuple):
    most_rows: int = 4096  # the values of a usable variable, times its CPTs
    most_kept: int = 2**23  # entries, for a table for each number of steps to go
    most_searched: int = 2**27  # the same in single precision, for a search
    work_of_a_call: float = 5e7  # between two checks of the limits


TUNING = Tuning()


class Patterns:
    """The patterns of one size. After `steps`, `upper` is their bound and `terms` their sum."""

    def __init__(self, simulator: Simulator, structure: Structure, size: int) -> None:
        self._simulator, self._structure = simulator, structure
        variants, self._ranks = simulator.dynamics.variants, _ranks(simulator, structure)
        is_usable = [
            bool(self._ranks) and len(variants[v][1]) * arity <= TUNING.most_rows
            for v, arity in enumerate(simulator.arities)
        ]
        self.scopes = structure.patterns(size, is_usable)
        self.entries = sum(entries(scope, simulator.arities) for scope in self.scopes)
        self.lower, self.upper = -math.inf, math.inf
        # For a search: each pattern's values for 1, 2, ... steps to go, or for an infinite horizon.
        # Their sum plus the margin bounds the value of any state.
        self.by_steps, self.margin = list[NDArray[np.float32]](), math.inf

    def steps(self) -> Iterator[int]:
        """Gives the work of each backup."""
        simulator, criterion = self._simulator, self._simulator.criterion
        size = rewards.magnitude(simulator) * criterion.weight_of(simulator.length)
        floor = -3 * size or -1.0  # well below every finite value
        # A pattern that sees everything may be exact, and its policy then is so with all steps.
        is_whole = entries(self.scopes[0], simulator.arities) == math.prod(simulator.arities)
        keeps_all = is_whole and self.entries * simulator.length <= TUNING.most_kept
        self.terms = simulator.blank(self.scopes, has_all_knots=keeps_all)
        values, start, knots = [], 0, {steps: i for i, steps in enumerate(self.terms.knots)}
        knots = {simulator.length: 0} if simulator.is_stationary else knots
        kept = int(criterion.horizon == math.inf) if simulator.is_stationary else simulator.length
        kept *= self.entries * kept <= TUNING.most_searched and size < 1e30
        for scope, (shared, own) in zip(self.scopes, self._rewards(), strict=True):
            mdp = _PatternMdp(simulator, self._structure, scope, self._ranks, shared, own)
            value = np.zeros(entries(scope, simulator.arities))
            weights = self.terms.weights[:, start : (start := start + len(value))]
            self.by_steps += [np.empty((kept, len(value)), np.float32)] * bool(kept)
            for steps in range(1, simulator.length + 1):
                work = simulator.work
                value = mdp.backup(value, floor)
                if steps in knots:
                    weights[knots[steps]] = mdp.as_factor(value).table.ravel()
                if steps > simulator.length - kept:
                    self.by_steps[-1][(steps - 1) % kept] = mdp.as_factor(value).table.ravel()
                yield simulator.work - work
            values.append(mdp.as_factor(value))
        if simulator.problem.start:
            mean, rounding = simulator.first.mean(values)
            operations = 8 * sum(simulator.tables.arities) + 4 * len(simulator.shared_reward) + 64
            rounding += ROUNDING * operations * simulator.length * len(values) * 3 * size
            low, high = rewards.tail_bounds(simulator, simulator.length)
            self.upper = mean + rounding + high
            self.margin = rounding + high + len(values) * (2**-22 * size + 1e-37)
            if len(values) == 1 and mdp.is_exact:
                self.lower = mean - rounding + low

    def _rewards(self) -> list[tuple[list[Add], list[list[Add]]]]:
        """A term goes to the pattern that sees most of it; if several do, to one that its action changes."""
        simulator, scopes = self._simulator, list(map(set, self.scopes))
        parts = [(list[Add](), [list[Add]() for _ in simulator.own_rewards]) for _ in scopes]

        def holder(f: Add, changes: dict[int, int]) -> int:
            read = self._structure.scope_of(f)
            fits = [(len(s.intersection(read)), not s.isdisjoint(changes)) for s in scopes]
            return fits.index(max(fits))

        for f in rewards.by_scope(simulator, simulator.shared_reward):
            parts[holder(f, {})][0].append(f)
        for action, changes in enumerate(simulator.dynamics.changes):
            for f in rewards.by_scope(simulator, simulator.own_rewards[action]):
                parts[holder(f, changes)][1][action].append(f)
        return parts


def _ranks(simulator: Simulator, structure: Structure) -> dict[int, int]:
    """An order of the draws that suits all actions. It is empty if there is none."""
    arcs = {variable: structure.reads(variable) for variable in simulator.dynamics.variants}
    try:
        return {v: rank for rank, v in enumerate(TopologicalSorter(arcs).static_order())}
    except CycleError:
        return {}


class _PatternMdp:
    """One pattern for the kernel. Its tables have their axes in the order of the draws."""

    def __init__(
        self,
        simulator: Simulator,
        structure: Structure,
        scope: Scope,
        ranks: dict[int, int],
        shared: Sequence[Add],
        own: Sequence[Sequence[Add]],
    ) -> None:
        self._simulator, self._scope = simulator, scope
        self._order = sorted(scope, key=ranks.__getitem__)
        self._axes = [scope.index(variable) for variable in self._order]
        self._rows: dict[tuple[tuple[int, float, float], ...], int] = {}
        self._tables: list[Factor] = []
        self._places: dict[tuple[Scope, bytes], int] = {}
        self.is_exact = entries(scope, simulator.arities) == math.prod(simulator.arities)
        self._shared = self._dense(total([rewards.highest(simulator, f, scope) for f in shared]))
        terminal = simulator.problem.terminal
        self._may_end = self._dense(rewards.highest(simulator, terminal, scope)) == 1
        self._has_ended = self._dense(rewards.lowest(simulator, terminal, scope)) == 1
        actions = self._actions(_private_draws(structure, scope, ranks), own)
        tables = [(self._strides(f), f.table.astype(float).ravel()) for f in self._tables]
        arities = [simulator.arities[variable] for variable in self._order]
        self._kernel, self._count = Pattern(arities, list(self._rows), tables, actions), 256

    def _dense(self, factor: Factor) -> Table:
        shape = [self._simulator.arities[v] for v in self._scope]
        return np.broadcast_to(factor.on(self._scope), shape).transpose(self._axes).ravel()

    def as_factor(self, value: Table) -> Factor:
        table = value.reshape([self._simulator.arities[v] for v in self._order])
        return Factor(self._scope, table.transpose(np.argsort(self._axes).tolist()))

    def _strides(self, factor: Factor) -> list[tuple[int, int]]:
        shape = factor.table.shape
        return [
            (self._order.index(v), math.prod(shape[i + 1 :])) for i, v in enumerate(factor.scope)
        ]

    def _place(self, factor: Factor) -> int:
        place = self._places.setdefault((factor.scope, factor.table.tobytes()), len(self._tables))
        self._tables[place : place + 1] = [factor]
        return place

    def _actions(
        self, private: dict[int, list[int]], own: Sequence[Sequence[Add]]
    ) -> list[tuple[Sequence[tuple[int, int]], Sequence[int]]]:
        """Of the actions that differ only by a constant reward, only the best is kept."""
        simulator = self._simulator
        self._tables += [self._intervals([v, *private[v]], {}) for v in self._order]
        owners = {draw: v for v in self._order for draw in (v, *private[v])}
        cpts: dict[tuple[int, ...], int] = {}
        constants: dict[tuple[tuple[tuple[int, int], ...], tuple[int, ...]], float] = {}
        each = zip(simulator.problem.actions, simulator.dynamics.changes, own, strict=True)
        for action, changes, terms in each:
            changed = []
            for variable in {owners[draw] for draw in changes.keys() & owners}:
                draws = [variable, *private[variable]]
                if (key := (variable, *[changes.get(draw, 0) for draw in draws])) not in cpts:
                    cpts[key] = self._place(self._intervals(draws, changes))
                changed.append((self._order.index(variable), cpts[key]))
            factors = [rewards.highest(simulator, f, self._scope) for f in terms]
            factors.append(rewards.mask(simulator, action.legal, self._scope, math.inf))
            tables = sorted(self._place(f) for f in factors if f.scope)
            constant = sum(float(f.table) for f in factors if not f.scope)
            kind = (tuple(sorted(changed)), tuple(tables))
            constants[kind] = max(constant, constants.get(kind, -math.inf))
            simulator.spend(2e4 * len(factors))
        return [(c, [*t, self._place(Factor.constant(x))]) for (c, t), x in constants.items()]

    def _intervals(self, draws: Sequence[int], changes: dict[int, int]) -> Factor:
        """The number of a row of intervals for the first draw, with the others averaged out."""
        simulator, manager = self._simulator, self._simulator.problem.manager
        (variable, cpt), *private = [
            (
                simulator.dynamics.variants[v][0],
                simulator.dynamics.variants[v][1][changes.get(v, 0)],
            )
            for v in draws
        ]
        rows, ends = [dict(manager.outcomes(row)) for row in cpt.leaves()], []
        for value in range(len(variable.domain)):
            chance = cpt.relabel(np.array([row.get(value, 0.0) for row in rows]))
            chance = manager.expectation(chance, [{draw: table} for draw, table in private])
            ends += [
                end(simulator, chance, self._scope) for end in (rewards.lowest, rewards.highest)
            ]
        read = scope_of(ends)
        shape = [simulator.arities[v] for v in read]
        table = np.stack([np.broadcast_to(end.on(read), shape).ravel() for end in ends], axis=1)
        self.is_exact &= bool((table[:, ::2] == table[:, 1::2]).all())
        distinct, which = np.unique(table, axis=0, return_inverse=True)
        numbers = []
        for row in distinct.reshape(len(distinct), -1, 2).tolist():
            intervals = tuple(
                (value, low, high) for value, (low, high) in enumerate(row) if high > 0
            )
            numbers.append(self._rows.setdefault(intervals, len(self._rows)))
        simulator.spend(5e4 * len(ends) + 100 * table.size)
        return Factor(read, np.array(numbers, float)[which].reshape(shape))

    def backup(self, value: Table, floor: float) -> Table:
        """The value with one more step to go. The floor stands in for minus infinity, which keeps
        the bound valid and all sums finite."""
        simulator, best, first = self._simulator, np.empty_like(value), 0
        future = simulator.criterion.discount * value
        while count := min(self._count, len(value) - first):
            work = self._kernel.backup(future, best, first, count, simulator.threads)
            first, self._count = first + count, 1 + int(TUNING.work_of_a_call * count / work)
            simulator.spend(work + 1e4)
        best += self._shared
        self.is_exact &= bool(np.min(best, where=~self._has_ended, initial=0) >= floor)
        return np.where(self._has_ended, 0, np.maximum(best, np.where(self._may_end, 0, floor)))


def _private_draws(
    structure: Structure, scope: Scope, ranks: dict[int, int]
) -> dict[int, list[int]]:
    """For each variable, the draws outside the pattern that affect it alone, children first.
    Those can be averaged out. Any other draw counts as unseen."""
    count, owners = len(structure.arities), {variable: variable for variable in scope}
    readers, private = (
        defaultdict[int, set[int | None]](set),
        {variable: list[int]() for variable in scope},
    )
    for draw in sorted(ancestors(scope, structure.reads), key=ranks.__getitem__, reverse=True):
        if draw not in owners and not count <= draw < 2 * count:
            (owner, *others) = readers[draw]
            if owner is not None and not others:
                owners[draw] = owner
                private[owner].append(draw)
        for parent in structure.reads(draw):
            readers[parent].add(owners.get(draw))
    return private
