"""The methods for stochastic SAT."""

import math
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planner.diagrams.manager import Budget
from planner.inference.confidence import DELTA, Confidence
from planner.inference.ssat.branching import Literals, searched
from planner.inference.ssat.elimination import eliminated
from planner.model.formula import Formula
from planner.runtime.bounds import CALL, Bounds, Task, race
from planner.runtime.errors import InputError

METHODS = ("auto", "search", "elimination", "ilp", "scenarios")

_SETTING_UP = 500_000  # steps of work before elimination can start, beside a call for each clause
_FRESH_SAMPLES = 10  # for each scenario of a round


class Tuning(NamedTuple):
    exact_scoring: float = 1e8  # steps of work; past them, fresh samples score a choice


TUNING = Tuning()


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    seed: int = 0
    delta: float = DELTA
    samples: int = 1000
    rounds: int = 5

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"the method is one of {', '.join(METHODS)}, not '{self.method}'")


def unknown(formula: Formula) -> Bounds[Literals]:
    return Bounds([-variable for variable in formula.choices], 0.0, 1.0)


def stochastic_sat(
    formula: Formula, settings: Settings, bounds: Bounds[Literals], budget: Budget
) -> Task:
    """Narrow the bounds. Their witness may lack choices that do not matter, or hold inner ones."""
    formula = formula.simplified()
    if not formula.clauses or () in formula.clauses:
        bounds.offer(float(not formula.clauses), [])
        bounds.cap(0)
        return
    tasks = {
        "search": searched(formula, bounds, budget),
        "elimination": eliminated(formula, bounds, budget),
        "ilp": _by_program(formula, bounds, budget),
        "scenarios": _by_scenarios(formula, settings, bounds, budget),
    }
    names = ["search", "elimination"] if settings.method == "auto" else [settings.method]
    delays = {tasks["elimination"]: _SETTING_UP + CALL * len(formula.clauses)}
    yield from race(bounds, budget, [tasks[name] for name in names], delays=delays)


def _by_program(formula: Formula, bounds: Bounds[Literals], budget: Budget) -> Task:
    from planner.inference.ssat.scenarios import expanded

    optimum, chosen = yield from expanded(formula, budget)
    scored = yield from _scored(formula.given(chosen), math.inf, budget)
    bounds.offer(scored.lower, chosen)
    bounds.cap(optimum if optimum > scored.lower + 1e-9 else 0)


def _by_scenarios(
    formula: Formula, settings: Settings, bounds: Bounds[Literals], budget: Budget
) -> Task:
    from planner.inference.ssat.scenarios import sampled

    rng, confidence = np.random.default_rng(settings.seed), Confidence(settings.delta)
    tried = set()
    for _ in range(settings.rounds):
        _, chosen = yield from sampled(formula, settings.samples, rng, budget)
        if tuple(chosen) in tried:
            continue
        tried.add(tuple(chosen))
        scored = yield from _scored(rest := formula.given(chosen), TUNING.exact_scoring, budget)
        bounds.offer(scored.lower, chosen)
        if not chosen:
            bounds.cap(scored.upper)
        if not scored.is_closed:
            count = _FRESH_SAMPLES * settings.samples
            share, _ = yield from sampled(rest, count, rng, budget)
            logs = np.where(np.arange(count) < round(share * count), 0, -math.inf)
            lower, upper = map(math.exp, confidence.of_log_mean(logs))
            bounds.offer_sampled(lower, chosen)
            bounds.cap_sampled(math.inf if chosen else upper)


def _scored(
    formula: Formula, work: float, budget: Budget
) -> Generator[None, None, Bounds[Literals]]:
    """Bound the formula's value, as far as that is possible with this much work."""
    bounds, end = unknown(formula), budget.work + work
    with suppress(MemoryError):
        for _ in stochastic_sat(formula, Settings(), bounds, budget) if work else ():
            if budget.work > end:
                break
            yield
    return bounds
