"""Solve factored MDPs with decision diagrams.

>>> import planner
>>> solution = planner.solve(planner.load("sysadmin", n=3), horizon=10)
>>> solution.action({"up[1]": True, "up[2]": False, "up[3]": True})
'reboot[2]'
>>> P, R = [[[0, 1], [0, 1]]], [[1], [0]]
>>> values, actions = planner.solve(planner.from_arrays(P, R, discount=0.9)).to_arrays()
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

# Run from a checkout, this folder would otherwise hide the installed one, which has the kernel.
__path__ = pkgutil.extend_path(__path__, __name__)

_HOMES = {
    "api.acting": ["agent", "simulate", "to_gym"],
    "api.arrays": ["from_arrays", "from_gym"],
    "api.builder": ["Builder"],
    "api.chains": ["markov_chain"],
    "api.diagram": ["Diagram"],
    "api.examining": ["check", "graph"],
    "api.explaining": ["explain", "report"],
    "api.folders": ["load_solution", "save_solution"],
    "api.learning": ["learn"],
    "api.loading": ["load", "load_network", "load_problem", "parse"],
    "api.psdds": ["Psdd"],
    "api.questions": ["infer", "mmap", "plan", "ssat"],
    "api.results": ["action_values", "alpha_vectors", "query"],
    "api.showing": ["export", "plot"],
    "api.solving": ["evaluate", "optimize", "solve"],
    "api.writing": ["convert"],
    "bench.functions": ["compare", "run_suite", "sweep"],
    "formats.bundled": ["domains"],
    "model.mdp": ["Model"],
    "model.variables": ["Real"],
    "runtime.errors": ["InputError", "ModelWarning"],
    "solution.solution": ["Solution"],
}

if TYPE_CHECKING:
    from planner.api.acting import agent as agent
    from planner.api.acting import simulate as simulate
    from planner.api.acting import to_gym as to_gym
    from planner.api.arrays import from_arrays as from_arrays
    from planner.api.arrays import from_gym as from_gym
    from planner.api.builder import Builder as Builder
    from planner.api.chains import markov_chain as markov_chain
    from planner.api.diagram import Diagram as Diagram
    from planner.api.examining import check as check
    from planner.api.examining import graph as graph
    from planner.api.explaining import explain as explain
    from planner.api.explaining import report as report
    from planner.api.folders import load_solution as load_solution
    from planner.api.folders import save_solution as save_solution
    from planner.api.learning import learn as learn
    from planner.api.loading import load as load
    from planner.api.loading import load_network as load_network
    from planner.api.loading import load_problem as load_problem
    from planner.api.loading import parse as parse
    from planner.api.psdds import Psdd as Psdd
    from planner.api.questions import infer as infer
    from planner.api.questions import mmap as mmap
    from planner.api.questions import plan as plan
    from planner.api.questions import ssat as ssat
    from planner.api.results import action_values as action_values
    from planner.api.results import alpha_vectors as alpha_vectors
    from planner.api.results import query as query
    from planner.api.showing import export as export
    from planner.api.showing import plot as plot
    from planner.api.solving import evaluate as evaluate
    from planner.api.solving import optimize as optimize
    from planner.api.solving import solve as solve
    from planner.api.writing import convert as convert
    from planner.bench.functions import compare as compare
    from planner.bench.functions import run_suite as run_suite
    from planner.bench.functions import sweep as sweep
    from planner.formats.bundled import domains as domains
    from planner.model.mdp import Model as Model
    from planner.model.variables import Real as Real
    from planner.runtime.errors import InputError as InputError
    from planner.runtime.errors import ModelWarning as ModelWarning
    from planner.solution.solution import Solution as Solution
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    """Import each part of the engine on first use, so that a program waits only for what it needs."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"planner.{module}"), name)
    raise AttributeError(f"module 'planner' has no attribute {name!r}")


def __dir__() -> list[str]:
    """The public names, for completion in a notebook."""
    return sorted(name for names in _HOMES.values() for name in names)
