"""The figures of a run, as `planner solve --json` prints them."""

from typing import Any, TypedDict


class Summary(TypedDict, total=False):
    """docs/commands.md gives the meaning of each key, and docs/optimize.md that of an optimum's."""

    status: str
    value: float | None
    lower: float | None
    upper: float | None
    error_bound: float
    policy_loss_bound: float
    min: float | None
    max: float | None
    iterations: int
    resumed_from: int
    backend: str
    backend_reason: str
    solved_states: str
    solved_state_count: int | None
    value_nodes: int
    policy_nodes: int
    horizon: float
    discount: float
    peak_memory_mb: float
    seconds: dict[str, float]
    model: str
    parameters: dict[str, str]
    initial: str | None
    ranges_for: float | None
    reader_version: int
    approximation: dict[str, float]
    options: dict[str, Any]
    # Of a model with observations:
    backups: int
    tolerance: float
    # Of a refused run:
    refusal: str
    error: str
    file: str | None
    line: int | None
    column: int | None
    # Of an optimum:
    sense: str
    assignment: Any
    attained: bool
    free: list[str]
