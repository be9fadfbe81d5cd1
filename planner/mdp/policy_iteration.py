"""Policy iteration (Howard 1960), and its modified form (Puterman and Shin 1978).

Between two greedy backups, the value moves towards that of the last policy. What a backup proves
holds wherever it started, so the evaluation needs no proof of its own.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from planner.diagrams.algebra import ValueBounds
from planner.mdp.backups import Bellman, DecisionRule, Evaluating
from planner.mdp.criteria import Criterion
from planner.mdp.iterate import Iterate, Start


class Tuning(NamedTuple):
    reduction: float = 0.03  # of the residual, at which the evaluation of a new policy may stop
    most_backups: int = 20  # under the policy, on a backend that has no linear equations
    usual_evaluations: float = 8  # of a whole run
    most_trials: int = 12  # plain backups, by which their rate of convergence is judged
    patience: int = 100  # evaluations without a new least residual, on top of 1 / (1 - discount)


TUNING = Tuning()

_NOTHING_KNOWN = (-math.inf, math.inf)


class PolicyEvaluation:
    """The step of policy iteration that value iteration lacks."""

    def __init__(self, bellman: Bellman, criterion: Criterion, is_asked: bool) -> None:
        """Unless it is asked for, it waits while plain backups promise to end the run sooner."""
        self._bellman, self._criterion = bellman, criterion
        self.is_used = is_asked
        self._spans: list[float] = []  # of the plain backups before it is used
        self._rule: DecisionRule | None = None
        self._least_span = math.inf
        self._fruitless = 0.0

    def after(self, last: Iterate) -> Start:
        """Where the next greedy backup starts."""
        (low, high), backup, criterion = last.change, last.backup, self._criterion
        span, ahead = high - low, criterion.weight_of(math.inf)
        # While the states worth -inf still spread, a policy may lead to one that could be avoided.
        if not span < math.inf or self._fruitless > TUNING.patience + ahead:
            return last
        start = Start(last.value, last.has_terminals, last.steps, _NOTHING_KNOWN)
        if span <= backup.rounding:  # no further backup can prove much more, so one is the last
            return replace(start, stall=(0.0, math.inf))
        final = max(criterion.tolerance / ahead, backup.rounding) / 2 or math.ulp(0)
        if not self.is_used and self._should_wait(span, final):
            return last
        self.is_used = True
        is_same = self._rule is not None and backup.rule.same_as(self._rule)
        self._fruitless = 0 if span < self._least_span else self._fruitless + 1
        self._rule, self._least_span = backup.rule, min(span, self._least_span)
        aim = final if is_same else max(final, TUNING.reduction * span)
        if not isinstance(bellman := self._bellman, Evaluating):
            return replace(start, value=self._followed(last, aim))
        bellman.eliminate(backup, ahead * (span + 4 * backup.rounding))
        return replace(start, value=bellman.evaluate(backup, aim))

    def _should_wait(self, span: float, final: float) -> bool:
        """The residual shrinks by the discount at least. A few backups are spent
        on measuring its true rate, as they cost less than one evaluation."""
        bellman, spans, discount = self._bellman, self._spans, self._criterion.discount
        assert isinstance(bellman, Evaluating)
        spans.append(span)
        half, cost = len(spans) // 2, bellman.evaluation_cost()
        measured = math.log(spans[-1 - half] / span) / half if half else 0.0
        rate = max(measured, -math.log(discount) if discount else math.inf)
        is_quick = math.log(span / final) <= rate * TUNING.usual_evaluations * cost
        return is_quick or len(spans) < min(cost, TUNING.most_trials)

    def _followed(self, last: Iterate, aim: float) -> ValueBounds[Any]:
        value, rule = last.value, last.backup.rule.export()
        for _ in range(TUNING.most_backups):
            thin = ValueBounds(value.algebra, value.lower, value.lower)
            backup = self._bellman.backup(thin, last.steps, rule)
            value = backup.after
            low, high = last.followed_by(backup).change
            if high - low <= aim:
                break
        return replace(value, slack=0.0)
