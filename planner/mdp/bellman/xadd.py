"""Symbolic dynamic programming: the Bellman backup on XADDs.

After Sanner, Delgado and de Barros (2011) and, for real actions and for noise, Zamani, Sanner and
Fang (2012) and Zamani, Sanner, Delgado and de Barros (2013).
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, cast

from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.xadd.atoms import to_float
from planner.diagrams.xadd.loading import load
from planner.diagrams.xadd.manager import Xadd, epsilon_for, extent
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum
from planner.diagrams.xadd_algebra import XaddSum, rounded
from planner.mdp.backups import Backup, Bellman, Choice, Rule
from planner.mdp.bellman.real_states import RealStates
from planner.mdp.bellman.xadd_backup import best_of, q_function
from planner.mdp.bellman.xadd_policies import followed
from planner.mdp.criteria import Criterion
from planner.model.variables import Number, exact
from planner.runtime.errors import InputError
from planner.solution.interfaces import NO_ACTION
from planner.solution.stages import ResumeState


class XaddRule(NamedTuple):
    """The actions and the parameters that a backup picked."""

    problem: HybridProblem
    parts: list[Xadd]  # their annotations are the action's number and then its parameters
    epsilon: Fraction | None
    unsolved: Sequence[Piecewise]  # by part

    def same_as(self, other: "XaddRule") -> bool:
        is_alike = (self.epsilon, self.unsolved) == (other.epsilon, other.unsolved)
        return is_alike and all(map(Xadd.same_as, self.parts, other.parts))

    def export(self) -> PiecewiseSum:
        problem = self.problem
        parts = [problem.manager.export(part, self.epsilon) for part in self.parts]
        if len(parts) == 1:
            return PiecewiseSum(parts).unsolved_where(self.unsolved)
        place = problem.model.actions[0].parameters.variables.index
        slots = [list(map(place, a.parameters.variables)) for a in problem.actions]
        return PiecewiseSum(parts, slots).unsolved_where(self.unsolved)

    def export_cheaply(self) -> PiecewiseSum:
        return self.export()


class XaddBellman(Bellman):
    """Backs up one XADD for each of the model's independent parts, in exact arithmetic."""

    states: RealStates

    def __init__(self, states: RealStates, criterion: Criterion) -> None:
        self.states, self._algebra, problem = states, states.algebra, states.problem
        self.reason = "the model has real variables" if problem.model.is_hybrid else "as asked"
        self._problem, self._manager = problem, problem.manager
        self._horizon, self._discount = criterion.horizon, exact(criterion.discount)
        self._no_action = self._manager.zero.annotated(NO_ACTION)
        self._fallbacks = [self._any_legal(actions) for actions in problem.parts]

    def zero(self) -> ValueBounds[Any]:
        if self.states.second:
            self.states.second.start()
        zero = XaddSum(self._manager.zero for _ in self._problem.parts)
        return ValueBounds(self._algebra, zero, zero)

    def load(self, state: ResumeState) -> ValueBounds[Any]:
        stored, self.loss_per_step = cast(PiecewiseSum, state.lower), state.loss_per_step
        self.states.select(state.steps)
        if self.states.second:
            self.states.second.start(stored.readings)
        value = XaddSum(load(self._manager, part) for part in stored.parts)
        return ValueBounds(self._algebra, value, value, state.slack)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        problem, futures = self._problem, (value.lower * self._discount).parts
        self.states.select(steps)
        parts, policies = [], []
        steepness: Number = Fraction(0)
        for part, future in enumerate(futures):
            best, own_steepness = _best(problem, rule, part, future)
            end = problem.terminal.maximum(self.states.faulty[part])
            parts.append(f := end.choose(0, best.without_annotations()))
            self._refuse_unbounded(f, problem.parts[part], steps)
            policy = f.exceeds(-math.inf).choose(best.only_annotations(), self._fallbacks[part])
            policies.append(end.choose(self._no_action, policy))
            steepness += own_steepness
        values, epsilon = XaddSum(parts), self._epsilon(policies, steepness)
        if second := self.states.second:
            backup = partial(self._values, rule)
            self._algebra.readings = second.follow(values, value.slack, self._discount, backup)
        after = ValueBounds(self._algebra, values, values, to_float(self._discount) * value.slack)
        return Backup(
            value, after, XaddRule(problem, policies, epsilon, self._algebra.unsolved), 0.0
        )

    def _values(self, rule: Rule, problem: HybridProblem, future: XaddSum) -> XaddSum:
        """The backup of another reading of the model, which needs no policy."""
        bests = [_best(problem, rule, *each)[0] for each in enumerate(future.parts)]
        ends = map(problem.terminal.maximum, self.states.faulty)
        return XaddSum(
            e.choose(0, f.without_annotations()) for e, f in zip(ends, bests, strict=True)
        )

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

    def _refuse_unbounded(self, value: Xadd, actions: Sequence[HybridAction], steps: int) -> None:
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
            and steps == 1
            and math.inf in (-extent(value).low, extent(value).high)
        ):
            cause = "no bound on the reward could be found over the states that can be reached"
            raise InputError(
                f"{cause}, so convergence cannot be proven; give a finite --horizon",
                model.reward.at,
            )


def _best(problem: HybridProblem, rule: Rule, part: int, future: Xadd) -> tuple[Xadd, Number]:
    """One part's backup, annotated with its action, and what an epsilon of 1 would lose."""
    actions = problem.parts[part]
    qs = (q_function(problem.manager, action, future) for action in actions)
    if rule is Choice.GREEDY:
        return best_of(problem.manager, actions, qs)
    given = rule if isinstance(rule, PiecewiseSum | int) else None
    return followed(problem, actions, list(qs), given, part).annotated(0), Fraction(0)
