"""Symbolic dynamic programming: the Bellman backup on XADDs.

After Sanner, Delgado and de Barros (2011) and, for real actions and for noise, Zamani, Sanner and
Fang (2012) and Zamani, Sanner, Delgado and de Barros (2013).
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

from planner.diagrams.algebra import Enclosure
from planner.diagrams.xadd.algebra import Symbolic, XaddAlgebra, rounded
from planner.diagrams.xadd.atoms import to_float, total
from planner.diagrams.xadd.calculus import Xadd, closed, extent
from planner.diagrams.xadd.piecewise import Sum
from planner.errors import InputError
from planner.factors.hybrid.problem import HybridAction, HybridProblem
from planner.model.variables import Number, Real, exact
from planner.solvers.backend import NO_ACTION, Backed
from planner.solvers.boxes import reachable_boxes
from planner.solvers.options import Objective

_NUDGES = [Fraction(1, 10**digits) for digits in range(9, 13)]
_LOSS_OF_A_NUDGE = 1e-7  # aimed at, but a smaller nudge than the last would not survive in a double


def nudge_for(steepness: Number) -> Fraction:
    """The share of an interval's width by which to step in from its open end."""
    return next((n for n in _NUDGES if n * steepness <= _LOSS_OF_A_NUDGE), _NUDGES[-1])


class SymbolicPolicy(NamedTuple):
    parts: list[Xadd]  # their notes are the action's number and then its controls
    nudge: Fraction | None

    def same_as(self, other: "SymbolicPolicy") -> bool:
        return all(map(Xadd.same_as, self.parts, other.parts)) and self.nudge == other.nudge


class SymbolicBackend:
    def __init__(self, problem: HybridProblem, objective: Objective) -> None:
        self.reason = "the model has real variables" if problem.model.is_hybrid else "as asked"
        self.has_terminals = not problem.terminal.same_as(0)
        self.loss_per_step = 0.0
        self._problem = problem
        self._calculus = problem.calculus
        self._algebra = XaddAlgebra(problem.calculus, problem.box)
        self._horizon = self._steps_left = objective.horizon
        self._discount = exact(objective.discount)
        self._boxes = reachable_boxes(problem, objective.horizon)
        if windows := {
            s: ends
            for s, ends in self._boxes[-1].items()
            if ends != problem.box[s] and not cast(Real, s.domain).binds
        }:
            self._calculus.set_box(windows)
            problem.check()
        self._calculus.set_box(self._boxes[-1])
        if objective.horizon == math.inf:
            self._refuse_unbounded_rewards()
        self._no_action = self._calculus.zero.noted(NO_ACTION)
        self._fallbacks = [self._any_legal(actions) for actions in problem.parts]

    def start(self) -> Enclosure[Any]:
        self._steps_left = self._horizon
        zero = Symbolic(self._calculus.zero for _ in self._problem.parts)
        return Enclosure(self._algebra, zero, zero)

    def backup(self, known: Enclosure[Any]) -> Backed:
        """Each backup needs a smaller box than the last. One that is stopped keeps the old box."""
        futures = (known.lower * self._discount).parts
        box = self._boxes[int(min(self._steps_left - 1, len(self._boxes) - 1))]
        with self._calculus.within(box, stays_on_success=True):
            values, policy = self._backup(futures)
        self._steps_left -= 1
        after = Enclosure(self._algebra, values, values, to_float(self._discount) * known.slack)
        return Backed(known, after, policy, 0.0)

    def _backup(self, futures: list[Xadd]) -> tuple[Symbolic, SymbolicPolicy]:
        terminal, values, policies = self._problem.terminal, [], []
        steepness: Number = Fraction(0)
        for actions, future, fallback in zip(
            self._problem.parts, futures, self._fallbacks, strict=True
        ):
            qs = (
                self._at_worst(a.reward + a.network.expectation(future, a.transition), a)
                for a in actions
            )
            best, own_steepness = self._best(actions, qs)
            value = best.without_notes()
            policy = value.exceeds(-math.inf).choose(best.only_notes(), fallback)
            values.append(terminal.choose(0, value))
            policies.append(terminal.choose(self._no_action, policy))
            steepness += own_steepness
        return Symbolic(values), SymbolicPolicy(policies, self._nudge(policies, steepness))

    def tune(self, before: Enclosure[Any], after: Enclosure[Any], steps_left: float) -> None:
        """The order of the tests is fixed."""

    def freeze_policy(self, policy: SymbolicPolicy) -> Sum:
        parts = [self._calculus.freeze(part, policy.nudge) for part in policy.parts]
        if len(parts) == 1:
            return Sum(parts)
        place = self._problem.model.actions[0].controls.variables.index
        return Sum(parts, [list(map(place, a.controls.variables)) for a in self._problem.actions])

    def on_solved_states(self, known: Enclosure[Any]) -> Enclosure[Any]:
        if self._calculus.box.items() >= self._problem.box.items():
            return known
        self._calculus.set_box(self._problem.box)
        narrowed = known.lower * 1
        return Enclosure(self._algebra, narrowed, narrowed, known.slack)

    def extremes(self, known: Enclosure[Any], frozen: Any) -> tuple[float | None, float | None]:
        ends: tuple[float | None, float | None] = known.lower.extent.ends()
        return ends

    def first_state(self, known: Enclosure[Any]) -> tuple[float, float, float] | None:
        if not (start := self._problem.start):
            return None
        mean = total(list(map(start.mean, known.lower.parts)))
        return rounded(mean, -math.inf), to_float(mean), rounded(mean, math.inf)

    def _at_worst(self, q: Xadd, action: HybridAction) -> Xadd:
        for noise in action.noise:
            if noise.variable in self._calculus.support(q):
                with closed(f"minimise over {noise.variable.name}", noise.at):
                    q = (
                        self._calculus.max_out(
                            noise.allowed.choose(q * -1, -math.inf), noise.variable
                        )
                        * -1
                    )
        return q

    def _best(self, actions: Sequence[HybridAction], qs: Iterable[Xadd]) -> tuple[Xadd, Number]:
        """The maximum over actions and their controls, and what a nudge of 1 may lose."""
        best = self._calculus.constant(-math.inf)
        steepest: Number = Fraction(0)
        for number, (action, q) in enumerate(zip(actions, qs, strict=True)):
            q, slopes = action.legal.choose(q, -math.inf), []
            for control in reversed(action.controls.variables):
                with closed(
                    f"maximise over {control.name} of action {action.name}", action.controls.at
                ):
                    q, slope = self._calculus.arg_max(q, control)
                slopes.append(slope)
            best, steepest = best.maximum(q.noted(number)), max(steepest, sum(slopes))
        return best, steepest

    def _any_legal(self, actions: Sequence[HybridAction]) -> Xadd:
        """The policy where every action is worth minus infinity."""
        found, _ = self._best(actions, [self._calculus.zero] * len(actions))
        return found.exceeds(-math.inf).choose(found, self._no_action)

    def _nudge(self, policies: list[Xadd], steepness: Number) -> Fraction | None:
        if not any(map(self._calculus.is_nudged, policies)):
            return None
        nudge = nudge_for(steepness)
        self.loss_per_step = max(self.loss_per_step, rounded(nudge * steepness, math.inf))
        return nudge

    def _refuse_unbounded_rewards(self) -> None:
        for action in self._problem.actions:
            low, high, *_ = extent(action.legal.choose(action.reward, -math.inf))
            is_open = any(math.inf in (-low, high) for low, high in self._boxes[-1].values())
            if is_open and math.inf in (-low, high):
                cause = "the states can grow without bound, and so can this reward: give a finite --horizon"
                raise InputError(cause, action.controls.at)
