"""The best expected reward while expected spending stays within its budgets (Altman 1999).

A linear program proposes a policy, which may draw its action in a few states, and a price for each
budget. Neither is trusted. The policy is evaluated with proof, for its reward and for each budget.
The best reward less the priced spending, which is an ordinary MDP, bounds the optimum from above.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.mdp.backups import FixedPolicy
from planner.mdp.criteria import Average
from planner.mdp.explicit.components import (
    avoiding,
    end_components,
    reaching,
    steered,
    surely_reaching,
)
from planner.mdp.explicit.ending import Loop
from planner.mdp.explicit.graph import Flags, Graph, Reals, taken
from planner.mdp.explicit.listing import Listing
from planner.mdp.explicit.occupation import Occupation, Program, Unbounded
from planner.mdp.explicit.proofs import Answer
from planner.mdp.explicit.solver import LISTING_BACKENDS, GraphSolver
from planner.mdp.solver import Result, Task
from planner.model.mdp import BudgetLimit
from planner.model.tails import tail_effect
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import LimitReached, Status
from planner.solution.randomised import Lotteries, RandomisedPolicy
from planner.solution.stages import DiagramPolicy
from planner.solution.summary import Summary

T = TypeVar("T")
Steps = Generator[Progress, None, T]

_OVERRUN = 1e-9  # of a limit or of 1, by which the policy may miss that limit
_LEAST_FLOW = 1e-11  # less may be noise of the linear program
_DOUBTFUL_FLOW = 1e-6  # less counts only if its move is about the best at the budgets' prices
_ATTEMPTS = 4
_CARE = 1e-3  # the share of the tolerance for each of the proofs
_MISMATCH = 1e-4  # between the linear program and its policy, which rounding cannot explain


class BudgetSolver(GraphSolver):
    """For every criterion. At a finite horizon, the model has a clock. A policy that is given is
    only measured, and need not keep the budgets."""

    def __init__(
        self, task: Task, policy: FixedPolicy | None = None, lotteries: Lotteries | None = None
    ) -> None:
        _refuse_unsupported(task)
        super().__init__(task, policy)
        self._reason = "budgets need a list of the states"
        self._lotteries, self._budgets = lotteries or {}, task.model.budgets
        self._signs = np.array([-1.0 if each.is_least else 1.0 for each in self._budgets])
        self._limits = self._signs * [each.limit for each in self._budgets]
        self._found: tuple[Answer, Reals, Reals] | None = None  # with its shares and its uses
        self._prices: Reals | None = None
        self._upper = math.inf

    @staticmethod
    def supports(task: Task) -> bool:
        return bool(task.model.budgets)

    def _solve(self) -> Iterator[Progress]:
        self._budgets, self._found, self._upper = self._task.model.budgets, None, math.inf
        self._listing = listing = self._listed(self._task.model)
        self._cuts.check_closed(listing.coverage)
        spends = [self._spending(listing, budget) for budget in self._budgets]
        self._spends = self._signs[:, None] * np.array(spends)
        if (shares := self._shares(listing)) is None:
            yield from self._optimise(listing)
            return
        for row, chances in self._lotteries.items():
            own = (listing.rows == row).all(axis=1)[listing.graph.owners]
            shares[own] = [chances.get(action, 0.0) for action in listing.actions[own].tolist()]
        self._found = yield from self._measured(listing, shares)

    def result(self, status: Status) -> Result:
        if not (self._listing and self._found):
            return self._nothing()
        if status is not Status.CHECKPOINT:
            self._task.limits.budget.limit(math.inf, math.inf)
        listing, graph, (answer, shares, uses) = self._listing, self._listing.graph, self._found
        most = np.maximum.reduceat(np.append(shares, 0), graph.starts[: graph.states])
        likeliest = graph.first(shares == most[graph.owners])
        result = self._result(listing, answer._replace(policy=likeliest), status)
        figures = result.figures | Summary(budgets=self._report(uses))
        if self._policy:
            return result._replace(figures=figures)
        assert self._prices is not None and figures["lower"] is not None
        lower = figures["lower"] - float(self._prices @ np.maximum(0, uses - self._limits))
        gap = max(0.0, self._upper - lower)
        figures |= Summary(lower=lower, upper=max(lower, self._upper), policy_loss_bound=gap)
        figures["error_bound"] = max(gap, figures["error_bound"])
        lotteries: dict[tuple[int, ...], dict[int, float]] = {}
        for move in np.flatnonzero((shares > 0) & (shares < 1)):
            row = tuple(listing.rows[graph.owners[move]].tolist())
            lotteries.setdefault(row, {})[int(listing.actions[move])] = float(shares[move])
        assert isinstance(result.policy, DiagramPolicy)
        policy = RandomisedPolicy(result.policy.stages, lotteries)
        return result._replace(figures=figures, policy=policy)

    def _spending(self, listing: Listing, budget: BudgetLimit) -> Reals:
        """What each move is expected to spend: its reward in a model that has this for a reward."""
        other = self._listed(replace(listing.model, reward=budget.spent))
        if not np.isfinite(other.rewards).all():
            raise InputError(f"what is spent of {budget.name} must be finite", budget.spent.at)
        # The two may have found their states in other orders, and differ in those that none reaches.
        rows = np.concatenate([listing.rows, other.rows])
        numbers = np.unique(rows, axis=0, return_inverse=True)[1].ravel() * len(
            listing.model.action_names
        )
        wanted = numbers[listing.graph.owners] + listing.actions
        given = numbers[len(listing.rows) + other.graph.owners] + other.actions
        _, places, origins = np.intersect1d(wanted, given, assume_unique=True, return_indices=True)
        found = np.zeros(listing.graph.moves)
        found[places] = other.rewards[origins]
        return found

    def _optimise(self, listing: Listing) -> Iterator[Progress]:
        program, allowed = self._program(listing)
        margins, limits = np.zeros(len(self._limits)), self._limits
        scales = np.maximum(1, np.abs(limits))
        for attempt in range(_ATTEMPTS):
            try:
                flow = program.solved(limits - margins)
            except Unbounded:
                yield from self._answer(listing, None)  # which names the loop
                raise InputError("the total reward has no limit; give --horizon average") from None
            if not flow and attempt:
                break
            if not flow:
                raise (yield from self._unmet(listing))
            shares = yield from self._priced(listing, flow, allowed)
            self._found = answer, _, uses = yield from self._measured(listing, shares)
            earned, overruns = listing.mean(answer.values)[0], (uses - limits) / scales
            if (
                not max(overruns.max(), (flow.value - earned) / max(1, abs(flow.value)))
                <= _MISMATCH
            ):
                self._found = None
                raise InputError(
                    "the best policy for these budgets must draw once where it will stay for good, "
                    "which no policy of the state alone can; add an action that ends the episode, "
                    "or give a discount or a finite horizon"
                )
            if overruns.max() <= _OVERRUN:
                if self._upper - earned <= max(self._task.criterion.tolerance, 1e-7 * abs(earned)):
                    return
                break
            margins = 2 * margins + 2 * scales * np.maximum(0, overruns)
        raise LimitReached(Status.ACCURACY_LIMIT)

    def _program(self, listing: Listing) -> tuple[Program, Flags]:
        """The linear program, and the moves that it may use."""
        assert listing.start is not None
        graph = listing.graph.discounted(self._task.criterion.discount)
        program = Program(graph, listing.rewards, self._spends, listing.start)
        is_finite, is_idle = listing.rewards > -np.inf, ~graph.having()
        self._free = end_components(graph, np.zeros(graph.moves, bool))
        if isinstance(self._task.criterion, Average):
            allowed = avoiding(graph, graph.having() & ~graph.having(is_finite), is_finite)
            sets = end_components(graph, allowed)
            is_one = len(np.unique(sets.leaders[sets.members])) == 1 and not is_idle[:-1].any()
            program.for_average(allowed, sets.inner, is_one)
        else:
            is_free = (listing.rewards == 0) & (self._spends == 0).all(axis=0)
            is_idle = ~reaching(graph, graph.having(~is_free), np.ones(graph.moves, bool))
            allowed = is_finite & ~is_idle[graph.owners]
            self._free = end_components(graph, allowed & is_free)
            allowed = surely_reaching(graph, is_idle | self._free.members, allowed)
            program.for_total(allowed, self._free.members)
        if (listing.start[~is_idle & ~graph.having(allowed)] > 0).any():
            raise InputError(
                "no policy has a finite value from the initial state, whatever it spends"
            )
        return program, allowed

    def _priced(self, listing: Listing, flow: Occupation, allowed: Flags) -> Steps[Reals]:
        """Prove the bound of these prices. Gives the chance of each move: as the flow has it, and in
        the states that the flow avoids, as the priced rewards have it."""
        graph, prices, moves = listing.graph, flow.prices, flow.moves
        sizes = np.abs(listing.rewards[allowed]) + prices @ np.abs(self._spends[:, allowed])
        tails = [tail_effect(listing.model, budget.spent).reward for budget in self._budgets]
        noise = 2 * (len(prices) + 1) * ROUNDING * float(sizes.max(initial=0)) + float(
            prices @ tails
        )
        noise += self._cuts.noise
        try:
            priced = listing.rewards - prices @ self._spends
            answer = yield from self._proven(listing, priced, noise, None, _CARE)
            bound = sum(listing.mean(answer.values + answer.above)) + float(prices @ self._limits)
            rounding = (
                4 * (len(prices) + 2) * ROUNDING * (abs(bound) + prices @ np.abs(self._limits))
            )
            self._upper, policy = min(self._upper, bound + float(rounding)), answer.policy
            moves = np.where(
                (moves < _DOUBTFUL_FLOW) & self._are_worse(graph, priced, answer), 0, moves
            )
        except Loop:
            policy = np.where(graph.having(allowed), graph.first(allowed), graph.first())
        self._prices = prices
        shares = _shares_of(graph, moves)
        is_visited = graph.having(shares > 0)
        shares += _shares_of(graph, flow.approach) * ~is_visited[graph.owners]
        if isinstance(self._task.criterion, Average) and not flow.approach.any():
            policy = steered(graph, policy, is_visited, allowed)
        stays = np.isin(self._free.leaders, self._free.leaders[flow.stops > _LEAST_FLOW])
        policy = np.where(stays, graph.first(self._free.inner), policy)
        shares[policy[(policy >= 0) & ~graph.having(shares > 0)]] = 1
        return shares

    def _are_worse(self, graph: Graph, rewards: Reals, answer: Answer) -> Flags:
        """The moves that are clearly not the best ones for these rewards."""
        values = answer.values if answer.relative_values is None else answer.relative_values
        values = np.where(values > -np.inf, values, 0)
        worth = rewards + self._task.criterion.discount * graph.expected(values)
        best = taken(worth, answer.policy)[graph.owners]
        return worth < best - _DOUBTFUL_FLOW * np.abs(best)

    def _measured(self, listing: Listing, shares: Reals) -> Steps[tuple[Answer, Reals, Reals]]:
        """What the policy earns, its shares, and what it spends of each budget."""
        uses = []
        for budget, spends in zip(self._budgets, self._spends, strict=True):
            uses.append((yield from self._least_use(listing, budget, spends, shares)))
        return (yield from self._answer(listing, shares)), shares, np.array(uses)

    def _least_use(
        self, listing: Listing, budget: BudgetLimit, spends: Reals, shares: Reals | None
    ) -> Steps[float]:
        noise = tail_effect(listing.model, budget.spent).reward
        rewards = np.where((listing.rewards > -np.inf) | (shares is not None), -spends, -np.inf)
        try:
            answer = yield from self._proven(listing, rewards, noise, shares, _CARE)
        except Loop as loop:
            return -math.inf if loop.grows else math.inf
        return 0 - listing.mean(answer.values)[0]

    def _unmet(self, listing: Listing) -> Steps[InputError]:
        causes = []
        for budget, sign, spends in zip(self._budgets, self._signs, self._spends, strict=True):
            least = yield from self._least_use(listing, budget, spends, None)
            if least > sign * budget.limit:
                end = "most" if budget.is_least else "least"
                found = f"{budget.name} is at {end} {sign * least:.8g}, against {budget.limit:.8g}"
                causes.append((f"under every policy, {found}", budget.at))
        together = "each can be met alone, but not all together and with a finite value"
        cause, at = (*causes, (together, self._budgets[0].at))[0]
        return InputError(f"no policy can meet the budgets: {cause}", at)

    def _report(self, uses: Reals) -> dict[str, dict[str, Any]]:
        prices = [None] * len(uses) if self._prices is None else self._prices.tolist()
        return {
            budget.name: {
                "relation": ">=" if budget.is_least else "<=",
                "limit": budget.limit,
                "use": use + 0.0,
                "shadow_price": price,
            }
            for budget, use, price in zip(
                self._budgets, (self._signs * uses).tolist(), prices, strict=True
            )
        }


def _shares_of(graph: Graph, flow: Reals) -> Reals:
    """For each move, its share of the flow through its state."""
    flow = np.where(flow > _LEAST_FLOW, flow, 0)
    totals = np.bincount(graph.owners, flow, graph.states)[graph.owners]
    return np.asarray(flow / np.where(totals > 0, totals, 1))


def _refuse_unsupported(task: Task) -> None:
    model, _, options, *_ = task
    at = model.budgets[0].at
    if model.observations:
        raise InputError("budgets need the state in view; give --fully-observable", at)
    if model.is_hybrid:
        raise InputError("budgets need a list of the states, so no variable may be real", at)
    if not model.initial:
        raise InputError("a budget holds from the initial state, so the model must give one", at)
    if options.named_backend not in LISTING_BACKENDS or options.approximates_each_step:
        cause = "budgets are solved by a linear program over a list of the states"
        raise InputError(f"{cause}; leave out --backend and the options that approximate")
