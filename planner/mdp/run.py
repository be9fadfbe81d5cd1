"""One run of the solver: compile the model, and iterate within the limits."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from planner.compiler.ordering import with_drawn
from planner.compiler.problem import compile_problem
from planner.diagrams.manager import Budget, OutOfTime
from planner.mdp.approximation import approximations
from planner.mdp.bellman.auto import Auto
from planner.mdp.bellman.finite import Finite
from planner.mdp.bellman.interface import Backend, Rule
from planner.mdp.checkpoints import Checkpoints
from planner.mdp.iterate import Iterate
from planner.mdp.options import Objective, Options
from planner.mdp.record import Record
from planner.mdp.result import Earlier, Figures, Report, Result
from planner.mdp.value_iteration import value_iteration
from planner.model.mdp import Model
from planner.runtime.errors import BeyondCalculus, InputError
from planner.runtime.limits import Limits
from planner.runtime.status import Status

Observer: TypeAlias = Callable[[Report], None]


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
    limits = Limits(options.time_limit, options.memory_limit)
    budget = limits.budget()
    backend: Backend | None = None
    record: Record | None = None
    refusal = None
    try:
        with limits.watched():
            backend = _backend(model, objective, options, budget, rule)
            attempts = list(enumerate(approximations(model, objective, options)))
            for attempt, approximation in attempts[earlier.foothold.attempt if earlier else 0 :]:
                record = Record(backend, approximation, attempt, limits)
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
                outlook = last.outlook(last.centre()) if last else backend.start()
                if final := approximation.finish(outlook):
                    break
        assert record and final, "the last approximation always finishes"
        return _summed_up(partial(record.solved, final), limits, budget)
    except BeyondCalculus as error:
        if not (record and record.last):
            raise
        status, reached = Status.REFUSED, record.last.steps
        refusal = InputError(f"solved up to horizon {reached}, but then {error.cause}", error.at)
    except (OutOfTime, MemoryError, KeyboardInterrupt) as stop:
        status = Status.after(stop)
    if record and record.last:
        return replace(_summed_up(partial(record.stopped, status), limits, budget), refusal=refusal)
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
        from planner.compiler.hybrid.problem import compile_hybrid
        from planner.mdp.bellman.xadd import SymbolicBackend

        return SymbolicBackend(compile_hybrid(model, budget), objective, rule, options.all_states)
    if model.is_hybrid:
        raise InputError(
            f"{model.source.name} has real variables, which {named} cannot hold; use xadd"
        )
    order = with_drawn(model, model.states) if options.keep_order else None
    return (Finite if named else Auto)(
        compile_problem(model, budget, order), objective, options, rule
    )


def _summed_up(result: Callable[[bool], Result], limits: Limits, budget: Budget) -> Result:
    """A table becomes a diagram if the limits leave room for that, and is otherwise saved as it is."""
    limits.extend(budget)
    with suppress(OutOfTime, MemoryError):
        return result(True)
    budget.limit(math.inf, math.inf)
    return result(False)


def budget_for(options: Options) -> Budget:
    return Limits(options.time_limit, options.memory_limit).budget()


def _report(iterate: Iterate) -> Report:
    algebra = iterate.after.algebra
    nodes = None if algebra.is_dense else algebra.size(iterate.after.lower)
    return Report(iterate.steps, iterate.objective.horizon, algebra.name, nodes, iterate.residual)
