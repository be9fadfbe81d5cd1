"""The Bellman backup on ADDs or AADDs, as in SPUDD (Hoey et al. 1999)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from planner.diagrams.algebra import ROUNDING, Algebra, F, ValueBounds
from planner.diagrams.manager import TIE, Add, OutOfWork, allowance, nonzero, where
from planner.mdp.bellman.finite import STEP_COSTS, BackedUp, FiniteBellman
from planner.mdp.bellman.pruning import Pruning
from planner.mdp.bellman.rounding import operation_counts, tie_floor
from planner.solution.interfaces import NO_ACTION


class Tuning(NamedTuple):
    worth_pruning: float = 1e8  # the work of one exact backup, in entries of a table


TUNING = Tuning()


class DiagramBellman(FiniteBellman[F]):
    """Backs up ADDs or AADDs. The expectations of all actions share their work."""

    algebra: Algebra[F]
    _best: Callable[[F], tuple[F, Add]] | None = None
    _last_size: tuple[F | None, float] = None, 0.0  # the last result, and its magnitude
    _offered, _is_costly = 0.0, False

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
        self._pruning = Pruning(problem, algebra, self._rewards)
        self._best = algebra.maximiser(self._steps, self._rewards, legal, self._floor)

    def offer(self, error: float) -> None:
        self._offered = error

    def greedy(self, value: F) -> BackedUp[F]:
        best, actions, spent = self._best_within_offer(value * self._discount)
        best = self.algebra.zero_where(best + self._shared_reward, self._problem.terminal)
        best, merged = self.algebra.simplify(best)
        actions = where(self._problem.terminal, self._no_action, actions)
        return BackedUp(best, actions, merged + spent + self._rounding(value, best), spent)

    def _best_within_offer(self, future: F) -> tuple[F, Add, float]:
        """The best value and action, and the error spent. None is, until a backup proves costly."""
        assert self._best
        self._is_costly |= self.cost() >= TUNING.worth_pruning
        if self._offered > 0 and not self._is_costly:
            steps = TUNING.worth_pruning / STEP_COSTS[self.algebra.name]
            with suppress(OutOfWork), allowance(self._manager.budget, steps):
                return *self._best(future), 0.0
            self._is_costly = True
        if not (self._offered > 0 and (pruned := self._pruning.within(future, self._offered))):
            return *self._best(future), 0.0
        rewards = [self._rewards[number] for number in pruned.actions]
        legal = [self._problem.actions[number].legal for number in pruned.actions]
        best, places = self.algebra.maximiser(pruned.steps, rewards, legal, self._floor)(future)
        numbers = np.array(pruned.actions, float)[places.leaves().astype(int)]
        return best + pruned.shift, places.relabel(numbers), pruned.error

    def follow(self, value: F, actions: Add | None) -> BackedUp[F]:
        problem, algebra = self._problem, self.algebra
        self._manager.store.sweep()  # as a maximiser does by itself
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
        before = self._last_size[1] if old is self._last_size[0] else self._magnitude(old)
        self._last_size = new, self._magnitude(new)
        candidate = self._last_size[1] + self._shared_size
        arithmetic = self._operations * before + 4 * candidate
        return ROUNDING * arithmetic + 2 * TIE * max(candidate, self._floor)
