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
from planner.mdp.factored.efforts import Effort
from planner.mdp.factored.elimination import Elimination
from planner.mdp.factored.fitting import Fit, Fitter
from planner.mdp.factored.local_model import LocalModel
from planner.mdp.factored.probes import Probes
from planner.solution.factored import FactoredStage


class Tuning(NamedTuple):
    share_of_fit: float = 0.7  # of the error that one step may add, at which a fit is good enough
    least_share: float = 1e-9  # of the largest value, as rounding always adds some error
    steps_of_growth: int = 12  # after which the basis is chosen anew only when the steps double
    work_worth_saving: float = 2e7  # by stopping before the horizon
    # The range of what a step changes, as a share of its fit's error:
    settled_change: float = 0.02
    small_change: float = 0.5
    patience: int = 6  # steps, and more at a discount near 1, for that range to get smaller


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
    """One attempt. `best` is the iterate from which the value for the whole horizon follows."""

    def __init__(
        self, model: LocalModel, criterion: Criterion, share: float, effort: Effort, probes: Probes
    ) -> None:
        """`share` is the error that is allowed, as a share of the largest optimal value."""
        self.stages: list[FactoredStage] = []  # unless the horizon is infinite
        self.best: Iterate | None = None
        self._fitter = Fitter(model, effort)
        self._model, self._criterion, self._share = model, criterion, share
        self.effort, self._probes = effort, probes
        self._least_change = (math.inf, 0)  # with the step that made it

    def final_stage(self, last: Iterate) -> FactoredStage:
        return last.ahead(self._criterion, self._criterion.horizon - last.steps)

    def allowed_error(self, stage: FactoredStage) -> float:
        """The error that keeps the promise, by what the stage proves of the largest value."""
        least, most = self._probes.extremes(stage)
        largest = max(0.0, max(-least, most) - stage.error_bound)
        is_open = self._criterion.horizon == math.inf and not self._share
        return max(
            max(self._share, TUNING.least_share) * largest, is_open * self._criterion.tolerance
        )

    def steps(self) -> Iterator[int]:
        model, criterion, thrift = self._model, self._criterion, self.effort.thrift
        backup, previous = Backup(model, criterion.discount), Fit([], 0.0)
        steps, error = 0, 0.0
        while steps < criterion.horizon:
            work, steps = model.budget.work, steps + 1
            q = backup.of(previous.terms)
            size = _magnitude(q) + _largest_sum(previous.terms)
            own_error = self._rounding(q, size) + model.reward_error
            error = criterion.discount * (error + previous.error) + own_error
            stage = FactoredStage(q._replace(tie=TIE * size), error)
            is_milestone = steps.bit_count() == 1
            if is_milestone or steps == criterion.horizon:
                self._probes.add_extremes_of(q.shared, self.effort.elimination_size)
            if steps == criterion.horizon:
                self._keep(Iterate(steps, stage, (0.0, 0.0), own_error))
                return
            # A basis that kept changing would keep the value from settling.
            keeps_basis = thrift > 0 and steps > TUNING.steps_of_growth and not is_milestone
            enough = thrift * TUNING.share_of_fit * self._error_per_step(stage, steps)
            fit = self._fitter.fit(q, enough, model.dynamics, keeps_basis)
            fit = Fit(fit.terms, fit.error + self._rounding(q, size + _largest_sum(fit.terms)))
            low, high = self._change(previous.terms, fit.terms)
            self._keep(last := Iterate(steps, stage, self._drift(low, high, fit), own_error))
            work = model.budget.work - work  # before the yield, as others use the budget too
            yield steps
            if self._may_stop(last, fit, high - low, work):
                return
            previous = fit

    def _may_stop(self, last: Iterate, fit: Fit, change: float, work: int) -> bool:
        """Further steps are left out if they are costly, and either not needed or of no use."""
        criterion, final = self._criterion, self.final_stage(last)
        patience = TUNING.patience + min(criterion.weight_of(criterion.horizon), 1e3) / 4
        if change < (1 - 0.2 / patience) * self._least_change[0]:
            self._least_change = (change, last.steps)
        if work * (criterion.horizon - last.steps) <= TUNING.work_worth_saving:
            return False
        allowed = self.allowed_error(final)
        if final.error_bound <= allowed or change <= TUNING.settled_change * fit.error:
            return True
        # Even with no change at all, each further step would add the error of this fit.
        drift = (-fit.error, fit.error)
        at_best = self.final_stage(last._replace(drift=drift))
        is_lost = at_best.error_bound > allowed + self._share * final.error_bound
        has_stalled = last.steps > self._least_change[1] + patience
        if is_lost and change <= TUNING.small_change * fit.error:
            return True
        return has_stalled and (is_lost or criterion.horizon == math.inf)

    def _keep(self, last: Iterate) -> None:
        """Record an iterate. At an infinite horizon, it counts only if its error is the least yet."""
        if self._criterion.horizon < math.inf:
            self.stages.append(last.stage)
        elif self.best and self.final_stage(self.best)[1] <= self.final_stage(last)[1]:
            return
        self.best = last

    def _error_per_step(self, stage: FactoredStage, steps: int) -> float:
        """Guess the error that each step may add, from values that grow with the steps' weight."""
        least, most = self._probes.extremes(stage)
        return self._share * max(-least, most) / self._criterion.weight_of(steps)

    def _change(self, before: Sequence[Factor], after: Sequence[Factor]) -> tuple[float, float]:
        model, size = self._model, self.effort.elimination_size
        change = without_overlap([*after, *[term.times(-1) for term in before]], model.arities)
        low, high = (Elimination(model, change, [], end, size).bound for end in (False, True))
        return low, high

    def _drift(self, low: float, high: float, fit: Fit) -> tuple[float, float]:
        """Bounds on what a backup added to the expected value, from the range of the terms' change.
        Nothing is added after a terminal state, so 0 must then lie within them."""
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
    """A bound on the absolute size of every partial sum of an action value."""
    return _largest_sum(q.shared) + max(map(_largest_sum, q.own))


def _largest_sum(terms: Sequence[Factor]) -> float:
    sizes = (np.abs(term.table).max() for term in terms)
    return float(sum(size for size in sizes if size < math.inf))  # the others are masks
