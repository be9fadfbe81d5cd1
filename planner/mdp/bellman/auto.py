"""Choose the backend of a finite model in mid-run, by counted work."""

import math
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from planner.compiler.lumping.groups import NotLumpable
from planner.compiler.reachability.lists import ListSearch
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.manager import OutOfWork, allowance
from planner.mdp.backups import Backup, Bellman, Choice, Costly, Leap, Rule
from planner.mdp.bellman.diagrams import DiagramBellman
from planner.mdp.bellman.finite import STEP_COSTS, FiniteBellman
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.orbit_planner import OrbitPlanner
from planner.mdp.bellman.reordering import PREPARATION
from planner.mdp.bellman.sparse import SparseBellman, cost_of_a_state
from planner.mdp.bellman.table import gigabytes
from planner.model.variables import size_of
from planner.solution.stages import ResumeState

if TYPE_CHECKING:
    from planner.mdp.bellman.lumped import LumpingPlanner


class Tuning(NamedTuple):
    """Costs are counted in entries of a table."""

    first_allowance: float = 1_000_000
    growth: float = 4  # of the allowance
    worth_a_design: float = 1e7  # the cost of a backup that may pay for planning a table
    far_smaller: float = 4  # the factor by which an AADD must be smaller to get a trial
    cheap_table: float = 2e7  # which is not worth a trial of AADDs
    most_rounding: float = 1e-13  # of the values' size, for each level in one affine backup
    usual_levels: int = 100
    most_backups_counted: int = 40  # in the saving that a list is expected to bring
    backups_of_overhead: int = 6  # as much as changes of backend and the answer's diagrams cost
    dense_share: float = 1 / 2  # of reachable states, from which a table beats a list
    with_counts: float = 16  # times the allowance for a table, as counts leave diagrams few ties
    # A backup that overruns so large an allowance, and so many times the work of the one before it,
    # shows that the diagrams are exploding. Each later one is then expected to cost this factor more.
    exploding_work: float = 2e8
    exploding_jump: float = 5
    later_growth: float = 128
    worth_an_error: float = 2e9  # the allowance from which `--approx` may merge and prune
    worth_lumping: float = 5e7  # the allowance from which classes of states are sought
    lumping_share: float = 0.2  # of the remaining backups' allowances, which that may take


TUNING = Tuning()


class Auto(Bellman):
    """Starts with ADDs, and gives each backup an allowance of counted work.

    When that runs out, it moves to a list if the reachable states can be listed for what the
    remaining backups would cost, or to a table if the table's forecast is within the allowance. It
    moves to AADDs if they are far smaller and do the backup within the allowance, and likewise back.
    Failing that, it moves to a table over classes of states if that is within the next allowance.
    Otherwise the allowance grows. Abandoned work is thus never much more than that of the winner.
    """

    states: FiniteStates

    def __init__(self, states: FiniteStates, earlier: str | None, costly: float = math.inf) -> None:
        """`earlier` is the backend that a resumed run had chosen. `Costly` is raised once the
        remaining backups are expected to take more work than `costly`, and whenever that doubles."""
        self._costly, self._has_overrun, self._offered = costly, False, 0.0
        self.states, self._budget, self._tables = (
            states,
            states.manager.budget,
            OrbitPlanner(states),
        )
        self._allowance, self._list_fits = TUNING.first_allowance, True
        self._table_cost = 0.0  # the least that it is known to cost
        self.reason = "the diagrams stayed cheaper than a table"
        self._current: FiniteBellman[Any]
        if earlier == "sparse" or (states.is_listed and earlier != "aadd"):
            self._current, self.reason = SparseBellman(states), "the reachable states are few"
        elif earlier == "table" and self._tables.fits(self._tables.forecast(math.inf)):
            self._current = self._tables.bellman()
        elif earlier == "lumped" and (lumped := self._lumping.within(math.inf, math.inf)):
            self._current = lumped
        else:
            self._current = DiagramBellman(states, states.algebra(earlier or "add"))

    def zero(self) -> ValueBounds[Any]:
        return self._current.zero()

    def load(self, state: ResumeState) -> ValueBounds[Any]:
        return self._current.load(state)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        self._announce(self.cost(), steps)
        overruns = 0
        while not self._current.algebra.is_dense:
            self._current.offer(self._offered * self.is_worth_an_error())
            if not self._has_overrun:
                with suppress(OutOfWork), self._allowed(self._current.algebra.name):
                    return self._current.backup(value, steps, rule)
            self._has_overrun, overruns = False, overruns + 1
            self.states.select(max(1, steps - 1))  # a move must keep all that `value` holds for
            if self._try_list(steps) or self._try_table(steps, is_growing=overruns > 1):
                break
            self._announce(self._after_overrun(), steps, has_overrun=True)
            if backup := self._try_other_diagrams(value, steps, rule):
                return backup
            if self._try_lumping(steps, rule):
                break
            limit = self._table_cost if self._allowance < self._table_cost else math.inf
            self._allowance = min(TUNING.growth * self._allowance, limit)
        try:
            return self._current.backup(value, steps, rule)
        except NotLumpable as error:
            self._current = DiagramBellman(self.states, self.states.algebra("add"))
            self.reason = f"in backup {steps}, {error}"
        return self.backup(value, steps, rule)

    def leap(self, value: ValueBounds[Any], most_steps: int) -> Leap:
        return self._current.leap(value, most_steps)

    def is_worth_an_error(self) -> bool:
        return self._allowance >= TUNING.worth_an_error

    def offer(self, error: float) -> None:
        self._offered = error

    def cost(self) -> float:
        return self._current.cost()

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """A new order is not worth seeking where a few backups on a table cost less than that."""
        current, reordering = self._current, self.states.reordering
        if (
            not current.algebra.is_dense
            and reordering
            and reordering.is_due(current.work, steps_left)
            and (self._tables.has_design or current.cost() >= TUNING.worth_a_design)
        ):
            cost = PREPARATION * current.cost() / TUNING.growth
            forecast = self._tables.forecast(cost)
            if forecast.cost <= cost and self._tables.fits(forecast):
                return
        current.tune(before, after, steps_left)

    def _after_overrun(self) -> float:
        """What each remaining backup is expected to cost, now that the allowance has run out."""
        if self._allowance < max(TUNING.exploding_work, TUNING.exploding_jump * self.cost()):
            return self._allowance
        return max(self._allowance, min(TUNING.later_growth * self._allowance, self._table_cost))

    def _announce(self, cost: float, steps: int, has_overrun: bool = False) -> None:
        """Raise `Costly` if the remaining backups are too much work at this cost each. If the
        backup has overrun its allowance, it is not tried within the same one again."""
        criterion = self.states.criterion
        left = criterion.horizon - steps + 1
        backups = left if left < math.inf else criterion.weight_of(left)
        backups = min(backups + TUNING.backups_of_overhead, TUNING.most_backups_counted)
        if (work := cost * backups) > self._costly:
            self._costly, self._has_overrun = 2 * work, has_overrun
            raise Costly(work)

    def _try_table(self, steps: int, is_growing: bool) -> bool:
        """Diagrams that outgrow two allowances in one backup are expected to outgrow the next."""
        has_counts = self.states.problem.model.has_counts
        factor = TUNING.with_counts if has_counts else TUNING.growth if is_growing else 1
        if (most := self._allowance * factor) < self._table_cost:
            return False
        forecast = self._tables.forecast(most)
        self._table_cost = forecast.cost if self._tables.fits(forecast) else math.inf
        if self._table_cost <= most:
            self._announce(self._table_cost, steps, has_overrun=True)
            try:
                self._current = self._tables.bellman()
                self.reason = f"diagrams cost more than a table from backup {steps} on"
            except MemoryError:  # the forecast leaves out the classes of states
                self._table_cost, self._tables = math.inf, OrbitPlanner(self.states)
                self.reason = "a table would not fit in memory"
        elif not self._tables.fits(forecast) and self._current.algebra.name == "add":
            self.reason = f"a table would need {gigabytes(forecast.bytes)} or more"
        return self._current.algebra.is_dense

    @cached_property
    def _lumping(self) -> "LumpingPlanner":
        from planner.mdp.bellman.lumped import LumpingPlanner

        return LumpingPlanner(self.states)

    def _try_lumping(self, steps: int, rule: Rule) -> bool:
        if self._allowance < TUNING.worth_lumping or rule is Choice.RANDOM:
            return False
        # The diagrams have just overrun their allowance, and they tend to grow on.
        most_cost = min(TUNING.growth * self._allowance, self._table_cost)
        backups = min(self.states.criterion.horizon - steps + 1, TUNING.most_backups_counted)
        work = TUNING.lumping_share * backups * self._allowance / STEP_COSTS["add"]
        if lumped := self._lumping.within(most_cost, work):
            self._current, self.reason = lumped, f"{lumped.reason}, from backup {steps} on"
            self._announce(lumped.cost(), steps)
        return bool(lumped)

    def _try_list(self, steps: int) -> bool:
        states, problem = self.states, self.states.problem
        if not (states.reach and self._list_fits):
            return False
        share = problem.on_relevant(states.reach.states).log_share()
        log_count, actions = share + math.log2(size_of(problem.states)), len(problem.actions)
        backups = min(states.criterion.horizon - steps + 1, TUNING.most_backups_counted)
        work = backups * self._allowance / STEP_COSTS["sparse"]
        if (
            log_count + math.log2(2 + actions / 4) > math.log2(work)
            or log_count + math.log2(cost_of_a_state(actions)) > math.log2(self._allowance)
            or (self._table_cost < math.inf and 2**share > TUNING.dense_share)
        ):
            return False
        try:
            with allowance(self._budget, work):
                self._current = SparseBellman(states)
        except OutOfWork:
            return False
        except MemoryError:
            states.search, self._list_fits = ListSearch(problem), False
            return False
        self.reason = (
            f"diagrams cost more than a list of the reachable states from backup {steps} on"
        )
        return True

    def _try_other_diagrams(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup | None:
        """Try AADDs in place of ADDs, or the reverse. Only ADDs leave out the states that are not
        reached, which may come to matter more than additive structure does."""
        name = "aadd" if self._current.algebra.name == "add" else "add"
        if name == "aadd" and self._table_cost <= TUNING.cheap_table:
            return None
        other = DiagramBellman(self.states, self.states.algebra(name))
        with suppress(OutOfWork), self._allowed(name):
            moved = value.moved_to(other.algebra)
            if name == "aadd":
                affine, plain = other.algebra.size(moved.lower), value.algebra.size(value.lower)
                if 1 < plain < TUNING.far_smaller * affine:  # of a constant, only a trial can tell
                    return None
            backup = other.backup(moved, steps, rule)
            levels = max(TUNING.usual_levels, len(self.states.problem.states))
            if name == "add":
                self.reason = f"ADDs cost less than AADDs from backup {steps} on"
            elif backup.rounding <= TUNING.most_rounding * levels * backup.after.magnitude():
                self.reason = f"the values have additive structure, from backup {steps} on"
            else:
                return None
            self._current = other
            return backup
        return None

    def _allowed(self, name: str) -> AbstractContextManager[None]:
        return allowance(self._budget, self._allowance / STEP_COSTS[name])
