"""Compile a finite POMDP, and find the states that are to be solved."""

import math

from planner.compiler.ordering import variable_order, with_drawn
from planner.compiler.problem import Problem, compile_problem
from planner.compiler.reachability.search import EVER, find_reach
from planner.diagrams.manager import Add, Budget
from planner.model.mdp import Model


def compile_pomdp(model: Model, budget: Budget, keep_order: bool) -> Problem:
    """Beliefs move forwards, so every next value needs a variable of its own."""
    order = with_drawn(model, model.states) if keep_order else variable_order(model)
    primed = {state: state.primed for state in model.states}
    paired = [each for v in order for each in (v, primed.get(v, v))]
    return compile_problem(model, budget, list(dict.fromkeys(paired)))


def solved_steps(problem: Problem, horizon: float, is_reachable_only: bool) -> Add:
    """For each state, the most steps to go for which it is solved. Raises the faults among them."""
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
