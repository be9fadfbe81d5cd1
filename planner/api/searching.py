"""Search for a fixed plan, a marginal MAP assignment or the probability of a formula."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from planner.inference.engines import Engine
from planner.inference.mmap import solver as mmap
from planner.inference.questions import PreparedQuestion
from planner.inference.ssat import solver as ssat
from planner.mdp.options import Options
from planner.model.formula import Formula
from planner.model.mdp import Model
from planner.model.tails import tail_effect
from planner.model.variables import Value
from planner.pomdp.conformant import solver as conformant
from planner.runtime.bounds import Bounds, Task, TracePoint, Watcher, finish
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits


class Answer(NamedTuple):
    """The JSON document of a search, and the history of its bounds."""

    document: dict[str, Any]
    trace: Sequence[TracePoint]


def plan(
    model: Model,
    *,
    horizon: float | None = None,
    discount: float | None = None,
    start: Iterable[tuple[str, Value]] = (),
    time_limit: float | None = None,
    memory_limit: float | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> Answer:
    limits = Limits(time_limit, memory_limit)
    with limits.enforced("while reading the model"):
        asked = Options(horizon, discount, time_limit=time_limit)
        model, objective = conformant.prepared(model, asked, start)
        tails = tail_effect(model).on_value(objective.weight_of(objective.horizon))
    settings, bounds = conformant.Settings(**options), Bounds[conformant.Plan]([], watcher=watcher)
    finish(conformant.best_plan(model, objective, settings, bounds, limits.budget), bounds, limits)
    names = [model.actions[number].name for number in bounds.witness]

    def shown(lower: float, upper: float) -> tuple[float, float]:
        lower, upper = lower - tails, upper + tails
        return (0 - upper, 0 - lower) if model.minimizes else (lower, upper)

    lower, upper = shown(bounds.lower, bounds.upper)
    document = {
        "plan": names if bounds.lower > -math.inf else None,
        "lower": lower,
        "upper": upper,
        "sense": "minimize" if model.minimizes else "maximize",
        "method": settings.method,
        "horizon": objective.horizon,
        "discount": objective.discount,
    }
    trace = [TracePoint(p.seconds, *shown(*p[1:3]), *shown(*p[3:])) for p in bounds.trace]
    return Answer(document | _ending(bounds), trace)


def marginal_map(
    inquiry: PreparedQuestion,
    *,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> Answer:
    settings = mmap.Settings(**options)
    limits = Limits(time_limit, memory_limit)
    network, query, evidence = inquiry.network, inquiry.query, inquiry.evidence
    if network.is_hybrid or network.decisions:
        raise InputError(
            f"{network.source.name} has real variables or decisions; use 'planner infer'"
        )
    bounds = Bounds({variable: evidence.get(variable, 0) for variable in query}, watcher=watcher)

    def task() -> Task:
        compilation = Engine(network, "table", limits.budget).compilation
        yield from mmap.marginal_map(compilation, query, evidence, settings, bounds)

    def described(lower: float, upper: float, values: Mapping[Any, int]) -> dict[str, Any]:
        named = {variable.name: variable.domain.values[x] for variable, x in values.items()}
        return {"log10_lower": in_log10(lower), "log10_upper": in_log10(upper), "assignment": named}

    finish(task(), bounds, limits)
    sampled = described(*bounds.sampled) | {"delta": settings.delta} if bounds.is_sampled else None
    document = described(bounds.lower, bounds.upper, bounds.witness) | {"sampled": sampled}
    trace = [TracePoint(point.seconds, *map(in_log10, point[1:])) for point in bounds.trace]
    return Answer(document | _ending(bounds) | {"algorithm": settings.algorithm}, trace)


def in_log10(log: float) -> float:
    return log / math.log(10)


def stochastic_sat(
    formula: Formula,
    *,
    threshold: float | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> Answer:
    settings = ssat.Settings(**options)
    limits = Limits(time_limit, memory_limit)
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a probability from 0 to 1, not {threshold:g}")
    bounds = ssat.unknown(formula)
    bounds.threshold, bounds.watcher = threshold, watcher

    def described(lower: float, upper: float, literals: Sequence[int]) -> dict[str, Any]:
        true = set(literals)
        return {
            "lower": lower,
            "upper": upper,
            "assignment": [v if v in true else -v for v in formula.choices],
        }

    finish(ssat.stochastic_sat(formula, settings, bounds, limits.budget), bounds, limits)
    sampled = described(*bounds.sampled) | {"delta": settings.delta} if bounds.is_sampled else None
    document = {
        "probability": bounds.lower if bounds.is_closed else None,
        **described(bounds.lower, bounds.upper, bounds.witness),
        "sampled": sampled,
        "reaches_threshold": bounds.reaches_threshold,
    }
    return Answer(document | _ending(bounds) | {"method": settings.method}, bounds.trace)


def _ending(bounds: Bounds[Any]) -> dict[str, Any]:
    return {
        "proved": bounds.is_closed,
        "status": bounds.status.value,
        "seconds": {"solve": bounds.seconds},
    }
