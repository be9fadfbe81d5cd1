"""The solver for total and average reward."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from planner.compiler.reachability.space import NotListable
from planner.diagrams.manager import OutOfWork, allowance
from planner.mdp.backups import FixedPolicy, SolvedStates
from planner.mdp.bellman.backends import finite_problem
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.forecast import array_states
from planner.mdp.criteria import Average, Total
from planner.mdp.explicit import qualitative
from planner.mdp.explicit.backups import Backups
from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.cuts import Cuts, TailMatters
from planner.mdp.explicit.ending import Loop
from planner.mdp.explicit.graph import Reals
from planner.mdp.explicit.listing import ExploredListing, Listing
from planner.mdp.explicit.program_listing import ProgramListing
from planner.mdp.explicit.proofs import Answer
from planner.mdp.explicit.runs import Run, range_of, summed_up, without_limit
from planner.mdp.options import POLICY_ITERATION, VALUE_ITERATION
from planner.mdp.solver import Result, Solver, Task
from planner.model.matrices import matrices_of
from planner.model.mdp import Model
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import LimitReached, Status
from planner.solution.stages import DiagramPolicy, DiagramValues, Stages
from planner.solution.summary import Summary

if TYPE_CHECKING:
    from planner.mdp.bellman.array_states import ArrayStates
    from planner.mdp.explicit.bounded import BoundedRun


class Tuning(NamedTuple):
    list_work: float = 2e6  # from which backups on tables or diagrams are tried before the list
    program_work: float = 1e7  # likewise, where the list comes from running the expressions
    few_pairs: int = 10**6  # of state and action, for which that comes before arrays too
    few_edges: float = 2e5  # of a graph from arrays; with more, backups are tried for the average
    many_edges: float = 3e7  # and with more than these, for the total too
    few_outcomes: int = 32  # of a move; with more, diagrams share the work among the draws
    useless_error: float = 0.01  # of the largest value; rounding excuses no more than this
    error_of_an_objective: float = 1e-6  # likewise, of the value of each initial state


TUNING = Tuning()

LISTING_BACKENDS = (None, "sparse", "array")


class GraphSolver(Solver):
    """Lists the states, and solves the graph that they make. If a backend is named, or the list is
    long, plain backups come first. Those serve if the model needs no graph search."""

    def __init__(
        self, task: Task, policy: FixedPolicy | None = None, listing: Listing | None = None
    ) -> None:
        """With a `policy`, it finds the value of following that. A `listing` must be complete."""
        _refuse_unsupported(task)
        self._task, self._policy, named = task, policy, task.options.solver
        self._method = Method(named != POLICY_ITERATION, named != VALUE_ITERATION)
        self._cuts = Cuts(task)
        self._backups: Backups | None = None
        self._listing = listing
        self._run: Run | None = None
        self._bounded: BoundedRun | None = None
        self._decided: Result | None = None
        self._reason, self._iterations = "graph search needs a list of the states", 0

    @staticmethod
    def supports(task: Task) -> bool:
        is_asked = isinstance(task.criterion, Total) or bool(task.model.objective)
        return is_asked and not task.model.budgets

    def steps(self) -> Iterator[Progress]:
        with suppress(TailMatters):
            yield from self._solve()
            return
        cuts, model = self._cuts, self._task.model
        self._listing = self._run = self._backups = None
        self._task = cuts.wider_task()
        self._cuts = Cuts(self._task)
        try:
            yield from self._solve()
        except TailMatters:
            raise cuts.refusal() from None
        except InputError:
            if self._listing or self._task.model is not model:
                raise
            raise cuts.refusal() from None  # as the state at fault may never be reached
        except LimitReached as limit:
            if limit.status is not Status.ACCURACY_LIMIT:
                raise
            raise cuts.refusal() from None

    def _solve(self) -> Iterator[Progress]:
        yield from () if self._listing else self._list()
        if (listing := self._listing) and self._task.criterion.horizon < math.inf:
            from planner.mdp.explicit.bounded import BoundedRun

            self._bounded = BoundedRun(listing, self._task, self._policy)
            yield from self._counted(self._bounded.steps(), listing)
        elif listing:
            answer = yield from self._answer(listing, self._shares(listing))
            if not _is_accurate(answer, listing, self._task.criterion.tolerance):
                raise LimitReached(Status.ACCURACY_LIMIT)

    def result(self, status: Status) -> Result:
        if status is not Status.CHECKPOINT:
            self._task.limits.budget.limit(math.inf, math.inf)
        if self._listing and self._run and (answer := self._run.answer()):
            return self._result(self._listing, answer, status)
        if self._bounded:
            result = self._bounded.result(status)
            return result._replace(figures=result.figures | Summary(backend_reason=self._reason))
        return self._decided or (self._backups and self._backups.result(status)) or self._nothing()

    def _list(self) -> Iterator[Progress]:
        """Make the listing, unless plain backups solve the task."""
        task, named = self._task, self._task.options.named_backend
        if not named and (matrices := matrices_of(task.model)):
            from planner.mdp.explicit.matrix_listing import MatrixListing

            self._listing = MatrixListing(task.model, matrices, task.limits.budget)
            return
        if task.model.objective:
            yield from self._list_for_objective()
            return
        is_small = task.model.state_count * len(task.model.action_names) <= TUNING.few_pairs
        if is_small and self._lists_by_program():
            return
        if arrays := array_states(self._task):
            yield from self._list_arrays(arrays)
            return
        if not is_small and self._lists_by_program():
            return
        listing = ExploredListing(problem := finite_problem(task), task.options)
        # Actions that do just the same may differ beyond a cut.
        needs_every_action = bool(self._policy or self._cuts.chance)
        may_back_up = named != "sparse" and self._method.iterates_values
        if may_back_up and not named:
            with suppress(OutOfWork, MemoryError), allowance(task.limits.budget, TUNING.list_work):
                listing.complete(needs_every_action)
                self._listing = listing
            if self._listing:
                self._cuts.check_closed(listing.coverage)
                return
        if may_back_up:
            states = FiniteStates(problem, task.criterion, task.options, bool(self._policy))
            if (yield from self._back_up(states, is_hasty=False)):
                return
            problem.manager.care = problem.manager.one
        listing.complete(needs_every_action)
        self._cuts.check_closed(listing.coverage)
        self._listing = listing

    def _list_for_objective(self) -> Iterator[Progress]:
        task, self._reason = self._task, "a property is solved on a list of the states"
        may_decide = not self._policy and qualitative.is_asked_for(task)
        if may_decide and task.options.all_states and task.model.state_count > TUNING.list_work:
            self._decided = qualitative.of_all_states(task)
        if self._decided:
            return
        try:
            listing = ProgramListing(task)
            if may_decide and not task.options.all_states:
                for self._decided in qualitative.racing(listing.space, task):
                    yield Progress(0, lambda: f"{listing.space.count:,} states")
            if not self._decided:
                listing.complete()
                self._listing = listing
        except NotListable:
            explored = ExploredListing(finite_problem(task), task.options)
            explored.complete(needs_every_action=True)
            self._listing = explored

    def _lists_by_program(self) -> bool:
        """Run the model's expressions, if each move has few outcomes. That compiles no diagram. A
        fault is left to the diagrams, which word it by the variables that matter."""
        task, named = self._task, self._task.options.named_backend
        if named not in (None, "sparse") or task.model.clock:
            return False
        work = TUNING.program_work if self._method.iterates_values and not named else math.inf
        with suppress(NotListable, InputError, OutOfWork, MemoryError, RecursionError):
            listing = ProgramListing(task)
            if listing.space.most_outcomes <= TUNING.few_outcomes:
                with allowance(task.limits.budget, work):
                    listing.complete()
                self._cuts.check_closed(listing.coverage)
                self._listing = listing
        return bool(self._listing)

    def _list_arrays(self, states: "ArrayStates") -> Iterator[Progress]:
        """A backup on arrays is several times quicker than one on the graph, which also takes time to
        make. So backups come first, but they give up soon unless the graph would be huge."""
        from planner.mdp.explicit.array_listing import ArrayListing, listed_size

        size, is_average = listed_size(states), isinstance(self._task.criterion, Average)
        is_huge = size > TUNING.many_edges
        may_back_up = is_huge or (is_average and size > TUNING.few_edges)
        if may_back_up and self._method.iterates_values:
            if (yield from self._back_up(states, is_hasty=not is_huge)):
                return
        else:
            self._reason = "the variables are few and wide"
        self._cuts.check_closed(states.coverage)
        self._listing = ArrayListing(states)

    def _back_up(self, states: SolvedStates, is_hasty: bool) -> Generator[Progress, None, bool]:
        """Tells whether plain backups have solved the task."""
        self._cuts.check_closed(states.coverage)
        self._backups = backups = Backups(self._task, states, self._policy, self._cuts)
        is_solved = yield from backups.steps(is_hasty)
        self._iterations = backups.iterations
        self._reason = f"plain backups on {backups.name} were too slow, so graph search was needed"
        return is_solved

    def _listed(self, model: Model) -> Listing:
        """A listing of this model with every legal action, whatever the horizon."""
        task = self._task._replace(model=model, criterion=Total(math.inf, 1.0, 0.0))
        if arrays := array_states(task):
            from planner.mdp.explicit.array_listing import ArrayListing

            return ArrayListing(arrays)
        listing = ExploredListing(finite_problem(task), task.options)
        listing.complete(needs_every_action=True)
        return listing

    def _shares(self, listing: Listing) -> Reals | None:
        return listing.shares(self._policy(1)) if self._policy else None

    def _answer(self, listing: Listing, shares: Reals | None) -> Generator[Progress, None, Answer]:
        """The answer for the model's own rewards."""
        try:
            return (yield from self._proven(listing, listing.rewards, self._cuts.noise, shares))
        except Loop as loop:
            if listing.model.terminal.expression.reads and not self._cuts.saturate:
                raise TailMatters from None  # as it may end the loop
            raise without_limit(listing, loop) from None

    def _proven(
        self, listing: Listing, rewards: Reals, noise: float, shares: Reals | None, care: float = 1
    ) -> Generator[Progress, None, Answer]:
        """`care` is the share of the tolerance that the error may take."""
        criterion = self._task.criterion
        self._run = run = Run(listing, criterion, self._method, rewards, noise, self._cuts, shares)
        yield from self._counted(run.steps(care * criterion.tolerance), listing)
        answer = run.answer()
        assert answer
        return answer

    def _counted(self, steps: Iterator[None], listing: Listing) -> Iterator[Progress]:
        for _ in steps:
            self._iterations += 1
            yield Progress(
                self._iterations, lambda: f"iteration {self._iterations}  {listing.name}"
            )

    def _result(self, listing: Listing, answer: Answer, status: Status) -> Result:
        horizon = self._task.criterion.horizon
        result = summed_up(listing, answer, horizon, status, self._cuts.chance)
        iterations = int(horizon) if horizon < math.inf else max(1, self._iterations)
        result.figures.update(Summary(iterations=iterations, backend_reason=self._reason))
        if (
            horizon == math.inf
            and self._method.eliminates
            and not (self._run and self._run.only_swept)
        ):
            result.figures["solver"] = POLICY_ITERATION
        return result

    def _nothing(self) -> Result:
        figures = Summary(min=0.0, max=0.0, backend="sparse", backend_reason=self._reason)
        if self._task.model.asks_for_probability:
            least, most = range_of(self._task.model)
            figures |= Summary(lower=least, upper=most)
        stages = Stages([], self._task.criterion.horizon == math.inf)
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages))


def _is_accurate(answer: Answer, listing: Listing, tolerance: float) -> bool:
    """Whether the answer counts as solved. Rounding may keep it from meeting the tolerance."""
    if listing.model.objective:
        firsts = listing.firsts[answer.values[listing.firsts] != 0]
        if not answer.is_within(max(tolerance, TUNING.error_of_an_objective), firsts):
            return False
    if answer.error <= tolerance:
        return True
    scale = float(np.abs(answer.values[np.isfinite(answer.values)]).max())
    return answer.error <= TUNING.useless_error * scale


def _refuse_unsupported(task: Task) -> None:
    model, criterion, options, *_ = task
    what = f"the {criterion.name} reward"
    instead = "give a finite --horizon, or a --discount below 1"
    if model.observations:
        cause = f"with observations, no method can bound {what} of every model"
        raise InputError(f"{cause}; {instead}, or --fully-observable")
    if options.uses_xadds(model):
        cause = f"{what} needs a graph search over finite states, which xadd does not offer"
        raise InputError(f"{cause}; {instead if model.is_hybrid else 'choose another --backend'}")
    if model.objective and options.named_backend not in (None, "sparse"):
        raise InputError("a property is solved on a list of the states; leave out --backend")
    if options.solver == POLICY_ITERATION and options.named_backend not in LISTING_BACKENDS:
        raise InputError(f"for {what}, policy iteration needs a list; leave out --backend")
    if options.approx_method == "factored" or options.approximates_each_step:
        cause = f"under {what}, errors that are made in each step have no bound on their sum"
        raise InputError(f"{cause}; give --approx with no method, or --tolerance")
