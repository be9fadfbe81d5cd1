"""Tell what a rule earns where the states are not listed: exactly if that is in reach."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.diagrams.manager import OutOfWork
from planner.diagrams.xadd.piecewise import Point
from planner.mdp.options import DEFAULT_TOLERANCE
from planner.rules.closed_loop import under_rule
from planner.rules.names import Names
from planner.rules.policy import RulePolicy, are_alike
from planner.rules.reading import read_rule
from planner.runtime.errors import InputError
from planner.simulation import rollout
from planner.simulation.estimates import standard_error
from planner.simulation.outcomes import Outcome
from planner.solution.interfaces import Controller, Decisions, Indices, States
from planner.solution.solution import Solution


class Tuning(NamedTuple):
    episodes: int = 2000
    real_episodes: int = 300


TUNING = Tuning()

Solve: TypeAlias = Callable[[Solution, float], Solution]
"""Solves a solution's model exactly, to a tolerance. It raises `OutOfWork` if that is out of reach."""


class Earned(NamedTuple):
    """What a rule earns. An estimate has standard errors and a number of episodes."""

    value: float
    loss: float
    stderr: float = 0.0
    loss_stderr: float = 0.0
    episodes: int = 0


class Measure:
    """Compares with the optimum if that is known, and else with what the saved policy earns."""

    def __init__(self, solution: Solution, names: Names, solve: Solve | None, seed: int) -> None:
        """Without `solve`, every rule gets an estimate. Where the solution is not precise and a
        better one is in reach, that becomes `best`."""
        self.best, self._names, self._solve = solution, names, solve
        self._seed = seed + 2  # the search has its own
        self._episodes = TUNING.real_episodes if names.model.is_hybrid else TUNING.episodes
        size = abs(solution.summary["value"] or 1)
        self._tolerance = DEFAULT_TOLERANCE * min(1, size)
        error = solution.summary["error_bound"]
        self.is_optimal = (
            solution.summary["value"] is not None and error <= DEFAULT_TOLERANCE * size
        )
        if not self.is_optimal and (better := self._exactly(solution)):
            self.best, self.is_optimal = better, True
        self.reference, self._error = (
            _figures(self.best) if self.is_optimal else (self._saved.mean, 0.0)
        )

    def __call__(self, rule: str) -> Earned | None:
        """None stands for a rule that is not legal in a state that it reaches."""
        with suppress(InputError):
            if not (found := self._exactly(under_rule(self.best, rule))):
                return self._estimate(rule)
            value, error = _figures(found)
            is_equal = value >= self.reference - self._error - error
            return Earned(value, 0.0 if is_equal else self.reference - value)
        return None

    def _exactly(self, problem: Solution) -> Solution | None:
        """Once a solve was out of reach, no other is tried."""
        try:
            return self._solve(problem, self._tolerance) if self._solve else None
        except OutOfWork:
            self._solve = None
            return None

    @cached_property
    def _saved(self) -> Outcome:
        return self._episodes_under(self.best.policy.controller(self._episodes))

    def _episodes_under(self, controller: Controller) -> Outcome:
        outcome = rollout.simulate(
            self.best, controller, self._episodes, self._seed, is_merged=True, keeps_totals=True
        )
        return outcome._replace(mean=self.best.shown(outcome.mean))

    def _estimate(self, rule: str) -> Earned | None:
        if self._names.model.noise:  # episodes do not meet the adversary's worst
            return None
        policy = RulePolicy(read_rule(self._names, rule))
        compared = _Compared(policy, self.best.policy.controller(self._episodes))
        mean, stderr, episodes, *_ = outcome = self._episodes_under(compared)
        if outcome.unfinished and compared.has_differed:  # the rule may never end
            return None
        if not compared.has_differed:
            return Earned(mean, 0.0, stderr, 0.0, episodes)
        # Both start from the same states, so episode by episode they differ less than they vary.
        with np.errstate(invalid="ignore"):
            spread = standard_error(np.subtract(self._saved.totals, outcome.totals))
        loss = self._saved.mean - mean
        if self.is_optimal and stderr <= spread:
            return Earned(mean, max(0.0, self.reference - mean), stderr, stderr, episodes)
        if self.is_optimal:
            mean, stderr = self.reference - max(0.0, loss), spread
        return Earned(mean, max(0.0, loss), stderr, spread, episodes)


def _figures(solution: Solution) -> tuple[float, float]:
    """The initial state's value as a reward, and the bound on its error."""
    summary = solution.in_rewards
    assert summary["value"] is not None
    return summary["value"], summary["error_bound"]


class _Compared:
    """Follows a rule, and notes whether the saved policy would ever have decided otherwise."""

    def __init__(self, rule: Controller, saved: Controller) -> None:
        self._rule, self._saved, self.has_differed = rule, saved, False

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        own = self._rule.act(episodes, states, steps_to_go)
        if not self.has_differed:
            self.has_differed = not are_alike(
                own, self._saved.act(episodes, states, steps_to_go)
            ).all()
        return own

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        """The next state tells all that a rule needs."""
