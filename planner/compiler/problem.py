"""A whole model as diagrams, with the states in which it has faults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from planner.compiler.causes import SUM_TOLERANCE, FaultKind
from planner.compiler.compiler import Compiled, Compiler
from planner.compiler.faults import Fault, report, within
from planner.compiler.network import Network
from planner.compiler.ordering import variable_order
from planner.diagrams.manager import Add, AddManager, Budget, Step, finite_range, nonzero
from planner.diagrams.stored import StoredTable
from planner.model.build import Term
from planner.model.expressions import ONE, Expr
from planner.model.mdp import Action, LocatedExpr, Model, parents_first
from planner.model.operators import UndefinedError
from planner.model.variables import Variable
from planner.runtime.errors import InputError, listing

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
    """The mean of f over the initial state is the expectation of `f * weight` under `step`."""

    weight: Add
    step: Step
    network: Network


@dataclass(frozen=True)
class Problem:
    """A model with finite variables, compiled to ADDs."""

    model: Model
    manager: AddManager  # its first variables are the model's states
    actions: Sequence[ActionFactors]
    shared_reward: Sequence[Add]
    terminal: Add
    start: Start | None
    states: Sequence[Variable]  # those that values can depend on
    faults: Sequence[tuple[Fault, str]]  # each with the words that name its action

    def fault_in(self, states: Add, range_advice: str = "") -> InputError | None:
        """The error for the first fault that one of these states has, if any does."""
        for fault, context in self.faults:
            if not (fault.region * states).equals(0):
                return report(fault, self.manager, context, states, range_advice)
        return None

    def fault(self) -> InputError | None:
        """The error for the first fault of any state."""
        advice = "; that range was inferred from the initial state, so leave out --all-states"
        return self.fault_in(self.manager.one, advice * (not self.model.ranges_hold_for_ever))

    def check_all_states(self) -> None:
        if error := self.fault():
            raise error

    def first_states(self) -> Add:
        assert self.start and self.model.initial
        draws = reversed(list(self.model.initial.draws))
        return math.prod(map(self.start.network.possible, draws), start=nonzero(self.start.weight))

    def count(self, states: Add) -> float:
        """How many states a set holds. Infinite from 2^40, where the logarithm is too coarse."""
        bits = math.log2(self.model.state_count) + states.log_share()
        return round(2**bits) if bits < 40 else math.inf

    def on_relevant(self, states: Add) -> Add:
        others = set(self.model.states) - set(self.states)
        return states.max_out([self.manager.numbers[variable] for variable in others])


def compile_problem(
    model: Model, budget: Budget | None = None, order: Sequence[Variable] | None = None
) -> Problem:
    return _Builder(model, _manager_for(model, budget, order)).problem()


def fault_among(
    model: Model, states: StoredTable, actions: Sequence[int], is_stuck: bool, budget: Budget
) -> InputError | None:
    """The error for the first fault in these states, if it is known that no other action has one
    first. Only these are compiled, and the others' preconditions only if a state `is_stuck`."""
    manager = _manager_for(model, budget, None)
    problem = _Builder(model, manager).problem_of(actions, is_stuck)
    return problem.fault_in(manager.own(states)) if states.leaves.min() == 0 else problem.fault()


def _manager_for(
    model: Model, budget: Budget | None, order: Sequence[Variable] | None
) -> AddManager:
    order, states = order or variable_order(model), set(model.states)
    return AddManager([*model.states, *[v for v in order if v not in states]], order, budget)


class _Builder:
    def __init__(self, model: Model, manager: AddManager) -> None:
        self._model = model
        self._manager = manager
        self._compiler = Compiler(manager)
        self._expected_terms: dict[tuple[float, Expr, tuple[Expr, ...]], Add] = {}
        self._faults: list[tuple[Fault, str]] = []
        self._terminal = self._checked(model.terminal, manager.one)
        self._alive = 1 - self._terminal

    def problem(self) -> Problem:
        model = self._model
        shared, own = model.reward_terms
        actions = list(map(self._action, model.actions, own))
        self._dead_ends([action.legal for action in actions])
        return self._completed(actions, shared)

    def problem_of(self, numbers: Sequence[int], with_dead_ends: bool) -> Problem:
        """The problem with these actions alone. A number that no action has is left out."""
        model = self._model
        shared, own = model.reward_terms
        actions = [self._action(model.actions[n], own[n]) for n in numbers if n < len(own)]
        if with_dead_ends:
            tests = [self._compiler.compile(action.legal.expression) for action in model.actions]
            self._dead_ends([test.diagram for test in tests])
        return self._completed(actions, shared)

    def _completed(self, actions: Sequence[ActionFactors], shared: list[Term]) -> Problem:
        model = self._model
        nothing_drawn = Network(self._manager, self._compiler, {})
        common = self._reward(shared, nothing_drawn, self._alive, "")
        start = compile_start(model, self._manager, self._compiler) if model.initial else None
        manager, terminal, faults = self._manager, self._terminal, self._faults
        return Problem(model, manager, actions, common, terminal, start, model.states, faults)

    def _action(self, action: Action, reward: list[Term]) -> ActionFactors:
        self._manager.budget.poll()
        context = f" under action {action.name}"
        legal = self._checked(action.legal, self._alive, context)
        taken = legal * self._alive
        network = Network(self._manager, self._compiler, action.dynamics)
        states = self._model.states
        drawn = [*[s.primed for s in states], *self._model.observations]
        self._record(network.cpt_faults([*drawn, *action.reward.expression.reads], taken), context)
        terms = self._reward(reward, network, taken, context)
        return ActionFactors(action.name, legal, terms, network.step(states), network)

    def _reward(self, terms: list[Term], network: Network, mask: Add, context: str) -> list[Add]:
        expected, drawn = [], network.cpds.keys()
        for factor, term in terms:
            draws: tuple[Expr, ...] = ()
            if not drawn.isdisjoint(term.reads):
                draws = tuple(network.cpds[v].expression for v in network.ancestry(term.reads))
            if (key := (factor, term, draws)) in self._expected_terms:
                expected.append(self._expected_terms[key])
                continue
            diagram, faults = self._compiler.compile(term)
            scaled = Compiled(diagram * factor, faults)
            if max(map(abs, scaled.diagram.bounds())) > LARGEST_REWARD:
                scaled = self._compiler.tabulate(_moderate, [scaled], self._model.reward.at)
            step = network.elimination(term.reads) if draws else []
            expected.append(self._manager.expectation(scaled.diagram, step))
            if scaled.faults:
                self._record(network.possible_faults(scaled.faults, term.reads, mask), context)
            else:
                self._expected_terms[key] = expected[-1]
        return [term for term in expected if not term.equals(0)]

    def _checked(self, located: LocatedExpr, mask: Add, context: str = "") -> Add:
        diagram, faults = self._compiler.compile(located.expression)
        if faults:
            self._record(within(mask, faults), context)
        return diagram

    def _record(self, faults: Sequence[Fault], context: str) -> None:
        self._faults += [(fault, context) for fault in faults]

    def _dead_ends(self, are_legal: Sequence[Add]) -> None:
        stuck = self._alive
        for legal in are_legal:
            stuck *= 1 - legal
        if not stuck.equals(0):
            places = dict.fromkeys(f"{at.line}:{at.column}" for _, at in self._model.preconditions)
            rules = f" by the preconditions at {listing(places)}" if len(places) > 1 else ""
            cause = f"no action is legal{rules}, and the state is not terminal"
            self._record([Fault(stuck, [(cause, FaultKind.UNDEFINED)], self._model.legal.at)], "")


def compile_start(model: Model, manager: AddManager, compiler: Compiler) -> Start:
    """A fault in the distribution of the initial state is raised."""
    assert model.initial
    initial, states = model.initial, model.states
    context = " in the initial state"
    network = Network(manager, compiler, parents_first(initial.draws, context))
    weight, faults = compiler.weight(initial.weight.expression if initial.weight else ONE)
    for fault in [*network.cpt_faults(states, manager.one), *faults]:
        raise report(fault, manager, context)
    free = [state for state in states if state not in initial.draws]
    step = [*network.elimination(states), {state: manager.uniform(state) for state in free}]
    if initial.weight is None:
        return Start(manager.one, step, network)
    at = initial.weight.at
    if (extremes := weight.bounds()) != finite_range(weight) or extremes[0] < 0:
        raise InputError("the weights of the initial state must be finite, and at least 0", at)
    mean = manager.expectation(weight, step).bounds()[0]
    if initial.weight_sums_to_one:
        total = math.prod([mean, *[len(state.domain) for state in free]])
        if abs(total - 1) > SUM_TOLERANCE:
            raise InputError(f"the initial state's probabilities sum to {total:.12g}, not 1", at)
    if mean == 0:
        raise InputError("no state can be the first", at)
    return Start(weight * (1 / mean), step, network)


def _moderate(reward: float) -> float:
    if reward != -math.inf and abs(reward) > LARGEST_REWARD:
        raise UndefinedError(f"a reward of {reward:g} is too large")
    return reward
