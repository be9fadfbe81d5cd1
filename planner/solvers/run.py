"""One run of the solver: compile the model, and iterate within the limits."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import psutil

from planner.diagrams.space import Budget, OutOfTime
from planner.errors import BeyondCalculus, InputError
from planner.factors.ordering import with_drawn
from planner.factors.problem import compile_problem
from planner.model.mdp import Model
from planner.solvers.approximation import approximations
from planner.solvers.auto import Auto
from planner.solvers.backend import Backend, Rule
from planner.solvers.checkpoints import Checkpoints
from planner.solvers.finite import Finite
from planner.solvers.iterate import Iterate
from planner.solvers.options import Objective, Options
from planner.solvers.record import Record
from planner.solvers.result import Earlier, Figures, Report, Result, Status
from planner.solvers.value_iteration import value_iteration

Observer: TypeAlias = Callable[[Report], None]

_SHARE_OF_FREE_MEMORY = 0.8


def run(
    model: Model,
    options: Options,
    observer: Observer | None = None,
    rule: Rule | None = None,
    earlier: Earlier | None = None,
    checkpoints: Checkpoints[Result] | None = None,
) -> Result:
    """Find the optimal value or, given a rule, the value of following it."""
    objective = Objective.of(model, options)
    budget = budget_for(options)
    backend: Backend | None = None
    record: Record | None = None
    refusal = None
    try:
        backend = _backend(model, objective, options, budget, rule)
        attempts = list(enumerate(approximations(model, objective, options)))
        for attempt, approximation in attempts[earlier.foothold.attempt if earlier else 0 :]:
            record = Record(backend, approximation, attempt)
            for iterate in value_iteration(
                backend, objective, approximation, record.start(earlier)
            ):
                record.add(iterate)
                if observer:
                    observer(_report(iterate))
                if not iterate.is_last:
                    budget.poll()
                    if checkpoints:
                        checkpoints.offer(partial(record.stopped, Status.CHECKPOINT))
            last, earlier = record.last, None
            if final := approximation.finish(
                last.outlook(last.centre()) if last else backend.start()
            ):
                budget.limit(math.inf, math.inf)
                return record.solved(final)
        raise AssertionError("the last approximation always finishes")
    except BeyondCalculus as error:
        if not (record and record.last):
            raise
        status, reached = Status.REFUSED, record.last.steps
        refusal = InputError(f"solved up to horizon {reached}, but then {error.cause}", error.at)
    except (OutOfTime, MemoryError, KeyboardInterrupt) as stop:
        status = Status.after(stop)
    budget.limit(math.inf, math.inf)
    if record and record.last:
        return replace(record.stopped(status), refusal=refusal)
    reason = (
        backend.reason
        if backend
        else "the model was still being compiled, or its reachable states sought"
    )
    unknown = Figures(lower=-math.inf, upper=math.inf) if model.initial else Figures()
    return Result(
        status, options.named_backend or ("xadd" if model.is_hybrid else "add"), reason, unknown
    )


def _backend(
    model: Model, objective: Objective, options: Options, budget: Budget, rule: Rule | None
) -> Backend:
    named = options.named_backend
    if named == "xadd" or (named is None and model.is_hybrid):
        from planner.factors.hybrid.problem import compile_hybrid
        from planner.solvers.symbolic import SymbolicBackend

        return SymbolicBackend(compile_hybrid(model, budget), objective, rule)
    if model.is_hybrid:
        raise InputError(
            f"{model.source.name} has real variables, which {named} cannot hold; use xadd"
        )
    order = with_drawn(model, model.states) if options.keep_order else None
    return (Finite if named else Auto)(
        compile_problem(model, budget, order), objective, options, rule
    )


def budget_for(options: Options) -> Budget:
    budget = Budget()
    budget.limit(options.time_limit or math.inf, _bytes_to_spend(options))
    return budget


@contextmanager
def limited(time_limit: float | None, memory_limit: float | None) -> Iterator[Budget]:
    """For work that has no partial result: a limit raises `TimeoutError` or `MemoryError`."""
    try:
        yield budget_for(Options(time_limit=time_limit, memory_limit=memory_limit))
    except OutOfTime:
        raise TimeoutError("the time limit was reached") from None


def _bytes_to_spend(options: Options) -> float:
    if options.memory_limit is None:
        return _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
    return options.memory_limit - psutil.Process().memory_info().rss


def _report(iterate: Iterate) -> Report:
    algebra = iterate.after.algebra
    nodes = None if algebra.is_dense else algebra.size(iterate.after.lower)
    return Report(iterate.steps, iterate.objective.horizon, algebra.name, nodes, iterate.residual)
