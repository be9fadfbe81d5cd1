"""A whole model as XADDs, with the faults that it has in its box."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from planner._kernel import Budget
from planner.compiler.causes import FaultKind
from planner.compiler.hybrid.compiler import Compiler, TieRule
from planner.compiler.hybrid.faults import Fault, Suspect, refuse, suspects, within
from planner.compiler.hybrid.network import Network
from planner.compiler.hybrid.start import Start
from planner.compiler.hybrid.ties import Ties
from planner.diagrams.xadd.manager import Box, Xadd, XaddManager, closed, equal, negation
from planner.model.expressions import Expr, Read
from planner.model.mdp import Action, Model
from planner.model.parts import Part, independent_parts, operands
from planner.model.variables import Real, Variable
from planner.runtime.errors import ModelWarning, Position


@dataclass(frozen=True)
class Noise:
    variable: Variable
    allowed: Xadd
    at: Position


class HybridAction:
    """An action's legal region, transition, expected reward and noise, as XADDs."""

    def __init__(
        self, action: Action, states: Sequence[Variable], model: Model, compiler: Compiler
    ) -> None:
        self.name, self.parameters = action.name, action.parameters
        self._manager = compiler.manager
        for parameter in action.parameters.variables:
            self._manager.number(parameter)
        self.legal, self.legal_faults = compiler.compile(action.legal.expression)
        self.network = Network(compiler, action.dynamics)
        self.readings = {seen: self.network.read(seen) for seen in model.observations}
        self.transition = self.network.transition({state: state.primed for state in states})
        reward, faults = self.network.compiler.compile(action.reward.expression)
        self.reward = self.network.expectation(reward)
        self._reward_expression = action.reward.expression
        self.faults = [*self.network.faults, *faults]
        if not model.allows_plus_infinity:
            cause = "a reward of inf is too large"
            self.faults.append(Fault(equal(reward, math.inf), cause, action.reward.at))
        self.noise: list[Noise] = []  # what is picked last comes first
        read = action.reads(states)
        for variable, (condition, at) in reversed(list(action.noise.items())):
            if variable in read:
                allowed, faults = compiler.compile(condition)
                self.noise.append(Noise(variable, allowed, at))
                self.legal_faults = [*self.legal_faults, *faults]

    def reward_terms(self) -> list[Xadd]:
        """The expected reward as a sum, with the terms that the model writes."""
        terms = map(self.network.compiler.compile, operands(self._reward_expression, "+"))
        return [self.network.expectation(term.diagram) for term in terms]

    def can_happen(self, f: Xadd) -> Xadd:
        """1 where the draws and the noise that `f` reads can have their values."""
        mask = self.network.possible(self._manager.support(f))
        for noise in self.noise:
            if noise.variable in self._manager.support(f) | self._manager.support(mask):
                mask *= noise.allowed
        return mask


@dataclass
class HybridProblem:
    model: Model
    manager: XaddManager
    parts: Sequence[Sequence[HybridAction]]  # the actions of each independent part
    terminal: Xadd
    start: Start | None
    box: Box  # where the states are to be solved
    is_closed: bool  # no step leaves it; otherwise the diagrams hold for all real states
    terminal_faults: Sequence[Fault]
    ties: Ties
    second: "HybridProblem | None" = None  # its second reading, if it has tests on irrationals
    warned: bool = False
    _checked: tuple[Box, list[list[Suspect]]] | None = field(default=None, init=False)

    @property
    def actions(self) -> list[HybridAction]:
        return [action for part in self.parts for action in part]

    def suspects(self) -> list[list[Suspect]]:
        """The faults of each part that are not ruled out in the manager's box. A next value that is
        not shown to leave its range is none, as the diagrams then hold beyond that range."""
        return [[s for s in part if not _may_leave(s)] for part in self._all_suspects()]

    def with_tie_rule(self, reading: TieRule) -> "HybridProblem":
        """Compile the model again in the same manager, with this reading of its tests on irrational
        numbers."""
        return _compiled(self.model, Compiler(self.manager, self.ties, reading), self.is_closed)

    def may_leave(self) -> bool:
        return any(_may_leave(each) for part in self._all_suspects() for each in part)

    def check(self) -> None:
        """Raise the first fault in the manager's box, even if it cannot be reached."""
        refuse(self.manager, [each for part in self.suspects() for each in part])

    def _all_suspects(self) -> list[list[Suspect]]:
        box = {state: self.manager.box[state] for state in self.box}
        if not (self._checked and self._checked[0] == box):
            found = [list(self._suspects(actions)) for actions in self.parts]
            found[0][:0] = suspects(self.manager, self.terminal_faults)
            self._checked = box, found
        return self._checked[1]

    def _suspects(self, actions: Sequence[HybridAction]) -> Iterator[Suspect]:
        manager = self.manager
        stuck = alive = negation(self.terminal)
        for action in actions:
            context, taken = f" under action {action.name}", action.legal * alive
            faults = within(alive, action.legal_faults)
            for fault in within(taken, action.faults):
                faults.append(fault.only_where(action.can_happen(fault.region)))
            yield from suspects(manager, faults, context)
            parameters = action.parameters
            stuck *= negation(self.exists(action.legal, parameters.variables, parameters.at))
            for noise in reversed(action.noise):
                taken, chosen = taken * noise.allowed, taken
                empty = chosen * negation(self.exists(noise.allowed, [noise.variable], noise.at))
                cause = f"the adversary has no value for {noise.variable.name}"
                for suspect in suspects(manager, [Fault(empty, cause, noise.at)], context):
                    if not self.model.allows_plus_infinity:
                        yield suspect
                    elif not self.warned and suspect.point is not None:
                        text = f"{noise.at}: {suspect.error(manager).cause}; that is worth inf"
                        warnings.warn(text, ModelWarning, stacklevel=1)
                        self.warned = True
        advice = "; allow one, or make the state terminal"
        fault = Fault(stuck, "no action is legal", self.model.legal.at, advice=advice)
        yield from suspects(manager, [fault])

    def exists(self, condition: Xadd, variables: Iterable[Variable], at: Position) -> Xadd:
        for variable in variables:
            with closed(f"choose {variable.name}", at):
                condition = self.manager.exists(condition, variable)
        return condition


def _may_leave(suspect: Suspect) -> bool:
    return suspect.point is None and suspect.fault.kind is FaultKind.OUT_OF_RANGE


def compile_hybrid(model: Model, budget: Budget | None = None) -> HybridProblem:
    """Compile a model with real variables. If it cannot be told whether a step leaves the box, the
    model is compiled as one that may leave, which is right in both cases. With an initial state, the
    caller decides which faults count: see `find_unsafe_states`."""
    model.check_ranges()
    all_bind = all(state.domain.binds for state in model.states if isinstance(state.domain, Real))
    for is_closed in (True, False) if all_bind else (False,):
        manager, ties = XaddManager(model.states, budget), Ties(_cpds(model))
        problem = _compiled(model, Compiler(manager, ties), is_closed)
        if problem.start:
            problem.start.check()
        if not (is_closed and problem.may_leave()):
            break
    shown = [each for part in problem.suspects() for each in part if each.point is not None]
    refuse(manager, [] if problem.start else shown)
    if ties.tests:
        ties.check_constants()
        problem.second = problem.with_tie_rule(TieRule.SECOND)
    return problem


def _compiled(model: Model, compiler: Compiler, is_closed: bool) -> HybridProblem:
    box = {s: (s.domain.low, s.domain.high) for s in model.states if isinstance(s.domain, Real)}
    manager, whole = compiler.manager, [Part(model.states, model.actions)]
    with manager.within({} if is_closed else dict.fromkeys(box, (-math.inf, math.inf))):
        terminal, faults = compiler.compile(model.terminal.expression)
        parts = [
            [HybridAction(a, states, model, compiler) for a in actions]
            for states, actions in (whole if model.observations else independent_parts(model))
        ]
        start = Start(model, model.initial, compiler) if model.initial else None
    ties = compiler.ties
    return HybridProblem(model, manager, parts, terminal, start, box, is_closed, faults, ties)


def _cpds(model: Model) -> Iterator[tuple[Variable, Expr]]:
    """Each variable with each expression that gives it a value."""
    for variable, located in model.dynamics.items():
        yield variable, located.expression
    for state in model.states:
        yield state, Read(state.primed)
    for state, located in model.initial.draws.items() if model.initial else ():
        yield state, located.expression
