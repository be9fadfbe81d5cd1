"""Symbolic dynamic programming: the Bellman backup on XADDs.

After Sanner, Delgado and de Barros (2011) and, for real actions and for noise, Zamani, Sanner and
Fang (2012) and Zamani, Sanner, Delgado and de Barros (2013).
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple, cast

from planner.compiler.hybrid.boxes import solved_boxes
from planner.compiler.hybrid.hazards import find_hazards
from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.xadd.algebra import Symbolic, XaddAlgebra, rounded
from planner.diagrams.xadd.atoms import to_float, total
from planner.diagrams.xadd.loading import load
from planner.diagrams.xadd.manager import Box, Xadd, extent, negation
from planner.diagrams.xadd.piecewise import Piecewise, Sum
from planner.mdp.bellman.interface import NO_ACTION, Backed, Rule
from planner.mdp.bellman.xadd_backup import best_of, q_function
from planner.mdp.bellman.xadd_policies import followed
from planner.mdp.bellman.xadd_ties import SecondReading
from planner.mdp.options import Objective
from planner.mdp.result import Coverage, Earlier
from planner.model.variables import Number, exact
from planner.runtime.errors import InputError

_EPSILONS = [Fraction(1, 10**digits) for digits in range(9, 13)]
_LOSS_OF_EPSILON = 1e-7  # aimed at, but a smaller nudge than the last would not survive in a double


def epsilon_for(steepness: Number) -> Fraction:
    """The share of an interval's width by which to step in from its open end."""
    return next((n for n in _EPSILONS if n * steepness <= _LOSS_OF_EPSILON), _EPSILONS[-1])


class SymbolicPolicy(NamedTuple):
    parts: list[Xadd]  # their annotations are the action's number and then its parameters
    epsilon: Fraction | None
    unsolved: Sequence[Piecewise] = ()  # by part

    def same_as(self, other: "SymbolicPolicy") -> bool:
        is_alike = (self.epsilon, self.unsolved) == (other.epsilon, other.unsolved)
        return is_alike and all(map(Xadd.same_as, self.parts, other.parts))


class SymbolicBackend:
    def __init__(
        self,
        problem: HybridProblem,
        objective: Objective,
        rule: Rule | None = None,
        all_states: bool = False,
    ) -> None:
        self._rule = rule
        self.reason = "the model has real variables" if problem.model.is_hybrid else "as asked"
        self.loss_per_step = 0.0
        self.coverage = Coverage("all", None)
        self._problem = problem
        self._manager = problem.manager
        self._horizon, self._steps = objective.horizon, 0
        self._discount = exact(objective.discount)
        self._boxes, self._solved = solved_boxes(problem, self._horizon), problem.box
        self._hazards = hazards = find_hazards(problem, self._horizon, all_states)
        self._faulty = [self._manager.zero] * len(problem.parts)
        self._masks = cache(self._exported_mask)
        if hazards:
            self.coverage = Coverage("reachable" if hazards.is_certain else "all", None)
            # No solved state leads to these, so any value will do. A fixed one keeps bounds valid.
            self._faulty = hazards.within(math.inf if self._horizon == math.inf else 1)
        if hazards and (box := hazards.box):
            self._boxes = [box]
            self._solved = {
                s: (max(low, box[s][0]), min(high, box[s][1]))
                for s, (low, high) in problem.box.items()
            }
        self.has_terminals = not all(end.same_as(0) for end in (problem.terminal, *self._faulty))
        self._algebra = XaddAlgebra(problem.manager, self._solved)
        # A stored policy may aim at a boundary as the first reading has it.
        second = None if rule and problem.model.all_action_parameters else problem.second
        self._second = second and SecondReading(problem, second, self._algebra)
        self._manager.set_box(self._boxes[-1])
        self._no_action = self._manager.zero.annotated(NO_ACTION)
        self._fallbacks = [self._any_legal(actions) for actions in problem.parts]

    def start(self) -> ValueBounds[Any]:
        self._steps = 0
        if self._second:
            self._second.start()
        zero = Symbolic(self._manager.zero for _ in self._problem.parts)
        return ValueBounds(self._algebra, zero, zero)

    def resume(self, earlier: Earlier) -> ValueBounds[Any] | None:
        if (len(self._boxes) > 1 or self._hazards) and earlier.horizon != self._horizon:
            return None
        foothold = earlier.foothold
        readings = cast(Sum, foothold.lower).readings
        if self._second and not readings:
            return None
        self._steps, self.loss_per_step = foothold.steps, foothold.loss_per_step
        self._manager.set_box(self._box_after(self._steps))
        if self._second:
            self._second.start(readings)
        value = Symbolic(load(self._manager, part) for part in cast(Sum, foothold.lower).parts)
        return ValueBounds(self._algebra, value, value, foothold.slack)

    def order(self) -> Sequence[int]:
        return []

    def backup(self, known: ValueBounds[Any]) -> Backed:
        """Each backup needs a smaller box than the last. One that is stopped keeps the old box."""
        futures = (known.lower * self._discount).parts
        with self._manager.within(self._box_after(self._steps + 1), stays_on_success=True):
            values, policy = self._backup(futures)
            if self._second:
                self._algebra.readings = self._second.follow(
                    values, known.slack, self._discount, self._values
                )
        self._algebra.unsolved = unsolved = self._unsolved(self._steps + 1)
        self._steps += 1
        after = ValueBounds(self._algebra, values, values, to_float(self._discount) * known.slack)
        return Backed(known, after, policy._replace(unsolved=unsolved), 0.0)

    def _unsolved(self, steps: int) -> list[Piecewise]:
        if not self._hazards:
            return []
        steps_to_go = math.inf if self._horizon == math.inf else steps
        return list(map(self._masks, self._hazards.within(steps_to_go)))

    def _exported_mask(self, hazard: Xadd) -> Piecewise:
        manager, box = self._manager, (self._hazards and self._hazards.box) or {}
        wide = self._problem.box if self._problem.is_closed else {}
        with manager.within({state: wide.get(state, (-math.inf, math.inf)) for state in box}):
            for state, (low, high) in box.items():
                x = manager.real(state)
                hazard = (x.at_least(low) * negation(x.exceeds(high))).choose(hazard, 1)
            return manager.export(hazard)

    def _box_after(self, steps: int) -> Box:
        return self._boxes[int(min(self._horizon - steps, len(self._boxes) - 1))]

    def _backup(self, futures: list[Xadd]) -> tuple[Symbolic, SymbolicPolicy]:
        problem, values, policies = self._problem, [], []
        steepness: Number = Fraction(0)
        for part, future in enumerate(futures):
            best, own_steepness = self._best(problem, part, future)
            terminal = problem.terminal.maximum(self._faulty[part])
            value = terminal.choose(0, best.without_annotations())
            self._refuse_unbounded(value, problem.parts[part])
            policy = value.exceeds(-math.inf).choose(best.only_annotations(), self._fallbacks[part])
            values.append(value)
            policies.append(terminal.choose(self._no_action, policy))
            steepness += own_steepness
        return Symbolic(values), SymbolicPolicy(policies, self._epsilon(policies, steepness))

    def _values(self, problem: HybridProblem, future: Symbolic) -> Symbolic:
        bests = [
            self._best(problem, *each)[0].without_annotations() for each in enumerate(future.parts)
        ]
        ends = map(problem.terminal.maximum, self._faulty)
        return Symbolic(end.choose(0, best) for end, best in zip(ends, bests, strict=True))

    def _best(self, problem: HybridProblem, part: int, future: Xadd) -> tuple[Xadd, Number]:
        actions = problem.parts[part]
        qs = (q_function(self._manager, action, future) for action in actions)
        if not self._rule:
            return best_of(self._manager, actions, qs)
        given = cast(Sum | int | None, self._rule(self._steps + 1))
        return followed(problem, actions, list(qs), given, part).annotated(0), Fraction(0)

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """The order of the tests is fixed."""

    def keep_policy(self, policy: SymbolicPolicy) -> Sum:
        return self.freeze_policy(policy)

    def freeze_policy(self, policy: SymbolicPolicy) -> Sum:
        parts = [self._manager.export(part, policy.epsilon) for part in policy.parts]
        if len(parts) == 1:
            return Sum(parts).unsolved_where(policy.unsolved)
        place = self._problem.model.actions[0].parameters.variables.index
        slots = [list(map(place, a.parameters.variables)) for a in self._problem.actions]
        return Sum(parts, slots).unsolved_where(policy.unsolved)

    def solved_states(self) -> None:
        """The diagrams themselves mark the states that were not solved."""

    @contextmanager
    def on_solved_states(self, known: ValueBounds[Any]) -> Iterator[ValueBounds[Any]]:
        if self._manager.box.items() >= self._solved.items():
            yield known
            return
        with self._manager.within(self._solved):
            narrowed = known.lower * 1
            yield ValueBounds(self._algebra, narrowed, narrowed, known.slack)

    def extremes(self, known: ValueBounds[Any], stored: Any) -> tuple[float | None, float | None]:
        ends: tuple[float | None, float | None] = self._algebra.ends(known.lower)
        return (None, None) if self._hazards else ends

    def first_state(self, known: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not (start := self._problem.start):
            return None
        if self._second:
            self._second.check_first_state()
        mean = total(list(map(start.mean, known.lower.parts)))
        return rounded(mean, -math.inf), to_float(mean), rounded(mean, math.inf)

    def _any_legal(self, actions: Sequence[HybridAction]) -> Xadd:
        """The policy where every action is worth minus infinity."""
        found, _ = best_of(self._manager, actions, [self._manager.zero] * len(actions))
        return found.exceeds(-math.inf).choose(found, self._no_action)

    def _epsilon(self, policies: list[Xadd], steepness: Number) -> Fraction | None:
        if not any(map(self._manager.has_epsilon, policies)):
            return None
        epsilon = epsilon_for(steepness)
        self.loss_per_step = max(self.loss_per_step, rounded(epsilon * steepness, math.inf))
        return epsilon

    def _refuse_unbounded(self, value: Xadd, actions: Sequence[HybridAction]) -> None:
        model, at = self._problem.model, actions[0].parameters.at
        ends = [self._manager.box[parameter] for parameter in model.all_action_parameters]
        if (
            any(high - low == math.inf for low, high in ends)
            and not model.allows_plus_infinity
            and math.inf in value.leaves()
        ):
            raise InputError("the value has no upper bound, as an action's parameter has none", at)
        if (
            self._horizon == math.inf
            and self._steps == 0
            and math.inf in (-extent(value).low, extent(value).high)
        ):
            cause = "no bound on the reward could be found over the states that can be reached"
            raise InputError(
                f"{cause}, so convergence cannot be proven; give a finite --horizon",
                model.reward.at,
            )
