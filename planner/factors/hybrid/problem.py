"""A whole model as XADDs, refused if it has a fault anywhere in its box."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from planner._kernel import Budget
from planner.diagrams.xadd.calculus import Box, Calculus, Xadd, closed, equal, negation
from planner.errors import InputError, ModelWarning, Position
from planner.factors.faults import when
from planner.factors.hybrid.compiler import Compiler
from planner.factors.hybrid.faults import Fault, check, described, find, report, within
from planner.factors.hybrid.network import Network
from planner.factors.hybrid.start import Start
from planner.model.mdp import Action, Model
from planner.model.parts import Part, independent_parts
from planner.model.variables import Real, Variable


@dataclass(frozen=True)
class Noise:
    variable: Variable
    allowed: Xadd
    at: Position


class HybridAction:
    def __init__(
        self, action: Action, states: Sequence[Variable], model: Model, compiler: Compiler
    ) -> None:
        self.name, self.controls = action.name, action.controls
        self._calculus = compiler.calculus
        for control in action.controls.variables:
            self._calculus.number(control)
        self.legal, self.legal_faults = compiler.compile(action.legal.expression)
        self.network = Network(compiler, action.dynamics)
        self.readings = {seen: self.network.read(seen) for seen in model.observations}
        self.transition = self.network.transition({state: state.primed for state in states})
        reward, faults = self.network.compiler.compile(action.reward.expression)
        self.reward = self.network.expectation(reward)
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

    def can_happen(self, f: Xadd) -> Xadd:
        """1 where the draws and the noise that `f` reads can have their values."""
        mask = self.network.possible(self._calculus.support(f))
        for noise in self.noise:
            if noise.variable in self._calculus.support(f) | self._calculus.support(mask):
                mask *= noise.allowed
        return mask


@dataclass
class HybridProblem:
    model: Model
    calculus: Calculus
    parts: Sequence[Sequence[HybridAction]]  # the actions of each independent part
    terminal: Xadd
    start: Start | None
    box: Box  # where the states are to be solved
    is_closed: bool  # no step leaves it; otherwise the diagrams hold for all real states
    warned: bool = False

    @property
    def actions(self) -> list[HybridAction]:
        return [action for part in self.parts for action in part]

    def check(self) -> bool:
        """Raise the first fault in the calculus's box. Tells whether it is proven that no next
        value leaves a range that binds."""
        undecided = [fault for part in self.parts for fault in self._check(part)]
        return not any(fault.leaves_box for fault in undecided)

    def _check(self, actions: Sequence[HybridAction]) -> list[Fault]:
        stuck = alive = negation(self.terminal)
        undecided = []
        for action in actions:
            context, taken = f" under action {action.name}", action.legal * alive
            check(self.calculus, within(alive, action.legal_faults), context)
            faults = within(taken, action.faults)
            undecided += check(
                self.calculus,
                [f._replace(region=f.region * action.can_happen(f.region)) for f in faults],
                context,
            )
            stuck *= negation(
                self._exists(action.legal, action.controls.variables, action.controls.at)
            )
            for noise in reversed(action.noise):
                taken, chosen = taken * noise.allowed, taken
                empty = chosen * negation(self._exists(noise.allowed, [noise.variable], noise.at))
                fault = Fault(
                    empty, f"the adversary has no value for {noise.variable.name}", noise.at
                )
                if not self.model.allows_plus_infinity:
                    check(self.calculus, [fault], context)
                elif not self.warned and (point := find(self.calculus, empty).point) is not None:
                    cause = report(self.calculus, fault, point, context).cause
                    warnings.warn(
                        f"{noise.at}: {cause}; that is worth inf", ModelWarning, stacklevel=1
                    )
                    self.warned = True
        if (point := find(self.calculus, stuck).point) is not None:
            cause = f"no action is legal{when(described(self.calculus, point)).removeprefix(',')}"
            raise InputError(f"{cause}; allow one, or make the state terminal", self.model.legal.at)
        return undecided

    def _exists(self, condition: Xadd, variables: Iterable[Variable], at: Position) -> Xadd:
        for variable in variables:
            with closed(f"choose {variable.name}", at):
                condition = self.calculus.max_out(condition, variable)
        return condition


def compile_hybrid(model: Model, budget: Budget | None = None) -> HybridProblem:
    """Where nonlinear dynamics can be shown neither to stay in the box nor to leave it, the model
    is compiled as one that may leave, which is right in both cases."""
    box = {s: (s.domain.low, s.domain.high) for s in model.states if isinstance(s.domain, Real)}
    all_bind = all(state.domain.binds for state in model.states if isinstance(state.domain, Real))
    whole = [Part(model.states, model.actions)]
    for is_closed in (True, False) if all_bind else (False,):
        calculus = Calculus(model.states, budget)
        compiler = Compiler(calculus)
        with calculus.within({} if is_closed else dict.fromkeys(box, (-math.inf, math.inf))):
            terminal, faults = compiler.compile(model.terminal.expression)
            parts = [
                [HybridAction(a, states, model, compiler) for a in actions]
                for states, actions in (whole if model.observations else independent_parts(model))
            ]
            start = Start(model, model.initial, compiler) if model.initial else None
        check(calculus, faults)
        if start:
            start.check()
        problem = HybridProblem(model, calculus, parts, terminal, start, box, is_closed)
        if problem.check():
            break
    return problem
