"""A whole model as diagrams, refused if it has a fault in any state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from planner.diagrams.space import Add, Budget, Space, Step, finite_range
from planner.errors import InputError
from planner.factors.compiler import SUM_TOLERANCE, Compiled, Compiler
from planner.factors.faults import report, when, within
from planner.factors.network import Network
from planner.factors.ordering import variable_order
from planner.model.build import Term
from planner.model.mdp import Action, Initial, Model, Stated, parents_first
from planner.model.operators import UndefinedError
from planner.model.variables import Variable

LARGEST_REWARD = 1e200
"""Far enough below the largest double that no horizon or discount makes a value overflow."""


@dataclass(frozen=True)
class ActionFactors:
    name: str
    legal: Add
    reward: Sequence[Add]  # terms of the expected reward, beyond those that all actions share
    step: Step
    network: Network


@dataclass(frozen=True)
class Start:
    """The mean of f over the first state is the expectation of `f * weight` under `step`."""

    weight: Add
    step: Step


@dataclass(frozen=True)
class Problem:
    model: Model
    space: Space  # its first variables are the model's states
    actions: Sequence[ActionFactors]
    shared_reward: Sequence[Add]
    terminal: Add
    start: Start | None


def compile_problem(
    model: Model, budget: Budget | None = None, order: Sequence[Variable] | None = None
) -> Problem:
    order = order or variable_order(model)
    states = set(model.states)
    space = Space([*model.states, *[v for v in order if v not in states]], order, budget)
    return _Builder(model, space).problem()


class _Builder:
    def __init__(self, model: Model, space: Space) -> None:
        self._model = model
        self._space = space
        self._compiler = Compiler(space)
        self._terminal = self._checked(model.terminal, space.one)
        self._alive = 1 - self._terminal

    def problem(self) -> Problem:
        model = self._model
        shared, own = model.reward_terms()
        actions = list(map(self._action, model.actions, own))
        self._refuse_dead_ends(actions)
        nothing_drawn = Network(self._space, self._compiler, {})
        shared_reward = self._reward(shared, nothing_drawn, self._alive, "")
        start = self._start(model.initial) if model.initial else None
        return Problem(model, self._space, actions, shared_reward, self._terminal, start)

    def _action(self, action: Action, reward: list[Term]) -> ActionFactors:
        self._space.budget.poll()
        context = f" under action {action.name}"
        legal = self._checked(action.legal, self._alive, context)
        taken = legal * self._alive
        network = Network(self._space, self._compiler, action.dynamics)
        states = self._model.states
        network.check_draws(
            [*[s.primed for s in states], *action.reward.expression.reads], taken, context
        )
        terms = self._reward(reward, network, taken, context)
        return ActionFactors(action.name, legal, terms, network.step(states), network)

    def _reward(self, terms: list[Term], network: Network, mask: Add, context: str) -> list[Add]:
        expected = []
        for factor, term in terms:
            diagram, faults = self._compiler.compile(term)
            scaled = Compiled(diagram * factor, faults)
            if max(map(abs, scaled.diagram.bounds())) > LARGEST_REWARD:
                scaled = self._compiler.tabulate(_moderate, [scaled], self._model.reward.at)
            network.check(scaled.faults, term.reads, mask, context)
            expected.append(
                self._space.expectation(scaled.diagram, network.elimination(term.reads))
            )
        return [term for term in expected if not term.equals(0)]

    def _checked(self, stated: Stated, mask: Add, context: str = "") -> Add:
        diagram, faults = self._compiler.compile(stated.expression)
        for fault in within(mask, faults):
            raise report(fault, self._space, context)
        return diagram

    def _refuse_dead_ends(self, actions: Sequence[ActionFactors]) -> None:
        stuck = self._alive
        for action in actions:
            stuck *= 1 - action.legal
        if not stuck.equals(0):
            cause = f"no action is legal{when(self._space.example(stuck)).removeprefix(',')}"
            raise InputError(
                f"{cause}; allow one, or make the state terminal", self._model.legal.at
            )

    def _start(self, initial: Initial) -> Start:
        space, states = self._space, self._model.states
        network = Network(
            space, self._compiler, parents_first(initial.draws, " in the first state")
        )
        network.check_draws(states, space.one, " in the first state")
        free = [state for state in states if state not in initial.draws]
        step = [*network.elimination(states), {state: space.uniform(state) for state in free}]
        if initial.weight is None:
            return Start(space.one, step)
        weight, at = self._checked(initial.weight, space.one), initial.weight.at
        if (extremes := weight.bounds()) != finite_range(weight) or extremes[0] < 0:
            raise InputError("the weights of the first state must be finite, and at least 0", at)
        mean = space.expectation(weight, step).bounds()[0]
        if initial.weight_sums_to_one:
            total = math.prod([mean, *[len(state.domain) for state in free]])
            if abs(total - 1) > SUM_TOLERANCE:
                raise InputError(f"the first state's probabilities sum to {total:.12g}, not 1", at)
        if mean == 0:
            raise InputError("no state can be the first", at)
        return Start(weight * (1 / mean), step)


def _moderate(reward: float) -> float:
    if reward != -math.inf and abs(reward) > LARGEST_REWARD:
        raise UndefinedError(f"a reward of {reward:g} is too large")
    return reward
