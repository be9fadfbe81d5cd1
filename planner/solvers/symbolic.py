"""Symbolic dynamic programming: the Bellman backup on XADDs.

After Sanner, Delgado and de Barros (2011) and, for real actions and for noise, Zamani, Sanner and
Fang (2012) and Zamani, Sanner, Delgado and de Barros (2013).
"""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from planner.diagrams.algebra import Enclosure
from planner.diagrams.xadd.algebra import Symbolic, XaddAlgebra, rounded
from planner.diagrams.xadd.calculus import NotClosed, Xadd, extent
from planner.diagrams.xadd.piecewise import Piecewise, to_float
from planner.errors import BeyondCalculus, InputError
from planner.factors.hybrid.problem import HybridAction, HybridProblem
from planner.model.variables import Number, exact
from planner.solvers.backend import NO_ACTION, Backed
from planner.solvers.boxes import reachable_boxes
from planner.solvers.options import Objective

_NUDGES = [Fraction(1, 10**digits) for digits in range(9, 13)]
_LOSS_OF_A_NUDGE = 1e-7  # aimed at, but a smaller nudge than the last would not survive in a double


class SymbolicPolicy(NamedTuple):
    diagram: Xadd  # its notes are the action's number and then its controls
    nudge: Fraction | None

    def same_as(self, other: "SymbolicPolicy") -> bool:
        return self.diagram.same_as(other.diagram) and self.nudge == other.nudge


class SymbolicBackend:
    def __init__(self, problem: HybridProblem, objective: Objective) -> None:
        self.reason = "the model has real variables" if problem.model.is_hybrid else "as asked"
        self.has_terminals = not problem.terminal.same_as(0)
        self.loss_per_step = 0.0
        self._problem = problem
        self._calculus = problem.calculus
        self._algebra = XaddAlgebra(problem.calculus)
        self._horizon = self._steps_left = objective.horizon
        self._discount = exact(objective.discount)
        self._boxes = reachable_boxes(problem, objective.horizon)
        self._steepness: Number = Fraction(0)
        self._calculus.set_box(self._boxes[-1])
        if len(self._boxes) > 1:
            problem.check()
        if objective.horizon == math.inf:
            self._refuse_unbounded_rewards()

    def start(self) -> Enclosure[Any]:
        self._steps_left = self._horizon
        zero = Symbolic(self._calculus.zero)
        return Enclosure(self._algebra, zero, zero)

    def backup(self, known: Enclosure[Any]) -> Backed:
        problem = self._problem
        fallback = self._any_legal_action
        self._steps_left -= 1
        self._calculus.set_box(self._boxes[int(min(self._steps_left, len(self._boxes) - 1))])
        future = known.lower.diagram * self._discount
        best = self._calculus.constant(-math.inf)
        self._steepness = Fraction(0)
        for number, action in enumerate(problem.actions):
            q = action.reward + action.network.expectation(future, action.transition)
            best = best.maximum(self._with_best_controls(self._at_worst(q, action), action).noted(number))
        value = best.without_notes()
        policy = value.exceeds(-math.inf).choose(best.only_notes(), fallback)
        policy = problem.terminal.choose(self._calculus.zero.noted(NO_ACTION), policy)
        after = Symbolic(problem.terminal.choose(0, value))
        enclosure = Enclosure(self._algebra, after, after, to_float(self._discount) * known.slack)
        return Backed(known, enclosure, SymbolicPolicy(policy, self._nudge_for(policy)), 0.0)

    def tune(self, before: Enclosure[Any], after: Enclosure[Any], steps_left: float) -> None:
        """The order of the tests is fixed."""

    def freeze_policy(self, policy: SymbolicPolicy) -> Piecewise:
        return self._calculus.freeze(*policy)

    def on_solved_states(self, known: Enclosure[Any]) -> Enclosure[Any]:
        if self._calculus.box.items() >= self._problem.box.items():
            return known
        self._calculus.set_box(self._problem.box)
        narrowed = known.lower * 1
        return Enclosure(self._algebra, narrowed, narrowed, known.slack)

    def extremes(self, known: Enclosure[Any], frozen: Any) -> tuple[float | None, float | None]:
        low, high, has_minus_infinity, has_plus_infinity, is_exact = known.lower.extent
        if not is_exact:
            return None, None
        least = -math.inf if has_minus_infinity else to_float(low)
        return least, math.inf if has_plus_infinity else to_float(high)

    def first_state(self, known: Enclosure[Any]) -> tuple[float, float, float] | None:
        if not (start := self._problem.start):
            return None
        mean = start.mean(known.lower.diagram)
        return rounded(mean, -math.inf), to_float(mean), rounded(mean, math.inf)

    def _at_worst(self, q: Xadd, action: HybridAction) -> Xadd:
        for noise in action.noise:
            if noise.variable in self._calculus.support(q):
                try:
                    q = self._calculus.max_out(noise.allowed.choose(q * -1, -math.inf), noise.variable) * -1
                except NotClosed as error:
                    raise BeyondCalculus(f"cannot minimise over {noise.variable.name}, as {error}", noise.at) from None
        return q

    def _with_best_controls(self, q: Xadd, action: HybridAction) -> Xadd:
        q, steepness = action.legal.choose(q, -math.inf), Fraction(0)
        for control in reversed(action.controls.variables):
            try:
                q, own = self._calculus.arg_max(q, control)
            except NotClosed as error:
                cause = f"cannot maximise over {control.name} of action {action.name}, as {error}"
                raise BeyondCalculus(cause, action.controls.at) from None
            steepness += own
        self._steepness = max(self._steepness, steepness)
        return q

    @cached_property
    def _any_legal_action(self) -> Xadd:
        """For states in which every action is worth minus infinity."""
        found = self._calculus.constant(-math.inf)
        for number, action in enumerate(self._problem.actions):
            found = found.maximum(self._with_best_controls(self._calculus.zero, action).noted(number))
        return found.exceeds(-math.inf).choose(found, self._calculus.zero.noted(NO_ACTION))

    def _nudge_for(self, policy: Xadd) -> Fraction | None:
        if not self._calculus.is_nudged(policy):
            return None
        nudge = next((n for n in _NUDGES if n * self._steepness <= _LOSS_OF_A_NUDGE), _NUDGES[-1])
        self.loss_per_step = max(self.loss_per_step, rounded(nudge * self._steepness, math.inf))
        return nudge

    def _refuse_unbounded_rewards(self) -> None:
        for action in self._problem.actions:
            low, high, *_ = extent(action.legal.choose(action.reward, -math.inf))
            is_open = any(math.inf in (-low, high) for low, high in self._boxes[-1].values())
            if is_open and math.inf in (-low, high):
                cause = "the states can grow without bound, and so can this reward: give a finite --horizon"
                raise InputError(cause, action.controls.at)
