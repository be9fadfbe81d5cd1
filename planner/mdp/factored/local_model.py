"""All of a model that the factored method reads, as small dense tables."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from planner.compiler.causes import when
from planner.compiler.problem import Problem
from planner.compiler.tables import Dynamics, NotLocal, Tables, split_rewards
from planner.diagrams.factors import Factor
from planner.diagrams.manager import Add, finite_range, where
from planner.runtime.errors import InputError


class _RewardTerm(NamedTuple):
    factor: Factor  # finite everywhere
    error: float
    is_finite: Add


class LocalModel:
    """All of a model that the factored method reads."""

    def __init__(self, problem: Problem, solved: Add) -> None:
        self.tables = tables = Tables(problem)
        self.budget = problem.manager.budget
        self.arities = tables.arities
        self.places = list(map(tables.levels.__getitem__, problem.model.states))
        self.dynamics = Dynamics(tables, [a.network for a in problem.actions], tables.of_step)
        self.terminal = tables.factor(problem.terminal, "the terminal condition")
        self._reward_terms = cache(self._reward_term)
        self.masks = self._masks(problem, solved)
        shared, own = split_rewards(problem)
        self.shared_reward, self.own_rewards = self._factors(shared), list(map(self._factors, own))
        errors = [sum(self._reward_terms(f).error for f in terms) for terms in (shared, *own)]
        self.reward_error = errors[0] + max(errors[1:])  # where a constant stands in for a term

    def spend(self, size: int, calls: int) -> None:
        """Count the work of some calls of numpy that go through this many entries in all."""
        self.budget.tick(size // 16 + 100 * calls)

    def _factors(self, rewards: Sequence[Add]) -> list[Factor]:
        return [self._reward_terms(reward).factor for reward in rewards]

    def _reward_term(self, reward: Add) -> _RewardTerm:
        low, high = finite_range(reward)
        is_finite = reward.relabel(np.isfinite(reward.leaves()).astype(float))
        finite = where(is_finite, reward, self.tables.manager.constant(low))
        try:
            return _RewardTerm(self.tables.factor(finite, "the reward"), 0.0, is_finite)
        except NotLocal:
            return _RewardTerm(Factor.constant((low + high) / 2), (high - low) / 2, is_finite)

    def _masks(self, problem: Problem, solved: Add) -> list[Factor]:
        """For each action, 0 where it is legal and its reward is finite, and else minus infinity."""
        masks, stuck = [], solved * (1 - problem.terminal)
        shared = self._where_finite(problem.shared_reward, problem.manager.one)
        for action in problem.actions:
            legal = self._where_finite(action.reward, action.legal * shared)
            scope, table = self.tables.factor(legal, f"the precondition of {action.name}")
            masks.append(Factor(scope, np.where(table, 0.0, -math.inf)))
            stuck *= 1 - legal
        if not stuck.equals(0):
            raise InputError(
                f"every action has a reward of -inf{when(problem.manager.example(stuck))}, "
                "which no sum of local terms can express; leave out --approx-method"
            )
        return masks

    def _where_finite(self, rewards: Sequence[Add], states: Add) -> Add:
        return math.prod((self._reward_terms(f).is_finite for f in rewards), start=states)
