"""When to simplify the value function, and by how much."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from planner.compiler.ordering import state_parents
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.algebra import ROUNDING, F, ValueBounds
from planner.diagrams.fitting import local_fit
from planner.mdp.backups import Bellman
from planner.mdp.compression import compressed
from planner.mdp.criteria import Criterion
from planner.mdp.iterate import Iterate, Start
from planner.mdp.solver import Task
from planner.model.limits import MOST_STEPS
from planner.model.mdp import Model
from planner.model.variables import Variable, size_of
from planner.runtime.errors import InputError


class Tuning(NamedTuple):
    """How `--approx` spends its error."""

    first_share: float = 0.25  # of the error, which merging may spend at once
    share_of_convergence: float = 0.4  # at an infinite horizon whose backups are cheap
    share_of_early_stop: float = 0.9
    work_worth_saving: float = 3e8  # by an early stop, in entries of a table
    growth_of_rounding: float = 100  # that is allowed for in later backups
    worthwhile: float = 1.5  # a merge must shrink the diagram this much
    worth_two_backups: float = 8.0  # or this much, if the bounds then need a backup each
    worth_new_scales: float = 16.0  # or this much in an AADD, whose merged nodes share less work
    growth_before_retry: float = 4.0  # of an AADD that did not shrink, as each try is costly
    worth_pruning: float = 2**12  # the number of states from which a backup can be costly
    # Below these numbers of nodes, a backup is too quick to be worth an error.
    size_worth_merging: Mapping[str, float] = {"add": 5000, "aadd": 200}


TUNING = Tuning()


class Exact:
    """Simplifies nothing. The approximations are its subclasses."""

    has_merged = False  # until then, a target error is sure to be met

    def __init__(self, criterion: Criterion) -> None:
        self._criterion = criterion

    def is_needed(self) -> bool:
        """Whether this is still worth trying, after the attempts before it."""
        return True

    def before_backups(self, first: Start) -> None:
        """Prepare the first backup of this run."""
        return

    def gives_way(self) -> bool:
        """Whether the next attempt should take over, now that this one has left the calculus."""
        return False

    def after_backup(self, last: Iterate) -> ValueBounds[Any]:
        """The iterate's value, perhaps simplified."""
        return last.value

    def is_done(self, last: Iterate) -> bool:
        """Whether value iteration may stop. This is asked once after each backup."""
        return self._criterion.is_done(last, lambda _: self._criterion.tolerance)

    def finish(self, value: ValueBounds[F]) -> ValueBounds[F] | None:
        """The result, or None if too much was spent on the way."""
        return value


class LocalFits:
    """Replaces an affine diagram by a sum of local terms, whose backup stays small."""

    _MOST_VALUES_IN_A_TERM = 64

    def __init__(self, model: Model) -> None:
        self._model = model

    def within(self, value: ValueBounds[Any], error: float) -> ValueBounds[Any] | None:
        """The first fit that adds at most this error."""
        if not isinstance(algebra := value.algebra, AaddAlgebra):
            return None
        fits = (local_fit(algebra, value, scopes, error) for scopes in self._scopes)
        return next(filter(None, fits), None)

    @cached_property
    def _scopes(self) -> list[list[frozenset[Variable]]]:
        """The scopes of local terms to try: single variables, and then also each with its
        parents."""
        singles = [frozenset([state]) for state in self._model.states]
        families = [frozenset({v, *parents}) for v, parents in state_parents(self._model).items()]
        small = [f for f in families if size_of(f) <= self._MOST_VALUES_IN_A_TERM]
        return [singles, singles + small]


class PerStep(Exact):
    """`--approx-step`: each backup may move a value by a fraction of the largest."""

    def __init__(self, criterion: Criterion, fraction: float, model: Model) -> None:
        super().__init__(criterion)
        self._fraction, self._fits = fraction, LocalFits(model)

    def after_backup(self, last: Iterate) -> ValueBounds[Any]:
        value, algebra = last.value, last.value.algebra
        error = self._fraction * max(map(abs, algebra.finite_range(value.middle())))
        return self._fits.within(value, error) or algebra.merge_by(value, error)


class NodeLimit(Exact):
    """For `--max-nodes`, it finds by bisection the least merging that fits."""

    _BISECTIONS = 12
    _FINEST = 2.0**-40  # of the value's range

    def __init__(self, criterion: Criterion, limit: int) -> None:
        super().__init__(criterion)
        self._limit = limit

    def after_backup(self, last: Iterate) -> ValueBounds[Any]:
        if self._fits(value := last.value):
            return value
        low, high = value.algebra.finite_range(value.middle())
        span = high - low or 1
        enough, too_little = 2 * span, span * self._FINEST
        best = value.algebra.merge_by(value, enough)
        if not self._fits(best):
            raise InputError(
                f"--max-nodes {self._limit} is too few: "
                f"the diagram must stay below it, and what cannot be merged takes {best.size()} nodes"
            )
        for _ in range(self._BISECTIONS):
            error = math.sqrt(enough) * math.sqrt(too_little)
            merged = value.algebra.merge_by(value, error)
            if self._fits(merged):
                best, enough = merged, error
            else:
                too_little = error
        return best

    def _fits(self, value: ValueBounds[F]) -> bool:
        return value.size() < max(2, self._limit)


class TargetError(Exact):
    """`--approx`: the result is within a fraction of the largest optimal value.

    The error goes to merging, pruning and an early stop where they save work. What is left of it at the
    end buys a smaller diagram.
    """

    def __init__(self, task: Task, bellman: Bellman, may_merge: bool) -> None:
        model, criterion, options, *_ = task
        super().__init__(criterion)
        self._fits, self._may_prune = LocalFits(model), model.state_count >= TUNING.worth_pruning
        self._fraction, self._bellman, self._may_merge = options.approx or 0.0, bellman, may_merge
        asks_both = options.tolerance is not None and criterion.horizon == math.inf
        self._cap = criterion.tolerance if asks_both else math.inf
        self._work = 0.0  # of all the backups so far
        self._refused_size = 0  # of the last diagram, if merging did not shrink it enough
        self._largest = 0.0  # the best of the bounds that `_final_floor` has found

    def before_backups(self, first: Start) -> None:
        self._bellman.offer(0.0)

    def after_backup(self, last: Iterate) -> ValueBounds[Any]:
        value, algebra = last.value, last.value.algebra
        self._work += self._bellman.cost()
        self._bellman.offer(0.0)
        self.has_merged |= last.backup.spent > 0
        if not self._may_merge or algebra.is_dense or last.steps == self._criterion.horizon:
            return value
        if self._bellman.is_worth_an_error() and (
            self.has_merged or value.size() >= TUNING.size_worth_merging[algebra.name]
        ):
            value = self._merged(last)
        if self._may_prune:
            self._bellman.offer(self._share(last, value.error()))
        return value

    def _merged(self, last: Iterate) -> ValueBounds[Any]:
        """The value with its close leaves or nodes merged, if that shrinks it enough."""
        value, name, size = last.value, last.value.algebra.name, last.value.size()
        if name == "aadd" and size < TUNING.growth_before_retry * self._refused_size:
            return value
        error, self._refused_size = self._affordable(last), size
        fitted = self._fits.within(value, error - value.error())
        merged = fitted or value.algebra.merge_within(value, error)
        if name == "add" and self._criterion.horizon < math.inf:
            merged = _thin(merged)  # two bounds would be a little tighter, at twice the work
        if name == "aadd" and not fitted:
            wanted = TUNING.worth_new_scales
        elif self.has_merged and not value.is_thin:
            wanted = 0
        else:
            wanted = TUNING.worthwhile if merged.is_thin else TUNING.worth_two_backups
        if merged is value or merged.size() * wanted > size:
            return value
        self.has_merged, self._refused_size = True, 0
        return merged

    def is_done(self, last: Iterate) -> bool:
        if self._may_stop_early(last):
            _, low, high = self._criterion.tail(last)
            allowed = TUNING.share_of_early_stop * self._allowed(self._final_floor(last))
            if (high - low) / 2 < allowed and self._criterion.optimal_value(last).error() < allowed:
                return True
        if not self._criterion.is_done(last, self._tolerance):
            return False
        if self._criterion.horizon < math.inf or not (self.has_merged and self._may_merge):
            return True
        optimal = self._criterion.optimal_value(last)
        if optimal.error() <= self._allowed(largest_value(optimal)):
            return True
        # Merging has stalled the run. Exact backups go on from here, and discount its error away.
        self._may_merge, last.stall = False, (math.inf, 0)
        self._bellman.offer(0.0)
        return False

    def finish(self, value: ValueBounds[F]) -> ValueBounds[F] | None:
        allowed = self._allowed(largest_value(value))
        if self.has_merged and value.error() > allowed:
            return None
        return compressed(value, allowed, self._work)

    def _tolerance(self, value: ValueBounds[Any]) -> float:
        return TUNING.share_of_convergence * self._allowed(largest_value(value))

    def _may_stop_early(self, last: Iterate) -> bool:
        """Cheap backups are all done, as they make the value at the initial state more exact."""
        criterion, bellman = self._criterion, self._bellman
        if bellman.states.depend_on_horizon or MOST_STEPS < criterion.horizon < math.inf:
            return False
        left = criterion.horizon - last.steps
        backups = left if left < math.inf else criterion.weight_of(left)
        return left > 0 and backups * bellman.cost() > TUNING.work_worth_saving

    def _affordable(self, last: Iterate) -> float:
        """The total error that this iterate may have after merging."""
        value = last.value
        at_once = TUNING.first_share * self._allowed(self._final_floor(last))
        if (left := self._criterion.horizon - last.steps) == math.inf:
            return at_once
        share, error = self._share(last, value.error()), value.error()
        return max(error + share, min(error + share * self._criterion.weight_of(left), at_once))

    def _share(self, last: Iterate, error: float) -> float:
        """What each remaining step may add to this error. A backup shrinks it by the discount."""
        criterion, allowed = self._criterion, self._allowed(self._final_floor(last))
        weight = criterion.weight_of(left := criterion.horizon - last.steps)
        if left == math.inf:
            return TUNING.first_share * allowed / weight
        spare: float = 0.99 * allowed - criterion.discount**left * error
        return spare / weight - TUNING.growth_of_rounding * (
            last.backup.rounding - last.backup.spent
        )

    def _final_floor(self, last: Iterate) -> float:
        """A proven lower bound on the largest absolute optimal value, for the whole horizon."""
        (_, low, high), states = self._criterion.tail(last), self._bellman.states
        if low == -math.inf:  # any state may yet lose its finite value
            floor = 0.0
        elif states.depend_on_horizon:
            lower, _, upper = states.initial_value(last.value) or (-math.inf, 0.0, math.inf)
            floor = max(lower + low, -upper - high) if lower > -math.inf else 0.0
        else:
            floor = largest_value(replace(last.value, slack=0.0), low, high)
        self._largest = max(self._largest, floor)
        return self._largest

    def _allowed(self, largest: float) -> float:
        """A little short of the promise, so that rounding cannot carry the bound past it."""
        return min(self._cap, self._fraction * max(largest, self._largest)) * (1 - 1e-6)


def _thin(value: ValueBounds[F]) -> ValueBounds[F]:
    if value.is_thin:
        return value
    middle, rounding = value.middle(), 4 * ROUNDING * value.magnitude()
    return ValueBounds(value.algebra, middle, middle, value.error() + rounding)


def largest_value(value: ValueBounds[Any], low: float = 0.0, high: float = 0.0) -> float:
    """A lower bound on the largest absolute value, once between `low` and `high` is added."""
    highest = value.algebra.finite_range(value.lower)[1] + low
    lowest = value.algebra.finite_range(value.upper)[0] + high
    return max(0.0, max(highest, -lowest) - value.slack)


def approximations(task: Task, bellman: Bellman) -> list[Exact]:
    """The approximations to try, in turn. The last of them always finishes. On finite models the
    first does too, unless it goes on from a run that spent the error of another horizon."""
    model, criterion, options, *_ = task
    if options.approx:
        return [TargetError(task, bellman, may_merge) for may_merge in (True, False)]
    if options.approx_step:
        return [PerStep(criterion, options.approx_step, model)]
    if options.max_nodes:
        return [NodeLimit(criterion, options.max_nodes)]
    return [Exact(criterion)]
