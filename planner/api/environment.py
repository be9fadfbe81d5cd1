"""Any model as an environment of Gymnasium, which is an optional library."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from planner.formats.states import StateReader, pairs_of
from planner.model.expressions import Bernoulli, Categorical, Certain, Const, Expr
from planner.model.matrices import matrices_of
from planner.model.mdp import Action, LocatedExpr, Model, parents_first
from planner.model.variables import Real, Value, Variable, exact
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, Evaluator, constant_ends, constant_outcomes
from planner.simulation.positions import first_values
from planner.simulation.sampling import Adversary, first_states

_MOST_REMEMBERED = 200_000
_TRUTHS = np.array([False]), np.array([True])
_TRIES = 64  # of real parameters, to find some that are legal


class _Remembering(Evaluator):
    """Evaluates for one episode of a finite model. An expression mostly reads a few variables, so
    its value is kept for the next time that they have the same values."""

    def __init__(self, rng: np.random.Generator, memory: dict[Any, Column]) -> None:
        super().__init__(1, rng, False, {})
        self._memory, self._values = memory, dict[Variable, Any]()

    def put(self, variable: Variable, column: Column) -> None:
        self.columns[variable], self._values[variable] = column, column.item()

    def of(self, e: Expr) -> Column:
        found = self._memory.get(key := (e, *map(self._values.get, e.reads)))
        return self._kept(key, super().of(e)) if found is None else found

    def draw(self, e: Expr, wanted: Column = None) -> Column:
        """It takes the same random numbers as a draw for many episodes does."""
        if type(e) is Certain:
            found = self._memory.get(key := (e, *map(self._values.get, e.reads)))
            return self._kept(key, super().draw(e)) if found is None else found
        if type(e) is Bernoulli:
            return _TRUTHS[self.rng.random() < self.of(e.probability).item()]
        if type(e) is Categorical and (fixed := _fixed_draw(e, self._type(e.kind))):
            ends, columns = fixed
            return columns[bisect_right(ends, self.rng.random() * ends[-1], hi=len(ends) - 1)]
        return super().draw(e, _TRUTHS[True] if wanted is None else wanted)

    def _kept(self, key: Any, column: Column) -> Column:
        if len(self._memory) >= _MOST_REMEMBERED:
            self._memory.clear()
        self._memory[key] = column
        return column


class Environment(gymnasium.Env[Any, Any]):
    """An observation is the state or, in a POMDP, what is seen. A finite value is given by its
    position, as in `Solution.to_arrays`. Costs are negative rewards.

    `info["action_mask"]` marks the legal actions. Any other is replaced by the first that is legal,
    which `info["is_replaced"]` tells, so no learner can earn more than the model's optimum.
    """

    def __init__(self, model: Model, horizon: float) -> None:
        self.model, self.horizon = model, horizon
        self.action_names = list(model.action_names)
        self._shown = model.observations or model.states
        self._parameters = list(dict.fromkeys(model.all_action_parameters))
        self._adversary = Adversary(model) if model.noise else None
        self._state: dict[Variable, Column] = {}
        self._seen: dict[Variable, Column] = {}
        self._steps, self._is_over = 0, False
        self._draws: dict[int, Mapping[Variable, LocatedExpr]] = {}  # by action, parents first
        # An expression over matrices makes draws of its own.
        self._memory = None if model.is_hybrid or matrices_of(model) else dict[Any, Column]()
        self._sources = [
            next((v for v, o in model.visible.items() if o is x), x) for x in self._shown
        ]
        conditions = [action.legal.expression for action in model.actions]
        self._usual_mask = np.array(
            [not isinstance(c, Const) or c.value for c in conditions], np.int8
        )
        self._conditions = [  # those that read the state, and no real parameter
            (number, c)
            for number, c in enumerate(conditions)
            if not isinstance(c, Const) and c.reads <= set(model.states)
        ]
        self.observation_space = _space_of(self._shown)
        self._is_dictionary = isinstance(self.observation_space, spaces.Dict)
        self._is_single = isinstance(self.observation_space, spaces.Discrete)
        self.action_space: spaces.Space[Any] = spaces.Discrete(len(model.actions))
        if self._parameters:
            self.action_space = spaces.Tuple([self.action_space, _box(self._parameters)])

    @property
    def state(self) -> dict[str, Value]:
        """The present state by its names, as `Solution.action` takes it."""
        return first_values(self._state)

    @property
    def observed(self) -> dict[str, Value]:
        """What a POMDP has just shown, by name: after `reset` as `planner.agent` takes it, and after
        a step as `Agent.after` does."""
        return first_values(self._seen)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Draw an initial state, or take `options["state"]`. A POMDP shows only its fully observed
        variables at first, and the first value of each other observation."""
        super().reset(seed=seed)
        given, clock = (options or {}).get("state"), self.model.clock
        if given is not None:
            time = {clock.variable.name: 1} if clock else {}
            pairs = pairs_of(given, [v for v in self.model.states if v.name not in time])
            given = StateReader(self.model.states).state({**time, **dict(pairs)}.items())
        episodes = partial(Evaluator, 1, self.np_random, self.model.is_hybrid)
        self._enter(first_states(self.model, episodes, 1, self.np_random, given), 0)
        self._seen = {variable: self._state[variable] for variable in self.model.seen_at_start}
        return self._observation(self._state), {"action_mask": self.action_masks()}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """With real parameters, an action is its number and an array of all actions' parameters."""
        if not self._state:
            raise InputError("call reset before the first step")
        number, settings = action if self._parameters else (action, ())
        if not 0 <= (number := int(number)) < len(self.action_names):
            raise InputError(f"an action is a number below {len(self.action_names)}, not {number}")
        if self._is_over:
            return self._observation(self._state), 0.0, True, False, self._info(False)
        own = self._parameters
        chosen = dict(zip(own, np.ravel(settings).tolist(), strict=True)) if own else {}
        now = self._if_legal(self.model.actions[number], chosen)
        if is_replaced := now is None:
            number, now = self._first_legal(number)
        assert now
        taken = self.model.actions[number]
        if self._adversary:
            self._adversary.pick(number, now.columns, self.np_random)
        if number not in self._draws:
            self._draws[number] = parents_first(taken.dynamics)
        for variable, located in self._draws[number].items():
            now.put(variable, now.draw(located.expression))
        reward, columns = float(now.of(taken.reward.expression).item()), now.columns
        self._seen = {variable: columns[variable] for variable in self.model.observations}
        self._enter(
            {variable: columns[variable.primed] for variable in self._state}, self._steps + 1
        )
        seen = self._observation(self._seen | self._state if self._seen else self._state)
        is_cut = self._steps >= self.horizon and not self._is_over
        return seen, reward, self._is_over, is_cut, self._info(is_replaced)

    def action_masks(self) -> NDArray[np.int8]:
        """1 for each action that is legal now, or whose precondition reads a real parameter."""
        mask = self._usual_mask.copy()
        for number, condition in self._conditions if self._state else ():
            mask[number] = bool(self._now.of(condition).item())
        return mask

    def _enter(self, state: dict[Variable, Column], steps: int) -> None:
        self._state, self._steps = state, steps
        self._now = self._evaluator()
        self._is_over = _holds(self._now, self.model.terminal.expression)

    def _info(self, is_replaced: bool) -> dict[str, Any]:
        return {"action_mask": self.action_masks(), "is_replaced": is_replaced}

    def _evaluator(self) -> Evaluator:
        if self._memory is None:
            return Evaluator(1, self.np_random, self.model.is_hybrid, dict(self._state))
        now = _Remembering(self.np_random, self._memory)
        for variable, column in self._state.items():
            now.put(variable, column)
        return now

    def _if_legal(self, action: Action, chosen: Mapping[Variable, Any]) -> Evaluator | None:
        """An evaluator with the state and these parameters, if they make the action legal."""
        now = self._evaluator() if self._memory is None else self._now
        now.rng = self.np_random
        for parameter in action.parameters.variables:
            low, high = _ends(parameter)
            if not (low <= chosen[parameter] <= high and math.isfinite(chosen[parameter])):
                return None
            now.columns[parameter] = np.array([exact(chosen[parameter])], object)
        return now if _holds(now, action.legal.expression) else None

    def _first_legal(self, asked: int) -> tuple[int, Evaluator]:
        """Real parameters are sought near 0, at the ends of their types, and then at random."""
        box = _box(self._parameters, seed=self._steps)
        points = [np.clip(0, box.low, box.high), box.low, box.high]
        points += [box.sample() for _ in range(_TRIES if self._parameters else 0)]
        for number in np.flatnonzero(self.action_masks()).tolist():
            for point in points:
                chosen = dict(zip(self._parameters, point.tolist(), strict=True))
                if now := self._if_legal(self.model.actions[number], chosen):
                    return number, now
        raise InputError(f"{self.action_names[asked]} is not legal here, and no other was found")

    def _observation(self, columns: Mapping[Variable, Column]) -> Any:
        entries = [_entry(variable, columns.get(variable)) for variable in self._sources]
        if self._is_dictionary:
            pairs = zip(self._shown, entries, strict=True)
            return {v.name: np.array([x]) if v.is_real else np.int64(x) for v, x in pairs}
        return entries[0] if self._is_single else np.array(entries)


@lru_cache(maxsize=256)
def _fixed_draw(e: Categorical, kind: type) -> tuple[list[float], list[Column]] | None:
    """The running sums of the weights and a column for each outcome, if all are constants."""
    ends, values = constant_ends(e), constant_outcomes(e, False, kind)
    return None if ends is None or values is None else (ends.tolist(), list(values[:, None]))


def _holds(now: Evaluator, condition: Expr) -> bool:
    return bool(condition.value if isinstance(condition, Const) else now.of(condition).item())


def _entry(variable: Variable, column: Column) -> float:
    """A real value, or the position of a finite one."""
    if variable.is_real:
        return float(np.clip(0, *_ends(variable)) if column is None else column.item())
    return 0 if column is None else variable.domain.indices[column.item()]


def _ends(variable: Variable) -> tuple[float, float]:
    domain = variable.domain
    assert isinstance(domain, Real)
    return (float(domain.low), float(domain.high)) if domain.binds else (-math.inf, math.inf)


def _box(variables: Sequence[Variable], seed: int | None = None) -> spaces.Box:
    low, high = np.array(list(map(_ends, variables))).reshape(-1, 2).T
    return spaces.Box(low, high, dtype=np.float64, seed=seed)


def _space_of(variables: Sequence[Variable]) -> spaces.Space[Any]:
    if all(variable.is_real for variable in variables):
        return _box(variables)
    if any(variable.is_real for variable in variables):
        return spaces.Dict([(variable.name, _space_of([variable])) for variable in variables])
    sizes = [len(variable.domain) for variable in variables]
    return spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0])
