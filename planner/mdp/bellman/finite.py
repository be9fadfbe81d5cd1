"""The backups of a finite model, on its solved states, by the algebra that the user named."""

import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from planner.compiler.faults import when
from planner.compiler.ordering import with_drawn
from planner.compiler.problem import Problem
from planner.compiler.reachability.lists import ListSearch
from planner.compiler.reachability.search import EVER, Reach, find_reach
from planner.compiler.reduction import one_hot_groups, reduced
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.add import AddAlgebra
from planner.diagrams.algebra import ROUNDING, Algebra, FiniteValues, ValueBounds
from planner.diagrams.manager import Add
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.program import Design, Forecast, least_forecast
from planner.mdp.bellman.diagrams import Backup, Bellman, operation_count
from planner.mdp.bellman.interface import Backed, Rule
from planner.mdp.bellman.reordering import Reordering
from planner.mdp.bellman.sparse import SparseBellman
from planner.mdp.bellman.table import TableBellman
from planner.mdp.options import Objective, Options
from planner.mdp.result import Coverage, Earlier
from planner.model.variables import Variable, size_of
from planner.runtime.errors import InputError


class Finite:
    def __init__(
        self, problem: Problem, objective: Objective, options: Options, rule: Rule | None = None
    ) -> None:
        self.reason = "as asked"
        self.has_terminals = not problem.terminal.equals(0)
        self.loss_per_step = 0.0
        self._objective = objective
        self._options = options
        self._rule = rule
        self._threads = options.threads or os.cpu_count() or 1
        self._manager, self._budget = problem.manager, problem.manager.budget
        self._reach = _solved_states(problem, objective, options)
        self.coverage = self._coverage(problem)
        self._solved = self._reach.states if self._reach else self._manager.one
        self._frozen_solved: StoredDiagram | None = None
        self._depth = self._reach.depth if self._reach else EVER
        search = self._reach.search if self._reach else None
        is_listed = isinstance(search, ListSearch) and options.named_backend in (None, "sparse")
        # A policy that is given may test any variable.
        self.problem = problem if is_listed or rule else reduced(problem, self._solved)
        self._manager.care = self.problem.on_relevant(self._solved)
        self._list = cast(ListSearch, search) if is_listed else ListSearch(self.problem)
        self._is_listed = is_listed
        self.algebra: FiniteValues[Any] = AaddAlgebra(self._manager)
        if options.named_backend != "aadd":
            groups = [] if is_listed else one_hot_groups(self.problem, self._manager.care)
            self.algebra = AddAlgebra(
                self._manager, [member for group in groups for member in group], self._threads
            )
        self._bellman: Bellman[Any] | SparseBellman | TableBellman | None = None
        self._design: Design | None = None
        self._design_order: list[Variable] = []
        self._reordering = Reordering(self.problem)
        self._steps = 0
        self._work = 0  # of the last backup

    def start(self) -> ValueBounds[Any]:
        """The value with no step to go. A table is refused here if it would not fit."""
        named, self._steps = self._options.named_backend, 0
        if named == "table" and not self.algebra.is_dense:
            if (forecast := self._table_forecast(math.inf)).bytes > self._budget.bytes_left:
                needed, left = gigabytes(forecast.bytes), gigabytes(self._budget.bytes_left)
                self.reason = f"a table would need {needed} or more, and {left} can be used"
                raise MemoryError
            self.reason = f"as asked, in about {gigabytes(forecast.bytes)}"
            self._move_to_table()
        if (self._is_listed or named == "sparse") and not self.algebra.is_dense:
            self._move_to_list()
            self.reason = self.reason if named else "the reachable states are few"
        zero = self.algebra.lift([])
        return ValueBounds(self.algebra, zero, zero)

    def resume(self, earlier: Earlier) -> ValueBounds[Any] | None:
        is_other = self._depth < EVER and earlier.horizon != self._objective.horizon
        if is_other or earlier.coverage != self.coverage:
            return None
        foothold, model = earlier.foothold, self.problem.model
        if not self._is_listed and list(foothold.order) != self.order():
            order = with_drawn(model, [model.states[number] for number in foothold.order])
            cast(Algebra[Any], self.algebra).reorder(order)
        self._return_to(earlier.backend)
        self.start()
        self._steps, self.reason = foothold.steps, earlier.reason
        is_thin = foothold.lower is foothold.upper
        ends = [foothold.lower] if is_thin else [foothold.lower, foothold.upper]
        loaded = [self.algebra.load(cast(StoredDiagram | StoredTable, end)) for end in ends]
        return ValueBounds(self.algebra, loaded[0], loaded[-1], foothold.slack)

    def order(self) -> Sequence[int]:
        return [
            number
            for number in self._manager.store.order
            if number < len(self.problem.model.states)
        ]

    def backup(self, known: ValueBounds[Any]) -> Backed:
        before = self._solved, self._manager.care, self._frozen_solved
        try:
            backed = self._backup_somehow(known)
        except BaseException:
            self._solved, self._manager.care, self._frozen_solved = before
            raise
        self._steps += 1
        return backed

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """Between two backups, look for a better order of the variables."""
        if isinstance(self._bellman, Bellman) and not (self._options.keep_order or self._rule):
            self._reordering.consider(
                self._bellman, before.lower, after.lower, self._work, steps_left
            )

    def freeze_policy(self, policy: Add | StoredTable) -> StoredDiagram:
        manager = self._manager
        return manager.export(policy if isinstance(policy, Add) else policy.in_store(manager.store))

    def keep_policy(self, policy: Add | StoredTable) -> StoredDiagram | StoredTable:
        return self.freeze_policy(policy) if isinstance(policy, Add) else policy

    def solved_states(self) -> StoredDiagram | None:
        if not self._frozen_solved and not self._solved.equals(1):
            self._frozen_solved = StoredDiagram(self._manager.arities, *self._solved.flatten())
        return self._frozen_solved

    def on_solved_states(self, known: ValueBounds[Any]) -> AbstractContextManager[ValueBounds[Any]]:
        return nullcontext(known)

    def extremes(
        self, known: ValueBounds[Any], stored: StoredDiagram
    ) -> tuple[float | None, float | None]:
        return stored.bounds()

    def first_state(self, known: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not (start := self.problem.start):
            return None
        algebra = cast(FiniteValues[Any], known.algebra)
        functions = [known.lower] if known.is_thin else [known.lower, known.middle(), known.upper]
        means, errors = zip(
            *[algebra.mean(f, start.weight, start.step) for f in functions], strict=True
        )
        # The weight was scaled by an expectation like this one, so its rounding counts twice.
        operations = 2 * (operation_count(self._manager, start.step) + 4)
        rounding = max(errors) + operations * ROUNDING * known.magnitude()
        return means[0] - rounding, means[len(means) // 2], means[-1] + rounding

    def _return_to(self, algebra: str) -> None:
        """That which an earlier run had chosen."""

    def _backup_somehow(self, known: ValueBounds[Any]) -> Backed:
        return self._backup(known)

    def _backup(self, known: ValueBounds[Any]) -> Backed:
        if self._bellman is None or self._bellman.algebra is not known.algebra:
            self._bellman = Bellman(
                self.problem, cast(Algebra[Any], known.algebra), self._objective.discount
            )
        bellman, started = self._bellman, self._budget.work
        if self._reach and self._depth < EVER:
            depth = int(self._objective.horizon) - self._steps - 1
            self._solved, self._frozen_solved = self._reach.within(depth), None
            self._manager.care = self.problem.on_relevant(self._solved)
            if isinstance(bellman, SparseBellman):
                bellman.depth = depth

        def of(value: Any) -> Backup[Any]:
            return (
                bellman.follow(value, self._given_policy()) if self._rule else bellman.backup(value)
            )

        below = of(known.lower)
        self._work = self._budget.work - started
        above = below if known.is_thin else of(known.upper)
        rounding = max(below.rounding, above.rounding)
        slack = self._objective.discount * known.slack + rounding
        return Backed(
            known,
            ValueBounds(known.algebra, below.value, above.value, slack),
            below.policy,
            rounding,
        )

    def _given_policy(self) -> Add | None:
        problem, given = self.problem, self._rule and self._rule(self._steps + 1)
        if isinstance(given, StoredDiagram):
            return self._manager.load(given, problem.model.states)
        if not isinstance(given, int):
            return None
        action = problem.actions[given]
        if not (forbidden := self._solved * (1 - action.legal) * (1 - problem.terminal)).equals(0):
            raise InputError(
                f"{action.name} is not legal{when(self._manager.example(forbidden))}",
                problem.model.legal.at,
            )
        return self._manager.constant(given)

    def _table_forecast(self, most_cost: float) -> Forecast:
        """A table is planned only if it might fit in memory, and cost no more."""
        problem = self.problem
        forecast = least_forecast(size_of(problem.states), len(problem.actions))
        if forecast.bytes > self._budget.bytes_left or forecast.cost > most_cost:
            return forecast
        if not (self._design and self._design_order == self._manager.order):
            self._design_order = self._manager.order
            self._design = Design(self._manager, problem.states, problem.actions, not self._rule)
        return self._design.forecast(most_cost)

    def _move_to_table(self) -> None:
        assert self._design
        self._list = ListSearch(self.problem)
        self._bellman = TableBellman(
            self.problem, self._design, self._objective.discount, self._threads
        )
        self.algebra = self._bellman.algebra

    def _move_to_list(self) -> None:
        self._list.expand(self._depth)
        self._bellman = SparseBellman(
            self.problem, self._list, self._depth, self._objective.discount, self._threads
        )
        self.algebra = self._bellman.algebra

    def _coverage(self, problem: Problem) -> Coverage:
        if not self._reach:
            count = problem.model.state_count
            return Coverage("all", count if count < 1e300 else None)
        size = problem.count(self._reach.states)
        return Coverage(
            "reachable" if self._reach.depth == EVER else "by_step",
            int(size) if size < math.inf else None,
        )


def _solved_states(problem: Problem, objective: Objective, options: Options) -> Reach | None:
    if problem.start and not options.all_states:
        return find_reach(problem, objective.horizon)
    if options.named_backend == "sparse":
        raise InputError(
            "the sparse backend lists the reachable states, so it needs a first state and no --all-states"
        )
    if error := problem.fault_in(problem.manager.one):
        if not problem.model.ranges_hold_for_ever and ", outside int[" in error.cause:
            advice = "that range was inferred from the first state, so leave out --all-states"
            raise InputError(f"{error.cause}; {advice}", error.at)
        raise error
    return None


def gigabytes(count: float) -> str:
    amount = max(0, min(count, 2**70)) / 2**30
    return f"{amount:,.0f} GB" if amount >= 100 else f"{amount:.3g} GB"
