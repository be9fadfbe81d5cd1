"""The solver for total and average reward."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.compiler.causes import when
from planner.diagrams.manager import OutOfWork, allowance
from planner.mdp.backups import FixedPolicy
from planner.mdp.bellman.backends import finite_problem
from planner.mdp.criteria import Average, Total
from planner.mdp.explicit.average import AverageReward
from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.ending import Loop
from planner.mdp.explicit.graph import Graph, Indices, Reals
from planner.mdp.explicit.listing import ExploredListing, Listing
from planner.mdp.explicit.proofs import Answer
from planner.mdp.explicit.total import TotalReward
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.undiscounted import Backups
from planner.model.tails import tail_effect
from planner.runtime.driver import Progress
from planner.runtime.errors import InputError
from planner.runtime.status import LimitReached, Status
from planner.solution.stages import DiagramPolicy, DiagramValues, Stage, Stages
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    list_work: float = 3e7  # from which backups on tables or diagrams are tried before the list
    useless_error: float = 0.01  # of the largest value; rounding excuses no more than this


TUNING = Tuning()

_MOST_MOVES_NAMED = 3


class GraphSolver(Solver):
    """Lists the states, and solves the graph that they make. If a backend is named, or the list is
    long, plain backups come first. Those serve if the model needs no graph search."""

    def __init__(self, task: Task, policy: FixedPolicy | None = None) -> None:
        """With a `policy`, it finds the value of following that."""
        _refuse_unsupported(task)
        self._task, self._policy, self._method = task, policy, Method()
        self._backups: Backups | None = None
        self._listing: Listing | None = None
        self._solver: TotalReward | AverageReward | None = None
        self._reason, self._iterations = "graph search needs a list of the states", 0

    @staticmethod
    def supports(task: Task) -> bool:
        return isinstance(task.criterion, Total | Average)

    def steps(self) -> Iterator[Progress]:
        yield from self._list()
        if listing := self._listing:
            graph, rewards = self._graph(listing, listing.rewards, self._shares(listing))
            yield from self._solve(graph, rewards, listing)

    def result(self, status: Status) -> Result:
        if status is not Status.CHECKPOINT:
            self._task.limits.budget.limit(math.inf, math.inf)
        if self._listing and self._solver and (answer := self._solver.answer()):
            return self._result(self._listing, answer, status)
        if self._backups and (found := self._backups.result(status)):
            return found
        figures = Summary(min=0.0, max=0.0, backend="sparse", backend_reason=self._reason)
        stages = Stages([], self._task.criterion.horizon == math.inf)
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages))

    def _list(self) -> Iterator[Progress]:
        """Make the listing, unless plain backups solve the task."""
        task, named = self._task, self._task.options.named_backend
        listing = ExploredListing(problem := finite_problem(task), task.options)
        if named in (None, "sparse"):
            work = math.inf if named else TUNING.list_work
            with (
                suppress(OutOfWork, *[] if named else [MemoryError]),
                allowance(task.limits.budget, work),
            ):
                listing.complete(needs_every_action=bool(self._policy))
                self._listing = listing
                return
        self._backups = Backups(task, problem, self._policy)
        yield from self._backups.steps()
        if not self._backups.is_solved:
            self._iterations = self._backups.iterations
            self._reason = (
                f"backups on {self._backups.name} proved nothing, so graph search was needed"
            )
            problem.manager.care = problem.manager.one
            listing.complete(needs_every_action=bool(self._policy))
            self._listing = listing

    def _shares(self, listing: Listing) -> Reals | None:
        return listing.shares(self._policy(1)) if self._policy else None

    def _graph(self, listing: Listing, rewards: Reals, shares: Reals | None) -> tuple[Graph, Reals]:
        """The graph to solve and its rewards. `shares` are those of a fixed policy."""
        graph = replace(listing.graph, noise=tail_effect(listing.model).reward)
        self._moves: Indices = np.arange(
            graph.moves
        )  # the listing's number for each of the graph's
        if shares is None:
            return graph, rewards
        taken = np.flatnonzero(shares)
        self._moves = graph.first(shares > 0)[graph.having()]
        if len(taken) == len(self._moves):
            return graph.with_moves(graph.owners[taken], graph.heads[taken]), rewards[taken]
        paid = np.bincount(graph.owners[taken], shares[taken] * rewards[taken], graph.states)
        sizes = np.abs(rewards[taken], where=rewards[taken] > -np.inf, out=np.zeros(len(taken)))
        noise = graph.noise + float(graph.tie(sizes).max())
        return replace(graph.mixed(shares), noise=noise), paid[graph.having()].astype(float)

    def _solve(self, graph: Graph, rewards: Reals, listing: Listing) -> Iterator[Progress]:
        criterion = self._task.criterion
        kind = AverageReward if isinstance(criterion, Average) else TotalReward
        self._solver = solver = kind(graph, rewards, self._method)
        try:
            for _ in solver.steps(criterion.tolerance):
                self._iterations += 1
                yield Progress(
                    self._iterations, lambda: f"iteration {self._iterations}  {listing.name}"
                )
        except Loop as loop:
            raise _without_limit(listing, self._moves[loop.moves], loop.grows) from None
        answer = solver.answer()
        assert answer
        scale = float(
            np.abs(answer.values, where=answer.values > -np.inf, out=0.0 * answer.policy).max()
        )
        if answer.error > max(criterion.tolerance, TUNING.useless_error * scale):
            raise LimitReached(Status.ACCURACY_LIMIT)

    def _result(self, listing: Listing, answer: Answer, status: Status) -> Result:
        values, below, above, policy, relative = answer
        policy = np.append(self._moves, -1)[policy]
        rule, value = listing.stored(listing.action_numbers(policy)), listing.stored(values)
        gains = None if relative is None else value
        value = value if relative is None else listing.stored(relative)
        figures = Summary(
            error_bound=answer.error,
            policy_loss_bound=float((below + above).max()),
            min=float(values[:-1].min()),
            max=float(values[:-1].max()),
            iterations=max(1, self._iterations),
            backend=listing.name,
            backend_reason=self._reason,
            solved_states=listing.coverage.kind,
            solved_state_count=listing.coverage.size,
            value_nodes=value.size,
            policy_nodes=rule.size,
        )
        if listing.start is not None:
            (mean, rounding), ends = listing.mean(values), [listing.mean(x) for x in (below, above)]
            figures |= Summary(
                value=mean if status in (Status.SOLVED, Status.ACCURACY_LIMIT) else None,
                lower=_outwards(mean, -rounding - sum(ends[0])),
                upper=_outwards(mean, rounding + sum(ends[1])),
            )
        stages = Stages([Stage(rule, value, answer.error, listing.solved())], is_stationary=True)
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages, gains))


def _outwards(value: float, step: float) -> float:
    """The sum, rounded in the direction of the step."""
    if not step or value == -math.inf:
        return value
    return math.nextafter(value + step, math.copysign(math.inf, step))


def _without_limit(listing: Listing, moves: Indices, grows: bool) -> InputError:
    model, rewards = listing.model, listing.rewards[moves]
    shown = moves[np.argsort(-np.abs(rewards), kind="stable")][:_MOST_MOVES_NAMED]
    steps = [
        f"{model.actions[listing.actions[move]].name}{when(listing.example(listing.graph.owners[move]))}"
        for move in shown
    ]
    loop = "; ".join(steps) + f"; and {len(moves) - len(shown):,} more" * (len(moves) > len(shown))
    total = "total cost" if model.minimizes else "total reward"
    trend = "falls" if model.minimizes else "grows"
    cause = f"{trend} without bound" if grows else "has no limit, as gains and losses alternate"
    goal = "make the goal terminal, or " * bool(model.goal and not grows)
    return InputError(
        f"the {total} {cause} in a loop ({loop}); {goal}give --horizon average for the long-run "
        "average, or else a finite horizon or a discount",
        model.reward.at,
    )


def _refuse_unsupported(task: Task) -> None:
    model, criterion, options, *_ = task
    what, instead = (
        f"the {criterion.name} reward",
        "give a finite --horizon, or a --discount below 1",
    )
    if model.observations:
        cause = f"with observations, no method can bound {what} of every model"
        raise InputError(f"{cause}; {instead}, or --fully-observable")
    if options.uses_xadds(model):
        cause = f"{what} needs a graph search over finite states, which xadd does not offer"
        raise InputError(f"{cause}; {instead if model.is_hybrid else 'choose another --backend'}")
    if options.approx_method == "factored" or options.approx_step or options.max_nodes:
        cause = f"under {what}, errors that are made in each step have no bound on their sum"
        raise InputError(f"{cause}; give --approx with no method, or --tolerance")
