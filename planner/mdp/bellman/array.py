"""The Bellman backup on arrays: averages over the draws, and then the best action."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.arrays.choices import NO_NODE
from planner.compiler.causes import when
from planner.diagrams.algebra import ROUNDING, ValueBounds
from planner.diagrams.manager import TIE
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Reals, Table
from planner.mdp.backups import Backup, Bellman, Choice, Rule
from planner.mdp.bellman.array_states import ArrayStates
from planner.mdp.bellman.finite import BackedUp, FiniteRule, load_bounds
from planner.mdp.linear import Chain, ChainSolver
from planner.runtime.errors import InputError
from planner.solution.interfaces import NO_ACTION
from planner.solution.stages import ResumeState


class Tuning(NamedTuple):
    narrowing: float = 30  # of the bounds, after which it pays to look for poor actions again
    passes: float = 30  # over a policy's equations, in listing and solving them


TUNING = Tuning()

_WORK_OF_A_CALL = 100_000  # in entries


class ArrayBellman(Bellman):
    """One vector holds the discounted values of the states, and those of the chance nodes."""

    states: ArrayStates

    def __init__(self, states: ArrayStates, reason: str) -> None:
        self.states, self.algebra, self.reason = states, states.algebra, reason
        self._problem, self._step = states.problem, states.problem.step
        self._discount = states.criterion.discount
        self._values = np.zeros(self._step.nodes + 1)
        self._values[-1] = np.nan  # which illegal actions lead to
        self._actions = np.zeros(0, np.int32)  # that the last greedy backup picked
        self._policy = states.table(np.array([float(NO_ACTION)]))
        self._fixed_point: BackedUp[Table] | None = None
        self._followed: tuple[Rule, object, Any] | None = None  # a rule, a layer, and its moves
        self._solver = ChainSolver(states.manager.budget)
        self._margin = math.inf  # with which actions were last eliminated
        shared = self._problem.shared_reward
        self._shared_size = 0.0
        if shared is not None:
            solved = (
                True
                if states.depend_on_horizon or states.layer.is_solved is None
                else states.layer.is_solved
            )
            self._shared_size = abs(shared).max(where=np.isfinite(shared) & solved, initial=0)

    def zero(self) -> ValueBounds[Table]:
        zero = self.algebra.lift([])
        return ValueBounds(self.algebra, zero, zero)

    def load(self, state: ResumeState) -> ValueBounds[Table]:
        self.states.select(state.steps)
        return load_bounds(self.algebra, state)

    def cost(self) -> float:
        work = sum(self._step.work()) + 4 * len(self._problem.faults)
        return work * self.states.size / len(self._problem.faults)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        first = self.states.layer_of(steps - 1).first
        self.states.select(steps)
        below = self._of(value.lower, first, rule)
        above = below if value.is_thin else self._of(value.upper, first, rule, is_upper=True)
        rounding = max(below.rounding, above.rounding)
        slack = self._discount * value.slack + rounding
        after = ValueBounds(self.algebra, below.value, above.value, slack)
        picked = FiniteRule(self.states.manager, below.actions)
        is_comparable = not self.states.depend_on_horizon
        return Backup(value, after, picked, rounding, is_comparable=is_comparable)

    def evaluate(self, last: Backup, span: float) -> ValueBounds[Table]:
        values = last.after.lower.values
        is_counted = np.isfinite(values)
        if (is_solved := self.states.layer.is_solved) is not None:
            is_counted &= is_solved
        targets, rewards = self._moves(np.where(is_counted, self._actions, NO_ACTION))
        chain = Chain(
            *self._step.chain(targets, self._discount), rewards, self.states.has_terminals
        )
        found = self._solver.solve(chain, np.where(is_counted, values, 0), span)
        self.algebra.fill(found := np.where(is_counted, found, values))
        return ValueBounds(self.algebra, table := Table(found), table)

    def evaluation_cost(self) -> float:
        """A policy's equations are listed entry by entry, while a backup works on whole lines."""
        (averages, choices), count = self._step.work(), self.states.coverage.size or 1
        entries = min(averages, count * self._problem.operations / 2) + 4 * count
        return TUNING.passes * entries / (averages / 4 + choices + 4 * count + _WORK_OF_A_CALL)

    def eliminate(self, last: Backup, margin: float) -> None:
        """This takes a pass over all actions, so it waits until it can gain (MacQueen 1967)."""
        low, high = self.algebra.finite_range(last.after.lower)
        is_dear = self._step.work()[1] > 4 * self.states.size
        if (
            last.after.is_thin
            and is_dear
            and TUNING.narrowing * margin < min(self._margin, high - low)
        ):
            shared, self._margin = self._problem.shared_reward, margin
            enough = last.after.lower.values - margin
            with np.errstate(invalid="ignore"):
                enough = np.fmax(enough if shared is None else enough - shared, -np.inf)
            if (is_solved := self.states.layer.is_solved) is not None:
                enough[~is_solved] = np.inf
            self._step.eliminate(self._values, enough)

    def _of(self, f: Table, first: int, rule: Rule, is_upper: bool = False) -> BackedUp[Table]:
        if rule is Choice.GREEDY and self._fixed_point and self._fixed_point.value is f:
            return self._fixed_point
        states, step, layer = self.states, self._step, self.states.layer
        if len(f.values) == 1 or self._discount == 0:
            self._values[: len(self._problem.faults)] = (f * self._discount).values[0]
        else:
            np.multiply(f.values, self._discount, out=self._values[first : first + states.size])
        if layer.chance_nodes is None:
            step.average(self._values)
        else:
            step.average_at(layer.chance_nodes, self._values)
        values, summing = np.empty(states.size), 0.0
        if rule is Choice.GREEDY:
            actions = np.empty(states.size, np.int32)
            step.best(self._values, self._problem.tie_floor, layer.first, values, actions)
            if not is_upper:
                self._keep(actions)
        elif isinstance(rule, Choice):
            largest = step.mean(self._values, layer.first, values)
            summing = (len(self._problem.model.action_names) + 4) * largest
        else:
            if not (self._followed and self._followed[0] is rule and self._followed[1] is layer):
                self._followed = rule, layer, step.follow(self._given(rule), layer.first)
            targets, rewards, _ = self._followed[2]
            values = rewards + np.where(
                targets == NO_NODE, 0, self._values.take(targets, mode="clip")
            )
        if (shared := self._problem.shared_reward) is not None:
            values += shared[layer.first : layer.first + states.size]
        self.algebra.fill(values)
        result = Table(values)
        candidate = self._size(result) + self._shared_size + 2 * self._problem.shifted
        arithmetic = self._problem.operations * self._size(f) + 6 * candidate + summing
        ties = (1 + self._problem.has_windows) * TIE * max(candidate, self._problem.tie_floor)
        found = BackedUp(result, self._policy, ROUNDING * arithmetic + ties)
        may_repeat = rule is Choice.GREEDY and not (is_upper or states.depend_on_horizon)
        if may_repeat and result.bounds() == f.bounds() and np.array_equal(values, f.values):
            self._fixed_point = found
        return found

    def _size(self, f: Table) -> float:
        low, high = self.algebra.finite_range(f)
        return max(-low, high)

    def _keep(self, actions: NDArray[np.int32]) -> None:
        """A policy is stored as small numbers, unless the list of its actions would be longer."""
        self.algebra.fill(actions)
        if np.array_equal(actions, self._actions):
            return
        low, high = int(actions.min()), int(actions.max())
        if low == high or 2 * (high - low) > len(actions):
            self._policy = self.states.table(actions[: 1 if low == high else None].astype(float))
        else:
            codes = (actions - low).astype(np.min_scalar_type(high - low))
            self._policy = self.states.table(np.arange(low, high + 1, dtype=float), codes)
        self._actions = actions

    def _moves(self, actions: NDArray[np.int32]) -> tuple[NDArray[np.uint32], Reals]:
        targets, rewards, _ = self._step.follow(actions, 0)
        if (shared := self._problem.shared_reward) is not None:
            rewards += np.where(actions == NO_ACTION, 0, shared)
        return targets, rewards

    def _given(self, rule: Rule) -> NDArray[np.int32]:
        """The action of a fixed rule in each state of the selected slice."""
        states, problem = self.states, self._problem
        if isinstance(rule, StoredDiagram | StoredTable):
            return rule.evaluate(states.points()).astype(np.int32)
        assert isinstance(rule, int)
        actions, (first, is_solved, _) = np.full(states.size, rule, np.int32), states.layer
        is_forbidden = self._step.follow(actions, first)[2] != 0
        is_forbidden &= True if is_solved is None else is_solved
        if is_forbidden.any():
            forbidden = states.manager.from_dense(is_forbidden.astype(np.int32), states.variables)
            example = states.manager.example(forbidden * states.manager.care)
            cause = f"{problem.model.action_names[rule]} is not legal{when(example)}"
            raise InputError(cause, problem.model.legal.at)
        return actions
