"""A decision process as a chain whose beliefs are diagrams. Beliefs carry the discount."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import States
from planner.compiler.compiler import Compiler
from planner.compiler.problem import Problem
from planner.compiler.reachability.forward import Forward
from planner.diagrams.manager import Add, nonzero, where
from planner.diagrams.table.dense import Reals
from planner.inference.belief_search import Chain
from planner.pomdp.listed.chains import Rows
from planner.runtime.bounds import CALL


class Tuning(NamedTuple):
    most_nodes: int = 20_000  # a bound with more nodes is rounded outwards


TUNING = Tuning()


class _StateBounds(NamedTuple):
    """What can be earned from each state on, by an agent that sees the state."""

    most: Add
    least: Add
    is_risky: Add  # 1 where some sequence of actions may become illegal
    by_action: Sequence[Add] = ()  # the most, once the action is fixed


class DiagramChain(Chain[Add]):
    """The chain that `belief_search` searches for the best fixed plan."""

    def __init__(self, problem: Problem, steps: int, discount: float, solved: Add) -> None:
        """Only the `solved` states can be met."""
        self.steps, self.discount = steps, discount
        self.problem, self._solved = problem, solved
        self._forward = forward = Forward(problem, "probabilities")
        self._states = [forward.manager.numbers[state] for state in problem.model.states]
        shared, alive = sum(problem.shared_reward, problem.manager.zero), 1 - problem.terminal
        forbidden = problem.manager.constant(-math.inf)
        self._own_rewards = [
            where(action.legal, sum(action.reward, shared), forbidden) * alive
            for action in problem.actions
        ]
        self.rewards = list(map(forward.copy, self._own_rewards))
        self.alive = forward.copy(alive)
        self._images = [forward.image(action.step) for action in problem.actions]
        self._bounds: list[_StateBounds] = []
        self._spreads: list[Add] = []
        self.first = math.prod(forward.initial_factors(), start=forward.manager.one)
        self.first_gain = 0.0
        if goal := problem.model.goal:  # its reward counts only changes
            holds = Compiler(problem.manager).compile(goal.condition.expression).diagram
            self.first_gain = self._total(self.first * forward.copy(holds))

    def look_ahead(self) -> None:
        """Compute the bounds of each step. Only `after` and `score` work without them."""
        manager, copy = self.problem.manager, self._forward.copy
        bounds = _StateBounds(manager.zero, manager.zero, manager.zero)
        for left in range(self.steps + 1):
            bounds = self._earlier(bounds) if left else bounds
            most, least, is_risky, *by_action = map(copy, [*bounds[:3], *bounds.by_action])
            self._bounds.insert(0, _StateBounds(most, least, is_risky, by_action))
            self._spreads.insert(0, (most - least).maximum(0))

    def score(self, plan: Sequence[int]) -> tuple[float, int]:
        """What the plan earns, and how many of its steps are legal."""
        total, belief = self.first_gain, self.first
        for step, action in enumerate(plan):
            gain, belief = self.after(step, belief, action)
            if (total := total + gain) == -math.inf:
                return total, step
        return total, len(plan)

    def listed(self, most: int) -> tuple[Rows, Callable[[Add], Reals]] | None:
        """The states that can be met, and what gives a diagram's values in them. It is None if
        they are more than `most`."""
        solved, manager = self._forward.copy(self._solved), self._forward.manager
        if (count := self._total(solved)) > most:
            return None
        states = States(solved, self._states)

        def values(f: Add) -> Reals:
            return states.evaluate(f, int(count))

        columns = {v: values(manager.index(v)).astype(np.int64) for v in self.problem.model.states}
        return Rows(int(count), columns), values

    def action_bounds(self, step: int) -> Sequence[Add]:
        """For each action, the most that can be earned from each state on."""
        return self._bounds[step].by_action

    def upper_bounds(self, step: int, belief: Add) -> Reals:
        return np.array([self._total(belief * most) for most in self.action_bounds(step)])

    def after(self, step: int, belief: Add, action: int) -> tuple[float, Add]:
        going_on = belief * self.alive * self.discount
        gain = self._total(belief * self.rewards[action])
        return gain, self._forward.after(going_on, self._images[action])

    def assess(self, step: int, belief: Add) -> tuple[float, Reals]:
        spread = (belief * self._spreads[step]).sums_by_value(self._states)
        return self._total(belief * self._bounds[step].least), spread

    def partitions(self, step: int) -> NDArray[np.intp]:
        return np.cumsum([0, *[len(state.domain) for state in self.problem.model.states[:-1]]])

    def lacks(self, step: int, belief: Add, other: Add) -> float:
        """A plan that is legal for the other must stay legal."""
        risked = belief * self._bounds[step].is_risky
        if not (risked.equals(0) or (risked * (1 - nonzero(other))).equals(0)):
            return math.inf
        return self._total((other - belief).maximum(0) * self._spreads[step])

    def value(self, total: float) -> float:
        return float(total)

    def _total(self, f: Add) -> float:
        self._forward.manager.budget.tick(CALL // 10)
        return f.sum_out(self._states).bounds()[0]

    def _earlier(self, later: _StateBounds) -> _StateBounds:
        problem, alive, solved = self.problem, 1 - self.problem.terminal, self._solved
        expect = problem.manager.expectation
        by_action, losses, risks = [], [], []
        for action, reward in zip(problem.actions, self._own_rewards, strict=True):
            most, least, risk = (expect(f, action.step) * alive for f in later[:3])
            is_barred = reward.relabel(np.isinf(reward.leaves()).astype(float))
            by_action.append((reward + most * self.discount).restrict(solved))
            losses.append((reward * (1 - is_barred) + least * self.discount) * -1)
            risks.append(nonzero(risk + is_barred))
        maxima = (reduce(Add.maximum, each) for each in (by_action, losses, risks))
        most, loss, risk = (f.restrict(solved) for f in maxima)
        return _StateBounds(_rounded_up(most), _rounded_up(loss) * -1, risk, by_action)


def _rounded_up(f: Add) -> Add:
    """A small diagram that is nowhere less. Runs of neighbouring leaves take their largest value."""
    while f.size() > TUNING.most_nodes:
        leaves = f.leaves()
        finite = leaves[np.isfinite(leaves)]
        if len(finite) < 2:
            break
        tops = finite[::-4][::-1]
        f = f.relabel(np.where(np.isfinite(leaves), tops[np.searchsorted(tops, leaves)], leaves))
    return f
