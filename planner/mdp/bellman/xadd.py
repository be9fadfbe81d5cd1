"""Symbolic dynamic programming: the Bellman backup on XADDs.

After Sanner, Delgado and de Barros (2011) and, for real actions and for noise, Zamani, Sanner and
Fang (2012) and Zamani, Sanner, Delgado and de Barros (2013).
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

from planner.compiler.hybrid.post_decision import PostDecision
from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.manager import OutOfWork, allowance
from planner.diagrams.xadd.loading import load
from planner.diagrams.xadd.manager import Xadd, closed, epsilon_for, extent
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum, is_unsolved
from planner.diagrams.xadd_algebra import XaddSum, rounded
from planner.mdp.backups import Backup, Bellman, Choice, Rule
from planner.mdp.bellman.real_states import RealStates
from planner.mdp.bellman.xadd_backup import best_of, q_function, under_worst_noise
from planner.mdp.bellman.xadd_policies import followed
from planner.mdp.criteria import Criterion
from planner.model.irrational import to_double
from planner.model.variables import Number, exact
from planner.runtime.errors import BeyondCalculus, InputError
from planner.solution.interfaces import NO_ACTION
from planner.solution.stages import ResumeState


class Tuning(NamedTuple):
    """Work is counted in steps of the kernel, of which a core does about 500,000 in a second."""

    work_for_all_states: float = (
        3e5  # of the remaining backups; beyond it, some states are left out
    )
    size_worth_chords: int = 20  # of a linear function
    most_pieces: int = 3000  # that may replace a curved function of one finite state


TUNING = Tuning()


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
        self._steps = {action: PostDecision(self._manager, action) for action in problem.actions}
        self._keeps_rewards = any(step.has_curved_reward for step in self._steps.values())
        self.has_planes = False
        self.work = 0  # of the last backup
        self._offered = 0.0

    @cached_property
    def can_linearise(self) -> bool:
        """Whether the model has only polynomials, which planes can follow."""
        return not (self.states.second or any(step.has_atoms for step in self._steps.values()))

    @cached_property
    def reward_scale(self) -> float:
        """The size of the largest finite reward, or 1 if that is 0 or has no bound."""
        extents = (extent(a.legal.choose(a.reward, -math.inf)) for a in self._problem.actions)
        largest = max((max(-each.low, each.high) for each in extents), default=0)
        return to_double(largest) if 0 < largest < 1e300 else 1.0

    def offer(self, error: float) -> None:
        """With an error above 0, a post-decision value of one variable becomes fewer chords. With
        `has_planes` too, what is curved becomes linear before each maximum."""
        self._offered = error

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
        parts = (load(self._manager, part) for part in stored.parts)
        value = XaddSum(parts).only_within(self.states.within)
        return ValueBounds(self._algebra, value, value, state.slack)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        """All states are solved for as long as that takes little work."""
        budget, states = self._manager.budget, self.states
        most = TUNING.work_for_all_states / (self._horizon - steps + 1)
        if states.may_narrow and self.work < most and not _leaves_states_out(rule):
            try:
                with allowance(budget, most):
                    return self._backup(value, steps, rule)
            except OutOfWork:
                if budget.work > budget.work_limit:  # that of the caller
                    raise
        states.narrow()
        return self._backup(value, steps, rule)

    def _backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        """A curved reward stays as it is for as long as its maxima need no curved test."""
        if self.has_planes and self._keeps_rewards:
            with suppress(BeyondCalculus):
                backup = self._plain_backup(value, steps, rule)
                if all(part.degrees()[0] <= 1 for part in backup.after.lower.parts):
                    return backup
            self._keeps_rewards = False
        return self._plain_backup(value, steps, rule)

    def _plain_backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        problem, states = self._problem, self.states
        futures = self._futures(value.lower, steps - 1)
        states.select(steps)
        before = self._manager.budget.work
        parts, policies = [], []
        steepness: Number = Fraction(0)
        spent = Fraction(0)
        for part, future in enumerate(futures):
            actions, within = problem.parts[part], states.within[part]
            errors = [Fraction(0)]
            qs = (self._q_function(action, future, part, steps, errors) for action in actions)
            best, own_steepness = _best(problem, rule, part, qs)
            end = problem.terminal.maximum(states.faulty[part])
            parts.append(f := within.choose(end.choose(0, best.without_annotations()), -math.inf))
            self._refuse_unbounded(f, actions, steps)
            policy = f.exceeds(-math.inf).choose(best.only_annotations(), self._fallbacks[part])
            policies.append(within.choose(end, 1).choose(self._no_action, policy))
            steepness, spent = steepness + own_steepness, spent + max(errors)
        values, epsilon = XaddSum(parts), self._epsilon(policies, steepness)
        if second := states.second:
            backup = partial(self._values, rule)
            self._algebra.readings = second.follow(values, value.slack, self._discount, backup)
        self.work = self._manager.budget.work - before
        error = rounded(spent, math.inf)
        slack = to_double(self._discount) * value.slack + error
        chosen = XaddRule(problem, policies, epsilon, self._algebra.unsolved)
        after = ValueBounds(self._algebra, values, values, slack)
        return Backup(value, after, chosen, error, error, states.coverage.kind != "by_step")

    def _futures(self, value: XaddSum, steps: int) -> list[Xadd]:
        """The discounted value with this many steps to go, at the counters' values of that step.
        It must be built in its own box, as the next one is smaller."""
        self.states.select_box(steps)
        return [
            self._manager.fixed(f, counters)
            if (counters := self.states.counters(part, steps))
            else f
            for part, f in enumerate((value * self._discount).parts)
        ]

    def _q_function(
        self, action: HybridAction, future: Xadd, part: int, steps: int, errors: list[Fraction]
    ) -> Xadd:
        """The action's value at the selected states. Its error is added to `errors`."""
        step, states = self._steps[action], self.states
        step.select(states.invariants[part])
        terms = step.terms(future, states.counters(part, steps))
        chosen, error = self._to_linearise(terms) if self._offered else [], Fraction(0)
        for i in chosen:
            allowed = self._offered / len(chosen) / len(self._problem.parts)
            with closed(f"make the value of action {action.name} linear", action.parameters.at):
                terms[i], own = terms[i].linearised(allowed, TUNING.most_pieces)
            error += own
        errors.append(error)
        reward = sum(terms[1:], states.within[part].choose(0, -math.inf))
        q = reward + step.expanded(terms[0])
        return under_worst_noise(self._manager, action, q)

    def _to_linearise(self, terms: Sequence[Xadd]) -> list[int]:
        """The places of the terms on which the error is spent. The first holds the future."""
        count = 0 if not self.has_planes else 1 if self._keeps_rewards else len(terms)
        curved = [i for i in range(count) if max(terms[i].degrees()) > 1]
        is_linear = max(terms[0].degrees()) <= 1
        return curved or [0] * (is_linear and terms[0].size() >= TUNING.size_worth_chords)

    def _values(self, rule: Rule, problem: HybridProblem, future: XaddSum) -> XaddSum:
        """The backup of another reading of the model, which needs no policy."""
        bests = [
            _best(problem, rule, part, (q_function(self._manager, a, f) for a in actions))[0]
            for part, (actions, f) in enumerate(zip(problem.parts, future.parts, strict=True))
        ]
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


def _leaves_states_out(rule: Rule) -> bool:
    """Whether this is a stored policy that was not solved for all states."""
    parts = rule.parts if isinstance(rule, PiecewiseSum) else ()
    return any(is_unsolved(value) for part in parts for value, _ in part.leaves)


def _best(problem: HybridProblem, rule: Rule, part: int, qs: Iterable[Xadd]) -> tuple[Xadd, Number]:
    """One part's backup, annotated with its action, and what an epsilon of 1 would lose."""
    actions = problem.parts[part]
    if rule is Choice.GREEDY:
        return best_of(problem.manager, actions, qs)
    given = rule if isinstance(rule, PiecewiseSum | int) else None
    return followed(problem, actions, list(qs), given, part).annotated(0), Fraction(0)
