"""What the user asks of a solver."""

import math
from dataclasses import dataclass

from planner.model.limits import MOST_STEPS
from planner.model.mdp import Model
from planner.model.settings import checked_discount, checked_horizon, checked_tolerance
from planner.runtime.errors import InputError, TooLarge

DEFAULT_TOLERANCE = 1e-6
BACKENDS = ("auto", "table", "add", "aadd", "sparse", "xadd")
METHODS = {"apricodd": "add", "madcap": "aadd", "linear": "xadd"}


@dataclass(frozen=True)
class Options:
    """The options of `planner solve`; docs/commands.md gives their meaning."""

    horizon: float | None = None
    discount: float | None = None
    tolerance: float | None = None
    backend: str = "auto"
    approx: float | None = None
    approx_step: float | None = None
    max_nodes: int | None = None
    approx_method: str | None = None
    all_states: bool = False
    keep_order: bool = False
    threads: int | None = None
    time_limit: float | None = None
    memory_limit: float | None = None  # bytes

    def __post_init__(self) -> None:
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
        if self.backend not in BACKENDS:
            raise InputError(f"the backend is one of {', '.join(BACKENDS)}, not '{self.backend}'")
        if (method := self.approx_method) is not None:
            if method not in METHODS:
                raise InputError(f"the method is one of {', '.join(METHODS)}, not '{method}'")
            if self.backend not in ("auto", METHODS[method]):
                raise InputError(
                    f"{method} needs the {METHODS[method]} backend, not {self.backend}"
                )

    @property
    def named_backend(self) -> str | None:
        if self.approx_method:
            return METHODS[self.approx_method]
        return None if self.backend == "auto" else self.backend


@dataclass(frozen=True)
class Objective:
    """What is to be maximised, and how closely, once the options have overridden the file."""

    horizon: float
    discount: float
    tolerance: float

    @classmethod
    def of(cls, model: Model, options: Options) -> "Objective":
        discount = checked_discount(
            model.discount if options.discount is None else options.discount
        )
        horizon = model.horizon if options.horizon is None else checked_horizon(options.horizon)
        if horizon in (None, math.inf) and discount == 1:
            raise InputError(
                f"{model.source.name} is not discounted, so it needs a finite horizon: "
                "give --horizon H, or a --discount below 1"
            )
        if horizon and MOST_STEPS < horizon < math.inf and options.time_limit in (None, math.inf):
            raise TooLarge(
                f"a horizon above {MOST_STEPS:,} needs a --time-limit; or give --horizon inf with a discount"
            )
        tolerances = [options.tolerance, model.tolerance, DEFAULT_TOLERANCE]
        tolerance = checked_tolerance(next(t for t in tolerances if t is not None))
        return cls(math.inf if horizon is None else horizon, discount, tolerance)

    def weight_of(self, steps: float) -> float:
        """1 + discount + ... over this many steps."""
        if self.discount == 1 or steps == 0:
            return steps
        if self.discount == 0:
            return 1
        return -math.expm1(steps * math.log(self.discount)) / (1 - self.discount)
