"""Choose how beliefs and alpha functions are stored."""

import math
from contextlib import suppress
from typing import Any

from planner.compiler.ordering import variable_order, with_drawn
from planner.compiler.problem import Problem, compile_problem
from planner.compiler.reachability.search import EVER, find_reach
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.add import AddAlgebra
from planner.diagrams.manager import Add, Budget, OutOfWork, nonzero
from planner.mdp.criteria import Criterion
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.pomdp.diagrams.engine import DiagramEngine
from planner.pomdp.engine import Engine
from planner.pomdp.listed.engine import ListedEngine
from planner.pomdp.listed.process import Process, list_states
from planner.runtime.errors import InputError, TooLarge
from planner.solution.graph import Listing

_MOST_STATES_LISTED = 2**20
_MOST_ENTRIES_LISTED = 5e7


def choose_engine(
    model: Model,
    criterion: Criterion,
    options: Options,
    budget: Budget,
    listing: Listing | None = None,
) -> tuple[Engine[Any, Any], str]:
    """Give an engine and the reason for it. A stored solution passes its `listing` of states."""
    named = options.named_backend
    if named == "lumped":
        raise InputError("the lumped backend needs the state in view; leave out --backend")
    if named in ("add", "aadd", "xadd") and model.seen_at_start:
        raise InputError(f"{_needs_a_list(model)}; leave out --backend")
    if options.uses_xadds(model):
        from planner.pomdp.real.engine import RealEngine

        reason = "as asked" if named else "the model has real variables"
        return RealEngine(model, criterion, budget), reason
    if named == "sparse" and options.all_states:
        raise InputError(
            "the sparse backend lists the reachable states, so it takes no --all-states"
        )
    problem = compile_pomdp(model, budget, options.keep_order)
    if listing and named:
        return ListedEngine(named, Process(problem, listing, math.inf), criterion), "as asked"
    wants_reach = named in (None, "sparse") or bool(problem.faults)
    steps = solved_steps(problem, criterion.horizon, wants_reach and not options.all_states)
    if named in ("table", "sparse"):
        return _listed(named, problem, criterion, steps, math.inf), "as asked"
    if named is None and problem.count(nonzero(steps)) <= _MOST_STATES_LISTED:
        with suppress(OutOfWork, MemoryError):
            name = "table" if options.all_states else "sparse"
            engine = _listed(name, problem, criterion, steps, _MOST_ENTRIES_LISTED)
            return engine, "the states are few enough to list"
    if model.seen_at_start:
        raise TooLarge(f"{_needs_a_list(model)}, and they are too many; give it one first value")
    algebra = (AaddAlgebra if named == "aadd" else AddAlgebra)(problem.manager)
    steps = steps if problem.faults else problem.manager.constant(math.inf)
    reason = "as asked" if named else "the states are too many to list"
    return DiagramEngine(problem, criterion, algebra, steps), reason


def _needs_a_list(model: Model) -> str:
    name = model.seen_at_start[0].name
    return f"the agent sees the random first value of {name}, which needs a list of the states"


def _listed(
    name: str, problem: Problem, criterion: Criterion, steps: Add, most_entries: float
) -> ListedEngine:
    states = problem.manager.one if name == "table" else nonzero(steps)
    process = Process(problem, list_states(problem, states, steps), most_entries)
    return ListedEngine(name, process, criterion, splits=name == "sparse")


def compile_pomdp(model: Model, budget: Budget, keep_order: bool) -> Problem:
    """Beliefs move forwards, so every next value needs a variable of its own."""
    order = with_drawn(model, model.states) if keep_order else variable_order(model)
    primed = {state: state.primed for state in model.states}
    paired = [each for v in order for each in (v, primed.get(v, v))]
    return compile_problem(model, budget, list(dict.fromkeys(paired)))


def solved_steps(problem: Problem, horizon: float, is_reachable_only: bool) -> Add:
    """For each state, the most steps to go for which it is solved. A fault in one is raised."""
    manager = problem.manager
    reach = find_reach(problem, horizon) if is_reachable_only else None
    if reach is None:
        problem.check_all_states()
        return manager.constant(math.inf)
    if reach.depth == EVER:
        return reach.states * math.inf
    steps = manager.zero
    for depth in range(reach.depth + 1):
        steps = steps.maximum(reach.within(depth) * (horizon - depth))
    return steps
