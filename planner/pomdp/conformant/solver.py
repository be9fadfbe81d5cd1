"""The methods for conformant planning. Whichever finds a plan, its exact beliefs give its value."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from planner.compiler.problem import compile_problem
from planner.compiler.reachability.search import find_reach
from planner.diagrams.manager import Budget
from planner.formats.reading import for_horizon, with_settings
from planner.formats.states import StateReader
from planner.inference.belief_search import belief_search
from planner.inference.compiling import Compilation
from planner.inference.decomposition import decomposed
from planner.inference.mmap import solver as mmap
from planner.inference.ssat import solver as ssat
from planner.mdp.criteria import Criterion, criterion_of
from planner.mdp.options import Options
from planner.model.clock import any_start
from planner.model.expressions import Certain, Const
from planner.model.mdp import Initial, LocatedExpr, Model
from planner.model.settings import AVERAGE
from planner.model.variables import Value
from planner.pomdp.conformant import vectors
from planner.pomdp.conformant.chain import DiagramChain
from planner.pomdp.conformant.clauses import Clauses
from planner.pomdp.conformant.encoding import encoded
from planner.runtime.bounds import Bounds, Task, race
from planner.runtime.errors import InputError

METHODS = ("beliefs", "mmap", "ssat", "ilp", "scenarios")

Plan = Sequence[int]

_LARGEST_LOG = 700  # the exponential of this still fits a double


@dataclass(frozen=True)
class Settings:
    """The method of the search, and the options of the methods that sample."""

    method: str = "beliefs"
    seed: int = 0
    samples: int = ssat.Settings.samples
    rounds: int = ssat.Settings.rounds

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"the method is one of {', '.join(METHODS)}, not '{self.method}'")


def prepared(
    model: Model, options: Options, start: Iterable[tuple[str, Value]] = ()
) -> tuple[Model, Criterion]:
    """Fix the horizon and the initial state. The variables that `start` leaves out begin as the
    model says, or else uniformly at random."""
    if model.budgets:
        raise InputError(
            "a fixed plan cannot keep budgets; use 'planner solve'", model.budgets[0].at
        )
    if model.is_hybrid:
        cause = f"{model.source.name} has real variables, and fixed plans need finite ones"
        raise InputError(cause)
    if (model.horizon if options.horizon is None else options.horizon) in (None, math.inf, AVERAGE):
        raise InputError("a fixed plan has a finite length; give --horizon H")
    criterion = criterion_of(model, options)
    model = with_settings(
        for_horizon(model, criterion.horizon), criterion.horizon, criterion.discount
    )
    at, initial = model.source.at(0), model.initial or any_start(model)
    if given := StateReader(model.states).partial_state(start):
        values = {v: Const(v.domain.values[int(x)]) for v, x in given.items()}
        draws = {v: LocatedExpr(Certain(value, at), at) for v, value in values.items()}
        weight = initial.weight if len(given) < len(model.states) - bool(model.clock) else None
        initial = Initial({**initial.draws, **draws}, weight)
    return replace(model, initial=initial, horizon=criterion.horizon), criterion


def best_plan(
    model: Model, criterion: Criterion, settings: Settings, bounds: Bounds[Plan], budget: Budget
) -> Task:
    """Search for the best fixed plan of a model that `prepared` gave."""
    problem, steps = compile_problem(model, budget), int(criterion.horizon)
    reach = find_reach(problem, steps)
    solved = reach.states if reach else problem.manager.one
    chain = DiagramChain(problem, steps, criterion.discount, solved)
    bounds.offer(chain.score([0] * steps)[0], [0] * steps)
    yield
    chain.look_ahead()
    if settings.method == "beliefs" or not steps:
        task = belief_search(chain, bounds, list, budget)
        helper, tuning = vectors.vector_search(chain, bounds, budget), vectors.TUNING
        delays = {task: tuning.head_start / tuning.share}
        yield from race(bounds, budget, [task], [helper], delays, {helper: tuning.share})
    else:
        bounds.cap(chain.first_gain + chain.upper_bounds(0, chain.first).max())
        task = _Translation(model, criterion, settings, chain, bounds, budget).run()
        yield from race(bounds, budget, [task])


@dataclass
class _Translation:
    """An encoding takes an illegal action for a mere loss. So whenever its best plan turns out to be
    illegal, it is solved again with the start of that plan barred."""

    model: Model
    criterion: Criterion
    settings: Settings
    chain: DiagramChain
    bounds: Bounds[Plan]
    budget: Budget

    def run(self) -> Task:
        barred: list[Plan] = []
        while True:
            plan = yield from self._best(barred)
            _, legal = self.chain.score(plan)
            if legal == len(plan):
                return
            if any(start == plan[: len(start)] for start in barred):
                if self.settings.method != "scenarios":
                    self.bounds.cap(-math.inf)
                return
            barred.append(plan[: legal + 1])

    def _best(self, barred: Sequence[Plan]) -> Generator[None, None, Plan]:
        settings, budget = self.settings, self.budget
        encoding = encoded(self.model, self.chain.steps, self.criterion.discount, budget, barred)
        inner: Bounds[Any]
        if settings.method == "mmap":
            inner = Bounds(dict.fromkeys(encoding.actions, 0), upper=_LARGEST_LOG)
            compilation = Compilation(decomposed(encoding.network), budget)
            seeded = mmap.Settings(seed=settings.seed)
            task = mmap.marginal_map(compilation, encoding.actions, {}, seeded, inner)
            return self._relay(
                task, inner, lambda x: list(x.values()), lambda log: encoding.value(math.exp(log))
            )
        clauses = Clauses(encoding, budget)
        method = "auto" if settings.method == "ssat" else settings.method
        own = ssat.Settings(method, settings.seed, samples=settings.samples, rounds=settings.rounds)
        inner = ssat.unknown(clauses.formula)
        task = ssat.stochastic_sat(clauses.formula, own, inner, budget)
        return self._relay(task, inner, clauses.plan, encoding._replace(scale=clauses.scale).value)

    def _relay(
        self,
        task: Task,
        inner: Bounds[Any],
        decode: Callable[[Any], Plan],
        value: Callable[[float], float],
    ) -> Generator[None, None, Plan]:
        scores: dict[tuple[int, ...], float] = {}

        def relay(_: Bounds[Any]) -> None:
            for plan in map(decode, (inner.witness, inner.sampled_witness)):
                if tuple(plan) not in scores:
                    scores[tuple(plan)] = self.chain.score(plan)[0]
                    self.bounds.offer(scores[tuple(plan)], plan)
            is_optimal = inner.is_closed and scores[tuple(decode(inner.witness))] > -math.inf
            self.bounds.cap(-math.inf if is_optimal else value(inner.upper))

        inner.watcher = relay
        yield from task
        relay(inner)
        return decode(inner.witness)
