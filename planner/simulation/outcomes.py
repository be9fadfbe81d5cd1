"""What a simulation reports, whichever way it runs its episodes."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from planner.formats.columns import own_names
from planner.model.variables import Value
from planner.simulation.evaluation import Column
from planner.solution.solution import Solution


class Step(NamedTuple):
    """One step of the first episode, as the trace shows it."""

    state: Mapping[str, Value]
    action: str
    parameters: Mapping[str, float]
    reward: float  # or the cost, in a model that states costs
    observed: Mapping[str, Value] | None = None
    belief: Mapping[str, Any] | None = None  # before the step


class Taken(NamedTuple):
    """One step of all the episodes that were alive before it."""

    rewards: Column
    spent: Column  # of each budget, by all of them together
    shown: Step | None  # None once the first episode has ended


class Outcome(NamedTuple):
    """The mean reward of the episodes, with its standard error and what else was asked for."""

    mean: float
    stderr: float
    episodes: int
    trace: list[Step]
    records: dict[str, list[Any]]  # by column, with one entry for each step of each episode
    unfinished: int = 0  # the episodes that were cut, under the total reward
    uses: Mapping[str, float] = MappingProxyType({})  # the mean spending of each budget
    totals: Sequence[float] = ()  # the reward of each episode, if that was asked for


class RecordKeys(NamedTuple):
    """The names of those columns of the records that are not variables of the model."""

    episode: str
    step: str
    action: str
    reward: str


def empty_records(solution: Solution) -> tuple[RecordKeys, dict[str, list[Any]]]:
    """The names of the added columns, and all columns in their order."""
    model = solution.model
    states = [variable.name for variable in model.states]
    others = [variable.name for variable in (*model.all_action_parameters, *model.dynamics)]
    paid = "cost" if solution.minimizes else "reward"
    keys = RecordKeys(*own_names(["episode", "step", "action", paid], states + others))
    header = [keys.episode, keys.step, *states, keys.action, *others, keys.reward]
    return keys, {name: [] for name in header}
