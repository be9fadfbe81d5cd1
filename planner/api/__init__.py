"""The Python interface, which the commands use too."""

from planner.api.acting import agent, simulate
from planner.api.loading import (
    load,
    load_network,
    load_problem,
    load_solution,
    save_solution,
)
from planner.api.questions import infer, mmap, plan, ssat
from planner.api.solving import evaluate, optimize, resolve, solve
from planner.model.mdp import Model
from planner.runtime.errors import InputError
from planner.runtime.memory import peak_memory_mb
from planner.solution.solution import Solution

__all__ = [
    "InputError",
    "Model",
    "Solution",
    "agent",
    "evaluate",
    "infer",
    "load",
    "load_network",
    "load_problem",
    "load_solution",
    "mmap",
    "optimize",
    "peak_memory_mb",
    "plan",
    "resolve",
    "save_solution",
    "simulate",
    "solve",
    "ssat",
]
