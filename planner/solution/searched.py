"""A policy that was found by simulation, and is stored as a tape. Nothing about it is proven."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.diagrams.tape import KEY, STATE, STEP, TOTAL, WEIGHT, Runner, Tape, random_keys
from planner.diagrams.xadd.piecewise import Point
from planner.model.variables import Variable
from planner.runtime.errors import InputError
from planner.solution.by_steps import BySteps
from planner.solution.interfaces import NO_ACTION, Controller, Decisions, Indices, Policy, States
from planner.solution.pickling import PickledWithoutCaches
from planner.solution.rollouts import NoiseTrials, choose_noise

_EPISODES_OF_A_VALUE = 64
_STATES_AT_ONCE = 4096


class Interface(NamedTuple):
    """How the numbers in a tape relate to the model."""

    horizon: float
    length: int  # the steps that are simulated, which is less than an infinite horizon
    is_certain: bool  # whether the steps draw nothing
    example: Sequence[float]  # an initial state
    defaults: Sequence[float] | None  # of the action's variables, if these are concurrent
    parameters: Sequence[Sequence[int]]  # for each action, the places of its own among them


class Steps(BySteps[float]):
    """The stages of a policy on a tape. Each is just its number of steps to go."""

    nothing_to_go = 0

    def __init__(self, horizon: float) -> None:
        self.is_stationary = horizon == math.inf
        self.items = [math.inf] if self.is_stationary else range(1, int(horizon) + 1)


@dataclass(frozen=True, eq=False)
class SearchedPolicy(PickledWithoutCaches, Policy):
    """A policy that is stored as a tape. It acts in every state. Where actions are concurrent,
    there is one action, number 0, whose parameters are all the action's variables."""

    tape: Tape
    weights: Reals
    shape: Mapping[str, Any]  # from which the solver can make the same tape again
    interface: Interface
    observations: Sequence[Variable] = ()
    rollouts: NoiseTrials | None = None  # by which each decision is improved
    has_diagram = False

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.tape, len(self.weights))

    @cached_property
    def stages(self) -> Steps:
        return Steps(self.interface.horizon)

    @property
    def is_empty(self) -> bool:
        return not self.interface.horizon

    def steps_left(self, taken: float) -> int:
        """How many more steps are simulated."""
        return self.interface.length - (0 if self.stages.is_stationary else int(taken))

    def step(self, episodes: Reals, watched: Sequence[int], runner: Runner | None = None) -> Reals:
        """Take one step in each episode, and give the watched registers."""
        runner = runner or self.runner
        if self.rollouts and len(episodes):
            taken = 0 if self.stages.is_stationary else int(episodes[0, STEP])
            choose_noise(
                runner, self.weights, self.rollouts, episodes, taken, self.steps_left(taken)
            )
        return runner.run(episodes, self.weights, 1, watched)

    def play(self, episodes: Reals, steps: int, runner: Runner | None = None) -> Reals:
        """Take these steps, and give the episodes' totals."""
        if not self.rollouts:
            (runner or self.runner).run(episodes, self.weights, steps)
        for _ in range(steps if self.rollouts else 0):
            self.step(episodes, (), runner)
        return episodes[:, TOTAL]

    def episodes(self, states: States | Reals, steps_to_go: float) -> Reals:
        horizon, width = self.interface.horizon, len(self.interface.example)
        rows = np.array(states, float).reshape(len(states), width)
        return self.runner.episodes(rows, 0, horizon - steps_to_go if horizon < math.inf else 0)

    def decisions(self, episodes: Reals) -> Decisions:
        """Take one step in each episode, and tell what was done."""
        seen = self.step(episodes, [*self.tape.marks[:2], *self.tape.action])
        if not (seen[:, 0] <= 0).all():
            raise InputError("no legal action was found in this state")
        return self.as_decisions(seen[:, 2:], seen[:, 1] != 0)

    def as_decisions(self, values: Reals, has_ended: Any) -> Decisions:
        """`values` has a row for each state, with a column for each variable of the action."""
        is_concurrent = self.interface.defaults is not None
        chosen = np.zeros(len(values)) if is_concurrent else values[:, 0]
        actions = np.where(has_ended, NO_ACTION, chosen).astype(np.int64)
        places = [*self.interface.parameters, []]
        return Decisions(
            actions, [x[places[a]].tolist() for a, x in zip(actions, values, strict=True)]
        )

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        if not (steps := self.stages.at(steps_to_go)):
            return Decisions(np.full(len(states), NO_ACTION), [()] * len(states))
        return self.decisions(self.episodes(states, steps))

    def controller(self, episodes: int, is_external: bool = False) -> Controller:
        return _Follower(self, episodes)

    def diagram(self, steps_to_go: int | None = None) -> NoReturn:
        raise InputError(
            "this policy was found by simulation, so it has no diagram; "
            "query, simulate and plot work without one"
        )

    def diagram_in_use(self, steps_to_go: float) -> NoReturn:
        self.diagram()

    def solved_states(self, steps_to_go: int | None = None) -> None:
        return None


class _Follower:
    """With observations, it keeps what the policy remembers. The state is then a mere stand-in."""

    def __init__(self, policy: SearchedPolicy, count: int) -> None:
        self._policy = policy
        self._start = STATE + len(example := policy.interface.example)
        self._rows = policy.episodes([example] * count, policy.interface.horizon)

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        policy = self._policy
        if not policy.observations:
            return policy.decide(states, policy.stages.nearest(steps_to_go))
        rows = self._rows[episodes]
        rows[:, WEIGHT], rows[:, STATE : self._start] = 1, policy.interface.example
        decisions, self._rows[episodes] = policy.decisions(rows), rows
        return decisions

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        end = self._start + len(self._policy.observations)
        self._rows[episodes, self._start : end] = np.array(observed, float)


class SampledValues(NamedTuple):
    """The value of a state is an estimate, from a few episodes without rollouts."""

    policy: SearchedPolicy

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        policy, values = self.policy, list[float]()
        rows = policy.episodes(states, policy.stages.at(steps_to_go))
        count = 1 if policy.interface.is_certain else _EPISODES_OF_A_VALUE
        keys, size = random_keys(count, np.random.default_rng(0)), 1 + _STATES_AT_ONCE // count
        for start in range(0, len(rows), size):
            episodes = np.repeat(rows[start : start + size], count, axis=0)
            episodes[:, KEY] = np.resize(keys, len(episodes))
            policy.runner.run(episodes, policy.weights, policy.steps_left(rows[0, STEP]))
            values += episodes[:, TOTAL].reshape(-1, count).mean(axis=1).tolist()
        if len(values) == 1 and math.isnan(values[0]):
            raise InputError("an episode from this state meets a fault, so it has no value")
        return values

    def diagram(self, steps_to_go: int | None = None) -> NoReturn:
        self.policy.diagram()
