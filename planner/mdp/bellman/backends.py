"""Compile a model for the backend that its options name, or that suits it."""

from typing import cast

from planner.compiler.ordering import with_drawn
from planner.compiler.problem import Problem, compile_problem
from planner.mdp.backups import Bellman, SolvedStates
from planner.mdp.bellman.auto import Auto
from planner.mdp.bellman.diagrams import DiagramBellman
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.forecast import array_states
from planner.mdp.bellman.orbit_planner import OrbitPlanner
from planner.mdp.bellman.sparse import SparseBellman
from planner.mdp.options import POLICY_ITERATION
from planner.mdp.solver import Task
from planner.model.matrices import matrices_of
from planner.solution.solution import Solution


def solved_states(task: Task, is_evaluation: bool) -> SolvedStates:
    """Compile the model, and find the states to solve. An evaluation follows a given policy."""
    model, criterion, options, limits, _ = task
    if options.uses_xadds(model):
        from planner.compiler.hybrid.problem import compile_hybrid
        from planner.mdp.bellman.real_states import RealStates

        hybrid = compile_hybrid(model, limits.budget)
        states = RealStates(hybrid, criterion.horizon, options.all_states, is_evaluation)
        if task.earlier and task.earlier.summary["solved_states"] != states.coverage.kind:
            states.narrow()
        return states
    if not options.named_backend and (matrices := matrices_of(model)):
        from planner.mdp.bellman.matrix import MatrixStates

        return MatrixStates(matrices)
    follows = is_evaluation or options.solver == POLICY_ITERATION
    arrays = None if model.ties else array_states(task)
    return arrays or FiniteStates(finite_problem(task), criterion, options, follows)


def finite_problem(task: Task) -> Problem:
    model = task.model
    order = with_drawn(model, model.states) if task.options.keep_order else None
    return compile_problem(model, task.limits.budget, order)


def bellman_for(
    states: SolvedStates, task: Task, earlier: Solution | None, costly: float
) -> Bellman:
    """A resumed run returns to the backend and the variable order that the earlier one had.
    `costly` is the work from which `Auto` raises `Costly`."""
    if not task.options.named_backend and matrices_of(task.model):
        from planner.mdp.bellman.matrix import MatrixBellman, MatrixStates

        settings = task.criterion.discount, task.limits.budget, task.options.thread_count
        return MatrixBellman(cast(MatrixStates, states), task.model, *settings)
    if not isinstance(states, FiniteStates) and not task.options.uses_xadds(task.model):
        from planner.mdp.bellman.array import ArrayBellman
        from planner.mdp.bellman.array_states import ArrayStates

        reason = "as asked" if task.options.named_backend else "the variables are few and wide"
        return ArrayBellman(cast(ArrayStates, states), reason)
    if not isinstance(states, FiniteStates):
        from planner.mdp.bellman.real_states import RealStates
        from planner.mdp.bellman.xadd import XaddBellman

        return XaddBellman(cast(RealStates, states), task.criterion)
    if earlier and earlier.resume_state:
        states.reorder(earlier.resume_state.order)
    bellman: Bellman
    match task.options.named_backend:
        case "table":
            bellman = OrbitPlanner(states).as_asked()
        case None if (tables := OrbitPlanner(states)).is_called_for():
            bellman = tables.bellman()
            bellman.reason = "it suits the model's symmetries"
        case "sparse":
            bellman = SparseBellman(states)
        case "lumped":
            from planner.mdp.bellman.lumped import LumpingPlanner

            bellman = LumpingPlanner(states).as_asked()
        case "add" | "aadd" as name:
            bellman = DiagramBellman(states, states.algebra(name))
        case _:
            bellman = Auto(states, earlier.summary["backend"] if earlier else None, costly)
    if earlier:
        bellman.reason = earlier.summary["backend_reason"]
    return bellman
