"""A model with its policy, its value function, and what is proven about them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from planner.diagrams.xadd.piecewise import Point
from planner.formats.states import State, StateReader, pairs_of, position_of
from planner.model.mdp import JointAction
from planner.model.variables import Value, Variable
from planner.runtime.errors import InputError, Source
from planner.solution.costs import Costs
from planner.solution.interfaces import NO_ACTION, Bounded, Decisions, Policy, States, ValueFunction
from planner.solution.randomised import RandomisedPolicy
from planner.solution.stages import DiagramPolicy, DiagramValues, ResumeState, Stages
from planner.solution.summary import Summary, in_costs

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from pandas import DataFrame

    from planner.model.matrices import Matrices
    from planner.model.mdp import Model

ModelReader = Callable[["Solution"], "Model"]


class Decision(NamedTuple):
    """An action, and the values of its real parameters."""

    action: str | None
    parameters: Mapping[str, Value]


@dataclass
class ModelSource:
    """The texts that a folder stores for a model, and the model itself once it is at hand.

    Most commands never need the model of a folder, so it is only read on demand.
    """

    text: str
    initial: Sequence[Source]  # the PSDD and the vtree that `--initial` gave, if any
    read: ModelReader
    model: "Model | None" = None
    matrices: "Matrices | None" = None  # of a model whose text only describes them

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}  # which may hold functions that cannot be pickled


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """What `planner.solve` gives, and what a solution folder holds."""

    summary: Summary
    source: ModelSource
    variables: Sequence[Variable]
    actions: Sequence[str]
    action_parameters: Sequence[Sequence[Variable]]
    policy: Policy
    value_function: ValueFunction  # in rewards, even where the model states costs
    resume_state: ResumeState | None = None

    def __post_init__(self) -> None:
        if attach := getattr(self.policy, "attach", None):  # such a policy looks into the model
            attach(partial(getattr, self, "model"))

    @property
    def model(self) -> "Model":
        self.source.model = self.source.model or self.source.read(self)
        return self.source.model

    @property
    def minimizes(self) -> bool:
        """Whether the figures that users see are costs."""
        return self.summary.get("sense") == "minimize"

    @property
    def has_xadds(self) -> bool:
        """Whether its diagrams are XADDs, which a model with only finite variables may have too."""
        return self.summary["backend"] == "xadd"

    @property
    def values(self) -> ValueFunction:
        """The value function as users see it."""
        return Costs(self.value_function) if self.minimizes else self.value_function

    @property
    def in_rewards(self) -> Summary:
        """The summary as solvers see it."""
        return in_costs(self.summary) if self.minimizes else self.summary

    def shown(self, reward: float) -> float:
        """An amount of reward as users see it."""
        return 0 - reward if self.minimizes else reward

    @overload
    def value(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> float: ...
    @overload
    def value(self, state: Any, steps_to_go: int | None = None) -> Any: ...
    def value(self, state: Any, steps_to_go: int | None = None) -> Any:
        """The value of a state, which maps the name of each variable to its value. Many states, as
        `planner.query` takes them, give an array."""
        if (found := self._look_up(state, steps_to_go, True)) is not None:
            return found
        if not _is_single(state):
            return resolve_name("planner.api.results:values_at")(self, state, steps_to_go)
        point, steps_to_go = self.located(state.items(), steps_to_go)
        return self.values.at([point], steps_to_go)[0]

    def bounds(self, state: State, steps_to_go: int | None = None) -> tuple[float, float]:
        """Bounds on the optimal value of a state, which are proven but for a summary's `caveat`."""
        if (value := self._look_up(state, steps_to_go, True)) is not None:
            error = float(self.error_at(steps_to_go))
            return (value - error, value + error) if error < math.inf else (-error, error)
        point, steps_to_go = self.located(self.pairs(state), steps_to_go)
        lower, upper = self.bounds_at([point], steps_to_go)
        return float(lower[0]), float(upper[0])

    @cached_property
    def bounded(self) -> Bounded | None:
        """The value function, if it has bounds of their own for each state."""
        return self.value_function if isinstance(self.value_function, Bounded) else None

    def bounds_at(self, states: States, steps_to_go: int | None) -> "tuple[NDArray[Any], ...]":
        """Lower and upper bounds on the optimal value of each row. Unless each state has bounds of
        its own, the error bound gives them."""
        if self.bounded:
            lower, upper = self.bounded.bounds(states, steps_to_go)
            return (0 - upper, 0 - lower) if self.minimizes else (lower, upper)
        values, error = np.array(self.values.at(states, steps_to_go)), self.error_at(steps_to_go)
        unknown = np.full(len(values), math.inf)
        return (values - error, values + error) if error < math.inf else (-unknown, unknown)

    def error_at(self, steps_to_go: int | None) -> float:
        """The error bound of the values with this many steps to go."""
        if steps_to_go is not None and (own := getattr(self.value_function, "error_at", None)):
            return float(own(steps_to_go))
        if steps_to_go is None or not isinstance(self.value_function, DiagramValues):
            return self.summary["error_bound"] if steps_to_go is None else math.inf
        return self.value_function.stages.at(steps_to_go).error_bound

    def chances(self, state: State, steps_to_go: int | None = None) -> dict[str, float]:
        """The probability of each action that may be taken. Only budgets make that more than one."""
        if (found := self._look_up(state, steps_to_go, False)) is not None:
            return {} if found == NO_ACTION else {self.actions[int(found)]: 1.0}
        point, steps_to_go = self.located(self.pairs(state), steps_to_go)
        action = self.decisions([point], steps_to_go)[0].action
        return self.lottery(point) or ({action: 1.0} if action else {})

    def lottery(self, state: Point) -> dict[str, float]:
        """The probability of each action where the policy draws one, and else nothing."""
        lotteries = self.policy.lotteries if isinstance(self.policy, RandomisedPolicy) else {}
        return {self.actions[n]: p for n, p in lotteries.get(tuple(state), {}).items()}

    def gain(self, state: State) -> float:
        """The long-run average from this state. `value` then gives its relative value."""
        gains: Any = getattr(self.value_function, "gains", None)
        if gains and self._look_up(state, None, False) is not None:
            return self.shown(gains.at(self.reader.plain_state(state)))
        return self.gains([self.reader.state(self.pairs(state))])[0]

    def gains(self, states: States) -> list[float]:
        if not (isinstance(values := self.value_function, DiagramValues) and values.gains):
            raise InputError("only a solution of --horizon average has gains")
        return list(map(self.shown, values.gains_at(states)))

    @overload
    def action(self, state: Mapping[str, Value], steps_to_go: int | None = None) -> str | None: ...
    @overload
    def action(self, state: Any, steps_to_go: int | None = None) -> Any: ...
    def action(self, state: Any, steps_to_go: int | None = None) -> Any:
        """The action to take; None in a terminal state, or with no step to go. Many states give an
        array of names."""
        if (found := self._look_up(state, steps_to_go, False)) is not None:
            return self.action_name(found)
        if not _is_single(state):
            return resolve_name("planner.api.results:actions_at")(self, state, steps_to_go)
        point, steps_to_go = self.located(state.items(), steps_to_go)
        return self.decisions([point], steps_to_go)[0].action

    def to_arrays(self, steps_to_go: int | None = None) -> "tuple[NDArray[Any], NDArray[Any]]":
        """The values and the actions, with one axis for each variable. An action is its place in
        `actions`, or -1 in a terminal state. A state that was not solved has NaN and -1."""
        arrays: tuple[Any, Any] = resolve_name("planner.api.results:to_arrays")(self, steps_to_go)
        return arrays

    def to_frame(self, steps_to_go: int | None = None) -> "DataFrame":
        """A pandas frame with a row for each solved state: its variables, value and action."""
        return resolve_name("planner.api.results:to_frame")(self, steps_to_go)

    def parameters(self, state: State, steps_to_go: int | None = None) -> Mapping[str, Value]:
        """The real parameters of that action."""
        if self._look_up(state, steps_to_go, False) is not None:
            return {}
        point, steps_to_go = self.located(self.pairs(state), steps_to_go)
        return self.decisions([point], steps_to_go)[0].parameters

    @cached_property
    def plain_stages(self) -> Stages | None:
        """The stages, if their finite diagrams or tables alone give each state's value and action."""
        policy, values, summary = self.policy, self.value_function, self.summary
        if type(policy) is not DiagramPolicy or type(values) is not DiagramValues:
            return None
        is_plain = not (self.clock or summary.get("ends_in_time") or self.has_xadds)
        return policy.stages if is_plain and policy.stages is values.stages else None

    def _look_up(self, state: Any, steps_to_go: int | None, wants_value: bool) -> float | None:
        """The value or the action's number in the usual case, which needs no arrays. All other
        cases, and those that are refused, give None."""
        if (stages := self.plain_stages) is None or not (point := self.reader.plain_state(state)):
            return None
        policy, value, _, solved = stages.at(steps_to_go)
        stored: Any = value if wants_value else policy
        if stored is None or (solved and not solved.at(point)):
            return None
        return self.shown(stored.at(point)) if wants_value else float(stored.at(point))

    @cached_property
    def clock(self) -> Variable | None:
        """The variable that counts the decisions, if the model has a clock or a final reward."""
        return next((v for v in self.variables if v.name == self.summary.get("clock")), None)

    def pairs(self, state: State) -> list[tuple[str, Value]]:
        """The names and the values in a state that a program gives."""
        return pairs_of(state, [v for v in self.variables if v is not self.clock])

    def located(
        self, pairs: Iterable[tuple[str, Value]], steps_to_go: int | None = None
    ) -> tuple[Point, int | None]:
        """The state that NAME=VALUE pairs give, and the steps to go under which it is stored."""
        pairs, steps_to_go = self.timed(pairs, steps_to_go)
        point = self.reader.state(pairs)
        return point, self.stages_of([point], self.stage_for(steps_to_go))[0]

    def tabled(
        self, file: Source, steps_to_go: int | None = None
    ) -> "tuple[NDArray[Any], list[int | None]]":
        """The state in each row of a CSV file, and the steps to go under which it is stored. The
        file may leave the clock out."""
        if not (clock := self.clock):
            states = self.reader.table(file).states
            return states, self.stages_of(states, steps_to_go)
        table = StateReader([v for v in self.variables if v is not clock]).table(file)
        columns = [cells for name, cells in table.others.items() if self.reader.find(name) is clock]
        times = list(zip(*columns, strict=True)) or [()] * len(table.states)
        known = dict[tuple[str, ...], tuple[Any, int | None]]()
        for cells in dict.fromkeys(times):
            try:
                pairs, steps = self.timed([(clock.name, cell) for cell in cells], steps_to_go)
            except InputError as error:
                raise InputError(error.cause, file.at(table.offsets[times.index(cells)])) from None
            known[cells] = position_of(clock, pairs[-1][1]), self.stage_for(steps)
        positions, stages = [known[x][0] for x in times], [known[x][1] for x in times]
        return np.insert(table.states, self.variables.index(clock), positions, axis=1), stages

    def timed(
        self, pairs: Iterable[tuple[str, Value]], steps_to_go: int | None = None
    ) -> tuple[list[tuple[str, Value]], int | None]:
        """The pairs with the clock among them, and the steps to go. Either tells the other."""
        pairs, horizon = list(pairs), self.summary["horizon"]
        if not (clock := self.clock):
            return pairs, steps_to_go
        given = {position_of(clock, x) for name, x in pairs if self.reader.find(name) is clock}
        given |= set() if steps_to_go is None else {int(horizon) - steps_to_go}
        if len(given) > 1:
            raise InputError(f"give {clock.name} only once, or else --steps-to-go")
        if not 0 <= (taken := int(min(given, default=0))) < horizon:
            raise InputError(f"{clock.name} runs from 1 to {horizon}, and so do the steps to go")
        return [*pairs, (clock.name, taken + 1)], int(horizon) - taken

    def stage_for(self, steps_to_go: int | None) -> int | None:
        """With a clock, the last stage holds for all steps. That is not so if each stage solved its
        own states, or has an error of its own, as it was approximated or learned."""
        is_whole = self.clock and self.summary["solved_states"] != "by_step"
        is_exact = self.policy.has_diagram and not self.summary.get("approximation")
        return None if is_whole and is_exact else steps_to_go

    def stages_of(self, states: States, steps_to_go: int | None) -> list[int | None]:
        """For each state, the steps to go under which it is stored. If every run ends in time, then
        more steps than a state's counter leaves change nothing, so its own layer answers."""
        if steps_to_go is not None or not self.summary.get("ends_in_time") or not len(states):
            return [steps_to_go] * len(states)
        points, found = np.asarray(states, np.int64), np.zeros(len(states), int)
        for steps in range(self.stage_count, 0, -1):
            if found.all():
                break
            if solved := self.policy.solved_states(steps):
                found[found == 0] = steps * solved.evaluate(points[found == 0])
        return [steps or None for steps in found.tolist()]

    @property
    def stage_count(self) -> int:
        """The most steps to go that have a stage, which may be more than the backups that were done."""
        stages = getattr(getattr(self.policy, "inner", self.policy), "stages", None)
        return len(stages.items) if stages else 0

    def decisions(self, states: States, steps_to_go: int | None = None) -> list[Decision]:
        return self.named(self.policy.decide(states, steps_to_go))

    def named(self, decisions: Decisions, joins: bool = True) -> list[Decision]:
        """The decisions with the model's names in place of numbers. Unless it `joins` them into a
        name, the variables of a joint action that was not listed stay parameters."""

        actions = decisions.actions.tolist()
        plain = {action: Decision(self.action_name(action), {}) for action in set(actions)}
        if self.action_defaults is None and not any(decisions.parameters):
            return list(map(plain.__getitem__, actions))

        def named(action: int, numbers: Sequence[Any]) -> Decision:
            if not numbers and (action == NO_ACTION or self.action_defaults is None):
                return plain[action]
            pairs = zip(self.action_parameters[action], numbers, strict=False)
            values = {v.name: x if v.is_real else v.domain.values[int(x)] for v, x in pairs}
            if not joins or (defaults := self.action_defaults) is None:
                return Decision(self.action_name(action), values)
            each = zip(self.action_parameters[action], numbers, defaults, strict=True)
            changed = {v: int(x) for v, x, default in each if x != default and not v.is_real}
            reals = {v.name: values[v.name] for v in self.action_parameters[action] if v.is_real}
            return Decision(JointAction.of(changed).name, reals)

        return list(map(named, actions, decisions.parameters))

    @property
    def action_defaults(self) -> Sequence[float] | None:
        """Where joint actions are not listed, one action has all their variables as its parameters.
        These are the defaults of those."""
        return getattr(getattr(self.policy, "interface", None), "defaults", None)

    def action_name(self, leaf: float) -> str | None:
        return None if leaf == NO_ACTION else self.actions[int(leaf)]

    @property
    def is_stationary(self) -> bool:
        return self.summary["horizon"] == math.inf

    @property
    def has_counts(self) -> bool:
        """Whether it was solved by counting interchangeable objects."""
        return "solved_state_count" in self.summary.get("symmetry", {})

    @property
    def has_only_orbits(self) -> bool:
        """Whether it stores an entry for each orbit of states, and has built no diagram."""
        return self.summary.get("symmetry", {}).get("nodes_of") == "orbits"

    @property
    def has_only_counts(self) -> bool:
        """Whether it was solved by counting objects, and is large in terms of their own variables."""
        return self.summary.get("symmetry", {}).get("nodes_of") == "quotient"

    @property
    def is_average(self) -> bool:
        """Whether the summary has gains, and the value function has relative values."""
        return self.summary.get("criterion") == "average"

    @cached_property
    def reader(self) -> StateReader:
        return StateReader(self.variables)

    def __repr__(self) -> str:
        return f"<Solution of {self.summary['model']}, horizon {self.summary['horizon']}>"

    def _repr_html_(self) -> str:
        return str(resolve_name("planner.render.notebook:solution_html")(self))


def checked_solution(given: object) -> Solution:
    """Refuse anything else, such as a model that was not solved yet."""
    if not isinstance(given, Solution):
        raise InputError(
            f"expected a solution, as solve and load_solution give, and no {type(given).__name__}"
        )
    return given


def check_has_diagrams(solution: Solution, task: str) -> None:
    """Refuse a policy that was found by simulation, for a task that needs it in all states at once."""
    if solution.summary.get("solver") == "policy-search":
        raise InputError(
            f"this policy was found by simulation, so it cannot be {task}; "
            "query, simulate and plot work on it"
        )


def _is_single(state: Any) -> bool:
    return isinstance(state, Mapping) and all(
        isinstance(x, str) or not hasattr(x, "__iter__") for x in state.values()
    )


class Optimum(Solution):
    """The solution of an optimisation problem, as a function of its free parameters. It has one
    step and one action, whose parameters are the problem's choices."""

    @property
    def minimizes(self) -> bool:
        return False  # its values are stored as the problem states them

    @property
    def model(self) -> "Model":
        raise InputError("this is the result of an optimisation, which has no steps")
