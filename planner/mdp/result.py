"""What a solver hands back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from planner.diagrams.algebra import Stored
from planner.diagrams.stored import StoredDiagram
from planner.runtime.errors import InputError
from planner.runtime.status import Status


class Stage(NamedTuple):
    """The solution for one number of steps to go."""

    policy: Stored
    value: Stored | None  # None where it was too large to keep
    error_bound: float
    solved: StoredDiagram | None = None  # 1 at the states for which it holds, unless that is all


class Coverage(NamedTuple):
    """The solved states."""

    kind: str  # all, reachable, or by_step: with k steps to go, those reachable in the other steps
    size: int | None  # of the finite ones; None if it is too large to tell


@dataclass(frozen=True)
class Figures:
    """The defaults are what is known before the first backup."""

    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    error_bound: float = math.inf
    policy_loss_bound: float = math.inf
    min: float | None = 0.0
    max: float | None = 0.0
    iterations: int = 0


class Foothold(NamedTuple):
    """The last enclosure of a run, and what else it takes to go on from there."""

    lower: Stored
    upper: Stored
    slack: float
    steps: int
    first_step: Sequence[float]  # bounds on the value with one step to go
    stall: Sequence[float]  # of the stopping rule
    order: Sequence[int]  # of the finite state variables, from the root down
    loss_per_step: float
    attempt: int  # the number of the approximation that was being tried
    has_merged: bool


class Earlier(NamedTuple):
    """A run to go on with."""

    foothold: Foothold
    stages: Sequence[Stage]
    horizon: float
    coverage: Coverage
    backend: str
    reason: str
    is_checkpoint: bool  # which a run that starts anew would lose


def refuse_to_lose_a_checkpoint() -> NoReturn:
    raise InputError(
        "the checkpoint does not serve for this horizon; resume it with its own, or delete it"
    )


@dataclass(frozen=True)
class Result:
    status: Status
    backend: str
    reason: str  # for that backend
    figures: Figures
    stages: list[Stage] = field(default_factory=list)  # from 1 step to go; one if stationary
    foothold: Foothold | None = None
    coverage: Coverage = Coverage("all", None)  # noqa: RUF009
    resumed_from: int = 0  # backups
    refusal: InputError | None = None


class Report(NamedTuple):
    """Progress after one backup."""

    iteration: int
    horizon: float
    backend: str
    nodes: int | None  # None for a table
    residual: float
