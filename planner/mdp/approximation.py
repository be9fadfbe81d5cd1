"""When to simplify the value function, and by how much."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from planner.compiler.ordering import state_parents
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.algebra import F, ValueBounds
from planner.diagrams.fitting import local_fit
from planner.mdp.criteria import Criterion
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.model.variables import Variable, size_of
from planner.runtime.errors import InputError


class Tuning(NamedTuple):
    """How `--approx` spends its error."""

    share_of_backups: float = 0.25
    share_of_convergence: float = 0.4
    worthwhile: float = 1.5  # the first merge must shrink the diagram this much
    worth_two_backups: float = 8.0  # or this much, if the bounds then need a backup each
    # Below these numbers of nodes, a backup is too quick to be worth an error.
    size_worth_merging: Mapping[str, float] = {"add": 5000, "aadd": 200, "xadd": 50}


TUNING = Tuning()


class Exact:
    """Simplifies nothing. The approximations are its subclasses."""

    has_merged = False  # until then, a target error is sure to be met

    def __init__(self, criterion: Criterion) -> None:
        self._criterion = criterion

    def after_backup(self, value: ValueBounds[F]) -> ValueBounds[F]:
        return value

    def tolerance(self, value: ValueBounds[F]) -> float:
        """The error at which an infinite horizon may stop."""
        return self._criterion.tolerance

    def finish(self, value: ValueBounds[F]) -> ValueBounds[F] | None:
        """The result, or None if too much was spent on the way."""
        return value


class PerStep(Exact):
    """`--approx-step`: each backup may move a value by a fraction of the largest."""

    _MOST_VALUES_IN_A_TERM = 64

    def __init__(self, criterion: Criterion, fraction: float, model: Model) -> None:
        super().__init__(criterion)
        self._fraction = fraction
        self._model = model

    def after_backup(self, value: ValueBounds[Any]) -> ValueBounds[Any]:
        algebra = value.algebra
        error = self._fraction * max(map(abs, algebra.finite_range(value.middle())))
        if isinstance(algebra, AaddAlgebra):
            for scopes in self._scopes:
                if fitted := local_fit(algebra, value, scopes, error):
                    return fitted
        return algebra.merge_by(value, error)

    @cached_property
    def _scopes(self) -> list[list[frozenset[Variable]]]:
        """The scopes of local terms to try: single variables, and then also each with its
        parents."""
        singles = [frozenset([state]) for state in self._model.states]
        families = [frozenset({v, *parents}) for v, parents in state_parents(self._model).items()]
        small = [f for f in families if size_of(f) <= self._MOST_VALUES_IN_A_TERM]
        return [singles, singles + small]


class NodeLimit(Exact):
    """For `--max-nodes`, it finds by bisection the least merging that fits."""

    _BISECTIONS = 12
    _FINEST = 2.0**-40  # of the value's range

    def __init__(self, criterion: Criterion, limit: int) -> None:
        super().__init__(criterion)
        self._limit = limit

    def after_backup(self, value: ValueBounds[F]) -> ValueBounds[F]:
        if self._fits(value):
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

    That largest value is value only at the end. Backups go by the largest so far, and `finish`
    checks. Most of the error is kept for the end, where it buys the smallest diagram.
    """

    def __init__(self, criterion: Criterion, options: Options, merge_early: bool) -> None:
        super().__init__(criterion)
        self._fraction = options.approx or 0.0
        self._merge_early = merge_early
        asks_both = options.tolerance is not None and criterion.horizon == math.inf
        self._cap = criterion.tolerance if asks_both else math.inf

    def after_backup(self, value: ValueBounds[F]) -> ValueBounds[F]:
        algebra = value.algebra
        if not self._merge_early or algebra.is_dense:
            return value
        if not self.has_merged and value.size() < TUNING.size_worth_merging[algebra.name]:
            return value
        merged = algebra.merge_within(value, TUNING.share_of_backups * self._allowed(value))
        if not self.has_merged:
            wanted = TUNING.worthwhile if merged.is_thin else TUNING.worth_two_backups
            self.has_merged = merged.size() * wanted <= value.size()
        return merged if self.has_merged else value

    def tolerance(self, value: ValueBounds[F]) -> float:
        return TUNING.share_of_convergence * self._allowed(value)

    def finish(self, value: ValueBounds[F]) -> ValueBounds[F] | None:
        allowed = self._allowed(value)
        if self.has_merged and value.error() > allowed:
            return None
        return value.algebra.merge_within(value, allowed)

    def _allowed(self, value: ValueBounds[F]) -> float:
        """A little short of the promise, so that rounding cannot carry the bound past it."""
        highest = value.algebra.finite_range(value.lower)[1]
        lowest = value.algebra.finite_range(value.upper)[0]
        largest = max(0.0, max(highest, -lowest) - value.slack)  # proven, from below
        return min(self._cap, self._fraction * largest) * (1 - 1e-6)


def approximations(model: Model, criterion: Criterion, options: Options) -> list[Exact]:
    """The approximations to try, in turn. The last of them always finishes."""
    if options.approx:
        return [TargetError(criterion, options, merge_early) for merge_early in (True, False)]
    if options.approx_step:
        return [PerStep(criterion, options.approx_step, model)]
    if options.max_nodes:
        return [NodeLimit(criterion, options.max_nodes)]
    return [Exact(criterion)]
