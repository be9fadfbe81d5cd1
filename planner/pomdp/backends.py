"""Choose how beliefs and alpha functions are stored."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

from planner.compiler.problem import Problem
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
from planner.pomdp.scope import compile_pomdp, solved_steps
from planner.runtime.errors import InputError
from planner.solution.graph import Listing

_MOST_STATES_LISTED = 2**20
_MOST_ENTRIES_LISTED = 5e7


class Choice(NamedTuple):
    engine: Engine[Any, Any]
    reason: str


def choose_engine(
    model: Model,
    criterion: Criterion,
    options: Options,
    budget: Budget,
    listing: Listing | None = None,
) -> Choice:
    """`listing` is that of a solution which is opened again."""
    named = options.named_backend
    if options.uses_xadds(model):
        from planner.pomdp.real.engine import RealEngine

        reason = "as asked" if named else "the model has real variables"
        return Choice(RealEngine(model, criterion, budget), reason)
    if named == "sparse" and options.all_states:
        raise InputError(
            "the sparse backend lists the reachable states, so it takes no --all-states"
        )
    problem = compile_pomdp(model, budget, options.keep_order)
    if listing and named:
        process = Process(problem, listing, math.inf)
        return Choice(ListedEngine(named, process, criterion), "as asked")
    wants_reach = named in (None, "sparse") or bool(problem.faults)
    steps = solved_steps(problem, criterion.horizon, wants_reach and not options.all_states)
    if named in ("table", "sparse"):
        return Choice(_listed(named, problem, criterion, steps, math.inf), "as asked")
    if named is None and problem.count(nonzero(steps)) <= _MOST_STATES_LISTED:
        with suppress(OutOfWork, MemoryError):
            name = "table" if options.all_states else "sparse"
            engine = _listed(name, problem, criterion, steps, _MOST_ENTRIES_LISTED)
            return Choice(engine, "the states are few enough to list")
    algebra = (AaddAlgebra if named == "aadd" else AddAlgebra)(problem.manager)
    steps = steps if problem.faults else problem.manager.constant(math.inf)
    reason = "as asked" if named else "the states are too many to list"
    return Choice(DiagramEngine(problem, criterion, algebra, steps), reason)


def _listed(
    name: str, problem: Problem, criterion: Criterion, steps: Add, most_entries: float
) -> ListedEngine:
    states = problem.manager.one if name == "table" else nonzero(steps)
    process = Process(problem, list_states(problem, states, steps), most_entries)
    return ListedEngine(name, process, criterion, splits=name == "sparse")
