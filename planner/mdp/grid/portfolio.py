"""When a model with real variables goes on a grid: if that is named, or under `--approx` or a time
limit where XADDs fail or are slower."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from planner.diagrams.manager import OutOfTime, OutOfWork, allowance
from planner.mdp import resume, time_sharing
from planner.mdp.grid.reach import is_in_reach, obstacle
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.value_iteration import ValueIteration
from planner.runtime.driver import Progress, Refusal
from planner.runtime.errors import BeyondCalculus, TooLarge
from planner.runtime.limits import GaveWay
from planner.runtime.status import LimitReached, Status
from planner.solution.summary import Summary

if TYPE_CHECKING:
    from planner.mdp.grid.solver import GridSolver


class Tuning(NamedTuple):
    """Work is counted in steps on XADDs, of which a core does about 4e5 in a second."""

    first_turn: float = 5e5
    growth: float = 2  # of each turn over the last
    overrun: float = 3  # times its turn, after which a backup is abandoned
    grid_step: float = 0.4  # the cost of one counted step of the grid


TUNING = Tuning()


class RealPortfolio(Solver):
    """Chooses between XADDs and the grid. XADDs come first. Under `--approx`, they take ever longer
    turns with the grid, and the first to keep the promise wins."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._goes_on = bool(task.earlier and resume.is_grid(task.earlier))
        self._iteration = ValueIteration(task._replace(earlier=None) if self._goes_on else task)
        self._grid: GridSolver | None = None
        self._winner: Solver | None = None
        self._refusal: BeyondCalculus | Refusal | None = None
        self._why = "XADDs were slower"

    @staticmethod
    def supports(task: Task) -> bool:
        model, criterion, options, *_ = task
        if options.approx_method == "grid":
            return True
        is_open = options.solver == "auto" and options.gap is None and not options.named_backend
        if not (is_open and model.is_hybrid) or options.approximates_each_step:
            return False
        if options.approx:
            return not obstacle(model, criterion)
        if task.earlier and resume.is_grid(task.earlier):
            return True
        has_limit = options.gives_way and (options.time_limit or math.inf) < math.inf
        return has_limit and options.approx is None and is_in_reach(model, criterion)

    def steps(self) -> Iterator[Progress]:
        options = self._task.options
        if options.approx_method or self._goes_on:
            self._why = "as asked" if options.approx_method else "as in the earlier run"
            yield from self._new_grid().steps()
        elif options.approx:
            yield from self._in_turns()
        else:
            yield from self._exact_first()

    @property
    def is_on_grid(self) -> bool:
        return self._grid is not None

    def grid_bounds(self) -> tuple[float, float]:
        """What the grid has proven about the initial state."""
        return self._grid.initial_bounds() if self._grid else (-math.inf, math.inf)

    def _new_grid(self) -> "GridSolver":
        from planner.mdp.grid.solver import GridSolver

        self._grid = GridSolver(self._task if self._goes_on else self._task._replace(earlier=None))
        return self._grid

    def _on_xadds(self, steps: Iterator[Progress]) -> Iterator[Progress]:
        """The steps, until XADDs win or fail."""
        try:
            yield from steps
            self._winner = self._iteration
        except (BeyondCalculus, Refusal) as refusal:
            self._refusal, self._why = refusal, "XADDs cannot hold the model's values"

    def _exact_first(self) -> Iterator[Progress]:
        horizon = self._task.criterion.horizon
        turn = time_sharing.Turn(self._task.limits, time_sharing.TUNING.xadd_backups, horizon)
        with suppress(GaveWay):
            backups = turn.steps(self._iteration.steps(), lambda last: horizon - last.iteration)
            yield from self._on_xadds(backups)
        if self._winner:
            return
        self._task.limits.budget.poll()
        try:
            yield from self._new_grid().steps()
        except (BeyondCalculus, TooLarge):
            if self._refusal:
                raise
            self._grid = None
            yield from self._iteration.steps()

    def _in_turns(self) -> Iterator[Progress]:
        turn, on_xadds = TUNING.first_turn, self._on_xadds(self._iteration.steps())
        on_grid: Iterator[Progress] | None = None
        budget = self._task.limits.budget
        while True:
            before = budget.work
            try:
                yield from self._turn(on_xadds, turn, TUNING.overrun * turn)
            except OutOfWork:
                on_xadds = self._on_xadds(self._iteration.steps())
            if self._winner:
                return
            used = max(turn, budget.work - before)
            on_grid = on_grid or self._new_grid().steps()
            try:
                work = math.inf if self._refusal else used / TUNING.grid_step
                if (yield from self._turn(on_grid, work, math.inf)):
                    self._winner = self._grid
                    return
            except (BeyondCalculus, TooLarge, LimitReached) as stop:
                is_limit = isinstance(stop, LimitReached) and stop.status != Status.ACCURACY_LIMIT
                if is_limit or self._refusal:
                    raise
                yield from on_xadds
                if self._winner:
                    return
                raise
            turn *= TUNING.growth

    def _turn(
        self, steps: Iterator[Progress], work: float, most: float
    ) -> Generator[Progress, None, bool]:
        """Go on until this much work is done. Tells whether the steps have ended."""
        budget = self._task.limits.budget
        start = budget.work
        while budget.work - start < work:
            with allowance(budget, start + most - budget.work):
                progress = next(steps, None)
            if not progress:
                return True
            yield progress
        return False

    def result(self, status: Status) -> Result:
        if not self._grid or self._winner is self._iteration:
            return self._iteration.result(status)
        result = self._grid.result(status)
        if not self._winner:
            if status is not Status.CHECKPOINT:
                self._task.limits.extend()
            with suppress(OutOfTime, MemoryError):  # as the error of XADDs takes work to find
                if self._iteration.error() < result.figures.get("error_bound", math.inf):
                    other = self._iteration.result(status)
                    if _width(other.figures) <= _width(result.figures):
                        return other
        return result._replace(figures=result.figures | Summary(backend_reason=self._why))


def _width(figures: Summary) -> float:
    lower, upper = figures.get("lower"), figures.get("upper")
    return math.inf if lower is None or upper is None else upper - lower
