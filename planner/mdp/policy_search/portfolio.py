"""Under a time limit or `--solver anytime`: search for a policy where the other solvers give way."""

import gc
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import NamedTuple

from planner.mdp import resume, time_sharing
from planner.mdp.anytime.portfolio import AnytimePortfolio
from planner.mdp.criteria import Discounted, FiniteHorizon
from planner.mdp.grid.portfolio import RealPortfolio
from planner.mdp.options import ANYTIME
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.time_sharing import WHOLE, Share, Turn
from planner.runtime.driver import Progress, Refusal
from planner.runtime.errors import BeyondCalculus, TooLarge
from planner.runtime.limits import GaveWay
from planner.runtime.status import LimitReached, Status
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    few_states: int = 10**6  # with which listing the joint actions is most of the work
    narrow_gap: float = 0.05  # with which a grid keeps the rest of the time
    grid_share: float = 0.5  # of the time limit, after which its gap must be narrow
    long_horizon: int = 40
    long_grid_share: float = 0.15  # the same beyond that horizon


TUNING = Tuning()


class SearchPortfolio(Solver):
    """Runs the usual solver first. If that gives way, what it has proven by then is kept."""

    def __init__(self, task: Task, usual: Callable[[Task], Solver]) -> None:
        self._task, self._usual = task, usual
        self._solver: Solver | None = None
        self._first: Result | None = None  # of the usual solver, once that has given way

    @staticmethod
    def supports(task: Task) -> bool:
        model, criterion, options, _, earlier = task
        is_plain = not (model.noise or model.budgets or model.objective)
        if not is_plain or type(criterion) not in (FiniteHorizon, Discounted):
            return False
        if earlier:
            return resume.is_searched(earlier) and options.solver in ("auto", ANYTIME)
        is_named = options.named_backend or options.solver not in ("auto", ANYTIME)
        has_end = options.asks_for_anytime or (options.time_limit or math.inf) < math.inf
        if options.approximates or is_named or options.all_states or not has_end:
            return False
        is_own = model.is_hybrid or model.concurrency or model.observations
        return bool(is_own) or AnytimePortfolio.supports(task)

    def steps(self) -> Iterator[Progress]:
        model, _, options, limits, earlier = self._task
        is_beyond = model.observations and (
            model.all_action_parameters or options.solver == ANYTIME
        )
        is_asked = earlier or is_beyond or (model.is_hybrid and options.asks_for_anytime)
        if not is_asked and (yield from self._usual_turn()):
            return
        known = earlier.in_rewards if earlier else self._first and self._first.figures
        self._solver = self._search(known)
        limits.reserve(0, 0)
        gc.collect()
        yield from self._solver.steps()

    def _search(self, known: Summary | None = None) -> Solver:
        from planner.mdp.policy_search.solver import PolicySearch

        return PolicySearch(self._task, known)

    def _usual_turn(self) -> Generator[Progress, None, bool]:
        """Tells whether the usual solver has finished, or else has given way."""
        try:
            yield from self._usual_steps()
            return True
        except (GaveWay, TooLarge, BeyondCalculus, Refusal):
            pass
        except LimitReached as stop:
            if stop.status is not Status.ACCURACY_LIMIT or not self._is_wide_grid():
                raise
        with suppress(MemoryError):
            self._first = self._solver.result(Status.CHECKPOINT) if self._solver else None
        return False

    def _usual_steps(self) -> Iterator[Progress]:
        model, criterion, _, limits, _ = self._task
        turn, horizon = Turn(limits, WHOLE, criterion.horizon), criterion.horizon
        if model.concurrency:
            is_small = not model.is_hybrid and model.state_count <= TUNING.few_states
            share = time_sharing.TUNING.joint_actions if self._may_give_way() else WHOLE
            Turn(limits, share, 0 if is_small else math.inf).run(lambda: model.actions)
        is_long = TUNING.long_horizon < horizon < math.inf
        grid_share = TUNING.long_grid_share if is_long else TUNING.grid_share
        self._solver = self._usual(self._task)
        turn.share = self._share(has_stepped=False)
        for progress in turn.steps(self._solver.steps(), lambda last: horizon - last.iteration):
            yield progress
            if model.is_hybrid or model.observations:  # the others keep one share throughout
                turn.share = self._share(has_stepped=True)
            if turn.used > grid_share and turn.patience() < math.inf and self._is_wide_grid():
                raise GaveWay

    def _share(self, has_stepped: bool) -> Share:
        """The share of the usual solver, at the stage that it has reached."""
        model, shares = self._task.model, time_sharing.TUNING
        if not self._may_give_way():
            return WHOLE
        if model.observations:  # after one step it has a policy and bounds
            return WHOLE if has_stepped else shares.first_belief_step
        if isinstance(self._solver, RealPortfolio) and self._solver.is_on_grid:
            return shares.grid if self._is_wide_grid() else WHOLE
        if model.is_hybrid:
            return shares.real_solver
        # Another solver may at any moment reach bounds, and a run that can be resumed.
        return shares.finite_solver if AnytimePortfolio.supports(self._task) else WHOLE

    def _may_give_way(self) -> bool:
        return bool(self._task.options.gives_way and self._task.model.initial)

    def _is_wide_grid(self) -> bool:
        """Whether a grid is at work, and its bounds are still far apart."""
        solver = self._solver
        if not (isinstance(solver, RealPortfolio) and solver.is_on_grid):
            return False
        low, high = solver.grid_bounds()
        gap = high - low if self._task.model.initial else 0
        return gap == math.inf or gap > TUNING.narrow_gap * max(abs(low), abs(high))

    def result(self, status: Status) -> Result:
        """The first solver's policy stays if its estimate, or else its lower bound, is higher."""
        result = (self._solver or self._search()).result(status)
        if not self._first or self._first.policy.is_empty:
            return result
        first, estimate = self._first.figures, result.figures.get("estimate")
        earns = first["estimate"]["mean"] if "estimate" in first else first.get("lower")
        is_better = estimate and earns is not None and earns > estimate["mean"]
        return self._first if result.policy.is_empty or is_better else result
