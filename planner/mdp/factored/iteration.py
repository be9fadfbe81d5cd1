"""One run of approximate value iteration with terms of one size, and the error that it proves.

Let Q be the backup of the terms V, and let V' be fitted to the best of Q, up to a residual whose
expectation is at most r. If Q is within e of the optimal action values, the backup of V' is within
discount * (e + r) of those for one more step. The same holds for the value of the greedy policy.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import ActionValues, Factor
from planner.diagrams.manager import TIE
from planner.mdp.criteria import Criterion
from planner.mdp.factored.backup import Backup
from planner.mdp.factored.basis import without_overlap
from planner.mdp.factored.elimination import Elimination
from planner.mdp.factored.fitting import Fit, Fitter
from planner.mdp.factored.probes import Probes
from planner.mdp.factored.tables import LocalModel
from planner.mdp.factored.target import Effort
from planner.solution.factored import FactoredStage


class Tuning(NamedTuple):
    """Shares are of the error that one step may add."""

    share_of_fit: float = 0.7  # at which a fit is good enough
    negligible_share: float = 0.1  # which the basis need not express
    work_worth_saving: float = 2e7  # by stopping before the horizon
    settled_change: float = 0.02  # as a share of the fit's error
    patience: int = 6  # steps, and more at a discount near 1, for the change to get smaller
    least_error: float = 1e-9  # relative to the terms, as rounding adds some


TUNING = Tuning()


class Iterate(NamedTuple):
    """The action values after some steps, and what is known if they serve for further steps too."""

    steps: int
    stage: FactoredStage
    drift: tuple[float, float]  # bounds on the expectation of what the last backup added
    own_error: float  # that each backup adds by rounding, or by a reward that is not local

    def ahead(self, criterion: Criterion, steps: float) -> FactoredStage:
        """The stage for this many more steps. As with MacQueen's bounds, each adds the drift."""
        if not steps:
            return self.stage
        (low, high), weight = self.drift, criterion.weight_of(steps)
        added = weight * (criterion.discount * (high - low) / 2 + self.own_error)
        error = criterion.discount**steps * self.stage.error_bound + added
        offset = weight * criterion.discount * (low + high) / 2
        return FactoredStage(self.stage.terms, error + 8 * ROUNDING * abs(offset), offset)


class Iteration:
    """`best` is the iterate from which the value for the whole horizon follows."""

    def __init__(
        self, model: LocalModel, criterion: Criterion, share: float, effort: Effort, probes: Probes
    ) -> None:
        """The error may be this share of the largest optimal value."""
        self.stages: list[FactoredStage] = []  # unless the horizon is infinite
        self.best: Iterate | None = None
        self.fitter = Fitter(model, effort)
        self._model, self._criterion, self._share = model, criterion, share
        self._effort, self._probes = effort, probes

    def final_stage(self, last: Iterate) -> FactoredStage:
        return last.ahead(self._criterion, self._criterion.horizon - last.steps)

    def allowed_error(self, stage: FactoredStage) -> float:
        """The error that keeps the promise, by what the stage proves of the largest value."""
        least, most = self._probes.extremes(stage)
        promised = self._share * (max(-least, most) - stage.error_bound)
        rounding = TUNING.least_error * _magnitude(stage.action_values)
        is_open = self._criterion.horizon == math.inf and not self._share
        return max(promised, rounding, is_open * self._criterion.tolerance)

    def steps(self, thrift: float) -> Iterator[int]:
        """`thrift` tells how much of its share of the error each step may spend without trying."""
        model, criterion = self._model, self._criterion
        backup, previous = Backup(model, criterion.discount), Fit([], 0.0)
        steps, error, least_change, last_progress = 0, 0.0, math.inf, 0
        while steps < criterion.horizon:
            work, steps = model.budget.work, steps + 1
            q = backup.of(previous.terms)
            size = _magnitude(q) + _largest_sum(previous.terms)
            own_error = self._rounding(q, size) + model.reward_error
            error = criterion.discount * (error + previous.error) + own_error
            stage = FactoredStage(q._replace(tie=TIE * size), error)
            if steps.bit_count() == 1 or steps == criterion.horizon:
                self._probes.add_extremes_of(q.shared, self._effort.elimination_size)
            if steps == criterion.horizon:
                self._keep(Iterate(steps, stage, (0.0, 0.0), own_error))
                return
            enough = thrift * self._error_per_step(stage, steps)
            fit = self.fitter.fit(
                q, TUNING.negligible_share * enough, TUNING.share_of_fit * enough, model.dynamics
            )
            fit = Fit(fit.terms, fit.error + self._rounding(q, size + _largest_sum(fit.terms)))
            low, high = self._change(previous.terms, fit.terms)
            self._keep(last := Iterate(steps, stage, self._drift(low, high, fit), own_error))
            yield steps
            if high - low < (1 - 0.2 / self._patience()) * least_change:
                least_change, last_progress = high - low, steps
            final = self.final_stage(last)
            is_kept = final.error_bound <= self.allowed_error(final)
            work_left = (model.budget.work - work) * (criterion.horizon - steps)
            if is_kept and work_left > TUNING.work_worth_saving:
                return
            has_stalled = steps > last_progress + self._patience()
            if high - low <= TUNING.settled_change * fit.error and (
                is_kept or work_left > TUNING.work_worth_saving
            ):
                return
            if has_stalled and criterion.horizon == math.inf:
                return
            previous = fit

    def _keep(self, last: Iterate) -> None:
        """At an infinite horizon, a later iterate may be a worse one."""
        if self._criterion.horizon < math.inf:
            self.stages.append(last.stage)
        elif self.best and self.final_stage(self.best)[1] <= self.final_stage(last)[1]:
            return
        self.best = last

    def _patience(self) -> float:
        return TUNING.patience + min(self._criterion.weight_of(self._criterion.horizon), 1e3) / 4

    def _error_per_step(self, stage: FactoredStage, steps: int) -> float:
        """A guess, as values tend to grow in proportion to the weight of their steps."""
        least, most = self._probes.extremes(stage)
        return self._share * max(-least, most) / self._criterion.weight_of(steps)

    def _change(self, before: Sequence[Factor], after: Sequence[Factor]) -> tuple[float, float]:
        model, size = self._model, self._effort.elimination_size
        change = without_overlap([*after, *[term.times(-1) for term in before]], model.arities)
        low, high = (Elimination(model, change, [], end, size).bound for end in (False, True))
        return low, high

    def _drift(self, low: float, high: float, fit: Fit) -> tuple[float, float]:
        """Nothing is added after a terminal state, so 0 must then lie within the bounds."""
        low, high = low - fit.error, high + fit.error
        return (min(low, 0), max(high, 0)) if self._model.terminal.table.any() else (low, high)

    def _rounding(self, q: ActionValues, size: float) -> float:
        """A generous count of the operations behind one value: each pair of tables may exchange a
        mean, and no mean of a sum exceeds its size times the root of the entries of a table."""
        terms = [*q.shared, *max(q.own, key=len)]
        operations = (2 * len(terms) + 4) ** 2 + 4 * sum(self._model.arities)
        widest = max((term.table.size for term in terms), default=1)
        return (8 * ROUNDING * operations * math.sqrt(widest) + TIE) * size


def _magnitude(q: ActionValues) -> float:
    """No partial sum of an action value is larger."""
    return _largest_sum(q.shared) + max(map(_largest_sum, q.own))


def _largest_sum(terms: Sequence[Factor]) -> float:
    sizes = (np.abs(term.table).max() for term in terms)
    return float(sum(size for size in sizes if size < math.inf))  # the others are masks
