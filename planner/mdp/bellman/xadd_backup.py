"""The two halves of a Bellman backup on XADDs."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

from planner.compiler.hybrid.problem import HybridAction
from planner.diagrams.xadd.loading import cancelled
from planner.diagrams.xadd.manager import Calculus, Xadd, closed
from planner.model.variables import Number


def q_function(calculus: Calculus, action: HybridAction, future: Xadd) -> Xadd:
    """Of the state and the controls, under the worst noise."""
    q = cancelled(calculus, action.reward + action.network.expectation(future, action.transition))
    for noise in action.noise:
        if noise.variable in calculus.support(q):
            with closed(f"minimise over {noise.variable.name}", noise.at):
                q = calculus.max_out(noise.allowed.choose(q * -1, -math.inf), noise.variable) * -1
    return q


def best_of(
    calculus: Calculus, actions: Sequence[HybridAction], qs: Iterable[Xadd]
) -> tuple[Xadd, Number]:
    """The maximum over actions and their controls, and what a nudge of 1 may lose."""
    best = calculus.constant(-math.inf)
    steepest: Number = Fraction(0)
    for number, (action, q) in enumerate(zip(actions, qs, strict=True)):
        q, slopes = action.legal.choose(q, -math.inf), []
        for control in reversed(action.controls.variables):
            with closed(
                f"maximise over {control.name} of action {action.name}", action.controls.at
            ):
                q, slope = calculus.arg_max(q, control)
            slopes.append(slope)
        best, steepest = best.maximum(q.noted(number)), max(steepest, sum(slopes))
    return best, steepest
