"""When to simplify the value function, and by how much."""

import math
from typing import Generic

from planner.diagrams.algebra import Algebra, Enclosure, F
from planner.errors import InputError
from planner.solvers.options import Objective, Options


class Exact(Generic[F]):
    """No approximation, and the base of those that follow."""

    def __init__(self, algebra: Algebra[F], objective: Objective) -> None:
        self._algebra = algebra
        self._objective = objective

    def after_backup(self, known: Enclosure[F]) -> Enclosure[F]:
        return known

    def tolerance(self, known: Enclosure[F]) -> float:
        """The error at which an infinite horizon may stop."""
        return self._objective.tolerance

    def finish(self, known: Enclosure[F]) -> Enclosure[F] | None:
        """The result, or None if too much was spent on the way."""
        return known

    def _scale(self, known: Enclosure[F]) -> float:
        """A lower bound on the largest finite magnitude of the enclosed function."""
        highest = self._algebra.finite_range(known.lower)[1]
        lowest = self._algebra.finite_range(known.upper)[0]
        return max(0.0, max(highest, -lowest) - known.slack)


class PerStep(Exact[F]):
    """`--approx-step`: each backup may move a value by a fraction of the largest."""

    def __init__(self, algebra: Algebra[F], objective: Objective, fraction: float) -> None:
        super().__init__(algebra, objective)
        self._fraction = fraction

    def after_backup(self, known: Enclosure[F]) -> Enclosure[F]:
        scale = max(map(abs, self._algebra.finite_range(known.middle())))
        return self._algebra.merge_by(known, self._fraction * scale)


class NodeLimit(Exact[F]):
    """`--max-nodes`: the least merging that fits, found by bisection."""

    _BISECTIONS = 12
    _FINEST = 2.0**-40  # of the value's range

    def __init__(self, algebra: Algebra[F], objective: Objective, limit: int) -> None:
        super().__init__(algebra, objective)
        self._limit = limit

    def after_backup(self, known: Enclosure[F]) -> Enclosure[F]:
        if self._fits(known):
            return known
        low, high = self._algebra.finite_range(known.middle())
        enough, too_little = high - low, (high - low) * self._FINEST
        best = self._algebra.merge_by(known, enough)
        if not self._fits(best):
            raise InputError(
                f"--max-nodes {self._limit} is too few: it takes "
                f"{self._algebra.size(best.middle())} nodes to tell where the value is -inf"
            )
        for _ in range(self._BISECTIONS):
            error = math.sqrt(enough) * math.sqrt(too_little)
            merged = self._algebra.merge_by(known, error)
            if self._fits(merged):
                best, enough = merged, error
            else:
                too_little = error
        return best

    def _fits(self, known: Enclosure[F]) -> bool:
        return self._algebra.size(known.middle()) < max(2, self._limit)


class Promise(Exact[F]):
    """`--approx`: the result is within a fraction of the largest optimal value.

    That largest value is known only at the end. Backups go by the largest so far, and `finish`
    checks. Most of the error is kept for the end, where it buys the smallest diagram.
    """

    _SHARE_OF_BACKUPS = 0.25
    _SHARE_OF_CONVERGENCE = 0.4
    _SMALL = 5000  # nodes; below this, a backup is too quick to be worth an error
    _WORTHWHILE = 8  # the first merge doubles the backups, so it must shrink the diagram this much

    def __init__(
        self, algebra: Algebra[F], objective: Objective, options: Options, merge_early: bool
    ) -> None:
        super().__init__(algebra, objective)
        self._fraction = options.approx or 0.0
        self._merge_early = merge_early
        self._has_merged = False
        asks_both = options.tolerance is not None and objective.horizon == math.inf
        self._cap = objective.tolerance if asks_both else math.inf

    def after_backup(self, known: Enclosure[F]) -> Enclosure[F]:
        if not self._merge_early:
            return known
        if self._has_merged:
            return self._algebra.merge_within(known, self._SHARE_OF_BACKUPS * self._allowed(known))
        if (size := self._algebra.size(known.lower)) < self._SMALL:
            return known
        merged = self._algebra.merge_within(known, self._SHARE_OF_BACKUPS * self._allowed(known))
        self._has_merged = self._algebra.size(merged.lower) * self._WORTHWHILE <= size
        return merged if self._has_merged else known

    def tolerance(self, known: Enclosure[F]) -> float:
        return self._SHARE_OF_CONVERGENCE * self._allowed(known)

    def finish(self, known: Enclosure[F]) -> Enclosure[F] | None:
        allowed = self._allowed(known)
        if self._has_merged and known.error() > allowed:
            return None
        return self._algebra.merge_within(known, allowed)

    def _allowed(self, known: Enclosure[F]) -> float:
        """A little short of the promise, so that rounding cannot carry the bound past it."""
        return min(self._cap, self._fraction * self._scale(known)) * (1 - 1e-6)


def approximations(algebra: Algebra[F], objective: Objective, options: Options) -> list[Exact[F]]:
    """What to try, in turn. The last always finishes."""
    if options.approx:
        return [Promise(algebra, objective, options, early) for early in (True, False)]
    if options.approx_step:
        return [PerStep(algebra, objective, options.approx_step)]
    if options.max_nodes:
        return [NodeLimit(algebra, objective, options.max_nodes)]
    return [Exact(algebra, objective)]
