"""The figures of a run, as `planner solve --json` prints them."""

from typing import Any, TypedDict, cast


class Estimate(TypedDict):
    """What a policy earned in episodes that played no part in finding it."""

    mean: float
    stderr: float
    episodes: int


class SymmetryFigures(TypedDict, total=False):
    """The symmetries that a run used; see docs/symmetry.md."""

    description: str
    states: int | None
    actions: int
    solved_state_count: int | None  # only if objects were counted
    nodes_of: str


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
    criterion: str
    solver: str
    backend: str
    backend_reason: str
    solved_states: str
    solved_state_count: int | None
    value_nodes: int
    policy_nodes: int
    sense: str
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
    # Of a model with a clock or a final reward:
    clock: str
    # Of a counter that was solved layer by layer, if every run ends within the horizon:
    ends_in_time: bool
    # Of a property with several initial states, the least and the most of their values:
    initial_range: list[float]
    # Of a model with budgets:
    budgets: dict[str, dict[str, Any]]
    # Of a grid on which some fault could not be ruled out:
    caveat: str
    # Of a run that used symmetries:
    symmetry: SymmetryFigures
    # Of the anytime solver:
    estimate: Estimate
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
    assignment: Any
    attained: bool
    free: list[str]


_OPPOSITES = {"value": "value", "lower": "upper", "upper": "lower", "min": "max", "max": "min"}


def in_costs(summary: Summary) -> Summary:
    """The figures with costs in place of rewards, or the other way round."""
    old: Any = summary
    new = {key: None if old[other] is None else 0 - old[other] for key, other in _OPPOSITES.items()}
    if "initial_range" in old:
        new["initial_range"] = [0 - end for end in reversed(old["initial_range"])]
    if "estimate" in old:
        new["estimate"] = old["estimate"] | {"mean": 0 - old["estimate"]["mean"]}
    return summary | cast(Summary, new)


def widened(summary: Summary, error: float) -> Summary:
    """The figures for a model in which the value of each policy may differ by this much."""
    if not error:
        return summary
    lower, upper = summary["lower"], summary["upper"]
    return summary | Summary(
        lower=None if lower is None else lower - error,
        upper=None if upper is None else upper + error,
        error_bound=summary["error_bound"] + error,
        policy_loss_bound=summary["policy_loss_bound"] + 2 * error,
    )
