"""Choose the algebra of a finite model in mid-run, by counted work."""

import math
from contextlib import AbstractContextManager, suppress
from typing import Any

from planner.compiler.reachability.lists import ListSearch
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.algebra import FiniteValues, ValueBounds
from planner.diagrams.manager import OutOfWork, allowance
from planner.mdp.bellman.finite import Finite, gigabytes
from planner.mdp.bellman.interface import Backed
from planner.mdp.bellman.reordering import PREPARATION
from planner.model.variables import size_of

_STEP_COSTS = {"add": 400, "aadd": 1500, "sparse": 1000}
"""What one counted step costs, in entries of a table."""


class Auto(Finite):
    """Starts with ADDs, and gives each backup an allowance of counted work.

    When that runs out, it moves to a table if the table's forecast is within the allowance, to a
    list if the reachable states can be listed for what the backups that are left would cost, or to
    AADDs if they are far smaller and do the backup within it, and likewise back. Otherwise the allowance grows. Work
    that is abandoned is thus never much more than that of the winner.
    """

    _GROWTH = 4
    _FAR_SMALLER = 4
    _MOST_ROUNDING = 1e-13  # of the values' size, for each level in one affine backup
    _USUAL_LEVELS = 100
    _MOST_BACKUPS_COUNTED = 40
    _LIST_COST = 20  # for each state and action, in a backup
    _DENSE = 1 / 2  # the share of reachable states, from which a table beats a list

    _allowance: float = 1_000_000
    _table_cost = 0.0  # the least that is known of it
    _list_fits = True
    _plain: FiniteValues[Any]

    def start(self) -> ValueBounds[Any]:
        if not self.algebra.is_dense:
            self.reason = "the diagrams stayed cheaper than a table"
        return super().start()

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """A new order is not worth seeking where a few backups on a table cost less than that."""
        if not self.algebra.is_dense and self._reordering.is_due(self._work, steps_left):
            cost = PREPARATION * self._work * _STEP_COSTS[self.algebra.name] / self._GROWTH
            forecast = self._table_forecast(cost)
            if forecast.cost <= cost and forecast.bytes <= self._budget.bytes_left:
                return
        super().tune(before, after, steps_left)

    def _return_to(self, algebra: str) -> None:
        if algebra == "aadd":
            self._plain, self.algebra = self.algebra, AaddAlgebra(self._manager)
        elif algebra == "sparse":
            self._move_to_list()
        elif algebra == "table" and self._table_forecast(math.inf).bytes <= self._budget.bytes_left:
            self._move_to_table()

    def _backup_somehow(self, known: ValueBounds[Any]) -> Backed:
        while not self.algebra.is_dense:
            with suppress(OutOfWork), self._allowed(self.algebra.name):
                return self._backup(known)
            if self._try_list(self._allowance) or (
                self._allowance >= self._table_cost and self._try_table()
            ):
                break
            other = self._try_affine if self.algebra.name == "add" else self._try_plain
            if backed := other(known):
                return backed
            limit = self._table_cost if self._allowance < self._table_cost else math.inf
            self._allowance = min(self._GROWTH * self._allowance, limit)
        return self._backup(known.moved_to(self.algebra))

    def _try_table(self) -> bool:
        forecast = self._table_forecast(self._allowance)
        fits = forecast.bytes <= self._budget.bytes_left
        self._table_cost = forecast.cost if fits else math.inf
        if self._table_cost <= self._allowance:
            try:
                self._move_to_table()
                self.reason = f"diagrams cost more than a table from backup {self._steps + 1} on"
            except MemoryError:  # the forecast leaves out the classes of states
                self._table_cost, self._design = math.inf, None
                self.reason = "a table would not fit in memory"
        elif not fits and self.algebra.name == "add":
            self.reason = f"a table would need {gigabytes(forecast.bytes)} or more"
        return self.algebra.is_dense

    def _try_list(self, cost: float) -> bool:
        if not (self._reach and self._list_fits):
            return False
        share = self.problem.on_relevant(self._reach.states).log_share()
        log_count = share + math.log2(size_of(self.problem.states))
        backups = min(self._objective.horizon - self._steps, self._MOST_BACKUPS_COUNTED)
        work = backups * cost / _STEP_COSTS["sparse"]
        is_hopeless = log_count + math.log2(2 + len(self.problem.actions) / 4) > math.log2(work)
        per_backup = math.log2(self._LIST_COST * (10 + len(self.problem.actions))) + log_count
        if (
            is_hopeless
            or per_backup > math.log2(cost)
            or (self._table_cost < math.inf and 2**share > self._DENSE)
        ):
            return False
        try:
            with allowance(self._budget, work):
                self._move_to_list()
        except OutOfWork:
            return False
        except MemoryError:
            self._list, self._list_fits = ListSearch(self.problem), False
            return False
        self.reason = f"diagrams cost more than a list of the reachable states from backup {self._steps + 1} on"
        return True

    def _try_affine(self, known: ValueBounds[Any]) -> Backed | None:
        affine, bellman = AaddAlgebra(self._manager), self._bellman
        with suppress(OutOfWork), self._allowed("aadd"):
            moved = known.moved_to(affine)
            # Before the first backup the value is constant, and only a trial can tell.
            sizes = affine.size(moved.lower), known.algebra.size(known.lower)
            if sizes[1] == 1 or self._FAR_SMALLER * sizes[0] <= sizes[1]:
                backed = self._backup(moved)
                levels = max(self._USUAL_LEVELS, len(self.problem.states))
                if backed.rounding <= self._MOST_ROUNDING * levels * backed.after.magnitude():
                    self.reason = (
                        f"the values have additive structure, from backup {self._steps + 1} on"
                    )
                    self._plain, self.algebra = self.algebra, affine
                    return backed
        self._bellman = bellman
        return None

    def _try_plain(self, known: ValueBounds[Any]) -> Backed | None:
        """Only ADDs leave out the states that are not reached, which may come to matter more."""
        bellman = self._bellman
        with suppress(OutOfWork), self._allowed("add"):
            backed = self._backup(known.moved_to(self._plain))
            self.reason = f"ADDs cost less than AADDs from backup {self._steps + 1} on"
            self.algebra = self._plain
            return backed
        self._bellman = bellman
        return None

    def _allowed(self, name: str) -> AbstractContextManager[None]:
        return allowance(self._budget, self._allowance / _STEP_COSTS[name])
