"""Solve a planning problem on the list of its states if that is short, and else by heuristic search."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.compiler.reachability.space import NotListable
from planner.diagrams.manager import OutOfWork, allowance
from planner.mdp.criteria import Average
from planner.mdp.explicit.ending import Loop
from planner.mdp.explicit.program_listing import ProgramListing
from planner.mdp.explicit.solver import GraphSolver
from planner.mdp.options import ANYTIME
from planner.mdp.search.goals import GoalHeuristic
from planner.mdp.search.ilao import Search
from planner.mdp.solver import Result, Solver, Task
from planner.model.mdp import Model
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.limits import GaveWay
from planner.runtime.status import LimitReached, Status
from planner.solution.expanded import ExpandedPolicy, ExpandedStages, ExpandedValues
from planner.solution.interfaces import Policy
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    list_work: float = 4e7  # about one for each transition
    list_share: float = 0.2  # of the time limit
    exact_share: float = 0.7  # of the time that is then left, to solve a complete list
    seconds_to_warn: float = 10
    most_outcomes: int = 2**12  # of a move; with more, a list or a search is no use


TUNING = Tuning()

_WARNING = "this search may not end; a --time-limit or Ctrl-C saves the best policy and its bounds"
_OF_A_POLICY = "this policy reaches many states; 'planner simulate' estimates what it earns"
_UNLISTED = "this policy's states cannot be listed; 'planner simulate' estimates what it earns"


def for_other_solvers(task: Task) -> Task:
    """The task without the objective that ties it to a list of states, if a list would not do. Only
    an initial state that is a goal needs that objective."""
    model, _, options, *_ = task
    assert model.relaxation and model.initial
    is_listed = options.named_backend in (None, "sparse") and _has_few_outcomes(model)
    is_exact = not options.approximates_each_step
    if (is_listed and is_exact) or model.relaxation.may_start_at_goal or model.initial.joint:
        return task
    return task._replace(model=replace(model, objective=None))


def _has_few_outcomes(model: Model) -> bool:
    return bool(model.relaxation and model.relaxation.most_outcomes <= TUNING.most_outcomes)


class GoalSolver(Solver):
    """A list answers for every reachable state, so it comes first, unless the search is asked for."""

    def __init__(self, task: Task, policy: Policy | None = None) -> None:
        """With a `policy`, the search follows only that, and so finds what it earns."""
        self._policy = policy
        self._task, self._exact = task, GraphSolver(task)  # which refuses what it cannot do
        self._search: Search | None = None
        self._reason = "as asked"

    @staticmethod
    def supports(task: Task) -> bool:
        model, criterion, options, *_ = task
        is_open = options.solver in ("auto", ANYTIME) and not options.named_backend
        is_exact = not (options.approximates_each_step or options.all_states)
        return (
            is_open and is_exact and _has_few_outcomes(model) and not isinstance(criterion, Average)
        )

    def steps(self) -> Iterator[Progress]:
        task = self._task
        if task.options.solver != ANYTIME and not self._policy and (yield from self._exact_steps()):
            return
        self._exact = GraphSolver(task)  # which frees the list
        if task.limits.seconds_left == math.inf and task.options.gap is None:
            task.limits.warn_in(TUNING.seconds_to_warn, _OF_A_POLICY if self._policy else _WARNING)
        try:
            yield from self._search_steps()
        except NotListable:
            if self._policy:
                raise InputError(_UNLISTED) from None
            self._search = None
            yield from self._exact.steps()
        except Loop:
            raise InputError(
                "the total reward has no limit; give a finite --horizon, or a --discount below 1",
                task.model.reward.at,
            ) from None

    def _exact_steps(self) -> Generator[Progress, None, bool]:
        """Tells whether the list has solved the problem."""
        limits, self._reason = self._task.limits, "the reachable states are too many for a list"
        try:
            listing = limits.within(TUNING.list_share * limits.seconds_left, self._listing)
            self._exact = GraphSolver(self._task, listing=listing)
            seconds = TUNING.exact_share * limits.seconds_left
            yield from limits.steps_within(seconds, self._exact.steps())
        except (OutOfWork, GaveWay, MemoryError, NotListable):
            return False
        return True

    def _listing(self) -> ProgramListing:
        with allowance(self._task.limits.budget, TUNING.list_work):
            (listing := ProgramListing(self._task)).complete()
        return listing

    def _search_steps(self) -> Iterator[Progress]:
        """Only what is proven counts, so the last proof starts while there is still time for it."""
        model, criterion, options, limits, _ = self._task
        heuristic = GoalHeuristic(model, criterion.discount, limits.budget)
        self._search = search = Search(
            self._task, heuristic, options.thread_count, policy=self._policy
        )
        started, before = time.monotonic(), limits.budget.work
        for count, proof in enumerate(search.steps()):
            lower, upper = self._bounds() if proof else (-math.inf, math.inf)
            is_close = (
                options.gap is not None and upper - lower <= options.gap * abs(lower) < math.inf
            )
            yield Progress(count, self._described, is_close or search.is_solved)
            if is_close or search.is_solved:
                return
            pace = (time.monotonic() - started) / (limits.budget.work - before)
            search.is_ending = limits.seconds_left < 2 * pace * search.work_of_a_proof
        raise LimitReached(Status.TIME_LIMIT)

    def _bounds(self) -> tuple[float, float]:
        """An initial state that is a goal counts towards the goal's probability."""
        search, objective = self._search, self._task.model.objective
        assert search and search.proof
        reached, (states, chances) = 0.0, search.envelope.space.first
        if objective and objective.kind == "probability" and objective.target:
            reached = float(
                chances @ search.envelope.space.evaluate(objective.target.expression, states)
            )
            ends = np.array(search.proof[:2]) + reached * (1 + np.array([-1e-12, 1e-12]))
            return (*ends.clip(0, 1).tolist(),)
        return search.proof.lower, search.proof.upper

    def _described(self) -> str:
        if not (self._search and (proof := self._search.proof)):
            return "searching"
        ends = sorted(-x if self._task.model.minimizes else x for x in proof[:2])
        return f"{len(proof.states):,} states searched  between {ends[0]:.6g} and {ends[1]:.6g}"

    def result(self, status: Status) -> Result:
        if not (self._search and (proof := self._search.proof)):
            return self._exact.result(status)
        (lower, upper), count = self._bounds(), len(proof.states)
        gap, tolerance = upper - lower if upper > lower else 0.0, self._task.criterion.tolerance
        figures = Summary(
            value=(lower + upper) / 2
            if gap <= tolerance
            else lower
            if status is Status.SOLVED
            else None,
            lower=lower,
            upper=upper,
            error_bound=max(gap, proof.error),
            policy_loss_bound=gap + proof.slack,
            iterations=self._search.passes,
            solver="heuristic-search",
            backend="search",
            backend_reason=self._reason,
            solved_states="searched",
            solved_state_count=count,
            value_nodes=count,
            policy_nodes=count,
        )
        stages = ExpandedStages(self._search.expanded_states())
        policy = ExpandedPolicy(stages, self._task.criterion.discount)
        return Result(figures, policy, ExpandedValues(stages))
