"""Solve a listed model for given rewards, under the best policy or a fixed one, and sum that up."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from planner.compiler.causes import when
from planner.mdp.criteria import Average, Criterion
from planner.mdp.explicit.average import AverageReward
from planner.mdp.explicit.chains import Method
from planner.mdp.explicit.cuts import Cuts, TailMatters
from planner.mdp.explicit.ending import Loop
from planner.mdp.explicit.graph import Flags, Indices, Reals
from planner.mdp.explicit.listing import Listing
from planner.mdp.explicit.objectives import ObjectiveTotal
from planner.mdp.explicit.proofs import Answer
from planner.mdp.explicit.total import TotalReward
from planner.mdp.solver import Result
from planner.model.matrices import matrices_of
from planner.model.mdp import Model
from planner.runtime.errors import InputError
from planner.runtime.status import Status
from planner.solution.stages import DiagramPolicy, DiagramValues, Stage, Stages
from planner.solution.summary import Summary

_MOST_MOVES_NAMED = 3
_WIDER = 100  # times its own error, where rounding keeps an answer from meeting the tolerance


class Run:
    """Solves one graph for given rewards. A discount is a chance to go on. At a finite horizon, the
    model must have a clock."""

    def __init__(
        self,
        listing: Listing,
        criterion: Criterion,
        method: Method,
        rewards: Reals,
        noise: float,
        cuts: Cuts,
        shares: Reals | None = None,
    ) -> None:
        """`noise` bounds the error of a reward. `shares` are the chances of a fixed policy's moves."""
        graph = listing.graph
        self._moves: Indices | None = None  # the listing's numbers for the graph's, if they differ
        if shares is not None:
            taken, self._moves = np.flatnonzero(shares), graph.first(shares > 0)[graph.having()]
            owners, rewards = graph.owners[taken], rewards[taken]
            if len(taken) == len(self._moves):
                graph = graph.with_moves(owners, graph.heads[taken])
            else:
                noise += float(graph.tie(rewards[rewards > -np.inf]).max(initial=0))
                paid = np.bincount(owners, shares[taken] * rewards, graph.states).astype(float)
                graph, rewards = graph.mixed(shares), paid[graph.having()]
        graph = replace(
            graph.discounted(criterion.discount), noise=noise + listing.noise, leak=cuts.chance
        )
        self._listing, self._cuts, self._tolerance = listing, cuts, 0.0
        self._shares = shares
        self._solver: AverageReward | TotalReward
        if isinstance(criterion, Average):
            self._solver = AverageReward(graph, rewards, method)
        elif listing.model.objective:
            self._solver = ObjectiveTotal(listing, graph, rewards, method, criterion.discount)
        else:
            self._solver = TotalReward(graph, rewards, method)

    @property
    def only_swept(self) -> bool:
        return isinstance(self._solver, TotalReward) and bool(self._solver.swept)

    def steps(self, tolerance: float) -> Iterator[None]:
        self._tolerance = tolerance
        try:
            yield from self._solver.steps(tolerance)
        except Loop as loop:
            raise Loop(self._listed(loop.moves), loop.grows) from None
        if self._cuts.chance and (found := self._solver.answer()):
            allowed = max(tolerance, _WIDER * found.error)
            if self._with_whole_tails(found, allowed).error > allowed:
                raise TailMatters

    def answer(self) -> Answer | None:
        """What is known so far."""
        if (found := self._solver.answer()) and self._cuts.chance:
            found = self._with_whole_tails(found, self._tolerance)
        return found and found._replace(policy=self._listed(found.policy))

    def _listed(self, moves: Indices) -> Indices:
        return moves if self._moves is None else np.append(self._moves, -1)[moves]

    def _originals(self, moves: Flags) -> Flags:
        """The listing's moves that these stand for."""
        if self._shares is None or self._moves is None:
            return moves
        graph = self._listing.graph
        states = np.isin(graph.owners, graph.owners[self._moves[moves]])
        return states & (self._shares > 0)

    def _with_whole_tails(self, found: Answer, allowed: float) -> Answer:
        """The answer with bounds that hold even if a cut tail opens new ways between the states."""
        if isinstance(self._solver, AverageReward):
            wider = self._solver.in_any_graph(found)
            return wider if wider.error <= allowed or not self._cuts.saturate else found
        if self._cuts.saturate_in(self._listing, self._originals(self._solver.searched())):
            return found
        unknown = np.where(found.policy >= 0, np.inf, 0.0)
        return found._replace(below=unknown, above=unknown)


def summed_up(
    listing: Listing, answer: Answer, horizon: float, status: Status, leak: float
) -> Result:
    values, _, _, policy, relative = answer
    rule, value = listing.stored(listing.action_numbers(policy)), listing.stored(values)
    gains = None if relative is None else value
    value = value if relative is None else listing.stored(relative)
    figures = figures_of(listing, answer, status, leak)
    figures |= Summary(value_nodes=value.size, policy_nodes=rule.size)
    stage = Stage(rule, value, figures["error_bound"], listing.solved())
    stages = Stages([stage], True) if horizon == math.inf else Stages([stage] * int(horizon))
    return Result(figures, DiagramPolicy(stages), DiagramValues(stages, gains))


def figures_of(listing: Listing, answer: Answer, status: Status, leak: float) -> Summary:
    """`leak` bounds the chance of an initial state that lies beyond the cut of its draw."""
    values, below, above, *_ = answer
    solved = values[: listing.layers[0] if listing.layers else -1]
    figures = Summary(
        error_bound=answer.error,
        policy_loss_bound=float((below + above).max()),
        min=float(solved.min()),
        max=float(solved.max()),
        backend=listing.name,
        solved_states=listing.coverage.kind,
        solved_state_count=listing.coverage.size,
    )
    if listing.start is None:
        return figures
    mean, rounding = listing.mean(values)
    rounding += leak and 2 * leak * float(np.abs(values[values > -np.inf]).max())
    if listing.model.objective and len(firsts := values[listing.firsts]) > 1:
        figures["initial_range"] = [float(firsts.min()), float(firsts.max())]
    least, most = range_of(listing.model)
    return figures | Summary(
        value=mean if status in (Status.SOLVED, Status.ACCURACY_LIMIT) else None,
        lower=max(least, _outwards(mean, -rounding - sum(listing.mean(below)))),
        upper=min(most, _outwards(mean, rounding + sum(listing.mean(above)))),
    )


def range_of(model: Model) -> tuple[float, float]:
    """What is known of a value before any work. A probability that is minimised counts negatively."""
    if not model.asks_for_probability:
        return -math.inf, math.inf
    return (-1.0, 0.0) if model.minimizes else (0.0, 1.0)


def _outwards(value: float, step: float) -> float:
    """The sum, rounded in the direction of the step."""
    if not step or math.isinf(value):
        return value
    return math.nextafter(value + step, math.copysign(math.inf, step))


def without_limit(listing: Listing, loop: Loop) -> InputError:
    """The error for a total that has no limit. It names the moves of the loop that pay most."""
    model, moves = listing.model, loop.moves
    shown = moves[np.argsort(-np.abs(listing.rewards[moves]), kind="stable")][:_MOST_MOVES_NAMED]
    steps = [
        model.action_names[listing.actions[move]]
        + when(listing.example(listing.graph.owners[move]))
        for move in shown
    ]
    steps += [f"and {len(moves) - len(shown):,} more"] * (len(moves) > len(shown))
    total, trend = ("cost", "falls") if model.minimizes else ("reward", "grows")
    cause = (
        f"{trend} without bound" if loop.grows else "has no limit, as gains and losses alternate"
    )
    goal = "make the goal terminal, or " * bool(model.goal and not loop.grows)
    return InputError(
        f"the total {total} {cause} in a loop ({'; '.join(steps)}); {goal}give --horizon average "
        "for the long-run average, or else a finite horizon or a --discount below 1",
        None if matrices_of(model) else model.reward.at,
    )
