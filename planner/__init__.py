"""Solve factored MDPs with decision diagrams.

>>> import planner
>>> solution = planner.solve(planner.load("sysadmin", n=3), horizon=10)
>>> solution.action({"up[1]": True, "up[2]": False, "up[3]": True})
'reboot[2]'
"""

import pkgutil
from typing import TYPE_CHECKING, Any

# Run from a checkout, this folder would otherwise hide the installed one, which has the kernel.
__path__ = pkgutil.extend_path(__path__, __name__)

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
    "plan",
    "save_solution",
    "simulate",
    "solve",
    "ssat",
]

if TYPE_CHECKING:
    from planner.api import (
        InputError,
        Model,
        Solution,
        agent,
        evaluate,
        infer,
        load,
        load_network,
        load_problem,
        load_solution,
        mmap,
        optimize,
        plan,
        save_solution,
        simulate,
        solve,
        ssat,
    )


def __getattr__(name: str) -> Any:
    """Import the engine on first use, so that `planner --help` does not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'planner' has no attribute {name!r}")
    from planner import api

    return getattr(api, name)
