"""When to simplify the value function, and by how much."""

import math
from functools import cached_property
from typing import Any

from planner.compiler.ordering import state_parents
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.algebra import F, ValueBounds
from planner.diagrams.fitting import local_fit
from planner.mdp.options import Objective, Options
from planner.model.mdp import Model
from planner.model.variables import Variable, size_of
from planner.runtime.errors import InputError


class Exact:
    """No approximation, and the base of those that follow."""

    has_merged = False  # of a promise, which until then is sure to hold

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def after_backup(self, known: ValueBounds[F]) -> ValueBounds[F]:
        return known

    def tolerance(self, known: ValueBounds[F]) -> float:
        """The error at which an infinite horizon may stop."""
        return self._objective.tolerance

    def finish(self, known: ValueBounds[F]) -> ValueBounds[F] | None:
        """The result, or None if too much was spent on the way."""
        return known


class PerStep(Exact):
    """`--approx-step`: each backup may move a value by a fraction of the largest."""

    _MOST_VALUES_IN_A_TERM = 64

    def __init__(self, objective: Objective, fraction: float, model: Model) -> None:
        super().__init__(objective)
        self._fraction = fraction
        self._model = model

    def after_backup(self, known: ValueBounds[Any]) -> ValueBounds[Any]:
        algebra = known.algebra
        error = self._fraction * max(map(abs, algebra.finite_range(known.middle())))
        if isinstance(algebra, AaddAlgebra):
            for scopes in self._scopes:
                if fitted := local_fit(algebra, known, scopes, error):
                    return fitted
        return algebra.merge_by(known, error)

    @cached_property
    def _scopes(self) -> list[list[frozenset[Variable]]]:
        """Each variable alone, and then each with its parents."""
        singles = [frozenset([state]) for state in self._model.states]
        families = [frozenset({v, *parents}) for v, parents in state_parents(self._model).items()]
        small = [f for f in families if size_of(f) <= self._MOST_VALUES_IN_A_TERM]
        return [singles, singles + small]


class NodeLimit(Exact):
    """`--max-nodes`: the least merging that fits, found by bisection."""

    _BISECTIONS = 12
    _FINEST = 2.0**-40  # of the value's range

    def __init__(self, objective: Objective, limit: int) -> None:
        super().__init__(objective)
        self._limit = limit

    def after_backup(self, known: ValueBounds[F]) -> ValueBounds[F]:
        if self._fits(known):
            return known
        low, high = known.algebra.finite_range(known.middle())
        span = high - low or 1
        enough, too_little = 2 * span, span * self._FINEST
        best = known.algebra.merge_by(known, enough)
        if not self._fits(best):
            raise InputError(
                f"--max-nodes {self._limit} is too few: "
                f"the diagram must stay below it, and what cannot be merged takes {best.size()} nodes"
            )
        for _ in range(self._BISECTIONS):
            error = math.sqrt(enough) * math.sqrt(too_little)
            merged = known.algebra.merge_by(known, error)
            if self._fits(merged):
                best, enough = merged, error
            else:
                too_little = error
        return best

    def _fits(self, known: ValueBounds[F]) -> bool:
        return known.size() < max(2, self._limit)


class TargetError(Exact):
    """`--approx`: the result is within a fraction of the largest optimal value.

    That largest value is known only at the end. Backups go by the largest so far, and `finish`
    checks. Most of the error is kept for the end, where it buys the smallest diagram.
    """

    _SHARE_OF_BACKUPS = 0.25
    _SHARE_OF_CONVERGENCE = 0.4
    _WORTHWHILE = 1.5  # the first merge must shrink the diagram this much
    _WORTH_TWO_BACKUPS = 8.0  # or this much, if the bounds then need a backup each

    def __init__(self, objective: Objective, options: Options, merge_early: bool) -> None:
        super().__init__(objective)
        self._fraction = options.approx or 0.0
        self._merge_early = merge_early
        asks_both = options.tolerance is not None and objective.horizon == math.inf
        self._cap = objective.tolerance if asks_both else math.inf

    def after_backup(self, known: ValueBounds[F]) -> ValueBounds[F]:
        algebra = known.algebra
        if not self._merge_early or algebra.is_dense:
            return known
        if not self.has_merged and known.size() < algebra.size_worth_merging:
            return known
        merged = algebra.merge_within(known, self._SHARE_OF_BACKUPS * self._allowed(known))
        if not self.has_merged:
            wanted = self._WORTHWHILE if merged.is_thin else self._WORTH_TWO_BACKUPS
            self.has_merged = merged.size() * wanted <= known.size()
        return merged if self.has_merged else known

    def tolerance(self, known: ValueBounds[F]) -> float:
        return self._SHARE_OF_CONVERGENCE * self._allowed(known)

    def finish(self, known: ValueBounds[F]) -> ValueBounds[F] | None:
        allowed = self._allowed(known)
        if self.has_merged and known.error() > allowed:
            return None
        return known.algebra.merge_within(known, allowed)

    def _allowed(self, known: ValueBounds[F]) -> float:
        """A little short of the promise, so that rounding cannot carry the bound past it."""
        highest = known.algebra.finite_range(known.lower)[1]
        lowest = known.algebra.finite_range(known.upper)[0]
        largest = max(0.0, max(highest, -lowest) - known.slack)  # proven, from below
        return min(self._cap, self._fraction * largest) * (1 - 1e-6)


def approximations(model: Model, objective: Objective, options: Options) -> list[Exact]:
    """What to try, in turn. The last always finishes."""
    if options.approx:
        return [TargetError(objective, options, merge_early) for merge_early in (True, False)]
    if options.approx_step:
        return [PerStep(objective, options.approx_step, model)]
    if options.max_nodes:
        return [NodeLimit(objective, options.max_nodes)]
    return [Exact(objective)]
