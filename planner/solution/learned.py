"""A policy that looks one step ahead on a learned value function. Nothing about it is proven."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from planner._kernel import TIE, AddStore, Budget, FlatModel, Terms
from planner.diagrams.factors import Table, all_rows
from planner.diagrams.flat_model import StoredModel
from planner.diagrams.stored import StoredDiagram
from planner.runtime.errors import InputError
from planner.solution.by_steps import BySteps, ComputedPolicy
from planner.solution.expanded import ExpandedStates
from planner.solution.interfaces import (
    NO_ACTION,
    Decisions,
    Indices,
    States,
)
from planner.solution.neural import MOST_RAMPS, NeuralNetwork, Singles, time_inputs
from planner.solution.pickling import PickledWithoutCaches

_NUMBERS_AT_ONCE = 2**21  # of action values
_WORK_OF_A_CALL = 20_000  # what Python adds to one step of a batch
_LOWEST = np.finfo(float).min  # which the kernel gives for a reward of minus infinity
_MOST_STATES = 2**20  # of a diagram, which is found state by state


class Choice(StrEnum):
    """Which of the legal actions a policy takes."""

    GREEDY = "greedy"
    FIRST = "first"  # which is doing nothing, in most models
    RANDOM = "random"  # by a hash of the state and the steps to go


class Rollouts(NamedTuple):
    """Before a decision, each of the best few actions is tried in some short greedy episodes."""

    actions: int
    episodes: int
    steps: int


class Foresight(NamedTuple):
    """What one step of lookahead finds. Each array has a row for each state, and a column for each
    action."""

    q: Table  # the action's value, or minus infinity where it cannot be taken
    of_tables: Table  # the same without the network and the rollouts
    added: Table  # by the network, to the next state's value
    ramps: Singles | None  # which the network was given
    work: int


@dataclass(frozen=True, eq=False)
class LearnedTerms(PickledWithoutCaches):
    """A value for each number of steps to go: a sum of tables, plus an offset.

    The tables are given at a few numbers of steps, the knots, and are linear in between.
    """

    model: StoredModel
    state_count: int  # of state variables
    discount: float
    scopes: Sequence[Sequence[int]]
    knots: Sequence[int]  # ascending from 1; the last serves for all further steps too
    weights: Table  # a row for each knot, with the entries of all tables
    offsets: Table  # from 1 step to go; the last serves for all further steps too
    choice: Choice = Choice.GREEDY
    network: NeuralNetwork | None = None  # which adds to the expectation of the tables
    rollouts: Rollouts | None = None
    expanded: ExpandedStates | None = None  # whose actions count wherever it has any

    @cached_property
    def simulator(self) -> FlatModel:
        return self.model.in_kernel(self.state_count)

    @cached_property
    def kernel(self) -> Terms:
        return Terms(self.simulator, self.scopes, MOST_RAMPS)

    def mix(self, steps: float) -> tuple[Table, Table, float]:
        """The weights at the two knots around this many steps, and the share of the second."""
        above = min(int(np.searchsorted(self.knots, steps)), len(self.knots) - 1)
        below = max(0, above - 1)
        span = self.knots[above] - self.knots[below]
        share = min(1.0, (steps - self.knots[below]) / span) if span else 0.0
        return self.weights[below], self.weights[above], share

    def offset_place(self, steps: float) -> int:
        return int(min(steps, len(self.offsets))) - 1

    def table_values(self, states: NDArray[np.int32], steps: float) -> Table:
        return self.kernel.values(states, *self.mix(steps)) + float(
            self.offsets[self.offset_place(steps)]
        )

    def foresight(
        self, states: NDArray[np.int32], steps: float, work_each: int = 0, threads: int = 1
    ) -> Foresight:
        """Look one step ahead."""
        ahead, discount = max(1, steps - 1), self.discount * (steps > 1)
        q, ramps, work = self.kernel.action_values(
            states, *self.mix(ahead), discount, work_each, threads, bool(self.network)
        )
        q = q.reshape(len(states), len(self.model.legal) - 1)
        q += discount * self.offsets[self.offset_place(ahead)]
        added, work = np.zeros_like(q), work + 4 * q.size + 8 * states.size + _WORK_OF_A_CALL
        if not self.network:
            return Foresight(q, q, added, None, work)
        ramps, is_legal = ramps.reshape(*q.shape, -1), q > -math.inf
        legal = ramps.reshape(q.size, -1) if is_legal.all() else ramps[is_legal]
        added[is_legal] = self.network.outputs(legal, time_inputs(ahead))[-1][:, 0]
        added *= self.network.unit
        work += len(legal) * self.network.size // 40 + _WORK_OF_A_CALL
        return Foresight(q + discount * added, q, added, ramps, work)

    def action_values(
        self, states: NDArray[np.int32], steps: float, work_each: int = 0, threads: int = 1
    ) -> Foresight:
        """Look one step ahead, and further by rollouts. Those add up the errors of the value along
        their way, in which most of their luck cancels."""
        first = self.foresight(states, steps, work_each, threads)
        if not self.rollouts or steps <= 1:
            return first
        width, episodes, depth = self.rollouts
        tried = np.argsort(-first.q, axis=1, kind="stable")[:, :width]
        origins, actions = (
            np.repeat(np.arange(len(states)), tried.shape[1] * episodes),
            np.repeat(tried, episodes),
        )
        rows, sight, work, errors = states[origins], first, first.work, np.zeros(len(origins))
        for step in range(1, int(min(depth, steps - 1)) + 1):
            is_alive = sight.q[origins, actions] > _LOWEST
            self.simulator.step(rows, np.where(is_alive, actions, NO_ACTION), step, episodes)
            expected = self.table_values(rows, steps - step) + sight.added[origins, actions]
            sight, origins = (
                self.foresight(rows, steps - step, work_each, threads),
                np.arange(len(rows)),
            )
            best = sight.q[origins, actions := sight.q.argmax(axis=1)]
            error = np.where(best > -math.inf, np.maximum(best, -1e200), 0) - expected
            errors += self.discount**step * np.where(is_alive, error, 0)
            work += sight.work + 4 * len(rows) * len(self.scopes)
        errors = errors.reshape(*tried.shape, episodes).mean(axis=2)
        changes = np.repeat(errors.min(axis=1, keepdims=True), first.q.shape[1], axis=1)
        np.put_along_axis(changes, tried, errors, axis=1)
        return first._replace(q=first.q + changes, work=work)

    def actions(self, states: NDArray[np.int32], steps: float, q: Table) -> Indices:
        best = q.max(axis=1, keepdims=True)
        if self.choice is Choice.GREEDY:
            with np.errstate(over="ignore"):
                picked = (q >= best - TIE * np.abs(best)) & (q > -math.inf)
        else:
            picked = q > -math.inf
        if self.choice is Choice.RANDOM:
            codes = np.random.default_rng(int(min(steps, 2**31))).random(states.shape[1])
            ranks = ((states + 1) * codes).sum(axis=1) * 4099 % 1 * picked.sum(axis=1)
            picked = picked.cumsum(axis=1) > ranks[:, None]
        actions = np.where(best[:, 0] > -math.inf, picked.argmax(axis=1), NO_ACTION)
        found = self.expanded.actions_at(states, steps) if self.expanded and steps else actions
        return np.where(found == NO_ACTION, actions, found)


class LearnedStages(BySteps[float]):
    """The stages of a learned policy. Each is just its number of steps to go, as all of them share
    the terms."""

    nothing_to_go = 0

    def __init__(self, terms: LearnedTerms, horizon: float) -> None:
        self.terms, self.is_stationary = terms, horizon == math.inf
        self._arities = terms.model.arities[: terms.state_count].tolist()
        self.items = [math.inf] if self.is_stationary else range(1, int(horizon) + 1)

    def batches(self, states: States, steps: float) -> Iterator[tuple[NDArray[np.int32], Table]]:
        """The states a few at a time, with their action values."""
        terms = self.terms
        each = len(terms.model.legal) * (len(terms.network.layers[0]) if terms.network else 1)
        size = 1 + _NUMBERS_AT_ONCE // (each * math.prod((terms.rollouts or [])[:2]))
        for start in range(0, len(states), size):
            rows = np.ascontiguousarray(states[start : start + size], np.int32)
            q = terms.action_values(rows, steps).q
            yield rows, q if steps else np.full_like(q, -math.inf)

    def all_states(self, what: str) -> Indices:
        if math.prod(self._arities) > _MOST_STATES:
            raise InputError(
                f"this {what} was learned, and has too many states for a diagram; "
                "query, simulate and plot work without one"
            )
        return cast(Indices, all_rows(self._arities))

    def diagram_of(self, values: Sequence[float] | Indices) -> StoredDiagram:
        arities = self._arities
        store = AddStore(Budget(), arities, range(len(arities)))
        f = store.from_dense(range(len(arities)), np.array(values, float))
        return StoredDiagram(arities, *f.flatten())


class LearnedValues(NamedTuple):
    """The value of a state is an estimate: that of its best action."""

    stages: LearnedStages

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        return [max(each.values(), default=0.0) for each in self.of_actions(states, steps_to_go)]

    def of_actions(self, states: States, steps_to_go: int | None) -> Iterator[dict[int, float]]:
        """For each state, the values of its legal actions, by their numbers."""
        for _, q in self.stages.batches(states, self.stages.at(steps_to_go)):
            for row in q.tolist():
                yield {
                    a: x if x > _LOWEST else -math.inf for a, x in enumerate(row) if x > -math.inf
                }

    def diagram(self, steps_to_go: int | None = None) -> StoredDiagram:
        return self.stages.diagram_of(self.at(self.stages.all_states("value"), steps_to_go))


@dataclass(frozen=True, eq=False)
class LearnedPolicy(ComputedPolicy):
    """A policy that looks one step ahead on the learned values. It acts in every state."""

    stages: LearnedStages

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        steps, terms = self.stages.at(steps_to_go), self.stages.terms
        actions = [terms.actions(rows, steps, q) for rows, q in self.stages.batches(states, steps)]
        return Decisions(np.concatenate([np.zeros(0, np.int64), *actions]), [()] * len(states))

    def diagram(self, steps_to_go: int | None = None) -> StoredDiagram:
        states = self.stages.all_states("policy")
        return self.stages.diagram_of(self.decide(states, steps_to_go).actions)

    def solved_states(self, steps_to_go: int | None = None) -> StoredDiagram | None:
        return None
