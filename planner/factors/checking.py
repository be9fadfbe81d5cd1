"""Look for the faults of a model of any kind, without solving it."""

from planner.factors.hybrid.problem import compile_hybrid
from planner.factors.problem import compile_problem
from planner.model.mdp import Model


def check_model(model: Model) -> None:
    if model.is_hybrid:
        compile_hybrid(model)
    else:
        compile_problem(model)
