"""Judge rules exactly, on a list of the model's states."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from planner.diagrams.manager import Budget, OutOfWork
from planner.rules.judges import Assessment, Judge, Visits
from planner.rules.listed import DiscountedSums, ListedModel
from planner.rules.names import Names
from planner.rules.quantities import column_of
from planner.rules.trees import Leaf, Reals, Rows, Tree
from planner.solution.solution import Solution


class Tuning(NamedTuple):
    most_rows: int = 2**21
    most_regrets: int = 2**25
    most_work: float = 2e9  # entries of the transitions, times the horizon


TUNING = Tuning()

_PRECISION = 1e-10  # of the optimal value's size
_ROUNDING = 1e-14  # of an action's value
_LEAST_MASS = 1e-150  # of a row that is reached, so that it never underflows
_TOTAL_GAP, _AVERAGE_GAP = 1e-7, 1e-6  # between 1 and the discount that stands in for none
_MOST_KEPT = 64  # assessments, as searches come back to the same rules
_MOST_IMPROVEMENTS = 10_000


class ListedJudge(Judge):
    """Judges rules by their exact values. It finds the optimum by itself, so the solution may be
    approximate or unfinished.

    For the total and the average reward, a discount just below 1 stands in. The figures are then
    only close, which is enough to steer the search.
    """

    is_exact = True

    def __init__(self, solution: Solution, names: Names, budget: Budget) -> None:
        """Raises `OutOfWork` if the model is too large for this."""
        self.model = model = ListedModel(solution, budget)
        self._budget, self._discount = budget, solution.summary["discount"]
        self.is_close = solution.is_stationary and self._discount == 1
        if self.is_close:
            self._discount, self.aim = (
                1 - (_AVERAGE_GAP if solution.is_average else _TOTAL_GAP),
                0.98,
            )
        self._unit = _AVERAGE_GAP if solution.is_average else 1.0  # of the visits
        self._sums = DiscountedSums(self._discount, budget)
        self._is_stationary, horizon = solution.is_stationary, solution.summary["horizon"]
        # Each layer has the states of one step. With an infinite horizon, one serves for all.
        layers = [np.flatnonzero(model.is_alive)] if self._is_stationary else self._layers(horizon)
        self._ends = np.cumsum([0, *map(len, layers)])
        self.states = np.concatenate([np.zeros(0, np.int64), *layers])  # of each row
        pairs = zip(names.model.states, model.states.T, strict=True)
        self.columns = [column_of(variable, each)[self.states] for variable, each in pairs]
        if names.countdown:
            self.columns.append(np.repeat(np.arange(len(layers), 0, -1), np.diff(self._ends)))
        self.choices = list(map(Leaf.constant, names.action_texts, range(len(names.actions))))
        self.regrets = np.full((len(self.states), len(self.choices) + 1), math.inf)
        values = self._policy_iteration(solution) if self._is_stationary else self._induction()
        starts = np.flatnonzero(model.first)
        self.optimum = self._unit * float(model.first[starts] @ values[starts])
        if self.optimum == -math.inf:  # then every legal rule is as good as any other
            self.regrets[:, :-1] = np.where(model.is_legal.T[self.states], 0, math.inf)
        sizes = np.where(np.isfinite(values), abs(values), 0)
        self.precision = _PRECISION * max(
            abs(self.optimum), 1e-3 * self._unit * float(model.first @ sizes)
        )
        self.precision = self.precision if self.precision < math.inf else 0.0
        self._best = self.regrets.argmin(axis=1)
        self.best_visits = self.visits(self._best)
        kept = min(_MOST_KEPT, TUNING.most_rows // (len(self.states) + 1))
        self._assess = lru_cache(kept)(self._assessed)

    def assess(self, tree: Tree) -> Assessment:
        return self._assess(tree)

    def _assessed(self, tree: Tree) -> Assessment:
        rows = np.arange(len(self.states))
        choices = tree.of(self.columns, rows)
        regrets = self.regrets[rows, choices]
        visits = self.visits(np.where(regrets == math.inf, self._best, choices))
        return Assessment(float(visits.weights @ regrets[visits.rows]), visits)

    def visits(self, actions: Rows) -> Visits:
        """The visits of the policy that takes these legal actions, one for each row."""
        model = self.model
        if self._is_stationary:
            chain = model.transitions.of(self._pairs(actions))
            masses = np.zeros(model.size)
            reached = chain.reached(model.first)
            sums = self._sums.of(chain.among(reached), model.first[reached], True)
            masses[reached] = np.maximum(_LEAST_MASS, sums)
            weights = self._unit * masses[self.states]
        else:
            weights = self._forward(actions * model.size + self.states)
        rows = np.flatnonzero(weights)
        return Visits(rows, weights[rows])

    def _pairs(self, actions: Rows) -> Rows:
        """A pair for each state, from an action for each row. A terminal state leads nowhere."""
        pairs = np.arange(self.model.size)
        pairs[self.states] += actions * self.model.size
        return pairs

    def _forward(self, pairs: Rows) -> Reals:
        is_used = np.zeros(self.model.rewards.size, bool)
        is_used[pairs] = True
        used, places = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[pairs]
        moves, weights, masses = (
            self.model.transitions.of(used),
            np.zeros(len(pairs)),
            self.model.first,
        )
        for step, rows in enumerate(map(slice, self._ends, self._ends[1:])):
            self._budget.poll()
            own, sent = masses[self.states[rows]], np.zeros(len(used))
            sent[places[rows]] = own = np.maximum(own, _LEAST_MASS * (own > 0))
            weights[rows] = own * max(self._discount**step, _LEAST_MASS)
            masses = moves.forward(sent)
        return weights

    def _layers(self, horizon: float) -> list[Rows]:
        """For each step, the states that some policy can be in then."""
        model, layers, count = self.model, list[Rows](), 0
        if horizon * (model.transitions.entries + 10_000) > TUNING.most_work:
            raise OutOfWork
        is_possible = model.first > 0
        for _ in range(int(horizon)):
            self._budget.poll()
            layers.append(np.flatnonzero(is_possible & model.is_alive))
            count += len(layers[-1])
            if count > TUNING.most_rows or count * len(model.rewards) > TUNING.most_regrets:
                raise OutOfWork
            is_possible = (
                model.transitions.forward(np.tile(1.0 * is_possible, len(model.rewards))) > 0
            )
        return layers

    def _action_values(self, values: Reals) -> Reals:
        self._budget.poll()
        model = self.model
        if not self._discount:
            return model.rewards
        return model.rewards + self._discount * model.transitions.backward(values).reshape(
            -1, model.size
        )

    def _record(self, rows: slice, q: Reals) -> Reals:
        """Store the regrets of these rows, and give the value of each state."""
        model, states = self.model, self.states[rows]
        values = np.where(model.is_alive, q.max(axis=0), 0)
        best, own = values[states], q[:, states]
        is_tied = own >= best - _ROUNDING * abs(best)
        regrets = np.subtract(best, own, where=~is_tied, out=np.zeros(own.shape))
        self.regrets[rows, :-1] = np.where(model.is_legal[:, states], regrets, math.inf).T
        return values

    def _induction(self) -> Reals:
        values = np.zeros(self.model.size)
        for rows in reversed(list(map(slice, self._ends, self._ends[1:]))):
            values = self._record(rows, self._action_values(values))
        return values

    def _policy_iteration(self, solution: Solution) -> Reals:
        """It starts from the saved policy, where that avoids the states worth minus infinity."""
        model, states = self.model, self.states
        ruin = np.zeros(model.size)
        while True:
            q = self._action_values(ruin)
            is_ruined = model.is_alive & (q.max(axis=0) == -math.inf)
            if np.array_equal(is_ruined, ruin < 0):
                break
            ruin = np.where(is_ruined, -math.inf, 0)
        saved = solution.policy.decide(model.states[states]).actions
        actions = np.where(q[saved, states] > -math.inf, saved, q[:, states].argmax(axis=0))
        for _ in range(_MOST_IMPROVEMENTS):
            pairs = self._pairs(actions)
            rewards = np.where(model.is_alive & ~is_ruined, model.rewards.ravel()[pairs], 0)
            values = self._sums.of(model.transitions.of(pairs), rewards, False)
            q = self._action_values(values + ruin)
            noise = _ROUNDING * abs(values).max() * 10
            is_worse = q[actions, states] < q.max(axis=0)[states] - noise
            if not is_worse.any():
                break
            actions = np.where(is_worse, q[:, states].argmax(axis=0), actions)
        return self._record(slice(None), q)
