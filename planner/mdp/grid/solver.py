"""`--approx-method grid`: refine the cells until the bounds keep the promise."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from planner.diagrams.manager import OutOfTime
from planner.diagrams.table.dense import Reals
from planner.mdp.grid import faults
from planner.mdp.grid.backups import Grid
from planner.mdp.grid.policy_bounds import policy_loss
from planner.mdp.grid.reach import obstacle
from planner.mdp.grid.refinement import Refinement, Weighted
from planner.mdp.solver import Result, Solver, Task
from planner.runtime.driver import Progress
from planner.runtime.errors import BeyondCalculus
from planner.runtime.status import LimitReached, Status
from planner.solution.cells import CAP, CENTRE, GRADIENT, LOWER, UPPER, Cells, Numbers
from planner.solution.grid import Figures, GridPolicy, GridStages, GridValues
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    """Work is counted in evaluations of a step on a box, of which a core does about 1e6 in a second."""

    work_for_all_states: float = 1.5e7  # after which only the initial state must keep the promise
    share_before_forecast: float = 0.03  # of that work, after which a forecast of more also counts
    work_near_jumps: float = 3e6  # the same, once the widest gap has stopped shrinking
    rounds_to_find_a_jump: int = 6  # and as many again for each real variable
    volume_near_jumps: float = 0.01  # the share of all states that may then stay unsolved
    most_idle_rounds: int = 40  # in which nothing gets cut
    most_slow_rounds: int = 400  # in which the initial state's gap hardly shrinks
    bytes_saved_in_a_second: float = 2e8


TUNING = Tuning()


class _Trend:
    """Counts the rounds since a gap last shrank by some share."""

    def __init__(self, share: float) -> None:
        self._share, self._least, self.rounds = share, math.inf, 0

    def add(self, gap: float) -> None:
        has_shrunk = gap < self._least * (1 - self._share)
        self._least, self.rounds = (gap, 0) if has_shrunk else (self._least, self.rounds + 1)


class _Standing(NamedTuple):
    """How close the bounds are to the promise. The gaps count the tails."""

    leaves: Numbers  # within the declared ranges
    gaps: Reals
    first: tuple[float, float] | None  # bounds on the initial state's value
    allowed: float  # the widest gap that keeps the promise

    @property
    def first_gap(self) -> float:
        return (
            0.0 if not self.first or self.first[1] == -math.inf else self.first[1] - self.first[0]
        )


class GridSolver(Solver):
    """Keeps the promise in all states if it can. A jump of the value prevents that, and then the
    initial state and the states away from jumps count as solved."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._refinement: Refinement | None = None  # once each root has had a backup
        self._first: tuple[float, float] | None = None
        self._is_partial, self._loss, self._round = False, math.inf, 0
        self._widest, self._has_jump = _Trend(0.2), False
        self._earlier_rounds = task.earlier.summary["iterations"] if task.earlier else 0

    def steps(self) -> Iterator[Progress]:
        model, criterion, options, limits, _ = self._task
        if cause := obstacle(model, criterion):
            raise BeyondCalculus(f"the grid method cannot solve {model.source.name}, as {cause}")
        self._work, self._grid = 0, Grid(self._task)
        grid = self._grid
        self._caveat = faults.check_faults(grid, all_count=options.all_states or not model.initial)
        refinement, self._last_work = Refinement(grid), limits.budget.work
        yield from self._counted(refinement.begin(), math.inf)
        self._refinement = refinement
        is_kept = yield from self._rounds(refinement)
        for loss in self._losses(self._standing()):
            self._loss = loss
            yield Progress(self._round, lambda: "bounding the policy's loss")
        if not is_kept or (self._caveat and self._caveat.counts):
            raise LimitReached(Status.ACCURACY_LIMIT)

    def _counted(self, steps: Iterator[None], gap: float) -> Iterator[Progress]:
        """Other solvers may add to the budget's work while this one waits."""
        budget = self._task.limits.budget
        for _ in steps:
            self._work += budget.work - self._last_work
            yield Progress(
                self._round, partial(_described, self._round, self._grid.cells.count, gap)
            )
            self._last_work = budget.work

    def _rounds(self, refinement: Refinement) -> Generator[Progress, None, bool]:
        """Tells at the end whether the promise is kept."""
        options, cells = self._task.options, self._grid.cells
        may_settle = bool(self._task.model.initial) and not options.all_states
        progress, idle, aims_at_all = _Trend(0.01), 0, True
        while idle <= TUNING.most_idle_rounds and progress.rounds <= TUNING.most_slow_rounds:
            self._round += 1
            self._bound_the_first_state()
            now = self._standing()
            is_wide, is_first_wide = now.gaps > now.allowed, now.first_gap > now.allowed
            if not (is_wide.any() or is_first_wide):
                return True
            volumes = refinement.volumes(now.leaves)
            if aims_at_all and self._is_out_of_reach(now, volumes, may_settle):
                if not may_settle and options.approx is not None:
                    return False
                aims_at_all = not may_settle
            if not (aims_at_all or is_first_wide):
                self._is_partial = True
                return True
            aims = [self._first_states()] if is_first_wide else []
            if aims_at_all and is_wide.any():
                weights = volumes[is_wide] + 1e-12 if self._has_jump else np.ones(is_wide.sum())
                aims.append(Weighted(now.leaves[is_wide], weights / weights.sum()))
            progress.add(sum(float(x.weights @ cells.gaps[x.leaves]) for x in aims))
            count, shown = cells.count, now.first_gap if now.first else now.gaps.max()
            yield from self._counted(refinement.narrow(aims, idle), shown)
            idle = 0 if cells.count > count else idle + 1
            size = cells.count * cells.planes[0].nbytes * 2
            self._task.limits.reserve(size / TUNING.bytes_saved_in_a_second, 0)
        return False

    def _is_out_of_reach(self, now: _Standing, volumes: Reals, may_settle: bool) -> bool:
        """Whether to give up on keeping the promise in all states. This is asked in each round."""
        dimensions, work = len(self._grid.asked), self._work
        self._widest.add(now.gaps.max())
        self._has_jump |= self._widest.rounds > TUNING.rounds_to_find_a_jump * (1 + dimensions)
        if self._has_jump:
            is_small = volumes[now.gaps > now.allowed].sum() <= TUNING.volume_near_jumps
            return is_small or work > TUNING.work_near_jumps * (1 if may_settle else 10)
        if not may_settle or work < TUNING.work_for_all_states * TUNING.share_before_forecast:
            return False
        # A gap falls with the square of the cells' width. The widest ones take only a few cells.
        gaps = np.minimum(now.gaps, self._grid.jump)
        excess = min(max(1.0, math.sqrt(volumes @ gaps * gaps.max()) / now.allowed), 1e6)
        return work * math.pow(excess, dimensions / 2) > TUNING.work_for_all_states

    def _first_tolerance(self) -> float:
        low, high = self._first or (0, math.inf)
        return min(high - low if high > low else 0, self._grid.jump) / 100

    def _bound_the_first_state(self) -> None:
        if self._task.model.initial:
            self._first = self._grid.first_value(self._first_tolerance())

    def initial_bounds(self) -> tuple[float, float]:
        """The bounds that are proven on the value of the initial state."""
        if not self._first or (self._caveat and self._caveat.counts):
            return -math.inf, math.inf
        return self._first[0] - self._grid.tail_error, self._first[1] + self._grid.tail_error

    def _first_states(self) -> Weighted:
        leaves, weights, _ = self._grid.start_job(self._first_tolerance()).flow(np.ones(1))
        return Weighted(leaves, weights / (weights.sum() or 1))

    def _standing(self) -> _Standing:
        assert self._refinement
        grid, leaves = self._grid, self._refinement.asked_leaves()
        tails, options = grid.tail_error, self._task.options
        gaps = grid.cells.widest_gaps(leaves) + 2 * tails
        first = self._first and (self._first[0] - tails, self._first[1] + tails)
        is_top = grid.layers(leaves) == grid.top
        sizes = _least_sizes(grid.cells, leaves[is_top]) - tails
        own = max(0, first[0], -first[1]) if first and first[0] > -math.inf else 0

        largest = max(float(sizes.max(initial=own)), options.approx is None)
        share = self._task.criterion.tolerance if options.approx is None else options.approx
        most = options.tolerance if grid.is_stationary and options.tolerance else math.inf
        return _Standing(leaves, gaps, first, 2 * min(max(share, 1e-9) * largest + 1e-12, most))

    def _solved(self, now: _Standing) -> tuple[Numbers, float]:
        """The solved leaves, and the widest gap among them and the initial state."""
        is_solved = now.gaps <= (now.allowed if self._is_partial else math.inf)
        widest = float(now.gaps[is_solved].max(initial=0))
        return now.leaves[is_solved], max(widest, now.first_gap) if self._is_partial else widest

    def _losses(self, now: _Standing) -> Iterator[float]:
        solved, gap = self._solved(now)
        return policy_loss(self._grid, solved, gap) if gap < math.inf else iter(())

    def result(self, status: Status) -> Result:
        model, criterion, _, limits, _ = self._task
        figures = Summary(backend="grid", backend_reason="as asked", min=None, max=None)
        cells = Cells.of_roots(np.zeros((0, 0, 2)), np.zeros(0, np.int32), 0)
        known = Figures(0, 1, criterion.discount, math.inf, 0.0)
        if self._refinement:
            grid, now, loss = self._grid, self._standing(), self._loss
            if loss == math.inf and status in (Status.TIME_LIMIT, Status.INTERRUPTED):
                limits.extend()
                with suppress(OutOfTime, MemoryError):
                    loss = min(self._losses(now), default=loss)
            cells, (solved, gap) = grid.cells, self._solved(now)
            known = Figures(
                grid.stage_count, grid.period, criterion.discount, gap / 2, grid.tail_error
            )
            top = solved[grid.layers(solved) == grid.top]
            figures |= (
                _extremes(cells, top) if gap < math.inf and not self._is_partial else Summary()
            )
            figures |= Summary(
                error_bound=gap / 2,
                policy_loss_bound=loss,
                iterations=self._earlier_rounds + self._round,
                resumed_from=self._earlier_rounds,
                solved_states="partial" if self._is_partial else "all",
                value_nodes=cells.count,
                policy_nodes=cells.count,
            )
            if now.first:
                low, high = now.first
                value = high if high == -math.inf else (low + high) / 2
                figures |= Summary(
                    lower=low, upper=high, value=value if now.first_gap < math.inf else None
                )
            figures |= _with_caveat(figures, self._caveat) if self._caveat else Summary()
        clock = model.clock.variable.name if model.clock else None
        stages = GridStages(cells, known, model.states, clock, criterion.horizon == math.inf)
        return Result(figures, GridPolicy(stages), GridValues(stages))


def _with_caveat(figures: Summary, caveat: faults.Caveat) -> Summary:
    """The figures that change, so that all bounds in a summary are proven."""
    changed = Summary(caveat=caveat.text, min=None, max=None)
    if caveat.counts:
        changed |= Summary(lower=-math.inf, upper=math.inf) if "lower" in figures else Summary()
        return changed | Summary(error_bound=math.inf, policy_loss_bound=math.inf)
    is_partial = figures["solved_states"] == "partial"
    return changed if is_partial else changed | Summary(solved_states="reachable")


def _tilts(cells: Cells, leaves: Numbers, gradients: Reals) -> Reals:
    """How far a plane with this gradient rises from the middle of each leaf."""
    boxes = cells.boxes[leaves]
    tilts: Reals = (abs(gradients) * (boxes[..., 1] - boxes[..., 0])).sum(axis=1) / 2
    return tilts


def _least_sizes(cells: Cells, leaves: Numbers) -> Reals:
    """For each leaf, a size that some finite value in it surely has."""
    planes = cells.planes[leaves]
    sides = [
        _tilts(cells, leaves, planes[:, s, GRADIENT]) - planes[:, s, CENTRE] for s in (UPPER, LOWER)
    ]
    return np.where(planes[:, LOWER, CENTRE] < np.inf, np.maximum(*sides).clip(0), 0) * (1 - 1e-9)


def _extremes(cells: Cells, leaves: Numbers) -> Summary:
    planes = cells.planes[leaves]
    with np.errstate(invalid="ignore"):
        middles = (planes[:, UPPER] - planes[:, LOWER]) / 2
    centres, tilts = middles[:, CENTRE], _tilts(cells, leaves, middles[:, GRADIENT])
    least = np.maximum(centres - tilts, -planes[:, LOWER, CAP])
    most = np.minimum(centres + tilts, planes[:, UPPER, CAP])
    return Summary(min=float(least.min()), max=float(most.max()))


def _described(number: int, cells: int, gap: float) -> str:
    return f"round {number}  {cells:,} cells  gap {gap:.3g}"
