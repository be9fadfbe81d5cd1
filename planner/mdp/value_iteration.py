"""Value iteration on proven bounds, written once for every way to store a value function."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from planner.diagrams.manager import OutOfTime
from planner.mdp import resume
from planner.mdp.approximation import Exact, approximations
from planner.mdp.backups import Bellman, Choice, Costly, Evaluating, FixedPolicy, SolvedStates
from planner.mdp.bellman.backends import bellman_for, solved_states
from planner.mdp.criteria import Discounted
from planner.mdp.history import Final, History
from planner.mdp.iterate import Iterate, Start
from planner.mdp.options import POLICY_ITERATION, VALUE_ITERATION
from planner.mdp.policy_iteration import PolicyEvaluation
from planner.mdp.solver import Result, Solver, Task
from planner.runtime.driver import Progress, Refusal
from planner.runtime.errors import BeyondCalculus, InputError
from planner.runtime.status import OutOfMemory, Status
from planner.solution.stages import DiagramPolicy, DiagramValues, Stages
from planner.solution.summary import Summary


class ValueIteration(Solver):
    """Finds the optimal value or, if it is given a fixed policy, the value of following that."""

    def __init__(
        self, task: Task, policy: FixedPolicy | None = None, costly: float = math.inf
    ) -> None:
        """Where the remaining backups are expected to take more work than `costly`, the steps
        pause with that in `expected_work`, and again whenever it has doubled."""
        self._task, self._policy, self._costly = task, policy, costly
        self.expected_work = 0.0
        self._history: History | None = None
        self._final: Final | None = None
        self._bellman: Bellman | None = None
        self._evaluation: PolicyEvaluation | None = None
        self._reason = "the model was still being compiled, or its reachable states sought"

    @staticmethod
    def supports(task: Task) -> bool:
        return not task.model.observations and task.options.approx_method != "factored"

    def steps(self) -> Iterator[Progress]:
        try:
            states = solved_states(self._task, is_evaluation=bool(self._policy))
        except OutOfMemory as error:
            self._reason = str(error)
            raise
        except BeyondCalculus as error:
            raise BeyondCalculus(error.cause + self._remedy(), error.at) from None
        yield from self.steps_on(states)

    def steps_on(self, states: SolvedStates) -> Iterator[Progress]:
        task, criterion = self._task, self._task.criterion
        earlier = resume.if_states_agree(task.earlier, criterion, states)
        try:
            self._bellman = bellman = bellman_for(states, task, earlier, self._costly)
        except OutOfMemory as error:
            self._reason = str(error)
            raise
        attempts = list(enumerate(self._approximations(bellman)))
        first = earlier.resume_state.attempt if earlier and earlier.resume_state else 0
        for attempt, approximation in attempts[first:]:
            if not approximation.is_needed():
                continue
            self._history = history = History(bellman, task, approximation, attempt)
            start, earlier = history.start(earlier), None
            try:
                yield from self._iterate(bellman, approximation, history, start)
            except BeyondCalculus as error:
                if approximation.gives_way():
                    continue
                raise self._refusal(error, history) from None
            last = history.last
            optimal = criterion.optimal_value(last) if last else criterion.initial_value(bellman)
            if final := approximation.finish(optimal):
                history.fill_to_horizon(final.error())
                self._final = Final(optimal, final)
                return

    def _approximations(self, bellman: Bellman) -> list[Exact]:
        task = self._task
        if task.options.approx and task.options.uses_xadds(task.model):
            from planner.mdp.linearisation import linearisations

            return linearisations(task, bellman)
        return approximations(task, bellman)

    def _iterate(
        self, bellman: Bellman, approximation: Exact, history: History, last: Start
    ) -> Iterator[Progress]:
        criterion, horizon = self._task.criterion, self._task.criterion.horizon
        is_done = last.steps >= horizon
        if self._evaluates(bellman):
            is_asked = self._task.options.solver == POLICY_ITERATION
            self._evaluation = PolicyEvaluation(bellman, criterion, is_asked)
        approximation.before_backups(last)
        may_leap = horizon < math.inf and type(approximation) is Exact and not self._policy
        while not is_done:
            last.first_step = last.first_step_bounds()  # before the backup selects fewer states
            if may_leap and last.value.algebra.is_dense and last is history.last:
                last = history.leap_from(last)
            rule = self._policy(last.steps + 1) if self._policy else Choice.GREEDY
            try:
                backup = bellman.backup(last.value, last.steps + 1, rule)
            except Costly as forecast:
                self.expected_work = forecast.work
                yield Progress(last.steps, lambda: "the remaining backups are costly")
                continue
            last = last.followed_by(backup)
            last.value = approximation.after_backup(last)
            is_done = approximation.is_done(last)
            history.add(last)
            yield Progress(last.steps, partial(_described, last, horizon), is_done)
            if not is_done:
                bellman.tune(backup.before, last.value, horizon - last.steps)
                last = self._evaluation.after(last) if self._evaluation else last

    def _refusal(self, error: BeyondCalculus, history: History) -> InputError:
        cause = error.cause + self._remedy()
        if not history.last:
            return BeyondCalculus(cause, error.at)
        return Refusal(f"solved up to horizon {history.last.steps}, but then {cause}", error.at)

    def _remedy(self) -> str:
        """The end of the message for a model that has no exact solution."""
        if self._policy:
            return ""
        if self._task.options.approx is None:
            return "; --approx 0.01 gives an answer within proven bounds, and --time-limit a policy"
        if self._task.options.named_backend:
            return "; --approx-method grid takes any expression"
        return "; no grid can hold this model either, but a --time-limit without --approx may help"

    def _evaluates(self, bellman: Bellman) -> bool:
        """Whether this run may evaluate policies. Unasked, it does so only with linear equations."""
        _, criterion, options, *_ = self._task
        if options.solver != "auto":
            return options.solver == POLICY_ITERATION
        is_exact = not (self._policy or options.approximates_each_step)
        return is_exact and isinstance(criterion, Discounted) and isinstance(bellman, Evaluating)

    @property
    def backend(self) -> str | None:
        """That of the last backup."""
        last = self._history and self._history.last
        return last.value.algebra.name if last else None

    def error(self) -> float:
        """The error for the whole horizon that a stop would prove now."""
        if not (self._history and (last := self._history.last)):
            return math.inf
        _, low, high = self._task.criterion.tail(last)
        return last.value.width() / 2 + max(high, -low)

    def least_error(self) -> float:
        """The error that a stop would prove if the value were moved to the middle of its bounds, as
        it is at the end."""
        if not (self._history and (last := self._history.last)):
            return math.inf
        _, low, high = self._task.criterion.tail(last)
        return (last.value.width() + high - low) / 2

    def result(self, status: Status) -> Result:
        result = self._reached(status)
        has_evaluated = self._evaluation and self._evaluation.is_used
        is_asked = self._task.options.solver == POLICY_ITERATION
        solver = POLICY_ITERATION if has_evaluated or is_asked else VALUE_ITERATION
        return result._replace(figures=result.figures | Summary(solver=solver))

    def _reached(self, status: Status) -> Result:
        """A table becomes a diagram if the limits leave room for that, and else stays as it is."""
        history, limits = self._history, self._task.limits
        final = self._final if status is Status.SOLVED else None
        if not (history and (final or history.last)):
            return self._nothing()
        if status is not Status.CHECKPOINT:
            limits.extend()
            with suppress(OutOfTime, MemoryError):
                return history.result(final, as_diagrams=True)
            limits.budget.limit(math.inf, math.inf)
        return history.result(final, as_diagrams=False)

    def _nothing(self) -> Result:
        """The result of a run that finished no backup."""
        model, criterion, options, *_ = self._task
        figures = Summary(
            min=0.0,
            max=0.0,
            backend=options.named_backend or ("xadd" if model.is_hybrid else "add"),
            backend_reason=self._bellman.reason if self._bellman else self._reason,
        )
        stages = Stages([], criterion.horizon == math.inf)
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages))


def _described(last: Iterate, horizon: float) -> str:
    algebra = last.value.algebra
    goal = f" of {horizon}" if horizon < math.inf else ""
    size = "" if algebra.is_dense else f" of {algebra.size(last.value.lower):,} nodes"
    return f"iteration {last.steps}{goal}  {algebra.name}{size}  residual {last.residual:.3g}"
