"""The Bellman backup on the transition matrices of a model that was given by them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from planner._kernel import LinearSystem, Pairs
from planner.diagrams.algebra import ROUNDING, Stored, ValueBounds
from planner.diagrams.manager import TIE, Add, AddManager, Budget
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Dense, Reals, Table
from planner.mdp.backups import Backup, Bellman, Choice, Coverage, Evaluating, Rule, SolvedStates
from planner.mdp.bellman.finite import load_bounds
from planner.mdp.linear import Chain, FlatChainSolver
from planner.model.matrices import Indices, Matrices
from planner.model.mdp import Model
from planner.runtime.errors import InputError
from planner.solution.interfaces import NO_ACTION
from planner.solution.stages import ResumeState

NAME, REASON = "matrix", "the model is given by its matrices"


class Tuning(NamedTuple):
    states_per_sweep: float = 30  # solving dense equations costs one sweep for this many states
    most_dense_states: int = 6000  # whose equations are solved directly, with no way to interrupt


TUNING = Tuning()


def kernel_of(m: Matrices, budget: Budget, threads: int = 1) -> Pairs:
    return Pairs(budget, m.firsts, m.rewards, m.starts, m.columns, m.chances, threads)


def tie_floor(matrices: Matrices) -> float:
    """Where gains and costs cancel, rounding is relative to them, not to the small result."""
    return float(min(1, matrices.rewards.max(initial=0), -matrices.rewards.min(initial=0)))


def table_of(entries: Reals) -> StoredTable:
    return StoredTable([len(entries)], np.zeros(1, np.int32), entries)


class MatrixValues(Dense):
    """Values with one entry for each state. They are stored so, as no diagram would be smaller."""

    name = NAME

    def __init__(self, model: Model, budget: Budget) -> None:
        super().__init__(AddManager(model.states, budget=budget), 1)
        self._size = model.state_count

    def lift(self, terms: Sequence[Add]) -> Table:
        return Table(self._manager.dense_sum(terms, self._manager.variables))

    def load(self, stored: StoredDiagram | StoredTable) -> Table:
        return Table(stored.evaluate(np.arange(self._size)[:, None]))

    def to_add(self, f: Table) -> tuple[Add, float]:
        return self._manager.from_dense(self.entries(f), self._manager.variables), 0.0

    def entries(self, f: Table) -> Reals:
        return f.values if len(f.values) == self._size else np.full(self._size, f.values[0])

    def export_cheaply(self, f: Table) -> StoredTable:
        return table_of(self.entries(f))

    def export(self, f: Table) -> Any:
        return self.export_cheaply(f)


class MatrixStates(SolvedStates):
    """Every state is solved."""

    depend_on_horizon = False

    def __init__(self, matrices: Matrices) -> None:
        self.matrices, self.coverage = matrices, Coverage("all", matrices.size)
        self.has_terminals = bool(matrices.is_terminal.any())

    def select(self, steps: int) -> None:
        """The states are the same for all steps."""

    def extremes(self, value: ValueBounds[Any], stored: Any) -> tuple[float, float]:
        return value.algebra.bounds(value.middle())

    def initial_value(self, value: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not len(chances := self.matrices.initial):
            return None
        ends = value.lower, value.middle(), value.upper
        low, middle, high = (float((chances * f.values).sum()) for f in ends)
        rounding = 2 * (len(chances).bit_length() + 32) * ROUNDING * value.magnitude()
        return low - rounding, middle, high + rounding


class MatrixRule(NamedTuple):
    """The pair that a backup picked in each state."""

    matrices: Matrices
    pairs: Indices

    def same_as(self, other: "MatrixRule") -> bool:
        return np.array_equal(self.pairs, other.pairs)

    def export_cheaply(self) -> Stored:
        m, is_taken = self.matrices, self.pairs >= 0
        codes = np.zeros(m.size, np.min_scalar_type(m.action_count))
        codes[is_taken] = m.actions[self.pairs[is_taken]] - NO_ACTION
        leaves = np.arange(NO_ACTION, m.action_count, dtype=float)
        return StoredTable([m.size], np.zeros(1, np.int32), leaves, codes)

    def export(self) -> Any:
        return self.export_cheaply()


class MatrixBellman(Bellman, Evaluating):
    """A greedy backup keeps a ceiling on each pair's value, and skips the pairs that cannot win."""

    states: MatrixStates

    def __init__(
        self, states: MatrixStates, model: Model, discount: float, budget: Budget, threads: int
    ) -> None:
        self.states, self.reason, self.algebra = states, REASON, MatrixValues(model, budget)
        self._matrices = m = states.matrices
        self._kernel, self._discount = kernel_of(m, budget, threads), discount
        self._floor, self._solver = tie_floor(m), FlatChainSolver(budget, threads)
        self._widest = self._kernel.widest()
        # With the future `_reference`, no pair is worth more than its ceiling plus the drift.
        self._ceilings, self._drift, self._reference = m.rewards.copy(), 0.0, Table(np.zeros(1))
        self._largest = 0.0  # of all drifts and values so far
        self._guess = np.zeros(m.size, np.int64)
        self._guessed_chain: Chain | None = None  # its rows are quicker to read than the pairs'
        self._budget, self._threads = budget, threads
        self._written = np.full(m.size, -2)  # the pairs whose rows the chain holds
        nothing = np.zeros(m.size + 1, np.int64), np.empty(0, np.uint32), np.empty(0)
        self._chain = Chain(*nothing, np.empty(m.size), states.has_terminals)

    def zero(self) -> ValueBounds[Table]:
        return ValueBounds(self.algebra, zero := Table(np.zeros(1)), zero)

    def load(self, state: ResumeState) -> ValueBounds[Table]:
        return load_bounds(self.algebra, state)

    def cost(self) -> float:
        return len(self._matrices.chances)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        below, pairs, rounding = self._of(value.lower, rule)
        above, _, more = (below, pairs, 0.0) if value.is_thin else self._of(value.upper, rule)
        rounding = max(rounding, more)
        after = ValueBounds(self.algebra, below, above, self._discount * value.slack + rounding)
        return Backup(value, after, MatrixRule(self._matrices, pairs), rounding)

    def evaluation_cost(self) -> float:
        """A policy's matrix is at hand, so its evaluation is always worth more than a backup."""
        return 0.0

    def evaluate(self, last: Backup, span: float) -> ValueBounds[Table]:
        pairs, guess = cast(MatrixRule, last.rule).pairs, last.after.lower.values
        if self._matrices.is_dense:
            found = self._evaluated_densely(pairs, guess, span)
        else:
            if self._solver.is_slow:  # then news of a better action would travel slowly too
                pairs, guess = pairs.copy(), guess.copy()
                self._kernel.improve(self._discount, self._floor, guess, pairs)
            self._guess, self._guessed_chain = pairs, self._chain_of(pairs)
            found = self._solver.solve(self._guessed_chain, guess, span)
        return ValueBounds(self.algebra, table := Table(found), table)

    def eliminate(self, last: Backup, margin: float) -> None:
        """The ceilings already skip all that this could drop."""

    def _of(self, f: Table, rule: Rule) -> tuple[Table, Indices, float]:
        m, summing = self._matrices, 0.0
        if rule is Choice.GREEDY:
            values, pairs = self._greedy(f)
        elif isinstance(rule, Choice):
            each, counts = self._followed(np.arange(len(m.rewards)), f), np.diff(m.firsts)
            values = np.bincount(m.owners, each, m.size) / np.maximum(counts, 1)
            pairs = np.where(counts > 0, m.firsts[:-1], -1)
            summing = (m.action_count + 4) * float(abs(each).max(initial=0))
        else:
            values = self._followed(pairs := self._pairs_of(rule), f)
        after = _size(result := Table(values))
        arithmetic = (2 * self._widest + 8) * _size(f) + 4 * after + summing
        return result, pairs, ROUNDING * arithmetic + TIE * max(after, self._floor)

    def _greedy(self, f: Table) -> tuple[Reals, Indices]:
        """If the future rises by d at most, no pair gains more than the discount times d."""
        low, high = self.algebra.difference(f, self._reference)
        error = ROUNDING * (2 * self._widest + 8) * max(-low, high)
        self._drift = math.nextafter(self._drift + self._discount * high + error, math.inf)
        self._reference, self._largest = f, max(self._largest, abs(self._drift), _size(f))
        margin = (ROUNDING * (4 * self._widest + 32) + 4 * TIE) * (3 * self._largest + self._floor)
        values, pairs = np.empty(len(self._guess)), self._guess.copy()
        discount = self._discount if any(f.bounds()) else 0.0
        settings = discount, self._floor, self._drift, margin
        future, chain = self.algebra.entries(f), self._guessed_chain
        if chain:
            system = LinearSystem(self._budget, len(values), *chain[:3])
            system.step(chain.rewards, future, values, self._threads)
        self._kernel.best(future, *settings, self._ceilings, values, pairs, bool(chain))
        self._guess, self._guessed_chain = pairs, None
        return values, pairs

    def _followed(self, pairs: Indices, f: Table) -> Reals:
        values = np.empty(len(pairs))
        self._kernel.follow(pairs, self.algebra.entries(f), self._discount, values)
        return values

    def _pairs_of(self, rule: Any) -> Indices:
        m, states = self._matrices, np.arange(self._matrices.size)
        actions = rule if isinstance(rule, int) else rule.evaluate(states[:, None]).astype(np.int64)
        pairs = m.pairs_of(states, actions)
        for state in np.flatnonzero((pairs < 0) & ~m.is_terminal)[:1]:
            action = np.broadcast_to(actions, m.size)[state]
            raise InputError(f"action {action} is not legal in state {state}")
        return pairs

    def _chain_of(self, pairs: Indices) -> Chain:
        """The arrays of one chain serve for the next, in which few rows differ."""
        while True:
            chain = self._chain
            size = self._kernel.chain(pairs, self._discount, self._written, *chain[:4])
            if size <= len(chain.columns):
                return chain._replace(columns=chain.columns[:size], weights=chain.weights[:size])
            room = size + size // 4
            self._chain = chain._replace(columns=np.empty(room, np.uint32), weights=np.empty(room))

    def _evaluated_densely(self, pairs: Indices, values: Reals, span: float) -> Reals:
        """Sweep for as long as a direct solution would take, or until that is seen to be quicker."""
        m, before = self._matrices, math.inf
        most_sweeps = 3 + m.size / TUNING.states_per_sweep
        for _ in range(math.ceil(most_sweeps)):
            change = (after := self._followed(pairs, Table(values))) - values
            values, now = after, float(np.ptp(change))
            if now <= span:
                return values
            is_slow = now * min(1, now / before) ** most_sweeps > span
            if is_slow and m.size <= TUNING.most_dense_states:
                break
            before = now
        if m.size > TUNING.most_dense_states:
            return values
        system = m.chances.reshape(-1, m.size)[pairs]
        system *= np.where(pairs < 0, 0, -self._discount)[:, None]
        system.flat[:: m.size + 1] += 1
        return np.asarray(np.linalg.solve(system, np.where(pairs < 0, 0, m.rewards[pairs])), float)


def _size(f: Table) -> float:
    return max(map(abs, f.bounds()))
