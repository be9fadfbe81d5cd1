"""What is to be maximised: when value iteration may stop, and what its backups prove."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from planner.diagrams.algebra import ValueBounds
from planner.mdp.backups import Bellman, Ranges
from planner.mdp.iterate import Iterate
from planner.mdp.options import DEFAULT_TOLERANCE, Options
from planner.model.limits import MOST_STEPS
from planner.model.matrices import matrices_of
from planner.model.mdp import Model
from planner.model.settings import AVERAGE, checked_discount, checked_horizon, checked_tolerance
from planner.runtime.errors import InputError, TooLarge

Tolerance = Callable[[ValueBounds[Any]], float]
"""Gives the error that is allowed, which may depend on what is known of the optimal value."""


_SHARE_OF_ROUNDING = 1e-8  # more than a power of the discount loses over the longest horizon


class Tail(NamedTuple):
    """What the steps after an iterate add. The optimal value lies between its lower bound plus
    `low` and its upper bound plus `high`. Its policy earns its lower bound plus `earned`, or more."""

    earned: float
    low: float
    high: float


@dataclass(frozen=True)
class Criterion(ABC):
    """The bounds here hold for a sum of rewards whose weights have a finite sum. A criterion of
    another kind overrides `tail`."""

    name: ClassVar[str]  # as the summary gives it
    horizon: float
    discount: float
    tolerance: float

    @abstractmethod
    def applies(self) -> bool:
        """Whether this horizon and this discount ask for this criterion."""

    @abstractmethod
    def is_done(self, last: Iterate, tolerance: Tolerance) -> bool:
        """Whether value iteration may stop. This is asked once after each backup."""

    def initial_value(self, bellman: Bellman) -> ValueBounds[Any]:
        return bellman.zero()

    def optimal_value(self, last: Iterate) -> ValueBounds[Any]:
        """Bounds on the optimal value for the whole horizon. They are centred on the iterate if they
        can be, which keeps the value of a terminal or absorbing state exact."""
        _, low, high = self.tail(last)
        centre = 0.0 if low <= 0 <= high or low == -math.inf else (low + high) / 2
        lower = last.value.lower + centre
        upper = lower if last.value.is_thin else last.value.upper + centre
        return ValueBounds(last.value.algebra, lower, upper, max(high - centre, centre - low))

    def tail(self, last: Iterate) -> Tail:
        """A backup is monotone, and shrinks a constant by the discount. So if one backup adds at
        least d everywhere, the next adds at least discount * d (MacQueen 1966, Porteus 1971).
        This holds for the last policy too, which is used for all the steps that are left."""
        value, backup, discount = last.value, last.backup, self.discount
        if (left := self.horizon - last.steps) == 0:
            return Tail(-value.slack, -value.slack, value.slack)
        ahead = discount * self.weight_of(left)
        inherited = discount ** (left + 1) * backup.before.slack
        slack = (1 + ahead) * backup.rounding + inherited + (value.slack - backup.after.slack)
        low = earned = _times(ahead, last.change[0]) - slack
        high = _times(ahead, last.change[1]) + slack
        if last.residual < math.inf:
            # Each step that is left also earns what some first step does. An infinite end says
            # nothing, even where the weight of the tail underflows to 0.
            ahead = discount**last.steps * self.weight_of(left)
            least, most = last.first_step_bounds()
            low = max(low, ahead * least - value.slack) if math.isfinite(least) else low
            high = min(high, ahead * most + value.slack) if math.isfinite(most) else high
        return Tail(earned, low, high)

    def bounds_by_ranges(self, ranges: Ranges, steps: int, may_end: bool) -> tuple[float, float]:
        """Bounds on the optimal value of the initial state, if only its last steps are solved."""
        before = self.horizon - steps
        weights = self.weight_of(before), self.discount**before

        def most(*amounts: float) -> float:
            if math.inf in amounts:  # even where its weight underflows to 0
                return math.inf
            terms = list(map(_times, weights, (max(x, 0.0) if may_end else x for x in amounts)))
            return sum(x + _SHARE_OF_ROUNDING * abs(x) if x > -math.inf else x for x in terms)

        lows, highs = zip(*ranges, strict=True)
        return 0.0 - most(*(-x for x in lows)), most(*highs)

    def weight_of(self, steps: float) -> float:
        """1 + discount + discount^2 + ... over this many steps."""
        if self.discount == 1 or steps == 0:
            return steps
        if self.discount == 0:
            return 1
        return -math.expm1(steps * math.log(self.discount)) / (1 - self.discount)


class FiniteHorizon(Criterion):
    """The expected sum of a fixed number of rewards, which may be discounted."""

    name = "finite"

    def applies(self) -> bool:
        return self.horizon < math.inf

    def is_done(self, last: Iterate, tolerance: Tolerance) -> bool:
        return last.steps == self.horizon


class Discounted(Criterion):
    """The expected discounted sum of rewards over an infinite horizon."""

    name = "discounted"

    def applies(self) -> bool:
        return self.horizon == math.inf and self.discount < 1

    def is_done(self, last: Iterate, tolerance: Tolerance) -> bool:
        """The error shrinks by the discount in each step, until it meets the tolerance, or until
        rounding or merging stalls it. The iterate records how long it has stalled."""
        optimal = self.optimal_value(last)
        if (error := optimal.error()) == math.inf:  # the states worth -inf are still spreading
            return False
        if error <= tolerance(optimal):
            return True
        patience, (least, since) = self.weight_of(math.inf), last.stall
        reducible = error - last.backup.rounding * patience
        has_shrunk = reducible < least * (1 - 0.1 / patience)
        last.stall = (reducible, 0) if has_shrunk else (least, since + 1)
        return reducible <= 0 or last.stall[1] > 2 + 2 * patience


class Total(Criterion):
    """The expected sum of all rewards, with no discount."""

    name = "total"

    def applies(self) -> bool:
        return self.horizon == math.inf and self.discount == 1

    def is_done(self, last: Iterate, tolerance: Tolerance) -> bool:
        """Small changes prove nothing here, so `planner.mdp.explicit` has proofs of its own."""
        return False


class Average(Total):
    """The long-run reward for each step. It has the settings of the total, and is asked for by name."""

    name = "average"


CRITERIA: list[type[Criterion]] = [FiniteHorizon, Discounted, Total]


def criterion_of(model: Model, options: Options) -> Criterion:
    """The criterion that the model states, once the options have overridden its settings."""
    discount = checked_discount(model.discount if options.discount is None else options.discount)
    is_discounted = options.discount not in (None, 1)
    is_average = model.is_average and options.horizon is None and not is_discounted
    horizon: float | None
    if options.horizon == AVERAGE:
        if is_discounted:
            raise InputError("the long-run average has no discount; leave out --discount")
        if model.objective and model.objective.kind != "total":
            raise InputError(
                "this question is about reaching a goal, so it has no long-run average; leave out --horizon"
            )
        horizon, is_average = math.inf, True
    else:
        horizon = (
            model.horizon if options.horizon is None else checked_horizon(float(options.horizon))
        )
    if model.clock and horizon in (None, math.inf):
        raise InputError("a clock or a final payment needs a finite horizon; give --horizon H")
    if horizon and MOST_STEPS < horizon < math.inf and options.time_limit in (None, math.inf):
        raise TooLarge(
            f"a horizon above {MOST_STEPS:,} needs a --time-limit; or give --horizon inf with a discount"
        )
    tolerances = [options.tolerance, model.tolerance, DEFAULT_TOLERANCE]
    tolerance = checked_tolerance(next(t for t in tolerances if t is not None))
    if is_average:
        return Average(math.inf, 1.0, tolerance)
    # Matrices often state an end as a state that stays as it is, and earns nothing.
    may_end = model.goal or model.terminal.expression.reads or matrices_of(model)
    if horizon is None and discount == 1 and not may_end:
        raise InputError(
            f"{model.source.name} is not discounted and never ends, so it needs a finite horizon: "
            "give --horizon H, a --discount below 1, or --horizon average"
            + "; or ask a question with --property"
            * bool(model.objective)
        )
    settings = math.inf if horizon is None else horizon, discount, tolerance
    return next(found for kind in CRITERIA if (found := kind(*settings)).applies())


def _times(weight: float, amount: float) -> float:
    return weight * amount if weight else 0.0
