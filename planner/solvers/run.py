"""One run of the solver: compile the model, and iterate within the limits."""

import math
from collections.abc import Callable
from typing import TypeAlias

import psutil

from planner.diagrams.space import Budget, OutOfTime
from planner.factors.ordering import with_drawn
from planner.factors.problem import compile_problem
from planner.model.mdp import Model
from planner.solvers.approximation import approximations
from planner.solvers.backends import Backend, make_backend
from planner.solvers.iterate import Iterate
from planner.solvers.options import Objective, Options
from planner.solvers.record import Record
from planner.solvers.result import Figures, Report, Result, Status
from planner.solvers.value_iteration import value_iteration

Observer: TypeAlias = Callable[[Report], None]

_SHARE_OF_FREE_MEMORY = 0.8
_STOPS = {
    OutOfTime: Status.TIME_LIMIT,
    MemoryError: Status.MEMORY_LIMIT,
    KeyboardInterrupt: Status.INTERRUPTED,
}


def run(model: Model, options: Options, observer: Observer | None = None) -> Result:
    objective = Objective.of(model, options)
    budget = Budget()
    budget.limit(options.time_limit or math.inf, _bytes_to_spend(options))
    backend: Backend | None = None
    record: Record | None = None
    try:
        order = with_drawn(model, model.states) if options.keep_order else None
        problem = compile_problem(model, budget, order)
        backend = make_backend(problem, objective, options)
        for approximation in approximations(model, objective, options):
            record = Record(problem)
            for iterate in value_iteration(backend, objective, approximation):
                record.add(iterate)
                if observer:
                    observer(_report(iterate))
                if iterate.steps_left:
                    budget.poll()
            last = record.last
            if final := approximation.finish(
                last.outlook(last.centre()) if last else backend.start()
            ):
                budget.limit(math.inf, math.inf)
                return Result(
                    Status.SOLVED, final.algebra.name, backend.reason, *record.solved(final)
                )
        raise AssertionError("the last approximation always finishes")
    except (OutOfTime, MemoryError, KeyboardInterrupt) as stop:
        status = next(status for kind, status in _STOPS.items() if isinstance(stop, kind))
    budget.limit(math.inf, math.inf)
    reason = backend.reason if backend else "the model was still being compiled"
    if record and (last := record.last):
        return Result(status, last.after.algebra.name, reason, *record.stopped(last))
    unknown = Figures(lower=-math.inf, upper=math.inf) if model.initial else Figures()
    return Result(status, options.named_backend or "add", reason, unknown)


def _bytes_to_spend(options: Options) -> float:
    if options.memory_limit is None:
        return _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
    return options.memory_limit - psutil.Process().memory_info().rss


def _report(iterate: Iterate) -> Report:
    algebra = iterate.after.algebra
    nodes = None if algebra.is_dense else algebra.size(iterate.after.lower)
    return Report(iterate.steps, iterate.objective.horizon, algebra.name, nodes, iterate.residual)
