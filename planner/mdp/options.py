"""What the user asks of a solver."""

import math
import os
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from planner.model.mdp import Model
from planner.model.settings import parsed_horizon, parsed_size
from planner.runtime.errors import InputError

DEFAULT_TOLERANCE = 1e-6
BACKENDS = ("auto", "table", "add", "aadd", "sparse", "lumped", "array", "xadd")
VALUE_ITERATION, POLICY_ITERATION, ANYTIME = "value-iteration", "policy-iteration", "anytime"
POLICY_SEARCH = "policy-search"  # which `auto` and `anytime` fall to
SOLVERS = ("auto", VALUE_ITERATION, POLICY_ITERATION, ANYTIME)
METHODS = {
    "apricodd": "add",
    "madcap": "aadd",
    "linear": "xadd",
    "factored": "factored",
    "grid": "grid",
}
"""Each method of approximation, with the backend that it needs."""

_NO_NUMBERS = ("solver", "backend", "approx_method", "all_states", "keep_order", "symmetry")


def _plain(name: str, given: Any) -> Any:
    """An option as Python's own type. numpy's would round as singles, and could not be saved."""
    value = given.item() if getattr(given, "shape", None) == () else given
    if name in _NO_NUMBERS or isinstance(value, int | float | None):
        return value
    if isinstance(value, str) and name in ("horizon", "memory_limit"):
        return parsed_horizon(value) if name == "horizon" else parsed_size(value)
    if isinstance(value, Fraction):
        return float(value)
    raise InputError(f"{name} must be a number, not {given!r}")


@dataclass(frozen=True)
class Options:
    """The options of `planner solve`; docs/commands.md gives their meaning."""

    horizon: float | str | None = None  # a number, or "average"
    discount: float | None = None
    tolerance: float | None = None
    solver: str = "auto"
    backend: str = "auto"
    approx: float | None = None
    approx_step: float | None = None
    max_nodes: int | None = None
    approx_method: str | None = None
    all_states: bool = False
    keep_order: bool = False
    symmetry: str = "auto"
    threads: int | None = None
    gap: float | None = None
    gives_way: bool = True  # whether exact solving may, under a time limit, to the anytime solver
    time_limit: float | None = None
    memory_limit: float | None = None  # bytes

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            object.__setattr__(self, name, _plain(name, given))
        if sum(x is not None for x in (self.approx, self.approx_step, self.max_nodes)) > 1:
            raise InputError("give only one of --approx, --approx-step and --max-nodes")
        for name, share in [("--approx", self.approx), ("--approx-step", self.approx_step)]:
            if share is not None and not 0 <= share <= 1:
                raise InputError(f"{name} is a fraction from 0 to 1, such as 0.05, not {share:g}")
        for name, amount in [
            ("--max-nodes", self.max_nodes),
            ("--threads", self.threads),
            ("--time-limit", self.time_limit),
            ("--memory-limit", self.memory_limit),
        ]:
            if amount is not None and not amount > 0:
                raise InputError(f"{name} must be above 0, not {amount:g}")
        if self.solver not in SOLVERS:
            raise InputError(f"the solver is one of {', '.join(SOLVERS)}, not '{self.solver}'")
        if self.backend not in BACKENDS:
            raise InputError(f"the backend is one of {', '.join(BACKENDS)}, not '{self.backend}'")
        if self.symmetry not in ("auto", "on", "off"):
            raise InputError(f"the symmetry is one of auto, on, off, not '{self.symmetry}'")
        if self.gap is not None and not self.gap >= 0:
            raise InputError(f"--gap is a share of at least 0, such as 0.05, not {self.gap:g}")
        if self.asks_for_anytime:
            others = self.approx, self.approx_step, self.max_nodes, self.named_backend
            if any(x is not None for x in others) or self.solver not in ("auto", ANYTIME):
                raise InputError(
                    "--gap and --solver anytime take no other solver, backend or approximation"
                )
        if (method := self.approx_method) is not None:
            if method not in METHODS:
                raise InputError(f"the method is one of {', '.join(METHODS)}, not '{method}'")
            if method == "factored" and (self.approx is None or self.backend != "auto"):
                raise InputError("the factored method needs --approx F, and takes no --backend")
            is_open = self.approx is None and self.time_limit is None
            has_other = self.approx_step or self.max_nodes or self.backend != "auto"
            if method == "grid" and (is_open or has_other):
                raise InputError(
                    "the grid method needs --approx F or a --time-limit, and takes no --backend, "
                    "--approx-step or --max-nodes"
                )
            if self.backend not in ("auto", METHODS[method]):
                raise InputError(
                    f"{method} needs the {METHODS[method]} backend, not {self.backend}"
                )

    @property
    def named_backend(self) -> str | None:
        if self.approx_method:
            return METHODS[self.approx_method]
        return None if self.backend == "auto" else self.backend

    @property
    def approximates(self) -> bool:
        return bool(self.approx) or self.approximates_each_step

    @property
    def approximates_each_step(self) -> bool:
        """Whether every backup is simplified, with no promise about the error of the result."""
        return bool(self.approx_step or self.max_nodes)

    @property
    def asks_for_anytime(self) -> bool:
        return self.solver == ANYTIME or self.gap is not None

    @property
    def thread_count(self) -> int:
        return self.threads or os.cpu_count() or 1

    def check_solver(self, model: Model, horizon: float) -> None:
        """Refuse a named solver that cannot solve this model with these options."""
        if self.solver in (VALUE_ITERATION, POLICY_ITERATION) and model.observations:
            need = "the state in view; give --fully-observable, or"
        elif self.solver != POLICY_ITERATION:
            return
        elif horizon < math.inf:
            need = "an infinite horizon; give --horizon inf, or"
        elif self.uses_xadds(model):
            need = "finite variables, and another backend than xadd;"
        elif self.approx_step or self.max_nodes or self.approx_method == "factored":
            need = "exact backups, or --approx with no factored method;"
        else:
            return
        raise InputError(f"{self.solver} needs {need} leave out --solver")

    def uses_xadds(self, model: Model) -> bool:
        """Whether the model is solved on XADDs. No other backend can hold real variables."""
        if (named := self.named_backend) not in (None, "xadd", "grid") and model.is_hybrid:
            raise InputError(
                f"{model.source.name} has real variables, which {named} cannot hold; use --backend xadd"
            )
        return named == "xadd" or model.is_hybrid
