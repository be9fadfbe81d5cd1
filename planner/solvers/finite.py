"""Which algebra backs up a finite model: the one that the user named, or the one that proves best."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.add import AddAlgebra
from planner.diagrams.algebra import ROUNDING, Algebra, Enclosure
from planner.diagrams.frozen import Frozen
from planner.diagrams.space import Add, OutOfWork
from planner.diagrams.table.algebra import Forecast, TableAlgebra, least_forecast
from planner.factors.problem import Problem
from planner.solvers.backend import Backed
from planner.solvers.bellman import Bellman, operation_count
from planner.solvers.options import Objective, Options
from planner.solvers.reordering import Reordering

_STEP_COSTS = {"add": 120, "aadd": 400}
"""What one counted step of a recursion costs, in entries of a table."""


def finite_backend(problem: Problem, objective: Objective, options: Options) -> "Finite":
    backend = (Auto if options.named_backend is None else Finite)(problem, objective, options)
    if options.named_backend == "aadd":
        backend.algebra = AaddAlgebra(problem.space)
    return backend


class Finite:
    """One algebra, from start to end."""

    def __init__(self, problem: Problem, objective: Objective, options: Options) -> None:
        self.problem = problem
        self.algebra: Algebra[Any] = AddAlgebra(problem.space)
        self.reason = "as asked"
        self.has_terminals = not problem.terminal.equals(0)
        self.loss_per_step = 0.0
        self._objective = objective
        self._options = options
        self._budget = problem.space.budget
        self._bellman: Bellman[Any] | None = None
        self._reordering = Reordering(problem)
        self._work = 0  # of the last backup

    def start(self) -> Enclosure[Any]:
        """The value with no step to go. A table is refused here if it would not fit."""
        if self._options.named_backend == "table" and not self.algebra.is_dense:
            table, forecast = self._table(math.inf)
            if table is None:
                needed, left = _gigabytes(forecast.bytes), _gigabytes(self._budget.bytes_left)
                self.reason = f"a table would need {needed} or more, and {left} can be used"
                raise MemoryError
            self.algebra, self.reason = table, f"as asked, in {_gigabytes(forecast.bytes)} at most"
        zero = self.algebra.lift([])
        return Enclosure(self.algebra, zero, zero)

    def backup(self, known: Enclosure[Any]) -> Backed:
        if self._bellman is None or self._bellman.algebra is not known.algebra:
            self._bellman = Bellman(
                self.problem, cast(Algebra[Any], known.algebra), self._objective.discount
            )
        started = self._budget.work
        below = self._bellman.backup(known.lower)
        self._work = self._budget.work - started
        above = below if known.is_thin else self._bellman.backup(known.upper)
        rounding = max(below.rounding, above.rounding)
        slack = self._objective.discount * known.slack + rounding
        return Backed(
            known, Enclosure(known.algebra, below.value, above.value, slack), below.policy, rounding
        )

    def tune(self, before: Enclosure[Any], after: Enclosure[Any], steps_left: float) -> None:
        """Between two backups, look for a better order of the variables."""
        if self._bellman and not self.algebra.is_dense and not self._options.keep_order:
            self._reordering.consider(
                self._bellman, before.lower, after.lower, self._work, steps_left
            )

    def freeze_policy(self, policy: Add) -> Frozen:
        return self.problem.space.freeze(policy)

    def on_solved_states(self, known: Enclosure[Any]) -> Enclosure[Any]:
        return known

    def extremes(self, known: Enclosure[Any], frozen: Frozen) -> tuple[float | None, float | None]:
        return frozen.bounds()

    def first_state(self, known: Enclosure[Any]) -> tuple[float, float, float] | None:
        if not (start := self.problem.start):
            return None
        algebra = cast(Algebra[Any], known.algebra)
        functions = [known.lower] if known.is_thin else [known.lower, known.middle(), known.upper]
        means, errors = zip(
            *[algebra.mean(f, start.weight, start.step) for f in functions], strict=True
        )
        # The weight was scaled by an expectation like this one, so its rounding counts twice.
        operations = 2 * (operation_count(self.problem.space, start.step) + 4)
        rounding = max(errors) + operations * ROUNDING * known.magnitude()
        return means[0] - rounding, means[len(means) // 2], means[-1] + rounding

    def _table(self, most_cost: float) -> tuple[TableAlgebra | None, Forecast]:
        """A table that fits in memory and costs no more. It is planned only if it might."""
        problem, memory = self.problem, self._budget.bytes_left
        forecast = least_forecast(problem.model.state_count, len(problem.actions))
        if forecast.bytes > memory or forecast.cost > most_cost:
            return None, forecast
        threads = self._options.threads or os.cpu_count() or 1
        table = TableAlgebra(problem.space, problem.model.states, threads)
        others = [bool(action.reward) + (not action.legal.equals(1)) for action in problem.actions]
        forecast = table.forecast([action.step for action in problem.actions], sum(others))
        return table if forecast.bytes <= memory and forecast.cost <= most_cost else None, forecast


class Auto(Finite):
    """Starts with ADDs, and gives each backup an allowance of counted work.

    When that runs out, it moves to a table if the table's forecast is within the allowance, or
    to AADDs if they are far smaller and do the backup within it. Otherwise the allowance grows.
    Work that is abandoned is thus never much more than one backup of the winner.
    """

    _FIRST_ALLOWANCE = 400_000
    _GROWTH = 4
    _FAR_SMALLER = 4
    _MOST_ROUNDING = 1e-11  # of the values' size, in one affine backup

    def __init__(self, problem: Problem, objective: Objective, options: Options) -> None:
        super().__init__(problem, objective, options)
        self.reason = "the diagrams stayed cheaper than a table"
        self._allowance: float = self._FIRST_ALLOWANCE
        self._table_cost = 0.0  # the least that is known of it
        self._backups = 0

    def backup(self, known: Enclosure[Any]) -> Backed:
        self._backups += 1
        while not self.algebra.is_dense:
            with suppress(OutOfWork), self._allowed(self.algebra):
                return super().backup(known)
            if self._allowance >= self._table_cost and self._move_to_table(known):
                break
            if self.algebra.name == "add" and (backed := self._try_affine(known)):
                return backed
            limit = self._table_cost if self._allowance < self._table_cost else math.inf
            self._allowance = min(self._GROWTH * self._allowance, limit)
        return super().backup(known.moved_to(self.algebra))

    def _move_to_table(self, known: Enclosure[Any]) -> bool:
        table, forecast = self._table(self._allowance)
        fits = forecast.bytes <= self._budget.bytes_left
        self._table_cost = forecast.cost if fits else math.inf
        if table:
            self.reason = f"diagrams cost more than a table from backup {self._backups} on"
            self.algebra = table
        elif not fits and self.algebra.name == "add":
            self.reason = f"a table would need {_gigabytes(forecast.bytes)} or more"
        return table is not None

    def _try_affine(self, known: Enclosure[Any]) -> Backed | None:
        affine, bellman = AaddAlgebra(self.problem.space), self._bellman
        with suppress(OutOfWork), self._allowed(affine):
            moved = known.moved_to(affine)
            # Before the first backup the value is constant, and only a trial can tell.
            sizes = affine.size(moved.lower), known.algebra.size(known.lower)
            if sizes[1] == 1 or self._FAR_SMALLER * sizes[0] <= sizes[1]:
                backed = super().backup(moved)
                if backed.rounding <= self._MOST_ROUNDING * backed.after.magnitude():
                    self.reason = (
                        f"the values have additive structure, from backup {self._backups} on"
                    )
                    self.algebra = affine
                    return backed
        self._bellman = bellman
        return None

    @contextmanager
    def _allowed(self, algebra: Algebra[Any]) -> Iterator[None]:
        self._budget.allow_work(self._allowance / _STEP_COSTS[algebra.name])
        try:
            yield
        finally:
            self._budget.allow_work(math.inf)


def _gigabytes(count: float) -> str:
    amount = max(0, min(count, 2**70)) / 2**30
    return f"{amount:,.0f} GB" if amount >= 100 else f"{amount:.3g} GB"
