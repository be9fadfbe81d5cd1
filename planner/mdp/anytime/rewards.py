"""Optimistic forms of a model's rewards and conditions, for a part that sees only some variables."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import Factor
from planner.diagrams.manager import Add, finite_range
from planner.mdp.anytime.simulator import Simulator


def highest(simulator: Simulator, f: Add, kept: Collection[int]) -> Factor:
    """The maximum of a function over all variables but these state variables."""
    tables, manager = simulator.tables, simulator.problem.manager
    others = [v for v in manager.support(f) if tables.of_state.get(v) not in kept]
    return tables.factor(f.max_out([manager.numbers[v] for v in others]), "a pattern")


def lowest(simulator: Simulator, f: Add, kept: Collection[int]) -> Factor:
    return highest(simulator, 0 - f, kept).times(-1)


def mask(simulator: Simulator, legal: Add, kept: Collection[int], penalty: float) -> Factor:
    """Minus the penalty where these variables alone show that an action is not legal, else 0."""
    scope, may_be_legal = highest(simulator, legal, kept)
    return Factor(scope, np.where(may_be_legal, 0.0, -penalty))


def by_scope(simulator: Simulator, terms: Sequence[Add]) -> list[Add]:
    """Terms that read the same variables are added up, as their maxima may exclude each other."""
    sums: dict[object, Add] = {}
    for f in terms:
        scope = simulator.problem.manager.support(f)
        sums[scope] = sums[scope] + f if scope in sums else f
    return list(sums.values())


def step_bounds(simulator: Simulator) -> tuple[float, float]:
    """In each step, some policy earns at least the first, and none earns more than the second."""
    problem = simulator.problem

    def total(terms: Sequence[Add], end: int) -> float:
        return math.fsum(f.bounds()[end] for f in by_scope(simulator, terms))

    lows = [total(terms, 0) for terms in simulator.own_rewards]
    always = [
        low for low, action in zip(lows, problem.actions, strict=True) if action.legal.equals(1)
    ]
    low = total(simulator.shared_reward, 0) + max([min(lows), *always])
    high = total(simulator.shared_reward, 1) + max(
        total(terms, 1) for terms in simulator.own_rewards
    )
    return (low, high) if problem.terminal.equals(0) else (min(low, 0), max(high, 0))


def magnitude(simulator: Simulator) -> float:
    """A bound on the absolute size of every partial sum of the finite rewards of one step."""
    sizes = [
        math.fsum(max(map(abs, finite_range(f))) for f in terms)
        for terms in (simulator.shared_reward, *simulator.own_rewards)
    ]
    return sizes[0] + max(sizes[1:])


def tail_bounds(simulator: Simulator, steps: int) -> tuple[float, float]:
    """Bounds on what the steps after these add to the optimal value."""
    criterion = simulator.criterion
    if not (weight := criterion.discount**steps * criterion.weight_of(criterion.horizon - steps)):
        return 0.0, 0.0
    (low, high), rounding = (
        step_bounds(simulator),
        16 * ROUNDING * magnitude(simulator),
    )
    return weight * (low - rounding), weight * (high + rounding)
