"""The Bellman backup on ADDs or AADDs, as in SPUDD (Hoey et al. 1999)."""

from collections.abc import Callable
from typing import Any

from planner.diagrams.algebra import ROUNDING, Algebra, F, ValueBounds
from planner.diagrams.manager import TIE, Add, nonzero, where
from planner.mdp.bellman.finite import BackedUp, FiniteBellman
from planner.mdp.bellman.rounding import operation_counts, tie_floor
from planner.solution.interfaces import NO_ACTION


class DiagramBellman(FiniteBellman[F]):
    """Backs up ADDs or AADDs. The expectations of all actions share their work."""

    algebra: Algebra[F]
    _best: Callable[[F], tuple[F, Add]] | None = None

    def zero(self) -> ValueBounds[F]:
        self._best = None  # it may have been prepared for fewer states than a first backup has
        return super().zero()

    def prepare(self) -> None:
        if self._best:
            return
        problem, algebra = self._problem, self.algebra
        self._rewards = [algebra.lift(action.reward) for action in problem.actions]
        self._shared_reward = algebra.lift(problem.shared_reward)
        self._shared_size = self._magnitude(self._shared_reward)
        self._steps = [action.step for action in problem.actions]
        self._no_action = self._manager.constant(NO_ACTION)
        self._floor, self._operations = tie_floor(problem), operation_counts(problem)
        legal = [action.legal for action in problem.actions]
        self._best = algebra.maximiser(self._steps, self._rewards, legal, self._floor)

    def greedy(self, value: F) -> BackedUp[F]:
        assert self._best
        best, actions = self._best(value * self._discount)
        best = self.algebra.zero_where(best + self._shared_reward, self._problem.terminal)
        best, merged = self.algebra.simplify(best)
        actions = where(self._problem.terminal, self._no_action, actions)
        return BackedUp(best, actions, merged + self._rounding(value, best))

    def follow(self, value: F, actions: Add | None) -> BackedUp[F]:
        problem, algebra = self._problem, self.algebra
        legal_count = sum((action.legal for action in problem.actions), self._manager.zero)
        futures = algebra.expectations(self._steps)(value * self._discount)
        total, sizes = self._shared_reward, [0.0]
        for number, (reward, future) in enumerate(zip(self._rewards, futures, strict=True)):
            # Where this is k, the action is one of k that are equally likely.
            legal = problem.actions[number].legal
            shares = 1 - nonzero(actions - number) if actions else legal * legal_count
            for count in filter(None, shares.leaves()):
                own = algebra.zero_where(reward + future, nonzero(shares - count))
                total += own * (1 / count)
                sizes.append(self._magnitude(own))
        total, merged = algebra.simplify(algebra.zero_where(total, problem.terminal))
        summing = 2 * len(sizes) * ROUNDING * (max(sizes) + self._shared_size)
        return BackedUp(total, self._no_action, merged + summing + self._rounding(value, total))

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """Look for a better order of the variables."""
        if reordering := self.states.reordering:
            reordering.consider(
                self.algebra, lambda: self.greedy(before.lower), after.lower, self.work, steps_left
            )

    def _magnitude(self, f: F) -> float:
        return max(map(abs, self.algebra.finite_range(f)))

    def _rounding(self, old: F, new: F) -> float:
        """An action's value matters only where it is about the best, so `candidate` bounds it."""
        candidate = self._magnitude(new) + self._shared_size
        arithmetic = self._operations * self._magnitude(old) + 4 * candidate
        return ROUNDING * arithmetic + 2 * TIE * max(candidate, self._floor)
