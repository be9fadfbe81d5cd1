"""The POMDP solver, which searches from the initial belief until the bounds meet."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from planner.diagrams.manager import OutOfTime
from planner.mdp.options import Options
from planner.mdp.solver import Result, Solver, Task
from planner.model.mdp import Model
from planner.pomdp.backends import choose_engine
from planner.pomdp.controllers import close_the_loop, find_safe_loop
from planner.pomdp.engine import Engine
from planner.pomdp.policy_graphs import exported_graph, load_plans
from planner.pomdp.portfolio import Portfolio
from planner.runtime.driver import Progress, Refusal
from planner.runtime.errors import BeyondCalculus, InputError
from planner.runtime.limits import GaveWay
from planner.runtime.memory import resident_bytes
from planner.runtime.status import LimitReached, Status
from planner.solution.graph import AlphaFunctions, PolicyGraph
from planner.solution.solution import Solution
from planner.solution.summary import Summary

_SHARE_OF_TIME, _SHARE_OF_MEMORY = 0.93, 0.6  # the rest of each is for writing the result


class Hsvi(Solver):
    """Heuristic search value iteration. A resumed run takes over the plans and the upper bound."""

    def __init__(self, task: Task) -> None:
        model, criterion, options, _, _ = self._task = task
        _refuse_unsupported(model, options)
        self._portfolio: Portfolio | None = None
        self._figures = Summary(
            backups=0,
            tolerance=criterion.tolerance,
            solved_states="all" if options.all_states else "reachable",
            backend=options.named_backend or ("xadd" if model.is_hybrid else "sparse"),
            backend_reason="the model was still being compiled",
        )

    @staticmethod
    def supports(task: Task) -> bool:
        return bool(task.model.observations)

    def steps(self) -> Iterator[Progress]:
        limits = self._task.limits
        try:
            yield from limits.steps_within(_SHARE_OF_TIME * limits.seconds_left, self._search())
        except GaveWay:
            # Once the bounds meet, only the simplification of the plans is cut short.
            if not (portfolio := self._portfolio) or not portfolio.is_done or portfolio.is_stuck:
                raise LimitReached(Status.TIME_LIMIT) from None

    def _search(self) -> Iterator[Progress]:
        model, criterion, options, limits, earlier = self._task
        budget, listing = limits.budget, None
        most_bytes = resident_bytes() + _SHARE_OF_MEMORY * budget.bytes_left
        if earlier:
            options = replace(options, backend=earlier.summary["backend"])
            listing = cast(AlphaFunctions, earlier.value_function).listing
        engine, reason = choose_engine(model, criterion, options, budget, listing)
        reason = earlier.summary["backend_reason"] if earlier else reason
        self._figures |= Summary(backend=engine.name, backend_reason=reason)
        if criterion.horizon == 0:
            self._figures |= _bounds(0.0, 0.0, 0.0)
            return
        if earlier:
            _take_over(engine, earlier)
        portfolio = Portfolio(engine, engine.starts, criterion.horizon, options.thread_count)
        if earlier:
            before: Any = earlier.in_rewards
            portfolio.known_upper = before["upper"]
            portfolio.trials, portfolio.backups = before["iterations"], before["backups"]
        self._portfolio, self._figures["resumed_from"] = portfolio, portfolio.backups
        try:
            for search in portfolio.searches:
                find_safe_loop(search)
            while not portfolio.is_done:
                if resident_bytes() > most_bytes:
                    raise MemoryError
                portfolio.step()
                yield portfolio.progress()
            if portfolio.is_stuck:
                raise BeyondCalculus("no belief was left that could tighten them")
            with suppress(OutOfTime):
                for search in portfolio.searches:
                    search.simplify()
                    close_the_loop(search, portfolio.spare)
        except BeyondCalculus as error:
            raise Refusal(f"the bounds so far are saved, but {error.cause}", error.at) from None

    def result(self, status: Status) -> Result:
        if status is not Status.CHECKPOINT:
            self._task.limits.budget.limit(math.inf, math.inf)
        figures = self._figures.copy()
        graph, values = PolicyGraph(self._task.model.observations, [], []), AlphaFunctions([])
        if portfolio := self._portfolio:
            engine, searches = portfolio.engine, portfolio.searches
            value = portfolio.mean([engine.mean(s.plan.alpha, s.root.belief) for s in searches])
            upper = max(value, portfolio.upper) + engine.slack
            figures |= _bounds(value - engine.slack, value, upper)
            figures |= Summary(iterations=portfolio.trials, backups=portfolio.backups)
            graph, values = exported_graph(engine, [search.plan for search in searches])
        figures |= Summary(value_nodes=len(graph.nodes), policy_nodes=sum(map(len, graph.layers())))
        return Result(figures, graph, values)


def _take_over(engine: Engine[Any, Any], earlier: Solution) -> None:
    before: Any = earlier.in_rewards
    load_plans(engine, earlier)
    if math.isfinite(before["value"]):
        engine.allow_for(before["value"] - before["lower"])


def _bounds(lower: float, value: float, upper: float) -> Summary:
    gap = upper - lower if upper > lower else 0.0
    return Summary(value=value, lower=lower, upper=upper, error_bound=gap, policy_loss_bound=gap)


def _refuse_unsupported(model: Model, options: Options) -> None:
    hint = "--fully-observable solves the MDP beneath it"
    if options.approximates:
        raise InputError("for a model with observations, --tolerance sets how close the bounds get")
    if not model.initial:
        raise InputError(
            f"{model.source.name} has observations, so it needs a first belief: give first values, "
            f"or 'initial true' for a uniform one ('init' in SPUDD); {hint}"
        )
    if parameters := model.all_action_parameters:
        cause = f"with observations, an action cannot have a real parameter such as {parameters[0].name}"
        at = next(a.parameters.at for a in model.actions if a.parameters.variables)
        raise InputError(f"{cause}; {hint}", at)
    for variable, located in model.noise.items():
        cause = f"with observations, no adversary can pick {variable.name}"
        raise InputError(f"{cause}; {hint}", located.at)
