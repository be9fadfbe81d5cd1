"""A rule as a policy that episodes can follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from planner.compiler.causes import when
from planner.diagrams.algebra import Diagram
from planner.diagrams.xadd.piecewise import Point
from planner.model.expressions import TRUE, Read
from planner.model.mdp import Model
from planner.model.variables import Number, Value, Variable
from planner.rules.closed_loop import NOT_LEGAL, within_bounds
from planner.rules.names import Names
from planner.rules.reading import Rule
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, Evaluator, numbers_in
from planner.simulation.faults import FaultFinder
from planner.solution.interfaces import NO_ACTION, Controller, Decisions, Indices, Policy, States

_MOST_REMEMBERED = 2**21  # states
_UNKNOWN = NO_ACTION - 1


def evaluator_at(names: Names, states: States, steps_to_go: object, is_exact: bool) -> Evaluator:
    """Evaluates expressions at these states. `steps_to_go` is one number, or one for each state."""
    table = np.asarray(states, object if names.model.is_hybrid else np.int64)
    now = Evaluator(len(table), np.random.default_rng(0), is_exact, {})
    for variable, column in zip(names.model.states, table.T, strict=True):
        if variable.is_real:
            exact = np.array(list(map(Fraction, column)), object)
            now.columns[variable] = exact if is_exact else exact.astype(float)
        else:
            now.assign(variable, column.astype(np.int64, copy=False))
    if names.countdown:
        steps = np.full(len(table), steps_to_go, np.int64)
        now.columns[names.countdown] = steps.astype(object if is_exact else float)
    return now


def are_legal(
    names: Names, now: Evaluator, actions: Indices, parameters: Sequence[Column]
) -> NDArray[np.bool_]:
    """Whether each state allows its action, with the values that it has in these columns."""
    legal = np.ones(now.count, bool)
    for number in numbers_in(actions[actions != NO_ACTION]):
        action = names.model.actions[number]
        (condition, at), own = action.legal, action.parameters.variables
        if condition is TRUE and not own:
            continue
        rows = np.flatnonzero(actions == number)
        columns = {v: now.columns[v] for v in condition.reads if v in now.columns}
        columns |= dict(zip(own, parameters, strict=False))
        some = Evaluator(len(rows), now.rng, now.is_exact, {v: x[rows] for v, x in columns.items()})
        for each in (condition, *[within_bounds(v, Read(v), at) for v in own]):
            legal[rows] &= some.of(each).astype(bool)
    return legal


def are_alike(decisions: Decisions, others: Decisions) -> NDArray[np.bool_]:
    """Whether the two agree in each state, up to the rounding of a formula that was written out."""

    def are_close(xs: Sequence[Number], ys: Sequence[Number]) -> bool:
        return all(math.isclose(x, y, abs_tol=1e-9) for x, y in zip(xs, ys, strict=False))

    is_same: NDArray[np.bool_] = decisions.actions == others.actions
    if any(others.parameters):
        is_same &= np.array(list(map(are_close, decisions.parameters, others.parameters)))
    return is_same


class StatePolicy(Policy):
    """A policy that works its decisions out from each state, and stores none."""

    @property
    def is_empty(self) -> bool:
        return False

    def controller(self, episodes: int, is_external: bool = False) -> Controller:
        return self

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        return self.decide(states, int(steps_to_go) if steps_to_go < math.inf else None)

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        """The next state tells all that it needs."""

    def diagram(self, steps_to_go: int | None = None) -> Diagram:
        raise InputError("a rule has no diagram; 'planner export --rule' draws it as a tree")

    def diagram_in_use(self, steps_to_go: float) -> Diagram:
        return self.diagram()

    def solved_states(self, steps_to_go: int | None = None) -> None:
        return None


@dataclass(frozen=True, eq=False)
class RulePolicy(StatePolicy):
    """Refuses a state in which the rule is undefined, or takes an action that is not legal."""

    rule: Rule

    def controller(self, episodes: int, is_external: bool = False) -> Controller:
        names = self.rule.names
        if names.model.is_hybrid or names.countdown or names.model.state_count > _MOST_REMEMBERED:
            return self
        return _RememberingController(self, [len(v.domain) for v in names.model.states])

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        rule, names, model = self.rule, self.rule.names, self.rule.names.model
        if names.countdown and steps_to_go is None:
            steps_to_go = len(names.countdown.domain) - 1
        now = evaluator_at(names, states, steps_to_go, model.is_hybrid)
        is_alive, faults = ~now.of(model.terminal.expression).astype(bool), FaultFinder(now)
        for part in (rule.action, *rule.parameters):
            faults.check(part, is_alive)
        actions = np.where(is_alive, now.of(rule.action), NO_ACTION).astype(np.int64)
        columns = list(map(now.of, rule.parameters))
        for row in np.flatnonzero(~are_legal(names, now, actions, columns))[:1]:
            example = named_state(model, states[row])
            cause = f"{NOT_LEGAL} under action {names.actions[actions[row]]}{when(example)}"
            raise InputError(cause, rule.at)
        if not columns:
            return Decisions(actions, [()] * len(actions))
        counts = [len(action.parameters.variables) for action in model.actions] + [0]
        rows = zip(actions.tolist(), zip(*columns, strict=True), strict=True)
        return Decisions(actions, [list(map(Fraction, row[: counts[n]])) for n, row in rows])


class _RememberingController:
    """Asks a policy only about the finite states that no episode has been in before."""

    def __init__(self, policy: Controller, shape: Sequence[int]) -> None:
        self._policy, self.observe = policy, policy.observe
        self._strides = math.prod(shape) // np.cumprod(shape, dtype=np.int64)
        self._actions = np.full(math.prod(shape), _UNKNOWN)

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        table = np.asarray(states, np.int64)
        actions = self._actions.take(places := np.einsum("ij,j->i", table, self._strides))
        if len(new := np.flatnonzero(actions == _UNKNOWN)):
            found = self._policy.act(episodes[new], table[new], steps_to_go).actions
            actions[new] = self._actions[places[new]] = found
        return Decisions(actions, [()] * len(actions))


def named_state(model: Model, point: Point) -> dict[Variable, Value]:
    """The value of each variable, where the point has the position of a finite one."""
    pairs = zip(model.states, point, strict=True)
    return {v: float(x) if v.is_real else v.domain.values[int(x)] for v, x in pairs}
