"""Run a solution's policy in its model."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np

from planner._kernel import FlatModel
from planner.diagrams.xadd.piecewise import Point
from planner.formats.beliefs import Mixture
from planner.formats.columns import own_names
from planner.model.mdp import LocatedExpr, parents_first
from planner.model.variables import BOOL, Value, Variable
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, Evaluator, holds_at, numbers_in, positions_in
from planner.simulation.flat import flat_model
from planner.simulation.sampling import Adversary, first_states, states_from
from planner.solution.interfaces import NO_ACTION, Controller, Decisions
from planner.solution.solution import Solution

_NEGLIGIBLE = 1e-9  # the weight of a step, at which an infinite horizon is cut
_STEPS = {"total": 10_000, "average": 1000}  # at which an episode is cut, with no discount
_SPARSE = 500  # with fewer than one episode in this many alive, skipping random numbers pays


class Step(NamedTuple):
    """One step of the first episode, as the trace shows it."""

    state: Mapping[str, Value]
    action: str
    parameters: Mapping[str, float]
    reward: float  # or the cost, in a model that states costs
    observed: Mapping[str, Value] | None = None
    belief: Mapping[str, Any] | None = None  # before the step


class Outcome(NamedTuple):
    mean: float
    stderr: float
    episodes: int
    trace: list[Step]
    records: dict[str, list[Any]]  # by column, with one entry for each step of each episode
    unfinished: int = 0  # the episodes that were cut, under the total reward
    uses: Mapping[str, float] = MappingProxyType({})  # the mean spending of each budget
    totals: Sequence[float] = ()  # the reward of each episode, if that was asked for


def simulate(
    solution: Solution,
    controller: Controller,
    episodes: int,
    seed: int,
    belief: Mixture | None = None,
    *,
    start: Point | None = None,
    steps_left: int | None = None,
    explore: float = 0.0,
    records: bool = False,
    steps: int | None = None,
    is_merged: bool = False,
    keeps_totals: bool = False,
    is_own: bool = False,
) -> Outcome:
    """Run episodes that begin in `start`, in samples of the belief, or as the model says. `steps`
    cuts an infinite horizon, and `steps_left` are those that the clock or the counter of `start`
    leaves. Under the average reward, an episode's figure is its mean.
    `is_merged` takes all actions in one evaluation if it can, which is quicker, but gives a seed
    another course. `is_own` says that the controller follows the solution's own policy."""
    model, rng = solution.model, np.random.default_rng(seed)
    run = _Run(solution, controller, episodes, rng, explore, records, is_merged)
    if explore and (model.is_hybrid or not 0 <= explore <= 1):
        raise InputError("exploring takes a chance from 0 to 1, and a model with no real variables")
    if start is None and not model.initial:
        raise InputError("the model has no first state; give one as NAME=VALUE pairs")
    if start is not None:
        stage = steps_left if steps_left and steps_left <= solution.stage_count else None
        solution.policy.decide([start], stage)  # refuses a state that was not solved
    state: Any
    if belief:
        state = states_from(model, belief, run.episodes({}), episodes, rng)
    else:
        state = first_states(model, run.episodes, episodes, rng, start)
    if (sources := solution.source.initial) and not (model.is_hybrid or model.observations):
        solved = solution.policy.solved_states()
        if solved and not solved.evaluate(position_rows(state)).all():
            raise InputError(
                f"{sources[0].name} gives first states that were not solved; "
                "solve again with this --initial, or with --all-states"
            )
    totals, trace, discount = np.zeros(episodes), [], solution.summary["discount"]
    if model.asks_for_probability and not solution.is_average:
        assert model.objective and model.objective.target  # which pays only when it is entered
        totals += solution.shown(1.0) * run.holds(state, [model.objective.target])[0]
    schedule, uses = _schedule(solution, steps), np.zeros(len(model.budgets))
    remaining = schedule[-steps_left:] if steps_left else schedule
    is_plain = is_own and not (records or explore)
    if kernel := is_plain and flat_model(solution, episodes * len(remaining)):
        run = _KernelRun(solution, controller, episodes, rng, 0, False, False, kernel)
        state = np.ascontiguousarray(position_rows(state), np.int32)
    for step, steps_to_go in enumerate(remaining):
        alive = run.alive
        state, rewards, first = run.step(state, steps_to_go)
        if weight := discount**step:
            totals[alive if len(alive) < episodes else ...] += weight * rewards
        uses += discount**step * run.spent / episodes
        trace += [first] if first else []
        if not len(run.alive):
            break
    if solution.is_average:
        totals, uses = totals / len(schedule), uses / len(schedule)
    spent = {budget.name: float(use) for budget, use in zip(model.budgets, uses, strict=True)}
    unfinished = run.unfinished(state) if solution.summary.get("criterion") == "total" else 0
    stderr = standard_error(totals)
    mean = -math.inf if -math.inf in totals else float(totals.mean())
    outcome = Outcome(solution.shown(mean), stderr, episodes, trace, run.records, unfinished, spent)
    return outcome._replace(totals=totals.tolist()) if keeps_totals else outcome


def standard_error(totals: Column) -> float:
    """The standard error of the mean. The totals are scaled, so that their squares fit in doubles."""
    if len(totals) < 2 or not np.isfinite(totals).all():
        return math.inf
    unit = math.ldexp(1, math.frexp(np.abs(totals).max())[1] - 1)
    return unit * float((totals / unit).std(ddof=1)) / math.sqrt(len(totals))


def _are_actions_merged(solution: Solution, is_wanted: bool) -> bool:
    """Whether episodes with different actions take their step in one evaluation, in which the
    action is a variable like any other. This decides the course that a seed gives."""
    model = solution.model
    if (solution.policy.has_diagram and not is_wanted) or model.concurrency or model.is_hybrid:
        return bool(model.concurrency) and not model.is_hybrid
    try:  # with a thousand actions, one evaluation for each would take minutes
        draws = parents_first(model.dynamics)
    except InputError:  # the order of the draws depends on the action
        return False
    return len({variable.name for variable in draws}) == len(draws)  # or they share a record


def _schedule(solution: Solution, steps: int | None) -> Sequence[float]:
    """The steps to go at each step of an episode."""
    horizon, discount = solution.summary["horizon"], solution.summary["discount"]
    if solution.policy.is_empty and horizon:
        raise InputError("this run finished no backup, so it has no policy")
    if not solution.is_stationary:
        if steps:
            raise InputError("--steps cuts an infinite horizon, and this one is finite")
        return range(int(horizon), 0, -1)
    if not (steps := steps or _STEPS.get(solution.summary.get("criterion", ""))):
        steps = math.ceil(math.log(_NEGLIGIBLE, discount)) if discount else 1
    return cast(Sequence[float], np.broadcast_to(math.inf, steps))


def _positions(columns: Mapping[Variable, Column]) -> list[Any]:
    """The columns as policies take them, with a position in place of each finite value."""
    return [
        c if v.is_real else list(map(v.domain.indices.__getitem__, c.tolist()))
        for v, c in columns.items()
    ]


def position_rows(columns: Mapping[Variable, Column]) -> Column:
    """The positions of finite values, with a row for each episode. A truth value is its own."""
    return np.array([_finite_positions(*pair) for pair in columns.items()], np.int64).T


def _finite_positions(variable: Variable, column: Column) -> Column:
    if variable.domain == BOOL:
        return column
    if column.dtype == object:
        return _positions({variable: column})[0]
    places = column - variable.domain.values[0] if variable.domain.is_range else None
    if places is not None and 0 <= places.min(initial=0) <= places.max(initial=0) < len(
        variable.domain
    ):
        return places
    distinct, places = np.unique(column, return_inverse=True)
    return np.array(_positions({variable: distinct})[0], np.int64)[places]


def _first_values(columns: Mapping[Variable, Column]) -> dict[str, Value]:
    return {
        v.name: float(c[0]) if v.is_real else v.domain.values[v.domain.indices[c[0]]]
        for v, c in columns.items()
    }


@dataclass
class _Run:
    """The episodes of one simulation, which all take their steps together."""

    _solution: Solution
    _controller: Controller
    _count: int
    rng: np.random.Generator
    _explore: float  # the chance of a random legal action
    _records: bool  # whether every step is recorded
    _is_merged: bool

    def __post_init__(self) -> None:
        model, count = self._solution.model, self._count
        self._model, self._are_actions_merged = (
            model,
            _are_actions_merged(self._solution, self._is_merged),
        )
        self.alive = np.arange(count)  # the episodes that have not ended
        states = [variable.name for variable in model.states]
        others = [variable.name for variable in (*model.all_action_parameters, *model.dynamics)]
        paid = "cost" if self._solution.minimizes else "reward"
        self._own_names = own_names(["episode", "step", "action", paid], [*states, *others])
        episode, step, action, reward = self._own_names
        header = [episode, step, *states, action, *others, reward] if self._records else []
        self.records: dict[str, list[Any]] = {name: [] for name in header}
        self._draws: dict[int | None, Mapping[Variable, LocatedExpr]] = {}  # by action, or of all
        self._steps, self._is_hybrid = 0, model.is_hybrid
        self.episodes = partial(Evaluator, count, self.rng, model.is_hybrid)
        self._adversary = Adversary(model) if model.noise else None

    def step(
        self, state: dict[Variable, Column], steps_to_go: float
    ) -> tuple[dict[Variable, Column], Column, Step | None]:
        """One step of the episodes that are alive, whose states these are. It gives the next states
        of those that stay alive, and the rewards of all."""
        model, alive = self._model, self.alive
        numbers, chosen = self._decisions(state, steps_to_go)
        numbers = self._explored(state, numbers) if self._explore else numbers
        after, rewards = {v: column.copy() for v, column in state.items()}, np.zeros(len(alive))
        observed, self.spent = None, np.zeros(len(model.budgets))  # by all episodes, in this step
        for rows in self._groups(numbers):
            now = Evaluator(
                len(rows), self.rng, model.is_hybrid, {v: state[v][rows] for v in state}
            )
            self._set_actions(now, rows, Decisions(numbers, chosen))
            if self._adversary:
                self._adversary.pick(numbers[rows[0]], now.columns, self.rng)
            number = None if self._are_actions_merged else int(numbers[rows[0]])
            whole = model if number is None else model.actions[number]
            if number not in self._draws:
                self._draws[number] = parents_first(whole.dynamics)
            for variable, located in self._draws[number].items():
                now.columns[variable] = now.draw(located.expression)
            rewards[rows] = now.of(whole.reward.expression)
            self.spent += [float(now.of(b.spent.expression).sum()) for b in model.budgets]
            for variable in model.states:
                after[variable][rows] = now.columns[variable.primed]
            if seen := {v: now.columns[v] for v in model.observations}:
                self._controller.observe(alive[rows], list(zip(*_positions(seen), strict=True)))
                observed = _first_values(seen) if alive[rows[0]] == 0 else observed
            if self._records:
                self._record(now, rows, numbers, rewards)
        self._steps += 1
        if (has_ended := numbers < 0).any():
            if not model.observations and steps_to_go < math.inf:  # a later rule may have an action
                has_ended &= self._is_terminal(state)
            self.alive = alive[~has_ended]
            after = {variable: column[~has_ended] for variable, column in after.items()}
        if alive[0] != 0 or numbers[0] < 0:
            return after, rewards, None
        pairs = zip(self._solution.action_parameters[numbers[0]], chosen[0], strict=True)
        name, parameters = self._solution.actions[numbers[0]], {v.name: float(x) for v, x in pairs}
        paid = self._solution.shown(float(rewards[0]))
        first = Step(_first_values(state), name, parameters, paid, observed)
        return after, rewards, first

    def unfinished(self, state: dict[Variable, Column]) -> int:
        """How many episodes have not ended, if these are their states."""
        return int((~self._is_terminal(state)).sum()) if len(self.alive) else 0

    def _set_actions(self, now: Evaluator, rows: Column, decisions: Decisions) -> None:
        """Give the action's variables and parameters their columns, for one group of episodes."""
        model, numbers, chosen = self._model, decisions.actions[rows], decisions.parameters
        if self._are_actions_merged and not model.concurrency:
            (variable,) = model.action_variables  # `model.actions` would copy the model for each
            now.assign(variable, numbers)
            return
        places = np.searchsorted(taken := numbers_in(numbers), numbers)
        for variable in model.action_variables:
            choices = [model.actions[n].choice[variable] for n in taken.tolist()]
            now.columns[variable] = now.column(variable, choices)[places]
        for place, parameter in enumerate(model.actions[numbers[0]].parameters.variables):
            now.columns[parameter] = np.array([chosen[row][place] for row in rows], object)

    def _is_terminal(self, state: dict[Variable, Column]) -> Column:
        return self.holds(state, [self._model.terminal])[0]

    def holds(self, state: dict[Variable, Column], conditions: Iterable[LocatedExpr]) -> Column:
        """A row for each condition, with a column for each of these states."""
        now = Evaluator(len(self.alive), self.rng, self._model.is_hybrid, state)
        return np.array([now.of(condition.expression) for condition in conditions], bool)

    def _explored(self, state: dict[Variable, Column], numbers: Column) -> Column:
        legal = self.holds(state, [action.legal for action in self._model.actions])
        picks = (legal * (1 + np.array([self._uniforms() for _ in legal]))).argmax(axis=0)
        return np.where((numbers >= 0) & (self._uniforms() < self._explore), picks, numbers)

    def _uniforms(self) -> Column:
        """A random number for each episode that is alive. The generator moves on as if all were,
        so a seed's results do not depend on when episodes are dropped."""
        if len(self.alive) * _SPARSE > self._count:
            return self.rng.random(self._count)[self.alive]
        bits, numbers, last = cast(np.random.PCG64, self.rng.bit_generator), [], -1
        for episode in self.alive.tolist():
            bits.advance(episode - last - 1)
            numbers.append(self.rng.random())
            last = episode
        bits.advance(self._count - last - 1)
        return np.array(numbers)

    def _record(self, now: Evaluator, rows: Column, numbers: Column, rewards: Column) -> None:
        model = self._model

        def values(variable: Variable) -> list[Any]:
            if variable not in now.columns:
                return [None if variable.is_real else variable.domain.values[0]] * len(rows)
            if variable.is_real:
                return list(map(float, now.columns[variable]))
            places = positions_in(variable, now.columns[variable]).tolist()
            return list(map(variable.domain.values.__getitem__, places))

        episode, step, action, reward = self._own_names
        columns = {
            episode: (self.alive[rows] + 1).tolist(),
            step: [self._steps] * len(rows),
            action: list(map(self._solution.actions.__getitem__, numbers[rows].tolist())),
            reward: (0 - rewards if self._solution.minimizes else rewards)[rows].tolist(),
        }
        # Actions may each have a parameter or a draw of one name, and these share a column.
        taken = model.actions[numbers[rows[0]]]
        own = {*taken.parameters.variables, *taken.reads(model.states, model.observations)}
        for variable in (*model.states, *model.all_action_parameters, *model.dynamics):
            if variable in own or variable.name not in columns:
                columns[variable.name] = values(variable)
        for name, column in columns.items():
            self.records[name] += column

    def _groups(self, numbers: Column) -> list[Column]:
        """Episodes that can share one evaluation: all of them, or those with one action."""
        if self._are_actions_merged:
            return [rows] if len(rows := np.flatnonzero(numbers >= 0)) else []
        return [np.flatnonzero(numbers == number) for number in numbers_in(numbers[numbers >= 0])]

    def _decisions(self, state: dict[Variable, Column], steps_to_go: float) -> Decisions:
        if self._model.observations:  # the controller cannot tell where an episode has ended
            seen = {} if self._steps else {v: state[v] for v in self._model.seen_at_start}
            views = position_rows(seen) if seen else []
            actions, parameters = self._controller.act(self.alive, views, steps_to_go)
            return Decisions(np.where(self._is_terminal(state), NO_ACTION, actions), parameters)
        states = (
            list(zip(*_positions(state), strict=True)) if self._is_hybrid else position_rows(state)
        )
        return self._controller.act(self.alive, states, steps_to_go)


@dataclass
class _KernelRun(_Run):
    """The same in the kernel, where the states are rows of positions."""

    _kernel: FlatModel

    def step(self, state: Any, steps_to_go: float) -> tuple[Any, Column, Step | None]:
        solution, alive = self._solution, self.alive
        numbers = self._controller.act(alive, state.astype(np.int64), steps_to_go).actions
        pairs = zip(self._model.states, state[0].tolist(), strict=True)
        shown = {variable.name: variable.domain.values[position] for variable, position in pairs}
        seed, threads = int(self.rng.integers(2**63)), os.cpu_count() or 1
        rewards, self.spent = (
            self._kernel.step(state, numbers, seed, len(state), threads),
            np.zeros(0),
        )
        if (has_ended := numbers < 0).any():
            if steps_to_go < math.inf:
                has_ended[has_ended] = self._is_terminal(state[has_ended])
            self.alive, state = alive[~has_ended], state[~has_ended]
        if alive[0] != 0 or numbers[0] < 0:
            return state, rewards, None
        return (
            state,
            rewards,
            Step(shown, solution.actions[numbers[0]], {}, solution.shown(float(rewards[0]))),
        )

    def _is_terminal(self, state: Any) -> Column:
        return holds_at(self._model, self._model.terminal.expression, state)
