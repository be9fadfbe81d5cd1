"""One run of the POMDP solver: search until the bounds meet, or until a limit."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from planner.diagrams.manager import OutOfTime
from planner.mdp.checkpoints import Checkpoints
from planner.mdp.options import Objective, Options
from planner.model.mdp import Model
from planner.pomdp.backends import choose_engine
from planner.pomdp.controllers import close_the_loop, find_safe_loop
from planner.pomdp.engine import Engine
from planner.pomdp.policy_graphs import exported_graph, reshelve
from planner.pomdp.search import Progress, Search
from planner.runtime.errors import BeyondCalculus, InputError
from planner.runtime.limits import Limits
from planner.runtime.memory import resident_bytes
from planner.runtime.status import Status, refusal_keys
from planner.solution.graph import PolicyGraph

_SHARE_OF_TIME = 0.93  # the rest is for writing the result
_SHARE_OF_MEMORY = 0.6  # likewise


class Outcome(NamedTuple):
    figures: dict[str, Any]  # for the summary
    graph: PolicyGraph


def run(
    model: Model,
    options: Options,
    observer: Callable[[Progress], None] | None = None,
    earlier: Outcome | None = None,
    checkpoints: Checkpoints[Outcome] | None = None,
) -> Outcome:
    """An earlier run with the same horizon hands on its plans, and its bound at the first belief."""
    objective = Objective.of(model, options)
    refuse_unsupported(model, options)
    limits = Limits(options.time_limit, options.memory_limit)
    budget = limits.budget()
    bytes_left = budget.bytes_left
    budget.limit(_SHARE_OF_TIME * (options.time_limit or math.inf), bytes_left)
    most_bytes = resident_bytes() + _SHARE_OF_MEMORY * bytes_left
    figures: dict[str, Any] = {
        "status": Status.SOLVED.value,
        "value": None,
        "lower": -math.inf,
        "upper": math.inf,
        "error_bound": math.inf,
        "policy_loss_bound": math.inf,
        "min": None,
        "max": None,
        "iterations": 0,
        "backups": 0,
        "resumed_from": 0,
        "tolerance": objective.tolerance,
        "solved_states": "all" if options.all_states else "reachable",
        "backend": options.named_backend or ("xadd" if model.is_hybrid else "sparse"),
        "backend_reason": "the model was still being compiled",
    }
    search = None
    try:
        with limits.watched():
            options = replace(options, backend=earlier.figures["backend"]) if earlier else options
            listing = earlier.graph.listing if earlier else None
            engine, reason = choose_engine(model, objective, options, budget, listing)
            reason = earlier.figures["backend_reason"] if earlier else reason
            figures |= {"backend": engine.name, "backend_reason": reason}
            if objective.horizon == 0:
                keys = "value", "lower", "upper", "error_bound", "policy_loss_bound"
                figures |= dict.fromkeys(keys, 0.0)
            else:
                search = (
                    _resumed(engine, earlier)
                    if earlier
                    else Search(engine, engine.start, objective.horizon)
                )
                figures["resumed_from"] = search.backups
                find_safe_loop(search)
                while not search.is_done:
                    if resident_bytes() > most_bytes:
                        raise MemoryError
                    search.trial()
                    if observer:
                        observer(search.progress())
                    if checkpoints:
                        so_far = figures | {"status": Status.CHECKPOINT.value}
                        checkpoints.offer(partial(_outcome, model, so_far, search))
                if search.is_stuck:
                    raise BeyondCalculus("no belief was left that could tighten them")
                with suppress(OutOfTime):
                    search.simplify()
                    close_the_loop(search)
    except BeyondCalculus as error:
        if not search:
            raise
        refusal = InputError(f"the bounds so far are saved, but {error.cause}", error.at)
        figures |= {"status": Status.REFUSED.value, **refusal_keys(refusal)}
    except (OutOfTime, MemoryError, KeyboardInterrupt) as stop:
        figures["status"] = Status.after(stop).value
    budget.limit(math.inf, math.inf)
    return _outcome(model, figures, search)


def _resumed(engine: Engine[Any, Any], earlier: Outcome) -> Search:
    before, objective = earlier.figures, engine.objective
    reshelve(engine, earlier.graph)
    if math.isfinite(before["value"]):
        engine.allow_for(before["value"] - before["lower"])
    search = Search(engine, engine.start, objective.horizon)
    search.root.cap(before["upper"])
    search.trials, search.backups = before["iterations"], before["backups"]
    return search


def _outcome(model: Model, figures: dict[str, Any], search: Search | None) -> Outcome:
    graph = PolicyGraph(model.observations, [], [])
    if search:
        figures |= _figures(search)
        graph = exported_graph(search.engine, search.plan)
    figures["value_nodes"] = len(graph.nodes)
    figures["policy_nodes"] = sum(map(len, graph.layers()))
    return Outcome(figures, graph)


def refuse_unsupported(model: Model, options: Options) -> None:
    hint = "--fully-observable solves the MDP beneath it"
    if options.approx or options.approx_step or options.max_nodes:
        raise InputError("for a model with observations, --tolerance sets how close the bounds get")
    if not model.initial:
        raise InputError(
            f"{model.source.name} has observations, so it needs a first belief: give first values, "
            f"or 'initial true' for a uniform one ('init' in SPUDD); {hint}"
        )
    if parameters := model.all_action_parameters:
        cause = f"with observations, an action cannot have a real parameter such as {parameters[0].name}"
        raise InputError(
            f"{cause}; {hint}",
            next(a.parameters.at for a in model.actions if a.parameters.variables),
        )
    for variable, located in model.noise.items():
        raise InputError(
            f"with observations, no adversary can pick {variable.name}; {hint}", located.at
        )


def _figures(search: Search) -> dict[str, Any]:
    engine = search.engine
    value = engine.mean(search.plan.alpha, search.root.belief)
    lower, upper = value - engine.slack, max(value, *search.root.uppers) + engine.slack
    gap = upper - lower if upper > lower else 0.0
    return {
        "value": value,
        "lower": lower,
        "upper": upper,
        "error_bound": gap,
        "policy_loss_bound": gap,
        "iterations": search.trials,
        "backups": search.backups,
    }
